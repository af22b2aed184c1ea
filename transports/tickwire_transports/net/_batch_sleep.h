/* Each system's precise sleep, which a descriptor or another thread can end.
 *
 * `sleep_for` runs without the GIL, and returns false if the sleep was only interrupted. The rest
 * run with it. `sleep_open` returns false with an exception set, and must be closed even then.
 */
#ifdef _WIN32

/* A timeout ends on the system's tick, 15.6 ms as a rule. A high-resolution timer does not. */
#ifndef CREATE_WAITABLE_TIMER_HIGH_RESOLUTION
#define CREATE_WAITABLE_TIMER_HIGH_RESOLUTION 2
#endif

enum { WAKER, READABLE, TIMER, HANDLES };
typedef struct { HANDLE handles[HANDLES]; int *fds; size_t count; } Sleeper;

static bool sleep_open(Sleeper *self, int *fds, size_t count) {
    HANDLE *handles = self->handles;
    self->fds = fds;
    self->count = count;
    handles[TIMER] = CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION,
                                            TIMER_ALL_ACCESS);
    if (!handles[TIMER]) handles[TIMER] = CreateWaitableTimerW(NULL, FALSE, NULL); /* too old */
    if (handles[TIMER] && (handles[WAKER] = CreateEventW(NULL, FALSE, FALSE, NULL)) &&
        (handles[READABLE] = CreateEventW(NULL, TRUE, FALSE, NULL)))
        return true;
    PyErr_SetFromWindowsErr(0);
    return false;
}

/* WSAEventSelect sets the event at once if a datagram is waiting, so none is slept through. */
static void sleep_prepare(Sleeper *self) {
    HANDLE readable = self->handles[READABLE];
    ResetEvent(readable);
    for (size_t i = 0; i < self->count; i++)
        if (WSAEventSelect((SOCKET)self->fds[i], readable, FD_READ | FD_ACCEPT | FD_CLOSE) != 0)
            SetEvent(readable); /* The socket was closed. The caller will see that. */
}

/* Ctrl-C interrupts no wait here, so a long one is cut into slices. */
static bool sleep_for(Sleeper *self, double left) {
    const double slice = 0.1;
    LARGE_INTEGER due; /* negative for a time from now, in units of 100 ns */
    due.QuadPart = -(LONGLONG)ceil(Py_MIN(left, slice) * 1e7);
    bool timed = left > 0 && SetWaitableTimer(self->handles[TIMER], &due, 0, NULL, NULL, FALSE);
    DWORD ended = WaitForMultipleObjects(HANDLES, self->handles, FALSE, timed ? INFINITE : 0);
    return ended != WAIT_OBJECT_0 + TIMER || left <= slice;
}

static void sleep_wake(Sleeper *self) { SetEvent(self->handles[WAKER]); }

static void sleep_close(Sleeper *self) {
    for (int i = 0; i < HANDLES; i++)
        if (self->handles[i]) CloseHandle(self->handles[i]);
}

#else

#include <fcntl.h>
#include <poll.h>

typedef struct {
    int waker[2];           /* to read and to write: a pipe, or one eventfd twice */
    struct pollfd *watched; /* the waker, then the caller's descriptors */
    nfds_t count;
} Sleeper;

#if LINUX

#include <sys/eventfd.h>

static bool open_waker(int waker[2]) {
    return (waker[0] = waker[1] = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) >= 0;
}

static int poll_precisely(Sleeper *self, struct timespec span) {
    return ppoll(self->watched, self->count, &span, NULL);
}

#else

#include <sys/select.h>

static bool open_waker(int waker[2]) {
    if (pipe(waker) < 0) return false;
    for (int i = 0; i < 2; i++)
        if (fcntl(waker[i], F_SETFL, O_NONBLOCK) < 0 || fcntl(waker[i], F_SETFD, FD_CLOEXEC) < 0)
            return false;
    return true;
}

/* pselect counts nanoseconds, but takes no high descriptor. poll counts milliseconds. */
static int poll_precisely(Sleeper *self, struct timespec span) {
    int highest = 0;
    for (nfds_t i = 0; i < self->count; i++) highest = Py_MAX(highest, self->watched[i].fd);
    if (highest >= FD_SETSIZE) return poll(self->watched, self->count, (int)ceil(seconds(span) * 1e3));

    fd_set readable;
    FD_ZERO(&readable);
    for (nfds_t i = 0; i < self->count; i++) FD_SET(self->watched[i].fd, &readable);
    int ready = pselect(highest + 1, &readable, NULL, NULL, &span, NULL);
    self->watched[0].revents = FD_ISSET(self->waker[0], &readable) ? POLLIN : 0;
    return ready;
}

#endif

static bool sleep_open(Sleeper *self, int *fds, size_t count) {
    self->waker[0] = self->waker[1] = -1;
    if (!open_waker(self->waker)) {
        PyErr_SetFromErrno(PyExc_OSError);
        return false;
    }
    if (!(self->watched = PyMem_Calloc(count + 1, sizeof *self->watched))) {
        PyErr_NoMemory();
        return false;
    }
    self->watched[self->count++] = (struct pollfd){self->waker[0], POLLIN, 0};
    for (size_t i = 0; i < count; i++)
        self->watched[self->count++] = (struct pollfd){fds[i], POLLIN, 0};
    return true;
}

static void sleep_prepare(Sleeper *Py_UNUSED(self)) {}

static bool sleep_for(Sleeper *self, double left) {
    const double day = 86400;
    double slice = Py_MIN(left, day);
    time_t whole = (time_t)slice;
    int ready = poll_precisely(self, (struct timespec){whole, (long)((slice - (double)whole) * 1e9)});
    if (ready < 0) return errno != EINTR;
    char wakes[512];
    if (ready && self->watched[0].revents)
        while (read(self->waker[0], wakes, sizeof wakes) == sizeof wakes) continue;
    return ready || left <= day;
}

static void sleep_wake(Sleeper *self) {
    uint64_t one = 1;
    if (write(self->waker[1], &one, sizeof one) < 0) return; /* It is full, and so readable. */
}

static void sleep_close(Sleeper *self) {
    if (self->waker[0] >= 0) close(self->waker[0]);
    if (self->waker[1] != self->waker[0]) close(self->waker[1]);
    PyMem_Free(self->watched);
}

#endif

/* Preloaded by test_batch_system_calls.py, to count calls, refuse them, and set the wall clock. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int calls, refusal, clock_step, resets;

#define REFUSED (errno = refusal, -1)

int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags, struct timespec *limit) {
    calls++;
    return refusal ? REFUSED : syscall(SYS_recvmmsg, fd, messages, count, flags, limit);
}

int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags) {
    calls++;
    return refusal ? REFUSED : syscall(SYS_sendmmsg, fd, messages, count, flags);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    if (resets && resets-- % 2) return errno = ECONNRESET, -1;
    return syscall(SYS_recvmsg, fd, message, flags);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec += clock_step;
    return result;
}

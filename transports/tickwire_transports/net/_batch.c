/* Batched datagram I/O and a precise wait, for Linux. udp.py and waiter.py state the promises.
 *
 * - Every socket in the process shares one set of buffers and address caches. So receive and send
 *   keep the GIL and run no Python code: the collector is paused, since it runs finalizers, and
 *   only built-in types are hashed. Neither blocks, and a GIL given to a busy thread would take
 *   5 ms to come back.
 * - Each fast path is a flag on the socket, cleared for good once the system refuses it.
 * - A run is several datagrams with one address that the kernel handles as one (GSO and GRO).
 * - Inside this file every IP is 16 bytes, with IPv4 mapped.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

enum {
    BATCH = 32,             /* messages in one system call; a message is a datagram or a run */
    MAX_DATAGRAM = 9000,
    MAX_RUN = 64,           /* the oldest GSO kernels' limit */
    MAX_RUN_BYTES = 65507,  /* a run travels as one UDP datagram */
    MAX_SKIPPED = 1024,
    CACHED_ADDRESSES = 16384,
};

static double seconds(struct timespec time) { return (double)time.tv_sec + time.tv_nsec * 1e-9; }

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return seconds(time);
}

/* ---- Addresses ---- */

typedef struct { struct in6_addr ip; uint32_t scope; } Host;
typedef struct { Host remote, local; uint16_t port, has_local; } Route; /* no padding: a key */
typedef union { struct sockaddr_in v4; struct sockaddr_in6 v6; } Name;
typedef struct { _Alignas(struct cmsghdr) char bytes[160]; } Control;

static PyObject *tuples; /* a Route's bytes -> its address tuple */
static PyObject *routes; /* the other way */

static Host host_from_v4(struct in_addr ip) {
    return (Host){.ip.s6_addr32 = {0, 0, htonl(0xffff), ip.s_addr}};
}

static Host host_from_v6(struct in6_addr ip, uint32_t scope) {
    return (Host){ip, IN6_IS_ADDR_LINKLOCAL(&ip) || IN6_IS_ADDR_MULTICAST(&ip) ? scope : 0};
}

static PyObject *format_host(const Host *host) {
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&host->ip))
        inet_ntop(AF_INET, &host->ip.s6_addr32[3], text, sizeof text);
    else
        inet_ntop(AF_INET6, &host->ip, text, sizeof text);
    return host->scope ? PyUnicode_FromFormat("%s%%%u", text, (unsigned)host->scope)
                       : PyUnicode_FromString(text);
}

static bool parse_host(PyObject *object, Host *host) {
    char text[INET6_ADDRSTRLEN + IF_NAMESIZE + 1];
    Py_ssize_t size;
    const char *given = PyUnicode_AsUTF8AndSize(object, &size);
    if (!given || (size_t)size >= sizeof text || strlen(given) != (size_t)size) return false;
    memcpy(text, given, (size_t)size + 1);

    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) == 1) {
        *host = host_from_v4(v4);
        return true;
    }
    unsigned long long scope = 0;
    char *zone = strchr(text, '%');
    if (zone) {
        *zone++ = '\0';
        bool numeric = *zone && !zone[strspn(zone, "0123456789")];
        scope = numeric ? strtoull(zone, NULL, 10) : if_nametoindex(zone);
        if (scope > UINT32_MAX || (!numeric && !scope)) return false;
    }
    struct in6_addr v6;
    if (inet_pton(AF_INET6, text, &v6) != 1) return false;
    *host = host_from_v6(v6, (uint32_t)scope);
    return true;
}

/* A full cache is emptied. A flood of new addresses then costs each peer one miss per refill. */
static int cache_put(PyObject *cache, PyObject *key, PyObject *value) {
    if (PyDict_GET_SIZE(cache) >= CACHED_ADDRESSES) PyDict_Clear(cache);
    return PyDict_SetItem(cache, key, value);
}

static PyObject *tuple_for(const Route *route) {
    PyObject *key = PyBytes_FromStringAndSize((const char *)route, sizeof *route);
    if (!key) return NULL;
    PyObject *address = Py_XNewRef(PyDict_GetItem(tuples, key));
    if (!address) {
        PyObject *ip = format_host(&route->remote);
        address = route->has_local
                      ? Py_BuildValue("NiN", ip, route->port, format_host(&route->local))
                      : Py_BuildValue("Ni", ip, route->port);
        if (address && cache_put(tuples, key, address) < 0) Py_CLEAR(address);
    }
    Py_DECREF(key);
    return address;
}

/* Returns false for a bad address. Either way an exception may be left set. */
static bool route_for(PyObject *address, Route *route) {
    Py_ssize_t size = PyTuple_Check(address) ? PyTuple_GET_SIZE(address) : 0;
    if (size != 2 && size != 3) return false;
    PyObject *ip = PyTuple_GET_ITEM(address, 0), *port = PyTuple_GET_ITEM(address, 1);
    PyObject *local = size == 3 ? PyTuple_GET_ITEM(address, 2) : NULL;
    bool built_in = PyTuple_CheckExact(address) && PyUnicode_CheckExact(ip) &&
                    PyLong_CheckExact(port) && (!local || PyUnicode_CheckExact(local));
    PyObject *known = built_in ? PyDict_GetItem(routes, address) : NULL;
    if (known) {
        memcpy(route, PyBytes_AS_STRING(known), sizeof *route);
        return true;
    }
    long number = PyLong_Check(port) ? PyLong_AsLong(port) : -1;
    if (number < 0 || number > UINT16_MAX) return false;
    *route = (Route){.port = (uint16_t)number, .has_local = local != NULL};
    if (!parse_host(ip, &route->remote) || (local && !parse_host(local, &route->local)))
        return false;
    if (built_in && (known = PyBytes_FromStringAndSize((const char *)route, sizeof *route))) {
        cache_put(routes, address, known);
        Py_DECREF(known);
    }
    return true;
}

/* ---- Receiving ---- */

typedef struct {
    PyObject_HEAD
    PyObject *socket;    /* keeps the descriptor open */
    int fd, family;      /* fd is -1 once closed */
    char batching, gso, gro, timestamps;
    Py_ssize_t send_errors;
    Py_ssize_t last_run; /* datagrams in the latest message */
    double clock_offset; /* wall clock minus monotonic, when the socket was last drained */
} Io;

/* Pages that no datagram has reached cost no memory. A slot holds the longest run. */
static struct { Name name; Control control; struct iovec iov; char data[65536]; } slots[BATCH];
static struct mmsghdr inbox[BATCH];

static void reset_slot(int i) {
    slots[i].iov = (struct iovec){slots[i].data, sizeof slots[i].data};
    inbox[i].msg_hdr = (struct msghdr){
        .msg_name = &slots[i].name, .msg_namelen = sizeof(Name),
        .msg_iov = &slots[i].iov, .msg_iovlen = 1,
        .msg_control = &slots[i].control, .msg_controllen = sizeof(Control),
    };
}

/* What a sandbox or an emulator answers to a system call that it lacks. */
static bool call_refused(void) { return errno == ENOSYS || errno == EPERM; }

static int read_messages(Io *self, int wanted) {
    if (self->batching) {
        int count = recvmmsg(self->fd, inbox, (unsigned)wanted, MSG_DONTWAIT, NULL);
        if (count >= 0 || !call_refused()) return count;
        self->batching = false;
    }
    for (int i = 0; i < wanted; i++) {
        ssize_t size = recvmsg(self->fd, &inbox[i].msg_hdr, MSG_DONTWAIT);
        if (size < 0) return i ? i : -1;
        inbox[i].msg_len = (unsigned)size;
    }
    return wanted;
}

typedef struct { Route route; int segment; double time; } Arrival;

static Arrival describe(struct msghdr *message) {
    Arrival arrival = {0};
    Route *route = &arrival.route;
    const Name *name = message->msg_name;
    route->port = ntohs(name->v4.sin_port);
    route->remote = name->v4.sin_family == AF_INET
                        ? host_from_v4(name->v4.sin_addr)
                        : host_from_v6(name->v6.sin6_addr, name->v6.sin6_scope_id);
    for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
        const void *data = CMSG_DATA(c);
        if (c->cmsg_level == SOL_SOCKET && c->cmsg_type == SCM_TIMESTAMPNS) {
            struct timespec time;
            memcpy(&time, data, sizeof time);
            arrival.time = seconds(time);
        } else if (c->cmsg_level == SOL_UDP && c->cmsg_type == UDP_GRO) {
            arrival.segment = *(const int *)data;
        } else if (c->cmsg_level == IPPROTO_IP && c->cmsg_type == IP_PKTINFO) {
            /* Unlike ipi_addr, this is one of our own addresses even for a broadcast. */
            route->local = host_from_v4(((const struct in_pktinfo *)data)->ipi_spec_dst);
            route->has_local = true;
        } else if (c->cmsg_level == IPPROTO_IPV6 && c->cmsg_type == IPV6_PKTINFO) {
            const struct in6_pktinfo *info = data;
            if (route->has_local || IN6_IS_ADDR_MULTICAST(&info->ipi6_addr)) continue;
            route->local = host_from_v6(info->ipi6_addr, info->ipi6_ifindex);
            route->has_local = true;
        }
    }
    return arrival;
}

/* Appends a message's datagrams. Returns how many, or -1 when out of memory. */
static Py_ssize_t unpack(PyObject *received, struct mmsghdr *message, double wall_clock) {
    if (message->msg_hdr.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) return 0;
    Arrival arrival = describe(&message->msg_hdr);
    Py_ssize_t left = message->msg_len, segment = arrival.segment > 0 ? arrival.segment : left;

    bool timed = arrival.time > 0 && wall_clock > arrival.time;
    PyObject *address = tuple_for(&arrival.route);
    PyObject *age = address ? PyFloat_FromDouble(timed ? wall_clock - arrival.time : 0) : NULL;
    const char *next = message->msg_hdr.msg_iov->iov_base;
    Py_ssize_t count = age ? 0 : -1;
    while (count >= 0) {
        Py_ssize_t size = Py_MIN(left, segment);
        if (size <= MAX_DATAGRAM) {
            PyObject *data = PyBytes_FromStringAndSize(next, size);
            PyObject *item = data ? PyTuple_Pack(3, data, address, age) : NULL;
            count = item && PyList_Append(received, item) == 0 ? count + 1 : -1;
            Py_XDECREF(data);
            Py_XDECREF(item);
        }
        next += size;
        if ((left -= size) == 0) break;
    }
    Py_XDECREF(address);
    Py_XDECREF(age);
    return count;
}

static bool receive_into(Io *self, PyObject *received, Py_ssize_t limit) {
    Py_ssize_t room, skipped = 0;
    double offset = self->clock_offset;
    while ((room = limit - PyList_GET_SIZE(received)) > 0) {
        /* Ask for fewer messages if GRO runs are long, but for 2 at least: a short count then
         * shows that the socket is drained. */
        int wanted = (int)Py_MIN(Py_MIN(room, BATCH), Py_MAX(room / self->last_run, 2));
        int count = read_messages(self, wanted);
        if (count < 0) {
            if (errno == EAGAIN || ++skipped >= MAX_SKIPPED) break;
            continue;
        }
        /* The kernel stamps by the wall clock. If that was set, this backlog's ages are unknown. */
        double wall_clock = now(CLOCK_REALTIME);
        offset = wall_clock - now(CLOCK_MONOTONIC);
        if (fabs(offset - self->clock_offset) > 0.005) wall_clock = 0;

        Py_ssize_t run = 0;
        for (int i = 0; i < count; i++) {
            if (run >= 0) run = unpack(received, &inbox[i], wall_clock);
            skipped += run == 0;
            reset_slot(i);
        }
        if (run < 0) return false;
        self->last_run = Py_MAX(run, 1);
        if (count < wanted || skipped >= MAX_SKIPPED) break;
    }
    if (room > 0) self->clock_offset = offset;
    return true;
}

static PyObject *io_receive(PyObject *object, PyObject *argument) {
    Io *self = (Io *)object;
    Py_ssize_t limit = PyNumber_AsSsize_t(argument, NULL);
    if (limit == -1 && PyErr_Occurred()) return NULL;
    int collecting = PyGC_Disable();
    PyObject *received = PyList_New(0);
    if (received && self->fd >= 0 && !receive_into(self, received, limit)) Py_CLEAR(received);
    if (collecting) PyGC_Enable();
    return received;
}

/* ---- Sending ---- */

typedef struct {
    Route route;
    size_t count, bytes;
    struct iovec datagrams[MAX_RUN];
    Name name;
    Control control;
} Run;

static Run runs[BATCH];

static void attach(struct msghdr *message, int level, int type, const void *data, size_t size) {
    struct cmsghdr *c = (void *)((char *)message->msg_control + message->msg_controllen);
    memset(c, 0, CMSG_SPACE(size));
    *c = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(c), data, size);
    message->msg_controllen += CMSG_SPACE(size);
}

/* The message for `count` of a run's datagrams, starting at `first`. */
static struct msghdr compose(const Io *self, Run *run, size_t first, size_t count) {
    const Host *remote = &run->route.remote, *local = &run->route.local;
    in_port_t port = htons(run->route.port);
    struct msghdr message = {
        .msg_name = &run->name, .msg_namelen = sizeof(Name),
        .msg_iov = &run->datagrams[first], .msg_iovlen = count, .msg_control = &run->control,
    };
    if (self->family == AF_INET && IN6_IS_ADDR_V4MAPPED(&remote->ip))
        run->name.v4 = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = port, .sin_addr = {remote->ip.s6_addr32[3]}};
    else /* which an IPv4 socket refuses, as it should */
        run->name.v6 = (struct sockaddr_in6){AF_INET6, port, 0, remote->ip, remote->scope};

    if (run->route.has_local && IN6_IS_ADDR_V4MAPPED(&local->ip)) {
        struct in_pktinfo info = {.ipi_spec_dst = {local->ip.s6_addr32[3]}};
        attach(&message, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else if (run->route.has_local) {
        struct in6_pktinfo info = {local->ip, local->scope};
        attach(&message, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
    if (count > 1) {
        uint16_t segment = (uint16_t)run->datagrams[0].iov_len;
        attach(&message, SOL_UDP, UDP_SEGMENT, &segment, sizeof segment);
    }
    return message;
}

/* Returns how many messages went, or -1 if the first did not. */
static int write_messages(Io *self, struct mmsghdr *messages, int count) {
    bool batched = self->batching && count > 1;
    if (batched) {
        int sent = sendmmsg(self->fd, messages, (unsigned)count, MSG_DONTWAIT);
        if (sent >= 0 || !call_refused()) return sent;
    }
    /* A firewall also says EPERM, so an empty batch shows whether the call itself is barred. */
    if (sendmsg(self->fd, &messages->msg_hdr, MSG_DONTWAIT) < 0) return -1;
    if (batched && sendmmsg(self->fd, messages, 0, MSG_DONTWAIT) < 0) self->batching = false;
    return 1;
}

/* A bad address and a lack of GSO give the same errors. Sending one by one tells them apart. */
static void handle_send_error(Io *self, Run *run, int error) {
    if (run->count == 1 || error == EAGAIN || error == ENOBUFS) {
        self->send_errors += (Py_ssize_t)run->count;
        return;
    }
    bool gso_unsupported = error == EIO || error == EINVAL || error == ENOPROTOOPT || error == EOPNOTSUPP;
    for (size_t i = 0; i < run->count; i++) {
        struct msghdr message = compose(self, run, i, 1);
        if (sendmsg(self->fd, &message, MSG_DONTWAIT) < 0)
            self->send_errors++;
        else if (gso_unsupported)
            self->gso = false;
    }
}

static void flush(Io *self, int count) {
    struct mmsghdr outbox[BATCH];
    for (int i = 0; i < count; i++) outbox[i].msg_hdr = compose(self, &runs[i], 0, runs[i].count);
    for (int done = 0; done < count;) {
        int sent = write_messages(self, &outbox[done], count - done);
        if (sent > 0)
            done += sent;
        else
            handle_send_error(self, &runs[done++], errno);
    }
}

/* The kernel cuts a run at multiples of its first size, so only the last may be shorter. */
static bool extends_run(const Run *run, const Route *route, size_t size) {
    size_t segment = run->datagrams[0].iov_len;
    return size > 0 && size <= segment && run->bytes == run->count * segment &&
           run->count < MAX_RUN && run->bytes + size <= MAX_RUN_BYTES &&
           memcmp(&run->route, route, sizeof *route) == 0;
}

static bool view(PyObject *data, struct iovec *iov) {
    if (PyBytes_Check(data))
        *iov = (struct iovec){PyBytes_AS_STRING(data), (size_t)PyBytes_GET_SIZE(data)};
    else if (PyByteArray_Check(data))
        *iov = (struct iovec){PyByteArray_AS_STRING(data), (size_t)PyByteArray_GET_SIZE(data)};
    else
        return false;
    return true;
}

static void send_all(Io *self, PyObject *datagrams, PyObject *addresses) {
    Py_ssize_t count = Py_MIN(PyList_GET_SIZE(datagrams), PyList_GET_SIZE(addresses));
    self->send_errors += Py_MAX(PyList_GET_SIZE(datagrams), PyList_GET_SIZE(addresses)) - count;
    PyObject *previous = NULL;
    Route route = {0};
    bool routed = false;
    int used = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (PyList_GET_ITEM(addresses, i) != previous) {
            previous = PyList_GET_ITEM(addresses, i);
            routed = route_for(previous, &route);
            PyErr_Clear();
        }
        struct iovec datagram;
        if (!routed || !view(PyList_GET_ITEM(datagrams, i), &datagram)) {
            self->send_errors++;
            continue;
        }
        if (!used || !self->gso || !extends_run(&runs[used - 1], &route, datagram.iov_len)) {
            if (used == BATCH) {
                flush(self, used);
                used = 0;
            }
            runs[used].route = route;
            runs[used].count = runs[used].bytes = 0;
            used++;
        }
        Run *run = &runs[used - 1];
        run->datagrams[run->count++] = datagram;
        run->bytes += datagram.iov_len;
    }
    flush(self, used);
}

static PyObject *io_send(PyObject *object, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyList_Check(args[0]) || !PyList_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "send takes two lists: datagrams and addresses");
    int collecting = PyGC_Disable();
    if (((Io *)object)->fd >= 0) send_all((Io *)object, args[0], args[1]);
    if (collecting) PyGC_Enable();
    Py_RETURN_NONE;
}

/* ---- The Io type ---- */

static PyObject *io_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *socket;
    if (!PyArg_ParseTuple(args, "O:Io", &socket)) return NULL;
    int fd = PyObject_AsFileDescriptor(socket), on = 1, off = 0;
    if (fd < 0) return NULL;
    Name name;
    if (getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    Io *self = (Io *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->socket = Py_NewRef(socket);
    self->fd = fd;
    self->family = name.v4.sin_family;
    self->batching = true;
    /* Ask first: a kernel without GSO would ignore the request and send one huge datagram. */
    self->gso = setsockopt(fd, SOL_UDP, UDP_SEGMENT, &off, sizeof off) == 0;
    self->gro = setsockopt(fd, SOL_UDP, UDP_GRO, &on, sizeof on) == 0;
    self->timestamps = setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on) == 0;
    self->last_run = 1;
    self->clock_offset = now(CLOCK_REALTIME) - now(CLOCK_MONOTONIC);
    return (PyObject *)self;
}

static PyObject *io_close(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    ((Io *)self)->fd = -1;
    Py_RETURN_NONE;
}

static void io_dealloc(PyObject *self) {
    Py_DECREF(((Io *)self)->socket);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject IoType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickwire_transports.net._batch.Io",
    .tp_basicsize = sizeof(Io),
    .tp_new = io_new,
    .tp_dealloc = io_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"receive", io_receive, METH_O, NULL},
        {"send", (PyCFunction)(void (*)(void))io_send, METH_FASTCALL, NULL},
        {"close", io_close, METH_NOARGS, NULL},
        {0},
    },
    .tp_members = (PyMemberDef[]){
        {"send_errors", T_PYSSIZET, offsetof(Io, send_errors), READONLY, NULL},
        {"batching", T_BOOL, offsetof(Io, batching), READONLY, NULL},
        {"gso", T_BOOL, offsetof(Io, gso), READONLY, NULL},
        {"gro", T_BOOL, offsetof(Io, gro), READONLY, NULL},
        {"timestamps", T_BOOL, offsetof(Io, timestamps), READONLY, NULL},
        {0},
    },
};

/* ---- The Waiter type: ppoll takes nanoseconds and any descriptor, and Python lacks it ---- */

typedef struct {
    PyObject_HEAD
    int waker;               /* an eventfd, or -1 once released */
    int sleepers;           /* the waker stays open while a thread polls it */
    struct pollfd *watched; /* the waker, then the caller's descriptors */
    nfds_t count;
    bool closed;
} Waiter;

static void release_waker(Waiter *self) {
    if (self->sleepers || self->waker < 0) return;
    close(self->waker);
    self->waker = -1;
}

static PyObject *waiter_wait(PyObject *object, PyObject *timeout) {
    Waiter *self = (Waiter *)object;
    double left = timeout == Py_None ? INFINITY : PyFloat_AsDouble(timeout);
    if (left == -1 && PyErr_Occurred()) return NULL;
    double deadline = now(CLOCK_MONOTONIC) + left;
    while (!self->closed) {
        struct timespec span = {0};
        bool forever = left > 1e9;
        if (left > 0 && !forever)
            span = (struct timespec){(time_t)left, (long)((left - (double)(time_t)left) * 1e9)};
        int ready;
        bool interrupted;
        self->sleepers++;
        Py_BEGIN_ALLOW_THREADS
        ready = ppoll(self->watched, self->count, forever ? NULL : &span, NULL);
        interrupted = ready < 0 && errno == EINTR;
        Py_END_ALLOW_THREADS
        self->sleepers--;
        if (self->closed)
            release_waker(self);
        else if (ready > 0 && self->watched[0].revents)
            eventfd_read(self->waker, &(eventfd_t){0});
        /* Check even without EINTR: another thread may have caught the signal, and a compiled
         * caller never runs handlers itself. */
        if (PyErr_CheckSignals() < 0) return NULL;
        if (!interrupted) break;
        left = deadline - now(CLOCK_MONOTONIC);
    }
    Py_RETURN_NONE;
}

static PyObject *waiter_wake(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    if (((Waiter *)self)->waker >= 0) eventfd_write(((Waiter *)self)->waker, 1);
    Py_RETURN_NONE;
}

static PyObject *waiter_close(PyObject *self, PyObject *nothing) {
    ((Waiter *)self)->closed = true;
    release_waker((Waiter *)self);
    return waiter_wake(self, nothing);
}

/* Fills in a new waiter. Returns false with an exception set. */
static bool watch(Waiter *self, PyObject *descriptors) {
    Py_ssize_t count = PyTuple_GET_SIZE(descriptors);
    if ((self->waker = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        return false;
    }
    if (!(self->watched = PyMem_Calloc((size_t)count + 1, sizeof *self->watched))) {
        PyErr_NoMemory();
        return false;
    }
    self->watched[self->count++] = (struct pollfd){self->waker, POLLIN, 0};
    for (Py_ssize_t i = 0; i < count; i++) {
        int fd = PyObject_AsFileDescriptor(PyTuple_GET_ITEM(descriptors, i));
        if (fd < 0) return false;
        self->watched[self->count++] = (struct pollfd){fd, POLLIN, 0};
    }
    return true;
}

static PyObject *waiter_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *given;
    if (!PyArg_ParseTuple(args, "O:Waiter", &given)) return NULL;
    PyObject *descriptors = PySequence_Tuple(given);
    if (!descriptors) return NULL;
    Waiter *self = (Waiter *)type->tp_alloc(type, 0);
    if (self && !watch(self, descriptors)) Py_CLEAR(self);
    Py_DECREF(descriptors);
    return (PyObject *)self;
}

static void waiter_dealloc(PyObject *self) {
    release_waker((Waiter *)self);
    PyMem_Free(((Waiter *)self)->watched);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject WaiterType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickwire_transports.net._batch.Waiter",
    .tp_basicsize = sizeof(Waiter),
    .tp_new = waiter_new,
    .tp_dealloc = waiter_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"wait", waiter_wait, METH_O, NULL},
        {"wake", waiter_wake, METH_NOARGS, NULL},
        {"close", waiter_close, METH_NOARGS, NULL},
        {0},
    },
};

PyMODINIT_FUNC PyInit__batch(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_batch", .m_size = -1};
    for (int i = 0; i < BATCH; i++) reset_slot(i);
    if (!(tuples = PyDict_New()) || !(routes = PyDict_New())) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &IoType) || PyModule_AddType(module, &WaiterType)))
        Py_CLEAR(module);
    return module;
}

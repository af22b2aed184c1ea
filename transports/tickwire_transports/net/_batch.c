/* Batched datagram I/O and a precise wait. udp.py and waiter.py state the promises.
 *
 * - Every socket in the process shares one set of buffers and address caches. So receive and send
 *   keep the GIL and run no Python code: the collector is paused, since it runs finalizers, and
 *   only built-in types are hashed. Neither blocks, and a GIL given to a busy thread would take
 *   5 ms to come back.
 * - Each of Linux's fast paths is a flag on the socket, cleared for good once the system refuses it.
 * - A run is several datagrams with one address that the kernel handles as one (GSO and GRO).
 * - It must also compile with MSVC: no GNU extension, and nothing from C11.
 */
#define PY_SSIZE_T_CLEAN
#define __APPLE_USE_RFC_3542 /* for IPV6_PKTINFO */
#include <Python.h>
#include <structmember.h>

#include "_batch_system.h"

#include "_batch_addresses.h"
#include "_batch_waiter.h"

enum {
    BATCH = 32,             /* messages in one system call; a message is a datagram or a run */
    MAX_DATAGRAM = 9000,
    MAX_RUN = 64,           /* the oldest GSO kernels' limit */
    MAX_RUN_BYTES = 65507,  /* a run travels as one UDP datagram */
    MAX_SKIPPED = 1024,
};

typedef union { struct sockaddr any; struct sockaddr_in v4; struct sockaddr_in6 v6; } Name;
typedef union { size_t alignment; char bytes[160]; } Control;

typedef struct {
    PyObject_HEAD
    PyObject *owner;     /* the Python socket, which keeps the descriptor open */
    Socket socket;
    int family;
    char open, batching, gso, gro, timestamps;
    int last_send_error;
    Py_ssize_t send_errors;
    Py_ssize_t last_run; /* datagrams in the latest message */
    double clock_offset; /* wall clock minus monotonic, when the socket was last drained */
} Io;

/* ---- Receiving ---- */

/* Pages that no datagram has reached cost no memory. A slot holds the longest run. */
static struct { Name name; Control control; Buffer iov; char data[65536]; } slots[BATCH];
static SizedMessage inbox[BATCH];

static void reset_slot(int i) {
    slots[i].iov = (Buffer){.iov_base = slots[i].data, .iov_len = sizeof slots[i].data};
    inbox[i].msg_hdr = (Message){
        .msg_name = &slots[i].name.any, .msg_namelen = sizeof(Name),
        .msg_iov = &slots[i].iov, .msg_iovlen = 1,
        .msg_control = slots[i].control.bytes, .msg_controllen = sizeof(Control),
    };
}

/* Returns how many slots it filled, or -1 for an error. */
static int read_messages(Io *self, int wanted) {
#if LINUX
    if (self->batching) {
        int count = recvmmsg(self->socket.fd, inbox, (unsigned)wanted, MSG_DONTWAIT, NULL);
        if (count >= 0 || !call_refused()) return count;
        self->batching = false;
    }
#endif
    for (int i = 0; i < wanted; i++) {
        Py_ssize_t size = receive_message(&self->socket, &inbox[i].msg_hdr);
        if (size >= 0) {
            inbox[i].msg_len = (unsigned)size;
        } else if (socket_error() == WOULD_BLOCK) {
            reset_slot(i); /* Winsock may have written to it all the same */
            return i;
        } else { /* such as WSAECONNRESET, about an earlier send: skip the slot and keep reading */
            inbox[i].msg_hdr.msg_flags = MSG_TRUNC;
        }
    }
    return wanted;
}

typedef struct { Route route; int segment; double time; } Arrival;

static Arrival describe(Message *message) {
    Arrival arrival = {0};
    Route *route = &arrival.route;
    const Name *name = (const Name *)message->msg_name;
    route->port = ntohs(name->v4.sin_port);
    route->remote = name->v4.sin_family == AF_INET
                        ? host_from_v4(name->v4.sin_addr)
                        : host_from_v6(name->v6.sin6_addr, name->v6.sin6_scope_id);
    for (ControlHeader *c = CONTROL(FIRSTHDR)(message); c; c = CONTROL(NXTHDR)(message, c)) {
        const void *data = CONTROL(DATA)(c);
        if (c->cmsg_level == IPPROTO_IP && c->cmsg_type == IP_PKTINFO) {
            /* Linux's source is one of our own addresses even for a broadcast. macOS gives none. */
            const struct in_pktinfo *info = data;
            struct in_addr source = info->PKTINFO_SOURCE;
            route->local = host_from_v4(source.s_addr ? source : info->ipi_addr);
            route->has_local = true;
#if LINUX
        } else if (c->cmsg_level == SOL_SOCKET && c->cmsg_type == SCM_TIMESTAMPNS) {
            struct timespec time;
            memcpy(&time, data, sizeof time);
            arrival.time = seconds(time);
        } else if (c->cmsg_level == SOL_UDP && c->cmsg_type == UDP_GRO) {
            arrival.segment = *(const int *)data;
#endif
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
static Py_ssize_t unpack(PyObject *received, SizedMessage *message, double wall_clock) {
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
            if (socket_error() == WOULD_BLOCK || ++skipped >= MAX_SKIPPED) break;
            continue;
        }
        double wall_clock = 0;
#if LINUX
        /* The kernel stamps by the wall clock. If that was set, this backlog's ages are unknown. */
        wall_clock = read_clock(CLOCK_REALTIME);
        offset = wall_clock - monotonic();
        if (fabs(offset - self->clock_offset) > 0.005) wall_clock = 0;
#endif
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
    if (received && self->open && !receive_into(self, received, limit)) Py_CLEAR(received);
    if (collecting) PyGC_Enable();
    return received;
}

/* ---- Sending ---- */

typedef struct {
    Route route;
    size_t count, bytes;
    Buffer datagrams[MAX_RUN];
    Name name;
    Control control;
} Run;

static Run runs[BATCH];

static void attach(Message *message, int level, int type, const void *data, size_t size) {
    ControlHeader *c = (void *)((char *)message->msg_control + message->msg_controllen);
    memset(c, 0, CONTROL(SPACE)(size));
    *c = (ControlHeader){.cmsg_len = CONTROL(LEN)(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CONTROL(DATA)(c), data, size);
    message->msg_controllen += CONTROL(SPACE)(size);
}

/* The message for `count` of a run's datagrams, starting at `first`. */
static Message compose(const Io *self, Run *run, size_t first, size_t count) {
    const Host *remote = &run->route.remote, *local = &run->route.local;
    Name *name = &run->name;
    Message message = {.msg_name = &name->any, .msg_iov = &run->datagrams[first], .msg_iovlen = count};
    memset(name, 0, sizeof *name);
    if (self->family == AF_INET && IN6_IS_ADDR_V4MAPPED(&remote->ip)) {
        name->v4.sin_family = AF_INET;
        name->v4.sin_port = htons(run->route.port);
        name->v4.sin_addr = host_to_v4(remote);
        message.msg_namelen = sizeof name->v4; /* macOS accepts no other length */
    } else { /* which an IPv4 socket refuses, as it should */
        name->v6.sin6_family = AF_INET6;
        name->v6.sin6_port = htons(run->route.port);
        name->v6.sin6_addr = remote->ip;
        name->v6.sin6_scope_id = remote->scope;
        message.msg_namelen = sizeof name->v6;
    }

    /* macOS also refuses a control buffer that is empty. */
    if (run->route.has_local || count > 1) message.msg_control = run->control.bytes;
    if (run->route.has_local && IN6_IS_ADDR_V4MAPPED(&local->ip)) {
        struct in_pktinfo info = {0};
        info.PKTINFO_SOURCE = host_to_v4(local);
        attach(&message, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else if (run->route.has_local) {
        struct in6_pktinfo info = {.ipi6_ifindex = local->scope};
        info.ipi6_addr = local->ip;
        attach(&message, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
#if LINUX
    if (count > 1) {
        uint16_t segment = (uint16_t)run->datagrams[0].iov_len;
        attach(&message, SOL_UDP, UDP_SEGMENT, &segment, sizeof segment);
    }
#endif
    return message;
}

static bool send_one(const Io *self, Run *run, size_t index) {
    Message message = compose(self, run, index, 1);
    return send_message(&self->socket, &message);
}

static bool buffer_full(int error) { return error == WOULD_BLOCK || error == NO_BUFFERS; }

static void count_lost(Io *self, size_t count) {
    self->last_send_error = socket_error();
    self->send_errors += (Py_ssize_t)count;
}

#if LINUX

/* Returns how many messages went, or -1 if the first did not. */
static int write_messages(Io *self, SizedMessage *messages, int count) {
    int fd = self->socket.fd;
    bool batched = self->batching && count > 1;
    if (batched) {
        int sent = sendmmsg(fd, messages, (unsigned)count, MSG_DONTWAIT);
        if (sent >= 0 || !call_refused()) return sent;
    }
    /* A firewall also says EPERM, so an empty batch shows whether the call itself is barred. */
    if (!send_message(&self->socket, &messages->msg_hdr)) return -1;
    if (batched && sendmmsg(fd, messages, 0, MSG_DONTWAIT) < 0) self->batching = false;
    return 1;
}

/* A bad address and a lack of GSO give the same errors. Sending one by one tells them apart. */
static void handle_send_error(Io *self, Run *run, int error) {
    if (run->count == 1 || buffer_full(error)) {
        count_lost(self, run->count);
        return;
    }
    bool gso_unsupported = error == EIO || error == EINVAL || error == ENOPROTOOPT || error == EOPNOTSUPP;
    for (size_t i = 0; i < run->count; i++) {
        if (!send_one(self, run, i))
            count_lost(self, 1);
        else if (gso_unsupported)
            self->gso = false;
    }
}

static void flush(Io *self, int count) {
    SizedMessage outbox[BATCH];
    for (int i = 0; i < count; i++) outbox[i].msg_hdr = compose(self, &runs[i], 0, runs[i].count);
    for (int done = 0; done < count;) {
        int sent = write_messages(self, &outbox[done], count - done);
        if (sent > 0)
            done += sent;
        else
            handle_send_error(self, &runs[done++], errno);
    }
}

#else

/* With no GSO, each run is one datagram. */
static void flush(Io *self, int count) {
    for (Run *run = runs; run < runs + count; run++) {
        if (send_one(self, run, 0)) continue;
        /* These systems name a broadcast address as the local one, which cannot be a source. */
        bool retry = run->route.has_local && !buffer_full(socket_error());
        run->route.has_local = false;
        if (!retry || !send_one(self, run, 0)) count_lost(self, 1);
    }
}

#endif

/* The kernel cuts a run at multiples of its first size, so only the last may be shorter. */
static bool extends_run(const Run *run, const Route *route, size_t size) {
    size_t segment = run->datagrams[0].iov_len;
    return size > 0 && size <= segment && run->bytes == run->count * segment &&
           run->count < MAX_RUN && run->bytes + size <= MAX_RUN_BYTES &&
           memcmp(&run->route, route, sizeof *route) == 0;
}

static bool view(PyObject *data, Buffer *iov) {
    if (PyBytes_Check(data))
        iov->iov_base = PyBytes_AS_STRING(data);
    else if (PyByteArray_Check(data))
        iov->iov_base = PyByteArray_AS_STRING(data);
    else
        return false;
    iov->iov_len = (uint16_t)Py_SIZE(data);
    return Py_SIZE(data) <= UINT16_MAX;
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
        Buffer datagram;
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
    if (((Io *)object)->open) send_all((Io *)object, args[0], args[1]);
    if (collecting) PyGC_Enable();
    Py_RETURN_NONE;
}

/* ---- The Io type ---- */

static PyObject *io_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *owner;
    if (!PyArg_ParseTuple(args, "O:Io", &owner)) return NULL;
    int fd = PyObject_AsFileDescriptor(owner);
    if (fd < 0) return NULL;
    Socket sock;
    Name name;
    socklen_t size = sizeof name;
    if (!adopt_socket(&sock, fd) || getsockname(sock.fd, &name.any, &size) != 0)
        return raise_socket_error();
    Io *self = (Io *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->owner = Py_NewRef(owner);
    self->socket = sock;
    self->family = name.any.sa_family;
    self->open = true;
    self->last_run = 1;
#if LINUX
    int on = 1, off = 0;
    self->batching = true;
    /* Ask first: a kernel without GSO would ignore the request and send one huge datagram. */
    self->gso = setsockopt(fd, SOL_UDP, UDP_SEGMENT, &off, sizeof off) == 0;
    self->gro = setsockopt(fd, SOL_UDP, UDP_GRO, &on, sizeof on) == 0;
    self->timestamps = setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on) == 0;
    self->clock_offset = read_clock(CLOCK_REALTIME) - monotonic();
#endif
    return (PyObject *)self;
}

static PyObject *io_close(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    ((Io *)self)->open = false;
    Py_RETURN_NONE;
}

static void io_dealloc(PyObject *self) {
    Py_DECREF(((Io *)self)->owner);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef io_methods[] = {
    {"receive", io_receive, METH_O, NULL},
    {"send", (PyCFunction)(void (*)(void))io_send, METH_FASTCALL, NULL},
    {"close", io_close, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef io_members[] = {
    {"send_errors", T_PYSSIZET, offsetof(Io, send_errors), READONLY, NULL},
    {"last_send_error", T_INT, offsetof(Io, last_send_error), READONLY, NULL},
    {"batching", T_BOOL, offsetof(Io, batching), READONLY, NULL},
    {"gso", T_BOOL, offsetof(Io, gso), READONLY, NULL},
    {"gro", T_BOOL, offsetof(Io, gro), READONLY, NULL},
    {"timestamps", T_BOOL, offsetof(Io, timestamps), READONLY, NULL},
    {0},
};

static PyTypeObject IoType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickwire_transports.net._batch.Io",
    .tp_basicsize = sizeof(Io),
    .tp_new = io_new,
    .tp_dealloc = io_dealloc,
    .tp_methods = io_methods,
    .tp_members = io_members,
};

PyMODINIT_FUNC PyInit__batch(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_batch", .m_size = -1};
    for (int i = 0; i < BATCH; i++) reset_slot(i);
    if (!(tuples = PyDict_New()) || !(routes = PyDict_New())) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &IoType) || PyModule_AddType(module, &WaiterType) ||
                   PyModule_AddIntMacro(module, LINUX)))
        Py_CLEAR(module);
    return module;
}

/* A queue of messages in their wire form. Its twin in packed.py says what the methods do.
 *
 * It reads only what it has written itself, and never bytes from the network.
 * It must also compile with MSVC: no GNU extension, and nothing from C11.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_VARINT = 8,
    TAG_SHIFT = 2,
    FIRST_CAPACITY = 128,
    KEPT_CAPACITY = 4096, /* a larger buffer is freed once it is empty */
};

typedef struct {
    PyObject_HEAD
    uint8_t *buffer;
    size_t head, tail, capacity; /* the messages lie from `head` up to `tail` */
} PackedQueue;

/* RFC 9000 section 16. Both return the end of the number. */

static uint8_t *write_varint(uint8_t *to, uint64_t value) {
    int log_size = value < 1 << 6 ? 0 : value < 1 << 14 ? 1 : value < 1 << 30 ? 2 : 3;
    int size = 1 << log_size;
    for (int i = size - 1; i >= 0; i--, value >>= 8) to[i] = (uint8_t)value;
    to[0] |= (uint8_t)(log_size << 6);
    return to + size;
}

static const uint8_t *read_varint(const uint8_t *from, uint64_t *value) {
    int size = 1 << (from[0] >> 6);
    *value = from[0] & 63;
    for (int i = 1; i < size; i++) *value = *value << 8 | from[i];
    return from + size;
}

/* An argument from 0 up to, but not including, 2 ** bits. */
static bool to_number(PyObject *argument, int bits, uint64_t *value) {
    *value = PyLong_AsUnsignedLongLong(argument);
    if (*value >> bits == 0) return true;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_OverflowError, "a number is too large");
    return false;
}

static bool make_room(PackedQueue *self, size_t size) {
    size_t used = self->tail - self->head;
    if (self->head) memmove(self->buffer, self->buffer + self->head, used);
    self->head = 0;
    self->tail = used;
    /* Leave as much free as was moved, so that moving costs a constant time for each byte. */
    size_t capacity = Py_MAX(2 * used + size, FIRST_CAPACITY);
    if (capacity <= self->capacity) return true;
    uint8_t *buffer = PyMem_Realloc(self->buffer, capacity);
    if (!buffer) return false;
    self->buffer = buffer;
    self->capacity = capacity;
    return true;
}

static PyObject *queue_append(PyObject *object, PyObject *const *args, Py_ssize_t count) {
    PackedQueue *self = (PackedQueue *)object;
    uint64_t tag;
    if (count != 2 || !PyBytes_Check(args[0]))
        return PyErr_Format(PyExc_TypeError, "append takes bytes and a tag");
    if (!to_number(args[1], 62 - TAG_SHIFT, &tag)) return NULL;
    size_t size = (size_t)PyBytes_GET_SIZE(args[0]), most = size + 2 * MAX_VARINT;
    if (most > self->capacity - self->tail && !make_room(self, most)) return PyErr_NoMemory();
    uint8_t *data = write_varint(write_varint(self->buffer + self->tail, size), tag << TAG_SHIFT);
    memcpy(data, PyBytes_AS_STRING(args[0]), size);
    self->tail = (size_t)(data - self->buffer) + size;
    Py_RETURN_NONE;
}

/* (frame, count, payload), or NULL. It takes over the reference to `frame`. */
static PyObject *taken(PyObject *frame, uint64_t count, uint64_t payload) {
    PyObject *messages = PyLong_FromUnsignedLongLong(count);
    PyObject *bytes = PyLong_FromUnsignedLongLong(payload);
    PyObject *result = messages && bytes ? PyTuple_Pack(3, frame, messages, bytes) : NULL;
    Py_DECREF(frame);
    Py_XDECREF(messages);
    Py_XDECREF(bytes);
    return result;
}

static PyObject *queue_take(PyObject *object, PyObject *const *args, Py_ssize_t arg_count) {
    PackedQueue *self = (PackedQueue *)object;
    uint64_t first, room, most;
    if (arg_count != 4 || !PyBytes_Check(args[0]))
        return PyErr_Format(PyExc_TypeError, "take takes bytes and three numbers");
    if (!to_number(args[1], 62, &first) || !to_number(args[2], 62, &room) ||
        !to_number(args[3], 62, &most))
        return NULL;

    uint64_t count = 0, payload = 0;
    size_t end = self->head;
    for (; count < most && end < self->tail; count++) {
        uint64_t size, flags;
        const uint8_t *data = read_varint(read_varint(self->buffer + end, &size), &flags);
        size_t next = (size_t)(data - self->buffer) + (size_t)size;
        if (next - self->head > room) break;
        payload += size;
        end = next;
    }

    uint8_t numbers[2 * MAX_VARINT];
    size_t prefix_size = (size_t)PyBytes_GET_SIZE(args[0]);
    size_t numbers_size = (size_t)(write_varint(write_varint(numbers, first), count) - numbers);
    size_t messages_size = end - self->head;
    PyObject *frame =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(prefix_size + numbers_size + messages_size));
    if (!frame) return NULL;
    char *to = PyBytes_AS_STRING(frame);
    memcpy(to, PyBytes_AS_STRING(args[0]), prefix_size);
    memcpy(to + prefix_size, numbers, numbers_size);
    if (count) memcpy(to + prefix_size + numbers_size, self->buffer + self->head, messages_size);

    self->head = end;
    if (end == self->tail) {
        self->head = self->tail = 0;
        if (self->capacity > KEPT_CAPACITY) {
            PyMem_Free(self->buffer);
            self->buffer = NULL;
            self->capacity = 0;
        }
    }
    return taken(frame, count, payload); /* last, as making a tuple can run a finalizer */
}

static void queue_dealloc(PyObject *self) {
    PyMem_Free(((PackedQueue *)self)->buffer);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef queue_methods[] = {
    {"append", (PyCFunction)(void (*)(void))queue_append, METH_FASTCALL, NULL},
    {"take", (PyCFunction)(void (*)(void))queue_take, METH_FASTCALL, NULL},
    {0},
};

static PyTypeObject PackedQueueType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickwire_transports.channels._packed.PackedQueue",
    .tp_basicsize = sizeof(PackedQueue),
    .tp_dealloc = queue_dealloc,
    .tp_methods = queue_methods,
};

PyMODINIT_FUNC PyInit__packed(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_packed", .m_size = -1};
    PackedQueueType.tp_new = PyType_GenericNew; /* on Windows, its address is not a constant */
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &PackedQueueType)) Py_CLEAR(module);
    return module;
}

/* The Waiter type. waiter.py states its promises. */
#include "_batch_sleep.h"

typedef struct {
    PyObject_HEAD
    Sleeper sleeper;
    int *fds;
    int sleeping; /* `sleeper` stays open while a thread is in it */
    bool open, closed;
} Waiter;

static void release_sleeper(Waiter *self) {
    if (self->sleeping || !self->open) return;
    sleep_close(&self->sleeper);
    self->open = false;
}

static PyObject *waiter_wait(PyObject *object, PyObject *timeout) {
    Waiter *self = (Waiter *)object;
    double left = timeout == Py_None ? INFINITY : PyFloat_AsDouble(timeout);
    if (left == -1 && PyErr_Occurred()) return NULL;
    double deadline = monotonic() + left;
    for (bool ended = false; !ended && !self->closed; left = deadline - monotonic()) {
        sleep_prepare(&self->sleeper);
        self->sleeping++;
        Py_BEGIN_ALLOW_THREADS
        ended = sleep_for(&self->sleeper, left > 0 ? left : 0);
        Py_END_ALLOW_THREADS
        self->sleeping--;
        if (self->closed) release_sleeper(self);
        /* Check even if it was not interrupted: another thread may have caught the signal, and a
         * compiled caller never runs handlers itself. */
        if (PyErr_CheckSignals() < 0) return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *waiter_wake(PyObject *object, PyObject *Py_UNUSED(nothing)) {
    Waiter *self = (Waiter *)object;
    if (self->open) sleep_wake(&self->sleeper);
    Py_RETURN_NONE;
}

static PyObject *waiter_close(PyObject *self, PyObject *nothing) {
    ((Waiter *)self)->closed = true;
    release_sleeper((Waiter *)self);
    return waiter_wake(self, nothing);
}

/* Fills in a new waiter. Returns false with an exception set. */
static bool watch(Waiter *self, PyObject *descriptors) {
    size_t count = (size_t)PyTuple_GET_SIZE(descriptors);
    if (!(self->fds = PyMem_Calloc(count, sizeof *self->fds))) {
        PyErr_NoMemory();
        return false;
    }
    for (size_t i = 0; i < count; i++)
        if ((self->fds[i] = PyObject_AsFileDescriptor(PyTuple_GET_ITEM(descriptors, i))) < 0)
            return false;
    self->open = true;
    return sleep_open(&self->sleeper, self->fds, count);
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
    release_sleeper((Waiter *)self);
    PyMem_Free(((Waiter *)self)->fds);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef waiter_methods[] = {
    {"wait", waiter_wait, METH_O, NULL},
    {"wake", waiter_wake, METH_NOARGS, NULL},
    {"close", waiter_close, METH_NOARGS, NULL},
    {0},
};

static PyTypeObject WaiterType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickwire_transports.net._batch.Waiter",
    .tp_basicsize = sizeof(Waiter),
    .tp_new = waiter_new,
    .tp_dealloc = waiter_dealloc,
    .tp_methods = waiter_methods,
};

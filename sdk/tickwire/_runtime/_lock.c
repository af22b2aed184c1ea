/* A reentrant lock that costs two comparisons while only one thread wants it. Its twin is
 * threading.RLock, and lock.py chooses between them.
 *
 * The GIL guards every field, so a thread takes a free lock just by writing its own id. Only a
 * thread that must wait uses the system's lock, the gate: it shuts the gate on the owner's behalf,
 * and sleeps until the owner's last release opens it. Whoever gets through the gate owns the lock.
 *
 * It must also compile with MSVC: no GNU extension, and nothing from C11.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    PyObject_HEAD
    unsigned long owner; /* while depth > 0 */
    Py_ssize_t depth;
    Py_ssize_t waiters;
    bool gate_shut;
    PyThread_type_lock gate;
    PyObject *weak_references;
} Lock;

static bool is_owned(const Lock *self) {
    return self->depth && self->owner == PyThread_get_thread_ident();
}

/* Waits for ever if `microseconds` is negative, and then a signal ends the wait. */
static PyLockStatus take(Lock *self, PY_TIMEOUT_T microseconds) {
    unsigned long me = PyThread_get_thread_ident();
    if (self->depth ? self->owner != me : self->waiters > 0) {
        if (self->depth && !self->gate_shut)
            self->gate_shut = PyThread_acquire_lock(self->gate, NOWAIT_LOCK);
        PyLockStatus status = PyThread_acquire_lock_timed(self->gate, 0, 0);
        if (status != PY_LOCK_ACQUIRED && microseconds) {
            self->waiters++;
            Py_BEGIN_ALLOW_THREADS
            status = PyThread_acquire_lock_timed(self->gate, microseconds, microseconds < 0);
            Py_END_ALLOW_THREADS
            self->waiters--;
        }
        if (status != PY_LOCK_ACQUIRED) return status;
        self->gate_shut = true;
    }
    self->owner = me;
    self->depth++;
    return PY_LOCK_ACQUIRED;
}

static PyObject *lock_enter(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    while (take((Lock *)self, -1) != PY_LOCK_ACQUIRED)
        if (Py_MakePendingCalls() < 0) return NULL; /* a signal's handler has raised */
    Py_RETURN_TRUE;
}

static PyObject *lock_acquire(PyObject *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"blocking", "timeout", NULL};
    int blocking = true;
    double timeout = -1;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|pd:acquire", names, &blocking, &timeout))
        return NULL;
    if (timeout == -1 && blocking) return lock_enter(self, NULL);
    if (timeout == -1)
        timeout = 0;
    else if (!blocking || !(timeout >= 0))
        return PyErr_Format(PyExc_ValueError, "a timeout must be 0 or more, in a call that blocks");
    if (timeout * 1e6 >= (double)PY_TIMEOUT_MAX)
        return PyErr_Format(PyExc_OverflowError, "the timeout is too large");
    return PyBool_FromLong(take((Lock *)self, (PY_TIMEOUT_T)(timeout * 1e6)) == PY_LOCK_ACQUIRED);
}

static PyObject *lock_release(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    Lock *self = (Lock *)object;
    if (!is_owned(self)) return PyErr_Format(PyExc_RuntimeError, "cannot release un-acquired lock");
    if (--self->depth == 0 && self->gate_shut) {
        self->gate_shut = false;
        PyThread_release_lock(self->gate);
    }
    Py_RETURN_NONE;
}

static PyObject *lock_is_owned(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return PyBool_FromLong(is_owned((Lock *)self));
}

static PyObject *lock_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    Lock *self = (Lock *)type->tp_alloc(type, 0);
    if (self && !(self->gate = PyThread_allocate_lock())) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    return (PyObject *)self;
}

static void lock_dealloc(PyObject *object) {
    Lock *self = (Lock *)object;
    if (self->weak_references) PyObject_ClearWeakRefs(object);
    if (self->gate_shut) PyThread_release_lock(self->gate);
    if (self->gate) PyThread_free_lock(self->gate);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef lock_methods[] = {
    {"acquire", (PyCFunction)(void (*)(void))lock_acquire, METH_VARARGS | METH_KEYWORDS, NULL},
    {"release", lock_release, METH_NOARGS, NULL},
    {"__enter__", lock_enter, METH_NOARGS, NULL},
    {"__exit__", lock_release, METH_VARARGS, NULL},
    {"_is_owned", lock_is_owned, METH_NOARGS, NULL},
    {0},
};

static PyTypeObject LockType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "tickwire._runtime._lock.Lock",
    .tp_basicsize = sizeof(Lock),
    .tp_weaklistoffset = offsetof(Lock, weak_references),
    .tp_new = lock_new,
    .tp_dealloc = lock_dealloc,
    .tp_methods = lock_methods,
};

PyMODINIT_FUNC PyInit__lock(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_lock", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &LockType)) Py_CLEAR(module);
    return module;
}

/* A commit's three loops. Each has a twin in Python, which says what it does and runs without it.
 *
 * - A row is a MessagePack array: its kind's number, and then its cells, each an int or bytes.
 * - What is rare, such as a huge int or a bad value, is declined with None and left to Python.
 * - Nothing here comes from the network. It must also compile with MSVC.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

enum { MAX_CELLS = 62, CELL_ROOM = 32, MAX_ROW = 2048 }; /* a mask must fit 64 bits */
enum { INT_CELL, BOOL_CELL, FLOAT_CELL };
enum { NEXT, CHANGE, ADD, REMOVE, NEXT_ALIKE, OP_BITS = 3 };
#define MOST_STEPS 1125899906842624.0 /* 2 ** 50 */
#define HUGE_INT ((int64_t)1 << 60)

typedef struct { double code, step, low, high, hidden; } Rule; /* see `Column.rule` */
/* A cursor. The cell from `start` to `at` is `value`, or else `size` bytes at `data`. */
typedef struct { const uint8_t *start, *at, *end, *data; int64_t value; size_t size; } Cell;

static int next_cell(Cell *cell) {
    if (cell->at >= cell->end) return 0;
    uint8_t tag = *(cell->start = cell->at++);
    int is_bytes = tag >= 0xc4 && tag <= 0xc6, is_signed = tag >= 0xd0, width = 1 << (tag & 3);
    cell->data = NULL, cell->value = (int8_t)tag;
    if (tag < 0x80 || tag >= 0xe0) return 1;
    if (!(is_bytes || (tag >= 0xcc && tag <= 0xd3)) || cell->end - cell->at < width) return 0;
    uint64_t bits = is_signed && *cell->at > 127 ? UINT64_MAX : 0;
    while (width--) bits = bits << 8 | *cell->at++;
    cell->value = !is_signed && bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
    if (!is_bytes) return 1;
    if (bits > (uint64_t)(cell->end - cell->at)) return 0;
    cell->data = cell->at, cell->size = (size_t)bits, cell->at += bits, cell->value = 0;
    return 1;
}

/* Leaves the cursor on the kind's number. */
static int open_row(PyObject *row, Cell *cell) {
    if (!PyBytes_Check(row) || PyBytes_GET_SIZE(row) < 4) return 0;
    cell->at = (const uint8_t *)PyBytes_AS_STRING(row);
    cell->end = cell->at + PyBytes_GET_SIZE(row);
    cell->at += *cell->at == 0xdc ? 3 : 1;
    return next_cell(cell);
}

static int is_huge(int64_t value) { return value >= HUGE_INT || value <= -HUGE_INT; }

static uint8_t *put_bytes(uint8_t *out, const void *data, size_t size) {
    return (uint8_t *)memcpy(out, data, size) + size;
}

static uint8_t *put_fixed(uint8_t *out, uint64_t bits, int width) {
    while (width--) *out++ = (uint8_t)(bits >> 8 * width);
    return out;
}

static uint8_t *put_varint(uint8_t *out, uint64_t value) {
    for (; value > 127; value >>= 7) *out++ = (uint8_t)(value | 128);
    *out++ = (uint8_t)value;
    return out;
}

static PyObject *find_changes(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *entities, *shadows, *names, *found;
    PyTypeObject *cls;
    Py_ssize_t offsets[MAX_CELLS];
    if (!PyArg_ParseTuple(args, "O!O!O!O!", &PyList_Type, &entities, &PyList_Type, &shadows,
                          &PyType_Type, &cls, &PyTuple_Type, &names)) return NULL;
    Py_ssize_t width = PyTuple_GET_SIZE(names);
    if (width > MAX_CELLS) return PyErr_Format(PyExc_ValueError, "too many fields");
    for (Py_ssize_t field = 0; field < width; field++) { /* a slot is read with no call */
        PyObject *slot = PyObject_GetAttr((PyObject *)cls, PyTuple_GET_ITEM(names, field));
        if (!slot && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL; /* such as Ctrl-C */
        int is_slot = slot && Py_IS_TYPE(slot, &PyMemberDescr_Type) &&
            PyType_IsSubtype(cls, PyDescr_TYPE(slot)) &&
            cls->tp_getattro == PyObject_GenericGetAttr;
        PyMemberDef *member = is_slot ? ((PyMemberDescrObject *)slot)->d_member : NULL;
        offsets[field] = member && member->type == T_OBJECT_EX ? member->offset : 0;
        Py_XDECREF(slot);
        PyErr_Clear();
    }
    if (!(found = PyList_New(0))) return NULL;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(entities); index++) {
        PyObject *entity = Py_NewRef(PyList_GET_ITEM(entities, index));
        long long mask = 0;
        for (Py_ssize_t field = 0; entity != Py_None && field < width; field++) {
            Py_ssize_t at = index * width + field;
            PyObject *name = PyTuple_GET_ITEM(names, field);
            int direct = offsets[field] && Py_IS_TYPE(entity, cls);
            PyObject *got = direct ? NULL : PyObject_GetAttr(entity, name);
            PyObject *value = direct ? *(PyObject **)((char *)entity + offsets[field]) : got;
            if (!direct && !got && !PyErr_ExceptionMatches(PyExc_AttributeError)) {
                Py_DECREF(entity);
                Py_DECREF(found);
                return NULL;
            }
            if (!value) PyErr_Clear(), value = Py_Ellipsis;
            if (at < PyList_GET_SIZE(shadows) && value != PyList_GET_ITEM(shadows, at)) {
                PyList_SetItem(shadows, at, Py_NewRef(value));
                mask |= 1LL << field;
            }
            Py_XDECREF(got);
        }
        Py_DECREF(entity);
        for (int part = 0; mask && part < 2; part++) {
            PyObject *number = PyLong_FromLongLong(part ? mask : index);
            int failed = !number || PyList_Append(found, number) < 0;
            Py_XDECREF(number);
            if (failed) return Py_DECREF(found), NULL;
        }
    }
    return found;
}

/* Writes the cell for `value`, or `old` again if that is equal or hidden. NULL declines. */
static uint8_t *put_value(uint8_t *out, PyObject *value, const Rule *rule, const Cell *old) {
    int overflow = 0;
    double number, steps;
    if (rule->code == FLOAT_CELL && PyFloat_CheckExact(value)) number = PyFloat_AS_DOUBLE(value);
    else if (rule->code == BOOL_CELL && PyBool_Check(value)) number = value == Py_True;
    else if (rule->code == INT_CELL && PyLong_CheckExact(value))
        number = (double)PyLong_AsLongLongAndOverflow(value, &overflow);
    else return NULL;
    steps = rule->step > 0 ? number / rule->step : number;
    if (overflow || !(rule->low <= number && number <= rule->high && fabs(steps) < MOST_STEPS))
        return NULL;
    int64_t whole = (int64_t)floor(steps + 0.5);
    int is_int = rule->step > 0 || ((double)whole == number && (whole || !signbit(number)));
    uint64_t bits;
    memcpy(&bits, &number, 8);
    put_fixed(put_fixed(out, 0xc408, 2), bits, 8);
    if (rule->hidden || (is_int ? !old->data && old->value == whole
                                : old->data && old->size == 8 && !memcmp(old->data, out + 2, 8)))
        return put_bytes(out, old->start, (size_t)(old->at - old->start));
    if (!is_int) return out + 10;
    *out = whole == (int32_t)whole ? 0xd2 : 0xd3;
    return put_fixed(out + 1, (uint64_t)whole, 1 << (*out & 3));
}

static PyObject *update_row(PyObject *Py_UNUSED(self), PyObject *const *args, Py_ssize_t count) {
    uint8_t row[MAX_ROW + MAX_CELLS * CELL_ROOM], *out = row;
    Cell old;
    Rule rule;
    if (count != 5 || !PyBytes_Check(args[1]) || !PyList_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "expected a row, rules, values, a start and a mask");
    Py_ssize_t start = PyLong_AsSsize_t(args[3]), width = PyBytes_GET_SIZE(args[1]) / sizeof rule;
    uint64_t mask = PyLong_AsUnsignedLongLong(args[4]);
    if (PyErr_Occurred()) return NULL;
    if (!open_row(args[0], &old) || PyBytes_GET_SIZE(args[0]) > MAX_ROW || width > MAX_CELLS ||
        mask >> width || start < 0 || start > PyList_GET_SIZE(args[2]) - width) Py_RETURN_NONE;
    const uint8_t *first = (const uint8_t *)PyBytes_AS_STRING(args[0]), *copied = first;
    for (Py_ssize_t field = 0; mask >> field; field++) {
        if (!next_cell(&old)) Py_RETURN_NONE;
        if (!(mask >> field & 1)) continue;
        memcpy(&rule, PyBytes_AS_STRING(args[1]) + field * sizeof rule, sizeof rule);
        out = put_bytes(out, copied, (size_t)(old.start - copied)), copied = old.at;
        out = put_value(out, PyList_GET_ITEM(args[2], start + field), &rule, &old);
        if (!out) Py_RETURN_NONE;
    }
    out = put_bytes(out, copied, (size_t)(old.end - copied));
    if (out - row == old.end - first && !memcmp(row, first, (size_t)(out - row)))
        return Py_NewRef(args[0]);
    return PyBytes_FromStringAndSize((char *)row, out - row);
}

/* Writes the cells that differ, and sets their bits. NULL declines. */
static uint8_t *put_changes(uint8_t *out, Cell *blank, Cell *old, Cell *now, uint64_t *mask) {
    for (int index = 0; now->at < now->end; index++) {
        if (index == MAX_CELLS || !next_cell(blank) || !next_cell(old) || !next_cell(now))
            return NULL;
        size_t size = (size_t)(now->at - now->start), head = 0, tail = 0;
        if (size == (size_t)(old->at - old->start) && !memcmp(old->start, now->start, size))
            continue;
        if (!now->data) {
            if (is_huge(old->value) || is_huge(now->value)) return NULL;
            int64_t change = now->value - old->value;
            if (!change && !old->data) continue;
            out = put_varint(out, (uint64_t)(change < 0 ? -2 * change : 2 * change + 1));
        } else if (blank->data && old->data) {
            size_t most = Py_MIN(old->size, now->size);
            while (head < most && old->data[head] == now->data[head]) head++;
            while (head + tail < most && *(old->at - 1 - tail) == *(now->at - 1 - tail)) tail++;
            out = put_varint(put_varint(put_varint(out, head), tail), now->size - head - tail);
            out = put_bytes(out, now->data + head, now->size - head - tail);
        } else {
            out = put_bytes(put_varint(out, 0), now->data, now->size);
        }
        *mask |= (uint64_t)1 << index;
    }
    return out;
}

static PyObject *write_records(PyObject *Py_UNUSED(self), PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyList_Check(args[0]) || !PyList_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "expected changes and blank rows");
    uint8_t *buffer = NULL, *out, *cells, *cells_end;
    size_t used = 0, room = 0;
    uint64_t last = UINT64_MAX, last_mask = 0;
    PyObject *result;
    for (Py_ssize_t at = 0; at + 2 < PyList_GET_SIZE(args[0]); at += 3) {
        PyObject **change = &PyList_GET_ITEM(args[0], at);
        Cell blank, old, now;
        int overflow;
        if (!PyLong_Check(change[0]) || !PyBytes_Check(change[1]) || !PyBytes_Check(change[2]))
            goto decline;
        uint64_t id = (uint64_t)PyLong_AsLongLongAndOverflow(change[0], &overflow), mask = 0;
        size_t needed = used + (size_t)PyBytes_GET_SIZE(change[2]) + (MAX_CELLS + 1) * CELL_ROOM;
        if (id >= (uint64_t)HUGE_INT) goto decline;
        if (needed > room) {
            if (!(out = PyMem_Realloc(buffer, room = 2 * needed))) goto decline;
            buffer = out;
        }
        int added = !PyBytes_GET_SIZE(change[1]), op = last >= id ? CHANGE : NEXT;
        out = buffer + used, cells = out + CELL_ROOM; /* the head goes before them afterwards */
        if (!PyBytes_GET_SIZE(change[2])) {
            if (added) continue;
            out = put_varint(out, id << OP_BITS | REMOVE);
        } else {
            if (!open_row(change[2], &now)) goto decline;
            uint64_t kind = (uint64_t)now.value;
            if (kind >= (uint64_t)PyList_GET_SIZE(args[1])) goto decline;
            PyObject *blank_row = PyList_GET_ITEM(args[1], kind);
            if (!open_row(blank_row, &blank) || !open_row(added ? blank_row : change[1], &old) ||
                !(cells_end = put_changes(cells, &blank, &old, &now, &mask))) goto decline;
            if (!added && !mask) continue;
            op = added ? ADD : op == NEXT && mask == last_mask ? NEXT_ALIKE : op;
            out = put_varint(out, (op == ADD || op == CHANGE ? id : id - last) << OP_BITS | op);
            if (op == ADD) out = put_varint(out, kind);
            if (op != NEXT_ALIKE) out = put_varint(out, last_mask = mask);
            out = (uint8_t *)memmove(out, cells, (size_t)(cells_end - cells)) + (cells_end - cells);
        }
        used = (size_t)(out - buffer), last = id;
    }
    result = PyBytes_FromStringAndSize((char *)buffer, (Py_ssize_t)used);
    PyMem_Free(buffer);
    return result;
decline:
    PyMem_Free(buffer);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"find_changes", find_changes, METH_VARARGS, NULL},
    {"update_row", (PyCFunction)(void (*)(void))update_row, METH_FASTCALL, NULL},
    {"write_records", (PyCFunction)(void (*)(void))write_records, METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_speedups", .m_methods = methods};

PyMODINIT_FUNC PyInit__speedups(void) { return PyModule_Create(&module); }

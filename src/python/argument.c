/* Converts numbers and structs, and passes arrays on to array.c. */
#include "python/argument.h"

#include "python/peers.h"
#include "python/record.h"
#include "python/tensor_map.h"

const kl_slot kl_py_any_array = {.kind = KL_SLOT_POINTER, .target = KL_TARGET_EXACT};

int kl_py_make_foreign(kl_py_argument *a, const char *problem, PyObject *received,
                       const char *fix) {
    PyObject *bytes = received ? PyUnicode_AsEncodedString(received, "utf-8", "replace") : NULL;
    Py_XDECREF(received);
    if (!bytes)
        return -1;
    Py_XSETREF(a->held, bytes);
    a->foreign = (kl_foreign){problem, PyBytes_AS_STRING(bytes), fix};
    *a->arg = kl_arg_pointer(&a->foreign);
    a->arg->kind = KL_ARG_FOREIGN;
    a->library = NULL;
    a->has_stream = false;
    return 0;
}

int kl_py_argument_take_exception(kl_py_argument *a, PyObject *object) {
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))
        return -1;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *reason = PyObject_Str(value);
    Py_ssize_t end = reason ? PyUnicode_FindChar(reason, '\n', 0, PY_SSIZE_T_MAX, 1) : -1;
    if (end > 0)
        Py_SETREF(reason, PyUnicode_Substring(reason, 0, end));
    PyObject *received =
        reason ? PyUnicode_FromFormat("%s, which raised %s: %.300U", Py_TYPE(object)->tp_name,
                                      ((PyTypeObject *)type)->tp_name, reason)
               : NULL;
    Py_XDECREF(reason);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    bool is_traced = strstr(Py_TYPE(object)->tp_name, "Tracer") != NULL;
    return kl_py_make_foreign(
        a, "cannot be read", received,
        is_traced ? "under jax.jit, grad or vmap, use kernlink.jax.call"
                  : "pass a plain number, or an ordinary dense array on one device");
}

static int convert_integer(PyObject *number, kl_arg *arg) {
    int overflow;
    arg->kind = KL_ARG_INT;
    arg->as.i = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow)
        return 0;
    *arg = kl_arg_uint(PyLong_AsUnsignedLongLong(number));
    if (!PyErr_Occurred())
        return 0;
    PyErr_Clear();
    *arg = kl_arg_float(PyLong_AsDouble(number));
    arg->flags = KL_ARG_WIDE;
    return PyErr_Occurred() ? -1 : 0;
}

/* Returns 1 if the object is none of Python's own numbers. */
static int convert_number(PyObject *object, kl_arg *arg) {
    if (PyLong_Check(object))
        return convert_integer(object, arg);
    if (PyFloat_Check(object))
        *arg = kl_arg_float(PyFloat_AS_DOUBLE(object));
    else if (PyComplex_Check(object))
        *arg = kl_arg_complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
    else
        return 1;
    return 0;
}

/* Takes over number, which is NULL with an exception set. */
static int convert_result(PyObject *number, kl_arg *arg) {
    int status = number ? convert_number(number, arg) : -1;
    if (status == 1 && PyBytes_Check(number) && PyBytes_GET_SIZE(number) == 1) { /* a c_char */
        *arg = kl_arg_int(*PyBytes_AS_STRING(number));
        status = 0;
    }
    Py_XDECREF(number);
    return status;
}

static int convert_bytes(PyObject *object, bool is_numpy, kl_py_argument *a) {
    if (is_numpy && !(object = a->held = PyObject_CallMethod(object, "tobytes", NULL)))
        return -1;
    if (PyObject_GetBuffer(object, &a->view, PyBUF_ND) != 0)
        return -1;
    a->has_view = true;
    *a->arg = kl_arg_bytes(a->view.buf, (size_t)a->view.len);
    return 0;
}

/* Converts a struct by value: a NumPy record, a ctypes structure, or bytes, which have no
 * fields. */
static int convert_struct(PyObject *object, bool is_numpy, kl_py_argument *a) {
    static kl_attribute element_type = {.text = "dtype"};
    PyObject *layout =
        is_numpy ? kl_py_get(object, &element_type) : Py_NewRef((PyObject *)Py_TYPE(object));
    const kl_record *record = NULL;
    int status = layout ? convert_bytes(object, is_numpy, a) : -1;
    if (status == 0 && !PyBytes_Check(object) && !PyByteArray_Check(object))
        status = kl_py_record_of_layout(layout, &record);
    Py_XDECREF(layout);
    /* ctypes.resize makes room after the struct. */
    if (record && record->size == a->arg->as.bytes.size)
        *a->arg = kl_arg_with_record(*a->arg, record);
    return status;
}

static int convert_typed_scalar(PyObject *object, kl_route_kind kind, kl_py_argument *a) {
    if (a->slot->kind == KL_SLOT_UNKNOWN)
        return convert_bytes(object, kind != KL_ROUTE_CTYPES_SCALAR, a);
    if (kind == KL_ROUTE_CTYPES_SCALAR)
        return convert_result(PyObject_GetAttrString(object, "value"), a->arg);
    if (kind == KL_ROUTE_NUMPY_INTEGER)
        return convert_result(PyNumber_Long(object), a->arg);
    if (kind == KL_ROUTE_NUMPY_REAL)
        return convert_result(PyNumber_Float(object), a->arg);
    return convert_result(PyObject_CallOneArg((PyObject *)&PyComplex_Type, object), a->arg);
}

/* Returns 1 if the object is of no use as an argument. */
static int convert_by_route(PyObject *object, kl_py_argument *a) {
    kl_route route = *kl_py_route(Py_TYPE(object));
    bool takes_bytes = a->slot->kind == KL_SLOT_STRUCT || a->slot->kind == KL_SLOT_UNKNOWN;
    int status;
    switch (route.kind) {
    case KL_ROUTE_NUMPY_INTEGER:
    case KL_ROUTE_NUMPY_REAL:
    case KL_ROUTE_NUMPY_COMPLEX:
    case KL_ROUTE_CTYPES_SCALAR:
        return convert_typed_scalar(object, route.kind, a);
    case KL_ROUTE_NUMPY_RECORD:
        return takes_bytes ? convert_struct(object, true, a) : 1;
    case KL_ROUTE_BYTES:
        if (takes_bytes)
            return convert_struct(object, false, a);
        return a->slot->kind == KL_SLOT_POINTER ? kl_py_convert_array(object, &route, a) : 1;
    case KL_ROUTE_CUPY_MEMORY:
    case KL_ROUTE_PYCUDA_MEMORY:
        return kl_py_convert_memory(object, route.kind, a);
    case KL_ROUTE_CUPY_TEXTURE:
        return kl_py_convert_texture(object, a);
    case KL_ROUTE_OTHER:
        if (Py_IS_TYPE(object, &kl_py_tensor_map_type))
            return kl_py_convert_tensor_map(object, a);
        if ((status = convert_number(object, a->arg)) != 1 ||
            (status = kl_py_convert_array(object, &route, a)) != 1)
            return status;
        return PyIndex_Check(object) ? convert_result(PyNumber_Index(object), a->arg) : 1;
    default:
        return kl_py_convert_array(object, &route, a);
    }
}

static const char *fix_for(PyObject *object, const kl_slot *slot) {
    if (PyDict_Check(object) && slot->target == KL_TARGET_RECORD)
        return slot->kind == KL_SLOT_POINTER
                   ? "pass such an array; a dict stands only for a struct by value or by reference"
                   : "name the struct's fields in the operator's params, as in \"{x, y, n}\"";
    if (slot->kind != KL_SLOT_POINTER)
        return NULL;
    if (strstr(Py_TYPE(object)->tp_name, "Tracer"))
        return "under jax.jit, grad or vmap, use kernlink.jax.call";
    if (PyUnicode_Check(object) && slot->element_size == 1)
        return "pass its bytes, as text.encode() gives them";
    bool is_sequence = PyList_Check(object) || PyTuple_Check(object);
    return is_sequence ? "make an array of it, as numpy.array(items, dtype) does" : NULL;
}

int kl_py_convert(PyObject *object, const kl_slot *slot, bool needs_shape, kl_arg *arg,
                  kl_py_argument *out) {
    /* This is the hot path. Fields are set one by one, which is faster than copying a struct that
     * was just built, and only those that are read later. */
    out->arg = arg;
    out->library = NULL;
    out->deferred = out->capsule = out->held = NULL;
    out->has_stream = out->has_view = out->yields_stream = false;
    arg->kind = KL_ARG_POINTER;
    arg->flags = 0;
    arg->as.pointer = NULL;
    if (PyFloat_CheckExact(object)) {
        arg->kind = KL_ARG_FLOAT;
        arg->as.f = PyFloat_AS_DOUBLE(object);
        return 0;
    }
    if (Py_IS_TYPE(object, &kl_py_strided_type)) {
        object = ((kl_py_marker *)object)->value;
        arg->flags = KL_ARG_STRIDED;
    }
    if (Py_IS_TYPE(object, &kl_py_pointer_type))
        arg->as.pointer = ((kl_py_marker *)object)->address;
    if (object == Py_None || Py_IS_TYPE(object, &kl_py_pointer_type))
        return 0;
    out->slot = slot;
    out->needs_shape = needs_shape || kl_slot_needs_shape(slot);
    int status =
        PyLong_CheckExact(object) ? convert_integer(object, arg) : convert_by_route(object, out);
    if (status <= 0)
        return status ? kl_py_argument_take_exception(out, object) : 0;
    return kl_py_make_foreign(
        out, NULL, PyUnicode_FromFormat("an object of type %s", Py_TYPE(object)->tp_name),
        fix_for(object, slot));
}

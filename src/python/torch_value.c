/* Converts between an extension's values and Python's objects. Reading follows pybind11's rules. */
#include "python/torch_table.h"

#include "base/text.h"

kl_py_torch_host kl_py_host;

kl_torch_ref *kl_py_torch_hold(PyObject *object, bool is_on_host) {
    kl_torch_ref *ref = kl_malloc(sizeof *ref);
    if (ref)
        *ref = (kl_torch_ref){object, 1, is_on_host};
    else
        Py_DECREF(object);
    return ref;
}

kl_torch_status kl_py_torch_give(PyObject *object, bool is_on_host, kl_torch_ref **result) {
    if (object)
        return (*result = kl_py_torch_hold(object, is_on_host)) ? KL_TORCH_OK : KL_TORCH_RAISED;
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (exception && traceback)
        PyException_SetTraceback(exception, traceback);
    *result = exception ? kl_py_torch_hold(exception, false) : NULL;
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return KL_TORCH_RAISED;
}

void kl_py_torch_drop(kl_torch_ref *ref) {
    if (ref && !__atomic_sub_fetch(&ref->count, 1, __ATOMIC_ACQ_REL)) {
        Py_DECREF((PyObject *)ref->object);
        kl_free(ref);
    }
}

/* An extension's static tensors outlive Python. */
void kl_py_torch_release(kl_torch_ref *ref) {
    if (Py_IsInitialized())
        KL_WITH_GIL(Py_DECREF((PyObject *)ref->object));
    kl_free(ref);
}

PyObject *kl_py_torch_call(PyObject *function, PyObject *const *args, size_t count,
                           PyObject *keywords) {
    if (!PyFunction_Check(function))
        return PyObject_Vectorcall(function, args, count, keywords);
    PyObject *compiler = PyObject_CallOneArg(kl_py_host.set_eval_frame, Py_None);
    if (!compiler)
        return NULL;
    PyObject *result = PyObject_Vectorcall(function, args, count, keywords);
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    Py_XDECREF(PyObject_CallOneArg(kl_py_host.set_eval_frame, compiler));
    PyErr_Restore(type, exception, traceback);
    Py_DECREF(compiler);
    return result;
}

PyObject *kl_py_torch_ask(PyObject *function, PyObject *tuple) {
    PyObject *result = tuple ? kl_py_torch_call(function, PySequence_Fast_ITEMS(tuple),
                                                (size_t)PyTuple_GET_SIZE(tuple), NULL)
                             : NULL;
    Py_XDECREF(tuple);
    return result;
}

/* Returns the list of torch's dtypes, layouts or memory formats, by c10's numbers. */
static PyObject *choices_of(kl_torch_kind kind) {
    return PyTuple_GET_ITEM(kl_py_host.choices, kind - KL_TORCH_DTYPE);
}

static PyObject *make_choice(kl_torch_kind kind, int64_t number) {
    PyObject *choices = choices_of(kind);
    if (number >= 0 && number < PyTuple_GET_SIZE(choices) &&
        PyTuple_GET_ITEM(choices, number) != Py_None)
        return Py_NewRef(PyTuple_GET_ITEM(choices, number));
    return PyErr_Format(PyExc_RuntimeError, "this PyTorch has no %s with the number %lld",
                        kind == KL_TORCH_DTYPE ? "dtype" : "layout or memory format",
                        (long long)number);
}

static PyObject *make_device(const kl_torch_extension *extension, kl_torch_device place) {
    enum { MOST = 17 };
    static PyObject *known[KL_TORCH_CUDA + 1][MOST];
    if (extension->device_code && place.type == KL_TORCH_CUDA && place.index <= 0)
        place = (kl_torch_device){KL_TORCH_CPU, -1};
    bool is_usual = (uint32_t)place.type <= KL_TORCH_CUDA && (uint32_t)place.index + 1 < MOST;
    PyObject **kept = is_usual ? &known[place.type][place.index + 1] : NULL;
    if (kept && *kept)
        return Py_NewRef(*kept);
    PyObject *device =
        kl_py_torch_ask(kl_py_host.make_device, Py_BuildValue("ii", place.type, place.index));
    if (kept)
        *kept = Py_XNewRef(device);
    return device;
}

static PyObject *object_of(const kl_torch_ref *ref) {
    return Py_NewRef(ref ? (PyObject *)ref->object : Py_None);
}

static PyObject *make_sequence(kl_torch_kind kind, kl_torch_array array) {
    Py_ssize_t count = (Py_ssize_t)array.count;
    PyObject *made = kind == KL_TORCH_LIST ? PyList_New(count) : PyTuple_New(count);
    for (Py_ssize_t i = 0; made && i < count; i++) {
        PyObject *item =
            kind == KL_TORCH_INTS     ? PyLong_FromLongLong(((const int64_t *)array.items)[i])
            : kind == KL_TORCH_FLOATS ? PyFloat_FromDouble(((const double *)array.items)[i])
                                      : object_of(((kl_torch_ref *const *)array.items)[i]);
        PySequence_Fast_ITEMS(made)[i] = item;
        if (!item)
            Py_CLEAR(made);
    }
    return made;
}

PyObject *kl_py_torch_make(const kl_torch_extension *extension, const kl_torch_value *value) {
    switch (value->kind) {
    case KL_TORCH_OBJECT:
        return object_of(value->ref);
    case KL_TORCH_BOOL:
        return PyBool_FromLong(value->integer != 0);
    case KL_TORCH_INT:
        return PyLong_FromLongLong(value->integer);
    case KL_TORCH_UINT:
        return PyLong_FromUnsignedLongLong((uint64_t)value->integer);
    case KL_TORCH_DTYPE:
    case KL_TORCH_LAYOUT:
    case KL_TORCH_MEMORY_FORMAT:
        return make_choice(value->kind, value->integer);
    case KL_TORCH_DEVICE:
        return make_device(extension, value->device);
    case KL_TORCH_FLOAT:
        return PyFloat_FromDouble(value->real[0]);
    case KL_TORCH_COMPLEX:
        return PyComplex_FromDoubles(value->real[0], value->real[1]);
    case KL_TORCH_TEXT:
        return PyUnicode_DecodeUTF8(value->array.items, (Py_ssize_t)value->array.count,
                                    "backslashreplace");
    case KL_TORCH_INTS:
    case KL_TORCH_FLOATS:
    case KL_TORCH_LIST:
    case KL_TORCH_TUPLE:
        return make_sequence(value->kind, value->array);
    default:
        Py_RETURN_NONE;
    }
}

static bool read_bool(PyObject *object, bool convert, int64_t *out) {
    const PyNumberMethods *number = Py_TYPE(object)->tp_as_number;
    if (!PyBool_Check(object) && !convert &&
        !kl_starts_with(Py_TYPE(object)->tp_name, "numpy.bool"))
        return false;
    *out = number && number->nb_bool ? number->nb_bool(object) : -1;
    return *out >= 0;
}

/* A float is never cut to an integer. */
static bool read_integer(PyObject *object, bool convert, kl_torch_value *value) {
    PyObject *number = PyIndex_Check(object) ? PyNumber_Index(object) : NULL;
    PyErr_Clear();
    if (!number && convert && !PyFloat_Check(object) && PyNumber_Check(object))
        number = PyNumber_Long(object);
    if (!number)
        return false;
    value->integer = value->kind == KL_TORCH_INT ? PyLong_AsLongLong(number)
                                                 : (int64_t)PyLong_AsUnsignedLongLong(number);
    Py_DECREF(number);
    return true;
}

static bool read_choice(PyObject *object, kl_torch_value *value) {
    PyObject *choices = choices_of(value->kind);
    for (value->integer = 0; value->integer < PyTuple_GET_SIZE(choices); value->integer++)
        if (PyTuple_GET_ITEM(choices, value->integer) == object)
            return object != Py_None;
    return false;
}

static bool read_device(PyObject *object, kl_torch_device *out) {
    PyObject *pair = Py_IS_TYPE(object, (PyTypeObject *)kl_py_host.device)
                         ? kl_py_torch_ask(kl_py_host.read_device, PyTuple_Pack(1, object))
                         : NULL;
    bool fits = pair && PyArg_ParseTuple(pair, "ii", &out->type, &out->index);
    Py_XDECREF(pair);
    return fits;
}

static bool read_text(PyObject *object, kl_torch_array *out) {
    bool is_bytes = PyBytes_Check(object);
    Py_ssize_t size = is_bytes ? PyBytes_GET_SIZE(object) : 0;
    out->items = is_bytes                  ? PyBytes_AS_STRING(object)
                 : PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, &size)
                                           : NULL;
    out->count = (size_t)size;
    return out->items != NULL;
}

/* An exception that is left set also means that the object does not fit. */
static bool read_value(PyObject *object, bool convert, kl_torch_value *value) {
    switch (value->kind) {
    case KL_TORCH_BOOL:
        return read_bool(object, convert, &value->integer);
    case KL_TORCH_INT:
    case KL_TORCH_UINT:
        return read_integer(object, convert, value);
    case KL_TORCH_DTYPE:
    case KL_TORCH_LAYOUT:
    case KL_TORCH_MEMORY_FORMAT:
        return read_choice(object, value);
    case KL_TORCH_DEVICE:
        return read_device(object, &value->device);
    case KL_TORCH_FLOAT:
        if (!convert && !PyFloat_Check(object))
            return false;
        value->real[0] = PyFloat_AsDouble(object);
        return true;
    case KL_TORCH_COMPLEX: {
        if (!convert && !PyComplex_Check(object))
            return false;
        Py_complex number = PyComplex_AsCComplex(object);
        value->real[0] = number.real;
        value->real[1] = number.imag;
        return true;
    }
    case KL_TORCH_TEXT:
        return read_text(object, &value->array);
    case KL_TORCH_LIST:
        if (!PySequence_Check(object) || PyUnicode_Check(object) || PyBytes_Check(object))
            return false;
        value->array.count = (size_t)PySequence_Size(object);
        return true;
    default:
        return false;
    }
}

int kl_py_torch_read(const kl_torch_ref *ref, int convert, kl_torch_value *value) {
    PyObject *object = ref->object;
    if (value->kind == KL_TORCH_TENSOR)
        return PyObject_TypeCheck(object, (PyTypeObject *)kl_py_host.Tensor);
    if (value->kind == KL_TORCH_NONE)
        return object == Py_None;
    if ((value->kind == KL_TORCH_INT || value->kind == KL_TORCH_UINT) &&
        kl_py_read_small_int(object, &value->integer))
        return value->kind == KL_TORCH_INT || value->integer >= 0;
    bool fits;
    KL_WITH_GIL(fits = read_value(object, convert, value) && !PyErr_Occurred(); PyErr_Clear());
    return fits;
}

kl_torch_status kl_py_torch_item(const kl_torch_ref *sequence, size_t index,
                                 kl_torch_ref **result) {
    kl_torch_status status;
    KL_WITH_GIL(status = kl_py_torch_give(PySequence_GetItem(sequence->object, (Py_ssize_t)index),
                                          sequence->is_on_host, result));
    return status;
}

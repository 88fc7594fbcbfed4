#include "python/own_array.h"

#include "launch/graph.h"
#include "ops/array.h"
#include "ops/job.h"
#include "python/frame.h"

enum { CALLER = 2 }; /* the stack level of the caller of a function in _arrays.py */

static kl_array *array_of(PyObject *self) {
    return ((kl_py_own_array *)self)->array;
}

static PyObject *wrap(PyObject *type, kl_error *err, kl_array *array) {
    if (err)
        return kl_py_raise(err);
    PyObject *self = kl_py_warn_of_fallback(array->fallback, CALLER)
                         ? NULL
                         : PyType_GenericAlloc((PyTypeObject *)type, 0);
    if (self)
        ((kl_py_own_array *)self)->array = array;
    else
        kl_array_free(array);
    return self;
}

static void array_free(PyObject *self) {
    if (kl_array_base(array_of(self))->is_shared) /* it may wait for the GPU */
        KL_WITHOUT_GIL(kl_array_free(array_of(self)));
    else
        kl_array_free(array_of(self));
    Py_TYPE(self)->tp_free(self);
}

/* O& converters. None leaves the dtype zeroed. */

static int read_dtype(PyObject *name, void *out) {
    const char *text = name == Py_None ? "" : PyUnicode_AsUTF8(name);
    if (!text || name == Py_None || (kl_dtype_parse(text, out) && kl_dtype_set(*(kl_dtype *)out)))
        return text != NULL;
    PyErr_Format(kl_py_argument_error,
                 "dtype is %.80R\n  expected: %s, by a name such as \"int32\" or a code such as "
                 "\"i4\", in this machine's byte order",
                 name, kl_words_of_set(KL_TAKES_ANY).text);
    return 0;
}

typedef struct shape {
    int32_t ndim;
    int64_t lengths[KL_MAX_DIMS];
} shape;

static int read_shape(PyObject *tuple, void *out) {
    shape *s = out;
    bool ok = PyTuple_Check(tuple) && PyTuple_GET_SIZE(tuple) <= KL_MAX_DIMS;
    for (s->ndim = 0; ok && s->ndim < PyTuple_GET_SIZE(tuple); s->ndim++)
        ok = kl_py_read_small_int(PyTuple_GET_ITEM(tuple, s->ndim), &s->lengths[s->ndim]);
    if (!ok)
        PyErr_Format(kl_py_argument_error,
                     "cannot make an array of shape %.200R: it is too large, or has more than %d "
                     "dimensions",
                     tuple, KL_MAX_DIMS);
    return ok;
}

static PyObject *array_new(PyObject *type, PyObject *args) {
    kl_dtype dtype = {0};
    shape s;
    kl_array_opts opts = {.size = sizeof opts};
    int is_zeroed;
    if (!PyArg_ParseTuple(args, "O&O&zp", read_dtype, &dtype, read_shape, &s, &opts.device,
                          &is_zeroed))
        return NULL;
    opts.flags = is_zeroed ? KL_ARRAY_ZEROS : 0;
    kl_array *array = NULL;
    kl_error *err;
    KL_WITHOUT_GIL(err = kl_array_new(dtype, s.ndim, s.lengths, &opts, &array));
    return wrap(type, err, array);
}

static PyObject *array_arange(PyObject *type, PyObject *args) {
    kl_dtype dtype = {0};
    PyObject *numbers[3];
    kl_array_opts opts = {.size = sizeof opts};
    if (!PyArg_ParseTuple(args, "O&(OOO)z", read_dtype, &dtype, &numbers[0], &numbers[1],
                          &numbers[2], &opts.device))
        return NULL;
    kl_py_frame frame = KL_PY_SMALL_FRAME(numbers, KL_COUNT(numbers));
    PyObject *result = NULL;
    if (kl_py_frame_convert(&frame, NULL, true, false) == 0) {
        kl_array *array = NULL;
        kl_error *err;
        KL_WITHOUT_GIL(err = kl_array_arange(dtype, frame.args[0], frame.args[1], frame.args[2],
                                             &opts, &array));
        result = wrap(type, err, array);
    }
    kl_py_frame_release(&frame);
    return result;
}

/* The copy happens in the default stream, between two orderings with the source's own. */
static kl_error *copy_in_order(const kl_py_frame *frame, kl_dtype dtype, const kl_tensor *from,
                               const kl_array_opts *opts, kl_device **holder, kl_array **out) {
    kl_error *err = kl_tensor_holder(from, holder);
    bool has_stream = !err && (*holder)->ordinal >= 0 && frame->stream;
    if (has_stream)
        err = kl_cuda_order(*holder, frame->stream, NULL);
    if (err || (err = kl_array_copy(dtype, from, opts, out)))
        return err;
    if (has_stream && (err = kl_cuda_order(*holder, NULL, frame->stream)))
        kl_array_free(*out);
    return err;
}

/* layout is None, or the dtype and shape of bytes that _arrays.py has packed. */
static PyObject *copy_converted(PyObject *type, kl_py_frame *frame, kl_dtype dtype,
                                const kl_array_opts *opts, PyObject *layout) {
    if (frame->args[0].kind != KL_ARG_TENSOR) {
        const kl_foreign *foreign = &frame->converted[0].foreign;
        bool is_foreign = frame->args[0].kind == KL_ARG_FOREIGN;
        return PyErr_Format(kl_py_argument_error,
                            "cannot make an array of it\n  expected: an array, a number or nested "
                            "lists of numbers\n  received: %s%s%s",
                            is_foreign ? foreign->received : Py_TYPE(frame->objects[0])->tp_name,
                            is_foreign && foreign->fix ? "\n  fix: " : "",
                            is_foreign && foreign->fix ? foreign->fix : "");
    }
    kl_tensor from = *frame->args[0].as.tensor;
    shape s;
    if (layout != Py_None) {
        if (!PyArg_ParseTuple(layout, "O&O&", read_dtype, &from.dtype, read_shape, &s))
            return NULL;
        from = (kl_tensor){from.data, from.device, s.ndim, from.dtype, s.lengths, NULL, 0};
    }
    kl_array *array = NULL;
    kl_device *holder = NULL;
    kl_error *err;
    KL_WITHOUT_GIL(err = copy_in_order(frame, dtype, &from, opts, &holder, &array));
    PyObject *result = wrap(type, err, array);
    if (result && kl_py_frame_hold(frame, holder->ordinal >= 0 ? holder : NULL) != 0)
        Py_CLEAR(result);
    return result;
}

static PyObject *array_copy(PyObject *type, PyObject *args) {
    kl_dtype dtype = {0};
    PyObject *source, *layout;
    kl_array_opts opts = {.size = sizeof opts};
    if (!PyArg_ParseTuple(args, "O&OzO", read_dtype, &dtype, &source, &opts.device, &layout))
        return NULL;
    kl_py_frame frame = KL_PY_SMALL_FRAME(&source, 1);
    kl_py_release_finished();
    PyObject *result = kl_py_frame_convert(&frame, NULL, true, true) == 0
                           ? copy_converted(type, &frame, dtype, &opts, layout)
                           : NULL;
    kl_py_frame_release(&frame);
    return result;
}

/* The list has a slice or an int for each of the first axes. */
static PyObject *array_slice(PyObject *self, PyObject *list) {
    Py_ssize_t count = PyList_Size(list);
    kl_slice *slices = count < 0 ? NULL : kl_calloc((size_t)count + 1, sizeof *slices);
    if (!slices)
        return count < 0 ? NULL : PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *item = PyList_GET_ITEM(list, i);
        Py_ssize_t start = 0, stop = 0, step = 0;
        if (PySlice_Check(item))
            PySlice_Unpack(item, &start, &stop, &step);
        else
            start = PyNumber_AsSsize_t(item, NULL);
        slices[i] = (kl_slice){start, stop, step};
    }
    kl_array *view = NULL;
    kl_error *err =
        PyErr_Occurred() ? NULL : kl_array_slice(array_of(self), slices, (size_t)count, &view);
    kl_free(slices);
    return err || view ? wrap((PyObject *)Py_TYPE(self), err, view) : NULL;
}

static PyObject *array_reshape(PyObject *self, PyObject *tuple) {
    shape s;
    if (!read_shape(tuple, &s))
        return NULL;
    kl_array *view = NULL;
    kl_error *err = kl_array_reshape(array_of(self), s.ndim, s.lengths, &view);
    return wrap((PyObject *)Py_TYPE(self), err, view);
}

/* Reads elements from a position in C order. A view with gaps takes one copy for each element. */
static kl_error *read_elements(const kl_array *array, size_t start, char *into, size_t bytes) {
    const kl_tensor *tensor = &array->tensor;
    kl_device *device = array->memory.device;
    size_t size = kl_dtype_size(tensor->dtype);
    kl_layout layout;
    kl_tensor_layout(tensor, &layout);
    if (start > layout.count || bytes % size || bytes / size > layout.count - start)
        return kl_error_new(KL_ERROR_ARGUMENT, "cannot read past the end of an array");
    kl_error *err = kl_graph_forbid("read", "an array");
    size_t run = layout.is_contiguous ? bytes : size;
    for (size_t done = 0; !err && done < bytes; done += run) {
        int64_t offset = 0, position = (int64_t)(start + done / size);
        for (int32_t d = tensor->ndim; d-- > 0; position /= tensor->shape[d])
            offset += position % tensor->shape[d] * tensor->strides[d];
        err = device->ops->copy(device, into + done, (char *)tensor->data + offset * (int64_t)size,
                                run);
    }
    return err;
}

static PyObject *array_read(PyObject *self, PyObject *args) {
    Py_ssize_t start;
    Py_buffer into;
    if (!PyArg_ParseTuple(args, "nw*", &start, &into))
        return NULL;
    kl_error *err;
    KL_WITHOUT_GIL(err = read_elements(array_of(self), (size_t)start, into.buf, (size_t)into.len));
    PyBuffer_Release(&into);
    return err ? kl_py_raise(err) : Py_NewRef(Py_None);
}

/* Readies the memory for another library, which will use it in a stream, and gives its address.
 * 1 is the default stream, which needs no ordering. */
static PyObject *array_share(PyObject *self, PyObject *number) {
    kl_array *array = array_of(self);
    void *stream = PyLong_AsVoidPtr(number);
    if (PyErr_Occurred())
        return NULL;
    if (kl_is_no_stream(stream))
        return PyErr_Format(kl_py_argument_error, "%R is not a stream", number);
    kl_array_base(array)->is_shared = true;
    kl_error *err = kl_cuda_check_alive(array->memory.device);
    if (!err && array->memory.device->ordinal >= 0 && (uintptr_t)stream > 1)
        KL_WITHOUT_GIL(err = kl_cuda_order(array->memory.device, NULL, stream));
    return err ? kl_py_raise(kl_error_wrap(err, "cannot share the array"))
               : PyLong_FromVoidPtr(array->tensor.data);
}

/* An export owns the kl_array and no Python object, so any thread may end it, at any time. */

static void end_managed(kl_managed_tensor *export) {
    kl_array_free(export->context);
    kl_free(export);
}

static void end_versioned(kl_versioned_tensor *export) {
    kl_array_free(export->context);
    kl_free(export);
}

/* A consumer renames the capsule when it takes the export over. */
static void end_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        end_managed(PyCapsule_GetPointer(capsule, "dltensor"));
    else if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
        end_versioned(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
}

static PyObject *array_export(PyObject *self, PyObject *args) {
    int is_versioned, is_copy;
    if (!PyArg_ParseTuple(args, "pp", &is_versioned, &is_copy))
        return NULL;
    kl_array *array = array_of(self);
    union {
        kl_managed_tensor managed;
        kl_versioned_tensor versioned;
    } *export = kl_malloc(sizeof *export);
    if (!export)
        return PyErr_NoMemory();
    if (is_versioned)
        export->versioned = (kl_versioned_tensor){
            KL_DLPACK_MAJOR, 1, array, end_versioned, is_copy ? KL_DLPACK_IS_COPIED : 0,
            array->tensor};
    else
        export->managed = (kl_managed_tensor){array->tensor, array, end_managed};
    PyObject *capsule =
        PyCapsule_New(export, is_versioned ? "dltensor_versioned" : "dltensor", end_unused);
    if (capsule)
        atomic_fetch_add(&array->owners, 1);
    else
        kl_free(export);
    return capsule;
}

PyObject *kl_py_shape_new(const int64_t *lengths, int32_t ndim) {
    PyObject *tuple = PyTuple_New(ndim);
    for (int32_t d = 0; tuple && d < ndim; d++) {
        PyObject *length = PyLong_FromLongLong(lengths[d]);
        if (length)
            PyTuple_SET_ITEM(tuple, d, length);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_shape_new(array_of(self)->tensor.shape, array_of(self)->tensor.ndim);
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure)) {
    const kl_tensor *tensor = &array_of(self)->tensor;
    kl_layout layout;
    kl_tensor_layout(tensor, &layout);
    return layout.is_contiguous ? Py_NewRef(Py_None)
                                : kl_py_shape_new(tensor->strides, tensor->ndim);
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_text(array_of(self)->memory.device->name);
}

static PyObject *get_element(PyObject *self, void *Py_UNUSED(closure)) {
    kl_dtype dtype = array_of(self)->tensor.dtype;
    return Py_BuildValue("sn", kl_words_of_dtype(dtype).text, (Py_ssize_t)kl_dtype_size(dtype));
}

/* The value of an element's bits, for the types that Python's struct module lacks. */
static PyObject *array_widen(PyObject *self, PyObject *args) {
    unsigned short bits;
    if (!PyArg_ParseTuple(args, "H", &bits))
        return NULL;
    return PyFloat_FromDouble(kl_dtype_widen(array_of(self)->tensor.dtype, bits));
}

static PyMethodDef methods[] = {
    {"_new", array_new, METH_VARARGS | METH_CLASS, NULL},
    {"_arange", array_arange, METH_VARARGS | METH_CLASS, NULL},
    {"_copy", array_copy, METH_VARARGS | METH_CLASS, NULL},
    {"_slice", array_slice, METH_O, NULL},
    {"_reshape", array_reshape, METH_O, NULL},
    {"_read", array_read, METH_VARARGS, NULL},
    {"_widen", array_widen, METH_VARARGS, NULL},
    {"_share", array_share, METH_O, NULL},
    {"_export", array_export, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef attributes[] = {
    {"shape", get_shape, NULL, "The length of each dimension.", NULL},
    {"device", get_device, NULL, "'cuda:N' or 'cpu'.", NULL},
    {"_strides", get_strides, NULL, "In elements, or None if the array is C-contiguous.", NULL},
    {"_element", get_element, NULL, "The name and the size of the dtype.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

PyTypeObject kl_py_own_array_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kernlink._core.ArrayBase",
    .tp_basicsize = sizeof(kl_py_own_array),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_dealloc = array_free,
    .tp_methods = methods,
    .tp_getset = attributes,
};

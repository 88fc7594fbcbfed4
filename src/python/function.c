/* kernlink.Function, and its call. */
#include "python/frame.h"

#include "library/library.h"
#include "python/form.h"
#include "python/stream.h"
#include "toolkit/driver.h"

typedef struct py_function {
    PyObject ob_base;
    vectorcallfunc call;
    PyObject *handle;
    kl_host_function *function;
} py_function;

static double real_at(const kl_slot *slot, const void *bytes, size_t lane) {
    kl_value value = {0};
    memcpy(&value, bytes, slot->size);
    return slot->dtype.bits == 64   ? value.doubles[lane]
           : slot->dtype.bits == 32 ? value.floats[lane]
                                    : kl_dtype_widen(slot->dtype, value.narrow[lane]);
}

static PyObject *integer_of(const kl_slot *slot, const void *bytes) {
    uint64_t word = 0;
    unsigned spare = 64 - slot->dtype.bits;
    memcpy(&word, bytes, slot->size);
    if (slot->dtype.code == KL_DTYPE_BOOL)
        return PyBool_FromLong(word != 0);
    return slot->min < 0 ? PyLong_FromLongLong((int64_t)(word << spare) >> spare)
                         : PyLong_FromUnsignedLongLong(word);
}

static PyObject *convert_result(const kl_slot *slot, const void *bytes) {
    void *address;
    if (!slot->size)
        Py_RETURN_NONE;
    switch (slot->kind) {
    case KL_SLOT_POINTER:
        memcpy(&address, bytes, sizeof address);
        return address ? kl_py_pointer_new(address) : Py_NewRef(Py_None);
    case KL_SLOT_REAL:
        return PyFloat_FromDouble(real_at(slot, bytes, 0));
    case KL_SLOT_COMPLEX:
        return PyComplex_FromDoubles(real_at(slot, bytes, 0), real_at(slot, bytes, 1));
    default:
        return slot->kind == KL_SLOT_INTEGER && slot->size <= sizeof(uint64_t)
                   ? integer_of(slot, bytes)
                   : PyBytes_FromStringAndSize(bytes, (Py_ssize_t)slot->size);
    }
}

/* Returns false for an object that is no stream, which the library then refuses. */
static bool read_stream(PyObject *object, void **stream, const void **library) {
    if (Py_IS_TYPE(object, &kl_py_pointer_type)) {
        *stream = ((kl_py_marker *)object)->address;
        return true;
    }
    bool ok = object != Py_None && kl_py_read_stream(object, stream, library);
    PyErr_Clear();
    return ok;
}

/* A stream is no array, so the frame sees None in its place. */
static void hide_streams(const kl_host_function *function, PyObject *const *objects,
                         kl_py_frame *frame, PyObject **hidden) {
    for (size_t i = 0; i < frame->count; i++) {
        void *stream;
        const void *library = NULL;
        bool is_stream = kl_param_is_stream(&function->signature.params[i]) &&
                         read_stream(objects[i], &stream, &library);
        hidden[i] = is_stream ? Py_None : objects[i];
        if (is_stream && i == function->stream_index) {
            frame->is_stream_given = true;
            frame->given_stream = stream;
            frame->given_library = library;
        }
    }
    frame->objects = hidden;
}

static void show_streams(const kl_host_function *function, PyObject *const *objects,
                         kl_py_frame *frame) {
    for (size_t i = function->stream_index; i < frame->count; i++) {
        void *stream = frame->stream;
        const void *library;
        if (frame->objects[i] != Py_None || !kl_param_is_stream(&function->signature.params[i]))
            continue;
        if (i != function->stream_index && objects[i] != Py_None)
            read_stream(objects[i], &stream, &library);
        frame->args[i] = kl_arg_pointer(stream);
    }
}

/* Returns whether an argument is a stream other than the frame's, as a function's second stream may
 * be. */
static bool is_further_stream(const kl_host_function *function, const kl_py_frame *frame,
                              size_t i) {
    return kl_param_is_stream(&function->signature.params[i]) &&
           frame->args[i].kind == KL_ARG_POINTER && frame->args[i].as.pointer != frame->stream;
}

/* Work that a function queues may go on using a host array if that is pinned. Returns the GPU of
 * such an array, or NULL. The driver is not started for this, since a function may need no GPU. */
static kl_device *find_pinned(const kl_host_function *function, kl_py_frame *frame) {
    kl_device *device = NULL;
    for (size_t i = 0; i < frame->count; i++) {
        const kl_tensor *tensor = frame->args[i].as.tensor;
        if (frame->args[i].kind != KL_ARG_TENSOR || !kl_driver_if_started() ||
            !kl_tensor_is_on_host(tensor))
            continue;
        kl_place place = {.type = KL_MEMORY_HOST};
        kl_error_free(kl_cuda_locate((uintptr_t)tensor->data + tensor->byte_offset, &place));
        if (place.type == KL_MEMORY_HOST)
            continue;
        kl_error_free(kl_cuda_device(KL_CURRENT_GPU, &device));
        frame->must_wait |= kl_takes_result(&function->signature.params[i], &function->slots[i]);
    }
    return device;
}

/* Keeps the arrays for the work that the function has queued, in each of its streams. */
static int hold(const kl_host_function *function, kl_py_frame *frame, kl_device *running) {
    kl_device *of_pinned = find_pinned(function, frame), *device = running ? running : of_pinned;
    kl_py_frame_note_results(frame, &function->signature, function->slots);
    int status = kl_py_frame_bump_versions(frame, function->slots);
    if (status == 0)
        status = kl_py_frame_hold(frame, device);
    for (size_t i = function->stream_index + 1; status == 0 && i < frame->count; i++)
        if (is_further_stream(function, frame, i))
            status = kl_py_frame_hold_in(frame, device, (void *)frame->args[i].as.pointer);
    return status;
}

/* Returns -1 with an exception set, or else 0 with the call's outcome in *err. */
static int attempt(kl_host_function *function, PyObject *const *objects, kl_py_frame *frame,
                   bool needs_shape, void *result, kl_error **err) {
    int status = kl_py_frame_convert(frame, function->slots, needs_shape, true);
    if (status == 0)
        status = kl_py_frame_refuse_watched(frame);
    if (status == 0)
        show_streams(function, objects, frame);
    for (size_t i = function->stream_index + 1; status == 0 && i < frame->count; i++)
        if (is_further_stream(function, frame, i))
            status = kl_py_frame_follow(frame, (void *)frame->args[i].as.pointer);
    bool is_cpu = function->library->is_cpu;
    if (status == 0 && is_cpu) /* the function's own printf must follow earlier output */
        status = kl_py_flush_stdout();
    if (status == 0) {
        kl_call_opts opts = {sizeof opts, frame->stream, frame->other_streams,
                             frame->other_stream_count};
        kl_device *running;
        /* After Ctrl-C, the function's later launches on the cpu device must fail too. */
        if (is_cpu)
            kl_interrupt_watch();
        KL_WITHOUT_GIL(*err = kl_host_function_run(function, &opts, frame->args, frame->count,
                                                   result, &running));
        if (is_cpu)
            kl_interrupt_unwatch();
        if (running || kl_error_code(*err) != KL_ERROR_ARGUMENT) /* else nothing has run */
            status = hold(function, frame, running);
    }
    kl_py_frame_release(frame);
    return status;
}

static PyObject *run(kl_host_function *function, PyObject *const *objects, kl_py_frame *frame) {
    kl_value small;
    size_t size = function->result.size;
    void *result = size <= sizeof small ? &small : PyMem_Malloc(size);
    if (!result)
        return PyErr_NoMemory();
    kl_py_release_finished();
    kl_error *err = NULL;
    int status = attempt(function, objects, frame, false, result, &err);
    if (err && kl_error_code(err) == KL_ERROR_ARGUMENT) { /* nothing ran: get the full message */
        kl_error_free(err);
        err = NULL;
        status = attempt(function, objects, frame, true, result, &err);
    }
    PyObject *value = err      ? kl_py_raise(err)
                      : status ? NULL
                               : convert_result(&function->result_slot, result);
    if (result != &small)
        PyMem_Free(result);
    return value;
}

static PyObject *call_with(kl_host_function *function, PyObject *const *objects, size_t count) {
    kl_py_frame frame = {.objects = objects,
                         .count = count,
                         .takes_no_stream = function->stream_index >= function->signature.count};
    PyObject **hidden = KL_SCRATCH(count, sizeof *hidden), *value = NULL;
    if (hidden && function->stream_index < count)
        hide_streams(function, objects, &frame, hidden);
    if (hidden && KL_PY_FRAME_RESERVE(frame))
        value = run(function, objects, &frame);
    else
        PyErr_NoMemory();
    kl_scratch_free(count, frame.args);
    kl_scratch_free(count, hidden);
    return value;
}

/* Calls the function's flat variant. A last stream that was left out is a leaf with no object. */
static PyObject *call_flat(kl_host_function *function, PyObject *const *objects, size_t count) {
    kl_py_tree tree;
    int status = kl_py_tree_read(objects, count, function->slots, &tree);
    if (count < function->signature.count)
        kl_buf_putc(&tree.form, KL_FORM_LEAF);
    PyObject *value = status || kl_py_flatten_function(&function, &tree.form)
                          ? NULL
                          : call_with(function, kl_py_tree_leaves(&tree), kl_py_tree_count(&tree));
    kl_py_tree_release(&tree);
    return value;
}

static PyObject *function_call(PyObject *self, PyObject *const *objects, size_t flagged_count,
                               PyObject *keywords) {
    kl_host_function *function = ((py_function *)self)->function;
    size_t count = (size_t)PyVectorcall_NARGS(flagged_count);
    if (keywords && PyTuple_GET_SIZE(keywords))
        return PyErr_Format(kl_py_argument_error,
                            "cannot call %s: its arguments are positional, and %R was given by "
                            "name\n  fix: pass them in order",
                            function->title, PyTuple_GET_ITEM(keywords, 0));
    kl_error *err = kl_host_function_check_count(function, count);
    if (err)
        return kl_py_raise(err);
    bool is_flat = !KL_UNLIKELY(function->takes_trees) ||
                   !kl_py_needs_packing(function->slots, objects, count);
    return is_flat ? call_with(function, objects, count) : call_flat(function, objects, count);
}

PyObject *kl_py_function_new(PyObject *handle, kl_host_function *function) {
    py_function *self = PyObject_New(py_function, &kl_py_function_type);
    if (self)
        *self = (py_function){self->ob_base, function_call, Py_NewRef(handle), function};
    return (PyObject *)self;
}

static void function_free(PyObject *self) {
    Py_DECREF(((py_function *)self)->handle);
    PyObject_Free(self);
}

kl_host_function *kl_py_function_inside(PyObject *function) {
    return ((py_function *)function)->function;
}

PyObject *kl_py_function_beside(PyObject *other, kl_host_function *function) {
    return kl_py_function_new(((py_function *)other)->handle, function);
}

static const kl_host_function *function_of(PyObject *self) {
    return ((py_function *)self)->function;
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_text(function_of(self)->name);
}

static PyObject *get_symbol(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_text(function_of(self)->symbol);
}

static PyObject *get_params(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_params_new(&function_of(self)->signature);
}

static PyObject *get_result(PyObject *self, void *Py_UNUSED(closure)) {
    return kl_py_param_new(&function_of(self)->result);
}

static PyObject *function_subscript(PyObject *self, PyObject *Py_UNUSED(key)) {
    return PyErr_Format(
        kl_py_argument_error,
        "%s is a host function, and takes no grid\n  fix: call it with its arguments alone",
        function_of(self)->title);
}

static PyObject *function_repr(PyObject *self) {
    const kl_host_function *function = function_of(self);
    return PyUnicode_FromFormat("<kernlink.Function %s %s>",
                                function->result.type ? function->result.type : "auto",
                                function->title);
}

static PyGetSetDef attributes[] = {
    {"name", get_name, NULL, "The C++ name, such as 'ns::run<float>'.", NULL},
    {"symbol", get_symbol, NULL, "The mangled name.", NULL},
    {"params", get_params, NULL, "The type and size of each parameter.", NULL},
    {"result", get_result, NULL, "The type and size of what it returns.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

PyTypeObject kl_py_function_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kernlink.Function",
    .tp_doc = "A host function of a library. Call it with its arguments.",
    .tp_basicsize = sizeof(py_function),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(py_function, call),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = function_free,
    .tp_repr = function_repr,
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = function_subscript},
    .tp_getset = attributes,
};

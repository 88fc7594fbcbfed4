/* The table through which a built extension reaches the running torch. */
#include "python/torch_table.h"

#include <dlfcn.h>

/* torch's stable C functions, by kl_torch_field and then the index of the device. Each takes the
 * address of a pointer to a TensorImpl, and returns 0 on success. */
enum { DEVICE_INDEX = KL_TORCH_PLACE + 1 };
static int32_t (*getters[DEVICE_INDEX + 1])(const void *own, void *out);
static size_t impl_offset;     /* of that pointer, in a Python tensor */
static uint8_t item_sizes[64]; /* by c10's numbers; 0 for a dtype that this torch lacks */

static void lend(const kl_torch_ref *tensor, const void *own, uintptr_t data) {
    int64_t dim = 0, count = 0, span = 1;
    const int64_t *sizes, *strides;
    int32_t type;
    if (getters[KL_TORCH_DIM](own, &dim) || getters[KL_TORCH_NUMEL](own, &count) || !count ||
        getters[KL_TORCH_SIZES](own, &sizes) || getters[KL_TORCH_STRIDES](own, &strides) ||
        getters[KL_TORCH_SCALAR_TYPE](own, &type) || (size_t)type >= KL_COUNT(item_sizes) ||
        !item_sizes[type])
        return;
    for (int64_t axis = 0; axis < dim; axis++)
        span += (sizes[axis] - 1) * strides[axis];
    kl_py_torch_lend((kl_torch_ref *)tensor, (kl_extent){data, (size_t)span * item_sizes[type]});
}

static int describe(const kl_torch_extension *extension, const kl_torch_ref *tensor,
                    kl_torch_field field, void *out) {
    const void *own = (const char *)tensor->object + impl_offset;
    kl_torch_device *place = out;
    if (getters[field](own, out) != 0)
        return 0;
    if (field == KL_TORCH_PLACE && extension->device_code && place->type == KL_TORCH_CPU &&
        !tensor->is_on_host)
        *place = (kl_torch_device){KL_TORCH_CUDA, 0};
    else if (field == KL_TORCH_PLACE)
        return getters[DEVICE_INDEX](own, &place->index) == 0;
    int32_t type = KL_TORCH_CPU;
    if (field == KL_TORCH_DATA && extension->device_code)
        getters[KL_TORCH_PLACE](own, &type);
    if (field == KL_TORCH_DATA && kl_py_torch_is_lent_to(extension))
        lend(tensor, own, (uintptr_t) * (void **)out);
    return type != KL_TORCH_CUDA;
}

/* Names and keywords are constants of the extensions, so each is looked up once, by its address. */
typedef struct known_name {
    struct known_name *next;
    const char *text;
    PyObject *meaning;
} known_name;

enum { NAME_BUCKETS = 251 };
static known_name *functions[NAME_BUCKETS], *keywords[NAME_BUCKETS];

/* The result is borrowed, or NULL with an exception set. */
static PyObject *look_up(known_name **names, const char *text) {
    known_name **bucket = &names[(uintptr_t)text % NAME_BUCKETS];
    for (const known_name *name = *bucket; name; name = name->next)
        if (name->text == text)
            return name->meaning;
    PyObject *meaning = names == keywords
                            ? PyUnicode_InternFromString(text)
                            : kl_py_torch_ask(kl_py_host.resolve, Py_BuildValue("(s)", text));
    known_name *added = meaning ? kl_malloc(sizeof *added) : NULL;
    if (!added) {
        Py_XDECREF(meaning);
        return meaning ? PyErr_NoMemory() : NULL;
    }
    *added = (known_name){*bucket, text, meaning};
    *bucket = added;
    return meaning;
}

/* What the objects among a call's arguments are like. */
typedef struct survey {
    bool has_subclass, is_on_gpu;
} survey;

static void look_at(const kl_torch_ref *ref, survey *s) {
    PyObject *type = ref ? (PyObject *)Py_TYPE((PyObject *)ref->object) : kl_py_host.Tensor;
    s->is_on_gpu |= ref && !ref->is_on_host;
    s->has_subclass |= type != kl_py_host.Tensor && type != kl_py_host.Parameter &&
                       PyType_IsSubtype((PyTypeObject *)type, (PyTypeObject *)kl_py_host.Tensor);
}

/* On the cpu device a result stands for a GPU's tensor if that device is asked for, or if an
 * argument does. Whatever comes from Python does too. */
static survey survey_of(const char *name, const kl_torch_value *args, size_t count) {
    survey s = {.is_on_gpu = name && *name == '@'};
    const kl_torch_value *device = NULL;
    for (const kl_torch_value *arg = args; arg < args + count; arg++) {
        if (arg->kind == KL_TORCH_OBJECT)
            look_at(arg->ref, &s);
        else if (arg->kind == KL_TORCH_DEVICE)
            device = arg;
        else if (arg->kind == KL_TORCH_LIST || arg->kind == KL_TORCH_TUPLE)
            for (size_t i = 0; i < arg->array.count; i++)
                look_at(((kl_torch_ref *const *)arg->array.items)[i], &s);
    }
    if (device)
        s.is_on_gpu = device->device.type == KL_TORCH_CUDA;
    return s;
}

/* __torch_function__, of a subclass or of a mode such as torch.set_default_device, does not apply
 * to C++. */
static bool is_overridden(bool has_subclass) {
    PyObject *answer = has_subclass ? NULL : PyObject_CallNoArgs(kl_py_host.has_modes);
    Py_XDECREF(answer);
    return answer != Py_False;
}

static PyObject *call_named(const kl_torch_extension *extension, const char *name,
                            const kl_torch_value *args, size_t count, bool has_subclass) {
    enum { MOST = 32 };
    PyObject *stack[MOST + 1], *result = NULL;
    size_t made = 0, keyword_count = 0;
    for (size_t i = 0; i < count; i++)
        keyword_count += args[i].keyword && args[i].kind != KL_TORCH_ABSENT;
    if (count > MOST)
        return PyErr_Format(PyExc_TypeError, "%s has over %d arguments", name, MOST);
    PyObject *names = keyword_count ? PyTuple_New((Py_ssize_t)keyword_count) : NULL;
    bool ok = (names || !keyword_count) && (stack[0] = look_up(functions, name));
    for (Py_ssize_t i = 0, named = 0; ok && i < (Py_ssize_t)count; i++) {
        if (args[i].kind == KL_TORCH_ABSENT)
            continue;
        PyObject *keyword = args[i].keyword ? look_up(keywords, args[i].keyword) : NULL;
        if (keyword)
            PyTuple_SET_ITEM(names, named++, Py_NewRef(keyword));
        ok = (keyword || !args[i].keyword) &&
             (stack[made + 1] = kl_py_torch_make(extension, &args[i]));
        made += ok;
    }
    size_t positional = made - keyword_count;
    if (ok && *name != '@' && is_overridden(has_subclass))
        result = PyErr_Occurred()
                     ? NULL
                     : kl_py_torch_call(kl_py_host.call_plainly, stack, positional + 1, names);
    else if (ok)
        result = kl_py_torch_call(stack[0], stack + 1, positional, names);
    for (size_t i = 1; i <= made; i++)
        Py_DECREF(stack[i]);
    Py_XDECREF(names);
    return result;
}

/* Text that becomes a result must be UTF-8, as under pybind11. That of a message need not. */
static kl_torch_status call_with_gil(const kl_torch_extension *extension, const char *name,
                                     const kl_torch_value *args, size_t count,
                                     kl_torch_ref **result) {
    survey s = survey_of(name, args, count);
    PyObject *object =
        name ? call_named(extension, name, args, count, s.has_subclass)
        : args->kind == KL_TORCH_TEXT
            ? PyUnicode_DecodeUTF8(args->array.items, (Py_ssize_t)args->array.count, NULL)
            : kl_py_torch_make(extension, args);
    return kl_py_torch_give(object, !s.is_on_gpu, result);
}

static kl_torch_status call(const kl_torch_extension *extension, const char *name,
                            const kl_torch_value *args, size_t count, kl_torch_ref **result) {
    kl_torch_status status = KL_TORCH_RAISED;
    *result = NULL;
    if (Py_IsInitialized())
        KL_WITH_GIL(status = call_with_gil(extension, name, args, count, result));
    return status;
}

static bool find_getters(void) {
    static const char *const names[] = {
        "aoti_torch_get_dim",   "aoti_torch_get_numel",       "aoti_torch_get_storage_offset",
        "aoti_torch_get_sizes", "aoti_torch_get_strides",     "aoti_torch_get_data_ptr",
        "aoti_torch_get_dtype", "aoti_torch_get_device_type", "aoti_torch_get_device_index"};
    void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; i < KL_COUNT(names); i++) {
        void *function = library ? dlsym(library, names[i]) : NULL;
        if (!function)
            return PyErr_Format(PyExc_ImportError,
                                "this PyTorch lacks the function %s\n  fix: upgrade kernlink",
                                names[i]);
        memcpy(&getters[i], &function, sizeof function);
    }
    return true;
}

static bool find_impl_offset(PyObject *module) {
    PyObject *pair = PyObject_CallMethod(module, "sample_tensor", NULL), *tensor = NULL;
    unsigned long long impl = 0;
    if (pair && PyArg_ParseTuple(pair, "OK", &tensor, &impl))
        for (size_t at = 0; at < (size_t)Py_TYPE(tensor)->tp_basicsize; at += sizeof(void *))
            if (!impl_offset && *(const uintptr_t *)((const char *)tensor + at) == impl)
                impl_offset = at;
    Py_XDECREF(pair);
    if (!impl_offset && !PyErr_Occurred())
        PyErr_SetString(PyExc_ImportError,
                        "this PyTorch lays out tensors in a new way\n  fix: upgrade kernlink");
    return impl_offset != 0;
}

static bool find_item_sizes(PyObject *module) {
    PyObject *sizes = PyObject_GetAttrString(module, "item_sizes");
    const char *bytes = sizes ? PyBytes_AsString(sizes) : NULL;
    for (size_t i = 0; bytes && i < KL_COUNT(item_sizes) && i < (size_t)PyBytes_GET_SIZE(sizes);
         i++)
        item_sizes[i] = (uint8_t)bytes[i];
    Py_XDECREF(sizes);
    return bytes != NULL;
}

static bool meet_torch(void) {
    static const char *const names[] = {
        "Tensor",    "Parameter",    "device",      "choices",     "resolve",
        "has_modes", "call_plainly", "make_device", "read_device", "set_eval_frame"};
    PyObject *module = PyImport_ImportModule("kernlink._torch_host"), *found[KL_COUNT(names)];
    bool ok = module && find_getters() && find_impl_offset(module) && find_item_sizes(module) &&
              kl_py_torch_watch_process();
    for (size_t i = 0; ok && i < KL_COUNT(names); i++)
        ok = (found[i] = PyObject_GetAttrString(module, names[i])) != NULL;
    _Static_assert(sizeof found == sizeof kl_py_host, "each field has a name");
    if (ok)
        memcpy(&kl_py_host, found, sizeof found);
    Py_XDECREF(module);
    return ok;
}

static const kl_torch_table *connect_extension(const kl_torch_extension *extension) {
    static const kl_torch_table table = {call,
                                         kl_py_torch_read,
                                         kl_py_torch_item,
                                         kl_py_torch_release,
                                         describe,
                                         kl_py_torch_define,
                                         kl_py_torch_create_module,
                                         kl_py_torch_change_locks,
                                         kl_py_torch_restore_locks};
    if (extension->format > KL_TORCH_FORMAT) {
        PyErr_Format(PyExc_ImportError,
                     "this extension has format %u, and kernlink %s reads formats up to %d\n  fix: "
                     "upgrade kernlink",
                     extension->format, kl_version(), KL_TORCH_FORMAT);
        return NULL;
    }
    if (!kl_py_host.Tensor && !meet_torch())
        return NULL;
    kl_py_torch_watch_kernels(extension);
    return &table;
}

int kl_py_add_torch_connector(PyObject *module) {
    kl_torch_connector *connector = connect_extension;
    void *address;
    memcpy(&address, &connector, sizeof address);
    PyObject *capsule = PyCapsule_New(address, KL_TORCH_CAPSULE, NULL);
    int status = PyModule_AddObjectRef(module, "_torch_connector", capsule);
    Py_XDECREF(capsule);
    return status;
}

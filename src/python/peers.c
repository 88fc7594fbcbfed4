#include "python/peers.h"

#include "argument/packing.h"
#include "device/cuda.h"
#include "device/memory.h"
#include "python/stream.h"

/* Takes over number, which is NULL with an exception set. */
static bool take_integer(PyObject *number, int64_t *out) {
    *out = number ? PyLong_AsLongLong(number) : -1;
    Py_XDECREF(number);
    return *out != -1 || !PyErr_Occurred();
}

static int refuse(PyObject *object, const char *problem, const char *fix, kl_py_argument *a) {
    return kl_py_make_foreign(
        a, problem, PyUnicode_FromFormat("an object of type %s", Py_TYPE(object)->tp_name), fix);
}

/* Orders the call with CuPy's current stream and keeps the object, though it is no array. */
static int tie_to_cupy(PyObject *object, int ordinal, kl_py_argument *a) {
    a->capsule = Py_NewRef(object);
    a->has_stream = kl_py_current_stream(kl_py_cupy, NULL, ordinal, &a->stream);
    return a->has_stream ? 0 : -1;
}

typedef struct memory {
    int64_t address, ordinal;
    int64_t size; /* from the address on; negative if only the driver knows */
} memory;

/* A MemoryPointer points into its `mem`. Programs give an UnownedMemory a size of 0 when they do
 * not know it. */
static bool read_cupy(PyObject *object, memory *out) {
    static kl_attribute ptr = {.text = "ptr"}, device_id = {.text = "device_id"},
                        mem = {.text = "mem"}, size = {.text = "size"};
    PyObject *whole = kl_py_get(object, &mem);
    int64_t start = 0, total = 0;
    bool ok = whole && take_integer(kl_py_get(whole, &ptr), &start) &&
              take_integer(kl_py_get(whole, &size), &total) &&
              take_integer(kl_py_get(object, &ptr), &out->address) &&
              take_integer(kl_py_get(object, &device_id), &out->ordinal);
    Py_XDECREF(whole);
    out->size = total && out->address >= start ? total - (out->address - start) : -1;
    return ok;
}

/* Only a pool's allocation has a length. The driver's would include the pool's rounding. */
static bool read_pycuda(PyObject *object, memory *out) {
    bool has_length = PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__len__");
    out->ordinal = KL_CURRENT_GPU;
    out->size = has_length ? PyObject_Size(object) : -1;
    return !PyErr_Occurred() && take_integer(PyNumber_Long(object), &out->address);
}

static kl_dtype element_for(const kl_slot *slot) {
    kl_dtype dtype = slot->dtype;
    if (slot->target == KL_TARGET_ANY)
        return (kl_dtype){KL_DTYPE_UINT, 8, 1};
    if (slot->target == KL_TARGET_EXACT || slot->target == KL_TARGET_INTEGER)
        return dtype;
    kl_dtype_record(slot->element_size ? slot->element_size : 1, &dtype);
    return dtype;
}

int kl_py_convert_memory(PyObject *object, kl_route_kind kind, kl_py_argument *a) {
    bool is_cupy = kind == KL_ROUTE_CUPY_MEMORY;
    memory found = {0};
    if (!(is_cupy ? read_cupy(object, &found) : read_pycuda(object, &found)))
        return -1;
    /* A template dispatch passes over a foreign argument, and converts it again for the kernel that
     * it chose. A graph's replay reads only the stream. */
    bool is_pointer = a->slot->kind == KL_SLOT_POINTER || a->slot->kind == KL_SLOT_UNKNOWN;
    kl_dtype dtype = element_for(a->slot);
    bool is_view = a->slot->leaf && a->slot->leaf->view; /* a pool rounds sizes up */
    if (!is_pointer || is_view || !dtype.bits) {
        int status = refuse(
            object, "is untyped memory, which only a pointer parameter of a known type takes",
            is_cupy ? "pass an array over it, as cupy.ndarray(shape, dtype, memory) makes"
                    : "pass an array over it, as GPUArray(shape, dtype, gpudata=memory) makes",
            a);
        return status || !is_cupy ? status : tie_to_cupy(object, (int)found.ordinal, a);
    }
    if (found.size < 0 && found.address) {
        size_t size = 0;
        if (kl_py_check(kl_memory_size_from((uintptr_t)found.address, &size)))
            return -1;
        if (!size)
            return refuse(object, "points to no memory that the driver knows",
                          "do not free it, or end its context, before the launch", a);
        found.size = (int64_t)size;
    }
    a->dims[0] = found.size > 0 ? found.size / (int64_t)kl_dtype_size(dtype) : 0;
    a->tensor = (kl_tensor){.data = (void *)(uintptr_t)found.address,
                            .device = {KL_MEMORY_CUDA, (int32_t)found.ordinal},
                            .ndim = 1,
                            .dtype = dtype,
                            .shape = a->dims};
    a->arg->kind = KL_ARG_TENSOR;
    a->arg->as.tensor = &a->tensor;
    a->library = is_cupy && found.ordinal >= 0 ? kl_py_cupy : NULL;
    a->api = NULL;
    a->has_stream = a->yields_stream = !is_cupy; /* PyCUDA works in the default stream */
    a->stream = NULL;
    return 0;
}

int kl_py_convert_texture(PyObject *object, kl_py_argument *a) {
    static kl_attribute ptr = {.text = "ptr"};
    const kl_slot *slot = a->slot;
    bool is_handle = slot->kind == KL_SLOT_INTEGER || slot->kind == KL_SLOT_UNKNOWN;
    if (slot->size && !(is_handle && slot->size == sizeof(uint64_t))) /* 0: it is not known yet */
        return refuse(object, NULL,
                      "pass it for a cudaTextureObject_t or cudaSurfaceObject_t parameter", a);
    PyObject *handle = kl_py_get(object, &ptr);
    a->dims[0] = handle ? (int64_t)PyLong_AsUnsignedLongLong(handle) : 0;
    Py_XDECREF(handle);
    if (PyErr_Occurred())
        return -1;
    *a->arg = slot->kind == KL_SLOT_UNKNOWN ? kl_arg_bytes(a->dims, sizeof(uint64_t))
                                            : kl_arg_uint((uint64_t)a->dims[0]);
    return tie_to_cupy(object, KL_CURRENT_GPU, a);
}

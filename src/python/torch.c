/* Tensor.is_neg() costs more than all the rest of reading a tensor, so where possible this calls
 * the C++ function behind it, which torch exports:
 *
 *     bool at::native::is_neg(const at::Tensor &)
 *
 * An at::Tensor is one pointer, and each Python tensor holds one. Nothing about the layout is
 * assumed: the first tensor is searched for the value of its `_cdata`, which is that pointer. If
 * the function or the pointer is not found, the method is called. */
#include "python/torch.h"

#include <dlfcn.h>

static const char *const methods[] = {"is_neg", "is_conj"};
static const char *const symbols[] = {"_ZN2at6native6is_negERKNS_6TensorE",
                                      "_ZN2at6native7is_conjERKNS_6TensorE"};

static bool (*functions[KL_COUNT(symbols)])(const void *tensor);
static PyTypeObject *tensor_type;
static size_t tensor_offset; /* 0 unless the functions can be used */
static bool has_looked;

/* The class that all tensors share is the last base that is larger than a bare object. */
static size_t find_offset(PyObject *tensor) {
    PyTypeObject *base = Py_TYPE(tensor);
    while (base->tp_base && base->tp_base->tp_basicsize > (Py_ssize_t)sizeof(PyObject))
        base = base->tp_base;
    tensor_type = (PyTypeObject *)Py_NewRef(base);
    PyObject *getter = PyObject_GetAttrString((PyObject *)base, "_cdata");
    PyObject *number = getter ? PyObject_CallMethod(getter, "__get__", "(O)", tensor) : NULL;
    void *wanted = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    Py_XDECREF(getter);
    PyErr_Clear();
    for (size_t at = sizeof(PyObject); wanted && at < (size_t)base->tp_basicsize;
         at += sizeof wanted)
        if (memcmp((const char *)tensor + at, &wanted, sizeof wanted) == 0)
            return at;
    return 0;
}

static void look_for_functions(PyObject *tensor) {
    has_looked = true;
    void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; i < KL_COUNT(symbols); i++)
        if (!library || !(*(void **)&functions[i] = dlsym(library, symbols[i])))
            return;
    tensor_offset = find_offset(tensor);
}

int kl_py_torch_is_lazy(PyObject *tensor, kl_lazy_flag flag) {
    if (!has_looked)
        look_for_functions(tensor);
    if (tensor_offset && PyObject_TypeCheck(tensor, tensor_type))
        return functions[flag]((const char *)tensor + tensor_offset);
    PyObject *answer = PyObject_CallMethod(tensor, methods[flag], NULL);
    int is_set = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return is_set;
}

/* The Python functions and modules of an extension. A function is a built-in one, as pybind11's is,
 * with keywords, defaults and overloads. It raises what the kernels that it launched did wrong. */
#include "python/torch_table.h"

#include "base/text.h"
#include "cpu/host/host.h"
#include "cpu/include/device_code_abi.h"
#include "library/library.h"

#define CAPSULE "kernlink.extension_function"

typedef struct overload {
    struct overload *next;
    kl_torch_function function; /* only its counts, functions and data stay valid */
    struct {
        PyObject *name, *fallback; /* either may be NULL */
    } params[];
} overload;

typedef struct binding {
    PyMethodDef method;
    const kl_torch_extension *extension;
    overload *overloads;
    kl_buf name, signatures, doc;
} binding;

void kl_py_torch_watch_kernels(const kl_torch_extension *extension) {
    if (extension->launches)
        kl_launches_connect(extension->launches);
    if (extension->device_code)
        extension->device_code->calls->set_host(kl_cpu_host_get());
}

/* torch has a CUDA runtime of its own, and would never see these errors. */
static kl_error *take_kernel_error(const binding *b, kl_failed_launch *failed) {
    const kl_torch_extension *extension = b->extension;
    kl_error *fault =
        extension->device_code ? kl_device_calls_finish(extension->device_code->calls) : NULL;
    if (fault)
        return kl_error_wrap(fault, "in %s", b->name.data);
    if (failed->code)
        return kl_launches_take_failure(failed, true, b->name.data);
    if (extension->launches && __atomic_load_n(&extension->launches->stray.code, __ATOMIC_ACQUIRE))
        return kl_launches_take_failure(&extension->launches->stray, false, b->name.data);
    return NULL;
}

/* Finds a borrowed object for each parameter. Returns whether the call has exactly those. */
static bool match(const overload *o, PyObject *const *args, size_t count, PyObject *keywords,
                  PyObject **objects) {
    Py_ssize_t keyword_count = keywords ? PyTuple_GET_SIZE(keywords) : 0, used = 0;
    if (count > o->function.positional_count)
        return false;
    for (size_t i = 0; i < o->function.param_count; i++) {
        objects[i] = i < count ? args[i] : o->params[i].fallback;
        for (Py_ssize_t k = 0; i >= count && o->params[i].name && k < keyword_count; k++) {
            if (PyUnicode_Compare(PyTuple_GET_ITEM(keywords, k), o->params[i].name) == 0) {
                objects[i] = args[count + k];
                used++;
            }
        }
        if (!objects[i])
            return false;
    }
    return used == keyword_count;
}

enum { MOST_PARAMS = 128 };

static kl_torch_status run(const overload *o, PyObject *const *objects, bool convert,
                           kl_torch_ref **result) {
    const kl_torch_function *f = &o->function;
    kl_torch_ref *refs[MOST_PARAMS];
    size_t held = 0;
    while (held < f->param_count &&
           (refs[held] = kl_py_torch_hold(Py_NewRef(objects[held]), f->takes_host_tensors)))
        held++;
    kl_torch_status status =
        held == f->param_count ? f->run(f->data, refs, convert, result) : KL_TORCH_RAISED;
    while (held)
        kl_py_torch_drop(refs[--held]);
    return status;
}

static KL_RARE PyObject *refuse(const binding *b, PyObject *const *args, size_t count,
                                PyObject *keywords) {
    kl_buf given = {0};
    for (size_t i = 0; i < count + (keywords ? (size_t)PyTuple_GET_SIZE(keywords) : 0); i++) {
        const char *name =
            i < count ? NULL : PyUnicode_AsUTF8(PyTuple_GET_ITEM(keywords, i - count));
        kl_buf_printf(&given, "%s%s%s%s", i ? ", " : "", name ? name : "", name ? "=" : "",
                      Py_TYPE(args[i])->tp_name);
    }
    PyErr_Format(PyExc_TypeError, "%s(): incompatible function arguments%s\n  received: (%s)",
                 b->name.data, b->signatures.data, kl_buf_text(&given));
    kl_buf_free(&given);
    return NULL;
}

/* Code that calls an extension catches CUDA's errors as RuntimeError. */
static KL_RARE PyObject *raise_kernel_error(kl_error *err) {
    if (kl_py_check_signals() == 0)
        PyErr_Format(PyExc_RuntimeError, "CUDA error: %s", kl_error_message(err));
    kl_error_free(err);
    return NULL;
}

/* With several overloads, one that needs no conversion comes first. */
static PyObject *call_binding(PyObject *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords) {
    const binding *b = PyCapsule_GetPointer(self, CAPSULE);
    PyObject *objects[MOST_PARAMS], *returned = NULL;
    kl_torch_ref *result = NULL;
    kl_torch_status status = KL_TORCH_MISMATCH;
    kl_failed_launch failed = {0}, *outer = kl_launches_record_in(&failed);
    kl_py_torch_loans loans;
    bool lends = kl_py_torch_is_lent_to(b->extension);
    if (lends)
        kl_py_torch_loans_begin(&loans);
    for (int convert = !b->overloads->next; convert <= 1; convert++)
        for (const overload *o = b->overloads; o && status == KL_TORCH_MISMATCH; o = o->next)
            if (match(o, args, (size_t)count, keywords, objects))
                status = run(o, objects, convert, &result);
    if (lends)
        kl_py_torch_loans_end();
    kl_launches_record_in(outer);
    kl_error *err = take_kernel_error(b, &failed);
    PyObject *object = result ? result->object : Py_None;
    /* A kernel's bug is the cause of any exception that follows it. */
    bool raises = err && (status != KL_TORCH_RAISED || b->extension->device_code ||
                          kl_error_reason(err) == KL_REASON_BAD_ADDRESS);
    if (raises)
        returned = raise_kernel_error(err);
    else if (status == KL_TORCH_OK)
        returned = Py_NewRef(object);
    else if (status == KL_TORCH_MISMATCH)
        returned = refuse(b, args, (size_t)count, keywords);
    else if (result)
        PyErr_SetObject((PyObject *)Py_TYPE(object), object);
    else
        PyErr_NoMemory();
    if (!raises)
        kl_error_free(err);
    kl_py_torch_drop(result);
    return returned;
}

static void free_overload(overload *o) {
    for (size_t i = 0; i < o->function.param_count; i++) {
        Py_XDECREF(o->params[i].name);
        Py_XDECREF(o->params[i].fallback);
    }
    o->function.destroy(o->function.data);
    kl_free(o);
}

static void free_binding(PyObject *capsule) {
    binding *b = PyCapsule_GetPointer(capsule, CAPSULE);
    for (overload *o = b->overloads, *next; o; o = next) {
        next = o->next;
        free_overload(o);
    }
    kl_buf_free(&b->name);
    kl_buf_free(&b->signatures);
    kl_buf_free(&b->doc);
    kl_free(b);
}

/* Takes over the function's data. Returns NULL with an exception set if it fails. */
static overload *new_overload(const kl_torch_extension *extension, const kl_torch_function *f) {
    overload *o = kl_calloc(1, sizeof *o + f->param_count * sizeof *o->params);
    if (!o) {
        f->destroy(f->data);
        return (overload *)PyErr_NoMemory();
    }
    o->function = *f;
    if (f->param_count > MOST_PARAMS)
        PyErr_Format(PyExc_TypeError, "%s has over %d parameters\n  fix: pass some in a list",
                     f->name, MOST_PARAMS);
    for (size_t i = 0; !PyErr_Occurred() && i < f->param_count; i++) {
        if (f->params[i].keyword)
            o->params[i].name = PyUnicode_InternFromString(f->params[i].keyword);
        if (f->params[i].kind != KL_TORCH_ABSENT)
            o->params[i].fallback = kl_py_torch_make(extension, &f->params[i]);
    }
    if (!PyErr_Occurred())
        return o;
    free_overload(o);
    return NULL;
}

static binding *binding_of(PyObject *function) {
    PyObject *self = PyCFunction_Check(function) ? PyCFunction_GET_SELF(function) : NULL;
    return PyCapsule_IsValid(self, CAPSULE) ? PyCapsule_GetPointer(self, CAPSULE) : NULL;
}

static PyObject *new_function(const kl_torch_extension *extension, const char *name) {
    binding *b = kl_calloc(1, sizeof *b);
    if (!b)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(b, CAPSULE, free_binding);
    if (!capsule) {
        kl_free(b);
        return NULL;
    }
    kl_buf_printf(&b->name, "%s", name);
    b->method =
        (PyMethodDef){b->name.data, KL_METHOD(call_binding), METH_FASTCALL | METH_KEYWORDS, NULL};
    b->extension = extension;
    PyObject *function = b->name.failed ? PyErr_NoMemory() : PyCFunction_New(&b->method, capsule);
    Py_DECREF(capsule);
    return function;
}

static PyObject *define(const kl_torch_extension *extension, const kl_torch_function *f,
                        PyObject *earlier) {
    overload *added = new_overload(extension, f);
    if (!added)
        return NULL;
    binding *b = earlier ? binding_of(earlier) : NULL;
    PyObject *function = b && b->extension == extension && kl_equal(b->name.data, f->name)
                             ? Py_NewRef(earlier)
                             : new_function(extension, f->name);
    if (!function || !(b = binding_of(function))) {
        free_overload(added);
        return NULL;
    }
    overload **last = &b->overloads;
    while (*last)
        last = &(*last)->next;
    *last = added;
    kl_buf_printf(&b->signatures, "\n  expected: %s", f->signature);
    kl_buf_printf(&b->doc, "%s%s%s\n%s%s%s", b->doc.size ? "\n" : "", f->name, f->signature,
                  *f->doc ? "\n" : "", f->doc, *f->doc ? "\n" : "");
    b->method.ml_doc = b->doc.data;
    if (!b->signatures.failed && !b->doc.failed)
        return function;
    Py_DECREF(function);
    return PyErr_NoMemory();
}

kl_torch_status kl_py_torch_define(const kl_torch_extension *extension,
                                   const kl_torch_function *function, const kl_torch_ref *earlier,
                                   kl_torch_ref **result) {
    kl_torch_status status;
    KL_WITH_GIL(status = kl_py_torch_give(
                    define(extension, function, earlier ? earlier->object : NULL), false, result));
    return status;
}

/* Python keeps a module's definition until the process ends. */
void *kl_py_torch_create_module(const char *name, const kl_torch_ref *fill) {
    PyModuleDef *definition = fill ? kl_malloc(sizeof *definition) : NULL;
    if (!definition)
        return PyErr_NoMemory();
    *definition = (PyModuleDef){PyModuleDef_HEAD_INIT, .m_name = name, .m_size = -1};
    PyObject *module = PyModule_Create(definition);
    PyObject *result = module ? PyObject_CallOneArg(fill->object, module) : NULL;
    if (!result)
        Py_CLEAR(module);
    Py_XDECREF(result);
    return module;
}

/* Calling a launch: convert the arguments, settle the streams, and hand over to the library. */
#include "python/call.h"

#include "launch/family.h"
#include "launch/launch.h"
#include "python/argument.h"
#include "python/stream.h"

/* kernel[grid, block] makes a launch for each call, so a few are kept for reuse. */
static kl_py_launch *spares[8];
static size_t spare_count;

/* A library that we know no stream of may reuse an array's memory as soon as its export ends, so
 * the export is held until the kernel is done. */
typedef struct hold {
    void *marker;
    PyObject *capsules;
    struct hold *next;
} hold;

static hold *oldest_hold, **last_link = &oldest_hold;

void kl_py_release_finished(void) {
    while (oldest_hold && kl_cuda_marker_end(oldest_hold->marker)) {
        hold *done = oldest_hold;
        if (!(oldest_hold = done->next))
            last_link = &oldest_hold;
        Py_DECREF(done->capsules);
        PyMem_Free(done);
    }
}

/* One entry of each for each argument. */
typedef struct call {
    const kl_py_launch *launch;
    PyObject *const *objects;
    size_t count;
    kl_arg *args;
    kl_py_argument *converted;
    void **streams;
} call;

static int hold_exports(const call *c, kl_device *device, void *stream) {
    PyObject *capsules = PyList_New(0);
    for (size_t i = 0; capsules && i < c->count; i++)
        if (c->converted[i].deferred && PyList_Append(capsules, c->converted[i].capsule) != 0)
            Py_CLEAR(capsules);
    if (!capsules)
        return -1;
    hold *added = PyMem_Malloc(sizeof *added);
    void *marker = added ? kl_cuda_marker_new(device, stream) : NULL;
    if (marker) {
        *added = (hold){marker, capsules, NULL};
        *last_link = added;
        last_link = &added->next;
    } else {
        PyMem_Free(added);
        Py_DECREF(capsules);
    }
    return 0;
}

/* 0 and 1 are two names of the default stream. */
static bool same_stream(const void *a, const void *b) {
    return a == b || ((uintptr_t)a | (uintptr_t)b) == 1;
}

static void add_other_stream(const call *c, void *stream, kl_launch_opts *opts) {
    bool is_new = !same_stream(stream, opts->stream);
    for (size_t i = 0; is_new && i < opts->other_stream_count; i++)
        is_new = !same_stream(stream, c->streams[i]);
    if (is_new)
        c->streams[opts->other_stream_count++] = stream;
}

/* A stream that was given takes the place of its own library's current one. If it does not say
 * whose it is, that is the first array's library. Without one, the first stream found is used. */
static int settle_streams(const call *c, kl_launch_opts *opts) {
    bool is_chosen = c->launch->stream != NULL;
    const void *replaced = c->launch->stream_library, *asked = NULL;
    opts->other_streams = c->streams;
    opts->other_stream_count = 0;
    for (size_t i = 0; i < c->count; i++) {
        kl_py_argument *a = &c->converted[i];
        if (a->library && c->launch->stream && !replaced)
            replaced = a->library;
        if (a->library ? a->library == replaced || a->library == asked : !a->has_stream)
            continue;
        if (a->library &&
            !kl_py_current_stream(a->library, a->api, a->arg->as.tensor->device.id, &a->stream))
            return -1;
        asked = a->library;
        if (is_chosen)
            add_other_stream(c, a->stream, opts);
        else
            opts->stream = a->stream;
        is_chosen = true;
    }
    return 0;
}

/* Sets *kernel to the family's choice. The first one for such arrays may compile. */
static int choose(const call *c, kl_kernel **kernel, kl_error **err) {
    kl_family *family = (*kernel)->family;
    kl_kernel *chosen = kl_family_recall_args(family, c->args, c->count);
    if (chosen) {
        *kernel = chosen;
        return 0;
    }
    KL_WITHOUT_GIL(*err = kl_family_choose(family, c->args, c->count, kernel));
    return *err ? 0 : kl_py_warn_of_log(c->launch->kernel->handle, 1);
}

/* Whether the arguments, converted with no kernel in mind, are as this one would have had them. */
static bool suit(const call *c, const kl_kernel *kernel) {
    bool all = true;
    for (size_t i = 0; all && i < c->count; i++)
        all = c->args[i].kind != KL_ARG_FOREIGN && kernel->slots[i].kind != KL_SLOT_STRUCT &&
              kernel->slots[i].kind != KL_SLOT_UNKNOWN;
    return all;
}

/* Returns -1 with an exception set, or else 0 with the launch's outcome in *err. */
static int attempt(const call *c, kl_kernel *kernel, bool needs_shape, kl_error **err) {
    static const kl_slot any_array = {.kind = KL_SLOT_POINTER, .target = KL_TARGET_EXACT};
    kl_launch_opts opts = c->launch->opts;
    size_t done = 0;
    int status = 0;
    bool any_deferred = false, is_family = kernel->family != NULL;
    for (; status == 0 && done < c->count; done++) {
        status = kl_py_convert(c->objects[done], is_family ? &any_array : &kernel->slots[done],
                               needs_shape, &c->args[done], &c->converted[done]);
        any_deferred |= c->converted[done].deferred != NULL;
    }
    if (status == 0 && !kernel->module->placement.is_cpu)
        status = settle_streams(c, &opts);
    for (size_t i = 0; status == 0 && any_deferred && i < c->count; i++)
        if (c->converted[i].deferred)
            status = kl_py_convert_deferred(&c->converted[i], opts.stream);
    if (status == 0 && is_family)
        status = choose(c, &kernel, err);
    bool is_chosen = status == 0 && !*err,
         converts_again = is_chosen && is_family && !suit(c, kernel);
    if (is_chosen && !converts_again) {
        /* Even a plain launch waits, when the GPU's queue is full. */
        kl_device *running;
        KL_WITHOUT_GIL(*err = kl_launch_run(kernel, &opts, c->args, c->count, &running));
        if (any_deferred && running)
            status = hold_exports(c, running, opts.stream);
    }
    while (done)
        kl_py_release(&c->converted[--done]);
    return converts_again ? attempt(c, kernel, needs_shape, err) : status;
}

static PyObject *run(const call *c) {
    kl_error *err = NULL;
    if (oldest_hold)
        kl_py_release_finished();
    int status = attempt(c, c->launch->kernel->kernel, false, &err);
    if (err && kl_error_code(err) == KL_ERROR_ARGUMENT) { /* nothing ran: get the full message */
        kl_error_free(err);
        err = NULL;
        status = attempt(c, c->launch->kernel->kernel, true, &err);
    }
    if (err)
        return kl_py_raise(err);
    return status ? NULL : Py_NewRef(Py_None);
}

static __attribute__((noinline)) PyObject *
call_generally(PyObject *self, PyObject *const *objects, size_t flagged_count, PyObject *keywords) {
    call c = {.launch = (kl_py_launch *)self,
              .objects = objects,
              .count = (size_t)PyVectorcall_NARGS(flagged_count)};
    const kl_kernel *kernel = c.launch->kernel->kernel;
    if (keywords && PyTuple_GET_SIZE(keywords))
        return PyErr_Format(kl_py_argument_error,
                            "cannot launch %s: its arguments are positional, and %R was given by "
                            "name\n  fix: pass them in order; launch settings go in [grid, block, "
                            "shared, stream]",
                            kernel->title, PyTuple_GET_ITEM(keywords, 0));
    if (!kernel->family && c.count != kernel->signature.count)
        return kl_py_raise(kl_refuse_count(kernel->title, kernel->signature.count, c.count));
    c.args = KL_SCRATCH(c.count, sizeof *c.args + sizeof *c.streams + sizeof *c.converted);
    if (!c.args)
        return PyErr_NoMemory();
    c.streams = (void *)(c.args + c.count);
    c.converted = (void *)(c.streams + c.count);
    PyObject *result = run(&c);
    kl_scratch_free(c.count, c.args);
    return result;
}

static PyObject *launch_call(PyObject *self, PyObject *const *objects, size_t flagged_count,
                             PyObject *keywords) {
    const kl_py_launch *launch = (kl_py_launch *)self;
    size_t count = (size_t)PyVectorcall_NARGS(flagged_count);
    bool is_plain = !keywords && !oldest_hold;
    int status = is_plain ? kl_py_try_shortcut(launch, objects, count) : 0;
    if (KL_UNLIKELY(status != 1))
        return status ? NULL : call_generally(self, objects, flagged_count, keywords);
    Py_RETURN_NONE;
}

kl_py_launch *kl_py_launch_new(kl_py_kernel *kernel) {
    kl_py_launch *launch = spare_count ? spares[--spare_count] : PyObject_Malloc(sizeof *launch);
    if (!launch)
        return (kl_py_launch *)PyErr_NoMemory();
    static const kl_launch_opts empty = {.size = sizeof empty};
    launch->call = launch_call;
    launch->kernel = (kl_py_kernel *)Py_NewRef(kernel);
    memcpy(&launch->opts, &empty, sizeof empty);
    launch->stream = NULL;
    launch->stream_library = NULL;
    return (kl_py_launch *)PyObject_Init((PyObject *)launch, &kl_py_launch_type);
}

static void launch_free(PyObject *self) {
    kl_py_launch *launch = (kl_py_launch *)self;
    Py_XDECREF(launch->stream);
    Py_DECREF(launch->kernel);
    if (spare_count < KL_COUNT(spares))
        spares[spare_count++] = launch;
    else
        PyObject_Free(launch);
}

static PyObject *launch_repr(PyObject *self) {
    return PyUnicode_FromFormat("<kernlink.Launch of %s; call it with the arguments>",
                                ((kl_py_launch *)self)->kernel->kernel->title);
}

PyTypeObject kl_py_launch_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kernlink.Launch",
    .tp_doc = "A kernel with its grid. Call it with the kernel's arguments, as often as you like.",
    .tp_basicsize = sizeof(kl_py_launch),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(kl_py_launch, call),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = launch_free,
    .tp_repr = launch_repr,
};

/* The extension's half of kernlink.autotune. */
#include "python/call.h"

#include "module/dispatch.h"
#include "python/form.h"
#include "python/frame.h"
#include "tune/tuning.h"

/* Makes a placeholder kernel with only a name, for launches whose real kernel is not compiled
 * yet. */
PyObject *kl_py_placeholder_kernel(PyObject *self, PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "O!s", &kl_py_module_type, &self, &name))
        return NULL;
    kl_module *module = kl_py_module_inside(self);
    KL_WITHOUT_GIL(kl_module_lock(module));
    kl_kernel *kernel = kl_dispatch_new(module, kl_arena_strdup(&module->arena, name),
                                        (kl_dispatch){.choices = NULL});
    kl_module_unlock(module);
    return kernel ? kl_py_module_kernel(self, kernel) : PyErr_NoMemory();
}

PyObject *kl_py_has_word(PyObject *self, PyObject *args) {
    const char *word;
    if (!PyArg_ParseTuple(args, "O!s", &kl_py_module_type, &self, &word))
        return NULL;
    kl_module *module = kl_py_module_inside(self);
    KL_WITHOUT_GIL(kl_module_lock(module));
    bool found = kl_module_has_word(module, word);
    kl_module_unlock(module);
    return PyBool_FromLong(found);
}

typedef struct job {
    kl_arena arena;
    kl_module *module;
    kl_tune_opts opts;
    kl_config *configs;
    size_t count;
    PyObject *reference; /* takes a count, and returns a tuple of that many arrays or None */
    PyObject *answers;
    kl_kernel *known; /* only to be checked, or NULL */
    kl_py_frame answered;
} job;

/* Reads a list of tuples (label, name, defines, launch). The job borrows from the list. */
static int read_configs(job *j, PyObject *list) {
    j->count = (size_t)PyList_GET_SIZE(list);
    j->configs = kl_arena_alloc(&j->arena, j->count, sizeof *j->configs);
    if (!j->configs)
        return PyErr_NoMemory() ? 0 : -1;
    for (size_t i = 0; i < j->count; i++) {
        PyObject *defines;
        kl_py_launch *launch;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(list, (Py_ssize_t)i), "ssOO!", &j->configs[i].label,
                              &j->configs[i].name, &defines, &kl_py_launch_type, &launch))
            return -1;
        j->configs[i].defines = kl_py_argv(&j->arena, defines);
        j->configs[i].launch = &launch->opts;
    }
    return PyErr_Occurred() ? -1 : 0;
}

static int read_answers(job *j, const kl_tensor **expected, size_t count) {
    kl_py_frame *frame = &j->answered;
    j->answers = PyObject_CallFunction(j->reference, "n", (Py_ssize_t)count);
    if (!j->answers || PyTuple_Size(j->answers) != (Py_ssize_t)count)
        return -1;
    *frame = (kl_py_frame){.objects = &PyTuple_GET_ITEM(j->answers, 0), .count = count};
    if (!(frame->args = kl_arena_alloc(&j->arena, count, KL_PY_FRAME_EACH)))
        return PyErr_NoMemory() ? 0 : -1;
    if (kl_py_frame_convert(frame, NULL, true, false))
        return -1;
    for (size_t i = 0; i < count; i++) {
        if (frame->args[i].kind == KL_ARG_TENSOR) {
            expected[i] = frame->args[i].as.tensor;
        } else if (frame->objects[i] != Py_None) {
            PyErr_Format(kl_py_argument_error, "the reference returned %.80R; expected an array",
                         frame->objects[i]);
            return -1;
        }
    }
    return 0;
}

/* Calls the user's reference function, on the thread that tunes, where an exception stays set. */
static bool ask_reference(void *context, const kl_tensor **expected, size_t count) {
    PyGILState_STATE state = PyGILState_Ensure();
    int status = read_answers(context, expected, count);
    PyGILState_Release(state);
    return status == 0;
}

/* Returns (winner, its kernel, whether from the cache, [(seconds, why skipped)]). */
static PyObject *describe(const kl_tuning *tuning) {
    PyObject *trials = PyList_New(0);
    for (size_t i = 0; trials && i < tuning->count; i++) {
        PyObject *skipped = kl_py_text(kl_tuning_skipped(tuning, i));
        trials = kl_py_append(trials, Py_BuildValue("(dN)", kl_tuning_seconds(tuning, i), skipped));
    }
    kl_kernel *winner = kl_tuning_kernel(tuning);
    PyObject *module = trials ? kl_py_module_of(NULL, kl_module_retain(winner->module)) : NULL;
    PyObject *kernel = module ? kl_py_module_kernel(module, winner) : NULL;
    PyObject *result = kernel && kl_py_warn_of_log(((kl_py_kernel *)kernel)->handle, 5) == 0
                           ? Py_BuildValue("(nOOOO)", (Py_ssize_t)tuning->winner, kernel,
                                           tuning->from_cache ? Py_True : Py_False,
                                           tuning->is_unsure ? Py_True : Py_False, trials)
                           : NULL;
    Py_XDECREF(kernel);
    Py_XDECREF(module);
    Py_XDECREF(trials);
    return result;
}

/* Converts the arguments before a kernel is known. It uses a struct's slot, for which arrays and
 * numbers convert as for any parameter. Returns 0 or -1. Release the tree and the frame of its
 * leaves either way. */
static int convert(kl_arena *arena, const kl_module *module, PyObject *arguments, kl_py_tree *tree,
                   kl_py_frame *frame) {
    if (kl_py_tree_read(&PyTuple_GET_ITEM(arguments, 0), (size_t)PyTuple_GET_SIZE(arguments), NULL,
                        tree))
        return -1;
    *frame = (kl_py_frame){.objects = kl_py_tree_leaves(tree), .count = kl_py_tree_count(tree)};
    frame->args = kl_arena_alloc(arena, frame->count, KL_PY_FRAME_EACH);
    kl_slot *slots = kl_arena_alloc(arena, frame->count, sizeof *slots);
    if (!frame->args || !slots)
        return PyErr_NoMemory() ? 0 : -1;
    for (size_t i = 0; i < frame->count; i++)
        slots[i] = (kl_slot){.kind = KL_SLOT_STRUCT, .target = KL_TARGET_EXACT};
    return kl_py_frame_convert(frame, slots, true, !module->placement.is_cpu);
}

/* Returns bytes that differ whenever a winner must be checked again. */
PyObject *kl_py_tuning_case(PyObject *self, PyObject *args) {
    PyObject *arguments, *result = NULL;
    if (!PyArg_ParseTuple(args, "O!O!", &kl_py_module_type, &self, &PyTuple_Type, &arguments))
        return NULL;
    kl_py_tree tree;
    kl_py_frame frame = {0};
    kl_arena arena = {0};
    kl_buf text = {0};
    if (convert(&arena, kl_py_module_inside(self), arguments, &tree, &frame) == 0) {
        kl_buf_add_blob(&text, tree.form.data, tree.form.size);
        kl_case_add(&text, frame.args, frame.count, true);
        result = text.failed ? PyErr_NoMemory()
                             : PyBytes_FromStringAndSize(kl_buf_text(&text), (Py_ssize_t)text.size);
    }
    kl_buf_free(&text);
    kl_py_frame_release(&frame);
    kl_py_tree_release(&tree);
    kl_arena_free(&arena);
    return result;
}

/* Tunes, or checks the job's known kernel. Returns None if that kernel is wrong. */
static PyObject *run(job *j, const kl_buf *form, const kl_py_frame *frame) {
    const kl_tree arguments = {*form, frame->args, frame->count};
    kl_tuning *tuning = NULL;
    kl_error *err = NULL;
    j->opts.stream = frame->stream;
    KL_INTERRUPTIBLY(err = kl_tune_run(j->module, j->configs, j->count, &j->opts, &arguments,
                                       j->known, &tuning));
    PyObject *result = tuning                    ? describe(tuning)
                       : err || PyErr_Occurred() ? NULL
                                                 : Py_NewRef(Py_None);
    kl_tuning_free(tuning);
    if (err && !PyErr_Occurred())
        return kl_py_raise(err);
    kl_error_free(err);
    return result;
}

PyObject *kl_py_tune(PyObject *self, PyObject *args) {
    PyObject *configs, *arguments, *atol, *known;
    int is_cold, shows_progress;
    job j = {.opts = {.size = sizeof j.opts, .context = &j}};
    if (!PyArg_ParseTuple(args, "O!O!O!zppOdOO", &kl_py_module_type, &self, &PyList_Type, &configs,
                          &PyTuple_Type, &arguments, &j.opts.problem, &is_cold, &shows_progress,
                          &j.reference, &j.opts.rtol, &atol, &known))
        return NULL;
    j.opts.atol = atol == Py_None ? 0 : PyFloat_AsDouble(atol);
    if (PyErr_Occurred())
        return NULL;
    if (PyObject_TypeCheck(known, &kl_py_kernel_type))
        j.known = ((kl_py_kernel *)known)->kernel;
    if (!PyList_GET_SIZE(configs))
        return PyErr_Format(kl_py_argument_error, "there is no configuration to tune");
    j.module = kl_py_module_inside(self);
    j.opts.flags = (is_cold ? KL_TUNE_COLD : 0) | (shows_progress ? KL_TUNE_PROGRESS : 0) |
                   (atol == Py_None ? KL_TUNE_SCALED : 0);
    j.opts.reference = j.reference == Py_None ? NULL : ask_reference;
    kl_py_tree tree = {0};
    kl_py_frame frame = {0};
    PyObject *result =
        read_configs(&j, configs) || convert(&j.arena, j.module, arguments, &tree, &frame)
            ? NULL
            : run(&j, &tree.form, &frame);
    kl_py_frame_release(&frame);
    kl_py_tree_release(&tree);
    kl_py_frame_release(&j.answered);
    Py_XDECREF(j.answers);
    kl_arena_free(&j.arena);
    return result;
}

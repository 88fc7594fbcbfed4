/* Builds a PyTorch extension, for kernlink/_extension.py. */
#include "python/core.h"

#include "extension/build.h"

static PyObject *wrap_result(const kl_built_extension *extension, int stack_level) {
    const kl_built *built = &extension->built;
    if (kl_py_warn_of_fallback(extension->recipe.fallback, stack_level) != 0)
        return NULL;
    PyObject *path =
        built->cache_path ? PyUnicode_DecodeFSDefault(built->cache_path) : Py_NewRef(Py_None);
    return Py_BuildValue("y#y#NNNN", kl_buf_text(&built->bytes), (Py_ssize_t)built->bytes.size,
                         (const char *)&built->digest, (Py_ssize_t)sizeof built->digest, path,
                         kl_py_text(kl_buf_text(&built->log)),
                         PyBool_FromLong(extension->uses_python), kl_py_text(extension->lacking));
}

PyObject *kl_py_build_extension(PyObject *Py_UNUSED(self), PyObject *args) {
    PyObject *name, *files, *cxx_text, *cuda_text, *cxx_flags, *cuda_flags, *link_flags, *dirs;
    PyObject *build_dir, *python_dir, *torch_dir, *result = NULL;
    int with_cuda, is_portable, verbose, stack_level;
    if (!PyArg_ParseTuple(args, "(OOOOOOOOOOO)pppiO&", &name, &files, &cxx_text, &cuda_text,
                          &cxx_flags, &cuda_flags, &link_flags, &dirs, &build_dir, &python_dir,
                          &torch_dir, &with_cuda, &is_portable, &verbose, &stack_level,
                          kl_py_take_package_dirs, NULL))
        return NULL;
    kl_arena arena = {0};
    kl_extension_opts opts = {.name = *kl_py_argv(&arena, name),
                              .files = kl_py_argv(&arena, files),
                              .cxx_text = *kl_py_argv(&arena, cxx_text),
                              .cuda_text = *kl_py_argv(&arena, cuda_text),
                              .cxx_flags = kl_py_argv(&arena, cxx_flags),
                              .cuda_flags = kl_py_argv(&arena, cuda_flags),
                              .link_flags = kl_py_argv(&arena, link_flags),
                              .include_dirs = kl_py_argv(&arena, dirs),
                              .build_dir = *kl_py_argv(&arena, build_dir),
                              .python_include_dir = *kl_py_argv(&arena, python_dir),
                              .torch_include_dir = *kl_py_argv(&arena, torch_dir),
                              .with_cuda = with_cuda,
                              .is_portable = is_portable,
                              .flags = KL_BUILD_PROGRESS | (verbose ? KL_BUILD_VERBOSE : 0)};
    if (!PyErr_Occurred()) {
        kl_built_extension extension = {0};
        kl_error *err;
        KL_INTERRUPTIBLY(err = kl_extension_build(&opts, &extension));
        result = err ? kl_py_raise(err) : wrap_result(&extension, stack_level);
        kl_built_extension_free(&extension);
    }
    kl_arena_free(&arena);
    return result;
}

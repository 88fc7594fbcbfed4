/* Finds the libraries that -l names. kernlink searches for them itself, because each shared one
 * needs a run path, and because NVIDIA's wheels have libcublas.so.13 but no libcublas.so. */
#include "library/build/link.h"

#include "base/file.h"
#include "base/text.h"
#include "toolkit/driver.h"
#include "toolkit/toolkit.h"

typedef struct search {
    const kl_tools *tools;
    kl_deps *deps;
    kl_arena arena;
} search;

static const char *try_file(search *s, const char *dir, const char *name) {
    const char *path = kl_arena_printf(&s->arena, "%s/%s", dir, name);
    kl_strings_add(&s->deps->stamped, path);
    return kl_is_file(path) ? path : NULL;
}

/* Returns the libNAME.so.* with the shortest name, which is the soname, or NULL. */
static const char *try_versions(search *s, const char *dir, const char *name) {
    const char *prefix = kl_arena_printf(&s->arena, "lib%s.so.", name), *best = NULL;
    kl_strings files = {0};
    kl_error_free(kl_dir_list(dir, &files));
    for (size_t i = 0; i < files.count; i++)
        if (kl_starts_with(files.items[i], prefix) &&
            (!best || strlen(files.items[i]) <= strlen(best)))
            best = files.items[i];
    const char *path = best ? try_file(s, dir, best) : NULL;
    kl_strings_free(&files);
    return path;
}

/* -l:NAME names the file itself. */
static const char *try_folder(search *s, const char *dir, const char *name) {
    if (*name == ':')
        return try_file(s, dir, name + 1);
    const char *path = try_file(s, dir, kl_arena_printf(&s->arena, "lib%s.so", name));
    path = path ? path : try_file(s, dir, kl_arena_printf(&s->arena, "lib%s.a", name));
    return path ? path : try_versions(s, dir, name);
}

/* A library may be in another place than nvcc, as when PyTorch's wheels brought it. */
static const char *try_toolkits(search *s, const char *name) {
    const char *own = s->tools->cuda_library_dir;
    const char *path = NULL;
    if (own && kl_equal(name, "cuda"))
        path = try_folder(s, kl_arena_printf(&s->arena, "%s/stubs", own), name);
    const kl_driver *driver = NULL;
    if (!path && kl_equal(name, "cuda"))
        kl_error_free(kl_driver_open(&driver));
    if (path || driver)
        return driver ? driver->path : path;
    kl_strings runtimes = {0};
    const char *runtime =
        kl_arena_printf(&s->arena, "libcudart.so.%d", s->tools->nvcc_version / 100);
    if (own && (kl_starts_with(name, "cu") || kl_starts_with(name, "n")))
        kl_toolkit_list_files((const char *[]){runtime, NULL}, &runtimes);
    for (size_t i = 0; !path && i < runtimes.count; i++)
        path = try_folder(s, kl_arena_take(&s->arena, kl_path_dir(runtimes.items[i])), name);
    kl_strings_free(&runtimes);
    return path;
}

static const char *find_library(search *s, const kl_strings *dirs, const char *name) {
    const char *path = NULL;
    for (size_t i = 0; !path && i < dirs->count; i++)
        path = try_folder(s, dirs->items[i], name);
    return path ? path : try_toolkits(s, name);
}

/* The driver belongs to the machine that runs the library, and a stub must never be loaded. */
void kl_libraries_add_run_path(kl_libraries *libraries, const char *file) {
    char *dir = kl_path_dir(file);
    if (dir && !kl_ends_with(dir, "/stubs") && !kl_starts_with(kl_path_base(file), "libcuda.so"))
        kl_strings_add_once(&libraries->run_paths, dir);
    kl_free(dir);
}

bool kl_input_has_name(const char *path, const char *name) {
    kl_mapping file = {0};
    kl_error_free(kl_file_map(path, &file));
    bool has = file.size && memmem(file.data, file.size, name, strlen(name) + 1);
    kl_file_unmap(&file);
    return has;
}

/* Its at::Tensor is not that of kernlink's headers, but the two have one mangled name. */
static bool has_torchs_types(const char *path) {
    static const char *const marks[] = {"N2at6Tensor", "N2at10TensorBase", "N3c10", "N8pybind11"};
    kl_mapping file = {0};
    kl_error_free(kl_file_map(path, &file));
    bool has = false;
    for (size_t i = 0; file.size && !has && i < KL_COUNT(marks); i++)
        has = memmem(file.data, file.size, marks[i], strlen(marks[i])) != NULL;
    kl_file_unmap(&file);
    return has;
}

static void note_users_input(const search *s, const char *path, kl_libraries *out) {
    out->has_users = true;
    if (s->tools->recipe->is_extension && path && !out->torchs_input && has_torchs_types(path))
        out->torchs_input = kl_strdup(path);
}

/* A library with no soname is recorded as it was named, so it is named without its folder. */
static void add_file(search *s, const char *path, kl_libraries *out) {
    kl_strings_add(&s->deps->stamped, path);
    if (kl_ends_with(path, ".o") || kl_ends_with(path, ".a")) {
        kl_strings_add(&out->inputs, path);
        /* With no toolkit, an archive whose kernels nothing uses needs no CUDA runtime. */
        out->has_kernels |= (s->tools->nvcc || kl_ends_with(path, ".o")) &&
                            kl_input_has_name(path, "__cudaPopCallConfiguration");
        if (kl_input_has_name(path, "__nv_relfatbin"))
            kl_strings_add(&out->with_device_code, path);
    } else {
        kl_strings_addf(&out->inputs, "-L%s", kl_arena_take(&s->arena, kl_path_dir(path)));
        kl_strings_addf(&out->inputs, "-l:%s", kl_path_base(path));
        kl_libraries_add_run_path(out, path);
    }
}

static bool is_cudas(const char *name) {
    const char *archive = strstr(name, "_static");
    return kl_is_one_of(name, archive ? (size_t)(archive - name) : strlen(name),
                        "cuda cudart cudadevrt cublas cublasLt cufft cufftw curand cusparse "
                        "cusparseLt cusolver cusolverMg cudnn culibos nvToolsExt nvrtc "
                        "nvrtc-builtins");
}

/* The cpu device has its own runtime, and a call into another of CUDA's libraries does not compile
 * for it. */
static bool is_supplied(const kl_recipe *recipe, const char *name) {
    return (recipe->is_cpu && is_cudas(name)) ||
           (recipe->is_extension &&
            kl_is_one_of(name, strlen(name), "cudart cudart_static " KL_TORCHS_LIBRARIES));
}

void kl_libraries_find(const kl_tools *tools, kl_deps *deps, kl_libraries *out) {
    const kl_recipe *recipe = tools->recipe;
    search s = {tools, deps, {0}};
    kl_strings dirs = {0}, inherited = {0};
    out->has_kernels = recipe->cuda_count != 0;
    kl_strings_add_all(&dirs, kl_strings_argv(&recipe->library_dirs));
    if (tools->cuda_library_dir)
        kl_strings_add(&dirs, tools->cuda_library_dir);
    kl_strings_split(&inherited, kl_env("LIBRARY_PATH") ? kl_env("LIBRARY_PATH") : "", ':');
    for (size_t i = 0; i < inherited.count; i++)
        if (*inherited.items[i] == '/')
            kl_strings_add(&dirs, inherited.items[i]);
    kl_strings_add_all(&out->run_paths, kl_strings_argv(&recipe->run_paths));
    for (size_t i = 0; i < recipe->inputs.count; i++) {
        add_file(&s, recipe->inputs.items[i], out);
        note_users_input(&s, recipe->inputs.items[i], out);
    }
    for (size_t i = 0; i < recipe->libraries.count; i++) {
        const char *name = recipe->libraries.items[i];
        if (is_supplied(recipe, name))
            continue;
        const char *path = find_library(&s, &dirs, name);
        if (path)
            add_file(&s, path, out);
        else
            kl_strings_addf(&out->inputs, "-l%s", name);
        if (!is_cudas(name) && !kl_is_one_of(name, strlen(name), "c m dl rt pthread stdc++"))
            note_users_input(&s, path, out);
    }
    /* What those libraries need in turn may be in any of the user's folders. */
    for (size_t i = 0; i < recipe->library_dirs.count; i++)
        kl_libraries_add_run_path(out,
                                  kl_arena_printf(&s.arena, "%s/.", recipe->library_dirs.items[i]));
    kl_strings_free(&dirs);
    kl_strings_free(&inherited);
    kl_arena_free(&s.arena);
}

void kl_libraries_free(kl_libraries *libraries) {
    kl_strings_free(&libraries->inputs);
    kl_strings_free(&libraries->run_paths);
    kl_strings_free(&libraries->with_device_code);
    kl_free(libraries->torchs_input);
}

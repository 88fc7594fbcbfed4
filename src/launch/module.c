/* Opening and closing modules. */
#include "launch/module.h"

#include "base/file.h"
#include "base/text.h"
#include "image/cubin.h"

#include <unistd.h>

/* A fork leaves the lock held if another thread was compiling. That thread does not exist in the
 * child and had changed nothing yet, so the child takes the lock over. */
void kl_module_lock(kl_module *module) {
    pid_t self = getpid(), holder = atomic_load(&module->locked_in);
    if (holder && holder != self &&
        atomic_compare_exchange_strong(&module->locked_in, &holder, self))
        return;
    pthread_mutex_lock(&module->lock);
    atomic_store(&module->locked_in, self);
}

void kl_module_unlock(kl_module *module) {
    atomic_store(&module->locked_in, 0);
    pthread_mutex_unlock(&module->lock);
}

typedef struct input {
    const char *data; /* has a NUL after it */
    size_t size;
    const char *path;
    bool is_built;
} input;

static kl_error *fill(kl_module *module, input in, const kl_compile_opts *opts) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    kl_strings names = {0};
    kl_error *err = kl_request_fill(opts, &module->request, &names);
    if (!err)
        err = kl_placement_choose(&module->arena, opts, in.is_built, &module->placement);
    module->request.path = kl_arena_strdup(&module->arena, in.path);
    if (!in.is_built)
        module->request.source = kl_arena_strdup(
            &module->arena,
            in.data + (kl_starts_with(in.data, byte_order_mark) ? strlen(byte_order_mark) : 0));
    if (!err && module->arena.failed)
        err = kl_error_no_memory();
    if (!err)
        err =
            in.is_built ? kl_part_add_cubin(module, in.data, in.size) : kl_part_add(module, &names);
    if (kl_error_code(err) == KL_ERROR_NOT_FOUND && opts->names)
        err = kl_error_wrap(err, "one of the names is no kernel in %s", in.path);
    for (size_t i = 0; !err && in.is_built && i < names.count; i++) {
        kl_kernel *kernel;
        err = kl_module_kernel(module, names.items[i], &kernel);
    }
    kl_strings_free(&names);
    return err;
}

static kl_error *open_module(input in, const kl_compile_opts *given, kl_module **out) {
    kl_compile_opts opts;
    kl_error *err = kl_opts_copy(given, "kl_compile_opts", sizeof opts, &opts);
    if (err)
        return err;
    kl_module *module = kl_calloc(1, sizeof *module);
    if (!module)
        return kl_error_no_memory();
    pthread_mutex_init(&module->lock, NULL);
    pthread_rwlock_init(&module->variables_lock, NULL);
    module->log = "";
    err = fill(module, in, &opts);
    if (err)
        kl_module_close(module);
    else
        *out = module;
    return err;
}

kl_error *kl_module_compile(const char *source, const kl_compile_opts *opts, kl_module **out) {
    if (!source || !out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_module_compile needs a source and an out");
    return open_module((input){source, strlen(source), KL_SOURCE_NAME, false}, opts, out);
}

static kl_error *check_text(const kl_buf *file, const char *path) {
    const char *text = kl_buf_text(file);
    if (kl_starts_with(text, "\xff\xfe") || kl_starts_with(text, "\xfe\xff"))
        return kl_error_new(KL_ERROR_FORMAT, "cannot load %s: it is UTF-16; save it as UTF-8",
                            path);
    if (strlen(text) != file->size || kl_ends_with(path, ".ptx") || kl_ends_with(path, ".cubin"))
        return kl_error_new(
            KL_ERROR_FORMAT,
            "cannot load %s: expected CUDA C++ source or a cubin, and it is neither", path);
    return NULL;
}

/* The path is made absolute because a template may be instantiated after a change of folder. */
kl_error *kl_module_load(const char *path, const kl_compile_opts *opts, kl_module **out) {
    if (!path || !out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_module_load needs a path and an out");
    kl_buf file = {0};
    char *absolute = kl_path_absolute(path);
    kl_error *err = absolute ? kl_file_read(path, &file) : kl_error_no_memory();
    input in = {kl_buf_text(&file), file.size, absolute, kl_is_cubin(file.data, file.size)};
    if (!err && !in.is_built)
        err = check_text(&file, path);
    if (!err)
        err = open_module(in, opts, out);
    kl_free(absolute);
    kl_buf_free(&file);
    return err;
}

void kl_module_close(kl_module *module) {
    if (!module)
        return;
    for (kl_part *part = module->parts, *next; part; part = next) {
        next = part->next;
        kl_part_free(part);
    }
    kl_request_free(&module->request);
    kl_free(module->kernels);
    kl_free(module->aliases);
    kl_arena_free(&module->arena);
    pthread_mutex_destroy(&module->lock);
    pthread_rwlock_destroy(&module->variables_lock);
    kl_free(module);
}

const char *kl_module_device(const kl_module *module) {
    return module ? module->placement.name : NULL;
}

const char *kl_module_fallback(const kl_module *module) {
    return module ? module->placement.fallback : NULL;
}

bool kl_module_from_cache(kl_module *module) {
    if (!module)
        return false;
    kl_module_lock(module);
    bool compiler_ran = module->compiler_ran;
    kl_module_unlock(module);
    return !compiler_ran;
}

const char *kl_module_log(kl_module *module) {
    if (!module)
        return "";
    kl_module_lock(module);
    const char *log = module->log;
    kl_module_unlock(module);
    return log;
}

kl_kernel *kl_module_kernel_at(kl_module *module, size_t index) {
    if (!module)
        return NULL;
    kl_module_lock(module);
    kl_kernel *kernel = index < module->kernel_count ? module->kernels[index] : NULL;
    kl_module_unlock(module);
    return kernel;
}

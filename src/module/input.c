/* Reads a module's inputs, and tells source from built code by what is in them. */
#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "module/built.h"

static bool has_built_suffix(const char *path) {
    static const char *const suffixes[] = {".ptx", ".cubin", ".fatbin", ".o", ".a", ".so"};
    for (size_t i = 0; i < KL_COUNT(suffixes); i++)
        if (kl_ends_with(path, suffixes[i]))
            return true;
    return false;
}

/* The path is made absolute because a template may be instantiated after a change of folder. */
static kl_error *read_input(kl_arena *arena, const kl_input *given, kl_opened *out) {
    if (!given->path && !given->data)
        return kl_error_new(KL_ERROR_ARGUMENT, "a kl_input needs a path or data");
    kl_error *err = given->data ? NULL : kl_file_map(given->path, &out->mapping);
    if (err)
        return err;
    out->bytes = given->data ? kl_reader_over(given->data, given->size)
                             : kl_reader_over(out->mapping.data, out->mapping.size);
    out->is_built = kl_is_binary(out->bytes.data, out->bytes.size) ||
                    (given->path && has_built_suffix(given->path));
    out->path = given->path     ? kl_arena_take(arena, kl_path_absolute(given->path))
                : out->is_built ? "<bytes>"
                                : KL_SOURCE_NAME;
    if (arena->failed)
        return kl_error_no_memory();
    err = out->is_built
              ? kl_binary_read(out->bytes.data, out->bytes.size, given->data ? NULL : &out->mapping,
                               &out->binary)
              : kl_limit_check("its size, for a source,", out->bytes.size, KL_MAX_SOURCE_SIZE);
    return err ? kl_error_wrap(err, "cannot load %s", out->path) : NULL;
}

static kl_error *add_source(kl_module *module, const kl_opened *input) {
    kl_buf text = {0};
    kl_error *err = NULL;
    if (!kl_text_add_decoded(&text, input->bytes.data, input->bytes.size))
        err = kl_error_new(
            KL_ERROR_FORMAT,
            "cannot load %s: expected CUDA C++ source, PTX, a cubin, a fatbin, or an "
            "object or library from nvcc, and it is none of those\n  fix: if it is "
            "source in UTF-32, or in UTF-16 without a byte order mark, save it as UTF-8",
            input->path);
    else if (text.failed || !kl_module_add_piece(module, (kl_piece){input->path, kl_buf_text(&text),
                                                                    text.size, true, false}))
        err = kl_error_no_memory();
    module->has_source = true;
    kl_buf_free(&text);
    return err;
}

static const char *join_paths(kl_arena *arena, const kl_opened *inputs, size_t count) {
    kl_buf text = {0};
    for (size_t i = 0; i < count; i++)
        kl_buf_printf(&text, "%s%s", !i ? "" : i + 1 < count ? ", " : " and ", inputs[i].path);
    return kl_arena_take(arena, kl_buf_take(&text));
}

static kl_error *take_opened(kl_module *module, const kl_opened *inputs, size_t count,
                             const kl_compile_opts *opts) {
    kl_request *request = &module->request;
    request->path = join_paths(&module->arena, inputs, count);
    if (module->arena.failed)
        return kl_error_no_memory();
    bool any_built = false;
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        any_built |= inputs[i].is_built;
        err = inputs[i].is_built ? NULL : add_source(module, &inputs[i]);
    }
    if (!err)
        err = kl_placement_choose(&module->arena, opts, any_built, &module->placement);
    if (!err && !module->placement.is_cpu)
        kl_request_suit_gpu_checks(request);
    if (!err && any_built)
        err = kl_module_add_built(module, inputs, count);
    if (!err && request->piece_count == 1 && module->has_source)
        request->source = request->pieces->data;
    return err;
}

kl_error *kl_module_take_inputs(kl_module *module, const kl_input *inputs, size_t count,
                                const kl_compile_opts *opts) {
    kl_opened *opened = kl_calloc(count, sizeof *opened);
    if (!opened)
        return kl_error_no_memory();
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++)
        err = read_input(&module->arena, &inputs[i], &opened[i]);
    if (!err)
        err = take_opened(module, opened, count, opts);
    for (size_t i = 0; i < count; i++) {
        kl_binary_free(&opened[i].binary);
        kl_file_unmap(&opened[i].mapping);
    }
    kl_free(opened);
    return err;
}

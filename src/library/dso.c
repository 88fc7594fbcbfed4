/* Reading one build of a library. */
#include "library/library.h"

#include "base/text.h"
#include "compile/deps.h"
#include "compile/probe.h"
#include "device/gpu.h"
#include "image/dynamic.h"
#include "symbol/spelling.h"

static const kl_table_entry *find_kernel(const kl_dso *dso, const char *symbol) {
    const kl_table_entry *found = NULL;
    for (size_t i = 0; i < dso->table.entry_count; i++) {
        const kl_table_entry *entry = &dso->table.entries[i];
        if (entry->is_kernel && (found ? kl_equal : kl_symbol_same)(entry->symbol, symbol))
            found = entry;
    }
    return found;
}

static const kl_signature *signature_of(kl_code_owner *self, const char *symbol) {
    const kl_table_entry *entry = find_kernel((kl_dso *)self, symbol);
    return entry ? &entry->signature : NULL;
}

/* The library's CUDA runtime tells which function a stub launches, and the driver in which module
 * that is. */
static kl_error *share_code(kl_code_owner *self, kl_device *device, const kl_buf *cubin,
                            kl_load *load) {
    kl_dso *dso = (kl_dso *)self, *first = dso;
    if (kl_dso_is_for_cpu(dso)) {
        load->code = dso;
        return kl_dso_load(dso);
    }
    while (first->earlier)
        first = first->earlier;
    const kl_table_entry *entry = NULL;
    for (size_t i = 0; i < load->program->kernel_count; i++) {
        const kl_table_entry *other = find_kernel(dso, load->program->kernels[i].symbol);
        if (other && (!entry || kl_starts_with(other->symbol, KL_ANCHOR_PREFIX)))
            entry = other; /* the anchor is best: other stubs may be the first build's */
    }
    kl_gpu *gpu = (kl_gpu *)device;
    CUcontext previous;
    kl_error *err = entry ? kl_dso_load(dso) : NULL;
    if (!entry || err || !first->exports->function_of_stub ||
        (load->import_count && (err = kl_dso_bind(dso, device, cubin))) ||
        (err = kl_gpu_enter(gpu, &previous)))
        return err;
    dso->is_used_by_module = true;
    void *function = NULL;
    CUmodule module = NULL;
    int status = first->exports->function_of_stub(
        &function, dso->entries[entry - dso->table.entries]->function);
    err = status
              ? kl_error_new(KL_ERROR_DEVICE, "the library's CUDA runtime gives error %d", status)
              : kl_gpu_check(gpu, gpu->cu->cuFuncGetModule(&module, function),
                             "cannot find the library's code");
    kl_gpu_leave(gpu, previous);
    load->code = module;
    return err;
}

/* The loader would crash on a file that is cut short. */
static kl_error *read_dso(kl_dso *dso, const void *data, size_t size) {
    kl_error *err = kl_elf_open(data, size, &dso->elf);
    if (!err && dso->elf.header.e_type != ET_DYN)
        err = kl_error_new(KL_ERROR_FORMAT, "it is not a shared library\n  fix: kl.load takes "
                                            "objects and cubins, and kl.build links objects");
    if (!err && kl_elf_loaded_size(&dso->elf) > size)
        err = kl_error_new(KL_ERROR_FORMAT,
                           "it is truncated, at byte %zu\n  fix: copy or build it again", size);
    return err ? err : kl_table_read(&dso->arena, &dso->elf, &dso->has_table, &dso->table);
}

static kl_dso *dso_new(kl_library *library, const char *path) {
    kl_dso *dso = kl_calloc(1, sizeof *dso);
    if (!dso)
        return NULL;
    dso->code_owner = (kl_code_owner){.signature = signature_of, .share_code = share_code};
    dso->path = path;
    pthread_mutex_init(&dso->lock, NULL);
    dso->next = library->dsos;
    library->dsos = dso;
    return dso;
}

kl_error *kl_dso_of_build(kl_library *library, kl_built *built, const char *path, kl_dso **out) {
    kl_dso *dso = dso_new(library, path);
    if (!dso)
        return kl_error_no_memory();
    library->compiler_ran |= !built->from_cache;
    dso->built = *built;
    *built = (kl_built){0};
    *out = dso;
    return read_dso(dso, kl_buf_text(&dso->built.bytes), dso->built.bytes.size);
}

kl_error *kl_dso_build(kl_library *library, const kl_recipe *recipe, const char *path,
                       kl_dso **out) {
    kl_built built = {0};
    kl_error *err = kl_build_run(recipe, &built);
    if (!err)
        err = kl_dso_of_build(library, &built, path, out);
    kl_built_free(&built);
    return err;
}

/* A file that kernlink built is copied, so that rebuilding it does not change this library. */
kl_error *kl_dso_of_file(kl_library *library, const char *path, kl_dso **out) {
    kl_dso *dso = dso_new(library, path);
    if (!dso)
        return kl_error_no_memory();
    *out = dso;
    dso->is_from_file = true;
    kl_mapping *file = &dso->mapping;
    kl_error *err = kl_file_map(path, file);
    if (!err && (err = read_dso(dso, file->data, file->size)))
        err = kl_error_wrap(err, "cannot open %s", path);
    if (!err && dso->has_table) {
        kl_buf *bytes = &dso->built.bytes;
        kl_buf_add(bytes, file->data, file->size);
        kl_file_unmap(file);
        err =
            bytes->failed ? kl_error_no_memory() : kl_elf_open(bytes->data, bytes->size, &dso->elf);
    }
    return err;
}

bool kl_dso_has_device_code(const kl_dso *dso) {
    kl_elf_section section;
    return kl_dso_is_for_cpu(dso) || kl_elf_section_named(&dso->elf, ".nv_fatbin", &section);
}

kl_error *kl_dso_open_module(kl_dso *dso, kl_module **out) {
    if (kl_dso_is_for_cpu(dso))
        return kl_dso_open_cpu_module(dso, out);
    kl_input input = {dso->path, dso->built.bytes.data, dso->built.bytes.size};
    return kl_module_open_in_library(&input, dso->has_table ? &dso->code_owner : NULL, out);
}

void kl_dso_free(kl_dso *dso) {
    for (kl_dso *next; dso; dso = next) {
        next = dso->next;
        kl_built_free(&dso->built);
        kl_file_unmap(&dso->mapping);
        kl_table_free(&dso->table);
        kl_arena_free(&dso->arena);
        pthread_mutex_destroy(&dso->lock);
        kl_free(dso);
    }
}

kl_error *kl_dso_check_headers(const kl_dso *dso) {
    const kl_buf *stored = &dso->built.deps;
    kl_reader deps = kl_reader_over(stored->data, stored->size);
    const char *changed = kl_deps_changed(&deps, true);
    if (!changed)
        return NULL;
    return kl_error_new(KL_ERROR_COMPILE,
                        "%s is not as it was when the library was built\n  fix: build it again",
                        changed);
}

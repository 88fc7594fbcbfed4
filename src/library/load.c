/* Loading and unloading the builds of a library.
 *
 * A build of kernlink's is loaded from a copy of its bytes, so that each library object has its own
 * variables. A build with no state is loaded once for the process. Any other is unloaded when
 * its library closes, unless something may still reach it. */
#include "library/library.h"

#include "base/dl.h"
#include "base/text.h"
#include "image/dynamic.h"
#include "library/build/addition.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct shared_copy {
    kl_digest digest;
    void *handle, *earlier; /* the second is the handle of the build that it adds to, or NULL */
    struct shared_copy *next;
} shared_copy;

static _Atomic(shared_copy *) shared_copies;

static void *earlier_handle(const kl_dso *dso) {
    return dso->earlier ? atomic_load(&dso->earlier->handle) : NULL;
}

static void *find_shared(const kl_dso *dso) {
    const shared_copy *copy = atomic_load(&shared_copies);
    while (copy && (copy->earlier != earlier_handle(dso) ||
                    memcmp(&copy->digest, &dso->built.digest, sizeof copy->digest) != 0))
        copy = copy->next;
    return copy ? copy->handle : NULL;
}

/* Two threads may each load a copy. That costs only memory, as does a failure here. */
static void share(const kl_dso *dso, void *handle) {
    shared_copy *copy = kl_malloc(sizeof *copy);
    if (!copy)
        return;
    *copy =
        (shared_copy){dso->built.digest, handle, earlier_handle(dso), atomic_load(&shared_copies)};
    while (!atomic_compare_exchange_weak(&shared_copies, &copy->next, copy)) {
    }
}

/* With DF_SYMBOLIC the copy uses its own variables, even where the process has others of the same
 * names. The file cannot have that flag, since a program that links to it may own its variables. */
static void bind_to_itself(kl_dso *dso) {
    kl_elf_section dynamic;
    if (!kl_elf_section_named(&dso->elf, ".dynamic", &dynamic))
        return;
    for (Elf64_Dyn entry; kl_read_into(&dynamic.data, &entry, sizeof entry);) {
        if (entry.d_tag != DT_FLAGS && entry.d_tag != DT_BIND_NOW) /* -z now left one of them */
            continue;
        entry = (Elf64_Dyn){DT_FLAGS, {entry.d_un.d_val | DF_SYMBOLIC | DF_BIND_NOW}};
        memcpy((char *)dynamic.data.data + dynamic.data.position - sizeof entry, &entry,
               sizeof entry);
    }
}

static bool uses_origin(const kl_dso *dso) {
    kl_dynamic dynamic;
    kl_error_free(kl_dynamic_open(&dso->elf, &dynamic));
    const char *paths = dynamic.runpath ? dynamic.runpath : dynamic.rpath;
    bool uses = paths && (strstr(paths, "$ORIGIN") || strstr(paths, "${ORIGIN}"));
    kl_dynamic_close(&dynamic);
    return uses;
}

static uintptr_t base_of(void *handle) {
    struct link_map *map = NULL;
    dlinfo(handle, RTLD_DI_LINKMAP, &map);
    return map ? map->l_addr : 0;
}

/* Returns the earlier shared object that an addition's placeholder points into, or NULL. */
static kl_dso *find_exporter(const kl_dso *addition, const char *symbol, uintptr_t *offset) {
    if (!kl_starts_with(symbol, KL_PLACEHOLDER_PREFIX))
        return NULL;
    char *end;
    size_t number = strtoul(symbol + strlen(KL_PLACEHOLDER_PREFIX), &end, 16);
    *offset = *end ? strtoul(end + 1, NULL, 16) : 0;
    kl_dso *earlier = addition->earlier;
    while (earlier && earlier->number != number)
        earlier = earlier->earlier;
    return earlier;
}

static kl_error *fill_placeholders(const kl_dso *dso, void *handle) {
    kl_elf_symbols symbols = kl_elf_symbol_table(&dso->elf, SHT_SYMTAB);
    void **targets = kl_calloc(symbols.count + 1, sizeof *targets);
    if (!targets)
        return kl_error_no_memory();
    for (size_t i = 0; i < symbols.count; i++) {
        Elf64_Sym symbol;
        uintptr_t offset;
        const kl_dso *owner = find_exporter(dso, kl_elf_symbol_at(&symbols, i, &symbol), &offset);
        targets[i] = owner ? (void *)(owner->base + offset) : NULL;
    }
    kl_error *err = kl_host_import(&dso->elf, base_of(handle), targets);
    kl_free(targets);
    return kl_refuse_sharing(err);
}

/* The loader hands back what it has loaded under a path, even if that file has been replaced. */
static bool is_replaced(const char *path) {
    void *loaded = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    char *real = loaded ? kl_path_real(path) : NULL;
    bool replaced = real && !kl_is_mapped(real);
    if (loaded)
        dlclose(loaded);
    kl_free(real);
    return replaced;
}

/* A copy that uses $ORIGIN must be beside the file. In a read-only folder the file is loaded. */
static kl_error *open_code(kl_dso *dso, void **handle, bool *is_new) {
    char *dir = uses_origin(dso) ? kl_path_dir(dso->path) : NULL;
    bool is_stuck = dir && access(dir, W_OK) != 0;
    bool has_own_copy = dso->has_table && !(is_stuck && dso->is_from_file);
    bool uses_file = !has_own_copy && !is_replaced(dso->path);
    const kl_reader *bytes = &dso->elf.file;
    dso->is_shared = !has_own_copy ||
                     (!dso->table.has_state && !dir && (!dso->earlier || dso->earlier->is_shared));
    if (dso->is_from_file && dso->is_shared && !uses_file)
        dso->built.digest = kl_sha256(bytes->data, bytes->size);
    if (has_own_copy)
        bind_to_itself(dso);
    kl_error *err = NULL;
    if (uses_file && !(*handle = dlopen(dso->path, RTLD_NOW | RTLD_LOCAL)))
        err = kl_error_new(KL_ERROR_SYSTEM, "%s", dlerror());
    if (!uses_file && dso->is_shared)
        *handle = find_shared(dso);
    if ((*is_new = !uses_file && !*handle) && !(err = kl_dso_check_callbacks(dso)))
        err = kl_dl_open_copy(bytes->data, bytes->size, is_stuck ? NULL : dir, handle);
    kl_free(dir);
    return err;
}

static kl_error *explain(const kl_dso *dso, kl_error *cause) {
    kl_report *report = NULL;
    kl_doctor_opts opts = {.size = sizeof opts, .paths = (const char *[]){dso->path, NULL}};
    kl_error_free(kl_doctor_run(&opts, &report));
    bool knows = report && !kl_report_ok(report);
    kl_error *err = kl_error_new(KL_ERROR_FORMAT, "cannot load %s: %s", dso->path,
                                 knows ? "the doctor says" : kl_error_message(cause));
    if (knows)
        err = kl_error_append(err, "\n\n%s", kl_report_text(report));
    kl_report_free(report);
    kl_error_free(cause);
    return err;
}

static kl_error *find_exports(kl_dso *dso, void *handle) {
    const kl_exports *exports = dso->exports = dlsym(handle, KL_EXPORTS_SYMBOL);
    if (!exports)
        return kl_error_new(KL_ERROR_FORMAT, "it does not export " KL_EXPORTS_SYMBOL "; keep that "
                                             "symbol in its version script");
    bool is_first_format = dso->table.format == 1;
    dso->entries = is_first_format ? (const void *)&exports->launches : exports->entries;
    dso->launches = is_first_format ? NULL : exports->launches;
    return NULL;
}

static kl_error *load(kl_dso *dso) {
    void *handle = NULL;
    bool is_new = false;
    kl_error *err = kl_dso_check_needed(dso);
    if (err)
        return err;
    if ((err = open_code(dso, &handle, &is_new)) ||
        (dso->has_table && (err = find_exports(dso, handle))))
        return explain(dso, err);
    dso->base = base_of(handle);
    if (is_new && dso->earlier && (err = fill_placeholders(dso, handle))) {
        dlclose(handle);
        return kl_error_wrap(err, "cannot load what was instantiated for %s", dso->path);
    }
    if (is_new && kl_dso_is_for_cpu(dso))
        kl_dso_connect_cpu_code(dso);
    if (dso->launches && !dso->launches->current)
        kl_dso_watch_launches(dso);
    if (is_new && dso->is_shared)
        share(dso, handle);
    dso->code_owner.is_loaded = true;
    atomic_store(&dso->handle, handle);
    return NULL;
}

kl_error *kl_dso_load(kl_dso *dso) {
    if (atomic_load(&dso->handle))
        return NULL;
    kl_error *err = dso->earlier ? kl_dso_load(dso->earlier) : NULL;
    pthread_mutex_lock(&dso->lock);
    if (!err && !atomic_load(&dso->handle))
        err = load(dso);
    pthread_mutex_unlock(&dso->lock);
    return err;
}

void kl_dso_unload_all(kl_dso *latest, bool has_given_address) {
    bool is_reachable = has_given_address;
    for (const kl_dso *e = latest; e; e = e->earlier)
        is_reachable |= e->table.is_resident || e->is_used_by_module ||
                        (e->launches && (e->launches->has_launched || e->launches->fatbin));
    for (kl_dso *e = latest; e && !is_reachable; e = e->earlier)
        if (atomic_load(&e->handle) && !e->is_shared)
            dlclose(atomic_load(&e->handle));
}

kl_error *kl_dso_prepare(kl_library *library, kl_dso *dso) {
    if (atomic_load(&dso->is_ready))
        return NULL;
    kl_error *err = kl_dso_load(dso);
    kl_elf_symbols symbols = kl_elf_symbol_table(&dso->elf, SHT_SYMTAB);
    for (size_t i = 0; !err && dso->earlier && i < symbols.count; i++) {
        Elf64_Sym symbol;
        uintptr_t offset;
        kl_dso *used = find_exporter(dso, kl_elf_symbol_at(&symbols, i, &symbol), &offset);
        err = used ? kl_dso_prepare(library, used) : NULL;
    }
    if (!err && dso->imports_variables)
        err = kl_dso_share_variables(library->module, dso);
    atomic_store(&dso->is_ready, !err);
    return err;
}

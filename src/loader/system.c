#include "loader/system.h"

#include "base/process.h"
#include "base/text.h"

#include <gnu/libc-version.h>
#include <stdlib.h>

/* The default folders, the hwcaps folders, $LIB and $PLATFORM differ by distribution, release and
 * processor, so we ask the loader. With LD_DEBUG=libs it prints each search path as
 *     search path=DIR/SUB:DIR/SUB:DIR<tab><tab>(WHERE IT CAME FROM)
 * The probe gives it a folder that cannot exist and a name to look for. --list runs no code. */
#define PROBE_DIR "/dev/null/"
#define PROBE_MARK "/=/"

static void read_search_path(const char *log, const char *label, kl_strings *out) {
    const char *end = strstr(log, label), *start = end;
    while (start && start > log && start[-1] != '\n')
        start--;
    start = start ? strstr(start, "path=") : NULL;
    if (!start || start > end)
        return;
    start += strlen("path=");
    char *list = kl_strndup(start, strcspn(start, "\t\n"));
    if (list)
        kl_strings_split(out, list, ':');
    kl_free(list);
}

static void read_probe(kl_system *system, const char *log) {
    kl_strings tried = {0}, defaults = {0};
    read_search_path(log, "(LD_LIBRARY_PATH)", &tried);
    const char *plain = tried.count ? tried.items[tried.count - 1] : "";
    const char *mark = strstr(plain, PROBE_MARK);
    if (mark && kl_starts_with(plain, PROBE_DIR)) {
        const char *lib = plain + strlen(PROBE_DIR);
        system->lib = kl_arena_copy(&system->arena, lib, mark > lib ? (size_t)(mark - lib) : 0);
        system->platform = kl_arena_strdup(&system->arena, mark + strlen(PROBE_MARK));
        for (size_t i = 0; i + 1 < tried.count; i++)
            if (strlen(tried.items[i]) > strlen(plain))
                kl_strings_add(&system->subdirs, tried.items[i] + strlen(plain) + 1);
        read_search_path(log, "(system search path)", &defaults);
        for (size_t i = tried.count - 1; i < defaults.count; i += tried.count)
            kl_strings_add(&system->default_dirs, defaults.items[i]);
    }
    kl_strings_free(&tried);
    kl_strings_free(&defaults);
}

static void ask_loader(kl_system *system) {
    char *self = kl_path_real("/proc/self/exe");
    const kl_library_file *program = self ? kl_system_file(system, self) : NULL;
    system->loader = program ? program->dynamic.interpreter : NULL;
    if (system->loader) {
        const char *argv[] = {system->loader, "--inhibit-cache", "--list", self, NULL};
        const char *path = "LD_LIBRARY_PATH=" PROBE_DIR "$LIB" PROBE_MARK "$PLATFORM";
        const char *env[] = {"LD_DEBUG=libs",
                             "LD_PRELOAD=kernlink-probe",
                             "LD_DEBUG_OUTPUT",
                             "LD_AUDIT",
                             path,
                             NULL};
        kl_process_result result;
        kl_error_free(kl_process_run(argv, env, &result));
        read_probe(system, kl_buf_text(&result.err));
        kl_process_result_free(&result);
    }
    kl_free(self);
    if (!system->default_dirs.count)
        kl_strings_split(&system->default_dirs, "/lib64:/usr/lib64:/lib:/usr/lib", ':');
}

/* ld.so.cache. Files from before glibc 2.32 start with a table in an older format.
 *   header     "glibc-ld.so.cache1.1", u32 entries, u32, u32, u32 offset of the extensions, 3 x u32
 *   entry      u32 flags, u32 name, u32 path, u32, u64 hwcaps
 * Names and paths are offsets from the header. The low byte of the flags is 3 for glibc, and the
 * next gives the architecture. An entry with hwcaps lies in the folder of that name. */
enum { CACHE_HEADER = 48, CACHE_FLAGS = KL_HOST_MACHINE == EM_X86_64 ? 0x0303 : 0x0a03 };

static kl_reader skip_old_cache(kl_reader file) {
    static const char magic[] = "ld.so-1.7.0";
    kl_reader old = file;
    const char *start = kl_read_bytes(&old, sizeof magic);
    if (!start || memcmp(start, magic, sizeof magic - 1) != 0)
        return file;
    uint64_t offset = (16 + 12 * kl_read_uint(&old, 4) + 7) & ~(uint64_t)7;
    return kl_reader_slice(&file, offset, file.size - offset);
}

/* The place of the entry's hwcaps folder among those that this processor supports. */
static bool rank_entry(const kl_system *system, const char *path, size_t *rank) {
    size_t dir_length = (size_t)(kl_path_base(path) - path);
    for (*rank = 0; *rank < system->subdirs.count; ++*rank) {
        const char *subdir = system->subdirs.items[*rank];
        size_t length = strlen(subdir);
        if (dir_length > length + 1 && path[dir_length - length - 2] == '/' &&
            strncmp(path + dir_length - length - 1, subdir, length) == 0)
            return true;
    }
    return false;
}

void kl_system_read_cache(kl_system *system, const char *path) {
    static const char magic[] = "glibc-ld.so.cache1.1";
    kl_file_unmap(&system->cache_bytes);
    system->cache_count = 0;
    kl_error_free(kl_file_map(path, &system->cache_bytes));
    kl_reader file =
        skip_old_cache(kl_reader_over(system->cache_bytes.data, system->cache_bytes.size));
    kl_reader header = file;
    const char *start = kl_read_bytes(&header, sizeof magic - 1);
    if (!start || memcmp(start, magic, sizeof magic - 1) != 0)
        return;
    uint64_t count = kl_read_uint(&header, 4);
    kl_reader entries = kl_reader_slice(&file, CACHE_HEADER, count * 24);
    system->cache =
        entries.failed ? NULL : kl_arena_alloc(&system->arena, count, sizeof(kl_cache_entry));
    while (system->cache && kl_reader_left(&entries)) {
        uint64_t flags = kl_read_uint(&entries, 4);
        kl_cache_entry entry = {.rank = system->subdirs.count};
        entry.name = kl_reader_string_at(&file, kl_read_uint(&entries, 4));
        entry.path = kl_reader_string_at(&file, kl_read_uint(&entries, 4));
        kl_read_bytes(&entries, 4);
        uint64_t hwcaps = kl_read_uint(&entries, 8);
        if (flags == CACHE_FLAGS && entry.name && entry.path &&
            (!hwcaps || rank_entry(system, entry.path, &entry.rank)))
            system->cache[system->cache_count++] = entry;
    }
}

static void add_preloads(kl_system *system, const char *list, const char *separators) {
    while (list && *(list += strspn(list, separators))) {
        size_t length = strcspn(list, separators);
        kl_strings_adopt(&system->preload, kl_strndup(list, length));
        list += length;
    }
}

static uint64_t tunable(const char *assignment, uint64_t otherwise) {
    const char *all = kl_env("GLIBC_TUNABLES"), *found = all ? strstr(all, assignment) : NULL;
    return found ? strtoull(found + strlen(assignment), NULL, 0) & UINT32_MAX : otherwise;
}

kl_error *kl_system_open(kl_system *out) {
    size_t failures = kl_alloc_failures();
    *out = (kl_system){.lib = "lib64", .platform = ""};
    out->library_path = kl_arena_strdup(&out->arena, kl_env("LD_LIBRARY_PATH"));
    /* glibc keeps 288 bytes for each namespace and an optional part: 1,664 bytes by default. */
    out->optional_tls = tunable("glibc.rtld.optional_static_tls=", 512);
    out->spare_tls = 288 * tunable("glibc.rtld.nns=", 4) + out->optional_tls;
    out->refuses_executable_stack =
        strverscmp(gnu_get_libc_version(), "2.41") >= 0 && tunable("glibc.rtld.execstack=", 1) != 2;
    ask_loader(out);
    kl_system_read_cache(out, "/etc/ld.so.cache");

    kl_buf listed = {0};
    kl_error_free(kl_file_read("/etc/ld.so.preload", &listed));
    add_preloads(out, kl_env("LD_PRELOAD"), " :");
    add_preloads(out, listed.data, " :\t\n");
    kl_buf_free(&listed);
    return kl_error_if_alloc_failed(NULL, failures);
}

void kl_system_close(kl_system *system) {
    for (size_t i = 0; i < system->file_count; i++)
        kl_library_file_close(system->files[i]);
    kl_free(system->files);
    kl_file_unmap(&system->cache_bytes);
    kl_strings_free(&system->preload);
    kl_strings_free(&system->default_dirs);
    kl_strings_free(&system->subdirs);
    kl_arena_free(&system->arena);
    *system = (kl_system){0};
}

bool kl_system_takes_as_absent(const kl_system *system, const struct stat *info) {
    struct stat absent;
    return system->absent && stat(system->absent, &absent) == 0 && absent.st_ino == info->st_ino &&
           absent.st_dev == info->st_dev;
}

const kl_library_file *kl_system_file(kl_system *system, const char *path) {
    struct stat info;
    if (stat(path, &info) != 0 || kl_system_takes_as_absent(system, &info))
        return NULL;
    const uint64_t identity[] = {info.st_dev, info.st_ino};
    void **known = kl_map_slot(&system->by_inode, &system->arena, identity, sizeof identity);
    if (!known || *known)
        return known ? *known : NULL;
    kl_library_file *file = kl_library_file_open(path, &info);
    if (file && KL_APPEND(system->files, system->file_count, file))
        return *known = file;
    kl_library_file_close(file);
    return NULL;
}

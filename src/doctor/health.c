/* The health of an installed package, with no failure to go by. Packages ship optional modules
 * whose libraries may be absent, so such a module counts only if none of the package's loads. */
#include "base/text.h"
#include "doctor/known.h"
#include "doctor/remedy.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const kl_package *kl_package_of_module(kl_doctor *doctor, const char *module) {
    const kl_interpreter *python = &doctor->python;
    kl_strings endings = {0};
    kl_strings_split(&endings, "/__init__.py .py", ' ');
    kl_strings_add_all(&endings, kl_strings_argv(&python->suffixes));
    const kl_package *found = NULL;
    char *stem = kl_arena_strdup(doctor->arena, kl_arena_replace(doctor->arena, module, ".", "/"));
    for (char *end = stem ? strchr(stem, '\0') : NULL; end && !found; end = strrchr(stem, '/')) {
        *end = '\0';
        for (size_t i = 0; i < python->sites.count * endings.count && !found; i++) {
            const char *path =
                kl_arena_printf(doctor->arena, "%s/%s%s", python->sites.items[i / endings.count],
                                stem, endings.items[i % endings.count]);
            if (kl_is_file(path) || kl_packages_claims(kl_installed(doctor), path))
                found = kl_packages_owner(kl_installed(doctor), path);
        }
    }
    kl_strings_free(&endings);
    return found;
}

static int compare_depth(const void *a, const void *b) {
    const char *left = *(const char *const *)a, *right = *(const char *const *)b;
    int difference = 0;
    for (const char *c = left; *c; c++)
        difference += *c == '/';
    for (const char *c = right; *c; c++)
        difference -= *c == '/';
    return difference ? difference : strcmp(left, right);
}

/* A package may pick among variants itself, with names such as NAME.VARIANT.TAG.so. */
static bool has_own_tag(kl_doctor *doctor, const char *path) {
    return kl_ends_with(path, doctor->python.suffixes.items[0]);
}

/* The files that this interpreter could import by their names, nearest the top first. */
static kl_strings list_candidates(kl_doctor *doctor, const kl_package *package) {
    kl_strings paths = {0};
    kl_packages_read_files(kl_installed(doctor));
    for (const kl_owned_file *claim = package->files; claim && package->is_python;
         claim = claim->next) {
        const char *suffix = strchr(kl_path_base(claim->path), '.');
        if ((kl_strings_has(&doctor->python.suffixes, suffix) || has_own_tag(doctor, suffix)) &&
            kl_is_file(claim->path))
            kl_strings_add(&paths, claim->path);
    }
    if (paths.count)
        qsort((void *)paths.items, paths.count, sizeof *paths.items, compare_depth);
    return paths;
}

static bool is_module(kl_doctor *doctor, const char *path) {
    const kl_library_file *file = kl_system_file(&doctor->system, path);
    for (size_t i = 0; file && i < file->dynamic.needed_count; i++)
        if (kl_is_torch_library(file->dynamic.needed[i].name))
            return true;
    return file && (has_own_tag(doctor, path) || kl_is_python_module(path, &file->dynamic));
}

/* A package's modules are built together, so a few of them tell. */
const char *kl_find_numpy_1_module(kl_doctor *doctor, const kl_package *package) {
    enum { MOST_READ = 24 };
    kl_strings paths = list_candidates(doctor, package);
    const char *found = NULL;
    for (size_t i = 0; i < paths.count && i < MOST_READ && !found; i++) {
        const kl_library_file *file = kl_system_file(&doctor->system, paths.items[i]);
        if (file && file->state == KL_FILE_SHARED &&
            kl_is_python_module(paths.items[i], &file->dynamic) &&
            kl_is_for_numpy_1(doctor, paths.items[i], &file->dynamic))
            found = kl_arena_printf(doctor->arena, "%s", paths.items[i]);
    }
    kl_strings_free(&paths);
    return found;
}

static bool starts_as_elf(const char *path) {
    char magic[SELFMAG] = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_elf = fd < 0 || (read(fd, magic, sizeof magic) > 0 && kl_is_elf(magic, sizeof magic));
    if (fd >= 0)
        close(fd);
    return is_elf;
}

/* A library that was replaced by something unusable, or NULL. */
static const char *find_damaged(kl_doctor *doctor, const kl_package *package) {
    for (const kl_owned_file *claim = package->files; claim; claim = claim->next) {
        if (kl_ends_with(claim->path, ".py") || !*claim->hash ||
            kl_owned_file_is_intact(claim, !starts_as_elf(claim->path)))
            continue;
        const kl_library_file *file = kl_system_file(&doctor->system, claim->path);
        if (file && file->state > KL_FILE_PROGRAM)
            return claim->path;
    }
    return NULL;
}

/* The first module, if the package has some and none loads. */
static const char *find_failing(kl_doctor *doctor, const kl_package *package) {
    kl_strings paths = list_candidates(doctor, package);
    const char *found = NULL;
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = kl_arena_printf(doctor->arena, "%s", paths.items[i]);
        if (!is_module(doctor, path))
            continue;
        if (kl_try_loading(doctor, path) == KL_WOULD_LOAD) {
            found = NULL;
            break;
        }
        if (!found || (!has_own_tag(doctor, found) && has_own_tag(doctor, path)))
            found = path;
    }
    kl_strings_free(&paths);
    return found;
}

/* Returns whether the module asks for a symbol version that none before it has, and notes those. */
static bool has_new_version(kl_doctor *doctor, const kl_package *package, const char *path,
                            bool note) {
    const kl_dynamic *dynamic = &kl_system_file(&doctor->system, path)->dynamic;
    bool is_new = false;
    for (size_t i = 0; i < dynamic->version_count; i++) {
        const char *name = dynamic->versions[i].file ? dynamic->versions[i].name : NULL;
        char key[64];
        if (!name || !kl_starts_with_any(name, "GLIBC CXXABI_ GCC_ GOMP_"))
            continue;
        snprintf(key, sizeof key, "%d%s", package->installer,
                 name); /* conda has its own runtimes */
        void **seen = kl_map_slot(&doctor->versions_met, doctor->arena, key, strlen(key));
        is_new |= seen && !*seen;
        if (seen && note)
            *seen = doctor;
    }
    return is_new;
}

/* A module that fails while others load. That is no accident if the C or C++ runtime is too old for
 * it, or if the package lacks one that it requires. */
static const char *find_crippled(kl_doctor *doctor, const kl_package *package) {
    kl_strings paths = list_candidates(doctor, package);
    const kl_requirement *unmet = package->carrier ? kl_find_unmet(package->carrier) : NULL;
    const char *found = NULL;
    for (size_t i = 0; i < paths.count && !found; i++) {
        const char *path = kl_arena_printf(doctor->arena, "%s", paths.items[i]);
        if (!is_module(doctor, path) || (!unmet && !has_new_version(doctor, package, path, false)))
            continue;
        kl_outlook outlook = kl_try_loading(doctor, path);
        if (outlook == KL_LACKS_VERSION || (unmet && outlook != KL_WOULD_LOAD))
            found = path;
        else
            has_new_version(doctor, package, path, true);
    }
    kl_strings_free(&paths);
    return found;
}

static bool check_native_code(kl_doctor *doctor, kl_report *report, const kl_package *package) {
    const char *path = find_damaged(doctor, package);
    if (!path && kl_find_numpy_2(doctor))
        path = kl_find_numpy_1_module(doctor, package);
    if (!path && !(path = find_failing(doctor, package)) &&
        !(path = find_crippled(doctor, package)))
        return false;
    kl_report *part = kl_report_new(path);
    if (!part)
        return false;
    kl_examine(doctor, path, false, part);
    kl_report_settle(part);
    const kl_finding *first = part->finding_count ? part->findings[0] : NULL;
    /* In any other case the package's own code may well load what the file lacks. */
    bool fails = first && first->is_error &&
                 (first->commands.count || first->library || first->package ||
                  first->cause == KL_CAUSE_SYMBOL_VERSION_MISSING ||
                  first->cause == KL_CAUSE_LIBRARY_SHADOWED);
    if (fails) {
        kl_finding *finding = kl_report_copy(report, first);
        finding->is_error = first->cause != KL_CAUSE_DRIVER_MISSING;
        if (!first->package) {
            finding->package = kl_arena_strdup(&report->arena, package->name);
            kl_summary(finding, "%s: %s", kl_package_title(doctor->arena, package), first->summary);
        }
    }
    kl_report_free(part);
    return fails;
}

void kl_check_package(kl_doctor *doctor, kl_report *report, const kl_package *package) {
    if (kl_check_wheel(doctor, report, NULL, package))
        return;
    kl_finding *finding = kl_check_files(doctor, report, package);
    if ((finding && finding->is_error) || check_native_code(doctor, report, package) || finding)
        return;
    const kl_requirement *unmet = kl_find_unmet(package);
    finding = kl_check_overlap(doctor, report, package, false);
    if (!finding && unmet)
        finding = kl_explain_unmet(doctor, report, NULL, package, unmet);
    if (finding) {
        finding->is_error = false;
        finding->is_aside = true;
    }
}

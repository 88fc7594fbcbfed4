/* Finds the file or package that `import NAME` means, without importing anything. */
#include "base/text.h"
#include "doctor/doctor.h"

enum { PACKAGE_DEPTH = 16, PACKAGE_BUDGET = 50000, MOST_WARNED_OF = 8 };

/* A build for another interpreter is the usual reason why a native module is not found. */
static const char *find_other_build(kl_doctor *doctor, const kl_strings *dirs, const char *name) {
    const char *start = kl_arena_printf(doctor->arena, "%s.", name), *found = NULL;
    kl_strings paths = {0};
    for (size_t i = 0; i < dirs->count; i++)
        kl_walk_libraries(dirs->items[i], 0, 1, &paths);
    for (size_t i = 0; i < paths.count && !found; i++)
        if (kl_starts_with(kl_path_base(paths.items[i]), start) &&
            kl_ends_with(paths.items[i], ".so"))
            found = kl_arena_printf(doctor->arena, "%s", paths.items[i]);
    kl_strings_free(&paths);
    return found;
}

static void examine_file(kl_doctor *doctor, const char *path, bool by_import, kl_report *report) {
    if (doctor->only_warns && kl_try_loading(doctor, path) != KL_WOULD_LOAD)
        return;
    kl_report *part = kl_report_new(path);
    if (part) {
        kl_examine(doctor, path, by_import, part);
        kl_report_merge(report, part);
    }
    kl_report_free(part);
}

/* Builds for other interpreters are passed over if the package has any for this one. */
static void examine_package(kl_doctor *doctor, const char *dir, kl_report *report) {
    kl_strings paths = {0}, modules[2] = {{0}};
    kl_walk_libraries(dir, PACKAGE_DEPTH, PACKAGE_BUDGET, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i], *suffix = strchr(kl_path_base(path), '.');
        const kl_library_file *file = kl_system_file(&doctor->system, path);
        if (file && kl_is_python_module(path, &file->dynamic))
            kl_strings_add(&modules[!kl_strings_has(&doctor->python.suffixes, suffix)], path);
    }
    const kl_strings *chosen = modules[0].count   ? &modules[0]
                               : modules[1].count ? &modules[1]
                                                  : &paths;
    for (size_t i = 0; i < chosen->count && !(doctor->only_warns && i == MOST_WARNED_OF); i++)
        examine_file(doctor, chosen->items[i], false, report);
    kl_strings_free(&paths);
    kl_strings_free(&modules[0]);
    kl_strings_free(&modules[1]);
}

static void explain_not_found(kl_doctor *doctor, const char *module, const char *part,
                              const kl_strings *dirs, kl_report *report) {
    const char *other = find_other_build(doctor, dirs, part);
    if (other) {
        report->path = kl_arena_strdup(&report->arena, other);
        examine_file(doctor, other, true, report);
    }
    if (!kl_report_ok(report))
        return;
    report->verdict = KL_NO_FILE;
    kl_finding *finding = kl_report_add(report, KL_CAUSE_MODULE_MISSING);
    kl_summary(finding, "%s finds no module named %s.", doctor->python.command, module);
    for (size_t i = 0; i < dirs->count; i++)
        kl_evidence(finding, "No %s in %s", part, dirs->items[i]);
    kl_fix(finding, "Install or build it for this interpreter, or name another with --python. A "
                    "source folder may hide the installed package, which has the built files.");
}

static void examine_match(kl_doctor *doctor, const kl_import *match, kl_report *report) {
    report->path = kl_arena_strdup(&report->arena, match->path);
    if (match->kind == KL_IMPORT_EXTENSION)
        examine_file(doctor, match->path, true, report);
    else if (match->kind != KL_IMPORT_SOURCE)
        examine_package(doctor, match->path, report);
}

static void follow(kl_doctor *doctor, const char *module, const kl_strings *parts,
                   kl_report *report) {
    kl_strings dirs = {0};
    kl_strings_add_once(
        &dirs, kl_arena_take(doctor->arena, kl_path_absolute("."))); /* as for python -c or -m */
    for (size_t i = 0; i < doctor->python.path.count; i++)
        kl_strings_add_once(&dirs, doctor->python.path.items[i]);
    for (size_t i = 0; i < parts->count; i++) {
        kl_imports matches =
            kl_interpreter_find(&doctor->python, doctor->arena, &dirs, parts->items[i]);
        kl_warn_of_rivals(doctor, report, parts->items[i], &matches);
        if (!matches.count) {
            explain_not_found(doctor, module, parts->items[i], &dirs, report);
            break;
        }
        kl_strings_free(&dirs);
        for (size_t j = 0; j < matches.count; j++)
            if (matches.items[j].kind == KL_IMPORT_NAMESPACE ||
                (!j && matches.items[j].kind == KL_IMPORT_PACKAGE))
                kl_strings_add(&dirs, matches.items[j].path);
        if (i + 1 == parts->count)
            examine_match(doctor, &matches.items[0], report);
        kl_free(matches.items);
    }
    kl_strings_free(&dirs);
}

kl_error *kl_check_module_name(kl_doctor *doctor, const char *module) {
    if (!doctor->python.command)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot look for the module %s: %s\n  fix: name an interpreter", module,
                            doctor->no_python);
    if (!*module || *module == '.' || kl_ends_with(module, ".") || strstr(module, "..") ||
        strchr(module, '/'))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "expected the name of a module, such as package.module, found '%s'",
                            module);
    return NULL;
}

kl_error *kl_follow_import(kl_doctor *doctor, const char *module, kl_report *report) {
    kl_error *err = kl_check_module_name(doctor, module);
    if (err || kl_strings_has(&doctor->python.builtins, module))
        return err;
    kl_strings parts = {0};
    kl_strings_split(&parts, module, '.');
    follow(doctor, module, &parts, report);
    kl_strings_free(&parts);
    return NULL;
}

void kl_warn_of_import(kl_doctor *doctor, const char *module, kl_report *report) {
    kl_report *part = kl_report_new(NULL);
    if (!part)
        return;
    doctor->imports_torch = kl_is_one_of(module, strcspn(module, "."), "torch");
    doctor->only_warns = true;
    kl_error_free(kl_follow_import(doctor, module, part));
    doctor->only_warns = false;
    kl_report_drop_errors(part);
    part->verdict = KL_NO_FILE;
    kl_report_merge(report, part);
    kl_report_free(part);
}

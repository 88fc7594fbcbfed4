#include "doctor/doctor.h"

#include "base/file.h"
#include "base/limits.h"
#include "base/process.h"
#include "base/text.h"

enum { IMPORT_SECONDS = 60, MOST_SECONDS = 86400 };

static kl_error *open_python(kl_doctor *doctor, const char *chosen) {
    char *found = chosen ? NULL : kl_program_find("python3");
    kl_error *err = kl_interpreter_open(chosen  ? chosen
                                        : found ? found
                                                : "python",
                                        &doctor->python);
    bool absent = !found && kl_error_code(err) == KL_ERROR_NOT_FOUND;
    kl_free(found);
    if (!err || kl_error_code(err) == KL_ERROR_NO_MEMORY)
        return err;
    doctor->no_python =
        kl_arena_printf(doctor->arena, "%s",
                        absent && !chosen ? "there is no python3 on PATH" : kl_error_message(err));
    kl_error_free(err);
    return chosen ? kl_error_new(KL_ERROR_ARGUMENT, "%s\n  fix: name a Python 3 interpreter",
                                 doctor->no_python)
                  : NULL;
}

static kl_error *open_doctor(const kl_doctor_opts *opts, kl_doctor *doctor) {
    doctor->arena = &doctor->system.arena;
    kl_error *err = kl_system_open(&doctor->system);
    if (!err)
        err = open_python(doctor, opts->python);
    for (const char *const *name = opts->after; !err && name && *name; name++) {
        kl_strings_add_once(&doctor->after, *name);
        if (!**name || strchr(*name, '/') || !kl_package_dir(doctor, *name))
            err = kl_error_new(
                KL_ERROR_ARGUMENT,
                "cannot assume that '%s' is imported: %s has no such package\n"
                "  fix: give the name that follows import, or name another interpreter",
                *name, doctor->python.command ? doctor->python.command : "this machine");
    }
    return err;
}

static void close_doctor(kl_doctor *doctor) {
    kl_packages_close(&doctor->packages);
    kl_interpreter_close(&doctor->python);
    kl_strings_free(&doctor->after);
    kl_strings_free(&doctor->shipped);
    kl_free(doctor->served);
    kl_system_close(&doctor->system);
}

static bool is_wheel(const char *path) {
    return kl_ends_with(path, ".whl") && kl_is_file(path);
}

static kl_error *examine_paths(kl_doctor *doctor, const char *const *paths, kl_report *report) {
    if (!paths[1])
        report->path = kl_arena_strdup(&report->arena, *paths);
    report->is_group = paths[1] || kl_is_dir(*paths) || is_wheel(*paths);
    kl_error *err = NULL;
    for (; *paths && !err; paths++) {
        kl_report *member = report;
        if (kl_is_dir(*paths))
            kl_examine_folder(doctor, *paths, report);
        else if (is_wheel(*paths))
            err = kl_examine_wheel(doctor, *paths, report);
        else if (!report->is_group || (member = kl_report_add_member(report, *paths)))
            kl_examine(doctor, *paths, false, member);
    }
    return err;
}

static kl_error *examine(kl_doctor *doctor, const kl_doctor_opts *opts, kl_report *report) {
    if (opts->paths && *opts->paths)
        return examine_paths(doctor, opts->paths, report);
    if (opts->module)
        return kl_try_import(doctor, opts->module,
                             opts->timeout > 0 ? opts->timeout : IMPORT_SECONDS, report);
    if (opts->error)
        return kl_examine_message(doctor, opts->error, report);
    kl_survey_environment(doctor, report);
    return NULL;
}

static kl_error *check_opts(const kl_doctor_opts *opts) {
    if ((opts->paths && *opts->paths) + !!opts->module + !!opts->error > 1)
        return kl_error_new(
            KL_ERROR_ARGUMENT,
            "the doctor takes files, a module or an error message, but only one of those");
    if (!(opts->timeout >= 0 && opts->timeout <= MOST_SECONDS))
        return kl_error_new(KL_ERROR_ARGUMENT, "expected a timeout of at most %d seconds, found %g",
                            MOST_SECONDS, opts->timeout);
    for (const char *const *path = opts->paths; path && *path; path++)
        if (!**path)
            return kl_error_new(KL_ERROR_ARGUMENT,
                                "expected the path of a file, found an empty string");
    return NULL;
}

/* Closes the doctor, and takes over the error and the report. */
static kl_error *finish(kl_doctor *doctor, kl_error *err, kl_report *report, kl_report **out) {
    if (!err && doctor->system.too_deep)
        err = kl_error_new(KL_ERROR_FORMAT,
                           "cannot follow the dependencies of %s: it ends a chain of over %d "
                           "libraries, which is the limit\n"
                           "  fix: examine a library further down the chain",
                           doctor->system.too_deep, KL_MAX_DEPENDENCY_DEPTH);
    if (!err && kl_alloc_failures() == doctor->failures) {
        kl_report_settle(report);
        kl_report_render(report);
    }
    err = kl_error_if_alloc_failed(err, doctor->failures);
    close_doctor(doctor);
    if (err)
        kl_report_free(report);
    else
        *out = report;
    return err;
}

kl_error *kl_doctor_run(const kl_doctor_opts *given, kl_report **out) {
    if (!out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_doctor_run needs a place for the report");
    kl_doctor_opts opts;
    kl_error *err = kl_opts_copy(given, "kl_doctor_opts", sizeof opts, &opts);
    if (err || (err = check_opts(&opts)))
        return err;
    kl_report *report = kl_report_new(NULL);
    if (!report)
        return kl_error_no_memory();
    kl_doctor doctor = {.failures = kl_alloc_failures()};
    err = open_doctor(&opts, &doctor);
    if (!err)
        err = examine(&doctor, &opts, report);
    return finish(&doctor, err, report, out);
}

kl_error *kl_doctor_check_built(const char *path, const char *destination, kl_report **out) {
    kl_doctor doctor = {.no_python = "the library is not for Python alone",
                        .failures = kl_alloc_failures()};
    kl_report *report = kl_report_new(path);
    if (!report)
        return kl_error_no_memory();
    doctor.arena = &doctor.system.arena;
    kl_error *err = kl_system_open(&doctor.system);
    doctor.built_for = kl_arena_take(doctor.arena, kl_path_dir(destination));
    doctor.system.absent = destination;
    doctor.system.library_path = NULL;
    kl_strings_free(&doctor.system.preload);
    if (!err)
        kl_examine(&doctor, path, false, report);
    return finish(&doctor, err, report, out);
}

#include "doctor/exam.h"

#include "doctor/known.h"
#include "doctor/remedy.h"

#include <inttypes.h>
#include <unistd.h>

enum { MOST_ASSUMPTIONS = 8 };

/* The reserve is shared, so a fix must make room for every library that did not fit. */
static void advise_tls(kl_exam *exam, kl_finding *finding, const kl_object *user) {
    enum { PADDING = 64 };
    kl_strings paths = {0};
    uint64_t wanted = exam->doctor->system.optional_tls;
    bool can_tune = true;
    for (size_t i = 0; i < exam->load.fault_count; i++) {
        const kl_object *owner = exam->load.faults[i].other;
        if (exam->load.faults[i].kind != KL_FAULT_TLS)
            continue;
        kl_strings_add(&paths, owner->place.path);
        wanted += owner->dynamic->tls_size + PADDING;
        can_tune &= owner->dynamic->tls_align <= PADDING;
    }
    kl_fix(finding,
           "Rebuild %s without -ftls-model=initial-exec or that tls_model attribute. Or load %s "
           "when the program starts:",
           kl_object_name(user),
           paths.count > 1 ? "all the libraries that do not fit" : "the library");
    kl_advise_preload(finding, &paths);
    kl_strings_free(&paths);
    if (can_tune) {
        kl_fix(finding, "Or enlarge the reserve (glibc 2.32 and later):");
        kl_paste(finding, "export GLIBC_TUNABLES=glibc.rtld.optional_static_tls=%" PRIu64, wanted);
    }
}

static void explain_tls(kl_exam *exam, const kl_loader_fault *fault) {
    const kl_object *owner = fault->other;
    const char *name = kl_object_name(owner);
    kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_STATIC_TLS_EXHAUSTED);
    kl_summary(finding,
               "%s needs %" PRIu64
               " bytes of static thread-local storage (TLS), and a library that "
               "is opened after start-up cannot have them.",
               name, owner->dynamic->tls_size);
    kl_exam_chain(exam, finding, fault->object, owner);
    kl_evidence(finding, "%s reaches %s TLS variables by the initial-exec model.",
                kl_object_name(fault->object),
                fault->object == owner ? "its" : kl_arena_printf(exam->arena, "%s's", name));
    if (owner->dynamic->tls_size <= fault->room)
        kl_evidence(finding,
                    "They ask for an alignment of %" PRIu64 ", which the reserve cannot give.",
                    owner->dynamic->tls_align);
    else
        kl_evidence(finding, "%" PRIu64 " bytes of the loader's reserve are left at that point.",
                    fault->room);
    for (size_t i = 0; i < exam->load.object_count; i++) {
        const kl_object *other = exam->load.objects[i];
        if (other != owner && other->has_static_tls && !other->at_start)
            kl_evidence(finding, "%s also asks for %" PRIu64 " bytes.", kl_object_name(other),
                        other->dynamic->tls_size);
    }
    advise_tls(exam, finding, fault->object);
}

static void explain_stacks(kl_exam *exam) {
    const kl_loader *load = &exam->load;
    for (size_t i = 0; i < load->object_count; i++) {
        const kl_object *object = load->objects[i];
        if (!object->dynamic->executable_stack)
            continue;
        if (object->at_start) /* the stack is executable already */
            return;
        if (!exam->doctor->system.refuses_executable_stack) {
            kl_report_note(exam->report,
                           "%s asks for an executable stack, which glibc 2.41 and later refuse. "
                           "Link it with -z noexecstack.",
                           kl_object_name(object));
            continue;
        }
        kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_EXECUTABLE_STACK);
        kl_summary(finding, "%s asks for an executable stack, which glibc 2.41 and later refuse.",
                   kl_object_name(object));
        kl_exam_chain(exam, finding, object, NULL);
        kl_evidence(finding, "The GNU_STACK header of %s is missing, or has the flag E.",
                    object->place.path);
        kl_advise_executable_stack(finding, object->place.path);
    }
}

static void explain_absence(kl_exam *exam) {
    kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_LIBRARY_NOT_FOUND);
    char target[1024];
    ssize_t length = readlink(exam->path, target, sizeof target);
    if (length > 0) {
        exam->report->verdict = KL_FAILS;
        kl_summary(finding, "%s is a link to %.*s, which does not exist.", kl_path_base(exam->path),
                   (int)length, target);
        kl_fix(finding, "Restore that file, or reinstall the package that owns the link.");
    } else {
        exam->report->title = kl_arena_printf(&exam->report->arena, "%s", exam->path);
        kl_summary(finding, "There is no file %s.", exam->path);
        kl_fix(finding, "Check the path. To examine a Python module by its name, use --import.");
    }
}

/* These really loaded, whatever the model makes of them. */
static void repeat_earlier(kl_exam *exam) {
    kl_loader *load = &exam->load;
    for (size_t i = 0; i < exam->doctor->earlier_count; i++) {
        const kl_opening *opening = &exam->doctor->earlier[i];
        if (opening->error)
            continue;
        kl_trail trail = kl_loader_search(load, NULL, opening->name, false);
        if (trail.count)
            kl_loader_open(load, trail.places[trail.count - 1].path, opening->is_global);
        kl_free(trail.places);
    }
    load->fault_count = 0;
}

static void load_after_packages(kl_exam *exam) {
    kl_doctor *doctor = exam->doctor;
    kl_strings *assumes = &exam->report->assumes;
    kl_strings_add_all(assumes, kl_strings_argv(&doctor->after));
    for (size_t round = 0;; round++) {
        kl_loader_start(&doctor->system, doctor->python.program, false, &exam->load);
        repeat_earlier(exam);
        for (size_t i = 0; i < assumes->count; i++)
            kl_package_import(exam, assumes->items[i]);
        exam->target = kl_loader_open(&exam->load, exam->path, false);
        const char *package = round < MOST_ASSUMPTIONS ? kl_package_wanted(exam) : NULL;
        if (!package)
            return;
        kl_strings_add(assumes, package);
        kl_report_drop_errors(exam->report);
        kl_loader_free(&exam->load);
    }
}

static void explain_load(kl_exam *exam) {
    kl_explain_libraries(exam);
    kl_explain_versions(exam);
    kl_explain_symbols(exam);
    for (size_t i = 0; i < exam->load.fault_count; i++)
        if (exam->load.faults[i].kind == KL_FAULT_TLS) {
            explain_tls(exam, &exam->load.faults[i]);
            break; /* it covers the rest */
        }
    explain_stacks(exam);
    if (!exam->doctor->built_for)
        kl_warn_of_device_code(exam);
    for (size_t i = 0; i < exam->report->finding_count; i++) {
        kl_strings *chain = &exam->report->findings[i]->chain;
        if (chain->count == 1)
            kl_strings_free(chain);
    }
}

static void record_served(kl_exam *exam) {
    kl_doctor *doctor = exam->doctor;
    for (size_t i = 0; i < exam->load.object_count; i++) {
        const kl_object *object = exam->load.objects[i];
        kl_served served = {object->place.file, exam->path};
        if (object->parent && !object->at_start)
            KL_APPEND(doctor->served, doctor->served_count, served);
    }
}

void kl_examine(kl_doctor *doctor, const char *path, bool by_import, kl_report *report) {
    kl_exam exam = {doctor, doctor->arena, report, .by_import = by_import};
    exam.path = kl_arena_take(exam.arena, kl_path_absolute(path));
    exam.dir =
        doctor->built_for ? doctor->built_for : kl_arena_take(exam.arena, kl_path_dir(exam.path));
    const kl_library_file *file = kl_system_file(&doctor->system, exam.path);
    if (!file) {
        explain_absence(&exam);
        return;
    }
    if (file->state == KL_FILE_PROGRAM && !kl_is_library_name(kl_path_base(path))) {
        kl_report_note(report, "This is a program, so it was judged as if it were started.");
        kl_loader_start(&doctor->system, exam.path, true, &exam.load);
        exam.target = exam.load.program;
    } else if (file->state != KL_FILE_SHARED || (file->dynamic.flags_1 & DF_1_NOOPEN)) {
        kl_explain_file(&exam, exam.path, file);
    } else {
        exam.torch_dir = kl_package_dir(doctor, "torch");
        load_after_packages(&exam);
        if (exam.target) {
            kl_explain_module(&exam);
            kl_describe_packages(&exam);
        }
    }
    if (exam.target)
        explain_load(&exam);
    if (!doctor->built_for)
        kl_blame_all(doctor, report, exam.path, kl_loader_find(&exam.load, "libc10.so"));
    report->verdict = kl_report_ok(report) ? KL_LOADS : KL_FAILS;
    if (exam.target && report->verdict == KL_LOADS)
        record_served(&exam);
    kl_loader_free(&exam.load);
}

kl_outlook kl_try_loading(kl_doctor *doctor, const char *path) {
    kl_exam exam = {doctor, doctor->arena, kl_report_new(NULL), path,
                    .torch_dir = kl_package_dir(doctor, "torch")};
    if (exam.report)
        load_after_packages(&exam);
    bool loads = exam.target && !exam.load.fault_count;
    for (size_t i = 0; doctor->system.refuses_executable_stack && i < exam.load.object_count; i++)
        loads &= exam.load.objects[i]->at_start || !exam.load.objects[i]->dynamic->executable_stack;
    bool lacks_only_versions = exam.load.fault_count;
    for (size_t i = 0; i < exam.load.fault_count; i++)
        lacks_only_versions &= exam.load.faults[i].kind == KL_FAULT_VERSION;
    kl_loader_free(&exam.load);
    kl_report_free(exam.report);
    return loads ? KL_WOULD_LOAD : lacks_only_versions ? KL_LACKS_VERSION : KL_WOULD_FAIL;
}

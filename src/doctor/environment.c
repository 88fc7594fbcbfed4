/* The report on a whole environment: each installed package, then the machine. */
#include "base/text.h"
#include "doctor/doctor.h"
#include "doctor/installer.h"
#include "doctor/remedy.h"

/* Those that most reports turn on, and those with a finding. torch has a line of its own. */
static void note_versions(kl_doctor *doctor, kl_report *report) {
    static const char *const installers[] = {"pip", "uv", "conda", "apt"};
    static const char popular[] = "numpy scipy torchvision torchaudio triton jax jaxlib tensorflow "
                                  "numba transformers xformers flash-attn onnxruntime "
                                  "onnxruntime-gpu cupy cupy-cuda12x cupy-cuda13x kernlink";
    const kl_packages *set = kl_installed(doctor);
    kl_strings shown = {0};
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) {
        const kl_package *package = set->items[i];
        count += package->is_python && !package->hidden_by;
        if (package->is_python && !package->hidden_by &&
            kl_is_one_of(package->key, strlen(package->key), popular))
            kl_strings_add(&shown, kl_package_title(doctor->arena, package));
    }
    kl_report_note(report, "Python: %s, %s (%s, %zu packages)", doctor->python.version,
                   doctor->python.command, installers[kl_installer_for(doctor, NULL)], count);
    if (shown.count)
        kl_report_note(report, "packages: %s", kl_listing(doctor->arena, &shown, SIZE_MAX));
    kl_strings_free(&shown);
}

void kl_survey_environment(kl_doctor *doctor, kl_report *report) {
    const kl_packages *set = kl_installed(doctor);
    for (size_t i = 0; i < set->count; i++)
        if (!set->items[i]->hidden_by && !set->items[i]->is_carrier)
            kl_check_package(doctor, report, set->items[i]);
    if (doctor->python.command)
        note_versions(doctor, report);
    else
        kl_report_note(report, "Python: %s", doctor->no_python);
    kl_survey_machine(doctor, report);
    kl_report_settle(report);
    size_t errors = 0, doubts = 0;
    for (size_t i = 0; i < report->finding_count; i++) {
        errors += report->findings[i]->is_error;
        doubts += report->findings[i]->package != NULL;
    }
    report->is_brief = true;
    report->title = "kernlink doctor: no package is broken.";
    if (errors || doubts)
        report->title =
            kl_arena_printf(&report->arena, "kernlink doctor: %zu package%s %s broken.",
                            errors ? errors : doubts, (errors ? errors : doubts) > 1 ? "s" : "",
                            !errors      ? "may be"
                            : errors > 1 ? "are"
                                         : "is");
}

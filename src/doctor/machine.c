/* The report on the machine itself: driver, GPUs, toolkits, host compiler, Python, and where they
 * do not fit together. */
#include "base/process.h"
#include "base/text.h"
#include "doctor/doctor.h"
#include "doctor/known.h"
#include "toolkit/toolkit.h"

#include <gnu/libc-version.h>
#include <stdlib.h>

typedef struct survey {
    kl_doctor *doctor;
    kl_report *report;
    kl_arena *arena;
} survey;

/* What the program prints for one argument, or NULL if it fails. */
static const char *output_of(const survey *s, const char *program, const char *argument) {
    const char *argv[] = {program, argument, NULL};
    kl_process_result result;
    kl_error *err = kl_process_run(argv, NULL, &result);
    const char *text =
        err || result.status ? NULL : kl_arena_take(s->arena, kl_buf_take(&result.out));
    kl_error_free(err);
    kl_process_result_free(&result);
    return text;
}

static kl_finding *add_warning(const survey *s, kl_cause cause) {
    kl_finding *finding = kl_report_add(s->report, cause);
    finding->is_error = false;
    return finding;
}

static void describe_driver(const survey *s) {
    kl_doctor *doctor = s->doctor;
    kl_find_gpus(doctor);
    if (doctor->driver_path)
        kl_report_note(s->report, "driver: for CUDA %s, %s",
                       kl_release_text(s->arena, doctor->driver_version), doctor->driver_path);
    else
        kl_report_note(s->report, "driver: none");
    for (size_t i = 0, end; i < doctor->gpu_count; i = end) { /* a line for each run of one kind */
        const kl_seen_gpu *gpu = &doctor->gpus[i];
        for (end = i + 1; end < doctor->gpu_count && doctor->gpus[end].sm == gpu->sm &&
                          kl_equal(doctor->gpus[end].name, gpu->name);)
            end++;
        kl_report_note(s->report, "GPU %zu%s: %s, sm_%u", i,
                       end > i + 1 ? kl_arena_printf(s->arena, " to %zu", end - 1) : "", gpu->name,
                       gpu->sm);
    }
    if (!doctor->no_gpu)
        return;
    kl_report_note(s->report, "GPU: none");
    kl_finding *finding = add_warning(s, KL_CAUSE_DRIVER_MISSING);
    finding->is_aside = true;
    kl_summary(finding, "No GPU can be used: %s.", doctor->no_gpu);
    if (doctor->driver_path && getenv("CUDA_VISIBLE_DEVICES"))
        kl_fix(finding, "Unset CUDA_VISIBLE_DEVICES, or name a GPU in it.");
    else if (strstr(doctor->no_gpu, "is an empty file"))
        kl_advise_empty_driver(finding);
    else
        kl_advise_driver(finding, "libcuda.so.1");
}

/* CUDA 11.1 added sm_86, 11.8 sm_89 and sm_90, 12.8 sm_100 and sm_120, 12.9 sm_103 and sm_121.
 * CUDA 12 dropped what is below sm_50, and CUDA 13 what is below sm_75. */
static bool can_target(unsigned release, unsigned sm) {
    static const unsigned added[][2] = {{121, 12090}, {120, 12080}, {110, 13000},
                                        {103, 12090}, {100, 12080}, {89, 11080},
                                        {86, 11010},  {80, 11000},  {75, 10000}};
    for (size_t i = 0; i < KL_COUNT(added); i++)
        if (sm >= added[i][0])
            return release >= added[i][1];
    return release < (sm >= 50 ? 13000U : 12000U);
}

static void check_release(const survey *s, const char *what, unsigned release, bool compiles) {
    const kl_doctor *doctor = s->doctor;
    const char *has = kl_release_text(s->arena, release);
    const char *serves = kl_release_text(s->arena, doctor->driver_version);
    if (doctor->driver_path && release / 1000 > doctor->driver_version / 1000) {
        kl_finding *finding = add_warning(s, KL_CAUSE_DRIVER_TOO_OLD);
        kl_summary(finding, "%s is for CUDA %s, and the driver serves only up to CUDA %s.", what,
                   has, serves);
        kl_evidence(
            finding,
            "Its code will say: CUDA driver version is insufficient for CUDA runtime version");
        kl_fix(finding, "Upgrade the driver, or install a build for CUDA %u.",
               doctor->driver_version / 1000);
    } else if (compiles && doctor->driver_path && release > doctor->driver_version) {
        kl_finding *finding = add_warning(s, KL_CAUSE_PTX_TOO_NEW);
        kl_summary(finding, "%s makes PTX of CUDA %s, and the driver reads only that of CUDA %s.",
                   what, has, serves);
        kl_evidence(finding, "Cubins are not affected.");
        kl_fix(finding, "Compile for the GPU's own architecture, or upgrade the driver.");
    }
    for (size_t i = 0; compiles && i < doctor->gpu_count; i++) {
        if (can_target(release, doctor->gpus[i].sm))
            continue;
        kl_finding *finding = add_warning(s, KL_CAUSE_NO_CODE_FOR_GPU);
        kl_summary(finding, "%s, of CUDA %s, cannot compile for %s (sm_%u).", what, has,
                   doctor->gpus[i].name, doctor->gpus[i].sm);
        kl_fix(finding, "Install %s CUDA toolkit.",
               doctor->gpus[i].sm < 75 ? "an older" : "a newer");
        break;
    }
}

static void describe_toolkits(const survey *s) {
    kl_toolkit_search search = {0};
    size_t count = 0;
    for (const kl_toolkit *toolkit; (toolkit = kl_toolkit_next(&search)); count++) {
        unsigned release =
            (unsigned)(toolkit->major * 1000 + (toolkit->minor > 0 ? toolkit->minor * 10 : 0));
        kl_report_note(s->report, "toolkit: NVRTC %s (%s%s), %s",
                       toolkit->minor < 0 ? kl_arena_printf(s->arena, "%d", toolkit->major)
                                          : kl_release_text(s->arena, release),
                       toolkit->origin, count ? "" : "; the first choice", toolkit->nvrtc);
        if (!count)
            check_release(s, "NVRTC", release, toolkit->minor >= 0);
    }
    if (!count)
        kl_report_note(s->report, "toolkit: no NVRTC");
    kl_toolkit_search_free(&search);
}

/* nvcc refuses a newer GCC than its crt/host_config.h names in "#if __GNUC__ > N". */
static void check_host_compiler(const survey *s, const char *nvcc, unsigned gcc) {
    static const char mark[] = "#if __GNUC__ > ";
    const char *header = kl_arena_printf(s->arena, "%s/include/crt/host_config.h",
                                         kl_arena_take(s->arena, kl_toolkit_nvcc_root(nvcc)));
    kl_buf text = {0};
    kl_error_free(kl_file_read(header, &text));
    const char *at = strstr(kl_buf_text(&text), mark);
    unsigned newest = at ? kl_parse_release(at + strlen(mark)) / 1000 : 0;
    if (newest && gcc > newest) {
        kl_finding *finding = add_warning(s, KL_CAUSE_HOST_COMPILER_MISMATCH);
        kl_summary(finding, "g++ is version %u, and nvcc accepts only up to %u.", gcc, newest);
        kl_evidence(finding, "%s will say: unsupported GNU version", header);
        kl_fix(finding, "Install a newer toolkit, or install g++ %u and have nvcc use it:", newest);
        kl_paste(finding, "export NVCC_APPEND_FLAGS='-ccbin g++-%u'", newest);
    }
    kl_buf_free(&text);
}

/* Returns the CUDA release of nvcc, or 0. */
static unsigned describe_compilers(const survey *s) {
    char *nvcc = kl_program_find("nvcc"), *host = kl_program_find("g++");
    const char *banner = nvcc ? output_of(s, nvcc, "--version") : NULL;
    const char *at = banner ? strstr(banner, "release ") : NULL;
    unsigned release = at ? kl_parse_release(at + strlen("release ")) : 0;
    const char *version = host ? output_of(s, host, "-dumpversion") : NULL;
    if (release) {
        kl_report_note(s->report, "nvcc: CUDA %s, %s", kl_release_text(s->arena, release), nvcc);
        check_release(s, "nvcc", release, true);
    } else {
        kl_report_note(s->report, "nvcc: %s", nvcc ? "does not run" : "not on PATH");
    }
    if (version)
        kl_report_note(s->report, "host compiler: g++ %.*s, %s", (int)strcspn(version, "\n"),
                       version, host);
    else
        kl_report_note(s->report, "host compiler: no g++ on PATH");
    if (release && version) {
        check_host_compiler(s, nvcc, kl_parse_release(version) / 1000);
    } else if (release) {
        kl_finding *finding = add_warning(s, KL_CAUSE_HOST_COMPILER_MISMATCH);
        kl_summary(finding, "nvcc needs a host C++ compiler, and there is no g++ on PATH.");
        kl_fix(finding, "Install g++.");
    }
    kl_free(nvcc);
    kl_free(host);
    return release;
}

static void describe_python(const survey *s, unsigned nvcc) {
    kl_doctor *doctor = s->doctor;
    if (!doctor->python.command)
        return;
    const char *dir = kl_package_dir(doctor, "torch");
    unsigned release = dir ? kl_describe_torch(doctor, s->report, dir) : 0;
    kl_check_installs(doctor, s->report, "torch");
    if (release)
        check_release(s, "torch", release, false);
    if (release && nvcc && release / 1000 != nvcc / 1000) {
        kl_finding *finding = add_warning(s, KL_CAUSE_TWO_CUDA_RUNTIMES);
        kl_summary(finding, "torch is built for CUDA %s, and nvcc is from CUDA %s.",
                   kl_release_text(s->arena, release), kl_release_text(s->arena, nvcc));
        kl_evidence(finding,
                    "An extension built here would need another CUDA runtime than torch's.");
        kl_fix(finding,
               "Install a CUDA %u toolkit and point CUDA_HOME and PATH at it, or install a "
               "torch for CUDA %u.",
               release / 1000, nvcc / 1000);
    }
}

void kl_survey_machine(kl_doctor *doctor, kl_report *report) {
    survey s = {doctor, report, doctor->arena};
    kl_report_note(report, "system: %s, glibc %s", kl_machine_name(KL_HOST_MACHINE),
                   gnu_get_libc_version());
    describe_driver(&s);
    describe_python(&s, describe_compilers(&s));
    if (doctor->system.library_path)
        kl_report_note(report, "LD_LIBRARY_PATH: %s", doctor->system.library_path);
    if (doctor->system.preload.count)
        kl_report_note(report, "preloaded: %s", kl_listing(s.arena, &doctor->system.preload, 16));
    if (kl_env("PYTHONPATH"))
        kl_report_note(report, "PYTHONPATH: %s", kl_env("PYTHONPATH"));
    describe_toolkits(&s);
}

#include "compile/nvrtc_run.h"

#include "base/file.h"
#include "base/text.h"
#include "base/trace.h"
#include "compile/probe.h"
#include "compile/stand_ins.h"

#include <locale.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Flags that some versions lack. Each is passed until a version refuses it, so probing costs
 * nothing where it exists. None of them changes the code. */
enum { NO_CACHE = 1, LIST_HEADERS = 2, SYNTAX_ONLY = 4 };

static const struct {
    unsigned bit;
    const char *mention; /* what a refusal says */
} optional_flags[] = {
    {NO_CACHE, "no-cache"}, {LIST_HEADERS, "Xcudafe"}, {SYNTAX_ONLY, "fdevice-syntax-only"}};

/* nvcc's flags that NVRTC refuses, and that do not change a kernel that compiles without them. */
static bool is_only_for_nvcc(const char *option) {
    const char *bare = option + strspn(option, "-");
    return (bare[0] == 'O' && kl_is_digit(bare[1]) && !bare[2]) || kl_starts_with(bare, "expt-") ||
           kl_equal(bare, "extended-lambda");
}

static void build_options(const kl_nvrtc_run *run, unsigned flags, const char *listing_path,
                          kl_strings *out) {
    const kl_request *request = run->request;
    kl_strings_addf(out, "--gpu-architecture=%s", request->arch);
    if (flags & NO_CACHE) /* NVRTC's own cache would initialise CUDA */
        kl_strings_add(out, "-no-cache");
    if (flags & LIST_HEADERS) {
        kl_strings_add(out, "-Xcudafe=-H");
        kl_strings_addf(out, "-Xcudafe=--error_output=%s", listing_path);
    }
    if (flags & SYNTAX_ONLY)
        kl_strings_add(out, "--fdevice-syntax-only");
    for (size_t i = 0; i < request->include_dirs.count; i++)
        kl_strings_addf(out, "-I%s", request->include_dirs.items[i]);
    for (size_t i = 0; i < run->toolkit->include_dirs.count; i++)
        kl_strings_addf(out, "-I%s", run->toolkit->include_dirs.items[i]);
    for (size_t i = 0; i < request->defines.count; i++)
        kl_strings_addf(out, "-D%s", request->defines.items[i]);
    if (run->with_implicit)
        kl_strings_add(out, "--pre-include=" KL_IMPLICIT_HEADER);
    for (size_t i = 0; i < request->options.count; i++) {
        const char *option = request->options.items[i];
        if (run->names_only && (kl_ends_with(option, "c++03") || kl_ends_with(option, "c++11")))
            kl_strings_addf(out, "%.*s14", (int)strlen(option) - 2, option); /* for the probe */
        else if (!is_only_for_nvcc(option) ||
                 (i && kl_starts_with(request->options.items[i - 1], "-X")))
            kl_strings_add(out, option);
    }
}

static void read_log(kl_nvrtc_run *run, nvrtcProgram program) {
    size_t size = 0;
    kl_buf raw = {0};
    run->nvrtc->nvrtcGetProgramLogSize(program, &size);
    char *text = size ? kl_buf_extend(&raw, size) : NULL;
    if (text && run->nvrtc->nvrtcGetProgramLog(program, text) == 0) {
        while (size && (!text[size - 1] || kl_is_space(text[size - 1])))
            size--;
        kl_text_add_clean(&run->log, text, size);
        kl_buf_puts(&run->log, size ? "\n" : "");
    }
    run->log.failed |= raw.failed;
    kl_buf_free(&raw);
}

static void read_results(kl_nvrtc_run *run, nvrtcProgram program) {
    for (size_t i = 0; i < run->names.count; i++) {
        const char *symbol = NULL;
        run->nvrtc->nvrtcGetLoweredName(program, run->names.items[i], &symbol);
        kl_strings_add(&run->lowered, symbol ? symbol : "");
    }
    size_t size = 0;
    if (!run->names_only)
        run->nvrtc->nvrtcGetCUBINSize(program, &size);
    char *cubin = size ? kl_buf_extend(&run->cubin, size) : NULL;
    if (cubin && run->nvrtc->nvrtcGetCUBIN(program, cubin) != 0)
        kl_buf_truncate(&run->cubin, 0);
}

static nvrtcResult attempt(kl_nvrtc_run *run, const char *source, unsigned flags,
                           const char *listing_path) {
    const kl_nvrtc *nvrtc = run->nvrtc;
    kl_strings options = {0};
    nvrtcProgram program = NULL;
    const char *names[KL_STAND_IN_COUNT], *texts[KL_STAND_IN_COUNT];
    int count = 0;
    for (size_t i = 0; i < KL_STAND_IN_COUNT; i++) {
        names[count] = kl_stand_ins[i].name;
        texts[count] = kl_stand_ins[i].text;
        count += (run->stand_ins >> i & 1) != 0;
    }
    build_options(run, flags, listing_path, &options);
    nvrtcResult result =
        options.failed
            ? KL_NVRTC_ERROR_OUT_OF_MEMORY
            : nvrtc->nvrtcCreateProgram(&program, source, run->request->path, count, texts, names);
    for (size_t i = 0; !result && i < run->names.count; i++)
        result = nvrtc->nvrtcAddNameExpression(program, run->names.items[i]);
    if (!result) {
        kl_trace_command("nvrtc", kl_strings_argv(&options));
        /* CUDA 12.1 leaves the thread in the C locale, which changes how Python reads text. */
        locale_t locale = uselocale((locale_t)0);
        result = nvrtc->nvrtcCompileProgram(program, (int)options.count, kl_strings_argv(&options));
        uselocale(locale);
        read_log(run, program);
    }
    if (!result)
        read_results(run, program);
    if (program)
        nvrtc->nvrtcDestroyProgram(&program);
    kl_strings_free(&options);
    return result;
}

static unsigned find_refused(const char *log, unsigned flags) {
    for (size_t i = 0; i < KL_COUNT(optional_flags); i++)
        if (flags & optional_flags[i].bit && strstr(log, optional_flags[i].mention))
            return optional_flags[i].bit;
    return 0;
}

kl_error *kl_nvrtc_run_compile(kl_nvrtc_run *run) {
    char *source = kl_format("%s%s", run->request->source, run->with_probe ? kl_probe_prelude : "");
    if (!source || run->names.failed) {
        kl_free(source);
        return kl_error_no_memory();
    }
    char listing_path[48] = "";
    int listing = run->names_only ? -1 : memfd_create("kernlink headers", MFD_CLOEXEC);
    snprintf(listing_path, sizeof listing_path, "/proc/self/fd/%d", listing);
    unsigned wanted = NO_CACHE | (run->names_only ? SYNTAX_ONLY : 0) |
                      (listing >= 0 && access(listing_path, W_OK) == 0 ? LIST_HEADERS : 0);

    unsigned flags = wanted & ~atomic_load(&run->nvrtc->refused), refused;
    nvrtcResult result;
    while ((result = attempt(run, source, flags, listing_path)) == KL_NVRTC_ERROR_INVALID_OPTION &&
           (refused = find_refused(kl_buf_text(&run->log), flags))) {
        flags &= ~refused;
        kl_buf_truncate(&run->log, 0);
    }
    run->ok = result == 0;
    if (run->ok) /* otherwise the refused option may have been the user's */
        atomic_fetch_or(&run->nvrtc->refused, wanted & ~flags);

    kl_error *err = listing < 0 ? NULL : kl_fd_read(listing, "the list of headers", &run->listing);
    if (!err && (result == KL_NVRTC_ERROR_OUT_OF_MEMORY || run->log.failed || run->cubin.failed ||
                 run->lowered.failed))
        err = kl_error_no_memory();
    if (listing >= 0)
        close(listing);
    kl_free(source);
    return err;
}

void kl_nvrtc_run_free(kl_nvrtc_run *run) {
    kl_strings_free(&run->names);
    kl_strings_free(&run->lowered);
    kl_buf_free(&run->log);
    kl_buf_free(&run->listing);
    kl_buf_free(&run->cubin);
}

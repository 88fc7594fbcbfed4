/* The usual compile is one run, which also probes the types of the kernels that a scan of the
 * source found. If that run fails, or its log mentions the probe, the source is compiled again
 * alone, so the user never sees the probe. Kernels that are left without types, such as those that
 * a macro or a header defines, get them from a run that stops before making code. */
#include "compile/nvrtc.h"

#include "base/text.h"
#include "compile/built.h"
#include "compile/cached.h"
#include "compile/nvrtc_run.h"
#include "compile/probe.h"
#include "compile/scan.h"
#include "symbol/spelling.h"

#include <stdlib.h>

/* What NVRTC's diagnostics call the list of name expressions. */
#define NAME_FILE "__nv_name_map"

/* A probed kernel takes three name expressions: itself, its types and its facts. */
enum { NAMES_PER_PROBE = 3 };

typedef struct job {
    kl_nvrtc_run blank; /* what every run starts from */
    kl_program *program;
    bool *is_probed; /* for each of the program's kernels */
} job;

char *kl_nvrtc_missing_header(const char *log) {
    static const char *const openings[] = {"error: cannot open source file \"",
                                           "error: could not open source file \""};
    for (size_t i = 0; i < KL_COUNT(openings); i++) {
        const char *name = strstr(log, openings[i]);
        if (name) {
            name += strlen(openings[i]);
            return kl_strndup(name, strcspn(name, "\"\n"));
        }
    }
    return NULL;
}

static void add_probe(kl_nvrtc_run *run, const char *kernel) {
    size_t index = run->names.count / NAMES_PER_PROBE;
    kl_strings_add(&run->names, kernel);
    for (kl_probe_part part = KL_PROBE_TYPES; part <= KL_PROBE_FACTS; part++) {
        kl_buf name = {0};
        kl_buf_putc(&name, '&');
        kl_probe_add_variable(&name, index, part, kernel);
        kl_strings_adopt(&run->names, kl_buf_take(&name));
    }
    run->with_probe = true;
}

static bool has_sizes(const kl_signature *signature, const kl_signature *known) {
    bool same = signature->count == known->count;
    for (size_t i = 0; same && i < signature->count; i++)
        same = signature->params[i].size == known->params[i].size;
    return same;
}

static size_t find_kernel(const job *j, const char *symbol) {
    size_t i = 0;
    while (i < j->program->kernel_count && !kl_symbol_same(j->program->kernels[i].symbol, symbol))
        i++;
    return i;
}

static void read_probes(job *j, const kl_nvrtc_run *run) {
    char *const *lowered = run->lowered.items;
    for (size_t i = 0; run->with_probe && i < run->lowered.count; i += NAMES_PER_PROBE) {
        size_t index = find_kernel(j, lowered[i]);
        kl_signature signature;
        if (index < j->program->kernel_count &&
            kl_probe_read(&j->program->arena, lowered[i + 1], lowered[i + 2], &signature) &&
            has_sizes(&signature, &j->program->kernels[index].signature)) {
            j->program->kernels[index].signature = signature;
            j->is_probed[index] = true;
        }
    }
}

/* Appends C++ that names the kernel with this symbol, whatever overloads it has. */
static void add_expression(kl_buf *out, const char *symbol) {
    kl_buf name = {0}, params = {0};
    if (!kl_symbol_add_name(&name, symbol, &params) || kl_ends_with(kl_buf_text(&name), ">"))
        kl_buf_puts(out, kl_buf_text(&name));
    else
        kl_buf_printf(out, "static_cast<void (*)(%s)>(%s)", kl_buf_text(&params),
                      kl_buf_text(&name));
    out->failed |= name.failed || params.failed;
    kl_buf_free(&name);
    kl_buf_free(&params);
}

/* One expression that does not compile spoils the run, so a failed list is halved. Each run reads
 * all the headers again, which is why their number is bounded. */
static kl_error *probe_later(job *j, char *const *kernels, size_t count, int *runs_left) {
    if (count == 0 || (*runs_left)-- <= 0)
        return NULL;
    kl_nvrtc_run run = j->blank;
    run.names_only = true;
    for (size_t i = 0; i < count; i++)
        add_probe(&run, kernels[i]);
    kl_error *err = kl_nvrtc_run_compile(&run);
    if (!err && run.ok)
        read_probes(j, &run);
    bool halve = !err && !run.ok && count > 1;
    kl_nvrtc_run_free(&run);
    if (halve)
        err = probe_later(j, kernels, count / 2, runs_left);
    if (halve && !err)
        err = probe_later(j, kernels + count / 2, count - count / 2, runs_left);
    return err;
}

static kl_error *complete_signatures(job *j) {
    kl_program *program = j->program;
    kl_strings kernels = {0};
    for (size_t i = 0; i < program->kernel_count; i++) {
        if (j->is_probed[i] || program->kernels[i].signature.count == 0)
            continue;
        kl_buf expression = {0};
        size_t asked = 0;
        while (asked < j->blank.request->names.count &&
               !kl_equal(program->resolved[asked], program->kernels[i].symbol))
            asked++;
        if (asked < j->blank.request->names.count)
            kl_buf_puts(&expression, j->blank.request->names.items[asked]);
        else
            add_expression(&expression, program->kernels[i].symbol);
        kl_strings_adopt(&kernels, kl_buf_take(&expression));
    }
    int runs_left = 16;
    kl_error *err = kernels.failed ? kl_error_no_memory()
                                   : probe_later(j, kernels.items, kernels.count, &runs_left);
    kl_strings_free(&kernels);
    return err;
}

static kl_error *read_program(job *j, const kl_nvrtc_run *run) {
    kl_program *program = j->program;
    kl_arena *arena = &program->arena;
    const kl_request *request = run->request;
    if (run->cubin.size == 0)
        return kl_error_compile(kl_buf_text(&run->log),
                                "cannot compile %s: with these options NVRTC makes no cubin; "
                                "leave out those that ask for PTX or LTO",
                                request->path);
    kl_error *err = kl_program_from_cubin(run->cubin.data, run->cubin.size, program, NULL);
    if (err)
        return err;
    program->log = kl_arena_strdup(arena, kl_buf_text(&run->log));
    program->resolved = kl_arena_alloc(arena, request->names.count, sizeof *program->resolved);
    j->is_probed = kl_arena_alloc(arena, program->kernel_count, sizeof *j->is_probed);
    if (arena->failed)
        return kl_error_no_memory();
    for (size_t i = 0; i < request->names.count; i++) {
        size_t index =
            find_kernel(j, run->lowered.items[run->with_probe ? i * NAMES_PER_PROBE : i]);
        if (index == program->kernel_count)
            return kl_error_new(KL_ERROR_NOT_FOUND, "%s is not a __global__ function",
                                request->names.items[i]);
        program->resolved[i] = program->kernels[index].symbol;
    }
    read_probes(j, run);
    return complete_signatures(j);
}

/* The first error decides. One in the list of names reads  NAME_FILE(2): error: <reason>. */
static kl_error *explain_failure(const kl_nvrtc_run *run) {
    const char *log = kl_buf_text(&run->log);
    const char *first = strstr(log, "): error"), *line = first;
    while (line && line > log && line[-1] != '\n')
        line--;
    const char *reason = first ? strstr(first + 2, ": ") : NULL;
    if (reason && kl_starts_with(line, NAME_FILE))
        return kl_error_new(KL_ERROR_NOT_FOUND, "%.*s", (int)strcspn(reason + 2, "\n"), reason + 2);
    return kl_error_compile(log, "cannot compile %s for %s", run->request->path,
                            run->request->arch);
}

static size_t count_in(const kl_strings *list, const char *text) {
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += kl_equal(list->items[i], text);
    return count;
}

/* A bare name would be ambiguous for an overloaded kernel, so those wait for their symbols. */
static void add_first_probes(kl_nvrtc_run *run) {
    const kl_request *request = run->request;
    for (size_t i = 0; i < request->names.count; i++)
        add_probe(run, request->names.items[i]);
    kl_scan scan = {0};
    if (!kl_scan_kernels(request->source, strlen(request->source), &scan))
        run->names.failed = true;
    for (size_t i = 0; i < scan.plain.count; i++) {
        const char *name = scan.plain.items[i];
        if (count_in(&scan.plain, name) == 1 && !kl_strings_has(&scan.conditional, name) &&
            !kl_strings_has(&scan.templates, name) && !kl_strings_has(&request->names, name))
            add_probe(run, name);
    }
    kl_scan_free(&scan);
}

static bool is_spoilt_by_probe(const kl_nvrtc_run *run) {
    const char *log = kl_buf_text(&run->log);
    char *missing = run->ok ? NULL : kl_nvrtc_missing_header(log);
    bool spoilt = run->ok ? strstr(log, KL_PROBE_FILE) || strstr(log, "__kl::") : !missing;
    kl_free(missing);
    return run->with_probe && spoilt;
}

static bool supports(const kl_nvrtc *nvrtc, const char *arch, kl_buf *why_not) {
    int count = 0, numbers[256];
    if (nvrtc->nvrtcGetNumSupportedArchs(&count) || count < 1 || count > (int)KL_COUNT(numbers) ||
        nvrtc->nvrtcGetSupportedArchs(numbers))
        return true; /* the compile will tell */
    long wanted = strtol(arch + strlen("sm_"), NULL, 10);
    for (int i = 0; i < count; i++)
        if (numbers[i] == wanted)
            return true;
    kl_buf_printf(why_not, "does not support %s, only", arch);
    for (int i = 0; i < count; i++)
        kl_buf_printf(why_not, " sm_%d", numbers[i]);
    return false;
}

static void report_headers(const kl_nvrtc_run *run, kl_deps *deps) {
    const kl_request *request = run->request;
    kl_strings_add_all(&deps->user_dirs, kl_strings_argv(&request->include_dirs));
    kl_strings_add_all(&deps->system_dirs, kl_strings_argv(&run->toolkit->include_dirs));
    kl_deps_add_listing(deps, kl_buf_text(&run->listing), ' ', request->path);
    deps->unlisted = run->listing.size == 0;
    for (size_t i = 0; deps->unlisted && i < request->options.count; i++)
        if (strstr(request->options.items[i], "-include"))
            deps->uncacheable = "this NVRTC does not list the headers that options include";
}

static kl_error *backend(void *toolkit, const kl_request *request, kl_deps *deps, kl_program *out) {
    job j = {.blank = {.toolkit = toolkit, .request = request}, .program = out};
    kl_error *err = kl_nvrtc_open(toolkit, &j.blank.nvrtc);
    kl_buf why_not = {0};
    kl_nvrtc_run run = j.blank;
    if (!err && supports(run.nvrtc, request->arch, &why_not)) {
        add_first_probes(&run);
        err = kl_nvrtc_run_compile(&run);
        if (!err && is_spoilt_by_probe(&run)) {
            kl_nvrtc_run_free(&run);
            run = j.blank;
            kl_strings_add_all(&run.names, kl_strings_argv(&request->names));
            err = kl_nvrtc_run_compile(&run);
        }
        report_headers(&run, deps);
        char *missing = err || run.ok ? NULL : kl_nvrtc_missing_header(kl_buf_text(&run.log));
        if (missing) {
            kl_buf_printf(&why_not, "has no header %s", missing);
            kl_deps_add_lookup(deps, missing, request->path);
        } else if (!err) {
            err = run.ok ? read_program(&j, &run) : explain_failure(&run);
        }
        kl_free(missing);
    }
    if (why_not.size) {
        out->unsuitable = kl_arena_strdup(&out->arena, why_not.data);
        out->log = kl_arena_strdup(&out->arena, kl_buf_text(&run.log));
    }
    out->arena.failed |= why_not.failed;
    kl_buf_free(&why_not);
    kl_nvrtc_run_free(&run);
    return err;
}

kl_error *kl_compile_nvrtc(const kl_request *request, const kl_toolkit *toolkit, kl_program *out) {
    kl_buf identity = {0};
    kl_identity_add_file(&identity, toolkit->nvrtc);
    if (toolkit->builtins)
        kl_identity_add_file(&identity, toolkit->builtins);
    for (size_t i = 0; i < toolkit->include_dirs.count; i++)
        kl_buf_printf(&identity, "%s\n", toolkit->include_dirs.items[i]);
    kl_error *err = identity.failed
                        ? kl_error_no_memory()
                        : kl_compile_cached(request, identity.data, backend, (void *)toolkit, out);
    kl_buf_free(&identity);
    return err;
}

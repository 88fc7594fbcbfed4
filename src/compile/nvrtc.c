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
#include "compile/stand_ins.h"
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
    kl_deps_add_listing(deps, kl_buf_text(&run->listing), request->path);
    deps->unlisted = run->listing.size == 0;
    for (size_t i = 0; deps->unlisted && i < request->options.count; i++)
        if (strstr(request->options.items[i], "-include"))
            deps->uncacheable = "this NVRTC does not list the headers that options include";
}

/* Any header that was read may be the one that asked for name. */
static bool look_up_everywhere(kl_deps *deps, const char *name, const char *main_path) {
    bool found = kl_deps_add_lookup(deps, name, main_path);
    for (size_t i = 0, count = deps->read.count; i < count; i++)
        if (!kl_deps_is_system_header(deps, deps->read.items[i]))
            found |= kl_deps_add_lookup(deps, name, deps->read.items[i]);
    return found;
}

/* Whether the log has a diagnostic in the toolkit's own header of this name. */
static bool blames_toolkit_header(const kl_nvrtc_run *run, const char *name) {
    bool found = false;
    for (size_t i = 0; !found && i < run->toolkit->include_dirs.count; i++) {
        char *place = kl_format("%s/%s(", run->toolkit->include_dirs.items[i], name);
        found = place && strstr(kl_buf_text(&run->log), place);
        kl_free(place);
    }
    return found;
}

/* Changes the settings of later runs, if that may cure this one's failure. A stand-in would hide a
 * real file of its name, so it is offered unasked only if there is none. */
static bool add_stand_ins(const kl_nvrtc_run *run, kl_deps *deps, kl_nvrtc_run *next) {
    const char *log = kl_buf_text(&run->log);
    char *missing = kl_nvrtc_missing_header(log);
    bool is_wanted = next->with_implicit |= kl_log_wants_implicit_header(log);
    for (size_t i = 0; i < KL_STAND_IN_COUNT; i++) {
        const char *name = kl_stand_ins[i].name;
        if (missing ? kl_equal(missing, name) : blames_toolkit_header(run, name)) {
            next->stand_ins |= 1U << i;
            is_wanted = true;
        }
    }
    kl_free(missing);
    for (size_t i = 0; is_wanted && i < KL_STAND_IN_COUNT; i++)
        if (!look_up_everywhere(deps, kl_stand_ins[i].name, run->request->path))
            next->stand_ins |= 1U << i;
    return next->stand_ins != run->stand_ins || next->with_implicit != run->with_implicit;
}

/* Leaves the run that decides in *run. */
static kl_error *run_until_settled(job *j, kl_deps *deps, kl_nvrtc_run *run) {
    for (bool with_probe = true;;) {
        *run = j->blank;
        if (with_probe)
            add_first_probes(run);
        else
            kl_strings_add_all(&run->names, kl_strings_argv(&run->request->names));
        kl_error *err = kl_nvrtc_run_compile(run);
        if (err)
            return err;
        report_headers(run, deps);
        if (run->ok || !add_stand_ins(run, deps, &j->blank)) {
            if (!is_spoilt_by_probe(run))
                return NULL;
            with_probe = false;
        }
        kl_nvrtc_run_free(run);
    }
}

static kl_error *backend(void *toolkit, const kl_request *request, kl_deps *deps, kl_program *out) {
    job j = {.blank = {.toolkit = toolkit, .request = request}, .program = out};
    kl_error *err = kl_nvrtc_open(toolkit, &j.blank.nvrtc);
    kl_buf why_not = {0};
    kl_nvrtc_run run = j.blank;
    if (!err && supports(run.nvrtc, request->arch, &why_not)) {
        kl_strings_add_all(&deps->user_dirs, kl_strings_argv(&request->include_dirs));
        kl_strings_add_all(&deps->system_dirs, kl_strings_argv(&run.toolkit->include_dirs));
        err = run_until_settled(&j, deps, &run);
        char *missing = err || run.ok ? NULL : kl_nvrtc_missing_header(kl_buf_text(&run.log));
        if (missing) {
            kl_buf_printf(&why_not, "has no header %s", missing);
            look_up_everywhere(deps, missing, request->path);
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

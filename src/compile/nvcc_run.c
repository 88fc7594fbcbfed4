/* One run of nvcc. It works in a private folder:
 *
 *     source/main.cu    the source, alone so that it finds no header beside itself
 *     flags, macros.h   the user's folders and macros, for the preprocessor
 *     peers/            the stand-ins for CuPy's and PyCUDA's headers, which are searched last
 *     headers           the files that the preprocessor read
 *     main.ptx, main.out
 *
 * nvcc splits its arguments at commas and runs its tools through a shell, so no path or macro of
 * the user's is on its command line.
 *
 * nvcc has no name expressions. Each becomes a variable that holds the address, and the PTX shows
 * the symbol as its value. Those lines are then cut, and nvcc assembles the rest. */
#include "base/file.h"
#include "base/hash.h"
#include "base/process.h"
#include "base/text.h"
#include "compile/implied.h"
#include "compile/nvcc.h"
#include "compile/options.h"
#include "compile/probe.h"
#include "compile/stand_ins.h"
#include "cxx/lexer.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct job {
    const kl_nvcc_runner *self;
    kl_run *run;
    kl_arena arena;
    char stub[32]; /* what the variables' names start with; it differs between linked sources */
} job;

static const char *path_of(job *j, const char *name) {
    return kl_arena_printf(&j->arena, "%s/%s", j->self->dir, name);
}

/* Writes text to a file in the private folder, and frees text. */
static kl_error *write_file(job *j, const char *name, kl_buf *text) {
    kl_error *err = text->failed ? kl_error_no_memory()
                                 : kl_file_write(path_of(j, name), kl_buf_text(text), text->size);
    kl_buf_free(text);
    return err;
}

static kl_error *write_source(job *j) {
    const kl_run *run = j->run;
    kl_buf text = {0};
    kl_add_line_directive(&text, run->request->path);
    kl_buf_printf(&text, "%s\n\n%s", run->request->source, run->with_probe ? kl_probe_prelude : "");
    kl_add_line_directive(&text, KL_NAME_FILE);
    for (size_t i = 0; i < run->names.count; i++)
        kl_buf_printf(&text,
                      "extern \"C\" { __device__ const void *%s%zu = (const void *)(%s); }\n",
                      j->stub, i, run->names.items[i]);
    return write_file(j, "source/main.cu", &text);
}

/* In a response file, a backslash makes any character plain. */
void kl_flags_add(kl_buf *out, const char *flag, const char *value) {
    kl_buf_printf(out, *flag ? "%s " : "%s", flag);
    for (; *value; value++)
        kl_buf_printf(out, kl_is_word(*value) || strchr("-=/.,+", *value) ? "%c" : "\\%c", *value);
    kl_buf_putc(out, '\n');
}

/* nvcc includes cuda_runtime.h first, which a macro such as T would ruin. So macros come after it,
 * but for those that configure it and the C library. */
static bool is_for_libraries(const char *define) {
    return *define == '_' || kl_starts_with(define, "CUDA") || kl_starts_with(define, "NDEBUG");
}

static bool is_undefined(const kl_request *request, const char *define) {
    kl_option option;
    for (const char *const *at = kl_strings_argv(&request->options); kl_option_next(&at, &option);)
        if (option.entry->kind == KL_OPT_UNDEFINE && kl_define_is_of(define, option.value))
            return true;
    return false;
}

void kl_flags_add_request(const kl_request *request, kl_buf *flags, kl_buf *macros) {
    char *beside = kl_path_dir(request->path);
    flags->failed |= !beside;
    kl_flags_add(flags, "-iquote", beside ? beside : "");
    for (size_t i = 0; i < request->include_dirs.count; i++)
        kl_flags_add(flags, "-I", request->include_dirs.items[i]);
    kl_add_line_directive(macros, "<defines>");
    for (size_t i = 0; i < request->defines.count; i++) {
        if (is_undefined(request, request->defines.items[i]))
            continue;
        if (is_for_libraries(request->defines.items[i]))
            kl_flags_add(flags, "-D", request->defines.items[i]);
        else
            kl_add_define_directive(macros, request->defines.items[i]);
    }
    kl_free(beside);
}

static kl_error *write_flags(job *j) {
    kl_buf text = {0}, macros = {0};
    kl_flags_add(&text, "-Wp,-v -MD -MT all -MF", path_of(j, "headers"));
    kl_flags_add_request(j->run->request, &text, &macros);
    kl_flags_add(&text, "-idirafter", path_of(j, "peers"));
    kl_error *err = write_file(j, "macros.h", &macros);
    if (!err)
        err = kl_peer_headers_write(path_of(j, "peers"));
    if (!err)
        err = write_file(j, "flags", &text);
    kl_buf_free(&text);
    return err;
}

static kl_error *run_step(job *j, const char *phase, const char *input, const char *output) {
    kl_run *run = j->run;
    const kl_request *request = run->request;
    const char *number = request->arch + strlen("sm_"), *header;
    kl_strings command = {0};
    kl_strings_add_all(&command, (const char *[]){j->self->nvcc, phase, NULL});
    if (request->output == KL_OUTPUT_LTO)
        kl_strings_addf(&command, "--generate-code=arch=compute_%s,code=lto_%s", number, number);
    else
        kl_strings_addf(&command, "--gpu-architecture=sm_%s", number);
    if (request->relocatable)
        kl_strings_add(&command, "--relocatable-device-code=true");
    kl_strings_add(&command, "-Wno-deprecated-gpu-targets");
    kl_strings_addf(&command, "--compiler-options=@%s", path_of(j, "flags"));
    for (size_t i = 0; (header = kl_implied_header(request, &i));)
        kl_strings_addf(&command, "--pre-include=%s", header);
    kl_strings_addf(&command, "--pre-include=%s", path_of(j, "macros.h"));
    kl_strings_add_all(&command, kl_strings_argv(&request->options));
    kl_strings_add_all(&command,
                       (const char *[]){path_of(j, input), "-o", path_of(j, output), NULL});
    const char *env[] = {kl_arena_printf(&j->arena, "TMPDIR=%s", j->self->dir),
                         "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", NULL};

    kl_process_result result = {0};
    remove(path_of(j, output));
    kl_error *err = command.failed || j->arena.failed
                        ? kl_error_no_memory()
                        : kl_process_run(kl_strings_argv(&command), env, &result);
    const char *printed =
        kl_deps_add_search_path(j->self->runner.deps, kl_buf_text(&result.err), j->self->dir);
    kl_buf log = {0};
    kl_text_add_replaced(&log, printed, path_of(j, "source/main.cu"), request->path);
    kl_buf_puts(&log, kl_buf_text(&result.out));
    if (!err && result.status && !log.size)
        kl_buf_printf(&log, "nvcc fatal   : it ended with status %d", result.status);
    kl_run_add_log(run, kl_buf_text(&log), log.size);
    run->ok = !err && result.status == 0;
    kl_buf_truncate(&run->code, 0);
    if (run->ok && kl_is_file(path_of(j, output)))
        err = kl_file_read(path_of(j, output), &run->code);
    kl_buf_free(&log);
    kl_process_result_free(&result);
    kl_strings_free(&command);
    return err;
}

static void report_headers(job *j) {
    kl_deps *deps = j->self->runner.deps;
    kl_buf rule = {0};
    kl_error *err = kl_file_read(path_of(j, "headers"), &rule);
    if (err)
        deps->uncacheable = "the preprocessor did not list its headers";
    kl_deps_add_rule(deps, kl_buf_text(&rule), j->self->dir, j->run->request->path);
    kl_error_free(err);
    kl_buf_free(&rule);
}

/* Each stub is a line  .global .align 8 .u64 <stub><index> = <symbol>;  with generic(<symbol>) for
 * a variable. Debug information refers to the stubs, so beside it they stay. */
static void read_stubs(job *j) {
    kl_run *run = j->run;
    const char *ptx = kl_buf_text(&run->code);
    const char **symbols = kl_arena_alloc(&j->arena, run->names.count, sizeof *symbols);
    bool is_debug = strstr(ptx, ".debug_info") != NULL;
    kl_buf kept = {0};
    for (const char *line = ptx, *end; symbols && *line; line = end) {
        end = line + strcspn(line, "\n");
        end += *end == '\n';
        const char *stub =
            *line == '.' ? memmem(line, (size_t)(end - line), j->stub, strlen(j->stub)) : NULL;
        char *value = NULL;
        size_t index = stub ? strtoul(stub + strlen(j->stub), &value, 10) : SIZE_MAX;
        if (index < run->names.count && kl_starts_with(value, " = ")) {
            value += strlen(kl_starts_with(value, " = generic(") ? " = generic(" : " = ");
            symbols[index] = kl_arena_copy(&j->arena, value, strcspn(value, ");\n"));
        }
        if (!stub || is_debug)
            kl_buf_add(&kept, line, (size_t)(end - line));
    }
    for (size_t i = 0; symbols && i < run->names.count; i++)
        kl_strings_add(&run->lowered, symbols[i] ? symbols[i] : "");
    kept.failed |= j->arena.failed;
    kl_buf_free(&run->code);
    run->code = kept;
}

static kl_error *run_steps(job *j) {
    kl_run *run = j->run;
    kl_output output = run->request->output;
    kl_error *err = output == KL_OUTPUT_TEXT  ? run_step(j, "-E", "source/main.cu", "main.out")
                    : output == KL_OUTPUT_LTO ? run_step(j, "-fatbin", "source/main.cu", "main.out")
                                              : run_step(j, "-ptx", "source/main.cu", "main.ptx");
    if (!err && !run->names_only)
        report_headers(j);
    if (err || !run->ok || output == KL_OUTPUT_LTO || output == KL_OUTPUT_TEXT)
        return err;
    read_stubs(j);
    if (run->names_only || output == KL_OUTPUT_PTX || !run->code.size)
        return NULL;
    err = write_file(j, "main.ptx", &run->code);
    return err ? err : run_step(j, "-cubin", "main.ptx", "main.out");
}

kl_error *kl_nvcc_run(kl_runner *runner, kl_run *run) {
    job j = {.self = (kl_nvcc_runner *)runner, .run = run};
    char hex[KL_DIGEST_HEX_SIZE];
    kl_digest digest = kl_sha256(run->request->source, strlen(run->request->source));
    kl_digest_hex(&digest, hex);
    snprintf(j.stub, sizeof j.stub, KL_STUB_PREFIX "%.8s_", hex);
    kl_error *err = kl_dir_make(path_of(&j, "source"));
    if (!err)
        err = write_source(&j);
    if (!err)
        err = write_flags(&j);
    if (!err)
        err = run_steps(&j);
    kl_arena_free(&j.arena);
    return err;
}

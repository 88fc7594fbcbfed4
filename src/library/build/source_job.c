#include "library/build/source_job.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "compile/advice.h"
#include "compile/implied.h"
#include "compile/nvcc.h"
#include "compile/stand_ins.h"
#include "cpu/compile/headers.h"
#include "cpu/compile/log.h"
#include "image/import.h"
#include "library/build/cpu_host.h"
#include "library/build/header_tiers.h"
#include "symbol/canonical.h"

#include <stdio.h>

const char *kl_source_job_path(kl_source_job *j, const char *suffix) {
    return kl_arena_printf(&j->arena, "%s/%s%s", j->dir, j->stem, suffix);
}

kl_error *kl_source_job_write(kl_source_job *j, const char *path, kl_buf *text) {
    kl_error *err = text->failed || j->arena.failed
                        ? kl_error_no_memory()
                        : kl_file_write(path, kl_buf_text(text), text->size);
    kl_buf_free(text);
    return err;
}

bool kl_task_is_in_extension(const kl_task *task) {
    return task->tools->recipe->is_extension && !task->is_bare;
}

/* Whether the options that are spelled as nvcc's apply to the task's source. */
static bool takes_nvcc_options(const kl_task *task) {
    return !task->is_bare &&
           (!kl_task_is_in_extension(task) || task->source->language == KL_LANGUAGE_CUDA);
}

kl_request kl_task_request(const kl_task *task) {
    const kl_recipe *recipe = task->tools->recipe;
    if (takes_nvcc_options(task))
        return recipe->request;
    return task->is_bare ? (kl_request){0}
                         : (kl_request){.include_dirs = recipe->extension.cxx_include_dirs};
}

const char *const *kl_task_host_options(const kl_task *task) {
    const kl_recipe *recipe = task->tools->recipe;
    static const kl_strings none;
    return kl_strings_argv(takes_nvcc_options(task) ? &recipe->host_options
                           : task->is_bare          ? &none
                                                    : &recipe->extension.cxx_options);
}

kl_error *kl_source_job_write_flags(kl_source_job *j) {
    const kl_tools *tools = j->tools;
    kl_buf flags = {0}, macros = {0};
    /* A program or an extension is optimised only when asked, as by nvcc and by torch. */
    kl_buf_puts(&flags, tools->recipe->is_program || kl_task_is_in_extension(j->task)
                            ? "-Wno-psabi\n"
                            : "-O2 -Wno-psabi\n");
    /* An extension's compile lists the search path, since nothing reads the source first. */
    if (kl_task_is_in_extension(j->task))
        kl_buf_puts(&flags, "-Wp,-v -pipe\n");
    if (j->wider_macro)
        kl_flags_add(&flags, "-D", j->wider_macro);
    kl_strings first_dirs = {0};
    if (j->cpu_headers)
        kl_host_headers_list_dirs(j->cpu_headers, &j->request.include_dirs, &first_dirs);
    for (size_t i = 0; i < first_dirs.count; i++)
        kl_flags_add(&flags, "-I", first_dirs.items[i]);
    kl_strings_free(&first_dirs);
    for (const char *const *option = kl_task_host_options(j->task); *option; option++)
        kl_flags_add(&flags, "", *option);
    kl_buf_puts(&flags, "-fPIC -ffunction-sections -fdata-sections -fno-lto -fno-common\n");
    if (!tools->is_clang)
        kl_buf_puts(&flags, "-fno-gnu-unique -fno-semantic-interposition -fno-section-anchors\n");
    if (tools->keep_variables)
        kl_flags_add(&flags, "", tools->keep_variables);
    /* gcc must assume nothing of a function that it has compiled, since the library's will run.
     * It must also keep a variable that exists only for its constructor, so that one is seen. */
    if (j->task->is_addition)
        kl_buf_printf(&flags, "%s %s %s\n", kl_import_compile_flags,
                      tools->is_clang ? "" : "-fno-ipa-ra -fno-toplevel-reorder",
                      tools->is_clang || !tools->keep_variables ? "" : "-fno-ipa-stack-alignment");
    kl_flags_add_request(&j->request, &flags, &macros);
    if (kl_task_is_in_extension(j->task) && !j->wider_macro)
        kl_header_tiers_add_words(&j->request, &macros);
    for (size_t i = 0; takes_nvcc_options(j->task) && i < tools->recipe->first_headers.count; i++)
        kl_buf_printf(&macros, "#include \"%s\"\n", tools->recipe->first_headers.items[i]);
    /* These may be the system's own folders, which must not come before the C++ library's. */
    if (tools->home.include_dir)
        kl_flags_add(&flags, "-idirafter", tools->home.include_dir);
    if (kl_source_job_uses_nvcc(j, j->source->language))
        kl_flags_add(&flags, "-idirafter", kl_arena_printf(&j->arena, "%s/peers", j->dir));
    const char *cuda = j->source->language == KL_LANGUAGE_CUDA ? NULL : tools->cuda_include_dir;
    if (cuda && !kl_equal(cuda, "/usr/include")) {
        kl_flags_add(&flags, "-isystem", cuda);
        kl_flags_add(&flags, "-isystem", kl_arena_printf(&j->arena, "%s/cccl", cuda));
    }
    kl_error *err =
        kl_source_job_write(j, kl_arena_printf(&j->arena, "%s/macros.h", j->dir), &macros);
    if (!err)
        err = kl_source_job_write(j, kl_arena_printf(&j->arena, "%s/flags", j->dir), &flags);
    kl_buf_free(&flags);
    return err;
}

kl_error *kl_source_job_start(kl_task *task, kl_deps *deps, kl_source_job *j) {
    const kl_source_file *source = task->source;
    *j = (kl_source_job){task, task->tools, source, kl_task_request(task), .deps = deps};
    j->request.path = source->path;
    j->request.source = source->text;
    j->request.names = (kl_strings){0};
    for (size_t i = 0; i < task->names.count; i++) { /* for the headers that they imply */
        kl_buf name = {0};
        kl_text_add_unaliased(&name, task->names.items[i]);
        kl_strings_adopt(&j->request.names, kl_buf_take(&name));
    }
    char hex[KL_DIGEST_HEX_SIZE], stem[33] = "";
    kl_digest digest = kl_sha256(source->path, strlen(source->path));
    kl_digest_hex(&digest, hex);
    snprintf(j->unit, sizeof j->unit, "%.12s", hex);
    const char *base = kl_path_base(source->path);
    for (size_t i = 0; i + 1 < sizeof stem && base[i] && base + i != strrchr(base, '.'); i++)
        stem[i] = (char)(kl_is_word(base[i]) && base[i] > '$' && base[i] <= 'z' ? base[i] : '_');
    j->stem = kl_arena_printf(&j->arena, "%s", *stem ? stem : "_");
    j->dir = kl_arena_printf(&j->arena, "%s/%zu", task->tools->dir, task->number);
    j->file = kl_arena_printf(&j->arena, "%s/source/%s.%s", j->dir, j->stem,
                              (const char *[]){"cu", "cpp", "c"}[source->language]);
    kl_error *err = kl_dir_make(kl_arena_printf(&j->arena, "%s/source", j->dir));
    if (!err && task->tools->recipe->is_cpu && !task->is_bare) {
        j->cpu_headers = kl_arena_printf(&j->arena, "%s/include", j->dir);
        if (!kl_is_dir(j->cpu_headers) && !(err = kl_dir_make(j->cpu_headers)))
            err = kl_host_headers_write(j->cpu_headers);
    }
    if (!err && kl_source_job_uses_nvcc(j, source->language))
        err = kl_peer_headers_write(kl_arena_printf(&j->arena, "%s/peers", j->dir));
    return err ? err : kl_source_job_write_flags(j);
}

void kl_source_job_finish(kl_source_job *j) {
    kl_strings_free(&j->request.names);
    kl_buf_free(&j->log);
    kl_buf_free(&j->object);
    kl_free(j->thunks);
    kl_arena_free(&j->arena);
}

bool kl_source_job_uses_nvcc(const kl_source_job *j, kl_language language) {
    return language == KL_LANGUAGE_CUDA && !j->cpu_headers;
}

/* A language other than the source's is that of generated code, which needs no first headers. */
static void add_compiler(kl_source_job *j, kl_language language, kl_strings *command) {
    const kl_recipe *recipe = j->tools->recipe;
    const char *standard = language == KL_LANGUAGE_C ? recipe->c_standard : recipe->cxx_standard;
    if (kl_source_job_uses_nvcc(j, language)) {
        kl_strings_add(command, j->tools->nvcc);
        const char *code = recipe->request.lto ? ",code=lto_" : ",code=sm_";
        for (const char *const *at = kl_strings_argv(&j->tools->nvcc_options); *at; at++)
            kl_strings_add(command, kl_arena_replace(&j->arena, *at, ",code=sm_", code));
        if (j->task->is_relocatable)
            kl_strings_add(command, "-rdc=true");
        kl_strings_addf(command, "-Xcompiler=@%s/flags", j->dir);
    } else {
        kl_strings_add_all(command, kl_strings_argv(&j->tools->host));
        kl_strings_add_all(command,
                           (const char *[]){"-x", language == KL_LANGUAGE_C ? "c" : "c++", NULL});
        kl_strings_addf(command, "@%s/flags", j->dir);
    }
    if (standard && takes_nvcc_options(j->task))
        kl_strings_addf(command, "-std=%s", standard);
    if (j->cpu_headers && j->source->language == KL_LANGUAGE_CUDA)
        kl_cpu_host_add_flags(recipe, language == KL_LANGUAGE_CUDA ? j->cpu_headers : NULL,
                              j->is_reading, command);
    if (language != j->source->language)
        return;
    const char *header;
    for (size_t i = 0; (header = kl_implied_header(&j->request, &i));)
        kl_strings_add_all(command, (const char *[]){"-include", header, NULL});
    kl_strings_add(command, "-include");
    kl_strings_addf(command, "%s/macros.h", j->dir);
    if (j->cpu_headers && language == KL_LANGUAGE_CUDA) /* it follows the user's NDEBUG */
        kl_strings_add_all(command, (const char *[]){"-include", "assert.h", NULL});
}

/* Returns what a compiler printed, less the lists of folders that -Wp,-v adds. nvcc's warnings
 * stand between those of its several runs of the preprocessor. */
static const char *drop_search_paths(kl_source_job *j, const char *printed) {
    kl_buf kept = {0};
    bool is_in_list = false;
    for (size_t length; *printed; printed += length) {
        length = strcspn(printed, "\n");
        length += printed[length] == '\n';
        is_in_list |= kl_starts_with(printed, "#include \"...\" search starts") ||
                      kl_starts_with(printed, "ignoring nonexistent directory") ||
                      kl_starts_with(printed, "ignoring duplicate directory") ||
                      kl_starts_with(printed, "clang -cc1 version");
        kl_buf_add(&kept, printed, is_in_list ? 0 : length);
        is_in_list &= !kl_starts_with(printed, "End of search list.");
    }
    return kl_arena_take(&j->arena, kl_buf_take(&kept));
}

kl_error *kl_source_job_run(kl_source_job *j, kl_language language, const char *phase,
                            const char *flags, const char *input, const char *output,
                            kl_buf *made) {
    kl_strings command = {0};
    add_compiler(j, language, &command);
    if (kl_source_job_uses_nvcc(j, language))
        kl_strings_addf(&command, "-Xcompiler=%s", flags);
    else
        kl_strings_split(&command, flags, ',');
    /* nvcc would delete the lists of headers that its preprocessor passes write. */
    if (kl_source_job_uses_nvcc(j, language) && kl_equal(phase, "-c"))
        kl_strings_add_all(&command, (const char *[]){"--keep", "--keep-dir", j->dir, NULL});
    kl_strings_add_all(&command, (const char *[]){phase, input, "-o", output, NULL});
    kl_process_result result;
    kl_error *err = kl_tools_run(j->tools, j->dir, &command, &result);
    const char *printed = kl_buf_text(&result.err);
    if (kl_starts_with(flags, "-v")) {
        printed = kl_deps_add_search_path(j->deps, printed, j->tools->dir);
    } else if (kl_task_is_in_extension(j->task)) {
        kl_deps_add_search_path(j->deps, printed, j->tools->dir);
        printed = drop_search_paths(j, printed);
    }
    kl_buf log = {0};
    kl_text_add_replaced(&log, printed, j->file, j->source->path);
    kl_buf_puts(&log, kl_buf_text(&result.out));
    if (!err && result.status && !log.size)
        kl_buf_printf(&log, "the compiler ended with status %d\n", result.status);
    kl_buf_truncate(&j->log, 0);
    kl_text_add_clean(&j->log, kl_buf_text(&log), log.size);
    j->ok = !err && !result.status;
    kl_buf_truncate(made, 0);
    if (j->ok)
        err = kl_file_read(output, made);
    if (!err && (log.failed || j->log.failed))
        err = kl_error_no_memory();
    kl_buf_free(&log);
    kl_process_result_free(&result);
    return err;
}

kl_error *kl_source_job_explain(kl_source_job *j) {
    const char *log = kl_buf_text(&j->log), *fix = NULL;
    if (j->cpu_headers)
        return kl_host_explain(&j->request, NULL, log);
    char *missing = kl_host_missing_header(log);
    if (missing)
        fix = kl_is_cuda_header(missing)
                  ? "if it is CUDA's header, install that part of the toolkit; "
                    "else add its folder to include_dirs"
                  : kl_missing_header_fix(missing);
    else if (strstr(log, "unsupported GNU") || strstr(log, "unsupported clang"))
        fix = "install a g++ that this nvcc supports, and name it in CXX";
    kl_free(missing);
    kl_error *err = kl_error_compile(log, "cannot compile %s", j->source->path);
    return fix ? kl_error_append(err, "\n  fix: %s", fix) : err;
}

/* nvcc takes the file of an assert from this directive, whatever the host compiler's flags say. */
void kl_source_job_add_text(const kl_source_job *j, kl_buf *text) {
    const char *path = j->source->path, *here = j->request.typed_in;
    bool is_below = here && kl_starts_with(path, here) && path[strlen(here)] == '/';
    kl_add_line_directive(text, is_below ? path + strlen(here) + 1 : path);
    kl_buf_printf(text, "%s\n\n", j->source->text);
}

kl_error *kl_source_job_preprocess(kl_source_job *j, const char *flags, kl_buf *out) {
    kl_error *err = NULL;
    for (bool again = true; !err && again;) {
        again = false;
        err = kl_source_job_run(j, j->source->language, "-E", flags, j->file,
                                kl_source_job_path(j, ".ii"), out);
        if (!err && j->cpu_headers)
            err = kl_cpu_host_add_headers(j->cpu_headers, kl_buf_text(out), kl_buf_text(&j->log),
                                          &again);
    }
    return err;
}

kl_error *kl_source_job_compile_host_pass(kl_source_job *j, kl_buf *object) {
    kl_buf preprocessed = {0}, text = {0};
    kl_error *err = kl_source_job_preprocess(j, "-MD", &preprocessed);
    if (!err && j->ok) {
        kl_cpu_host_rewrite(preprocessed.data, j->cpu_headers, j->task, &text);
        err = kl_source_job_write(j, kl_source_job_path(j, "_host.ii"), &text);
    }
    if (!err && j->ok)
        err = kl_source_job_run(j, KL_LANGUAGE_CXX, "-c", "-x,c++-cpp-output",
                                kl_source_job_path(j, "_host.ii"), kl_source_job_path(j, ".o"),
                                object);
    kl_buf_free(&preprocessed);
    return err;
}

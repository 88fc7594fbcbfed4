/* Each source has a folder:
 *
 *     source/NAME       the source and its thunks, alone so that it finds no header beside itself
 *     flags, macros.h   the host compiler's flags, and the user's macros
 *     include/          for the cpu device, the headers that stand for CUDA's
 *     NAME.ii           the source, preprocessed for the host
 *     NAME.o, *.d       the object, and the headers that each of the compiler's passes read
 *
 * nvcc splits its arguments at commas and runs its tools through a shell, so no path or macro of
 * the user's is on its command line. */
#include "library/build/source.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "compile/advice.h"
#include "compile/cached.h"
#include "compile/implied.h"
#include "compile/live_text.h"
#include "compile/nvcc.h"
#include "compile/probe.h"
#include "cpu/compile/headers.h"
#include "cpu/compile/log.h"
#include "cxx/statics.h"
#include "image/import.h"
#include "library/build/cpu_host.h"
#include "library/build/names.h"
#include "library/build/object.h"
#include "symbol/canonical.h"

#include <stdio.h>

typedef struct job {
    kl_task *task;
    const kl_tools *tools;
    const kl_source_file *source;
    kl_request request; /* borrows all but its names */
    kl_deps *deps;      /* or NULL */
    kl_arena arena;
    const char *dir, *stem, *file;
    const char *cpu_headers; /* their folder, or NULL in a build for a GPU */
    bool is_reading;         /* the preprocessor's output is for kl_definitions_read */
    bool is_full;            /* an extension's source gets all of the headers */
    char unit[16];           /* tells its entries from those of other sources */
    kl_thunk *thunks;
    size_t thunk_count;
    kl_buf log, object;
    bool ok; /* the last command succeeded */
} job;

static const char *path_of(job *j, const char *suffix) {
    return kl_arena_printf(&j->arena, "%s/%s%s", j->dir, j->stem, suffix);
}

/* Frees text. */
static kl_error *write_file(job *j, const char *path, kl_buf *text) {
    kl_error *err = text->failed || j->arena.failed
                        ? kl_error_no_memory()
                        : kl_file_write(path, kl_buf_text(text), text->size);
    kl_buf_free(text);
    return err;
}

static bool is_in_extension(const kl_task *task) {
    return task->tools->recipe->is_extension && !task->is_bare;
}

/* Whether the options that are spelled as nvcc's apply to the task's source. */
static bool takes_nvcc_options(const kl_task *task) {
    return !task->is_bare && (!is_in_extension(task) || task->source->language == KL_LANGUAGE_CUDA);
}

/* The result borrows the recipe's lists. */
static kl_request request_of(const kl_task *task) {
    const kl_recipe *recipe = task->tools->recipe;
    if (takes_nvcc_options(task))
        return recipe->request;
    return task->is_bare ? (kl_request){0}
                         : (kl_request){.include_dirs = recipe->extension.cxx_include_dirs};
}

static const char *const *host_options_of(const kl_task *task) {
    const kl_recipe *recipe = task->tools->recipe;
    static const kl_strings none;
    return kl_strings_argv(takes_nvcc_options(task) ? &recipe->host_options
                           : task->is_bare          ? &none
                                                    : &recipe->extension.cxx_options);
}

static kl_error *write_flags(job *j) {
    const kl_tools *tools = j->tools;
    kl_buf flags = {0}, macros = {0};
    /* A program or an extension is optimised only when asked, as by nvcc and by torch. */
    kl_buf_puts(&flags, tools->recipe->is_program || is_in_extension(j->task) ? "-Wno-psabi\n"
                                                                              : "-O2 -Wno-psabi\n");
    if (is_in_extension(
            j->task)) /* its compile lists the search path, since nothing reads it first */
        kl_buf_puts(&flags, j->is_full ? "-Wp,-v -D" KL_FULL_HEADERS_MACRO "\n" : "-Wp,-v\n");
    kl_strings first_dirs = {0};
    if (j->cpu_headers)
        kl_host_headers_list_dirs(j->cpu_headers, &j->request.include_dirs, &first_dirs);
    for (size_t i = 0; i < first_dirs.count; i++)
        kl_flags_add(&flags, "-I", first_dirs.items[i]);
    kl_strings_free(&first_dirs);
    for (const char *const *option = host_options_of(j->task); *option; option++)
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
    for (size_t i = 0; takes_nvcc_options(j->task) && i < tools->recipe->first_headers.count; i++)
        kl_buf_printf(&macros, "#include \"%s\"\n", tools->recipe->first_headers.items[i]);
    /* These may be the system's own folders, which must not come before the C++ library's. */
    if (tools->home.include_dir)
        kl_flags_add(&flags, "-idirafter", tools->home.include_dir);
    const char *cuda = j->source->language == KL_LANGUAGE_CUDA ? NULL : tools->cuda_include_dir;
    if (cuda && !kl_equal(cuda, "/usr/include")) {
        kl_flags_add(&flags, "-isystem", cuda);
        kl_flags_add(&flags, "-isystem", kl_arena_printf(&j->arena, "%s/cccl", cuda));
    }
    kl_error *err = write_file(j, kl_arena_printf(&j->arena, "%s/macros.h", j->dir), &macros);
    if (!err)
        err = write_file(j, kl_arena_printf(&j->arena, "%s/flags", j->dir), &flags);
    kl_buf_free(&flags);
    return err;
}

static kl_error *start(kl_task *task, kl_deps *deps, job *j) {
    const kl_source_file *source = task->source;
    *j = (job){task, task->tools, source, request_of(task), .deps = deps};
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
    return err ? err : write_flags(j);
}

static void finish(job *j) {
    kl_strings_free(&j->request.names);
    kl_buf_free(&j->log);
    kl_buf_free(&j->object);
    kl_free(j->thunks);
    kl_arena_free(&j->arena);
}

static bool uses_nvcc(const job *j, kl_language language) {
    return language == KL_LANGUAGE_CUDA && !j->cpu_headers;
}

/* A language other than the source's is that of generated code, which needs no first headers. */
static void add_compiler(job *j, kl_language language, kl_strings *command) {
    const kl_recipe *recipe = j->tools->recipe;
    const char *standard = language == KL_LANGUAGE_C ? recipe->c_standard : recipe->cxx_standard;
    if (uses_nvcc(j, language)) {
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
static const char *drop_search_paths(job *j, const char *printed) {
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

/* Runs a compiler, and sets j->log, j->ok and, on success, *made. flags is a list with commas, for
 * the host compiler. */
static kl_error *run(job *j, kl_language language, const char *phase, const char *flags,
                     const char *input, const char *output, kl_buf *made) {
    kl_strings command = {0};
    add_compiler(j, language, &command);
    if (uses_nvcc(j, language))
        kl_strings_addf(&command, "-Xcompiler=%s", flags);
    else
        kl_strings_split(&command, flags, ',');
    /* nvcc would delete the lists of headers that its preprocessor passes write. */
    if (uses_nvcc(j, language) && kl_equal(phase, "-c"))
        kl_strings_add_all(&command, (const char *[]){"--keep", "--keep-dir", j->dir, NULL});
    kl_strings_add_all(&command, (const char *[]){phase, input, "-o", output, NULL});
    kl_process_result result;
    kl_error *err = kl_tools_run(j->tools, j->dir, &command, &result);
    const char *printed = kl_buf_text(&result.err);
    if (kl_starts_with(flags, "-v")) {
        printed = kl_deps_add_search_path(j->deps, printed, j->tools->dir);
    } else if (is_in_extension(j->task)) {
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

static kl_error *explain(job *j) {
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
static void add_source(const job *j, kl_buf *text) {
    const char *path = j->source->path, *here = j->request.typed_in;
    bool is_below = here && kl_starts_with(path, here) && path[strlen(here)] == '/';
    kl_add_line_directive(text, is_below ? path + strlen(here) + 1 : path);
    kl_buf_printf(text, "%s\n\n", j->source->text);
}

/* Preprocesses j->file. For the cpu device it does so again after each stand-in that it adds. */
static kl_error *preprocess(job *j, const char *flags, kl_buf *out) {
    kl_error *err = NULL;
    for (bool again = true; !err && again;) {
        again = false;
        err = run(j, j->source->language, "-E", flags, j->file, path_of(j, ".ii"), out);
        if (!err && j->cpu_headers)
            err = kl_cpu_host_add_headers(j->cpu_headers, kl_buf_text(out), kl_buf_text(&j->log),
                                          &again);
    }
    return err;
}

static kl_error *compile_host_pass(job *j, kl_buf *object) {
    kl_buf preprocessed = {0}, text = {0};
    kl_error *err = preprocess(j, "-MD", &preprocessed);
    if (!err && j->ok) {
        kl_cpu_host_rewrite(preprocessed.data, j->cpu_headers, j->task, &text);
        err = write_file(j, path_of(j, "_host.ii"), &text);
    }
    if (!err && j->ok)
        err = run(j, KL_LANGUAGE_CXX, "-c", "-x,c++-cpp-output", path_of(j, "_host.ii"),
                  path_of(j, ".o"), object);
    kl_buf_free(&preprocessed);
    return err;
}

static kl_error *read_definitions(job *j) {
    kl_task *task = j->task;
    kl_buf text = {0};
    add_source(j, &text);
    kl_error *err = write_file(j, j->file, &text);
    j->is_reading = true;
    if (!err)
        err = preprocess(j, "-v,-U__CUDA_ARCH__", &task->preprocessed);
    if (!err && !j->ok) /* the errors are lost among what -v prints */
        err = run(j, j->source->language, "-E", "-U__CUDA_ARCH__", j->file, path_of(j, ".ii"),
                  &task->preprocessed);
    j->is_reading = false;
    if (err || !j->ok)
        return err ? err : explain(j);
    if (j->deps && strstr(kl_buf_text(&task->preprocessed), ".incbin"))
        j->deps->uncacheable = "the assembler reads a file for it";
    /* nvcc reaches its headers through its own folder. */
    const char *nvcc = j->tools->nvcc ? j->tools->nvcc : j->dir;
    const char *cuda_dir =
        kl_arena_printf(&j->arena, "%s/../", kl_arena_take(&j->arena, kl_path_dir(nvcc)));
    kl_definitions_read(task->preprocessed.data, j->cpu_headers ? j->cpu_headers : cuda_dir,
                        &task->definitions);
    return task->definitions.tokens.arena.failed ? kl_error_no_memory() : NULL;
}

kl_error *kl_task_read(kl_task *task) {
    job j;
    kl_error *err = start(task, NULL, &j);
    if (!err)
        err = read_definitions(&j);
    finish(&j);
    return err;
}

static bool has_static_in(const job *j, const char *words) {
    kl_static_search search = {0};
    return j->source->language == KL_LANGUAGE_CUDA &&
           kl_next_local_static(&j->task->definitions.tokens, words, &search);
}

static bool has_device_state(const job *j) {
    return j->task->is_addition || j->task->definitions.has_device_variables ||
           has_static_in(j, " device global ");
}

/* To share a source's device variables with its kernels, kernlink needs one kernel to ask the CUDA
 * runtime about. So a source that has variables gets an empty one. */
static const char *list_thunks(job *j) {
    if (j->tools->recipe->is_program)
        return "";
    kl_definitions *definitions = &j->task->definitions;
    bool is_c = j->source->language == KL_LANGUAGE_C,
         needs_anchor = uses_nvcc(j, j->source->language) && has_device_state(j);
    for (size_t i = 0; !j->task->is_addition && i < definitions->count; i++) {
        const kl_definition *d = &definitions->items[i];
        if (d->kind != KL_DEFINES_FUNCTION ||
            (is_c && !(kl_c_is_usable_name(d->name) && kl_object_exports(&j->object, d->name))))
            continue;
        KL_PUSH_VALUE(j->arena, j->thunks, j->thunk_count, (kl_thunk){.definition = d});
    }
    kl_definition *anchor = needs_anchor ? kl_arena_alloc(&j->arena, 1, sizeof *anchor) : NULL;
    if (anchor) {
        *anchor = (kl_definition){
            .is_kernel = true,
            .scope = "",
            .opening = "",
            .params = "",
            .name = kl_arena_printf(
                &j->arena, KL_ANCHOR_PREFIX "%s%s", j->unit,
                j->task->is_addition
                    ? kl_arena_printf(&j->arena, "_%zu", j->tools->recipe->earlier_count)
                    : "")};
        KL_PUSH_VALUE(j->arena, j->thunks, j->thunk_count, (kl_thunk){.definition = anchor});
    }
    for (size_t i = 0; i < j->task->names.count; i++) {
        kl_thunk thunk;
        if (kl_thunk_for_name(definitions, j->task->names.items[i], &thunk))
            KL_PUSH_VALUE(j->arena, j->thunks, j->thunk_count, thunk);
    }
    return anchor
               ? kl_arena_printf(&j->arena, "extern \"C\" __global__ void %s() {}\n", anchor->name)
               : "";
}

static bool has_thunks(const job *j) {
    bool any = false;
    for (size_t i = 0; i < j->thunk_count; i++)
        any |= j->thunks[i].form != KL_THUNK_DROPPED;
    return any;
}

/* A C file is compiled already, and its thunks go in an object of their own. */
static kl_error *compile_thunks(job *j, kl_buf *object) {
    enum { MOST_TRIES = 6 };
    bool is_c = j->source->language == KL_LANGUAGE_C;
    const char *anchor = list_thunks(j), *file = is_c ? path_of(j, "_thunks.cpp") : j->file;
    kl_error *err = NULL;
    for (int tries = 1; !err && (!is_c || has_thunks(j)); tries++) {
        kl_buf text = {0};
        if (!is_c)
            add_source(j, &text);
        kl_buf_puts(&text, anchor);
        if (has_thunks(j))
            kl_thunks_write(&j->task->definitions, j->thunks, j->thunk_count, j->unit, is_c, &text);
        err = write_file(j, file, &text);
        if (!err && j->cpu_headers && j->source->language == KL_LANGUAGE_CUDA)
            err = compile_host_pass(j, object);
        else if (!err)
            err = run(j, is_c ? KL_LANGUAGE_CXX : j->source->language, "-c", is_c ? "-w" : "-MD",
                      file, path_of(j, is_c ? "_thunks.o" : ".o"), object);
        if (err || j->ok)
            break;
        bool is_ours = false;
        if (tries < MOST_TRIES)
            err = kl_thunks_handle_errors(j->thunks, j->thunk_count, j->source->path,
                                          kl_buf_text(&j->log), tries + 1 == MOST_TRIES, &is_ours);
        if (!err && !is_ours)
            err = explain(j);
    }
    return err;
}

static void report_headers(job *j) {
    kl_strings names = {0};
    kl_error_free(kl_dir_list(j->dir, &names));
    bool any = false;
    for (size_t i = 0; i < names.count; i++) {
        kl_buf rule = {0};
        if (kl_ends_with(names.items[i], ".d"))
            kl_error_free(
                kl_file_read(kl_arena_printf(&j->arena, "%s/%s", j->dir, names.items[i]), &rule));
        kl_deps_add_rule(j->deps, kl_buf_text(&rule), j->tools->dir, j->source->path);
        any |= rule.size != 0;
        kl_buf_free(&rule);
    }
    if (!any || names.failed)
        j->deps->uncacheable = "the preprocessor did not list its headers";
    kl_strings_free(&names);
}

static kl_error *describe(job *j, kl_buf *with_thunks, kl_buf *lines) {
    const kl_definitions *definitions = &j->task->definitions;
    for (size_t i = 0; i < definitions->count; i++) {
        const kl_definition *d = &definitions->items[i];
        kl_table_names list = d->kind == KL_DEFINES_TEMPLATE          ? KL_TEMPLATES
                              : d->kind == KL_DEFINES_DEVICE_FUNCTION ? KL_DEVICE_FUNCTIONS
                              : d->kind == KL_DEFINES_LATER && j->source->language != KL_LANGUAGE_C
                                  ? KL_LATER_FUNCTIONS
                                  : KL_NAME_LISTS;
        if (list != KL_NAME_LISTS)
            kl_table_add_name(lines, list, kl_arena_printf(&j->arena, "%s%s", d->scope, d->name));
    }
    kl_error *err = with_thunks->size ? kl_object_add_entries(with_thunks, j->thunks,
                                                              j->thunk_count, j->unit, lines)
                                      : NULL;
    if (has_static_in(j, " global "))
        kl_buf_puts(lines, KL_TABLE_STATE "\n");
    if (has_static_in(j, " device "))
        kl_buf_puts(lines, KL_TABLE_DEVICE_STATIC "\n");
    return err || j->task->is_bare ? err : kl_object_add_state(&j->object, lines);
}

static kl_error *compile_as_written(job *j) {
    if (j->cpu_headers && j->source->language == KL_LANGUAGE_CUDA)
        return compile_host_pass(j, &j->object);
    kl_error *err = j->cpu_headers ? preprocess(j, "-w", &j->object) : NULL; /* for its stand-ins */
    return err ? err
               : run(j, j->source->language, "-c", "-MD", j->file, path_of(j, ".o"), &j->object);
}

/* An extension's headers leave out what is slow to compile, unless the source fails without it. */
static kl_error *compile_in_tiers(job *j, kl_program *out) {
    kl_buf text = {0};
    add_source(j, &text);
    kl_error *err = write_file(j, j->file, &text);
    if (!err)
        err = compile_as_written(j);
    j->is_full = !err && !j->ok;
    if (j->is_full && !(err = write_flags(j)))
        err = compile_as_written(j);
    if (strstr(j->source->text, ".incbin"))
        j->deps->uncacheable = "the assembler reads a file for it";
    out->log = kl_arena_printf(&out->arena, "%s", kl_buf_text(&j->log));
    return err || j->ok ? err : explain(j);
}

static kl_error *compile_with_thunks(job *j, kl_buf *second, kl_buf *lines, kl_program *out) {
    bool is_c = j->source->language == KL_LANGUAGE_C;
    kl_error *err = read_definitions(j);
    if (!err && j->task->is_bare)
        kl_definitions_free(&j->task->definitions);
    if (!err && is_c)
        err = run(j, KL_LANGUAGE_C, "-c", "-MD", j->file, path_of(j, ".o"), &j->object);
    if (!err && !j->ok)
        err = explain(j);
    if (!err && !is_c)
        err = compile_thunks(j, &j->object);
    out->log = kl_arena_printf(&out->arena, "%s", kl_buf_text(&j->log));
    if (!err && is_c)
        err = compile_thunks(j, second);
    return err ? err : describe(j, is_c ? second : &j->object, lines);
}

/* The program's code is three blobs: the two objects, and the lines. */
static kl_error *compile(job *j, kl_program *out) {
    kl_buf second = {0}, lines = {0}, code = {0};
    kl_error *err = is_in_extension(j->task) ? compile_in_tiers(j, out)
                                             : compile_with_thunks(j, &second, &lines, out);
    if (!err)
        report_headers(j);
    kl_buf_add_blob(&code, j->object.data, j->object.size);
    kl_buf_add_blob(&code, second.data, second.size);
    kl_buf_add_string(&code, lines.data);
    out->code = kl_arena_copy(&out->arena, kl_buf_text(&code), out->code_size = code.size);
    out->arena.failed |= lines.failed || code.failed || j->arena.failed ||
                         j->request.names.failed || j->task->definitions.tokens.arena.failed;
    kl_buf_free(&second);
    kl_buf_free(&lines);
    kl_buf_free(&code);
    return err;
}

static kl_error *keep_live_text(job *j, kl_program *out) {
    kl_buf text = {0}, preprocessed = {0};
    kl_add_line_directive(&text, j->source->path);
    kl_live_text_prepare(j->source->text, &text);
    kl_error *err = write_file(j, j->file, &text);
    if (!err)
        err = preprocess(j, j->cpu_headers ? "-v,-MD,-U__KL_HOST" : "-v,-MD", &preprocessed);
    if (!err && !j->ok)
        err = explain(j);
    if (!err) {
        report_headers(j);
        err = kl_live_text_keep(kl_buf_text(&preprocessed), j->deps, j->tools->dir, out);
    }
    kl_buf_free(&preprocessed);
    return err;
}

static kl_error *backend(void *task, const kl_request *request, kl_deps *deps, kl_program *out) {
    kl_tools *tools = (kl_tools *)((kl_task *)task)->tools;
    kl_error *err = tools->dir ? NULL : kl_tools_start(tools); /* only live text starts them here */
    if (err)
        return err;
    job j;
    err = start(task, deps, &j);
    kl_strings_adopt(&deps->user_dirs, kl_path_dir(request->path));
    kl_strings_add_all(&deps->user_dirs, kl_strings_argv(&request->include_dirs));
    const kl_recipe *recipe = tools->recipe;
    kl_option_words_add(&deps->options, kl_strings_argv(&recipe->request.options));
    kl_option_words_add(&deps->options, host_options_of(task));
    if (!err)
        err = j.task->wants_live_text ? keep_live_text(&j, out) : compile(&j, out);
    finish(&j);
    return err;
}

static void forget_definitions(kl_task *task) {
    kl_definitions_free(&task->definitions);
    kl_buf_free(&task->preprocessed);
}

kl_error *kl_task_compile(kl_task *task) {
    const kl_tools *tools = task->tools;
    kl_buf key = {0};
    kl_buf_printf(&key, "%d %d %s %s %d %zu", task->wants_live_text, task->source->language,
                  kl_builder_files_digest, tools->nvcc && !task->wants_live_text ? tools->nvcc : "",
                  task->is_relocatable +
                      2 * (tools->recipe->is_cpu && tools->recipe->cuda_count > 1),
                  task->is_addition ? tools->recipe->earlier_count : 0);
    kl_buf_add_string(&key, tools->identity.data);
    kl_buf_add_list(&key, &task->names);
    kl_request request = {.source = task->source->text, .path = task->source->path, .arch = "host"};
    if (!task->is_bare) {
        kl_recipe_add_compile_key(tools->recipe, &key);
        request.include_dirs = request_of(task).include_dirs;
        request.defines = request_of(task).defines;
    }
    char identity[KL_DIGEST_HEX_SIZE];
    kl_digest digest = kl_sha256(kl_buf_text(&key), key.size);
    kl_digest_hex(&digest, identity);
    kl_task_clear(task);
    kl_error *err = key.failed
                        ? kl_error_no_memory()
                        : kl_compile_cached(&request, identity, backend, task, &task->program);
    kl_buf_free(&key);
    forget_definitions(task);
    if (task->wants_live_text)
        return err;
    kl_reader code = kl_reader_over(task->program.code, task->program.code_size);
    for (size_t i = 0; i < KL_COUNT(task->objects); i++)
        task->objects[i].data = kl_read_blob(&code, &task->objects[i].size);
    task->lines = kl_read_blob(&code, NULL);
    if (!err && task->program.from_cache && !task->is_bare)
        kl_tools_remark(tools->recipe, "%s is in the cache", task->source->path);
    return err;
}

void kl_task_clear(kl_task *task) {
    forget_definitions(task);
    kl_program_free(&task->program);
}

#include "library/build/link.h"

#include "base/file.h"
#include "base/text.h"
#include "compile/nvcc.h"
#include "doctor/doctor.h"
#include "image/import.h"
#include "library/build/addition.h"
#include "library/build/cpu_symbols.h"
#include "library/build/glue.h"
#include "library/build/table.h"
#include "symbol/spelling.h"
#include "toolkit/cublas.h"

typedef struct job {
    const kl_tools *tools;
    const kl_task *tasks;
    size_t task_count;
    kl_libraries *libraries;
    kl_arena arena;
    kl_strings objects;
    const char **object_of; /* by task */
    kl_addition *addition;  /* NULL for a whole library */
    kl_cpu_symbols cpu_symbols;
    kl_strings libc_names;
    const char *output;
    kl_buf log;       /* of the last command, as users should see it */
    kl_buf printed;   /* its standard output */
    bool needs_torch; /* the extension lists KL_TORCH_CUDA_LIBRARY */
    bool ok;
} job;

static const char *path_of(job *j, const char *name) {
    return kl_arena_printf(&j->arena, "%s/%s", j->tools->dir, name);
}

/* Appends text to out, with the user's file names in place of the temporary ones. */
static void add_tidy(job *j, const char *text, kl_buf *out) {
    const char *output = j->tools->recipe->output;
    for (size_t i = 0; i < j->task_count; i++)
        text = kl_arena_replace(&j->arena, text, j->object_of[i], j->tasks[i].source->path);
    text = kl_arena_replace(&j->arena, text, j->output, output ? output : kl_path_base(j->output));
    kl_text_add_clean(out, text, strlen(text));
}

static kl_error *run(job *j, kl_strings *command) {
    kl_process_result result;
    command->failed |= j->arena.failed || j->objects.failed;
    kl_error *err = kl_tools_run(j->tools, j->tools->dir, command, &result);
    kl_buf demangled = {0};
    kl_text_add_demangled(&demangled, kl_buf_text(&result.err));
    kl_buf_truncate(&j->log, 0);
    add_tidy(j, kl_buf_text(&demangled), &j->log);
    kl_buf_free(&demangled);
    j->ok = !err && !result.status;
    kl_buf_free(&j->printed);
    j->printed = result.out;
    kl_buf_free(&result.err);
    return err;
}

static bool is_linked(const job *j, const kl_task *task) {
    return !j->addition || task->is_addition || task->is_bare;
}

static kl_error *write_object(job *j, const kl_task *task, kl_reader object, const char *path) {
    kl_buf bytes = {0};
    kl_buf_add(&bytes, object.data, object.size);
    kl_error *err = bytes.failed ? kl_error_no_memory() : NULL;
    if (!err && j->tools->recipe->is_cpu && task->source->language == KL_LANGUAGE_CUDA)
        err = kl_cpu_symbols_read(&j->cpu_symbols, &bytes, is_linked(j, task));
    if (!err && j->libc_names.count)
        err = kl_libc_names_rename(&j->libc_names, &bytes);
    if (!err && !task->is_bare && kl_recipe_is_library(j->tools->recipe))
        err = kl_mark_private_symbols(&bytes, task->number);
    if (!err && j->addition && is_linked(j, task))
        err = kl_addition_edit(j->addition, task, &bytes);
    if (!err && !(err = kl_file_write(path, bytes.data, bytes.size)) && is_linked(j, task))
        kl_strings_add(&j->objects, path);
    kl_buf_free(&bytes);
    return err;
}

static kl_error *write_objects(job *j) {
    const kl_recipe *recipe = j->tools->recipe;
    for (size_t i = 0; recipe->is_cpu && recipe->is_program && i < j->task_count; i++)
        kl_libc_names_find(j->tasks[i].objects[0], j->cpu_symbols.module, &j->libc_names);
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < j->task_count; i++) {
        for (size_t n = 0; !err && n < KL_COUNT(j->tasks[i].objects); n++) {
            const char *path =
                kl_arena_printf(&j->arena, "%s/%zu%s.o", j->tools->dir, i, n ? "_thunks" : "");
            if (!n)
                j->object_of[i] = path;
            if (j->tasks[i].objects[n].size)
                err = write_object(j, &j->tasks[i], j->tasks[i].objects[n], path);
        }
    }
    return err;
}

/* An addition takes only the linked fatbin from its device link, since the rest is the start-up
 * code of every source. */
static kl_error *embed_device_code(job *j) {
    kl_buf object = {0};
    kl_elf elf = {0};
    kl_elf_section code;
    kl_error *err = kl_file_read(path_of(j, "device.o"), &object);
    if (!err && !(err = kl_elf_open(object.data, object.size, &elf)))
        err = kl_elf_section_named(&elf, ".nv_fatbin", &code)
                  ? kl_file_write(path_of(j, "device.fatbin"), code.data.data, code.data.size)
                  : kl_error_new(KL_ERROR_COMPILE, "the device link made no fatbin");
    kl_buf_printf(&j->addition->placeholders,
                  ".pushsection .nv_fatbin, \"a\"; .balign 8; __kl_fatbin: .incbin \"%s\"; "
                  ".popsection\n",
                  path_of(j, "device.fatbin"));
    kl_buf_free(&object);
    return err;
}

/* Assumes that an object or archive has state, and that any input may keep addresses of code. */
static void add_input_lines(const job *j, kl_buf *lines) {
    const kl_strings *inputs = &j->libraries->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        kl_buf_puts(lines, *inputs->items[i] == '/' ? KL_TABLE_STATE "\n" KL_TABLE_RESIDENT "\n"
                                                    : KL_TABLE_RESIDENT "\n");
}

/* The runtime's threads outlive a call, so such a library is never unloaded. */
static kl_error *embed_cpu_code(job *j, kl_buf *lines, kl_buf *source) {
    const kl_program *module = j->cpu_symbols.module;
    const char *path = path_of(j, "device.so");
    kl_buf_puts(lines, KL_TABLE_RESIDENT "\n");
    kl_error *err = kl_file_write(path, module->code ? module->code : "", module->code_size);
    return err ? err : kl_cpu_symbols_write(&j->cpu_symbols, j->tools->recipe, path, lines, source);
}

static kl_error *compile_table(job *j, bool embeds_device_code) {
    kl_buf lines = {0}, source = {0};
    for (size_t i = 0; i < j->task_count; i++)
        if (is_linked(j, &j->tasks[i]))
            kl_buf_puts(&lines, j->tasks[i].lines);
    add_input_lines(j, &lines);
    const kl_recipe *recipe = j->tools->recipe;
    kl_error *err = recipe->is_cpu       ? embed_cpu_code(j, &lines, &source)
                    : embeds_device_code ? embed_device_code(j)
                                         : NULL;
    if (!err && recipe->is_extension)
        kl_glue_write_source(recipe, j->tasks, j->task_count, j->libraries, &source);
    else if (!err && !recipe->is_program)
        err = kl_table_write_source(
            kl_buf_text(&lines), recipe->is_cpu ? KL_TABLE_FOR_CPU : KL_TABLE_FOR_GPU,
            j->libraries->has_kernels, embeds_device_code ? "__kl_fatbin" : NULL, &source);
    if (j->addition) {
        kl_buf_puts(&source, "__asm__(");
        kl_add_c_string(&source, kl_buf_text(&j->addition->placeholders));
        kl_buf_puts(&source, ");\n");
    }
    if (!err)
        err = lines.failed || source.failed
                  ? kl_error_no_memory()
                  : kl_file_write(path_of(j, "table.c"), kl_buf_text(&source), source.size);
    kl_buf_free(&lines);
    kl_buf_free(&source);
    if (err)
        return err;
    kl_strings command = {0};
    kl_strings_add_all(&command, kl_strings_argv(&j->tools->host));
    kl_strings_add_all(&command,
                       (const char *[]){"-x", "c", "-w", "-fPIC", "-c", path_of(j, "table.c"), "-o",
                                        path_of(j, "table.o"), NULL});
    if (recipe->is_extension)
        kl_strings_add_all(&command, (const char *[]){"-I", recipe->extension.headers, NULL});
    kl_strings_add(&j->objects, path_of(j, "table.o"));
    err = run(j, &command);
    return err || j->ok
               ? err
               : kl_error_compile(kl_buf_text(&j->log), "cannot compile the table of functions");
}

/* Gives nvcc a symbolic link to a file of the user's, since its own path may be unsafe in a shell.
 */
static kl_error *add_link_to(job *j, const char *target, const char *name, const char *flag,
                             kl_strings *command) {
    kl_strings_addf(command, "%s%s", flag, path_of(j, name));
    return kl_file_link(target, path_of(j, name));
}

static kl_error *link_device_code(job *j) {
    const kl_strings *others = &j->libraries->with_device_code;
    const kl_tools *tools = j->tools;
    if (!tools->nvcc) {
        kl_buf text = {0};
        kl_buf_printf(&text, "%s needs a device link, and there is no nvcc\n", others->items[0]);
        kl_nvcc_add_fix(&tools->every_nvcc, &text);
        return kl_error_from_buf(KL_ERROR_COMPILE, &text);
    }
    const char *nvcc = tools->nvcc;
    kl_error *err = tools->recipe->request.lto ? kl_nvcc_for_lto(tools, &j->arena, &nvcc) : NULL;
    if (err)
        return err;
    kl_strings command = {0};
    kl_strings_add(&command, nvcc);
    kl_strings_add_all(&command, kl_strings_argv(&tools->nvcc_options));
    kl_strings_add_all(&command,
                       (const char *[]){"-Xcompiler=-fPIC", "-dlink",
                                        tools->recipe->request.lto ? "-dlto" : NULL, NULL});
    for (size_t i = 0; i < j->task_count; i++)
        if (j->tasks[i].is_relocatable)
            kl_strings_add(&command, j->object_of[i]);
    err = add_link_to(j, tools->cuda_library_dir, "cuda", "-L", &command);
    for (size_t i = 0; !err && i < others->count; i++)
        err =
            add_link_to(j, others->items[i],
                        kl_arena_printf(&j->arena, "input%zu%s", i, strrchr(others->items[i], '.')),
                        "", &command);
    kl_strings_add_all(&command, (const char *[]){"-o", path_of(j, "device.o"), NULL});
    if (!j->addition)
        kl_strings_add(&j->objects, path_of(j, "device.o"));
    if (err || (err = run(j, &command)) || j->ok) {
        kl_strings_free(&command);
        return err;
    }
    err = kl_error_compile(kl_buf_text(&j->log), "cannot link the device code of %s",
                           tools->recipe->title);
    if (strstr(kl_buf_text(&j->log), "Undefined reference"))
        return kl_error_append(err,
                               "\n  fix: add the source that defines it; if that is a template, "
                               "instantiate it there, or define it in the header");
    if (strstr(kl_buf_text(&j->log), "Multiple definition"))
        return kl_error_append(
            err, "\n  fix: define it in one source; in a header, make it inline or static");
    return err;
}

/* The archive of kl_gemm opens cuBLAS by itself, and finds it on the run path. */
static void add_cublas_if_needed(job *j) {
    bool is_needed = false;
    for (size_t i = 0; i < j->task_count; i++)
        is_needed |= j->tasks[i].objects->size &&
                     memmem(j->tasks[i].objects->data, j->tasks[i].objects->size, "kl_gemm",
                            sizeof "kl_gemm") != NULL;
    kl_strings found = {0};
    if (is_needed)
        kl_cublas_list(&found);
    if (found.count)
        kl_libraries_add_run_path(j->libraries, found.items[0]);
    kl_strings_free(&found);
}

/* In a link these flags add start-up code that makes the whole process flush small numbers to zero.
 */
static bool sets_rounding(const char *flag) {
    return kl_equal(flag, "-ffast-math") || kl_equal(flag, "-Ofast") ||
           kl_equal(flag, "-funsafe-math-optimizations");
}

/* -Bsymbolic-functions keeps a function named like one of libc's from calling that instead. RPATH,
 * unlike RUNPATH, also serves the libraries that this one's libraries need. */
static kl_error *link_host_code(job *j, bool is_strict) {
    const kl_tools *tools = j->tools;
    kl_strings command = {0};
    kl_strings_add_all(&command, kl_strings_argv(&tools->host));
    for (const char *const *flag = kl_strings_argv(&tools->recipe->host_options); *flag; flag++)
        if (!sets_rounding(*flag))
            kl_strings_add(&command, *flag);
    bool is_program = tools->recipe->is_program;
    kl_strings_add_all(&command,
                       (const char *[]){"-o", j->output, is_program ? NULL : "-shared", NULL});
    kl_strings_add_all(&command, kl_strings_argv(&j->objects));
    kl_strings_add(&command,
                   "-Wl,-t,-z,now,-z,noexecstack,-Bsymbolic-functions,--disable-new-dtags");
    if (is_strict)
        kl_strings_add(&command, "-Wl,--no-undefined");
    if (tools->recipe->is_extension)
        kl_strings_addf(&command, "-Wl,--warn-unresolved-symbols,--version-script=%s",
                        path_of(j, "exports"));
    for (size_t i = 0; !tools->recipe->extension.is_portable && i < j->libraries->run_paths.count;
         i++)
        kl_strings_add_all(&command, (const char *[]){"-Xlinker", "-rpath", "-Xlinker",
                                                      j->libraries->run_paths.items[i], NULL});
    kl_strings_add_all(&command, kl_strings_argv(&tools->recipe->link_options));
    bool is_checked = kl_recipe_checks_on_gpu(tools->recipe);
    const char *wrapped = is_checked ? "-Wl " KL_WRAPPED_FUNCTIONS " " KL_WRAPPED_FOR_CHECKS
                                     : "-Wl " KL_WRAPPED_FUNCTIONS;
    if (j->libraries->has_kernels && (!is_program || is_checked))
        kl_strings_add(&command, kl_arena_replace(&j->arena, wrapped, " ", ",--wrap="));
    if (j->addition) {
        kl_strings_split(&command, kl_import_link_flags, ' ');
        kl_strings_add(&command, "-Wl,--gc-sections,--exclude-libs,ALL");
    }
    kl_strings_add(&command, "-Wl,--no-as-needed,--start-group");
    for (const char *const *input = kl_strings_argv(&j->libraries->inputs); *input; input++)
        if (!j->addition || !kl_ends_with(*input, ".o")) /* the library has all of an object */
            kl_strings_add(&command, *input);
    kl_strings_add(&command, "-Wl,--end-group,--as-needed");
    if (tools->recipe->is_cpu && !j->addition) { /* an addition may need any part of it */
        kl_strings_add(&command, "-Wl,--whole-archive");
        kl_strings_addf(&command, "%s/libkernlink_cpu.a", tools->home.library_dir);
        kl_strings_add(&command, "-Wl,--no-whole-archive");
    }
    if (tools->home.archive)
        kl_strings_add(&command, tools->home.archive);
    const char *device_runtime =
        kl_arena_printf(&j->arena, "%s/libcudadevrt.a", tools->nvcc ? tools->cuda_library_dir : "");
    if (kl_is_file(device_runtime))
        kl_strings_add(&command, device_runtime);
    if (tools->nvcc)
        kl_strings_addf(&command, "%s/libcudart_static.a", tools->cuda_library_dir);
    kl_strings_add_all(&command,
                       (const char *[]){"-lstdc++", "-lm", "-ldl", "-lrt", "-lpthread", NULL});
    if (tools->recipe->is_cpu) /* the runtime's errors use its demangler */
        kl_strings_add(&command, "-l:libsupc++.a");
    return run(j, &command);
}

/* Sets *text to the doctor's report, unless the library will load. A machine that builds needs no
 * driver. */
static kl_error *ask_doctor(job *j, kl_buf *text) {
    const kl_recipe *recipe = j->tools->recipe;
    const char *beside = recipe->source_count ? recipe->sources->path : recipe->inputs.items[0];
    const char *destination =
        recipe->output ? recipe->output : kl_arena_printf(&j->arena, "%s.so", beside);
    kl_report *report = NULL;
    kl_error *err = kl_doctor_check_built(j->output, destination, &report);
    bool fails = false, lacks_library = false;
    for (size_t i = 0; !err && i < report->finding_count; i++) {
        const kl_finding *finding = report->findings[i];
        fails |= finding->is_error && finding->cause != KL_CAUSE_DRIVER_MISSING;
        lacks_library |= finding->cause == KL_CAUSE_LIBRARY_NOT_LINKED;
    }
    if (fails)
        add_tidy(j, kl_report_text(report), text);
    if (fails && lacks_library)
        kl_buf_puts(text,
                    "\nkernlink sees to the order and the run path. Give it only the name, as "
                    "in -lcublas\n(libraries=), and -L (library_dirs=) unless it is CUDA's "
                    "or the system's.");
    kl_report_free(report);
    return err;
}

/* The linker tells where each missing symbol is used. The doctor tells why it is missing, and for
 * that it needs a library to look at. */
static kl_error *explain(job *j) {
    const char *log = kl_arena_printf(&j->arena, "%s", kl_buf_text(&j->log));
    kl_error *err = kl_error_compile(log, "cannot link %s", j->tools->recipe->title);
    if (strstr(log, "find -lcuda:") || strstr(log, "find -lcuda\n"))
        return kl_error_append(err, "\n  fix: libcuda comes with the driver; without one, give a "
                                    "toolkit's stubs folder with -L (library_dirs)");
    if (strstr(log, "cannot find -l") || strstr(log, "unable to find library"))
        return kl_error_append(
            err, "\n  fix: check the name, or give its folder with -L (library_dirs)");
    if (!kl_recipe_is_library(j->tools->recipe))
        return strstr(log, "to `main'") || strstr(log, "symbol: main")
                   ? kl_error_append(err, "\n  fix: list the source that has main")
               : strstr(log, "undefined")
                   ? kl_error_append(err, "\n  fix: list the source that defines it, or name its "
                                          "library with -l")
                   : err;
    kl_buf report = {0};
    if (strstr(log, "undefined"))
        kl_error_free(link_host_code(j, false));
    if (j->ok)
        kl_error_free(ask_doctor(j, &report));
    if (report.size)
        err = kl_error_append(err, "\n\n%s", report.data);
    kl_buf_free(&report);
    return err;
}

/* -t prints each input: as a path, or in old linkers as "-lm (path)" or "(archive)member". */
static void report_inputs(job *j, kl_deps *deps) {
    kl_strings lines = {0};
    kl_strings_split(&lines, kl_buf_text(&j->printed), '\n');
    for (size_t i = 0; i < lines.count; i++) {
        char *path = lines.items[i], *open = strchr(path, '('), *close = strrchr(path, ')');
        if (!kl_is_file(path) && open && close > open) {
            *open = *close = '\0';
            path = kl_is_file(path) ? path : open + 1;
        }
        if (kl_is_file(path) && !kl_starts_with(path, j->tools->dir))
            kl_strings_adopt(&deps->stamped, kl_path_absolute(path));
    }
    kl_strings_free(&lines);
}

static kl_error *check_run_paths(const kl_strings *paths) {
    for (size_t i = 0; i < paths->count; i++)
        if (strchr(paths->items[i], ':'))
            return kl_error_new(KL_ERROR_ARGUMENT,
                                "%s cannot be a run path, because the loader splits at ':'\n  fix: "
                                "give each folder separately, or rename it",
                                paths->items[i]);
    return NULL;
}

/* Makes an empty library that has the name of torch's, so that the extension lists it as needed. */
static kl_error *add_torchs_library(job *j) {
    const char *path = path_of(j, KL_TORCH_CUDA_LIBRARY);
    kl_strings command = {0};
    kl_strings_add_all(&command, kl_strings_argv(&j->tools->host));
    kl_strings_add_all(&command, (const char *[]){"-shared", "-nostdlib", "-x", "c", "/dev/null",
                                                  "-Xlinker", "-soname", "-Xlinker",
                                                  KL_TORCH_CUDA_LIBRARY, "-o", path, NULL});
    kl_strings_add(&j->libraries->inputs, path);
    j->needs_torch = true;
    return run(j, &command);
}

/* Fails for any undefined symbol, but for those that glue.h allows an extension. */
static kl_error *link_strictly(job *j) {
    const kl_recipe *recipe = j->tools->recipe;
    kl_error *err = link_host_code(j, true);
    if (err || !recipe->is_extension)
        return err;
    kl_unresolved unresolved = kl_glue_read_log(&j->log, !recipe->is_cpu);
    j->ok &= !unresolved.has_others;
    if (!j->ok || !unresolved.has_torchs || j->needs_torch)
        return NULL;
    err = add_torchs_library(j);
    return err || !j->ok ? err : link_strictly(j);
}

static kl_error *link_with_imports(job *j, kl_deps *deps) {
    kl_error *err = j->tools->recipe->is_extension
                        ? kl_file_write(path_of(j, "exports"), KL_GLUE_VERSION_SCRIPT,
                                        strlen(KL_GLUE_VERSION_SCRIPT))
                        : NULL;
    if (!err)
        err = link_strictly(j);
    if (err || !j->ok)
        return err;
    report_inputs(j, deps);
    bool is_edited = false;
    if (j->libraries->inputs.count && !j->tools->recipe->is_program)
        err = kl_import_shared_variables(j->output, &deps->stamped, &j->objects, &is_edited);
    return err || !is_edited ? err : link_strictly(j);
}

static kl_error *link_all(job *j, kl_deps *deps, kl_buf *log, kl_buf *out) {
    add_cublas_if_needed(j);
    kl_error *err = check_run_paths(&j->libraries->run_paths);
    if (err || (err = write_objects(j)))
        return err;
    bool needs_device_link = j->libraries->with_device_code.count;
    for (size_t i = 0; i < j->task_count; i++)
        needs_device_link |= j->tasks[i].is_relocatable;
    needs_device_link &= !j->tools->recipe->is_cpu && (!j->addition || j->addition->has_kernels);
    if (needs_device_link && (err = link_device_code(j)))
        return err;
    kl_buf_puts(log, kl_buf_text(&j->log));
    if ((err = compile_table(j, needs_device_link && j->addition)) ||
        (err = link_with_imports(j, deps)))
        return err;
    if (!j->ok)
        return j->addition ? kl_error_new(KL_ERROR_COMPILE, "new code cannot be linked to it\n%s",
                                          kl_buf_text(&j->log))
                           : explain(j);
    kl_buf_puts(log, kl_buf_text(&j->log));
    kl_buf report = {0};
    if (!j->tools->recipe->is_extension && !(err = ask_doctor(j, &report)) && report.size)
        err = kl_error_compile(report.data, "cannot build %s, because it would not load",
                               j->tools->recipe->title);
    kl_buf_free(&report);
    if (err || (err = kl_file_read(j->output, out)) || !j->addition)
        return err;
    return kl_addition_check(j->addition, j->tools, out);
}

kl_error *kl_link_library(const kl_tools *tools, const kl_task *tasks, size_t count,
                          const kl_program *module, kl_libraries *libraries, kl_deps *deps,
                          kl_buf *log, kl_buf *out) {
    job j = {.tools = tools,
             .tasks = tasks,
             .task_count = count,
             .libraries = libraries,
             .cpu_symbols = {module, .is_program = tools->recipe->is_program}};
    const char *name = tools->recipe->output       ? kl_path_base(tools->recipe->output)
                       : tools->recipe->is_program ? "program"
                                                   : "library.so";
    j.object_of = kl_arena_alloc(&j.arena, count, sizeof *j.object_of);
    j.output = kl_arena_printf(&j.arena, "%s/out/%s", tools->dir, name);
    kl_error *err = j.arena.failed ? kl_error_no_memory() : kl_dir_make(path_of(&j, "out"));
    kl_addition addition = {0};
    if (!err && tools->recipe->earlier_count)
        err = kl_addition_begin(tools->recipe, j.addition = &addition);
    if (!err)
        err = link_all(&j, deps, log, out);
    kl_addition_free(&addition);
    kl_cpu_symbols_free(&j.cpu_symbols);
    kl_strings_free(&j.libc_names);
    kl_strings_free(&j.objects);
    kl_buf_free(&j.log);
    kl_buf_free(&j.printed);
    kl_arena_free(&j.arena);
    return err;
}

/* The cache has each source's objects, and the whole library too. Its entry for a library holds
 * the files that the build depended on, the log, and the SHA-256 of the library's own file. */
#include "library/build/build.h"

#include "base/file.h"
#include "cache/cache.h"
#include "compile/cached.h"
#include "library/build/cpu_device.h"
#include "library/build/link.h"
#include "library/build/names.h"
#include "library/build/parallel.h"

static bool make_key(const kl_tools *tools, kl_digest *key) {
    kl_buf text = {0};
    kl_buf_add_string(&text, "library " KL_VERSION);
    kl_buf_add_string(&text, kl_builder_files_digest);
    kl_buf_add_string(&text, tools->identity.data);
    kl_recipe_add_key(tools->recipe, &text);
    bool ok = !text.failed;
    *key = kl_sha256(kl_buf_text(&text), text.size);
    kl_buf_free(&text);
    return ok;
}

static bool look_up(const kl_digest *key, kl_built *out) {
    kl_buf storage = {0};
    kl_reader value;
    if (kl_cache_get_unchanged(key, &storage, &value)) {
        kl_buf_add(&out->deps, value.data, value.position);
        kl_buf_puts(&out->log, kl_read_blob(&value, NULL));
        if (kl_read_into(&value, &out->digest, sizeof out->digest))
            out->cache_path = kl_cache_get_library(&out->digest, &out->bytes);
    }
    kl_buf_free(&storage);
    out->from_cache = out->cache_path && !out->deps.failed && !out->log.failed;
    if (!out->from_cache)
        kl_built_free(out);
    return out->from_cache;
}

static void store(const kl_digest *key, const kl_task *tasks, size_t count,
                  const kl_program *module, kl_deps *link_deps, kl_built *built) {
    kl_buf value = {0};
    kl_deps_write(link_deps, &value);
    bool is_cacheable = !link_deps->uncacheable && !value.failed;
    if (!value.failed)
        kl_deps_join(&built->deps, kl_reader_over(value.data, value.size));
    for (size_t i = 0; i <= count; i++) {
        const kl_program *program = i < count ? &tasks[i].program : module;
        kl_deps_join(&built->deps, program->deps);
        is_cacheable &= program->deps.size || !program->code;
    }
    kl_digest sum = built->digest = kl_sha256(built->bytes.data, built->bytes.size);
    built->cache_path = kl_cache_put_library(&sum, &built->bytes);
    kl_buf_truncate(&value, 0);
    kl_buf_add(&value, built->deps.data, built->deps.size);
    kl_buf_add_string(&value, built->log.data);
    kl_buf_add(&value, &sum, sizeof sum);
    if (is_cacheable && built->cache_path && !built->deps.failed && !value.failed)
        kl_cache_put(key, value.data, value.size);
    kl_buf_free(&value);
}

/* Without names, only the CUDA sources are needed, to plan their passes and their link. */
static kl_error *read_if_needed(kl_task *task) {
    bool is_needed = task->tools->recipe->names.count || task->source->language == KL_LANGUAGE_CUDA;
    return is_needed ? kl_task_read(task) : NULL;
}

/* Gives each name to a source. An addition compiles only the latest name, unless the host compiler
 * lacks the flag that keeps variables, and so must see every use of them. */
static kl_error *assign_names(const kl_tools *tools, kl_task *tasks) {
    const kl_recipe *recipe = tools->recipe;
    const kl_strings *names = &recipe->names;
    size_t count = recipe->source_count;
    bool is_planned =
        recipe->is_cpu ? recipe->cuda_count : recipe->is_program && recipe->cuda_count > 1;
    kl_error *err =
        names->count || is_planned ? kl_tasks_run(read_if_needed, "reading", tasks, count) : NULL;
    for (size_t i = 0; !err && i < names->count; i++)
        if (!recipe->earlier_count || i < recipe->built_names || !tools->keep_variables ||
            i + 1 == names->count)
            err = kl_name_give(names->items[i], tasks, count);
    for (kl_task *task = tasks; !err && recipe->earlier_count && task < tasks + count; task++) {
        const char *last = names->items[names->count - 1];
        task->is_addition = kl_strings_has(&task->names, last);
        if (task->is_addition && tools->keep_variables) {
            kl_strings_free(&task->names);
            kl_strings_add(&task->names, last);
        }
    }
    return err;
}

/* An addition needs the other sources only for a device link. */
static kl_error *compile_if_needed(kl_task *task) {
    if (task->device_pass) {
        kl_device_pass_run(task->device_pass);
        return NULL;
    }
    bool is_needed = !task->tools->recipe->earlier_count || task->is_addition || task->is_bare ||
                     task->is_relocatable;
    return is_needed ? kl_task_compile(task) : NULL;
}

static bool needs_device_link(const char *log) {
    return strstr(log, "Unresolved extern") || strstr(log, "separate compilation");
}

static void make_relocatable(kl_task *tasks, size_t count) {
    for (size_t i = 0; i < count; i++)
        tasks[i].is_relocatable = tasks[i].source->language == KL_LANGUAGE_CUDA;
}

/* As under nvcc, each source of a program or an extension has its own device code, unless it names
 * another's. */
static bool shares_device_code(const kl_task *tasks, size_t count) {
    const kl_recipe *recipe = tasks->tools->recipe;
    bool shares = kl_recipe_is_library(recipe) || recipe->device_link == KL_LINK_ALWAYS;
    for (size_t i = 0; i < count; i++)
        shares |= tasks[i].definitions.has_extern_variables;
    return shares && recipe->cuda_count > 1;
}

/* The first task of the queue is the device pass, which takes longest. count is of the others. */
static kl_error *compile_for_cpu(kl_task *queue, size_t count) {
    kl_device_pass *pass = queue->device_pass;
    kl_task *tasks = queue + 1;
    const kl_recipe *recipe = tasks->tools->recipe;
    kl_error *err = assign_names(tasks->tools, tasks);
    if (shares_device_code(tasks, count))
        make_relocatable(tasks, count);
    if (err || (err = kl_device_pass_plan(tasks, recipe->source_count, pass)))
        return err;
    err = kl_tasks_run(compile_if_needed, "compiling", queue, count + 1);
    return kl_device_pass_choose_error(pass, err);
}

/* One CUDA source is compiled whole, which makes better code, unless it turns out to need a link.
 */
static kl_error *compile_all(const kl_recipe *recipe, const kl_libraries *libraries, kl_task *tasks,
                             size_t count) {
    kl_error *err = assign_names(tasks->tools, tasks);
    bool may_link = recipe->device_link != KL_LINK_NEVER;
    bool links =
        recipe->device_link == KL_LINK_ALWAYS ||
        (may_link && (shares_device_code(tasks, count) || libraries->with_device_code.count));
    if (links)
        make_relocatable(tasks, count);
    if (!err)
        err = kl_tasks_run(compile_if_needed, "compiling", tasks, count);
    if (links || !may_link || !needs_device_link(kl_error_log(err)))
        return err;
    kl_error_free(err);
    make_relocatable(tasks, count);
    return kl_tasks_run(compile_if_needed, "compiling", tasks, count);
}

/* The user's sources come first, and then kernlink's own. */
static void add_task(const kl_tools *tools, const kl_source_file *source, kl_task *tasks,
                     size_t *count) {
    tasks[*count] =
        (kl_task){tools, source, *count, .is_bare = *count >= tools->recipe->source_count};
    ++*count;
}

/* The log has the words by which an extension's headers say what they lack. */
static kl_error *refuse_torchs_input(const kl_recipe *recipe, const char *path) {
    char *log = kl_format("%s: error: kernlink lacks the ABI of libtorch, for which %s was built\n",
                          path, kl_path_base(path));
    kl_error *err =
        log ? kl_error_compile(log, "cannot link %s", recipe->title) : kl_error_no_memory();
    kl_free(log);
    return err;
}

static kl_error *build(const kl_tools *tools, const kl_digest *key, kl_built *out) {
    size_t failures = kl_alloc_failures();
    const kl_recipe *recipe = tools->recipe;
    kl_task *queue = kl_calloc(recipe->source_count + 3, sizeof *queue);
    kl_task *tasks = queue ? queue + 1 : NULL;
    kl_device_pass pass = {0};
    bool is_checked = kl_recipe_checks_on_gpu(recipe);
    char *launches =
        kl_format("#define KL_IS_CHECKED %d\n#define KL_IS_PROGRAM %d\n%s%s%s", is_checked,
                  recipe->is_program, kl_embedded_text(kl_builder_files, "launches.h"),
                  kl_embedded_text(kl_builder_files, "launches.cpp"),
                  is_checked ? kl_embedded_text(kl_builder_files, "checks.cpp") : "");
    const kl_source_file guard = {"/kernlink/guard.cpp",
                                  kl_embedded_text(kl_builder_files, "guard.cpp"), KL_LANGUAGE_CXX};
    const kl_source_file wrappers = {"/kernlink/launches.cpp", launches, KL_LANGUAGE_CXX};
    kl_deps deps = {0};
    kl_libraries libraries = {0};
    kl_deps_begin(&deps);
    kl_libraries_find(tools, &deps, &libraries);
    kl_error *err = tasks && launches ? NULL : kl_error_no_memory();
    if (!err && libraries.torchs_input)
        err = refuse_torchs_input(recipe, libraries.torchs_input);
    size_t count = 0;
    if (!err) {
        *queue = (kl_task){tools, .is_bare = true, .device_pass = &pass};
        for (size_t i = 0; i < recipe->source_count; i++)
            add_task(tools, &recipe->sources[i], tasks, &count);
        if (kl_recipe_is_library(recipe))
            add_task(tools, &guard, tasks, &count);
        if ((!recipe->is_program || is_checked) && libraries.has_kernels)
            add_task(tools, &wrappers, tasks, &count);
    }
    if (count)
        err = recipe->is_cpu && recipe->cuda_count ? compile_for_cpu(queue, count)
                                                   : compile_all(recipe, &libraries, tasks, count);
    kl_buf_puts(&out->log, pass.program.log ? pass.program.log : "");
    for (size_t i = 0; !err && i < count; i++)
        kl_buf_puts(&out->log, tasks[i].program.log ? tasks[i].program.log : "");
    if (!err) {
        kl_progress_show(recipe, "linking %s", recipe->title);
        err = kl_link_library(tools, tasks, count, &pass.program, &libraries, &deps, &out->log,
                              &out->bytes);
    }
    kl_progress_show(recipe, "%s", "");
    err = kl_error_if_alloc_failed(err, failures);
    if (!err)
        store(key, tasks, count, &pass.program, &deps, out);
    for (size_t i = 0; i < count; i++) {
        kl_task_clear(&tasks[i]);
        kl_strings_free(&tasks[i].names);
    }
    kl_free(queue);
    kl_device_pass_free(&pass);
    kl_free(launches);
    kl_libraries_free(&libraries);
    kl_deps_free(&deps);
    return err;
}

kl_error *kl_build_run(const kl_recipe *recipe, kl_built *out) {
    kl_tools tools = {0};
    kl_digest key;
    kl_error *err = kl_tools_find(recipe, &tools);
    if (!err && !make_key(&tools, &key))
        err = kl_error_no_memory();
    bool is_known = !err && look_up(&key, out);
    kl_claim claim = err || is_known ? (kl_claim){0} : kl_cache_claim(&key);
    if (is_known || (!err && look_up(&key, out))) {
        kl_tools_remark(recipe, "%s is in the cache, so there is nothing to run", recipe->title);
    } else if (!err) {
        err = kl_tools_start(&tools);
        if (!err)
            err = build(&tools, &key, out);
    }
    kl_cache_release(&claim);
    kl_tools_free(&tools);
    return err;
}

kl_error *kl_build_live_text(const kl_recipe *recipe, bool *compiler_ran, kl_buf *out) {
    kl_tools tools = {0};
    kl_error *err = kl_tools_find(recipe, &tools);
    for (size_t i = 0; !err && i < recipe->source_count; i++) {
        if (recipe->sources[i].language != KL_LANGUAGE_CUDA)
            continue;
        kl_task task = {&tools, &recipe->sources[i], i, .wants_live_text = true};
        err = kl_task_compile(&task);
        *compiler_ran |= !err && !task.program.from_cache;
        if (!err)
            kl_buf_printf(out, "%s\n", task.program.code);
        kl_task_clear(&task);
    }
    kl_tools_free(&tools);
    return !err && out->failed ? kl_error_no_memory() : err;
}

void kl_built_free(kl_built *built) {
    kl_buf_free(&built->bytes);
    kl_buf_free(&built->log);
    kl_buf_free(&built->deps);
    kl_free(built->cache_path);
    *built = (kl_built){0};
}

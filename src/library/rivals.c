/* Checks that a name which is compiled already does not also mean what is private to another
 * source. Reading the sources is slow, so the few names for which it matters are cached. */
#include "library/library.h"

#include "cache/cache.h"
#include "compile/deps.h"
#include "library/build/names.h"
#include "library/build/parallel.h"
#include "symbol/canonical.h"

static kl_error *read_and_check(const kl_recipe *recipe, const char *name, kl_buf *contested) {
    size_t count = recipe->source_count;
    kl_task *tasks = kl_calloc(count, sizeof *tasks), *owner = NULL;
    if (!tasks)
        return kl_error_no_memory();
    kl_tools tools = {0};
    for (size_t i = 0; i < count; i++)
        tasks[i] = (kl_task){.tools = &tools, .source = &recipe->sources[i], .number = i};
    kl_error *err = kl_tools_find(recipe, &tools);
    if (!err && !(err = kl_tools_start(&tools)))
        err = kl_tasks_run(kl_task_read, "reading", tasks, count);
    kl_progress_show(recipe, "%s", "");
    if (!err && !contested->size)
        kl_names_list_contested(tasks, count, contested);
    if (!err)
        err = kl_name_find_owner(name, tasks, count, &owner);
    for (size_t i = 0; i < count; i++)
        kl_task_clear(&tasks[i]);
    kl_free(tasks);
    kl_tools_free(&tools);
    return err;
}

static bool is_listed(const kl_buf *contested, const char *name) {
    kl_buf bare = {0};
    kl_split_function(name, &bare, NULL);
    kl_token word = {.kind = KL_TOKEN_WORD};
    word.text = kl_name_identifier(kl_buf_text(&bare), &word.length);
    bool found = kl_token_is_any(word, kl_buf_text(contested));
    kl_buf_free(&bare);
    return found;
}

/* The list depends on what the build read. */
static kl_digest make_key(const kl_recipe *recipe, const kl_buf *deps) {
    kl_buf text = {0};
    kl_buf_add_string(&text, "contested names " KL_VERSION);
    kl_buf_add_blob(&text, deps->data, deps->size);
    kl_recipe_add_key(recipe, &text);
    kl_digest key = kl_sha256(kl_buf_text(&text), text.size);
    kl_buf_free(&text);
    return key;
}

kl_error *kl_library_check_rivals(kl_library *library, const char *name) {
    const kl_recipe *recipe = library->recipe;
    const kl_buf *deps = &library->dso->built.deps;
    kl_buf *contested = &library->contested;
    size_t failures = kl_alloc_failures();
    kl_digest key = contested->size ? (kl_digest){0} : make_key(recipe, deps);
    kl_buf storage = {0};
    kl_reader value;
    if (!contested->size && deps->size && kl_cache_get(&key, &storage, &value))
        kl_buf_add(contested, value.data + value.position, value.size - value.position);
    kl_buf_free(&storage);
    bool is_known = contested->size != 0;
    if (is_known && !is_listed(contested, name))
        return NULL;
    library->compiler_ran = true;
    kl_error *err = read_and_check(recipe, name, contested);
    kl_reader files = kl_reader_over(deps->data, deps->size);
    bool has_changed = deps->size && kl_deps_changed(&files, true);
    if (failures != kl_alloc_failures())
        kl_buf_free(contested);
    if (!is_known && contested->size && deps->size && !has_changed)
        kl_cache_put(&key, contested->data, contested->size);
    /* What was built must outlive its headers. */
    if (contested->size ? !is_listed(contested, name) : has_changed) {
        kl_error_free(err);
        err = NULL;
    }
    return kl_error_if_alloc_failed(err, failures);
}

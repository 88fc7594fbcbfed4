/* A conda package's record, conda-meta/NAME-VERSION-BUILD.json. Two lists in it matter:
 *     "depends": ["NAME [VERSIONS [BUILD]]", ...]
 *     "files": ["PATH FROM THE PREFIX", ...] */
#include "base/file.h"
#include "base/text.h"
#include "package/package.h"

const char *kl_json_member(const char *text, const char *key) {
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at += length) {
        if (at == text || at[-1] != '"' || at[length] != '"')
            continue;
        const char *after = at + length + 1 + strspn(at + length + 1, " \t\r\n");
        if (*after == ':')
            return after + 1 + strspn(after + 1, " \t\r\n");
    }
    return "";
}

/* A string with an escape in it gives "": no name, URL or file that matters here needs one. */
const char *kl_json_next_string(kl_arena *arena, const char **at) {
    const char *start = *at + strspn(*at, " \t\r\n,["), *end = start + 1;
    if (*start != '"')
        return NULL;
    while (*end && *end != '"')
        end += *end == '\\' && end[1] ? 2 : 1;
    *at = end + !!*end;
    int length = (int)(end - ++start);
    return memchr(start, '\\', (size_t)length) ? "" : kl_arena_printf(arena, "%.*s", length, start);
}

/* Alternatives with | are taken as met. A name with __ is a property of the machine. */
static void add_requirement(kl_arena *arena, kl_package *package, const char *text) {
    size_t length = strcspn(text, " ");
    const char *versions = text + length + strspn(text + length, " ");
    int size = strpbrk(versions, "|") ? 0 : (int)strcspn(versions, " ");
    kl_requirement requirement;
    if (kl_requirement_parse(arena,
                             kl_arena_printf(arena, "%.*s %s%.*s", (int)length, text,
                                             size && kl_is_digit(*versions) ? "==" : "", size,
                                             versions),
                             &requirement))
        KL_APPEND(package->requirements, package->requirement_count, requirement);
}

/* Returns the record of the first Python distribution among the files, or NULL. */
static const char *find_distribution(kl_packages *set, const char *json) {
    static const char site[] = "/site-packages/";
    kl_arena scratch = {0};
    const char *at = kl_json_member(json, "files"), *found = NULL;
    for (const char *path; !found && (path = kl_json_next_string(&scratch, &at));) {
        const char *entry = strstr(path, site);
        entry = entry ? entry + strlen(site) : path;
        const char *dir =
            kl_arena_printf(&scratch, "%.*s", (int)(entry - path + strcspn(entry, "/")), path);
        if (entry != path && (kl_ends_with(dir, ".dist-info") || kl_ends_with(dir, ".egg-info")))
            found = kl_arena_printf(set->arena, "%s/%s", set->conda_prefix, dir);
    }
    kl_arena_free(&scratch);
    return found;
}

void kl_read_conda_package(kl_packages *set, const char *entry) {
    kl_arena *arena = set->arena;
    const char *build = strrchr(entry, '-');
    const char *version = build ? memrchr(entry, '-', (size_t)(build - entry)) : NULL;
    if (!version)
        return;
    kl_package *package = kl_packages_add(
        set, (kl_package){
                 .name = kl_arena_printf(arena, "%.*s", (int)(version - entry), entry),
                 .version = kl_arena_printf(arena, "%.*s", (int)(build - version - 1), version + 1),
                 .installer = KL_BY_CONDA,
                 .root = set->conda_prefix,
                 .record = kl_arena_printf(arena, "%s/conda-meta/%s", set->conda_prefix, entry),
                 .tags = ""});
    if (!package)
        return;
    kl_buf buffer = {0};
    const char *json = kl_record_text(&buffer, "/", package->record);
    const char *at = kl_json_member(json, "depends"), *record = find_distribution(set, json);
    for (const char *text; (text = kl_json_next_string(arena, &at));)
        add_requirement(arena, package, text);
    kl_buf_free(&buffer);
    if (!record)
        return;
    const char *base = kl_path_base(record);
    kl_package *python =
        kl_packages_find(set, kl_arena_printf(arena, "%.*s", (int)strcspn(base, "-"), base));
    if (python && kl_equal(python->record, record) &&
        (python->installer == KL_BY_CONDA || kl_ends_with(record, ".egg-info"))) {
        python->installer = KL_BY_CONDA;
        python->carrier = package;
        package->is_carrier = true;
    } else if (python && kl_path_is_below(python->root, set->conda_prefix)) {
        package->hidden_by = python; /* pip has replaced it, and conda was not told */
    }
}

/* The files of a package that installed a distribution count as that distribution's. */
void kl_read_conda_files(kl_packages *set, kl_package *package) {
    kl_owned_file claim = {.hash = "", .package = package};
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i]->carrier == package)
            claim.package = set->items[i];
    kl_buf buffer = {0};
    kl_arena scratch = {0};
    const char *at = package->hidden_by
                         ? ""
                         : kl_json_member(kl_record_text(&buffer, "/", package->record), "files");
    for (const char *path; (path = kl_json_next_string(&scratch, &at));)
        kl_packages_claim(set, package->root, path, claim);
    kl_arena_free(&scratch);
    kl_buf_free(&buffer);
}

/* A Python distribution's record, NAME-VERSION.dist-info. It holds
 *     METADATA          "Field: value" lines up to the first empty one; PKG-INFO in an egg-info
 *     requires.txt      in an egg-info, a requirement a line, and then sections for extras
 *     WHEEL             the same, with a Tag for each interpreter and platform that it suits
 *     RECORD            a CSV line for each file: PATH,sha256=HASH,SIZE
 *     INSTALLER         "pip", "uv" or "conda"
 *     direct_url.json   where it came from, unless that was an index */
#include "base/file.h"
#include "base/text.h"
#include "package/package.h"

#include <stdlib.h>
#include <strings.h>

/* Returns the value of the next field of this name from *at on, or NULL. */
static const char *next_field(kl_arena *arena, const char **at, const char *name) {
    while (**at && **at != '\n' && **at != '\r') {
        const char *line = *at;
        *at += strcspn(line, "\n");
        *at += **at == '\n';
        if (strncasecmp(line, name, strlen(name)) == 0) {
            line += strlen(name) + strspn(line + strlen(name), " \t");
            return kl_arena_printf(arena, "%.*s", (int)kl_trimmed_length(line, strcspn(line, "\n")),
                                   line);
        }
    }
    return NULL;
}

static const char *field(kl_arena *arena, const char *text, const char *name) {
    const char *value = next_field(arena, &text, name);
    return value ? value : "";
}

static const char *member(kl_arena *arena, const char *json, const char *key) {
    const char *at = kl_json_member(json, key);
    return kl_json_next_string(arena, &at);
}

static void read_source(kl_arena *arena, const char *json, kl_package *package) {
    const char *url = member(arena, json, "url"), *vcs = member(arena, json, "vcs");
    const char *commit = member(arena, json, "commit_id");
    const char *folder = member(arena, json, "subdirectory");
    if (!url || !kl_package_name_length(url) || kl_ends_with(url, ".whl"))
        return;
    if (vcs && commit && kl_package_name_length(vcs))
        url = kl_arena_printf(arena, "%s+%s@%s", vcs, url, commit);
    package->source = folder ? kl_arena_printf(arena, "%s#subdirectory=%s", url, folder) : url;
    package->is_editable = kl_starts_with(kl_json_member(json, "editable"), "true");
}

void kl_read_distribution(kl_packages *set, const char *site, const char *entry) {
    kl_arena *arena = set->arena;
    kl_buf buffer = {0};
    const char *record = kl_arena_printf(arena, "%s/%s", site, entry);
    const char *text = kl_ends_with(entry, ".dist-info")
                           ? kl_record_text(&buffer, record, "METADATA")
                       : kl_is_dir(record) ? kl_record_text(&buffer, record, "PKG-INFO")
                                           : kl_record_text(&buffer, site, entry);
    kl_package *package =
        kl_packages_add(set, (kl_package){.name = field(arena, text, "Name:"),
                                          .version = field(arena, text, "Version:"),
                                          .root = site,
                                          .record = record,
                                          .is_python = true,
                                          .tags = ""});
    if (package) {
        kl_requirement requirement;
        for (const char *line; (line = next_field(arena, &text, "Requires-Dist:"));)
            if (kl_requirement_parse(arena, line, &requirement))
                KL_APPEND(package->requirements, package->requirement_count, requirement);
        text = package->requirement_count ? "" : kl_record_text(&buffer, record, "requires.txt");
        for (const char *line; (line = next_field(arena, &text, "")) && *line != '[';)
            if (kl_requirement_parse(arena, line, &requirement))
                KL_APPEND(package->requirements, package->requirement_count, requirement);
        text = kl_record_text(&buffer, record, "WHEEL");
        for (const char *tag; (tag = next_field(arena, &text, "Tag:"));)
            package->tags = kl_arena_printf(arena, "%.2000s%s ", package->tags, tag);
        text = kl_record_text(&buffer, record, "INSTALLER");
        package->installer = kl_starts_with(text, "uv")      ? KL_BY_UV
                             : kl_starts_with(text, "conda") ? KL_BY_CONDA
                             : !*text && kl_equal(site, "/usr/lib/python3/dist-packages")
                                 ? KL_BY_APT
                                 : KL_BY_PIP;
        if (package->installer <= KL_BY_UV) /* conda leaves the folder of its own build there */
            read_source(arena, kl_record_text(&buffer, record, "direct_url.json"), package);
    }
    kl_buf_free(&buffer);
}

void kl_read_distribution_files(kl_packages *set, kl_package *package) {
    enum { HASH_LENGTH = 43 };
    kl_buf text = {0};
    kl_record_text(&text, package->record, "RECORD");
    char *rest = text.data;
    for (char *line; rest && (line = strtok_r(NULL, "\r\n", &rest));) {
        char *size = strrchr(line, ','), *hash = size ? memrchr(line, ',', size - line) : NULL;
        if (!hash)
            continue;
        *hash++ = *size++ = '\0';
        kl_owned_file claim = {.hash = "", .size = strtoull(size, NULL, 10), .package = package};
        if (kl_starts_with(hash, "sha256=") && strlen(hash += strlen("sha256=")) == HASH_LENGTH &&
            *size && package->installer <= KL_BY_UV)
            claim.hash = kl_arena_printf(set->arena, "%s", hash);
        const char *path = line;
        if (*line == '"' && line[1]) {
            line[strlen(line) - 1] = '\0';
            path = kl_arena_replace(set->arena, line + 1, "\"\"", "\"");
        }
        kl_packages_claim(set, package->root, path, claim);
    }
    kl_buf_free(&text);
}

/* dpkg's records: info/NAME[:ARCH].list has a path on each line, and status has a paragraph for
 * each package, which starts with "Package: NAME". */
#include "base/file.h"
#include "base/text.h"
#include "package/package.h"

/* Joins all the lists, each after a line with a tab and its package's name. */
static void read_lists(kl_packages *set, const char *info) {
    kl_strings entries = {0};
    kl_error_free(kl_dir_list(info, &entries));
    kl_buf_putc(&set->dpkg_lists, '\n');
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = entries.items[i];
        if (!kl_ends_with(entry, ".list") || !kl_package_name_length(entry))
            continue;
        kl_buf_printf(&set->dpkg_lists, "\t%.*s\n", (int)(strlen(entry) - strlen(".list")), entry);
        kl_error_free(
            kl_file_read(kl_arena_printf(set->arena, "%s/%s", info, entry), &set->dpkg_lists));
    }
    kl_strings_free(&entries);
}

const kl_package *kl_find_dpkg_owner(kl_packages *set, const char *admin, const char *path) {
    kl_arena *arena = set->arena;
    if (!set->dpkg_lists.size)
        read_lists(set, kl_arena_printf(arena, "%s/info", admin));
    const char *lists = kl_buf_text(&set->dpkg_lists);
    const char *line = strstr(lists, kl_arena_printf(arena, "\n%s\n", path));
    if (!line && kl_starts_with(path, "/usr/")) /* /lib may be a link to /usr/lib */
        line = strstr(lists, kl_arena_printf(arena, "\n%s\n", path + strlen("/usr")));
    const char *name = line ? memrchr(lists, '\t', (size_t)(line - lists)) : NULL;
    if (!name)
        return NULL;
    const char *end = strchrnul(name + 1, '\t');
    for (size_t i = 0; i < set->count && strstr(path, "-packages/") && !kl_ends_with(path, "-info");
         i++) {
        const char *record = kl_arena_printf(arena, "\n%s\n", set->items[i]->record);
        if (memmem(name, (size_t)(end - name), record, strlen(record)))
            return set->items[i];
    }
    name = kl_arena_printf(arena, "%.*s", (int)strcspn(name + 1, ":\n"), name + 1);
    void **known = kl_map_slot(&set->dpkg, arena, name, strlen(name));
    if (!known || *known)
        return known ? *known : NULL;
    kl_package *package = *known = kl_arena_alloc(arena, 1, sizeof *package);
    if (!package)
        return NULL;
    kl_buf status = {0};
    const char *at = strstr(kl_record_text(&status, admin, "status"),
                            kl_arena_printf(arena, "Package: %s\n", name));
    at = at ? strstr(at, "\nVersion: ") : NULL;
    at = at ? at + strlen("\nVersion: ") : "";
    *package = (kl_package){.name = name,
                            .key = name,
                            .version = kl_arena_printf(arena, "%.*s", (int)strcspn(at, "\n"), at),
                            .installer = KL_BY_APT,
                            .root = "/",
                            .record = admin,
                            .tags = ""};
    kl_buf_free(&status);
    return package;
}

/* Where the loader looks for a library. A name with a slash is a path. For any other, in order:
 *
 *   1. Unless the needer has a RUNPATH: its RPATH, that of the object that first needed it, and so
 *      on up, then the program's. An object that has a RUNPATH contributes no RPATH.
 *   2. LD_LIBRARY_PATH.
 *   3. The needer's own RUNPATH. Nobody inherits it.
 *   4. ld.so.cache.
 *   5. The default folders. With -z nodefaultlib these are left out, here and in the cache.
 *
 * In each folder the hwcaps subfolders come first. A file for another machine is passed over, but
 * any other file of the right name ends the search, usable or not. A path that cannot be followed,
 * such as a loop of links, ends that one list of folders. */
#include "base/text.h"
#include "loader/load.h"

#include <errno.h>

/* Which of the first 64 hwcaps subfolders a folder has. Most have none. */
typedef struct known_dir {
    const char *path;
    uint64_t subdirs;
} known_dir;

typedef struct search {
    kl_loader *load;
    const char *name;
    bool whole, done;
    kl_trail trail;
} search;

bool kl_search_place_ends_search(const kl_search_place *place) {
    return place->file && place->file->state != KL_FILE_FOREIGN &&
           place->file->state != KL_FILE_UNREADABLE;
}

/* The length of $NAME or ${NAME} at text, or 0. */
static size_t token_length(const char *text, const char *name) {
    size_t length = strlen(name);
    if (text[0] != '$')
        return 0;
    if (text[1] == '{')
        return kl_starts_with(text + 2, name) && text[2 + length] == '}' ? length + 3 : 0;
    if (!kl_starts_with(text + 1, name))
        return 0;
    return kl_is_word(text[1 + length]) && text[1 + length] != '$' ? 0 : length + 1;
}

static char *expand(const kl_loader *load, const kl_object *owner, const char *text, size_t size) {
    const char *const tokens[][2] = {{"ORIGIN", owner ? owner->origin : "."},
                                     {"LIB", load->system->lib},
                                     {"PLATFORM", load->system->platform}};
    kl_buf out = {0};
    for (const char *end = text + size; text < end;) {
        size_t length = 0;
        for (size_t i = 0; i < KL_COUNT(tokens) && !length; i++)
            if ((length = token_length(text, tokens[i][0])))
                kl_buf_puts(&out, tokens[i][1]);
        if (!length)
            kl_buf_putc(&out, *text);
        text += length ? length : 1;
    }
    while (out.size > 1 && out.data[out.size - 1] == '/')
        kl_buf_truncate(&out, out.size - 1);
    if (!out.size) /* an empty item means the current folder */
        kl_buf_putc(&out, '.');
    return kl_buf_take(&out);
}

static void split(const kl_loader *load, const kl_object *owner, const char *list,
                  const char *separators, kl_strings *out) {
    if (!list || !*list)
        return;
    do {
        size_t length = strcspn(list, separators);
        kl_strings_adopt(out, expand(load, owner, list, length));
        list += length;
    } while (*list++);
}

void kl_loader_expand(const kl_loader *load, const kl_object *owner, const char *list,
                      kl_strings *out) {
    split(load, owner, list, ":", out);
}

static known_dir know_dir(kl_loader *load, const char *path) {
    kl_system *system = load->system;
    void **slot = kl_map_slot(&load->dirs, &system->arena, path, strlen(path));
    if (slot && *slot)
        return *(known_dir *)*slot;
    known_dir *dir = kl_arena_alloc(&system->arena, 1, sizeof *dir);
    if (!slot || !dir || !(dir->path = kl_arena_strdup(&system->arena, path)))
        return (known_dir){"", 0};
    size_t count = kl_is_dir(path) ? system->subdirs.count : 0;
    for (size_t i = 0; i < count && i < 64; i++) {
        char *subdir = kl_path_join(path, system->subdirs.items[i]);
        if (subdir && kl_is_dir(subdir))
            dir->subdirs |= (uint64_t)1 << i;
        kl_free(subdir);
    }
    *slot = dir;
    return *dir;
}

static void try_place(search *s, kl_search_place place) {
    if (s->done)
        return;
    place.file = place.path ? kl_system_file(s->load->system, place.path) : NULL;
    KL_APPEND(s->trail.places, s->trail.count, place);
    s->done = !s->whole && kl_search_place_ends_search(&place);
}

static void try_dirs(search *s, kl_source source, const kl_object *owner, const kl_strings *dirs) {
    kl_system *system = s->load->system;
    for (size_t i = 0; i < dirs->count && !s->done; i++) {
        known_dir dir = know_dir(s->load, dirs->items[i]);
        kl_search_place place = {.source = source, .owner = owner, .dir = dir.path};
        for (size_t j = 0; j < 64 && dir.subdirs >> j; j++) {
            if (!(dir.subdirs >> j & 1))
                continue;
            place.path = kl_arena_printf(&system->arena, "%s/%s/%s", dir.path,
                                         system->subdirs.items[j], s->name);
            if (kl_is_file(place.path))
                try_place(s, place);
        }
        place.path = kl_arena_printf(&system->arena, "%s/%s", dir.path, s->name);
        struct stat info;
        int failure =
            stat(place.path, &info) == 0 || errno == ENOENT || errno == EACCES ? 0 : errno;
        place.blocked = failure && (*dir.path != '/' || kl_is_dir(dir.path)) ? failure : 0;
        try_place(s, place);
        if (place.blocked)
            return;
    }
}

static void try_list(search *s, kl_source source, const kl_object *owner, const char *list) {
    if (s->done)
        return;
    kl_strings dirs = {0};
    split(s->load, owner, list, source == KL_FROM_LIBRARY_PATH ? ":;" : ":", &dirs);
    try_dirs(s, source, owner, &dirs);
    kl_strings_free(&dirs);
}

static void try_rpaths(search *s, const kl_object *needer) {
    const kl_object *program = s->load->program;
    for (const kl_object *owner = needer; owner && owner != program && !s->done;
         owner = owner->parent)
        if (!owner->dynamic->runpath)
            try_list(s, KL_FROM_RPATH, owner, owner->dynamic->rpath);
    if (program && !program->dynamic->runpath)
        try_list(s, KL_FROM_RPATH, program, program->dynamic->rpath);
}

static bool in_default_dir(const kl_system *system, const char *path) {
    for (size_t i = 0; i < system->default_dirs.count; i++)
        if (kl_path_is_below(path, system->default_dirs.items[i]))
            return true;
    return false;
}

/* The loader tries only the best entry. A whole search lists the others after it. */
static void try_cache(search *s, bool no_defaults) {
    if (s->done)
        return;
    const kl_system *system = s->load->system;
    const kl_cache_entry *cache = system->cache, *best = NULL;
    for (size_t i = 0; i < system->cache_count; i++)
        if (kl_equal(cache[i].name, s->name) && (!best || cache[i].rank < best->rank))
            best = &cache[i];
    if (best && no_defaults && in_default_dir(system, best->path))
        best = NULL;
    try_place(s, (kl_search_place){.source = KL_FROM_CACHE, .path = best ? best->path : NULL});
    for (size_t i = 0; best && s->whole && i < system->cache_count; i++)
        if (&cache[i] != best && kl_equal(cache[i].name, s->name))
            try_place(s, (kl_search_place){.source = KL_FROM_CACHE, .path = cache[i].path});
}

static void try_offers(search *s, bool last_resort) {
    for (size_t i = 0; i < s->load->offer_count; i++) {
        const kl_offer *offer = &s->load->offers[i];
        if (offer->last_resort == last_resort && kl_equal(kl_path_base(offer->path), s->name))
            try_place(s, (kl_search_place){KL_FROM_PACKAGE, .package = offer->package,
                                           .path = offer->path});
    }
}

kl_trail kl_loader_search(kl_loader *load, const kl_object *needer, const char *name, bool whole) {
    name = kl_arena_take(&load->system->arena, expand(load, needer, name, strlen(name)));
    search s = {.load = load, .name = name, .whole = whole};
    if (strchr(name, '/')) {
        try_place(&s, (kl_search_place){.source = KL_FROM_PATH, .path = name});
        return s.trail;
    }
    const char *runpath = needer ? needer->dynamic->runpath : NULL;
    bool no_defaults = needer && (needer->dynamic->flags_1 & DF_1_NODEFLIB);
    try_offers(&s, false);
    if (!runpath)
        try_rpaths(&s, needer);
    try_list(&s, KL_FROM_LIBRARY_PATH, load->program, load->system->library_path);
    try_list(&s, KL_FROM_RUNPATH, needer, runpath);
    try_cache(&s, no_defaults);
    if (!no_defaults)
        try_dirs(&s, KL_FROM_DEFAULT, NULL, &load->system->default_dirs);
    try_offers(&s, true);
    return s.trail;
}

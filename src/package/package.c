#include "package/package.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "package/version.h"

#include <sys/stat.h>

const char *kl_record_text(kl_buf *text, const char *dir, const char *name) {
    char *path = kl_path_join(dir, name);
    kl_buf_truncate(text, 0);
    if (path)
        kl_error_free(kl_file_read(path, text));
    kl_free(path);
    return kl_buf_text(text);
}

kl_package *kl_packages_add(kl_packages *set, kl_package package) {
    const char *name = package.name + (*package.name == '_'); /* as in conda's _openmp_mutex */
    if (!*name || name[kl_package_name_length(name)] || !*package.version ||
        strpbrk(package.version, " \t,;@/"))
        return NULL;
    package.key = kl_package_key(set->arena, package.name);
    kl_package *added = kl_arena_alloc(set->arena, 1, sizeof *added);
    void **first = kl_map_slot(package.is_python ? &set->python : &set->conda, set->arena,
                               package.key, strlen(package.key));
    if (!added || !first || !KL_APPEND(set->items, set->count, added))
        return NULL;
    *added = package;
    added->hidden_by = *first;
    *first = *first ? *first : added;
    return added;
}

static kl_package *find_in(kl_packages *set, const kl_map *map, const char *name) {
    const char *key = kl_package_key(set->arena, name);
    return kl_map_get(map, key, strlen(key));
}

kl_package *kl_packages_find(kl_packages *set, const char *name) {
    return find_in(set, &set->python, name);
}

/* Settles what the package requires, and passes on the extras that it asks of others. */
static void resolve(kl_packages *set, kl_package *package, const char *python) {
    for (size_t i = 0; i < package->requirement_count; i++) {
        kl_requirement *r = &package->requirements[i];
        if (r->use == KL_REQUIRED)
            continue;
        r->package = find_in(set, package->is_python ? &set->python : &set->conda, r->name);
        if (kl_marker_holds(set->arena, r->marker, python, &package->extras))
            r->use = KL_REQUIRED;
        else if (kl_marker_holds(set->arena, r->marker, python, NULL))
            r->use = KL_FOR_AN_EXTRA;
        if (r->use != KL_REQUIRED || !r->package || !*r->extras)
            continue;
        kl_strings_split(&r->package->extras, kl_package_key(set->arena, r->extras), ',');
        resolve(set, r->package, python);
    }
}

void kl_packages_open(kl_arena *arena, const kl_strings *sites, const char *prefix,
                      const char *python, kl_packages *out) {
    *out = (kl_packages){.arena = arena};
    kl_strings seen = {0}, entries = {0};
    for (size_t i = 0; i < sites->count; i++) {
        char *site = kl_path_real(sites->items[i]);
        if (site && !kl_strings_has(&seen, site)) {
            kl_strings_add(&seen, site);
            kl_error_free(kl_dir_list(site, &entries));
        }
        for (size_t j = 0; j < entries.count; j++)
            if (kl_ends_with(entries.items[j], ".dist-info") ||
                kl_ends_with(entries.items[j], ".egg-info") ||
                kl_equal(entries.items[j], "EGG-INFO"))
                kl_read_distribution(out, kl_arena_printf(arena, "%s", site), entries.items[j]);
        kl_strings_free(&entries);
        kl_free(site);
    }
    const char *meta = prefix ? kl_arena_printf(arena, "%s/conda-meta", prefix) : "";
    if (kl_is_dir(meta)) {
        out->conda_prefix = kl_arena_take(arena, kl_path_real(prefix));
        kl_error_free(kl_dir_list(meta, &entries));
    }
    for (size_t i = 0; i < entries.count; i++)
        if (kl_ends_with(entries.items[i], ".json"))
            kl_read_conda_package(out, entries.items[i]);
    for (size_t i = 0; i < out->count; i++)
        if (!out->items[i]->hidden_by)
            resolve(out, out->items[i], python);
    kl_strings_free(&seen);
    kl_strings_free(&entries);
}

void kl_packages_close(kl_packages *set) {
    for (size_t i = 0; i < set->count; i++) {
        kl_free(set->items[i]->requirements);
        kl_strings_free(&set->items[i]->extras);
    }
    kl_free(set->items);
    kl_buf_free(&set->dpkg_lists);
    *set = (kl_packages){0};
}

void kl_packages_claim(kl_packages *set, const char *root, const char *path, kl_owned_file claim) {
    const char *base = kl_path_base(path);
    if (!kl_ends_with(base, ".py") && !kl_ends_with(base, ".so") &&
        !(strstr(base, ".so.") && kl_is_digit(strrchr(base, '.')[1])))
        return;
    int length = *path == '/' ? 0 : (int)strlen(root);
    for (; length && kl_starts_with(path, "../"); path += strlen("../"))
        while (length && root[--length] != '/')
            continue;
    claim.path = kl_arena_printf(set->arena, "%.*s/%s", length, root, path + (*path == '/'));
    claim.next = claim.package->files;
    kl_owned_file *added = kl_arena_alloc(set->arena, 1, sizeof *added);
    void **slot = kl_map_slot(&set->by_path, set->arena, claim.path, strlen(claim.path));
    if (!added || !slot)
        return;
    claim.rival = *slot;
    *added = claim;
    *slot = claim.package->files = added;
}

void kl_packages_read_files(kl_packages *set) {
    for (size_t i = 0; i < set->count && !set->has_files; i++) {
        kl_package *package = set->items[i];
        if (!package->is_python)
            kl_read_conda_files(set, package);
        else if (!package->carrier)
            kl_read_distribution_files(set, package);
    }
    set->has_files = true;
}

/* The file itself may be a link, as all are after uv's --link-mode=symlink. */
static const char *in_real_folder(kl_arena *arena, const char *path) {
    char *dir = kl_path_dir(path), *real = dir ? kl_path_real(dir) : NULL;
    path = real ? kl_arena_printf(arena, "%s/%s", real, kl_path_base(path)) : path;
    kl_free(dir);
    kl_free(real);
    return path;
}

const kl_owned_file *kl_packages_claims(kl_packages *set, const char *path) {
    kl_packages_read_files(set);
    path = in_real_folder(set->arena, path);
    return kl_map_get(&set->by_path, path, strlen(path));
}

const kl_package *kl_packages_owner(kl_packages *set, const char *path) {
    const kl_owned_file *first = kl_packages_claims(set, path);
    for (const kl_owned_file *claim = first; claim; claim = claim->rival)
        if (kl_owned_file_is_intact(claim, false))
            return claim->package;
    if (first)
        return first->package;
    path = in_real_folder(set->arena, path);
    return kl_starts_with_any(path, "/usr/ /lib /opt/")
               ? kl_find_dpkg_owner(set, "/var/lib/dpkg", path)
               : NULL;
}

static bool has_hash(const kl_mapping *bytes, const char *hash) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    kl_digest digest = kl_sha256(bytes->data, bytes->size);
    for (size_t bit = 0; bit < 8 * sizeof digest; bit += 6) {
        size_t at = bit / 8;
        unsigned pair = digest.bytes[at] << 8 | (at + 1 < sizeof digest ? digest.bytes[at + 1] : 0);
        if (*hash++ != digits[pair >> (10 - bit % 8) & 63])
            return false;
    }
    return true;
}

bool kl_owned_file_is_intact(const kl_owned_file *claim, bool thorough) {
    struct stat info;
    if (stat(claim->path, &info) != 0)
        return false;
    if (!*claim->hash || (uint64_t)info.st_size != claim->size || !thorough)
        return !*claim->hash || (uint64_t)info.st_size == claim->size;
    kl_mapping bytes = {0};
    kl_error *err = kl_file_map(claim->path, &bytes);
    bool holds = err || has_hash(&bytes, claim->hash);
    kl_error_free(err);
    kl_file_unmap(&bytes);
    return holds;
}

bool kl_requirement_is_met(const kl_requirement *r) {
    return r->package && kl_version_fit(r->package->version, r->spec) == KL_FITS;
}

static const kl_requirement *needs(const kl_package *from, const kl_package *to, int between) {
    for (size_t i = 0; i < from->requirement_count; i++) {
        const kl_requirement *r = &from->requirements[i];
        if (r->use != KL_REQUIRED || !r->package)
            continue;
        if (between)
            r = needs(r->package, to, between - 1);
        if (r && (r->package == to || r->package == to->carrier))
            return r;
    }
    return NULL;
}

const kl_requirement *kl_package_needs(const kl_package *from, const kl_package *to) {
    const kl_requirement *direct = needs(from, to, 0);
    return direct ? direct : needs(from, to, 1);
}

bool kl_package_is_local_build(const kl_package *package) {
    return package->source || (package->installer <= KL_BY_UV && strstr(package->tags, "-linux_"));
}

/* What every load on this machine shares: the loader's built-in settings, its environment
 * variables, ld.so.cache, and the files opened so far. */
#ifndef KL_LOADER_SYSTEM_H
#define KL_LOADER_SYSTEM_H

#include "base/map.h"
#include "loader/library.h"

typedef struct kl_cache_entry {
    const char *name, *path;
    size_t rank; /* among entries of one name, the loader takes the lowest */
} kl_cache_entry;

typedef struct kl_system {
    const char *loader;         /* the path of ld.so, or NULL */
    const char *lib, *platform; /* the values of $LIB and $PLATFORM */
    const char *library_path;   /* LD_LIBRARY_PATH, or NULL */
    const char *absent;         /* a file to take as not there, or NULL */
    kl_strings preload;         /* LD_PRELOAD, then /etc/ld.so.preload */
    kl_strings default_dirs;
    kl_strings subdirs; /* the hwcaps folders tried before each folder itself, best first */
    uint64_t spare_tls; /* static thread-local storage kept for libraries opened later */
    uint64_t optional_tls;
    bool refuses_executable_stack; /* in dlopen, unless the program started with one */
    kl_cache_entry *cache;
    size_t cache_count;
    kl_mapping cache_bytes;
    kl_library_file **files;
    size_t file_count;
    kl_map by_inode;
    const char *too_deep; /* the path of a library whose dependencies were not followed, or NULL */
    kl_arena arena;
} kl_system;

/* Close *out whatever the outcome. */
kl_error *kl_system_open(kl_system *out);
void kl_system_close(kl_system *system);

/* Replaces the cache with the one in this file. A missing or damaged file gives an empty cache. */
void kl_system_read_cache(kl_system *system, const char *path);

struct stat;
bool kl_system_takes_as_absent(const kl_system *system, const struct stat *info);

/* The file at path, or NULL if there is none. Two paths to one file give one pointer, which lasts
 * as long as the system. */
const kl_library_file *kl_system_file(kl_system *system, const char *path);

#endif

/* A model of one process under glibc's dynamic loader. It reads files and runs none of them.
 *
 * Start a program, then open libraries in it. Where the real loader stops at the first failure,
 * the model notes it and goes on. Any lack of memory shows in kl_alloc_failures(), and a chain
 * of dependencies that is past the limit in system->too_deep. */
#ifndef KL_LOADER_LOAD_H
#define KL_LOADER_LOAD_H

#include "loader/system.h"

typedef struct kl_object kl_object;

/* The setting that named a place. */
typedef enum kl_source {
    KL_FROM_PATH, /* the name has a slash, so there is no search */
    KL_FROM_PACKAGE,
    KL_FROM_RPATH,
    KL_FROM_LIBRARY_PATH,
    KL_FROM_RUNPATH,
    KL_FROM_CACHE,
    KL_FROM_DEFAULT,
} kl_source;

/* One step of a search. */
typedef struct kl_search_place {
    kl_source source;
    const kl_object *owner;      /* whose RPATH or RUNPATH */
    const char *package;         /* which package */
    const char *dir;             /* NULL where the source gives a whole path */
    const char *path;            /* NULL for a cache with no entry */
    const kl_library_file *file; /* NULL if nothing is there */
    int blocked; /* the errno, such as ELOOP, at which the loader leaves this source, or 0 */
} kl_search_place;

typedef struct kl_trail {
    kl_search_place *places;
    size_t count;
} kl_trail;

typedef struct kl_dependency {
    const char *name;
    kl_object *object; /* NULL if it was not found or not usable */
} kl_dependency;

struct kl_object {
    size_t index; /* in load order */
    const kl_dynamic *dynamic;
    const char *origin;      /* the value of $ORIGIN */
    kl_search_place place;   /* where it was found */
    const kl_object *parent; /* the first to need it; NULL if it was opened by name */
    kl_dependency *dependencies;
    size_t dependency_count;
    size_t depth;  /* how many parents it has */
    size_t listed; /* the number of the last scope that has it */
    bool at_start; /* loaded with the program */
    bool preloaded, global, expanded, bound, has_static_tls;
};

typedef enum kl_loader_fault_kind {
    KL_FAULT_LIBRARY, /* name was not found, or the file found is not usable */
    KL_FAULT_VERSION, /* other does not define version */
    KL_FAULT_SYMBOL,  /* nothing in scope defines name, with version if that is set */
    KL_FAULT_TLS,     /* the thread-local storage of other does not fit in the room left */
} kl_loader_fault_kind;

typedef struct kl_loader_fault {
    kl_loader_fault_kind kind;
    const kl_object *object; /* the one that has the need */
    const kl_object *other;
    const char *name;
    const kl_elf_version *version;
    uint64_t room;
} kl_loader_fault;

/* A library that importing a package brings in, by means that the files do not show. */
typedef struct kl_offer {
    const char *package, *path;
    bool last_resort; /* only if the search fails; otherwise it counts as loaded already */
} kl_offer;

typedef struct kl_loader {
    kl_system *system;
    const kl_object *program;
    kl_object **objects;
    size_t object_count;
    kl_loader_fault *faults;
    size_t fault_count;
    kl_offer *offers; /* the caller appends these, and their strings must outlive the load */
    size_t offer_count;
    uint64_t tls_used, tls_limit, tls_optional;
    kl_map by_name; /* the first object with that soname, or that was asked for by that name */
    kl_map by_file, dirs;
    size_t scope_count;
} kl_loader;

/* Loads a program, what is preloaded, and their dependencies. With program NULL, the process holds
 * only the C library. Symbols are bound only if check is set. Free *out afterwards. */
void kl_loader_start(kl_system *system, const char *program, bool check, kl_loader *out);
void kl_loader_free(kl_loader *load);
/* dlopen with RTLD_NOW, and RTLD_GLOBAL if global is set. NULL if path is not a shared library. */
const kl_object *kl_loader_open(kl_loader *load, const char *path, bool global);

/* Returns the name of the object's file, without its folder. */
const char *kl_object_name(const kl_object *object);
/* Returns an array, by index, of the object before each on a shortest path from root. It has root
 * for root, and NULL where root does not depend on the object. Returns NULL without memory. */
const kl_object **kl_loader_tree(const kl_loader *load, const kl_object *root);
/* Returns an array, by index, of whether each object is or depends on used. NULL without memory. */
const bool *kl_loader_users(const kl_loader *load, const kl_object *used);
/* The object that is loaded under this name, or NULL. */
kl_object *kl_loader_find(const kl_loader *load, const char *name);
/* Whether the loader would stop at this place: it holds a file that is not passed over. */
bool kl_search_place_ends_search(const kl_search_place *place);

/* Lists where the loader looks for a library that needer needs, in order. It stops where the loader
 * would, unless whole is set. The caller frees the places. */
kl_trail kl_loader_search(kl_loader *load, const kl_object *needer, const char *name, bool whole);
/* Appends the folders in an RPATH or RUNPATH of owner, with $ORIGIN and the like replaced. */
void kl_loader_expand(const kl_loader *load, const kl_object *owner, const char *list,
                      kl_strings *out);

#endif

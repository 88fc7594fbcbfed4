/* The files that decided a compile: those it read, and those whose absence it relied on.
 * They are stored with the result, which stays valid for as long as none of them changes. */
#ifndef KL_COMPILE_DEPS_H
#define KL_COMPILE_DEPS_H

#include "base/error.h"
#include "base/reader.h"

#include <time.h>

/* A back end fills the two search paths, then reports each header. Starts zeroed. */
typedef struct kl_deps {
    kl_strings user_dirs;    /* searched first */
    kl_strings system_dirs;  /* the compiler's own, whose headers are taken not to use the time */
    kl_strings read;         /* files whose contents count */
    kl_strings absent;       /* paths that must stay absent */
    bool unlisted;           /* the compiler gave no listing, so the scan follows every #include */
    struct timespec start;   /* a file changed since then may not be what the compiler read */
    const char *uncacheable; /* if set, why the result must not be stored */
} kl_deps;

/* Call before the compiler first reads a header. It may wait for the file system's next tick. */
void kl_deps_begin(kl_deps *deps);

/* Records a header that includer read, and the places where a new file would shadow it. */
void kl_deps_add_header(kl_deps *deps, const char *path, const char *includer);
/* Records each header in the output of NVRTC's -H: one a line, after one space for each
 * level of nesting. Lines that name no file are skipped. main_path is the source's own path. */
void kl_deps_add_listing(kl_deps *deps, const char *listing, const char *main_path);
/* Records what an #include of name finds, and returns whether it finds a file. includer is NULL for
 * <name>. */
bool kl_deps_add_lookup(kl_deps *deps, const char *name, const char *includer);
bool kl_deps_is_system_header(const kl_deps *deps, const char *path);

/* Call last. Reads the source and the headers for what a listing cannot show: tests by
 * __has_include, repeated includes, and __DATE__ or __TIME__. */
void kl_deps_scan(kl_deps *deps, const char *source, const char *path);

/* Appends the state of each file, or sets deps->uncacheable. */
void kl_deps_write(kl_deps *deps, kl_buf *out);
/* Reads what kl_deps_write wrote, and returns a path that has changed since, or NULL. A new
 * folder might hold a header that shadows one, so it counts unless only_files is set. */
const char *kl_deps_changed(kl_reader *stored, bool only_files);

void kl_deps_free(kl_deps *deps);

#endif

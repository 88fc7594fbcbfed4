/* One file as the loader would judge it on opening it, before it looks at any dependency. */
#ifndef KL_LOADER_LIBRARY_H
#define KL_LOADER_LIBRARY_H

#include "base/file.h"
#include "image/dynamic.h"

#include <sys/stat.h>

typedef enum kl_library_state {
    KL_FILE_SHARED,     /* a shared library for this machine */
    KL_FILE_PROGRAM,    /* a dynamically linked program: it can be started, but not opened */
    KL_FILE_UNREADABLE, /* a search passes over this and the next */
    KL_FILE_FOREIGN,
    KL_FILE_BIG_ENDIAN, /* from here on, a search that meets the file fails */
    KL_FILE_NOT_ELF,
    KL_FILE_TRUNCATED,
    KL_FILE_MISALIGNED,
    KL_FILE_UNLOADABLE, /* ELF, but damaged or of another kind */
} kl_library_state;

typedef struct kl_library_file {
    kl_library_state state;
    kl_error *problem; /* why, unless it is foreign or no ELF file */
    dev_t device;
    ino_t inode;
    kl_mapping bytes;
    unsigned machine, bits; /* of any ELF file */
    kl_dynamic dynamic;     /* of a shared library or program */
} kl_library_file;

#if defined(__x86_64__)
#define KL_HOST_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define KL_HOST_MACHINE EM_AARCH64
#else
#error "kernlink supports x86-64 and AArch64"
#endif

/* info is what stat gave for path. NULL means no memory. */
kl_library_file *kl_library_file_open(const char *path, const struct stat *info);
/* Accepts NULL. */
void kl_library_file_close(kl_library_file *file);

/* "x86-64", "AArch64" and so on. */
const char *kl_machine_name(unsigned machine);
/* Whether a file name ends in .so, or has .so. in it. */
bool kl_is_library_name(const char *name);

#endif

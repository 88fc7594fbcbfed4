/* Makes code that was compiled later use the variables of code that is already loaded.
 *
 * Each compile of a source defines all of its variables again. The relocations say exactly where
 * the code refers to each, so those places are given the address of the earlier variable. */
#ifndef KL_IMAGE_IMPORT_H
#define KL_IMAGE_IMPORT_H

#include "image/elf.h"

typedef struct kl_variable_import {
    const char *symbol; /* as the later code spells it */
    size_t occurrence;  /* how many of its variables before this one have the same symbol */
    size_t size;
    void *address; /* of the earlier variable */
    /* A GPU reads a __constant__ variable from its module's own bank, with no address. So the
     * later code keeps a copy, which the caller must keep equal. */
    bool needs_copy;
    void *copy;
} kl_variable_import;

/* import_cubin.c. Edits a cubin that kl_cubin_read has accepted, and sets each needs_copy. */
kl_error *kl_cubin_import(kl_buf *cubin, kl_variable_import *imports, size_t count);
/* Renames a variable of relocatable code, if it is private. */
kl_error *kl_cubin_rename_private(kl_buf *cubin, const char *symbol, const char *marked);

/* import_host.c. The object must have been compiled with the first flags, and gone through
 * kl_objfile_name_targets. The shared object must have been linked with the second. */
extern const char kl_import_compile_flags[], kl_import_link_flags[];
/* Edits a shared object that is loaded at base, and has not run. targets has an entry for each
 * symbol of its full symbol table: the address to use instead, or NULL. */
kl_error *kl_host_import(const kl_elf *elf, uintptr_t base, void *const *targets);

#endif

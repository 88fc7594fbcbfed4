/* Checks inside kernels on a GPU, by rewriting their PTX.
 *
 *   rewrite.c     takes each function through the rest
 *   ptx_parse.c   reads the PTX, and ptx.c edits it
 *   access.c      finds the accesses that an instruction makes
 *   origins.c     finds which registers hold pointers, and what each came from
 *   bounds.c      gives each such register two more, which hold the bounds of its array
 *   dynamic_shared.c keeps the alignment of dynamic shared memory
 *   guards.c      tests accesses against those, a stretch of code at a time
 *   support.c     has the functions that checked code calls
 *   resources.c   limits the registers of each kernel, and finds whether the stack must grow
 *   texts.c       words the places and names that a report will need
 *
 * table.h is what such code shares with its host, and device/cuda_check.c is the host's side. */
#ifndef KL_CHECK_REWRITE_H
#define KL_CHECK_REWRITE_H

#include "base/error.h"
#include "image/code.h"
#include "symbol/signature.h"

typedef struct kl_check_source {
    const char *path, *text; /* what was compiled; other files are read */
    /* The same code as a cubin, for its counts of registers; or NULL. */
    const kl_code *plain;
    /* Returns a kernel's parameters, or NULL. The function may be NULL too. */
    const kl_signature *(*signature)(const void *context, const char *symbol);
    const void *context;
    bool is_alone;       /* without checks it would not be linked with other code */
    size_t shared_align; /* 0, or what to round the address of dynamic shared memory up to */
} kl_check_source;

/* Appends the PTX with checks in it, which must be assembled as relocatable code. For a whole
 * program ptxas has a way of calling of its own, which fails where many predicates are live.
 *
 * A report has lines only if ptx has. log gets a warning for each line with an instruction that
 * cannot be checked. *most_registers is 0 or the assembler's -maxrregcount, and is lowered if it
 * must be. */
kl_error *kl_check_rewrite(const char *ptx, const kl_check_source *source, kl_buf *out, kl_buf *log,
                           unsigned *most_registers);
/* Completes linked code whose sources had this shared_align, in place. */
kl_error *kl_check_finish(char *code, size_t size, size_t shared_align);

/* Whether a cubin or PTX has been through that, or a library has the means to run one that has. */
bool kl_code_is_checked(kl_reader code);

#endif

/* Gives a GPU's results to two things that C++ leaves undefined: a float that does not fit the
 * integer type it is converted to, and a shift by the width or more. kl_conversions.h has the
 * rules. Only a compiler knows where these are, since a conversion may be implicit and << may be a
 * call.
 *
 *   saturate_ir.c       for Clang, edits LLVM's instructions before they are optimised
 *   saturate_source.c   for GCC, edits the source at the places that its sanitizer would check */
#ifndef KL_CPU_COMPILE_SATURATE_H
#define KL_CPU_COMPILE_SATURATE_H

#include "base/buf.h"

/* Appends LLVM's text with each such instruction replaced by several. */
void kl_saturate_ir(const char *ir, kl_buf *out);

/* Appends the preprocessed source with edits at the user's places that dump lists, and returns how
 * many it made. Appends nothing if dump lists no place. dump is GCC's -fdump-tree-optimized-lineno
 * of that source under -fsanitize=float-cast-overflow,shift-exponent. Lines that errors names are
 * left alone. */
size_t kl_saturate_source(const char *source, const char *own_dir, const char *dump,
                          const char *errors, kl_buf *out);
/* Whether GCC's dump checks the conversion of a constant, and of nothing else outside own_dir. */
bool kl_saturate_checks_only_constants(const char *dump, const char *own_dir);

#endif

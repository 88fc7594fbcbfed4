/* Programs of several pieces. */
#ifndef KL_COMPILE_LINK_H
#define KL_COMPILE_LINK_H

#include "compile/compile.h"

/* In these, *out starts zeroed, the result may be a refusal, and *compiler_ran is set unless the
 * cache had every answer. */

/* compile.c. Compiles one source for a GPU, and does not link it. */
kl_error *kl_compile_source(const kl_request *request, bool *compiler_ran, kl_program *out);

/* Compiles the sources as relocatable code, and links them and the other pieces with nvJitLink.
 * need is what a compiler said that shows why one source needs this, or "". */
kl_error *kl_link(const kl_request *request, const char *need, bool *compiler_ran, kl_program *out);

/* pieces.c */

/* The request for one piece, with these names. It borrows all it points to. */
kl_request kl_request_for_piece(const kl_request *request, const kl_piece *piece, kl_strings names);

/* Says in *has whether the name in this request for one source means something there. */
typedef kl_error *kl_name_trial(void *context, const kl_request *request, bool *has);

/* Gives each of the request's names to the source that defines it: names has a list for each piece.
 * A name that none has goes to the first, whose compiler will then say why. */
kl_error *kl_share_names(const kl_request *request, kl_name_trial *trial, void *context,
                         kl_strings *names);

#endif

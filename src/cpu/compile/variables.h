/* The part of the rewriter that turns CUDA's variables into C++. */
#ifndef KL_CPU_COMPILE_VARIABLES_H
#define KL_CPU_COMPILE_VARIABLES_H

#include "cpu/compile/rewrite.h"

#define KL_VARIABLE_WORDS " __device__ __constant__ __managed__ "

/* Edits a declaration at namespace scope that has one of those words. */
void kl_host_rewrite_variables(kl_tokens *t, kl_span span, const kl_rewrite_options *options);
/* Edits the declaration that has this __shared__ keyword. */
void kl_host_rewrite_shared(kl_tokens *t, size_t keyword);

/* Returns the statement that a token is in. Its end is 0 if no ; follows. */
kl_span kl_statement_around(const kl_tokens *t, size_t index);

static inline void append_buf(kl_tokens *t, size_t index, kl_buf *text) {
    kl_tokens_append(t, index, kl_arena_take(&t->arena, kl_buf_take(text)));
}

static inline const char *spelling(kl_tokens *t, size_t index) {
    return kl_tokens_text(t, (kl_span){index, index}, &t->arena);
}

#endif

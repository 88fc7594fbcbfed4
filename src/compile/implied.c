#include "compile/implied.h"

#include "base/text.h"

/* A source that has `unless` in it sees to the type itself. */
static const struct {
    const char *type, *header, *unless;
} needs[] = {
    {"int64_t", "stdint.h", "int64_t"},
    {"__half", "cuda_fp16.h", "cuda_fp16.h"},
    {"__nv_bfloat16", "cuda_bf16.h", "cuda_bf16.h"},
    {"__nv_fp8", "cuda_fp8.h", "cuda_fp8.h"},
    {"cuda::std::complex", "cuda/std/complex", "cuda/std/complex"},
};

const char *kl_implied_header(const kl_request *request, size_t *cursor) {
    while (*cursor < KL_COUNT(needs)) {
        size_t at = (*cursor)++;
        for (size_t i = 0; i < request->names.count; i++)
            if (strstr(request->names.items[i], needs[at].type) &&
                !strstr(request->source, needs[at].unless))
                return needs[at].header;
    }
    return NULL;
}

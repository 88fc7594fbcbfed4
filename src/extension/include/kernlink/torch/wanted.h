/* Decides which parts of these headers a source gets. Parsing them is most of a small build, and
 * nvcc does it three times. The builder sets these macros:
 *
 *     KL_TORCH_HAS_WORDS   on the first try, but not in the cpu device's pass over device code
 *     KL_TORCH_WORD_name   is then a comma, for each word of the source and of its own headers
 *     KL_TORCH_FULL        on a later try, if the source did not compile; as 2 it brings Thrust too
 *
 * A part that is left out may only make a source fail to compile, and never change its meaning.
 * So a macro that sources test in #if must be among the words that bring in its part. */
#ifndef KL_TORCH_WANTED_H
#define KL_TORCH_WANTED_H

#define KL_TORCH_SECOND(first, second, ...) second
#define KL_TORCH_CHOOSE(...) KL_TORCH_SECOND(__VA_ARGS__, )
#define KL_TORCH_KEEP(...) __VA_ARGS__
#define KL_TORCH_DROP(...)

/* For a rare part, which a source gets only if it shows the word. */
#ifdef KL_TORCH_FULL
#define KL_TORCH_SHOWS(word) 1
#define KL_TORCH_IF_SHOWN(word) KL_TORCH_KEEP
#else
#define KL_TORCH_SHOWS(word) KL_TORCH_CHOOSE(KL_TORCH_WORD_##word 1, 0)
#define KL_TORCH_IF_SHOWN(word) KL_TORCH_CHOOSE(KL_TORCH_WORD_##word KL_TORCH_KEEP, KL_TORCH_DROP)
#endif

/* For a common part, which a source gets unless it is known to lack the word. */
#ifdef KL_TORCH_HAS_WORDS
#define KL_TORCH_MAY_USE KL_TORCH_SHOWS
#define KL_TORCH_IF_USABLE KL_TORCH_IF_SHOWN
#else
#define KL_TORCH_MAY_USE(word) 1
#define KL_TORCH_IF_USABLE(word) KL_TORCH_KEEP
#endif

#define KL_TORCH_SHOWS_HALF                                                                        \
    (KL_TORCH_SHOWS(half) || KL_TORCH_SHOWS(__half) || KL_TORCH_SHOWS(half2) ||                    \
     KL_TORCH_SHOWS(__half2) || KL_TORCH_SHOWS(__CUDA_FP16_TYPES_EXIST__))
#define KL_TORCH_SHOWS_BFLOAT16                                                                    \
    (KL_TORCH_SHOWS(nv_bfloat16) || KL_TORCH_SHOWS(__nv_bfloat16) ||                               \
     KL_TORCH_SHOWS(__CUDA_BF16_TYPES_EXIST__))
#define KL_TORCH_MAY_INDEX                                                                         \
    (KL_TORCH_MAY_USE(indexing) || KL_TORCH_MAY_USE(index) || KL_TORCH_MAY_USE(index_put) ||       \
     KL_TORCH_MAY_USE(index_put_))

#endif

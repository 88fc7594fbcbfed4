/* The parts of CUDA that the cpu device lacks, and whether one of them explains a compile error. */
#ifndef KL_CPU_COMPILE_FEATURES_H
#define KL_CPU_COMPILE_FEATURES_H

#include "cxx/tokens.h"

typedef enum kl_feature_kind {
    KL_FEATURE_LACKING,
    KL_FEATURE_SYNTAX,       /* the compiler's error may not name it */
    KL_FEATURE_HOST_LIBRARY, /* no kernel can call it, even on a GPU */
    KL_FEATURE_REMOVED,      /* no supported version of CUDA has it */
} kl_feature_kind;

typedef struct kl_feature {
    const char *name;
    kl_feature_kind kind;
    const char *header; /* part of the path of its headers, or NULL if it needs none */
    const char *words;  /* its names and namespaces; one that ends in * is a prefix */
    const char *has;    /* what the device has of it, or NULL */
} kl_feature;

typedef struct kl_feature_use {
    const kl_feature *feature;
    kl_listed_token at;        /* only its file and line are set for certain */
    const char *name;          /* what the source uses of the feature, or NULL */
    const kl_include *include; /* the user's #include of its header, or NULL */
    bool is_in_host_code;
    bool is_called_by_device; /* device code calls a host library at this place */
} kl_feature_use;

/* Returns whether the error, a line of the compiler's log, comes from a feature that the device
 * lacks and not from a mistake in the source. t may be NULL. *out borrows from t and the arena. */
bool kl_feature_find(const kl_tokens *t, const char *error, kl_arena *arena, kl_feature_use *out);

/* Appends what is wrong, and on a further line what to do. */
void kl_feature_add_reason(const kl_feature_use *use, kl_buf *out);

#endif

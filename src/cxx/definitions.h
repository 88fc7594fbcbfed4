/* The functions that the user's files define, read from preprocessed source. It is only a guess:
 * the compiler has the last word on each. */
#ifndef KL_CXX_DEFINITIONS_H
#define KL_CXX_DEFINITIONS_H

#include "cxx/declarations.h"

typedef enum kl_definition_kind {
    KL_DEFINES_NOTHING,
    KL_DEFINES_FUNCTION, /* gets a thunk at once; also an explicit instantiation */
    KL_DEFINES_LATER,    /* gets one if it is asked for: it is static, inline or a member */
    KL_DEFINES_TEMPLATE,
    KL_DEFINES_CLASS,
    KL_DEFINES_MEMBER, /* of a class template, outside it; it has only its own identifier */
    KL_DEFINES_DEVICE_FUNCTION,
} kl_definition_kind;

typedef struct kl_definition {
    kl_definition_kind kind;
    bool is_kernel, is_instance; /* of a template */
    bool is_local;               /* static, or in an anonymous namespace */
    const char *scope;           /* "a::b::", less anonymous namespaces */
    const char *opening;         /* "namespace a { namespace b { " */
    size_t depth;                /* how many braces that opens */
    const char *name;            /* as written there: "run", "ns::run" or "run<float>" */
    const char *params;          /* without defaults or attributes */
    kl_span head;                /* all but the body */
} kl_definition;

typedef struct kl_definitions {
    kl_tokens tokens; /* its arena holds the strings, and has failed if there was no memory */
    kl_definition *items;
    size_t count;
    bool has_device_variables;
    bool has_extern_variables; /* of the device */
} kl_definitions;

/* Borrows text. Files below cuda_dir are not the user's. */
void kl_definitions_read(const char *text, const char *cuda_dir, kl_definitions *out);
/* Whether the token is one of the words, in the attribute that a keyword such as __device__ became.
 */
bool kl_is_cuda_attribute(const kl_tokens *t, size_t index, const char *words);
void kl_definitions_free(kl_definitions *definitions);

#endif

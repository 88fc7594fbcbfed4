/* What a template kernel's declaration says about deducing its arguments from arrays. */
#ifndef KL_CXX_TEMPLATE_H
#define KL_CXX_TEMPLATE_H

#include "cxx/scan.h"

typedef struct kl_template_param {
    const char *name;     /* "" if it has none */
    const char *fallback; /* its default as C++ text, "" for a pack, or NULL */
    bool is_deducible;
    /* The default means the same wherever it is pasted: it names nothing but other template
     * parameters, and no other declaration, as under #else, has another. */
    bool is_plain;
} kl_template_param;

/* What an array that is passed for a function parameter says of the template parameter T. */
typedef enum kl_deduction {
    KL_DEDUCES_NOTHING,
    KL_DEDUCES_ELEMENT,   /* T*, T[], T (*)[N], span<T> or mdspan<T, ...> */
    KL_DEDUCES_COMPONENT, /* complex<T>* */
    KL_DEDUCES_POINTER,   /* T alone, which no other parameter deduces */
} kl_deduction;

typedef struct kl_template_use {
    const char *text; /* the function parameter, without its default */
    kl_deduction deduction;
    size_t param; /* which template parameter */
    bool is_view; /* a span or an mdspan, by its name */
} kl_template_use;

typedef struct kl_template {
    const char *name;
    kl_template_param *params;
    size_t param_count;
    kl_template_use *uses; /* one for each function parameter */
    size_t use_count;
} kl_template;

/* The result lives in arena, which has failed if there was no memory. */
kl_template kl_template_parse(kl_arena *arena, const kl_scanned_template *declaration);

/* If both declare one template, gives the first the other's defaults, and returns true. */
bool kl_template_merge(kl_template *first, const kl_template *other);

/* Whether C++ text names the template parameter. */
bool kl_template_param_is_in(const kl_template_param *param, const char *text);

/* Appends C++ text with each template parameter replaced by its value, where that is not NULL. */
void kl_template_substitute(const kl_template *template, const char *const *values,
                            const char *text, kl_buf *out);

#endif

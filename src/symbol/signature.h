/* A kernel's parameters, and the C++ text that describes names and types. */
#ifndef KL_SYMBOL_SIGNATURE_H
#define KL_SYMBOL_SIGNATURE_H

#include "base/buf.h"

/* What a value is, as the language sees it. An enum has the class of its underlying type. Half,
 * vector and complex types are records. The numbers are stored in the cache. */
typedef enum kl_class {
    KL_CLASS_UNKNOWN = 0,
    KL_CLASS_VOID = 1, /* also a function or an incomplete type */
    KL_CLASS_BOOL = 2,
    KL_CLASS_CHAR = 3, /* plain char, whose sign depends on the machine */
    KL_CLASS_INT = 4,
    KL_CLASS_UINT = 5,
    KL_CLASS_FLOAT = 6,
    KL_CLASS_POINTER = 7,
    KL_CLASS_RECORD = 8,
} kl_class;

/* The element is what a pointer points to, less any array bounds, or else the value itself. A
 * mangled name may give a type's name and no more: then the element's size is 0. */
typedef struct kl_param {
    const char *type; /* C++ text; NULL if unknown */
    size_t size;
    bool is_pointer;
    bool is_const; /* of the element of a pointer */
    kl_class element;
    size_t element_size; /* 0 if unknown */
    size_t element_align;
} kl_param;

/* Whether it is unknown what the element is, though its name may be known. */
static inline bool kl_param_is_opaque(const kl_param *param) {
    return param->element == KL_CLASS_UNKNOWN ||
           (param->element == KL_CLASS_RECORD && !param->element_size);
}

typedef struct kl_signature {
    kl_param *params;
    size_t count;
} kl_signature;

/* Appends the comma-separated items of the first `length` bytes of list, trimmed. A comma inside
 * brackets does not separate. */
void kl_split_list(const char *list, size_t length, kl_strings *out);

/* Splits a demangled function, "void ns::f<int>(int*, float)", into "ns::f<int>" and, unless params
 * is NULL, "int*, float". Text with no parameter list is all name. */
void kl_split_function(const char *text, kl_buf *name, kl_buf *params);

/* Appends a demangled type the way people write it: "float const*" as "const float*". */
void kl_type_add_tidy(kl_buf *out, const char *type);

/* Appends the element's name: "ns::P" for "const ns::P* __restrict__". */
void kl_type_add_element(kl_buf *out, const char *type);

/* Whether a demangled type depends on a template argument, so that its text does not say what it
 * is. */
bool kl_type_is_dependent(const char *type);

/* Fills out from text such as "float, const float*, int". A type that is not fundamental becomes a
 * record whose size is 0. Returns false without memory. */
bool kl_signature_parse(kl_arena *arena, const char *text, kl_signature *out);

bool kl_signature_has_sizes(const kl_signature *signature, const kl_signature *other);

/* Appends "float, const float*, int". An unknown type appears as its size. */
void kl_signature_add_text(kl_buf *out, const kl_signature *signature);

#endif

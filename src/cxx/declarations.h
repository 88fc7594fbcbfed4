/* The one walker of C++ declarations. It is no C++ parser: it knows no types and expands no macros,
 * so it goes by the shape of the text, and the compiler has the last word.
 *
 *     [template <...>] specifiers name [<...>] [(parameters)] ... ;  or  { body } */
#ifndef KL_CXX_DECLARATIONS_H
#define KL_CXX_DECLARATIONS_H

#include "cxx/tokens.h"

/* A namespace. It lives as long as the tokens, and the global one is NULL. */
typedef struct kl_namespace {
    const struct kl_namespace *parent;
    kl_token name; /* empty if it is anonymous */
    bool is_inline;
} kl_namespace;

/* Each index is 0 if the declaration lacks that part. */
typedef struct kl_declaration {
    kl_span span; /* ends with a ; or with the } of a function */
    const kl_namespace *scope;
    size_t template_keyword; /* the first */
    size_t template_end;     /* the > of its head; 0 too if a comparison inside hides that */
    size_t identifier;       /* of the function, class, alias or first variable; or `operator` */
    kl_span name;            /* the identifier, with its qualifiers and template arguments */
    size_t parameters;       /* the ( of a function */
    size_t body;             /* the { of a function, class or enum */
} kl_declaration;

/* Set the first two or three fields, and zero the rest. */
typedef struct kl_declaration_walk {
    kl_tokens *tokens;
    size_t next; /* 1 for the whole text; or the token after a class's { for its members */
    size_t end;  /* the walk stops here, unless this is 0 */
    const struct kl_block *block;
} kl_declaration_walk;

/* Steps to the next declaration, entering namespaces and extern "C" blocks. Returns false at the
 * end. In a stream, the indices hold until the next call. */
bool kl_declaration_next(kl_declaration_walk *walk, kl_declaration *out);

/* Reads a whole text as kl_tokens_read does, and lists its declarations in out->declarations. */
void kl_declarations_read(const char *text, const char *own_dir, kl_tokens *out);

/* Appends "a::b::", without anonymous namespaces. */
void kl_namespace_add_prefix(const kl_namespace *scope, kl_buf *out);

/* Returns the parameter that starts at *index, without its default, and moves *index to the next.
 * close is the ) of the list. */
kl_span kl_next_parameter(const kl_tokens *t, size_t close, size_t *index);
/* Whether a parameter's last word is its name rather than the end of its type. */
bool kl_parameter_ends_with_name(const kl_tokens *t, kl_span param);
/* Lists the names in the parameter list that opens here, with "" for a parameter that has none. It
 * stops at a pack, after which the places of the names are not known. */
void kl_list_parameter_names(const kl_tokens *t, size_t open, kl_strings *out);
/* Returns the next variable that span declares from *index on, or 0, and moves *index past it. */
size_t kl_next_variable(const kl_tokens *t, kl_span span, size_t *index);

#endif

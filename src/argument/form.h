/* Arguments may be trees: a struct comes as its fields, and an array member as a list. The values
 * at the ends are the leaves, and the rest of the tree is its form:
 *
 *     form = item*                                      one for each parameter
 *     item = "." | "b" | "c" | "[" item* "]" | "{" field* "}"
 *     field = ":" name NUL item
 *
 * "b" is a leaf that is bytes, and "c" one whose array the user says is only read.
 * Calls of one form share a packing (argument/packing.h), so the form is that one's key. */
#ifndef KL_ARGUMENT_FORM_H
#define KL_ARGUMENT_FORM_H

#include "base/error.h"

enum {
    KL_FORM_LEAF = '.',
    KL_FORM_BYTES = 'b',
    KL_FORM_CONST = 'c',
    KL_FORM_NAME = ':',
    KL_MAX_FORM_DEPTH = 64
};

static inline bool kl_form_is_leaf(const char *item) {
    return *item == KL_FORM_LEAF || *item == KL_FORM_BYTES || *item == KL_FORM_CONST;
}

/* Begins a field. Its item must follow. */
void kl_form_add_name(kl_buf *form, const char *name);
/* Returns what follows an item, and adds its leaves to *count. */
const char *kl_form_skip(const char *item, size_t *count);
/* Returns whether every argument is a leaf that is taken as it is declared. */
bool kl_form_is_flat(const kl_buf *form);

/* The arguments of one call. */
typedef struct kl_tree {
    kl_buf form;
    kl_arg *leaves;
    size_t count;
} kl_tree;

/* Reads a C caller's arguments. A refusal starts "cannot <verb> <name>". Free *out either way. */
kl_error *kl_tree_read(const char *verb, const char *name, const kl_arg *args, size_t count,
                       kl_tree *out);
void kl_tree_free(kl_tree *tree);

#endif

/* From the symbols that compilers make to the names that people write. */
#ifndef KL_SYMBOL_SPELLING_H
#define KL_SYMBOL_SPELLING_H

#include "base/buf.h"

/* Appends the name of a function or variable as its source would have it: demangled, with no return
 * type or parameters, and without the marks that hide what is private to a file. params, which
 * may be NULL, gets a function's parameters. False if symbol is not mangled, and so is the name. */
bool kl_symbol_add_name(kl_buf *out, const char *symbol, kl_buf *params);

/* Whether it is an instance of a function or variable template. */
bool kl_symbol_is_instance(const char *symbol);

/* What follows the prefix that relocatable code gives to a static symbol; else symbol itself. */
const char *kl_symbol_unprefixed(const char *symbol);

/* Whether two symbols mean the same in two compiles of one source. Private names can differ. */
bool kl_symbol_same(const char *a, const char *b);

/* Appends a tool's output with each mangled name in it demangled. */
void kl_text_add_demangled(kl_buf *out, const char *text);

/* How many characters must be added, removed, changed or swapped to turn one word into another,
 * with case ignored. Only their first 64 count. */
size_t kl_word_distance(const char *a, size_t a_length, const char *b, size_t b_length);

#endif

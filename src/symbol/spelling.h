/* Comparing the ways in which people and compilers spell one C++ name. */
#ifndef KL_SYMBOL_SPELLING_H
#define KL_SYMBOL_SPELLING_H

#include "base/buf.h"

/* Appends the name of a function or variable as its source would have it: demangled, with no return
 * type or parameters, and without the namespaces that hide what is private to a file. params, which
 * may be NULL, gets a function's parameters. False if symbol is not mangled, and so is the name. */
bool kl_symbol_add_name(kl_buf *out, const char *symbol, kl_buf *params);

/* Whether two symbols mean the same in two compiles of one source. Private names can differ. */
bool kl_symbol_same(const char *a, const char *b);

/* Whether the two are the same but for spaces and a leading "::". */
bool kl_name_equal(const char *a, const char *b);
/* Whether name is full with some of its namespaces left off the front. */
bool kl_name_is_tail(const char *name, const char *full);

#endif

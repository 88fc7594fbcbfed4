/* Explains a failed build of an extension. */
#ifndef KL_EXTENSION_LACKING_H
#define KL_EXTENSION_LACKING_H

#include "extension/diagnostics.h"
#include "library/build/recipe.h"

/* lacking.c. Returns what the sources need that kernlink's headers lack and torch's have, or NULL
 * if the mistake is the user's. The caller owns it. */
char *kl_extension_find_lacking(const kl_recipe *recipe, const char *torch_include_dir,
                                const char *log);

/* quote.c */

/* Returns the line of source that a diagnostic is about, or "". It lives in arena. */
const char *kl_extension_quote(const kl_recipe *recipe, const kl_diagnostic *diagnostic,
                               kl_arena *arena);
/* Takes over a compile error, and returns one that shows the lines of sources that are in no file,
 * with advice that suits an extension. */
kl_error *kl_extension_reword(const kl_recipe *recipe, kl_error *err, bool is_lacking);

#endif

/* Versions and version specifiers, as PEP 440 defines them. */
#ifndef KL_PACKAGE_VERSION_H
#define KL_PACKAGE_VERSION_H

#include "base/alloc.h"

typedef enum kl_fit { KL_FITS, KL_TOO_OLD, KL_TOO_NEW } kl_fit;

bool kl_is_version(const char *text);
/* Judges a version by a specifier such as ">=1.2,<2". Pre-releases count, since the version is one
 * that is installed. A version or clause that cannot be read fits. */
kl_fit kl_version_fit(const char *text, const char *spec);
/* Returns whether some version could fit every clause. */
bool kl_spec_is_possible(kl_arena *arena, const char *spec);

#endif

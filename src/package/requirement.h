/* What one package asks of another, as PEP 508 writes it. */
#ifndef KL_PACKAGE_REQUIREMENT_H
#define KL_PACKAGE_REQUIREMENT_H

#include "base/buf.h"

typedef struct kl_requirement {
    const char *name;
    const char *extras; /* "a,b" or "" */
    const char *spec;   /* ">=1,<2" or "" */
    const char *marker; /* "" if it always applies */
    enum { KL_ELSEWHERE, KL_FOR_AN_EXTRA, KL_REQUIRED } use;
    struct kl_package *package; /* the one that is installed, or NULL */
} kl_requirement;

/* Returns how much of text is a package's name. A name starts with a letter or digit, so that it
 * cannot pass for an option. */
size_t kl_package_name_length(const char *text);
/* The form in which names compare: lower case, with one - for each run of -, _ and dots. */
const char *kl_package_key(kl_arena *arena, const char *name);

/* Reads the first four fields. Returns false if the text does not start with a name. */
bool kl_requirement_parse(kl_arena *arena, const char *text, kl_requirement *out);
/* Evaluates a marker for CPython of this version on this machine, with the extras that were asked
 * for, as keys. NULL stands for every extra. A marker that cannot be read does not hold. */
bool kl_marker_holds(kl_arena *arena, const char *marker, const char *python,
                     const kl_strings *extras);

#endif

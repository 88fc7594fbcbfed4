/* What is known of popular packages: who ships a library or a module, and why a name went away. */
#ifndef KL_DOCTOR_CATALOG_H
#define KL_DOCTOR_CATALOG_H

#include "base/alloc.h"

/* The packages that ship a library. NULL means that an installer has none. */
typedef struct kl_supplier {
    const char *library; /* how its name starts */
    const char *pip, *conda, *apt;
    /* For NVIDIA's: the number in its name under CUDA 11, 12 and 13. */
    const char *numbers[3];
} kl_supplier;

const kl_supplier *kl_supplier_of(const char *library);
/* The supplier of a library that a sentence names, as in "PortAudio library not found", or NULL. */
const kl_supplier *kl_supplier_named_in(const char *text);
/* The supplier's wheel, as a requirement. cuda is the major release to prefer. NULL if none. */
const char *kl_supplier_wheel(kl_arena *arena, const kl_supplier *supplier, const char *library,
                              unsigned cuda);
/* The variant of a package that needs no library of the system's, or NULL. */
const char *kl_self_contained_variant(const char *key);
/* The package that provides a module, or NULL. A name is never guessed, since anyone can publish a
 * package under an unclaimed one. */
const char *kl_package_for_module(kl_arena *arena, const char *module);

/* For a package that is released in step with PyTorch, the specifier of the release that goes with
 * this version of torch. NULL for any other. */
const char *kl_release_for_torch(kl_arena *arena, const char *key, const char *torch);

typedef struct kl_story {
    const char *sign; /* part of a symbol or of an error message */
    const char *text;
    const char *requirement; /* what the code that fails needs, or NULL */
} kl_story;

const kl_story *kl_story_of(const char *text);

#endif

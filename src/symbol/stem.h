/* The leading identifiers of a symbol, read without demangling it. Related names have the same
 * stem, so it picks the few symbols worth parsing out of a library's hundred thousand.
 *
 *     ns::Box<int>::get()    ns, Box          a stem ends at the first template arguments
 *     vtable for ns::Box     ns, Box
 *     ns::scale(float)       ns, scale
 *     ring_pop, ring_pop()   ring_, pop       a name in no namespace is split into words
 */
#ifndef KL_SYMBOL_STEM_H
#define KL_SYMBOL_STEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KL_STEM_DEPTH = 8 };

typedef struct kl_stem {
    size_t count;
    size_t scope_count; /* how many are namespaces, classes or a prefix, and not the name itself */
    bool is_words;
    bool is_template; /* template arguments end it */
    struct {
        const char *text; /* points into the symbol */
        size_t length;
        uint64_t hash; /* of this piece and those before it; never 0 */
    } pieces[KL_STEM_DEPTH];
    uint64_t hash; /* of the whole stem; never 0 */
} kl_stem;

void kl_stem_of(const char *symbol, kl_stem *out);

#endif

/* Keeps a few words of history for each cell of the memory that a launch touches. A page's cells
 * are as large as its smallest access so far, and each kind of word takes room only once it is
 * used.
 */
#ifndef KL_CPU_CHECK_SHADOW_H
#define KL_CPU_CHECK_SHADOW_H

#include "base/map.h"

#include <stdint.h>

enum { KL_SHADOW_PAGE = 4096, KL_SHADOW_PLANES = 5, KL_SHADOW_RECENT = 256 };

typedef struct kl_shadow_page {
    struct kl_shadow_page *next;
    uintptr_t number;
    unsigned shift;                     /* the logarithm of a cell's size */
    uint64_t *planes[KL_SHADOW_PLANES]; /* each has a word for each cell, or is NULL */
} kl_shadow_page;

/* Starts zeroed. Its arena has failed if any allocation has. */
typedef struct kl_shadow {
    kl_map pages;
    kl_arena arena;
    kl_shadow_page *all, *recent[KL_SHADOW_RECENT];
} kl_shadow;

/* Returns the page of these bytes, which must lie in one and will be whole cells of it, or NULL. */
kl_shadow_page *kl_shadow_page_of(kl_shadow *shadow, uintptr_t address, size_t size);

static inline uint64_t kl_shadow_get(const kl_shadow_page *page, unsigned plane, size_t cell) {
    return page->planes[plane] ? page->planes[plane][cell] : 0;
}

void kl_shadow_set(kl_shadow *shadow, kl_shadow_page *page, unsigned plane, size_t cell,
                   uint64_t word);
/* Clears the history of memory that has been allocated anew. */
void kl_shadow_forget(kl_shadow *shadow, uintptr_t address, size_t size);
void kl_shadow_free(kl_shadow *shadow);

#endif

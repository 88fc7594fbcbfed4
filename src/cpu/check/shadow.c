#include "cpu/check/shadow.h"

enum { LARGEST_CELL = 16 };

static uint64_t *new_plane(kl_shadow *shadow, unsigned shift) {
    uint64_t *plane = kl_calloc(KL_SHADOW_PAGE >> shift, sizeof *plane);
    shadow->arena.failed |= !plane;
    return plane;
}

/* Each smaller cell starts with the history of the one that it was part of. */
static void split_cells(kl_shadow *shadow, kl_shadow_page *page, unsigned shift) {
    for (unsigned p = 0; p < KL_SHADOW_PLANES; p++) {
        uint64_t *old = page->planes[p], *plane = old ? new_plane(shadow, shift) : NULL;
        for (size_t cell = 0; plane && cell < (size_t)KL_SHADOW_PAGE >> shift; cell++)
            plane[cell] = old[cell >> (page->shift - shift)];
        page->planes[p] = plane;
        kl_free(old);
    }
    page->shift = shift;
}

static kl_shadow_page *find_or_add(kl_shadow *shadow, uintptr_t number) {
    void **slot = kl_map_slot(&shadow->pages, &shadow->arena, &number, sizeof number);
    if (slot && !*slot && (*slot = kl_arena_alloc(&shadow->arena, 1, sizeof(kl_shadow_page)))) {
        *(kl_shadow_page *)*slot =
            (kl_shadow_page){shadow->all, number, .shift = __builtin_ctz(LARGEST_CELL)};
        shadow->all = *slot;
    }
    return slot ? *slot : NULL;
}

kl_shadow_page *kl_shadow_page_of(kl_shadow *shadow, uintptr_t address, size_t size) {
    uintptr_t number = address / KL_SHADOW_PAGE;
    kl_shadow_page **recent = &shadow->recent[(number ^ number >> 8) % KL_SHADOW_RECENT];
    if (!*recent || (*recent)->number != number)
        *recent = find_or_add(shadow, number);
    unsigned shift = (unsigned)__builtin_ctzl(address | size);
    if (*recent && shift < (*recent)->shift)
        split_cells(shadow, *recent, shift);
    return *recent;
}

void kl_shadow_set(kl_shadow *shadow, kl_shadow_page *page, unsigned plane, size_t cell,
                   uint64_t word) {
    if (!page->planes[plane] && word)
        page->planes[plane] = new_plane(shadow, page->shift);
    if (page->planes[plane])
        page->planes[plane][cell] = word;
}

void kl_shadow_forget(kl_shadow *shadow, uintptr_t address, size_t size) {
    for (uintptr_t end = address + size, next; address < end; address = next) {
        uintptr_t number = address / KL_SHADOW_PAGE, start = number * KL_SHADOW_PAGE;
        next = end - start < KL_SHADOW_PAGE ? end : start + KL_SHADOW_PAGE;
        kl_shadow_page *page = kl_map_get(&shadow->pages, &number, sizeof number);
        for (unsigned p = 0; page && p < KL_SHADOW_PLANES; p++)
            for (size_t cell = (address - start) >> page->shift; cell << page->shift < next - start;
                 cell++)
                kl_shadow_set(shadow, page, p, cell, 0);
    }
}

void kl_shadow_free(kl_shadow *shadow) {
    for (kl_shadow_page *page = shadow->all; page; page = page->next)
        for (unsigned p = 0; p < KL_SHADOW_PLANES; p++)
            kl_free(page->planes[p]);
    kl_arena_free(&shadow->arena);
}

#include "cpu/check/locals.h"

void kl_locals_note(kl_locals *locals, kl_extent extent, const char *name) {
    for (size_t i = locals->count; i-- > 0;)
        if (locals->items[i].extent.start == extent.start)
            locals->items[i] = locals->items[--locals->count];
    if (extent.size && locals->count < KL_LOCALS_KEPT) {
        locals->items[locals->count].extent = extent;
        locals->items[locals->count++].name = name;
    }
}

/* An origin may lie past its own array, as `end` does, but instrument.c leaves room there. One that
 * lies before it, as `a - 1` does, is in the room of a neighbour. */
kl_region kl_locals_find_missed(const kl_locals *locals, const kl_cpu_access *access) {
    for (size_t i = 0; i < locals->count; i++) {
        kl_extent extent = locals->items[i].extent;
        if (kl_extent_holds(extent, access->origin, 0) &&
            !kl_extent_holds(extent, access->address, access->size))
            return (kl_region){extent, KL_REGION_LOCAL, .name = locals->items[i].name};
    }
    return (kl_region){0};
}

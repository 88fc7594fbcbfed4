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

kl_region kl_locals_at(const kl_locals *locals, uintptr_t address) {
    for (size_t i = 0; i < locals->count; i++)
        if (kl_extent_holds(locals->items[i].extent, address, 0))
            return (kl_region){locals->items[i].extent, KL_REGION_LOCAL,
                               .name = locals->items[i].name};
    return (kl_region){0};
}

#include "cpu/check/overflow.h"

/* An index counts elements, whose size is not known here. This covers the usual ones. */
enum { LARGEST_ELEMENT = 16 };
enum { LONGEST_ROW = 1 << 20 };

static int64_t true_value(const kl_overflows *overflows, uint32_t value) {
    for (size_t i = 1; i <= overflows->count && i <= KL_COUNT(overflows->values); i++) {
        int64_t known = overflows->values[(overflows->count - i) % KL_COUNT(overflows->values)];
        if ((uint32_t)known == value)
            return known;
    }
    return (int32_t)value;
}

void kl_overflows_note(kl_overflows *overflows, kl_cpu_event operation, uint64_t first,
                       uint64_t second) {
    int64_t a = true_value(overflows, (uint32_t)first), b = true_value(overflows, (uint32_t)second);
    int64_t result = (int64_t)first;
    bool is_lost = operation == KL_CPU_ADDED ? __builtin_add_overflow(a, b, &result)
                   : operation == KL_CPU_SUBTRACTED
                       ? __builtin_sub_overflow(a, b, &result)
                       : operation == KL_CPU_MULTIPLIED && __builtin_mul_overflow(a, b, &result);
    if (!is_lost && result != (int32_t)result)
        overflows->values[overflows->count++ % KL_COUNT(overflows->values)] = result;
}

/* Returns by how many bytes an offset falls short, if it was computed from an index that wrapped. A
 * little may have been added to that since, in 64 bits. */
static uint64_t shortfall(const kl_overflows *overflows, int64_t offset, size_t limit) {
    for (int64_t element = 1; element <= LARGEST_ELEMENT && offset % element == 0; element *= 2) {
        int64_t index = offset / element;
        for (size_t i = 0; i < overflows->count && i < KL_COUNT(overflows->values); i++) {
            int64_t value = overflows->values[i];
            uint32_t added = (uint32_t)index - (uint32_t)value;
            if (added < LONGEST_ROW && index >= INT32_MIN && index <= UINT32_MAX && value > index &&
                (uint64_t)value < limit / (uint64_t)element)
                return (uint64_t)((value + added - index) * element);
        }
    }
    return 0;
}

uintptr_t kl_overflows_correct(const kl_overflows *overflows, const kl_cpu_access *access,
                               kl_extent array) {
    if (!overflows->count || !access->origin)
        return 0;
    uint64_t lost = shortfall(overflows, (int64_t)(access->address - access->origin), array.size);
    if (!lost && access->origin != array.start)
        lost = shortfall(overflows, (int64_t)(access->origin - array.start), array.size);
    return lost && kl_extent_holds(array, access->address + lost, access->size)
               ? access->address + lost
               : 0;
}

void kl_overflow_explain(const kl_regions *regions, kl_kernel_finding *stray) {
    for (uint64_t element = 1; element <= LARGEST_ELEMENT; element *= 2) {
        uintptr_t meant = stray->address + (element << 32);
        kl_region array = kl_regions_array_at(regions, meant);
        if (!array.kind || meant - array.extent.start < element << 31 ||
            (stray->is_from_region && stray->region.extent.start != array.extent.start))
            continue;
        stray->bug = KL_BUG_OVERFLOW;
        stray->region = array;
        stray->is_from_region = true;
        stray->meant_address = meant;
        return;
    }
}

/* An access is in bounds if it lies inside an array, a variable or the dynamic shared memory. If
 * its origin is the start of one of those, it must lie in that one.
 *
 * A kernel may also reach memory of unknown size, through a pointer in a struct, in a table or from
 * malloc. So any other access is put down to whatever is nearest. If that is such a pointer, the
 * access is trusted. If it is an array, the access has overrun it. */
#include "cpu/check/regions.h"

#include <sys/mman.h>
#include <unistd.h>

enum { NEAR_MODULE = 1 << 20, CLOSE = 4096, LARGEST_TABLE = 1 << 16 };

static size_t distance(kl_extent extent, uintptr_t address) {
    if (address < extent.start)
        return extent.start - address;
    return address - extent.start < extent.size ? 0 : address - extent.start - extent.size + 1;
}

/* Parameters */

static bool is_array(const kl_launch *launch, size_t index) {
    return launch->extents && launch->extents[index].start &&
           launch->extents[index].size != SIZE_MAX;
}

/* Steps through the words of the parameters, any of which may be a pointer. Starts zeroed. */
typedef struct parameter_word {
    size_t index, end;
    uintptr_t value;
} parameter_word;

static bool next_word(const kl_launch_memory *memory, parameter_word *w) {
    for (; w->index < memory->launch->param_count; w->index++, w->end = 0) {
        while ((w->end += sizeof w->value) <= memory->entry->descriptor->param_sizes[w->index]) {
            memcpy(&w->value, (char *)memory->launch->params[w->index] + w->end - sizeof w->value,
                   sizeof w->value);
            if (w->value >= KL_CPU_LOWEST_ADDRESS && !(w->value >> 56))
                return true;
        }
    }
    return false;
}

/* Returns the inner array whose address the word is, or NULL. */
static const kl_inner_array *inner_at(const kl_launch *launch, const parameter_word *w) {
    for (size_t i = 0; i < launch->inner_count; i++)
        if (launch->inner_arrays[i].param == w->index &&
            launch->inner_arrays[i].offset + sizeof w->value == w->end)
            return &launch->inner_arrays[i];
    return NULL;
}

/* Returns the array that the word was given as. Its start is 0 if there is none. */
static kl_extent array_of(const kl_launch *launch, const parameter_word *w) {
    const kl_inner_array *inner = inner_at(launch, w);
    return inner                        ? kl_inner_extent(launch->params, inner)
           : is_array(launch, w->index) ? launch->extents[w->index]
                                        : (kl_extent){0};
}

/* Whether the caller gave this address with no size: through kl.pointer, or in a struct. */
static bool is_given(const kl_launch_memory *memory, uintptr_t address) {
    bool is = false;
    for (parameter_word w = {0}; memory->launch->extents && next_word(memory, &w);)
        is |= w.value == address && !array_of(memory->launch, &w).start;
    for (size_t i = 0; memory->loans && i < memory->loans->count; i++)
        is |= memory->loans->items[i].start == address && memory->loans->items[i].size == SIZE_MAX;
    return is;
}

static bool points_to_const(const kl_launch_memory *memory, const parameter_word *w) {
    const kl_inner_array *inner = inner_at(memory->launch, w);
    return inner ? !inner->is_written : memory->entry->descriptor->pointees[w->index] & 1;
}

size_t kl_regions_parameter_for(const kl_launch_memory *memory, kl_extent extent, bool is_write,
                                const kl_inner_array **inner) {
    size_t best = 0;
    int best_score = 0;
    for (parameter_word w = {0}; next_word(memory, &w);) {
        kl_extent own = array_of(memory->launch, &w);
        bool is_exact = own.start && !memcmp(&own, &extent, sizeof extent);
        int score = w.value != extent.start && distance(extent, w.value)
                        ? 0
                        : 1 + 4 * is_exact + 2 * (w.value == extent.start) +
                              !(is_write && points_to_const(memory, &w));
        if (score > best_score)
            *inner = inner_at(memory->launch, &w);
        best = score > best_score ? w.index + 1 : best;
        best_score = score > best_score ? score : best_score;
    }
    return best;
}

static bool is_only_read(const kl_launch_memory *memory, kl_extent extent) {
    const kl_launch *launch = memory->launch;
    bool is_passed = false;
    for (parameter_word w = {0}; next_word(memory, &w);) {
        kl_extent own = array_of(launch, &w);
        bool overlaps = !distance(extent, w.value) || (own.start && !distance(own, extent.start));
        if (overlaps && !points_to_const(memory, &w))
            return false;
        is_passed |= overlaps;
    }
    return is_passed;
}

/* The search of all that is known */

typedef struct search {
    uintptr_t address, origin;
    size_t size;
    kl_region holder; /* of the access; it reaches the origin too, if any does */
    kl_region source; /* starts at the origin */
    kl_region around; /* holds the origin */
    kl_region nearest;
    size_t gap, largest; /* to the nearest, and the size of the largest */
    uintptr_t low, high; /* no region lies between these and the address */
    bool is_in_heap;
} search;

static void consider(search *s, kl_region candidate) {
    kl_extent extent = candidate.extent;
    if (candidate.kind != KL_REGION_FREED && kl_extent_holds(extent, s->address, s->size) &&
        (!s->holder.kind || !kl_extent_holds(s->holder.extent, s->origin, 0)))
        s->holder = candidate;
    if (extent.start > s->address && extent.start < s->high)
        s->high = extent.start;
    if (extent.start <= s->address && extent.start + extent.size > s->low)
        s->low = extent.start + extent.size;
    if (candidate.kind == KL_REGION_RUNTIME)
        return;
    /* A pointer that host code has moved, as in x - 1, also seems freed. */
    if (extent.start == s->origin && extent.size >= s->source.extent.size &&
        candidate.kind != KL_REGION_FREED)
        s->source = candidate;
    if (!distance(extent, s->origin))
        s->around = candidate;
    s->largest = extent.size > s->largest ? extent.size : s->largest;
    if (distance(extent, s->address) < s->gap) {
        s->gap = distance(extent, s->address);
        s->nearest = candidate;
    }
}

static search search_arrays(const kl_launch_memory *memory, const kl_cpu_access *access) {
    search s = {access->address, access->origin, access->size, .gap = SIZE_MAX,
                .high = UINTPTR_MAX};
    for (size_t i = 0; i < memory->launch->param_count; i++)
        if (is_array(memory->launch, i))
            consider(&s, (kl_region){memory->launch->extents[i], .kind = KL_REGION_ARRAY});
    for (size_t i = 0; memory->launch->extents && i < memory->launch->inner_count; i++) {
        kl_extent inner = kl_inner_extent(memory->launch->params, &memory->launch->inner_arrays[i]);
        if (inner.start)
            consider(&s, (kl_region){inner, .kind = KL_REGION_ARRAY});
    }
    for (size_t i = 0; memory->loans && i < memory->loans->count; i++)
        if (memory->loans->items[i].size != SIZE_MAX)
            consider(&s, (kl_region){memory->loans->items[i], .kind = KL_REGION_ARRAY});
    if (!memory->heap)
        return s;
    kl_extent block;
    s.is_in_heap = memory->heap(s.address, &block);
    if (s.is_in_heap && block.size)
        consider(&s, (kl_region){block, .kind = KL_REGION_ARRAY});
    if (s.origin && memory->heap(s.origin, &block) && block.size)
        consider(&s, (kl_region){block, .kind = KL_REGION_ARRAY});
    for (parameter_word w = {0}; next_word(memory, &w);)
        if (memory->heap(w.value, &block))
            consider(&s, block.size ? (kl_region){block, .kind = KL_REGION_ARRAY}
                                    : (kl_region){{w.value, 0}, .kind = KL_REGION_FREED});
    return s;
}

static bool is_near(const search *s, kl_extent extent) {
    return distance(extent, s->address) < NEAR_MODULE || !distance(extent, s->origin);
}

static void search_module(const kl_regions *r, search *s) {
    const kl_cpu_entry *entry = r->memory->entry;
    const kl_cpu_image *image = entry->image;
    bool has_variables =
        image->has_imports || is_near(s, (kl_extent){entry->base, image->memory_size});
    bool has_shared = is_near(s, r->thread_locals);
    for (size_t i = 0; (has_variables || has_shared) && i < image->count; i++) {
        const kl_cpu_symbol *symbol = &image->symbols[i];
        bool is_shared = symbol->type == STT_TLS;
        if (!symbol->size ||
            (is_shared ? !has_shared : !has_variables || symbol->type != STT_OBJECT))
            continue;
        kl_region variable = {
            {(is_shared ? r->thread_locals.start : entry->base) + symbol->address, symbol->size},
            symbol->is_runtimes ? KL_REGION_RUNTIME
            : is_shared         ? KL_REGION_SHARED
                                : KL_REGION_VARIABLE,
            .name = symbol->name};
        consider(s, variable);
        kl_region *same[] = {&s->holder,
                             &s->nearest}; /* a library's heap knows it without a name */
        for (size_t n = 0; n < KL_COUNT(same); n++)
            if (!memcmp(&same[n]->extent, &variable.extent, sizeof variable.extent))
                *same[n] = variable;
    }
    kl_extent dynamic = {(uintptr_t)r->context->dynamic_shared, r->memory->launch->shared};
    bool has_dynamic = is_near(s, dynamic) || s->origin == dynamic.start;
    consider(s, (kl_region){dynamic, .kind = has_dynamic ? KL_REGION_SHARED : KL_REGION_RUNTIME});
    if (!has_shared) /* so that no foreign memory seems to reach across it */
        consider(s, (kl_region){r->thread_locals, .kind = KL_REGION_RUNTIME});
    consider(s, (kl_region){r->closure, .kind = KL_REGION_RUNTIME});
    consider(s,
             (kl_region){{(uintptr_t)r->context, sizeof *r->context}, .kind = KL_REGION_RUNTIME});
}

/* Foreign memory */

/* Returns the part of the gap around the access that lies between these addresses. */
static kl_extent clip(const search *s, uintptr_t start, uintptr_t end) {
    start = start < s->low ? s->low : start;
    return (kl_extent){start, (end < s->high ? end : s->high) - start};
}

/* If all is mapped from the pointer to the access, returns that memory, and otherwise none. */
static kl_extent reach(const search *s, uintptr_t pointer) {
    uintptr_t page = (uintptr_t)getpagesize(), first = pointer < s->address ? pointer : s->address;
    uintptr_t start = first & -page, end = (s->address + s->size + page - 1) & -page;
    if (s->size > s->high - s->address || msync((void *)start, end - start, MS_ASYNC) != 0)
        return (kl_extent){0};
    return clip(s, start > s->low + CLOSE ? start : first, end);
}

/* The access comes from a pointer that is its origin, or that is nearer than any region. One that
 * the caller gave as a plain address may also point into an argument, and beyond it. */
static kl_extent follow(const search *s, uintptr_t pointer, bool is_plain) {
    if (pointer == s->origin && (is_plain || (!s->around.kind && !s->source.kind)))
        return reach(s, s->address);
    if (is_plain && !s->origin && !distance(s->nearest.extent, pointer))
        return reach(s, s->address);
    if (s->source.kind || pointer < s->low || pointer >= s->high ||
        (pointer > s->address &&
         ((!is_plain && pointer - s->address > CLOSE) || pointer - s->address >= s->gap)))
        return (kl_extent){0};
    return reach(s, pointer);
}

/* GCC has no hook for the load of a pointer from a fixed address. */
static kl_extent follow_variables(const kl_cpu_entry *entry, const search *s) {
    kl_extent found = {0};
    for (size_t i = 0; !found.size && i < entry->image->count; i++) {
        const kl_cpu_symbol *symbol = &entry->image->symbols[i];
        if (symbol->type != STT_OBJECT || symbol->is_runtimes)
            continue;
        kl_reader words =
            kl_reader_over((const void *)(entry->base + symbol->address),
                           symbol->size < LARGEST_TABLE ? symbol->size : LARGEST_TABLE);
        while (!found.size && kl_reader_left(&words) >= sizeof(uintptr_t)) {
            uintptr_t value = kl_read_uint(&words, sizeof value);
            found = value >= KL_CPU_LOWEST_ADDRESS ? follow(s, value, false) : found;
        }
    }
    return found;
}

static kl_extent find_foreign(const kl_regions *r, const search *s) {
    const kl_cpu_context *context = r->context;
    kl_extent found = {0};
    for (parameter_word w = {0}; !found.size && next_word(r->memory, &w);) {
        const kl_launch *launch = r->memory->launch;
        bool is_plain =
            launch->extents ? !array_of(launch, &w).start : is_given(r->memory, w.value);
        /* Host code that steps through an array has gone one step too far. */
        bool is_past_end = r->memory->entry->descriptor->pointees[w.index] && w.value == s->low;
        if (is_plain || (!is_past_end && !launch->extents))
            found = follow(s, w.value, is_plain);
    }
    for (size_t i = 1; !found.size && i <= context->pointer_count && i <= KL_CPU_POINTERS; i++)
        found = follow(s, context->pointers[(context->pointer_count - i) % KL_CPU_POINTERS], false);
    if (!found.size && !s->origin)
        found = follow_variables(r->memory->entry, s);
    /* Large integers may have pushed the right pointer out of the list. Then only an access close
     * to a region is a certain fault. */
    if (!found.size && r->follows_pointers && context->pointer_count > KL_CPU_POINTERS &&
        s->gap > CLOSE)
        found = follow(s, s->address, false);
    return found;
}

static kl_extent *page_of(kl_regions *r, uintptr_t address) {
    return &r->foreign[address / CLOSE % KL_REGIONS_PAGES];
}

/* Lookups */

static bool allows(const kl_regions *r, kl_extent extent, const kl_cpu_access *access) {
    return kl_extent_holds(extent, access->address, access->size) &&
           (kl_extent_holds(extent, access->origin, 0) || !access->origin ||
            access->origin == r->harmless_origin);
}

static const kl_region *keep(kl_regions *r, kl_region region) {
    kl_region *kept = &r->found[r->found_count++ % KL_REGIONS_KEPT];
    *kept = region;
    return kept;
}

static kl_region judge(kl_regions *r, const search *s, bool is_write) {
    const kl_cpu_entry *entry = r->memory->entry;
    if (s->holder.kind)
        return !s->source.kind || kl_extent_holds(s->holder.extent, s->origin, 0) ||
                       is_given(r->memory, s->origin)
                   ? s->holder
                   : (kl_region){0};
    kl_extent constants = {entry->base, entry->image->filled_size};
    if (!is_write && !s->source.kind && kl_extent_holds(constants, s->address, s->size))
        return (kl_region){s->gap ? clip(s, constants.start, constants.start + constants.size)
                                  : (kl_extent){s->address, s->size},
                           .kind = KL_REGION_CONSTANTS};
    if (!s->gap || s->low > s->address || s->is_in_heap || s->address < KL_CPU_LOWEST_ADDRESS ||
        !distance(r->thread_locals, s->address))
        return (kl_region){0};
    kl_extent foreign = find_foreign(r, s);
    if (!foreign.size)
        return (kl_region){0};
    if (!r->follows_pointers)
        memset(r->foreign, 0, sizeof r->foreign);
    r->follows_pointers = true;
    *page_of(r, s->address) = foreign;
    return (kl_region){foreign, .kind = KL_REGION_FOREIGN};
}

static KL_RARE const kl_region *find_new(kl_regions *r, const kl_cpu_access *access,
                                         kl_region *meant) {
    search s = search_arrays(r->memory, access);
    search_module(r, &s);
    kl_region region = judge(r, &s, access->flags & KL_CPU_WRITE);
    if (!region.kind) {
        *meant = s.source.kind ? s.source : s.around.kind ? s.around : s.nearest;
        return NULL;
    }
    if (access->origin && !s.source.kind)
        r->harmless_origin = access->origin;
    region.is_const = region.kind == KL_REGION_ARRAY && r->memory->entry->descriptor->finds_races &&
                      is_only_read(r->memory, region.extent);
    for (size_t i = 0; i < r->found_count && i < KL_REGIONS_KEPT; i++)
        if (!memcmp(&r->found[i].extent, &region.extent, sizeof region.extent))
            return &r->found[i];
    return keep(r, region);
}

const kl_region *kl_regions_find(kl_regions *r, const kl_cpu_access *access, kl_region *meant) {
    for (size_t i = 0; i < r->found_count && i < KL_REGIONS_KEPT; i++)
        if (allows(r, r->found[i].extent, access) &&
            (r->found[i].kind != KL_REGION_CONSTANTS || !(access->flags & KL_CPU_WRITE)))
            return &r->found[i];
    if (r->follows_pointers && allows(r, *page_of(r, access->address), access))
        return keep(r, (kl_region){*page_of(r, access->address), .kind = KL_REGION_FOREIGN});
    return find_new(r, access, meant);
}

kl_region kl_regions_array_at(const kl_regions *r, uintptr_t address) {
    return search_arrays(r->memory, &(kl_cpu_access){address, .size = 1}).holder;
}

size_t kl_regions_largest_array(const kl_regions *r) {
    return search_arrays(r->memory, &(kl_cpu_access){0}).largest;
}

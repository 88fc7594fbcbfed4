/* An access is in bounds if it lies inside an argument's array, a __shared__ variable, the dynamic
 * shared memory, a variable of the module, or the kernel's own stack.
 *
 * A kernel may also reach memory of unknown size, through a pointer in a struct, in a table or from
 * malloc. So any other access is put down to whatever is nearest. If that is such a pointer, the
 * access is trusted. If it is an array, the access has overrun it. */
#include "cpu/run/check.h"

#include "symbol/demangle.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LOWEST_ADDRESS = 65536,
    NEAR = 1 << 30,
    NEAR_SHARED = 1 << 20,
    BEFORE_POINTER = 4096,
    LARGEST_STRUCT = 4096
};

/* Memory whose bounds are known. */
typedef struct region {
    kl_extent extent;
    size_t argument;      /* from 1, or 0 */
    const char *variable; /* __shared__ */
    const char *symbol;   /* of any other variable */
} region;

static bool contains(kl_extent extent, uintptr_t address, size_t size) {
    return address - extent.start <= extent.size && size <= extent.size - (address - extent.start);
}

static size_t distance(kl_extent extent, uintptr_t address) {
    if (address < extent.start)
        return extent.start - address;
    return address - extent.start < extent.size ? 0 : address - extent.start - extent.size + 1;
}

/* Describes where an access that is out of bounds or misaligned lies. */
typedef struct search {
    uintptr_t address;
    size_t size;
    region nearest;
    size_t gap;          /* to the nearest */
    uintptr_t low, high; /* no region lies between these and the address */
} search;

static void consider(search *s, region candidate) {
    kl_extent extent = candidate.extent;
    size_t gap = distance(extent, s->address);
    if (gap < s->gap) {
        s->gap = gap;
        s->nearest = candidate;
    }
    if (extent.start > s->address && extent.start < s->high)
        s->high = extent.start;
    if (extent.start <= s->address && extent.start + extent.size > s->low)
        s->low = extent.start + extent.size;
}

static kl_extent dynamic_shared(const kl_cpu_check *check) {
    return (kl_extent){(uintptr_t)check->context->dynamic_shared, check->launch->shared};
}

/* A launch without extents has only plain values, which may hold pointers. */
static kl_extent argument(const kl_launch *launch, size_t index) {
    return launch->extents ? launch->extents[index] : (kl_extent){0, 0};
}

static search search_regions(const kl_cpu_check *check, uintptr_t address, size_t size) {
    search s = {.address = address, .size = size, .gap = SIZE_MAX, .high = UINTPTR_MAX};
    const kl_launch *launch = check->launch;
    for (size_t i = 0; i < launch->param_count; i++)
        if (argument(launch, i).start && argument(launch, i).size != SIZE_MAX)
            consider(&s, (region){argument(launch, i), .argument = i + 1});
    for (const kl_cpu_shared *v = check->context->shared_variables; v; v = v->next)
        consider(&s, (region){{(uintptr_t)v->start, v->size}, .variable = v->name});
    if (distance(dynamic_shared(check), address) < NEAR_SHARED)
        consider(&s, (region){.extent = dynamic_shared(check)});
    kl_extent module = check->own[KL_OWN_MODULE];
    bool may_be_variable = check->image->has_imports || distance(module, address) < NEAR_SHARED;
    for (size_t i = 0; may_be_variable && i < check->image->count; i++) {
        const kl_cpu_symbol *symbol = &check->image->symbols[i];
        if (kl_cpu_symbol_is_variable(symbol))
            consider(&s, (region){{module.start + symbol->address, symbol->size},
                                  .symbol = symbol->name});
    }
    return s;
}

void kl_cpu_check_note_pointer(kl_cpu_check *check, uintptr_t value) {
    size_t count = check->pointer_count;
    if (value < LOWEST_ADDRESS || value >> 56 ||
        (count && check->pointers[(count - 1) % KL_CHECK_POINTERS] == value))
        return;
    check->pointers[check->pointer_count++ % KL_CHECK_POINTERS] = value;
}

static void trust(kl_cpu_check *check, kl_extent extent) {
    check->trusted[check->trusted_count++ % KL_CHECK_TRUSTED] = extent;
}

/* Returns whether the access more likely came from pointer than from any region. If so, it trusts
 * the memory between the two. */
static bool may_come_from(kl_cpu_check *check, const search *s, uintptr_t pointer) {
    uintptr_t address = s->address, page = (uintptr_t)getpagesize();
    if (pointer < s->low || pointer >= s->high || pointer < LOWEST_ADDRESS ||
        s->size > s->high - address)
        return false;
    if (pointer > address && (pointer - address > BEFORE_POINTER || pointer - address >= s->gap))
        return false;
    uintptr_t start = pointer < address ? pointer : address;
    uintptr_t end = (address + s->size + page - 1) & -page;
    if (msync((void *)(start & -page), end - (start & -page), MS_ASYNC) != 0)
        return false; /* not all of it is mapped */
    trust(check, (kl_extent){start, (end < s->high ? end : s->high) - start});
    check->follows_pointers = true;
    return true;
}

static bool is_reached_by_pointer(kl_cpu_check *check, const search *s) {
    const kl_launch *launch = check->launch;
    for (size_t i = 0; i < launch->param_count; i++) {
        if (argument(launch, i).size == SIZE_MAX &&
            may_come_from(check, s, argument(launch, i).start))
            return true;
        for (size_t at = 0; !argument(launch, i).start && at + 8 <= check->param_sizes[i];
             at += 8) {
            uintptr_t word;
            __builtin_memcpy(&word, (const char *)launch->params[i] + at, sizeof word);
            if (may_come_from(check, s, word))
                return true;
        }
    }
    for (size_t i = 1; i <= check->pointer_count && i <= KL_CHECK_POINTERS; i++)
        if (may_come_from(check, s,
                          check->pointers[(check->pointer_count - i) % KL_CHECK_POINTERS]))
            return true;
    /* Large integers may have pushed the right pointer out of the list. Then only an access close
     * to a region is a certain fault. */
    return check->follows_pointers && check->pointer_count > KL_CHECK_POINTERS &&
           s->gap > BEFORE_POINTER && may_come_from(check, s, s->address);
}

static void describe(const search *s, unsigned flags, kl_buf *why) {
    const region *nearest = &s->nearest;
    kl_buf_truncate(why, 0);
    kl_buf_printf(why, "%s of %zu byte%s ", flags & KL_CPU_WRITE ? "write" : "read", s->size,
                  s->size == 1 ? "" : "s");
    if (s->address < LOWEST_ADDRESS) {
        kl_buf_printf(why, "at address %#" PRIxPTR ", through a null pointer", s->address);
        return;
    }
    if (s->gap > NEAR) {
        kl_buf_printf(why, "at address %#" PRIxPTR ", far outside every argument and shared memory",
                      s->address);
        return;
    }
    kl_buf_printf(why, "at offset %" PRIdPTR " is %s ",
                  (intptr_t)(s->address - nearest->extent.start),
                  contains(nearest->extent, s->address, s->size) ? "misaligned in" : "outside");
    char *name = nearest->symbol ? kl_demangle(nearest->symbol) : NULL;
    if (nearest->symbol)
        kl_buf_printf(why, "the variable %s", name ? name : nearest->symbol);
    else if (nearest->argument)
        kl_buf_printf(why, "argument %zu", nearest->argument);
    else if (nearest->variable)
        kl_buf_printf(why, "the shared memory variable %s", nearest->variable);
    else
        kl_buf_puts(why, "the dynamic shared memory");
    kl_buf_printf(why, ", which has %zu bytes", nearest->extent.size);
    kl_free(name);
}

typedef enum verdict {
    UNKNOWN,
    IN_ARRAY,   /* an argument or shared memory */
    IN_DATA,    /* other memory of the user's */
    IN_RUNTIME, /* the stack and the runtime's memory, whose pointers are not followed */
    IN_PADDING,
} verdict;

/* The module may be read anywhere, since its strings and tables have no symbols. */
static verdict locate(const kl_cpu_check *check, uintptr_t address, size_t size, unsigned flags) {
    if (contains(check->thread_locals, address, size)) {
        for (const kl_cpu_shared *v = check->context->shared_variables; v; v = v->next) {
            kl_extent extent = {(uintptr_t)v->start, v->size};
            if (distance(extent, address) <= KL_CPU_SHARED_PADDING)
                return contains(extent, address, size) ? IN_ARRAY : IN_PADDING;
        }
        return IN_RUNTIME;
    }
    const kl_extent *arguments = check->launch->extents;
    for (size_t i = 0; arguments && i < check->launch->param_count; i++)
        if (arguments[i].size != SIZE_MAX && contains(arguments[i], address, size))
            return IN_ARRAY;
    for (size_t i = 0; i < KL_OWN_MODULE; i++)
        if (contains(check->own[i], address, size))
            return IN_RUNTIME;
    if (!(flags & KL_CPU_WRITE) && contains(check->own[KL_OWN_MODULE], address, size))
        return IN_DATA;
    if (contains(dynamic_shared(check), address, size))
        return IN_ARRAY;
    for (size_t i = 0; i < check->trusted_count && i < KL_CHECK_TRUSTED; i++)
        if (contains(check->trusted[i], address, size))
            return IN_DATA;
    return UNKNOWN;
}

static bool judge_stray(kl_cpu_check *check, verdict where, uintptr_t address, size_t size,
                        unsigned flags, kl_buf *why) {
    search s = search_regions(check, address, size);
    if (s.nearest.symbol && contains(s.nearest.extent, address, size)) {
        trust(check, s.nearest.extent);
        return true;
    }
    if (where == UNKNOWN && s.gap && is_reached_by_pointer(check, &s))
        return true;
    check->refusal =
        contains(s.nearest.extent, address, size) ? KL_REASON_MISALIGNED : KL_REASON_BAD_ADDRESS;
    describe(&s, flags, why);
    return false;
}

bool kl_cpu_check_access(kl_cpu_check *check, uintptr_t address, size_t size, unsigned flags,
                         kl_buf *why) {
    verdict where = size ? locate(check, address, size, flags) : IN_RUNTIME;
    if (where == IN_RUNTIME)
        return true;
    bool misaligned = flags & KL_CPU_ALIGNED && address & ((size < 8 ? size : 8) - 1);
    if (where != IN_DATA && (where != IN_ARRAY || misaligned) &&
        !judge_stray(check, where, address, size, flags, why))
        return false;
    if (!(flags & KL_CPU_WRITE) && address % 8 == 0 && size <= LARGEST_STRUCT)
        for (size_t at = 0; at + 8 <= size; at += 8)
            kl_cpu_check_note_pointer(check, *(const uintptr_t *)(address + at));
    return true;
}

#include "cpu/check/check.h"

#include "cpu/check/locals.h"
#include "cpu/check/overflow.h"

/* A GPU has no access that needs more, and NumPy promises no more. */
enum { STRICTEST_ALIGNMENT = 16 };

typedef struct kl_thorough_check {
    kl_race_watch watch;
    kl_extent misaligned; /* the latest wide object at such an address; its size is its alignment */
    struct {
        kl_overflows overflows;
        kl_locals locals;
    } threads[KL_CPU_MAX_THREADS];
} kl_thorough_check;

bool kl_cpu_check_begin(kl_cpu_check *check, const kl_launch_memory *memory, kl_races *races) {
    kl_cpu_context *context = check->context;
    kl_regions *regions = &check->regions;
    memset(regions, 0, offsetof(kl_regions, found));
    regions->memory = memory;
    regions->context = context;
    check->finding.bug = KL_BUG_NONE;
    check->stack = (kl_extent){0};
    memset(context->windows, 0, sizeof context->windows);
    context->pointer_count = context->pointers[KL_CPU_POINTERS - 1] = 0;
    if (!races)
        return true;
    if (!(check->thorough = kl_calloc(1, sizeof *check->thorough)))
        return false;
    context->has_huge_arrays = kl_regions_largest_array(regions) > INT32_MAX;
    check->thorough->watch.races = races;
    check->thorough->watch.order.timeline = &races->timeline;
    kl_order_take_turn(&check->thorough->watch.order);
    return true;
}

void kl_cpu_check_end(kl_cpu_check *check) {
    if (!check->thorough)
        return;
    kl_order_end_turn(&check->thorough->watch.order);
    kl_free(check->thorough->watch.doubts);
    kl_free(check->thorough);
    check->thorough = NULL;
}

kl_order *kl_cpu_check_order(const kl_cpu_check *check) {
    return check->thorough ? &check->thorough->watch.order : NULL;
}

void kl_cpu_check_begin_block(kl_cpu_check *check, uint64_t number, unsigned size) {
    check->block = number;
    if (!check->thorough)
        return;
    kl_races_begin_block(&check->thorough->watch, number, size);
    for (unsigned i = 0; i < size; i++)
        check->thorough->threads[i].locals.count = check->thorough->threads[i].overflows.count = 0;
}

bool kl_cpu_check_settle(kl_cpu_check *check) {
    if (check->thorough && !check->finding.bug)
        kl_races_settle(&check->thorough->watch, &check->finding);
    return !check->finding.bug;
}

/* On both processors a frame holds the address of the next, and then the return address. A kernel's
 * stack is not the sanitizer's to judge. */
__attribute__((no_sanitize_address)) static kl_calls calls_of(const kl_cpu_check *check,
                                                              const kl_cpu_access *access) {
    const kl_cpu_entry *entry = check->regions.memory->entry;
    kl_calls calls = {{0}};
#if defined(__x86_64__) || defined(__aarch64__)
    const uintptr_t *frame = access->frame;
    for (size_t i = 0; i < KL_CALLS_DEPTH && frame[1] - entry->base < entry->image->memory_size;) {
        calls.offsets[i++] = frame[1] - entry->base;
        if (frame[0] % sizeof *frame || !kl_extent_holds(check->stack, frame[0], 2 * sizeof *frame))
            break;
        frame = (const uintptr_t *)frame[0];
    }
#endif
    return calls;
}

static KL_RARE bool refuse(kl_cpu_check *check, const kl_cpu_access *access, kl_bug bug,
                           kl_region region) {
    check->finding = (kl_kernel_finding){
        bug,
        region,
        bug != KL_BUG_STRAY || kl_extent_holds(region.extent, access->origin, 0),
        access->address,
        access->size,
        .party = {check->block, access->thread, access->flags, calls_of(check, access)}};
    return false;
}

static bool is_overflow(kl_cpu_check *check, const kl_cpu_access *access, kl_region array) {
    uintptr_t meant =
        check->thorough && array.kind == KL_REGION_ARRAY
            ? kl_overflows_correct(&check->thorough->threads[access->thread].overflows, access,
                                   array.extent)
            : 0;
    if (meant) {
        refuse(check, access, KL_BUG_OVERFLOW, array);
        check->finding.meant_address = meant;
    }
    return meant;
}

static KL_RARE bool refuse_stray(kl_cpu_check *check, const kl_cpu_access *access,
                                 kl_region meant) {
    if (!is_overflow(check, access, meant)) {
        refuse(check, access, KL_BUG_STRAY, meant);
        kl_overflow_explain(&check->regions, &check->finding);
    }
    return false;
}

/* A GPU may align a variable more strictly than the host's compiler has. */
static bool check_alignment(kl_cpu_check *check, const kl_cpu_access *access,
                            const kl_region *region) {
    kl_extent wide = check->thorough->misaligned;
    if (!kl_extent_holds(wide, access->address, 1))
        wide = (kl_extent){access->address, access->flags / KL_CPU_ALIGN};
    size_t wanted = wide.size < STRICTEST_ALIGNMENT ? wide.size : STRICTEST_ALIGNMENT;
    if (!wanted || !(wide.start & (wanted - 1)) ||
        (region->name && (wide.start - region->extent.start) % wanted == 0))
        return true;
    refuse(check, access, KL_BUG_MISALIGNED, *region);
    check->finding.address = wide.start;
    check->finding.party.flags = access->flags % KL_CPU_ALIGN + (unsigned)wanted * KL_CPU_ALIGN;
    return false;
}

static bool check_thoroughly(kl_cpu_check *check, const kl_cpu_access *access,
                             const kl_region *region) {
    if (region->kind >= KL_REGION_CONSTANTS)
        return true;
    if (!check_alignment(check, access, region) ||
        (check->context->has_huge_arrays && is_overflow(check, access, *region)))
        return false;
    if (region->is_const && !(access->flags & KL_CPU_WRITE))
        return true;
    kl_calls calls = calls_of(check, access);
    return kl_races_record(&check->thorough->watch, access, &calls, region, &check->finding);
}

/* The stacks of all threads share a window, since those take turns at one place in the code. */
static kl_cpu_window window_of_stack(const kl_cpu_check *check) {
    const kl_stacks *stacks = &check->fibers->stacks;
    bool is_own = kl_stacks_find(stacks, check->stack.start) < stacks->count;
    uintptr_t last =
        is_own ? (uintptr_t)kl_stacks_bottom(stacks, stacks->count - 1) : check->stack.start;
    return (kl_cpu_window){is_own ? (uintptr_t)stacks->mapping : last, last + KL_STACK_SIZE, false};
}

/* Such an access has no size. Unless it is to a local variable, the real one gets its check next.
 */
static KL_RARE bool judge_suspect(kl_cpu_check *check, const kl_cpu_access *access) {
    unsigned alignment = access->flags / KL_CPU_ALIGN;
    if (!kl_extent_holds(check->stack, access->address, 0)) {
        check->thorough->misaligned = (kl_extent){access->address, alignment};
        return true;
    }
    return alignment || refuse(check, access, KL_BUG_STRAY, (kl_region){.kind = KL_REGION_LOCAL});
}

/* Judges an access to a local array, or allows one if that has no kind. */
static bool judge_local(kl_cpu_check *check, const kl_cpu_access *access, kl_region array) {
    if (array.kind && !kl_extent_holds(array.extent, access->address, access->size))
        return refuse(check, access, KL_BUG_STRAY, array);
    return !array.kind || !check->thorough || check_alignment(check, access, &array);
}

bool kl_cpu_check_access(kl_cpu_check *check, const kl_cpu_access *access, kl_cpu_window *window) {
    if (KL_UNLIKELY(check->finding.bug))
        return false;
    if (KL_UNLIKELY(!kl_extent_holds(check->stack, (uintptr_t)access->frame, 1)))
        check->stack = (kl_extent){(uintptr_t)kl_fibers_stack_around(check->fibers, access->frame),
                                   KL_STACK_SIZE};
    *window = (kl_cpu_window){0};
    if (KL_UNLIKELY(!access->size))
        return !(access->flags & KL_CPU_SUSPECT) || judge_suspect(check, access);
    if (KL_UNLIKELY(access->flags & KL_CPU_PAST_LOCAL))
        return judge_local(check, access,
                           (kl_region){{0, check->context->local_size},
                                       KL_REGION_LOCAL,
                                       .name = check->context->local_name});
    if (check->thorough && kl_extent_holds(check->stack, access->origin, 1) &&
        !judge_local(
            check, access,
            kl_locals_at(&check->thorough->threads[access->thread].locals, access->origin)))
        return false;
    if (kl_extent_holds(check->stack, access->address, access->size)) {
        if (!check->thorough)
            *window = window_of_stack(check);
        return true;
    }
    kl_region meant;
    const kl_region *region = kl_regions_find(&check->regions, access, &meant);
    /* A stack may start inside a page, whose rest an overflow uses before it faults. */
    if (KL_UNLIKELY(!region))
        return kl_stacks_is_overflow(&check->fibers->stacks, access->address) ||
               refuse_stray(check, access, meant);
    *window = (kl_cpu_window){region->extent.start, region->extent.start + region->extent.size,
                              region->kind != KL_REGION_RUNTIME};
    return !check->thorough || check_thoroughly(check, access, region);
}

void kl_cpu_check_conclude(kl_cpu_check *check) {
    if (check->thorough)
        kl_races_conclude(&check->thorough->watch, &check->finding);
}

void kl_cpu_check_tell(kl_cpu_check *check, unsigned thread, kl_cpu_event event,
                       const unsigned long values[3]) {
    kl_thorough_check *t = check->thorough;
    if (event == KL_CPU_FENCE)
        kl_order_fence(&t->watch.order, thread);
    else if (event == KL_CPU_ALLOCATED && values[0] && kl_cpu_check_settle(check))
        kl_shadow_forget(&t->watch.races->shadow, values[0], values[1]);
    else if (event == KL_CPU_LOCAL)
        kl_locals_note(&t->threads[thread].locals, (kl_extent){values[0], values[1]},
                       (const char *)values[2]);
    else if (event >= KL_CPU_ADDED)
        kl_overflows_note(&t->threads[thread].overflows, event, values[0], values[1]);
}

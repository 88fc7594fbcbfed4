/* A report has the bug and its memory on the first line, then each access with its source, then the
 * usual fix. */
#include "cpu/check/finding.h"

#include "base/text.h"
#include "check/report.h"

#include <inttypes.h>

enum { NEAR = 1 << 30 };

typedef struct wording {
    const kl_kernel_finding *finding;
    const kl_launch_memory *memory;
    kl_location location;
    kl_buf *out;
} wording;

static void add_parameter(const kl_cpu_kernel *kernel, size_t number, const kl_inner_array *inner,
                          kl_buf *out) {
    if (inner && *inner->path)
        kl_buf_printf(out, "field %s of ", inner->path);
    kl_strings names = {0};
    kl_strings_split(&names, kernel->param_names, ',');
    kl_report_add_argument(number, number <= names.count ? names.items[number - 1] : "",
                           !inner && !kernel->pointees[number - 1], out);
    kl_strings_free(&names);
}

/* Whether an index into the region would mean anything. */
static bool has_index(const kl_kernel_finding *f) {
    int64_t offset = (int64_t)(f->address - f->region.extent.start);
    return f->region.kind && f->region.kind < KL_REGION_FREED &&
           (f->region.kind == KL_REGION_LOCAL ? f->region.name != NULL
                                              : f->address >= KL_CPU_LOWEST_ADDRESS) &&
           (f->is_from_region ||
            (offset > -NEAR && offset < NEAR + (int64_t)f->region.extent.size));
}

static kl_memory_kind kind_of(const kl_region *region) {
    if (region->kind == KL_REGION_SHARED)
        return region->name ? KL_MEMORY_IS_SHARED : KL_MEMORY_IS_DYNAMIC;
    return region->kind == KL_REGION_LOCAL   ? KL_MEMORY_IS_LOCAL
           : region->kind == KL_REGION_FREED ? KL_MEMORY_IS_FREED
                                             : KL_MEMORY_IS_ARRAY;
}

/* The result borrows its name from `name`. */
static kl_location locate(const kl_kernel_finding *f, const kl_launch_memory *memory,
                          kl_buf *name) {
    const kl_region *region = &f->region;
    const kl_cpu_kernel *kernel = memory->entry->descriptor;
    const kl_inner_array *inner = NULL;
    size_t parameter = region->kind == KL_REGION_ARRAY
                           ? kl_regions_parameter_for(memory, region->extent,
                                                      f->party.flags & KL_CPU_WRITE, &inner)
                           : 0;
    if (region->kind == KL_REGION_LOCAL && region->name)
        kl_buf_printf(name, "the local variable%s%s", *region->name ? " " : "", region->name);
    else if (region->name)
        kl_report_add_variable(region->name, region->kind == KL_REGION_SHARED, name);
    else if (region->kind == KL_REGION_SHARED)
        kl_buf_puts(name, "the dynamic shared memory");
    else if (parameter)
        add_parameter(kernel, parameter, inner, name);
    else
        kl_buf_printf(name, "the array at %#" PRIxPTR, region->extent.start);
    return (kl_location){.address = f->address,
                         .is_null = f->address < KL_CPU_LOWEST_ADDRESS,
                         .kind = kind_of(region),
                         .name = has_index(f) ? kl_buf_text(name) : NULL,
                         .offset = (int64_t)(f->address - region->extent.start),
                         .size = region->extent.size,
                         .declared = inner       ? inner->element_size
                                     : parameter ? kernel->pointees[parameter - 1] / 2
                                                 : 0,
                         .guessed = f->size};
}

static void add_thread(const wording *w, const kl_party *party) {
    const uint32_t *grid = w->memory->launch->grid, *block = w->memory->launch->block;
    uint64_t row = party->block / grid[0];
    kl_report_add_thread((uint32_t[]){(uint32_t)(party->block % grid[0]), (uint32_t)(row % grid[1]),
                                      (uint32_t)(row / grid[1])},
                         (uint32_t[]){party->thread % block[0], party->thread / block[0] % block[1],
                                      party->thread / block[0] / block[1]},
                         w->out);
}

static const char *action_of(unsigned flags) {
    if (flags & KL_CPU_ATOMIC)
        return flags & KL_CPU_WRITE ? "atomic update" : "atomic read";
    if (flags & KL_CPU_VOLATILE)
        return flags & KL_CPU_WRITE ? "volatile write" : "volatile read";
    return flags & KL_CPU_WRITE ? "write" : "read";
}

static void add_party(const wording *w, const kl_party *party) {
    kl_buf_printf(w->out, "\n  %s in ", action_of(party->flags));
    add_thread(w, party);
    kl_lines_add_calls(w->memory->entry->image, party->calls, w->out);
}

static const char *fix_of_race(const kl_kernel_finding *f) {
    if ((f->party.flags | f->earlier.flags) & KL_CPU_ATOMIC)
        return f->distance == KL_OTHER_BLOCK
                   ? "blocks run in any order; set the value before the launch, and read the "
                     "result after it"
                   : "put __syncthreads() between the atomic updates and the other access";
    if (f->distance == KL_OTHER_BLOCK)
        return "blocks run in any order; use an atomic function such as atomicAdd, write to "
               "another array, or split the work into two launches";
    return f->distance == KL_OTHER_LANE
               ? "put __syncthreads() between the two, or __syncwarp() if only one warp takes "
                 "part; if several threads update one element, use atomicAdd or its kind"
               : "put __syncthreads() between the two; if several threads update one element, use "
                 "atomicAdd or its kind";
}

/* Returns the fix. */
static const char *add_bad_access(const wording *w) {
    const kl_kernel_finding *f = w->finding;
    unsigned align = f->bug == KL_BUG_MISALIGNED ? f->party.flags / KL_CPU_ALIGN : 0;
    const char *fix = kl_location_fix(&w->location, align);
    kl_buf_puts(w->out, f->bug == KL_BUG_UNSET ? "uninitialized shared memory in "
                                               : "invalid memory access in ");
    add_thread(w, &f->party);
    kl_buf_puts(w->out, ": ");
    kl_report_add_access(action_of(f->party.flags & ~KL_CPU_VOLATILE), f->size, w->out);
    if (f->bug == KL_BUG_OVERFLOW) {
        kl_location_add(&w->location, "has overflowed 32 bits in", w->out);
        kl_buf_printf(
            w->out, "; it should be %" PRId64,
            kl_location_index(&w->location, (int64_t)(f->meant_address - f->region.extent.start)));
        fix = "compute the index in 64 bits, as in (size_t)row * width + column";
    } else if (f->bug == KL_BUG_UNSET) {
        kl_location_add(&w->location, "of", w->out);
        kl_buf_puts(w->out, "; this block has not written it");
        fix =
            "shared memory starts as garbage; set it first, and call __syncthreads() before other "
            "threads read it";
    } else {
        kl_location_add_fault(&w->location, align, w->out);
    }
    kl_buf place = {0};
    kl_lines_add_calls(w->memory->entry->image, f->party.calls, &place);
    if (place.size)
        kl_buf_printf(w->out, "\n %s", place.data);
    kl_buf_free(&place);
    return fix;
}

/* Returns the fix. */
static const char *add_race(const wording *w) {
    kl_buf_puts(w->out, "a race at ");
    kl_location_add(&w->location, "of", w->out);
    add_party(w, &w->finding->earlier);
    add_party(w, &w->finding->party);
    return fix_of_race(w->finding);
}

void kl_kernel_finding_describe(const kl_kernel_finding *f, const kl_launch_memory *memory,
                                kl_buf *out) {
    kl_buf name = {0};
    const wording w = {f, memory, locate(f, memory, &name), out};
    const char *fix = f->bug == KL_BUG_RACE ? add_race(&w) : add_bad_access(&w);
    kl_buf_printf(out, "\n  fix: %s", fix);
    kl_buf_free(&name);
}

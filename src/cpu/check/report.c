/* A report has the bug and its memory on the first line, then each access with its source, then the
 * usual fix. */
#include "cpu/check/finding.h"

#include "base/text.h"
#include "symbol/demangle.h"

#include <inttypes.h>

enum { NEAR = 1 << 30 };

typedef struct wording {
    const kl_kernel_finding *finding;
    const kl_launch_memory *memory;
    size_t parameter;  /* from 1, or 0 */
    int64_t element;   /* the size that indices count in */
    bool counts_bytes; /* for want of an element's size */
    kl_buf *out;
} wording;

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

/* Without a parameter's type, the access's own size is the best guess. Returns 0 if that fails. */
static int64_t element_size(const wording *w) {
    const kl_kernel_finding *f = w->finding;
    size_t declared =
        w->parameter ? w->memory->entry->descriptor->pointees[w->parameter - 1] / 2 : 0;
    size_t size = declared > 1 ? declared : f->size;
    bool is_whole =
        declared > 1 || (size && size <= 16 && f->region.extent.size % size == 0 &&
                         (int64_t)(f->address - f->region.extent.start) % (int64_t)size == 0);
    return is_whole ? (int64_t)size : 0;
}

static int64_t index_of(const wording *w, uintptr_t address) {
    int64_t offset = (int64_t)(address - w->finding->region.extent.start);
    return offset / w->element - (offset % w->element < 0);
}

/* An operation's kernel calls the user's array w  kl_2_w, and its place among the parameters would
 * mean nothing to them. */
static void add_parameter(const wording *w) {
    const kl_cpu_kernel *kernel = w->memory->entry->descriptor;
    const char *name = kernel->param_names;
    for (size_t i = 1; i < w->parameter && *name; i++)
        name += strcspn(name, ",") + 1;
    const char *own = kl_starts_with(name, "kl_") ? name + 3 + strspn(name + 3, "0123456789") : "";
    if (*own == '_') {
        kl_buf_printf(w->out, "the array %.*s", (int)strcspn(own + 1, ","), own + 1);
        return;
    }
    kl_buf_printf(w->out, "%sargument %zu",
                  kernel->pointees[w->parameter - 1] ? "" : "an array in ", w->parameter);
    if (*name && *name != ',')
        kl_buf_printf(w->out, ", %.*s", (int)strcspn(name, ","), name);
}

/* A function's variable is named without the function. */
static void add_variable(const wording *w, const char *kind, const char *symbol) {
    char *plain = kl_strndup(symbol, strcspn(symbol, ".")),
         *full = plain ? kl_demangle(plain) : NULL;
    const char *name = full ? full : plain ? plain : symbol;
    for (const char *colons; kl_starts_with(symbol, "_ZZ") && (colons = strstr(name, "::"));)
        name = colons + 2;
    kl_buf_printf(w->out, "the %s %s", kind, name);
    kl_free(full);
    kl_free(plain);
}

static void add_region(const wording *w) {
    const kl_region *region = &w->finding->region;
    if (region->kind == KL_REGION_LOCAL)
        kl_buf_printf(w->out, "the local variable%s%s", *region->name ? " " : "", region->name);
    else if (region->name)
        add_variable(w, region->kind == KL_REGION_SHARED ? "shared memory variable" : "variable",
                     region->name);
    else if (region->kind == KL_REGION_SHARED)
        kl_buf_puts(w->out, "the dynamic shared memory");
    else if (w->parameter)
        add_parameter(w);
    else
        kl_buf_printf(w->out, "the array at %#" PRIxPTR, region->extent.start);
    size_t count = region->extent.size / (size_t)w->element;
    if (w->counts_bytes)
        kl_buf_printf(w->out, ", which has %zu byte%s", count, plural(count));
    else
        kl_buf_printf(w->out, ", which has %zu element%s of %" PRId64 " byte%s", count,
                      plural(count), w->element, plural((size_t)w->element));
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

/* As in "index 3 is outside argument 1, x, which has ...". */
static void add_location(const wording *w, const char *relation) {
    const kl_kernel_finding *f = w->finding;
    if (has_index(f)) {
        kl_buf_printf(w->out, "%s %" PRId64 " %s ", w->counts_bytes ? "byte" : "index",
                      index_of(w, f->address), relation);
        add_region(w);
        return;
    }
    kl_buf_printf(w->out, "address %#" PRIxPTR, f->address);
    if (f->bug == KL_BUG_MISALIGNED)
        kl_buf_puts(w->out, " is misaligned");
    else if (f->bug == KL_BUG_STRAY)
        kl_buf_puts(w->out, f->region.kind == KL_REGION_LOCAL    ? " is outside a local variable"
                            : f->address < KL_CPU_LOWEST_ADDRESS ? ", through a null pointer"
                            : f->region.kind == KL_REGION_FREED
                                ? " is in device memory that is not allocated"
                                : ", far outside every argument and shared memory");
}

static void add_thread(const wording *w, const kl_party *party) {
    const uint32_t *grid = w->memory->launch->grid, *block = w->memory->launch->block;
    uint64_t row = party->block / grid[0];
    kl_buf_printf(w->out, "block (%u, %u, %u), thread (%u, %u, %u)",
                  (unsigned)(party->block % grid[0]), (unsigned)(row % grid[1]),
                  (unsigned)(row / grid[1]), party->thread % block[0],
                  party->thread / block[0] % block[1], party->thread / block[0] / block[1]);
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

static const char *fix_of_stray(const wording *w) {
    const kl_kernel_finding *f = w->finding;
    const kl_region *region = &f->region;
    int64_t index = index_of(w, f->address);
    if (region->kind == KL_REGION_LOCAL)
        return "check the bounds of the loop or the index, or make the array longer";
    if (f->address < KL_CPU_LOWEST_ADDRESS)
        return "pass an array for the pointer, or test it for null";
    if (region->kind == KL_REGION_FREED)
        return "free the memory only after its last use, and check what host code adds to the "
               "pointer";
    if (!has_index(f))
        return "check that the pointer was set, and the index that is added to it";
    if (index < 0)
        return "test the index against 0 as well, as a thread at the edge must";
    if (index <= UINT32_MAX && index > UINT32_MAX - KL_CPU_LOWEST_ADDRESS)
        return "an unsigned index went below 0; threadIdx and blockIdx are unsigned, so convert "
               "them to int before subtracting";
    if (region->kind == KL_REGION_SHARED)
        return region->name ? "make the array large enough for the block, or guard the index"
                            : "give the launch more shared memory; its size counts bytes";
    return "guard the access, as in if (i < n), since a grid may have spare threads; or check the "
           "sizes that are passed";
}

static void add_bad_access(const wording *w) {
    const kl_kernel_finding *f = w->finding;
    kl_buf_puts(w->out, f->bug == KL_BUG_UNSET ? "uninitialized shared memory in "
                                               : "invalid memory access in ");
    add_thread(w, &f->party);
    kl_buf_printf(w->out, ": %s ", action_of(f->party.flags & ~KL_CPU_VOLATILE));
    if (f->size)
        kl_buf_printf(w->out, "of %zu byte%s ", f->size, plural(f->size));
    kl_buf_puts(w->out, "at ");
    add_location(w, f->bug == KL_BUG_UNSET        ? "of"
                    : f->bug == KL_BUG_MISALIGNED ? "is misaligned in"
                    : f->bug == KL_BUG_OVERFLOW   ? "has overflowed 32 bits in"
                                                  : "is outside");
    if (f->bug == KL_BUG_OVERFLOW)
        kl_buf_printf(w->out, "; it should be %" PRId64, index_of(w, f->meant_address));
    if (f->bug == KL_BUG_MISALIGNED)
        kl_buf_printf(w->out, "; its address must be a multiple of %u",
                      f->party.flags / KL_CPU_ALIGN);
    if (f->bug == KL_BUG_UNSET)
        kl_buf_puts(w->out, "; this block has not written it");
    kl_buf place = {0};
    kl_lines_add_calls(w->memory->entry->image, f->party.calls, &place);
    if (place.size)
        kl_buf_printf(w->out, "\n %s", place.data);
    kl_buf_free(&place);
}

void kl_kernel_finding_describe(const kl_kernel_finding *f, const kl_launch_memory *memory,
                                kl_buf *out) {
    wording w = {f, memory, .out = out};
    if (f->region.kind == KL_REGION_ARRAY)
        w.parameter =
            kl_regions_parameter_for(memory, f->region.extent, f->party.flags & KL_CPU_WRITE);
    w.element = element_size(&w);
    w.counts_bytes = !w.element;
    w.element += w.counts_bytes;
    if (f->bug == KL_BUG_RACE) {
        kl_buf_puts(out, "a race at ");
        add_location(&w, "of");
        add_party(&w, &f->earlier);
        add_party(&w, &f->party);
    } else {
        add_bad_access(&w);
    }
    kl_buf_printf(out, "\n  fix: %s",
                  f->bug == KL_BUG_RACE    ? fix_of_race(f)
                  : f->bug == KL_BUG_STRAY ? fix_of_stray(&w)
                  : f->bug == KL_BUG_OVERFLOW
                      ? "compute the index in 64 bits, as in (size_t)row * width + column"
                  : f->bug == KL_BUG_UNSET
                      ? "shared memory starts as garbage; set it first, and call __syncthreads() "
                        "before other threads read it"
                      : "pass an array whose start and rows are aligned for the wider type, or "
                        "access its elements one by one");
}

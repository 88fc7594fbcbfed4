#include "check/report.h"

#include "check/table.h"

#include <inttypes.h>

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

/* Returns the size that indices count in, or 0 if they must count bytes. */
static size_t element_size(const kl_location *l) {
    if (l->declared > 1)
        return l->declared;
    bool is_whole = l->guessed && l->guessed <= 16 && l->size % l->guessed == 0 &&
                    l->offset % (int64_t)l->guessed == 0;
    return is_whole ? l->guessed : 0;
}

int64_t kl_location_index(const kl_location *l, int64_t offset) {
    int64_t element = element_size(l) ? (int64_t)element_size(l) : 1;
    return offset / element - (offset % element < 0);
}

void kl_location_add(const kl_location *l, const char *relation, kl_buf *out) {
    size_t element = element_size(l), count = element ? l->size / element : l->size;
    if (!l->name) {
        kl_buf_printf(out, "address %#" PRIxPTR, l->address);
        return;
    }
    kl_buf_printf(out, "%s %" PRId64 " %s %s, which has %zu ", element ? "index" : "byte",
                  kl_location_index(l, l->offset), relation, l->name, count);
    if (element)
        kl_buf_printf(out, "element%s of %zu ", plural(count), element);
    kl_buf_printf(out, "byte%s", plural(element ? element : count));
}

void kl_location_add_fault(const kl_location *l, unsigned align, kl_buf *out) {
    kl_location_add(l, align ? "is misaligned in" : "is outside", out);
    if (align)
        kl_buf_printf(out, "%s; its address must be a multiple of %u",
                      l->name ? "" : " is misaligned", align);
    else if (!l->name)
        kl_buf_puts(out, l->kind == KL_MEMORY_IS_LOCAL ? " is outside a local variable"
                         : l->is_null                  ? ", through a null pointer"
                         : l->kind == KL_MEMORY_IS_FREED
                             ? " is in device memory that is not allocated"
                         : l->kind == KL_MEMORY_IS_UNREACHABLE
                             ? " is in freed memory, or in host memory that the GPU cannot reach"
                             : ", far outside every argument and shared memory");
}

const char *kl_location_fix(const kl_location *l, unsigned align) {
    int64_t index = kl_location_index(l, l->offset);
    if (align)
        return "pass an array whose start and rows are aligned for the wider type, or access its "
               "elements one by one";
    if (l->kind == KL_MEMORY_IS_LOCAL)
        return "check the bounds of the loop or the index, or make the array longer";
    if (l->is_null)
        return "pass an array for the pointer, or test it for null";
    if (l->kind == KL_MEMORY_IS_FREED)
        return "free the memory only after its last use, and check what host code adds to the "
               "pointer";
    if (l->kind == KL_MEMORY_IS_UNREACHABLE)
        return "pass memory that is on the GPU, and free it only after its last use";
    if (!l->name)
        return "check that the pointer was set, and the index that is added to it";
    if (index < -(INT32_MAX / 2))
        return "the index has probably overflowed 32 bits; compute it in 64, as in (size_t)row * "
               "width + column";
    if (index < 0)
        return "test the index against 0 as well, as a thread at the edge must";
    if (index <= UINT32_MAX && index > UINT32_MAX - KL_CHECK_LOWEST_ADDRESS)
        return "an unsigned index went below 0; threadIdx and blockIdx are unsigned, so convert "
               "them to int before subtracting";
    if (l->kind == KL_MEMORY_IS_SHARED)
        return "make the array large enough for the block, or guard the index";
    if (l->kind == KL_MEMORY_IS_DYNAMIC)
        return "give the launch more shared memory; its size counts bytes";
    return "guard the access, as in if (i < n), since a grid may have spare threads; or check the "
           "sizes that are passed";
}

void kl_report_add_thread(const uint32_t block[3], const uint32_t thread[3], kl_buf *out) {
    kl_buf_printf(out, "block (%u, %u, %u), thread (%u, %u, %u)", block[0], block[1], block[2],
                  thread[0], thread[1], thread[2]);
}

void kl_report_add_access(const char *action, size_t size, kl_buf *out) {
    kl_buf_printf(out, "%s ", action);
    if (size)
        kl_buf_printf(out, "of %zu byte%s ", size, plural(size));
    kl_buf_puts(out, "at ");
}

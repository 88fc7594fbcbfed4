/* Maps the stacks, and keeps the process within its limits on mappings and address space. */
#include "cpu/host/stacks.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* A kernel touches each page as its stack grows, but the C library may skip some. */
enum { LONGEST_OVERFLOW = 128 << 10 };

/* The mappings that threads are about to make. */
static atomic_uint promised;

static size_t mapping_size(unsigned count) {
    return (count + (size_t)1) * KL_CPU_STACK_STRIDE;
}

static bool is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

/* Each built library has its own copy of this code, so only the system knows the total. */
static unsigned count_mappings(void) {
    int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return KL_STACKS_MAX_MAPPINGS;
    unsigned lines = 0;
    char text[4096];
    for (ssize_t size; (size = read(file, text, sizeof text)) > 0;)
        for (ssize_t i = 0; i < size; i++)
            lines += text[i] == '\n';
    close(file);
    return lines;
}

static bool map_stacks(kl_stacks *stacks) {
    size_t size = mapping_size(stacks->count);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE;
    void *mapping = mmap(NULL, size, PROT_NONE, flags, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    stacks->mapping = mapping;
    madvise(mapping, size, MADV_NOHUGEPAGE);
#ifdef MADV_WIPEONFORK /* it spares fork the copying of a page table for each stack */
    madvise(mapping, size, MADV_WIPEONFORK);
#endif
    uintptr_t page = (uintptr_t)getpagesize();
    for (unsigned i = 0; i < stacks->count; i++) {
        uintptr_t bottom = (uintptr_t)kl_stacks_bottom(stacks, i), start = bottom & -page;
        if (mprotect((void *)start, bottom + KL_STACK_SIZE - start, PROT_READ | PROT_WRITE) != 0)
            return false;
    }
    return true;
}

bool kl_stacks_grow(kl_stacks *stacks, unsigned count) {
    /* Under a limit, the program may need the gigabytes of address space for itself. */
    if (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA))
        return false;
    unsigned wanted = 2 * count, others = atomic_fetch_add(&promised, wanted);
    kl_stacks larger = {.count = count};
    bool ok = count_mappings() + others + wanted <= KL_STACKS_MAX_MAPPINGS && map_stacks(&larger);
    promised -= wanted;
    kl_stacks_free(ok ? stacks : &larger);
    if (ok)
        *stacks = larger;
    return ok;
}

void kl_stacks_free(kl_stacks *stacks) {
    if (stacks->mapping)
        munmap(stacks->mapping, mapping_size(stacks->count));
    *stacks = (kl_stacks){0};
}

bool kl_stacks_is_overflow(const kl_stacks *stacks, uintptr_t address) {
    uintptr_t index = kl_stacks_find(stacks, address);
    return index < stacks->count &&
           (uintptr_t)kl_stacks_bottom(stacks, index) - address <= LONGEST_OVERFLOW;
}

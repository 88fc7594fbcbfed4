/* The heap is a list of chunks, sorted by address. A chunk is one mapping, which holds either one
 * large block or many slots of one size and kind:
 *
 *     | guard | slack | slot 0 | slot 1 | ... | slack | guard |
 *
 * A GPU forgives an access a little outside an allocation, because its pages are 2 MiB. The slack
 * does the same for unchecked code, and an access further out hits a guard. A block never fills its
 * slot, so that the checks can tell an overrun from an access to the next. All the bookkeeping lies
 * elsewhere, so no overrun can damage it. A page costs nothing until it is touched. */
#include "cpu/runtime/heap.h"

#include "cpu/runtime/runtime.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GPU_PAGE ((size_t)2 << 20)
#define SLACK GPU_PAGE
#define GUARD (8 * GPU_PAGE)

/* Slots have KL_RUNTIME_PITCH bytes times a power of two, up to half a page. */
enum { SIZE_CLASSES = 12 };

typedef struct slot {
    size_t size; /* 0 while the slot is free */
    unsigned flags;
    unsigned next_free; /* an index, or the slot count after the last */
} slot;

typedef struct chunk {
    char *start;
    size_t slot_size;
    kl_heap_kind kind;
    unsigned slot_count, first_free;
    unsigned touched;    /* the slots from this one on were never given out */
    struct chunk **pool; /* NULL if the chunk has one block, and is released with it */
    struct chunk *next_in_pool;
    slot slots[];
} chunk;

static chunk **chunks;
static size_t chunk_count;
static chunk *pools[KL_HEAP_KINDS][SIZE_CLASSES]; /* lists of the chunks that have a free slot */
static size_t used[KL_HEAP_KINDS];                /* bytes */

static size_t length_of(const chunk *c) {
    return c->slot_size * c->slot_count;
}

static size_t margin_of(const chunk *c) {
    return c->kind == KL_HEAP_REGISTERED ? 0 : SLACK;
}

/* Returns the index of the first chunk that ends after the address. */
static size_t position_of(uintptr_t address) {
    size_t low = 0, high = chunk_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const chunk *c = chunks[middle];
        if ((uintptr_t)c->start + length_of(c) + margin_of(c) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Returns the first chunk that overlaps these bytes, or NULL. */
static chunk *chunk_at(uintptr_t address, size_t size) {
    size_t index = position_of(address);
    chunk *c = index < chunk_count ? chunks[index] : NULL;
    return c && (uintptr_t)c->start - margin_of(c) <= address + (size - 1) ? c : NULL;
}

/* Returns the slot whose block holds the address, or NULL. */
static slot *slot_at(chunk *c, uintptr_t address) {
    size_t offset = address - (uintptr_t)c->start;
    slot *s = offset < length_of(c) ? &c->slots[offset / c->slot_size] : NULL;
    return s && offset % c->slot_size < s->size ? s : NULL;
}

static char *start_of(const chunk *c, const slot *s) {
    return c->start + (size_t)(s - c->slots) * c->slot_size;
}

static chunk *add_chunk(kl_heap_kind kind, char *start, size_t slot_size, unsigned slot_count) {
    size_t index = position_of((uintptr_t)start);
    chunk *c = kl_calloc(1, sizeof *c + slot_count * sizeof(slot));
    if (!c || !KL_PUSH(chunks, chunk_count)) {
        kl_free(c);
        return NULL;
    }
    *c = (chunk){.start = start, .slot_size = slot_size, .kind = kind, .slot_count = slot_count};
    for (unsigned i = 0; i < slot_count; i++)
        c->slots[i].next_free = i + 1;
    memmove(chunks + index + 1, chunks + index, (chunk_count - 1 - index) * sizeof(chunk *));
    chunks[index] = c;
    return c;
}

static void unmap(char *start, size_t length) {
    munmap(start - SLACK - GUARD, length + 2 * (SLACK + GUARD));
}

static void release_chunk(chunk *c) {
    size_t index = position_of((uintptr_t)c->start);
    chunk_count--;
    memmove(chunks + index, chunks + index + 1, (chunk_count - index) * sizeof(chunk *));
    if (c->kind != KL_HEAP_REGISTERED)
        unmap(c->start, length_of(c));
    kl_free(c);
}

static chunk *map_chunk(kl_heap_kind kind, size_t slot_size, unsigned slot_count) {
    size_t length = slot_size * slot_count;
    char *mapping = mmap(NULL, length + 2 * (SLACK + GUARD), PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    char *start = mapping + GUARD + SLACK;
    /* A chunk that is here already is registered memory which the user has since freed. */
    chunk *c;
    while ((c = chunk_at((uintptr_t)start - SLACK, length + 2 * SLACK)))
        release_chunk(c);
    if (mprotect(start - SLACK, length + 2 * SLACK, PROT_READ | PROT_WRITE) == 0)
        c = add_chunk(kind, start, slot_size, slot_count);
    if (!c)
        unmap(start, length);
    return c;
}

/* Returns a chunk that has a free slot of at least this size, or NULL. */
static chunk *chunk_with_room(kl_heap_kind kind, size_t size) {
    size_t size_class = 0, slot_size = KL_RUNTIME_PITCH;
    for (; slot_size < size && size_class < SIZE_CLASSES; size_class++)
        slot_size *= 2;
    if (size_class == SIZE_CLASSES)
        return map_chunk(kind, (size + GPU_PAGE - 1) / GPU_PAGE * GPU_PAGE, 1);
    chunk **pool = &pools[kind][size_class];
    if (!*pool)
        *pool = map_chunk(kind, slot_size, (unsigned)(GPU_PAGE / slot_size));
    if (*pool)
        (*pool)->pool = pool;
    return *pool;
}

/* Gives out the first free slot of a chunk. */
static char *take_slot(chunk *c, size_t size, unsigned flags) {
    slot *s = &c->slots[c->first_free];
    s->size = size;
    s->flags = flags;
    c->touched += c->first_free == c->touched;
    c->first_free = s->next_free;
    if (c->pool && c->first_free == c->slot_count)
        *c->pool = c->next_in_pool;
    used[c->kind] += size;
    return start_of(c, s);
}

static void return_slot(chunk *c, slot *s) {
    used[c->kind] -= s->size;
    if (!c->pool) {
        release_chunk(c);
        return;
    }
    if (c->first_free == c->slot_count) {
        c->next_in_pool = *c->pool;
        *c->pool = c;
    }
    *s = (slot){.next_free = c->first_free};
    c->first_free = (unsigned)(s - c->slots);
}

size_t kl_heap_capacity(void) {
    static _Atomic size_t capacity;
    if (!capacity)
        capacity = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    return capacity;
}

/* Device memory and arrays share the capacity. Each other kind has as much again, except that
 * managed memory is limited only by the address space. */
static size_t room_for(kl_heap_kind kind) {
    if (kind == KL_HEAP_MANAGED)
        return PTRDIFF_MAX;
    bool is_on_device = kind == KL_HEAP_DEVICE || kind == KL_HEAP_ARRAY;
    return kl_heap_capacity() -
           (is_on_device ? used[KL_HEAP_DEVICE] + used[KL_HEAP_ARRAY] : used[kind]);
}

size_t kl_heap_available(void) {
    kl_runtime_lock();
    size_t room = room_for(KL_HEAP_DEVICE);
    kl_runtime_unlock();
    return room;
}

void *kl_heap_alloc(kl_heap_kind kind, size_t size, unsigned flags) {
    kl_runtime_lock();
    chunk *c = size <= room_for(kind) ? chunk_with_room(kind, size + 1) : NULL;
    bool is_reused = c && c->first_free < c->touched;
    char *start = c ? take_slot(c, size, flags) : NULL;
    kl_runtime_unlock();
    if (is_reused)
        memset(start, 0, size);
    return start;
}

bool kl_heap_register(void *start, size_t size, unsigned flags, bool *overlaps) {
    kl_runtime_lock();
    *overlaps = chunk_at((uintptr_t)start, size);
    chunk *c = *overlaps ? NULL : add_chunk(KL_HEAP_REGISTERED, start, size, 1);
    if (c)
        take_slot(c, size, flags);
    kl_runtime_unlock();
    return c;
}

bool kl_heap_free(kl_heap_kind kind, const void *start) {
    kl_runtime_lock();
    chunk *c = chunk_at((uintptr_t)start, 1);
    slot *s = c && c->kind == kind ? slot_at(c, (uintptr_t)start) : NULL;
    bool is_block = s && start_of(c, s) == start;
    if (is_block)
        return_slot(c, s);
    kl_runtime_unlock();
    return is_block;
}

void kl_heap_free_all(void) {
    kl_runtime_lock();
    while (chunk_count)
        release_chunk(chunks[chunk_count - 1]);
    kl_free(chunks);
    chunks = NULL;
    memset(pools, 0, sizeof pools);
    memset(used, 0, sizeof used);
    kl_runtime_unlock();
}

kl_heap_block kl_heap_find(const void *address) {
    kl_runtime_lock();
    chunk *c = chunk_at((uintptr_t)address, 1);
    slot *s = c ? slot_at(c, (uintptr_t)address) : NULL;
    kl_heap_block block = {.kind = c ? KL_HEAP_UNUSED : KL_HEAP_UNKNOWN};
    if (s)
        block = (kl_heap_block){c->kind, s->flags, start_of(c, s), s->size};
    kl_runtime_unlock();
    kl_extent variable = c ? (kl_extent){0} : kl_runtime_variable_around(address);
    if (!variable.size)
        return block;
    /* Only a managed variable has the same address in host code and on the device. */
    bool is_managed = kl_runtime_find_variable((void *)variable.start).size;
    return (kl_heap_block){is_managed ? KL_HEAP_MANAGED : KL_HEAP_VARIABLE, 0,
                           (char *)variable.start, variable.size};
}

bool kl_heap_locate(uintptr_t address, kl_extent *block) {
    kl_heap_block found = kl_heap_find((const void *)address);
    *block = (kl_extent){(uintptr_t)found.start, found.size};
    return found.kind != KL_HEAP_UNKNOWN;
}

bool kl_heap_has(kl_heap_kind kind, const void *start) {
    kl_heap_block block = kl_heap_find(start);
    return block.kind == kind && block.start == start;
}

bool kl_heap_covers(kl_heap_block block, const void *address, size_t size) {
    return block.size && size <= block.size - (size_t)((const char *)address - block.start);
}

bool kl_heap_is_on_device(const void *address, size_t size) {
    kl_heap_block block = kl_heap_find(address);
    if (block.kind == KL_HEAP_UNKNOWN)
        return address && size <= PTRDIFF_MAX && !kl_runtime_is_program();
    return kl_heap_covers(block, address, size);
}

/* Chooses the bounds of each pointer among a checked kernel's parameters. An array argument has its
 * own. Any other pointer has those of the known array that it is in, or else of its allocation. */
#include "device/cuda_check.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

typedef struct job {
    const kl_checked_launch *launch;
    const kl_checked_kernel *kernel;
    kl_check_table *table;
    kl_extent *arrays; /* with room for one more for each word */
    size_t count;
} job;

kl_extent kl_gpu_allocation_at(const kl_driver *cu, uintptr_t address) {
    CUpointer_attribute which[] = {KL_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   KL_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    kl_extent found = {0};
    void *values[] = {&found.start, &found.size};
    bool is_known = address >= KL_CHECK_LOWEST_ADDRESS &&
                    !cu->cuPointerGetAttributes(KL_COUNT(which), which, values, address) &&
                    address - found.start < found.size;
    return is_known ? found : (kl_extent){0};
}

static bool is_host_memory(uintptr_t address) {
    char byte;
    return process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1,
                            &(struct iovec){(void *)address, 1}, 1, 0) == 1;
}

static int by_start(const void *left, const void *right) {
    const kl_extent *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Arrays that overlap become one. Those that only touch stay apart. */
static void merge(job *j) {
    qsort(j->arrays, j->count, sizeof *j->arrays, by_start);
    size_t kept = 0;
    for (const kl_extent *a = j->arrays; a < j->arrays + j->count; a++) {
        kl_extent *last = kept ? &j->arrays[kept - 1] : NULL;
        if (!last || a->start - last->start >= last->size)
            j->arrays[kept++] = *a;
        else if (a->start + a->size > last->start + last->size)
            last->size = a->start + a->size - last->start;
    }
    j->count = kept;
}

static kl_extent array_at(const job *j, uintptr_t address) {
    for (size_t i = 0; i < j->count; i++)
        if (address - j->arrays[i].start < j->arrays[i].size)
            return j->arrays[i];
    return (kl_extent){0};
}

const kl_inner_array *kl_gpu_inner_array(const kl_checked_launch *l, const kl_checked_word *word) {
    for (size_t i = 0; i < l->inner_count; i++)
        if (l->inner_arrays[i].param == word->param && l->inner_arrays[i].offset == word->offset)
            return &l->inner_arrays[i];
    return NULL;
}

/* Returns whether the word is an array argument, and then sets *out. */
static bool find_argument(const job *j, size_t slot, kl_extent *out) {
    const kl_checked_word *word = &j->kernel->words[slot];
    const kl_inner_array *inner = kl_gpu_inner_array(j->launch, word);
    const kl_extent *reach = inner ? &(kl_extent){inner->before, inner->size}
                             : j->launch->reaches && word->is_whole
                                 ? &j->launch->reaches[word->param]
                                 : NULL;
    uintptr_t value = j->table->slots[slot].value;
    if (!reach || reach->size == SIZE_MAX || !value)
        return false;
    *out = (kl_extent){value - reach->start, reach->size};
    return true;
}

/* Where one array ends as another starts, a pointer may be the end of the first, as iterators are.
 * Those come in structs, or beside the second array's own pointer. */
static bool may_be_an_end(const job *j, size_t slot) {
    uintptr_t value = j->table->slots[slot].value;
    bool may = !j->kernel->words[slot].is_whole;
    for (size_t i = 0; i < j->kernel->word_count; i++)
        may |= i != slot && j->table->slots[i].value == value;
    return may && array_at(j, value - 1).size;
}

static kl_check_bounds bounds_of(kl_extent array, size_t name, unsigned flags) {
    return (kl_check_bounds){array.start, array.start + array.size,
                             name << KL_CHECK_NAME_SHIFT | flags};
}

/* The driver does not know what a kernel's malloc gives either, so only these two are certain. */
static bool is_out_of_reach(const job *j, uintptr_t address) {
    const kl_checked_launch *l = j->launch;
    bool is_freed = false;
    for (size_t i = 0; i < l->freed_count; i++)
        is_freed |= address - l->freed[i].start < l->freed[i].size;
    return is_freed || (!kl_gpu_attribute(l->gpu, KL_CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) &&
                        is_host_memory(address));
}

/* Sets *allocation if the bounds are the driver's. */
static kl_check_bounds choose(const job *j, size_t slot, kl_extent *allocation) {
    const kl_gpu *gpu = j->launch->gpu;
    uintptr_t value = j->table->slots[slot].value;
    kl_extent array;
    if (find_argument(j, slot, &array))
        return bounds_of(array, slot + 1, 0);
    array = array_at(j, value);
    if (!array.size)
        array = *allocation = kl_gpu_allocation_at(gpu->cu, value);
    if (!array.size && j->kernel->words[slot].is_pointer && is_out_of_reach(j, value))
        return bounds_of((kl_extent){value, 0}, slot + 1, KL_CHECK_WEAK);
    if (!array.size)
        array = array_at(j, value - 1);
    if (array.size)
        return bounds_of(array, slot + 1,
                         array.start != value     ? KL_CHECK_WEAK
                         : may_be_an_end(j, slot) ? KL_CHECK_WEAK_BELOW
                                                  : 0);
    array =
        (kl_extent){KL_CHECK_LOWEST_ADDRESS, KL_CHECK_HIGHEST_ADDRESS - KL_CHECK_LOWEST_ADDRESS};
    return bounds_of(array, slot + 1, KL_CHECK_UNBOUNDED);
}

/* Past the limit, only those that a parameter points into are sure of a place. */
static void list_arrays(const job *j) {
    kl_check_table *table = j->table;
    size_t spare = j->count > KL_CHECK_ARRAYS ? KL_CHECK_ARRAYS - j->kernel->word_count : SIZE_MAX;
    for (const kl_extent *a = j->arrays; a < j->arrays + j->count; a++) {
        size_t name = 0;
        for (size_t i = j->kernel->word_count; i; i--)
            name = table->slots[i - 1].value - a->start < a->size ? i : name;
        if (!name && !spare)
            continue;
        spare -= !name;
        table->arrays[table->array_count++] = bounds_of(*a, name, 0);
    }
}

size_t kl_gpu_fill_table(const kl_checked_launch *launch, kl_check_table *table) {
    const kl_checked_kernel *kernel = launch->checks.kernel;
    job j = {launch, kernel, table,
             .arrays = kl_calloc(launch->array_count + launch->inner_count + kernel->word_count + 1,
                                 sizeof *j.arrays)};
    if (!j.arrays)
        return 0;
    memset(table, 0, offsetof(kl_check_table, arrays));
    for (const kl_extent *a = launch->arrays; a < launch->arrays + launch->array_count; a++)
        if (a->size && a->size != SIZE_MAX)
            j.arrays[j.count++] = *a;
    for (size_t i = 0; i < launch->inner_count; i++) {
        kl_extent array = kl_inner_extent(launch->params, &launch->inner_arrays[i]);
        if (array.size && array.size != SIZE_MAX)
            j.arrays[j.count++] = array;
    }
    for (size_t i = 0; i < kernel->word_count; i++) {
        const kl_checked_word *word = &kernel->words[i];
        memcpy(&table->slots[i].value, (const char *)launch->params[word->param] + word->offset,
               sizeof(uint64_t));
        j.count += find_argument(&j, i, &j.arrays[j.count]) && j.arrays[j.count].size;
    }
    merge(&j);
    kl_extent allocations[KL_CHECK_SLOTS] = {0};
    for (size_t i = 0; i < kernel->word_count; i++)
        table->slots[i].bounds = choose(&j, i, &allocations[i]);
    for (size_t i = 0; i < kernel->word_count; i++)
        if (allocations[i].size)
            j.arrays[j.count++] = allocations[i];
    merge(&j);
    list_arrays(&j);
    kl_free(j.arrays);
    return offsetof(kl_check_table, arrays) + table->array_count * sizeof *table->arrays;
}

/* The fake driver's contexts, and the memory that belongs to them. As in the real driver:
 *
 *   - A primary context keeps its handle through a reset, stays current, and gets a new id when it
 *     is next retained.
 *   - A new context takes the handle of one that was destroyed.
 *   - A context takes its memory with it, but memory from a pool is in no context. */
#include "fake.h"

#include <stdlib.h>

enum { GPUS = 4, MAX_CONTEXTS = 100, MAX_DEPTH = 16, MAX_BLOCKS = 256 };

static struct CUctx_st contexts[MAX_CONTEXTS] = {{0, 0, 0}, {1, 0, 0}, {2, 0, 0}, {3, 0, 0}};
static _Atomic unsigned long long last_id;
static _Atomic size_t question_count;

_Thread_local CUcontext current;
static _Thread_local CUcontext below[MAX_DEPTH];
static _Thread_local size_t depth; /* counts the current one */

static struct block {
    uintptr_t start;
    size_t size;
    int ordinal, type;
    CUcontext context;
    CUmemoryPool pool;
    unsigned long long id;
} blocks[MAX_BLOCKS];
static _Atomic size_t block_count;

/* compute-sanitizer would report such a call. */
static CUresult fail(CUresult result) {
    note("call failed");
    return result;
}

CUresult check_context(void) {
    return !current ? fail(NO_CONTEXT) : current->id ? 0 : fail(KL_CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

void check_handle(unsigned long long context_id) {
    for (size_t i = 0; i < MAX_CONTEXTS; i++)
        if (contexts[i].id == context_id)
            return;
    abort();
}

static void check_not_freed(CUcontext context) {
    if (context && context->is_other && !context->id)
        abort();
}

/* The oldest block is forgotten, unless it is in a context that a test made. */
void *add_block(size_t size, int ordinal, int type, CUcontext context, CUmemoryPool pool) {
    void *memory = aligned_alloc(256, (size + 255) / 256 * 256);
    size_t number;
    struct block *b;
    do
        b = &blocks[(number = block_count++) % MAX_BLOCKS];
    while (b->size && b->context && b->context->is_other);
    *b = (struct block){(uintptr_t)memory, size, ordinal, type, context, pool, number + 1};
    return memory;
}

void free_block(CUdeviceptr address) {
    for (size_t b = 0; b < MAX_BLOCKS; b++)
        if (blocks[b].start == address)
            blocks[b].size = 0;
    free((void *)(uintptr_t)address);
}

static void end_context(CUcontext context) {
    context->id = 0;
    for (size_t b = 0; b < MAX_BLOCKS; b++)
        if (blocks[b].context == context)
            blocks[b].size = 0;
}

/* For the tests. */

/* type is a CU_MEMORYTYPE, or MANAGED. The memory is in the primary context, if that is active. */
void *fake_allocate(size_t size, int ordinal, int type) {
    return add_block(size, ordinal, type, contexts[ordinal].id ? &contexts[ordinal] : NULL, NULL);
}

/* How often the driver has been asked about a context or an address. */
size_t fake_count_questions(void) {
    return question_count;
}

/* The driver. */

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device) {
    *out = &contexts[device];
    __sync_bool_compare_and_swap(&contexts[device].id, 0, ++last_id);
    return note("retain %d", device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) {
    question_count++;
    *flags = 0;
    *is_active = contexts[device].id != 0;
    return 0;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    end_context(&contexts[device]);
    return 0;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    check_not_freed(context);
    if (depth == MAX_DEPTH)
        abort();
    below[depth++] = current;
    current = context;
    return 0;
}

CUresult cuCtxPopCurrent_v2(CUcontext *out) {
    if (!depth)
        return fail(NO_CONTEXT);
    if (out)
        *out = current;
    current = below[--depth];
    return 0;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (depth)
        cuCtxPopCurrent_v2(NULL);
    return context ? cuCtxPushCurrent_v2(context) : 0;
}

CUresult cuCtxCreate_v2(CUcontext *out, unsigned flags, CUdevice device) {
    for (*out = &contexts[GPUS]; (*out)->id;)
        ++*out;
    **out = (struct CUctx_st){device, 1, ++last_id};
    return cuCtxPushCurrent_v2(*out);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    end_context(context);
    return context == current ? cuCtxPopCurrent_v2(NULL) : 0;
}

CUresult cuCtxGetCurrent(CUcontext *out) {
    question_count++;
    *out = current;
    return 0;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *out) {
    question_count++;
    check_not_freed(context);
    if (context && !context->id)
        return fail(KL_CUDA_ERROR_CONTEXT_IS_DESTROYED);
    CUresult result = context ? 0 : check_context();
    if (!result)
        *out = (context ? context : current)->id;
    return result;
}

CUresult cuCtxGetDevice(CUdevice *out) {
    question_count++;
    *out = current ? current->ordinal : -1;
    return check_context();
}

CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t size) {
    if (check_context())
        return check_context();
    check_unsafe_call();
    *out = (uintptr_t)add_block(size, current->ordinal, KL_CU_MEMORYTYPE_DEVICE, current, NULL);
    return note("allocate");
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    free_block(address);
    return note("free");
}

static void give_attribute(const struct block *b, CUpointer_attribute which, CUdeviceptr address,
                           void *out) {
    if (which == KL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        *(int *)out = b->type == MANAGED ? KL_CU_MEMORYTYPE_DEVICE : b->type;
    else if (which == KL_CU_POINTER_ATTRIBUTE_IS_MANAGED)
        *(int *)out = b->type == MANAGED;
    else if (which == KL_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        *(int *)out = b->ordinal;
    else if (which == KL_CU_POINTER_ATTRIBUTE_CONTEXT)
        *(CUcontext *)out = b->context;
    else if (which == KL_CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE)
        *(CUmemoryPool *)out = b->pool;
    else if (which == KL_CU_POINTER_ATTRIBUTE_BUFFER_ID)
        *(unsigned long long *)out = b->id;
    else if (which == KL_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        *(CUdeviceptr *)out = b->start;
    else if (which == KL_CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        *(size_t *)out = b->size;
    else
        *(CUdeviceptr *)out = address;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **out,
                                CUdeviceptr address) {
    question_count++;
    CUresult result =
        which[count - 1] == KL_CU_POINTER_ATTRIBUTE_DEVICE_POINTER ? check_context() : 0;
    for (size_t b = 0; !result && b < MAX_BLOCKS; b++)
        for (unsigned i = 0; address - blocks[b].start < blocks[b].size && i < count; i++)
            give_attribute(&blocks[b], which[i], address, out[i]);
    return result;
}

/* kl_array: making one, and freeing it. */
#include "ops/array.h"

#include "launch/graph.h"
#include "ops/job.h"

/* A replay may still be running, in any stream. */
static void free_after_graph(void *item) {
    kl_array *array = item;
    array->is_shared = true;
    kl_array_free(array);
}

/* A graph keeps what is made while it records, such as an operation's temporaries. Its replays may
 * be in other streams than the allocation, so that is waited for. */
static kl_error *share_with_graph(kl_array *array) {
    kl_graph *graph = kl_graph_recording();
    if (!graph)
        return NULL;
    array->owners++;
    kl_graph_keep(graph, array, free_after_graph);
    return kl_stream_wait(array->memory.device, array->memory.stream);
}

kl_error *kl_array_finish(kl_error *err, kl_array *array, kl_array **out) {
    if (err)
        kl_array_free(array);
    else
        *out = array;
    return err;
}

kl_error *kl_array_make(kl_device *device, void *stream, kl_dtype dtype, int32_t ndim,
                        const int64_t *shape, bool is_zeroed, kl_array **out) {
    if (!kl_dtype_set(dtype))
        return kl_error_new(KL_ERROR_ARGUMENT, "cannot make an array of %s\n  expected: %s",
                            kl_words_of_dtype(dtype).text, kl_words_of_set(KL_TAKES_ANY).text);
    if (ndim < 0 || ndim > KL_MAX_DIMS || (ndim && !shape))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot make an array of %d dimensions; expected a shape of at most %d",
                            ndim, KL_MAX_DIMS);
    kl_array *array = kl_calloc(1, sizeof *array + 2 * (size_t)ndim * sizeof *shape);
    if (!array)
        return kl_error_no_memory();
    int64_t stride = 1, size = (int64_t)kl_dtype_size(dtype);
    bool is_empty = false;
    kl_error *err = NULL;
    for (int32_t d = ndim; !err && d-- > 0;) {
        array->dims[d] = shape[d];
        array->dims[ndim + d] = stride;
        is_empty |= shape[d] == 0;
        if (shape[d] < 0 || (shape[d] && __builtin_mul_overflow(size, shape[d], &size)))
            err = kl_error_new(KL_ERROR_ARGUMENT, "cannot make an array of shape %s: %s",
                               kl_words_of_shape(shape, ndim).text,
                               shape[d] < 0 ? "a length is negative" : "it is too large");
        else
            stride *= shape[d] ? shape[d] : 1;
    }
    if (!err)
        err = kl_memory_new(device, stream, is_empty ? 0 : (size_t)size, is_zeroed, &array->memory);
    if (err) {
        kl_free(array);
        return err;
    }
    bool on_gpu = device->ordinal >= 0;
    array->owners = 1;
    array->tensor = (kl_tensor){
        .data = array->memory.data,
        .device = {on_gpu ? KL_MEMORY_CUDA : KL_MEMORY_HOST, on_gpu ? device->ordinal : 0},
        .ndim = ndim,
        .dtype = dtype,
        .shape = array->dims,
        .strides = array->dims + ndim};
    return kl_array_finish(share_with_graph(array), array, out);
}

void kl_array_free(kl_array *array) {
    if (!array || atomic_fetch_sub(&array->owners, 1) > 1)
        return;
    if (array->base)
        kl_array_free(array->base);
    else
        kl_memory_free(&array->memory, array->is_shared);
    kl_free(array);
}

const kl_tensor *kl_array_tensor(const kl_array *array) {
    return array ? &array->tensor : NULL;
}

kl_error *kl_array_read_opts(const kl_array_opts *given, kl_array **out, kl_array_opts *opts) {
    kl_error *err = kl_opts_copy(given, "kl_array_opts", sizeof *opts, opts);
    if (!err && (!out || opts->flags & ~(uint64_t)KL_ARRAY_ZEROS || kl_is_no_stream(opts->stream)))
        err = kl_error_new(KL_ERROR_ARGUMENT, "cannot make an array: %s",
                           !out ? "out is NULL"
                           : kl_is_no_stream(opts->stream)
                               ? "kl_array_opts.stream is no stream"
                               : "kl_array_opts.flags has an unknown flag");
    return err;
}

kl_error *kl_memory_clear(const void *context, void *stream) {
    const kl_memory *memory = context;
    return kl_memory_fill(memory->device, stream, memory->data, 0, memory->size);
}

kl_error *kl_array_new(kl_dtype dtype, int32_t ndim, const int64_t *shape,
                       const kl_array_opts *given, kl_array **out) {
    kl_array_opts opts;
    kl_site site;
    kl_array *array = NULL;
    kl_error *err = kl_array_read_opts(given, out, &opts);
    if (!err && !(err = kl_site_choose(opts.device, KL_CURRENT_GPU, &site)))
        err = kl_array_make(site.device, opts.stream, dtype, ndim, shape,
                            opts.flags & KL_ARRAY_ZEROS, &array);
    if (!array)
        return err;
    array->fallback = site.fallback;
    kl_graph *graph = opts.flags & KL_ARRAY_ZEROS ? kl_graph_recording() : NULL;
    if (graph)
        err = kl_graph_add_work(graph, "zeros", site.device, kl_memory_clear, &array->memory,
                                sizeof array->memory);
    return kl_array_finish(err, array, out);
}

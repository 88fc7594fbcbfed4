/* Views of a kl_array: slices, and other shapes. Nothing here copies or touches an element. */
#include "ops/array.h"
#include "ops/job.h"

#include <inttypes.h>
#include <string.h>

/* What tells a view from its array. The offset and the strides count elements. */
typedef struct view {
    int64_t offset;
    int32_t ndim;
    int64_t shape[KL_MAX_DIMS], strides[KL_MAX_DIMS];
} view;

/* A contiguous view gets the strides of a new array, since some libraries accept no others, and an
 * empty one has no address. */
static kl_error *make_view(kl_array *array, const view *v, kl_array **out) {
    size_t size = (size_t)v->ndim * sizeof *v->shape;
    kl_array *made = kl_calloc(1, sizeof *made + 2 * size);
    if (!made)
        return kl_error_no_memory();
    int64_t *strides = made->dims + v->ndim;
    kl_tensor *tensor = &made->tensor;
    *tensor = array->tensor;
    tensor->ndim = v->ndim;
    tensor->shape = memcpy(made->dims, v->shape, size);
    tensor->strides = memcpy(strides, v->strides, size);
    kl_layout layout;
    kl_tensor_layout(tensor, &layout);
    tensor->data = layout.count
                       ? (char *)tensor->data + v->offset * (int64_t)kl_dtype_size(tensor->dtype)
                       : NULL;
    int64_t stride = 1;
    for (int32_t d = v->ndim; layout.is_contiguous && d-- > 0;) {
        strides[d] = stride;
        stride *= v->shape[d] ? v->shape[d] : 1;
    }
    made->memory = array->memory;
    made->owners = 1;
    made->base = kl_array_base(array);
    atomic_fetch_add(&made->base->owners, 1);
    *out = made;
    return NULL;
}

/* Slices */

/* Counts a negative position from the end, and cuts it to the axis. Going down, a slice may end at
 * -1, before the first element. */
static int64_t cut(int64_t position, int64_t length, int64_t step) {
    int64_t least = step < 0 ? -1 : 0, most = least + length;
    position += position < 0 ? length : 0;
    return position < least ? least : position > most ? most : position;
}

static void add_axis(view *v, kl_slice slice, int64_t length, int64_t stride) {
    int64_t start = cut(slice.start, length, slice.step);
    int64_t distance = cut(slice.stop, length, slice.step) - start;
    int64_t way = slice.step < 0 ? -1 : 1;
    int64_t count = distance * way > 0 ? (distance - way) / slice.step + 1 : 0;
    v->offset += count ? start * stride : 0;
    v->shape[v->ndim] = count;
    v->strides[v->ndim++] = count > 1 ? stride * slice.step : 1;
}

kl_error *kl_array_slice(kl_array *array, const kl_slice *slices, size_t count, kl_array **out) {
    if (!array || (count && !slices) || !out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_array_slice needs an array, slices and an out");
    const kl_tensor *from = &array->tensor;
    if (count > (size_t)from->ndim)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot slice an array of shape %s: there are too many indices\n"
                            "  expected: at most %d\n  received: %zu",
                            kl_words_of_shape(from->shape, from->ndim).text, from->ndim, count);
    view v = {0};
    for (int32_t d = 0; d < from->ndim; d++) {
        int64_t length = from->shape[d];
        kl_slice slice = (size_t)d < count ? slices[d] : (kl_slice){0, length, 1};
        if (slice.step)
            add_axis(&v, slice, length, from->strides[d]);
        else if (slice.start >= -length && slice.start < length)
            v.offset += cut(slice.start, length, 1) * from->strides[d];
        else
            return kl_error_new(KL_ERROR_ARGUMENT,
                                "cannot slice an array of shape %s: index %" PRId64
                                " is out of range for axis %d\n  expected: an index below %" PRId64
                                ", counted from 0 or back from -1",
                                kl_words_of_shape(from->shape, from->ndim).text, slice.start, d,
                                length);
    }
    return make_view(array, &v, out);
}

/* Other shapes */

/* Works out a length of -1. False unless the shape then has that many elements. */
static bool fit_shape(view *v, int64_t count, size_t element_size) {
    int64_t *open = NULL, bytes = (int64_t)element_size;
    bool is_empty = false;
    for (int32_t d = 0; d < v->ndim; d++) {
        int64_t length = v->shape[d];
        is_empty |= length == 0;
        if (length == -1 && !open)
            open = &v->shape[d];
        else if (length < 0 || (length && __builtin_mul_overflow(bytes, length, &bytes)))
            return false;
    }
    int64_t known = is_empty ? 0 : bytes / (int64_t)element_size;
    if (!open || !known)
        return !open && known == count;
    *open = count / known;
    return count % known == 0;
}

/* From the last axis on, each new one takes its elements from a run of evenly spaced ones. Where a
 * run is too short, the next old axis must continue it. False if one does not. */
static bool fit_strides(view *v, const kl_tensor *from) {
    int64_t run = 1, stride = 1;
    int32_t old = from->ndim;
    for (int32_t d = v->ndim; d-- > 0;) {
        while (run % v->shape[d]) {
            old--;
            if (run == 1)
                stride = from->strides[old];
            else if (from->shape[old] != 1 && from->strides[old] != run * stride)
                return false;
            run *= from->shape[old];
        }
        v->strides[d] = v->shape[d] > 1 ? stride : 1;
        stride *= v->shape[d];
        run /= v->shape[d];
    }
    return true;
}

kl_error *kl_array_reshape(kl_array *array, int32_t ndim, const int64_t *shape, kl_array **out) {
    if (!array || ndim < 0 || ndim > KL_MAX_DIMS || (ndim && !shape) || !out)
        return kl_error_new(
            KL_ERROR_ARGUMENT,
            "kl_array_reshape needs an array, a shape of at most %d dimensions and an out",
            KL_MAX_DIMS);
    const kl_tensor *from = &array->tensor;
    kl_layout layout;
    kl_tensor_layout(from, &layout);
    view v = {.ndim = ndim};
    for (int32_t d = 0; d < ndim; d++)
        v.shape[d] = shape[d];
    bool fits = fit_shape(&v, (int64_t)layout.count, kl_dtype_size(from->dtype));
    if (fits && (!layout.count || fit_strides(&v, from)))
        return make_view(array, &v, out);
    kl_buf text = {0};
    kl_buf_puts(&text, "cannot reshape an array to ");
    kl_shape_add_text(&text, shape, ndim);
    if (fits)
        kl_buf_puts(&text, ": no view has that shape\n  expected: a contiguous array");
    else
        kl_buf_printf(&text,
                      "\n  expected: a shape of %zu elements, where one length may be -1 for what "
                      "the others leave",
                      layout.count);
    kl_buf_puts(&text, "\n  received: ");
    kl_tensor_add_text(&text, from);
    if (fits)
        kl_buf_puts(&text, "\n  fix: reshape a copy, from kl.asarray or kl_array_copy");
    return kl_error_from_buf(KL_ERROR_ARGUMENT, &text);
}

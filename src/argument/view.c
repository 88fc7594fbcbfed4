#include "argument/view.h"

#include "tensor/tensor.h"

#include <inttypes.h>
#include <string.h>

static int64_t largest_index(const kl_view *view) {
    unsigned bits = view->index.bits - (view->index.code == KL_DTYPE_INT);
    return !view->count || bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
}

static int64_t stride_of(const kl_tensor *tensor, int32_t axis) {
    if (tensor->strides)
        return tensor->strides[axis];
    int64_t stride = 1;
    while (++axis < tensor->ndim)
        stride *= tensor->shape[axis];
    return stride;
}

/* Counts the strides in the view's elements, each of which is `group` of the array's. The stride of
 * an axis that is never stepped along is that of a dense array. */
static kl_fault read_strides(const kl_view *view, const kl_tensor *tensor, int64_t group,
                             int64_t *strides) {
    int64_t dense = 1;
    for (int32_t n = 0; n < view->rank; n++) {
        int32_t i = view->layout == KL_VIEW_LEFT ? n : view->rank - 1 - n;
        int64_t own = tensor->shape[i] > 1 ? stride_of(tensor, i) : dense * group;
        strides[i] = own / group;
        bool fits = view->layout == KL_VIEW_STRIDE ? own > 0 || (!own && view->pointer->is_const)
                                                   : strides[i] == dense;
        if (own % group || !fits)
            return KL_FAULT_LAYOUT;
        dense *= tensor->shape[i];
    }
    return KL_FAULT_NONE;
}

/* An element that is a vector or a struct may be the array's last axis. */
static kl_fault read_axes(const kl_view *view, const kl_tensor *tensor, const kl_layout *layout,
                          int64_t *extents, int64_t *strides) {
    uint64_t size = kl_field_size(&view->pointer->target), item = kl_dtype_size(tensor->dtype);
    if (view->layout == KL_VIEW_SPAN) {
        extents[0] = (int64_t)(layout->size / size);
        return !layout->is_contiguous ? KL_FAULT_STRIDES
               : layout->size % size  ? KL_FAULT_PARTIAL
                                      : KL_FAULT_NONE;
    }
    bool is_grouped = size != item;
    if (tensor->ndim != view->rank + is_grouped ||
        (is_grouped && (uint64_t)tensor->shape[view->rank] * item != size))
        return KL_FAULT_EXTENTS;
    for (int32_t i = 0; i < view->rank; i++) {
        extents[i] = tensor->shape[i];
        strides[i] = 1;
    }
    if (!layout->count)
        return KL_FAULT_NONE;
    if (is_grouped && stride_of(tensor, view->rank) != 1)
        return KL_FAULT_LAYOUT;
    return read_strides(view, tensor, (int64_t)(size / item), strides);
}

kl_fault kl_view_fit(const kl_view *view, const kl_arg *arg,
                     int64_t integers[2 * KL_MAX_VIEW_RANK]) {
    memset(integers, 0, view->count * sizeof *integers);
    if (arg->kind != KL_ARG_TENSOR)
        return arg->as.pointer && view->count ? KL_FAULT_KIND : KL_FAULT_NONE;
    kl_layout layout;
    if (!kl_tensor_layout(arg->as.tensor, &layout))
        return KL_FAULT_INVALID;
    int64_t extents[KL_MAX_VIEW_RANK] = {0}, strides[KL_MAX_VIEW_RANK] = {0};
    kl_fault fault = read_axes(view, arg->as.tensor, &layout, extents, strides);
    size_t count = 0;
    for (int32_t i = 0; !fault && i < view->rank; i++) {
        if (view->extents[i] < 0)
            integers[count++] = extents[i];
        else if (view->extents[i] != extents[i])
            fault = KL_FAULT_EXTENTS;
    }
    for (int32_t i = 0; !fault && view->layout == KL_VIEW_STRIDE && i < view->rank; i++)
        integers[count++] = strides[i];
    uint64_t size = kl_field_size(&view->pointer->target);
    uint64_t whole = layout.count * kl_dtype_size(arg->as.tensor->dtype);
    bool is_in_range =
        (whole > layout.size ? whole : layout.size) / size <= (uint64_t)largest_index(view);
    for (size_t i = 0; i < count; i++)
        is_in_range &= integers[i] <= largest_index(view);
    return fault || is_in_range ? fault : KL_FAULT_INDEX;
}

static void add_expected_shape(kl_buf *out, const kl_view *view) {
    if (view->layout == KL_VIEW_SPAN) {
        kl_buf_printf(out, "an array of %" PRId64 " elements", view->extents[0]);
        return;
    }
    kl_buf_puts(out, "an array of shape (");
    for (int32_t i = 0; i < view->rank; i++) {
        kl_buf_puts(out, i ? ", " : "");
        if (view->extents[i] < 0)
            kl_buf_puts(out, "any");
        else
            kl_buf_printf(out, "%" PRId64, view->extents[i]);
    }
    kl_buf_puts(out, view->rank == 1 ? ",)" : ")");
    const kl_field *element = &view->pointer->target;
    if (element->record || element->ndim || element->dtype.lanes > 1)
        kl_buf_puts(out, ", with one more axis if that holds the numbers of an element");
}

void kl_view_add_expected(kl_buf *out, const kl_view *view, kl_fault fault) {
    if (fault == KL_FAULT_EXTENTS)
        add_expected_shape(out, view);
    else if (fault == KL_FAULT_INDEX)
        kl_buf_printf(out, "an array that spans at most %" PRId64 " elements", largest_index(view));
    else if (view->layout != KL_VIEW_STRIDE)
        kl_buf_printf(out, "a %s-contiguous array", view->layout == KL_VIEW_LEFT ? "Fortran" : "C");
    else
        kl_buf_printf(out, "strides that are whole elements, and %s",
                      view->pointer->is_const ? "not negative" : "positive");
}

const char *kl_view_fix(const kl_view *view, kl_fault fault) {
    static const char *const layout_fixes[] = {
        [KL_VIEW_RIGHT] = "pass a contiguous copy, or give the mdspan layout_stride",
        [KL_VIEW_LEFT] = "pass a copy in Fortran order, or give the mdspan layout_stride",
        [KL_VIEW_STRIDE] = "pass a contiguous copy",
    };
    switch (fault) {
    case KL_FAULT_KIND:
        return "pass an array, which tells its length too, or None for an empty view";
    case KL_FAULT_STRIDES:
        return "pass a contiguous copy, or use an mdspan with layout_stride";
    case KL_FAULT_EXTENTS:
        return "reshape or slice the array, or change the extents of the type";
    case KL_FAULT_LAYOUT:
        return layout_fixes[view->layout];
    case KL_FAULT_INDEX:
        return "give the extents a wider index type, such as int64_t";
    default:
        return NULL;
    }
}

/* ATen's checks of tensor arguments, whose errors name the argument and its position. */
#ifndef KL_TORCH_TENSOR_CHECKS_H
#define KL_TORCH_TENSOR_CHECKS_H

#include "tensor.h"

namespace at {

using CheckedFrom = const char *;

struct TensorArg {
    const Tensor &tensor;
    const char *name;
    int pos;
    TensorArg(const Tensor &given, const char *text, int position)
        : tensor(given), name(text), pos(position) {}
    TensorArg(Tensor &&, const char *, int) = delete;
    const Tensor *operator->() const {
        return &tensor;
    }
    const Tensor &operator*() const {
        return tensor;
    }
};

} // namespace at

namespace c10::kernlink {

template <class Found, class Expected>
void check_argument(at::CheckedFrom function, const at::TensorArg &t, const char *property,
                    const Found &found, const Expected &expected) {
    TORCH_CHECK(found == expected, "Expected tensor for argument #", t.pos, " '", t.name,
                "' to have ", property, " ", expected, ", but got ", found,
                " (while checking arguments for ", function, ")");
}

/* Compares each defined tensor with the first. */
inline void check_all(at::CheckedFrom function, ArrayRef<at::TensorArg> tensors,
                      void (*check)(at::CheckedFrom, const at::TensorArg &,
                                    const at::TensorArg &)) {
    const at::TensorArg *first = nullptr;
    for (const at::TensorArg &t : tensors) {
        if (first && t->defined())
            check(function, *first, t);
        first = first || !t->defined() ? first : &t;
    }
}

} // namespace c10::kernlink

namespace at {

template <class = void> void checkDim(CheckedFrom c, const TensorArg &t, int64_t dim) {
    kernlink::check_argument(c, t, "the rank", t->dim(), dim);
}
template <class = void> void checkSize(CheckedFrom c, const TensorArg &t, IntArrayRef sizes) {
    kernlink::check_argument(c, t, "the size", t->sizes(), sizes);
}
template <class = void>
void checkSize(CheckedFrom c, const TensorArg &t, int64_t dim, int64_t size) {
    kernlink::check_argument(c, t, str("in dimension ", dim, " the size").c_str(), t->size(dim),
                             size);
}
template <class = void> void checkScalarType(CheckedFrom c, const TensorArg &t, ScalarType type) {
    kernlink::check_argument(c, t, "scalar type", t->scalar_type(), type);
}
template <class = void> void checkContiguous(CheckedFrom c, const TensorArg &t) {
    kernlink::check_argument(c, t, "is_contiguous()", t->is_contiguous(), true);
}
template <class = void> void checkSameSize(CheckedFrom c, const TensorArg &a, const TensorArg &b) {
    checkSize(c, b, a->sizes());
}
template <class = void> void checkSameType(CheckedFrom c, const TensorArg &a, const TensorArg &b) {
    kernlink::check_argument(c, b, "the same type as the others,", b->type(), a->type());
}
template <class = void> void checkSameGPU(CheckedFrom c, const TensorArg &a, const TensorArg &b) {
    kernlink::check_argument(c, a, "the device type", a->device().type(), kCUDA);
    kernlink::check_argument(c, b, "the same device as the others,", b->device(), a->device());
}
template <class = void> void checkAllSameType(CheckedFrom c, ArrayRef<TensorArg> tensors) {
    kernlink::check_all(c, tensors, checkSameType<>);
}
template <class = void> void checkAllSameGPU(CheckedFrom c, ArrayRef<TensorArg> tensors) {
    kernlink::check_all(c, tensors, checkSameGPU<>);
}
template <class = void> void checkAllContiguous(CheckedFrom c, ArrayRef<TensorArg> tensors) {
    for (const TensorArg &t : tensors)
        if (t->defined())
            checkContiguous(c, t);
}

} // namespace at

#endif

/* from_blob, which makes a tensor of memory that the caller has. */
#ifndef KL_TORCH_FROM_BLOB_H
#define KL_TORCH_FROM_BLOB_H

#include "function.h"
#include "tensor.h"

namespace c10::kernlink {

/* The tensor's memory keeps the owner, a Python object. */
inline at::Tensor view_memory(const void *data, IntArrayRef sizes, OptionalIntArrayRef strides,
                              const Ref &owner, const TensorOptions &options) {
    return call<at::Tensor>("@view_memory", (uintptr_t)data, sizes, strides, owner,
                            options.dtype().toScalarType(), options.device(),
                            options.requires_grad());
}

/* Makes an object that calls deleter(data) when it is freed. */
template <class Deleter> Ref make_owner(void *data, Deleter deleter) {
    struct Owner {
        void *data;
        std::optional<Deleter> deleter;
        Owner(void *memory, Deleter given) : data(memory), deleter(std::move(given)) {}
        Owner(Owner &&other) : data(other.data), deleter(std::move(other.deleter)) {
            other.deleter.reset();
        }
        ~Owner() {
            if (deleter)
                (*deleter)(data);
        }
        void operator()() const {}
    };
    return define(Owner(data, std::move(deleter)), {"owner", IN_CALLER});
}

} // namespace c10::kernlink

namespace at {

inline Tensor from_blob(void *data, IntArrayRef sizes, const TensorOptions &options = {}) {
    return kernlink::view_memory(data, sizes, {}, {}, options);
}
inline Tensor from_blob(void *data, IntArrayRef sizes, IntArrayRef strides,
                        const TensorOptions &options = {}) {
    return kernlink::view_memory(data, sizes, strides, {}, options);
}
template <class Deleter, kernlink::only_if<std::is_invocable_v<Deleter, void *>> = 0>
Tensor from_blob(void *data, IntArrayRef sizes, Deleter deleter,
                 const TensorOptions &options = {}) {
    return kernlink::view_memory(data, sizes, {}, kernlink::make_owner(data, deleter), options);
}
template <class Deleter, kernlink::only_if<std::is_invocable_v<Deleter, void *>> = 0>
Tensor from_blob(void *data, IntArrayRef sizes, IntArrayRef strides, Deleter deleter,
                 const TensorOptions &options = {}) {
    return kernlink::view_memory(data, sizes, strides, kernlink::make_owner(data, deleter),
                                 options);
}

} // namespace at

#endif

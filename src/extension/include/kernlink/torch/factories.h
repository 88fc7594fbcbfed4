/* The functions that make tensors. Each is in both at:: and torch::, and only those of torch:: heed
 * the options' requires_grad. */
#ifndef KL_TORCH_FACTORIES_H
#define KL_TORCH_FACTORIES_H

#include "operations.h"

namespace c10::kernlink {

/* These turn a factory's options into the keywords that mean the same to Python. In each, `tracks`
 * says whether the factory is one of torch::. */

/* Names the device, since Python's default may be a GPU. torch ignores the memory format here. */
template <bool tracks> TensorOptions plain(TensorOptions options) {
    return options.device(options.device())
        .requires_grad(tracks && options.requires_grad())
        .memory_format(nullopt);
}

/* For a factory that also takes a memory format. */
template <bool tracks>
TensorOptions formatted(TensorOptions options, optional<MemoryFormat> format) {
    TORCH_CHECK(tracks || !options.requires_grad(),
                "this factory of at:: cannot take options with requires_grad; use that of torch::");
    TORCH_CHECK(!format || !options.has_memory_format(),
                "the memory format is both in the options and an argument; give only one");
    return format ? options.memory_format(format) : options;
}

} // namespace c10::kernlink

// clang-format off
#define KL_TORCH_FACTORY_IN(space, is_torch, name, parameters, ...)                                \
    namespace space {                                                                              \
    template <class R = Tensor, bool tracks = is_torch> R name parameters {                        \
        return kernlink::call<R>(#name, __VA_ARGS__);                                              \
    }                                                                                              \
    }
#define KL_TORCH_FACTORY(name, ...)                                                                \
    KL_TORCH_IF_USABLE(name)(KL_TORCH_FACTORY_IN(at, false, name, __VA_ARGS__)                     \
                             KL_TORCH_FACTORY_IN(torch, true, name, __VA_ARGS__))

#define KL_TORCH_EACH(name, parameters, ...)                                                       \
    KL_TORCH_FACTORY(name, (KL_TORCH_UNWRAP parameters, TensorOptions options = {}), __VA_ARGS__,  \
                     kernlink::plain<tracks>(options))
KL_TORCH_EACH(zeros, (IntArrayRef shape), shape)
KL_TORCH_EACH(ones, (IntArrayRef shape), shape)
KL_TORCH_EACH(rand, (IntArrayRef shape), shape)
KL_TORCH_EACH(randn, (IntArrayRef shape), shape)
KL_TORCH_EACH(full, (IntArrayRef shape, const Scalar &value), shape, value)
KL_TORCH_EACH(empty_strided, (IntArrayRef shape, IntArrayRef steps), shape, steps)
KL_TORCH_EACH(scalar_tensor, (const Scalar &value), value)
KL_TORCH_EACH(eye, (int64_t rows), rows)
KL_TORCH_EACH(eye, (int64_t rows, int64_t columns), rows, columns)
KL_TORCH_EACH(arange, (const Scalar &end), end)
KL_TORCH_EACH(arange, (const Scalar &start, const Scalar &end), start, end)
KL_TORCH_EACH(arange, (const Scalar &start, const Scalar &end, const Scalar &by), start, end, by)
KL_TORCH_EACH(linspace, (const Scalar &start, const Scalar &end, int64_t count), start, end, count)
KL_TORCH_EACH(logspace, (const Scalar &start, const Scalar &end, int64_t count, double base = 10),
              start, end, count, base)
#undef KL_TORCH_EACH

/* With options that lack a dtype, randint gives the default dtype, where Python's gives int64. */
KL_TORCH_FACTORY(randint, (int64_t high, IntArrayRef shape, TensorOptions options = kLong),
                 high, shape, kernlink::plain<tracks>(options).dtype(options.dtype()))
KL_TORCH_FACTORY(randint, (int64_t low, int64_t high, IntArrayRef shape,
                           TensorOptions options = kLong),
                 low, high, shape, kernlink::plain<tracks>(options).dtype(options.dtype()))
KL_TORCH_FACTORY(randperm, (int64_t count, TensorOptions options = kLong),
                 count, kernlink::plain<tracks>(options))

KL_TORCH_FACTORY(empty, (IntArrayRef shape, TensorOptions options = {},
                         optional<MemoryFormat> format = nullopt),
                 shape, kernlink::formatted<tracks>(options.device(options.device()), format))
#define KL_TORCH_EACH(name, parameters, ...)                                                       \
    KL_TORCH_FACTORY(name, (const Tensor &KL_TORCH_UNWRAP parameters, TensorOptions options = {},  \
                            optional<MemoryFormat> format = nullopt),                              \
                     __VA_ARGS__, kernlink::formatted<tracks>(options, format))
KL_TORCH_EACH(empty_like, (x), x)
KL_TORCH_EACH(zeros_like, (x), x)
KL_TORCH_EACH(ones_like, (x), x)
KL_TORCH_EACH(rand_like, (x), x)
KL_TORCH_EACH(randn_like, (x), x)
KL_TORCH_EACH(full_like, (x, const Scalar &value), x, value)
KL_TORCH_EACH(randint_like, (x, int64_t high), x, high)
KL_TORCH_EACH(randint_like, (x, int64_t low, int64_t high), x, low, high)
#undef KL_TORCH_EACH
// clang-format on

#endif

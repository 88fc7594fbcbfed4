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

/* Returns a host tensor's values as the options want them, but for requires_grad. */
template <class T> T converted(const T &values, TensorOptions options) {
    T made =
        values.to(options.requires_grad(false).device(options.device()).dtype(options.dtype()));
    return options.pinned_memory() ? made.pin_memory() : made;
}

/* The values of a tensor of one dimension, borrowed from the caller. */
struct Elements {
    template <class T> using if_element = only_if<CppTypeToScalarType<T>::value <= kBFloat16>;
    const void *data;
    int64_t count;
    ScalarType type;

    template <class T, if_element<T> = 0>
    Elements(ArrayRef<T> values)
        : data(values.data()), count((int64_t)values.size()), type(dtype_of<T>) {}
    template <class T, if_element<T> = 0>
    Elements(const std::vector<T> &values) : Elements(ArrayRef<T>(values)) {}
    template <class T, if_element<T> = 0>
    Elements(const std::initializer_list<T> &values) : Elements(ArrayRef<T>(values)) {}
    template <class T, if_element<T> = 0> Elements(const T &value) : Elements(ArrayRef<T>(value)) {}

    template <class R> R on_host() const {
        R made = call<R>("empty", IntArrayRef(count), TensorOptions(kCPU).dtype(type));
        if (count)
            memcpy(made.data_ptr(), data, made.nbytes());
        return made;
    }
};

/* What torch::tensor takes: a number, an array, or braced lists of numbers to any depth. */
struct Nested {
    optional<Elements> array;
    std::vector<Scalar> numbers;
    std::vector<int64_t> shape;
    ScalarType type = ScalarType::Undefined;

    Nested() : shape(1) {}
    template <class T, Elements::if_element<T> = 0>
    Nested(T number) : numbers(1, number), type(dtype_of<T>) {}
    template <class T> Nested(ArrayRef<T> values) : array(values), type(dtype_of<T>) {}
    template <class T> Nested(const std::vector<T> &values) : Nested(ArrayRef<T>(values)) {}
    template <class T = Nested>
    Nested(std::initializer_list<std::enable_if_t<!never<T>, T>> rows) : shape(1) {
        for (const T &row : rows) {
            const T &first = *rows.begin();
            TORCH_CHECK(!row.array, "torch::tensor cannot take an array inside braces");
            TORCH_CHECK(row.shape == first.shape && row.type == first.type,
                        "torch::tensor needs all the items of a list to have one shape and type");
            numbers.insert(numbers.end(), row.numbers.begin(), row.numbers.end());
            shape = row.shape;
            shape.insert(shape.begin(), (int64_t)rows.size());
            type = row.type;
        }
    }
};

} // namespace c10::kernlink

// clang-format off
#define KL_TORCH_FACTORY_IN(space, is_torch, name, parameters, ...)                                \
    namespace space {                                                                              \
    template <class R = Tensor, bool tracks = is_torch> R name parameters {                        \
        return kernlink::call<R>(#name, __VA_ARGS__);                                              \
    }                                                                                              \
    }
#define KL_TORCH_FACTORY(...)                                                                      \
    KL_TORCH_FACTORY_IN(at, false, __VA_ARGS__) KL_TORCH_FACTORY_IN(torch, true, __VA_ARGS__)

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

namespace at {

/* The result has one dimension, and the values' own type unless there are options. */
template <class R = Tensor> R tensor(const kernlink::Elements &values) {
    return values.on_host<R>();
}
template <class R = Tensor> R tensor(const kernlink::Elements &values, TensorOptions options) {
    return kernlink::converted(values.on_host<R>(),
                               kernlink::formatted<kernlink::never<R>>(options, nullopt));
}

} // namespace at

namespace torch {

/* As in Python, integers give int64 and reals give the default dtype. */
template <class R = Tensor> R tensor(const kernlink::Nested &values, TensorOptions options = {}) {
    bool is_real = values.type == kFloat || values.type == kDouble;
    if (!options.has_dtype() && !is_real)
        options = options.dtype(values.type == kInt ? kLong : values.type);
    R made;
    if (values.array) {
        TORCH_CHECK(!isComplexType(values.type) || isComplexType(options.dtype().toScalarType()),
                    "torch::tensor cannot make a real tensor from complex values");
        made = values.array->template on_host<R>();
    } else {
        made = torch::empty<R>(values.shape, TensorOptions(kCPU).dtype(options.dtype()));
        R flat = made.view(-1);
        for (size_t i = 0; i < values.numbers.size(); i++)
            flat.select(0, (int64_t)i).fill_(values.numbers[i]);
    }
    return kernlink::converted(made, options).set_requires_grad(options.requires_grad());
}

} // namespace torch

#endif

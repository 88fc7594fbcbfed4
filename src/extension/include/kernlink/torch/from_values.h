/* at::tensor and torch::tensor, which make a tensor of values that C++ has. */
#ifndef KL_TORCH_FROM_VALUES_H
#define KL_TORCH_FROM_VALUES_H

#include "factories.h"

namespace c10::kernlink {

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
        made = kernlink::call<R>("empty", values.shape, TensorOptions(kCPU).dtype(options.dtype()));
        R flat = made.view(-1);
        for (size_t i = 0; i < values.numbers.size(); i++)
            flat.select(0, (int64_t)i).fill_(values.numbers[i]);
    }
    return kernlink::converted(made, options).set_requires_grad(options.requires_grad());
}

} // namespace torch

#endif

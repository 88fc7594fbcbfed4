/* ATen's functions and operators on tensors, which are forwarded to Python. Every one needs a
 * tensor among its arguments, so that `using namespace at` never captures a kernel's sqrt or min.
 */
#ifndef KL_TORCH_OPERATIONS_H
#define KL_TORCH_OPERATIONS_H

#include "tensor.h"

#define KL_TORCH_UNWRAP(...) __VA_ARGS__
#define KL_TORCH_FIRST(first, ...) first

namespace at {

namespace Reduction {
enum Reduction { None, Mean, Sum, END };
}

/* An operation with any parameters. */
#define KL_TORCH_ALWAYS(Result, name, binding, parameters, arguments)                              \
    template <class R = Result> R name parameters {                                                \
        return kernlink::call<R>(binding, KL_TORCH_UNWRAP arguments);                              \
    }
#define KL_TORCH_FORWARD(Result, name, ...)                                                        \
    KL_TORCH_IF_WANTED(name)(KL_TORCH_ALWAYS(Result, name, __VA_ARGS__))

#define KL_TORCH_FUNCTION(Result, name, binding, parameters, arguments)                            \
    KL_TORCH_FORWARD(Result, name, binding, (const Tensor &KL_TORCH_UNWRAP parameters), arguments)
#define KL_TORCH_FUNCTION_(name, binding, parameters, arguments)                                   \
    KL_TORCH_IF_WANTED(name)                                                                       \
    (template <class R = void> Tensor & name(Tensor & KL_TORCH_UNWRAP parameters) {                \
        kernlink::call<R>(binding, KL_TORCH_UNWRAP arguments);                                     \
        return KL_TORCH_FIRST arguments;                                                           \
    })
#define KL_TORCH_OUT(name, binding, parameters, arguments)                                         \
    KL_TORCH_IF_WANTED(name)                                                                       \
    (template <class R = void> Tensor &                                                            \
     name(Tensor & out, const Tensor &KL_TORCH_UNWRAP parameters) {                                \
         kernlink::call<R>(binding, KL_TORCH_UNWRAP arguments, KL_TORCH_KEY(out));                 \
         return out;                                                                               \
     })
#define KL_TORCH_METHOD(...)
#define KL_TORCH_METHOD_(...)
#include "operation_list.h"

// clang-format off
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_FORWARD(Tensor, name, #name, (TensorList parts, int64_t dim = 0), (parts, dim))       \
    template <class R = void> Tensor &name##_out(Tensor &out, TensorList parts, int64_t dim = 0) { \
        kernlink::call<R>(#name, parts, dim, KL_TORCH_KEY(out));                                   \
        return out;                                                                                \
    }
KL_TORCH_EACH(cat) KL_TORCH_EACH(concat) KL_TORCH_EACH(stack)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(R, name) KL_TORCH_FORWARD(R, name, #name, (TensorList parts), (parts))
KL_TORCH_EACH(Tensor, hstack) KL_TORCH_EACH(Tensor, vstack)
KL_TORCH_EACH(std::vector<Tensor>, broadcast_tensors) KL_TORCH_EACH(std::vector<Tensor>, meshgrid)
#undef KL_TORCH_EACH
KL_TORCH_FORWARD(std::vector<Tensor>, meshgrid, "meshgrid", (TensorList parts, string_view order),
    (parts, kernlink::named("indexing", order)))
KL_TORCH_FORWARD(Tensor, einsum, "einsum", (string_view equation, TensorList parts,
    OptionalIntArrayRef path = nullopt), (equation, parts, KL_TORCH_KEY(path)))
KL_TORCH_FORWARD(Tensor, pow, "pow", (const Scalar &x, const Tensor &y), (x, y))
KL_TORCH_FORWARD(Tensor, remainder, "remainder", (const Scalar &x, const Tensor &y), (x, y))

/* `reversed` is the result with the number x on the left. For - / and %, torch first converts the
 * number to the dtype of y, which Python's operators do not. */
#define KL_TORCH_INFIX(symbol, name, reversed)                                                  \
    KL_TORCH_ALWAYS(Tensor, operator symbol, #name, (const Tensor &x, const Tensor &y), (x, y))    \
    KL_TORCH_ALWAYS(Tensor, operator symbol, #name, (const Tensor &x, const Scalar &y), (x, y))    \
    template <class R = Tensor> R operator symbol(const Scalar &x, const Tensor &y) {              \
        return reversed;                                                                           \
    }
#define KL_TORCH_X_LIKE_Y kernlink::call<R>("empty_like", y).fill_(x)
KL_TORCH_INFIX(+, add, kernlink::call<R>("add", y, x))
KL_TORCH_INFIX(*, mul, kernlink::call<R>("mul", y, x))
KL_TORCH_INFIX(-, sub, kernlink::call<R>(".sub_", KL_TORCH_X_LIKE_Y, y))
KL_TORCH_INFIX(/, div, kernlink::call<R>(".div_", KL_TORCH_X_LIKE_Y, y))
KL_TORCH_INFIX(%, remainder, kernlink::call<R>(".remainder_", KL_TORCH_X_LIKE_Y, y))
KL_TORCH_INFIX(&, bitwise_and, kernlink::call<R>("bitwise_and", y, x))
KL_TORCH_INFIX(|, bitwise_or, kernlink::call<R>("bitwise_or", y, x))
KL_TORCH_INFIX(^, bitwise_xor, kernlink::call<R>("bitwise_xor", y, x))
KL_TORCH_INFIX(==, eq, kernlink::call<R>("eq", y, x))
KL_TORCH_INFIX(!=, ne, kernlink::call<R>("ne", y, x))
KL_TORCH_INFIX(<, lt, kernlink::call<R>("gt", y, x))
KL_TORCH_INFIX(<=, le, kernlink::call<R>("ge", y, x))
KL_TORCH_INFIX(>, gt, kernlink::call<R>("lt", y, x))
KL_TORCH_INFIX(>=, ge, kernlink::call<R>("le", y, x))
    // clang-format on

    inline int64_t numel(const Tensor &x) {
    return x.numel();
}
inline bool is_floating_point(const Tensor &x) {
    return x.is_floating_point();
}

/* Prints as torch's C++ does, which is not as Python does. */
template <class S, class T, class = typename S::char_type,
          kernlink::only_if<std::is_same_v<T, Tensor>> = 0>
S &operator<<(S &out, const T &tensor) {
    if (tensor.defined())
        out << kernlink::call<std::string>("@tensor_text", tensor, tensor.toString());
    else
        out << "[ Tensor (undefined) ]";
    return out;
}

} // namespace at

#endif

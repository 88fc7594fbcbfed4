/* The methods of at::Tensor that are forwarded to Python. The body of the class includes this file.
 * Each is a template whose body depends on R, so that the compiler skips those that are not used.
 */

#define KL_TORCH_IF_WANTED KL_TORCH_IF_USABLE

/* The operators and torch::tensor use these. */
#define KL_TORCH_WORD_fill_ ,
#define KL_TORCH_WORD_select ,
#define KL_TORCH_WORD_view ,

/* These put the tensor itself in the place of an entry's first parameter or argument. */
#define KL_TORCH_OTHERS(first, ...) __VA_ARGS__
#define KL_TORCH_THIS(first, ...) *this, ##__VA_ARGS__

/* The results of operations, named so that macros can take them. */
using Pair = std::tuple<Tensor, Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

#define KL_TORCH_METHOD(Result, name, binding, parameters, arguments)                              \
    KL_TORCH_IF_WANTED(name)                                                                       \
    (template <class R = Result> R name(KL_TORCH_OTHERS parameters)                                \
         const { return kernlink::call<R>(binding, KL_TORCH_THIS arguments); })
#define KL_TORCH_METHOD_(name, binding, parameters, arguments)                                     \
    KL_TORCH_IF_WANTED(name)                                                                       \
    (template <class R = void> Tensor & name(KL_TORCH_OTHERS parameters) const {                   \
        kernlink::call<R>(binding, KL_TORCH_THIS arguments);                                       \
        return const_cast<Tensor &>(*this);                                                        \
    })
#define KL_TORCH_FUNCTION(...)
#define KL_TORCH_FUNCTION_(...)
#define KL_TORCH_OUT(...)
#include "operation_list.h"

/* As in torch, these ignore the options' requires_grad and memory format. */
#define KL_TORCH_NEW(name, parameters, ...)                                                        \
    KL_TORCH_IF_WANTED(name)                                                                       \
    (template <class R = Tensor> R name(KL_TORCH_OTHERS parameters, TensorOptions wanted = {})     \
         const {                                                                                   \
             return kernlink::call<R>("." #name, *this, __VA_ARGS__,                               \
                                      wanted.requires_grad(false).memory_format(nullopt));         \
         })
KL_TORCH_NEW(new_empty, (x, IntArrayRef shape), shape)
KL_TORCH_NEW(new_zeros, (x, IntArrayRef shape), shape)
KL_TORCH_NEW(new_ones, (x, IntArrayRef shape), shape)
KL_TORCH_NEW(new_full, (x, IntArrayRef shape, const Scalar &value), shape, value)
KL_TORCH_NEW(new_empty_strided, (x, IntArrayRef shape, IntArrayRef steps), shape, steps)

#define KL_TORCH_COMPOUND(symbol, name, Other)                                                     \
    template <class R = void> Tensor &operator symbol(const Other &other) {                        \
        kernlink::call<R>("." #name, *this, other);                                                \
        return *this;                                                                              \
    }
KL_TORCH_COMPOUND(+=, add_, Tensor)
KL_TORCH_COMPOUND(+=, add_, Scalar)
KL_TORCH_COMPOUND(-=, sub_, Tensor)
KL_TORCH_COMPOUND(-=, sub_, Scalar)
KL_TORCH_COMPOUND(*=, mul_, Tensor)
KL_TORCH_COMPOUND(*=, mul_, Scalar)
KL_TORCH_COMPOUND(/=, div_, Tensor)
KL_TORCH_COMPOUND(/=, div_, Scalar)
KL_TORCH_COMPOUND(&=, bitwise_and_, Tensor)
KL_TORCH_COMPOUND(|=, bitwise_or_, Tensor)
KL_TORCH_COMPOUND(^=, bitwise_xor_, Tensor)

template <class R = Tensor> R operator-() const {
    return kernlink::call<R>("neg", *this);
}
template <class R = Tensor> R operator~() const {
    return kernlink::call<R>("bitwise_not", *this);
}

/* Unlike Python's, these take only one integer. */
template <class R = Tensor> R operator[](int64_t position) const {
    return select<R>(0, position);
}
template <class R = Tensor> R operator[](const Scalar &position) const {
    TORCH_CHECK_INDEX(position.isIntegral(false), "Can only index tensors with integral scalars");
    return select<R>(0, position.to<std::conditional_t<kernlink::never<R>, R, int64_t>>());
}
template <class R = Tensor> R operator[](const Tensor &position) const {
    TORCH_CHECK_INDEX(position.defined() && !position.dim(),
                      "Can only index with tensors that are scalars (zero-dim)");
    return operator[]<R>(position.item());
}

template <class Stream> void record_stream(const Stream &stream) const {
    stream.kernlink_record(*this);
}

#if KL_TORCH_MAY_INDEX
/* indexing.h defines these. */
template <class R = Tensor> R index(ArrayRef<indexing::TensorIndex> where) const;
template <class R = Tensor> R index(std::initializer_list<indexing::TensorIndex> where) const;
template <class R = Tensor> R index(const List<optional<Tensor>> &where) const;
template <class R = Tensor>
R index_put(const List<optional<Tensor>> &where, const Tensor &values, bool add = false) const;
template <class R = void>
Tensor &index_put_(const List<optional<Tensor>> &where, const Tensor &values,
                   bool add = false) const;
template <class Value>
Tensor &index_put_(ArrayRef<indexing::TensorIndex> where, const Value &value);
template <class Value>
Tensor &index_put_(std::initializer_list<indexing::TensorIndex> where, const Value &value);
#endif

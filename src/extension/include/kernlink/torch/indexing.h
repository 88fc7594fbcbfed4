/* tensor.index and tensor.index_put_, which are Python's x[...] and x[...] = y. */
#ifndef KL_TORCH_INDEXING_H
#define KL_TORCH_INDEXING_H

#include "operations.h"

namespace at::indexing {

constexpr std::nullopt_t None = std::nullopt;

struct EllipsisIndexType {};
constexpr EllipsisIndexType Ellipsis;

class Slice {
    optional<int64_t> start_, stop_, step_;
    friend class TensorIndex;

  public:
    Slice(optional<int64_t> start = None, optional<int64_t> stop = None,
          optional<int64_t> step = None)
        : start_(start), stop_(stop), step_(step) {}
};

/* Holds the Python object that it would be between brackets. */
class TensorIndex {
    kernlink::Ref object_;

    /* On the cpu device, a helper's result would otherwise move the indexed tensor to the GPU. */
    template <class R, class... A> static R made_by(const char *helper, const A &...arguments) {
        R made = kernlink::call<R>(helper, arguments...);
        made.ref->is_on_host = true;
        return made;
    }

  public:
    TensorIndex(std::nullopt_t) {}
    template <class R = kernlink::Ref>
    TensorIndex(int64_t position) : object_(kernlink::call<R>(nullptr, position)) {}
    template <class R = kernlink::Ref>
    TensorIndex(int position) : object_(kernlink::call<R>(nullptr, position)) {}
    template <class T, kernlink::only_if<std::is_same_v<T, bool>> = 0>
    TensorIndex(T flag) : object_(kernlink::make(flag)) {}
    template <class R = kernlink::Ref>
    TensorIndex(const Slice &range)
        : object_(made_by<R>("@builtin", "slice", range.start_, range.stop_, range.step_)) {}
    template <class R = kernlink::Ref>
    TensorIndex(EllipsisIndexType) : object_(made_by<R>("@ellipsis")) {}
    template <class R = kernlink::Ref>
    TensorIndex(const char *dots) : object_(made_by<R>("@ellipsis")) {
        TORCH_CHECK_VALUE(!strcmp(dots, "..."), "the only text that is an index is \"...\"");
    }
    /* An undefined tensor takes the whole of its dimension. */
    template <class R = kernlink::Ref>
    TensorIndex(const Tensor &places)
        : object_(places.defined() ? places.kernlink_ref()
                                   : made_by<R>("@builtin", "slice", None)) {}
    const kernlink::Ref &kernlink_ref() const {
        return object_;
    }
};

} // namespace at::indexing

namespace c10::kernlink {

inline void push(Arguments &to, ArrayRef<at::indexing::TensorIndex> where) {
    static_assert(sizeof(at::indexing::TensorIndex) == sizeof(kl_torch_ref *));
    if (where.size() == 1)
        push(to, where[0].kernlink_ref());
    else
        to.add(KL_TORCH_TUPLE).array = {where.data(), where.size()};
}

/* Calls an operator whose second argument is a list of optional tensors. */
template <class R, class Where, class... A>
R call_with_places(const char *name, const at::Tensor &x, const Where &where, const A &...more) {
    std::vector<std::conditional_t<never<R>, R, at::Tensor>> places;
    for (const auto &place : where)
        places.push_back(place.value_or(at::Tensor()));
    return call<R>(name, x, ArrayRef<typename decltype(places)::value_type>(places), more...);
}

} // namespace c10::kernlink

namespace at {

template <class R> R Tensor::index(ArrayRef<indexing::TensorIndex> where) const {
    TORCH_CHECK(!where.empty(), "index needs at least one index");
    return kernlink::call<R>(".__getitem__", *this, where);
}
template <class R> R Tensor::index(std::initializer_list<indexing::TensorIndex> where) const {
    return index<R>(ArrayRef<indexing::TensorIndex>(where));
}

template <class Value>
Tensor &Tensor::index_put_(ArrayRef<indexing::TensorIndex> where, const Value &value) {
    TORCH_CHECK(!where.empty(), "index_put_ needs at least one index");
    const std::conditional_t<std::is_convertible_v<Value, Tensor>, Tensor, Scalar> &given = value;
    kernlink::call<void>(".__setitem__", *this, where, given);
    return *this;
}
template <class Value>
Tensor &Tensor::index_put_(std::initializer_list<indexing::TensorIndex> where, const Value &value) {
    return index_put_(ArrayRef<indexing::TensorIndex>(where), value);
}

template <class R> R Tensor::index(const List<optional<Tensor>> &where) const {
    return kernlink::call_with_places<R>("aten::index.Tensor", *this, where);
}
template <class R>
R Tensor::index_put(const List<optional<Tensor>> &where, const Tensor &values, bool add) const {
    return kernlink::call_with_places<R>("aten::index_put.default", *this, where, values, add);
}
template <class R>
Tensor &Tensor::index_put_(const List<optional<Tensor>> &where, const Tensor &values,
                           bool add) const {
    kernlink::call_with_places<R>("aten::index_put_.default", *this, where, values, add);
    return const_cast<Tensor &>(*this);
}

template <class R = Tensor> R index(const Tensor &x, const List<optional<Tensor>> &where) {
    return x.index<R>(where);
}
template <class R = Tensor>
R index_put(const Tensor &x, const List<optional<Tensor>> &where, const Tensor &values,
            bool add = false) {
    return x.index_put<R>(where, values, add);
}
template <class R = void>
Tensor &index_put_(Tensor &x, const List<optional<Tensor>> &where, const Tensor &values,
                   bool add = false) {
    return x.index_put_<R>(where, values, add);
}

} // namespace at

#endif

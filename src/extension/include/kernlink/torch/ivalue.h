/* c10::IValue, which holds a value of any type that an operator can take. */
#ifndef KL_TORCH_IVALUE_H
#define KL_TORCH_IVALUE_H

#include "tensor.h"

namespace c10 {

class IValue {
    kernlink::Ref object_;
    bool is_tensor_ = false; /* an undefined one too, which is not None here */
    mutable std::string text_;

    bool is(kl_torch_kind kind) const {
        kl_torch_value read;
        return object_.read(kind, false, &read);
    }

  public:
    IValue() = default;
    template <class T, kernlink::only_if<!std::is_same_v<T, IValue>> = 0> IValue(T value) {
        if constexpr (std::is_enum_v<T>)
            object_ = kernlink::make((int64_t)value);
        else
            object_ = kernlink::cast(value);
        if constexpr (std::is_same_v<T, at::Tensor>)
            is_tensor_ = true;
        else if constexpr (std::is_same_v<T, std::optional<at::Tensor>>)
            is_tensor_ = value.has_value();
    }

    bool isNone() const {
        return !is_tensor_ && kernlink::is_none(object_);
    }
    bool isTensor() const {
        return is_tensor_;
    }
    bool isBool() const {
        return is(KL_TORCH_BOOL);
    }
    bool isInt() const {
        return !is_tensor_ && !isBool() && is(KL_TORCH_INT);
    }
    bool isDouble() const {
        return is(KL_TORCH_FLOAT);
    }
    bool isString() const {
        return is(KL_TORCH_TEXT);
    }

    template <class T> T to() const {
        static_assert(!std::is_same_v<T, IntArrayRef>, "an IValue cannot give an ArrayRef");
        return kernlink::result_as<T>(object_, "reading an IValue");
    }
    template <class T> std::optional<T> toOptional() const {
        return isNone() ? std::nullopt : std::optional<T>(to<T>());
    }
#define KL_TORCH_IVALUE_TO(name, ...)                                                              \
    template <class T = __VA_ARGS__> T to##name() const {                                          \
        return to<T>();                                                                            \
    }
    KL_TORCH_IVALUE_TO(Bool, bool)
    KL_TORCH_IVALUE_TO(Int, int64_t)
    KL_TORCH_IVALUE_TO(Double, double)
    KL_TORCH_IVALUE_TO(Scalar, Scalar)
    KL_TORCH_IVALUE_TO(ScalarType, ScalarType)
    KL_TORCH_IVALUE_TO(Layout, Layout)
    KL_TORCH_IVALUE_TO(MemoryFormat, MemoryFormat)
    KL_TORCH_IVALUE_TO(Device, Device)
    KL_TORCH_IVALUE_TO(Tensor, at::Tensor)
    KL_TORCH_IVALUE_TO(IntVector, std::vector<int64_t>)
    KL_TORCH_IVALUE_TO(DoubleVector, std::vector<double>)
    KL_TORCH_IVALUE_TO(TensorVector, std::vector<at::Tensor>)
    KL_TORCH_IVALUE_TO(IntList, List<int64_t>)
    KL_TORCH_IVALUE_TO(DoubleList, List<double>)
    KL_TORCH_IVALUE_TO(BoolList, List<bool>)
    KL_TORCH_IVALUE_TO(TensorList, List<at::Tensor>)
    const std::string &toStringRef() const {
        return text_.empty() ? text_ = to<std::string>() : text_;
    }
};

} // namespace c10

#endif

/* c10::TensorOptions, which says what kind of tensor to make, and the older `tensor.type()`. */
// Stands for c10/core/TensorOptions.h ATen/TensorOptions.h c10/core/DefaultDtype.h
#ifndef KL_TORCH_OPTIONS_H
#define KL_TORCH_OPTIONS_H

#include "cast.h"

namespace c10 {

template <class T = ScalarType> T get_default_dtype_as_scalartype() {
    return kernlink::call<T>("get_default_dtype");
}
template <class T = ScalarType> caffe2::TypeMeta get_default_dtype() {
    return scalarTypeToTypeMeta(get_default_dtype_as_scalartype<T>());
}

/* What is not set is left to the function that gets the options. */
class TensorOptions {
    Device device_ = kCPU;
    ScalarType dtype_ = ScalarType::Undefined;
    Layout layout_ = kStrided;
    MemoryFormat format_ = MemoryFormat::Contiguous;
    bool requires_grad_ = false, pinned_ = false;
    bool has_device_ = false, has_layout_ = false, has_format_ = false;

    template <class T> static std::optional<T> given(bool is_set, T value) {
        return is_set ? std::optional<T>(value) : std::nullopt;
    }

  public:
    TensorOptions() = default;
    TensorOptions(ScalarType dtype) : dtype_(dtype) {}
    TensorOptions(caffe2::TypeMeta dtype) : dtype_(dtype.toScalarType()) {}
    TensorOptions(Layout layout) : layout_(layout), has_layout_(true) {}
    TensorOptions(MemoryFormat format) : format_(format), has_format_(true) {}
    TensorOptions(Device device) : device_(device), has_device_(true) {}
    TensorOptions(DeviceType type, DeviceIndex index = -1) : TensorOptions(Device(type, index)) {}
    TensorOptions(const std::string &device) : TensorOptions(Device(device)) {}
    template <size_t N> TensorOptions(const char (&device)[N]) : TensorOptions(Device(device)) {}

    [[nodiscard]] TensorOptions device(Device device) const {
        TensorOptions changed = *this;
        changed.device_ = device;
        changed.has_device_ = true;
        return changed;
    }
    [[nodiscard]] TensorOptions device(DeviceType type, DeviceIndex index = -1) const {
        return device(Device(type, index));
    }
    [[nodiscard]] TensorOptions device(const std::string &name) const {
        return device(Device(name));
    }
    template <class T> [[nodiscard]] TensorOptions device(const std::optional<T> &place) const {
        TensorOptions changed = device(place.value_or(kCPU));
        changed.has_device_ = place.has_value();
        return changed;
    }
    [[nodiscard]] TensorOptions device_index(DeviceIndex index) const {
        return device(kCUDA, index);
    }
    [[nodiscard]] TensorOptions dtype(ScalarType type) const {
        TensorOptions changed = *this;
        changed.dtype_ = type;
        return changed;
    }
    [[nodiscard]] TensorOptions dtype(caffe2::TypeMeta type) const {
        return dtype(type.toScalarType());
    }
    template <class T> [[nodiscard]] TensorOptions dtype(const std::optional<T> &type) const {
        return type ? dtype(*type) : dtype(ScalarType::Undefined);
    }
    /* torch's changes the options in place too. */
    template <class T> TensorOptions &dtype() {
        dtype_ = CppTypeToScalarType<T>::value;
        return *this;
    }
    [[nodiscard]] TensorOptions layout(Layout layout) const {
        TensorOptions changed = *this;
        changed.layout_ = layout;
        changed.has_layout_ = true;
        return changed;
    }
    [[nodiscard]] TensorOptions memory_format(std::optional<MemoryFormat> format) const {
        TensorOptions changed = *this;
        changed.format_ = format.value_or(MemoryFormat::Contiguous);
        changed.has_format_ = format.has_value();
        return changed;
    }
    [[nodiscard]] TensorOptions requires_grad(bool requires_grad) const {
        TensorOptions changed = *this;
        changed.requires_grad_ = requires_grad;
        return changed;
    }
    [[nodiscard]] TensorOptions pinned_memory(bool pinned) const {
        TensorOptions changed = *this;
        changed.pinned_ = pinned;
        return changed;
    }

    Device device() const {
        return device_;
    }
    DeviceIndex device_index() const {
        return device_.index();
    }
    caffe2::TypeMeta dtype() const {
        return has_dtype() ? scalarTypeToTypeMeta(dtype_) : get_default_dtype();
    }
    Layout layout() const {
        return layout_;
    }
    bool requires_grad() const {
        return requires_grad_;
    }
    bool pinned_memory() const {
        return pinned_;
    }
    bool is_sparse() const {
        return layout_ == kSparse;
    }
    bool has_device() const {
        return has_device_;
    }
    bool has_dtype() const {
        return dtype_ != ScalarType::Undefined;
    }
    bool has_layout() const {
        return has_layout_;
    }
    bool has_memory_format() const {
        return has_format_;
    }
    template <class T = Device> std::optional<T> device_opt() const {
        return given<T>(has_device_, device_);
    }
    template <class T = Layout> std::optional<T> layout_opt() const {
        return given<T>(has_layout_, layout_);
    }
    template <class T = MemoryFormat> std::optional<T> memory_format_opt() const {
        return given<T>(has_format_, format_);
    }
    /* Gives a keyword for each option that is set. Pinning needs a GPU, and changes no value. */
    void kernlink_push(kernlink::Arguments &to) const {
        if (has_dtype())
            to.add(KL_TORCH_DTYPE, "dtype").integer = (int64_t)dtype_;
        if (has_device_)
            to.add(KL_TORCH_DEVICE, "device").device = {(int32_t)device_.type(), device_.index()};
        if (has_layout_)
            to.add(KL_TORCH_LAYOUT, "layout").integer = (int64_t)layout_;
        if (has_format_)
            to.add(KL_TORCH_MEMORY_FORMAT, "memory_format").integer = (int64_t)format_;
        if (requires_grad_)
            to.add(KL_TORCH_BOOL, "requires_grad").integer = true;
        if (pinned_ && !kernlink::is_cpu_device())
            to.add(KL_TORCH_BOOL, "pin_memory").integer = true;
    }
    template <class = void> bool type_equal(const TensorOptions &other) const {
        return device_.type() == other.device_.type() && layout_ == other.layout_ &&
               dtype() == other.dtype();
    }
};

template <class T> TensorOptions dtype(T type) {
    return TensorOptions().dtype(type);
}
template <class T> TensorOptions dtype() {
    return TensorOptions().dtype<T>();
}
inline TensorOptions device(Device place) {
    return place;
}
inline TensorOptions device_index(DeviceIndex index) {
    return {kCUDA, index};
}
inline TensorOptions layout(Layout kind) {
    return kind;
}
inline TensorOptions memory_format(MemoryFormat format) {
    return format;
}
inline TensorOptions requires_grad(bool wanted = true) {
    return TensorOptions().requires_grad(wanted);
}

template <class S, class T, class = typename S::char_type,
          kernlink::only_if<std::is_same_v<T, TensorOptions>> = 0>
S &operator<<(S &out, const T &options) {
    out << str("TensorOptions(dtype=", options.dtype(), ", device=", options.device(),
               ", layout=", options.layout(),
               ", requires_grad=", options.requires_grad() ? "true" : "false", ")");
    return out;
}

enum class Backend { CPU, CUDA, SparseCPU, SparseCUDA, Undefined };

namespace kernlink {

template <class T, only_if<std::is_same_v<T, TensorOptions>> = 0>
void push(Arguments &to, const T &options) {
    options.kernlink_push(to);
}

} // namespace kernlink
} // namespace c10

namespace at {

/* As options, it names no particular GPU. */
class DeprecatedTypeProperties {
    DeviceType device_;
    ScalarType dtype_;
    Layout layout_;

  public:
    DeprecatedTypeProperties(DeviceType device, ScalarType dtype, Layout layout = kStrided)
        : device_(device), dtype_(dtype), layout_(layout) {}
    ScalarType scalarType() const {
        return dtype_;
    }
    caffe2::TypeMeta typeMeta() const {
        return scalarTypeToTypeMeta(dtype_);
    }
    size_t elementSizeInBytes() const {
        return elementSize(dtype_);
    }
    DeviceType device_type() const {
        return device_;
    }
    Layout layout() const {
        return layout_;
    }
    bool is_cuda() const {
        return device_ == kCUDA;
    }
    bool is_sparse() const {
        return layout_ == kSparse;
    }
    Backend backend() const {
        if (device_ != kCPU && device_ != kCUDA)
            return Backend::Undefined;
        return (Backend)(is_cuda() + 2 * (layout_ != kStrided));
    }
    DeprecatedTypeProperties toScalarType(ScalarType dtype) const {
        return {device_, dtype, layout_};
    }
    TensorOptions options(DeviceIndex index = -1) const {
        return TensorOptions(device_, index).dtype(dtype_).layout(layout_);
    }
    operator TensorOptions() const {
        return options();
    }
    template <class = void> std::string toString() const {
        return str(is_sparse() ? "Sparse" : "", DeviceTypeName(device_), dtype_, "Type");
    }
    bool operator==(const DeprecatedTypeProperties &other) const {
        return options().type_equal(other);
    }
    bool operator!=(const DeprecatedTypeProperties &other) const {
        return !(*this == other);
    }
};

inline DeprecatedTypeProperties CPU(ScalarType dtype) {
    return {kCPU, dtype};
}
inline DeprecatedTypeProperties CUDA(ScalarType dtype) {
    return {kCUDA, dtype};
}

template <class S, class = typename S::char_type>
S &operator<<(S &out, const DeprecatedTypeProperties &type) {
    out << type.toString();
    return out;
}

} // namespace at

#endif

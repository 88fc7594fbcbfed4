/* Devices, layouts and memory formats, with torch's numbers. */
// Stands for c10/core/Device.h c10/core/DeviceType.h c10/core/Layout.h c10/core/MemoryFormat.h
// Stands for ATen/Device.h ATen/Layout.h
#ifndef KL_TORCH_DEVICE_H
#define KL_TORCH_DEVICE_H

#include "bridge.h"

namespace c10 {

enum class DeviceType : int8_t {
    CPU = 0,
    CUDA = 1,
    HIP = 6,
    XLA = 8,
    Meta = 9,
    XPU = 12,
    MPS = 13
};
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA, kHIP = DeviceType::HIP,
                     kXLA = DeviceType::XLA, kMeta = DeviceType::Meta, kXPU = DeviceType::XPU,
                     kMPS = DeviceType::MPS;
using DeviceIndex = int8_t;

enum class Layout : int8_t { Strided, Sparse, SparseCsr, Mkldnn, SparseCsc, SparseBsr, SparseBsc };
constexpr Layout kStrided = Layout::Strided, kSparse = Layout::Sparse,
                 kSparseCsr = Layout::SparseCsr, kMkldnn = Layout::Mkldnn;

enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
#define LEGACY_CONTIGUOUS_MEMORY_FORMAT ::c10::MemoryFormat::Contiguous

class Device {
    DeviceType type_;
    DeviceIndex index_;

  public:
    using Type = DeviceType;
    Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {
        TORCH_CHECK(index >= -1, "Device index must be -1 or non-negative, got ", (int)index);
    }
    Device(const std::string &name) {
        kl_torch_value value;
        kernlink::call("@device", name).read(KL_TORCH_DEVICE, false, &value);
        type_ = (DeviceType)value.device.type;
        index_ = (DeviceIndex)value.device.index;
    }

    DeviceType type() const {
        return type_;
    }
    DeviceIndex index() const {
        return index_;
    }
    void set_index(DeviceIndex index) {
        index_ = index;
    }
    bool has_index() const {
        return index_ != -1;
    }
    bool is_cpu() const {
        return type_ == kCPU;
    }
    bool is_cuda() const {
        return type_ == kCUDA;
    }
    bool is_meta() const {
        return type_ == kMeta;
    }
    bool is_hip() const {
        return type_ == kHIP;
    }
    bool is_mps() const {
        return type_ == kMPS;
    }
    bool is_xpu() const {
        return type_ == kXPU;
    }
    bool operator==(const Device &other) const {
        return type_ == other.type_ && index_ == other.index_;
    }
    bool operator!=(const Device &other) const {
        return !(*this == other);
    }
    std::string str() const;
};

inline std::string DeviceTypeName(DeviceType type, bool lower_case = false) {
    const char *names[] = {"CPU", "CUDA", 0, 0, 0, 0, "HIP", 0, "XLA", "META", 0, 0, "XPU", "MPS"};
    std::string name = type <= kMPS && names[(int)type] ? names[(int)type] : "OTHER";
    for (char &letter : name)
        letter = (char)(lower_case ? letter - 'A' + 'a' : letter);
    return name;
}

inline std::string Device::str() const {
    return DeviceTypeName(type_, true) + (has_index() ? c10::str(":", (int)index_) : "");
}

template <class S, class = typename S::char_type> S &operator<<(S &out, DeviceType type) {
    out << DeviceTypeName(type, true);
    return out;
}
template <class S, class D, class = typename S::char_type,
          kernlink::only_if<std::is_same_v<D, Device>> = 0>
S &operator<<(S &out, const D &device) {
    out << device.str();
    return out;
}
template <class S, class = typename S::char_type> S &operator<<(S &out, Layout layout) {
    const char *names[] = {"Strided",   "Sparse",    "SparseCsr", "Mkldnn",
                           "SparseCsc", "SparseBsr", "SparseBsc", "Jagged"};
    out << names[(int)layout];
    return out;
}
template <class S, class = typename S::char_type> S &operator<<(S &out, MemoryFormat format) {
    const char *names[] = {"Contiguous", "Preserve", "ChannelsLast", "ChannelsLast3d"};
    out << names[(int)format];
    return out;
}

namespace kernlink {
inline void push(Arguments &to, Device device) {
    to.add(KL_TORCH_DEVICE).device = {(int32_t)device.type(), device.index()};
}
inline void push(Arguments &to, Layout layout) {
    to.add(KL_TORCH_LAYOUT).integer = (int64_t)layout;
}
inline void push(Arguments &to, MemoryFormat format) {
    to.add(KL_TORCH_MEMORY_FORMAT).integer = (int64_t)format;
}
} // namespace kernlink

} // namespace c10

#endif

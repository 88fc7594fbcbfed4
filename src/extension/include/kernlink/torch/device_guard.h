/* Guards that make a device current for a scope. */
// Stands for c10/core/DeviceGuard.h ATen/DeviceGuard.h
#ifndef KL_TORCH_DEVICE_GUARD_H
#define KL_TORCH_DEVICE_GUARD_H

#include "tensor.h"

namespace c10 {
namespace kernlink {

/* Makes a GPU current, and on leaving the one that was. The cpu device has only one. */
class GpuScope {
  protected:
    int original_ = -1;
    bool has_changed_ = false; /* it has made another GPU current */

    void enter(int gpu) {
        if (gpu < 0)
            gpu = is_cpu_device() ? 0 : call<int>("@current_gpu");
        TORCH_CHECK(!is_cpu_device() || !gpu, "CUDA error: invalid device ordinal");
        int previous = is_cpu_device() ? -1 : call<int>("@exchange_gpu", gpu);
        original_ = original_ < 0 ? previous : original_;
        has_changed_ |= previous != gpu;
    }
    void enter(std::optional<Device> device) {
        if (device && device->is_cuda())
            enter(device->index());
    }
    void leave() {
        if (original_ >= 0)
            undo("@restore_gpu", original_);
        original_ = -1;
    }

  public:
    GpuScope() = default;
    GpuScope(const GpuScope &) = delete;
    ~GpuScope() {
        leave();
    }
};

} // namespace kernlink

struct DeviceGuard : kernlink::GpuScope {
    explicit DeviceGuard(Device device) {
        enter(device);
    }
    void reset_device(Device device) {
        enter(device);
    }
};

struct OptionalDeviceGuard : kernlink::GpuScope {
    explicit OptionalDeviceGuard(std::optional<Device> device = {}) {
        enter(device);
    }
    explicit OptionalDeviceGuard(Device device) {
        enter(device);
    }
    void reset_device(Device device) {
        enter(device);
    }
};

} // namespace c10

namespace at {

template <class = void> bool hasCUDA() {
    return kernlink::is_cpu_device() || kernlink::call<int>("@gpu_count");
}

} // namespace at

#endif

/* torch's current GPU and stream, and their guards. The cpu device has one GPU, and does
 * all work at once, so there every stream is the default one. */
// Stands for c10/cuda/CUDAStream.h c10/cuda/CUDAGuard.h c10/cuda/CUDAFunctions.h
#ifndef KL_TORCH_CUDA_STREAM_H
#define KL_TORCH_CUDA_STREAM_H

#include "cuda_error.h"
#include "device_guard.h"

namespace c10::cuda {

template <class = void> DeviceIndex device_count() {
    return kernlink::is_cpu_device() ? 1 : kernlink::call<DeviceIndex>("@gpu_count");
}
template <class = void> DeviceIndex current_device() {
    return kernlink::is_cpu_device() ? 0 : kernlink::call<DeviceIndex>("@current_gpu");
}
template <class = void> void set_device(DeviceIndex gpu) {
    if (!kernlink::is_cpu_device())
        kernlink::call<void>("@exchange_gpu", gpu);
}
template <class = void> cudaError_t SetDevice(DeviceIndex gpu) {
    set_device(gpu);
    return cudaSuccess;
}
template <class = void> cudaError_t MaybeSetDevice(DeviceIndex gpu) {
    return SetDevice(gpu);
}
inline void device_synchronize() {
    C10_CUDA_CHECK(cudaDeviceSynchronize());
}

struct CUDAGuard : kernlink::GpuScope {
    explicit CUDAGuard(DeviceIndex gpu) {
        set_index(gpu);
    }
    explicit CUDAGuard(Device device) {
        set_device(device);
    }
    void set_index(DeviceIndex gpu) {
        enter(gpu);
    }
    void set_device(Device device) {
        TORCH_CHECK(device.is_cuda(),
                    "CUDAGuardImpl initialized with non-CUDA DeviceType: ", device.type());
        enter(device);
    }
    void reset_device(Device device) {
        set_device(device);
    }
    /* Asking CUDA costs much less than asking torch. */
    ~CUDAGuard() {
        int current = -1;
        if (original_ >= 0 && !has_changed_ && !cudaGetDevice(&current) && current == original_)
            original_ = -1;
    }

  protected:
    CUDAGuard() = default;
};

struct OptionalCUDAGuard : CUDAGuard {
    OptionalCUDAGuard() = default;
    explicit OptionalCUDAGuard(std::optional<Device> device) {
        if (device)
            set_device(*device);
    }
    explicit OptionalCUDAGuard(DeviceIndex gpu) {
        set_index(gpu);
    }
    template <class T, kernlink::only_if<std::is_integral_v<T>> = 0>
    explicit OptionalCUDAGuard(std::optional<T> gpu) {
        if (gpu)
            set_index(*gpu);
    }
    void reset() {
        leave();
    }
};

class CUDAStream {
    cudaStream_t stream_;
    DeviceIndex gpu_;

  public:
    CUDAStream(cudaStream_t stream, DeviceIndex gpu) : stream_(stream), gpu_(gpu) {}
    cudaStream_t stream() const {
        return stream_;
    }
    operator cudaStream_t() const {
        return stream_;
    }
    DeviceIndex device_index() const {
        return gpu_;
    }
    Device device() const {
        return {kCUDA, gpu_};
    }
    bool operator==(const CUDAStream &other) const {
        return stream_ == other.stream_ && gpu_ == other.gpu_;
    }
    bool operator!=(const CUDAStream &other) const {
        return !(*this == other);
    }
    template <class = void> void synchronize() const {
        CUDAGuard guard(gpu_);
        C10_CUDA_CHECK(cudaStreamSynchronize(stream_));
    }
    template <class = void> bool query() const {
        CUDAGuard guard(gpu_);
        cudaError_t status = cudaStreamQuery(stream_);
        if (status != cudaErrorNotReady)
            C10_CUDA_CHECK(status);
        return status == cudaSuccess;
    }
    template <class = void> void kernlink_record(const at::Tensor &tensor) const {
        if (!kernlink::is_cpu_device())
            kernlink::call<void>("@record_stream", tensor, (uintptr_t)stream_, gpu_);
    }
};

template <class = void> CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex gpu) {
    return {stream, gpu < 0 ? current_device() : gpu};
}
template <class = void> CUDAStream getDefaultCUDAStream(DeviceIndex gpu = -1) {
    return getStreamFromExternal(nullptr, gpu);
}
inline CUDAStream getCurrentCUDAStream(DeviceIndex gpu = -1) {
    if (kernlink::is_cpu_device())
        return {nullptr, 0};
    int index = gpu;
    if (index < 0)
        C10_CUDA_CHECK(cudaGetDevice(&index));
    return {(cudaStream_t)kernlink::call<uintptr_t>("@current_stream", index), (DeviceIndex)index};
}
template <class = void>
CUDAStream getStreamFromPool(bool isHighPriority = false, DeviceIndex gpu = -1) {
    if (kernlink::is_cpu_device())
        return {nullptr, 0};
    gpu = gpu < 0 ? current_device() : gpu;
    return {(cudaStream_t)kernlink::call<uintptr_t>("@pooled_stream", isHighPriority, gpu), gpu};
}
template <class = void> void setCurrentCUDAStream(CUDAStream stream) {
    if (!kernlink::is_cpu_device())
        kernlink::call<void>("@set_stream", (uintptr_t)stream.stream(), stream.device_index());
}

#if KL_TORCH_MAY_USE(CUDAStreamGuard)
/* Makes a stream and its GPU current. */
class CUDAStreamGuard {
    CUDAGuard gpu_;
    CUDAStream original_;

  public:
    explicit CUDAStreamGuard(CUDAStream stream)
        : gpu_(stream.device_index()), original_(getCurrentCUDAStream(stream.device_index())) {
        setCurrentCUDAStream(stream);
    }
    ~CUDAStreamGuard() {
        if (!kernlink::is_cpu_device())
            kernlink::undo("@set_stream", (uintptr_t)original_.stream(), original_.device_index());
    }
};
#endif

} // namespace c10::cuda

#endif

/* torch's current GPU and stream, their guards, and events. The cpu device has one GPU, and does
 * all work at once, so there every stream is the default one. */
// Stands for c10/cuda/CUDAStream.h c10/cuda/CUDAGuard.h c10/cuda/CUDAFunctions.h
// Stands for ATen/cuda/CUDAEvent.h
#ifndef KL_TORCH_CUDA_STREAM_H
#define KL_TORCH_CUDA_STREAM_H

#include "cuda_error.h"
#include "modes.h"

namespace c10::cuda {

inline DeviceIndex device_count() {
    return kernlink::is_cpu_device() ? 1 : kernlink::call<DeviceIndex>("@gpu_count");
}
inline DeviceIndex current_device() {
    return kernlink::is_cpu_device() ? 0 : kernlink::call<DeviceIndex>("@current_gpu");
}
inline void set_device(DeviceIndex gpu) {
    if (!kernlink::is_cpu_device())
        kernlink::call<void>("@exchange_gpu", gpu);
}
inline cudaError_t SetDevice(DeviceIndex gpu) {
    set_device(gpu);
    return cudaSuccess;
}
inline cudaError_t MaybeSetDevice(DeviceIndex gpu) {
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

  protected:
    CUDAGuard() = default;
};

struct OptionalCUDAGuard : CUDAGuard {
    OptionalCUDAGuard() = default;
    explicit OptionalCUDAGuard(std::optional<Device> device) {
        if (device)
            set_device(*device);
    }
    explicit OptionalCUDAGuard(std::optional<DeviceIndex> gpu) {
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
    void synchronize() const {
        CUDAGuard guard(gpu_);
        C10_CUDA_CHECK(cudaStreamSynchronize(stream_));
    }
    bool query() const {
        CUDAGuard guard(gpu_);
        cudaError_t status = cudaStreamQuery(stream_);
        if (status != cudaErrorNotReady)
            C10_CUDA_CHECK(status);
        return status == cudaSuccess;
    }
    void kernlink_record(const at::Tensor &tensor) const {
        if (!kernlink::is_cpu_device())
            kernlink::call<void>("@record_stream", tensor, (uintptr_t)stream_, gpu_);
    }
};

inline CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex gpu) {
    return {stream, gpu < 0 ? current_device() : gpu};
}
inline CUDAStream getDefaultCUDAStream(DeviceIndex gpu = -1) {
    return getStreamFromExternal(nullptr, gpu);
}
inline CUDAStream getCurrentCUDAStream(DeviceIndex gpu = -1) {
    if (kernlink::is_cpu_device())
        return {nullptr, 0};
    gpu = gpu < 0 ? current_device() : gpu;
    return {(cudaStream_t)kernlink::call<uintptr_t>("@current_stream", gpu), gpu};
}
inline CUDAStream getStreamFromPool(bool isHighPriority = false, DeviceIndex gpu = -1) {
    if (kernlink::is_cpu_device())
        return {nullptr, 0};
    gpu = gpu < 0 ? current_device() : gpu;
    return {(cudaStream_t)kernlink::call<uintptr_t>("@pooled_stream", isHighPriority, gpu), gpu};
}
inline void setCurrentCUDAStream(CUDAStream stream) {
    if (!kernlink::is_cpu_device())
        kernlink::call<void>("@set_stream", (uintptr_t)stream.stream(), stream.device_index());
}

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

} // namespace c10::cuda

namespace at::cuda {

/* It is made at its first record, on that stream's GPU. */
class CUDAEvent {
    cudaEvent_t event_ = nullptr;
    unsigned flags_;

  public:
    CUDAEvent(unsigned flags = cudaEventDisableTiming) : flags_(flags) {}
    CUDAEvent(CUDAEvent &&other) noexcept
        : event_(std::exchange(other.event_, nullptr)), flags_(other.flags_) {}
    ~CUDAEvent() {
        if (event_)
            cudaEventDestroy(event_);
    }
    cudaEvent_t event() const {
        return event_;
    }
    operator cudaEvent_t() const {
        return event_;
    }
    void record(const CUDAStream &stream = getCurrentCUDAStream()) {
        CUDAGuard guard(stream.device_index());
        if (!event_)
            C10_CUDA_CHECK(cudaEventCreateWithFlags(&event_, flags_));
        C10_CUDA_CHECK(cudaEventRecord(event_, stream));
    }
    void block(const CUDAStream &stream) const {
        CUDAGuard guard(stream.device_index());
        if (event_)
            C10_CUDA_CHECK(cudaStreamWaitEvent(stream, event_, 0));
    }
    void synchronize() const {
        if (event_)
            C10_CUDA_CHECK(cudaEventSynchronize(event_));
    }
    float elapsed_time(const CUDAEvent &end) const {
        float milliseconds = 0;
        C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, event_, end.event_));
        return milliseconds;
    }
};

} // namespace at::cuda

#endif

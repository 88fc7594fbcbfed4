/* at::cuda::CUDAEvent. */
// Stands for ATen/cuda/CUDAEvent.h
#ifndef KL_TORCH_CUDA_EVENT_H
#define KL_TORCH_CUDA_EVENT_H

#include "cuda_stream.h"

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

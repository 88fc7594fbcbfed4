/* torch's caching allocator, by way of tensors of bytes. */
// Stands for c10/cuda/CUDACachingAllocator.h
#ifndef KL_TORCH_CUDA_ALLOCATOR_H
#define KL_TORCH_CUDA_ALLOCATOR_H

#include "cuda_stream.h"

namespace c10 {

class DataPtr {
    at::Tensor bytes_;

  public:
    DataPtr() = default;
    explicit DataPtr(at::Tensor bytes) : bytes_(std::move(bytes)) {}
    void *get() const {
        return bytes_.defined() ? bytes_.data_ptr() : nullptr;
    }
    void *mutable_get() {
        return get();
    }
    void clear() {
        bytes_.reset();
    }
};

namespace cuda::CUDACachingAllocator {

struct CUDAAllocator {
    template <class R = at::Tensor> DataPtr allocate(size_t size) const {
        return DataPtr(kernlink::call<R>("empty", size, TensorOptions(kCUDA).dtype(kByte)));
    }
};

inline CUDAAllocator *get() {
    static CUDAAllocator allocator;
    return &allocator;
}

inline void *raw_alloc(size_t size) {
    return (void *)kernlink::call<uintptr_t>("@keep_memory", size, Device(kCUDA));
}
inline void raw_delete(void *memory) {
    kernlink::call<void>("@free_memory", (uintptr_t)memory);
}
inline void emptyCache() {
    kernlink::call<void>("@empty_cache");
}

} // namespace cuda::CUDACachingAllocator
} // namespace c10

namespace at::cuda {
inline auto *getCUDADeviceAllocator() {
    return CUDACachingAllocator::get();
}
} // namespace at::cuda

#endif

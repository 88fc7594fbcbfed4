// TensorInfo, which passes a strided tensor of any rank to a kernel, and the test for whether
// 32 bits can index a tensor.
//
// Stands for ATen/cuda/detail/TensorInfo.cuh ATen/cuda/detail/IndexUtils.cuh
// Stands for ATen/native/CanUse32BitIndexMath.h
#pragma once

#include "tensor.h"

#define MAX_TENSORINFO_DIMS 25

namespace at::native {

inline bool canUse32BitIndexMath(const Tensor &tensor, int64_t limit = INT32_MAX) {
    int64_t count = tensor.numel(), last_offset = 0;
    for (int64_t dim = 0; count && dim < tensor.dim(); dim++)
        last_offset += (tensor.size(dim) - 1) * tensor.stride(dim);
    return count < limit && last_offset < limit;
}

} // namespace at::native

namespace at::cuda::detail {

using at::native::canUse32BitIndexMath;

template <class T, class Index> struct TensorInfo {
    T *data = nullptr;
    Index sizes[MAX_TENSORINFO_DIMS], strides[MAX_TENSORINFO_DIMS];
    int dims = 0;

    TensorInfo() = default;
    template <class Source>
    TensorInfo(T *first, int rank, const Source *from_sizes, const Source *from_strides)
        : data(first), dims(rank) {
        TORCH_CHECK(rank < MAX_TENSORINFO_DIMS, "a TensorInfo holds at most ",
                    MAX_TENSORINFO_DIMS - 1, " dimensions, but the tensor has ", rank);
        for (int dim = 0; dim < rank; dim++) {
            sizes[dim] = static_cast<Index>(from_sizes[dim]);
            strides[dim] = static_cast<Index>(from_strides[dim]);
        }
    }

    void reduceDim(int dim) {
        TORCH_CHECK(0 <= dim && dim < dims, "expected dim between 0 and dims - 1");
        sizes[dim] = 1;
    }
    C10_HOST_DEVICE bool isContiguous() const {
        return dims == 1 && strides[0] == 1;
    }
};

// Finds the element that is `index`th in row-major order. A `Dims` of -1 means info.dims.
template <class T, class Index, int Dims> struct IndexToOffset {
    C10_HOST_DEVICE static Index get(Index index, const TensorInfo<T, Index> &info) {
        Index offset = 0;
        for (int dim = (Dims == -1 ? info.dims : Dims) - 1; dim > 0; dim--) {
            offset += index % info.sizes[dim] * info.strides[dim];
            index /= info.sizes[dim];
        }
        return offset + index * info.strides[0];
    }
};

template <class T, class Index> TensorInfo<T, Index> getTensorInfo(const Tensor &tensor) {
    return {tensor.data_ptr<std::remove_const_t<T>>(), static_cast<int>(tensor.dim()),
            tensor.sizes().data(), tensor.strides().data()};
}

} // namespace at::cuda::detail

// Accessors, which index a tensor's memory as a[i][j]. A TensorAccessor points at sizes and strides
// that live elsewhere. A packed one holds its own, so that it can be passed to a kernel.
//
// Stands for ATen/core/TensorAccessor.h ATen/TensorAccessor.h
#pragma once

#include "array_ref.h"
#include "error.h"
#include "macros.h"

namespace at {

template <class T> struct DefaultPtrTraits { using PtrType = T *; };

template <class T> struct RestrictPtrTraits { using PtrType = T *__restrict__; };

// The members that both kinds share. Indexing gives an element where N is 1, and otherwise an
// accessor with one dimension fewer.
#define KL_TORCH_ACCESSOR_MEMBERS                                                                  \
    using PtrType = typename PtrTraits<T>::PtrType;                                                \
    using Row = TensorAccessor<T, N - 1, PtrTraits, index_t>;                                      \
    C10_HOST_DEVICE index_t size(index_t dim) const {                                              \
        return sizes_[dim];                                                                        \
    }                                                                                              \
    C10_HOST_DEVICE index_t stride(index_t dim) const {                                            \
        return strides_[dim];                                                                      \
    }                                                                                              \
    C10_HOST_DEVICE T *data() const {                                                              \
        return data_;                                                                              \
    }                                                                                              \
    KL_TORCH_ACCESSOR_INDEX()                                                                      \
    KL_TORCH_ACCESSOR_INDEX(const)

#define KL_TORCH_ACCESSOR_INDEX(qualifier)                                                         \
    C10_HOST_DEVICE std::conditional_t<N == 1, qualifier T &, qualifier Row> operator[](index_t i) \
        qualifier {                                                                                \
        if constexpr (N == 1)                                                                      \
            return data_[strides_[0] * i];                                                         \
        else                                                                                       \
            return Row(data_ + strides_[0] * i, sizes_ + 1, strides_ + 1);                         \
    }

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits,
          class index_t = int64_t>
class TensorAccessor {
  public:
    KL_TORCH_ACCESSOR_MEMBERS

    C10_HOST_DEVICE TensorAccessor(PtrType data, const index_t *sizes, const index_t *strides)
        : data_(data), sizes_(sizes), strides_(strides) {}

    c10::IntArrayRef sizes() const {
        return c10::ArrayRef<index_t>(sizes_, N);
    }
    c10::IntArrayRef strides() const {
        return c10::ArrayRef<index_t>(strides_, N);
    }

  protected:
    PtrType data_;
    const index_t *sizes_, *strides_;
};

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits,
          class index_t = int64_t>
class GenericPackedTensorAccessor {
  public:
    KL_TORCH_ACCESSOR_MEMBERS

    GenericPackedTensorAccessor(PtrType data, const index_t *sizes, const index_t *strides)
        : data_(data) {
        set_shape(sizes, strides);
    }
    template <class Index, class = std::enable_if_t<std::is_same_v<Index, int64_t>>>
    GenericPackedTensorAccessor(PtrType data, const Index *sizes, const Index *strides)
        : data_(data) {
        set_shape(sizes, strides);
    }

    GenericPackedTensorAccessor transpose(index_t a, index_t b) const {
        for (index_t dim : {a, b})
            TORCH_CHECK_INDEX(static_cast<size_t>(dim) < N, "Index ", dim,
                              " is not within bounds of a tensor of dimension ", N);
        GenericPackedTensorAccessor result = *this;
        std::swap(result.sizes_[a], result.sizes_[b]);
        std::swap(result.strides_[a], result.strides_[b]);
        return result;
    }

  protected:
    PtrType data_;
    index_t sizes_[N], strides_[N];

  private:
    template <class Index> void set_shape(const Index *sizes, const Index *strides) {
        for (size_t dim = 0; dim < N; dim++) {
            sizes_[dim] = static_cast<index_t>(sizes[dim]);
            strides_[dim] = static_cast<index_t>(strides[dim]);
        }
    }
};

#undef KL_TORCH_ACCESSOR_MEMBERS
#undef KL_TORCH_ACCESSOR_INDEX

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits,
          class index_t = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, PtrTraits, index_t>;

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, PtrTraits, int32_t>;

template <class T, size_t N, template <class> class PtrTraits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, PtrTraits, int64_t>;

} // namespace at

// Uses the element types, dispatch macros and device utilities, for test_types.py.
#include <ATen/AccumulateType.h>
#include <ATen/Dispatch_v2.h>
#include <ATen/cuda/CUDAApplyUtils.cuh>
#include <ATen/cuda/DeviceUtils.cuh>
#include <ATen/cuda/NumericLimits.cuh>
#include <ATen/cuda/detail/KernelUtils.h>
#include <ATen/native/cuda/KernelUtils.cuh>
#include <c10/cuda/CUDAMathCompat.h>
#include <c10/util/TypeCast.h>
#include <torch/extension.h>

using at::Tensor, at::Half, at::BFloat16;
using namespace at::cuda::detail;

// The type of a result decides where a kernel rounds.
template <class A, class B> constexpr bool same = std::is_same_v<A, B>;
static_assert(same<decltype(Half() * 1.0f), float> && same<decltype(1.0 / BFloat16()), double>);
static_assert(same<decltype(Half() * 2), Half> && same<decltype(1L - BFloat16()), BFloat16>);
static_assert(same<decltype(std::exp(Half())), float>);
static_assert(same<at::acc_type<Half, true>, float> && same<at::acc_type<float, false>, double>);
static_assert(same<at::acc_type<int8_t, true>, int64_t> && same<at::opmath_type<int8_t>, int8_t>);
static_assert(std::numeric_limits<Half>::lowest().x == 0xfbff);

template <class To, class From> __global__ void cast_kernel(To *to, const From *from, int count) {
    CUDA_KERNEL_LOOP(i, count) {
        to[i] = c10::convert<To>(from[i]);
    }
}

template <class To, class From> void cast_as(Tensor to, Tensor from, bool on_host) {
    To *out = to.data_ptr<To>();
    const From *in = from.data_ptr<From>();
    if (on_host) {
        for (auto i : c10::irange(to.numel()))
            out[i] = c10::convert<To>(in[i]);
    } else {
        cast_kernel<<<4, 64>>>(out, in, to.numel());
    }
}

// One of the two tensors is float32.
void cast(Tensor to, Tensor from, bool on_host) {
    bool widens = to.dtype() == at::kFloat;
    AT_DISPATCH_V2((widens ? from : to).scalar_type(), "cast", AT_WRAP([&] {
                       if (widens)
                           cast_as<float, scalar_t>(to, from, on_host);
                       else
                           cast_as<scalar_t, float>(to, from, on_host);
                   }),
                   at::kHalf, at::kBFloat16, AT_EXPAND(AT_FLOAT8_TYPES));
}

template <class T> __global__ void reduce_kernel(T *out, TensorInfo<T, int> in) {
    T value = in.data[IndexToOffset<T, int, -1>::get(blockIdx.x * 32 + threadIdx.x, in)];
    atomicAdd(out, value);
    at::native::fastAtomicAdd(out, 1, 6, value, true);
    gpuAtomicMax(out + 2, value);
    gpuAtomicMin(out + 3, value);
    gpuAtomicMul(out + 4, threadIdx.x ? 1 : 2);
    at::acc_type<T, true> sum = value;
    for (int lanes = C10_WARP_SIZE / 2; lanes; lanes /= 2)
        sum += WARP_SHFL_DOWN(sum, lanes);
    if (threadIdx.x == 0)
        gpuAtomicAdd(out + 5, static_cast<T>(sum));
}

void reduce(Tensor out, Tensor in) {
    AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, in.scalar_type(), "reduce", [&] {
        reduce_kernel<<<GET_BLOCKS(in.numel(), 32), 32>>>(out.data_ptr<scalar_t>(),
                                                          getTensorInfo<scalar_t, int>(in));
    });
}

template <class T>
__global__ void ratio_kernel(at::PackedTensorAccessor32<T, 2, at::RestrictPtrTraits> z) {
    CUDA_KERNEL_ASSERT(z.size(1) == 2);
    auto row = z[threadIdx.x];
    row[0] = (2 * row[0] - 1) / row[1];
}

void ratio(Tensor z) {
    AT_DISPATCH_COMPLEX_TYPES(z.scalar_type(), "ratio", [&] {
        ratio_kernel<<<1, z.size(0)>>>(z.packed_accessor32<scalar_t, 2, at::RestrictPtrTraits>());
    });
}

template <class T> __global__ void sign_kernel(char *out, const T *in) {
    out[threadIdx.x] = in[threadIdx.x] > 0 ? 1 : -1;
}

// Old spellings, and plain char for int8. Under torch the first does not compile and the second
// does not link.
int64_t sign(Tensor out, Tensor in) {
    return AT_DISPATCH_FLOATING_TYPES(in.type(), "sign", ([&] {
                                          sign_kernel<<<1, in.numel()>>>(out.data<char>(),
                                                                         in.data<scalar_t>());
                                          return sizeof(scalar_t);
                                      }));
}

#if defined(KL_TORCH_FULL) && KL_TORCH_FULL > 1
__global__ void full_tier(c10::complex<float> *z, Half *a, BFloat16 *b) {
    *z = std::exp(*z) * std::abs(*z);
    *a = __hadd(__ldg(a), __float2half(1));
    *b = __hneg(static_cast<__nv_bfloat16>(*b));
}
#endif

// This header comes last because it changes what std::exp returns.
#include <c10/util/BFloat16-math.h>
static_assert(same<decltype(std::exp(Half())), Half>);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("cast", &cast);
    m.def("reduce", &reduce);
    m.def("ratio", &ratio);
    m.def("sign", &sign);
}

// An extension with kernels, for test_cuda.py. torch's own builder builds it too, but for the parts
// under KL_TORCH_FORMAT.
#include <ATen/cuda/CUDABlas.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

using torch::Tensor;

template <class T> __global__ void add_one_kernel(const T *x, T *y, int64_t n) {
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = x[i] + T(1);
}

static Tensor add_one(const Tensor &x) {
    TORCH_CHECK(x.is_cuda() && x.is_contiguous(), "x must be a contiguous CUDA tensor");
    const at::cuda::OptionalCUDAGuard guard(device_of(x));
    Tensor y = torch::empty(x.sizes(), x.options());
    AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND2(
        at::kHalf, at::kBFloat16, x.scalar_type(), "add_one", [&] {
            add_one_kernel<<<(x.numel() + 63) / 64, 64, 0, at::cuda::getCurrentCUDAStream()>>>(
                x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
        });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return y;
}

template <class T>
__global__ void transpose_kernel(torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> x,
                                 torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> y) {
    y[threadIdx.x][blockIdx.x] = x[blockIdx.x][threadIdx.x];
}

static Tensor transposed(Tensor x) {
    Tensor y = torch::zeros({x.size(1), x.size(0)}, torch::dtype(x.dtype()).device(torch::kCUDA));
    AT_DISPATCH_FLOATING_TYPES(
        x.scalar_type(), "transposed", ([&] {
            transpose_kernel<scalar_t><<<x.size(0), x.size(1)>>>(
                x.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(),
                y.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>());
        }));
    return y;
}

// Adds one in another stream, through memory of the caching allocator.
static Tensor add_one_aside(Tensor x) {
    at::cuda::CUDAStream caller = at::cuda::getCurrentCUDAStream();
    at::cuda::CUDAStream other = at::cuda::getStreamFromPool();
    at::cuda::CUDAEvent ready, done;
    Tensor y = torch::empty_like(x);
    ready.record(caller);
    {
        at::cuda::CUDAStreamGuard guard(other);
        TORCH_CHECK(at::cuda::getCurrentCUDAStream() == other);
        ready.block(other);
        c10::DataPtr scratch = c10::cuda::CUDACachingAllocator::get()->allocate(x.nbytes());
        add_one_kernel<<<1, x.numel(), 0, other>>>(x.data_ptr<float>(), (float *)scratch.get(),
                                                   x.numel());
        y.copy_(torch::from_blob(scratch.get(), x.sizes(), x.options()));
        done.record(other);
    }
    done.block(caller);
    return y;
}

static std::vector<bool> places(Tensor x) {
    Tensor host = x.cpu();
    host.zero_();
    return {x.is_cuda(),
            x.device().type() == at::kCUDA && x.get_device() == 0 && !x.is_cpu(),
            (x + 1).is_cuda() && std::get<0>(x.sort()).is_cuda() && x.new_zeros({1}).is_cuda(),
            host.is_cpu() && (host + 1).is_cpu() && torch::ones({1}).is_cpu(),
            host.to(x.device()).is_cuda(),
            x.any().item<bool>(),
            at::cuda::getCurrentDeviceProperties()->warpSize == 32};
}

#ifdef KL_TORCH_FORMAT
// c = 2 a b + 3 c, for row-major matrices, where b is stored transposed.
static void multiply(Tensor a, Tensor b, Tensor c) {
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(a.scalar_type(), "multiply", [&] {
        at::cuda::blas::gemm<scalar_t>('t', 'n', c.size(1), c.size(0), a.size(1), 2,
                                       b.data_ptr<scalar_t>(), b.stride(0), a.data_ptr<scalar_t>(),
                                       a.stride(0), 3, c.data_ptr<scalar_t>(), c.stride(0));
    });
}
#endif

#if !defined(__KERNLINK_CPU__)
static void scale_with_cublas(Tensor x, float factor) {
    TORCH_CUDABLAS_CHECK(cublasSscal(at::cuda::getCurrentCUDABlasHandle(), x.numel(), &factor,
                                     x.data_ptr<float>(), 1));
}
#endif

__global__ void trap_kernel() {
    __trap();
}

TORCH_LIBRARY(cuda_sample, m) {
    m.def("add_one(Tensor x) -> Tensor");
}
TORCH_LIBRARY_IMPL(cuda_sample, CPU, m) {
    m.impl("add_one", [](const Tensor &x) { return x - 1; });
}
TORCH_LIBRARY_IMPL(cuda_sample, CUDA, m) {
    m.impl("add_one", add_one);
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("add_one", add_one);
    m.def("transposed", transposed);
    m.def("add_one_aside", add_one_aside);
    m.def("places", places);
    m.def("trap", [] { trap_kernel<<<1, 1>>>(); });
#if !defined(__KERNLINK_CPU__)
    m.def("scale_with_cublas", scale_with_cublas);
#endif
#ifdef KL_TORCH_FORMAT
    m.def("multiply", multiply);
    m.def("old_spellings", [](Tensor x) {
        TORCH_CHECK(x.type().is_cuda());
        Tensor y = at::zeros(x.sizes(), x.type());
        AT_DISPATCH_ALL_TYPES(x.type(), "old_spellings", ([&] {
                                  add_one_kernel<<<1, x.numel()>>>(x.data<char>(),
                                                                   y.data_ptr<char>(), x.numel());
                              }));
        return y;
    });
#endif
}

// The macros that torch's headers define for every source: qualifiers, launch bounds, assertions in
// kernels, and the version of the interface that these headers imitate.
//
// Stands for c10/macros/Macros.h c10/macros/Export.h torch/version.h
#pragma once

#include <cassert>
#include <cstdint>

#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 11
#define TORCH_VERSION_PATCH 0
#define TORCH_VERSION "2.11.0"
#define TORCH_ABI_VERSION (2ULL << 56 | 11ULL << 48)
#define AT_PARALLEL_OPENMP 1
#define AT_PARALLEL_NATIVE 0

#define C10_CONCATENATE_IMPL(a, b) a##b
#define C10_CONCATENATE(a, b) C10_CONCATENATE_IMPL(a, b)
#define C10_STRINGIZE_IMPL(text) #text
#define C10_STRINGIZE(text) C10_STRINGIZE_IMPL(text)
#define C10_MACRO_EXPAND(text) text
#define C10_UID __COUNTER__
#define C10_ANONYMOUS_VARIABLE(prefix) C10_CONCATENATE(prefix, C10_UID)

#define C10_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), true))
#define C10_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), false))
#define C10_RESTRICT __restrict
#define C10_UNUSED [[maybe_unused]]
#define C10_NODISCARD [[nodiscard]]
#define C10_DEPRECATED [[deprecated]]
#define C10_DEPRECATED_MESSAGE(message) [[deprecated(message)]]
#define C10_USED __attribute__((__used__))
#define C10_NOINLINE __attribute__((noinline))
#define C10_ALWAYS_INLINE_ATTRIBUTE __attribute__((__always_inline__))
#define C10_ALWAYS_INLINE C10_ALWAYS_INLINE_ATTRIBUTE inline
#define C10_DISABLE_COPY_AND_ASSIGN(Class)                                                         \
    Class(const Class &) = delete;                                                                 \
    Class &operator=(const Class &) = delete

#define C10_EXPORT __attribute__((__visibility__("default")))
#define C10_HIDDEN __attribute__((__visibility__("hidden")))
#define C10_IMPORT C10_EXPORT
#define C10_API C10_EXPORT
#define C10_CUDA_API C10_EXPORT
#define TORCH_API C10_EXPORT
#define TORCH_CUDA_CPP_API C10_EXPORT
#define TORCH_CUDA_CU_API C10_EXPORT

#define KL_TORCH_PRAGMA(text) _Pragma(#text)
#define C10_DIAGNOSTIC_POP() _Pragma("GCC diagnostic pop")
#ifdef __clang__
#define KL_TORCH_UNKNOWN_WARNINGS _Pragma("GCC diagnostic ignored \"-Wunknown-warning-option\"")
#else
#define KL_TORCH_UNKNOWN_WARNINGS _Pragma("GCC diagnostic ignored \"-Wpragmas\"")
#endif
#define C10_DIAGNOSTIC_PUSH_AND_IGNORED_IF_DEFINED(warning)                                        \
    _Pragma("GCC diagnostic push") KL_TORCH_UNKNOWN_WARNINGS KL_TORCH_PRAGMA(                      \
        GCC diagnostic ignored warning)

#define C10_WARP_SIZE 32
#define C10_HIP_HOST_DEVICE

#ifdef __CUDACC__
#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__

constexpr uint32_t CUDA_MAX_THREADS_PER_BLOCK = 1024;
constexpr uint32_t CUDA_THREADS_PER_BLOCK_FALLBACK = 256;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 750
constexpr uint32_t CUDA_MAX_THREADS_PER_SM = 1024;
#elif defined(__CUDA_ARCH__) &&                                                                    \
    ((__CUDA_ARCH__ >= 860 && __CUDA_ARCH__ < 900) || __CUDA_ARCH__ >= 1100)
constexpr uint32_t CUDA_MAX_THREADS_PER_SM = 1536;
#else
constexpr uint32_t CUDA_MAX_THREADS_PER_SM = 2048;
#endif

// Launch bounds that the GPU cannot meet are lowered.
#define C10_MAX_THREADS_PER_BLOCK(threads)                                                         \
    ((threads) > CUDA_MAX_THREADS_PER_BLOCK ? CUDA_THREADS_PER_BLOCK_FALLBACK : (threads))
#define C10_MIN_BLOCKS_PER_SM(threads, blocks)                                                     \
    ((threads) * (blocks) > CUDA_MAX_THREADS_PER_SM                                                \
         ? (CUDA_MAX_THREADS_PER_SM - 1) / (threads) + 1                                           \
         : (blocks))
#define C10_LAUNCH_BOUNDS_0 __launch_bounds__(256, 4)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads))
#define C10_LAUNCH_BOUNDS_2(threads, blocks)                                                       \
    __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads), C10_MIN_BLOCKS_PER_SM(threads, blocks))
#else
#define C10_HOST
#define C10_DEVICE
#define C10_HOST_DEVICE
#endif

// The architecture that inline PTX may assume. It is 0 on the host and on the cpu device.
#if defined(__CUDA_ARCH__) && !defined(__KERNLINK_CPU__)
#define KL_TORCH_PTX __CUDA_ARCH__
#else
#define KL_TORCH_PTX 0
#endif

// These assertions stay on under NDEBUG, where <cassert> does not declare the function they call.
#if defined(NDEBUG) && !defined(__KERNLINK_CPU__)
extern "C"
#ifdef __CUDA_ARCH__
    __host__ __device__
#endif
    void
    __assert_fail(const char *, const char *, unsigned, const char *) noexcept
    __attribute__((__noreturn__));
#endif
#define CUDA_KERNEL_ASSERT_MSG(condition, message)                                                 \
    if (C10_UNLIKELY(!(condition))) {                                                              \
        __assert_fail(message, __FILE__, __LINE__, __func__);                                      \
    }
#define CUDA_KERNEL_ASSERT(condition) CUDA_KERNEL_ASSERT_MSG(condition, #condition)

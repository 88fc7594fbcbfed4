/* All of ATen and of torch's C++ interface that is here, but for CUDA and for Python's bindings. */
// Stands for ATen/ATen.h ATen/Tensor.h ATen/core/Tensor.h ATen/core/TensorBase.h ATen/Functions.h
// Stands for ATen/Operators.h ATen/NativeFunctions.h ATen/TensorOperators.h ATen/TensorIndexing.h
// Stands for ATen/Context.h ATen/Utils.h ATen/TensorUtils.h ATen/Parallel.h ATen/ExpandUtils.h
// Stands for ATen/autocast_mode.h ATen/core/ivalue.h ATen/core/dispatch/Dispatcher.h
// Stands for ATen/core/op_registration/op_registration.h ATen/core/TensorBody.h
// Stands for torch/all.h torch/types.h torch/library.h torch/script.h torch/autograd.h torch/cuda.h
// Stands for torch/utils.h torch/serialize/tensor.h torch/csrc/autograd/custom_function.h
// Stands for torch/csrc/autograd/variable.h torch/csrc/autograd/function.h torch/nn/functional.h
#ifndef KL_TORCH_ATEN_H
#define KL_TORCH_ATEN_H

#include "accumulate.h"
#include "convert.h"
#include "device_guard.h"
#include "dispatch.h"
#include "factories.h"
#include "functional.h"
#include "irange.h"

#if KL_TORCH_MAY_USE(NoGradGuard) || KL_TORCH_MAY_USE(AutoGradMode) ||                             \
    KL_TORCH_MAY_USE(GradMode) || KL_TORCH_MAY_USE(InferenceMode) ||                               \
    KL_TORCH_MAY_USE(globalContext) || KL_TORCH_MAY_USE(autograd)
#include "modes.h"
#endif
#if KL_TORCH_MAY_INDEX
#include "indexing.h"
#endif
#if KL_TORCH_MAY_USE(tensor)
#include "from_values.h"
#endif
#if KL_TORCH_MAY_USE(from_blob)
#include "from_blob.h"
#endif
#if KL_TORCH_MAY_USE(autograd)
#include "autograd.h"
#endif
#if KL_TORCH_MAY_USE(TORCH_LIBRARY) || KL_TORCH_MAY_USE(TORCH_LIBRARY_IMPL) ||                     \
    KL_TORCH_MAY_USE(TORCH_LIBRARY_FRAGMENT) || KL_TORCH_MAY_USE(RegisterOperators)
#include "library.h"
#endif
#if KL_TORCH_MAY_USE(parallel_for)
#include "parallel.h"
#endif
#if KL_TORCH_MAY_USE(TensorArg)
#include "tensor_checks.h"
#endif

namespace at::cuda {
template <class = void> bool is_available() {
    return hasCUDA();
}
} // namespace at::cuda

namespace at {
template <class = void> void manual_seed(uint64_t seed) {
    kernlink::call<void>("@manual_seed", seed);
}
} // namespace at

namespace torch::cuda {

using namespace at::cuda;

template <class = void> void synchronize(int64_t gpu = -1) {
    if (!kernlink::is_cpu_device())
        kernlink::call<void>("@synchronize", gpu);
}

} // namespace torch::cuda

#endif

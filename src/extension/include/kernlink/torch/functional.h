/* The few functions of torch::nn::functional that extensions use, and their options. Only
 * KL_TORCH_FULL has them, since they rest on rare operations. */
#if defined(KL_TORCH_FULL) && !defined(KL_TORCH_FUNCTIONAL_H)
#define KL_TORCH_FUNCTIONAL_H

#include "operations.h"

namespace c10::kernlink {

struct PadMode {
    const char *name;
};

struct Interpolation {
    const char *bindings[3]; /* for 1, 2 and 3 dimensions of space */
    bool has_corners;
};

} // namespace c10::kernlink

namespace torch {

constexpr kernlink::PadMode kConstant{"constant"}, kReflect{"reflect"}, kReplicate{"replicate"},
    kCircular{"circular"};
constexpr kernlink::Interpolation kNearest{
    {"upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"}, false};
constexpr kernlink::Interpolation kLinear{{"upsample_linear1d", nullptr, nullptr}, true},
    kBilinear{{nullptr, "upsample_bilinear2d", nullptr}, true},
    kBicubic{{nullptr, "upsample_bicubic2d", nullptr}, true},
    kTrilinear{{nullptr, nullptr, "upsample_trilinear3d"}, true};

} // namespace torch

namespace torch::nn::functional {

/* A member of a struct of options, with its getter and its setter. */
#define KL_TORCH_OPTION(Type, name, initial)                                                       \
    Type name##_ = initial;                                                                        \
    const Type &name() const {                                                                     \
        return name##_;                                                                            \
    }                                                                                              \
    auto &name(Type given) {                                                                       \
        name##_ = std::move(given);                                                                \
        return *this;                                                                              \
    }

struct PadFuncOptions {
    PadFuncOptions(std::vector<int64_t> widths) : pad_(std::move(widths)) {}
    KL_TORCH_OPTION(std::vector<int64_t>, pad, {})
    KL_TORCH_OPTION(kernlink::PadMode, mode, kConstant)
    KL_TORCH_OPTION(double, value, 0)
};

template <class R = Tensor> R pad(const Tensor &x, const PadFuncOptions &options) {
    return at::pad<R>(x, options.pad(), options.mode().name,
                      options.value() != 0 ? optional<double>(options.value()) : nullopt);
}

struct InterpolateFuncOptions {
    KL_TORCH_OPTION(optional<std::vector<int64_t>>, size, nullopt)
    KL_TORCH_OPTION(optional<std::vector<double>>, scale_factor, nullopt)
    KL_TORCH_OPTION(kernlink::Interpolation, mode, kNearest)
    KL_TORCH_OPTION(optional<bool>, align_corners, nullopt)
};

template <class R = Tensor> R interpolate(const Tensor &x, const InterpolateFuncOptions &options) {
    const char *binding = x.dim() >= 3 && x.dim() <= 5 ? options.mode().bindings[x.dim() - 3] : 0;
    TORCH_CHECK(binding, "this mode of interpolate cannot take a tensor of ", x.dim(),
                " dimensions");
    if (options.mode().has_corners)
        return kernlink::call<R>(binding, x, options.size(),
                                 options.align_corners().value_or(false), options.scale_factor());
    TORCH_CHECK(!options.align_corners(), "interpolate cannot take align_corners with kNearest");
    return kernlink::call<R>(binding, x, options.size(), options.scale_factor());
}

struct NormalizeFuncOptions {
    KL_TORCH_OPTION(double, p, 2)
    KL_TORCH_OPTION(int64_t, dim, 1)
    KL_TORCH_OPTION(double, eps, 1e-12)
};

template <class R = Tensor> R normalize(const Tensor &x, NormalizeFuncOptions options = {}) {
    return x / x.norm<R>(options.p(), options.dim(), true).clamp_min(options.eps()).expand_as(x);
}

#define KL_TORCH_EACH(name, Options)                                                               \
    struct Options {                                                                               \
        Options(int64_t along) : dim_(along) {}                                                    \
        KL_TORCH_OPTION(int64_t, dim, 0)                                                           \
        KL_TORCH_OPTION(optional<ScalarType>, dtype, nullopt)                                      \
    };                                                                                             \
    template <class R = Tensor> R name(const Tensor &x, const Options &options) {                  \
        return x.name<R>(options.dim(), options.dtype());                                          \
    }
KL_TORCH_EACH(softmax, SoftmaxFuncOptions)
KL_TORCH_EACH(log_softmax, LogSoftmaxFuncOptions)
#undef KL_TORCH_EACH

template <class R = Tensor>
R linear(const Tensor &x, const Tensor &weight, const Tensor &bias = {}) {
    if (x.dim() == 2 && bias.defined())
        return bias.addmm<R>(x, weight.t<R>());
    R product = x.matmul<R>(weight.t<R>());
    return bias.defined() ? product += bias : product;
}

/* Without options, these are ATen's. */
using at::mish;
using at::one_hot;
using at::relu;
using at::silu;
KL_TORCH_FORWARD(Tensor, gelu, "gelu", (const Tensor &x), (x))

} // namespace torch::nn::functional

#endif

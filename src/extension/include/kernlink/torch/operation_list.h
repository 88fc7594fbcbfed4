/* ATen's operations that take a tensor first, with the parameters and defaults of torch's C++.
 * methods.h includes this list to make the methods, and operations.h to make the functions.
 *
 * An entry gives the parameters, of which the first is a tensor and has only its name, and then the
 * arguments of the Python binding. The includer defines the five forms that an entry can have:
 *
 *     KL_TORCH_METHOD      x.add(y)        KL_TORCH_METHOD_      x.add_(y)
 *     KL_TORCH_FUNCTION    at::relu(x)     KL_TORCH_FUNCTION_    at::relu_(x)
 *     KL_TORCH_OUT         at::add_out(out, x, y)
 *
 * Overloads compete, so give an operation every one of torch's to which the same arguments could
 * convert. Without its overload for an int, x.std(0) would mean x.std(false). */

// clang-format off
#define KL_TORCH_KEY(name) kernlink::named(#name, name)

/* Entries whose binding has the same name. Each of these adds a form to the one before it. */
#define KL_TORCH_FREE(R, name, ...) KL_TORCH_FUNCTION(R, name, #name, __VA_ARGS__)
#define KL_TORCH_BOTH(R, name, ...)                                                                \
    KL_TORCH_FREE(R, name, __VA_ARGS__) KL_TORCH_METHOD(R, name, #name, __VA_ARGS__)
#define KL_TORCH_WITH_OUT(name, ...)                                                               \
    KL_TORCH_BOTH(Tensor, name, __VA_ARGS__) KL_TORCH_OUT(name##_out, #name, __VA_ARGS__)
#define KL_TORCH_ALL(name, ...)                                                                    \
    KL_TORCH_WITH_OUT(name, __VA_ARGS__) KL_TORCH_CHANGE(name##_, __VA_ARGS__)

/* Entries that are only methods. */
#define KL_TORCH_MEMBER(name, ...) KL_TORCH_METHOD(Tensor, name, "." #name, __VA_ARGS__)
#define KL_TORCH_CHANGE(name, ...) KL_TORCH_METHOD_(name, "." #name, __VA_ARGS__)

/* A function and a method, and the method's in-place form. */
#define KL_TORCH_WITH_CHANGE(name, ...)                                                            \
    KL_TORCH_BOTH(Tensor, name, __VA_ARGS__) KL_TORCH_CHANGE(name##_, __VA_ARGS__)

/* Pointwise, on one tensor. */
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x), (x)) KL_TORCH_FUNCTION_(name##_, "." #name "_", (x), (x))
KL_TORCH_EACH(abs) KL_TORCH_EACH(neg) KL_TORCH_EACH(sign) KL_TORCH_EACH(reciprocal)
KL_TORCH_EACH(ceil) KL_TORCH_EACH(floor) KL_TORCH_EACH(round) KL_TORCH_EACH(trunc)
KL_TORCH_EACH(exp) KL_TORCH_EACH(log) KL_TORCH_EACH(sigmoid) KL_TORCH_EACH(tanh) KL_TORCH_EACH(sqrt)
KL_TORCH_EACH(rsqrt) KL_TORCH_EACH(square) KL_TORCH_EACH(sin) KL_TORCH_EACH(cos)
#undef KL_TORCH_EACH
KL_TORCH_WITH_CHANGE(relu, (x), (x))
#define KL_TORCH_EACH(name) KL_TORCH_BOTH(Tensor, name, (x), (x))
KL_TORCH_EACH(isnan) KL_TORCH_EACH(isinf) KL_TORCH_EACH(isfinite)
#undef KL_TORCH_EACH
KL_TORCH_WITH_CHANGE(round, (x, int64_t decimals), (x, KL_TORCH_KEY(decimals)))

/* Pointwise, on a tensor and either a tensor or a number. */
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, const Tensor &y, const Scalar &alpha = 1), (x, y, KL_TORCH_KEY(alpha))) \
    KL_TORCH_WITH_CHANGE(name, (x, const Scalar &y, const Scalar &alpha = 1),                      \
                         (x, y, KL_TORCH_KEY(alpha)))
KL_TORCH_EACH(add) KL_TORCH_EACH(sub)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, const Tensor &y), (x, y))                                               \
    KL_TORCH_ALL(name, (x, const Scalar &y), (x, y))
KL_TORCH_EACH(mul) KL_TORCH_EACH(div) KL_TORCH_EACH(pow) KL_TORCH_EACH(clamp_min)
KL_TORCH_EACH(clamp_max)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_WITH_CHANGE(name, (x, const Tensor &y), (x, y))                                       \
    KL_TORCH_WITH_CHANGE(name, (x, const Scalar &y), (x, y))
KL_TORCH_EACH(eq) KL_TORCH_EACH(ne) KL_TORCH_EACH(lt) KL_TORCH_EACH(le) KL_TORCH_EACH(gt)
KL_TORCH_EACH(ge)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(Other)                                                                       \
    KL_TORCH_WITH_CHANGE(div, (x, const Other &y, optional<string_view> rounding_mode),            \
                         (x, y, KL_TORCH_KEY(rounding_mode)))                                      \
    KL_TORCH_FREE(Tensor, where, (mask, const Tensor &x, const Other &y), (mask, x, y))            \
    KL_TORCH_FREE(Tensor, where, (mask, const Scalar &x, const Other &y), (mask, x, y))
KL_TORCH_EACH(Tensor) KL_TORCH_EACH(Scalar)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, const optional<Scalar> &low, const optional<Scalar> &high = nullopt),   \
                 (x, low, high))                                                                   \
    KL_TORCH_WITH_CHANGE(name, (x, const optional<Tensor> &low = {},                               \
                                const optional<Tensor> &high = {}), (x, low, high))
KL_TORCH_EACH(clamp)
#undef KL_TORCH_EACH
KL_TORCH_FUNCTION_(clamp_, ".clamp_",
    (x, const optional<Scalar> &low, const optional<Scalar> &high = nullopt), (x, low, high))

/* On two or three tensors. */
#define KL_TORCH_EACH(name) KL_TORCH_WITH_OUT(name, (x, const Tensor &y), (x, y))
KL_TORCH_EACH(maximum) KL_TORCH_EACH(minimum) KL_TORCH_EACH(max) KL_TORCH_EACH(min)
KL_TORCH_EACH(mm) KL_TORCH_EACH(bmm) KL_TORCH_EACH(mv) KL_TORCH_EACH(matmul)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, const Tensor &a, const Tensor &b, const Scalar &beta = 1,               \
                        const Scalar &alpha = 1),                                                  \
                 (x, a, b, KL_TORCH_KEY(beta), KL_TORCH_KEY(alpha)))
KL_TORCH_EACH(addmm) KL_TORCH_EACH(addmv) KL_TORCH_EACH(addbmm) KL_TORCH_EACH(baddbmm)
#undef KL_TORCH_EACH
KL_TORCH_BOTH(bool, equal, (x, const Tensor &y), (x, y))

/* Reductions and scans. */
#define KL_TORCH_EACH(name, Dims)                                                                  \
    KL_TORCH_BOTH(Tensor, name, (x, optional<ScalarType> dtype = nullopt),                         \
                  (x, KL_TORCH_KEY(dtype)))                                                        \
    KL_TORCH_WITH_OUT(name, (x, Dims dim, bool keepdim = false,                                    \
                             optional<ScalarType> dtype = nullopt),                                \
                      (x, dim, keepdim, KL_TORCH_KEY(dtype)))
KL_TORCH_EACH(sum, OptionalIntArrayRef) KL_TORCH_EACH(mean, OptionalIntArrayRef)
KL_TORCH_EACH(prod, int64_t)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(R, name)                                                                     \
    KL_TORCH_BOTH(Tensor, name, (x), (x))                                                          \
    KL_TORCH_BOTH(R, name, (x, int64_t dim, bool keepdim = false), (x, dim, keepdim))
KL_TORCH_EACH(Tensor::Pair, max) KL_TORCH_EACH(Tensor::Pair, min) KL_TORCH_EACH(Tensor, all)
KL_TORCH_EACH(Tensor, any)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name, dims)                                                                  \
    KL_TORCH_BOTH(Tensor, name, (x, dims, bool keepdim = false), (x, dim, keepdim))
KL_TORCH_EACH(all, OptionalIntArrayRef dim) KL_TORCH_EACH(any, OptionalIntArrayRef dim)
KL_TORCH_EACH(amax, IntArrayRef dim = {}) KL_TORCH_EACH(amin, IntArrayRef dim = {})
KL_TORCH_EACH(argmax, optional<int64_t> dim = nullopt) KL_TORCH_EACH(logsumexp, IntArrayRef dim)
KL_TORCH_EACH(argmin, optional<int64_t> dim = nullopt)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(Forms, R, name)                                                              \
    Forms(R, name, (x, int dim), (x, dim))                                                         \
    Forms(R, name, (x, bool unbiased), (x, KL_TORCH_KEY(unbiased)))                                \
    Forms(R, name, (x, OptionalIntArrayRef dim, bool unbiased, bool keepdim = false),              \
          (x, dim, unbiased, keepdim))                                                             \
    Forms(R, name, (x, OptionalIntArrayRef dim = nullopt,                                          \
                    const optional<Scalar> &correction = nullopt, bool keepdim = false),           \
          (x, dim, KL_TORCH_KEY(correction), KL_TORCH_KEY(keepdim)))
KL_TORCH_EACH(KL_TORCH_BOTH, Tensor, std) KL_TORCH_EACH(KL_TORCH_BOTH, Tensor, var)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, int64_t dim, optional<ScalarType> dtype = nullopt),                     \
                 (x, dim, KL_TORCH_KEY(dtype)))
KL_TORCH_EACH(cumsum) KL_TORCH_EACH(cumprod)
#undef KL_TORCH_EACH

/* Sorting, searching and counting. */
KL_TORCH_BOTH(Tensor::Pair, sort, (x, int64_t dim = -1, bool descending = false),
    (x, dim, descending))
KL_TORCH_BOTH(Tensor::Pair, sort, (x, optional<bool> stable, int64_t dim = -1,
    bool descending = false),
    (x, KL_TORCH_KEY(stable), KL_TORCH_KEY(dim), KL_TORCH_KEY(descending)))
KL_TORCH_BOTH(Tensor, argsort, (x, int64_t dim = -1, bool descending = false), (x, dim, descending))
KL_TORCH_BOTH(Tensor, argsort, (x, bool stable, int64_t dim = -1, bool descending = false),
    (x, KL_TORCH_KEY(stable), KL_TORCH_KEY(dim), KL_TORCH_KEY(descending)))
KL_TORCH_BOTH(Tensor::Pair, topk, (x, int64_t k, int64_t dim = -1, bool largest = true,
    bool sorted = true), (x, k, dim, largest, sorted))
KL_TORCH_BOTH(Tensor, nonzero, (x), (x))
KL_TORCH_FREE(std::vector<Tensor>, where, (mask), (mask))

/* Views and shapes. */
KL_TORCH_MEMBER(view, (x, IntArrayRef shape), (x, shape))
KL_TORCH_MEMBER(view, (x, ScalarType type), (x, type))
KL_TORCH_MEMBER(view_as, (x, const Tensor &like), (x, like))
KL_TORCH_MEMBER(reshape_as, (x, const Tensor &like), (x, like))
KL_TORCH_MEMBER(expand_as, (x, const Tensor &like), (x, like))
KL_TORCH_MEMBER(expand, (x, IntArrayRef shape, bool implicit = false),
    (x, shape, KL_TORCH_KEY(implicit)))
KL_TORCH_MEMBER(repeat, (x, IntArrayRef counts), (x, counts))
#define KL_TORCH_EACH(name) KL_TORCH_BOTH(Tensor, name, (x, IntArrayRef list), (x, list))
KL_TORCH_EACH(reshape) KL_TORCH_EACH(permute) KL_TORCH_EACH(flip)
#undef KL_TORCH_EACH
KL_TORCH_WITH_CHANGE(t, (x), (x))
KL_TORCH_WITH_CHANGE(transpose, (x, int64_t a, int64_t b), (x, a, b))
KL_TORCH_WITH_CHANGE(squeeze, (x), (x))
KL_TORCH_WITH_CHANGE(squeeze, (x, int64_t dim), (x, dim))
KL_TORCH_WITH_CHANGE(squeeze, (x, IntArrayRef dims), (x, dims))
KL_TORCH_WITH_CHANGE(unsqueeze, (x, int64_t dim), (x, dim))
KL_TORCH_WITH_CHANGE(tril, (x, int64_t offset = 0), (x, offset))
KL_TORCH_WITH_CHANGE(triu, (x, int64_t offset = 0), (x, offset))
KL_TORCH_BOTH(Tensor, flatten, (x, int64_t first = 0, int64_t last = -1), (x, first, last))
KL_TORCH_BOTH(Tensor, narrow, (x, int64_t dim, int64_t start, int64_t length),
    (x, dim, start, length))
KL_TORCH_BOTH(Tensor, select, (x, int64_t dim, int64_t position), (x, dim, position))
#define KL_TORCH_EACH(name, Parts)                                                                 \
    KL_TORCH_BOTH(std::vector<Tensor>, name, (x, Parts parts, int64_t dim = 0), (x, parts, dim))
KL_TORCH_EACH(split, int64_t) KL_TORCH_EACH(split, IntArrayRef) KL_TORCH_EACH(chunk, int64_t)
KL_TORCH_EACH(split_with_sizes, IntArrayRef)
#undef KL_TORCH_EACH
KL_TORCH_BOTH(std::vector<Tensor>, unbind, (x, int64_t dim = 0), (x, dim))
/* These have no binding of their own. */
#define KL_TORCH_EACH(...)                                                                         \
    KL_TORCH_FUNCTION(Tensor, __VA_ARGS__) KL_TORCH_METHOD(Tensor, __VA_ARGS__)
KL_TORCH_EACH(alias, "aten::alias.default", (x), (x))
KL_TORCH_EACH(slice, "aten::slice.Tensor", (x, int64_t dim = 0, optional<int64_t> start = nullopt,
    optional<int64_t> end = nullopt, int64_t step = 1), (x, dim, start, end, step))
#undef KL_TORCH_EACH

/* Copying, filling and resizing. */
KL_TORCH_WITH_CHANGE(detach, (x), (x))
KL_TORCH_BOTH(Tensor, clone, (x, optional<MemoryFormat> memory_format = nullopt),
    (x, KL_TORCH_KEY(memory_format)))
KL_TORCH_CHANGE(copy_, (x, const Tensor &source, bool non_blocking = false),
    (x, source, non_blocking))
#define KL_TORCH_EACH(name, ...)                                                                   \
    KL_TORCH_CHANGE(name, __VA_ARGS__) KL_TORCH_FUNCTION_(name, "." #name, __VA_ARGS__)
KL_TORCH_EACH(zero_, (x), (x)) KL_TORCH_EACH(fill_, (x, const Scalar &value), (x, value))
KL_TORCH_EACH(fill_, (x, const Tensor &value), (x, value))
#undef KL_TORCH_EACH
KL_TORCH_CHANGE(resize_, (x, IntArrayRef shape, optional<MemoryFormat> memory_format = nullopt),
    (x, shape, KL_TORCH_KEY(memory_format)))

/* Gathering and scattering. */
KL_TORCH_WITH_OUT(gather, (x, int64_t dim, const Tensor &places, bool sparse_grad = false),
    (x, dim, places, KL_TORCH_KEY(sparse_grad)))
KL_TORCH_WITH_OUT(index_select, (x, int64_t dim, const Tensor &places), (x, dim, places))
#define KL_TORCH_EACH(name, Source)                                                                \
    KL_TORCH_WITH_CHANGE(name, (x, const Tensor &mask, const Source &source), (x, mask, source))
KL_TORCH_EACH(masked_fill, Tensor) KL_TORCH_EACH(masked_fill, Scalar)
#undef KL_TORCH_EACH

/* Activations. */
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_BOTH(Tensor, name, (x, int64_t dim, optional<ScalarType> type = nullopt),             \
                  (x, dim, type))
KL_TORCH_EACH(softmax) KL_TORCH_EACH(log_softmax)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name, ...)                                                                   \
    KL_TORCH_FREE(Tensor, name, __VA_ARGS__) KL_TORCH_FUNCTION_(name##_, #name "_", __VA_ARGS__)
KL_TORCH_EACH(silu, (x), (x))
KL_TORCH_EACH(gelu, (x, string_view approximate = "none"), (x, KL_TORCH_KEY(approximate)))
KL_TORCH_EACH(leaky_relu, (x, const Scalar &slope = 0.01), (x, slope))
#undef KL_TORCH_EACH
KL_TORCH_FUNCTION_(relu_, "relu_", (x), (x))

/* Layers and losses. */
KL_TORCH_FREE(Tensor, linear, (x, const Tensor &weight, const optional<Tensor> &bias = {}),
    (x, weight, bias))
#define KL_TORCH_EACH(name, Groups)                                                                \
    KL_TORCH_FREE(Tensor, name, (x, Groups groups, const optional<Tensor> &weight = {},            \
        const optional<Tensor> &bias = {}, double eps = 1e-5, bool cudnn = true),                  \
        (x, groups, weight, bias, eps, cudnn))
KL_TORCH_EACH(layer_norm, IntArrayRef) KL_TORCH_EACH(group_norm, int64_t)
#undef KL_TORCH_EACH

/* Convolutions, pooling and padding. */
#define KL_TORCH_EACH(n)                                                                           \
    KL_TORCH_FREE(Tensor, conv##n, (x, const Tensor &weight, const optional<Tensor> &bias = {},    \
        IntArrayRef step = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1,                   \
        int64_t groups = 1), (x, weight, bias, step, padding, dilation, groups))                   \
    KL_TORCH_FREE(Tensor, conv##n, (x, const Tensor &weight, const optional<Tensor> &bias,         \
        IntArrayRef step, string_view padding, IntArrayRef dilation = 1, int64_t groups = 1),      \
        (x, weight, bias, step, padding, dilation, groups))                                        \
    KL_TORCH_FREE(Tensor, conv_transpose##n, (x, const Tensor &weight,                             \
        const optional<Tensor> &bias = {}, IntArrayRef step = 1, IntArrayRef padding = 0,          \
        IntArrayRef extra = 0, int64_t groups = 1, IntArrayRef dilation = 1),                      \
        (x, weight, bias, step, padding, extra, groups, dilation))                                 \
    KL_TORCH_FREE(Tensor, max_pool##n, (x, IntArrayRef window, IntArrayRef step = {},              \
        IntArrayRef padding = 0, IntArrayRef dilation = 1, bool round_up = false),                 \
        (x, window, step, padding, dilation, round_up))                                            \
    KL_TORCH_FREE(Tensor, adaptive_avg_pool##n, (x, IntArrayRef shape), (x, shape))
KL_TORCH_EACH(1d) KL_TORCH_EACH(2d) KL_TORCH_EACH(3d)
#undef KL_TORCH_EACH
// clang-format on

#undef KL_TORCH_IF_WANTED
#define KL_TORCH_IF_WANTED KL_TORCH_IF_SHOWN
#include "rare_operation_list.h"
#undef KL_TORCH_IF_WANTED
#define KL_TORCH_IF_WANTED KL_TORCH_IF_USABLE

#undef KL_TORCH_METHOD
#undef KL_TORCH_METHOD_
#undef KL_TORCH_FUNCTION
#undef KL_TORCH_FUNCTION_
#undef KL_TORCH_OUT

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
KL_TORCH_EACH(exp) KL_TORCH_EACH(log) KL_TORCH_EACH(sigmoid) KL_TORCH_EACH(tanh)
KL_TORCH_EACH(sqrt) KL_TORCH_EACH(rsqrt) KL_TORCH_EACH(square)
KL_TORCH_EACH(sin) KL_TORCH_EACH(cos)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name) KL_TORCH_WITH_CHANGE(name, (x), (x))
KL_TORCH_EACH(tan) KL_TORCH_EACH(asin) KL_TORCH_EACH(acos) KL_TORCH_EACH(atan)
KL_TORCH_EACH(sinh) KL_TORCH_EACH(cosh) KL_TORCH_EACH(asinh) KL_TORCH_EACH(acosh)
KL_TORCH_EACH(atanh) KL_TORCH_EACH(exp2) KL_TORCH_EACH(expm1) KL_TORCH_EACH(log2)
KL_TORCH_EACH(log10) KL_TORCH_EACH(log1p) KL_TORCH_EACH(erf) KL_TORCH_EACH(erfc)
KL_TORCH_EACH(erfinv) KL_TORCH_EACH(lgamma) KL_TORCH_EACH(digamma) KL_TORCH_EACH(frac)
KL_TORCH_EACH(sgn) KL_TORCH_EACH(logical_not) KL_TORCH_EACH(bitwise_not) KL_TORCH_EACH(relu)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name) KL_TORCH_BOTH(Tensor, name, (x), (x))
KL_TORCH_EACH(isnan) KL_TORCH_EACH(isinf) KL_TORCH_EACH(isfinite) KL_TORCH_EACH(signbit)
KL_TORCH_EACH(angle) KL_TORCH_EACH(conj) KL_TORCH_EACH(resolve_conj)
#undef KL_TORCH_EACH
KL_TORCH_WITH_CHANGE(round, (x, int64_t decimals), (x, KL_TORCH_KEY(decimals)))
KL_TORCH_WITH_CHANGE(logit, (x, optional<double> eps = nullopt), (x, eps))
KL_TORCH_WITH_CHANGE(nan_to_num, (x, optional<double> nan = nullopt,
    optional<double> posinf = nullopt, optional<double> neginf = nullopt), (x, nan, posinf, neginf))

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
KL_TORCH_EACH(mul) KL_TORCH_EACH(div) KL_TORCH_EACH(pow)
KL_TORCH_EACH(clamp_min) KL_TORCH_EACH(clamp_max)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_WITH_CHANGE(name, (x, const Tensor &y), (x, y))                                       \
    KL_TORCH_WITH_CHANGE(name, (x, const Scalar &y), (x, y))
KL_TORCH_EACH(true_divide) KL_TORCH_EACH(floor_divide) KL_TORCH_EACH(remainder) KL_TORCH_EACH(fmod)
KL_TORCH_EACH(bitwise_and) KL_TORCH_EACH(bitwise_or) KL_TORCH_EACH(bitwise_xor)
KL_TORCH_EACH(bitwise_left_shift) KL_TORCH_EACH(bitwise_right_shift)
KL_TORCH_EACH(eq) KL_TORCH_EACH(ne) KL_TORCH_EACH(lt) KL_TORCH_EACH(le)
KL_TORCH_EACH(gt) KL_TORCH_EACH(ge)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(Other)                                                                       \
    KL_TORCH_WITH_CHANGE(div, (x, const Other &y, optional<string_view> rounding_mode),            \
                         (x, y, KL_TORCH_KEY(rounding_mode)))                                      \
    KL_TORCH_FREE(Tensor, rsub, (x, const Other &y, const Scalar &alpha = 1),                      \
                  (x, y, KL_TORCH_KEY(alpha)))                                                     \
    KL_TORCH_BOTH(Tensor, copysign, (x, const Other &y), (x, y))                                   \
    KL_TORCH_WITH_CHANGE(lerp, (x, const Tensor &end, const Other &weight), (x, end, weight))      \
    KL_TORCH_FREE(Tensor, where, (mask, const Tensor &x, const Other &y), (mask, x, y))            \
    KL_TORCH_FREE(Tensor, where, (mask, const Scalar &x, const Other &y), (mask, x, y))            \
    KL_TORCH_MEMBER(where, (x, const Tensor &mask, const Other &y), (x, mask, y))
KL_TORCH_EACH(Tensor) KL_TORCH_EACH(Scalar)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, const optional<Scalar> &low, const optional<Scalar> &high = nullopt),   \
                 (x, low, high))                                                                   \
    KL_TORCH_WITH_CHANGE(name, (x, const optional<Tensor> &low = {},                               \
                                const optional<Tensor> &high = {}), (x, low, high))
KL_TORCH_EACH(clamp) KL_TORCH_EACH(clip)
#undef KL_TORCH_EACH
KL_TORCH_FUNCTION_(clamp_, ".clamp_",
    (x, const optional<Scalar> &low, const optional<Scalar> &high = nullopt), (x, low, high))

/* On two or three tensors. */
#define KL_TORCH_EACH(name) KL_TORCH_WITH_CHANGE(name, (x, const Tensor &y), (x, y))
KL_TORCH_EACH(atan2) KL_TORCH_EACH(hypot)
KL_TORCH_EACH(logical_and) KL_TORCH_EACH(logical_or) KL_TORCH_EACH(logical_xor)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name) KL_TORCH_WITH_OUT(name, (x, const Tensor &y), (x, y))
KL_TORCH_EACH(maximum) KL_TORCH_EACH(minimum) KL_TORCH_EACH(max) KL_TORCH_EACH(min)
KL_TORCH_EACH(mm) KL_TORCH_EACH(bmm) KL_TORCH_EACH(mv) KL_TORCH_EACH(matmul)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name) KL_TORCH_BOTH(Tensor, name, (x, const Tensor &y), (x, y))
KL_TORCH_EACH(fmax) KL_TORCH_EACH(fmin) KL_TORCH_EACH(logaddexp) KL_TORCH_EACH(dot)
KL_TORCH_EACH(outer) KL_TORCH_EACH(masked_select) KL_TORCH_EACH(take) KL_TORCH_EACH(prelu)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, const Tensor &a, const Tensor &b, const Scalar &value = 1),             \
                 (x, a, b, KL_TORCH_KEY(value)))
KL_TORCH_EACH(addcmul) KL_TORCH_EACH(addcdiv)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, const Tensor &a, const Tensor &b, const Scalar &beta = 1,               \
                        const Scalar &alpha = 1),                                                  \
                 (x, a, b, KL_TORCH_KEY(beta), KL_TORCH_KEY(alpha)))
KL_TORCH_EACH(addmm) KL_TORCH_EACH(addmv) KL_TORCH_EACH(addbmm) KL_TORCH_EACH(baddbmm)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(R, name)                                                                     \
    KL_TORCH_BOTH(R, name, (x, const Tensor &y, double rtol = 1e-5, double atol = 1e-8,            \
                            bool equal_nan = false), (x, y, rtol, atol, equal_nan))
KL_TORCH_EACH(Tensor, isclose) KL_TORCH_EACH(bool, allclose)
#undef KL_TORCH_EACH
KL_TORCH_BOTH(bool, equal, (x, const Tensor &y), (x, y))
KL_TORCH_BOTH(Tensor, cross, (x, const Tensor &y, optional<int64_t> dim = nullopt), (x, y, dim))
KL_TORCH_BOTH(Tensor, inverse, (x), (x))
KL_TORCH_FREE(Tensor, complex, (re, const Tensor &im), (re, im))
KL_TORCH_FREE(Tensor, polar, (length, const Tensor &turn), (length, turn))
KL_TORCH_FREE(Tensor, tensordot, (x, const Tensor &y, IntArrayRef of_x, IntArrayRef of_y),
    (x, y, of_x, of_y))
KL_TORCH_FREE(Tensor, cdist, (x, const Tensor &y, double p = 2, optional<int64_t> mode = nullopt),
    (x, y, p, mode))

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
KL_TORCH_EACH(Tensor::Pair, max) KL_TORCH_EACH(Tensor::Pair, min)
KL_TORCH_EACH(Tensor::Pair, median) KL_TORCH_EACH(Tensor, all) KL_TORCH_EACH(Tensor, any)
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
KL_TORCH_EACH(KL_TORCH_FREE, Tensor::Pair, std_mean)
KL_TORCH_EACH(KL_TORCH_FREE, Tensor::Pair, var_mean)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, int64_t dim, optional<ScalarType> dtype = nullopt),                     \
                 (x, dim, KL_TORCH_KEY(dtype)))
KL_TORCH_EACH(cumsum) KL_TORCH_EACH(cumprod)
#undef KL_TORCH_EACH
KL_TORCH_BOTH(Tensor::Pair, cummax, (x, int64_t dim), (x, dim))
KL_TORCH_BOTH(Tensor::Pair, cummin, (x, int64_t dim), (x, dim))
KL_TORCH_BOTH(Tensor::Pair, aminmax, (x, optional<int64_t> dim = nullopt,
    bool keepdim = false), (x, KL_TORCH_KEY(dim), KL_TORCH_KEY(keepdim)))
KL_TORCH_BOTH(Tensor, nansum, (x, OptionalIntArrayRef dim = nullopt, bool keepdim = false,
    optional<ScalarType> dtype = nullopt), (x, dim, keepdim, KL_TORCH_KEY(dtype)))
KL_TORCH_BOTH(Tensor, count_nonzero, (x, IntArrayRef dims), (x, dims))
KL_TORCH_BOTH(Tensor, count_nonzero, (x, optional<int64_t> dim = nullopt), (x, dim))
KL_TORCH_BOTH(Tensor, trace, (x), (x))
KL_TORCH_BOTH(Tensor, diff, (x, int64_t n = 1, int64_t dim = -1,
    const optional<Tensor> &before = {}, const optional<Tensor> &after = {}),
    (x, n, dim, before, after))
KL_TORCH_BOTH(Tensor, norm, (x, const Scalar &p = 2), (x, p))
KL_TORCH_BOTH(Tensor, norm, (x, const optional<Scalar> &p, ScalarType dtype),
    (x, p, KL_TORCH_KEY(dtype)))
KL_TORCH_BOTH(Tensor, norm, (x, const optional<Scalar> &p, IntArrayRef dim, bool keepdim = false),
    (x, p, dim, keepdim))
KL_TORCH_BOTH(Tensor, norm, (x, const optional<Scalar> &p, IntArrayRef dim, bool keepdim,
    ScalarType dtype), (x, p, dim, keepdim, KL_TORCH_KEY(dtype)))
KL_TORCH_FREE(Tensor, linalg_vector_norm, (x, const Scalar &p = 2,
    OptionalIntArrayRef dim = nullopt, bool keepdim = false, optional<ScalarType> dtype = nullopt),
    (x, p, dim, keepdim, KL_TORCH_KEY(dtype)))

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
KL_TORCH_BOTH(Tensor::Pair, kthvalue, (x, int64_t k, int64_t dim = -1,
    bool keepdim = false), (x, k, dim, keepdim))
KL_TORCH_BOTH(Tensor, nonzero, (x), (x))
KL_TORCH_FREE(std::vector<Tensor>, where, (mask), (mask))
KL_TORCH_FREE(Tensor::Pair, _unique, (x, bool sorted = true, bool inverse = false),
    (x, sorted, inverse))
KL_TORCH_FREE(Tensor::Triple, _unique2, (x, bool sorted = true, bool inverse = false,
    bool counts = false), (x, sorted, inverse, counts))
KL_TORCH_FREE(Tensor::Triple, unique_dim, (x, int64_t dim, bool sorted = true,
    bool inverse = false, bool counts = false), (x, dim, sorted, inverse, counts))
KL_TORCH_FREE(Tensor::Triple, unique_consecutive, (x, bool inverse = false,
    bool counts = false, optional<int64_t> dim = nullopt), (x, inverse, counts, dim))
#define KL_TORCH_EACH(Other)                                                                       \
    KL_TORCH_FREE(Tensor, searchsorted, (sorted, const Other &x, bool out_int32 = false,           \
        bool right = false, optional<string_view> side = nullopt,                                  \
        const optional<Tensor> &sorter = {}), (sorted, x, KL_TORCH_KEY(out_int32),                 \
        KL_TORCH_KEY(right), KL_TORCH_KEY(side), KL_TORCH_KEY(sorter)))                            \
    KL_TORCH_FREE(Tensor, isin, (x, const Other &among, bool assume_unique = false,                \
        bool invert = false), (x, among, KL_TORCH_KEY(assume_unique), KL_TORCH_KEY(invert)))
KL_TORCH_EACH(Tensor) KL_TORCH_EACH(Scalar)
#undef KL_TORCH_EACH
KL_TORCH_FREE(Tensor, bucketize, (x, const Tensor &bounds, bool out_int32 = false,
    bool right = false), (x, bounds, KL_TORCH_KEY(out_int32), KL_TORCH_KEY(right)))
KL_TORCH_BOTH(Tensor, bincount, (x, const optional<Tensor> &weights = {}, int64_t least = 0),
    (x, weights, least))
KL_TORCH_BOTH(Tensor, histc, (x, int64_t bins = 100, const Scalar &low = 0, const Scalar &high = 0),
    (x, bins, low, high))

/* Views and shapes. */
KL_TORCH_MEMBER(view, (x, IntArrayRef shape), (x, shape))
KL_TORCH_MEMBER(view, (x, ScalarType type), (x, type))
KL_TORCH_MEMBER(view_as, (x, const Tensor &like), (x, like))
KL_TORCH_MEMBER(reshape_as, (x, const Tensor &like), (x, like))
KL_TORCH_MEMBER(expand_as, (x, const Tensor &like), (x, like))
KL_TORCH_MEMBER(expand, (x, IntArrayRef shape, bool implicit = false),
    (x, shape, KL_TORCH_KEY(implicit)))
KL_TORCH_MEMBER(repeat, (x, IntArrayRef counts), (x, counts))
KL_TORCH_MEMBER(unfold, (x, int64_t dim, int64_t length, int64_t step), (x, dim, length, step))
KL_TORCH_MEMBER(mT, (x), (x))
#define KL_TORCH_EACH(name) KL_TORCH_BOTH(Tensor, name, (x, IntArrayRef list), (x, list))
KL_TORCH_EACH(reshape) KL_TORCH_EACH(broadcast_to) KL_TORCH_EACH(permute) KL_TORCH_EACH(flip)
KL_TORCH_EACH(tile)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name) KL_TORCH_FREE(Tensor, name, (x), (x))
KL_TORCH_EACH(real) KL_TORCH_EACH(imag) KL_TORCH_EACH(view_as_real) KL_TORCH_EACH(view_as_complex)
#undef KL_TORCH_EACH
KL_TORCH_WITH_CHANGE(t, (x), (x))
KL_TORCH_WITH_CHANGE(transpose, (x, int64_t a, int64_t b), (x, a, b))
KL_TORCH_WITH_CHANGE(squeeze, (x), (x))
KL_TORCH_WITH_CHANGE(squeeze, (x, int64_t dim), (x, dim))
KL_TORCH_WITH_CHANGE(squeeze, (x, IntArrayRef dims), (x, dims))
KL_TORCH_WITH_CHANGE(unsqueeze, (x, int64_t dim), (x, dim))
KL_TORCH_WITH_CHANGE(as_strided, (x, IntArrayRef shape, IntArrayRef steps,
    optional<int64_t> offset = nullopt), (x, shape, steps, offset))
KL_TORCH_WITH_CHANGE(tril, (x, int64_t offset = 0), (x, offset))
KL_TORCH_WITH_CHANGE(triu, (x, int64_t offset = 0), (x, offset))
KL_TORCH_BOTH(Tensor, movedim, (x, int64_t from, int64_t onto), (x, from, onto))
KL_TORCH_BOTH(Tensor, movedim, (x, IntArrayRef from, IntArrayRef onto), (x, from, onto))
KL_TORCH_BOTH(Tensor, flatten, (x, int64_t first = 0, int64_t last = -1), (x, first, last))
KL_TORCH_BOTH(Tensor, unflatten, (x, int64_t dim, IntArrayRef shape), (x, dim, shape))
KL_TORCH_BOTH(Tensor, narrow, (x, int64_t dim, int64_t start, int64_t length),
    (x, dim, start, length))
KL_TORCH_BOTH(Tensor, select, (x, int64_t dim, int64_t position), (x, dim, position))
KL_TORCH_BOTH(Tensor, diag, (x, int64_t offset = 0), (x, offset))
KL_TORCH_BOTH(Tensor, diagonal, (x, int64_t offset = 0, int64_t a = 0, int64_t b = 1),
    (x, offset, a, b))
KL_TORCH_BOTH(Tensor, diag_embed, (x, int64_t offset = 0, int64_t a = -2, int64_t b = -1),
    (x, offset, a, b))
KL_TORCH_BOTH(Tensor, roll, (x, IntArrayRef shifts, IntArrayRef dims = {}), (x, shifts, dims))
#define KL_TORCH_EACH(Counts)                                                                      \
    KL_TORCH_BOTH(Tensor, repeat_interleave, (x, Counts counts, optional<int64_t> dim = nullopt,   \
        optional<int64_t> output_size = nullopt), (x, counts, dim, KL_TORCH_KEY(output_size)))
KL_TORCH_EACH(const Tensor &) KL_TORCH_EACH(int64_t)
#undef KL_TORCH_EACH
KL_TORCH_FREE(Tensor, repeat_interleave, (counts, optional<int64_t> output_size = nullopt),
    (counts, KL_TORCH_KEY(output_size)))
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
KL_TORCH_EACH(zero_, (x), (x))
KL_TORCH_EACH(fill_, (x, const Scalar &value), (x, value))
KL_TORCH_EACH(fill_, (x, const Tensor &value), (x, value))
#undef KL_TORCH_EACH
KL_TORCH_CHANGE(fill_diagonal_, (x, const Scalar &value, bool wrap = false), (x, value, wrap))
KL_TORCH_CHANGE(resize_, (x, IntArrayRef shape, optional<MemoryFormat> memory_format = nullopt),
    (x, shape, KL_TORCH_KEY(memory_format)))
KL_TORCH_CHANGE(resize_as_, (x, const Tensor &like, optional<MemoryFormat> memory_format = nullopt),
    (x, like, KL_TORCH_KEY(memory_format)))
KL_TORCH_CHANGE(set_, (x), (x))
KL_TORCH_CHANGE(set_, (x, const Tensor &source), (x, source))
KL_TORCH_CHANGE(set_, (x, const Tensor &source, int64_t offset, IntArrayRef shape,
    IntArrayRef steps = {}), (x, source, offset, shape, steps))

/* Gathering and scattering. */
KL_TORCH_WITH_OUT(gather, (x, int64_t dim, const Tensor &places, bool sparse_grad = false),
    (x, dim, places, KL_TORCH_KEY(sparse_grad)))
KL_TORCH_WITH_OUT(index_select, (x, int64_t dim, const Tensor &places), (x, dim, places))
KL_TORCH_BOTH(Tensor, take_along_dim, (x, const Tensor &places, optional<int64_t> dim = nullopt),
    (x, places, dim))
#define KL_TORCH_EACH(name, Source)                                                                \
    KL_TORCH_WITH_CHANGE(name, (x, int64_t dim, const Tensor &places, const Source &source),       \
                         (x, dim, places, source))
KL_TORCH_EACH(scatter, Tensor) KL_TORCH_EACH(scatter, Scalar) KL_TORCH_EACH(scatter_add, Tensor)
KL_TORCH_EACH(index_fill, Tensor) KL_TORCH_EACH(index_fill, Scalar)
KL_TORCH_EACH(index_copy, Tensor)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(Source)                                                                      \
    KL_TORCH_WITH_CHANGE(scatter, (x, int64_t dim, const Tensor &places, const Source &source,     \
        string_view reduce), (x, dim, places, source, KL_TORCH_KEY(reduce)))
KL_TORCH_EACH(Tensor) KL_TORCH_EACH(Scalar)
#undef KL_TORCH_EACH
KL_TORCH_WITH_CHANGE(scatter_reduce, (x, int64_t dim, const Tensor &places, const Tensor &source,
    string_view reduce, bool include_self = true),
    (x, dim, places, source, reduce, KL_TORCH_KEY(include_self)))
KL_TORCH_WITH_CHANGE(index_add, (x, int64_t dim, const Tensor &places, const Tensor &source,
    const Scalar &alpha = 1), (x, dim, places, source, KL_TORCH_KEY(alpha)))
#define KL_TORCH_EACH(name, Source)                                                                \
    KL_TORCH_WITH_CHANGE(name, (x, const Tensor &mask, const Source &source), (x, mask, source))
KL_TORCH_EACH(masked_fill, Tensor) KL_TORCH_EACH(masked_fill, Scalar)
KL_TORCH_EACH(masked_scatter, Tensor)
#undef KL_TORCH_EACH

/* Random numbers, from the default generator. */
KL_TORCH_CHANGE(uniform_, (x, double low = 0, double high = 1), (x, low, high))
KL_TORCH_CHANGE(normal_, (x, double middle = 0, double spread = 1), (x, middle, spread))
KL_TORCH_CHANGE(exponential_, (x, double rate = 1), (x, rate))
KL_TORCH_CHANGE(bernoulli_, (x, double p = 0.5), (x, p))
KL_TORCH_CHANGE(bernoulli_, (x, const Tensor &p), (x, p))
KL_TORCH_CHANGE(random_, (x), (x))
KL_TORCH_CHANGE(random_, (x, int64_t end), (x, end))
KL_TORCH_CHANGE(random_, (x, int64_t start, optional<int64_t> end), (x, start, end))
KL_TORCH_BOTH(Tensor, bernoulli, (p), (p))
KL_TORCH_BOTH(Tensor, bernoulli, (x, double p), (x, p))
KL_TORCH_BOTH(Tensor, multinomial, (p, int64_t count, bool replace = false), (p, count, replace))
KL_TORCH_FREE(Tensor, normal, (middle, double spread = 1), (middle, spread))
KL_TORCH_FREE(Tensor, normal, (middle, const Tensor &spread), (middle, spread))

/* Activations. */
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_BOTH(Tensor, name, (x, int64_t dim, optional<ScalarType> type = nullopt),             \
                  (x, dim, type))
KL_TORCH_EACH(softmax) KL_TORCH_EACH(log_softmax)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name, ...)                                                                   \
    KL_TORCH_FREE(Tensor, name, __VA_ARGS__) KL_TORCH_FUNCTION_(name##_, #name "_", __VA_ARGS__)
KL_TORCH_EACH(relu6, (x), (x)) KL_TORCH_EACH(silu, (x), (x)) KL_TORCH_EACH(selu, (x), (x))
KL_TORCH_EACH(mish, (x), (x)) KL_TORCH_EACH(hardsigmoid, (x), (x))
KL_TORCH_EACH(hardswish, (x), (x))
KL_TORCH_EACH(gelu, (x, string_view approximate = "none"), (x, KL_TORCH_KEY(approximate)))
KL_TORCH_EACH(elu, (x, const Scalar &alpha = 1, const Scalar &scale = 1,
    const Scalar &input_scale = 1), (x, alpha, scale, input_scale))
KL_TORCH_EACH(celu, (x, const Scalar &alpha = 1.0), (x, alpha))
KL_TORCH_EACH(leaky_relu, (x, const Scalar &slope = 0.01), (x, slope))
KL_TORCH_EACH(hardtanh, (x, const Scalar &low = -1, const Scalar &high = 1), (x, low, high))
KL_TORCH_EACH(threshold, (x, const Scalar &limit, const Scalar &value), (x, limit, value))
KL_TORCH_EACH(dropout, (x, double p, bool train), (x, p, train))
#undef KL_TORCH_EACH
KL_TORCH_FUNCTION_(relu_, "relu_", (x), (x))
KL_TORCH_FREE(Tensor, softplus, (x, const Scalar &beta = 1, const Scalar &limit = 20),
    (x, beta, limit))
KL_TORCH_FREE(Tensor, log_sigmoid, (x), (x))
KL_TORCH_FREE(Tensor, glu, (x, int64_t dim = -1), (x, dim))

/* Layers and losses. */
KL_TORCH_FREE(Tensor, linear, (x, const Tensor &weight, const optional<Tensor> &bias = {}),
    (x, weight, bias))
KL_TORCH_FREE(Tensor, embedding, (weight, const Tensor &places, int64_t padding = -1,
    bool scale_grad = false, bool sparse = false), (weight, places, padding, scale_grad, sparse))
KL_TORCH_FREE(Tensor, one_hot, (x, int64_t classes = -1), (x, classes))
#define KL_TORCH_EACH(name, Groups)                                                                \
    KL_TORCH_FREE(Tensor, name, (x, Groups groups, const optional<Tensor> &weight = {},            \
        const optional<Tensor> &bias = {}, double eps = 1e-5, bool cudnn = true),                  \
        (x, groups, weight, bias, eps, cudnn))
KL_TORCH_EACH(layer_norm, IntArrayRef) KL_TORCH_EACH(group_norm, int64_t)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_FREE(Tensor, name, (x, const optional<Tensor> &weight, const optional<Tensor> &bias,  \
        const optional<Tensor> &means, const optional<Tensor> &variances, bool train,              \
        double momentum, double eps, bool cudnn),                                                  \
        (x, weight, bias, means, variances, train, momentum, eps, cudnn))
KL_TORCH_EACH(batch_norm) KL_TORCH_EACH(instance_norm)
#undef KL_TORCH_EACH
KL_TORCH_FREE(Tensor, rms_norm, (x, IntArrayRef shape, const optional<Tensor> &weight = {},
    optional<double> eps = nullopt), (x, shape, weight, eps))
KL_TORCH_FREE(Tensor, cosine_similarity, (x, const Tensor &y, int64_t dim = 1, double eps = 1e-8),
    (x, y, dim, eps))
/* torch 2.4 has no enable_gqa, so it is passed only when true. */
KL_TORCH_FREE(Tensor, scaled_dot_product_attention, (query, const Tensor &key, const Tensor &value,
    const optional<Tensor> &mask = {}, double p = 0, bool is_causal = false,
    optional<double> scale = nullopt, bool gqa = false),
    (query, key, value, mask, p, is_causal, KL_TORCH_KEY(scale),
     kernlink::named("enable_gqa", gqa ? optional<bool>(true) : nullopt)))
KL_TORCH_FREE(Tensor, mse_loss, (x, const Tensor &y, int64_t reduction = 1), (x, y, reduction))
KL_TORCH_FREE(Tensor, l1_loss, (x, const Tensor &y, int64_t reduction = 1), (x, y, reduction))
KL_TORCH_FREE(Tensor, smooth_l1_loss, (x, const Tensor &y, int64_t reduction = 1, double beta = 1),
    (x, y, reduction, beta))
KL_TORCH_FREE(Tensor, nll_loss, (x, const Tensor &y, const optional<Tensor> &weight = {},
    int64_t reduction = 1, int64_t ignored = -100), (x, y, weight, reduction, ignored))
KL_TORCH_FREE(Tensor, cross_entropy_loss, (x, const Tensor &y, const optional<Tensor> &weight = {},
    int64_t reduction = 1, int64_t ignored = -100, double smoothing = 0),
    (x, y, weight, reduction, ignored, smoothing))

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
KL_TORCH_FREE(Tensor, avg_pool1d, (x, IntArrayRef window, IntArrayRef step = {},
    IntArrayRef padding = 0, bool round_up = false, bool count_padding = true),
    (x, window, step, padding, round_up, count_padding))
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_FREE(Tensor, name, (x, IntArrayRef window, IntArrayRef step = {},                     \
        IntArrayRef padding = 0, bool round_up = false, bool count_padding = true,                 \
        optional<int64_t> divisor = nullopt),                                                      \
        (x, window, step, padding, round_up, count_padding, divisor))
KL_TORCH_EACH(avg_pool2d) KL_TORCH_EACH(avg_pool3d)
#undef KL_TORCH_EACH
KL_TORCH_FREE(Tensor::Pair, adaptive_max_pool2d, (x, IntArrayRef shape), (x, shape))
KL_TORCH_FREE(Tensor, convolution, (x, const Tensor &weight, const optional<Tensor> &bias,
    IntArrayRef step, IntArrayRef padding, IntArrayRef dilation, bool transposed, IntArrayRef extra,
    int64_t groups), (x, weight, bias, step, padding, dilation, transposed, extra, groups))
KL_TORCH_FREE(Tensor, im2col, (x, IntArrayRef window, IntArrayRef dilation, IntArrayRef padding,
    IntArrayRef step), (x, window, dilation, padding, step))
KL_TORCH_FREE(Tensor, col2im, (x, IntArrayRef shape, IntArrayRef window, IntArrayRef dilation,
    IntArrayRef padding, IntArrayRef step), (x, shape, window, dilation, padding, step))
KL_TORCH_FREE(Tensor, pad, (x, IntArrayRef widths, string_view how = "constant",
    optional<double> value = nullopt), (x, widths, how, value))
KL_TORCH_FREE(Tensor, constant_pad_nd, (x, IntArrayRef widths, const Scalar &value = 0),
    (x, widths, value))
KL_TORCH_FREE(Tensor, pixel_shuffle, (x, int64_t factor), (x, factor))
KL_TORCH_FREE(Tensor, grid_sampler, (x, const Tensor &grid, int64_t how, int64_t padding,
    bool align_corners), (x, grid, how, padding, align_corners))

/* Fourier transforms. */
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_FREE(Tensor, name, (x, optional<int64_t> n = nullopt, int64_t dim = -1,               \
                                 optional<string_view> scaling = nullopt), (x, n, dim, scaling))
KL_TORCH_EACH(fft_fft) KL_TORCH_EACH(fft_ifft) KL_TORCH_EACH(fft_rfft) KL_TORCH_EACH(fft_irfft)
#undef KL_TORCH_EACH
// clang-format on

#undef KL_TORCH_METHOD
#undef KL_TORCH_METHOD_
#undef KL_TORCH_FUNCTION
#undef KL_TORCH_FUNCTION_
#undef KL_TORCH_OUT

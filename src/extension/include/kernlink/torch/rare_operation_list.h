/* The rest of operation_list.h: operations that few extensions use, so that a source must show
 * their names to get them. All the overloads of a name are in the same list. */

// clang-format off
/* Pointwise, on one tensor. */
#define KL_TORCH_EACH(name) KL_TORCH_WITH_CHANGE(name, (x), (x))
KL_TORCH_EACH(tan) KL_TORCH_EACH(asin) KL_TORCH_EACH(acos) KL_TORCH_EACH(atan) KL_TORCH_EACH(sinh)
KL_TORCH_EACH(cosh) KL_TORCH_EACH(asinh) KL_TORCH_EACH(acosh) KL_TORCH_EACH(atanh)
KL_TORCH_EACH(exp2) KL_TORCH_EACH(expm1) KL_TORCH_EACH(log2) KL_TORCH_EACH(log10)
KL_TORCH_EACH(log1p) KL_TORCH_EACH(erf) KL_TORCH_EACH(erfc) KL_TORCH_EACH(erfinv)
KL_TORCH_EACH(lgamma) KL_TORCH_EACH(digamma) KL_TORCH_EACH(frac) KL_TORCH_EACH(sgn)
KL_TORCH_EACH(logical_not) KL_TORCH_EACH(bitwise_not)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name) KL_TORCH_BOTH(Tensor, name, (x), (x))
KL_TORCH_EACH(signbit) KL_TORCH_EACH(angle) KL_TORCH_EACH(conj) KL_TORCH_EACH(resolve_conj)
#undef KL_TORCH_EACH
KL_TORCH_WITH_CHANGE(logit, (x, optional<double> eps = nullopt), (x, eps))
KL_TORCH_WITH_CHANGE(nan_to_num, (x, optional<double> nan = nullopt,
    optional<double> posinf = nullopt, optional<double> neginf = nullopt), (x, nan, posinf, neginf))

/* Pointwise, on a tensor and either a tensor or a number. */
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_WITH_CHANGE(name, (x, const Tensor &y), (x, y))                                       \
    KL_TORCH_WITH_CHANGE(name, (x, const Scalar &y), (x, y))
KL_TORCH_EACH(true_divide) KL_TORCH_EACH(floor_divide) KL_TORCH_EACH(remainder) KL_TORCH_EACH(fmod)
KL_TORCH_EACH(bitwise_and) KL_TORCH_EACH(bitwise_or) KL_TORCH_EACH(bitwise_xor)
KL_TORCH_EACH(bitwise_left_shift) KL_TORCH_EACH(bitwise_right_shift)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(Other)                                                                       \
    KL_TORCH_FREE(Tensor, rsub, (x, const Other &y, const Scalar &alpha = 1),                      \
                  (x, y, KL_TORCH_KEY(alpha)))                                                     \
    KL_TORCH_BOTH(Tensor, copysign, (x, const Other &y), (x, y))                                   \
    KL_TORCH_WITH_CHANGE(lerp, (x, const Tensor &end, const Other &weight), (x, end, weight))      \
    KL_TORCH_MEMBER(where, (x, const Tensor &mask, const Other &y), (x, mask, y))
KL_TORCH_EACH(Tensor) KL_TORCH_EACH(Scalar)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name)                                                                        \
    KL_TORCH_ALL(name, (x, const optional<Scalar> &low, const optional<Scalar> &high = nullopt),   \
                 (x, low, high))                                                                   \
    KL_TORCH_WITH_CHANGE(name, (x, const optional<Tensor> &low = {},                               \
                                const optional<Tensor> &high = {}), (x, low, high))
KL_TORCH_EACH(clip)
#undef KL_TORCH_EACH

/* On two or three tensors. */
#define KL_TORCH_EACH(name) KL_TORCH_WITH_CHANGE(name, (x, const Tensor &y), (x, y))
KL_TORCH_EACH(atan2) KL_TORCH_EACH(hypot) KL_TORCH_EACH(logical_and) KL_TORCH_EACH(logical_or)
KL_TORCH_EACH(logical_xor)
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
#define KL_TORCH_EACH(R, name)                                                                     \
    KL_TORCH_BOTH(R, name, (x, const Tensor &y, double rtol = 1e-5, double atol = 1e-8,            \
                            bool equal_nan = false), (x, y, rtol, atol, equal_nan))
KL_TORCH_EACH(Tensor, isclose) KL_TORCH_EACH(bool, allclose)
#undef KL_TORCH_EACH
KL_TORCH_BOTH(Tensor, cross, (x, const Tensor &y, optional<int64_t> dim = nullopt), (x, y, dim))
KL_TORCH_BOTH(Tensor, inverse, (x), (x))
KL_TORCH_FREE(Tensor, complex, (re, const Tensor &im), (re, im))
KL_TORCH_FREE(Tensor, polar, (length, const Tensor &turn), (length, turn))
KL_TORCH_FREE(Tensor, tensordot, (x, const Tensor &y, IntArrayRef of_x, IntArrayRef of_y),
    (x, y, of_x, of_y))
KL_TORCH_FREE(Tensor, cdist, (x, const Tensor &y, double p = 2, optional<int64_t> mode = nullopt),
    (x, y, p, mode))

/* Reductions and scans. */
#define KL_TORCH_EACH(R, name)                                                                     \
    KL_TORCH_BOTH(Tensor, name, (x), (x))                                                          \
    KL_TORCH_BOTH(R, name, (x, int64_t dim, bool keepdim = false), (x, dim, keepdim))
KL_TORCH_EACH(Tensor::Pair, median)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(Forms, R, name)                                                              \
    Forms(R, name, (x, int dim), (x, dim))                                                         \
    Forms(R, name, (x, bool unbiased), (x, KL_TORCH_KEY(unbiased)))                                \
    Forms(R, name, (x, OptionalIntArrayRef dim, bool unbiased, bool keepdim = false),              \
          (x, dim, unbiased, keepdim))                                                             \
    Forms(R, name, (x, OptionalIntArrayRef dim = nullopt,                                          \
                    const optional<Scalar> &correction = nullopt, bool keepdim = false),           \
          (x, dim, KL_TORCH_KEY(correction), KL_TORCH_KEY(keepdim)))
KL_TORCH_EACH(KL_TORCH_FREE, Tensor::Pair, std_mean)
KL_TORCH_EACH(KL_TORCH_FREE, Tensor::Pair, var_mean)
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
KL_TORCH_BOTH(Tensor::Pair, kthvalue, (x, int64_t k, int64_t dim = -1,
    bool keepdim = false), (x, k, dim, keepdim))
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
KL_TORCH_MEMBER(unfold, (x, int64_t dim, int64_t length, int64_t step), (x, dim, length, step))
KL_TORCH_MEMBER(mT, (x), (x))
#define KL_TORCH_EACH(name) KL_TORCH_BOTH(Tensor, name, (x, IntArrayRef list), (x, list))
KL_TORCH_EACH(broadcast_to) KL_TORCH_EACH(tile)
#undef KL_TORCH_EACH
#define KL_TORCH_EACH(name) KL_TORCH_FREE(Tensor, name, (x), (x))
KL_TORCH_EACH(real) KL_TORCH_EACH(imag) KL_TORCH_EACH(view_as_real) KL_TORCH_EACH(view_as_complex)
#undef KL_TORCH_EACH
KL_TORCH_WITH_CHANGE(as_strided, (x, IntArrayRef shape, IntArrayRef steps,
    optional<int64_t> offset = nullopt), (x, shape, steps, offset))
KL_TORCH_BOTH(Tensor, movedim, (x, int64_t from, int64_t onto), (x, from, onto))
KL_TORCH_BOTH(Tensor, movedim, (x, IntArrayRef from, IntArrayRef onto), (x, from, onto))
KL_TORCH_BOTH(Tensor, unflatten, (x, int64_t dim, IntArrayRef shape), (x, dim, shape))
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

/* Copying, filling and resizing. */
KL_TORCH_CHANGE(fill_diagonal_, (x, const Scalar &value, bool wrap = false), (x, value, wrap))
KL_TORCH_CHANGE(resize_as_, (x, const Tensor &like, optional<MemoryFormat> memory_format = nullopt),
    (x, like, KL_TORCH_KEY(memory_format)))
KL_TORCH_CHANGE(set_, (x), (x))
KL_TORCH_CHANGE(set_, (x, const Tensor &source), (x, source))
KL_TORCH_CHANGE(set_, (x, const Tensor &source, int64_t offset, IntArrayRef shape,
    IntArrayRef steps = {}), (x, source, offset, shape, steps))

/* Gathering and scattering. */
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
#define KL_TORCH_EACH(name, ...)                                                                   \
    KL_TORCH_FREE(Tensor, name, __VA_ARGS__) KL_TORCH_FUNCTION_(name##_, #name "_", __VA_ARGS__)
KL_TORCH_EACH(relu6, (x), (x)) KL_TORCH_EACH(selu, (x), (x)) KL_TORCH_EACH(mish, (x), (x))
KL_TORCH_EACH(hardsigmoid, (x), (x)) KL_TORCH_EACH(hardswish, (x), (x))
KL_TORCH_EACH(elu, (x, const Scalar &alpha = 1, const Scalar &scale = 1,
    const Scalar &input_scale = 1), (x, alpha, scale, input_scale))
KL_TORCH_EACH(celu, (x, const Scalar &alpha = 1.0), (x, alpha))
KL_TORCH_EACH(hardtanh, (x, const Scalar &low = -1, const Scalar &high = 1), (x, low, high))
KL_TORCH_EACH(threshold, (x, const Scalar &limit, const Scalar &value), (x, limit, value))
KL_TORCH_EACH(dropout, (x, double p, bool train), (x, p, train))
#undef KL_TORCH_EACH
KL_TORCH_FREE(Tensor, softplus, (x, const Scalar &beta = 1, const Scalar &limit = 20),
    (x, beta, limit))
KL_TORCH_FREE(Tensor, log_sigmoid, (x), (x))
KL_TORCH_FREE(Tensor, glu, (x, int64_t dim = -1), (x, dim))

/* Layers and losses. */
KL_TORCH_FREE(Tensor, embedding, (weight, const Tensor &places, int64_t padding = -1,
    bool scale_grad = false, bool sparse = false), (weight, places, padding, scale_grad, sparse))
KL_TORCH_FREE(Tensor, one_hot, (x, int64_t classes = -1), (x, classes))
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

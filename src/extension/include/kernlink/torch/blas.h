/* at::cuda::blas, whose matrices are column-major. torch's own baddbmm does the work on views of
 * the memory, so it follows the current stream and torch's settings, and runs on the cpu device. */
// Stands for ATen/cuda/CUDABlas.h
#ifndef KL_TORCH_BLAS_H
#define KL_TORCH_BLAS_H

#include "cuda.h"
#include "from_blob.h"

namespace c10::kernlink {

/* Gives a batch of matrices that are rows x columns once `form` is applied. */
template <class T>
at::Tensor view_matrices(char form, const T *data, int64_t rows, int64_t columns, int64_t leading,
                         int64_t step, int64_t count) {
    TORCH_CHECK(form && strchr("nNtTcC", form),
                "at::cuda::blas: expected 'n', 't' or 'c' for a matrix, and got '", form, "'");
    bool is_plain = form == 'n' || form == 'N';
    int64_t stored_rows = is_plain ? rows : columns, stored_columns = is_plain ? columns : rows;
    if (stored_columns <= 1)
        leading = stored_rows;
    TORCH_CHECK(leading >= stored_rows, "at::cuda::blas: a leading dimension is ", leading,
                ", which is less than the ", stored_rows, " rows of its matrix");
    at::Tensor stored =
        view_memory(data, {count, stored_rows, stored_columns}, IntArrayRef{step, 1, leading}, {},
                    TensorOptions(kCUDA).dtype(dtype_of<T>));
    if (is_plain)
        return stored;
    return form == 't' || form == 'T' ? call<at::Tensor>(".transpose", stored, 1, 2)
                                      : call<at::Tensor>(".adjoint", stored);
}

} // namespace c10::kernlink

namespace at::cuda::blas {

template <class T>
void bgemm(char transa, char transb, int64_t m, int64_t n, int64_t k, opmath_type<T> alpha,
           const T *a, int64_t lda, int64_t stridea, const T *b, int64_t ldb, int64_t strideb,
           opmath_type<T> beta, T *c, int64_t ldc, int64_t stridec, int64_t count) {
    using kernlink::view_matrices;
    kernlink::call<void>("@multiply", view_matrices('n', c, m, n, ldc, stridec, count),
                         view_matrices(transa, a, m, k, lda, stridea, count),
                         view_matrices(transb, b, k, n, ldb, strideb, count), Scalar(alpha),
                         Scalar(beta));
}

template <class T>
void gemm(char transa, char transb, int64_t m, int64_t n, int64_t k, opmath_type<T> alpha,
          const T *a, int64_t lda, const T *b, int64_t ldb, opmath_type<T> beta, T *c,
          int64_t ldc) {
    bgemm<T>(transa, transb, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

} // namespace at::cuda::blas

#endif

/* Element types: their names, and the C++ types that stand for them. */
#ifndef KL_TENSOR_DTYPE_H
#define KL_TENSOR_DTYPE_H

#include "base/buf.h"
#include "kernlink.h"

static inline bool kl_dtype_equal(kl_dtype a, kl_dtype b) {
    return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

static inline bool kl_dtype_is_integer(kl_dtype dtype) {
    return dtype.code == KL_DTYPE_INT || dtype.code == KL_DTYPE_UINT;
}

static inline bool kl_dtype_is_integer_or_bool(kl_dtype dtype) {
    return kl_dtype_is_integer(dtype) || dtype.code == KL_DTYPE_BOOL;
}

/* In bytes, rounded up. */
static inline size_t kl_dtype_size(kl_dtype dtype) {
    return ((size_t)dtype.bits * dtype.lanes + 7) / 8;
}

/* False if a record of that many bytes cannot be described. */
bool kl_dtype_record(size_t size, kl_dtype *out);

/* Reads a name as NumPy and ml_dtypes spell it: "float32", "bfloat16", "float8_e5m2". */
bool kl_dtype_parse(const char *name, kl_dtype *out);
/* Reads whatever a user may call a dtype: such a name, or one of NumPy's other spellings, as in
 * "double", "f4", "<i8" and "?". False for a byte order that is not this machine's. */
bool kl_dtype_parse_spelling(const char *text, kl_dtype *out);
void kl_dtype_add_name(kl_buf *out, kl_dtype dtype);

/* The dtype of a number type of CUDA or a known library, which the language takes for a struct:
 * "__half", "c10::Half", "cuda::std::complex<float>", or "float4", which has four lanes. The name
 * must have its namespaces, since anyone may use these names in another. */
bool kl_dtype_of_cuda_type(const char *name, kl_dtype *out);

/* The C++ type for a dtype that is one real number or a bool, or NULL. */
const char *kl_dtype_cuda_name(kl_dtype dtype);

/* The bits of value in a floating-point dtype narrower than float, rounded to nearest even. The
 * 8-bit types saturate, as CUDA's do. False for any other dtype. */
bool kl_dtype_narrow(kl_dtype dtype, double value, uint16_t *out);
/* The reverse. NaN for any other dtype. */
double kl_dtype_widen(kl_dtype dtype, uint16_t bits);

#endif

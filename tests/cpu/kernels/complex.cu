// The operators and functions of thrust::complex. Each thread writes one row of out.
#include <thrust/complex.h>

template <class T>
__global__ void operations(const thrust::complex<T> *x, const thrust::complex<T> *y,
                           thrust::complex<T> scale, thrust::complex<T> *out) {
    typedef thrust::complex<T> C;
    static_assert(sizeof(C) == 2 * sizeof(T) && alignof(C) == sizeof(C));
    const C a = x[blockIdx.x], b = y[blockIdx.x];
    const T r = b.real();
    C c = a, d;
    c += b, c *= b, c -= r, c /= scale, c *= 2, c += 1.0, c /= r, c -= a;
    d = r, d.imag(a.real());
    const C row[] = {
        a + b,
        a - b,
        a * b,
        a / b,
        a + r,
        r - a,
        a * r,
        r / a,
        a / r,
        -a,
        +a,
        c,
        d,
        2 * a,
        a * 0.5,
        conj(a),
        abs(a),
        arg(a),
        norm(a),
        proj(a),
        exp(a),
        log(a),
        log10(a),
        sqrt(a),
        sin(a),
        cos(a),
        tan(a),
        sinh(a),
        cosh(a),
        tanh(a),
        asin(a),
        acos(a),
        atan(a),
        asinh(a),
        acosh(a),
        atanh(a),
        pow(a, b),
        pow(a, r),
        pow(r, a),
        pow(a, 2),
        thrust::polar(r, a.imag()),
        a * thrust::complex<double>(0, 1),
        C((a == a) + 2 * (a != b), (C(r) == r) + 2 * (r != C(r, 1))),
    };
    for (int i = 0; i < 43; i++)
        out[43 * blockIdx.x + i] = row[i];
}

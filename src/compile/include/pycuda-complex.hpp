/* Stands in for PyCUDA's header of this name. */
#ifndef __KL_PYCUDA_COMPLEX
#define __KL_PYCUDA_COMPLEX

/* PyCUDA's sources often include it inside extern "C". */
extern "C++" {
#include <cuda/std/complex>

namespace pycuda {
#define __KL_COMPLEX_ALIGNMENT alignof(Real)
#define __KL_COMPLEX_DEFAULT                                                                       \
    __host__ __device__ constexpr complex() : _M_re(), _M_im() {}
#include <kl_peer_complex.h>
} // namespace pycuda
}

#endif

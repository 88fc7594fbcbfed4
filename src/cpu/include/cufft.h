/* The element types of cuFFT, which kernels use too. The cpu device has none of its functions. */
#pragma once
#pragma GCC system_header

#include "cuComplex.h"
#include "driver_types.h"

typedef float cufftReal;
typedef double cufftDoubleReal;
typedef cuComplex cufftComplex;
typedef cuDoubleComplex cufftDoubleComplex;

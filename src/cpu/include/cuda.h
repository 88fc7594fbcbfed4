/* The driver API's header, which many programs include without need. The cpu device has none of its
 * functions. */
#pragma once
#pragma GCC system_header

#define CUDA_VERSION 12000

#ifndef __CUDACC__
#include <stdint.h>
#include <stdlib.h>
#endif

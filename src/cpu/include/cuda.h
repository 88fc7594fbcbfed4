/* Many programs include this for nothing but the version. The cpu device has no driver API. */
#pragma once
#pragma GCC system_header

#ifndef __KERNLINK_CPU__
#include <stdint.h>
#include <stdlib.h>
#endif

#define CUDA_VERSION 12000

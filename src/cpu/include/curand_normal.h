/* A part of curand_kernel.h, which some programs include by name. */
#include "curand_kernel.h"

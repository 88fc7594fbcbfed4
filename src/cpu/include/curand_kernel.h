/* cuRAND's device API: the states of three generators, with the layouts that they have on a GPU. A
 * plain C++ file gets only these, so that it can allocate them. */
#pragma once
#pragma GCC system_header

#include "curand.h"
#include "kl_vectors.h"

/* Normal values come in pairs. A state keeps the second of each precision for the next call. */
#define __KL_SPARE_NORMALS                                                                         \
    int boxmuller_flag;                                                                            \
    int boxmuller_flag_double;                                                                     \
    float boxmuller_extra;                                                                         \
    double boxmuller_extra_double

typedef struct curandStateXORWOW {
    unsigned d, v[5];
    __KL_SPARE_NORMALS;
} curandStateXORWOW_t, curandState_t, curandState;

typedef struct curandStatePhilox4_32_10 {
    uint4 ctr;
    uint4 output; /* the block that ctr and key give */
    uint2 key;
    unsigned STATE; /* the index of the next word of output */
    __KL_SPARE_NORMALS;
} curandStatePhilox4_32_10_t;

typedef struct curandStateMRG32k3a {
    unsigned s1[3], s2[3];
    __KL_SPARE_NORMALS;
} curandStateMRG32k3a_t;

#ifdef __CUDACC__
#include "kl_random_bits.h"
#include "kl_random_distributions.h"
#endif

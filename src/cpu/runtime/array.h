/* A CUDA array: this header, and then its elements in rows without padding. */
#ifndef KL_CPU_RUNTIME_ARRAY_H
#define KL_CPU_RUNTIME_ARRAY_H

#include "cpu/include/texture_types.h"

struct cudaArray {
    struct cudaChannelFormatDesc format;
    struct cudaExtent extent; /* as the user gave it, with 0 for an axis that the array lacks */
    unsigned flags;
    size_t element_size, pitch, rows, slices;
    _Alignas(16) char data[];
};

#endif

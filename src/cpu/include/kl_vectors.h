/* The vector types and their make_ functions, with the sizes and alignments of a GPU. */
#ifndef __VECTOR_TYPES_H__
#define __VECTOR_TYPES_H__
#pragma GCC system_header

#include "host_defines.h"

#ifdef __cplusplus
#define __KL_VECTOR_NAME(name)
#define __KL_VECTOR_VALUE(name)
#else
#define __KL_VECTOR_NAME(name) typedef struct name name;
#define __KL_VECTOR_VALUE(name) (name)
#endif

#define __KL_VECTOR(name, alignment, members, parameters, ...)                                     \
    __KL_VECTOR_NAME(name)                                                                         \
    struct alignment name {                                                                        \
        members __VA_ARGS__;                                                                       \
    };                                                                                             \
    __KL_CONSTEXPR name make_##name parameters {                                                   \
        return __KL_VECTOR_VALUE(name){__VA_ARGS__};                                               \
    }

#define __KL_VECTOR4(name, type, alignment)                                                        \
    __KL_VECTOR(name, __builtin_align__(alignment), type, (type x, type y, type z, type w), x, y,  \
                z, w)

#define __KL_VECTORS(name, type)                                                                   \
    __KL_VECTOR(name##1, , type, (type x), x)                                                      \
    __KL_VECTOR(name##2, __builtin_align__(2 * sizeof(type)), type, (type x, type y), x, y)        \
    __KL_VECTOR(name##3, , type, (type x, type y, type z), x, y, z)                                \
    __KL_VECTOR4(name##4, type, sizeof(type) < 4 ? 4 * sizeof(type) : 16)

#define __KL_WIDE_VECTORS(name, type)                                                              \
    __KL_VECTORS(name, type)                                                                       \
    __KL_VECTOR4(name##4_16a, type, 16)                                                            \
    __KL_VECTOR4(name##4_32a, type, 32)

__KL_VECTORS(char, signed char)
__KL_VECTORS(uchar, unsigned char)
__KL_VECTORS(short, short)
__KL_VECTORS(ushort, unsigned short)
__KL_VECTORS(int, int)
__KL_VECTORS(uint, unsigned)
__KL_VECTORS(float, float)
__KL_WIDE_VECTORS(long, long)
__KL_WIDE_VECTORS(ulong, unsigned long)
__KL_WIDE_VECTORS(longlong, long long)
__KL_WIDE_VECTORS(ulonglong, unsigned long long)
__KL_WIDE_VECTORS(double, double)

typedef struct dim3 {
    unsigned x, y, z;
#ifdef __cplusplus
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const {
        return {x, y, z};
    }
#endif
} dim3;

#endif

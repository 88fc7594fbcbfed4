#include "compile/stand_ins.h"

#include "base/file.h"
#include "base/text.h"

#define DEFINE(name, value) "#ifndef " #name "\n#define " #name " " value "\n#endif\n"
#define USING(name) "using ::" #name "; "
#define BOTH_SIGNS(bits, type)                                                                     \
    "typedef signed " type " int" #bits "_t; typedef unsigned " type " uint" #bits "_t;\n"

/* libcu++ declares the same global names under NVRTC, with int64_t as long long, and does not guard
 * its macros. So where it is installed, they come from it. */
// clang-format off
static const char integers[] =
    "#pragma once\n"
    "#if __has_include(<cuda/std/cstdint>)\n#include <cuda/std/cstdint>\n#else\n"
    BOTH_SIGNS(8, "char") BOTH_SIGNS(16, "short") BOTH_SIGNS(32, "int") BOTH_SIGNS(64, "long long")
    BOTH_SIGNS(ptr, "long long") BOTH_SIGNS(max, "long long")
    "#endif\n"
    DEFINE(INT8_MIN, "(-128)") DEFINE(INT8_MAX, "127") DEFINE(UINT8_MAX, "255")
    DEFINE(INT16_MIN, "(-32768)") DEFINE(INT16_MAX, "32767") DEFINE(UINT16_MAX, "65535")
    DEFINE(INT32_MIN, "(-2147483647 - 1)") DEFINE(INT32_MAX, "2147483647")
    DEFINE(UINT32_MAX, "4294967295U")
    DEFINE(INT64_MIN, "(-9223372036854775807LL - 1)") DEFINE(INT64_MAX, "9223372036854775807LL")
    DEFINE(UINT64_MAX, "18446744073709551615ULL") DEFINE(SIZE_MAX, "18446744073709551615UL");

static const char integer_limits[] =
    "#pragma once\n"
    "#if __has_include(<cuda/std/climits>)\n#include <cuda/std/climits>\n#endif\n"
    DEFINE(CHAR_BIT, "8") DEFINE(SCHAR_MIN, "(-128)") DEFINE(SCHAR_MAX, "127") DEFINE(UCHAR_MAX, "255")
    DEFINE(SHRT_MIN, "(-32768)") DEFINE(SHRT_MAX, "32767") DEFINE(USHRT_MAX, "65535")
    DEFINE(INT_MIN, "(-2147483647 - 1)") DEFINE(INT_MAX, "2147483647") DEFINE(UINT_MAX, "4294967295U")
    DEFINE(LONG_MIN, "(-9223372036854775807L - 1)") DEFINE(LONG_MAX, "9223372036854775807L")
    DEFINE(ULONG_MAX, "18446744073709551615UL")
    DEFINE(LLONG_MIN, "(-9223372036854775807LL - 1)") DEFINE(LLONG_MAX, "9223372036854775807LL")
    DEFINE(ULLONG_MAX, "18446744073709551615ULL");

static const char float_limits[] =
    "#pragma once\n"
    "#if __has_include(<cuda/std/cfloat>)\n#include <cuda/std/cfloat>\n#endif\n"
    DEFINE(FLT_MAX, "3.40282346638528859812e+38F") DEFINE(FLT_MIN, "1.17549435082228750797e-38F")
    DEFINE(FLT_EPSILON, "1.1920928955078125e-7F")
    DEFINE(DBL_MAX, "1.79769313486231570815e+308") DEFINE(DBL_MIN, "2.22507385850720138309e-308")
    DEFINE(DBL_EPSILON, "2.22044604925031308085e-16");

/* libcu++ defines INFINITY and NAN again, which would give warning 47. */
static const char math[] =
    "#pragma once\n#pragma nv_diag_suppress 47\n"
    DEFINE(INFINITY, "__INFINITY__") DEFINE(NAN, "__NAN__")
    DEFINE(HUGE_VALF, "__INFINITY__") DEFINE(HUGE_VAL, "((double)__INFINITY__)")
    DEFINE(M_E, "2.71828182845904523536") DEFINE(M_LOG2E, "1.44269504088896340736")
    DEFINE(M_LOG10E, "0.434294481903251827651") DEFINE(M_LN2, "0.693147180559945309417")
    DEFINE(M_LN10, "2.30258509299404568402") DEFINE(M_PI, "3.14159265358979323846")
    DEFINE(M_PI_2, "1.57079632679489661923") DEFINE(M_PI_4, "0.785398163397448309616")
    DEFINE(M_1_PI, "0.318309886183790671538") DEFINE(M_2_PI, "0.636619772367581343076")
    DEFINE(M_2_SQRTPI, "1.12837916709551257390") DEFINE(M_SQRT2, "1.41421356237309504880")
    DEFINE(M_SQRT1_2, "0.707106781186547524401");

static const char std_integers[] =
    "#include <stdint.h>\nnamespace std { "
    USING(int8_t) USING(int16_t) USING(int32_t) USING(int64_t) USING(intptr_t)
    USING(uint8_t) USING(uint16_t) USING(uint32_t) USING(uint64_t) USING(uintptr_t) "}\n";

static const char std_math[] =
    "#include <math.h>\nnamespace std { "
    USING(abs) USING(fabs) USING(fmin) USING(fmax) USING(fmod) USING(fma) USING(copysign)
    USING(floor) USING(ceil) USING(trunc) USING(round) USING(rint) USING(nearbyint)
    USING(sqrt) USING(cbrt) USING(hypot) USING(pow) USING(exp) USING(exp2) USING(expm1)
    USING(log) USING(log2) USING(log10) USING(log1p) USING(erf) USING(erfc) USING(lgamma)
    USING(sin) USING(cos) USING(tan) USING(asin) USING(acos) USING(atan) USING(atan2)
    USING(sinh) USING(cosh) USING(tanh) USING(isnan) USING(isinf) USING(isfinite) "}\n";

static const char driver_types[] =
    "#pragma once\n"
    "typedef struct CUtensorMap_st {\n"
    "    alignas(__CUDACC_VER_MAJOR__ < 13 ? 64 : 128) unsigned long long opaque[16];\n"
    "} CUtensorMap;\n";
// clang-format on

static const char std_sizes[] = "namespace std { " USING(size_t) USING(ptrdiff_t) "}\n";

#define FROM_LIBCUDACXX(name)                                                                      \
    { name, "#include <cuda/std/" name ">\nnamespace std { using namespace ::cuda::std; }\n" }

/* The empty ones declare only what NVRTC builds in: printf, assert, malloc, memcpy and so on.
 * Kernels include cuda.h out of habit, or for CUtensorMap; the rest of it is for the host. */
static const kl_embedded_file standard[] = {
    {"stdint.h", integers},
    {"cstdint", std_integers},
    {"limits.h", integer_limits},
    {"climits", "#include <limits.h>\n"},
    {"float.h", float_limits},
    {"cfloat", "#include <float.h>\n"},
    {"math.h", math},
    {"cmath", std_math},
    {"stddef.h", ""},
    {"cstddef", std_sizes},
    {"stdlib.h", ""},
    {"cstdlib", std_sizes},
    {"stdio.h", ""},
    {"cstdio", ""},
    {"string.h", ""},
    {"cstring", ""},
    {"assert.h", ""},
    {"cassert", ""},
    {"cuda.h", driver_types},
    FROM_LIBCUDACXX("type_traits"),
    FROM_LIBCUDACXX("limits"),
    FROM_LIBCUDACXX("utility"),
    {KL_IMPLICIT_HEADER, "#include <stdint.h>\n#include <limits.h>\n#include <float.h>\n"
                         "#include <math.h>\ntypedef unsigned int uint;\n"},
};

const kl_embedded_file *kl_stand_in(size_t index) {
    const kl_embedded_file *file = index < KL_COUNT(standard)
                                       ? &standard[index]
                                       : &kl_peer_headers[index - KL_COUNT(standard)];
    return file->name ? file : NULL;
}

kl_error *kl_peer_headers_write(const char *dir) {
    kl_error *err = NULL;
    for (const kl_embedded_file *header = kl_peer_headers; !err && header->name; header++) {
        char *path = kl_path_join(dir, header->name);
        char *parent = path ? kl_path_dir(path) : NULL;
        err = parent ? kl_dir_make(parent) : kl_error_no_memory();
        if (!err)
            err = kl_file_write(path, header->text, strlen(header->text));
        kl_free(parent);
        kl_free(path);
    }
    return err;
}

bool kl_implicit_header_declares(const char *name, size_t length) {
    static const char *const macros[] = {integers, integer_limits, float_limits, math};
    for (size_t i = 0; *name >= 'A' && *name <= 'Z' && i < KL_COUNT(macros); i++)
        if (kl_is_one_of(name, length, macros[i]))
            return true;
    return kl_is_one_of(name, length,
                        "uint int8_t int16_t int32_t int64_t intptr_t uint8_t "
                        "uint16_t uint32_t uint64_t uintptr_t");
}

#include "tensor/dtype.h"

#include "base/text.h"

#include <math.h>

typedef struct named_dtype {
    const char *name;
    kl_dtype dtype;
} named_dtype;

static const struct {
    const char *name;
    kl_dtype dtype;
    const char *cuda_name; /* for kl_dtype_cuda_name */
} dtypes[] = {
    {"bool", {KL_DTYPE_BOOL, 8, 1}, "bool"},
    {"int8", {KL_DTYPE_INT, 8, 1}, "signed char"},
    {"int16", {KL_DTYPE_INT, 16, 1}, "short"},
    {"int32", {KL_DTYPE_INT, 32, 1}, "int"},
    {"int64", {KL_DTYPE_INT, 64, 1}, "long long"},
    {"uint8", {KL_DTYPE_UINT, 8, 1}, "unsigned char"},
    {"uint16", {KL_DTYPE_UINT, 16, 1}, "unsigned short"},
    {"uint32", {KL_DTYPE_UINT, 32, 1}, "unsigned int"},
    {"uint64", {KL_DTYPE_UINT, 64, 1}, "unsigned long long"},
    {"float16", {KL_DTYPE_FLOAT, 16, 1}, "__half"},
    {"float32", {KL_DTYPE_FLOAT, 32, 1}, "float"},
    {"float64", {KL_DTYPE_FLOAT, 64, 1}, "double"},
    {"bfloat16", {KL_DTYPE_BFLOAT, 16, 1}, "__nv_bfloat16"},
    {"complex32", {KL_DTYPE_COMPLEX, 32, 1}, NULL},
    {"complex64", {KL_DTYPE_COMPLEX, 64, 1}, NULL},
    {"complex128", {KL_DTYPE_COMPLEX, 128, 1}, NULL},
    {"float8_e4m3fn", {KL_DTYPE_FLOAT8_E4M3FN, 8, 1}, "__nv_fp8_e4m3"},
    {"float8_e4m3fnuz", {KL_DTYPE_FLOAT8_E4M3FN + 1, 8, 1}, NULL},
    {"float8_e5m2", {KL_DTYPE_FLOAT8_E5M2, 8, 1}, "__nv_fp8_e5m2"},
    {"float8_e5m2fnuz", {KL_DTYPE_FLOAT8_E5M2 + 1, 8, 1}, NULL},
    {"float8_e8m0fnu", {KL_DTYPE_FLOAT8_E8M0FNU, 8, 1}, "__nv_fp8_e8m0"},
};

bool kl_dtype_record(size_t size, kl_dtype *out) {
    for (size_t unit = 1; unit <= 16 && size % unit == 0; unit *= 2) {
        if (size && size / unit <= UINT16_MAX) {
            *out = (kl_dtype){KL_DTYPE_RECORD, (uint8_t)(unit * 8), (uint16_t)(size / unit)};
            return true;
        }
    }
    return false;
}

bool kl_dtype_parse(const char *name, kl_dtype *out) {
    for (size_t i = 0; i < KL_COUNT(dtypes); i++) {
        if (kl_equal(dtypes[i].name, name)) {
            *out = dtypes[i].dtype;
            return true;
        }
    }
    return false;
}

static bool is_listed(const char *words, const char *word) {
    for (size_t length; *words; words += length + (words[length] != 0)) {
        length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return true;
    }
    return false;
}

/* NumPy's spellings on 64-bit Linux, which is little-endian on both of our architectures. */
bool kl_dtype_parse_spelling(const char *text, kl_dtype *out) {
    static const struct {
        const char *name, *codes, *aliases; /* only a code may follow a byte order */
    } spellings[] = {
        {"bool", "b1 ?", "bool_"},
        {"int8", "i1 b", "byte"},
        {"int16", "i2 h", "short"},
        {"int32", "i4 i", "intc"},
        {"int64", "i8 l q p n", "int int_ intp long longlong"},
        {"uint8", "u1 B", "ubyte"},
        {"uint16", "u2 H", "ushort"},
        {"uint32", "u4 I", "uintc"},
        {"uint64", "u8 L Q P N", "uint uintp ulong ulonglong"},
        {"float16", "f2 e", "half"},
        {"float32", "f4 f", "single"},
        {"float64", "f8 d", "double float"},
        {"complex64", "c8 F", "csingle"},
        {"complex128", "c16 D", "cdouble complex"},
    };
    const char *code = text + (*text && strchr("<>=|", *text));
    for (size_t i = 0; i < KL_COUNT(spellings); i++) {
        if (!is_listed(spellings[i].codes, code) && !is_listed(spellings[i].aliases, text))
            continue;
        kl_dtype dtype;
        if (!kl_dtype_parse(spellings[i].name, &dtype) || (*text == '>' && dtype.bits > 8))
            return false;
        *out = dtype;
        return true;
    }
    return kl_dtype_parse(text, out);
}

void kl_dtype_add_name(kl_buf *out, kl_dtype dtype) {
    if (dtype.code == KL_DTYPE_RECORD) {
        kl_buf_printf(out, "%zu-byte record", kl_dtype_size(dtype));
        return;
    }
    size_t i = 0;
    while (i < KL_COUNT(dtypes) &&
           (dtypes[i].dtype.code != dtype.code || dtypes[i].dtype.bits != dtype.bits))
        i++;
    if (i < KL_COUNT(dtypes))
        kl_buf_puts(out, dtypes[i].name);
    else if (dtype.code == KL_DTYPE_FLOAT4_E2M1FN) /* NumPy's dtype of this name is not packed */
        kl_buf_puts(out, "float4_e2m1fn");
    else
        kl_buf_printf(out, "%u-bit DLPack type %u", dtype.bits, dtype.code);
    if (dtype.lanes != 1)
        kl_buf_printf(out, "x%u", dtype.lanes);
}

/* "float4", and "double4_16a" as CUDA 13 spells the wide ones. */
static bool find_vector(const char *name, kl_dtype *out) {
    static const named_dtype components[] = {
        {"char", {KL_DTYPE_INT, 8, 1}},      {"uchar", {KL_DTYPE_UINT, 8, 1}},
        {"short", {KL_DTYPE_INT, 16, 1}},    {"ushort", {KL_DTYPE_UINT, 16, 1}},
        {"int", {KL_DTYPE_INT, 32, 1}},      {"uint", {KL_DTYPE_UINT, 32, 1}},
        {"long", {KL_DTYPE_INT, 64, 1}},     {"ulong", {KL_DTYPE_UINT, 64, 1}},
        {"longlong", {KL_DTYPE_INT, 64, 1}}, {"ulonglong", {KL_DTYPE_UINT, 64, 1}},
        {"float", {KL_DTYPE_FLOAT, 32, 1}},  {"double", {KL_DTYPE_FLOAT, 64, 1}},
    };
    for (size_t i = 0; i < KL_COUNT(components); i++) {
        if (!kl_starts_with(name, components[i].name))
            continue;
        const char *lanes = name + strlen(components[i].name);
        if (*lanes >= '1' && *lanes <= '4' &&
            (!lanes[1] || kl_equal(lanes, "4_16a") || kl_equal(lanes, "4_32a"))) {
            *out = components[i].dtype;
            out->lanes = (uint16_t)(*lanes - '0');
            return true;
        }
    }
    return false;
}

bool kl_dtype_of_cuda_type(const char *name, kl_dtype *out) {
    /* These names lack their leading underscores, which the usual aliases drop. A template has no
     * such alias. */
    static const named_dtype types[] = {
        {"half", {KL_DTYPE_FLOAT, 16, 1}},
        {"half_raw", {KL_DTYPE_FLOAT, 16, 1}},
        {"half2", {KL_DTYPE_FLOAT, 16, 2}},
        {"nv_bfloat16", {KL_DTYPE_BFLOAT, 16, 1}},
        {"nv_bfloat16_raw", {KL_DTYPE_BFLOAT, 16, 1}},
        {"nv_bfloat162", {KL_DTYPE_BFLOAT, 16, 2}},
        {"nv_fp8_e4m3", {KL_DTYPE_FLOAT8_E4M3FN, 8, 1}},
        {"nv_fp8x2_e4m3", {KL_DTYPE_FLOAT8_E4M3FN, 8, 2}},
        {"nv_fp8x4_e4m3", {KL_DTYPE_FLOAT8_E4M3FN, 8, 4}},
        {"nv_fp8_e5m2", {KL_DTYPE_FLOAT8_E5M2, 8, 1}},
        {"nv_fp8x2_e5m2", {KL_DTYPE_FLOAT8_E5M2, 8, 2}},
        {"nv_fp8x4_e5m2", {KL_DTYPE_FLOAT8_E5M2, 8, 4}},
        {"nv_fp8_e8m0", {KL_DTYPE_FLOAT8_E8M0FNU, 8, 1}},
        {"nv_fp8x2_e8m0", {KL_DTYPE_FLOAT8_E8M0FNU, 8, 2}},
        {"nv_fp8x4_e8m0", {KL_DTYPE_FLOAT8_E8M0FNU, 8, 4}},
        {"nv_fp4x2_e2m1", {KL_DTYPE_FLOAT4_E2M1FN, 4, 2}},
        {"nv_fp4x4_e2m1", {KL_DTYPE_FLOAT4_E2M1FN, 4, 4}},
        {"dim3", {KL_DTYPE_UINT, 32, 3}},
        {"cuComplex", {KL_DTYPE_FLOAT, 32, 2}},
        {"cuFloatComplex", {KL_DTYPE_FLOAT, 32, 2}},
        {"cuDoubleComplex", {KL_DTYPE_FLOAT, 64, 2}},
        {"float _Complex", {KL_DTYPE_COMPLEX, 64, 1}},
        {"double _Complex", {KL_DTYPE_COMPLEX, 128, 1}},
        {"cutlass::half_t", {KL_DTYPE_FLOAT, 16, 1}},
        {"cutlass::bfloat16_t", {KL_DTYPE_BFLOAT, 16, 1}},
        {"cutlass::float_e4m3_t", {KL_DTYPE_FLOAT8_E4M3FN, 8, 1}},
        {"cutlass::float_e5m2_t", {KL_DTYPE_FLOAT8_E5M2, 8, 1}},
        {"cutlass::float_ue8m0_t", {KL_DTYPE_FLOAT8_E8M0FNU, 8, 1}},
        {"c10::Half", {KL_DTYPE_FLOAT, 16, 1}},
        {"c10::BFloat16", {KL_DTYPE_BFLOAT, 16, 1}},
        {"c10::Float8_e4m3fn", {KL_DTYPE_FLOAT8_E4M3FN, 8, 1}},
        {"c10::Float8_e4m3fnuz", {KL_DTYPE_FLOAT8_E4M3FN + 1, 8, 1}},
        {"c10::Float8_e5m2", {KL_DTYPE_FLOAT8_E5M2, 8, 1}},
        {"c10::Float8_e5m2fnuz", {KL_DTYPE_FLOAT8_E5M2 + 1, 8, 1}},
        {"c10::Float8_e8m0fnu", {KL_DTYPE_FLOAT8_E8M0FNU, 8, 1}},
        {"c10::Float4_e2m1fn_x2", {KL_DTYPE_FLOAT4_E2M1FN, 4, 2}},
        {"complex<__half>", {KL_DTYPE_COMPLEX, 32, 1}},
        {"complex<c10::Half>", {KL_DTYPE_COMPLEX, 32, 1}},
        {"complex<cutlass::half_t>", {KL_DTYPE_COMPLEX, 32, 1}},
        {"complex<float>", {KL_DTYPE_COMPLEX, 64, 1}},
        {"complex<double>", {KL_DTYPE_COMPLEX, 128, 1}},
    };
    /* A complex type may be in any namespace: each library has its own, and so do many programs. */
    const char *in_namespace = strstr(name, "::complex<");
    const char *bare = strchr(name, '<') ? name : name + strspn(name, "_");
    for (size_t i = 0; i < KL_COUNT(types); i++) {
        if (kl_equal(types[i].name, in_namespace ? in_namespace + 2 : bare)) {
            *out = types[i].dtype;
            return true;
        }
    }
    return find_vector(name, out);
}

const char *kl_dtype_cuda_name(kl_dtype dtype) {
    for (size_t i = 0; i < KL_COUNT(dtypes); i++)
        if (kl_dtype_equal(dtypes[i].dtype, dtype))
            return dtypes[i].cuda_name;
    return NULL;
}

static const struct {
    kl_dtype dtype;
    int fraction_bits, bias;
    uint16_t overflow, not_a_number;
    bool has_infinity;
} formats[] = {
    {{KL_DTYPE_FLOAT, 16, 1}, 10, 15, 0x7c00, 0x7fff, true},
    {{KL_DTYPE_BFLOAT, 16, 1}, 7, 127, 0x7f80, 0x7fff, true},
    {{KL_DTYPE_FLOAT8_E4M3FN, 8, 1}, 3, 7, 0x7e, 0x7f, false},
    {{KL_DTYPE_FLOAT8_E5M2, 8, 1}, 2, 15, 0x7b, 0x7f, true},
};

static size_t find_format(kl_dtype dtype) {
    size_t i = 0;
    while (i < KL_COUNT(formats) && !kl_dtype_equal(formats[i].dtype, dtype))
        i++;
    return i;
}

double kl_dtype_widen(kl_dtype dtype, uint16_t bits) {
    size_t i = find_format(dtype);
    if (i == KL_COUNT(formats))
        return NAN;
    unsigned all = formats[i].not_a_number, magnitude = bits & all,
             one = 1U << formats[i].fraction_bits;
    int exponent = (int)(magnitude / one);
    double value = ldexp(magnitude % one + (exponent ? one : 0),
                         (exponent ? exponent : 1) - formats[i].bias - formats[i].fraction_bits);
    if (magnitude == all || (formats[i].has_infinity && magnitude / one == all / one))
        value = magnitude % one ? NAN : INFINITY;
    return bits > all ? -value : value;
}

bool kl_dtype_narrow(kl_dtype dtype, double value, uint16_t *out) {
    size_t i = find_format(dtype);
    if (i == KL_COUNT(formats))
        return false;
    /* Counted in steps of its own exponent, a magnitude is its fraction with the hidden bit. Adding
     * that to the exponent field handles subnormals and a carry from rounding alike. */
    int least = 1 - formats[i].bias, fraction_bits = formats[i].fraction_bits;
    int exponent = isfinite(value) && value != 0 && ilogb(value) > least ? ilogb(value) : least;
    double bits = nearbyint(ldexp(fabs(value), fraction_bits - exponent)) +
                  ldexp(exponent - least, fraction_bits);
    if (isnan(value))
        *out = formats[i].not_a_number;
    else
        *out = (uint16_t)((bits < formats[i].overflow ? (unsigned)bits : formats[i].overflow) |
                          (signbit(value) ? 1U << (dtype.bits - 1) : 0));
    return true;
}

/* Intrinsics: bit operations, conversions, arithmetic with a chosen rounding, and cached loads. */
#pragma once
#pragma GCC system_header

#include "kl_conversions.h"

/* Bits */

#define __KL_REINTERPRET(name, To, From)                                                           \
    inline To name(From x) {                                                                       \
        return __kl::bits_as<To>(x);                                                               \
    }

__KL_REINTERPRET(__float_as_int, int, float);
__KL_REINTERPRET(__float_as_uint, unsigned, float);
__KL_REINTERPRET(__int_as_float, float, int);
__KL_REINTERPRET(__uint_as_float, float, unsigned);
__KL_REINTERPRET(__double_as_longlong, long long, double);
__KL_REINTERPRET(__longlong_as_double, double, long long);
__KL_REINTERPRET(__double2loint, int, double);

inline int __double2hiint(double x) {
    return int(__double_as_longlong(x) >> 32);
}

namespace __kl {
inline unsigned long long join(unsigned high, unsigned low) {
    return (unsigned long long)high << 32 | low;
}
} // namespace __kl

inline double __hiloint2double(int high, int low) {
    return __longlong_as_double(__kl::join(high, low));
}

inline int __popc(unsigned x) {
    return __builtin_popcount(x);
}

inline int __popcll(unsigned long long x) {
    return __builtin_popcountll(x);
}

inline int __clz(int x) {
    return x ? __builtin_clz(x) : 32;
}

inline int __clzll(long long x) {
    return x ? __builtin_clzll(x) : 64;
}

inline int __ffs(int x) {
    return __builtin_ffs(x);
}

inline int __ffsll(long long x) {
    return __builtin_ffsll(x);
}

inline unsigned long long __brevll(unsigned long long x) {
    x = (x >> 1 & 0x5555555555555555) | (x & 0x5555555555555555) << 1;
    x = (x >> 2 & 0x3333333333333333) | (x & 0x3333333333333333) << 2;
    x = (x >> 4 & 0x0f0f0f0f0f0f0f0f) | (x & 0x0f0f0f0f0f0f0f0f) << 4;
    return __builtin_bswap64(x);
}

inline unsigned __brev(unsigned x) {
    return unsigned(__brevll(x) >> 32);
}

/* The position of the offset-th set bit, counting up or down from base. */
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0)
        return base < 32 && (mask >> base & 1) ? base : 0xffffffff;
    int step = offset > 0 ? 1 : -1;
    for (unsigned bit = base; bit < 32; bit += step)
        if ((mask >> bit & 1) && (offset -= step) == 0)
            return bit;
    return 0xffffffff;
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= unsigned(__kl::join(y, x) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

#define __KL_FUNNEL_SHIFTS(suffix, amount)                                                         \
    inline unsigned __funnelshift_l##suffix(unsigned low, unsigned high, unsigned shift) {         \
        return unsigned(__kl::join(high, low) << (amount) >> 32);                                  \
    }                                                                                              \
    inline unsigned __funnelshift_r##suffix(unsigned low, unsigned high, unsigned shift) {         \
        return unsigned(__kl::join(high, low) >> (amount));                                        \
    }

__KL_FUNNEL_SHIFTS(, shift & 31);
__KL_FUNNEL_SHIFTS(c, shift < 32 ? shift : 32);

/* Integer arithmetic */

#define __KL_INTEGER_FUNCTION(name, type, Wide, expression)                                        \
    inline type name(type x, type y) {                                                             \
        Wide a = x, b = y;                                                                         \
        return (type)(expression);                                                                 \
    }

__KL_INTEGER_FUNCTION(__mulhi, int, long long, (a * b) >> 32);
__KL_INTEGER_FUNCTION(__umulhi, unsigned, unsigned long long, (a * b) >> 32);
__KL_INTEGER_FUNCTION(__mul64hi, long long, __int128, (a * b) >> 64);
__KL_INTEGER_FUNCTION(__umul64hi, unsigned long long, unsigned __int128, (a * b) >> 64);
__KL_INTEGER_FUNCTION(__mul24, int, unsigned, (int(a << 8) >> 8) * (int(b << 8) >> 8));
__KL_INTEGER_FUNCTION(__umul24, unsigned, unsigned, (a & 0xffffff) * (b & 0xffffff));
__KL_INTEGER_FUNCTION(__hadd, int, long long, (a + b) >> 1);
__KL_INTEGER_FUNCTION(__rhadd, int, long long, (a + b + 1) >> 1);
__KL_INTEGER_FUNCTION(__uhadd, unsigned, long long, (a + b) >> 1);
__KL_INTEGER_FUNCTION(__urhadd, unsigned, long long, (a + b + 1) >> 1);

inline unsigned __sad(int x, int y, unsigned sum) {
    return sum + (x < y ? unsigned(y) - x : unsigned(x) - y);
}

inline unsigned __usad(unsigned x, unsigned y, unsigned sum) {
    return sum + (x < y ? y - x : x - y);
}

#define __KL_DOT_PRODUCTS(type, Bytes, Shorts)                                                     \
    inline type __dp4a(Bytes a, Bytes b, type sum) {                                               \
        return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;                                \
    }                                                                                              \
    inline type __dp2a_lo(Shorts a, Bytes b, type sum) {                                           \
        return sum + a.x * b.x + a.y * b.y;                                                        \
    }                                                                                              \
    inline type __dp2a_hi(Shorts a, Bytes b, type sum) {                                           \
        return sum + a.x * b.z + a.y * b.w;                                                        \
    }                                                                                              \
    inline type __dp4a(type a, type b, type sum) {                                                 \
        return __dp4a(__kl::bits_as<Bytes>(a), __kl::bits_as<Bytes>(b), sum);                      \
    }                                                                                              \
    inline type __dp2a_lo(type a, type b, type sum) {                                              \
        return __dp2a_lo(__kl::bits_as<Shorts>(a), __kl::bits_as<Bytes>(b), sum);                  \
    }                                                                                              \
    inline type __dp2a_hi(type a, type b, type sum) {                                              \
        return __dp2a_hi(__kl::bits_as<Shorts>(a), __kl::bits_as<Bytes>(b), sum);                  \
    }

__KL_DOT_PRODUCTS(int, char4, short2);
__KL_DOT_PRODUCTS(unsigned, uchar4, ushort2);

/* Four bytes or two halfwords at a time. `top` is the largest unsigned value of one. */

#define __KL_PACKED_OF(name, width, is_signed, expression)                                         \
    inline unsigned name(unsigned x, unsigned y) {                                                 \
        const int top = (1 << width) - 1, sign = is_signed << (width - 1);                         \
        unsigned result = 0;                                                                       \
        for (int at = 0; at < 32; at += width) {                                                   \
            int a = ((x >> at & top) ^ sign) - sign, b = ((y >> at & top) ^ sign) - sign;          \
            result |= unsigned((expression)&top) << at;                                            \
        }                                                                                          \
        return result;                                                                             \
    }

#define __KL_PACKED(name, is_signed, expression)                                                   \
    __KL_PACKED_OF(name##4, 8, is_signed, expression)                                              \
    __KL_PACKED_OF(name##2, 16, is_signed, expression)

#define __KL_PACKED_BOTH(name, expression)                                                         \
    __KL_PACKED(name##s, 1, expression)                                                            \
    __KL_PACKED(name##u, 0, expression)

namespace __kl {
inline int clamp(int x, int lowest, int highest) {
    return x < lowest ? lowest : x > highest ? highest : x;
}
} // namespace __kl

__KL_PACKED(__vadd, 0, a + b);
__KL_PACKED(__vsub, 0, a - b);
__KL_PACKED(__vaddss, 1, __kl::clamp(a + b, -sign, sign - 1));
__KL_PACKED(__vsubss, 1, __kl::clamp(a - b, -sign, sign - 1));
__KL_PACKED(__vaddus, 0, __kl::clamp(a + b, 0, top));
__KL_PACKED(__vsubus, 0, __kl::clamp(a - b, 0, top));
__KL_PACKED(__vavgu, 0, (a + b + 1) >> 1);
__KL_PACKED(__vhaddu, 0, (a + b) >> 1);
__KL_PACKED(__vcmpeq, 0, -(a == b));
__KL_PACKED(__vcmpne, 0, -(a != b));
__KL_PACKED_BOTH(__vcmplt, -(a < b));
__KL_PACKED_BOTH(__vcmple, -(a <= b));
__KL_PACKED_BOTH(__vcmpgt, -(a > b));
__KL_PACKED_BOTH(__vcmpge, -(a >= b));
__KL_PACKED_BOTH(__vmin, a < b ? a : b);
__KL_PACKED_BOTH(__vmax, a < b ? b : a);
__KL_PACKED_BOTH(__vabsdiff, a < b ? b - a : a - b);

#define __KL_PACKED_SUM(name, difference, width)                                                   \
    inline unsigned name(unsigned x, unsigned y) {                                                 \
        unsigned sum = 0;                                                                          \
        for (unsigned rest = difference(x, y); rest; rest >>= width)                               \
            sum += rest & ((1 << width) - 1);                                                      \
        return sum;                                                                                \
    }

__KL_PACKED_SUM(__vsadu4, __vabsdiffu4, 8);
__KL_PACKED_SUM(__vsads4, __vabsdiffs4, 8);
__KL_PACKED_SUM(__vsadu2, __vabsdiffu2, 16);
__KL_PACKED_SUM(__vsads2, __vabsdiffs2, 16);

/* Rounding */

#if defined(__x86_64__)
#define __KL_FLOAT_OPERAND "+x"
#elif defined(__aarch64__)
#define __KL_FLOAT_OPERAND "+w"
#else
#define __KL_FLOAT_OPERAND "+m"
#endif

namespace __kl {

/* Sets the processor's rounding for as long as it lives. The compiler knows nothing of that, so
 * operands and results pass through it to keep the arithmetic in between. That also keeps a product
 * from being fused with a sum, which CUDA promises of these functions. */
struct rounding {
    kl_cpu_rounding mode;

    explicit rounding(kl_cpu_rounding mode) : mode(mode) {
        if (mode != KL_CPU_TO_NEAREST)
            context->set_rounding(mode);
    }
    ~rounding() {
        if (mode != KL_CPU_TO_NEAREST)
            context->set_rounding(KL_CPU_TO_NEAREST);
    }
    template <class Value> Value operator()(Value x) const {
        if (mode != KL_CPU_TO_NEAREST)
            asm volatile("" : "+m"(x)::"memory");
        else if constexpr (is_real<Value>)
            asm("" : __KL_FLOAT_OPERAND(x));
        return x;
    }
};

/* Unlike a cast, it clamps to a narrow type too. */
template <class Integer, class Real> inline Integer to_integer(Real x, kl_cpu_rounding mode) {
    x = mode == KL_CPU_TO_NEAREST ? __builtin_rint(x)
        : mode == KL_CPU_UPWARD   ? __builtin_ceil(x)
        : mode == KL_CPU_DOWNWARD ? __builtin_floor(x)
                                  : x;
    if constexpr (sizeof(Integer) < 4) {
        constexpr int count = 1 << 8 * sizeof(Integer), lowest = Integer(-1) < 0 ? -count / 2 : 0;
        return Integer(clamp(cast_to_integer<int>(x), lowest, lowest + count - 1));
    }
    return cast_to_integer<Integer>(x);
}

} // namespace __kl

#define __KL_EACH_ROUNDING(define, name, ...)                                                      \
    define(name##_rn, KL_CPU_TO_NEAREST, __VA_ARGS__)                                              \
        define(name##_rz, KL_CPU_TO_ZERO, __VA_ARGS__)                                             \
            define(name##_ru, KL_CPU_UPWARD, __VA_ARGS__)                                          \
                define(name##_rd, KL_CPU_DOWNWARD, __VA_ARGS__)

#define __KL_ROUNDED_FUNCTION(name, mode, type, params, expression)                                \
    inline type name params {                                                                      \
        __kl::rounding r(mode);                                                                    \
        return r(type(expression));                                                                \
    }
#define __KL_ROUNDED(name, ...) __KL_EACH_ROUNDING(__KL_ROUNDED_FUNCTION, name, __VA_ARGS__)

#define __KL_ROUNDED_ARITHMETIC(letter, type, suffix)                                              \
    __KL_ROUNDED(__##letter##add, type, (type x, type y), r(x) + r(y))                             \
    __KL_ROUNDED(__##letter##sub, type, (type x, type y), r(x) - r(y))                             \
    __KL_ROUNDED(__##letter##mul, type, (type x, type y), r(x) * r(y))                             \
    __KL_ROUNDED(__##letter##div, type, (type x, type y), r(x) / r(y))                             \
    __KL_ROUNDED(__##letter##rcp, type, (type x), 1 / r(x))                                        \
    __KL_ROUNDED(__##letter##sqrt, type, (type x), __builtin_sqrt##suffix(r(x)))                   \
    __KL_ROUNDED(__fma##suffix, type, (type x, type y, type z),                                    \
                 __builtin_fma##suffix(r(x), r(y), r(z)))

__KL_ROUNDED_ARITHMETIC(f, float, f);
__KL_ROUNDED_ARITHMETIC(d, double, );
__KL_ROUNDED(__double2float, float, (double x), r(x));

#define __KL_TO_INTEGER(name, mode, Integer, Real)                                                 \
    inline Integer name(Real x) {                                                                  \
        return __kl::to_integer<Integer>(x, mode);                                                 \
    }

#define __KL_CONVERSIONS(word, Integer)                                                            \
    __KL_EACH_ROUNDING(__KL_TO_INTEGER, __float2##word, Integer, float)                            \
    __KL_EACH_ROUNDING(__KL_TO_INTEGER, __double2##word, Integer, double)                          \
    __KL_ROUNDED(__##word##2float, float, (Integer x), r(x))                                       \
    __KL_ROUNDED(__##word##2double, double, (Integer x), r(x))

__KL_CONVERSIONS(int, int);
__KL_CONVERSIONS(uint, unsigned);
__KL_CONVERSIONS(ll, long long);
__KL_CONVERSIONS(ull, unsigned long long);

inline float __frsqrt_rn(float x) {
    return float(1 / __builtin_sqrt(x));
}

inline float __saturatef(float x) {
    return x > 0 ? (x < 1 ? x : 1) : 0;
}

/* Loads and stores with a cache hint. Those that bypass a cache are how threads poll. */

#define __KL_CACHED_LOAD(name)                                                                     \
    template <class Value> inline Value name(const Value *address) {                               \
        return *address;                                                                           \
    }

#define __KL_POLLING_LOAD(name)                                                                    \
    template <class Value> __KL_CHECKS_BY_HAND Value name(const Value *address) {                  \
        asm volatile("" ::: "memory");                                                             \
        __kl::may_be_spinning();                                                                   \
        __kl::check_by_hand(address, sizeof(Value), KL_CPU_VOLATILE);                              \
        return *address;                                                                           \
    }

#define __KL_STORE(name, flags)                                                                    \
    template <class Value>                                                                         \
    __KL_CHECKS_BY_HAND void name(Value *address,                                                  \
                                  typename __kl::only_if<true, Value>::type value) {               \
        __kl::check_by_hand(address, sizeof(Value), KL_CPU_WRITE | flags);                         \
        *address = value;                                                                          \
    }

__KL_CACHED_LOAD(__ldg);
__KL_CACHED_LOAD(__ldca);
__KL_CACHED_LOAD(__ldcs);
__KL_CACHED_LOAD(__ldlu);
__KL_POLLING_LOAD(__ldcg);
__KL_POLLING_LOAD(__ldcv);
__KL_STORE(__stwb, 0);
__KL_STORE(__stcs, 0);
__KL_STORE(__stcg, KL_CPU_VOLATILE);
__KL_STORE(__stwt, KL_CPU_VOLATILE);

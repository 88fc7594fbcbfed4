/* cuRAND's distributions. Each draws as many integers as on a GPU, and uses them in the same way,
 * so values differ only by the rounding of the math functions. poisson_by_inversion is the one
 * exception. A braced list is evaluated from left to right, which fixes the order of the draws. */
#pragma once
#pragma GCC system_header

namespace __kl::random {

typedef curandStatePhilox4_32_10_t philox;
typedef curandStateMRG32k3a_t mrg;

constexpr float two_pi = 6.2831855f;

/* Uniform values lie in (0, 1]. */

inline double uniform_double(mrg *state) {
    return mrg_next(state) * 2.3283065498378288e-10;
}

template <class State> inline double uniform_double(State *state) {
    u64 low = curand(state);
    u64 high = curand(state);
    return (low ^ high << 21) * 0x1p-53 + 0x1p-54;
}

inline float uniform(mrg *state) {
    return uniform_double(state);
}

template <class State> inline float uniform(State *state) {
    return curand(state) * 0x1p-32f + 0x1p-33f;
}

/* Normal values come from the Box-Muller transform. */

inline float angle(mrg *state) {
    return uniform(state) * two_pi;
}

template <class State> inline float angle(State *state) {
    return (float(curand(state)) + 0.5) * 0x1p-32 * two_pi;
}

template <class State> inline float2 normal_pair(State *state) {
    float radius = sqrtf(-2 * logf(uniform(state)));
    float sine, cosine;
    sincosf(angle(state), &sine, &cosine);
    return {radius * sine, radius * cosine};
}

template <class State> inline double2 normal_pair_double(State *state) {
    double radius = sqrt(-2 * log(uniform_double(state)));
    double sine, cosine;
    sincospi(2 * uniform_double(state), &sine, &cosine);
    return {radius * sine, radius * cosine};
}

enum spare_kind { no_spare, spare_normal, spare_log_normal };

/* Returns the spare value if it is of this kind, and else the first of a new pair. As on a GPU, a
 * log-normal spare has the mean and deviation of the call that made it. */
template <class Real, class Draw>
inline Real one_of_pair(spare_kind wanted, int &kind, Real &spare, Draw draw) {
    if (kind == wanted) {
        kind = no_spare;
        return spare;
    }
    auto pair = draw();
    spare = pair.y;
    kind = wanted;
    return pair.x;
}

inline float log_normal(float normal, float mean, float deviation) {
    return expf(fmaf(deviation, normal, mean));
}

inline double log_normal(double normal, double mean, double deviation) {
    return exp(fma(deviation, normal, mean));
}

/* Poisson values come from one of three methods, by the size of the mean. */

constexpr double poisson_small = 64, poisson_large = 4000;

/* Knuth's method counts the uniform factors that a product can take before it falls to e^-mean. */
template <class State> inline unsigned poisson_by_product(State *state, float mean) {
    unsigned count = 0;
    for (float product = expf(mean); (product *= uniform(state)) > 1;)
        count++;
    return count;
}

/* Spends one uniform value on the outcomes in turn, outward from the likeliest. For these means a
 * GPU samples by rejection from a fitted curve that is not documented, so its values differ. */
template <class State> inline unsigned poisson_by_inversion(State *state, double mean) {
    double up = floor(mean), down = up;
    double chance_up = exp(up * log(mean) - mean - lgamma(up + 1)), chance_down = chance_up;
    double rest = uniform_double(state) - chance_up;
    while (rest > 0 && chance_up > 0x1p-60) {
        chance_down *= down-- / mean;
        rest -= chance_down;
        if (rest <= 0)
            return down;
        chance_up *= mean / ++up;
        rest -= chance_up;
    }
    return __double2uint_rz(up);
}

inline unsigned poisson_from_normal(double normal, double mean) {
    return __double2uint_rz(sqrt(mean) * normal + mean + 0.5);
}

} // namespace __kl::random

#define __KL_NORMALS(State, Real, suffix)                                                          \
    inline Real##2 curand_normal2##suffix(State *state) {                                          \
        return __kl::random::normal_pair##suffix(state);                                           \
    }                                                                                              \
    inline Real##2 curand_log_normal2##suffix(State *state, Real mean, Real deviation) {           \
        Real##2 pair = curand_normal2##suffix(state);                                              \
        return {__kl::random::log_normal(pair.x, mean, deviation),                                 \
                __kl::random::log_normal(pair.y, mean, deviation)};                                \
    }                                                                                              \
    inline Real curand_normal##suffix(State *state) {                                              \
        return one_of_pair(__kl::random::spare_normal, state->boxmuller_flag##suffix,              \
                           state->boxmuller_extra##suffix,                                         \
                           [&] { return curand_normal2##suffix(state); });                         \
    }                                                                                              \
    inline Real curand_log_normal##suffix(State *state, Real mean, Real deviation) {               \
        return one_of_pair(__kl::random::spare_log_normal, state->boxmuller_flag##suffix,          \
                           state->boxmuller_extra##suffix,                                         \
                           [&] { return curand_log_normal2##suffix(state, mean, deviation); });    \
    }

#define __KL_DISTRIBUTIONS(State)                                                                  \
    __KL_NORMALS(State, float, )                                                                   \
    __KL_NORMALS(State, double, _double)                                                           \
    inline float curand_uniform(State *state) {                                                    \
        return __kl::random::uniform(state);                                                       \
    }                                                                                              \
    inline unsigned curand_poisson(State *state, double mean) {                                    \
        if (mean < __kl::random::poisson_small)                                                    \
            return __kl::random::poisson_by_product(state, mean);                                  \
        if (mean > __kl::random::poisson_large)                                                    \
            return __kl::random::poisson_from_normal(curand_normal_double(state), mean);           \
        return __kl::random::poisson_by_inversion(state, mean);                                    \
    }

__KL_DISTRIBUTIONS(curandStateXORWOW_t);
__KL_DISTRIBUTIONS(curandStatePhilox4_32_10_t);
__KL_DISTRIBUTIONS(curandStateMRG32k3a_t);

inline double curand_uniform_double(curandStateXORWOW_t *state) {
    return __kl::random::uniform_double(state);
}

inline double curand_uniform_double(curandStateMRG32k3a_t *state) {
    return __kl::random::uniform_double(state);
}

/* A single Philox double has only 32 random bits. Those of the wider forms have 53. */
inline double curand_uniform_double(curandStatePhilox4_32_10_t *state) {
    return (curand(state) + 1.0) * 0x1p-32;
}

/* Only Philox has the forms below. */

inline float4 curand_uniform4(curandStatePhilox4_32_10_t *state) {
    return {curand_uniform(state), curand_uniform(state), curand_uniform(state),
            curand_uniform(state)};
}

inline double2 curand_uniform2_double(curandStatePhilox4_32_10_t *state) {
    return {__kl::random::uniform_double(state), __kl::random::uniform_double(state)};
}

#define __KL_TWO_PAIRS(Real, name, pair, ...)                                                      \
    inline Real##4 name(curandStatePhilox4_32_10_t *state, ##__VA_ARGS__) {                        \
        Real##2 first = pair;                                                                      \
        Real##2 second = pair;                                                                     \
        return {first.x, first.y, second.x, second.y};                                             \
    }

__KL_TWO_PAIRS(double, curand_uniform4_double, curand_uniform2_double(state));
__KL_TWO_PAIRS(float, curand_normal4, curand_normal2(state));
__KL_TWO_PAIRS(double, curand_normal4_double, curand_normal2_double(state));
__KL_TWO_PAIRS(float, curand_log_normal4, curand_log_normal2(state, mean, deviation), float mean,
               float deviation);
__KL_TWO_PAIRS(double, curand_log_normal4_double, curand_log_normal2_double(state, mean, deviation),
               double mean, double deviation);

inline uint4 curand_poisson4(curandStatePhilox4_32_10_t *state, double mean) {
    using namespace __kl::random;
    if (mean <= poisson_large)
        return {curand_poisson(state, mean), curand_poisson(state, mean),
                curand_poisson(state, mean), curand_poisson(state, mean)};
    double4 normal = curand_normal4_double(state);
    return {poisson_from_normal(normal.x, mean), poisson_from_normal(normal.y, mean),
            poisson_from_normal(normal.z, mean), poisson_from_normal(normal.w, mean)};
}

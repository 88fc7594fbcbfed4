/* cuRAND's generators: seeding them, drawing integers, and jumping ahead.
 *
 * The tables for jumps are filled at first use. They are thread_local, so they need neither a
 * constructor nor a lock, and check=True knows their memory. */
#pragma once
#pragma GCC system_header

namespace __kl::random {

typedef unsigned long long u64;

template <class State> inline void drop_spare_normals(State *state) {
    state->boxmuller_flag = 0;
    state->boxmuller_flag_double = 0;
    state->boxmuller_extra = 0;
    state->boxmuller_extra_double = 0;
}

/* XORWOW, from Marsaglia's "Xorshift RNGs" (2003)
 *
 * A step is a linear map T of 160 bits, beside a counter. If p is T's characteristic polynomial and
 * r is x^n modulo p, then T^n is r(T). So a jump of any length is a sum of the next 160 states. */

enum { xorwow_bits = 160, xorwow_increment = 362437, xorwow_subsequence_log2 = 67 };

struct xorwow_words {
    unsigned v[5];
};

__KL_UNCHECKED inline unsigned xorwow_next(unsigned oldest, unsigned newest) {
    unsigned mixed = oldest ^ oldest >> 2;
    return newest ^ newest << 4 ^ mixed ^ mixed << 1;
}

/* Bit i is the coefficient of x^i. */
struct polynomial {
    u64 w[3];

    __KL_UNCHECKED bool has(int i) const {
        return w[i / 64] >> i % 64 & 1;
    }
    __KL_UNCHECKED void add(const polynomial &other) {
        for (int i = 0; i < 3; i++)
            w[i] ^= other.w[i];
    }
    __KL_UNCHECKED void shift() {
        w[2] = w[2] << 1 | w[1] >> 63;
        w[1] = w[1] << 1 | w[0] >> 63;
        w[0] <<= 1;
    }
};

/* The Berlekamp-Massey algorithm finds this from any one bit of the generator's words. */
constexpr polynomial xorwow_characteristic = {{0x861003000060001, 0xf3c003500062121, 0x100000f0e}};

__KL_UNCHECKED inline polynomial multiply(const polynomial &a, const polynomial &b) {
    polynomial product = {};
    for (int i = xorwow_bits - 1; i >= 0; i--) {
        product.shift();
        if (product.has(xorwow_bits))
            product.add(xorwow_characteristic);
        if (b.has(i))
            product.add(a);
    }
    return product;
}

/* Returns the polynomial that jumps digit * 256^place steps, or as many subsequences. */
__KL_UNCHECKED inline const polynomial &xorwow_power(bool subsequences, int place, unsigned digit) {
    static thread_local polynomial table[2][8][256];
    polynomial &power = table[subsequences][place][digit];
    if (power.w[0] | power.w[1] | power.w[2])
        return power;
    if (digit > 1)
        return power = multiply(xorwow_power(subsequences, place, digit / 2),
                                xorwow_power(subsequences, place, digit - digit / 2));
    power.w[0] = 2;
    for (int i = 0; i < subsequences * xorwow_subsequence_log2 + 8 * place; i++)
        power = multiply(power, power);
    return power;
}

/* State i is words[i] to words[i + 4], because a step moves each word down by one. */
__KL_UNCHECKED inline xorwow_words xorwow_apply(const polynomial &jump, xorwow_words from) {
    unsigned words[xorwow_bits + 4];
    for (int i = 0; i < 5; i++)
        words[i] = from.v[i];
    for (unsigned i = 5, newest = words[4]; i < xorwow_bits + 4; i++)
        words[i] = newest = xorwow_next(words[i - 5], newest);
    unsigned a = 0, b = 0, c = 0, d = 0, e = 0;
    for (int i = 0; i < 3; i++)
        for (u64 rest = jump.w[i]; rest; rest &= rest - 1) {
            const unsigned *state = words + 64 * i + __builtin_ctzll(rest);
            a ^= state[0], b ^= state[1], c ^= state[2], d ^= state[3], e ^= state[4];
        }
    return {{a, b, c, d, e}};
}

__KL_UNCHECKED inline xorwow_words xorwow_jump(xorwow_words from, u64 count, bool subsequences) {
    for (int place = 0; count; place++, count >>= 8)
        if (count & 255)
            from = xorwow_apply(xorwow_power(subsequences, place, count & 255), from);
    return from;
}

/* Neighbouring threads differ in the last byte of their subsequence, so the rest is remembered. */
__KL_UNCHECKED inline xorwow_words xorwow_start(xorwow_words seeded, u64 seed, u64 subsequence) {
    static thread_local struct {
        u64 seed, subsequence;
        xorwow_words words;
    } last;
    u64 high = subsequence & ~255ull;
    if (high && (last.seed != seed || last.subsequence != high))
        last = {seed, high, xorwow_jump(seeded, high, true)};
    return xorwow_jump(high ? last.words : seeded, subsequence & 255, true);
}

inline void xorwow_set(curandStateXORWOW_t *state, xorwow_words words) {
    for (int i = 0; i < 5; i++)
        state->v[i] = words.v[i];
}

inline xorwow_words xorwow_get(const curandStateXORWOW_t *state) {
    return {{state->v[0], state->v[1], state->v[2], state->v[3], state->v[4]}};
}

/* Philox, from Salmon, Moraes, Dror and Shaw's "Parallel random numbers: as easy as 1, 2, 3" (2011)
 */

__KL_UNCHECKED inline uint4 philox_block(uint4 c, uint2 key) {
    for (int round = 0; round < 10; round++) {
        u64 first = 0xd2511f53ull * c.x, second = 0xcd9e8d57ull * c.z;
        c = {unsigned(second >> 32) ^ c.y ^ key.x, unsigned(second),
             unsigned(first >> 32) ^ c.w ^ key.y, unsigned(first)};
        key.x += 0x9e3779b9;
        key.y += 0xbb67ae85;
    }
    return c;
}

/* The counter's low half counts blocks, and carries into the high half, which is the subsequence.
 */
inline void philox_advance(curandStatePhilox4_32_10_t *state, u64 blocks, u64 subsequences) {
    uint4 c = state->ctr;
    u64 low = (u64(c.y) << 32 | c.x) + blocks;
    u64 high = (u64(c.w) << 32 | c.z) + subsequences + (low < blocks);
    state->ctr = {unsigned(low), unsigned(low >> 32), unsigned(high), unsigned(high >> 32)};
    state->output = philox_block(state->ctr, state->key);
}

/* MRG32k3a, from L'Ecuyer's "Good parameters and implementations for combined multiple recursive
 * random number generators" (1999). A step multiplies each of two vectors by a matrix. */

constexpr u64 mrg_m1 = 4294967087, mrg_m2 = 4294944443;
enum { mrg_subsequence_log2 = 76, mrg_sequence_log2 = 127 };

template <u64 Modulus> struct mrg_matrix {
    unsigned columns[3][3];

    __KL_UNCHECKED void apply(unsigned (&vector)[3]) const {
        u64 sums[3] = {};
        for (int column = 0; column < 3; column++)
            for (int row = 0; row < 3; row++)
                sums[row] += u64(columns[column][row]) * vector[column] % Modulus;
        for (int row = 0; row < 3; row++)
            vector[row] = sums[row] % Modulus;
    }
};

constexpr mrg_matrix<mrg_m1> mrg_step1 = {{{0, 0, mrg_m1 - 810728}, {1, 0, 1403580}, {0, 1, 0}}};
constexpr mrg_matrix<mrg_m2> mrg_step2 = {{{0, 0, mrg_m2 - 1370589}, {1, 0, 0}, {0, 1, 527612}}};

/* Returns the matrix that jumps 2^log2 steps. */
template <u64 Modulus>
__KL_UNCHECKED inline const mrg_matrix<Modulus> &mrg_power(const mrg_matrix<Modulus> &step,
                                                           int log2) {
    static thread_local mrg_matrix<Modulus> table[mrg_sequence_log2 + 64];
    static thread_local int filled;
    for (; filled <= log2; filled++) {
        table[filled] = filled ? table[filled - 1] : step;
        for (int column = 0; filled && column < 3; column++)
            table[filled - 1].apply(table[filled].columns[column]);
    }
    return table[log2];
}

inline void mrg_jump(curandStateMRG32k3a_t *state, u64 count, int unit_log2) {
    curandStateMRG32k3a_t own = *state; /* check=True judges this copy and the one back */
    for (; count; count &= count - 1) {
        mrg_power(mrg_step1, unit_log2 + __builtin_ctzll(count)).apply(own.s1);
        mrg_power(mrg_step2, unit_log2 + __builtin_ctzll(count)).apply(own.s2);
    }
    *state = own;
}

/* Returns an integer from 1 to mrg_m1. */
inline double mrg_next(curandStateMRG32k3a_t *state) {
    unsigned *a = state->s1, *b = state->s2;
    u64 first = (1403580ull * a[1] + 810728 * (mrg_m1 - a[0])) % mrg_m1;
    u64 second = (527612ull * b[2] + 1370589 * (mrg_m2 - b[0])) % mrg_m2;
    a[0] = a[1], a[1] = a[2], a[2] = first;
    b[0] = b[1], b[1] = b[2], b[2] = second;
    return first > second ? first - second : first + mrg_m1 - second;
}

} // namespace __kl::random

/* XORWOW */

inline unsigned curand(curandStateXORWOW_t *state) {
    unsigned *v = state->v;
    unsigned next = __kl::random::xorwow_next(v[0], v[4]);
    v[0] = v[1], v[1] = v[2], v[2] = v[3], v[3] = v[4], v[4] = next;
    state->d += __kl::random::xorwow_increment;
    return next + state->d;
}

inline void skipahead(unsigned long long count, curandStateXORWOW_t *state) {
    using namespace __kl::random;
    xorwow_set(state, xorwow_jump(xorwow_get(state), count, false));
    state->d += xorwow_increment * unsigned(count);
}

inline void skipahead_sequence(unsigned long long count, curandStateXORWOW_t *state) {
    using namespace __kl::random;
    xorwow_set(state, xorwow_jump(xorwow_get(state), count, true));
}

inline void curand_init(unsigned long long seed, unsigned long long subsequence,
                        unsigned long long offset, curandStateXORWOW_t *state) {
    using namespace __kl::random;
    unsigned low = (unsigned(seed) ^ 0xaad26b49) * 1099087573u;
    unsigned high = (unsigned(seed >> 32) ^ 0xf7dcefdd) * 2591861531u;
    xorwow_words seeded = {
        {123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low}};
    xorwow_set(state, xorwow_start(seeded, seed, subsequence));
    state->d = 6615241 + low + high;
    skipahead(offset, state);
    drop_spare_normals(state);
}

/* Philox */

inline uint4 curand_Philox4x32_10(uint4 counter, uint2 key) {
    return __kl::random::philox_block(counter, key);
}

inline unsigned curand(curandStatePhilox4_32_10_t *state) {
    const uint4 &block = state->output;
    unsigned index = state->STATE;
    unsigned word = index == 1 ? block.y : index == 2 ? block.z : index == 3 ? block.w : block.x;
    state->STATE = (index + 1) % 4;
    if (index == 3)
        __kl::random::philox_advance(state, 1, 0);
    return word;
}

inline uint4 curand4(curandStatePhilox4_32_10_t *state) {
    return {curand(state), curand(state), curand(state), curand(state)};
}

inline void skipahead(unsigned long long count, curandStatePhilox4_32_10_t *state) {
    unsigned index = state->STATE + count % 4;
    state->STATE = index % 4;
    __kl::random::philox_advance(state, count / 4 + index / 4, 0);
}

inline void skipahead_sequence(unsigned long long count, curandStatePhilox4_32_10_t *state) {
    __kl::random::philox_advance(state, 0, count);
}

inline void curand_init(unsigned long long seed, unsigned long long subsequence,
                        unsigned long long offset, curandStatePhilox4_32_10_t *state) {
    state->ctr = {};
    state->key = {unsigned(seed), unsigned(seed >> 32)};
    state->STATE = offset % 4;
    __kl::random::philox_advance(state, offset / 4, subsequence);
    __kl::random::drop_spare_normals(state);
}

/* MRG32k3a */

inline unsigned curand(curandStateMRG32k3a_t *state) {
    return __double2uint_rz(__kl::random::mrg_next(state) * 1.000000048662);
}

inline void skipahead(unsigned long long count, curandStateMRG32k3a_t *state) {
    __kl::random::mrg_jump(state, count, 0);
}

inline void skipahead_subsequence(unsigned long long count, curandStateMRG32k3a_t *state) {
    __kl::random::mrg_jump(state, count, __kl::random::mrg_subsequence_log2);
}

inline void skipahead_sequence(unsigned long long count, curandStateMRG32k3a_t *state) {
    __kl::random::mrg_jump(state, count, __kl::random::mrg_sequence_log2);
}

inline void curand_init(unsigned long long seed, unsigned long long subsequence,
                        unsigned long long offset, curandStateMRG32k3a_t *state) {
    using namespace __kl::random;
    u64 low = seed ? unsigned(seed) ^ 0x55555555 : 1;
    u64 high = seed ? unsigned(seed >> 32) ^ 0xaaaaaaaa : 1;
    for (int i = 0; i < 3; i++) {
        state->s1[i] = 12345 * (i == 1 ? high : low) % mrg_m1;
        state->s2[i] = 12345 * (i == 1 ? low : high) % mrg_m2;
    }
    skipahead_subsequence(subsequence, state);
    skipahead(offset, state);
    drop_spare_normals(state);
}

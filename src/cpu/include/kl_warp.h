/* Warp-level functions. In each, the lanes of a mask meet and then read each other's values. */
#pragma once
#pragma GCC system_header

namespace __kl {

struct meeting {
    unsigned members, votes;
    const unsigned long long *values; /* by lane; good until this thread next waits */
};

__KL_INLINED meeting meet(const char *what, site at, unsigned mask, unsigned long long value) {
    kl_cpu_reply reply = wait(KL_CPU_EXCHANGE, what, at, mask, value);
    return {reply.members, reply.votes, context->values + (fibers.current->rank & -KL_CPU_WARP)};
}

/* What a lane that takes no part holds is undefined in CUDA. Here it is zero. */
__KL_WAITS unsigned long long read_word(const char *what, site at, unsigned mask,
                                        unsigned long long word, unsigned source) {
    context->offers[thread_rank()] = word;
    suspend(KL_CPU_EXCHANGE, what, at, mask);
    unsigned rank = fibers.current->rank;
    bool takes_part = context->replies[rank].members >> source & 1;
    if (finds_races && !takes_part && mask >> source & 1 &&
        (rank & -KL_CPU_WARP) + source < block_size())
        fail("a shuffle reads from a lane that has left", at,
             "its mask names that lane, and the value is undefined\n  fix: let spare lanes stay "
             "and offer a neutral value, such as 0 for a sum, in place of returning early");
    return takes_part ? context->values[(rank & -KL_CPU_WARP) + source] : 0;
}

template <class Value>
__KL_INLINED Value read_lane(const char *what, site at, unsigned mask, Value value,
                             unsigned source) {
    unsigned long long words[(sizeof(Value) + 7) / 8] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (unsigned long long &word : words)
        word = read_word(what, at, mask, word, source);
    return bits_as<Value>(words);
}

/* The lane that each shuffle reads. The hardware looks at five bits of its operand. */
inline unsigned lane_at(int index, int width) {
    return (lane() & -width) | (index & (width - 1) & 31);
}

inline unsigned lane_up(unsigned delta, int width) {
    return (lane() & (width - 1)) >= (delta & 31) ? lane() - (delta & 31) : lane();
}

inline unsigned lane_down(unsigned delta, int width) {
    return (lane() & (width - 1)) + (delta & 31) < unsigned(width) ? lane() + (delta & 31) : lane();
}

/* It may read from an earlier group of lanes, but not from a later one. */
inline unsigned lane_xor(int bits, int width) {
    unsigned other = lane() ^ (bits & 31);
    return other <= (lane() | (width - 1)) ? other : lane();
}

/* The lane of a mask that has `rank` others below it. Most masks have no gaps. */
inline unsigned lane_of_rank(unsigned mask, unsigned rank) {
    if (((mask + (mask & -mask)) & mask) == 0)
        return __builtin_ctz(mask) + rank;
    while (rank--)
        mask &= mask - 1;
    return __builtin_ctz(mask);
}

inline unsigned equal_lanes(const meeting &m, unsigned long long value) {
    unsigned equal = 0;
    for (unsigned i = 0; i < KL_CPU_WARP; i++)
        equal |= unsigned(m.values[i] == value) << i;
    return equal & m.members;
}

inline unsigned match_any(site at, unsigned mask, unsigned long long value) {
    return equal_lanes(meet("__match_any_sync", at, mask, value), value);
}

inline unsigned match_all(site at, unsigned mask, unsigned long long value, int *all) {
    meeting m = meet("__match_all_sync", at, mask, value);
    *all = equal_lanes(m, value) == m.members;
    return *all ? mask : 0;
}

} // namespace __kl

/* The overloads are templates, so that only those in use cost compile time. */
#define __KL_SHUFFLE(name, type, Operand, source)                                                  \
    template <class = void>                                                                        \
    __KL_INLINED type name(unsigned mask, type value, Operand operand, int width = KL_CPU_WARP,    \
                           __kl::site at = __kl::here()) {                                         \
        return __kl::read_lane(#name, at, mask, value, __kl::source(operand, width));              \
    }

#define __KL_SHUFFLES(type)                                                                        \
    __KL_SHUFFLE(__shfl_sync, type, int, lane_at)                                                  \
    __KL_SHUFFLE(__shfl_up_sync, type, unsigned, lane_up)                                          \
    __KL_SHUFFLE(__shfl_down_sync, type, unsigned, lane_down)                                      \
    __KL_SHUFFLE(__shfl_xor_sync, type, int, lane_xor)

#define __KL_WARP_FUNCTIONS(type)                                                                  \
    __KL_SHUFFLES(type)                                                                            \
    template <class = void>                                                                        \
    inline unsigned __match_any_sync(unsigned mask, type value, __kl::site at = __kl::here()) {    \
        return __kl::match_any(at, mask, __kl::bits_as<unsigned long long>(value));                \
    }                                                                                              \
    template <class = void>                                                                        \
    inline unsigned __match_all_sync(unsigned mask, type value, int *all,                          \
                                     __kl::site at = __kl::here()) {                               \
        return __kl::match_all(at, mask, __kl::bits_as<unsigned long long>(value), all);           \
    }

__KL_WARP_FUNCTIONS(int);
__KL_WARP_FUNCTIONS(unsigned);
__KL_WARP_FUNCTIONS(long);
__KL_WARP_FUNCTIONS(unsigned long);
__KL_WARP_FUNCTIONS(long long);
__KL_WARP_FUNCTIONS(unsigned long long);
__KL_WARP_FUNCTIONS(float);
__KL_WARP_FUNCTIONS(double);

#define __KL_REDUCTION(name, type, expression)                                                     \
    inline type name(unsigned mask, type value, __kl::site at = __kl::here()) {                    \
        __kl::meeting m = __kl::meet(#name, at, mask, value);                                      \
        type a = value;                                                                            \
        for (unsigned rest = m.members & ~(1u << __kl::lane()); rest; rest &= rest - 1) {          \
            type b = type(m.values[__builtin_ctz(rest)]);                                          \
            a = expression;                                                                        \
        }                                                                                          \
        return a;                                                                                  \
    }

__KL_REDUCTION(__reduce_add_sync, int, a + b);
__KL_REDUCTION(__reduce_min_sync, int, a < b ? a : b);
__KL_REDUCTION(__reduce_max_sync, int, a < b ? b : a);
__KL_REDUCTION(__reduce_add_sync, unsigned, a + b);
__KL_REDUCTION(__reduce_min_sync, unsigned, a < b ? a : b);
__KL_REDUCTION(__reduce_max_sync, unsigned, a < b ? b : a);
__KL_REDUCTION(__reduce_and_sync, unsigned, (a & b));
__KL_REDUCTION(__reduce_or_sync, unsigned, a | b);
__KL_REDUCTION(__reduce_xor_sync, unsigned, a ^ b);

inline void __syncwarp(unsigned mask = 0xffffffff, __kl::site at = __kl::here()) {
    __kl::meet("__syncwarp", at, mask, 0);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, __kl::site at = __kl::here()) {
    return __kl::meet("__ballot_sync", at, mask, predicate).votes;
}

inline int __any_sync(unsigned mask, int predicate, __kl::site at = __kl::here()) {
    return __kl::meet("__any_sync", at, mask, predicate).votes != 0;
}

inline int __all_sync(unsigned mask, int predicate, __kl::site at = __kl::here()) {
    return __kl::meet("__all_sync", at, mask, !predicate).votes == 0;
}

inline int __uni_sync(unsigned mask, int predicate, __kl::site at = __kl::here()) {
    __kl::meeting m = __kl::meet("__uni_sync", at, mask, predicate);
    return m.votes == 0 || m.votes == m.members;
}

inline unsigned __activemask(__kl::site at = __kl::here()) {
    return __kl::wait(KL_CPU_CONVERGE, "__activemask", at).members;
}

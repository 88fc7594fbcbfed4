/* The groups of threads that CUB's classes work on, and the checks that they are whole.
 * Their slots do the job of a TempStorage, which is therefore empty. */
#pragma once
#pragma GCC system_header

#include <cub/thread/thread_operators.cuh>
#include <kl_collective.h>

namespace __kl {

/* What a thread gives to a reduction or a scan, and gets back. */
template <class Value> struct operands {
    Value value;            /* the input, and then the reduction or the inclusive scan */
    Value exclusive, total; /* of a scan */
    int source;             /* the lane that a broadcast reads */
    bool flag;              /* of a segmented reduction */
};

template <class Value> using operand_slots = slot<operands<Value>> *;

inline void need_threads(int arrived, int needed, site at) {
    if (arrived < needed)
        fail("a CUB operation lacks some of its threads", at,
             "they have returned, or the block is smaller than the template's arguments say\n"
             "  fix: have every thread call it, or pass the number of valid items");
}

template <class Value, int Lanes> struct logical_warp : collective<operands<Value>> {
    static_assert(Lanes >= 1 && Lanes <= 32, "a logical warp has from 1 to 32 threads");
    site at;

    /* A warp holds only one logical warp whose size is not a power of two. */
    logical_warp(site at)
        : collective<operands<Value>>(rank_in_block() % (Lanes & (Lanes - 1) ? 32 : Lanes), Lanes),
          at(at) {}

    template <class Work> void run(Work work) const {
        if (this->rank >= Lanes)
            fail("a lane outside its logical warp called a CUB operation", at,
                 "when the size is not a power of two, only a warp's first lanes take part\n"
                 "  fix: call it only in lanes below that size, or use a power of two");
        unsigned mask = 0xffffffffu >> (32 - Lanes) << (rank_in_block() % 32 - this->rank);
        collective<operands<Value>>::run([&] { __syncwarp(mask, at); }, work);
    }
};

/* CUB ignores threadIdx in a dimension whose template argument is 1. */
template <int Width, int Height, int Depth> inline int rank_in_cub_block(site at) {
    if (threadIdx.x >= Width || (Height > 1 && threadIdx.y >= Height) ||
        (Depth > 1 && (threadIdx.z >= Depth || blockDim.y != Height)) ||
        (Height * Depth > 1 && blockDim.x != Width))
        fail("the block does not have the shape that a CUB class was made for", at,
             "the template's arguments differ from blockDim\n"
             "  fix: launch the kernel with the block size that the template has");
    return ((Depth > 1 ? threadIdx.z : 0) * Height + (Height > 1 ? threadIdx.y : 0)) * Width +
           threadIdx.x;
}

template <class Value, int Width, int Height, int Depth>
struct cub_block : collective<operands<Value>> {
    static constexpr int threads = Width * Height * Depth;
    site at;

    cub_block(site at)
        : collective<operands<Value>>(rank_in_cub_block<Width, Height, Depth>(at), threads),
          at(at) {}

    template <class Work> void run(Work work) const {
        collective<operands<Value>>::run([&] { __syncthreads(at); }, work);
    }
};

/* A raking algorithm gives each lane of one warp a run of this many threads' values. */
constexpr int raking_length(int threads) {
    return (threads + 31) / 32;
}

template <class Operator> constexpr bool is_arithmetic_operator = false;
template <class Type> constexpr bool is_arithmetic_operator<::std::plus<Type>> = true;
template <class Type> constexpr bool is_arithmetic_operator<::std::multiplies<Type>> = true;

/* Reduces one thread's own items. CUB 3 takes floats in pairs if it knows the operator. */
template <int Count, class Value, class Operator>
inline Value reduce_items(const Value *items, Operator &combine) {
    if constexpr (Count > 2 && is_same<Value, float> && is_arithmetic_operator<Operator>) {
        constexpr int split = 1 << (31 - __builtin_clz(Count - 1));
        return combine(reduce_items<split>(items, combine),
                       reduce_items<Count - split>(items + split, combine));
    }
    Value total = items[0];
    for (int i = 1; i < Count; i++)
        total = combine(total, items[i]);
    return total;
}

} // namespace __kl

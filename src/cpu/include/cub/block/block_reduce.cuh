/* cub::BlockReduce. Each algorithm combines values in the order that it does on a GPU. Only thread
 * 0 gets the total; the others get a partial result. */
#pragma once
#pragma GCC system_header

#include <cub/warp/warp_reduce.cuh>

namespace cub {

enum BlockReduceAlgorithm {
    BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
    BLOCK_REDUCE_RAKING,
    BLOCK_REDUCE_WARP_REDUCTIONS,
    BLOCK_REDUCE_WARP_REDUCTIONS_NONDETERMINISTIC
};

template <class Value, int Width, BlockReduceAlgorithm Algorithm = BLOCK_REDUCE_WARP_REDUCTIONS,
          int Height = 1, int Depth = 1, int LegacyArch = 0>
class BlockReduce {
    static constexpr int threads = Width * Height * Depth;

  public:
    struct TempStorage {};

    BlockReduce(__kl::site at = __kl::here()) : block(at) {}
    BlockReduce(TempStorage &, __kl::site at = __kl::here()) : block(at) {}

    template <class Operator> Value Reduce(Value input, Operator combine, int valid = threads) {
        int count = valid < threads ? valid : threads;
        block->value = input;
        block.run([&](int arrived) {
            __kl::need_threads(arrived, count, block.at);
            if constexpr (Algorithm >= BLOCK_REDUCE_WARP_REDUCTIONS)
                reduce_warps(count, combine);
            else if constexpr (Algorithm == BLOCK_REDUCE_RAKING || threads % 32 != 0)
                rake(count, combine);
            else if (count < threads)
                rake(count, combine);
            else
                rake_in_any_order(combine);
        });
        return block->value;
    }

    template <int Items, class Operator>
    Value Reduce(const Value (&inputs)[Items], Operator combine) {
        return Reduce(__kl::reduce_items<Items>(inputs, combine), combine);
    }

    Value Sum(Value input, int valid = threads) {
        return Reduce(input, ::cub::Sum(), valid);
    }

    template <int Items> Value Sum(const Value (&inputs)[Items]) {
        return Reduce(inputs, ::cub::Sum());
    }

  private:
    __kl::cub_block<Value, Width, Height, Depth> block;

    Value &value(int thread) {
        return block.slots[thread]->value;
    }

    template <class Operator> void reduce_warps(int count, Operator &combine) {
        for (int first = 0; first < count; first += 32) {
            __kl::reduce_lanes(block.slots + first, count - first < 32 ? count - first : 32,
                               combine);
            if (first)
                value(0) = combine(value(0), value(first));
        }
    }

    template <class Operator> void rake(int count, Operator &combine) {
        constexpr int length = __kl::raking_length(threads);
        int lane = 0;
        for (int first = 0; first < count; first += length, lane++) {
            value(lane) = value(first);
            for (int i = first + 1; i < first + length && i < count; i++)
                value(lane) = combine(value(lane), value(i));
        }
        __kl::reduce_lanes(block.slots, lane, combine);
    }

    /* Each lane of the first warp adds a run of the other warps' values to its own. */
    template <class Operator> void rake_in_any_order(Operator &combine) {
        constexpr int length = threads / 32 - 1;
        for (int lane = 0; lane < 32; lane++) {
            Value run[length + 1];
            for (int i = 0; i <= length; i++)
                run[i] = value(i ? 31 + lane * length + i : lane);
            value(lane) = __kl::reduce_items<length + 1>(run, combine);
        }
        __kl::reduce_lanes(block.slots, 32, combine);
    }
};

} // namespace cub

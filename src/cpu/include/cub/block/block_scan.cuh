/* cub::BlockScan. Each algorithm combines values in the order that it does on a GPU. */
#pragma once
#pragma GCC system_header

#include <cub/warp/warp_scan.cuh>

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class Value, int Width, BlockScanAlgorithm Algorithm = BLOCK_SCAN_RAKING, int Height = 1,
          int Depth = 1, int LegacyArch = 0>
class BlockScan {
    static constexpr int threads = Width * Height * Depth;

  public:
    struct alignas(16) TempStorage {};

    BlockScan(__kl::site at = __kl::here()) : block(at) {}
    BlockScan(TempStorage &, __kl::site at = __kl::here()) : block(at) {}

/* These define each method for one item a thread, and for an array of them. */
#define __KL_BLOCK_SCAN(name, inclusive, Templates, parameters, ...)                               \
    template <int = 0 __KL_SPREAD Templates>                                                       \
    void name(Value input, Value &output __KL_SPREAD parameters) {                                 \
        scan<1, inclusive>(&input, &output, __VA_ARGS__);                                          \
    }                                                                                              \
    template <int Items __KL_SPREAD Templates>                                                     \
    void name(const Value(&input)[Items], Value(&output)[Items] __KL_SPREAD parameters) {          \
        scan<Items, inclusive>(input, output, __VA_ARGS__);                                        \
    }
#define __KL_SPREAD(...) __VA_ARGS__

#define __KL_BLOCK_SCANS(Kind, inclusive, zero)                                                    \
    __KL_BLOCK_SCAN(Kind##Sum, inclusive, (), (), Sum(), zero, nullptr)                            \
    __KL_BLOCK_SCAN(Kind##Sum, inclusive, (), (, Value & total), Sum(), zero, &total)              \
    __KL_BLOCK_SCAN(Kind##Sum, inclusive, (, class Callback), (, Callback & prefix), Sum(),        \
                    prefix)                                                                        \
    __KL_BLOCK_SCAN(Kind##Scan, inclusive, (, class Operator), (, Operator combine), combine,      \
                    nullptr, nullptr)                                                              \
    __KL_BLOCK_SCAN(Kind##Scan, inclusive, (, class Operator),                                     \
                    (, Operator combine, Value & total), combine, nullptr, &total)                 \
    __KL_BLOCK_SCAN(Kind##Scan, inclusive,                                                         \
                    (, class Operator, class Callback, if_operator<Operator> = 0),                 \
                    (, Operator combine, Callback & prefix), combine, prefix)                      \
    __KL_BLOCK_SCAN(Kind##Scan, inclusive, (, class Operator, if_operator<Operator> = 0),          \
                    (, Value initial, Operator combine), combine, &initial, nullptr)               \
    __KL_BLOCK_SCAN(Kind##Scan, inclusive, (, class Operator),                                     \
                    (, Value initial, Operator combine, Value & total), combine, &initial, &total)

  private:
    template <class Operator>
    using if_operator =
        ::std::enable_if_t<::std::is_invocable_v<Operator &, Value &, Value &>, int>;

  public:
    __KL_BLOCK_SCANS(Inclusive, true, nullptr)
    __KL_BLOCK_SCANS(Exclusive, false, address(Value{}))

  private:
    __kl::cub_block<Value, Width, Height, Depth> block;

    static const Value *address(const Value &temporary) {
        return &temporary;
    }

    /* Scans from an initial value, which may be null. A result needs only the threads before it, so
     * the last threads may have returned. */
    template <int Items, bool Inclusive, class Operator>
    void scan(const Value *input, Value *output, Operator combine, const Value *initial,
              Value *total) {
        block->value = __kl::reduce_items<Items>(input, combine);
        block.run([&](int arrived) {
            __kl::need_threads(arrived, total ? threads : block.rank + 1, block.at);
            scan_threads(arrived, initial, false, combine);
        });
        scan_items<Items, Inclusive>(input, output, initial || block.rank, combine);
        if (total)
            *total = block->total;
    }

    /* The whole first warp calls prefix with the total, and thread 0's answer starts the scan. */
    template <int Items, bool Inclusive, class Operator, class Callback>
    void scan(const Value *input, Value *output, Operator combine, Callback &prefix) {
        Value own = __kl::reduce_items<Items>(input, combine);
        block->value = own;
        block.run([&](int arrived) {
            __kl::need_threads(arrived, threads, block.at);
            scan_threads(threads, nullptr, false, combine);
        });
        Value total = block->total;
        if (block.rank < 32)
            total = prefix(total);
        block->value = own;
        block->total = total;
        block.run([&](int) {
            Value initial = block.slots[0]->total;
            scan_threads(threads, &initial, true, combine);
        });
        scan_items<Items, Inclusive>(input, output, true, combine);
    }

    template <int Items, bool Inclusive, class Operator>
    void scan_items(const Value *input, Value *output, bool has_prefix, Operator &combine) {
        if (Items == 1 && Inclusive) {
            *output = block->value;
            return;
        }
        Value before = block->exclusive;
        for (int i = 0; i < Items; i++) {
            Value after = i || has_prefix ? Value(combine(before, input[i])) : input[i];
            output[i] = Inclusive ? after : before;
            before = after;
        }
    }

    template <class Operator>
    void scan_threads(int count, const Value *initial, bool from_callback, Operator &combine) {
        if (Algorithm != BLOCK_SCAN_WARP_SCANS || threads % 32)
            return rake(count, initial, combine);
        scan_warps(count, from_callback ? nullptr : initial, combine);
        if (from_callback)
            __kl::add_prefix(block.slots, count, *initial, combine);
    }

    template <class Operator> void scan_warps(int count, const Value *initial, Operator &combine) {
        Value total = block.slots[0]->value;
        for (int first = 0; first < count; first += 32) {
            auto lanes = block.slots + first;
            int size = count - first < 32 ? count - first : 32;
            __kl::scan_lanes(lanes, size, combine);
            if (first)
                __kl::add_prefix(lanes, size, initial ? Value(combine(*initial, total)) : total,
                                 combine);
            else if (initial)
                __kl::add_prefix(lanes, size, *initial, combine);
            total = first ? Value(combine(total, lanes[0]->total)) : lanes[0]->total;
        }
        for (int i = 0; i < count; i++)
            block.slots[i]->total = total;
    }

    /* One warp scans the totals of runs of threads, and then each run from its prefix. */
    template <class Operator> void rake(int count, const Value *initial, Operator &combine) {
        constexpr int length = __kl::raking_length(threads);
        __kl::slot<__kl::operands<Value>> runs[32];
        auto lanes = length > 1 ? runs : block.slots;
        int run_count = (count + length - 1) / length;
        for (int run = 0, first = 0; length > 1 && first < count; run++, first += length) {
            runs[run]->value = block.slots[first]->value;
            for (int i = first + 1; i < first + length && i < count; i++)
                runs[run]->value = combine(runs[run]->value, block.slots[i]->value);
        }
        __kl::scan_lanes(lanes, run_count, combine);
        if (initial)
            __kl::add_prefix(lanes, run_count, *initial, combine);
        for (int i = 0; length > 1 && i < count; i++) {
            auto &thread = block.slots[i];
            thread->exclusive =
                i % length ? block.slots[i - 1]->value : runs[i / length]->exclusive;
            if (i || initial)
                thread->value = combine(thread->exclusive, thread->value);
            thread->total = runs[0]->total;
        }
    }
};

} // namespace cub

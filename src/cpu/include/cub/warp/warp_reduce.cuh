/* cub::WarpReduce. It combines values in the order that a GPU does. Only the first lane of a warp
 * or segment gets the total; each other lane gets that of itself and the lanes after it. */
#pragma once
#pragma GCC system_header

#include <cub/kl_groups.h>

namespace __kl {

template <class Value, class Operator>
inline void reduce_lanes(operand_slots<Value> lanes, int count, Operator &combine) {
    for (int distance = 1; distance < count; distance *= 2)
        for (int i = 0; i + distance < count; i++)
            lanes[i]->value = combine(lanes[i]->value, lanes[i + distance]->value);
}

} // namespace __kl

namespace cub {

template <class Value, int Lanes = 32, int LegacyArch = 0> class WarpReduce {
  public:
    struct TempStorage {};

    WarpReduce(TempStorage &, __kl::site at = __kl::here()) : warp(at) {}

    template <class Operator> Value Reduce(Value input, Operator combine, int valid = Lanes) {
        int count = valid < Lanes ? valid : Lanes;
        warp->value = input;
        warp.run([&](int arrived) {
            __kl::need_threads(arrived, count, warp.at);
            __kl::reduce_lanes(warp.slots, count, combine);
        });
        return warp->value;
    }

    template <int Items, class Operator>
    Value Reduce(const Value (&inputs)[Items], Operator combine) {
        return Reduce(__kl::reduce_items<Items>(inputs, combine), combine);
    }

#define __KL_NAMED_REDUCTION(name)                                                                 \
    Value name(Value input, int valid = Lanes) {                                                   \
        return Reduce(input, ::cub::name(), valid);                                                \
    }                                                                                              \
    template <int Items> Value name(const Value(&inputs)[Items]) {                                 \
        return Reduce(inputs, ::cub::name());                                                      \
    }

    __KL_NAMED_REDUCTION(Sum)
    __KL_NAMED_REDUCTION(Max)
    __KL_NAMED_REDUCTION(Min)

    template <class Operator, class Flag>
    Value HeadSegmentedReduce(Value input, Flag is_head, Operator combine) {
        return reduce_segments(input, bool(is_head), true, combine);
    }

    template <class Operator, class Flag>
    Value TailSegmentedReduce(Value input, Flag is_tail, Operator combine) {
        return reduce_segments(input, bool(is_tail), false, combine);
    }

    template <class Flag> Value HeadSegmentedSum(Value input, Flag is_head) {
        return HeadSegmentedReduce(input, is_head, ::cub::Sum());
    }

    template <class Flag> Value TailSegmentedSum(Value input, Flag is_tail) {
        return TailSegmentedReduce(input, is_tail, ::cub::Sum());
    }

  private:
    __kl::logical_warp<Value, Lanes> warp;

    template <class Operator>
    Value reduce_segments(Value input, bool flag, bool marks_heads, Operator &combine) {
        warp->value = input;
        warp->flag = flag;
        warp.run([&](int arrived) {
            __kl::need_threads(arrived, Lanes, warp.at);
            for (int first = 0, last = 0; last < Lanes; last++)
                if (last == Lanes - 1 || warp.slots[last + marks_heads]->flag) {
                    __kl::reduce_lanes(warp.slots + first, last + 1 - first, combine);
                    first = last + 1;
                }
        });
        return warp->value;
    }
};

} // namespace cub

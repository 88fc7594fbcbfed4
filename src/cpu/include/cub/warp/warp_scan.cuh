/* cub::WarpScan. It combines values in the order that a GPU does. */
#pragma once
#pragma GCC system_header

#include <cub/kl_groups.h>

namespace __kl {

/* Sets value, exclusive and total in each lane. CUB leaves the first lane's exclusive result
 * undefined, and here it is the lane's input. */
template <class Value, class Operator>
inline void scan_lanes(operand_slots<Value> lanes, int count, Operator &combine) {
    for (int distance = 1; distance < count; distance *= 2)
        for (int i = count - 1; i >= distance; i--)
            lanes[i]->value = combine(lanes[i - distance]->value, lanes[i]->value);
    for (int i = 0; i < count; i++) {
        lanes[i]->exclusive = lanes[i ? i - 1 : 0]->value;
        lanes[i]->total = lanes[count - 1]->value;
    }
}

/* Makes a finished scan start from prefix. The total stays as it is. */
template <class Value, class Operator>
inline void add_prefix(operand_slots<Value> lanes, int count, Value prefix, Operator &combine) {
    for (int i = 0; i < count; i++) {
        lanes[i]->exclusive = i ? lanes[i - 1]->value : prefix;
        lanes[i]->value = combine(prefix, lanes[i]->value);
    }
}

} // namespace __kl

namespace cub {

template <class Value, int Lanes = 32, int LegacyArch = 0> class WarpScan {
  public:
    struct TempStorage {};

    WarpScan(TempStorage &, __kl::site at = __kl::here()) : warp(at) {}

#define __KL_WARP_SCANS(Kind, result)                                                              \
    template <class Operator> void Kind##Scan(Value input, Value &output, Operator combine) {      \
        output = scan(input, nullptr, combine, nullptr).result;                                    \
    }                                                                                              \
    template <class Operator>                                                                      \
    void Kind##Scan(Value input, Value &output, Operator combine, Value &total) {                  \
        output = scan(input, nullptr, combine, &total).result;                                     \
    }                                                                                              \
    template <class Operator>                                                                      \
    void Kind##Scan(Value input, Value &output, Value initial, Operator combine) {                 \
        output = scan(input, &initial, combine, nullptr).result;                                   \
    }                                                                                              \
    template <class Operator>                                                                      \
    void Kind##Scan(Value input, Value &output, Value initial, Operator combine, Value &total) {   \
        output = scan(input, &initial, combine, &total).result;                                    \
    }

    __KL_WARP_SCANS(Inclusive, value)
    __KL_WARP_SCANS(Exclusive, exclusive)

    void InclusiveSum(Value input, Value &output) {
        InclusiveScan(input, output, Sum());
    }

    void InclusiveSum(Value input, Value &output, Value &total) {
        InclusiveScan(input, output, Sum(), total);
    }

    void ExclusiveSum(Value input, Value &output) {
        ExclusiveScan(input, output, Value{}, Sum());
    }

    void ExclusiveSum(Value input, Value &output, Value &total) {
        ExclusiveScan(input, output, Value{}, Sum(), total);
    }

    template <class Operator>
    void Scan(Value input, Value &inclusive, Value &exclusive, Operator combine) {
        InclusiveScan(input, inclusive, combine);
        exclusive = warp->exclusive;
    }

    template <class Operator>
    void Scan(Value input, Value &inclusive, Value &exclusive, Value initial, Operator combine) {
        InclusiveScan(input, inclusive, initial, combine);
        exclusive = warp->exclusive;
    }

    /* Each lane may name its own source, as in a shuffle. */
    Value Broadcast(Value input, unsigned source) {
        warp->value = input;
        warp->source = source % Lanes;
        warp.run([&](int arrived) {
            __kl::need_threads(arrived, warp.rank + 1, warp.at);
            for (int i = 0; i < arrived; i++) {
                __kl::need_threads(arrived, warp.slots[i]->source + 1, warp.at);
                warp.slots[i]->total = warp.slots[warp.slots[i]->source]->value;
            }
        });
        return warp->total;
    }

  private:
    __kl::logical_warp<Value, Lanes> warp;

    /* A result needs only the lanes before it, so the last lanes may have returned. */
    template <class Operator>
    __kl::operands<Value> &scan(Value input, const Value *initial, Operator &combine,
                                Value *total) {
        warp->value = input;
        warp.run([&](int arrived) {
            __kl::need_threads(arrived, total ? Lanes : warp.rank + 1, warp.at);
            __kl::scan_lanes(warp.slots, arrived, combine);
        });
        if (total)
            *total = warp->total;
        if (initial) { /* each lane applies its own */
            warp->value = combine(*initial, warp->value);
            warp->exclusive = warp.rank ? Value(combine(*initial, warp->exclusive)) : *initial;
        }
        return *warp.operator->();
    }
};

} // namespace cub

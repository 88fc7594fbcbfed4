// c10::irange, the integers that a range-based for loop counts through.
//
// Stands for c10/util/irange.h
#pragma once

#include "base.h"

namespace c10 {

template <class Integer> struct integer_range {
    struct iterator {
        using iterator_category = std::input_iterator_tag;
        using value_type = Integer;
        using difference_type = std::ptrdiff_t;
        using pointer = Integer *;
        using reference = Integer;
        Integer value;

        constexpr Integer operator*() const {
            return value;
        }
        constexpr iterator &operator++() {
            ++value;
            return *this;
        }
        constexpr iterator operator++(int) {
            return {value++};
        }
        constexpr bool operator==(iterator other) const {
            return value == other.value;
        }
        constexpr bool operator!=(iterator other) const {
            return value != other.value;
        }
    };

    Integer first, limit;

    constexpr iterator begin() const {
        return {first};
    }
    constexpr iterator end() const {
        return {limit < first ? first : limit};
    }
};

// The integers have the type of `end`.
template <class Begin, class End,
          kernlink::only_if<std::is_integral_v<Begin> && std::is_integral_v<End>> = 0>
constexpr integer_range<End> irange(Begin begin, End end) {
    return {static_cast<End>(begin), end};
}

template <class End> constexpr integer_range<End> irange(End end) {
    return c10::irange(0, end);
}

} // namespace c10

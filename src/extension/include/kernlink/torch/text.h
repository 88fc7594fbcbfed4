/* c10::str, which joins anything that can be printed. Common types need no <sstream>. */
// Stands for c10/util/StringUtil.h
#ifndef KL_TORCH_TEXT_H
#define KL_TORCH_TEXT_H

#include "base.h"

namespace c10 {
namespace kernlink {

/* Prints as a new std::ostream does. */
struct Text {
    using char_type = char;
    std::string text;

    std::string str() const {
        return text;
    }
    template <class T, only_if<std::is_arithmetic_v<T>> = 0> Text &operator<<(T number) {
        char digits[32];
        if constexpr (sizeof(T) == 1 && !std::is_same_v<T, bool>)
            return *this << std::string(1, (char)number);
        else if constexpr (std::is_floating_point_v<T>)
            snprintf(digits, sizeof digits, "%g", (double)number);
        else if constexpr (std::is_signed_v<T>)
            snprintf(digits, sizeof digits, "%lld", (long long)number);
        else
            snprintf(digits, sizeof digits, "%llu", (unsigned long long)number);
        text += digits;
        return *this;
    }
    Text &operator<<(const char *more) {
        text += more ? more : "(null)";
        return *this;
    }
    template <class T,
              only_if<std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>> = 0>
    Text &operator<<(const T &more) {
        text.append(more.data(), more.size());
        return *this;
    }
};

template <class T, class = void> constexpr bool prints_as_text = false;
template <class T>
constexpr bool
    prints_as_text<T, std::void_t<decltype(std::declval<Text &>() << std::declval<const T &>())>> =
        true;

template <size_t N> constexpr bool prints_as_text<char[N]> = true;
template <class T> constexpr bool prints_as_text<std::optional<T>> = prints_as_text<T>;
template <class T> constexpr bool prints_as_text<std::vector<T>> = prints_as_text<T>;

template <class S, class T> void print(S &out, const T &value) {
    out << value;
}

template <class S, class T> void print(S &out, const std::optional<T> &value) {
    if (value)
        out << *value;
    else
        out << "std::nullopt";
}

/* torch prints a vector's elements with spaces between them. */
template <class S, class T> void print(S &out, const std::vector<T> &values) {
    for (size_t i = 0; i < values.size(); i++)
        out << (i ? " " : "") << values[i];
}

} // namespace kernlink

template <class... Parts> std::string str(const Parts &...parts) {
    std::conditional_t<(kernlink::prints_as_text<Parts> && ...), kernlink::Text, std::ostringstream>
        out;
    (kernlink::print(out, parts), ...);
    return out.str();
}

} // namespace c10

#ifdef KL_TORCH_FULL
namespace std {
template <class T, class A> ostream &operator<<(ostream &out, const vector<T, A> &values) {
    return out << c10::str(values);
}
} // namespace std
#endif

#endif

/* c10::ArrayRef, which views an array, and the containers that torch's interfaces give. */
// Stands for c10/util/ArrayRef.h c10/util/OptionalArrayRef.h c10/util/SmallVector.h
// Stands for c10/util/DimVector.h ATen/DimVector.h ATen/core/List.h c10/util/accumulate.h
#ifndef KL_TORCH_ARRAY_REF_H
#define KL_TORCH_ARRAY_REF_H

#include "error.h"

namespace c10 {

#pragma GCC diagnostic push
#if !defined(__clang__) && __GNUC__ >= 9
#pragma GCC diagnostic ignored "-Winit-list-lifetime"
#endif
template <class T> class ArrayRef {
    const T *items_ = nullptr;
    size_t count_ = 0;

  public:
    using value_type = T;
    using size_type = size_t;
    using iterator = const T *;
    using const_iterator = const T *;
    using reverse_iterator = std::reverse_iterator<iterator>;

    constexpr ArrayRef() = default;
    constexpr ArrayRef(const T &one) : items_(&one), count_(1) {}
    constexpr ArrayRef(const T *items, size_t count) : items_(items), count_(count) {}
    constexpr ArrayRef(const T *first, const T *last) : items_(first), count_(last - first) {}
    constexpr ArrayRef(const std::initializer_list<T> &list)
        : items_(list.begin()), count_(list.size()) {}
    template <size_t N> constexpr ArrayRef(const T (&items)[N]) : items_(items), count_(N) {}
    template <class Container,
              class Item = std::remove_pointer_t<decltype(std::declval<Container &>().data())>,
              kernlink::only_if<std::is_same_v<std::remove_const_t<Item>, T>> = 0>
    constexpr ArrayRef(const Container &items) : items_(items.data()), count_(items.size()) {}

    constexpr const T *data() const {
        return items_;
    }
    constexpr size_t size() const {
        return count_;
    }
    constexpr bool empty() const {
        return !count_;
    }
    constexpr iterator begin() const {
        return items_;
    }
    constexpr iterator end() const {
        return items_ + count_;
    }
    constexpr iterator cbegin() const {
        return begin();
    }
    constexpr iterator cend() const {
        return end();
    }
    constexpr reverse_iterator rbegin() const {
        return reverse_iterator(end());
    }
    constexpr reverse_iterator rend() const {
        return reverse_iterator(begin());
    }
    constexpr const T &operator[](size_t index) const {
        return items_[index];
    }
    const T &front() const {
        return at(0);
    }
    const T &back() const {
        return at(count_ ? count_ - 1 : 0);
    }
    std::vector<T> vec() const {
        return std::vector<T>(begin(), end());
    }

    const T &at(size_t index) const {
        TORCH_CHECK(index < count_, "ArrayRef: invalid index Index = ", index,
                    "; Length = ", count_);
        return items_[index];
    }
    ArrayRef slice(size_t start, size_t count) const {
        TORCH_CHECK(start <= count_ && count <= count_ - start,
                    "ArrayRef: invalid slice, N = ", start, "; M = ", count, "; size = ", count_);
        return ArrayRef(items_ + start, count);
    }
    ArrayRef slice(size_t start) const {
        return slice(start, start < count_ ? count_ - start : 0);
    }
    constexpr bool equals(ArrayRef other) const {
        bool same = count_ == other.count_;
        for (size_t i = 0; same && i < count_; i++)
            same = items_[i] == other.items_[i];
        return same;
    }
    friend constexpr bool operator==(ArrayRef a, ArrayRef b) {
        return a.equals(b);
    }
    friend constexpr bool operator!=(ArrayRef a, ArrayRef b) {
        return !a.equals(b);
    }
};
#pragma GCC diagnostic pop

template <class S, class T, class = typename S::char_type> S &operator<<(S &out, ArrayRef<T> list) {
    out << "[";
    for (size_t i = 0; i < list.size(); i++) {
        out << (i ? ", " : "");
        kernlink::print(out, list[i]);
    }
    out << "]";
    return out;
}

template <class T> struct OptionalArrayRef : std::optional<ArrayRef<T>> {
    using Optional = std::optional<ArrayRef<T>>;
    constexpr OptionalArrayRef() = default;
    constexpr OptionalArrayRef(std::nullopt_t) {}
    constexpr OptionalArrayRef(const Optional &list) : Optional(list) {}
    constexpr OptionalArrayRef(const T &one) : Optional(ArrayRef<T>(one)) {}
    constexpr OptionalArrayRef(const std::initializer_list<T> &list)
        : Optional(ArrayRef<T>(list)) {}
    template <class U, kernlink::only_if<std::is_class_v<U> &&
                                         std::is_convertible_v<const U &, ArrayRef<T>>> = 0>
    constexpr OptionalArrayRef(const U &list) : Optional(ArrayRef<T>(list)) {}
};

template <class T, unsigned = 0> struct SmallVector : std::vector<T> {
    using std::vector<T>::vector;
    SmallVector() = default;
    template <class Range, class = decltype(std::declval<Range &>().begin())>
    explicit SmallVector(const Range &items) : std::vector<T>(items.begin(), items.end()) {}
};

/* As in torch, the copies of a List share its elements. */
template <class T> class List {
    struct Shared {
        std::vector<T> items;
        int users = 1;
    } * shared_;

  public:
    using value_type = T;
    List() : shared_(new Shared) {}
    List(std::initializer_list<T> items) : shared_(new Shared{items}) {}
    explicit List(const std::vector<T> &items) : shared_(new Shared{items}) {}
    explicit List(ArrayRef<T> items) : List(items.vec()) {}
    List(const List &other) : shared_(other.shared_) {
        __atomic_add_fetch(&shared_->users, 1, __ATOMIC_RELAXED);
    }
    List &operator=(List other) {
        std::swap(shared_, other.shared_);
        return *this;
    }
    ~List() {
        if (!__atomic_sub_fetch(&shared_->users, 1, __ATOMIC_ACQ_REL))
            delete shared_;
    }

    size_t size() const {
        return shared_->items.size();
    }
    bool empty() const {
        return !size();
    }
    auto begin() const {
        return shared_->items.begin();
    }
    auto end() const {
        return shared_->items.end();
    }
    decltype(auto) operator[](size_t index) const {
        return shared_->items.at(index);
    }
    T get(size_t index) const {
        return (*this)[index];
    }
    void set(size_t index, T item) const {
        (*this)[index] = std::move(item);
    }
    void push_back(T item) const {
        shared_->items.push_back(std::move(item));
    }
    void reserve(size_t count) const {
        shared_->items.reserve(count);
    }
    std::vector<T> vec() const {
        return shared_->items;
    }
};

using IntArrayRef = ArrayRef<int64_t>;
using IntList = IntArrayRef;
using OptionalIntArrayRef = OptionalArrayRef<int64_t>;
using DimVector = SmallVector<int64_t, 5>;

template <class Iterator> int64_t multiply_integers(Iterator first, Iterator last) {
    int64_t product = 1;
    while (first != last)
        product *= *first++;
    return product;
}

template <class Container> int64_t multiply_integers(const Container &factors) {
    return multiply_integers(factors.begin(), factors.end());
}

} // namespace c10

#endif

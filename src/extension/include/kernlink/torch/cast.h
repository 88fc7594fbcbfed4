/* Converts C++ values to Python objects and back, by pybind11's rules. A Caster<T> has:
 *
 *     value                     what load made; it may borrow from the caster and the object
 *     load(object, conversion)  returns whether the object fits
 *     cast(value)               makes an object
 *     name()                    the type as an operator's schema spells it */
#ifndef KL_TORCH_CAST_H
#define KL_TORCH_CAST_H

#include "device.h"
#include "scalar.h"

namespace c10::kernlink {

template <class T, class> struct Caster {
    static_assert(never<T>, "kernlink lacks type_caster, for this type of argument or result");
};

template <class T> Ref cast(T &&value) {
    return Caster<std::decay_t<T>>::cast(static_cast<T &&>(value));
}

inline bool is_none(const Ref &object) {
    kl_torch_value read;
    return !object.ref || object.read(KL_TORCH_NONE, false, &read);
}

template <> struct Caster<void> {
    static std::string name() {
        return "()";
    }
};

template <> struct Caster<Ref> {
    Ref value;
    bool load(const Ref &from, Conversion) {
        value = from;
        return true;
    }
    static Ref cast(const Ref &object) {
        return object;
    }
    static std::string name() {
        return "Any";
    }
};

template <> struct Caster<std::nullopt_t> {
    static Ref cast(std::nullopt_t) {
        return {};
    }
};

template <> struct Caster<std::nullptr_t> {
    static Ref cast(std::nullptr_t) {
        return {};
    }
};

template <class T> struct Caster<T, std::enable_if_t<std::is_arithmetic_v<T>>> {
    static_assert(!std::is_same_v<T, char>, "kernlink lacks type_caster, for a char");
    T value = 0;
    bool load(const Ref &from, Conversion conversion) {
        kl_torch_value read;
        kl_torch_kind kind = std::is_floating_point_v<T> ? KL_TORCH_FLOAT
                             : std::is_same_v<T, bool>   ? KL_TORCH_BOOL
                             : std::is_signed_v<T>       ? KL_TORCH_INT
                                                         : KL_TORCH_UINT;
        if (!from.read(kind, conversion, &read))
            return false;
        value = kind == KL_TORCH_FLOAT ? (T)read.real[0] : (T)read.integer;
        return kind == KL_TORCH_FLOAT || (int64_t)value == read.integer;
    }
    static Ref cast(T number) {
        return make(number);
    }
    static std::string name() {
        return std::is_floating_point_v<T> ? "float" : std::is_same_v<T, bool> ? "bool" : "int";
    }
};

template <class T>
struct Caster<
    T, std::enable_if_t<std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>>> {
    T value;
    bool load(const Ref &from, Conversion) {
        kl_torch_value read;
        bool fits = from.read(KL_TORCH_TEXT, false, &read);
        value = fits ? T((const char *)read.array.items, read.array.count) : T();
        return fits;
    }
    static Ref cast(const T &text) {
        return make(text);
    }
    static std::string name() {
        return "str";
    }
};

template <> struct Caster<const char *> {
    const char *value = nullptr;
    bool load(const Ref &from, Conversion conversion) {
        kl_torch_value read;
        if (from.read(KL_TORCH_TEXT, false, &read))
            value = (const char *)read.array.items;
        return value || (conversion && is_none(from));
    }
    static Ref cast(const char *text) {
        return text ? make(text) : Ref();
    }
    static std::string name() {
        return "str";
    }
};

template <class T>
struct Caster<T, std::enable_if_t<std::is_same_v<T, ScalarType> || std::is_same_v<T, Layout> ||
                                  std::is_same_v<T, MemoryFormat>>> {
    static constexpr kl_torch_kind kind = std::is_same_v<T, ScalarType> ? KL_TORCH_DTYPE
                                          : std::is_same_v<T, Layout>   ? KL_TORCH_LAYOUT
                                                                        : KL_TORCH_MEMORY_FORMAT;
    T value = T();
    bool load(const Ref &from, Conversion conversion) {
        kl_torch_value read;
        bool fits = from.read(kind, false, &read) ||
                    (conversion == LENIENT && from.read(KL_TORCH_INT, false, &read));
        value = fits ? (T)read.integer : T();
        return fits;
    }
    static Ref cast(T choice) {
        return make(choice);
    }
    static std::string name() {
        return kind == KL_TORCH_DTYPE    ? "ScalarType"
               : kind == KL_TORCH_LAYOUT ? "Layout"
                                         : "MemoryFormat";
    }
};

template <> struct Caster<Device> {
    Device value = kCPU;
    bool load(const Ref &from, Conversion) {
        kl_torch_value read;
        if (!from.read(KL_TORCH_DEVICE, false, &read))
            return false;
        value = Device((DeviceType)read.device.type, (DeviceIndex)read.device.index);
        if (is_cpu_device() && value.is_cpu() && !from.ref->is_on_host)
            value = Device(kCUDA, 0);
        return true;
    }
    static Ref cast(Device device) {
        return make(device);
    }
    static std::string name() {
        return "Device";
    }
};

template <> struct Caster<Scalar> {
    Scalar value;
    bool load(const Ref &from, Conversion) {
        for (kl_torch_kind kind :
             {KL_TORCH_BOOL, KL_TORCH_FLOAT, KL_TORCH_COMPLEX, KL_TORCH_INT, KL_TORCH_UINT})
            if (from.read(kind, false, &value.kernlink_value()))
                return true;
        return false;
    }
    static Ref cast(const Scalar &number) {
        return make(number);
    }
    static std::string name() {
        return "Scalar";
    }
};

template <class T> struct Caster<complex<T>> {
    complex<T> value;
    bool load(const Ref &from, Conversion conversion) {
        kl_torch_value read;
        bool fits = from.read(KL_TORCH_COMPLEX, conversion, &read);
        value = fits ? complex<T>((T)read.real[0], (T)read.real[1]) : complex<T>();
        return fits;
    }
    static Ref cast(const complex<T> &number) {
        return make(Scalar(number));
    }
    static std::string name() {
        return "complex";
    }
};

template <class Optional, class T> struct OptionalCaster {
    Caster<T> inner;
    Optional value;
    bool load(const Ref &from, Conversion conversion) {
        if (is_none(from))
            return true;
        if (!inner.load(from, conversion))
            return false;
        value.emplace(std::move(inner.value));
        return true;
    }
    static Ref cast(const Optional &maybe) {
        return maybe ? Caster<T>::cast(*maybe) : Ref();
    }
    static std::string name() {
        return Caster<T>::name() + "?";
    }
};
template <class T>
struct Caster<std::optional<T>> : OptionalCaster<std::optional<T>, std::remove_const_t<T>> {};
template <class T>
struct Caster<OptionalArrayRef<T>> : OptionalCaster<OptionalArrayRef<T>, ArrayRef<T>> {};

/* Returns whether the object is a sequence, and then *items has its items. */
template <class Refs> bool read_items(const Ref &from, Refs *items) {
    kl_torch_value read;
    if (!from.read(KL_TORCH_LIST, false, &read))
        return false;
    items->resize(read.array.count);
    for (size_t i = 0; i < items->size(); i++)
        if (table().item(from.ref, i, &(*items)[i].ref))
            throw_raised((*items)[i]);
    return true;
}

inline Ref make_sequence(kl_torch_kind kind, ArrayRef<Ref> items) {
    Arguments list;
    list.add(kind).array = {items.data(), items.size()};
    return list.call(nullptr);
}

template <class Sequence, class T = typename Sequence::value_type> struct SequenceCaster {
    std::vector<Ref> objects;
    std::vector<Caster<T>> casters;
    std::vector<T> items;
    Sequence value{};
    bool load(const Ref &from, Conversion conversion) {
        if (!read_items(from, &objects))
            return false;
        casters.resize(objects.size());
        for (size_t i = 0; i < objects.size(); i++) {
            if (!casters[i].load(objects[i], conversion))
                return false;
            items.push_back(std::move(casters[i].value));
        }
        if constexpr (std::is_same_v<Sequence, std::vector<T>>) {
            value.swap(items);
        } else if constexpr (std::is_aggregate_v<Sequence>) {
            for (size_t i = 0; i < value.size() && i < items.size(); i++)
                value[i] = items[i];
        } else {
            value = Sequence(items);
        }
        return value.size() == objects.size();
    }
    static Ref cast(const Sequence &sequence) {
        std::vector<Ref> made;
        for (const T &item : sequence)
            made.push_back(Caster<T>::cast(item));
        return make_sequence(std::is_same_v<Sequence, IntArrayRef> ? KL_TORCH_TUPLE : KL_TORCH_LIST,
                             made);
    }
    static std::string name() {
        return Caster<T>::name() + "[]";
    }
};
template <class T> struct Caster<std::vector<T>> : SequenceCaster<std::vector<T>> {};
template <class T> struct Caster<ArrayRef<T>> : SequenceCaster<ArrayRef<T>> {};
template <class T> struct Caster<List<T>> : SequenceCaster<List<T>> {};
template <class T, size_t N> struct Caster<std::array<T, N>> : SequenceCaster<std::array<T, N>> {};

/* A caster for each of several types. It compiles faster than a std::tuple of them. */
template <size_t index, class T> struct Slot { Caster<std::decay_t<T>> caster; };

template <class Indices, class... T> struct Casters;
template <size_t... index, class... T>
struct Casters<std::index_sequence<index...>, T...> : Slot<index, T>... {
    bool load([[maybe_unused]] const Ref *from, [[maybe_unused]] Conversion conversion) {
        return (Slot<index, T>::caster.load(from[index], conversion) && ...);
    }
    template <class F> decltype(auto) pass_to(F &function) {
        return function(static_cast<T &&>(Slot<index, T>::caster.value)...);
    }
};

template <class = void> std::string in_parentheses(std::initializer_list<std::string> names) {
    std::string text;
    for (const std::string &name : names)
        text += (text.empty() ? "" : ", ") + name;
    return "(" + text + ")";
}

template <class Tuple, class... T> struct TupleCaster {
    std::vector<Ref> objects;
    Casters<std::index_sequence_for<T...>, T...> casters;
    std::conditional_t<(std::is_reference_v<T> || ...), int, Tuple> value;
    bool load(const Ref &from, Conversion conversion) {
        if (!read_items(from, &objects) || objects.size() != sizeof...(T) ||
            !casters.load(objects.data(), conversion))
            return false;
        auto assign = [this](T &&...items) { value = Tuple(std::move(items)...); };
        casters.pass_to(assign);
        return true;
    }
    template <size_t... index> static Ref cast(const Tuple &tuple, std::index_sequence<index...>) {
        std::vector<Ref> items{kernlink::cast(std::get<index>(tuple))...};
        return make_sequence(KL_TORCH_TUPLE, items);
    }
    static Ref cast(const Tuple &tuple) {
        return cast(tuple, std::index_sequence_for<T...>());
    }
    static std::string name() {
        return in_parentheses({Caster<std::decay_t<T>>::name()...});
    }
};
template <class... T> struct Caster<std::tuple<T...>> : TupleCaster<std::tuple<T...>, T...> {};
template <class A, class B> struct Caster<std::pair<A, B>> : TupleCaster<std::pair<A, B>, A, B> {};

/* A std::map or std::unordered_map. */
template <class Map> struct Caster<Map, std::void_t<typename Map::mapped_type>> {
    using Pairs = std::vector<std::pair<typename Map::key_type, typename Map::mapped_type>>;
    Caster<Pairs> pairs;
    Map value;
    bool load(const Ref &from, Conversion conversion) {
        if (!pairs.load(call("@dict_items", from), conversion))
            return false;
        value = Map(pairs.value.begin(), pairs.value.end());
        return true;
    }
    static Ref cast(const Map &map) {
        return call("@builtin", "dict", kernlink::cast(Pairs(map.begin(), map.end())));
    }
    static std::string name() {
        return "Dict" + Caster<typename Pairs::value_type>::name();
    }
};

} // namespace c10::kernlink

#endif

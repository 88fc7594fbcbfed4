/* pybind11's wrappers of Python objects, and its exceptions. */
#ifndef KL_TORCH_OBJECT_H
#define KL_TORCH_OBJECT_H

#include "cast.h"

struct _object;

namespace pybind11 {

class object;
struct arg_v;

/* What Python's own code raised, which is not an error of torch's. */
class error_already_set : public std::exception, public c10::kernlink::PythonException {
    std::string message_;

  public:
    explicit error_already_set(const PythonException &raised)
        : PythonException(raised),
          message_(c10::kernlink::call<std::string>("@describe_error", raised.exception)) {}
    const char *what() const noexcept override {
        return message_.c_str();
    }
};

namespace detail {

using c10::kernlink::Ref;
class accessor;

/* Python's own code lets other threads run. */
template <class R = Ref, class... A> R run(const char *helper, const A &...arguments) {
    c10::kernlink::Locks others_may_run(0, KL_TORCH_EXCLUSIVE);
    try {
        return c10::kernlink::call<R>(helper, arguments...);
    } catch (const c10::kernlink::PythonException &raised) {
        throw error_already_set(raised);
    }
}

template <class T> auto as_argument(T &&value) {
    if constexpr (std::is_same_v<std::decay_t<T>, arg_v>)
        return c10::kernlink::named(value.name, value.value);
    else
        return c10::kernlink::cast(value);
}

} // namespace detail

#define KL_TORCH_BUILTIN_ERROR(name, type)                                                         \
    struct name : c10::kernlink::BuiltinException {                                                \
        explicit name(const std::string &message = "") : BuiltinException(message, type) {}        \
    };
KL_TORCH_BUILTIN_ERROR(attribute_error, "AttributeError")
KL_TORCH_BUILTIN_ERROR(cast_error, "RuntimeError")
KL_TORCH_BUILTIN_ERROR(index_error, "IndexError")
KL_TORCH_BUILTIN_ERROR(key_error, "KeyError")
KL_TORCH_BUILTIN_ERROR(type_error, "TypeError")
KL_TORCH_BUILTIN_ERROR(value_error, "ValueError")

namespace detail {

/* What an object and an accessor can both do. */
template <class Self, class Object = object, class Accessor = accessor> class object_api {
    Ref target() const {
        return static_cast<const Self *>(this)->kernlink_ref();
    }

  public:
    bool is_none() const {
        return c10::kernlink::is_none(target());
    }
    Accessor attr(const char *name) const {
        return {target(), c10::kernlink::make(name), true};
    }
    Accessor doc() const {
        return attr("__doc__");
    }
    template <class Key> Accessor operator[](const Key &key) const {
        return {target(), c10::kernlink::cast(key), false};
    }
    template <class Key> bool contains(const Key &key) const {
        return attr("__contains__")(key).template cast<bool>();
    }
    template <class... A> Object operator()(A &&...arguments) const {
        return Object(run("@call", target(), as_argument(arguments)...));
    }
    template <class T> T cast() const {
        static_assert(!std::is_reference_v<T> && !std::is_same_v<T, c10::IntArrayRef>,
                      "kernlink lacks cast, to a reference");
        c10::kernlink::Caster<T> caster;
        if (!caster.load(target(), c10::kernlink::CONVERTING))
            throw cast_error("Unable to cast a Python object to the type " + caster.name());
        return std::move(caster.value);
    }
};

} // namespace detail

class object : public detail::object_api<object> {
    detail::Ref object_;

  protected:
    template <class... A> static detail::Ref builtin(const char *name, const A &...arguments) {
        return detail::run("@builtin", name, c10::kernlink::cast(arguments)...);
    }
    /* Gives the object itself if it is of the type, and otherwise converts it. */
    static detail::Ref as(const char *type, const object &any) {
        return any.kernlink_is(type) ? any.object_ : builtin(type, any.object_);
    }

  public:
    static constexpr const char *kernlink_type = "object";
    object() = default;
    explicit object(const detail::Ref &ref) : object_(ref.ref ? ref : c10::kernlink::make(ref)) {}
    const detail::Ref &kernlink_ref() const {
        return object_;
    }
    bool kernlink_is(const char *type) const {
        return c10::kernlink::call<bool>("@is_instance", object_, type);
    }
    _object *ptr() const {
        return (_object *)object_.object();
    }
    explicit operator bool() const {
        return ptr() != nullptr;
    }
    bool is(const object &other) const {
        return ptr() == other.ptr();
    }
};
using handle = object;

namespace detail {

/* An attribute or an item, which is read when it is used. As in pybind11, assigning to a temporary
 * one sets it, and assigning to a variable changes only the variable. */
class accessor : public object_api<accessor> {
    Ref owner_, key_;
    bool is_attribute_;
    mutable object value_;

  public:
    accessor(Ref owner, Ref key, bool is_attribute)
        : owner_(std::move(owner)), key_(std::move(key)), is_attribute_(is_attribute) {}
    accessor(const accessor &) = default;
    template <class T> void operator=(T &&value) && {
        run("@set", owner_, key_, is_attribute_, c10::kernlink::cast(value));
    }
    template <class T> void operator=(T &&value) & {
        value_ = object(c10::kernlink::cast(value));
    }
    void operator=(const accessor &other) && {
        std::move(*this) = other.kernlink_ref();
    }
    void operator=(const accessor &other) & {
        value_ = other;
    }
    const Ref &kernlink_ref() const {
        if (!value_)
            value_ = object(run("@get", owner_, key_, is_attribute_));
        return value_.kernlink_ref();
    }
    operator object() const {
        return object(kernlink_ref());
    }
};

/* A container of Python's. It is iterated as it was when the loop began. */
template <class Item> struct container : object {
    using object::object;
    struct iterator {
        std::vector<Ref> items;
        size_t index;
        Item operator*() const {
            return object(items[index]).template cast<Item>();
        }
        void operator++() {
            index++;
        }
        bool operator!=(const iterator &other) const {
            return index != other.index;
        }
    };
    size_t size() const {
        return object(builtin("len", kernlink_ref())).template cast<size_t>();
    }
    bool empty() const {
        return !size();
    }
    iterator begin() const {
        iterator first = {};
        c10::kernlink::read_items(std::is_same_v<Item, object> ? kernlink_ref()
                                                               : run("@dict_items", kernlink_ref()),
                                  &first.items);
        return first;
    }
    iterator end() const {
        return {{}, size()};
    }
};
using sequence = container<object>;

} // namespace detail

#define KL_TORCH_OBJECT_TYPE(name, base, type)                                                     \
    static constexpr const char *kernlink_type = type;                                             \
    name(const object &any) : base(as(type, any)) {}                                               \
    name(const detail::accessor &any) : name(object(any.kernlink_ref())) {}

struct none : object {
    static constexpr const char *kernlink_type = "None";
    none() : object(detail::Ref()) {}
};

struct function : object {
    static constexpr const char *kernlink_type = "callable";
    function() = default;
    function(const object &any) : object(any) {}
    function(const detail::accessor &any) : object(any.kernlink_ref()) {}
};

struct str : object {
    KL_TORCH_OBJECT_TYPE(str, object, "str")
    str(const char *text = "") : object(c10::kernlink::make(text)) {}
    str(const std::string &text) : object(c10::kernlink::make(text)) {}
    operator std::string() const {
        return cast<std::string>();
    }
};

struct tuple : detail::sequence {
    KL_TORCH_OBJECT_TYPE(tuple, container, "tuple")
    tuple() : container(builtin("tuple")) {}
};

struct list : detail::sequence {
    KL_TORCH_OBJECT_TYPE(list, container, "list")
    list() : container(builtin("list")) {}
    template <class T> void append(T &&item) const {
        attr("append")(item);
    }
};

struct dict : detail::container<std::pair<object, object>> {
    KL_TORCH_OBJECT_TYPE(dict, container, "dict")
    dict() : container(builtin("dict")) {}
};

template <class T> constexpr bool is_object = std::is_base_of_v<object, T>;
template <class T>
constexpr bool is_python =
    is_object<std::decay_t<T>> || std::is_same_v<std::decay_t<T>, detail::accessor>;

template <class T, c10::kernlink::only_if<!is_python<T>> = 0> object cast(T &&value) {
    return object(c10::kernlink::cast(value));
}
template <class T> T cast(const object &from) {
    return from.cast<T>();
}
template <class... T> tuple make_tuple(T &&...items) {
    std::vector<detail::Ref> made{c10::kernlink::cast(items)...};
    return object(c10::kernlink::make_sequence(KL_TORCH_TUPLE, made));
}
template <class T> bool isinstance(const object &any) {
    static_assert(is_object<T>, "kernlink lacks py::isinstance, for this type");
    return c10::kernlink::Caster<T>().load(any.kernlink_ref(), c10::kernlink::EXACT);
}
template <class Sequence = detail::sequence> size_t len(const object &any) {
    return Sequence(any.kernlink_ref()).size();
}
template <class... A> void print(A &&...arguments) {
    detail::run("@builtin", "print", detail::as_argument(arguments)...);
}

} // namespace pybind11

namespace c10::kernlink {

template <class T> struct Caster<T, std::enable_if_t<pybind11::is_object<T>>> {
    T value;
    bool load(const Ref &from, Conversion) {
        static_cast<pybind11::object &>(value) = pybind11::object(from);
        return std::is_same_v<T, pybind11::object> || value.kernlink_is(T::kernlink_type);
    }
    static Ref cast(const T &object) {
        return object.kernlink_ref();
    }
    static std::string name() {
        return T::kernlink_type;
    }
};

template <> struct Caster<pybind11::detail::accessor> {
    static Ref cast(const pybind11::detail::accessor &part) {
        return part.kernlink_ref();
    }
};

} // namespace c10::kernlink

#endif

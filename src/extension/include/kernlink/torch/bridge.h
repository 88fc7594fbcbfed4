/* The C++ face of table.h: holding Python objects, and calling Python's torch by name.
 *
 *     call<Tensor>(".add", x, y, named("alpha", 2))     is     x.add(y, alpha=2)
 *
 * A name is a function of torch's, or after a dot a method or property of its tensors, or after an
 * @ one of kernlink's helpers. Each type of argument has an overload of `push`, and each type of
 * result a Caster, in cast.h. */
#ifndef KL_TORCH_BRIDGE_H
#define KL_TORCH_BRIDGE_H

#include "array_ref.h"
#include "table.h"

namespace c10::kernlink {

/* Returns null, with a Python exception set, if kernlink is missing or too old. A guarded static
 * would deadlock with the GIL. */
inline const kl_torch_table *connect() {
    static const kl_torch_table *found;
    const kl_torch_table *known = __atomic_load_n(&found, __ATOMIC_ACQUIRE);
    if (!known)
        __atomic_store_n(&found, known = __kl_torch_connect(), __ATOMIC_RELEASE);
    return known;
}

inline const kl_torch_table &table() {
    const kl_torch_table *known = connect();
    TORCH_CHECK(known, "this extension needs the Python package kernlink, and cannot import it");
    return *known;
}

/* Whether kernels run on the cpu device, where host tensors stand for those on a GPU. */
inline bool is_cpu_device() {
    return __kl_torch_extension.device_code != nullptr;
}

/* A Python object. An empty one is None. */
struct Ref {
    kl_torch_ref *ref = nullptr;

    Ref() = default;
    Ref(const Ref &other) noexcept : ref(other.ref) {
        if (ref)
            __atomic_add_fetch(&ref->count, 1, __ATOMIC_RELAXED);
    }
    Ref(Ref &&other) noexcept : ref(other.take()) {}
    Ref &operator=(Ref other) noexcept {
        kl_torch_ref *old = ref;
        ref = other.ref;
        other.ref = old;
        return *this;
    }
    ~Ref() {
        if (ref && !__atomic_sub_fetch(&ref->count, 1, __ATOMIC_ACQ_REL))
            table().release(ref);
    }
    kl_torch_ref *take() noexcept {
        kl_torch_ref *taken = ref;
        ref = nullptr;
        return taken;
    }
    void *object() const {
        return ref ? ref->object : nullptr;
    }
    /* Returns whether the object is of that kind, and then *value has it. */
    bool read(kl_torch_kind kind, bool convert, kl_torch_value *value) const {
        value->kind = kind;
        return ref && table().read(ref, convert, value);
    }
};

/* Takes and drops KL_TORCH_GIL and KL_TORCH_EXCLUSIVE for a scope. */
class Locks {
    kl_torch_locks before_;

  public:
    Locks(int taken, int dropped) {
        table().change_locks(taken, dropped, &before_);
    }
    Locks(const Locks &) = delete;
    ~Locks() {
        table().restore_locks(&before_);
    }
};

/* What Python raised. C++ catches it as an error of torch's, and Python gets it back whole. */
struct PythonException {
    Ref exception;
};

/* One of pybind11's exceptions, each of which becomes one of Python's. */
struct BuiltinException : std::runtime_error {
    const char *python_type;
    BuiltinException(const std::string &message, const char *type)
        : runtime_error(message), python_type(type) {}
};

template <class E> struct Raised : E, PythonException {
    Raised(const std::string &message, const Ref &raised) : E(message), PythonException{raised} {}
};

[[noreturn]] inline void throw_raised(const Ref &exception) {
    kl_torch_value value = {KL_TORCH_OBJECT, nullptr, {}};
    value.ref = exception.ref;
    Ref description;
    if (!exception.ref ||
        table().call(&__kl_torch_extension, "@describe_error", &value, 1, &description.ref) ||
        !description.read(KL_TORCH_TEXT, false, &value))
        throw std::bad_alloc();
    std::string text((const char *)value.array.items, value.array.count);
    std::string type = text.substr(0, text.find(':')), message = text.substr(type.size() + 1);
    if (type == "IndexError")
        throw Raised<IndexError>(message, exception);
    if (type == "NotImplementedError")
        throw Raised<NotImplementedError>(message, exception);
    if (type == "OutOfMemoryError")
        throw Raised<OutOfMemoryError>(message, exception);
    if (type == "TypeError")
        throw Raised<TypeError>(message, exception);
    if (type == "ValueError")
        throw Raised<ValueError>(message, exception);
    throw Raised<Error>(message, exception);
}

/* The arguments of one call, which borrow what they point to. */
struct Arguments {
    enum { MOST = 24 };
    kl_torch_value values[MOST];
    size_t count = 0;
    const char *keyword = nullptr; /* of the next one */

    kl_torch_value &add(kl_torch_kind kind, const char *name = nullptr) {
        TORCH_CHECK(count < MOST, "a call from C++ to Python can have at most 24 arguments");
        values[count].kind = kind;
        values[count].keyword = name ? name : keyword;
        return values[count++];
    }
    Ref call(const char *name) const {
        Ref result;
        if (table().call(&__kl_torch_extension, name, values, count, &result.ref))
            throw_raised(result);
        return result;
    }
};

template <class T, only_if<std::is_arithmetic_v<T>> = 0> void push(Arguments &to, T number) {
    if constexpr (std::is_floating_point_v<T>)
        to.add(KL_TORCH_FLOAT).real[0] = (double)number;
    else
        to.add(std::is_same_v<T, bool> ? KL_TORCH_BOOL
               : std::is_signed_v<T>   ? KL_TORCH_INT
                                       : KL_TORCH_UINT)
            .integer = (int64_t)number;
}
inline void push(Arguments &to, const Ref &object) {
    to.add(KL_TORCH_OBJECT).ref = object.ref;
}
inline void push(Arguments &to, std::string_view text) {
    to.add(KL_TORCH_TEXT).array = {text.data(), text.size()};
}
inline void push(Arguments &to, const char *text) {
    push(to, std::string_view(text));
}
inline void push(Arguments &to, const std::string &text) {
    push(to, std::string_view(text));
}
inline void push(Arguments &to, IntArrayRef list) {
    to.add(KL_TORCH_INTS).array = {list.data(), list.size()};
}
inline void push(Arguments &to, ArrayRef<double> list) {
    to.add(KL_TORCH_FLOATS).array = {list.data(), list.size()};
}
inline void push(Arguments &to, ArrayRef<Ref> list) {
    to.add(KL_TORCH_LIST).array = {list.data(), list.size()};
}
/* As a keyword it is left out, and otherwise it is None. */
inline void push(Arguments &to, std::nullopt_t) {
    to.add(to.keyword ? KL_TORCH_ABSENT : KL_TORCH_NONE);
}
template <class T> void push(Arguments &to, const std::optional<T> &value) {
    if (value)
        push(to, *value);
    else
        push(to, std::nullopt);
}

/* A keyword argument. Those come after all others. */
template <class T> struct Named {
    const char *keyword;
    const T &value;
};
template <class T> Named<T> named(const char *keyword, const T &value) {
    return {keyword, value};
}
template <class T> void push(Arguments &to, const Named<T> &argument) {
    to.keyword = argument.keyword;
    push(to, argument.value);
    to.keyword = nullptr;
}

/* How freely an object is converted. Only LENIENT takes None for a tensor. */
enum Conversion { EXACT, CONVERTING, LENIENT };

template <class T, class = void> struct Caster;

/* Converts what a function returned. None gives an undefined tensor. */
template <class R> R result_as(const Ref &result, const char *function) {
    Caster<R> caster;
    TORCH_CHECK_TYPE(caster.load(result, LENIENT), "the result of ", function,
                     " is not of the type ", Caster<R>::name());
    return std::move(caster.value);
}

template <class R = Ref, class... A> R call(const char *name, const A &...arguments) {
    Arguments list;
    (push(list, arguments), ...);
    if constexpr (std::is_void_v<R>)
        list.call(name);
    else if constexpr (std::is_same_v<R, Ref>)
        return list.call(name);
    else
        return result_as<R>(list.call(name), name);
}

/* Makes a Python object of anything that can be pushed. */
template <class T> Ref make(const T &value) {
    return call(nullptr, value);
}

template <class> void warn(const std::string &message) {
    call<void>("@warn", message);
}

/* Calls a helper from a destructor, which has no way to report a failure. */
template <class... A> void undo(const char *name, const A &...arguments) noexcept {
    try {
        call<void>(name, arguments...);
    } catch (const std::exception &) {
    }
}

} // namespace c10::kernlink

#endif

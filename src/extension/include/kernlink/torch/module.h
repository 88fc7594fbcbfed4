/* PYBIND11_MODULE, and what binds functions and enumerations in it. */
#ifndef KL_TORCH_MODULE_H
#define KL_TORCH_MODULE_H

#include "function.h"
#include "object.h"

namespace pybind11 {

struct arg {
    const char *name;
    constexpr explicit arg(const char *text) : name(text) {}
    template <class T, class WithDefault = arg_v> WithDefault operator=(T &&value) const {
        return {name, value};
    }
};

struct arg_v {
    const char *name;
    detail::Ref value;
    template <class T>
    arg_v(const char *text, T &&given, const char * = nullptr)
        : name(text), value(c10::kernlink::cast(given)) {}
};

inline namespace literals {
constexpr arg operator""_a(const char *name, size_t) {
    return arg(name);
}
} // namespace literals

struct kw_only {};

/* Every result is a new Python object, or a reference to one, under any of these. */
enum class return_value_policy { automatic, copy, move, reference };

template <class... Guards> struct call_guard {};

struct gil_scoped_release : c10::kernlink::Locks {
    gil_scoped_release() : Locks(0, KL_TORCH_GIL | KL_TORCH_EXCLUSIVE) {}
};

struct gil_scoped_acquire : c10::kernlink::Locks {
    gil_scoped_acquire() : Locks(KL_TORCH_GIL | KL_TORCH_EXCLUSIVE, 0) {}
};

template <class... A> struct overload_chooser {
    template <class R> constexpr auto operator()(R (*function)(A...)) const {
        return function;
    }
};
template <class... A> constexpr overload_chooser<A...> overload_cast{};

namespace detail {

using c10::kernlink::Declaration;

inline void declare(Declaration &to, const char *doc) {
    to.doc = doc;
}
inline void declare(Declaration &to, kw_only) {
    to.positional_count = to.params.size();
}
inline void declare(Declaration &to, const arg &param) {
    to.params.push_back({KL_TORCH_ABSENT, param.name, {}});
}
inline void declare(Declaration &to, const arg_v &param) {
    to.params.push_back({KL_TORCH_OBJECT, param.name, {}});
    to.params.back().ref = param.value.ref;
}
/* The first is nothing to act on, and the second is part of the function's type. */
inline void declare(Declaration &, return_value_policy) {}
template <class... Guards> void declare(Declaration &, call_guard<Guards...>) {}

} // namespace detail

class module_ : public object {
    template <class... Extra> struct GuardAmong { using type = c10::kernlink::NoGuard; };
    template <class First, class... Extra>
    struct GuardAmong<First, Extra...> : GuardAmong<Extra...> {};
    template <class... Guards, class... Extra> struct GuardAmong<call_guard<Guards...>, Extra...> {
        struct type : Guards... {};
    };

  public:
    static constexpr const char *kernlink_type = "module";
    module_() = default;
    module_(const object &any) : object(any) {}

    template <class F, class... Extra>
    module_ &def(const char *name, F function, const Extra &...extra) {
        using Bound = c10::kernlink::Bound<F, typename GuardAmong<Extra...>::type>;
        constexpr size_t named =
            (0 + ... + (std::is_same_v<Extra, arg> || std::is_same_v<Extra, arg_v>));
        static_assert(!named || named == Bound::param_count,
                      "the count of py::arg differs from the count of the function's parameters");
        detail::Declaration declaration = {name, c10::kernlink::IN_MODULE};
        declaration.earlier =
            c10::kernlink::call("@builtin", "getattr", kernlink_ref(), name, std::nullopt);
        (detail::declare(declaration, extra), ...);
        c10::kernlink::call("@add_function", kernlink_ref(),
                            Bound::define(std::move(function), declaration));
        return *this;
    }
    module_ def_submodule(const char *name, const char *doc = "") {
        return object(c10::kernlink::call("@add_submodule", kernlink_ref(), name, doc));
    }
    static module_ import(const char *name) {
        return object(detail::run("@import", name));
    }
};
using module = module_;

namespace detail {

template <class E> Ref &enum_type() {
    static Ref type;
    return type;
}

inline _object *create_module(const char *name, void (*fill)(module_ &)) {
    using namespace c10::kernlink;
    if (!connect())
        return nullptr;
    Ref function;
    try {
        function = define(
            [fill](const object &made) {
                module_ module(made);
                fill(module);
            },
            {"PYBIND11_MODULE", IN_CALLER});
    } catch (const std::exception &) {
    }
    return (_object *)table().create_module(name, function.ref);
}

} // namespace detail

template <class E> struct enum_ : object {
    enum_(const object &scope, const char *name, const char *doc = "")
        : object(c10::kernlink::call("@add_enum", scope.kernlink_ref(), name, doc,
                                     std::is_convertible_v<E, int>)),
          scope_(scope) {
        detail::enum_type<E>() = kernlink_ref();
    }
    enum_ &value(const char *name, E number, const char * = nullptr) {
        c10::kernlink::call("@add_enum_value", kernlink_ref(), name, (int64_t)number);
        return *this;
    }
    enum_ &export_values() {
        scope_.attr("__dict__").attr("update")(attr("__members__"));
        return *this;
    }

  private:
    object scope_;
};

} // namespace pybind11

namespace py = pybind11;

namespace c10::kernlink {

template <class E>
struct Caster<E, std::enable_if_t<std::is_enum_v<E> && !std::is_same_v<E, ScalarType> &&
                                  !std::is_same_v<E, Layout> && !std::is_same_v<E, MemoryFormat>>> {
    E value = E();
    bool load(const Ref &from, Conversion) {
        auto number =
            call<std::optional<int64_t>>("@enum_number", py::detail::enum_type<E>(), from);
        value = (E)number.value_or(0);
        return number.has_value();
    }
    static Ref cast(E number) {
        TORCH_CHECK_TYPE(py::detail::enum_type<E>().ref, "no py::enum_ binds this enumeration");
        return call("@call", py::detail::enum_type<E>(), (int64_t)number);
    }
    static std::string name() {
        return "Enum";
    }
};

} // namespace c10::kernlink

namespace torch {
/* Every bound function translates errors and warnings already. */
template <class F> F wrap_pybind_function(F function) {
    return function;
}
} // namespace torch

#define PYBIND11_MODULE(name, variable, ...)                                                       \
    static void kl_torch_fill_module(::pybind11::module_ &);                                       \
    extern "C" __attribute__((visibility("default"))) _object *C10_CONCATENATE(PyInit_, name)() {  \
        return ::pybind11::detail::create_module(C10_STRINGIZE(name), kl_torch_fill_module);       \
    }                                                                                              \
    void kl_torch_fill_module([[maybe_unused]] ::pybind11::module_ &variable)

#endif

/* Makes a Python function of a C++ one: for a module, an operator or a step of autograd. */
#ifndef KL_TORCH_FUNCTION_H
#define KL_TORCH_FUNCTION_H

#include "cast.h"

namespace c10::kernlink {

/* Makes the Python exception for the C++ one that is being handled, as pybind11 maps them. */
inline Ref translate_exception() noexcept {
    auto make_error = [](const char *type, const char *message) {
        return call("@make_error", type, message);
    };
    try {
        try {
            throw;
        } catch (const PythonException &raised) {
            return raised.exception;
        } catch (const Error &error) {
            return make_error(error.kernlink_python_type(), error.what());
        } catch (const BuiltinException &error) {
            return make_error(error.python_type, error.what());
        } catch (const std::bad_alloc &error) {
            return make_error("MemoryError", error.what());
        } catch (const std::out_of_range &error) {
            return make_error("IndexError", error.what());
        } catch (const std::overflow_error &error) {
            return make_error("OverflowError", error.what());
        } catch (const std::exception &error) {
            bool is_value = dynamic_cast<const std::invalid_argument *>(&error) ||
                            dynamic_cast<const std::domain_error *>(&error) ||
                            dynamic_cast<const std::length_error *>(&error) ||
                            dynamic_cast<const std::range_error *>(&error);
            return make_error(is_value ? "ValueError" : "RuntimeError", error.what());
        } catch (...) {
            return make_error("RuntimeError", "Caught an unknown exception!");
        }
    } catch (...) {
        return {};
    }
}

/* Gives the type R(A...) of a function, or of an object with one operator(). */
template <class F> struct Signature : Signature<decltype(&F::operator())> {};
template <class R, class... A, bool never_throws>
struct Signature<R (*)(A...) noexcept(never_throws)> {
    using type = R(A...);
};
template <class R, class C, class... A, bool never_throws>
struct Signature<R (C::*)(A...) noexcept(never_throws)> : Signature<R (*)(A...)> {};
template <class R, class C, class... A, bool never_throws>
struct Signature<R (C::*)(A...) const noexcept(never_throws)> : Signature<R (*)(A...)> {};

/* Where a function's body runs. */
enum Setting {
    IN_MODULE,     /* alone and with the GIL, as under pybind11 */
    IN_DISPATCHER, /* with neither lock, as torch's C++ calls it; None is an undefined tensor */
    IN_CALLER,     /* with the locks that its C++ caller has */
};

/* The threads that an extension starts need the GIL to call torch, while their caller waits. */
inline Locks lock_for(Setting setting) {
    int lent = __kl_torch_extension.flags == KL_TORCH_HAS_THREADS ? KL_TORCH_GIL : 0;
    if (setting == IN_DISPATCHER)
        return {0, KL_TORCH_GIL | KL_TORCH_EXCLUSIVE};
    return {setting == IN_MODULE ? KL_TORCH_EXCLUSIVE : 0, lent};
}

struct Declaration {
    const char *name;
    Setting setting;
    bool takes_host_tensors = false;
    const char *doc = "";
    Ref earlier = {};
    std::vector<kl_torch_value> params = {}; /* empty, or one for each parameter */
    std::vector<Ref> defaults = {};          /* keeps what those point to */
    size_t positional_count = SIZE_MAX;

    Ref define(kl_torch_function function, std::initializer_list<std::string> types,
               const std::string &result_type) {
        std::string signature;
        params.resize(types.size());
        for (size_t i = 0; i < params.size(); i++) {
            signature += i == positional_count ? (i ? ", *, " : "*, ") : i ? ", " : "";
            signature += params[i].keyword ? params[i].keyword : str("arg", i);
            signature += ": " + types.begin()[i] + (params[i].kind ? " = ..." : "");
        }
        signature = "(" + signature + ") -> " + result_type;
        function.name = name;
        function.signature = signature.c_str();
        function.doc = doc;
        function.params = params.data();
        function.param_count = params.size();
        function.positional_count =
            positional_count < params.size() ? positional_count : params.size();
        function.takes_host_tensors = takes_host_tensors;
        Ref made;
        if (table().define(&__kl_torch_extension, &function, earlier.ref, &made.ref))
            throw_raised(made);
        return made;
    }
};

struct NoGuard {};

template <class F, class Guard, class Type = typename Signature<F>::type> struct Bound;
template <class F, class Guard, class R, class... A> struct Bound<F, Guard, R(A...)> {
    using Loaded = Casters<std::index_sequence_for<A...>, A...>;
    static constexpr size_t param_count = sizeof...(A);
    F function;
    Setting setting;

    R run_body(Loaded &arguments) {
        Locks locks = lock_for(setting);
        [[maybe_unused]] Guard guard;
        return arguments.pass_to(function);
    }
    static kl_torch_status run(void *data, kl_torch_ref *const *args, int convert,
                               kl_torch_ref **result) {
        Bound &self = *(Bound *)data;
        try {
            Loaded arguments;
            if (!arguments.load((const Ref *)args,
                                self.setting == IN_MODULE ? (Conversion)convert : LENIENT))
                return KL_TORCH_MISMATCH;
            if constexpr (std::is_void_v<R>)
                self.run_body(arguments);
            else
                *result = kernlink::cast(self.run_body(arguments)).take();
            return KL_TORCH_OK;
        } catch (...) {
            *result = translate_exception().take();
            return KL_TORCH_RAISED;
        }
    }
    static void destroy(void *data) {
        delete (Bound *)data;
    }

    static Ref define(F function, Declaration &declaration) {
        kl_torch_function entry = {};
        entry.run = run;
        entry.destroy = destroy;
        entry.data = new Bound{std::move(function), declaration.setting};
        return declaration.define(entry, {Caster<std::decay_t<A>>::name()...},
                                  Caster<std::decay_t<R>>::name());
    }
};

template <class F> Ref define(F function, Declaration declaration) {
    return Bound<F, NoGuard>::define(std::move(function), declaration);
}

} // namespace c10::kernlink

#endif

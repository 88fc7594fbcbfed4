/* TORCH_LIBRARY and its kin, which register operators through Python's torch.library, and the
 * dispatcher's handles, which call them. */
#ifndef KL_TORCH_LIBRARY_H
#define KL_TORCH_LIBRARY_H

#include "function.h"
#include "modes.h"

// clang-format off
#define KL_TORCH_TAGS(X)                                                                           \
    X(core) X(cudagraph_unsafe) X(data_dependent_output) X(dynamic_output_shape)                   \
    X(flexible_layout) X(inplace_view) X(needs_contiguous_strides) X(needs_exact_strides)          \
    X(needs_fixed_stride_order) X(nondeterministic_bitwise) X(nondeterministic_seeded)             \
    X(pointwise) X(pt2_compliant_tag) X(view_copy)
// clang-format on

namespace at {
enum class Tag { KL_TORCH_TAGS(KL_TORCH_ENUMERATOR) };
}

namespace c10 {
namespace kernlink {

template <class Type> struct Schema;
template <class R, class... A> struct Schema<R(A...)> {
    /* The parameters are named _0, _1 and so on. */
    static std::string infer() {
        [[maybe_unused]] int number = 0;
        return in_parentheses({str(Caster<std::decay_t<A>>::name(), " _", number++)...}) + " -> " +
               Caster<std::decay_t<R>>::name();
    }
};

/* An exception that left the initialiser of a variable would end the process. */
template <class F> void register_at_start(F body) noexcept {
    try {
        if (connect())
            body();
    } catch (...) {
        undo("@registration_failed", translate_exception());
    }
}

} // namespace kernlink

template <class Type> struct TypedOperatorHandle;
template <class R, class... A> struct TypedOperatorHandle<R(A...)> {
    kernlink::Ref overload;
    R call(A... arguments) const {
        static_assert(!std::is_reference_v<R>,
                      "kernlink lacks TypedOperatorHandle, for references");
        return kernlink::call<R>("@call_operator", overload, kernlink::cast(arguments)...);
    }
};

struct OperatorHandle {
    kernlink::Ref overload;
    template <class Type> TypedOperatorHandle<Type> typed() const {
        return {overload};
    }
};

struct Dispatcher {
    static Dispatcher &singleton() {
        static Dispatcher only;
        return only;
    }
    OperatorHandle findSchemaOrThrow(const char *name, const char *overload) const {
        return {kernlink::call("@find_operator", name, overload)};
    }
};

} // namespace c10

namespace torch {

/* A kernel. It is made into a Python function once its operator and dispatch key are known. */
class CppFunction {
    kernlink::Ref maker_;
    std::string schema_;
    std::optional<DispatchKey> key_;
    CppFunction() = default;
    friend class Library;
    template <class F> friend CppFunction dispatch(DispatchKey, F &&);

  public:
    template <class F, class Type = typename kernlink::Signature<F>::type>
    explicit CppFunction(F function) : schema_(kernlink::Schema<Type>::infer()) {
        auto make = [function](const char *name, bool takes_host_tensors) {
            return kernlink::define(function, {name, kernlink::IN_DISPATCHER, takes_host_tensors});
        };
        maker_ = kernlink::define(make, {"make_kernel", kernlink::IN_CALLER});
    }
    CppFunction(const CppFunction &) = default;
    static CppFunction makeFallthrough() {
        return {};
    }
};

template <class F> CppFunction dispatch(DispatchKey key, F &&function) {
    CppFunction kernel(function);
    kernel.key_ = key;
    return kernel;
}
template <class F> CppFunction dispatch(DeviceType device, F &&function) {
    TORCH_CHECK(device == kCPU || device == kCUDA || device == kMeta,
                "a kernel cannot be registered for the device ", device);
    return dispatch(device == kCPU    ? DispatchKey::CPU
                    : device == kCUDA ? DispatchKey::CUDA
                                      : DispatchKey::Meta,
                    function);
}

class Library {
    kernlink::Ref library_;
    std::optional<DispatchKey> key_;
    bool trusts_schemas_ = true;
    friend struct RegisterOperators;

    /* TorchScript removes a call whose result is unused, if a trusted schema shows no change. */
    void declare(std::string_view schema, const std::vector<Tag> &tags, bool is_written) {
        const char *all[] = {KL_TORCH_TAGS(KL_TORCH_QUOTED)};
        std::string names;
        for (Tag tag : tags)
            names += str(all[(int)tag], " ");
        kernlink::call<void>("@add_operator", library_, schema, names,
                             is_written && trusts_schemas_);
    }
    void add(std::string_view name, const CppFunction &kernel) {
        DispatchKey key = kernel.key_.value_or(key_.value_or(DispatchKey::CatchAll));
        TORCH_CHECK(!key_ || *key_ == key, "the kernel of ", name, " is for ", toString(key),
                    ", but its TORCH_LIBRARY_IMPL is for ", toString(*key_));
        kernlink::call<void>("@add_kernel", library_, name, toString(key), kernel.maker_,
                             kernlink::is_cpu_device());
    }

  public:
    enum Kind { DEF, IMPL, FRAGMENT };
    Library(Kind kind, const std::string &space, std::optional<DispatchKey> key = {},
            const char * = nullptr, uint32_t = 0)
        : library_(kernlink::call("@open_library", space,
                                  kind == DEF    ? "DEF"
                                  : kind == IMPL ? "IMPL"
                                                 : "FRAGMENT")),
          key_(key == DispatchKey::CatchAll ? std::nullopt : key) {}

    Library &def(std::string_view schema, const std::vector<Tag> &tags = {}) {
        declare(schema, tags, true);
        return *this;
    }
    /* A plain name gets its schema from the function's type. */
    template <class F, kernlink::only_if<!std::is_convertible_v<F, std::vector<Tag>>> = 0>
    Library &def(std::string_view schema, F function, const std::vector<Tag> &tags = {}) {
        CppFunction kernel(function);
        size_t end = schema.find('(');
        declare(str(schema, end == schema.npos ? kernel.schema_ : ""), tags, end != schema.npos);
        add(schema.substr(0, end), kernel);
        return *this;
    }
    template <class F> Library &impl(std::string_view name, F function) {
        add(name, CppFunction(function));
        return *this;
    }
    template <class Key, class F> Library &impl(std::string_view name, Key key, F function) {
        return impl(name, dispatch(key, function));
    }
};

struct RegisterOperators {
    RegisterOperators() = default;
    template <class F> RegisterOperators(const std::string &schema, F function) {
        op(schema, function);
    }
    template <class F> RegisterOperators &op(const std::string &schema, F function) {
        kernlink::register_at_start([&] {
            Library library(Library::FRAGMENT, schema.substr(0, schema.find("::")));
            library.trusts_schemas_ = false;
            library.def(schema, function);
        });
        return *this;
    }
};

namespace jit {
using torch::RegisterOperators;
}

} // namespace torch

namespace c10::kernlink {
struct LibraryBlock {
    LibraryBlock(torch::Library::Kind kind, const char *space, std::optional<DispatchKey> key,
                 void (*fill)(torch::Library &)) {
        register_at_start([&] {
            torch::Library library(kind, space, key);
            fill(library);
        });
    }
};
} // namespace c10::kernlink

#define KL_TORCH_LIBRARY(kind, space, key, variable, fill)                                         \
    static void fill(::torch::Library &);                                                          \
    static const ::c10::kernlink::LibraryBlock C10_CONCATENATE(fill, _block)(                      \
        ::torch::Library::kind, C10_STRINGIZE(space), key, fill);                                  \
    void fill([[maybe_unused]] ::torch::Library &variable)
#define KL_TORCH_LIBRARY_NAME C10_CONCATENATE(kl_torch_fill_library_, __COUNTER__)
#define TORCH_LIBRARY(space, variable)                                                             \
    KL_TORCH_LIBRARY(DEF, space, std::nullopt, variable, KL_TORCH_LIBRARY_NAME)
#define TORCH_LIBRARY_FRAGMENT(space, variable)                                                    \
    KL_TORCH_LIBRARY(FRAGMENT, space, std::nullopt, variable, KL_TORCH_LIBRARY_NAME)
#define TORCH_LIBRARY_IMPL(space, key, variable)                                                   \
    KL_TORCH_LIBRARY(IMPL, space, ::c10::DispatchKey::key, variable, KL_TORCH_LIBRARY_NAME)

#define TORCH_FN(...) (__VA_ARGS__)
#define TORCH_SELECTIVE_NAME(name) name
#define TORCH_SELECTIVE_SCHEMA(schema) schema
#define C10_LOG_API_USAGE_ONCE(event)                                                              \
    [[maybe_unused]] static bool C10_CONCATENATE(kl_torch_logged_, __COUNTER__) =                  \
        (::c10::kernlink::undo("@log_usage", event), true);

#endif

/* Guards that change the state of a thread for a scope: its grad mode and its dispatch keys.
 * Also torch's global settings. */
// Stands for c10/core/GradMode.h c10/core/InferenceMode.h
// Stands for c10/core/DispatchKey.h ATen/core/grad_mode.h ATen/core/LegacyTypeDispatch.h
#ifndef KL_TORCH_MODES_H
#define KL_TORCH_MODES_H

#include "tensor.h"

/* The keys that torch.library takes by these names in every supported release. */
// clang-format off
#define KL_TORCH_DISPATCH_KEYS(X)                                                                  \
    X(CPU) X(CUDA) X(Meta) X(MPS) X(XPU) X(HIP) X(XLA) X(PrivateUse1) X(SparseCPU) X(SparseCUDA)   \
    X(SparseCsrCPU) X(SparseCsrCUDA) X(QuantizedCPU) X(QuantizedCUDA) X(BackendSelect)             \
    X(ADInplaceOrView) X(Autograd) X(AutogradCPU) X(AutogradCUDA) X(AutocastCPU) X(AutocastCUDA)   \
    X(AutocastXPU) X(CompositeImplicitAutograd) X(CompositeExplicitAutograd)
// clang-format on

namespace c10 {

#define KL_TORCH_ENUMERATOR(name) name,
enum class DispatchKey {
    KL_TORCH_DISPATCH_KEYS(KL_TORCH_ENUMERATOR) Autocast = AutocastCUDA,
    CatchAll = CompositeImplicitAutograd,
};

inline const char *toString(DispatchKey key) {
#define KL_TORCH_QUOTED(name) #name,
    const char *names[] = {KL_TORCH_DISPATCH_KEYS(KL_TORCH_QUOTED)};
    return names[(int)key];
}

namespace kernlink {

/* Stays in one of Python's context managers. */
class Mode {
    Ref manager_;

  public:
    template <class... A>
    explicit Mode(const char *name, const A &...arguments)
        : manager_(call("@enter_mode", name, arguments...)) {}
    Mode(const Mode &) = delete;
    ~Mode() {
        undo("@exit_mode", manager_);
    }
};

} // namespace kernlink

struct GradMode {
    static bool is_enabled() {
        return kernlink::call<bool>("@is_grad_enabled");
    }
    static void set_enabled(bool wanted) {
        kernlink::call<void>("@set_grad_enabled", wanted);
    }
};

class AutoGradMode {
    bool was_enabled_ = GradMode::is_enabled();

  public:
    AutoGradMode(bool wanted) {
        GradMode::set_enabled(wanted);
    }
    AutoGradMode(const AutoGradMode &) = delete;
    ~AutoGradMode() {
        kernlink::undo("@set_grad_enabled", was_enabled_);
    }
};

struct NoGradGuard : AutoGradMode {
    NoGradGuard() : AutoGradMode(false) {}
};

struct InferenceMode : kernlink::Mode {
    InferenceMode(bool wanted = true) : Mode("inference", wanted) {}
};

namespace impl {
struct ExcludeDispatchKeyGuard : kernlink::Mode {
    ExcludeDispatchKeyGuard(DispatchKey key)
        : Mode("exclude", toString(key), kernlink::is_cpu_device()) {}
};
} // namespace impl

} // namespace c10

namespace at {

struct AutoDispatchBelowAutograd : kernlink::Mode {
    AutoDispatchBelowAutograd() : Mode("below_autograd") {}
};

struct AutoDispatchBelowADInplaceOrView : kernlink::Mode {
    AutoDispatchBelowADInplaceOrView() : Mode("below_views") {}
};

struct AutoNonVariableTypeMode : AutoDispatchBelowAutograd {
    AutoNonVariableTypeMode(bool = true) {}
};

struct Context {
    bool deterministicAlgorithms() const {
        return kernlink::call<bool>("@is_deterministic");
    }
    bool allowTF32CuBLAS() const {
        return kernlink::call<bool>("@allows_tf32");
    }
    void alertNotDeterministic(std::string_view caller) const {
        kernlink::call<void>("@alert_not_deterministic", caller);
    }
};

inline Context &globalContext() {
    static Context context;
    return context;
}

namespace autocast {

/* Casts what autocast would: a floating tensor on that kind of device, unless it is a double. */
template <class T> T cached_cast(ScalarType type, const T &value, DeviceType device = kCUDA) {
    if constexpr (std::is_same_v<T, Tensor>) {
        if (value.defined() && value.device().type() == device && value.is_floating_point() &&
            value.scalar_type() != kDouble)
            return value.to(type);
    } else if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
        return value ? cached_cast(type, *value, device) : value;
    } else {
        static_assert(!std::is_convertible_v<T, TensorList>,
                      "kernlink lacks cached_cast of a list");
    }
    return value;
}

} // namespace autocast
} // namespace at

#endif

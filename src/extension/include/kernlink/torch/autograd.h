/* torch::autograd::Function, on top of Python's. Python's function sees only the tensors among the
 * arguments, and calls back for each pass. */
#ifndef KL_TORCH_AUTOGRAD_H
#define KL_TORCH_AUTOGRAD_H

#include "function.h"
#include "ivalue.h"

namespace torch::autograd {

using Variable = Tensor;
using variable_list = std::vector<Tensor>;
using tensor_list = variable_list;

inline bool any_variable_requires_grad(const variable_list &variables) {
    for (const Variable &variable : variables)
        if (variable.requires_grad())
            return true;
    return false;
}

class AutogradContext {
    kernlink::Ref python_; /* a weak proxy, since Python's context owns this one */
    std::vector<bool> is_variable_;
    template <class> friend struct Function;

    /* As in torch, a TensorList counts for its tensors, and a std::vector is one plain value. */
    template <class T> void list_inputs(variable_list &to, const T &argument) {
        if constexpr (std::is_same_v<T, TensorList>) {
            for (const Tensor &tensor : argument)
                list_inputs(to, tensor);
        } else if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
            if (argument && argument->defined())
                list_inputs(to, *argument);
            else
                is_variable_.push_back(false);
        } else {
            is_variable_.push_back(std::is_same_v<T, Tensor>);
            if constexpr (std::is_same_v<T, Tensor>)
                to.push_back(argument);
        }
    }

    /* backward gives a gradient for each argument, and may add undefined ones. */
    variable_list keep_variables(const variable_list &gradients, const char *name) const {
        bool fits = gradients.size() >= is_variable_.size();
        for (size_t i = is_variable_.size(); i < gradients.size(); i++)
            fits &= !gradients[i].defined();
        TORCH_CHECK(fits, "function ", name,
                    " returned an incorrect number of gradients (expected ", is_variable_.size(),
                    ", got ", gradients.size(), ")");
        variable_list kept;
        for (size_t i = 0; i < is_variable_.size(); i++) {
            TORCH_CHECK(is_variable_[i] || !gradients[i].defined(), "function ", name,
                        " returned a gradient at position ", i + 1,
                        ", but the corresponding forward input was not a Variable");
            if (is_variable_[i])
                kept.push_back(gradients[i]);
        }
        return kept;
    }

  public:
    /* A reference to a value stays good when more are added. */
    class SavedData {
        struct Entry {
            std::string key;
            IValue value;
            Entry *next;
        } *first_ = nullptr;

        Entry *entry(std::string_view key) const {
            Entry *found = first_;
            while (found && found->key != key)
                found = found->next;
            return found;
        }

      public:
        SavedData() = default;
        SavedData(const SavedData &) = delete;
        ~SavedData() {
            clear();
        }
        void clear() {
            while (first_)
                delete std::exchange(first_, first_->next);
        }
        size_t count(std::string_view key) const {
            return entry(key) != nullptr;
        }
        IValue &operator[](std::string_view key) {
            return (count(key) ? entry(key) : first_ = new Entry{std::string(key), {}, first_})
                ->value;
        }
        IValue &at(std::string_view key) {
            TORCH_CHECK_INDEX(count(key), "saved_data has no ", key);
            return entry(key)->value;
        }
    } saved_data;

    void save_for_backward(const variable_list &tensors) {
        kernlink::call<void>("@context", python_, "save_for_backward", tensors);
    }
    void mark_dirty(const variable_list &inputs) {
        kernlink::call<void>("@context", python_, "mark_dirty", inputs);
    }
    void mark_non_differentiable(const variable_list &outputs) {
        kernlink::call<void>("@context", python_, "mark_non_differentiable", outputs);
    }
    void set_materialize_grads(bool wanted) {
        kernlink::call<void>("@context", python_, "set_materialize_grads",
                             ArrayRef<kernlink::Ref>(kernlink::make(wanted)));
    }
    template <class R = variable_list> R get_saved_variables() const {
        return kernlink::call<R>("@get", python_, "saved_tensors", true);
    }
    /* The index counts only the tensors among the arguments. */
    bool needs_input_grad(size_t index) const {
        return kernlink::call<bool>("@needs_input_grad", python_, index);
    }
};

template <class T> struct Function {
    static constexpr bool is_traceable = false;

    template <class X = T, class... A>
    static auto apply(A &&...arguments)
        -> decltype(X::forward(nullptr, std::forward<A>(arguments)...)) {
        using namespace kernlink;
        using Outputs = decltype(X::forward(nullptr, std::forward<A>(arguments)...));
        static_assert(std::is_same_v<Outputs, Tensor> || std::is_same_v<Outputs, variable_list>,
                      "forward must return a Variable or a variable_list");
        Backward step;
        AutogradContext *context = step.context;
        Ref backward = define(std::move(step), {"backward", IN_DISPATCHER});
        variable_list inputs;
        (context->list_inputs(inputs, arguments), ...);
        auto forward = [&](const Ref &python) {
            context->python_ = python;
            return variable_list{X::forward(context, std::forward<A>(arguments)...)};
        };
        auto outputs = call<variable_list>(
            "@apply", name(), define(forward, {"forward", IN_CALLER}), backward, inputs);
        if constexpr (std::is_same_v<Outputs, Tensor>)
            return outputs[0];
        else
            return outputs;
    }

  private:
    /* Gives T's name, from the compiler's text "... [with T = NAME; ...]". */
    static std::string name() {
        std::string text = __PRETTY_FUNCTION__;
        size_t start = text.find("T = ") + strlen("T = ");
        return text.substr(start, text.find_first_of(";]", start) - start);
    }

    struct Backward {
        AutogradContext *context = new AutogradContext;
        Backward() = default;
        Backward(Backward &&other) : context(std::exchange(other.context, nullptr)) {}
        ~Backward() {
            delete context;
        }
        variable_list operator()(variable_list gradients) const {
            return context->keep_variables(T::backward(context, gradients), name().c_str());
        }
    };
};

} // namespace torch::autograd

#endif

// An extension with no CUDA, for test_host.py. torch's own builder builds it too.
#include <torch/extension.h>

#include <chrono>
#include <map>
#include <thread>

using torch::Tensor;
using namespace torch::autograd;

static void fail(const std::string &kind) {
    TORCH_CHECK(kind != "check", "sizes ", torch::IntArrayRef{2, 3}, ", ", torch::kHalf, ", ", 1.5f,
                ", ", torch::Device("cuda:1"), ", ", true)
    TORCH_CHECK(kind != "bare");
    TORCH_CHECK_INDEX(kind != "index", "index");
    TORCH_CHECK_VALUE(kind != "value", "value");
    TORCH_CHECK_TYPE(kind != "type", "type");
    TORCH_CHECK_NOT_IMPLEMENTED(kind != "missing", "missing");
    AT_ASSERTM(kind != "assert", "asserted");
    if (kind == "argument")
        throw std::invalid_argument("argument");
    if (kind == "range")
        throw std::out_of_range("range");
    if (kind == "axis")
        torch::ones({2}).size(1);
    if (kind == "dtype")
        torch::ones({2}).data_ptr<double>();
    if (kind == "rank") {
        Tensor x = torch::ones({2});
        x.accessor<float, 2>();
    }
    if (kind == "overflow")
        torch::full({1}, 300).item<int8_t>();
    if (kind == "operation")
        torch::ones({2}).view({3});
    throw 1;
}

static std::string catch_operation(Tensor x) {
    try {
        x.select(0, 99);
    } catch (const c10::IndexError &error) {
        return error.what_without_backtrace();
    }
    return "";
}

static auto describe(const Tensor &x) {
    return std::make_tuple(x.sizes().vec(), x.strides().vec(), x.storage_offset(),
                           x.is_contiguous(), x.scalar_type(), x.device(), (intptr_t)x.data_ptr(),
                           x.is_non_overlapping_and_dense(),
                           x.suggest_memory_format() == at::MemoryFormat::ChannelsLast);
}

static int counter;

// Loses counts unless calls exclude each other.
static void count_slowly() {
    int before = counter;
    torch::ones({64, 64}).sum();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    counter = before + 1;
}

static std::atomic<int> arrived;

static bool meet() {
    arrived++;
    for (int tries = 0; arrived < 2 && tries < 10000; tries++)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return arrived >= 2;
}

static Tensor sum_in_threads(Tensor x) {
    std::vector<Tensor> sums(x.size(0));
    std::vector<std::thread> threads;
    for (size_t i = 0; i < sums.size(); i++)
        threads.emplace_back([x, i, &sums] { sums[i] = x[i].sum(); });
    for (std::thread &thread : threads)
        thread.join();
    return torch::stack(sums);
}

static int blobs_freed;

static Tensor make_blob() {
    auto *data = new double[6]{0, 1, 2, 3, 4, 5};
    auto deleter = [](void *memory) {
        delete[](double *) memory;
        blobs_freed++;
    };
    return torch::from_blob(data, {2, 3}, {1, 2}, deleter, torch::kFloat64);
}

struct Power : Function<Power> {
    static variable_list forward(AutogradContext *ctx, int64_t power, Tensor x,
                                 std::optional<Tensor> bias) {
        ctx->saved_data["power"] = power;
        ctx->saved_data["shape"] = x.sizes();
        ctx->saved_data["has_bias"] = bias.has_value();
        ctx->save_for_backward({x, Tensor()});
        Tensor sign = x.sign();
        ctx->mark_non_differentiable({sign});
        return {bias ? x.pow(power) + *bias : x.pow(power), sign, 2 * x};
    }
    static variable_list backward(AutogradContext *ctx, variable_list grads) {
        variable_list saved = ctx->get_saved_variables();
        int64_t power = ctx->saved_data["power"].toInt();
        TORCH_CHECK(!saved[1].defined() &&
                    saved[0].sizes() == ctx->saved_data["shape"].toIntList().vec());
        bool wants_bias = ctx->saved_data["has_bias"].toBool() && ctx->needs_input_grad(1);
        return {Tensor(), grads[0] * power * saved[0].pow(power - 1) + 2 * grads[2],
                wants_bias ? grads[0] : Tensor()};
    }
};

struct Doubled : Function<Doubled> {
    static Tensor forward(AutogradContext *ctx, Tensor x, bool is_right) {
        ctx->mark_dirty({x});
        ctx->saved_data["is_right"] = is_right;
        return x.mul_(2);
    }
    static variable_list backward(AutogradContext *ctx, variable_list grads) {
        if (ctx->saved_data["is_right"].toBool())
            return {2 * grads[0], Tensor()};
        return {2 * grads[0]};
    }
};

static Tensor scale(const Tensor &x, double factor, at::IntArrayRef shape,
                    const std::optional<Tensor> &bias, bool negate) {
    Tensor y = (x * (negate ? -factor : factor)).reshape(shape);
    return bias ? y + *bias : y;
}

static Tensor triple(const Tensor &x) {
    Tensor y = torch::empty_like(x);
    for (int64_t i = 0; i < x.numel(); i++)
        y.data_ptr<float>()[i] = 3 * x.data_ptr<float>()[i];
    return y;
}

struct Triple : Function<Triple> {
    static Tensor forward(AutogradContext *, const Tensor &x) {
        at::AutoDispatchBelowADInplaceOrView guard;
        static auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("host_sample::triple", "")
                             .typed<decltype(triple)>();
        return op.call(x);
    }
    static variable_list backward(AutogradContext *, variable_list grads) {
        return {3 * grads[0]};
    }
};

TORCH_LIBRARY_IMPL(host_sample, Meta, m) {
    m.impl("triple", [](const Tensor &x) { return torch::empty_like(x); });
}

TORCH_LIBRARY(host_sample, m) {
    m.def("scale(Tensor x, float factor=2., int[] shape=[-1], Tensor? bias=None, *, bool "
          "negate=False) -> Tensor");
    m.def("triple(Tensor x) -> Tensor", {at::Tag::pt2_compliant_tag});
    m.def("bump(Tensor(a!) x) -> ()");
    m.def("inferred", [](Tensor x, int64_t n, std::string word) {
        return std::make_tuple(x + n, (int64_t)word.size());
    });
    m.def("fill", [](Tensor x) { x.fill_(7); });
    m.impl("bump", torch::kCPU, [](Tensor &x) { x.add_(1); });
}

TORCH_LIBRARY_IMPL(host_sample, CPU, m) {
    m.impl("scale", &scale);
    m.impl(TORCH_SELECTIVE_NAME("host_sample::triple"), TORCH_FN(triple));
}

TORCH_LIBRARY_IMPL(host_sample, Autograd, m) {
    m.impl("triple", [](const Tensor &x) { return Triple::apply(x); });
}

static auto registry =
    torch::RegisterOperators()
        .op("host_sample::old", [](Tensor x) { return -x; })
        .op("host_sample::old_fill(Tensor x) -> ()", [](Tensor x) { x.add_(10); });

enum class Mode { Sum = 3, Max };

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    using namespace py::literals;
    m.doc() = "A sample.";
    m.attr("answer") = 42;
    py::enum_<Mode>(m, "Mode").value("Sum", Mode::Sum).value("Max", Mode::Max).export_values();
    m.def("next_mode", [](Mode mode) { return Mode((int)mode + 1); });
    m.def_submodule("inner").def("one", [] { return 1; });

    m.def("fail", &fail);
    m.def("catch_operation", catch_operation);
    m.def("warn", [] { TORCH_WARN("careful, ", 3); });
    m.def("describe", describe);
    m.def("scale", scale, "Scales x.", py::arg("x"), "factor"_a = 2.0,
          py::arg("shape") = std::vector<int64_t>{-1}, py::arg("bias") = py::none(), py::kw_only(),
          py::arg("negate") = false);
    m.def("kind", [](double) { return "float"; });
    m.def("kind", [](int) { return "int"; });
    m.def("kind", [](const std::vector<std::string> &) { return "words"; });
    m.def("byte", [](uint8_t n) { return n; });
    m.def("same", [](Tensor x) { return x; });
    m.def("undefined", [] { return std::vector<Tensor>{Tensor()}; });
    m.def("count_words", [](std::map<std::string, int> counts) { return counts["a"]++, counts; });
    m.def("call_back", [](py::function f, py::list items) {
        items.append(f(items[0], "by"_a = 2).cast<int>());
        return py::make_tuple(py::len(items), py::none());
    });
    m.def("resize_copy", [](Tensor x) {
        Tensor copy = x;
        x.resize_({3, 1000});
        return std::make_pair(copy.sizes().vec(), copy.data_ptr() == x.data_ptr());
    });
    m.def("assign_rows", [](Tensor x, Tensor row) {
        x[0] = row;
        x[1] = 7;
        Tensor alias = x[2];
        alias = row;
    });
    m.def("sum_values", [](py::dict values) {
        int total = 0;
        for (auto item : values)
            total += py::isinstance<py::list>(item.second) ? 100 : item.second.cast<int>();
        return total;
    });
    m.def("catch_python", [](py::function f) {
        try {
            return f().cast<int>();
        } catch (const c10::Error &) {
            return -1;
        } catch (const py::error_already_set &) {
            return -2;
        } catch (const std::runtime_error &) {
            return -3;
        }
    });
    m.def("sizes", [](const Tensor &x) { return x.sizes(); });
    m.def("bytes", [] { return std::string("\xff"); });
    m.def("hex", [] { return c10::str(std::hex, 255, " ", torch::kInt); });
    m.def("inferring", [](Tensor x) {
        c10::InferenceMode guard;
        return x * 2;
    });
    m.def("ones", [] { return torch::ones({2}); });
    m.def("sum_plus_one", [](Tensor x) { return x.sum() + 1; });
    m.def("without_grad", [](Tensor x) {
        torch::NoGradGuard guard;
        return x * 2;
    });
    m.def("make_blob", make_blob);
    m.def("blobs_freed", [] { return blobs_freed; });
    m.def("keep", [](Tensor x) {
        static Tensor kept;
        kept = x;
    });

    m.def("count_slowly", count_slowly);
    m.def("count", [] { return counter; });
    m.def("meet", meet, py::call_guard<py::gil_scoped_release>());
    m.def("sum_in_threads", sum_in_threads);

    m.def("power", [](int64_t power, Tensor x, std::optional<Tensor> bias) {
        return Power::apply(power, x, bias);
    });
    m.def("doubled", [](Tensor x, bool is_right) { return Doubled::apply(x, is_right); });
}

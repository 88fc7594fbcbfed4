/* at::Tensor, which is a counted reference to a Python tensor. Its sizes and address are read from
 * the tensor each time, so they are never stale, and neither that nor a copy needs the GIL. */
#ifndef KL_TORCH_TENSOR_H
#define KL_TORCH_TENSOR_H

#include "accessor.h"
#include "options.h"

namespace at {

using TensorList = ArrayRef<Tensor>;
using ITensorListRef = TensorList;

namespace indexing {
class TensorIndex;
}

class Tensor {
    kernlink::Ref object_;

    template <class T> bool describe(kl_torch_field field, T *out) const {
        return object_.ref &&
               kernlink::table().describe(&__kl_torch_extension, object_.ref, field, out);
    }
    template <class T> T field(kl_torch_field field) const {
        T value = T();
        if (!describe(field, &value))
            kernlink::call<void>("@refuse_field", object_, (int)field);
        return value;
    }
    int64_t wrapped(int64_t axis) const {
        int64_t count = dim();
        TORCH_CHECK_INDEX(count, "Dimension specified as ", axis, " but tensor has no dimensions");
        TORCH_CHECK_INDEX(axis >= -count && axis < count,
                          "Dimension out of range (expected to be in range of [", -count, ", ",
                          count - 1, "], but got ", axis, ")");
        return axis < 0 ? axis + count : axis;
    }
    template <size_t N> void check_rank() const {
        static_assert(N > 0, "an accessor has at least one dimension; use *data_ptr<T>()");
        TORCH_CHECK(dim() == N, "TensorAccessor expected ", N, " dims but tensor has ", dim());
    }
    template <class R> R ask(const char *name) const {
        return kernlink::call<R>(name, object_);
    }

  public:
    Tensor() = default;
    Tensor(const Tensor &) = default;
    Tensor(Tensor &&) = default;
    Tensor &operator=(const Tensor &) & = default;
    Tensor &operator=(Tensor &&) & = default;
    /* Assigning to a temporary, as in x[0] = y, writes to the elements that it views. */
    Tensor &operator=(const Tensor &source) && {
        kernlink::call<void>(".copy_", object_, source.object_);
        return *this;
    }
    Tensor &operator=(Tensor &&source) && {
        return std::move(*this) = (const Tensor &)source;
    }
    Tensor &operator=(const Scalar &number) && {
        kernlink::call<void>(".fill_", object_, number);
        return *this;
    }

    kernlink::Ref &kernlink_ref() {
        return object_;
    }
    const kernlink::Ref &kernlink_ref() const {
        return object_;
    }

    bool defined() const {
        return object_.ref != nullptr;
    }
    void reset() {
        object_ = {};
    }
    bool is_same(const Tensor &other) const {
        return object_.object() == other.object_.object();
    }

    /* An undefined tensor has the shape of an empty one. */
    int64_t dim() const {
        return defined() ? field<int64_t>(KL_TORCH_DIM) : 1;
    }
    int64_t ndimension() const {
        return dim();
    }
    int64_t numel() const {
        return defined() ? field<int64_t>(KL_TORCH_NUMEL) : 0;
    }
    IntArrayRef sizes() const {
        static const int64_t none = 0;
        return {defined() ? field<const int64_t *>(KL_TORCH_SIZES) : &none, (size_t)dim()};
    }
    IntArrayRef strides() const {
        return {field<const int64_t *>(KL_TORCH_STRIDES), (size_t)dim()};
    }
    int64_t size(int64_t axis) const {
        return sizes()[wrapped(axis)];
    }
    int64_t stride(int64_t axis) const {
        return strides()[wrapped(axis)];
    }
    int64_t storage_offset() const {
        return field<int64_t>(KL_TORCH_STORAGE_OFFSET);
    }
    int64_t element_size() const {
        return (int64_t)elementSize(scalar_type());
    }
    size_t itemsize() const {
        return (size_t)element_size();
    }
    size_t nbytes() const {
        return itemsize() * (size_t)numel();
    }

    bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
        const int64_t *lengths = nullptr, *steps = nullptr;
        if (!defined())
            return format == MemoryFormat::Contiguous;
        if (format != MemoryFormat::Contiguous || !describe(KL_TORCH_SIZES, &lengths) ||
            !describe(KL_TORCH_STRIDES, &steps))
            return kernlink::call<bool>(".is_contiguous", object_,
                                        kernlink::named("memory_format", format));
        bool is_packed = true;
        int64_t count = 1;
        for (int64_t axis = dim(); axis--; count *= lengths[axis])
            is_packed &= lengths[axis] == 1 || steps[axis] == count;
        return is_packed || !count;
    }
    template <class = void> bool is_non_overlapping_and_dense() const {
        return ask<bool>("@is_dense");
    }
    template <class R = MemoryFormat> R suggest_memory_format(bool exact_strides = false) const {
        return kernlink::call<R>("@suggest_memory_format", object_, exact_strides);
    }

    ScalarType scalar_type() const {
        return defined() ? (ScalarType)field<int32_t>(KL_TORCH_SCALAR_TYPE) : ScalarType::Undefined;
    }
    caffe2::TypeMeta dtype() const {
        return scalarTypeToTypeMeta(scalar_type());
    }
    bool is_floating_point() const {
        return isFloatingType(scalar_type());
    }
    bool is_complex() const {
        return isComplexType(scalar_type());
    }
    Layout layout() const {
        return defined() ? ask<Layout>(".layout") : kStrided;
    }
    template <class = void> bool is_sparse() const {
        return layout() == kSparse;
    }
    Device device() const {
        kl_torch_device place = field<kl_torch_device>(KL_TORCH_PLACE);
        return {(DeviceType)place.type, (DeviceIndex)place.index};
    }
    DeviceIndex get_device() const {
        return device().index();
    }
    bool is_cuda() const {
        return defined() && device().is_cuda();
    }
    bool is_cpu() const {
        return defined() && device().is_cpu();
    }
    bool is_meta() const {
        return defined() && device().is_meta();
    }
    TensorOptions options() const {
        return TensorOptions(device()).dtype(scalar_type()).layout(layout());
    }
    template <class = void> DeprecatedTypeProperties type() const {
        return {defined() ? device().type() : kCPU, scalar_type(), layout()};
    }
    template <class = void> std::string toString() const {
        return defined() ? type().toString() : "UndefinedType";
    }

    void *data_ptr() const {
        return field<void *>(KL_TORCH_DATA);
    }
    void *mutable_data_ptr() const {
        return data_ptr();
    }
    const void *const_data_ptr() const {
        return data_ptr();
    }
    template <class T> T *data_ptr() const {
        TORCH_CHECK(kernlink::holds<T>(scalar_type()), "expected scalar type ",
                    kernlink::dtype_of<T>, " but found ", scalar_type());
        return (T *)data_ptr();
    }
    template <class T> T *mutable_data_ptr() const {
        return data_ptr<T>();
    }
    template <class T> const T *const_data_ptr() const {
        return data_ptr<T>();
    }
    template <class T> T *data() const {
        return data_ptr<T>();
    }

    /* An accessor points into its tensor, so a temporary has none. */
    template <class T, size_t N> TensorAccessor<T, N> accessor() const & {
        check_rank<N>();
        return {data_ptr<T>(), sizes().data(), strides().data()};
    }
    template <class T, size_t N> TensorAccessor<T, N> accessor() && = delete;
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits,
              class Index = int64_t>
    GenericPackedTensorAccessor<T, N, Traits, Index> generic_packed_accessor() const {
        check_rank<N>();
        return {data_ptr<T>(), sizes().data(), strides().data()};
    }
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits,
              class Index = int64_t>
    GenericPackedTensorAccessor<T, N, Traits, Index> packed_accessor() const {
        return generic_packed_accessor<T, N, Traits, Index>();
    }
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
    PackedTensorAccessor32<T, N, Traits> packed_accessor32() const {
        TORCH_CHECK(numel() <= INT32_MAX, "numel needs to be smaller than int32_t max; otherwise, "
                                          "please use packed_accessor64");
        return generic_packed_accessor<T, N, Traits, int32_t>();
    }
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
    PackedTensorAccessor64<T, N, Traits> packed_accessor64() const {
        return generic_packed_accessor<T, N, Traits, int64_t>();
    }

    Scalar item() const {
        return ask<Scalar>(".item");
    }
    template <class T> T item() const {
        return item().to<T>();
    }

    template <class R = Tensor> R contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
        return is_contiguous(format) ? *this
                                     : kernlink::call<R>(".contiguous", object_,
                                                         kernlink::named("memory_format", format));
    }

    /* Another kind of device always gets a copy, also where the cpu device stands for a GPU. */
    template <class R = Tensor>
    R to(TensorOptions wanted = {}, bool non_blocking = false, bool copy = false,
         std::optional<MemoryFormat> format = {}) const {
        using kernlink::named;
        TORCH_CHECK(!wanted.requires_grad() &&
                        (!wanted.has_layout() || wanted.layout() == layout()),
                    "to(options) can change neither requires_grad nor the layout");
        Device place = wanted.has_device() ? wanted.device() : device();
        return kernlink::call<R>(
            ".to", object_, place,
            wanted.has_dtype() ? wanted.dtype().toScalarType() : scalar_type(), non_blocking,
            copy || place.type() != device().type(),
            named("memory_format", format ? format : wanted.memory_format_opt()));
    }
    template <class R = Tensor, class Dtype,
              kernlink::only_if<std::is_same_v<Dtype, ScalarType> ||
                                std::is_same_v<Dtype, caffe2::TypeMeta>> = 0>
    R to(Device place, Dtype type, bool non_blocking = false, bool copy = false,
         std::optional<MemoryFormat> format = {}) const {
        return to<R>(TensorOptions(place).dtype(type), non_blocking, copy, format);
    }
    template <class R = Tensor>
    R to(const Tensor &like, bool non_blocking = false, bool copy = false,
         std::optional<MemoryFormat> format = {}) const {
        return to<R>(like.options(), non_blocking, copy, format);
    }
    template <class R = Tensor> R toType(ScalarType type) const {
        return to<R>(type);
    }
    template <class R = Tensor> R type_as(const Tensor &like) const {
        return to<R>(like);
    }
    template <class R = Tensor> R cpu() const {
        return to<R>(kCPU);
    }
    template <class R = Tensor> R cuda() const {
        return to<R>(kCUDA);
    }
    template <class R = Tensor> R pin_memory() const {
        return kernlink::is_cpu_device() ? to<R>(options(), false, true) : ask<R>(".pin_memory");
    }

    template <class = void> bool requires_grad() const {
        return defined() && ask<bool>(".requires_grad");
    }
    template <class = void> bool is_leaf() const {
        return ask<bool>(".is_leaf");
    }
    template <class = void> const Tensor &set_requires_grad(bool wanted) const {
        kernlink::call<void>(".requires_grad_", object_, wanted);
        return *this;
    }
    template <class = void> const Tensor &requires_grad_(bool wanted = true) const {
        return set_requires_grad(wanted);
    }
    /* The result is const, since assigning to it would not set the gradient. */
    template <class R = Tensor> const R grad() const {
        return ask<R>(".grad");
    }
    Tensor data() const {
        Tensor alias;
        alias.object_ = ask<kernlink::Ref>(".data");
        return alias;
    }
    template <class Bool = bool>
    void backward(const Tensor &gradient = {},
                  std::optional<std::enable_if_t<true, Bool>> retain_graph = {},
                  bool create_graph = false) const {
        kernlink::Locks others_may_run(0, KL_TORCH_EXCLUSIVE);
        kernlink::call<void>("@backward", object_, gradient.object_, retain_graph, create_graph);
    }

#include "methods.h"
};

using TensorBase = Tensor;

inline std::optional<Device> device_of(const Tensor &tensor) {
    return tensor.defined() ? std::optional<Device>(tensor.device()) : std::nullopt;
}
template <class T> std::optional<Device> device_of(const std::optional<T> &tensor) {
    return tensor ? device_of(*tensor) : std::nullopt;
}
template <class = void> std::optional<Device> device_of(TensorList tensors) {
    return tensors.empty() ? std::nullopt : device_of(tensors[0]);
}

} // namespace at

namespace c10::kernlink {

inline void push(Arguments &to, const at::Tensor &tensor) {
    push(to, tensor.kernlink_ref());
}
inline void push(Arguments &to, at::TensorList tensors) {
    static_assert(sizeof(at::Tensor) == sizeof(kl_torch_ref *));
    to.add(KL_TORCH_LIST).array = {tensors.data(), tensors.size()};
}

template <> struct Caster<at::Tensor> {
    at::Tensor value;
    bool load(const Ref &from, Conversion conversion) {
        kl_torch_value read;
        if (!from.read(KL_TORCH_TENSOR, false, &read))
            return conversion == LENIENT && is_none(from);
        value.kernlink_ref() = from;
        return true;
    }
    static Ref cast(const at::Tensor &tensor) {
        return tensor.kernlink_ref();
    }
    static std::string name() {
        return "Tensor";
    }
};

} // namespace c10::kernlink

#endif

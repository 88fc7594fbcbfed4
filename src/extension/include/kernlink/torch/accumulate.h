// The wider types that sums are kept in (acc_type) and that arithmetic is done in (opmath_type).
//
// Stands for ATen/AccumulateType.h ATen/OpMathType.h
#pragma once

#include "device.h"
#include "scalar_type.h"

namespace c10::kernlink {

constexpr ScalarType opmath_dtype(ScalarType type) {
    if (type == kComplexHalf)
        return kComplexFloat;
    return isReducedFloatingType(type) && type != kFloat4_e2m1fn_x2 ? kFloat : type;
}

constexpr ScalarType accumulate_dtype(ScalarType type, DeviceType device) {
    if (is_among(type, kByte, kLong))
        return kLong;
    if (device == kCPU && (type == kFloat || type == kComplexFloat))
        return type == kFloat ? kDouble : kComplexDouble;
    return opmath_dtype(type);
}

} // namespace c10::kernlink

namespace at {

template <class T> struct OpMathType {
    using type = std::conditional_t<
        c10::kernlink::opmath_dtype(c10::kernlink::dtype_of<T>) == kFloat, float,
        std::conditional_t<std::is_same_v<T, c10::complex<Half>>, c10::complex<float>, T>>;
};
template <class T> using opmath_type = typename OpMathType<T>::type;

template <class T, DeviceType Device> struct AccumulateTypeDevice {
    static_assert(Device == kCPU || Device == kCUDA, "kernlink lacks at::acc_type_device");
    static_assert(c10::kernlink::dtype_of<T> != ScalarType::Undefined,
                  "at::acc_type needs the C++ type of a torch dtype");
    using type = c10::impl::ScalarTypeToCPPTypeT<c10::kernlink::accumulate_dtype(
        c10::kernlink::dtype_of<T>, Device)>;
};
#ifdef __CUDACC__
template <> struct AccumulateTypeDevice<__half, kCUDA> { using type = float; };
#endif
template <class T, bool IsCuda>
struct AccumulateType : AccumulateTypeDevice<T, IsCuda ? kCUDA : kCPU> {};

template <class T, DeviceType Device>
using acc_type_device = typename AccumulateTypeDevice<T, Device>::type;
template <class T, bool IsCuda> using acc_type = typename AccumulateType<T, IsCuda>::type;

inline ScalarType toOpMathType(ScalarType type) {
    return c10::kernlink::opmath_dtype(type);
}

inline ScalarType toAccumulateType(ScalarType type, DeviceType device) {
    return c10::kernlink::accumulate_dtype(type, device);
}

inline ScalarType toAccumulateType(ScalarType type, bool is_cuda) {
    return toAccumulateType(type, is_cuda ? kCUDA : kCPU);
}

} // namespace at

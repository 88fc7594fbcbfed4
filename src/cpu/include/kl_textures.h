/* Fetches from texture objects, and reads and writes of surface objects. An object is the address
 * of a __kl_texture. Everything here is a template, so a module that fetches nothing pays little.
 */
#pragma once
#pragma GCC system_header

namespace __kl {

/* The channels of an element. Each is a float's bits, or an integer that is widened to 32 bits. */
struct channels {
    unsigned bits[4];
};

template <class Object = __kl_texture> struct sampler {
    const Object &t;

    sampler(unsigned long long handle, site at) : t(*reinterpret_cast<const Object *>(handle)) {
        if (!handle || !reinterpret_cast<const Object *>(handle)->data)
            fail("a texture or surface object was never created, or has been destroyed", at);
    }

    static float from_half(unsigned bits) {
        unsigned size = bits & 0x7fff, sign = bits >> 15 << 31;
        if (size >= 0x7c00)
            return bits_as<float>(sign | 0x7f800000 | size << 13);
        return bits_as<float>(sign | size << 13) * 0x1p112f;
    }

    unsigned read_channel(const char *element, int index) const {
        unsigned bits = t.bits == 32   ? reinterpret_cast<const unsigned *>(element)[index]
                        : t.bits == 16 ? reinterpret_cast<const unsigned short *>(element)[index]
                                       : reinterpret_cast<const unsigned char *>(element)[index];
        if (t.kind == cudaChannelFormatKindFloat)
            return t.bits == 16 ? bits_as<unsigned>(from_half(bits)) : bits;
        bool is_signed = t.kind == cudaChannelFormatKindSigned;
        if (is_signed)
            bits = int(bits << (32 - t.bits)) >> (32 - t.bits);
        if (t.sampling.readMode == cudaReadModeElementType)
            return bits;
        float fraction = float(int(bits)) / float((1 << (t.bits - is_signed)) - 1);
        return bits_as<unsigned>(fraction < -1 ? -1 : fraction);
    }

    /* An index of -1 stands for the border. */
    channels read(int x, int y, int z) const {
        channels result = {};
        const char *element = t.data + x * t.strides[0] + y * t.strides[1] + z * t.strides[2];
        for (int i = 0; i < t.channels; i++)
            result.bits[i] = (x | y | z) < 0 ? bits_as<unsigned>(t.sampling.borderColor[i])
                                             : read_channel(element, i);
        return result;
    }

    channels element(int x) const {
        return unsigned(x) < unsigned(t.sizes[0]) ? read(x, 0, 0) : channels{};
    }

    /* Returns the element that an index outside the texture stands for. */
    int resolve(int axis, long long index) const {
        long long size = t.sizes[axis];
        if (index >= 0 && index < size)
            return int(index);
        cudaTextureAddressMode mode = t.sampling.addressMode[axis];
        if (mode == cudaAddressModeBorder)
            return -1;
        if (mode == cudaAddressModeClamp || !t.sampling.normalizedCoords)
            return index < 0 ? 0 : int(size - 1);
        if (mode == cudaAddressModeWrap)
            return int((index % size + size) % size);
        index = (index < 0 ? ~index : index) % (2 * size);
        return int(index < size ? index : 2 * size - 1 - index);
    }

    /* The two elements on one axis around a coordinate, and the second's weight out of 256. */
    struct span {
        int index[2], weight;
    };

    span locate(int axis, float coordinate, bool blends) const {
        double x = coordinate == coordinate ? coordinate : 0;
        x = x < -0x1p30 ? -0x1p30 : x > 0x1p30 ? 0x1p30 : x;
        if (t.sampling.normalizedCoords)
            x *= t.sizes[axis];
        if (!blends) {
            int index = resolve(axis, (long long)__builtin_floor(x));
            return {{index, index}, 0};
        }
        long long fixed = (long long)__builtin_floor(x * 256 + 0.5) - 128;
        return {{resolve(axis, fixed >> 8), resolve(axis, (fixed >> 8) + 1)}, int(fixed & 255)};
    }

    channels fetch(float x, float y, float z, int layer = 0) const {
        bool blends = t.sampling.filterMode == cudaFilterModeLinear;
        layer = unsigned(layer) < unsigned(t.sizes[2]) ? layer : t.sizes[2] - 1;
        span across = locate(0, x, blends);
        span down = t.dimensions > 1 ? locate(1, y, blends) : span{};
        span deep = t.dimensions > 2 ? locate(2, z, blends) : span{{layer, layer}};
        if (!blends)
            return read(across.index[0], down.index[0], deep.index[0]);
        double sums[4] = {};
        for (int corner = 0; corner < 1 << t.dimensions; corner++) {
            int i = corner & 1, j = corner >> 1 & 1, k = corner >> 2;
            int weight = (i ? across.weight : 256 - across.weight) *
                         (j ? down.weight : 256 - down.weight) *
                         (k ? deep.weight : 256 - deep.weight);
            channels value = read(across.index[i], down.index[j], deep.index[k]);
            for (int c = 0; weight && c < t.channels; c++)
                sums[c] += weight * 0x1p-24 * bits_as<float>(value.bits[c]);
        }
        channels result = {};
        for (int c = 0; c < t.channels; c++)
            result.bits[c] = bits_as<unsigned>(float(sums[c]));
        return result;
    }

    /* The longest axis of a direction picks a face, and the other two a place on it. */
    channels fetch_from_cube(float x, float y, float z, int layer) const {
        float ax = __builtin_fabsf(x), ay = __builtin_fabsf(y), az = __builtin_fabsf(z);
        int face = az >= ax && az >= ay ? 4 + (z < 0) : ay >= ax ? 2 + (y < 0) : x < 0;
        const float across[] = {-z, z, x, x, x, -x}, down[] = {-y, -y, z, -z, -y, -y};
        float length = face < 2 ? ax : face < 4 ? ay : az;
        return fetch((across[face] / length + 1) / 2, (down[face] / length + 1) / 2, 0,
                     6 * layer + face);
    }

    /* Returns one channel of the four elements that a linear filter would blend. */
    channels gather(float x, float y, int channel) const {
        span across = locate(0, x, true), down = locate(1, y, true);
        channels result;
        for (int i = 0; i < 4; i++)
            result.bits[i] =
                read(across.index[i == 1 || i == 2], down.index[i < 2], 0).bits[channel & 3];
        return result;
    }

    /* Returns the address of `size` bytes of a surface, or null if they are to be skipped. */
    char *address(int x, int y, int z, int size, cudaSurfaceBoundaryMode mode, site at) const {
        if (x % size)
            fail("a surface was used at an x that is not a multiple of the value's size", at,
                 "x counts bytes\n  fix: multiply it by the size of the value");
        int index[] = {x, y, z};
        const int last[] = {int(t.sizes[0] * t.strides[0]) - size, t.sizes[1] - 1, t.sizes[2] - 1};
        for (int axis = 0; axis < 3; axis++) {
            if (index[axis] >= 0 && index[axis] <= last[axis])
                continue;
            if (mode == cudaBoundaryModeTrap)
                fail("a surface was used outside its array", at);
            if (mode == cudaBoundaryModeZero || last[axis] < 0)
                return nullptr;
            index[axis] = index[axis] < 0 ? 0 : last[axis];
        }
        return t.data + index[0] + index[1] * t.strides[1] + index[2] * t.strides[2];
    }
};

/* Makes sampler depend on a template's parameter, so that it is compiled only if it is used. */
template <class T> using sampler_for = sampler<typename choose<true, __kl_texture, T>::type>;

template <class T> T as_texel(channels from) {
    static_assert(texel<T>::channels > 0,
                  "a texture holds one, two or four floats, or integers of up to 32 bits");
    typename texel<T>::channel values[4];
    for (int i = 0; i < 4; i++)
        values[i] = bits_as<typename texel<T>::channel>(from.bits[i]);
    return bits_as<T>(values);
}

} // namespace __kl

#define __KL_LIST(...) __VA_ARGS__

/* Each fetch has two forms: one returns the value, and the other stores it. */
#define __KL_FETCH(name, call, arguments, ...)                                                     \
    template <class T>                                                                             \
    T name(cudaTextureObject_t texture, __VA_ARGS__, __kl::site at = __kl::here()) {               \
        return __kl::as_texel<T>(__kl::sampler_for<T>(texture, at).call);                          \
    }                                                                                              \
    template <class T>                                                                             \
    void name(T *out, cudaTextureObject_t texture, __VA_ARGS__, __kl::site at = __kl::here()) {    \
        *out = name<T>(texture, __KL_LIST arguments, at);                                          \
    }

__KL_FETCH(tex1Dfetch, element(x), (x), int x)
__KL_FETCH(tex1D, fetch(x, 0, 0), (x), float x)
__KL_FETCH(tex2D, fetch(x, y, 0), (x, y), float x, float y)
__KL_FETCH(tex3D, fetch(x, y, z), (x, y, z), float x, float y, float z)
__KL_FETCH(tex1DLayered, fetch(x, 0, 0, layer), (x, layer), float x, int layer)
__KL_FETCH(tex2DLayered, fetch(x, y, 0, layer), (x, y, layer), float x, float y, int layer)
__KL_FETCH(texCubemap, fetch_from_cube(x, y, z, 0), (x, y, z), float x, float y, float z)
__KL_FETCH(texCubemapLayered, fetch_from_cube(x, y, z, layer), (x, y, z, layer), float x, float y,
           float z, int layer)
__KL_FETCH(tex2Dgather, gather(x, y, channel), (x, y, channel), float x, float y, int channel = 0)

#define __KL_BOUNDARY                                                                              \
    cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap, __kl::site at = __kl::here()

#define __KL_SURFACE(name, y_and_z, arguments, ...)                                                \
    template <class T> T name##read(cudaSurfaceObject_t surface, __VA_ARGS__, __KL_BOUNDARY) {     \
        char *place =                                                                              \
            __kl::sampler_for<T>(surface, at).address(x, __KL_LIST y_and_z, sizeof(T), mode, at);  \
        return place ? *reinterpret_cast<T *>(place) : T();                                        \
    }                                                                                              \
    template <class T>                                                                             \
    void name##read(T *out, cudaSurfaceObject_t surface, __VA_ARGS__, __KL_BOUNDARY) {             \
        *out = name##read<T>(surface, __KL_LIST arguments, mode, at);                              \
    }                                                                                              \
    template <class T>                                                                             \
    void name##write(T value, cudaSurfaceObject_t surface, __VA_ARGS__, __KL_BOUNDARY) {           \
        char *place =                                                                              \
            __kl::sampler_for<T>(surface, at).address(x, __KL_LIST y_and_z, sizeof(T), mode, at);  \
        if (place)                                                                                 \
            *reinterpret_cast<T *>(place) = value;                                                 \
    }

__KL_SURFACE(surf1D, (0, 0), (x), int x)
__KL_SURFACE(surf2D, (y, 0), (x, y), int x, int y)
__KL_SURFACE(surf3D, (y, z), (x, y, z), int x, int y, int z)
__KL_SURFACE(surf1DLayered, (0, layer), (x, layer), int x, int layer)
__KL_SURFACE(surf2DLayered, (y, layer), (x, y, layer), int x, int y, int layer)

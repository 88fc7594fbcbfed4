/* Fetches from texture objects, and reads and writes of surface objects. An object is the address
 * of a __kl_texture. Everything here is a template, so a module that fetches nothing pays little.
 *
 * The fixed-point coordinates, the weights and the rounding are fitted to what an H200 returns. */
#pragma once
#pragma GCC system_header

namespace __kl {

/* The channels of an element. Each is a float's bits, or an integer that is widened to 32 bits. */
struct channels {
    unsigned bits[4];
};

template <class Object = __kl_texture> struct sampler {
    const Object &t;

    sampler(unsigned long long handle, site at) : t(*checked((const Object *)handle, at)) {}

    /* A destroyed object gets this message, and not that of freed memory. */
    __KL_CALLED static const Object *checked(const Object *object, site at) {
        if (!object || !object->data)
            fail("a texture or surface object was never created, or has been destroyed", at);
        return object;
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
        if (t.kind == cudaChannelFormatKindSigned)
            bits = int(bits << (32 - t.bits)) >> (32 - t.bits);
        return t.one ? bits_as<unsigned>(float(int(bits))) : bits;
    }

    /* An index of -1 stands for the border. An integer that is to be read as a fraction becomes a
     * float here, and is not yet divided. */
    channels load(int x, int y, int z) const {
        channels result = {};
        const char *element = t.data + x * t.strides[0] + y * t.strides[1] + z * t.strides[2];
        for (int i = 0; i < t.channels; i++)
            result.bits[i] = (x | y | z) < 0 ? t.border[i] : read_channel(element, i);
        return result;
    }

    static float fraction(float value, float one) {
        return value < -one ? -1 : value / one;
    }

    channels read(int x, int y, int z) const {
        channels result = load(x, y, z);
        for (int i = 0; t.one && i < t.channels; i++)
            result.bits[i] = bits_as<unsigned>(fraction(bits_as<float>(result.bits[i]), t.one));
        return result;
    }

    channels element(int x) const {
        return unsigned(x) < unsigned(t.sizes[0]) ? read(x, 0, 0) : channels{};
    }

    bool clamps(int axis) const {
        cudaTextureAddressMode mode = t.sampling.addressMode[axis];
        return mode == cudaAddressModeClamp || (mode != cudaAddressModeBorder && !t.is_normalized);
    }

    /* Returns the element that an index stands for, which may lie outside the texture. */
    int resolve(int axis, long long index) const {
        long long size = t.sizes[axis];
        if (index >= 0 && index < size)
            return int(index);
        if (t.sampling.addressMode[axis] == cudaAddressModeBorder || !size)
            return -1;
        if (clamps(axis))
            return index < 0 ? 0 : int(size - 1);
        if (t.sampling.addressMode[axis] == cudaAddressModeWrap)
            return int((index % size + size) % size);
        index = (index < 0 ? ~index : index) % (2 * size);
        return int(index < size ? index : 2 * size - 1 - index);
    }

    static long long floor_of(double x) {
        long long whole = (long long)x;
        return whole - (whole > x);
    }

    /* Returns a coordinate in elements. A normalized one keeps 21 bits after the point, or more in
     * a large texture. */
    double scale(int axis, float coordinate) const {
        double x = __builtin_fabsf(coordinate) >= __FLT_MIN__ ? coordinate : 0;
        x = x < -0x1p30 ? -0x1p30 : x > 0x1p30 ? 0x1p30 : x;
        if (!t.is_normalized)
            return x;
        int longest = t.sizes[0] > t.sizes[1] ? t.sizes[0] : t.sizes[1];
        longest = longest > t.sizes[2] ? longest : t.sizes[2];
        double steps = longest <= 8192 ? 0x1p21 : longest <= 65536 ? 0x1p22 : 0x1p23;
        return floor_of(x * steps) / steps * t.sizes[axis];
    }

    /* The two elements on one axis around a coordinate, and the second's weight out of 256. */
    struct span {
        int index[2], weight;
    };

    span locate(int axis, float coordinate) const {
        long long fixed = floor_of(scale(axis, coordinate) * 256 + 0.5) - 128;
        long long first = fixed >> 8;
        bool is_clamped = clamps(axis) && (first < 0 || first >= t.sizes[axis] - 1);
        return {{resolve(axis, first), resolve(axis, first + 1)},
                is_clamped ? 0 : int(fixed & 255)};
    }

    /* Gives the weights of four corners, which share `total` 256ths. Each product is rounded. */
    static void weigh(int total, int across, int down, int *weights) {
        int right = (total * across + 128) >> 8, left = total - right;
        weights[0] = (left * (256 - down) + 128) >> 8;
        weights[3] = (right * down + 128) >> 8;
        weights[1] = right - weights[3];
        weights[2] = left - weights[0];
    }

    /* Adds up one channel of four corners. Each is first cut to 28 bits of the largest. */
    static double blend(const channels *corners, const int *weights, int channel) {
        unsigned largest = 0;
        for (int i = 0; i < 4; i++)
            if (weights[i] && (corners[i].bits[channel] >> 23 & 255) > largest)
                largest = corners[i].bits[channel] >> 23 & 255;
        double unit = bits_as<double>((1023ull - 127 - 27 + largest) << 52), sum = 0;
        for (int i = 0; i < 4; i++) {
            double value = bits_as<float>(corners[i].bits[channel]);
            if (weights[i] && corners[i].bits[channel] >> 23 & 255) /* a subnormal counts as zero */
                sum += weights[i] * (largest == 255 ? value : (long long)(value / unit) * unit);
        }
        return sum / 256;
    }

    /* Rounds a blend to the precision that its format is filtered in: 16 bits for a fraction, and
     * else that of the format, with ties away from zero. */
    float round_blend(double sum) const {
        if (t.one) {
            float steps = t.kind == cudaChannelFormatKindSigned ? 32767 : 65535;
            return fraction(float(floor_of(sum * steps / t.one + 0.5)), steps);
        }
        if (sum != sum)
            return bits_as<float>(0x7fffffff);
        unsigned long long last_bit = 1ull << (t.bits == 16 ? 42 : 29);
        float rounded =
            float(bits_as<double>((bits_as<unsigned long long>(sum) + last_bit / 2) & -last_bit));
        return __builtin_fabsf(rounded) < __FLT_MIN__ ? 0 : rounded;
    }

    /* As on a GPU, a texture of one dimension and no layers is a row that is read at a y of 0. */
    channels fetch(float x, float y, float z, int layer = 0) const {
        layer = unsigned(layer) < unsigned(t.sizes[2]) ? layer : t.sizes[2] - 1;
        if (t.sampling.filterMode == cudaFilterModePoint)
            return read(resolve(0, floor_of(scale(0, x))), resolve(1, floor_of(scale(1, y))),
                        t.is_volume ? resolve(2, floor_of(scale(2, z))) : layer);
        span across = locate(0, x), down = locate(1, y);
        span deep = t.is_volume ? locate(2, z) : span{{layer}};
        double sums[4] = {};
        for (int slice = 0; slice < (deep.weight ? 2 : 1); slice++) {
            int weights[4];
            weigh(slice ? deep.weight : 256 - deep.weight, across.weight, down.weight, weights);
            channels corners[4];
            for (int i = 0; i < 4; i++)
                corners[i] = load(across.index[i & 1], down.index[i >> 1], deep.index[slice]);
            for (int c = 0; c < t.channels; c++)
                sums[c] += blend(corners, weights, c);
        }
        channels result = {};
        for (int c = 0; c < t.channels; c++)
            result.bits[c] = bits_as<unsigned>(round_blend(sums[c]));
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
        span across = locate(0, x), down = locate(1, y);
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
#define __KL_TEXTURE(name, call, arguments, ...)                                                   \
    template <class T>                                                                             \
    T name(cudaTextureObject_t texture, __VA_ARGS__, __kl::site at = __kl::here()) {               \
        return __kl::as_texel<T>(__kl::sampler_for<T>(texture, at).call);                          \
    }                                                                                              \
    template <class T>                                                                             \
    void name(T *out, cudaTextureObject_t texture, __VA_ARGS__, __kl::site at = __kl::here()) {    \
        *out = name<T>(texture, __KL_LIST arguments, at);                                          \
    }

__KL_TEXTURE(tex1Dfetch, element(x), (x), int x)
__KL_TEXTURE(tex1D, fetch(x, 0, 0), (x), float x)
__KL_TEXTURE(tex2D, fetch(x, y, 0), (x, y), float x, float y)
__KL_TEXTURE(tex3D, fetch(x, y, z), (x, y, z), float x, float y, float z)
__KL_TEXTURE(tex1DLayered, fetch(x, 0.5f, 0, layer), (x, layer), float x, int layer)
__KL_TEXTURE(tex2DLayered, fetch(x, y, 0, layer), (x, y, layer), float x, float y, int layer)
__KL_TEXTURE(texCubemap, fetch_from_cube(x, y, z, 0), (x, y, z), float x, float y, float z)
__KL_TEXTURE(texCubemapLayered, fetch_from_cube(x, y, z, layer), (x, y, z, layer), float x, float y,
             float z, int layer)
__KL_TEXTURE(tex2Dgather, gather(x, y, channel), (x, y, channel), float x, float y, int channel = 0)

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

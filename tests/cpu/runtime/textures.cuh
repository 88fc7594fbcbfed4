// Arrays, texture objects and surface objects.
#include "show.h"

namespace textures {

const cudaChannelFormatDesc FLOAT = cudaCreateChannelDesc<float>();
float host[1024], other[1024];
float *results;

template <class Fetch> __global__ void fetch_each(float *out, Fetch fetch) {
    out[threadIdx.x] = fetch(threadIdx.x);
}

template <class Fetch> void print(const char *name, int count, Fetch fetch) {
    fetch_each<<<1, count>>>(results, fetch);
    printf("%s: %d:", name, cudaDeviceSynchronize());
    for (int i = 0; i < count; i++)
        printf(" %.9g", results[i]);
    printf("\n");
}

cudaResourceDesc of_array(cudaArray_t array) {
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    return resource;
}

cudaResourceDesc of_memory(void *memory, size_t size, cudaChannelFormatDesc format) {
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {memory, format, size};
    return resource;
}

cudaResourceDesc of_rows(void *memory, size_t width, size_t height, size_t pitch) {
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {memory, FLOAT, width, height, pitch};
    return resource;
}

enum { LINEAR = 1, NORMALIZED = 2, AS_FLOAT = 4 };
cudaTextureObject_t made;

cudaError_t make(cudaResourceDesc resource, int options = 0, int mode = cudaAddressModeClamp) {
    cudaTextureDesc how = {};
    for (int i = 0; i < 3; i++)
        how.addressMode[i] = (cudaTextureAddressMode)mode;
    how.filterMode = options & LINEAR ? cudaFilterModeLinear : cudaFilterModePoint;
    how.readMode = options & AS_FLOAT ? cudaReadModeNormalizedFloat : cudaReadModeElementType;
    how.normalizedCoords = !!(options & NORMALIZED);
    how.borderColor[0] = -3;
    return cudaCreateTextureObject(&made, &resource, &how, nullptr);
}

cudaArray_t filled(cudaExtent extent, unsigned flags = 0) {
    cudaArray_t array;
    cudaMalloc3DArray(&array, &FLOAT, extent, flags);
    cudaMemcpy3DParms p = {};
    p.extent = {extent.width, extent.height ? extent.height : 1, extent.depth ? extent.depth : 1};
    p.srcPtr = make_cudaPitchedPtr(host, extent.width * 4, extent.width, p.extent.height);
    p.dstArray = array;
    p.kind = H2D;
    CALL(cudaMemcpy3D(&p));
    return array;
}

struct sample {
    cudaTextureObject_t texture;
    int dimensions;
    float scale;
    __device__ float operator()(int i) const {
        float x = (i * 1.3f - 5.1f) * scale, y = (i * 0.7f - 2.2f) * scale,
              z = (i * 0.3f - 1.05f) * scale;
        switch (dimensions) {
        case 1:
            return tex1D<float>(texture, x);
        case 2:
            return tex2D<float>(texture, x, y);
        case 3:
            return tex3D<float>(texture, x, y, z);
        case 6:
            return texCubemap<float>(texture, x, i % 3 - y, i % 5 - 2.0f);
        case -6:
            return texCubemapLayered<float>(texture, x, i % 3 - y, i % 5 - 2.0f, i % 2);
        case -1:
            return tex1DLayered<float>(texture, x, i % 4 - 1);
        default:
            return tex2DLayered<float>(texture, x, y, i % 4 - 1);
        }
    }
};

__device__ float first(float value) {
    return value;
}
__device__ float first(float4 value) {
    return value.x + value.y * 10 + value.z * 100 + value.w * 1000;
}
__device__ float first(uchar4 value) {
    return value.x + value.w * 1000;
}

template <class Type> struct element {
    cudaTextureObject_t texture;
    __device__ float operator()(int i) const {
        return first(tex1Dfetch<Type>(texture, i - 1));
    }
};

struct gather {
    cudaTextureObject_t texture;
    __device__ float operator()(int i) const {
        return first(tex2Dgather<float4>(texture, i * 0.9f, i * 0.6f));
    }
};

struct write_surface {
    cudaSurfaceObject_t surface;
    __device__ float operator()(int i) const {
        surf2Dwrite(i + 0.5f, surface, i * 4, 1, cudaBoundaryModeZero);
        return surf2Dread<float>(surface, i * 4, 2, cudaBoundaryModeClamp) +
               1000 * surf2Dread<float>(surface, i * 4, 0, cudaBoundaryModeZero);
    }
};

void arrays() {
    cudaArray_t a;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<uchar4>(), three = {8, 8, 8, 0, format.f},
                          uneven = {8, 16, 0, 0, format.f}, tiny = {8, 0, 0, 0, FLOAT.f};
    printf("%d %d %d %d %d\n", format.x, format.y, format.z, format.w, format.f);
    VALUE(cudaCreateChannelDesc<float3>().f);
    VALUE(cudaCreateChannelDesc<double>().f);
    VALUE(cudaCreateChannelDesc<char>().f == cudaCreateChannelDesc<char2>().f || (char)-1 > 0);
    CALL(cudaMallocArray(&a, &three, 4, 4));
    CALL(cudaMallocArray(&a, &uneven, 4, 4));
    CALL(cudaMallocArray(&a, &tiny, 4, 4));
    CALL(cudaMallocArray(nullptr, &FLOAT, 4, 4));
    CALL(cudaMallocArray(&a, &FLOAT, 0, 4));
    CALL(cudaMallocArray(&a, &FLOAT, 1 << 20, 4));
    CALL(cudaMallocArray(&a, &FLOAT, 4, 4, 0x1000));
    CALL(cudaMalloc3DArray(&a, &FLOAT, make_cudaExtent(4, 0, 4)));
    CALL(cudaMalloc3DArray(&a, &FLOAT, make_cudaExtent(4, 4, 0), cudaArrayLayered));
    CALL(cudaMalloc3DArray(&a, &FLOAT, make_cudaExtent(4, 3, 6), cudaArrayCubemap));
    CALL(cudaMallocArray(&a, &FLOAT, 4, 3));
    cudaExtent extent;
    unsigned flags;
    CALL(cudaArrayGetInfo(&format, &extent, &flags, a));
    printf("%d %zu %zu %zu %u\n", format.x, extent.width, extent.height, extent.depth, flags);
    CALL(cudaMemcpy2DToArray(a, 0, 0, host, 16, 16, 3, H2D));
    CALL(cudaMemcpy2DToArray(a, 4, 1, host, 8, 8, 2, H2D));
    CALL(cudaMemcpy2DToArray(a, 4, 0, host, 16, 16, 3, H2D));
    CALL(cudaMemcpy2DToArray(a, 0, 1, host, 16, 16, 3, H2D));
    CALL(cudaMemcpy2DToArray(a, 0, 0, host, 8, 16, 3, H2D));
    CALL(cudaMemcpy2DToArray(a, 0, 0, host, 16, 16, 3, D2H));
    CALL(cudaMemcpy2DToArray(nullptr, 0, 0, host, 16, 16, 3, H2D));
    CALL(cudaMemcpyToArray(a, 12, 0, host + 20, 8, H2D));

    CALL(cudaMemcpy2DFromArray(other, 16, a, 0, 0, 16, 3, D2H));
    for (int i = 0; i < 12; i++)
        printf("%g%c", other[i], i < 11 ? ' ' : '\n');
    CALL(cudaMemcpyToArray(a, 0, 0, host, 52, H2D));
    CALL(cudaFreeArray(a));
    CALL(cudaFreeArray(nullptr));
}

void memory() {
    char *d;
    cudaMalloc(&d, 4096);
    cudaMemcpy(d, host, 4096, H2D);
    CALL(make(of_memory(d, 16, FLOAT)));
    print("floats", 7, element<float>{made});
    print("floats as float4", 3, element<float4>{made});
    cudaResourceDesc resource;
    CALL(cudaGetTextureObjectResourceDesc(&resource, made));
    VALUE(resource.res.linear.sizeInBytes);
    CALL(cudaDestroyTextureObject(made));
    CALL(cudaDestroyTextureObject(made));
    CALL(cudaDestroyTextureObject(0));
    CALL(make(of_memory(d, 32, cudaCreateChannelDesc<float4>())));
    print("float4", 4, element<float4>{made});
    CALL(make(of_memory(d, 16, cudaCreateChannelDesc<uchar4>())));
    print("uchar4", 6, element<uchar4>{made});
    CALL(make(of_memory(d, 16, cudaCreateChannelDesc<unsigned char>()), AS_FLOAT));
    print("bytes as floats", 14, element<float>{made});
    CALL(make(of_memory(d, 16, cudaCreateChannelDesc<signed char>()), AS_FLOAT));
    print("signed bytes as floats", 14, element<float>{made});
    CALL(make(of_memory(d, 16, cudaCreateChannelDesc<short>())));
    print("shorts", 9, element<short>{made});
    CALL(make(of_memory(d, 16, cudaCreateChannelDescHalf())));
    print("halves", 9, element<float>{made});
    CALL(make(of_memory(d, 16, FLOAT), LINEAR));
    CALL(make(of_memory(d, 16, FLOAT), AS_FLOAT));
    CALL(make(of_memory(d, 16, cudaCreateChannelDesc<int>()), AS_FLOAT));
    CALL(make(of_memory(d, 16, cudaCreateChannelDesc<int>()), LINEAR));
    CALL(make(of_memory(d, 16, cudaCreateChannelDesc<float3>())));
    CALL(make(of_memory(d + 4, 16, FLOAT)));
    CALL(make(of_memory(d + 256, 16, FLOAT)));
    CALL(make(of_memory(d, 0, FLOAT)));
    CALL(make(of_memory(d, 8192, FLOAT)));
    CALL(make(of_memory(nullptr, 16, FLOAT)));
    CALL(make(of_memory((void *)((size_t)(host + 128) & ~(size_t)511), 16, FLOAT)));
    CALL(make(of_array(nullptr)));
    CALL(cudaCreateTextureObject(&made, nullptr, nullptr, nullptr));
    CALL(make(of_rows(d, 4, 4, 16)));
    CALL(make(of_rows(d, 9, 4, 32)));
    CALL(make(of_rows(d, 0, 4, 32)));
    CALL(make(of_rows(d, 4, 400, 32)));
    CALL(make(of_rows(d + 32, 4, 4, 32)));
    CALL(make(of_rows(d, 4, 4, 32), LINEAR));
    print("rows", 12, sample{made, 2, 1});
}

void sampling() {
    const cudaExtent extents[] = {{4, 0, 0}, {4, 3, 0}, {4, 3, 2}};
    for (int dimensions = 1; dimensions <= 3; dimensions++) {
        cudaArray_t array = filled(extents[dimensions - 1]);
        for (int mode = 0; mode < 4; mode++)
            for (int options = 0; options < 4; options++) {
                char name[64];
                snprintf(name, sizeof name, "%dD, mode %d, options %d", dimensions, mode, options);
                make(of_array(array), options, mode);
                print(name, 12, sample{made, dimensions, options & NORMALIZED ? 0.25f : 1});
            }
    }
    CALL(make(of_array(filled({4, 0, 2}, cudaArrayLayered)), LINEAR));
    print("1D layers", 12, sample{made, -1, 1});
    CALL(make(of_array(filled({4, 3, 2}, cudaArrayLayered)), LINEAR));
    print("2D layers", 12, sample{made, -2, 1});
    CALL(make(of_array(filled({4, 4, 6}, cudaArrayCubemap)), LINEAR | NORMALIZED));
    print("cubemap", 12, sample{made, 6, 1});
    CALL(make(of_array(filled({4, 4, 12}, cudaArrayCubemap | cudaArrayLayered))));
    print("cubemap layers", 12, sample{made, -6, 1});
    CALL(make(of_array(filled({4, 3, 0}, cudaArrayTextureGather))));
    print("gather", 6, gather{made});
    print("2D as 1D", 12, sample{made, 1, 1});
    CALL(make(of_array(filled({4, 0, 0}))));
    print("1D as 2D", 12, sample{made, 2, 1});
    cudaArray_t ints;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    cudaMallocArray(&ints, &format, 4, 4);
    CALL(make(of_array(ints), LINEAR));
    CALL(make(of_array(ints), AS_FLOAT));
}

// Fetches at random places in and around a texture, and adds up the bits of what comes back.
__global__ void sweep(cudaTextureObject_t texture, float3 size, unsigned *sum) {
    unsigned seed = blockIdx.x * blockDim.x + threadIdx.x;
    float at[3];
    for (float &x : at) {
        seed = (seed ^ seed >> 13) * 2654435761u + 12345;
        x = (int(seed >> 7) - (1 << 23)) * 0x1p-24f;
    }
    float x = at[0] * size.x, y = at[1] * size.y;
    float2 value =
        size.z ? tex3D<float2>(texture, x, y, at[2] * size.z) : tex2D<float2>(texture, x, y);
    atomicAdd(sum,
              (__float_as_uint(value.x + 0.0f) + 3 * __float_as_uint(value.y + 0.0f)) * (seed | 1));
}

template <class Channel>
void sweeps(const char *name, cudaChannelFormatDesc format, cudaExtent e, int options) {
    size_t rows = e.height ? e.height : 1, slices = e.depth ? e.depth : 1;
    size_t count = 2 * e.width * rows * slices;
    Channel *values = new Channel[count];
    for (size_t i = 0; i < count; i++)
        values[i] = (Channel)(int(i * i * 7919 % 30011) - (options & AS_FLOAT ? 15000 : 0));
    cudaMemcpy3DParms p = {};
    cudaMalloc3DArray(&p.dstArray, &format, e);
    p.srcPtr = make_cudaPitchedPtr(values, 2 * e.width * sizeof(Channel), e.width, rows);
    p.extent = {e.width, rows, slices};
    p.kind = H2D;
    cudaMemcpy3D(&p);
    delete[] values;
    printf("%s, %zu by %zu by %zu:", name, e.width, e.height, e.depth);
    unsigned *sum = (unsigned *)results;
    for (int mode = 0; mode < 3; mode++) {
        for (int how : {0, +LINEAR, +NORMALIZED, LINEAR | NORMALIZED}) {
            float3 size = {1, 1, e.depth ? 1.0f : 0};
            if (!(how & NORMALIZED))
                size = {(float)e.width, (float)rows, (float)e.depth};
            make(of_array(p.dstArray), options | how, mode);
            *sum = 0;
            sweep<<<8, 256>>>(made, size, sum);
            cudaDeviceSynchronize();
            printf(" %08x", *sum);
        }
    }
    printf("\n");
}

void precision() {
    const cudaExtent extents[] = {{37, 0, 0},   {19, 23, 0},   {7, 5, 9},     {8191, 3, 0},
                                  {8193, 3, 0}, {3, 16383, 0}, {16385, 0, 0}, {70001, 0, 0}};
    for (cudaExtent e : extents)
        sweeps<float>("float", cudaCreateChannelDesc<float2>(), e, 0);
    sweeps<unsigned char>("uchar", cudaCreateChannelDesc<uchar2>(), extents[2], AS_FLOAT);
    sweeps<unsigned short>("ushort", cudaCreateChannelDesc<ushort2>(), extents[1], AS_FLOAT);
    sweeps<short>("short", cudaCreateChannelDesc<short2>(), extents[1], AS_FLOAT);
}

void surfaces() {
    cudaSurfaceObject_t surface;
    cudaResourceDesc resource = of_array(filled({4, 3, 0}));
    CALL(cudaCreateSurfaceObject(&surface, &resource));
    resource = of_memory(results, 16, FLOAT);
    CALL(cudaCreateSurfaceObject(&surface, &resource));
    resource = of_array(filled({4, 3, 0}, cudaArraySurfaceLoadStore));
    CALL(cudaCreateSurfaceObject(&surface, &resource));
    print("surface", 6, write_surface{surface});
    CALL(cudaMemcpyFromArray(other, resource.res.array.array, 0, 1, 20, D2H));
    for (int i = 0; i < 5; i++)
        printf("%g%c", other[i], i < 4 ? ' ' : '\n');
    CALL(cudaDestroySurfaceObject(surface));
}

void run() {
    for (int i = 0; i < 1024; i++)
        host[i] = i * i % 23 - 4.75f;
    cudaMallocManaged(&results, 256);
    arrays();
    memory();
    sampling();
    precision();
    surfaces();
}

} // namespace textures

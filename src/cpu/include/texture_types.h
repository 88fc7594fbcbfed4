/* The types of arrays, texture objects and surface objects. */
#pragma once
#pragma GCC system_header

#include "driver_types.h"

typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;

#define cudaArrayDefault 0
#define cudaArrayLayered 1
#define cudaArraySurfaceLoadStore 2
#define cudaArrayCubemap 4
#define cudaArrayTextureGather 8

enum cudaChannelFormatKind {
    cudaChannelFormatKindSigned,
    cudaChannelFormatKindUnsigned,
    cudaChannelFormatKindFloat,
    cudaChannelFormatKindNone,
};

struct cudaChannelFormatDesc {
    int x, y, z, w; /* the bits of each channel */
    enum cudaChannelFormatKind f;
};

enum cudaResourceType {
    cudaResourceTypeArray,
    cudaResourceTypeLinear = 2,
    cudaResourceTypePitch2D,
};

struct cudaResourceDesc {
    enum cudaResourceType resType;
    union {
        struct {
            cudaArray_t array;
        } array;
        struct {
            void *devPtr;
            struct cudaChannelFormatDesc desc;
            size_t sizeInBytes;
        } linear;
        struct {
            void *devPtr;
            struct cudaChannelFormatDesc desc;
            size_t width, height, pitchInBytes;
        } pitch2D;
    } res;
};

enum cudaTextureAddressMode {
    cudaAddressModeWrap,
    cudaAddressModeClamp,
    cudaAddressModeMirror,
    cudaAddressModeBorder,
};

enum cudaTextureFilterMode { cudaFilterModePoint, cudaFilterModeLinear };
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };

struct cudaTextureDesc {
    enum cudaTextureAddressMode addressMode[3];
    enum cudaTextureFilterMode filterMode;
    enum cudaTextureReadMode readMode;
    int sRGB;
    float borderColor[4];
    int normalizedCoords;
    /* The rest concern mipmaps and cubemaps, and have no effect on other textures. */
    unsigned maxAnisotropy;
    enum cudaTextureFilterMode mipmapFilterMode;
    float mipmapLevelBias, minMipmapLevelClamp, maxMipmapLevelClamp;
    int disableTrilinearOptimization, seamlessCubemap;
};

/* The cpu device has no resource views, so this type stays incomplete. */
struct cudaResourceViewDesc;

/* A texture or surface object is the address of one of these. The runtime fills it in, and a
 * kernel's fetches read it. */
struct __kl_texture {
    char *data;         /* null once the object is destroyed */
    size_t strides[3];  /* in bytes: of an element, a row and a slice or layer */
    int sizes[3];       /* in elements; 1 for an axis that the resource lacks */
    int is_volume;      /* its third axis takes a coordinate, and not a layer or a face */
    int is_normalized;  /* coordinates run from 0 to 1, as they always do on a cubemap */
    int channels, bits; /* of an element, and of a channel */
    enum cudaChannelFormatKind kind;
    float one;          /* the integer that is read as 1.0, or 0 if values are read as they are */
    unsigned border[4]; /* in the form of a loaded element */
    struct cudaTextureDesc sampling;
    struct cudaResourceDesc resource;
};

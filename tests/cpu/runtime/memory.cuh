// Allocation, copies, sets and symbols, with good and bad arguments.
#include "show.h"
#include <cstdint>
#include <cstdlib>

namespace memory {

const size_t HUGE_SIZE = (size_t)1 << 46;

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int factor;
__managed__ int total = 5;
int host_variable;
int host[1024], other[1024];

__global__ void use_variables(int *out) {
    *out = table[1] * factor;
    total += 2;
}

__global__ void fill(int *out) {
    out[threadIdx.x] = threadIdx.x + 100;
}

__global__ void allocate(int **out) {
    *out = (int *)malloc(64);
}

void describe(const char *name, const void *pointer) {
    cudaPointerAttributes a = {};
    cudaError_t status = cudaPointerGetAttributes(&a, pointer);
    printf("%s: %s, type %d, device %d, device pointer %d, host pointer %d\n", name,
           cudaGetErrorName(status), a.type, a.device,
           a.devicePointer ? 1 + (a.devicePointer != pointer) : 0,
           a.hostPointer ? 1 + (a.hostPointer != pointer) : 0);
    cudaGetLastError();
}

void allocation() {
    int *d, *e, *h, *m;
    size_t free_before, free_after, all;
    CALL(cudaMalloc((void **)nullptr, 4));
    CALL(cudaMalloc(&d, 0));
    VALUE(d == nullptr);
    d = host;
    CALL(cudaMalloc(&d, HUGE_SIZE));
    VALUE(d == nullptr);
    CALL(cudaMalloc(&d, (size_t)-1));
    CALL(cudaMalloc(&d, 4));
    CALL(cudaMalloc(&e, 4));
    VALUE((uintptr_t)d % 256);
    VALUE((char *)e - (char *)d);
    CALL(cudaFree(nullptr));
    CALL(cudaFree(host));
    CALL(cudaFree((char *)d + 1));
    CALL(cudaFreeHost(d));
    CALL(cudaFree(d));
    CALL(cudaFree(d));
    CALL(cudaFree(e));
    CALL(cudaMemGetInfo(&free_before, &all));
    CALL(cudaMalloc(&d, 64 << 20));
    CALL(cudaMemGetInfo(&free_after, nullptr));
    CALL(cudaMemGetInfo(nullptr, nullptr));
    CALL(cudaFree(d));

    CALL(cudaMallocHost((void **)nullptr, 4));
    CALL(cudaMallocHost(&h, 0));
    VALUE(h == nullptr);
    CALL(cudaHostAlloc(&h, 4, 0x100));
    CALL(cudaHostAlloc(&h, 64, cudaHostAllocMapped | cudaHostAllocPortable));
    unsigned flags = 0;
    CALL(cudaHostGetFlags(&flags, h));
    VALUE(flags);
    CALL(cudaHostGetFlags(&flags, host));
    CALL(cudaHostGetDevicePointer(&d, h + 1, 0));
    VALUE(d == h + 1);
    CALL(cudaHostGetDevicePointer(&d, h, 1));
    CALL(cudaHostGetDevicePointer(&d, host, 0));
    describe("pinned", h + 1);
    CALL(cudaHostRegister(h, 64, 0));
    CALL(cudaHostUnregister(h));
    CALL(cudaFree(h));
    CALL(cudaFreeHost(h + 1));
    CALL(cudaFreeHost(h));
    CALL(cudaFreeHost(h));
    CALL(cudaFreeHost(nullptr));
    CALL(cudaFreeHost(host));
    CALL(cudaMallocHost(&h, 64));
    CALL(cudaHostGetFlags(&flags, h));
    VALUE(flags);

    CALL(cudaHostRegister(nullptr, 64, 0));
    CALL(cudaHostRegister(host, 0, 0));
    CALL(cudaHostRegister(host, 64, 0x100));
    CALL(cudaHostRegister(host, 256, cudaHostRegisterMapped));
    CALL(cudaHostRegister(host, 256, 0));
    CALL(cudaHostRegister(host + 8, 256, 0));
    CALL(cudaHostGetDevicePointer(&d, host, 0));
    describe("registered", host);
    CALL(cudaFreeHost(host));
    CALL(cudaHostUnregister(host + 1));
    CALL(cudaHostUnregister(host));
    CALL(cudaHostUnregister(host));
    CALL(cudaHostUnregister(nullptr));

    CALL(cudaMallocManaged(&m, 0));
    VALUE(m == nullptr);
    CALL(cudaMallocManaged(&m, 4, 0));
    CALL(cudaMallocManaged(&m, 4, cudaMemAttachSingle));
    CALL(cudaMallocManaged((void **)nullptr, 4));
    CALL(cudaMallocManaged(&m, 256));
    CALL(cudaMalloc(&d, 256));
    describe("managed", m + 1);
    describe("device", d + 1);
    describe("pageable", host);
    describe("null", nullptr);
    CALL(cudaPointerGetAttributes(nullptr, d));
    cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, absent = {cudaMemLocationTypeDevice, 9},
                    cpu = {cudaMemLocationTypeHost, 0}, nowhere = {};
    CALL(cudaMemPrefetchAsync(m, 256, gpu, 0));
    CALL(cudaMemPrefetchAsync(m, 256, cpu, 0));
    CALL(cudaMemPrefetchAsync(m, 256, absent, 0));
    CALL(cudaMemPrefetchAsync(m, 256, nowhere, 0));
    CALL(cudaMemPrefetchAsync(m, 256, gpu, 1));
    CALL(cudaMemPrefetchAsync(m, 0, gpu, 0));
    CALL(cudaMemPrefetchAsync(m, 1 << 24, gpu, 0));
    CALL(cudaMemPrefetchAsync(d, 256, gpu, 0));
    CALL(cudaMemAdvise(m, 256, cudaMemAdviseSetReadMostly, absent));
    CALL(cudaMemAdvise(m, 256, cudaMemAdviseSetPreferredLocation, gpu));
    CALL(cudaMemAdvise(m, 256, cudaMemAdviseSetAccessedBy, absent));
    CALL(cudaMemAdvise(m, 256, (cudaMemoryAdvise)7, gpu));
    CALL(cudaMemAdvise(d, 256, cudaMemAdviseSetReadMostly, gpu));
    CALL(cudaStreamAttachMemAsync(0, m, 0, cudaMemAttachGlobal));
    CALL(cudaStreamAttachMemAsync(0, m, 0, cudaMemAttachSingle));
    CALL(cudaStreamAttachMemAsync(0, d, 0, cudaMemAttachGlobal));
    fill<<<1, 4>>>(m);
    CALL(cudaDeviceSynchronize());
    VALUE(m[3]);
    CALL(cudaFreeHost(m));
    CALL(cudaFree(m));
    CALL(cudaFreeAsync(d, 0));

    CALL(cudaMallocAsync(&d, 0, 0));
    VALUE(d == nullptr);
    CALL(cudaMallocAsync(&d, HUGE_SIZE, 0));
    CALL(cudaMallocAsync(&d, 64, 0));
    CALL(cudaFreeAsync(d, 0));
    CALL(cudaFreeAsync(nullptr, 0));
    CALL(cudaFreeAsync(host, 0));
    CALL(cudaMallocAsync(&d, 64, 0));
    CALL(cudaFree(d));

    cudaMemPool_t pool;
    uint64_t threshold = 1 << 20;
    int is_allowed = -1;
    CALL(cudaDeviceGetDefaultMemPool(&pool, 9));
    CALL(cudaDeviceGetDefaultMemPool(&pool, 0));
    CALL(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
    threshold = 0;
    CALL(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
    CALL(cudaMemPoolGetAttribute(pool, cudaMemPoolReuseAllowOpportunistic, &is_allowed));
    VALUE(threshold + is_allowed);
    CALL(cudaMemPoolTrimTo(pool, 0));
}

void copies() {
    int *d, *e, *h, *m;
    cudaMalloc(&d, 400);
    cudaMalloc(&e, 400);
    cudaMallocHost(&h, 400);
    cudaMallocManaged(&m, 400);
    const struct {
        const char *name;
        int *to, *from;
    } places[] = {
        {"pageable", host, other}, {"pinned", h, h + 8}, {"device", d, e}, {"managed", m, m + 8}};
    for (auto to : places)
        for (auto from : places) {
            printf("%s to %s, by kind:", from.name, to.name);
            for (int kind = 0; kind < 6; kind++)
                printf(" %d", cudaMemcpy(to.to, from.from, 16, (cudaMemcpyKind)kind));
            printf("\n");
        }
    cudaGetLastError();
    CALL(cudaMemcpy(d, host, 400, H2D));
    CALL(cudaMemcpy(d, host, 401, H2D));
    CALL(cudaMemcpy(d + 99, host, 8, H2D));
    CALL(cudaMemcpy(d + 100, host, 4, H2D));
    CALL(cudaMemcpy(host, d, 401, D2H));
    CALL(cudaMemcpy(e, d, 401, D2D));
    CALL(cudaMemcpy(d, host, 401, cudaMemcpyDefault));
    CALL(cudaMemcpy(d, h + 1, 400, H2D));
    CALL(cudaMemcpy(h + 1, d, 400, D2H));
    CALL(cudaMemcpy(m + 1, host, 400, H2D));
    CALL(cudaMemcpy(d, host, (size_t)-1, H2D));
    CALL(cudaMemcpy(nullptr, host, 4, H2D));
    CALL(cudaMemcpy(d, nullptr, 4, H2D));
    CALL(cudaMemcpy(nullptr, d, 4, D2H));
    CALL(cudaMemcpy(nullptr, nullptr, 0, H2D));
    CALL(cudaMemcpy(d, host, 0, (cudaMemcpyKind)7));
    CALL(cudaMemcpyAsync(d, host, 401, H2D));
    CALL(cudaMemcpyAsync(host, d, 4, H2D));
    CALL(cudaMemcpyPeer(d, 0, e, 0, 4));
    CALL(cudaMemcpyPeer(d, 9, e, 0, 4));
    CALL(cudaMemset(d, 0x101, 400));
    CALL(cudaMemcpyAsync(h, d + 99, 4, D2H));
    CALL(cudaStreamSynchronize(0));
    VALUE(h[0]);
    CALL(cudaMemset(d, 0, 401));
    CALL(cudaMemset(nullptr, 0, 4));
    CALL(cudaMemset(nullptr, 0, 0));
    CALL(cudaMemset(host, 0, 4));
    CALL(cudaMemset(h, 0, 4));
    CALL(cudaMemsetAsync(m, 0, 4));
    cudaFree(e);
    CALL(cudaMemcpy(e, host, 4, H2D));
    CALL(cudaMemset(e, 0, 4));
    allocate<<<1, 1>>>((int **)m);
    cudaDeviceSynchronize();
    CALL(cudaMemcpy(host, *(int **)m, 4, D2H));
}

void pitched() {
    char *d;
    size_t pitch = 7;
    for (int i = 0; i < 1024; i++)
        host[i] = i, other[i] = -1;
    CALL(cudaMallocPitch(&d, &pitch, 0, 4));
    VALUE(d == nullptr);
    VALUE(pitch);
    CALL(cudaMallocPitch(&d, nullptr, 4, 4));
    CALL(cudaMallocPitch(&d, &pitch, 1 << 24, 1 << 24));
    CALL(cudaMallocPitch(&d, &pitch, 513, 2));
    VALUE(pitch);
    CALL(cudaMallocPitch(&d, &pitch, 12, 4));
    VALUE(pitch);
    CALL(cudaMemset(d, 0, pitch * 4));
    CALL(cudaMemcpy2D(d, pitch, host, 16, 12, 4, H2D));
    CALL(cudaMemset2D(d + pitch, pitch, 0, 4, 2));
    CALL(cudaMemcpy2D(other, 12, d, pitch, 12, 4, D2H));
    for (int i = 0; i < 13; i++)
        printf("%d%c", other[i], i < 12 ? ' ' : '\n');
    CALL(cudaMemcpy2D(d, pitch, host, 8, 12, 4, H2D));
    CALL(cudaMemcpy2D(d, pitch, host, 8, 12, 1, H2D));
    CALL(cudaMemcpy2D(d, 8, host, 16, 12, 4, H2D));
    CALL(cudaMemcpy2D(d, pitch, host, 16, 12, 5, H2D));
    CALL(cudaMemcpy2D(d, pitch, host, 16, 0, 5, H2D));
    CALL(cudaMemcpy2D(d, pitch, host, 16, 12, 4, D2H));
    CALL(cudaMemcpy2D(d, pitch, host, 16, 12, 4, (cudaMemcpyKind)7));
    CALL(cudaMemset2D(d, 8, 0, 12, 4));
    CALL(cudaMemset2D(d, pitch, 0, 12, 5));

    cudaPitchedPtr volume;
    cudaExtent extent = make_cudaExtent(16, 3, 2);
    CALL(cudaMalloc3D(&volume, extent));
    printf("%zu %zu %zu\n", volume.pitch, volume.xsize, volume.ysize);
    CALL(cudaMemset3D(volume, 0xff, extent));
    CALL(cudaMemset3D(volume, 0xff, make_cudaExtent(16, 3, 3)));
    CALL(cudaMemset3D(volume, 0xff, make_cudaExtent(16, 4, 2)));
    cudaMemcpy3DParms p = {};
    CALL(cudaMemcpy3D(nullptr));
    CALL(cudaMemcpy3D(&p));
    p.srcPtr = make_cudaPitchedPtr(host, 32, 8, 4);
    p.srcPos = make_cudaPos(4, 1, 1);
    p.dstPtr = volume;
    p.dstPos = make_cudaPos(8, 1, 0);
    p.extent = make_cudaExtent(8, 2, 2);
    p.kind = H2D;
    CALL(cudaMemcpy3D(&p));
    p.extent.depth = 3;
    CALL(cudaMemcpy3D(&p));
    p.extent = make_cudaExtent(8, 3, 2);
    CALL(cudaMemcpy3D(&p));
    p.extent = make_cudaExtent(32, 2, 2);
    CALL(cudaMemcpy3D(&p));
    p.extent = make_cudaExtent(40, 2, 2);
    CALL(cudaMemcpy3D(&p));
    CALL(cudaMemcpy2D(other, 16, volume.ptr, volume.pitch, 16, 6, D2H));
    for (int i = 0; i < 24; i++)
        printf("%d%c", other[i], i < 23 ? ' ' : '\n');
}

void symbols() {
    int *d, *address, value = 7;
    size_t size;
    cudaMalloc(&d, 16);
    CALL(cudaMemcpyToSymbol(factor, &value, 4));
    CALL(cudaMemcpyToSymbol(table, &value, 4, 4));
    total++;
    use_variables<<<1, 1>>>(d);
    CALL(cudaMemcpy(&value, d, 4, D2H));
    VALUE(value);
    VALUE(total);
    CALL(cudaMemcpyFromSymbol(&value, total, 4));
    VALUE(value);
    CALL(cudaMemcpyFromSymbolAsync(&value, table, 4, 12, D2H));
    CALL(cudaDeviceSynchronize());
    VALUE(value);
    CALL(cudaMemcpyToSymbol(table, host, 17));
    CALL(cudaMemcpyToSymbol(table, host, 8, 12));
    CALL(cudaMemcpyToSymbol(table, host, 4, (size_t)-2));
    CALL(cudaMemcpyToSymbol(table, host, 0, 99));
    CALL(cudaMemcpyToSymbol(table, nullptr, 4));
    CALL(cudaMemcpyToSymbol(table, host, 4, 0, D2H));
    CALL(cudaMemcpyToSymbol(table, host, 4, 0, H2H));
    CALL(cudaMemcpyToSymbol(table, host, 4, 0, D2D));
    CALL(cudaMemcpyToSymbol(table, d, 4, 0, D2D));
    CALL(cudaMemcpyToSymbol(table, d, 4));
    CALL(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDefault));
    CALL(cudaMemcpyFromSymbol(host, table, 4, 0, H2D));
    CALL(cudaMemcpyToSymbol(host_variable, host, 4));
    CALL(cudaMemcpyToSymbol(host_variable, host, 0));
    CALL(cudaMemcpyToSymbol("table", host, 4));
    CALL(cudaMemcpyToSymbol(&factor, host, 4));
    CALL(cudaMemcpyToSymbol((const void *)&factor, host, 4));
    CALL(cudaMemcpyToSymbol((const void *)nullptr, host, 4));
    CALL(cudaMemcpyToSymbol(d, host, 4));
    CALL(cudaMemcpy(table, host, 4, H2D));
    CALL(cudaMemset(table, 0, 4));
    CALL(cudaGetSymbolSize(&size, table));
    VALUE(size);
    CALL(cudaGetSymbolSize(&size, host_variable));
    CALL(cudaGetSymbolAddress((void **)&address, host_variable));
    CALL(cudaGetSymbolAddress((void **)&address, table));
    describe("variable", address + 1);
    describe("managed variable", &total);
    CALL(cudaMemset(address, 0, 16));
    CALL(cudaMemcpy(host, address + 1, 12, D2H));
    CALL(cudaMemcpy(host, address + 1, 4000, D2H));
    CALL(cudaFree(address));
}

void run() {
    allocation();
    copies();
    pitched();
    symbols();
}

} // namespace memory

// Kernels that leave their memory, or reach memory of unknown size. A report must quote "// here".
#define t int(threadIdx.x)

__global__ void copy(const float *from, float *to, long long read_at, long long write_at) {
    to[write_at + t] = from[read_at + t]; // here
}

__global__ void vector(const float4 *x, float4 *o) {
    o[t] = x[t]; // here
}

__global__ void atomic(int *o, int step) {
    atomicAdd(o + step * t, 1); // here
}

__global__ void swapped(float o[], int step) {
    atomicExch(&o[step * t], 1); // here
}

__global__ void clears(int *o, int bytes) {
    memset(o, 0, bytes); // here
}

__global__ void rows(float (*o)[4]) {
    o[t][3] = 1; // here
}

__global__ void angles(float *sines, float *cosines) {
    sincosf(t, &sines[t], &cosines[t]); // here
}

__global__ void below_zero(const int *x, int *o) {
    o[t] = x[threadIdx.x - 1]; // here
}

__device__ __noinline__ void put(int *to, int index) {
    to[index] = 1; // here
}

__global__ void in_function(int *o) {
    put(o, t);
}

struct large {
    int values[40];
};

__device__ __noinline__ int last_of(large item, int index) {
    return item.values[39 - index];
}

__global__ void by_value(const large *x, int *o) {
    o[t] = last_of(x[t], o[t]); // here
}

__global__ void tile(int *o, int row) {
    __shared__ int a[4][4];
    a[row][t] = 1; // here
    __syncthreads();
    o[t] = a[0][t];
}

template <class T> __device__ T *storage() {
    __shared__ T kept[4];
    return kept;
}

__global__ void in_template(short *o) {
    storage<short>()[t] = o[0]; // here
    __syncthreads();
    o[1 + t] = storage<short>()[3 - t];
}

__global__ void dynamic(int *o) {
    extern __shared__ int d[];
    d[t] = 1; // here
    __syncthreads();
    o[t] = d[0];
}

namespace ns {
__device__ int table[3];
}

__global__ void variable() {
    ns::table[t] = 1; // here
}

__constant__ int weights[3] = {1, 2, 3};

__global__ void constant(int *o) {
    o[t] = weights[t]; // here
}

__global__ void local(int *o, int count) {
    int kept[4];
    for (int i = 0; i < count; i++)
        kept[i] = o[i]; // here
    o[0] = kept[o[1]];
}

__global__ void local_by_pointer(int *o, int index) {
    int before[4] = {}, kept[4] = {}, after[4] = {};
    put(before, 0), put(after, 0), put(kept, index);
    o[0] = before[0] + kept[0] + after[0];
}

__global__ void signed_index(const char *x, int *o, int row, int width) {
    *o = x[row * width + 5]; // here
}

__global__ void unsigned_index(const char *x, int *o, unsigned row, unsigned width) {
    const char *start = x + row * width;
    *o = start[5]; // here
}

__global__ void wide_index(const char *x, int *o, unsigned row, unsigned width) {
    unsigned hash = (row + 77) * 2654435761u + width * 4096;
    *o = x[size_t(row) * width + 5] + (hash == 1);
}

template <class Wide> __global__ void misaligned(float *x, float *o, int how) {
    Wide *wide = reinterpret_cast<Wide *>(x);
    if (how == 0)
        *o = wide[t].x + wide[t].y; // here
    if (how == 1)
        wide[t] = Wide{}; // here
    if (how == 2)
        *reinterpret_cast<Wide *>(o) = __ldg(wide); // here
}

template __global__ void misaligned<float2>(float *, float *, int);
template __global__ void misaligned<float4>(float *, float *, int);

__global__ void padded_tile(const float4 *x, float *o) {
    __shared__ float tile[2][33];
    *reinterpret_cast<float4 *>(&tile[t][0]) = *x; // here
    o[t] = tile[t][1];
}

__global__ void unrolled(int *o) {
    const int kept[3] = {4, 5, 6};
    for (int i = 0; i <= 3; i++)
        *o += kept[i]; // here
}

__global__ void narrowed_index(const char *x, int *o, long row, long width) {
    int start = row * width;
    *o = x[start + 5L]; // here
}

// The rest are right.

__global__ void from_halves(const unsigned *halves, int *o) {
    *o = *reinterpret_cast<int *>(size_t(halves[1]) << 32 | halves[0]);
}

#ifndef FOR_GPU // NVIDIA's compilers refuse the name
__global__ void straße(int *größe, int count) {
    int kl = 0; // the optimiser names values after a variable, and the checks add their own
    for (int i = 0; i < count; i++)
        kl = i % 2 ? kl + größe[i] : kl * größe[i];
    *größe = kl;
}
#endif

__global__ void indirect(int **rows) {
    int *row = rows[t];
    __syncthreads();
    row[999] = t;
}

__global__ void long_rows(long long **rows, long long *o) {
    const long long *row = rows[t];
    for (int i = 0; i < 50000; i++)
        o[t] += row[i];
}

struct view {
    int *data;
    long long size;
};

__global__ void in_struct(view v, int *o) {
    o[t] = v.data[v.size - 1 - t];
}

__device__ int *remembered;

__global__ void remember(int *x) {
    remembered = x;
}

__global__ void recall(int *o) {
    o[t] = remembered[t];
}

__global__ void heap(int *o) {
    for (int round = 0; round < 3; round++) {
        int *p = (int *)malloc(400);
        p[o[t] + 99] = t;
        o[t] = round == 2 ? p[99] : 0;
        free(p);
    }
}

__device__ __noinline__ int at(const int *from, int index) {
    return from[index];
}

__global__ void from_outside(const int *x, const int *y, int *o, int n) {
    int a[4] = {1, 2, 3, 4}, b[4] = {5, 6, 7, 8};
    *o = at(x + n, -1) + at(y - 1, 1) + at(a + 4, -1) + at(b + 4, -1) + at(a - 1, 1) + at(b - 1, 1);
}

// Host code that launches kernels, as a library and as a program. A report must quote "// here".
#include <cstdio>
#include <cstdlib>

template <class T> __global__ void fill(T *out, T value) {
    out[threadIdx.x] = value; // here
}

__global__ void fill_first(float **rows) {
    rows[0][threadIdx.x] = 1; // here
}

struct range {
    float *first, *last;
};

__global__ void fill_back(range all) {
    all.last[-1 - int(threadIdx.x)] = 3;
}

void fill_given(float *x, int count, cudaStream_t stream) {
    fill<<<1, count, 0, stream>>>(x, 1.0f);
}

void fill_between(float *x, float *next, int count) {
    fill_back<<<1, count>>>({x, x + count});
    fill<<<1, 1>>>(next, 4.0f);
}

// The ways are: 0 directly, 1 through a table, 2 after it is freed, 3 in a graph, 4 from 1 on.
float fill_own(int length, int count, int way) {
    float *own, *scratch, **rows, first = 0;
    cudaMalloc(&own, length * sizeof(float));
    cudaMalloc(&rows, sizeof own);
    cudaMemcpy(rows, &own, sizeof own, cudaMemcpyHostToDevice);
    if (way == 2)
        cudaFree(own), cudaFree(rows);
    if (way == 1) {
        fill_first<<<1, count>>>(rows);
    } else if (way == 3) {
        cudaStream_t stream;
        cudaGraph_t graph;
        cudaGraphExec_t ready;
        cudaStreamCreate(&stream);
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        cudaMallocAsync(&scratch, sizeof(float), stream);
        fill<<<1, 1, 0, stream>>>(scratch, 1.0f);
        fill<<<1, count, 0, stream>>>(own, 1.0f);
        cudaFreeAsync(scratch, stream);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&ready, graph, 0);
        cudaGraphLaunch(ready, stream);
    } else {
        float value = 1, *start = own + (way == 4);
        void *arguments[] = {&start, &value};
        cudaLaunchKernel((void *)fill<float>, 1, count, arguments);
    }
    if (way != 2) {
        cudaMemcpy(&first, own + (way == 4), sizeof first, cudaMemcpyDeviceToHost);
        cudaFree(own), cudaFree(rows);
    }
    return cudaGetLastError() ? -1 : first;
}

__global__ void fill_range(range all) {
    all.first[threadIdx.x] = 5; // here
}

void fill_in_struct(float *x, float *before, float *after, int count) {
    fill_range<<<1, count>>>({x, x + count});
}

__global__ void fill_before(float *start, float *end) {
    end[-1 - int(threadIdx.x)] = *start;
}

// Allocations of this size would touch each other. The first launch gets the end of one.
void fill_among_others(int count) {
    float *all[3];
    for (float *&each : all)
        cudaMalloc(&each, 128 * sizeof(float));
    fill_before<<<1, 64>>>(all[1], all[1] + 128);
    fill<<<1, count>>>(all[1] + 64, 1.0f);
    for (float *each : all)
        cudaFree(each);
}

size_t allocate_and_free(size_t size) {
    void *memory;
    cudaMalloc(&memory, size);
    cudaFree(memory);
    return (size_t)memory;
}

#ifdef PROGRAM
int main(int, char **argv) {
    printf("before\n");
    printf("%g\n", fill_own(10, atoi(argv[1]), 0));
}
#endif

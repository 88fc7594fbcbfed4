// What the conformance program prints with.
#pragma once
#include <cstdio>

const cudaMemcpyKind H2H = cudaMemcpyHostToHost, H2D = cudaMemcpyHostToDevice,
                     D2H = cudaMemcpyDeviceToHost, D2D = cudaMemcpyDeviceToDevice;

// Prints a call and its status. If the thread's last error differs from that, prints it too.
#define CALL(...) show_status(#__VA_ARGS__, (__VA_ARGS__))
#define LAUNCH(...) (__VA_ARGS__, show_launch(#__VA_ARGS__))
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))

inline void show_status(const char *call, cudaError_t status) {
    cudaError_t last = cudaGetLastError();
    printf("%s: %s", call, cudaGetErrorName(status));
    if (last != status)
        printf(", last %s", cudaGetErrorName(last));
    printf("\n");
}

inline void show_launch(const char *launch) {
    printf("%s: %s\n", launch, cudaGetErrorName(cudaGetLastError()));
}

/* What kernlink and a built library share about the launches that the library's own code makes. It
 * is compiled into both, as C and as C++, and is part of the library's stored format. */
#ifndef KL_BUILDER_RUNTIME_LAUNCHES_H
#define KL_BUILDER_RUNTIME_LAUNCHES_H

#include <stddef.h>

/* The linker sends the library's calls of these to launches.cpp. */
#define KL_WRAPPED_FUNCTIONS                                                                       \
    "__cudaPushCallConfiguration __cudaPopCallConfiguration __cudaLaunchKernel "                   \
    "__cudaLaunchKernel_ptsz cudaLaunchKernel cudaLaunchKernel_ptsz cudaLaunchKernelExC "          \
    "cudaLaunchKernelExC_ptsz cudaLaunchCooperativeKernel cudaLaunchCooperativeKernel_ptsz "       \
    "cudaGetLastError cudaPeekAtLastError __cudaGetKernel cudaGetKernel"

/* In code with checks it sends these to checks.cpp. */
#define KL_WRAPPED_FOR_CHECKS                                                                      \
    "cudaMalloc cudaMallocManaged cudaMallocPitch cudaMallocAsync cudaMallocAsync_ptsz "           \
    "cudaMallocHost cudaHostAlloc cudaGraphLaunch cudaGraphLaunch_ptsz"

enum {
    KL_ON_ANOTHER_GPU = -1,  /* the kernel shares variables with the library on another GPU */
    KL_FOUND_BY_CHECKS = -2, /* the text is the whole report, and whoever takes it frees it */
};

typedef struct kl_dim3 {
    unsigned x, y, z;
} kl_dim3;

/* The first <<< >>> that failed, of those whose error the library's code has not fetched. */
typedef struct kl_failed_launch {
    int code;   /* a cudaError_t, or one of the two above; 0 if none has failed */
    int latest; /* the code that cudaGetLastError would give for them */
    const char *text;
    kl_dim3 grid, block;
    size_t shared;
    unsigned long thread; /* a pthread_t */
    int (*clear)(void);   /* cudaGetLastError */
} kl_failed_launch;

typedef struct kl_constant_copy {
    void *to;
    const void *from;
    size_t size;
} kl_constant_copy;

/* A loaded addition whose kernels use the library's variables on one GPU. It is never freed. */
typedef struct kl_bound_code {
    const struct kl_bound_code *next;
    const char *start, *end; /* of its host code, or of one kernel's handle */
    int gpu;
    size_t copy_count;
    const kl_constant_copy *copies; /* to make before each of its launches */
} kl_bound_code;

typedef struct kl_launches {
    /* Only an addition with kernels of its own has this. It gives the runtime the fatbin. */
    void (*register_code)(void);
    const void *fatbin;
    /* kernlink sets these two. The first gives the record of this thread's call, or null. */
    kl_failed_launch *(*current)(void);
    const kl_bound_code **bound;
    kl_failed_launch stray; /* on a thread that is in no call */
    int has_launched;
    /* The kernels have checks for a GPU. Only then is there the next field, which kernlink sets. */
    int is_checked;
    const struct kl_loans *(*loans)(void);
} kl_launches;

/* A launch that host code is about to make. */
typedef struct kl_host_launch {
    void *function, *handle; /* its CUfunction, or else its CUkernel */
    void **params;
    void *stream;
    const struct kl_loans *loans; /* may be null */
    int (*launch)(void *context); /* returns a cudaError_t */
    void *context;
} kl_host_launch;

#ifdef __cplusplus
extern "C" {
#endif
/* library/checked_launch.c. A finding is a report, which the caller frees. The first makes the
 * launch and returns its status, and sets *finding if there is one. */
int kl_checks_launch(kl_host_launch given, char **finding);
/* Returns what the kernels of a graph have found, or null. */
char *kl_checks_take_finding(void);
void kl_checks_note_allocation(const void *address, size_t size);
#ifdef __cplusplus
}
#endif

#endif

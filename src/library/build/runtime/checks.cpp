/* Follows launches.cpp in code whose kernels have checks for a GPU. It hands each launch to
 * library/checked_launch.c, tells that what the code allocates, and passes its findings on. */
#include <stdio.h>
#include <stdlib.h>

WEAK int cudaGetFuncBySymbol(void **, const void *);
WEAK int cudaStreamSynchronize(void *);

namespace __kl {
namespace {

/* kernlink raises the first finding of a call. Without kernlink, nobody else could tell of it. */
int pass_on(int status, char *finding) {
    enum { ILLEGAL_ADDRESS = 700 };
    kl_failed_launch *failed = finding && __kl_launches.current ? record() : nullptr;
    if (failed && failed->code != KL_FOUND_BY_CHECKS) {
        failed->text = finding;
        __atomic_store_n(&failed->code, KL_FOUND_BY_CHECKS, __ATOMIC_RELEASE);
        return status;
    }
    if (finding && !failed) {
        fflush(stdout);
        fprintf(stderr, "kernlink: %s\n", finding);
        if (KL_IS_PROGRAM)
            exit(1);
        status = ILLEGAL_ADDRESS;
    }
    free(finding);
    return status;
}

template <class Launch>
int launch_checked(const void *kernel, bool is_handle, void **args, void *stream, Launch real) {
    kl_host_launch checked = {nullptr,
                              is_handle ? (void *)kernel : nullptr,
                              args,
                              stream,
                              __kl_launches.loans ? __kl_launches.loans() : nullptr,
                              [](void *context) { return (*(Launch *)context)(); },
                              &real};
    if (!kernel || (!is_handle && cudaGetFuncBySymbol(&checked.function, kernel)))
        return real();
    char *finding = nullptr;
    int status = kl_checks_launch(checked, &finding);
    return pass_on(status, finding);
}

} // namespace
} // namespace __kl

/* Each has at most four integers or pointers, and the first is where the address goes. A spare byte
 * parts an allocation from the next, so that the end of one is never the start of another. */
#define SPARE (a && a < 1u << 30)
#define WRAP_ALLOCATION(name, size, spare)                                                         \
    WEAK int __real_##name(void **, size_t, size_t, size_t);                                       \
    HIDDEN int __wrap_##name(void **address, size_t a, size_t b, size_t c) {                       \
        int status = __real_##name(address, a + (spare), b, c);                                    \
        if (!status && *address)                                                                   \
            kl_checks_note_allocation(*address, size);                                             \
        return status;                                                                             \
    }

#define WRAP_GRAPH_LAUNCH(name, default_stream)                                                    \
    WEAK int __real_##name(void *, void *);                                                        \
    HIDDEN int __wrap_##name(void *graph, void *stream) {                                          \
        int status = __real_##name(graph, stream);                                                 \
        status = status ? status : cudaStreamSynchronize(stream ? stream : default_stream);        \
        return pass_on(status, kl_checks_take_finding());                                          \
    }

WRAP_ALLOCATION(cudaMalloc, a, SPARE)
WRAP_ALLOCATION(cudaMallocManaged, a, SPARE)
WRAP_ALLOCATION(cudaMallocPitch, *(size_t *)a *c, 0)
WRAP_ALLOCATION(cudaMallocAsync, a, SPARE)
WRAP_ALLOCATION(cudaMallocAsync_ptsz, a, SPARE)
WRAP_ALLOCATION(cudaMallocHost, a, SPARE)
WRAP_ALLOCATION(cudaHostAlloc, a, SPARE)
WRAP_GRAPH_LAUNCH(cudaGraphLaunch, nullptr)
WRAP_GRAPH_LAUNCH(cudaGraphLaunch_ptsz, (void *)2)

/* The least that a launch can cost: a C loop over cuLaunchKernel. launch.py builds and calls it. */
#include "toolkit/driver_api.h"

typedef CUresult launcher(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, CUstream, void **, void **);

CUresult burst(launcher *launch, CUfunction saxpy, int count, float *x, float *y, float *out,
               int n) {
    float a = 2;
    void *params[] = {&a, &x, &y, &out, &n};
    CUresult result = 0;
    for (int i = 0; i < count && !result; i++)
        result = launch(saxpy, 1, 1, 1, (unsigned)n, 1, 1, 0, NULL, params, NULL);
    return result;
}

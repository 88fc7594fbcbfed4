// The table and the exports of a library in format 3, which is for the cpu device, for
//     template <class T, int N = 4> T ns::scale(const T *x, T a)     asked for as scale<float>
//     __global__ void fill(int *x)                                   with at most 64 threads
#include <cstring>

static const char table[] __attribute__((section(".kernlink.table"))) =
    "kernlink library 3\n"
    "template ns::scale\n"
    "function 3f2a6c0d91be_0 _ZN2ns5scaleIfLi4EEET_PKS1_S1_ scale<float> 2\n"
    "param 4 0 0 6 4 4 float\n"
    "param 8 1 1 6 4 4 const%20float*\n"
    "param 4 0 0 6 4 4 float\n"
    "resident\n"
    "cpu_kernel _Z4fillPi 1\n"
    "param 8 1 0 4 4 4 int*\n"
    "end\n";

static float scale(const float *x, float a) {
    return *x * a;
}

static void thunk(void (*function)(), void **args, void *result) {
    const float *x;
    float a;
    std::memcpy(&x, args[0], sizeof x);
    std::memcpy(&a, args[1], sizeof a);
    a = ((decltype(&scale))function)(x, a);
    std::memcpy(result, &a, sizeof a);
}

static void guard(decltype(&thunk) call, void (*function)(), void **args, void *result,
                  void (*)(void *, const char *, const char *), void *) {
    call(function, args, result);
}

typedef void reporter(void *context, int is_error, const char *text, unsigned long size);

static void *find_kernel(void *code, unsigned long, unsigned limits[2], reporter *, void *) {
    limits[0] = 64;
    limits[1] = 0;
    return code;
}

static void launch(void *, const unsigned grid[3], const unsigned block[3], unsigned, int,
                   void **params, reporter *report, void *context) {
    int *x;
    std::memcpy(&x, params[0], sizeof x);
    if (x)
        *x = grid[0] * 100 + block[0];
    else
        report(context, 1, "it failed", 9);
}

static void finish(reporter *, void *) {}

static void set_host(const void *) {}

static const void *const calls[] = {nullptr, (void *)find_kernel, (void *)launch, (void *)finish,
                                    (void *)set_host};
static const void *const device_code[] = {calls};
static const void *const entry[] = {(void *)thunk, (void *)scale};
static void *launches[13]; // a kl_launches, as large as it is in this format
extern "C" const void *const kernlink_exports[] = {(void *)guard, device_code, launches, entry,
                                                   table};

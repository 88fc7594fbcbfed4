/* How a kernel's threads start, wait and fail: the module's side of cpu_abi.h. */
#pragma once
#pragma GCC system_header

#include "kl_switch.h"

/* The compiler adds no checks to such a function. Under Clang, instrument.c knows it by its lack of
 * debug information. */
#ifdef __clang__
#define __KL_UNCHECKED __attribute__((nodebug))
#else
#define __KL_UNCHECKED __attribute__((no_sanitize_thread, no_sanitize_address))
#endif

#define __KL_INLINED __attribute__((always_inline)) inline

/* Waiting is fastest inside the kernel's own function, but there the hooks would watch it. */
#if defined(__KL_CHECK) || defined(__KL_HAS_VOLATILE)
#define __KL_WAITS __KL_UNCHECKED __attribute__((noinline)) inline
#else
#define __KL_WAITS __KL_INLINED
#endif

/* The sources of one module share one copy of what the runtime defines. */
#ifdef __KL_LINKED
#define __KL_STATE inline
#define __KL_ONCE __attribute__((weak))
#else
#define __KL_STATE static
#define __KL_ONCE
#endif

__KL_STATE thread_local uint3 threadIdx, blockIdx;
__KL_STATE thread_local dim3 blockDim, gridDim;
static constexpr int warpSize = KL_CPU_WARP;

/* A source's one export, which later sources rename. The linker keeps what its section points to,
 * and drops the rest. */
#ifndef __KL_HOST
extern "C" {
__attribute__((used, visibility("default"), section("kl_roots"))) const void *__kl_module = nullptr;
}
#endif

namespace __kl {

template <bool Condition, class Then, class Else> struct choose { typedef Then type; };
template <class Then, class Else> struct choose<false, Then, Else> { typedef Else type; };
template <bool Condition, class Type> struct only_if {};
template <class Type> struct only_if<true, Type> { typedef Type type; };
template <class One, class Other> constexpr bool is_same = false;
template <class One> constexpr bool is_same<One, One> = true;

/* The bytes of a value as another type. Any that the value lacks are zero. */
template <class To, class From> inline To bits_as(const From &from) {
    union bytes {
        char all[sizeof(To)];
        To value;
        bytes() : all() {}
    } to;
    __builtin_memcpy(to.all, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to.value;
}

#if __GNUC__ >= 9
/* Zero, which the optimiser does not know. */
__attribute__((always_inline)) inline int hidden_zero() {
    int zero = 0;
    asm("" : "+r"(zero));
    return zero;
}

__attribute__((always_inline)) constexpr int first_row() {
    return __builtin_is_constant_evaluated() ? 0 : hidden_zero();
}
#endif

__KL_STATE thread_local kl_cpu_context *context;

} // namespace __kl

#include "kl_pinned.h"

namespace __kl {

/* The alignment keeps a module out of the C library's small reserve of static thread-local storage,
 * without which some libraries cannot be loaded. */
__KL_STATE thread_local struct alignas(256) fiber_state {
    kl_cpu_thread *current; /* is running; null while the block runs as a plain loop */
    /* These describe the batch that is running, and its request. */
    const kl_cpu_thread *last;
    unsigned long long key; /* holds the group, the line and the kind */
    const char *file, *what;
} fibers;

/* A place in the user's source. */
struct site {
    const char *file;
    unsigned line;
};

constexpr site here(const char *file = __builtin_FILE(), unsigned line = __builtin_LINE()) {
    return {file, line};
}

inline unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

inline unsigned block_size() {
    return blockDim.x * blockDim.y * blockDim.z;
}

inline unsigned lane() {
    return thread_rank() % KL_CPU_WARP;
}

/* The checks are added after the optimiser has decided when to store threadIdx. So guarded code
 * also stores the rank, which costs less than holding the optimiser back. GCC's hooks for volatile
 * accesses would take that store for the user's. */
#if defined(__KL_GUARD) && !defined(__KL_HAS_VOLATILE)
__KL_STATE thread_local volatile unsigned running_rank;

__KL_INLINED void note_rank(unsigned rank) {
    running_rank = rank;
}
__KL_UNCHECKED __KL_INLINED unsigned rank_for_checks() {
    return running_rank;
}
inline void allow_for_hooks() {}
#else
inline void note_rank(unsigned) {}
__KL_UNCHECKED __KL_INLINED unsigned rank_for_checks() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
inline void allow_for_hooks() {
#ifdef __KL_INSTRUMENTED
    asm volatile("" ::: "memory");
#endif
}
#endif

/* Makes a thread that has just started or been resumed the one that is running. */
__KL_INLINED void become(kl_cpu_thread *self) {
    fibers.current = self;
    note_rank(self->rank);
    threadIdx = {unsigned(self->xy), unsigned(self->xy >> 32), self->z};
}

struct handover {
    kl_cpu_thread *from, *to;
};

/* Tells the device what the running thread waits for. */
__KL_UNCHECKED __attribute__((noinline)) inline handover
arrive(unsigned long long key, const char *file, const char *what) {
    kl_cpu_context *device = context;
    unsigned rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    kl_cpu_request_kind kind = kl_cpu_request_kind(key & 7);
    device->request = {kind, rank, unsigned(key >> 32), unsigned(key) >> 3, file, what};
    kl_cpu_thread *next = device->arrive(device);
    fibers.last = device->batch_last;
    fibers.key = key;
    fibers.file = file;
    fibers.what = what;
    return {device->threads + rank, next};
}

/* Lets other threads run until the device has met the request. The kind is nearly always a
 * constant, which drops the comparisons that it does not need. */
__KL_WAITS void suspend(kl_cpu_request_kind kind, const char *what, site at, unsigned group = 0) {
    static_assert(KL_CPU_FAULT < 8, "a kind has three bits of the key");
    unsigned long long key = (unsigned long long)group << 32 | at.line << 3 | kind;
    kl_cpu_thread *from = fibers.current, *to;
    bool has_file = kind != KL_CPU_RETURN && kind != KL_CPU_YIELD;
    if (__builtin_expect(from < fibers.last && fibers.key == key &&
                             (!has_file || fibers.file == at.file) &&
                             (kind != KL_CPU_EXCHANGE || fibers.what == what),
                         1)) {
        to = from + 1;
    } else {
        handover next = arrive(key, at.file, what);
        from = next.from;
        to = next.to;
    }
    to = __kl_switch(from, to);
    pin(context);
    become(to);
}

/* Waits like suspend, and has a say in the result: the value is a vote, and in an exchange the
 * other lanes can read it. */
__KL_WAITS kl_cpu_reply wait(kl_cpu_request_kind kind, const char *what, site at,
                             unsigned group = 0, unsigned long long value = 0) {
    unsigned rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    if (kind == KL_CPU_EXCHANGE)
        context->offers[rank] = value;
    if (!__builtin_constant_p(value) || value)
        context->votes[rank / KL_CPU_WARP] |= unsigned(value != 0) << rank % KL_CPU_WARP;
    suspend(kind, what, at, group);
    rank = fibers.current->rank;
    return kind == KL_CPU_EXCHANGE || kind == KL_CPU_CONVERGE
               ? context->replies[rank]
               : context->barrier_replies[rank / KL_CPU_WARP];
}

__KL_UNCHECKED __attribute__((noreturn, cold)) inline void fail(const char *what, site at,
                                                                const char *detail = nullptr) {
    context->fault_detail = detail;
    handover next = arrive(at.line << 3 | KL_CPU_FAULT, at.file, what);
    __kl_switch(next.from, next.to);
    __builtin_trap();
}

__KL_UNCHECKED __attribute__((noinline)) inline void yield() {
    suspend(KL_CPU_YIELD, nullptr, {});
}

/* For what a thread does while it waits for another. Now and then it lets the others run. */
__KL_UNCHECKED inline void may_be_spinning() {
    static thread_local unsigned count;
    if (++count % (fibers.current ? 16 : 4096) == 0)
        yield();
}

/* Runs the block's threads from the running one on. Returns false as soon as one that is a fiber
 * has finished, since each of the rest is then a fiber too. */
template <class Body> __KL_INLINED bool run_in_order(const void *closure) {
    const typename choose<sizeof(Body) <= 128, Body, const Body &>::type body =
        *static_cast<const Body *>(closure);
    const kl_cpu_thread *self = fibers.current;
    unsigned x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    const unsigned row_end = self ? 0 : blockDim.x;
    do {
        do {
            do { /* For a kernel that cannot wait, this compiles to a counted loop. */
                threadIdx = {x, y, z};
                note_rank(thread_rank());
                Body own = body; /* a thread may change its parameters */
                allow_for_hooks();
                own();
                allow_for_hooks();
            } while (fibers.current == self && __builtin_expect(++x < row_end, 1));
            if (fibers.current)
                return false;
            x = 0;
        } while (++y < blockDim.y);
        y = 0;
    } while (++z < blockDim.z);
    return true;
}

/* Implements kl_cpu_threads. */
template <class Body> void run_threads(const void *closure, kl_cpu_thread *self) {
    void *callers = pin(context);
    if (self) {
        become(self);
    } else {
        const unsigned *index = context->block_index;
        blockIdx = {index[0], index[1], index[2]};
        threadIdx = {0, 0, 0};
        fibers.current = nullptr;
        fibers.last = nullptr;
    }
    while (!run_in_order<Body>(closure))
        suspend(KL_CPU_RETURN, nullptr, {});
    pin(callers);
}

} // namespace __kl

#include "kl_access.h"
#include "kl_parameters.h"

namespace __kl {

__KL_STATE thread_local void *const *launch_params;

/* The whole of every kernel's function. Function is the kernel's type. */
template <class Function, class Body> inline void run(Body) {
    typedef typename signature<Function>::template closure_of<Body> Closure;
    alignas(Closure) char closure[sizeof(Closure)];
    reinterpret_cast<Closure *>(closure)->load(launch_params);
    kl_cpu_context *device = context;
    if (device->running)
        fail("a kernel called another kernel", {});
    /* After a constructor had run, Clang would take it that any store may change these. */
    const unsigned *size = device->block, *grid = device->grid;
    blockDim.x = size[0], blockDim.y = size[1], blockDim.z = size[2];
    gridDim.x = grid[0], gridDim.y = grid[1], gridDim.z = grid[2];
    device->run(device, run_threads<Closure>, closure, sizeof closure);
}

/* Implements kl_cpu_kernel.invoke. A kernel's function ignores its own parameters. */
__KL_UNCHECKED inline void invoke(kl_cpu_context *device, void (*function)(), void *const *params) {
    context = device;
    launch_params = params;
    void *callers = pin(device);
    function();
    pin(callers);
}

/* __launch_bounds__ */
constexpr unsigned long bound(unsigned long threads = 0, long = 0, long = 0) {
    return threads;
}

/* An extern __shared__ array is a reference to this. */
template <class Array> inline Array &dynamic_shared() {
    return *reinterpret_cast<Array *>(context->dynamic_shared);
}

/* Code that the device cannot run becomes a store to one of these. If it is still there after the
 * link, a kernel can reach that code. */
template <int Number> volatile char refused;

} // namespace __kl

/* -fsanitize=return,unreachable calls these with a place that starts like a site. */
#ifndef __KL_HOST
extern "C" {
__KL_ONCE __KL_UNCHECKED __attribute__((used, noreturn)) void
__ubsan_handle_missing_return(void *place) {
    __kl::fail("missing return in the function", *static_cast<__kl::site *>(place),
               "it reached its end without returning a value\n"
               "  fix: return a value on every path, or declare the function void");
}

__KL_ONCE __KL_UNCHECKED __attribute__((used, noreturn)) void
__ubsan_handle_builtin_unreachable(void *place) {
    __kl::fail("__builtin_unreachable() was reached", *static_cast<__kl::site *>(place));
}
}
#endif

__KL_INLINED void __syncthreads(__kl::site at = __kl::here()) {
    __kl::suspend(KL_CPU_SYNC_BLOCK, "__syncthreads", at, KL_CPU_MAX_THREADS);
}

inline int __syncthreads_count(int predicate, __kl::site at = __kl::here()) {
    return __kl::wait(KL_CPU_SYNC_BLOCK, "__syncthreads_count", at, KL_CPU_MAX_THREADS, predicate)
        .votes;
}

inline int __syncthreads_and(int predicate, __kl::site at = __kl::here()) {
    return !__kl::wait(KL_CPU_SYNC_BLOCK, "__syncthreads_and", at, KL_CPU_MAX_THREADS, !predicate)
                .votes;
}

inline int __syncthreads_or(int predicate, __kl::site at = __kl::here()) {
    return __kl::wait(KL_CPU_SYNC_BLOCK, "__syncthreads_or", at, KL_CPU_MAX_THREADS, predicate)
               .votes != 0;
}

__KL_UNCHECKED inline void __threadfence() {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    __kl::tell(KL_CPU_FENCE);
    __kl::may_be_spinning();
}

inline void __threadfence_system() {
    __threadfence();
}

inline void __threadfence_block() {
    asm volatile("" ::: "memory");
    __kl::tell(KL_CPU_FENCE);
    __kl::may_be_spinning();
}

// Here a kernel has ended before the next one starts.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}

inline void __nanosleep(unsigned) {
    __kl::yield();
}

__attribute__((noreturn)) inline void __trap(__kl::site at = __kl::here()) {
    __kl::fail("__trap() was called", at);
}

inline void __brkpt(__kl::site at = __kl::here()) {
    __kl::fail("__brkpt() was called", at);
}

/* The contract between the cpu device and the code in a module. It is compiled into both, as C and
 * as C++, and includes nothing so that it brings no names into the user's source.
 *
 * The device calls a kernel's function once on each core. That function wraps the kernel's body and
 * arguments in a closure and hands it to `run`, which calls `threads` for one block after another.
 * `threads` is a plain loop over the block, until a thread must wait. From then on each remaining
 * thread of that block runs as a fiber.
 *
 * The device runs fibers in batches: threads of consecutive ranks that all come to wait for the
 * same thing. A thread that stops fills in `request`, calls `arrive`, and switches to the thread
 * that it returns. In the middle of a batch it may skip all that, and switch to the next rank. */
#ifndef KL_CPU_ABI_H
#define KL_CPU_ABI_H

enum {
    KL_CPU_ABI = 3, /* raise it with any change here: a saved module of another is compiled again */
    KL_CPU_WARP = 32,
    KL_CPU_MAX_THREADS = 1024,
    KL_CPU_SHARED_PADDING = 32768, /* on each side of a __shared__ variable, under check=True */
    /* The distance between the stacks of two threads. Its odd numbers of pages and of cache lines
     * spread their frames over the processor's caches. */
    KL_CPU_STACK_STRIDE = (3 << 20) + 4096 + 5 * 64,
};

typedef enum kl_cpu_request_kind {
    KL_CPU_SYNC_BLOCK,   /* __syncthreads, which a warp must reach at one place */
    KL_CPU_SYNC_THREADS, /* the `group` threads around this one, wherever each calls from */
    KL_CPU_SYNC_GRID,
    KL_CPU_EXCHANGE, /* the lanes in the mask `group` meet and see each other's values */
    KL_CPU_CONVERGE, /* asks which lanes are at the same place */
    KL_CPU_YIELD,    /* lets the other threads run */
    KL_CPU_RETURN,   /* has finished, and can run the same thread of another block */
    KL_CPU_FAULT,    /* ends the launch; `what` says why, or is null after `allows` refused */
} kl_cpu_request_kind;

typedef struct kl_cpu_request {
    kl_cpu_request_kind kind;
    unsigned thread; /* its rank in the block */
    unsigned group;
    unsigned line; /* 0 if unknown */
    const char *file;
    const char *what; /* the function that the user called */
} kl_cpu_request;

/* A thread that runs as a fiber. The assembly in kl_switch.h knows the first three fields. */
typedef struct kl_cpu_thread {
    void *stack;           /* its stack pointer */
    void (*address)(void); /* where it goes on */
    void *frame[2];        /* the registers that a compiler may reserve to address its frame */
    unsigned long long xy; /* threadIdx.x, and y in the high half, so that one move copies both */
    unsigned z, rank;
} kl_cpu_thread;

typedef struct kl_cpu_reply {
    unsigned members; /* the lanes that met, or the number of threads at a barrier */
    unsigned votes;   /* those among them whose value is not zero, in the same form */
} kl_cpu_reply;

/* A __shared__ variable, under check=True. */
typedef struct kl_cpu_shared {
    const struct kl_cpu_shared *next;
    const char *name;
    const volatile void *start;
    unsigned long size;
} kl_cpu_shared;

typedef enum kl_cpu_rounding {
    KL_CPU_TO_NEAREST,
    KL_CPU_TO_ZERO,
    KL_CPU_UPWARD,
    KL_CPU_DOWNWARD,
} kl_cpu_rounding;

enum { KL_CPU_WRITE = 1, KL_CPU_ALIGNED = 2 };

/* With a null `self` it runs a block, and returns if no thread waited. Otherwise it is that thread
 * in one block after another, and never returns. */
typedef void kl_cpu_threads(const void *closure, kl_cpu_thread *self);

/* One for each thread of the operating system. */
typedef struct kl_cpu_context {
    unsigned grid[3], block[3], block_index[3];
    unsigned cooperative;
    unsigned running;     /* set while `run` runs */
    void *dynamic_shared; /* never moves */
    const kl_cpu_shared *shared_variables;
    kl_cpu_request request;
    /* `arrive` sets this. The threads before it need not call it if they make the same request. */
    const kl_cpu_thread *batch_last;
    const char *fault_detail; /* may be null */

    void (*run)(struct kl_cpu_context *context, kl_cpu_threads *threads, const void *closure,
                unsigned long closure_size);
    kl_cpu_thread *(*arrive)(struct kl_cpu_context *context);
    /* thread is the caller's rank. note_assertion comes before the request of its fault. */
    int (*print)(struct kl_cpu_context *context, unsigned thread, const char *format,
                 const char *types, __builtin_va_list args);
    void (*note_assertion)(struct kl_cpu_context *context, unsigned thread, const char *condition,
                           const char *file, unsigned line, const char *function);
    void (*set_rounding)(kl_cpu_rounding rounding);
    /* Under check=True: whether an access is in bounds, and news of memory that the kernel owns. */
    int (*allows)(struct kl_cpu_context *context, const volatile void *address, unsigned long size,
                  unsigned flags);
    void (*allocated)(struct kl_cpu_context *context, const void *address);
    /* Under check=True: fills a variable with garbage, or all shared memory if that is null. */
    void (*spoil_shared)(struct kl_cpu_context *context, const kl_cpu_shared *variable);

    /* A thread leaves its value here before it waits, and its vote in its warp's mask. */
    unsigned long long offers[KL_CPU_MAX_THREADS];
    unsigned votes[KL_CPU_MAX_THREADS / KL_CPU_WARP];
    /* The results of each thread's last exchange, and of each warp's last barrier. */
    unsigned long long values[KL_CPU_MAX_THREADS];
    kl_cpu_reply replies[KL_CPU_MAX_THREADS];
    kl_cpu_reply barrier_replies[KL_CPU_MAX_THREADS / KL_CPU_WARP];
    kl_cpu_thread threads[KL_CPU_MAX_THREADS];
} kl_cpu_context;

/* Each kernel has one, as a static local named __kl_kernel. */
typedef struct kl_cpu_kernel {
    void (*invoke)(kl_cpu_context *context, void (*function)(void), void *const *params);
    const char *types, *facts; /* the probe's variables */
    const unsigned long *param_sizes;
    unsigned long max_threads;
} kl_cpu_kernel;

#endif

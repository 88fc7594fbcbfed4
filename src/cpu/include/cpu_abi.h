/* The contract between the cpu device and the code in a module. It is compiled into both, as C and
 * as C++, and includes nothing so that it brings no names into the user's source.
 *
 * The device calls a kernel's function once on each core. That function wraps the kernel's body and
 * arguments in a closure and hands it to `run`, which calls `threads` for one block after another.
 * `threads` is a plain loop over the block. A thread that must wait fills in `request` and calls
 * `suspend`. From then on the device starts each remaining thread of that block by itself. */
#ifndef KL_CPU_ABI_H
#define KL_CPU_ABI_H

enum {
    KL_CPU_ABI = 2, /* raise it with any change here: a saved module of another is compiled again */
    KL_CPU_WARP = 32,
    KL_CPU_MAX_THREADS = 1024,
    KL_CPU_SHARED_PADDING = 32768, /* on each side of a __shared__ variable, under check=True */
};

typedef enum kl_cpu_request_kind {
    KL_CPU_SYNC_BLOCK,   /* __syncthreads, which a warp must reach at one place */
    KL_CPU_SYNC_THREADS, /* the `group` threads around this one, wherever each calls from */
    KL_CPU_SYNC_GRID,
    KL_CPU_EXCHANGE, /* the lanes in the mask `group` meet and see each other's values */
    KL_CPU_CONVERGE, /* asks which lanes are at the same place */
    KL_CPU_YIELD,    /* lets the other threads run */
    KL_CPU_FAULT,    /* ends the launch; `what` says why, or is null after `allows` refused */
} kl_cpu_request_kind;

typedef struct kl_cpu_request {
    kl_cpu_request_kind kind;
    unsigned thread; /* its rank in the block */
    unsigned group;
    unsigned line; /* 0 if unknown */
    const char *file;
    const char *what;   /* the function that the user called */
    const char *detail; /* of a fault; may be null */
    unsigned long long value;
} kl_cpu_request;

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

typedef void kl_cpu_threads(const void *closure, unsigned first);

/* One for each thread of the operating system. */
typedef struct kl_cpu_context {
    unsigned grid[3], block[3], block_index[3];
    unsigned cooperative;
    unsigned running;     /* set while `run` runs */
    void *dynamic_shared; /* never moves */
    const kl_cpu_shared *shared_variables;
    kl_cpu_request request;
    kl_cpu_reply reply;

    void (*run)(struct kl_cpu_context *context, kl_cpu_threads *threads, const void *closure,
                unsigned long closure_size);
    void (*suspend)(struct kl_cpu_context *context);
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

    unsigned long long values[KL_CPU_MAX_THREADS]; /* of each thread's last exchange */
} kl_cpu_context;

/* Each kernel has one, as a static local named __kl_kernel. */
typedef struct kl_cpu_kernel {
    void (*invoke)(kl_cpu_context *context, void (*function)(void), void *const *params);
    const char *types, *facts; /* the probe's variables */
    const unsigned long *param_sizes;
    unsigned long max_threads;
} kl_cpu_kernel;

#endif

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
    KL_CPU_ABI = 4, /* raise it with any change here: a saved module of another is compiled again */
    KL_CPU_WARP = 32,
    KL_CPU_MAX_THREADS = 1024,
    KL_CPU_WINDOWS = 256,
    KL_CPU_POINTERS = 4096,
    KL_CPU_LOWEST_ADDRESS = 65536,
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

typedef enum kl_cpu_rounding {
    KL_CPU_TO_NEAREST,
    KL_CPU_TO_ZERO,
    KL_CPU_UPWARD,
    KL_CPU_DOWNWARD,
} kl_cpu_rounding;

/* The flags of an access. */
enum {
    KL_CPU_WRITE = 1,
    KL_CPU_VOLATILE = 2,
    /* An atomic access has one of these three. */
    KL_CPU_SUM = 4,     /* each update counts, as for atomicAdd */
    KL_CPU_EXTREME = 8, /* a repeated update changes nothing, as for atomicMax */
    KL_CPU_SWAP = 16,   /* it can take or release a lock, as atomicCAS and cuda::atomic can */
    KL_CPU_ATOMIC = KL_CPU_SUM | KL_CPU_EXTREME | KL_CPU_SWAP,
    KL_CPU_OVERWRITE = 32,   /* an atomic write that needs no earlier value */
    KL_CPU_NOTE = 64,        /* what it reads may be pointers */
    KL_CPU_PAST_LOCAL = 128, /* it is outside a local variable or misaligned in it, and the address
                                counts from that */
    KL_CPU_SUSPECT = 256,    /* GCC has found it misaligned, or else outside some variable */
    KL_CPU_ALIGN = 512,      /* is multiplied by the alignment that it needs */
};

typedef struct kl_cpu_access {
    unsigned long address, size;
    unsigned long origin; /* the pointer that the address was computed from, or 0 */
    unsigned flags, thread;
    const void *frame; /* of the module's function that asks */
} kl_cpu_access;

/* Memory in which the accesses of one place in the code need no further check. */
typedef struct kl_cpu_window {
    unsigned long low, high;
    unsigned long is_users; /* and not the stack, whose pointers may be computed ones */
} kl_cpu_window;

/* What a module tells the device under check=True, and the values that go with each. */
typedef enum kl_cpu_event {
    KL_CPU_FENCE,
    KL_CPU_ALLOCATED,  /* the address and the size */
    KL_CPU_LOCAL,      /* the address, size and name of a local array; the size is 0 at its end */
    KL_CPU_ADDED,      /* the two 32-bit operands */
    KL_CPU_SUBTRACTED, /* the same */
    KL_CPU_MULTIPLIED, /* the same */
    KL_CPU_NARROWED,   /* a value that is cut to 32 bits */
} kl_cpu_event;

/* With a null `self` it runs a block, and returns if no thread waited. Otherwise it is that thread
 * in one block after another, and never returns. */
typedef void kl_cpu_threads(const void *closure, kl_cpu_thread *self);

/* One for each thread of the operating system. */
typedef struct kl_cpu_context {
    kl_cpu_window windows[KL_CPU_WINDOWS]; /* the odd ones are for writes */
    unsigned grid[3], block[3], block_index[3];
    unsigned cooperative;
    unsigned running;     /* set while `run` runs */
    void *dynamic_shared; /* never moves */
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
    /* Returns whether an access may happen. If so it fills the window. */
    int (*allows)(struct kl_cpu_context *context, const kl_cpu_access *access,
                  kl_cpu_window *window);
    void (*tell)(struct kl_cpu_context *context, unsigned thread, kl_cpu_event event,
                 unsigned long first, unsigned long second, unsigned long third);
    const char *local_name; /* these two go with KL_CPU_PAST_LOCAL */
    unsigned long local_size;
    unsigned has_huge_arrays; /* so that a 32-bit index may not reach all of one */
    /* The latest values that the kernel read or allocated and that may be addresses. */
    unsigned long pointer_count, pointers[KL_CPU_POINTERS];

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
    /* For each parameter, twice the size of what it points to, plus 1 if that is const. */
    const unsigned long *pointees;
    const char *param_names; /* with a comma after each */
    unsigned long max_threads;
    unsigned long finds_races; /* it was compiled with check=True */
} kl_cpu_kernel;

#endif

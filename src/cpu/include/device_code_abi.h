/* How a program or library that was built for the cpu device describes its device code to its own
 * runtime, in libkernlink_cpu.a. The builder writes one kl_device_code into each. It is C, and
 * includes nothing. */
#ifndef KL_DEVICE_CODE_ABI_H
#define KL_DEVICE_CODE_ABI_H

typedef enum kl_device_symbol_kind {
    KL_DEVICE_KERNEL,
    KL_DEVICE_VARIABLE,
    KL_DEVICE_MANAGED, /* a variable whose one copy is the host's */
} kl_device_symbol_kind;

typedef struct kl_device_symbol {
    kl_device_symbol_kind kind;
    const void *host;         /* the stub, or the host's copy of the variable; may be null */
    const char *symbol;       /* in the module */
    unsigned long occurrence; /* among the static ones of that symbol, in their sources' order */
    unsigned long size;       /* of a variable in bytes, or a kernel's count of parameters */
    const char *title;        /* of a kernel, for errors */
} kl_device_symbol;

typedef struct kl_device_code kl_device_code;
struct kl_cpu_host;

/* Receives what kernels printed, or else the message of an error. */
typedef void kl_device_reporter(void *context, int is_error, const char *text, unsigned long size);

/* What kernlink calls in a library's runtime. This is part of the library's stored format, and so
 * is the place of `calls` in kl_device_code. */
typedef struct kl_device_calls {
    /* Registers an addition, which uses the variables of the earlier code. */
    void (*add)(kl_device_code *code, kl_device_code *earlier);
    /* Returns the kernel of the table's index-th cpu_kernel line, or null after it has reported an
     * error. limits gets its most threads in a block, and its bytes of static shared memory. */
    void *(*find_kernel)(kl_device_code *code, unsigned long index, unsigned limits[2],
                         kl_device_reporter *report, void *context);
    void (*launch)(void *kernel, const unsigned grid[3], const unsigned block[3], unsigned shared,
                   int is_cooperative, void **params, kl_device_reporter *report, void *context);
    /* Ends a call of a host function: writes out what was printed, and reports a kernel's fault. */
    void (*finish)(kl_device_reporter *report, void *context);
    /* Makes the library's kernels print and stop as the loader's do. See cpu/host/host.h. */
    void (*set_host)(const struct kl_cpu_host *host);
} kl_device_calls;

struct kl_device_code {
    const kl_device_calls *calls;    /* null in an addition */
    const char *start, *end;         /* the module's file */
    const kl_device_symbol *symbols; /* the kernels come first */
    unsigned long symbol_count;
    int is_program, is_per_thread, is_unchecked, has_every_check;

    /* The runtime sets these. */
    kl_device_code *earlier, *next;
    struct kl_loaded_code *loaded;
};

extern const kl_device_calls kl_runtime_calls;

/* Launches the kernel whose stub calls it, with the configuration of the latest <<< >>>. */
void kl_runtime_launch_stub(void **params);
/* Follows each <<< >>>, and makes it a fault if the function that it called was no stub. */
void kl_runtime_end_launch(void);

#endif

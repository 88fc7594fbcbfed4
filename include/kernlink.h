/* kernlink: compile CUDA C++ kernels, check their arguments and launch them.
 *
 * Conventions
 * - A function that can fail returns a kl_error, or NULL on success. The caller owns the error.
 *   Results go in the last parameter, which a failure leaves untouched.
 * - Pointers passed in are borrowed for the call. Pointers returned are borrowed from the object
 *   they came from, unless the comment says that the caller owns them.
 * - An options struct starts with its own size. Zero every field that you do not set.
 * - Every function may be called from any thread. Nothing may use an object while it is closed.
 * - The library never exits, and prints only under KERNLINK_VERBOSE=1.
 * - During a launch on the cpu device it handles the signals of a fault, and passes on those that
 *   no kernel raised. */
#ifndef KERNLINK_H
#define KERNLINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef KL_API
#define KL_API __attribute__((visibility("default")))
#endif

#define KL_VERSION "0.2.0"

/* The version of the library that is loaded, in the form of KL_VERSION. */
KL_API const char *kl_version(void);

/* Errors */

typedef struct kl_error kl_error;

typedef enum kl_error_kind {
    KL_ERROR_COMPILE = 1,   /* the source does not compile, or there is no compiler */
    KL_ERROR_ARGUMENT = 2,  /* the call was refused before anything ran */
    KL_ERROR_NOT_FOUND = 3, /* no such kernel, variable or file */
    KL_ERROR_FORMAT = 4,    /* a file is damaged or of the wrong kind */
    KL_ERROR_DEVICE = 5,    /* the driver, the GPU or a running kernel failed */
    KL_ERROR_SYSTEM = 6,    /* the operating system refused */
    KL_ERROR_NO_MEMORY = 7,
    KL_ERROR_FUNCTION = 8 /* a host function threw a C++ exception */
} kl_error_kind;

KL_API kl_error_kind kl_error_code(const kl_error *error);
/* UTF-8 with no control characters but newline and tab. */
KL_API const char *kl_error_message(const kl_error *error);
/* The compiler's output behind a KL_ERROR_COMPILE, else "". */
KL_API const char *kl_error_log(const kl_error *error);
/* Accepts NULL. */
KL_API void kl_error_free(kl_error *error);

/* Tensors. kl_tensor has the layout and the codes of DLPack's DLTensor, so either will do. */

enum {
    KL_MEMORY_HOST = 1,
    KL_MEMORY_CUDA = 2,
    KL_MEMORY_PINNED = 3,
    KL_MEMORY_MANAGED = 13,
};

enum {
    KL_DTYPE_INT = 0,
    KL_DTYPE_UINT = 1,
    KL_DTYPE_FLOAT = 2,
    KL_DTYPE_RECORD = 3, /* a struct of bits / 8 * lanes bytes */
    KL_DTYPE_BFLOAT = 4,
    KL_DTYPE_COMPLEX = 5,
    KL_DTYPE_BOOL = 6,
    KL_DTYPE_FLOAT8_E4M3FN = 10,
    KL_DTYPE_FLOAT8_E5M2 = 12,
    KL_DTYPE_FLOAT8_E8M0FNU = 14,
    KL_DTYPE_FLOAT4_E2M1FN = 17, /* of 4 bits, with two lanes to a byte */
};

typedef struct kl_dtype {
    uint8_t code; /* KL_DTYPE_* */
    uint8_t bits;
    uint16_t lanes; /* 1, except in a vector or a record */
} kl_dtype;

typedef struct kl_tensor {
    void *data;
    struct {
        int32_t type; /* KL_MEMORY_* */
        int32_t id;   /* which GPU */
    } device;
    int32_t ndim;
    kl_dtype dtype;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL means C order */
    uint64_t byte_offset;   /* added to data */
} kl_tensor;

/* Arguments */

typedef enum kl_arg_kind {
    KL_ARG_TENSOR = 1,
    KL_ARG_POINTER = 2, /* an address that nothing checks; NULL for a null pointer */
    KL_ARG_INT = 3,
    KL_ARG_UINT = 4,
    KL_ARG_FLOAT = 5,
    KL_ARG_COMPLEX = 6,
    KL_ARG_BYTES = 7,  /* the parameter's own representation, of exactly its size */
    KL_ARG_FIELDS = 8, /* a struct, field by field (docs/structs.md) */
    KL_ARG_LIST = 9    /* a vector or an array member, element by element */
} kl_arg_kind;

/* Flags of a tensor argument. */
enum {
    KL_ARG_READ_ONLY = 1, /* refuse it unless the parameter points to const */
    KL_ARG_STRIDED = 2,   /* accept any strides: the kernel knows them */
};

typedef struct kl_arg {
    uint32_t kind; /* a kl_arg_kind */
    uint32_t flags;
    union {
        const kl_tensor *tensor;
        const void *pointer;
        int64_t i;
        uint64_t u;
        double f;
        struct {
            double real, imag;
        } c;
        struct {
            const void *data;
            size_t size;
        } bytes;
        struct {
            const struct kl_named_arg *items;
            size_t count;
        } fields;
        struct {
            const struct kl_arg *items;
            size_t count;
        } list;
    } as;
} kl_arg;

typedef struct kl_named_arg {
    const char *name;
    kl_arg value;
} kl_named_arg;

/* tensor points to a kl_tensor or a DLTensor. */
static inline kl_arg kl_arg_tensor(const void *tensor) {
    kl_arg arg = {KL_ARG_TENSOR, 0, {(const kl_tensor *)tensor}};
    return arg;
}

static inline kl_arg kl_arg_pointer(const void *address) {
    kl_arg arg = {KL_ARG_POINTER, 0, {NULL}};
    arg.as.pointer = address;
    return arg;
}

static inline kl_arg kl_arg_int(int64_t value) {
    kl_arg arg = {KL_ARG_INT, 0, {NULL}};
    arg.as.i = value;
    return arg;
}

static inline kl_arg kl_arg_uint(uint64_t value) {
    kl_arg arg = {KL_ARG_UINT, 0, {NULL}};
    arg.as.u = value;
    return arg;
}

static inline kl_arg kl_arg_float(double value) {
    kl_arg arg = {KL_ARG_FLOAT, 0, {NULL}};
    arg.as.f = value;
    return arg;
}

static inline kl_arg kl_arg_complex(double real, double imag) {
    kl_arg arg = {KL_ARG_COMPLEX, 0, {NULL}};
    arg.as.c.real = real;
    arg.as.c.imag = imag;
    return arg;
}

static inline kl_arg kl_arg_bytes(const void *data, size_t size) {
    kl_arg arg = {KL_ARG_BYTES, 0, {NULL}};
    arg.as.bytes.data = data;
    arg.as.bytes.size = size;
    return arg;
}

static inline kl_arg kl_arg_fields(const kl_named_arg *items, size_t count) {
    kl_arg arg = {KL_ARG_FIELDS, 0, {NULL}};
    arg.as.fields.items = items;
    arg.as.fields.count = count;
    return arg;
}

static inline kl_arg kl_arg_list(const kl_arg *items, size_t count) {
    kl_arg arg = {KL_ARG_LIST, 0, {NULL}};
    arg.as.list.items = items;
    arg.as.list.count = count;
    return arg;
}

/* Records: the fields of a struct, to be compared with the C++ type's (docs/structs.md) */

typedef struct kl_record kl_record;

enum {
    KL_FIELD_ANY_SIGN = 1,     /* an integer that may be signed or not: a char, an address */
    KL_FIELD_BIG_ENDIAN = 2,   /* no C++ type takes such a field */
    KL_FIELD_MAY_BE_FLOAT = 4, /* a uint16 that may hold the bits of a __half */
};

typedef struct kl_field {
    const char *name; /* or NULL */
    uint64_t offset;  /* in bytes */
    kl_dtype dtype;   /* of a number or a vector; KL_DTYPE_RECORD for bytes that fit anything */
    uint32_t flags;   /* KL_FIELD_* */
    const kl_record *record; /* of a nested struct, whose dtype is not used; else NULL */
    const int64_t *shape;    /* of an array member */
    int32_t ndim;
    uint16_t bit_offset, bit_count; /* of a bit-field, from the lowest bit of the byte at offset */
} kl_field;

/* Describes a struct of size bytes. Equal descriptions give the same *out, which lasts as long as
 * the process. */
KL_API kl_error *kl_record_define(const kl_field *fields, size_t count, uint64_t size,
                                  const kl_record **out);
/* A tensor of records, or the bytes of one, with its fields. NULL means that they are unknown. */
KL_API kl_arg kl_arg_with_record(kl_arg arg, const kl_record *record);

/* Modules */

typedef struct kl_module kl_module;
typedef struct kl_kernel kl_kernel;
typedef struct kl_variable kl_variable;

/* With neither, KERNLINK_CHECK chooses, and by default the cpu device checks bounds
 * (docs/finding-bugs.md). */
enum {
    KL_COMPILE_CHECK = 1,     /* bounds on a GPU; races and other bugs too on the cpu device */
    KL_COMPILE_UNCHECKED = 2, /* check nothing inside kernels */
};

/* Each list ends with NULL, and may itself be NULL. */
typedef struct kl_compile_opts {
    size_t size;
    const char *arch;     /* "sm_90"; NULL compiles for whichever GPU runs the kernel */
    const char *device;   /* "cuda", "cuda:N" or "cpu"; NULL chooses (docs/devices.md) */
    const char *compiler; /* "auto", "nvrtc" or "nvcc"; NULL means "auto" */
    const char *const *options;
    const char *const *include_dirs;
    const char *const *defines; /* "NAME" or "NAME=VALUE" */
    const char *const *names;   /* kernels to instantiate up front */
    uint64_t flags;             /* KL_COMPILE_* */
} kl_compile_opts;

/* Compiles CUDA C++ text, or opens the file at path: source, PTX, a cubin, a fatbin, or an object
 * or library from nvcc. opts may be NULL. The caller owns *out. */
KL_API kl_error *kl_module_compile(const char *source, const kl_compile_opts *opts,
                                   kl_module **out);
KL_API kl_error *kl_module_load(const char *path, const kl_compile_opts *opts, kl_module **out);

/* A file, or the bytes of one. */
typedef struct kl_input {
    const char *path; /* with data, it only names the input, and may be NULL */
    const void *data; /* NULL reads the file */
    size_t size;
} kl_input;

/* As kl_module_load, for one module of all these inputs. Sources and relocatable code are linked.
 */
KL_API kl_error *kl_module_open(const kl_input *inputs, size_t count, const kl_compile_opts *opts,
                                kl_module **out);
/* Ends the module's kernels and variables too. Launches already made still finish. Accepts NULL. */
KL_API void kl_module_close(kl_module *module);

/* "cpu", "cuda:N", or "cuda" for whichever GPU holds the arrays. */
KL_API const char *kl_module_device(const kl_module *module);
/* Why the module is on the cpu device although nobody asked for it, else NULL. */
KL_API const char *kl_module_fallback(const kl_module *module);
/* Whether no compiler has run for this module so far. */
KL_API bool kl_module_from_cache(kl_module *module);
/* The compiler's output so far. A later call may return this text with more after it. */
KL_API const char *kl_module_log(kl_module *module);

/* Finds a kernel by its C++, plain or mangled name, and instantiates a template if it must.
 * A template whose types are left off takes them from the tensors of each launch. Such a kernel
 * has no symbol and no parameters of its own. */
KL_API kl_error *kl_module_kernel(kl_module *module, const char *name, kl_kernel **out);
/* As kl_module_kernel, for a kernel with these parameter types: "float, const float*, int". They
 * choose among overloads and stand in for types that are unknown. Their sizes are checked. */
KL_API kl_error *kl_module_kernel_typed(kl_module *module, const char *name, const char *signature,
                                        kl_kernel **out);
/* The kernels instantiated so far, from index 0; NULL past the last. */
KL_API kl_kernel *kl_module_kernel_at(kl_module *module, size_t index);

/* Gives `write` the module with all its built code and its variables' values, in one call.
 * kl_module_restore makes a module of those bytes, in any process and with no compiler
 * (docs/processes.md). They hold code that will run, so restore only what you trust. The caller
 * owns *out. */
KL_API kl_error *kl_module_save(kl_module *module,
                                void (*write)(void *context, const void *data, size_t size),
                                void *context);
KL_API kl_error *kl_module_restore(const void *data, size_t size, kl_module **out);

/* Kernels */

KL_API const char *kl_kernel_name(const kl_kernel *kernel);   /* ns::scale<float, 4> */
KL_API const char *kl_kernel_symbol(const kl_kernel *kernel); /* as mangled */
KL_API size_t kl_kernel_param_count(const kl_kernel *kernel);
/* C++ text, or NULL if the type is unknown or there is no such parameter. */
KL_API const char *kl_kernel_param_type(const kl_kernel *kernel, size_t index);
/* In bytes; 0 if there is no such parameter. */
KL_API size_t kl_kernel_param_size(const kl_kernel *kernel, size_t index);

enum {
    KL_LAUNCH_OVER = 1,        /* grid counts threads, and a block left at zero is chosen for you */
    KL_LAUNCH_COOPERATIVE = 2, /* all blocks run at once, so the grid can synchronise */
    KL_LAUNCH_DEPENDENT = 4, /* it may start before the kernel ahead of it ends (docs/hopper.md) */
};

/* Sizes are x, y, z. A y or z left at zero counts as 1. A grid whose x is zero is empty. */
typedef struct kl_launch_opts {
    size_t size;
    uint64_t grid[3];
    uint64_t block[3];
    uint64_t shared; /* bytes of dynamic shared memory */
    void *stream;    /* a CUstream or cudaStream_t; NULL is the default stream */
    uint64_t flags;  /* KL_LAUNCH_* */
    uint64_t cluster[3];
    /* The kernel waits for the work already in these, and their later work waits for it. */
    void *const *other_streams;
    size_t other_stream_count;
} kl_launch_opts;

/* Checks the arguments (docs/arguments.md) and launches. With device tensors it returns at once,
 * and their memory must outlive the kernel. With only host tensors, with a pinned one for a result,
 * or on the cpu device, it waits. A graph that captures the launch keeps the module. */
KL_API kl_error *kl_kernel_launch(kl_kernel *kernel, const kl_launch_opts *opts, const kl_arg *args,
                                  size_t count);

/* Waits for every GPU used, and reports what a kernel did wrong. */
KL_API kl_error *kl_synchronize(void);

/* Makes the heap behind a kernel's malloc at least size bytes. device is as in kl_compile_opts, and
 * may be NULL. A GPU's heap cannot grow once a kernel that calls malloc has been launched. */
KL_API kl_error *kl_heap_reserve(const char *device, size_t size);

/* TMA descriptors (docs/hopper.md) */

/* A CUtensorMap. Pass it to a kernel with kl_arg_bytes. */
typedef struct kl_tensor_map {
    uint64_t opaque[16];
} kl_tensor_map;

enum {
    KL_TENSOR_MAP_FILL_NAN = 1, /* what lies outside the tensor reads as NaN, and not as zero */
};

typedef struct kl_tensor_map_opts {
    size_t size;
    uint64_t swizzle; /* 0, 32, 64 or 128 bytes */
    uint64_t flags;   /* KL_TENSOR_MAP_* */
} kl_tensor_map_opts;

/* Describes a tensor on a GPU, to be copied in boxes. box has a length for each of the tensor's
 * dimensions, in the order of its shape. opts may be NULL. */
KL_API kl_error *kl_tensor_map_encode(const kl_tensor *tensor, const int64_t *box,
                                      const kl_tensor_map_opts *opts, kl_tensor_map *out);

/* Graphs (docs/graphs.md) */

typedef struct kl_graph kl_graph;

/* Until kl_graph_end, this thread's launches and operations are checked and recorded, and do not
 * run. The graph keeps their modules, and each kl_array that is made meanwhile. Their libraries
 * and other memory must outlive it. The caller owns *out. */
KL_API kl_error *kl_graph_begin(kl_graph **out);
/* Call it on the same thread. The recording ends even if this fails. */
KL_API kl_error *kl_graph_end(kl_graph *graph);
/* Runs what was recorded, in order, in a stream. It waits only on the cpu device, or for a result
 * in pinned memory. A graph that captures the replay keeps this one. */
KL_API kl_error *kl_graph_replay(kl_graph *graph, void *stream);
/* Replays already made still finish. A graph that is recording can be freed only by its thread.
 * Accepts NULL. */
KL_API void kl_graph_free(kl_graph *graph);

/* Measuring and tuning (docs/tuning.md). Set the size of a result before you ask for it. */

enum {
    KL_BENCHMARK_COLD = 1, /* empty the L2 cache before each run */
};

typedef struct kl_benchmark_opts {
    size_t size;
    void *stream;
    double seconds; /* about how long to measure for; 0 means 0.1 */
    uint64_t flags; /* KL_BENCHMARK_* */
} kl_benchmark_opts;

typedef struct kl_timing {
    size_t size;
    double median, min, max; /* seconds for one run */
    uint64_t runs;
} kl_timing;

/* Times a graph's work on its device, and waits. Each run starts from the present values of the
 * tensors and the modules' variables, which they have again afterwards. Work that can write through
 * an address outside those is refused. opts may be NULL. */
KL_API kl_error *kl_graph_benchmark(kl_graph *graph, const kl_benchmark_opts *opts, kl_timing *out);

typedef struct kl_usage {
    size_t size;
    uint64_t registers;    /* for each thread */
    uint64_t local_bytes;  /* for each thread: spilled registers, and arrays on its stack */
    uint64_t shared_bytes; /* static, for each block */
    uint64_t max_threads;  /* in a block */
    uint64_t blocks;       /* that one multiprocessor holds at once; 0 if none fits */
    double occupancy;      /* their share of the threads that it can hold, from 0 to 1 */
} kl_usage;

/* What a kernel takes of the current GPU, or its module's, in blocks of this many threads and bytes
 * of dynamic shared memory. */
KL_API kl_error *kl_kernel_usage(kl_kernel *kernel, uint64_t threads, uint64_t shared,
                                 kl_usage *out);

/* One way to do a job. */
typedef struct kl_config {
    const char *label; /* tells it from the others, in messages and in the remembered result */
    const char *name;  /* of the kernel, with its template arguments */
    const char *const *defines;   /* more than the module has; ends with NULL, and may be NULL */
    const kl_launch_opts *launch; /* its streams are not used */
} kl_config;

enum {
    KL_TUNE_COLD = 1,     /* as KL_BENCHMARK_COLD */
    KL_TUNE_PROGRESS = 2, /* show progress, if standard error is a terminal */
    KL_TUNE_SCALED = 4,   /* add to atol a tolerance that scales with the values (docs/tuning.md) */
};

typedef struct kl_tune_opts {
    size_t size;
    const char *problem; /* stands for its size; NULL means the shapes of the tensors */
    void *stream;
    uint64_t flags; /* KL_TUNE_* */
    /* If set, this is called once, and a remembered winner is checked too. It gets an entry for
     * each pointer parameter that is not const, in order, and points those to be checked at the
     * values that a launch should leave there. They must last until the tuning returns. False stops
     * it. */
    bool (*reference)(void *context, const kl_tensor **expected, size_t count);
    void *context;
    double rtol, atol; /* an element may be off by atol + rtol * |expected| */
} kl_tune_opts;

typedef struct kl_tuning kl_tuning;

/* Finds the fastest configuration for these arguments, or recalls it from the cache. It leaves the
 * tensors and variables as they were. opts may be NULL. The caller owns *out. */
KL_API kl_error *kl_module_tune(kl_module *module, const kl_config *configs, size_t config_count,
                                const kl_tune_opts *opts, const kl_arg *args, size_t count,
                                kl_tuning **out);
/* The index of the winner, and its kernel, which lives as long as the tuning. */
KL_API size_t kl_tuning_winner(const kl_tuning *tuning);
KL_API kl_kernel *kl_tuning_kernel(const kl_tuning *tuning);
KL_API bool kl_tuning_from_cache(const kl_tuning *tuning);
/* A configuration's median time, or 0 if it was skipped; and why it was, or NULL. */
KL_API double kl_tuning_seconds(const kl_tuning *tuning, size_t index);
KL_API const char *kl_tuning_skipped(const kl_tuning *tuning, size_t index);
/* Accepts NULL. */
KL_API void kl_tuning_free(kl_tuning *tuning);

/* Variables. Each module has its own, on each GPU. */

/* Finds a __device__ or __constant__ variable by its C++ name. */
KL_API kl_error *kl_module_variable(kl_module *module, const char *name, kl_variable **out);
KL_API size_t kl_variable_size(const kl_variable *variable);
/* Both wait for the kernels launched so far, then copy from the variable's start. A tensor on a
 * GPU selects that GPU's variable. It must be contiguous and no larger than the variable. */
KL_API kl_error *kl_variable_write(kl_variable *variable, const kl_tensor *from);
KL_API kl_error *kl_variable_read(kl_variable *variable, const kl_tensor *into);
/* The same for a tensor of records with these fields, which may be NULL. */
KL_API kl_error *kl_variable_write_records(kl_variable *variable, const kl_record *record,
                                           const kl_tensor *from);
KL_API kl_error *kl_variable_read_records(kl_variable *variable, const kl_record *record,
                                          const kl_tensor *into);

/* Libraries: shared objects with host code (docs/libraries.md) */

typedef struct kl_library kl_library;
typedef struct kl_host_function kl_host_function;

/* The first two write to standard error. */
enum {
    KL_BUILD_PROGRESS = 1,  /* show progress, if that is a terminal */
    KL_BUILD_VERBOSE = 2,   /* print each command, and keep the files that it needs */
    KL_BUILD_CHECK = 4,     /* as KL_COMPILE_CHECK */
    KL_BUILD_UNCHECKED = 8, /* as KL_COMPILE_UNCHECKED */
};

/* Each list ends with NULL, and may itself be NULL. */
typedef struct kl_build_opts {
    size_t size;
    const char *output;         /* NULL leaves the library in the cache */
    const char *const *archs;   /* "sm_90"; with none, this GPU's, or else several */
    const char *const *options; /* as nvcc spells them */
    const char *const *include_dirs;
    const char *const *defines; /* "NAME" or "NAME=VALUE" */
    const char *const *names;   /* templates to instantiate up front */
    const char *const *library_dirs;
    const char *const *libraries; /* "cublas" */
    const char *const *run_paths; /* before the library_dirs, which are run paths too */
    uint64_t flags;               /* KL_BUILD_* */
    const char *device;           /* as in kl_compile_opts, but "cuda" builds without a GPU too */
} kl_build_opts;

/* Builds a shared library from .cu, C++ and C files, objects and archives. sources ends with NULL.
 * A failure leaves an earlier output as it was. opts may be NULL. The caller owns *out. */
KL_API kl_error *kl_library_build(const char *const *sources, const kl_build_opts *opts,
                                  kl_library **out);
/* Loads a shared library, which runs its initialisers. The caller owns *out. */
KL_API kl_error *kl_library_open(const char *path, kl_library **out);
/* Ends the library's functions and kernels too. Its code stays in the process if anything may still
 * reach it, so what it returned stays valid. Accepts NULL. */
KL_API void kl_library_close(kl_library *library);

KL_API const char *kl_library_path(const kl_library *library);
/* Returns "cpu" if the library was built for the cpu device, and else "cuda". */
KL_API const char *kl_library_device(const kl_library *library);
/* As kl_module_fallback, kl_module_from_cache and kl_module_log. */
KL_API const char *kl_library_fallback(const kl_library *library);
KL_API bool kl_library_from_cache(kl_library *library);
KL_API const char *kl_library_log(kl_library *library);

/* Finds a host function by its C++, plain or mangled name, and instantiates a template if it must.
 * signature, such as "float(const float*, int)", chooses among overloads and gives the types of a
 * function that kernlink did not build. It may be NULL. */
KL_API kl_error *kl_library_function(kl_library *library, const char *name, const char *signature,
                                     kl_host_function **out);
/* The functions whose types are known so far, from index 0; NULL past the last. */
KL_API kl_host_function *kl_library_function_at(kl_library *library, size_t index);
KL_API kl_error *kl_library_kernel(kl_library *library, const char *name, kl_kernel **out);

/* As for kernels. A result of void has the size 0. */
KL_API const char *kl_host_function_name(const kl_host_function *function);
KL_API const char *kl_host_function_symbol(const kl_host_function *function);
KL_API size_t kl_host_function_param_count(const kl_host_function *function);
KL_API const char *kl_host_function_param_type(const kl_host_function *function, size_t index);
KL_API size_t kl_host_function_param_size(const kl_host_function *function, size_t index);
KL_API const char *kl_host_function_result_type(const kl_host_function *function);
KL_API size_t kl_host_function_result_size(const kl_host_function *function);

typedef struct kl_call_opts {
    size_t size;
    /* A last cudaStream_t that is left out gets this. A function that takes no stream is taken to
     * use the default one, which is ordered with this as with the others. */
    void *stream;
    void *const *other_streams; /* as in kl_launch_opts */
    size_t other_stream_count;
} kl_call_opts;

/* Checks the arguments as a launch does, and calls. Tensors are never copied, and a stream is a
 * kl_arg_pointer. result has room for result_size bytes, which must be the size of what the
 * function returns, or is NULL to drop that. A <<< >>> that fails inside is an error, unless the
 * function fetched it. opts may be NULL. */
KL_API kl_error *kl_host_function_call(kl_host_function *function, const kl_call_opts *opts,
                                       const kl_arg *args, size_t count, size_t result_size,
                                       void *result);

/* Matrix products. kernlink.hpp has kl::gemm<T>. */

enum {
    KL_GEMM_TRANSPOSE_A = 1, /* a is stored as k rows of m */
    KL_GEMM_TRANSPOSE_B = 2, /* b is stored as n rows of k */
    KL_GEMM_ADJOINT_A = 4,   /* transposed and conjugated */
    KL_GEMM_ADJOINT_B = 8,
    KL_GEMM_BATCHED = 16, /* do batch_count products, which may be none */
    KL_GEMM_TF32 = 32,    /* float32 and complex64 may be rounded to TF32, for speed */
};

/* Distances are in elements. */
typedef struct kl_gemm_opts {
    size_t size;
    void *stream;          /* a CUstream or cudaStream_t; NULL is the default stream */
    uint64_t flags;        /* KL_GEMM_* */
    int64_t lda, ldb, ldc; /* from one stored row to the next; 0 means that rows are packed */
    int64_t batch_count;
    int64_t stride_a, stride_b, stride_c; /* from one matrix to the next; 0 repeats a or b */
} kl_gemm_opts;

/* c = alpha * a * b + beta * c through cuBLAS, for row-major matrices on one GPU: a is m by k, b is
 * k by n, and c is m by n. The dtype is float16 or bfloat16, which accumulate in float32, or
 * float32, float64, complex64 or complex128. alpha and beta are numbers. With a beta of 0, c is not
 * read. It returns without waiting. opts may be NULL. */
KL_API kl_error *kl_gemm(kl_dtype dtype, int64_t m, int64_t n, int64_t k, kl_arg alpha,
                         const void *a, const void *b, kl_arg beta, void *c,
                         const kl_gemm_opts *opts);

/* Arrays, for programs with none of their own (docs/arrays.md). A new one is C-contiguous. */

typedef struct kl_array kl_array;

enum {
    KL_ARRAY_ZEROS = 1, /* for kl_array_new */
};

typedef struct kl_array_opts {
    size_t size;
    const char *device; /* as in kl_compile_opts */
    void *stream;       /* the array is made, and later freed, in this stream's order */
    uint64_t flags;     /* KL_ARRAY_* */
} kl_array_opts;

/* For these three, opts may be NULL, and the caller owns *out. */
KL_API kl_error *kl_array_new(kl_dtype dtype, int32_t ndim, const int64_t *shape,
                              const kl_array_opts *opts, kl_array **out);
/* As numpy.arange. A dtype of zeros means int64 if all three are integers, and else float64. */
KL_API kl_error *kl_array_arange(kl_dtype dtype, kl_arg start, kl_arg stop, kl_arg step,
                                 const kl_array_opts *opts, kl_array **out);
/* A copy of a tensor with any strides, converted unless the dtype is all zeros. With no device, one
 * of a tensor on a GPU stays there. A copy to or from the host waits for all of that GPU's work. */
KL_API kl_error *kl_array_copy(kl_dtype dtype, const kl_tensor *from, const kl_array_opts *opts,
                               kl_array **out);

/* Selects along one axis as Python's start:stop:step does: negative positions count from the end,
 * and ends beyond the axis are cut to it. A step of 0 takes the element at start and drops the
 * axis. */
typedef struct kl_slice {
    int64_t start, stop, step;
} kl_slice;

/* These two make a view, which shares the array's memory and keeps it alive. The caller owns *out.
 * The slices are for the first axes, and the result may have any strides. */
KL_API kl_error *kl_array_slice(kl_array *array, const kl_slice *slices, size_t count,
                                kl_array **out);
/* One length may be -1, for what the others leave. A shape that would need a copy is refused. */
KL_API kl_error *kl_array_reshape(kl_array *array, int32_t ndim, const int64_t *shape,
                                  kl_array **out);

/* On the cpu device its data is host memory. */
KL_API const kl_tensor *kl_array_tensor(const kl_array *array);
/* Work in the array's own stream still finishes. That stream must still exist. Accepts NULL. */
KL_API void kl_array_free(kl_array *array);

/* Array operations (docs/operations.md). Each compiles a kernel when a call first needs it. */

typedef struct kl_op kl_op;

/* Each list ends with NULL, and may itself be NULL. */
typedef struct kl_op_opts {
    size_t size;
    const char *name;     /* an identifier, for errors and profilers */
    const char *preamble; /* C++ that comes before the operation's own */
    const char *finish;   /* of a reduction: for each output, an expression of the result, `a` */
    const char *device;   /* this and the rest are as in kl_compile_opts */
    const char *const *options;
    const char *const *include_dirs;
    uint64_t flags;
    const char *accumulator; /* of a reduction: the type of `a`; NULL means the first output's */
} kl_op_opts;

/* For these three, opts may be NULL, and the caller owns *out. */
KL_API kl_error *kl_op_elementwise(const char *inputs, const char *outputs, const char *body,
                                   const kl_op_opts *opts, kl_op **out);
KL_API kl_error *kl_op_reduction(const char *inputs, const char *output, const char *map,
                                 const char *reduce, const char *identity, const kl_op_opts *opts,
                                 kl_op **out);
/* "gemm" takes a, b, alpha and beta; "conv2d" an image and weights; "exp" and the other math
 * functions what they take in Python. */
KL_API kl_error *kl_op_builtin(const char *name, const kl_op_opts *opts, kl_op **out);
/* Calls already made still finish. Accepts NULL. */
KL_API void kl_op_free(kl_op *op);
/* The compiler's warnings about the latest kernel that had any, or "". */
KL_API const char *kl_op_log(kl_op *op);

enum {
    KL_OP_KEEP_DIMS = 1, /* a reduced axis stays, with length 1 */
    KL_OP_TF32 = 2,      /* as KL_GEMM_TF32 */
};

typedef struct kl_op_call_opts {
    size_t size;
    void *stream; /* these three are as in kl_launch_opts */
    void *const *other_streams;
    size_t other_stream_count;
    uint64_t flags;      /* KL_OP_* */
    const int64_t *axes; /* to reduce; NULL means all */
    size_t axis_count;
    const char *mode;          /* of conv2d: "valid", "same" or "full"; NULL means "valid" */
    const char *const *labels; /* ends with NULL; the first with a kernel for this op is used */
    const int64_t *length;     /* of an elementwise operation: its shape is (*length,); or NULL */
} kl_op_call_opts;

/* args has the inputs, then the outputs; tensors may have any strides. An output that is left off,
 * or is kl_arg_pointer(NULL), is made for you. results then needs an entry for each output, and
 * gets the new array, which the caller owns, or NULL for one that was given. It waits when
 * kl_kernel_launch would. opts may be NULL. */
KL_API kl_error *kl_op_call(kl_op *op, const kl_op_call_opts *opts, const kl_arg *args,
                            size_t count, kl_array **results);

/* Has calls with this label run your kernel in place of a built-in operation's. The kernel must
 * outlive those calls. NULL removes it. */
KL_API kl_error *kl_op_register(const char *operation, const char *label, kl_kernel *kernel);

/* Reports */

typedef struct kl_report kl_report;

/* Set at most one of paths, module and error. With none, the report is on the environment.
 * Each list ends with NULL, and may itself be NULL. */
typedef struct kl_doctor_opts {
    size_t size;
    const char *const *paths; /* libraries, programs, folders and wheels */
    const char *module;       /* a Python module, by the name that follows import */
    const char *error;        /* an error message, a traceback or a symbol */
    const char *python; /* the interpreter that does the loading; NULL means python3 on PATH */
    const char *const *after; /* Python packages to take as imported first */
    double timeout;           /* seconds that importing the module may take; 0 means 60 */
} kl_doctor_opts;

/* Says why a native library will not load (docs/doctor.md). It imports `module` in a child process,
 * and otherwise runs none of the code that it examines. A library that will not load is a report,
 * not an error. opts may be NULL. The caller owns *out. */
KL_API kl_error *kl_doctor_run(const kl_doctor_opts *opts, kl_report **out);

typedef struct kl_inspect_opts {
    size_t size;
    const char *name; /* only the kernels with this text in their name or symbol; NULL for all */
    const char *arch; /* only the images that this GPU, such as "sm_90", would run; NULL for all */
} kl_inspect_opts;

/* Lists the images and kernels in a built file (docs/binaries.md). It needs no GPU, and runs none
 * of the file's code. opts may be NULL. The caller owns *out. */
KL_API kl_error *kl_inspect(const char *path, const kl_inspect_opts *opts, kl_report **out);

/* Accepts NULL. */
KL_API void kl_report_free(kl_report *report);
/* Whether no finding is an error. */
KL_API bool kl_report_ok(const kl_report *report);
/* What `kernlink doctor` or `kernlink inspect` prints, with and without --json. Both are UTF-8. */
KL_API const char *kl_report_json(const kl_report *report);
KL_API const char *kl_report_text(const kl_report *report);

#ifdef __cplusplus
}
#endif

#endif

/* A graph is a list of steps that have passed every check. Recording asks nothing of the device, so
 * compiling, loading and allocating go on as usual meanwhile. On a GPU the finished list is played
 * into a CUDA graph. The cpu device plays the list itself. */
#ifndef KL_LAUNCH_GRAPH_H
#define KL_LAUNCH_GRAPH_H

#include "module/module.h"

typedef kl_error *kl_work(const void *context, void *stream);

/* Describes an argument of a recorded launch, since its bytes do not tell its type. */
typedef struct kl_recorded_argument {
    const kl_param *param; /* as the launch saw it, so perhaps from a given signature */
    const kl_slot *slot;
    const void *bytes; /* of its value */
    kl_extent extent;
    kl_dtype dtype; /* zeros unless it is an array */
    bool is_strided;
} kl_recorded_argument;

/* A step is a launch or other recorded work. */
typedef struct kl_step {
    kl_kernel *kernel; /* a base, or NULL */
    kl_launch launch;
    const kl_recorded_argument *arguments; /* of a launch; those of a flat variant are its leaves */
    size_t argument_count;
    kl_function *function; /* that was last launched */
    kl_work *work;
    const void *context;
} kl_step;

struct kl_graph {
    atomic_size_t extra_references; /* as for a module */
    kl_device *device;              /* NULL while there is no step */
    kl_arena arena;                 /* fails if any list does */
    kl_step *steps;
    size_t step_count;
    kl_extent *written; /* memory that the steps may change */
    size_t written_count;
    bool writes_host; /* some of that is pinned host memory, so a replay waits */
    bool is_checked;  /* a launch has the extents of its arrays */
    kl_kept *kept;
    size_t kept_count;
    bool is_ready;

    pthread_mutex_t lock; /* for the steps once they are ready, and for this */
    void *captured;
};

/* Counts the threads that are recording. A launch reads this first, since a thread-local costs
 * more. */
extern atomic_size_t kl_recording_count;
KL_RARE kl_graph *kl_graph_of_thread(void);

/* Returns the graph that this thread is recording, or NULL. */
static inline kl_graph *kl_graph_recording(void) {
    return KL_UNLIKELY(atomic_load_explicit(&kl_recording_count, memory_order_relaxed))
               ? kl_graph_of_thread()
               : NULL;
}

/* The next four functions add to a graph that is recording. Both kl_graph_add functions copy what
 * they are given. args, values and extents have an entry for each of the kernel's slots. */
kl_error *kl_graph_add_launch(kl_graph *graph, kl_kernel *kernel, kl_device *device,
                              const kl_launch *launch, const kl_arg *args, void *const *values,
                              const kl_extent *extents);
kl_error *kl_graph_add_work(kl_graph *graph, const char *name, kl_device *device, kl_work *work,
                            const void *context, size_t size);
void kl_graph_note_written(kl_graph *graph, kl_extent extent);
/* Calls release when the graph is freed. */
void kl_graph_keep(kl_graph *graph, void *item, void (*release)(void *item));

/* Retains a module, and returns it with the function that releases it. */
kl_kept kl_keep_module(kl_module *module);

/* Refuses, while this thread records, what would happen at once and so before the recorded work:
 * "cannot <verb> <what> ...". Otherwise it returns NULL. */
kl_error *kl_graph_forbid(const char *verb, const char *what);
KL_MAKES_ERROR kl_error *kl_graph_refuse(const char *what, const char *because, const char *fix);
KL_MAKES_ERROR kl_error *kl_graph_refuse_host_arrays(const char *what);

/* Refuses a graph that is not ready, and what is no stream: "cannot <verb> the graph: ...". */
kl_error *kl_graph_check(const kl_graph *graph, const void *stream, const char *verb);
/* Runs a graph that is ready, though this thread may be recording. A lone step goes by itself. */
kl_error *kl_graph_run(kl_graph *graph, void *stream);

#endif

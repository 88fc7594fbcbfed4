#include "launch/graph.h"

#include "device/memory.h"
#include "launch/launch.h"

atomic_size_t kl_recording_count;
static _Thread_local kl_graph *recording;

kl_graph *kl_graph_of_thread(void) {
    return recording;
}

kl_error *kl_graph_refuse(const char *what, const char *because, const char *fix) {
    return kl_error_new(KL_ERROR_ARGUMENT, "cannot record or time %s: %s\n  fix: %s", what, because,
                        fix);
}

kl_error *kl_graph_refuse_host_arrays(const char *what) {
    return kl_graph_refuse(what, "its arrays are in host memory, and it runs on a GPU",
                           "move the arrays to the GPU, as kl.asarray does");
}

kl_error *kl_graph_forbid(const char *verb, const char *what) {
    if (!kl_graph_recording())
        return NULL;
    return kl_error_new(KL_ERROR_ARGUMENT,
                        "cannot %s %s while work is being recorded or timed: that would happen "
                        "now, and the recorded work runs only at a replay\n  fix: %s it before "
                        "the recording begins, or after it ends",
                        verb, what, verb);
}

/* Recording */

kl_error *kl_graph_begin(kl_graph **out) {
    if (!out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_graph_begin needs an out");
    if (recording)
        return kl_error_new(KL_ERROR_ARGUMENT, "this thread is already recording a graph\n  fix: "
                                               "record or time the inner work beforehand");
    kl_graph *graph = kl_calloc(1, sizeof *graph);
    if (!graph)
        return kl_error_no_memory();
    pthread_mutex_init(&graph->lock, NULL);
    atomic_fetch_add(&kl_recording_count, 1);
    *out = recording = graph;
    return NULL;
}

static void stop_recording(void) {
    recording = NULL;
    atomic_fetch_sub(&kl_recording_count, 1);
}

/* Without memory the item is simply never released, and the graph cannot end. */
void kl_graph_keep(kl_graph *graph, void *item, void (*release)(void *item)) {
    kl_kept kept = {item, release};
    graph->arena.failed |= !KL_APPEND(graph->kept, graph->kept_count, kept);
}

void kl_graph_note_written(kl_graph *graph, kl_extent extent) {
    graph->arena.failed |= !KL_APPEND(graph->written, graph->written_count, extent);
}

static kl_error *add_step(kl_graph *graph, const char *name, kl_device *device,
                          const kl_step *step) {
    if (graph->device && graph->device != device)
        return kl_error_new(
            KL_ERROR_ARGUMENT,
            "cannot record %s: it runs on %s, and the work before it on %s%s\n  fix: "
            "record a graph for each device",
            name, device->name, graph->device->name,
            device->ordinal == graph->device->ordinal ? " in another context" : "");
    kl_step *slot = graph->arena.failed ? NULL : KL_PUSH(graph->steps, graph->step_count);
    if (!slot)
        return kl_error_no_memory();
    *slot = *step;
    graph->device = device;
    graph->is_checked |= step->launch.extents != NULL;
    return NULL;
}

static void close_module(void *module) {
    kl_module_close(module);
}

kl_kept kl_keep_module(kl_module *module) {
    return (kl_kept){kl_module_retain(module), close_module};
}

kl_error *kl_graph_add_launch(kl_graph *graph, kl_kernel *kernel, kl_device *device,
                              const kl_launch *launch, const kl_arg *args, void *const *values,
                              const kl_extent *extents) {
    kl_arena *arena = &graph->arena;
    size_t count = launch->param_count;
    const kl_slot *slots = kernel->packing ? kernel->packing->whole.slots : kernel->slots;
    kl_step step = {
        .kernel = kernel->base, .launch = *launch, .argument_count = kernel->signature.count};
    step.launch.other_stream_count = 0;
    step.launch.params = kl_arena_alloc(arena, count, sizeof(void *));
    for (size_t i = 0; step.launch.params && i < count; i++)
        step.launch.params[i] = kl_arena_copy(arena, launch->params[i], slots[i].size);
    if (launch->extents)
        step.launch.extents =
            (void *)kl_arena_copy(arena, launch->extents, count * sizeof(kl_extent));
    if (launch->inner_count)
        step.launch.inner_arrays = (void *)kl_arena_copy(
            arena, launch->inner_arrays, launch->inner_count * sizeof(kl_inner_array));
    kl_recorded_argument *arguments = kl_arena_alloc(arena, step.argument_count, sizeof *arguments);
    for (size_t i = 0; arguments && i < step.argument_count; i++) {
        arguments[i] =
            (kl_recorded_argument){&kernel->signature.params[i], &kernel->slots[i],
                                   kl_arena_copy(arena, values[i], kernel->slots[i].size),
                                   extents[i], .is_strided = args[i].flags & KL_ARG_STRIDED};
        if (args[i].kind == KL_ARG_TENSOR && extents[i].size)
            arguments[i].dtype = args[i].as.tensor->dtype;
    }
    step.arguments = arguments;
    kl_graph_keep(graph, kl_module_retain(kernel->module), close_module);
    return add_step(graph, kernel->title, device, &step);
}

kl_error *kl_graph_add_work(kl_graph *graph, const char *name, kl_device *device, kl_work *work,
                            const void *context, size_t size) {
    kl_step step = {.work = work, .context = kl_arena_copy(&graph->arena, context, size)};
    return add_step(graph, name, device, &step);
}

static void free_graph(void *graph) {
    kl_graph_free(graph);
}

static kl_error *add_graph(kl_graph *graph, kl_graph *inner) {
    atomic_fetch_add(&inner->extra_references, 1);
    kl_graph_keep(graph, inner, free_graph);
    graph->writes_host |= inner->writes_host;
    for (size_t i = 0; i < inner->written_count; i++)
        kl_graph_note_written(graph, inner->written[i]);
    kl_error *err = NULL;
    pthread_mutex_lock(&inner->lock);
    for (size_t i = 0; !err && i < inner->step_count; i++)
        err = add_step(graph, "a replay", inner->device, &inner->steps[i]);
    pthread_mutex_unlock(&inner->lock);
    return err;
}

/* Playing */

/* A capture must take no module's lock, whose holder may be waiting for the GPU and so for the
 * capture to end. It launches the functions that were found before it began. */
static kl_error *play(kl_graph *graph, void *stream, bool is_found) {
    kl_device *device = graph->device;
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < graph->step_count; i++) {
        kl_step *step = &graph->steps[i];
        step->launch.stream = stream;
        if (step->kernel && !is_found)
            err = kl_kernel_function(step->kernel, device, &step->function);
        if (!err)
            err = step->kernel ? device->ops->launch(device, step->function, &step->launch)
                               : step->work(step->context, stream);
    }
    return err;
}

static kl_error *play_found(void *graph, void *stream) {
    return play(graph, stream, true);
}

static kl_error *capture(kl_graph *graph) {
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < graph->step_count; i++)
        if (graph->steps[i].kernel)
            err = kl_kernel_function(graph->steps[i].kernel, graph->device,
                                     &graph->steps[i].function);
    return err ? err : kl_cuda_graph_capture(graph->device, play_found, graph, &graph->captured);
}

/* A checked launch reports what it finds only if it is made by itself. */
static bool is_played_by_steps(const kl_graph *graph) {
    return graph->step_count < 2 || graph->is_checked || !graph->device ||
           graph->device->ordinal < 0;
}

kl_error *kl_graph_end(kl_graph *graph) {
    if (!graph || graph != recording)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot end the graph: this thread is not recording it");
    stop_recording();
    kl_error *err = graph->arena.failed         ? kl_error_no_memory()
                    : is_played_by_steps(graph) ? NULL
                                                : capture(graph);
    graph->is_ready = !err;
    return err;
}

kl_error *kl_graph_run(kl_graph *graph, void *stream) {
    bool by_steps = is_played_by_steps(graph);
    pthread_mutex_lock(&graph->lock);
    kl_error *err = NULL;
    if (!by_steps)
        err = kl_cuda_graph_launch(graph->device, graph->captured, stream, &by_steps);
    if (!err && by_steps)
        err = play(graph, stream, false);
    pthread_mutex_unlock(&graph->lock);
    return err;
}

kl_error *kl_graph_check(const kl_graph *graph, const void *stream, const char *verb) {
    const char *problem = !graph                    ? "it is NULL"
                          : !graph->is_ready        ? "its recording has not ended, or has failed"
                          : kl_is_no_stream(stream) ? "the stream is not a stream's handle, or 0"
                                                    : NULL;
    return problem ? kl_error_new(KL_ERROR_ARGUMENT, "cannot %s the graph: %s", verb, problem)
                   : NULL;
}

kl_error *kl_graph_replay(kl_graph *graph, void *stream) {
    kl_error *err = kl_graph_check(graph, stream, "replay");
    if (err)
        return err;
    kl_graph *outer = kl_graph_recording();
    if (outer)
        return add_graph(outer, graph);
    kl_device *device = graph->device;
    if (device && device->ordinal >= 0 && kl_cuda_is_capturing(device, stream)) {
        atomic_fetch_add(&graph->extra_references, 1);
        kl_cuda_keep_for_capture(device, stream, (kl_kept){graph, free_graph});
    }
    err = kl_graph_run(graph, stream);
    return !err && device && graph->writes_host ? kl_stream_finish(device, stream) : err;
}

void kl_graph_free(kl_graph *graph) {
    if (!graph || atomic_fetch_sub(&graph->extra_references, 1) > 0)
        return;
    if (graph == recording)
        stop_recording();
    kl_cuda_graph_free(graph->device, graph->captured);
    for (size_t i = 0; i < graph->kept_count; i++)
        graph->kept[i].release(graph->kept[i].item);
    kl_free(graph->kept);
    kl_free(graph->written);
    kl_free(graph->steps);
    kl_arena_free(&graph->arena);
    pthread_mutex_destroy(&graph->lock);
    kl_free(graph);
}

/* A call of a host function: bind the arguments, enter the GPU that holds the arrays, order the
 * streams, and go through the thunk. */
#include "library/library.h"

#include "base/text.h"
#include "cpu/host/host.h"
#include "device/gpu.h"
#include "launch/graph.h"
#include "launch/launch.h"
#include "symbol/demangle.h"

typedef struct frame {
    kl_host_function *function;
    const kl_call_opts *opts;
    kl_value *values; /* these two have one entry for each parameter */
    void **params;
    kl_arena copies;
    void *stream; /* that the function works in */
    bool has_gpu, is_placed;
    int ordinal;
    kl_device *owner; /* the context that holds the arrays on that GPU, or NULL */
    kl_error *thrown;
} frame;

kl_error *kl_host_function_check_count(const kl_host_function *function, size_t count) {
    if (KL_UNLIKELY(function->unusable))
        return kl_error_new(
            KL_ERROR_ARGUMENT,
            "cannot call %s: %s has a destructor or virtual functions, so it cannot "
            "be passed as bytes\n  fix: wrap the function in one that has only numbers, "
            "pointers and plain structs",
            function->title, function->unusable->type ? function->unusable->type : "a type");
    size_t expected = function->signature.count;
    if (count == expected || (function->ends_in_stream && count + 1 == expected))
        return NULL;
    kl_callee callee = kl_host_function_callee(function);
    return kl_callee_refuse_count(&callee,
                                  function->ends_in_stream ? ", or all but the stream" : "", count);
}

static KL_RARE kl_error *refuse(const kl_host_function *function, size_t index, const kl_arg *arg,
                                const char *problem, const char *fix) {
    kl_buf text = {0};
    kl_buf_printf(&text, "cannot call %s: %s %s\n  received: ", function->title,
                  kl_name_argument(&function->slots[index], index).text, problem);
    kl_arg_add_text(&text, arg);
    kl_buf_printf(&text, "\n  fix: %s", fix);
    return kl_error_from_buf(KL_ERROR_ARGUMENT, &text);
}

/* The first array on a GPU chooses the device. Managed memory does so only if there is none. */
static kl_error *note_place(frame *f, size_t i, const kl_arg *arg, uintptr_t address) {
    if (KL_UNLIKELY(f->function->library->is_cpu))
        return kl_tensor_is_on_gpu(arg->as.tensor)
                   ? refuse(f->function, i, arg,
                            "is on a GPU, and the library is for the cpu device",
                            "pass a host array, or build the library with device=\"cuda\"")
                   : NULL;
    if (f->is_placed && arg->as.tensor->device.id >= 0 && !kl_cuda_has_other_contexts())
        return NULL;
    kl_place place;
    kl_error *err = kl_cuda_place_of(arg->as.tensor, address, &place);
    if (err || place.ordinal < 0)
        return err;
    bool is_on_gpu = place.type == KL_MEMORY_CUDA;
    if (!f->is_placed && (is_on_gpu || (!f->has_gpu && place.type == KL_MEMORY_MANAGED))) {
        f->has_gpu = true;
        f->is_placed = is_on_gpu;
        f->ordinal = place.ordinal;
    }
    if (place.ordinal == f->ordinal && !kl_place_joins(&place, &f->owner))
        return refuse(f->function, i, arg, "is in another CUDA context than the arrays before it",
                      KL_ONE_CONTEXT_FIX);
    return NULL;
}

/* The thunk reads a value where it is. The caller's own bytes may be misaligned, and are not for
 * the function to change. */
static kl_error *settle_value(frame *f, size_t i, const kl_param *param) {
    size_t align = param->element_align ? param->element_align : 1;
    bool may_change =
        f->params[i] != &f->values[i] && (!param->type || kl_ends_with(param->type, "&&"));
    if (!may_change && (uintptr_t)f->params[i] % align == 0)
        return NULL;
    char *copy = kl_arena_alloc(&f->copies, 1, param->size + align);
    if (copy)
        f->params[i] = memcpy(copy + -(uintptr_t)copy % align, f->params[i], param->size);
    return copy ? NULL : kl_error_no_memory();
}

/* Returns whether the parameter is a reference to the memory that is passed, as int& is and int*
 * const& is not. */
static bool is_reference(const kl_param *param) {
    const char *type = param->type ? param->type : "";
    if (!param->is_pointer)
        return kl_ends_with(type, "&");
    return strstr(type, "(&)") ||
           (kl_ends_with(type, "&") && !kl_ends_with(type, "const&") && !kl_ends_with(type, "&&"));
}

static kl_error *bind_argument(frame *f, size_t i, const kl_arg *arg) {
    const kl_host_function *function = f->function;
    const kl_param *param = &function->signature.params[i];
    if (i >= function->stream_index && kl_param_is_stream(param)) {
        if (arg->kind != KL_ARG_POINTER || kl_is_no_stream(arg->as.pointer))
            return refuse(function, i, arg, "is not a stream",
                          "pass a stream, its handle, or None for the current one");
        f->stream = i == function->stream_index ? (void *)arg->as.pointer : f->stream;
    }
    if (KL_UNLIKELY(arg->kind == KL_ARG_POINTER && !param->is_pointer) && arg->as.pointer &&
        is_reference(param)) {
        f->params[i] = (void *)arg->as.pointer;
        return NULL;
    }
    kl_extent extent = {0};
    kl_fault fault = (KL_UNLIKELY(function->packing) ? kl_bind_leaf : kl_bind)(
        &function->slots[i], arg, &f->values[i], &f->params[i], &extent);
    kl_error *refusal = fault ? kl_host_function_judge(f->function, i, arg, fault) : NULL;
    if (refusal)
        return refusal;
    if (KL_UNLIKELY(function->library->is_lent_to) && param->is_pointer)
        kl_loans_add(extent);
    if (!param->is_pointer)
        return settle_value(f, i, param);
    if (arg->kind == KL_ARG_TENSOR && param->element == KL_CLASS_VOID && param->type &&
        strstr(param->type, ")("))
        return refuse(function, i, arg, "must be a function",
                      "pass kl.pointer(address) of one, such as a ctypes callback's");
    bool is_null = arg->kind == KL_ARG_TENSOR ? !extent.size : !f->values[i].address;
    if (KL_UNLIKELY(is_null) && is_reference(param))
        return refuse(function, i, arg, "is a reference, and refers to nothing",
                      "pass an array of one element");
    if (KL_UNLIKELY(extent.size < kl_slot_row_size(&function->slots[i])) &&
        arg->kind == KL_ARG_TENSOR && is_reference(param))
        return refuse(function, i, arg, "is shorter than the array that it stands for",
                      "pass an array with at least as many elements as the parameter's type has");
    return arg->kind == KL_ARG_TENSOR ? note_place(f, i, arg, is_null ? 0 : f->values[i].address)
                                      : NULL;
}

static void report(void *context, const char *mangled_type, const char *what) {
    frame *f = context;
    char *symbol = kl_format("_ZTS%s", mangled_type + (*mangled_type == '*'));
    char *text = symbol ? kl_demangle(symbol) : NULL;
    const char *type =
        text && strstr(text, " for ") ? strstr(text, " for ") + strlen(" for ") : "an exception";
    f->thrown = kl_error_new(KL_ERROR_FUNCTION, "%s threw %s%s%s", f->function->title, type,
                             what ? ": " : "", what ? what : "");
    kl_free(text);
    kl_free(symbol);
}

/* A library that has not run may be built again, which holds its lock and changes the binding. */
static KL_RARE kl_error *prepare(kl_host_function *function, const kl_binding **out) {
    pthread_mutex_lock(&function->library->lock);
    *out = atomic_load(&function->binding);
    kl_error *err = kl_dso_prepare(function->library, (*out)->dso);
    pthread_mutex_unlock(&function->library->lock);
    return err;
}

static bool may_be_address(const void *result, const kl_param *type) {
    kl_reader words = kl_reader_over(
        result, type->element == KL_CLASS_FLOAT && !type->is_pointer ? 0 : type->size);
    bool may = false;
    while (kl_reader_left(&words) >= sizeof(void *)) {
        uint64_t word = kl_read_uint(&words, sizeof(void *));
        may |= type->is_pointer ? word != 0 : word >> 32 && !(word >> 56);
    }
    return may;
}

static kl_error *check_launches(frame *f, const kl_dso *dso, kl_failed_launch *own) {
    kl_failed_launch *failed = own;
    for (; !failed->code && dso; dso = dso->earlier)
        failed = dso->launches ? &dso->launches->stray : own;
    if (!KL_UNLIKELY(failed->code))
        return f->thrown;
    kl_error *err = kl_launches_take_failure(failed, failed == own, f->function->title);
    if (!f->thrown)
        return err;
    f->thrown = kl_error_append(f->thrown, "\nBefore that, %s", kl_error_message(err));
    kl_error_free(err);
    return f->thrown;
}

/* Refuses a call in another context than the one whose variables a late instantiation was bound to.
 * The library itself notices a launch on another GPU. */
static kl_error *check_context(const frame *f, const kl_dso *dso) {
    for (; dso; dso = dso->earlier) {
        kl_device *bound = dso->gpu, *current = NULL;
        if (KL_UNLIKELY(bound))
            kl_error_free(kl_cuda_device(KL_CURRENT_GPU, &current));
        if (current && current != bound && current->ordinal == bound->ordinal)
            return kl_error_new(KL_ERROR_DEVICE,
                                "cannot call %s: it was instantiated late, and shares the "
                                "library's variables in a CUDA context that has ended or is not "
                                "this one\n  fix: instantiate the template up front, with names=",
                                f->function->title);
    }
    return NULL;
}

/* A kernel's fault is the cause of the failed launches and the exception that follow it. */
static void note_fault(frame *f, kl_error *fault, kl_failed_launch *failed) {
    if (!fault)
        return;
    failed->code = 0;
    kl_error_free(f->thrown);
    f->thrown = kl_error_wrap(fault, "in %s", f->function->title);
}

static kl_error *go(frame *f, void *result) {
    kl_host_function *function = KL_UNLIKELY(f->function->whole) ? f->function->whole : f->function;
    const kl_binding *binding = atomic_load_explicit(&function->binding, memory_order_acquire);
    kl_error *err = atomic_load_explicit(&binding->dso->is_ready, memory_order_acquire)
                        ? NULL
                        : prepare(function, &binding);
    if (err || (err = check_context(f, binding->dso)))
        return err;
    const kl_dso *dso = binding->dso;
    const kl_export *entry = dso->entries[binding->index];
    kl_failed_launch failed = {0}, *outer = kl_launches_record_in(&failed);
    dso->exports->guard(entry->thunk, binding->address ? binding->address : entry->function,
                        f->params, result, report, f);
    kl_launches_record_in(outer);
    if (KL_UNLIKELY(function->library->is_cpu))
        note_fault(f, kl_dso_finish_cpu_call(dso), &failed);
    if (function->may_store_address || (!f->thrown && may_be_address(result, &function->result)))
        atomic_store_explicit(&function->library->has_given_address, true, memory_order_relaxed);
    return check_launches(f, binding->address ? function->library->dso : dso, &failed);
}

static void *other_stream(const frame *f, size_t index) {
    const kl_call_opts *opts = f->opts;
    bool has_own = f->function->stream_index < f->function->signature.count;
    void *stream = index < opts->other_stream_count ? opts->other_streams[index]
                   : has_own                        ? f->stream
                                                    : opts->stream;
    return kl_same_stream(stream, f->stream) ? f->stream : stream;
}

static kl_error *order_streams(const frame *f, kl_gpu *gpu, bool is_after) {
    CUresult result = 0;
    for (size_t i = 0; !result && i <= f->opts->other_stream_count; i++) {
        void *other = other_stream(f, i);
        if (KL_UNLIKELY(other != f->stream))
            result = kl_gpu_order(gpu, is_after ? f->stream : other, is_after ? other : f->stream);
    }
    if (result == KL_CUDA_ERROR_STREAM_CAPTURE_ISOLATION &&
        f->function->stream_index >= f->function->signature.count &&
        kl_gpu_is_capturing(gpu, f->opts->stream))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot call %s while a graph is captured: it has no stream parameter, "
                            "so it works in the default stream, which no graph can capture\n  fix: "
                            "add a last parameter, cudaStream_t stream, and launch with <<<grid, "
                            "block, 0, stream>>>. kernlink passes the current stream for it",
                            f->function->title);
    return result ? kl_gpu_check(gpu, result, "cannot order the streams of %s", f->function->title)
                  : NULL;
}

static kl_error *go_on_gpu(frame *f, void *result, kl_device **running) {
    const kl_placement anywhere = {.ordinal = KL_CURRENT_GPU};
    kl_device *device = NULL;
    CUcontext previous;
    kl_error *err = kl_placement_context(&anywhere, f->ordinal, f->owner, &device);
    kl_gpu *gpu = (kl_gpu *)device;
    if (err || (err = kl_gpu_enter(gpu, &previous)))
        return kl_error_wrap(err, "cannot call %s", f->function->title);
    if (!(err = order_streams(f, gpu, false))) {
        *running = device;
        err = go(f, result);
        kl_error *after = order_streams(f, gpu, true);
        kl_error_free(err ? after : NULL);
        err = err ? err : after;
    }
    kl_gpu_leave(gpu, previous);
    return err;
}

kl_error *kl_host_function_run(kl_host_function *function, const kl_call_opts *opts,
                               const kl_arg *args, size_t count, void *result,
                               kl_device **running) {
    *running = NULL;
    size_t total = function->signature.count;
    kl_error *err = kl_graph_recording()
                        ? kl_graph_refuse(function->title, "it is a host function",
                                          "launch the library's kernels themselves")
                        : kl_host_function_check_count(function, count);
    if (err)
        return err;
    frame f = {function, opts, .ordinal = KL_CURRENT_GPU};
    if (!(f.values = KL_SCRATCH(total, sizeof *f.values + sizeof *f.params)))
        return kl_error_no_memory();
    f.params = (void *)(f.values + total);
    bool is_cpu = function->library->is_cpu; /* a GPU's streams mean nothing to it */
    const kl_arg current = kl_arg_pointer(is_cpu ? NULL : opts->stream);
    kl_loans loans;
    bool lends = function->library->is_lent_to;
    if (KL_UNLIKELY(lends))
        kl_loans_begin(&loans);
    for (size_t i = 0; !err && i < total; i++)
        err = bind_argument(&f, i, i < count ? &args[i] : &current);
    if (KL_UNLIKELY(function->packing) && !err &&
        !(f.params = kl_pack(&f.copies, function->packing, args, f.params)))
        err = kl_error_no_memory();
    bool orders =
        opts->other_stream_count || other_stream(&f, opts->other_stream_count) != f.stream;
    if (!err)
        err = (f.has_gpu || orders) && !is_cpu ? go_on_gpu(&f, result, running) : go(&f, result);
    if (KL_UNLIKELY(lends))
        kl_loans_end();
    kl_arena_free(&f.copies);
    kl_scratch_free(total, f.values);
    return err;
}

static kl_error *call_tree(kl_host_function *function, const kl_call_opts *opts, const kl_arg *args,
                           size_t count, void *result) {
    kl_tree tree;
    kl_device *running;
    kl_error *err = kl_tree_read("call", function->title, args, count, &tree);
    if (!err)
        err = kl_host_function_check_count(function, count);
    if (count < function->signature.count)
        kl_buf_putc(&tree.form, KL_FORM_LEAF);
    if (!err)
        err = tree.form.failed ? kl_error_no_memory()
                               : kl_host_function_flatten(function, &tree.form, &function);
    if (!err)
        err = kl_host_function_run(function, opts, tree.leaves, tree.count, result, &running);
    kl_tree_free(&tree);
    return err;
}

kl_error *kl_host_function_call(kl_host_function *function, const kl_call_opts *given,
                                const kl_arg *args, size_t count, size_t result_size,
                                void *result) {
    if (!function || (count && !args))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "kl_host_function_call needs a function and its arguments");
    kl_call_opts opts;
    kl_error *err = kl_opts_copy(given, "kl_call_opts", sizeof opts, &opts);
    if (err)
        return err;
    opts.other_stream_count = opts.other_streams ? opts.other_stream_count : 0;
    size_t size = function->result.size;
    if (kl_is_no_stream(opts.stream))
        return kl_error_new(KL_ERROR_ARGUMENT, "cannot call %s: %p is not a stream",
                            function->title, opts.stream);
    if (result && result_size != size && !function->unusable)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot call %s: it returns %zu bytes, and result_size is %zu",
                            function->title, size, result_size);
    void *spare = result || !size ? NULL : kl_malloc(size);
    kl_device *running;
    if (!result && !(result = spare) && size)
        return kl_error_no_memory();
    bool is_plain =
        kl_args_are_plain(args, count) &&
        !(function->takes_trees && kl_slots_have_view(function->slots, function->signature.count));
    err = is_plain ? kl_host_function_run(function, &opts, args, count, result, &running)
                   : call_tree(function, &opts, args, count, result);
    kl_free(spare);
    return err;
}

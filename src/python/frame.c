#include "python/frame.h"

#include "device/memory.h"
#include "launch/graph.h"
#include "python/own_array.h"
#include "python/stream.h"
#include "python/tensor_map.h"
#include "python/torch.h"
#include "tensor/tensor.h"

/* Returns whether the frame's work is in this stream, or is ordered before and after it. */
static bool has_stream(const kl_py_frame *frame, const void *stream) {
    bool is_found = kl_same_stream(stream, frame->stream);
    for (size_t i = 0; !is_found && i < frame->other_stream_count; i++)
        is_found = kl_same_stream(stream, frame->other_streams[i]);
    return is_found;
}

/* Returns whether an array's own stream is ordered before and after the work in one of the call's
 * streams. */
static bool is_ordered_with(const kl_py_frame *frame, const void *own, const void *stream) {
    return stream == frame->stream ? has_stream(frame, own) : kl_same_stream(own, stream);
}

void kl_py_frame_add_stream(kl_py_frame *frame, void *stream) {
    if (!has_stream(frame, stream))
        frame->other_streams[frame->other_stream_count++] = stream;
}

/* The arrays' stream is not made to wait in return, since work in two given streams could then
 * never overlap. What is no stream is left for the library to refuse. */
int kl_py_frame_follow(const kl_py_frame *frame, void *stream) {
    if (kl_is_no_stream(stream) || kl_graph_recording())
        return 0;
    kl_error *err = NULL;
    const void *followed = stream;
    for (size_t i = 0; !err && i < frame->count; i++) {
        const kl_py_argument *a = &frame->converted[i];
        bool has_own = a->library || a->has_stream;
        void *own = has_own ? a->stream : frame->stream; /* an export was told the frame's */
        if (a->arg->kind != KL_ARG_TENSOR || !(has_own || a->deferred) || own == followed ||
            is_ordered_with(frame, own, stream))
            continue;
        kl_device *device = NULL;
        const kl_tensor *tensor = a->arg->as.tensor;
        kl_layout layout;
        uintptr_t address = kl_tensor_layout(tensor, &layout) && layout.count ? layout.first : 0;
        if (!(err = kl_cuda_device_of(tensor, address, &device)))
            KL_WITHOUT_GIL(err = kl_cuda_follow(device, own, stream));
        followed = own;
    }
    return kl_py_check(err);
}

/* Work that nothing ties to a library's stream joins a capture that this thread is in. In the
 * default stream it would run at once, and be missing from the graph. Work on host arrays alone is
 * meant to run at once. */
static bool joins_capture(const kl_py_frame *frame, void **stream) {
    bool any_on_gpu = false, any_other = frame->takes_no_stream;
    for (size_t i = 0; i < frame->count; i++) {
        const kl_py_argument *a = &frame->converted[i];
        if (a->library)
            return false;
        bool is_array = a->arg->kind == KL_ARG_TENSOR;
        any_on_gpu |= is_array && a->arg->as.tensor->device.type == KL_MEMORY_CUDA;
        any_other |= is_array || a->deferred;
    }
    return (any_on_gpu || !any_other) && !kl_graph_recording() && kl_py_find_capture(stream);
}

/* A stream that was given takes the place of its own library's current one. If it does not say
 * whose it is, that is the first array's library. Without one, the first stream found is used. */
static int settle_streams(kl_py_frame *frame) {
    bool is_chosen = frame->is_stream_given || joins_capture(frame, &frame->stream);
    const void *replaced = frame->given_library;
    const kl_py_argument *asked = NULL;
    for (size_t i = 0; i < frame->count; i++) {
        kl_py_argument *a = &frame->converted[i];
        if (!a->library && (!a->has_stream || (a->yields_stream && frame->is_stream_given)))
            continue;
        if (a->library && asked && asked->library == a->library) {
            a->stream = asked->stream;
            continue;
        }
        if (a->library) {
            if (!kl_py_current_stream(a->library, a->api, a->arg->as.tensor->device.id, &a->stream))
                return -1;
            asked = a;
            if (frame->is_stream_given && !replaced)
                replaced = a->library;
            if (a->library == replaced)
                continue;
        }
        if (is_chosen)
            kl_py_frame_add_stream(frame, a->stream);
        else
            frame->stream = a->stream;
        is_chosen = true;
    }
    return 0;
}

static int refuse_textures(kl_py_frame *frame) {
    for (size_t i = 0; i < frame->count; i++)
        if (frame->converted[i].capsule && frame->args[i].kind != KL_ARG_TENSOR &&
            frame->args[i].kind != KL_ARG_FOREIGN &&
            kl_py_make_foreign(&frame->converted[i], NULL,
                               PyUnicode_FromString("a texture or surface of CuPy's"),
                               "pass it only to a launch on a GPU"))
            return -1;
    return 0;
}

int kl_py_frame_convert(kl_py_frame *frame, const kl_slot *slots, bool needs_shape, bool on_gpu) {
    frame->other_streams = (void *)(frame->args + frame->count);
    frame->converted = (void *)(frame->other_streams + frame->count);
    frame->stream = frame->given_stream;
    frame->other_stream_count = 0;
    frame->must_wait = false;
    bool any_deferred = false;
    int status = 0;
    size_t done = 0;
    for (; status == 0 && done < frame->count; done++) {
        status = kl_py_convert(frame->objects[done], slots ? &slots[done] : &kl_py_any_array,
                               needs_shape, &frame->args[done], &frame->converted[done]);
        any_deferred |= frame->converted[done].deferred != NULL;
    }
    frame->converted_count = done;
    if (status == 0)
        status = on_gpu ? settle_streams(frame) : refuse_textures(frame);
    for (size_t i = 0; status == 0 && any_deferred && i < frame->count; i++) {
        kl_py_argument *a = &frame->converted[i];
        if (a->deferred && (status = kl_py_convert_deferred(a, frame->stream)) == 0 &&
            a->has_stream)
            kl_py_frame_add_stream(frame, a->stream);
    }
    if (status == 0 && on_gpu && frame->is_stream_given)
        status = kl_py_frame_follow(frame, frame->stream);
    return status;
}

/* DLPack has no way to tell a producer that its array is still being written. */
void kl_py_frame_note_written(kl_py_frame *frame, size_t index) {
    frame->must_wait |= frame->converted[index].deferred != NULL;
}

void kl_py_frame_note_results(kl_py_frame *frame, const kl_signature *signature,
                              const kl_slot *slots) {
    for (size_t i = 0; i < frame->count; i++)
        if (frame->converted[i].deferred && kl_takes_result(&signature->params[i], &slots[i]))
            kl_py_frame_note_written(frame, i);
}

PyObject *kl_py_frame_array(const kl_py_frame *frame, size_t index) {
    PyObject *object = frame->objects[index];
    if (Py_IS_TYPE(object, &kl_py_strided_type))
        object = ((kl_py_marker *)object)->value;
    return Py_IS_TYPE(object, &kl_py_tensor_map_type) ? kl_py_tensor_map_array(object) : object;
}

PyObject *kl_py_frame_tensor(const kl_py_frame *frame, size_t index) {
    if (frame->args[index].kind != KL_ARG_TENSOR)
        return NULL;
    PyObject *array = kl_py_frame_array(frame, index);
    return kl_py_is_torch_tensor(array) ? array : NULL;
}

int kl_py_frame_refuse_watched(kl_py_frame *frame) {
    for (size_t i = 0; i < frame->count; i++) {
        PyObject *tensor = kl_py_frame_tensor(frame, i);
        const kl_foreign *why = NULL;
        if (tensor && kl_py_torch_find_watcher(tensor, &why))
            return -1;
        if (why && kl_py_make_foreign(&frame->converted[i], why->problem,
                                      PyUnicode_FromString(why->received), why->fix))
            return -1;
    }
    return 0;
}

int kl_py_frame_bump_version(const kl_py_frame *frame, size_t index) {
    PyObject *tensor = kl_py_frame_tensor(frame, index);
    return tensor ? kl_py_torch_note_write(tensor) : 0;
}

int kl_py_frame_bump_versions(const kl_py_frame *frame, const kl_slot *slots) {
    for (size_t i = 0; i < frame->count; i++)
        if (kl_py_may_write(&slots[i]) && kl_py_frame_bump_version(frame, i))
            return -1;
    return 0;
}

/* Only torch, CuPy and kernlink are known to reuse a GPU's memory in the order of a stream. */
bool kl_py_frame_must_keep(const kl_py_frame *frame, size_t index, void *stream) {
    const kl_py_argument *a = &frame->converted[index];
    if (a->arg->kind != KL_ARG_TENSOR)
        return a->capsule != NULL;
    bool is_freed_in_order = a->library == kl_py_torch || a->library == kl_py_cupy ||
                             (a->has_stream && PyObject_TypeCheck(kl_py_frame_array(frame, index),
                                                                  &kl_py_own_array_type));
    return !is_freed_in_order || !is_ordered_with(frame, a->stream, stream);
}

int kl_py_frame_hold_in(const kl_py_frame *frame, kl_device *device, void *stream) {
    if (!device)
        return 0;
    if (frame->must_wait && !kl_cuda_is_capturing(device, stream)) {
        kl_error *err;
        KL_WITHOUT_GIL(err = kl_stream_wait(device, stream));
        return kl_py_check(err);
    }
    PyObject *kept = NULL;
    int status = 0;
    for (size_t i = 0; status == 0 && i < frame->count; i++) {
        if (!kl_py_frame_must_keep(frame, i, stream))
            continue;
        PyObject *capsule = frame->converted[i].capsule;
        kept = kept ? kept : PyList_New(0);
        if (!kept || PyList_Append(kept, frame->objects[i]) ||
            (capsule && PyList_Append(kept, capsule)))
            status = -1;
    }
    if (status == 0 && kept)
        status = kl_py_hold(device, stream, kept);
    Py_XDECREF(kept);
    return status;
}

void kl_py_frame_release(kl_py_frame *frame) {
    while (frame->converted_count)
        kl_py_release(&frame->converted[--frame->converted_count]);
}

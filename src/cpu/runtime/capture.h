/* Stream capture, and what it allows a call to do. Any thread may call these. */
#ifndef KL_CPU_RUNTIME_CAPTURE_H
#define KL_CPU_RUNTIME_CAPTURE_H

#include "cpu/runtime/runtime.h"

/* As kl_runtime_enter, and fails if the stream does not exist or a capture forbids its use. */
cudaError_t kl_runtime_enter_stream(cudaStream_t stream);
/* The null stream is the legacy one, unless the code was built with per-thread default streams. */
bool kl_stream_is_legacy(cudaStream_t stream);

/* Sends the work of a stream into a graph, which the caller still owns. */
cudaError_t kl_capture_begin(cudaStream_t stream, enum cudaStreamCaptureMode mode,
                             cudaGraph_t graph);
/* Gives that graph whenever the capture has ended, even with an error, and else leaves it. */
cudaError_t kl_capture_end(cudaStream_t stream, cudaGraph_t *graph);

/* Returns whether the stream is being captured. */
bool kl_capture_is_active(cudaStream_t stream);
/* Gives the graph that the stream's next work belongs in, or NULL if it is not being captured. */
cudaError_t kl_capture_next_work(cudaStream_t stream, cudaGraph_t *graph);

/* What an event remembers of being recorded in a capture. */
typedef struct kl_capture_mark {
    uint64_t capture; /* 0 if it was recorded outside one */
    size_t member, work;
} kl_capture_mark;

kl_capture_mark kl_capture_mark_of(cudaStream_t stream);
/* Makes a stream wait for a mark, which joins the stream to the mark's capture. */
cudaError_t kl_capture_wait(cudaStream_t stream, kl_capture_mark mark);

/* Each of these fails if a capture forbids the call, and then invalidates that capture. */
cudaError_t kl_capture_check_wait(cudaStream_t stream);
cudaError_t kl_capture_check_event(kl_capture_mark mark);
cudaError_t kl_capture_check_device_wait(void);
/* This one is for an allocation or a wait, which only a relaxed capture allows beside it. */
cudaError_t kl_capture_check_unsafe(void);

/* Invalidates the capture that a stream is in, if there is one. */
void kl_capture_invalidate(cudaStream_t stream);

/* Forgets every capture. */
void kl_capture_reset(void);

#endif

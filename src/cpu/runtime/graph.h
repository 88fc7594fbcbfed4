/* Work that a stream either does at once or records in a graph. */
#ifndef KL_CPU_RUNTIME_GRAPH_H
#define KL_CPU_RUNTIME_GRAPH_H

#include "cpu/runtime/runtime.h"

typedef struct kl_work {
    cudaError_t (*run)(const void *data); /* NULL for an empty node */
    const void *data;                     /* a graph keeps a copy of its bytes */
    size_t size;
} kl_work;

/* graph.c */

/* Runs work that has been checked, or records it if the stream is being captured. */
cudaError_t kl_work_submit(cudaStream_t stream, kl_work work);
/* Returns whether work for this stream would be recorded. */
bool kl_work_is_recorded(cudaStream_t stream);

/* capture.c */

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
cudaError_t kl_capture_check_use(cudaStream_t stream);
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

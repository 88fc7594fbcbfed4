/* Decides whether work runs now, or goes into a graph. */
#include "cpu/runtime/work.h"

#include "cpu/runtime/heap.h"

#include <string.h>

static _Thread_local node_list *recording;

node_list *kl_work_redirect(node_list *list) {
    node_list *earlier = recording;
    recording = list;
    return earlier;
}

cudaError_t kl_work_append(node_list *list, stream_work work, const graph_node *original,
                           bool is_nested) {
    graph_node *node = kl_heap_alloc(KL_HEAP_NODE, sizeof *node + work.size, 0);
    KL_REQUIRE(node, cudaErrorMemoryAllocation);
    if (work.size)
        work.data = memcpy(node + 1, work.data, work.size);
    *node = (graph_node){NULL, list, original, is_nested, work};
    kl_runtime_lock(); /* several threads may add to one capture */
    *(list->last ? &list->last->next : &list->first) = node;
    list->last = node;
    kl_runtime_unlock();
    return cudaSuccess;
}

bool kl_work_is_recorded(cudaStream_t stream) {
    return recording || kl_capture_is_active(stream);
}

cudaError_t kl_work_submit(cudaStream_t stream, stream_work work) {
    cudaGraph_t graph = recording;
    if (!graph)
        KL_TRY(kl_capture_next_work(stream, &graph));
    KL_TRY(graph ? kl_work_append(graph, work, NULL, false) : work.run(work.data));
    return cudaSuccess;
}

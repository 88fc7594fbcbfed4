/* Graphs. A node can depend only on nodes that were added before it, so a graph is a list, and a
 * launch runs its nodes in that order. A call that adds a node makes the stream call of the same
 * meaning, with the thread's work sent to the graph. */
#include "cpu/runtime/heap.h"
#include "cpu/runtime/work.h"

struct CUgraphExec_st {
    node_list nodes;
};

static cudaError_t append_all(node_list *list, const node_list *from, bool is_nested) {
    for (const graph_node *node = from->first; node; node = node->next)
        KL_TRY(kl_work_append(list, node->work, node, is_nested || node->is_nested));
    return cudaSuccess;
}

static void free_nodes(graph_node *node) {
    while (node) {
        graph_node *next = node->next;
        kl_heap_free(KL_HEAP_NODE, node);
        node = next;
    }
}

/* Graphs */

static cudaError_t check_handle(kl_heap_kind kind, const void *handle) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(kl_heap_has(kind, handle), cudaErrorInvalidValue);
    return cudaSuccess;
}

static cudaError_t destroy(kl_heap_kind kind, node_list *list) {
    KL_TRY(check_handle(kind, list));
    free_nodes(list->first);
    kl_heap_free(kind, list);
    return cudaSuccess;
}

/* Makes a graph or an executable graph that has copies of these nodes. */
static cudaError_t create(kl_heap_kind kind, const node_list *from, node_list **out) {
    node_list *list = kl_heap_alloc(kind, sizeof *list, 0);
    KL_REQUIRE(list, cudaErrorMemoryAllocation);
    cudaError_t status = append_all(list, from, false);
    if (status)
        destroy(kind, list);
    else
        *out = list;
    return status;
}

cudaError_t cudaGraphCreate(cudaGraph_t *graph, unsigned flags) {
    KL_TRY(kl_runtime_enter());
    KL_REQUIRE(graph && !flags, cudaErrorInvalidValue);
    return create(KL_HEAP_GRAPH, &(node_list){0}, graph);
}

cudaError_t cudaGraphClone(cudaGraph_t *clone, cudaGraph_t graph) {
    KL_TRY(check_handle(KL_HEAP_GRAPH, graph));
    KL_REQUIRE(clone, cudaErrorInvalidValue);
    return create(KL_HEAP_GRAPH, graph, clone);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return destroy(KL_HEAP_GRAPH, graph);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
    KL_TRY(check_handle(KL_HEAP_GRAPH, graph));
    KL_REQUIRE(count, cudaErrorInvalidValue);
    size_t found = 0, room = nodes ? *count : 0;
    for (size_t i = 0; i < room; i++)
        nodes[i] = NULL;
    for (graph_node *node = graph->first; node; node = node->next) {
        if (!node->is_nested && found < room)
            nodes[found] = node;
        found += !node->is_nested;
    }
    *count = nodes && room < found ? room : found;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    cudaGraph_t graph;
    KL_TRY(cudaGraphCreate(&graph, 0));
    cudaError_t status = kl_capture_begin(stream, mode, graph);
    if (status)
        cudaGraphDestroy(graph);
    return status;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    cudaGraph_t captured = NULL;
    cudaError_t status = kl_capture_end(stream, &captured);
    if (graph)
        *graph = status ? NULL : captured;
    if (captured && (status || !graph))
        cudaGraphDestroy(captured);
    return status;
}

/* Nodes */

static cudaError_t begin_node(__KL_NEW_NODE) {
    KL_TRY(check_handle(KL_HEAP_GRAPH, graph));
    KL_REQUIRE(node && (after || !count), cudaErrorInvalidValue);
    for (size_t i = 0; i < count; i++)
        KL_REQUIRE(kl_heap_has(KL_HEAP_NODE, after[i]) && after[i]->owner == graph,
                   cudaErrorInvalidValue);
    kl_work_redirect(graph);
    return cudaSuccess;
}

/* status is that of the call which was to add the node. */
static cudaError_t end_node(cudaGraphNode_t *node, cudaError_t status) {
    const node_list *list = kl_work_redirect(NULL);
    KL_TRY(status);
    KL_REQUIRE(list->last, cudaErrorInvalidValue);
    *node = list->last;
    return cudaSuccess;
}

static cudaError_t submit_kernel(const struct cudaKernelNodeParams *p) {
    KL_REQUIRE(p && !p->extra, cudaErrorInvalidValue);
    return cudaLaunchKernel(p->func, p->gridDim, p->blockDim, p->kernelParams, p->sharedMemBytes,
                            cudaStreamPerThread);
}

static bool is_empty_copy(const struct cudaMemcpy3DParms *copy) {
    return !copy->extent.width || !copy->extent.height || !copy->extent.depth;
}

cudaError_t cudaGraphAddEmptyNode(__KL_NEW_NODE) {
    KL_TRY(begin_node(node, graph, after, count));
    return end_node(node, kl_work_append(graph, (stream_work){0}, NULL, false));
}

cudaError_t cudaGraphAddKernelNode(__KL_NEW_NODE, const struct cudaKernelNodeParams *launch) {
    KL_TRY(begin_node(node, graph, after, count));
    return end_node(node, submit_kernel(launch));
}

cudaError_t cudaGraphAddMemcpyNode(__KL_NEW_NODE, const struct cudaMemcpy3DParms *copy) {
    KL_REQUIRE(copy && !is_empty_copy(copy), cudaErrorInvalidValue);
    KL_TRY(begin_node(node, graph, after, count));
    return end_node(node, cudaMemcpy3DAsync(copy, cudaStreamPerThread));
}

cudaError_t cudaGraphAddMemcpyNode1D(__KL_NEW_NODE, void *to, const void *from, size_t size,
                                     enum cudaMemcpyKind kind) {
    KL_REQUIRE(size, cudaErrorInvalidValue);
    KL_TRY(begin_node(node, graph, after, count));
    return end_node(node, cudaMemcpyAsync(to, from, size, kind, cudaStreamPerThread));
}

cudaError_t cudaGraphAddMemsetNode(__KL_NEW_NODE, const struct cudaMemsetParams *set) {
    KL_REQUIRE(set && set->width && set->width <= PTRDIFF_MAX / 4 && set->height,
               cudaErrorInvalidValue);
    unsigned size = set->elementSize;
    KL_REQUIRE(size == 1 || size == 2 || size == 4, cudaErrorInvalidValue);
    struct cudaPitchedPtr to = {set->dst, set->pitch, 0, set->height};
    struct cudaExtent box = {set->width * size, set->height, 1};
    KL_TRY(begin_node(node, graph, after, count));
    return end_node(node, kl_runtime_set(to, set->value, size, box, cudaStreamPerThread));
}

cudaError_t cudaGraphAddHostNode(__KL_NEW_NODE, const struct cudaHostNodeParams *call) {
    KL_REQUIRE(call, cudaErrorInvalidValue);
    KL_TRY(begin_node(node, graph, after, count));
    return end_node(node, cudaLaunchHostFunc(cudaStreamPerThread, call->fn, call->userData));
}

/* The child becomes an empty node, followed by copies of its own nodes. */
cudaError_t cudaGraphAddChildGraphNode(__KL_NEW_NODE, cudaGraph_t child) {
    KL_TRY(check_handle(KL_HEAP_GRAPH, child));
    KL_REQUIRE(child != graph, cudaErrorInvalidValue);
    KL_TRY(cudaGraphAddEmptyNode(node, graph, after, count));
    return append_all(graph, child, true);
}

/* Executable graphs */

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *exec, cudaGraph_t graph,
                                          unsigned long long flags) {
    KL_TRY(check_handle(KL_HEAP_GRAPH, graph));
    unsigned long long known =
        cudaGraphInstantiateFlagAutoFreeOnLaunch | cudaGraphInstantiateFlagUseNodePriority;
    KL_REQUIRE(exec && !(flags & ~known), cudaErrorInvalidValue);
    node_list *list;
    KL_TRY(create(KL_HEAP_EXECUTABLE_GRAPH, graph, &list));
    *exec = (cudaGraphExec_t)list;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *exec, cudaGraph_t graph,
                                 unsigned long long flags) {
    return cudaGraphInstantiateWithFlags(exec, graph, flags);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec) {
    return destroy(KL_HEAP_EXECUTABLE_GRAPH, (node_list *)exec);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t exec, cudaStream_t stream) {
    KL_TRY(check_handle(KL_HEAP_EXECUTABLE_GRAPH, exec));
    KL_TRY(kl_runtime_enter_stream(stream));
    KL_TRY(kl_capture_check_wait(stream));
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t stream) {
    KL_TRY(cudaGraphUpload(exec, stream));
    for (const graph_node *node = exec->nodes.first; node; node = node->next)
        if (node->work.run && node->work.run(node->work.data) == cudaErrorMemoryAllocation)
            return kl_runtime_fail(cudaErrorMemoryAllocation);
    return cudaSuccess;
}

/* Gives the node at *link the work of a new one, which takes its place. */
static void replace(node_list *list, graph_node **link, graph_node *fresh) {
    graph_node *old = *link;
    *fresh = (graph_node){old->next, list, old->original, old->is_nested, fresh->work};
    *link = fresh;
    if (list->last == old)
        list->last = fresh;
    kl_heap_free(KL_HEAP_NODE, old);
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                             const struct cudaKernelNodeParams *launch) {
    KL_TRY(check_handle(KL_HEAP_EXECUTABLE_GRAPH, exec));
    graph_node **link = &exec->nodes.first, *fresh;
    while (*link && (*link)->original != node)
        link = &(*link)->next;
    KL_REQUIRE(*link, cudaErrorInvalidValue);
    node_list scratch = {0};
    kl_work_redirect(&scratch);
    KL_TRY(end_node(&fresh, submit_kernel(launch)));
    if (fresh->work.run != (*link)->work.run) {
        free_nodes(fresh);
        return kl_runtime_fail(cudaErrorInvalidValue);
    }
    replace(&exec->nodes, link, fresh);
    return cudaSuccess;
}

static enum cudaGraphExecUpdateResult compare(const graph_node *a, const graph_node *b) {
    bool has_same_types = true;
    for (; a && b; a = a->next, b = b->next)
        has_same_types &= a->work.run == b->work.run;
    if (a || b)
        return cudaGraphExecUpdateErrorTopologyChanged;
    return has_same_types ? cudaGraphExecUpdateSuccess : cudaGraphExecUpdateErrorNodeTypeChanged;
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t exec, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo *info) {
    KL_TRY(check_handle(KL_HEAP_EXECUTABLE_GRAPH, exec));
    KL_TRY(check_handle(KL_HEAP_GRAPH, graph));
    KL_REQUIRE(info, cudaErrorInvalidValue);
    *info = (cudaGraphExecUpdateResultInfo){.result = compare(exec->nodes.first, graph->first)};
    KL_REQUIRE(info->result == cudaGraphExecUpdateSuccess, cudaErrorGraphExecUpdateFailure);
    graph_node **link = &exec->nodes.first;
    for (const graph_node *node = graph->first; node && *link; node = node->next) {
        node_list scratch = {0};
        KL_TRY(kl_work_append(&scratch, node->work, NULL, false));
        replace(&exec->nodes, link, scratch.first);
        link = &(*link)->next;
    }
    return cudaSuccess;
}

/* Work that a stream either does at once or records as a node of a graph. */
#ifndef KL_CPU_RUNTIME_WORK_H
#define KL_CPU_RUNTIME_WORK_H

#include "cpu/runtime/capture.h"

typedef struct stream_work {
    cudaError_t (*run)(const void *data); /* NULL for an empty node */
    const void *data;                     /* a graph keeps a copy of its bytes */
    size_t size;
} stream_work;

typedef struct CUgraphNode_st graph_node;
typedef struct CUgraph_st node_list;

struct CUgraphNode_st {
    graph_node *next;
    const node_list *owner;
    const graph_node *original; /* what it is a copy of; only the address is used */
    bool is_nested;             /* it came from a child graph, and is not listed */
    stream_work work;           /* whose data follows the node */
};

struct CUgraph_st {
    graph_node *first, *last;
};

/* Runs work that has been checked, or records it if the stream is being captured. */
cudaError_t kl_work_submit(cudaStream_t stream, stream_work work);
/* Returns whether work for this stream would be recorded. */
bool kl_work_is_recorded(cudaStream_t stream);

/* Sends all of this thread's work to a list, or with NULL to its streams again. Returns the list
 * that it went to until now. */
node_list *kl_work_redirect(node_list *list);
/* Adds a node that has a copy of the work. */
cudaError_t kl_work_append(node_list *list, stream_work work, const graph_node *original,
                           bool is_nested);

#endif

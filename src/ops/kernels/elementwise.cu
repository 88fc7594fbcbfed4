// Runs a body on every element of a shape. elementwise.c plans the walk and writes the kernel that
// calls this.
//
// The walk is over chunks. A shape of one dimension may also have edges: the elements before the
// first aligned chunk and after the last, which the first block takes one to a thread.

namespace kernlink {

template <int Dims, int Count> struct elementwise_plan {
    long long chunk_count, head, edge_count;
    long long new_outputs;  // a bit for each parameter
    long long steps[Count]; // from one element of a chunk to the next
    walk<Dims, Count> chunks;
};

// What a body sees besides its parameters: the count of elements, spelled as in CuPy. It is a
// member, so a parameter or a local variable of the same name hides it.
struct body_scope {
    struct indexer {
        long long count;

        __device__ __forceinline__ long long size() const {
            return count;
        }
    } _ind;
};

template <class Index, int Threads, int V, int U, class Body, int Dims, int Count,
          class... Operands>
__device__ __forceinline__ void elementwise(const elementwise_plan<Dims, Count> &plan, Body body,
                                            Operands... operands) {
    body._ind.count = plan.chunk_count * V + plan.edge_count;
    Index first = Index(blockIdx.x) * (Threads * U) + Index(threadIdx.x);
    Index count = Index(plan.chunk_count);
    if (first < count) {
        // Past the end a thread loads the last chunk again, so that no load waits on a branch.
        Index offsets[U][Count];
#pragma unroll
        for (int u = 0; u < U; u++) {
#pragma unroll
            for (int k = 0; k < Count; k++)
                offsets[u][k] = Dims == 1 ? Index(plan.head * plan.steps[k]) : 0;
#ifdef __KERNLINK_CPU__ // its own chunk, since check=True sees a race in reading another's output
            plan.chunks.advance(first + (first + u * Threads < count ? u * Threads : 0),
                                offsets[u]);
#else
            plan.chunks.advance(u ? least(first + u * Threads, count - 1) : first, offsets[u]);
#endif
            (operands.load(u, offsets[u], plan.steps), ...);
        }
#pragma unroll
        for (int u = 0; u < U; u++) {
            if (u == 0 || first + u * Threads < count) {
#pragma unroll
                for (int v = 0; v < V; v++)
                    body(operands.at(u, v)...);
                (operands.store(offsets[u], plan.steps), ...);
            }
        }
    }
    if constexpr (Dims == 1 && V > 1) {
        if (first < plan.edge_count) {
            Index element = first < plan.head ? first : first + count * V, offsets[Count];
#pragma unroll
            for (int k = 0; k < Count; k++)
                offsets[k] = element * Index(plan.steps[k]);
            (operands.load_one(offsets), ...);
            body(operands.at(0, 0)...);
            (operands.store_one(offsets), ...);
        }
    }
}

} // namespace kernlink

// CUB's classes. Each result fills the next row of `out`, which has a column for each thread.
#include <cub/cub.cuh>

// The map x -> scale * x + shift. Composing maps is associative and exact, but not commutative.
struct Map {
    unsigned scale, shift;
};

struct Then {
    __device__ Map operator()(Map a, Map b) const {
        return {a.scale * b.scale, a.shift * b.scale + b.shift};
    }
};

template <class Value, class Operator> struct Running {
    Value total;
    __device__ Value operator()(Value tile) {
        Value before = total;
        total = Operator()(total, tile);
        return before;
    }
};

template <class Value> struct Rows {
    Value *next;

    __device__ static int rank() {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
    __device__ void add(Value value) {
        next[rank()] = value;
        next += blockDim.x * blockDim.y * blockDim.z;
        __syncthreads();
    }
    __device__ void add(Value (&values)[3]) {
        add(values[0]);
        add(values[2]);
    }
};

// in[0] is the initial value, and three items for each thread follow.
template <class Value, class Operator, int Algorithm, int X, int Y = 1, int Z = 1>
__device__ void block_scans(const Value *in, Value *out) {
    typedef cub::BlockScan<Value, X, cub::BlockScanAlgorithm(Algorithm), Y, Z> Scan;
    __shared__ typename Scan::TempStorage storage;
    Rows<Value> rows = {out};
    const Value *own = in + 1 + 3 * rows.rank();
    Value items[3] = {own[0], own[1], own[2]}, results[3], result, total;
    Running<Value, Operator> running = {in[0]};
    Operator op;
    Scan(storage).InclusiveScan(*own, result, op, total);
    rows.add(result), rows.add(total);
    Scan(storage).ExclusiveScan(*own, result, in[0], op, total);
    rows.add(result), rows.add(total);
    Scan(storage).InclusiveScan(*own, result, op, running);
    rows.add(result);
    Scan(storage).ExclusiveScan(*own, result, op, running);
    rows.add(result);
    Scan(storage).InclusiveScan(items, results, op);
    rows.add(results);
    Scan(storage).ExclusiveScan(items, results, in[0], op);
    rows.add(results);
    Scan(storage).ExclusiveScan(items, items, op, running);
    rows.add(items);
}

template <class Value, class Operator, int Algorithm, int X, int Y = 1, int Z = 1>
__device__ void block_reductions(const Value *in, Value *out) {
    typedef cub::BlockReduce<Value, X, cub::BlockReduceAlgorithm(Algorithm), Y, Z> Reduce;
    __shared__ typename Reduce::TempStorage storage;
    Rows<Value> rows = {out};
    const Value *own = in + 1 + 3 * rows.rank();
    Value items[3] = {own[0], own[1], own[2]};
    rows.add(Reduce(storage).Reduce(*own, Operator()));
    rows.add(Reduce(storage).Reduce(*own, Operator(), X * Y * Z - 5));
    rows.add(Reduce().Reduce(items, Operator()));
}

template <int Lanes> __device__ void warp_operations(const Map *in, Map *out) {
    __shared__ typename cub::WarpReduce<Map, Lanes>::TempStorage reduce_storage[8];
    __shared__ typename cub::WarpScan<Map, Lanes>::TempStorage scan_storage[8];
    cub::WarpReduce<Map, Lanes> reduce(reduce_storage[threadIdx.x / Lanes]);
    cub::WarpScan<Map, Lanes> scan(scan_storage[threadIdx.x / Lanes]);
    Rows<Map> rows = {out};
    Map own = in[1 + 3 * threadIdx.x], inclusive, exclusive, total;
    rows.add(reduce.Reduce(own, Then()));
    rows.add(reduce.Reduce(own, Then(), 5));
    rows.add(reduce.HeadSegmentedReduce(own, threadIdx.x % Lanes == 3, Then()));
    rows.add(reduce.TailSegmentedReduce(own, threadIdx.x % Lanes == 3, Then()));
    scan.InclusiveScan(own, inclusive, Then(), total);
    rows.add(inclusive), rows.add(total);
    scan.Scan(own, inclusive, exclusive, in[0], Then());
    rows.add(inclusive), rows.add(exclusive);
    rows.add(scan.Broadcast(own, 2));
}

#define KERNEL(name, Value, ...)                                                                   \
    __global__ void name(const void *in, void *out) {                                              \
        __VA_ARGS__((const Value *)in, (Value *)out);                                              \
    }

KERNEL(scan_raking, Map, block_scans<Map, Then, cub::BLOCK_SCAN_RAKING, 5, 7, 2>)
KERNEL(scan_warps, Map, block_scans<Map, Then, cub::BLOCK_SCAN_WARP_SCANS, 48, 2>)
KERNEL(reduce_raking, Map, block_reductions<Map, Then, cub::BLOCK_REDUCE_RAKING, 5, 7, 2>)
KERNEL(reduce_warps, Map, block_reductions<Map, Then, cub::BLOCK_REDUCE_WARP_REDUCTIONS, 70>)
KERNEL(warp_7, Map, warp_operations<7>)
KERNEL(warp_8, Map, warp_operations<8>)

typedef cuda::std::plus<> Plus;
KERNEL(float_scan_raking, float, block_scans<float, Plus, cub::BLOCK_SCAN_RAKING, 96>)
KERNEL(float_scan_warps, float, block_scans<float, Plus, cub::BLOCK_SCAN_WARP_SCANS, 96>)
KERNEL(float_reduce_commutative, float, block_reductions<float, Plus, 0, 96>)
KERNEL(float_reduce_raking, float, block_reductions<float, Plus, 1, 96>)
KERNEL(float_reduce_warps, float, block_reductions<float, Plus, 2, 96>)

// One block of 64 threads scans any number of items, a tile at a time.
__global__ void running_sum(const int *in, int *out, int *striped, int count) {
    typedef cub::BlockLoad<int, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE> Load;
    typedef cub::BlockScan<int, 64> Scan;
    typedef cub::BlockStore<int, 64, 4, cub::BLOCK_STORE_TRANSPOSE> Store;
    __shared__ union {
        Load::TempStorage load;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } storage;
    Running<int, Plus> running = {0};
    int items[4];
    for (int first = 0; first < count; first += 256) {
        Load(storage.load).Load(in + first, items, count - first, 0);
        __syncthreads();
        Scan(storage.scan).ExclusiveSum(items, items, running);
        __syncthreads();
        Store(storage.store).Store(out + first, items, count - first);
        __syncthreads();
    }
    cub::BlockLoad<int, 64, 4, cub::BLOCK_LOAD_STRIPED>().Load(in, items);
    cub::BlockStore<int, 64, 4>().Store(striped, items);
}

// The block may be smaller than the template says, since the count of valid items is given.
__global__ void extremes(const int *in, int *out) {
    typedef cub::KeyValuePair<int, int> Pair;
    int own = in[threadIdx.x];
    int largest = cub::BlockReduce<int, 1024>().Reduce(own, cuda::maximum<>(), blockDim.x);
    Pair first =
        cub::BlockReduce<Pair, 1024>().Reduce(Pair(threadIdx.x, own), cub::ArgMin(), blockDim.x);
    if (threadIdx.x == 0)
        out[0] = largest, out[1] = first.key, out[2] = first.value;
}

__global__ void ones(int *out) {
    out[threadIdx.x] = cub::BlockReduce<int, 64>().Sum(1);
}

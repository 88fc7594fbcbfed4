// libcu++'s atomics, span and mdspan.
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/std/mdspan>

namespace cg = cooperative_groups;
namespace cs = cuda::std;
template <class T> using device_ref = cuda::atomic_ref<T, cuda::thread_scope_device>;
template <class T> using block_atomic = cuda::atomic<T, cuda::thread_scope_block>;

static_assert(sizeof(cuda::atomic<bool>) == 4 && sizeof(cuda::atomic<double>) == 8);
static_assert(sizeof(cs::span<int, 3>) == 8 && sizeof(cs::span<int>) == 16);
static_assert(sizeof(cs::mdspan<int, cs::extents<int, 3, 4>>) == 8);
static_assert(sizeof(cs::mdspan<int, cs::dextents<int, 2>, cs::layout_stride>) == 24);

// Every thread of the grid updates the same few values.
__global__ void totals(const int *x, int *counts, double *reals, unsigned char *bytes) {
    const int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    device_ref<int>{counts[0]}.fetch_add(value, cuda::memory_order_relaxed);
    device_ref<int>{counts[1]}.fetch_min(value);
    device_ref<int>{counts[2]}.fetch_max(value);
    cs::atomic_ref<int>{counts[3]} ^= value;
    device_ref<int> {
        counts[4]
    }
    --;
    device_ref<double>{reals[0]} += value;
    device_ref<double>{reals[1]}.fetch_min(value);
    device_ref<double> greatest(reals[2]);
    for (double seen = greatest.load(); seen < value;)
        if (greatest.compare_exchange_weak(seen, value, cs::memory_order_acq_rel))
            break;
    ++device_ref<unsigned char>{bytes[1]};
    auto tile = cg::tiled_partition<32>(cg::this_thread_block());
    cg::reduce_update_async(tile, device_ref<int>{counts[5]}, value, cg::plus<int>());
}

struct alignas(8) Point {
    int x, y;
};
__device__ cuda::atomic<long long> global_count{40};
__device__ cs::atomic_flag lock{};

__global__ void results(int *out) {
    __shared__ block_atomic<int> a;
    __shared__ block_atomic<int *> cursor;
    __shared__ block_atomic<Point> point;
    __shared__ block_atomic<float> real;
    int *start = out, expected = 0;
    *out++ = a = 12;
    *out++ = a.fetch_sub(2), *out++ = a++, *out++ = --a;
    *out++ = a.fetch_and(6), *out++ = a |= 9, *out++ = a.exchange(-3);
    *out++ = a.compare_exchange_strong(expected, 1), *out++ = expected;
    *out++ = a.compare_exchange_strong(expected, 1), *out++ = a;
    cursor.store(start), cursor += 3;
    *out++ = cursor.fetch_sub(1) - start, *out++ = cursor.load() - start;
    point.store({4, 5});
    *out++ = point.exchange({6, 7}).y, *out++ = point.load().x;
    real = 1.5f, real.fetch_add(1), real.fetch_max(2);
    *out++ = 2 * real;
    *out++ = global_count += 2;
    global_count -= 2;
    cs::atomic_int plain(5);
    *out++ = cs::atomic_fetch_add_explicit(&plain, 2, cs::memory_order_relaxed);
    *out++ = cs::atomic_load(&plain);
    cg::reduce_store_async(cg::this_thread(), out++, 8, cg::plus<int>());
}

// The threads go last to first, so each must let the later ones run while it waits.
__global__ void take_turns(int *order, int *guarded, int *places) {
    __shared__ block_atomic<int> turn, used;
    if (threadIdx.x == 0)
        turn = blockDim.x - 1, used = 0;
    __syncthreads();
    for (int seen; (seen = turn.load(cuda::memory_order_acquire)) != threadIdx.x;)
        if (threadIdx.x % 2)
            turn.wait(seen);
    order[1 + order[0]++] = threadIdx.x;
    cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_block);
    turn.fetch_sub(1, cuda::memory_order_relaxed);
    turn.notify_all();

    while (lock.test_and_set())
        continue;
    const int before = *guarded;
    __nanosleep(1);
    *guarded = before + 1;
    lock.clear();

    auto tile = cg::tiled_partition<32>(cg::this_thread_block());
    places[threadIdx.x] = cg::exclusive_scan_update(tile, used, 2);
}

__global__ void touch(int *x, int index, bool writes) {
    if (writes)
        device_ref<int>{x[index]}.fetch_max(0);
    else
        x[0] = device_ref<int>{x[index]}.load();
}

__device__ int sum(cs::span<const int> items) {
    int total = 0;
    for (int item : items)
        total += item;
    return total;
}

// x counts from 0 to 23.
__global__ void spans(int *x, int *out) {
    cs::span all(x, 24);
    int few[] = {1, 2, 3};
    cs::array<int, 2> two = {4, 5};
    cs::span fixed(few);
    static_assert(decltype(fixed)::extent == 3 && decltype(fixed.subspan<1>())::extent == 2);
    *out++ = sum(all), *out++ = sum(few), *out++ = sum(two), *out++ = sum({x + 2, x + 5});
    *out++ = sum(all.subspan(20)), *out++ = sum(all.last(2)), *out++ = sum(all.first<3>());
    *out++ = fixed.back(), *out++ = *all.rbegin(), *out++ = cs::as_bytes(fixed).size();
    *out++ = cs::span<int>().empty();
}

template <class View> __device__ void flatten(View view, int *&out) {
    for (int i = 0; i < view.extent(0); i++)
        for (int j = 0; j < view.extent(1); j++)
            *out++ = view(i, j);
}

template <class Layout, class View> __device__ View with_layout(View view) {
    static_assert(cs::is_same_v<typename View::layout_type, Layout>);
    return view;
}

__global__ void views(int *x, int *out) {
    using cs::full_extent;
    cs::mdspan cube(x, 2, 3, 4);
    cs::mdspan rows(x, cs::extents<int, 6, 4>());
    cs::mdspan<const int, cs::extents<int, 4, cs::dynamic_extent>, cs::layout_left> left(x, 6);
    cs::layout_stride::mapping map(cs::dextents<int, 2>(2, 3), cs::array<int, 2>{1, 5});
    flatten(left, out);
    flatten(cs::mdspan(x, map), out);
    flatten(cs::submdspan(rows, cs::pair{3, 6}, full_extent), out);
    flatten(with_layout<cs::layout_stride>(cs::submdspan(cube, full_extent, 2, cs::tuple{1, 3})),
            out);
    flatten(with_layout<cs::layout_left>(cs::submdspan(left, full_extent, cs::pair{2, 4})), out);
    flatten(cs::submdspan(left, cs::strided_slice{1, 3, 2}, cs::strided_slice{0, 6, 4}), out);
    cs::mdspan<const int, cs::dextents<size_t, 2>, cs::layout_stride> general = left;
    static_assert(!cs::is_convertible_v<decltype(general), decltype(left)>);
    static_assert(cs::is_constructible_v<decltype(left), decltype(general)>);
    auto column = cs::submdspan(left, full_extent, 5);
    static_assert(column.static_extent(0) == 4 && left.rank_dynamic() == 1);
    *out++ = column[1], *out++ = cube[cs::array{1, 2, 3}], *out++ = cs::submdspan(cube, 1, 0, 2)();
    *out++ = cube.size(), *out++ = cube.stride(0), *out++ = general.stride(1);
    *out++ = map.required_span_size(), *out++ = map.is_exhaustive(),
    *out++ = general.is_exhaustive();
    *out++ = general.extents() == left.extents();
}

template <class Half> __device__ void add_limits(double *out) {
    typedef cs::numeric_limits<Half> limits;
    const Half all[] = {limits::max(),
                        limits::lowest(),
                        limits::min(),
                        limits::epsilon(),
                        limits::denorm_min(),
                        limits::infinity(),
                        limits::quiet_NaN(),
                        Half(limits::digits),
                        Half(limits::min_exponent),
                        Half(limits::max_exponent)};
    for (Half value : all)
        *out++ = float(value);
}

__global__ void limits(double *out) {
    add_limits<__half>(out);
    add_limits<__nv_bfloat16>(out + 10);
}

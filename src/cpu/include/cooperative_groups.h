/* Cooperative groups: blocks, grids, tiles and coalesced groups, with their shuffles and votes.
 * The other collectives are under cooperative_groups/.
 *
 * A group inside a warp is a mask of lanes, and shares values as a shuffle does. A tile of several
 * warps shares them through memory, between two barriers. */
#pragma once
#pragma GCC system_header

#include <cuda/atomic>

namespace cooperative_groups {

class thread_group {
  public:
    enum __kind { __lanes, __warps, __grid };

    /* members is a mask of lanes, or the number of threads that a barrier spans. */
    thread_group(__kind kind, unsigned members, unsigned long long rank, unsigned long long size)
        : __type(kind), __members(members), __rank(rank), __size(size) {}

    unsigned long long thread_rank() const {
        return __rank;
    }
    unsigned long long num_threads() const {
        return __size;
    }
    unsigned long long size() const {
        return __size;
    }
    void sync(__kl::site at = __kl::here()) const {
        if (__type == __lanes)
            __syncwarp(__members, at);
        else if (__type == __warps)
            __kl::wait(KL_CPU_SYNC_THREADS, "the sync() of a group", at, __members);
        else if (__kl::context->cooperative)
            __kl::wait(KL_CPU_SYNC_GRID, "grid.sync()", at, KL_CPU_MAX_THREADS);
        else
            __kl::fail("grid.sync() was called", at,
                       "it needs a cooperative launch\n  fix: launch with cooperative=True");
    }

    __kind __type;
    unsigned __members;
    unsigned long long __rank, __size;
};

class thread_block : public thread_group {
  public:
    thread_block() : thread_group(__warps, KL_CPU_MAX_THREADS, thread_rank(), size()) {}

    static void sync(__kl::site at = __kl::here()) {
        __kl::wait(KL_CPU_SYNC_THREADS, "block.sync()", at, KL_CPU_MAX_THREADS);
    }
    /* A thread counts as having arrived once it waits. */
    struct arrival_token {};
    static arrival_token barrier_arrive() {
        return {};
    }
    static void barrier_wait(arrival_token &&, __kl::site at = __kl::here()) {
        __kl::wait(KL_CPU_SYNC_THREADS, "block.barrier_wait()", at, KL_CPU_MAX_THREADS);
    }
    static unsigned thread_rank() {
        return __kl::thread_rank();
    }
    static unsigned num_threads() {
        return __kl::block_size();
    }
    static unsigned size() {
        return __kl::block_size();
    }
    static dim3 group_index() {
        return blockIdx;
    }
    static dim3 thread_index() {
        return threadIdx;
    }
    static dim3 group_dim() {
        return blockDim;
    }
    static dim3 dim_threads() {
        return blockDim;
    }
};

class grid_group : public thread_group {
  public:
    grid_group() : thread_group(__grid, 0, thread_rank(), size()) {}

    bool is_valid() const {
        return __kl::context->cooperative;
    }
    typedef unsigned arrival_token;
    arrival_token barrier_arrive() const {
        return 0;
    }
    void barrier_wait(arrival_token &&, __kl::site at = __kl::here()) const {
        sync(at);
    }
    static unsigned long long block_rank() {
        return (blockIdx.z * 1ull * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static unsigned long long num_blocks() {
        return gridDim.x * 1ull * gridDim.y * gridDim.z;
    }
    static unsigned long long thread_rank() {
        return block_rank() * __kl::block_size() + __kl::thread_rank();
    }
    static unsigned long long num_threads() {
        return num_blocks() * __kl::block_size();
    }
    static unsigned long long size() {
        return num_threads();
    }
    static dim3 block_index() {
        return blockIdx;
    }
    static dim3 dim_blocks() {
        return gridDim;
    }
    static dim3 group_dim() {
        return gridDim;
    }
    static dim3 thread_index() {
        return dim3(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
                    blockIdx.z * blockDim.z + threadIdx.z);
    }
    static dim3 dim_threads() {
        return dim3(gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z);
    }
};

/* What tiles and coalesced groups have in common. */
class __partition : public thread_group {
  public:
    __partition(const thread_group &group, unsigned index, unsigned count)
        : thread_group(group), __index(index), __count(count) {}

    unsigned thread_rank() const {
        return unsigned(__rank);
    }
    unsigned num_threads() const {
        return unsigned(__size);
    }
    unsigned size() const {
        return unsigned(__size);
    }
    unsigned meta_group_rank() const {
        return __index;
    }
    unsigned meta_group_size() const {
        return __count;
    }

    template <class Value> Value shfl(Value value, int source, __kl::site at = __kl::here()) const {
        return __read(value, unsigned(source) % size(), at);
    }
    template <class Value>
    Value shfl_up(Value value, unsigned delta, __kl::site at = __kl::here()) const {
        return __read(value, delta <= thread_rank() ? thread_rank() - delta : thread_rank(), at);
    }
    template <class Value>
    Value shfl_down(Value value, unsigned delta, __kl::site at = __kl::here()) const {
        return __read(value, thread_rank() + (delta < size() - thread_rank() ? delta : 0), at);
    }
    int any(int predicate, __kl::site at = __kl::here()) const {
        return __kl::wait(__type == __lanes ? KL_CPU_EXCHANGE : KL_CPU_SYNC_THREADS,
                          "the vote of a group", at, __members, predicate)
                   .votes != 0;
    }
    int all(int predicate, __kl::site at = __kl::here()) const {
        return !any(!predicate, at);
    }

    /* The value of the member whose rank is source. */
    template <class Value> Value __read(const Value &value, unsigned source, __kl::site at) const {
        if (__type == __lanes)
            return __kl::read_lane("the shuffle of a group", at, __members, value,
                                   __kl::lane_of_rank(__members, source));
        static thread_local char __kl_slots[KL_CPU_MAX_THREADS][sizeof(Value)];
        __builtin_memcpy(__kl_slots[__kl::thread_rank()], &value, sizeof value);
        sync(at);
        Value result =
            __kl::bits_as<Value>(__kl_slots[__kl::thread_rank() - thread_rank() + source]);
        sync(at);
        return result;
    }

    unsigned __index, __count;
};

/* A partition within one warp. Its masks have a bit for each rank. */
class __lane_group : public __partition {
  public:
    __lane_group(unsigned mask, unsigned index, unsigned count)
        : __partition({__lanes, mask, unsigned(__popc(mask & ((1u << __kl::lane()) - 1))),
                       unsigned(__popc(mask))},
                      index, count) {}

    unsigned ballot(int predicate, __kl::site at = __kl::here()) const {
        return __by_rank(__ballot_sync(__members, predicate, at));
    }
    template <class Value> unsigned match_any(Value value, __kl::site at = __kl::here()) const {
        return __by_rank(__match_any_sync(__members, value, at));
    }
    template <class Value>
    unsigned match_all(Value value, int &all, __kl::site at = __kl::here()) const {
        return __by_rank(__match_all_sync(__members, value, &all, at));
    }

    unsigned __by_rank(unsigned lanes) const {
        unsigned ranks = 0, rank = 0;
        for (unsigned rest = __members; rest; rest &= rest - 1)
            ranks |= (lanes >> __builtin_ctz(rest) & 1) << rank++;
        return ranks;
    }
};

class coalesced_group : public __lane_group {
  public:
    using __lane_group::__lane_group;
    coalesced_group(const __lane_group &group) : __lane_group(group) {}
};

/* The mask of the tile of this many lanes that holds the calling thread. */
inline unsigned __tile_mask(unsigned size) {
    return (0xffffffffu >> (KL_CPU_WARP - size)) << (__kl::lane() & -size);
}

template <unsigned Size> class __narrow_tile : public __lane_group {
  public:
    __narrow_tile(unsigned index, unsigned count) : __lane_group(__tile_mask(Size), index, count) {}

    template <class Value>
    Value shfl_xor(Value value, unsigned bits, __kl::site at = __kl::here()) const {
        return __read(value, (thread_rank() ^ bits) < Size ? thread_rank() ^ bits : thread_rank(),
                      at);
    }
};

template <unsigned Size> class __wide_tile : public __partition {
  public:
    __wide_tile(unsigned index, unsigned count)
        : __partition({__warps, Size, __kl::thread_rank() % Size, Size}, index, count) {}
};

template <unsigned Size>
using __tile =
    typename __kl::choose<(Size <= KL_CPU_WARP), __narrow_tile<Size>, __wide_tile<Size>>::type;

template <unsigned Size, class Parent = void> class thread_block_tile;

template <unsigned Size> class thread_block_tile<Size, void> : public __tile<Size> {
    static_assert(Size && Size <= 512 && !(Size & (Size - 1)),
                  "the size of a tile must be a power of two, up to 512");

  public:
    thread_block_tile(unsigned index, unsigned count) : __tile<Size>(index, count) {}

    static constexpr unsigned num_threads() {
        return Size;
    }
    static constexpr unsigned size() {
        return Size;
    }
};

template <unsigned Size, class Parent> class thread_block_tile : public thread_block_tile<Size> {
  public:
    using thread_block_tile<Size>::thread_block_tile;
};

template <unsigned MaxBlockSize = KL_CPU_MAX_THREADS> struct block_tile_memory {};

/* Making groups */

inline thread_block this_thread_block() {
    return {};
}

template <unsigned Size> inline thread_block this_thread_block(block_tile_memory<Size> &) {
    return {};
}

inline grid_group this_grid() {
    return {};
}

inline thread_block_tile<1> this_thread() {
    return {0, 1};
}

inline coalesced_group coalesced_threads(__kl::site at = __kl::here()) {
    return {__activemask(at), 0, 1};
}

template <unsigned Size, class Parent>
inline thread_block_tile<Size, Parent> tiled_partition(const Parent &parent) {
    return {unsigned(parent.thread_rank() / Size), unsigned((parent.size() + Size - 1) / Size)};
}

inline coalesced_group tiled_partition(const thread_group &parent, unsigned size,
                                       __kl::site at = __kl::here()) {
    if (!size || size > KL_CPU_WARP || (size & (size - 1)))
        __kl::fail("tiled_partition failed", at, "the size must be a power of two, up to 32");
    unsigned index = unsigned(parent.thread_rank() / size), mask = 0;
    if (parent.__type == thread_group::__lanes) {
        for (unsigned rank = index * size; rank < parent.size() && rank / size == index; rank++)
            mask |= 1u << __fns(parent.__members, 0, int(rank) + 1);
    } else {
        unsigned present = __kl::block_size() - (__kl::thread_rank() & -KL_CPU_WARP);
        mask = __tile_mask(size) & (present < KL_CPU_WARP ? (1u << present) - 1 : ~0u);
    }
    return {mask, index, unsigned((parent.size() + size - 1) / size)};
}

template <class Label>
inline coalesced_group labeled_partition(const __lane_group &parent, Label label,
                                         __kl::site at = __kl::here()) {
    unsigned mask = __match_any_sync(parent.__members, label, at), leader = __builtin_ctz(mask);
    unsigned leaders = __ballot_sync(parent.__members, leader == __kl::lane(), at);
    return {mask, unsigned(__popc(leaders & ((1u << leader) - 1))), unsigned(__popc(leaders))};
}

inline coalesced_group binary_partition(const __lane_group &parent, bool predicate,
                                        __kl::site at = __kl::here()) {
    unsigned chosen = __ballot_sync(parent.__members, predicate, at);
    bool split = chosen && chosen != parent.__members;
    return {predicate ? chosen : parent.__members & ~chosen, unsigned(split && predicate),
            1u + split};
}

/* Collectives */

template <class Group> inline void sync(const Group &group, __kl::site at = __kl::here()) {
    group.sync(at);
}

template <class Group> inline auto thread_rank(const Group &group) {
    return group.thread_rank();
}

template <class Group> inline auto group_size(const Group &group) {
    return group.size();
}

template <class Group, class Function, class... Argument>
inline void invoke_one(const Group &group, Function &&function, Argument &&...arguments) {
    if (group.thread_rank() == 0)
        function(static_cast<Argument &&>(arguments)...);
}

template <class Function, class... Argument>
inline auto invoke_one_broadcast(const __partition &group, Function &&function,
                                 Argument &&...arguments) {
    if (group.thread_rank() == 0)
        return group.shfl(function(static_cast<Argument &&>(arguments)...), 0);
    typedef decltype(group.shfl(function(static_cast<Argument &&>(arguments)...), 0)) Result;
    return group.shfl(__kl::bits_as<Result>(0), 0);
}

} // namespace cooperative_groups

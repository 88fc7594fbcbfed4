/* How a group of threads does one piece of work together, for mma.h and CUB.
 *
 * Each thread puts its operands in its own slot and waits at a barrier. The first to go on does the
 * work of the whole group, and leaves each result in its owner's slot. So the group waits only
 * once. A thread that runs ahead into the next operation changes no slot but its own.
 *
 * The slots are thread_local, like __shared__ variables: one host thread runs a whole block. */
#pragma once
#pragma GCC system_header

namespace __kl {

template <class Data> struct slot {
    alignas(Data) char bytes[sizeof(Data)];
    bool waiting; /* its thread has arrived, and the work is not done yet */
    bool served;  /* another thread is doing the work, and may let others run meanwhile */

    __attribute__((always_inline)) Data *operator->() {
        return reinterpret_cast<Data *>(bytes);
    }
};

inline int rank_in_block() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

/* A group is a run of consecutive threads of a block, as one of them sees it. */
template <class Data> struct collective {
    slot<Data> *slots; /* from the group's first thread on */
    int rank, size;

    collective(int rank, int size) : rank(rank) {
        static thread_local slot<Data> all[1024];
        int first = rank_in_block() - rank;
        int rest = blockDim.x * blockDim.y * blockDim.z - first;
        slots = all + first;
        this->size = size < rest ? size : rest;
    }

    Data *operator->() const {
        return slots[rank].operator->();
    }

    /* Calls work(count) in one thread. The first count threads of the group have arrived, and the
     * next has not: it has returned, or the block lacks it. */
    template <class Barrier, class Work> void run(Barrier barrier, Work work) const {
        slots[rank].waiting = true;
        slots[rank].served =
            false; /* an earlier launch may have failed in the middle of its work */
        barrier();
        while (slots[rank].served)
            __nanosleep(0);
        if (!slots[rank].waiting)
            return;
        int count = 0;
        while (count < size && slots[count].waiting)
            slots[count++].served = true;
        work(count);
        for (int i = 0; i < count; i++)
            slots[i].waiting = slots[i].served = false;
        slots[rank].waiting = false;
    }
};

} // namespace __kl

/* What BlockLoad and BlockStore share. An algorithm decides which items of a tile a thread holds,
 * and which threads wait for each other. The rest of it matters only to a GPU's speed. */
#pragma once
#pragma GCC system_header

#include "kl_groups.h"

namespace __kl {

/* The algorithms of both classes have these numbers. */
enum { tile_striped = 1, tile_transpose = 3, tile_warp_transpose, tile_timesliced };

template <int Items, int Algorithm, int Width, int Height, int Depth> struct tile_share {
    static constexpr int threads = Width * Height * Depth;
    static_assert(Algorithm < tile_warp_transpose || threads % 32 == 0,
                  "a warp transpose needs a block whose size is a multiple of 32");
    site at;
    int rank = rank_in_cub_block<Width, Height, Depth>(at);

    int index(int item) const {
        return Algorithm == tile_striped ? item * threads + rank : rank * Items + item;
    }

    void transpose() const {
        if (Algorithm == tile_warp_transpose)
            __syncwarp(0xffffffff, at);
        else if (Algorithm >= tile_transpose)
            __syncthreads(at);
    }
};

} // namespace __kl

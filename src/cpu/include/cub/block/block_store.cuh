/* cub::BlockStore. */
#pragma once
#pragma GCC system_header

#include <cub/kl_tiles.h>

namespace cub {

enum BlockStoreAlgorithm {
    BLOCK_STORE_DIRECT,
    BLOCK_STORE_STRIPED,
    BLOCK_STORE_VECTORIZE,
    BLOCK_STORE_TRANSPOSE,
    BLOCK_STORE_WARP_TRANSPOSE,
    BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

template <class Value, int Width, int Items, BlockStoreAlgorithm Algorithm = BLOCK_STORE_DIRECT,
          int Height = 1, int Depth = 1, int LegacyArch = 0>
class BlockStore {
  public:
    // Kernels put vectors after it, counting on the alignment of CUB's own.
    struct alignas(Algorithm >= BLOCK_STORE_TRANSPOSE ? 16 : 1) TempStorage {};

    BlockStore(__kl::site at = __kl::here()) : share{at} {}
    BlockStore(TempStorage &, __kl::site at = __kl::here()) : share{at} {}

    template <class Iterator>
    void Store(Iterator tile, Value (&items)[Items], int valid = Width * Height * Depth * Items) {
        share.transpose();
        for (int i = 0; i < Items; i++)
            if (share.index(i) < valid)
                tile[share.index(i)] = items[i];
    }

  private:
    __kl::tile_share<Items, Algorithm, Width, Height, Depth> share;
};

} // namespace cub

/* cub::BlockLoad. */
#pragma once
#pragma GCC system_header

#include <cub/kl_tiles.h>

namespace cub {

enum BlockLoadAlgorithm {
    BLOCK_LOAD_DIRECT,
    BLOCK_LOAD_STRIPED,
    BLOCK_LOAD_VECTORIZE,
    BLOCK_LOAD_TRANSPOSE,
    BLOCK_LOAD_WARP_TRANSPOSE,
    BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};

template <class Value, int Width, int Items, BlockLoadAlgorithm Algorithm = BLOCK_LOAD_DIRECT,
          int Height = 1, int Depth = 1, int LegacyArch = 0>
class BlockLoad {
  public:
    // Kernels put vectors after it, counting on the alignment of CUB's own.
    struct alignas(Algorithm >= BLOCK_LOAD_TRANSPOSE ? 16 : 1) TempStorage {};

    BlockLoad(__kl::site at = __kl::here()) : share{at} {}
    BlockLoad(TempStorage &, __kl::site at = __kl::here()) : share{at} {}

    template <class Iterator>
    void Load(Iterator tile, Value (&items)[Items], int valid = Width * Height * Depth * Items) {
        for (int i = 0; i < Items; i++)
            if (share.index(i) < valid)
                items[i] = tile[share.index(i)];
        share.transpose();
    }

    template <class Iterator, class Default>
    void Load(Iterator tile, Value (&items)[Items], int valid, Default otherwise) {
        for (Value &item : items)
            item = otherwise;
        Load(tile, items, valid);
    }

  private:
    __kl::tile_share<Items, Algorithm, Width, Height, Depth> share;
};

} // namespace cub

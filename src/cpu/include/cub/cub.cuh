/* The parts of CUB that the cpu device has. */
#pragma once
#pragma GCC system_header

#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include <iostream> /* CUB includes it, and programs count on that */

/* The parts of CUB that the cpu device has. */
#pragma once
#pragma GCC system_header

#include "block/block_load.cuh"
#include "block/block_reduce.cuh"
#include "block/block_scan.cuh"
#include "block/block_store.cuh"
#include "warp/warp_reduce.cuh"
#include "warp/warp_scan.cuh"

#include <iostream> /* CUB includes it, and programs count on that */

"""An operator's default launch is only for a kernel that is known to index in one dimension."""

import pytest
from helpers import refused

import kernlink as kl
from kernlink._operator import Plan

SOURCE = r"""
#include <cooperative_groups.h>
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)
#if 0
#define COLUMN threadIdx.y
#else
#define COLUMN threadIdx.x
#endif
namespace cg = cooperative_groups;
namespace inner {
template <int N = 4> __device__ int deep();
__device__ int shallow() { return deep<4>(); }
template <int N> __device__ int deep() { return blockIdx.z; }
__global__ void __launch_bounds__(64) through_calls(float *x) { x[shallow()] = 1; }
}
struct Row { __device__ int operator()() const { return ROW; } };
struct Column { __device__ int operator()() const { return COLUMN; } };
using Alias = Row;
typedef struct { __device__ int row() const { return ROW; } } Place;
__global__ void by_typedef(float *x) { x[Place().row()] = 1; }
template <class T, int LIMIT = 1 << 10> __global__ void shifted(T *x) { x[ROW] = LIMIT; }
template <class F> __global__ void functor(float *x) { x[F()()] = 1; }
template <class T> __global__ void deduced(T *x) { x[ROW] = 1; }
__global__ void aliased(float *x) { x[Alias()()] = 1; }
__global__ void whole(float *x) { uint3 i = threadIdx; x[i.y] = 1; }
__global__ void group(float *x) { x[cg::this_thread_block().thread_index().y] = 1; }
extern "C" {
__global__ void in_c(float *x) { x[ROW] = 1; }
__global__ void __launch_bounds__(64) flat(float2 *x) { int N = COLUMN; x[N].y = 1; } // ROW
}
template <class T> __global__ void flat_group(T *x) {
    x[cg::this_thread_block().group_index().x] = 1;
}
"""


def plan(kernel, launch=None):
    return Plan(kernel, "x", launch=launch)


def test_a_kernel_of_more_dimensions_needs_a_launch(device):
    module = kl.compile(SOURCE, device=device, names=["functor<Row>", "functor<Column>"])
    for name in [
        "inner::through_calls",
        "functor<Row>",
        "deduced",
        "aliased",
        "by_typedef",
        "shifted",
        "whole",
        "group",
        "in_c",
    ]:
        with refused("the y or z index", "give launch="):
            plan(module[name])
        plan(module[name], launch=(1, (2, 2)))
    for name in ["functor<Column>", "flat", "flat_group"]:
        plan(module[name])


@pytest.mark.gpu
def test_a_built_kernel_needs_a_launch(tmp_path):
    (tmp_path / "k.ptx").write_text(
        ".version 7.0\n.target sm_75\n.address_size 64\n.entry _Z1kPf(.param .u64 x) { ret; }\n"
    )
    with refused("no source", "give launch="):
        plan(kl.load(tmp_path / "k.ptx")["k"])

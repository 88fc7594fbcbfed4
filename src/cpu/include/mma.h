/* The warp matrix functions. In each but fill_fragment the 32 lanes meet, and one does the work.
 *
 * A product is summed in double and rounded once. Tensor cores keep fewer bits, and how many
 * depends on the GPU, so the last bits of a floating result may differ. */
#pragma once
#pragma GCC system_header

#ifdef __CUDACC__

#include "kl_collective.h"
#include "kl_fragments.h"

namespace __kl::wmma {

/* One lane's share of a fragment of any kind. */
struct alignas(8) share {
    char bytes[32];
};

struct lane_state {
    share a, b, result;
    const void *address;
    unsigned stride;
};

typedef slot<lane_state> *lane_slots;

template <class Tile> __attribute__((always_inline)) inline auto *elements_of(share &held) {
    return reinterpret_cast<typename Tile::element *>(held.bytes);
}

template <class Fragment> inline void put(share &to, const Fragment &from) {
    *reinterpret_cast<Fragment *>(to.bytes) = from;
}

template <class Fragment> inline void get(Fragment &to, const share &from) {
    to = *reinterpret_cast<const Fragment *>(from.bytes);
}

struct warp : collective<lane_state> {
    warp() : collective(rank_in_block() % 32, 32) {}

    template <class Work> void run(site at, Work work) const {
        collective::run([&] { __syncwarp(0xffffffff, at); },
                        [&](int arrived) {
                            if (arrived < 32)
                                fail("a wmma function lacks some lanes of its warp", at,
                                     "they have returned, or the block's size is not a multiple of "
                                     "32\n  fix: have all 32 lanes call it");
                            work();
                        });
        if (finds_races) /* one lane has made the accesses of all */
            __syncwarp(0xffffffff, at);
    }
};

/* CUDA asks for 32 bytes of alignment, but a GPU needs at most 16, which is what host arrays have.
 */
inline void check_tile(lane_slots lanes, unsigned element_size, site at) {
    for (int lane = 1; lane < 32; lane++)
        if (lanes[lane]->address != lanes[0]->address || lanes[lane]->stride != lanes[0]->stride)
            fail("the lanes of a warp named different wmma tiles", at,
                 "the pointer and ldm must be the same in all 32\n"
                 "  fix: compute them from the warp's index, such as threadIdx.x / 32");
    if (size_t(lanes[0]->address) % 16)
        fail("a wmma tile is misaligned", at,
             "its address is not a multiple of 16 bytes\n"
             "  fix: start each tile at a multiple of 32 bytes, as CUDA requires");
    if (lanes[0]->stride * element_size % 16)
        fail("a wmma tile has a bad ldm", at,
             "its rows or columns are not a multiple of 16 bytes apart\n"
             "  fix: pad them, so that ldm is a multiple of 8 halves or 4 floats");
}

/* Calls copy(element of a lane's fragment, element in memory) for the whole tile. */
template <class Tile, bool ByRows, class Element, class Copy>
inline void for_each_element(lane_slots lanes, Element *memory, size_t stride, Copy copy) {
    for (int lane = 0; lane < 32; lane++) {
        auto *held = elements_of<Tile>(lanes[lane]->result);
#pragma GCC unroll 16
        for (int i = 0; i < Tile::elements; i++) {
            position at = Tile::locate(lane, i);
            copy(held[i],
                 memory[ByRows ? at.row * stride + at.column : at.column * stride + at.row]);
        }
    }
}

template <class Tile, class Element, class Copy>
inline void transfer(const warp &lanes, Element *memory, unsigned stride, bool by_rows, site at,
                     Copy copy) {
    lanes->address = memory;
    lanes->stride = stride;
    lanes.run(at, [&] {
        check_tile(lanes.slots, sizeof *memory, at);
        if (by_rows)
            for_each_element<Tile, true>(lanes.slots, memory, stride, copy);
        else
            for_each_element<Tile, false>(lanes.slots, memory, stride, copy);
    });
}

template <class Fragment, class Element>
inline void load(Fragment &to, const Element *memory, unsigned stride, bool by_rows, site at) {
    warp lanes;
    transfer<typename Fragment::__tile>(lanes, memory, stride, by_rows, at,
                                        [](Element &held, const Element &item) { held = item; });
    get(to, lanes->result);
}

/* Tensor cores ignore the 13 low bits of a tf32 operand. */
template <class Type, class Element> inline double operand_value(Element element) {
    if constexpr (is_same<Type, precision::tf32>)
        return __uint_as_float(__float_as_uint(element) & 0xffffe000);
    else if constexpr (sizeof element == 2)
        return value_of(element);
    else
        return element;
}

template <class Type> inline Type result_value(double sum, bool saturates) {
    if constexpr (is_same<Type, int>)
        return saturates ? __double2int_rz(sum) : int((long long)sum);
    else
        return from_double<Type>(sum);
}

template <class Fragment, int Rows, int Columns>
__KL_UNCHECKED inline void gather(lane_slots lanes, share lane_state::*member,
                                  double (&matrix)[Rows][Columns]) {
    typedef typename Fragment::__tile Tile;
    for (int lane = 0; lane < 32; lane++) {
        auto *held = elements_of<Tile>(lanes[lane].operator->()->*member);
#pragma GCC unroll 16
        for (int i = 0; i < Tile::distinct; i++) {
            position at = Tile::locate(lane, i);
            matrix[at.row][at.column] = operand_value<typename Fragment::element_type>(held[i]);
        }
    }
}

/* Only double operands have products that are not exact, and a GPU fuses those. */
template <bool Fused, int Rows, int Columns, int Depth>
__KL_UNCHECKED inline void add_product(double (&sums)[Rows][Columns],
                                       const double (&a)[Rows][Depth],
                                       const double (&b)[Depth][Columns]) {
    for (int row = 0; row < Rows; row++)
        for (int column = 0; column < Columns; column++) {
            double sum = sums[row][column];
#pragma GCC unroll 16
            for (int i = 0; i < Depth; i++)
                sum = Fused ? __builtin_fma(a[row][i], b[i][column], sum)
                            : a[row][i] * b[i][column] + sum;
            sums[row][column] = sum;
        }
}

template <class Result, class Left, class Right, class Addend>
inline void multiply(lane_slots lanes, bool saturates) {
    typedef typename Result::__tile Tile;
    constexpr int depth = Left::__tile::columns;
    double a[Tile::rows][depth], b[depth][Tile::columns], sums[Tile::rows][Tile::columns];
    gather<Left>(lanes, &lane_state::a, a);
    gather<Right>(lanes, &lane_state::b, b);
    gather<Addend>(lanes, &lane_state::result, sums);
    add_product<is_same<typename Tile::element, double>>(sums, a, b);
    for_each_element<Tile, true>(lanes, sums[0], Tile::columns, [&](auto &held, double sum) {
        held = result_value<typename Tile::element>(sum, saturates);
    });
}

template <class Operand, class Sum>
constexpr bool accumulates_in = sizeof(Operand) == 1       ? is_same<Sum, int>
                                : is_same<Operand, __half> ? is_one_of<Sum, float, __half>
                                : is_same<Operand, double> ? is_same<Sum, double>
                                                           : is_same<Sum, float>;

} // namespace __kl::wmma

namespace nvcuda::wmma {

#define __KL_SHAPE int Rows, int Columns, int Depth
#define __KL_FRAGMENT(Use, ...) fragment<Use, Rows, Columns, Depth, __VA_ARGS__>
#define __KL_ELEMENT(Use, Type) typename __kl::wmma::tile<Use, Rows, Columns, Depth, Type>::element

template <class Use, __KL_SHAPE, class Type, class Layout>
inline void fill_fragment(__KL_FRAGMENT(Use, Type, Layout) & to,
                          const __KL_ELEMENT(Use, Type) & value) {
    for (auto &element : to.x)
        element = value;
}

template <class Use, __KL_SHAPE, class Type, class Layout>
inline void load_matrix_sync(__KL_FRAGMENT(Use, Type, Layout) & to,
                             const __KL_ELEMENT(Use, Type) * memory, unsigned ldm,
                             __kl::site at = __kl::here()) {
    static_assert(!__kl::is_same<Layout, void>,
                  "loading an accumulator needs mem_row_major or mem_col_major");
    __kl::wmma::load(to, memory, ldm, __kl::is_same<Layout, row_major>, at);
}

template <__KL_SHAPE, class Type>
inline void load_matrix_sync(__KL_FRAGMENT(accumulator, Type) & to,
                             const __KL_ELEMENT(accumulator, Type) * memory, unsigned ldm,
                             layout_t layout, __kl::site at = __kl::here()) {
    __kl::wmma::load(to, memory, ldm, layout == mem_row_major, at);
}

template <__KL_SHAPE, class Type>
inline void store_matrix_sync(__KL_ELEMENT(accumulator, Type) * memory,
                              const __KL_FRAGMENT(accumulator, Type) & from, unsigned ldm,
                              layout_t layout, __kl::site at = __kl::here()) {
    __kl::wmma::warp lanes;
    __kl::wmma::put(lanes->result, from);
    __kl::wmma::transfer<__kl::wmma::tile<accumulator, Rows, Columns, Depth, Type>>(
        lanes, memory, ldm, layout == mem_row_major, at,
        [](const Type &held, Type &item) { item = held; });
}

template <__KL_SHAPE, class Result, class Operand, class LeftLayout, class RightLayout,
          class Addend>
inline void mma_sync(__KL_FRAGMENT(accumulator, Result) & d,
                     const __KL_FRAGMENT(matrix_a, Operand, LeftLayout) & a,
                     const __KL_FRAGMENT(matrix_b, Operand, RightLayout) & b,
                     const __KL_FRAGMENT(accumulator, Addend) & c, bool satf = false,
                     __kl::site at = __kl::here()) {
    using namespace __kl::wmma;
    typedef __KL_FRAGMENT(matrix_a, Operand, LeftLayout) Left;
    typedef __KL_FRAGMENT(matrix_b, Operand, RightLayout) Right;
    static_assert(accumulates_in<typename Left::storage_element_type, Result> &&
                      accumulates_in<typename Left::storage_element_type, Addend>,
                  "mma_sync has no accumulator of this type for these operands");
    warp lanes;
    put(lanes->a, a);
    put(lanes->b, b);
    put(lanes->result, c);
    lanes.run(at, [&] {
        multiply<__KL_FRAGMENT(accumulator, Result), Left, Right,
                 __KL_FRAGMENT(accumulator, Addend)>(lanes.slots, satf);
    });
    get(d, lanes->result);
}

/* Rounds to the nearest value with 10 bits after the point, and a tie away from zero. */
inline float __float_to_tf32(float value) {
    unsigned bits = __float_as_uint(value);
    return __uint_as_float((value == value ? bits + 0x1000 : bits) & 0xffffe000);
}

} // namespace nvcuda::wmma

#endif

/* The fragments of mma.h: which exist, and which element of a tile each lane holds in each x[i].
 *
 * CUDA does not document the second, but kernels lean on it. It is the one that an H200 showed, and
 * it follows the layouts that the PTX manual gives for the mma instruction: a tile is cut into
 * pieces of 8 lines, four neighbouring lanes share a line, and each holds a short run of it. */
#pragma once
#pragma GCC system_header

#include "cuda_bf16.h"
#include "cuda_fp16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;

namespace precision {
struct tf32;
}

enum layout_t { mem_row_major, mem_col_major };

} // namespace nvcuda::wmma

namespace __kl::wmma {

using namespace ::nvcuda::wmma;

template <class Type, class... Choices> constexpr bool is_one_of = (is_same<Type, Choices> || ...);

template <class Use, int Rows, int Columns, int Depth, class Type, class Layout>
constexpr bool exists() {
    constexpr bool sums = is_same<Use, accumulator>;
    if (sums ? !is_same<Layout, void> : !is_one_of<Layout, row_major, col_major>)
        return false;
    if (Rows == 8 && Columns == 8 && Depth == 4)
        return is_same<Type, double>;
    if (Rows == 16 && Columns == 16 && Depth == 8)
        return sums ? is_same<Type, float> : is_same<Type, precision::tf32>;
    if (Rows * Columns != 256 || Rows < 8 || Columns < 8 || Depth != 16)
        return false;
    return sums ? is_one_of<Type, float, __half, int>
                : is_one_of<Type, __half, __nv_bfloat16, signed char, unsigned char>;
}

struct position {
    int row, column;
};

template <class Use, int Rows, int Columns, int Depth, class Type> struct tile {
    typedef typename choose<is_same<Type, precision::tf32>, float, Type>::type element;

    static constexpr bool is_b = is_same<Use, matrix_b>, sums = is_same<Use, accumulator>;
    static constexpr int rows = is_b ? Depth : Rows;
    static constexpr int columns = is_b || sums ? Columns : Depth;
    static constexpr int distinct = rows * columns / 32;
    /* An operand of halves repeats its elements until it has 16. */
    static constexpr int elements = is_same<Type, __half> && !sums ? 16 : distinct;

    /* The lines are rows, or else columns. */
    static constexpr bool by_columns = is_b || columns == 32;
    static constexpr int lines = by_columns ? columns : rows, length = by_columns ? rows : columns;
    static constexpr int run = sums ? 2 : sizeof(element) < 4 ? 4 / sizeof(element) : 1;
    static constexpr int pieces_along = length / (4 * run);
    /* A lane's runs go down this many pieces before they move along the line. */
    static constexpr int pieces_down = lines == 8 || (is_b && lines == 16) ? 1 : 2;

    static constexpr position locate(int lane, int index) {
        int piece = index % distinct / run;
        int down = piece % pieces_down + piece / (pieces_down * pieces_along) * pieces_down;
        int line = 8 * down + lane / 4;
        int along = (piece / pieces_down % pieces_along * 4 + lane % 4) * run + index % run;
        return by_columns ? position{along, line} : position{line, along};
    }
};

} // namespace __kl::wmma

namespace nvcuda::wmma {

template <class Use, int Rows, int Columns, int Depth, class Type, class Layout = void>
struct alignas(8) fragment {
    static_assert(__kl::wmma::exists<Use, Rows, Columns, Depth, Type, Layout>(),
                  "wmma has no fragment of this shape, type and layout");
    typedef __kl::wmma::tile<Use, Rows, Columns, Depth, Type> __tile;
    typedef Type element_type;
    typedef typename __tile::element storage_element_type;
    enum { num_elements = __tile::elements, num_storage_elements = __tile::elements };

    storage_element_type x[num_storage_elements];
};

} // namespace nvcuda::wmma

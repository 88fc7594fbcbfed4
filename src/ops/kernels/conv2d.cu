// Cross-correlates images with one filter, whose size is fixed here. conv2d.c chooses the shape of
// the work and writes the kernel that calls this.
//
// A block makes one tile of the output, from a patch of the image that it copies to shared memory.
// A thread makes 4 columns of ROWS rows in registers. It takes the filter a group of taps at a
// time, and runs down the patch once for each group: every value that it reads serves all the
// outputs that need it, so nearly every instruction is a multiply-add.
//
// A filter too large for one patch is taken in pieces, with a patch for each.

namespace kernlink {

// The walk is over the tiles. Its slots are the image, the output, the tile's top and its left.
template <int Dims> struct conv2d_plan {
    long long height, width, out_height, out_width, pad_top, pad_left;
    long long image_strides[2], weight_strides[2], out_strides[2];
    walk<Dims, 4> tiles;
};

// Starts to copy N elements to shared memory, where they become values. Unless they exist, nothing
// is read and they become zeros. There is no branch, so that many copies are under way at once.
template <int N, class Stored, class Value>
__device__ __forceinline__ void fetch(bool exist, const Stored *from, Value *to) {
#if __CUDA_ARCH__ >= 800 && !defined(__KERNLINK_CPU__)
    if constexpr (sizeof(Stored) == sizeof(Value)) {
        constexpr int BYTES = N * sizeof(Value);
        unsigned address = unsigned(__cvta_generic_to_shared(to));
        if constexpr (BYTES < 16)
            asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(from),
                         "n"(BYTES), "r"(exist ? BYTES : 0));
        for (int byte = 0; byte + 16 <= BYTES; byte += 16)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address + byte),
                         "l"(reinterpret_cast<const char *>(from) + byte), "r"(exist ? 16 : 0));
    } else
#endif
    {
        constexpr int BYTES = N * sizeof(Stored), WORDS = (BYTES + 15) / 16;
        typedef typename word<BYTES / WORDS>::type bits;
        bits words[WORDS] = {};
        for (int w = 0; exist && w < WORDS; w++)
            words[w] = reinterpret_cast<const bits *>(from)[w];
        Stored stored[N];
        Value values[N];
        memcpy(static_cast<void *>(stored), words, BYTES);
#pragma unroll
        for (int n = 0; n < N; n++)
            values[n] = Value(stored[n]);
        store_chunk<Value, N>(values, to);
    }
}

__device__ __forceinline__ void wait_for_fetches() {
#if __CUDA_ARCH__ >= 800 && !defined(__KERNLINK_CPU__)
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

__device__ __forceinline__ int clamp(long long value, int most) {
    return value < 0 ? 0 : value > most ? most : int(value);
}

// A patch starts SKIP columns early, at a multiple of 4, and its column LEAD is under the tile's
// first. LOADS and STORES say how many elements one access to the image or the output can take.
template <class Stored, class Value, int THREADS, int FILTER_HEIGHT, int FILTER_WIDTH,
          int PIECE_HEIGHT, int PIECE_WIDTH, int GROUP_HEIGHT, int GROUP_WIDTH, int SKIP, int LEAD,
          int ACROSS, int ROWS, int LOADS, int STORES>
struct conv2d {
    static constexpr int TILE_WIDTH = ACROSS * 4, TILE_HEIGHT = THREADS / ACROSS * ROWS;
    static constexpr int PATCH_WIDTH = (TILE_WIDTH + SKIP + PIECE_WIDTH + 2) / 4 * 4;
    static constexpr int PATCH_HEIGHT = TILE_HEIGHT + PIECE_HEIGHT - 1;
    static constexpr int TAPS_WIDTH = (PIECE_WIDTH + 3) / 4 * 4;

    // Adds HEIGHT by WIDTH of the taps, from the thread's corner of the patch.
    template <int HEIGHT, int WIDTH>
    static __device__ __forceinline__ void add_group(const Value *patch, const Value *taps,
                                                     Value (&sums)[ROWS][4]) {
        constexpr int WINDOW = (SKIP + WIDTH + 6) / 4 * 4, PADDED = (WIDTH + 3) / 4 * 4;
        Value weights[HEIGHT][PADDED];
#pragma unroll
        for (int line = 0; line < ROWS + HEIGHT - 1; line++) {
            if (line < HEIGHT)
                load_chunk<Value, PADDED>(taps + line * TAPS_WIDTH, weights[line]);
            Value window[WINDOW];
            load_chunk<Value, WINDOW>(patch + line * PATCH_WIDTH, window);
#pragma unroll
            for (int x = 0; x < WIDTH; x++) {
#pragma unroll
                for (int row = 0; row < ROWS; row++) {
                    if (line - row >= 0 && line - row < HEIGHT) {
#pragma unroll
                        for (int c = 0; c < 4; c++)
                            sums[row][c] += weights[line - row][x] * window[SKIP + x + c];
                    }
                }
            }
        }
    }

    template <int HEIGHT>
    static __device__ __forceinline__ void add_band(const Value *patch, const Value *taps,
                                                    int width, Value (&sums)[ROWS][4]) {
        int x = 0;
#pragma unroll 1
        for (; x + GROUP_WIDTH <= width; x += GROUP_WIDTH)
            add_group<HEIGHT, GROUP_WIDTH>(patch + x, taps + x, sums);
        if constexpr (FILTER_WIDTH % GROUP_WIDTH != 0) {
            if (x < width)
                add_group<HEIGHT, FILTER_WIDTH % GROUP_WIDTH>(patch + x, taps + x, sums);
        }
    }

    static __device__ __forceinline__ void add_piece(const Value *patch, const Value *taps,
                                                     int height, int width,
                                                     Value (&sums)[ROWS][4]) {
        int y = 0;
#pragma unroll 1
        for (; y + GROUP_HEIGHT <= height; y += GROUP_HEIGHT)
            add_band<GROUP_HEIGHT>(patch + y * PATCH_WIDTH, taps + y * TAPS_WIDTH, width, sums);
        if constexpr (FILTER_HEIGHT % GROUP_HEIGHT != 0) {
            if (y < height)
                add_band<FILTER_HEIGHT % GROUP_HEIGHT>(patch + y * PATCH_WIDTH,
                                                       taps + y * TAPS_WIDTH, width, sums);
        }
    }

    // The part of a patch that lies inside the image.
    struct view {
        const Stored *corner;
        long long line_stride, column_stride;
        unsigned first_line, lines, first_column, columns;
    };

    // Copies WIDTH loads of every line, from a column on. A thread keeps to one column.
    template <int WIDTH>
    static __device__ __forceinline__ void fetch_strip(const view &in, int start, Value *patch) {
        constexpr int STEP = THREADS / WIDTH;
        unsigned line = threadIdx.x / WIDTH, column = start + threadIdx.x % WIDTH * LOADS;
        if (THREADS % WIDTH != 0 && line >= STEP)
            return;
        unsigned lines = column - in.first_column < in.columns ? in.lines : 0;
        const Stored *from = in.corner + line * in.line_stride + column * in.column_stride;
        patch += line * PATCH_WIDTH + column;
#pragma unroll
        for (int down = 0; down < PATCH_HEIGHT; down += STEP, from += STEP * in.line_stride)
            if (down + STEP <= PATCH_HEIGHT || line + down < PATCH_HEIGHT)
                fetch<LOADS>(line + down - in.first_line < lines, from, patch + down * PATCH_WIDTH);
    }

    // top and left are the patch's place in the image. Outside the image it is zero.
    template <class Plan>
    static __device__ __forceinline__ void fetch_patch(const Plan &plan, const Stored *image,
                                                       long long top, long long left,
                                                       Value *patch) {
        constexpr int STRIP = TILE_WIDTH / LOADS < THREADS ? TILE_WIDTH / LOADS : THREADS;
        view in;
        in.line_stride = plan.image_strides[0];
        in.column_stride = LOADS > 1 ? 1 : plan.image_strides[1];
        in.corner = image + top * in.line_stride + left * in.column_stride;
        in.first_line = clamp(-top, PATCH_HEIGHT);
        in.first_column = clamp(-left, PATCH_WIDTH);
        in.lines = clamp(plan.height - top, PATCH_HEIGHT) - in.first_line;
        in.columns = clamp(plan.width - left, PATCH_WIDTH) - in.first_column;
#pragma unroll
        for (int start = LEAD; start < LEAD + TILE_WIDTH; start += STRIP * LOADS)
            fetch_strip<STRIP>(in, start, patch);
        if constexpr (LEAD > 0)
            fetch_strip<LEAD / LOADS>(in, 0, patch);
        if constexpr (PATCH_WIDTH > LEAD + TILE_WIDTH)
            fetch_strip<(PATCH_WIDTH - LEAD - TILE_WIDTH) / LOADS>(in, LEAD + TILE_WIDTH, patch);
    }

    // Straight from the registers, where the rows of the output are aligned.
    static __device__ __forceinline__ void store_directly(const Value (&sums)[ROWS][4], Stored *out,
                                                          long long stride, int rows, int columns) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            Stored results[4];
#pragma unroll
            for (int c = 0; c < 4; c++)
                results[c] = Stored(sums[row][c]);
            if (row < rows && columns > 0)
                store_result<Stored, 4>(results, out + row * stride);
        }
    }

    template <class Index, int Dims>
    static __device__ __forceinline__ void run(const conv2d_plan<Dims> &plan, const Stored *image,
                                               const Stored *weights, Stored *out) {
        __shared__ __align__(16) Value patch[PATCH_HEIGHT * PATCH_WIDTH];
        __shared__ __align__(16) Value taps[PIECE_HEIGHT * TAPS_WIDTH];
        Index offsets[4] = {};
        plan.tiles.advance(Index(blockIdx.x), offsets);
        long long top = offsets[2], left = offsets[3];
        int thread = int(threadIdx.x % THREADS), row = thread / ACROSS * ROWS,
            column = thread % ACROSS * 4;
        int rows = clamp(plan.out_height - top, TILE_HEIGHT);
        int columns = clamp(plan.out_width - left, TILE_WIDTH);
        const Value *corner = patch + row * PATCH_WIDTH + column;
        Value sums[ROWS][4] = {};

#pragma unroll 1
        for (int y = 0; y < FILTER_HEIGHT; y += PIECE_HEIGHT) {
#pragma unroll 1
            for (int x = 0; x < FILTER_WIDTH; x += PIECE_WIDTH) {
                int height = least(PIECE_HEIGHT, FILTER_HEIGHT - y);
                int width = least(PIECE_WIDTH, FILTER_WIDTH - x);
                if (x || y)
                    __syncthreads();
                fetch_patch(plan, image + offsets[0], top - plan.pad_top + y,
                            left - plan.pad_left - SKIP + x, patch);
#pragma unroll
                for (int turn = 0; turn < PIECE_HEIGHT * TAPS_WIDTH; turn += THREADS) {
                    int at = turn + thread, down = at / TAPS_WIDTH, along = at % TAPS_WIDTH;
                    if (down < height && along < width)
                        fetch<1>(true,
                                 weights + (y + down) * plan.weight_strides[0] +
                                     (x + along) * plan.weight_strides[1],
                                 taps + at);
#ifdef __KERNLINK_CPU__ // a row's padding is loaded and never used, but check=True sees the load
                    else if (down < height)
                        taps[at] = Value();
#endif
                }
                wait_for_fetches();
                if (row < rows)
                    add_piece(corner, taps, height, width, sums);
            }
        }

        out += offsets[1];
        if constexpr (STORES > 1) {
            store_directly(sums, out + row * plan.out_strides[0] + column, plan.out_strides[0],
                           rows - row, columns - column);
        } else {
            // Through shared memory, so that a warp writes neighbouring elements.
            __syncthreads();
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                store_chunk<Value, 4>(sums[r], patch + (row + r) * TILE_WIDTH + column);
            __syncthreads();
            constexpr int STRIP = TILE_WIDTH < THREADS ? TILE_WIDTH : THREADS,
                          STEP = THREADS / STRIP;
#pragma unroll
            for (int start = 0; start < TILE_WIDTH; start += STRIP) {
                int y = thread / STRIP, x = start + thread % STRIP;
                int limit = x < columns ? rows - y : 0;
                Stored *to = out + y * plan.out_strides[0] + x * plan.out_strides[1];
#pragma unroll
                for (int down = 0; down < TILE_HEIGHT;
                     down += STEP, to += STEP * plan.out_strides[0]) {
                    Stored result = Stored(patch[(y + down) * TILE_WIDTH + x]);
                    if (down < limit)
                        *to = result;
                }
            }
        }
    }
};

} // namespace kernlink

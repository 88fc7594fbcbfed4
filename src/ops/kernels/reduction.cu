// Reduces some dimensions of a shape and keeps the others. reduction.c plans the walks and writes
// the kernel that calls this.
//
// A chunk lies along whichever dimension is closest in memory. If that one is kept (Across), a
// thread works on V results at once; otherwise on one. Such a share of the results is a unit, and
// several threads of a block, its lanes, divide a unit's chunks among them. With few units, several
// blocks do too. Each then leaves a partial result, and a second pass combines those.
//
// Nothing is atomic, so the order of the operations follows from the plan alone.

namespace kernlink {

// The outputs have the last slots.
template <int KeptDims, int ReducedDims, int Count> struct reduction_plan {
    long long is_second_pass, lane_bits;
    long long unit_count, chunk_count, split_count;
    long long span; // the chunks of a unit that one block takes
    long long tail; // the elements after the last chunk, if one dimension is reduced
    long long steps[Count];
    walk<KeptDims, Count> kept;
    walk<ReducedDims, Count> reduced;
};

// Converts an identity to the accumulator. For an integer type, INFINITY is its largest value.
template <class Sum, class Given> __device__ __forceinline__ Sum clamped(Given value) {
    return static_cast<Sum>(value);
}

template <class Sum> __device__ __forceinline__ Sum clamped(double value) {
    if constexpr (__is_class(Sum) || __is_union(Sum)) {
        return static_cast<Sum>(value);
    } else if constexpr (double(Sum(0.5)) == 0.5) {
        return Sum(value);
    } else {
        constexpr bool IS_SIGNED = Sum(-1) < Sum(0);
        constexpr Sum MOST = Sum(~0ull >> (64 - 8 * sizeof(Sum) + IS_SIGNED));
        constexpr Sum LEAST = IS_SIGNED ? Sum(-1 - (long long)MOST) : Sum(0);
        return value >= double(MOST) ? MOST : value <= double(LEAST) ? LEAST : Sum(value);
    }
}

template <class Sum> __device__ __forceinline__ Sum clamped(float value) {
    return clamped<Sum>(double(value));
}

// Stands for INFINITY in the braces of a struct's identity, so that each field gets its own
// extreme.
struct extreme {
    double value;

    __device__ __forceinline__ extreme operator-() const {
        return {-value};
    }
    template <class Field, class = decltype(Field(0.5))>
    __device__ __forceinline__ operator Field() const {
        return clamped<Field>(value);
    }
};

// One element of an output.
template <class Stored, class Value> struct result {
    Stored *to;

    template <class Given> __device__ __forceinline__ void store(const Given &value) const {
        *to = Stored(static_cast<Value>(value));
    }
};

// Returns the function that takes the expressions of finish, so the compiler finds their commas.
template <class... Results> __device__ __forceinline__ auto storing(Results... results) {
    return [=](auto... values) {
        static_assert(sizeof...(values) == sizeof...(Results),
                      "finish needs one expression for each output, with commas between them");
        if constexpr (sizeof...(values) == sizeof...(Results))
            (results.store(values), ...);
    };
}

// Leaves the result of each unit in its first lane. Neighbouring lanes are `apart` threads apart.
// A sum travels as 32-bit words, whatever its size and alignment, and passes through shared memory
// a batch of words at a time. The conditions around each barrier and shuffle hold for a whole
// block.
template <int Threads, class Rule, class Sum>
__device__ __forceinline__ Sum combine_lanes(Sum sum, int lane, int lanes, int apart) {
    constexpr int WORDS = (sizeof(Sum) + 3) / 4, BATCH = WORDS < 8 ? WORDS : 8;
    __shared__ unsigned passed[BATCH][Threads];
    for (int half = lanes / 2; half > 0; half /= 2) {
        int distance = half * apart;
        unsigned words[WORDS] = {};
        memcpy(words, &sum, sizeof sum);
        if (distance >= 32) {
            for (int first = 0; first < WORDS; first += BATCH) {
                __syncthreads();
                for (int w = 0; w < BATCH && first + w < WORDS; w++)
                    passed[w][threadIdx.x] = words[first + w];
                __syncthreads();
                for (int w = 0; w < BATCH && first + w < WORDS && lane < half; w++)
                    words[first + w] = passed[w][threadIdx.x + distance];
            }
        } else {
            for (int w = 0; w < WORDS; w++) {
#ifdef __KERNLINK_CPU__ // a word may be padding, and clang assumes that no argument is undefined
                volatile
#endif
                    unsigned word = words[w];
                words[w] = __shfl_down_sync(~0u, unsigned(word), distance);
            }
        }
        Sum other;
        memcpy(static_cast<void *>(&other), words, sizeof other);
        if (lane < half)
            sum = Rule::kl_reduce(sum, other);
    }
    return sum;
}

template <class Index, int Threads, int V, int U, bool Across, class Rule, class Sum, class Finish,
          int KeptDims, int ReducedDims, int Count, class... Operands>
__device__ __forceinline__ void reduction(const reduction_plan<KeptDims, ReducedDims, Count> &plan,
                                          Sum *partials, Finish finish, Operands... operands) {
    static_assert(__is_trivially_constructible(Sum, const Sum &) && alignof(Sum) <= 256,
                  "the accumulator moves between threads as bytes, so it must have no copy "
                  "constructor or destructor of its own, and an alignment of at most 256");
    // Several sums hide the latency of reduce, unless they are too large for the registers.
    constexpr int RESULTS = Across ? V : 1;
    constexpr int SUMS = Across ? V : sizeof(Sum) > 32 ? 1 : V < 4 ? V : 4;
    int lane_bits = int(plan.lane_bits), lanes = 1 << lane_bits, width = Threads >> lane_bits;
    int thread = int(threadIdx.x);
    int lane = Across ? thread / width : thread & (lanes - 1);
    Index unit = Index(blockIdx.x) * width + (Across ? thread & (width - 1) : thread >> lane_bits);
    bool has_unit = unit < Index(plan.unit_count);
    Index start[Count] = {};
    plan.kept.advance(has_unit ? unit : 0, start);
    Sum sums[SUMS];
#pragma unroll
    for (int s = 0; s < SUMS; s++)
        sums[s] = Rule::kl_identity();

    if (has_unit && plan.is_second_pass) {
#pragma unroll 4
        for (int split = lane; split < int(plan.split_count); split += lanes) {
#pragma unroll
            for (int r = 0; r < RESULTS; r++)
                sums[r] = Rule::kl_reduce(sums[r],
                                          partials[(split * plan.unit_count + unit) * RESULTS + r]);
        }
    } else if (has_unit) {
        Index begin = Index(blockIdx.y) * Index(plan.span), offsets[Count];
        Index end = least(begin + Index(plan.span), Index(plan.chunk_count));
        for (Index chunk = begin + lane; chunk < end; chunk += U * lanes) {
#pragma unroll
            for (int u = 0; u < U; u++) {
#pragma unroll
                for (int k = 0; k < Count; k++)
                    offsets[k] = start[k];
                plan.reduced.advance(least(chunk + u * lanes, end - 1), offsets);
                (operands.load(u, offsets, plan.steps), ...);
            }
            // The compiler would move a load down into the branch that uses it, so the usual case
            // has no branches.
            auto add = [&](int u) {
#pragma unroll
                for (int v = 0; v < V; v++)
                    sums[v % SUMS] =
                        Rule::kl_reduce(sums[v % SUMS], Rule::kl_map(operands.at(u, v)...));
            };
            if (chunk + (U - 1) * lanes < end) {
#pragma unroll
                for (int u = 0; u < U; u++)
                    add(u);
            } else {
#pragma unroll
                for (int u = 0; u < U - 1; u++)
                    if (chunk + u * lanes < end)
                        add(u);
            }
        }
        if constexpr (!Across && ReducedDims == 1 && V > 1) {
            for (int t = lane; t < int(plan.tail) && blockIdx.y == 0; t += lanes) {
#pragma unroll
                for (int k = 0; k < Count; k++)
                    offsets[k] =
                        start[k] + (Index(plan.chunk_count) * V + t) * Index(plan.steps[k]);
                (operands.load_one(offsets), ...);
                sums[0] = Rule::kl_reduce(sums[0], Rule::kl_map(operands.at(0, 0)...));
            }
        }
#pragma unroll
        for (int s = RESULTS; s < SUMS; s++)
            sums[0] = Rule::kl_reduce(sums[0], sums[s]);
    }

#pragma unroll
    for (int r = 0; r < RESULTS; r++) {
        Sum sum = combine_lanes<Threads, Rule>(sums[r], lane, lanes, Across ? width : 1);
        if (has_unit && lane == 0 && gridDim.y > 1) {
            partials[(blockIdx.y * plan.unit_count + unit) * RESULTS + r] = sum;
        } else if (has_unit && lane == 0) {
            Index offsets[Count];
#pragma unroll
            for (int k = 0; k < Count; k++)
                offsets[k] = start[k] + r * Index(plan.steps[k]);
            finish(sum, offsets);
        }
    }
}

} // namespace kernlink

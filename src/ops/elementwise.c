/* Plans an elementwise operation, for kernels/elementwise.cu. */
#include "ops/recipe.h"

#include <stdlib.h>

/* A tile is this many elements wide, so that it has whole cache lines of each array. */
enum { TILE = 32, TILE_BYTES_DOWN = 256 };
enum { THREADS = 256, MOST_UNROLL = 8 };

/* An output may be larger than all the inputs. */
static kl_error *find_shape(kl_job *job) {
    kl_error *err = kl_job_broadcast_all(job, job->op->param_count);
    job->out_ndim = job->ndim;
    memcpy(job->out_shape, job->shape, (size_t)job->ndim * sizeof *job->shape);
    return err;
}

/* The array whose memory sets the order and the alignment: the first output, else an input. Where
 * there are only pointers it is one of those, whose strides in the walk are 0. */
static size_t find_lead(const kl_job *job) {
    size_t count = job->op->param_count, pointer = 0;
    for (size_t n = 0; n < count; n++) {
        size_t k = (job->op->input_count + n) % count;
        if (kl_job_walks(job, k))
            return k;
        pointer = job->operands[k].is_array ? k : pointer;
    }
    return pointer;
}

static kl_access access_of(const kl_job *job, const kl_walk *walk, size_t k, int64_t head,
                           int32_t width) {
    return kl_operand_access(&job->operands[k], walk->dims[0].strides[k + 1], head, width,
                             kl_walk_keeps_alignment(walk, 1, k + 1, width));
}

/* Chooses the chunks of a walk with one dimension, and returns how many elements come before them.
 * An input that is aligned otherwise than the lead is read from the words on both sides of each
 * chunk, so the first chunk and the last are then left to the edges. */
static int64_t cut_line(const kl_job *job, kl_walk *walk, size_t lead, kl_op_recipe *recipe) {
    int32_t width = recipe->width;
    size_t size = kl_dtype_size(job->operands[lead].dtype);
    int64_t head =
        (int64_t)((-(uintptr_t)job->operands[lead].tensor.data & (width * size - 1)) / size);
    int64_t margin = 0, length = walk->dims[0].length;
    for (size_t k = 0; k < job->op->param_count; k++) {
        kl_access access = access_of(job, walk, k, head, width);
        if (access == KL_SCATTERED && k < job->op->input_count &&
            walk->dims[0].strides[k + 1] == 1 && job->operands[k].dtype.bits * width == 128) {
            access = KL_SHIFTED;
            margin = width;
        }
        recipe->operands[k].access = (uint8_t)access;
    }
    head = head + margin < length ? head + margin : length;
    walk->dims[0].length = length - head > margin ? length - head - margin : 0;
    kl_walk_chunk(walk, width);
    return head;
}

static int64_t largest_divisor(int64_t length, int64_t most) {
    while (length % most)
        most--;
    return most;
}

/* An input that is transposed would give up one element of each cache line to a block. */
static void tile_for_transposes(const kl_job *job, kl_walk *walk, int32_t width) {
    for (size_t slot = 1; slot <= job->op->param_count; slot++) {
        for (int d = 1;
             llabs(walk->dims[0].strides[slot]) >= (int64_t)TILE * width && d < walk->count; d++) {
            if (llabs(walk->dims[d].strides[slot]) != 1)
                continue;
            int64_t across = largest_divisor(walk->dims[0].length, width < 8 ? TILE / width : 4);
            int64_t down = largest_divisor(
                walk->dims[d].length,
                TILE_BYTES_DOWN / (int64_t)kl_dtype_size(job->operands[slot - 1].dtype));
            if (across * width >= TILE / 4 && down >= TILE / 4)
                kl_walk_tile(walk, across, d, down);
            return;
        }
    }
}

/* With several dimensions there are no edges, so the chunks shrink until they fit the rows. */
static void cut_rows(const kl_job *job, kl_walk *walk, size_t lead, kl_op_recipe *recipe) {
    while (recipe->width > 1 && (walk->dims[0].length % recipe->width ||
                                 access_of(job, walk, lead, 0, recipe->width) != KL_ALIGNED))
        recipe->width /= 2;
    for (size_t k = 0; k < job->op->param_count; k++)
        recipe->operands[k].access = (uint8_t)access_of(job, walk, k, 0, recipe->width);
    recipe->is_narrow = kl_reach_is_narrow(kl_walk_reach(walk));
    kl_walk_chunk(walk, recipe->width);
    tile_for_transposes(job, walk, recipe->width);
}

/* The memory is kept busy if each thread waits for 16 bytes of an input, and more only costs. But
 * a lone input of a narrow result needs twice that, to cover the arithmetic. */
static int32_t choose_unroll(const kl_job *job, size_t lead, int32_t width) {
    if (!kl_job_walks(job, lead))
        return 1;
    size_t inputs = job->op->input_count, read = 0;
    for (size_t k = 0; k < inputs; k++)
        read += kl_job_walks(job, k);
    int32_t unroll = kl_job_chunk_width(job, read ? inputs : job->op->param_count) / width;
    if (unroll == 1 && read == 1 && job->operands[lead].dtype.bits < 32)
        return 2;
    return unroll < MOST_UNROLL ? unroll : MOST_UNROLL;
}

static kl_error *run(kl_job *job) {
    const kl_op *op = job->op;
    size_t lead = find_lead(job);
    kl_walk walk;
    kl_walk_over_job(&walk, job, UINT64_MAX, op->param_count);
    kl_walk_simplify(&walk, lead + 1);
    int64_t length = kl_walk_length(&walk), head = 0;
    kl_op_recipe recipe;
    kl_op_recipe_start(&recipe, job);
    recipe.width =
        walk.dims[0].strides[lead + 1] == 1 ? kl_job_chunk_width(job, op->param_count) : 1;
    kl_plan plan;
    plan.count = 4;
    kl_plan_add(&plan, walk.dims[0].strides, walk.slot_count);
    if (walk.count == 1)
        head = cut_line(job, &walk, lead, &recipe);
    else
        cut_rows(job, &walk, lead, &recipe);
    int64_t chunks = kl_walk_length(&walk);
    plan.words[0] = chunks;
    plan.words[1] = head;
    plan.words[2] = length - chunks * recipe.width;
    plan.words[3] = 0;
    for (size_t k = op->input_count; k < op->param_count; k++)
        plan.words[3] |= (int64_t)job->operands[k].is_new << k;
    kl_plan_add_walk(&plan, &walk);
    recipe.dims = walk.count;
    recipe.threads = THREADS;
    recipe.unroll = choose_unroll(job, lead, recipe.width);

    int64_t blocks = chunks ? kl_divide_up(chunks, (int64_t)recipe.threads * recipe.unroll) : 1;
    return kl_op_recipe_launch(&recipe, job, &plan, NULL, blocks, 1);
}

static kl_error *run_replacement(kl_job *job) {
    size_t count = job->op->param_count, length = job->operands[count - 1].layout.count;
    kl_arg args[KL_MAX_PARAMS + 1];
    for (size_t k = 0; k < count; k++) {
        if (job->operands[k].is_array && job->operands[k].layout.count != length)
            return kl_job_refuse(job, k, "would be broadcast, which a replacement cannot do",
                                 "pass an array of that shape", "an array of shape %s",
                                 kl_words_of_shape(job->shape, job->ndim).text);
        args[k] = job->operands[k].given;
    }
    args[count] = kl_arg_uint(length);
    return kl_job_launch_replacement(job, (int64_t)length, 1, args, count + 1);
}

static void write_kernel(const kl_op *op, const kl_op_recipe *recipe, kl_buf *out) {
    kl_buf_puts(
        out,
        "struct kl_body : ::kernlink::body_scope { __device__ __forceinline__ void operator()(");
    kl_source_add_values(op, recipe, op->param_count, out);
    kl_buf_puts(out, ") const {");
    kl_source_add_text(out, "<body>", op->body);
    kl_buf_puts(out, "; }};\n");
    kl_source_add_head(op, recipe, out);
    kl_buf_printf(out, "const ::kernlink::elementwise_plan<%d, %zu> kl_plan", recipe->dims,
                  op->param_count + 1);
    kl_source_add_params(op, recipe, op->param_count, out);
    kl_buf_printf(out, ") {\n  ::kernlink::elementwise<%s, %d, %d, %d>(kl_plan, kl_body()",
                  kl_index_type(recipe), recipe->threads, recipe->width, recipe->unroll);
    kl_source_add_operands(op, recipe, op->param_count, out);
    kl_buf_puts(out, ");\n}\n");
}

const kl_op_kind kl_elementwise_kind = {"elementwise.cu", find_shape, run, run_replacement,
                                        write_kernel};

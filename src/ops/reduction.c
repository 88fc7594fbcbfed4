/* Plans a reduction, for kernels/reduction.cu.
 *
 * The order of its operations follows from the dtypes, shapes and strides. Addresses choose only
 * how a chunk is loaded, and nothing depends on the GPU, so a result has the same bits each time.
 */
#include "base/text.h"
#include "cxx/lexer.h"
#include "ops/array.h"
#include "ops/recipe.h"

#include <inttypes.h>
#include <stdio.h>

/* In the recipe. FINISH_SEES has a bit for each input that is the same for every element. */
enum { IS_ACROSS, REDUCED_DIMS, FINISH_SEES };
enum { WARP = 32, THREADS = 256, UNROLL = 4 };
/* Enough blocks keep any GPU's memory busy to the end. A thread's turn is UNROLL chunks. */
enum { ENOUGH_BLOCKS = 2048, LEAST_TURNS = 4 };
/* A larger accumulator gets fewer blocks, so that the partial results take no more room. */
enum { LARGE_SUM = 64 };

static kl_error *read_axes(kl_job *job) {
    const kl_op_call_opts *opts = job->opts;
    job->reduced = opts->axes ? 0 : UINT64_MAX;
    for (size_t i = 0; opts->axes && i < opts->axis_count; i++) {
        int64_t given = opts->axes[i], axis = given < 0 ? given + job->ndim : given;
        bool is_outside = axis < 0 || axis >= job->ndim;
        if (is_outside || job->reduced >> axis & 1)
            return kl_error_new(KL_ERROR_ARGUMENT,
                                "cannot run %s: axis %" PRId64 " %s\n  expected: distinct axes of "
                                "the shape %s, counted from 0 or back from -1",
                                job->op->name, given,
                                is_outside ? "is out of range" : "is repeated",
                                kl_words_of_shape(job->shape, job->ndim).text);
        job->reduced |= (uint64_t)1 << axis;
    }
    return NULL;
}

static kl_error *find_shape(kl_job *job) {
    kl_error *err = kl_job_broadcast_all(job, job->op->input_count);
    if (!err)
        err = read_axes(job);
    for (int32_t d = 0; !err && d < job->ndim; d++)
        if (!(job->reduced >> d & 1) || job->opts->flags & KL_OP_KEEP_DIMS)
            job->out_shape[job->out_ndim++] = job->reduced >> d & 1 ? 1 : job->shape[d];
    return err;
}

/* The slot of the input that covers the most memory. */
static size_t find_lead(const kl_job *job) {
    size_t lead = 0;
    for (size_t k = 0; k < job->op->input_count; k++)
        if (kl_job_walks(job, k) &&
            (!lead || job->operands[k].layout.size > job->operands[lead - 1].layout.size))
            lead = k + 1;
    return lead;
}

static void start_walks(const kl_job *job, size_t lead, kl_walk *kept, kl_walk *reduced) {
    size_t inputs = job->op->input_count;
    kl_walk_over_job(kept, job, ~job->reduced, inputs);
    kl_walk_over_job(reduced, job, job->reduced, inputs);
    bool keeps_dims = job->opts->flags & KL_OP_KEEP_DIMS;
    for (int32_t from_last = 0, at = 0; from_last < job->ndim; from_last++) {
        if (job->reduced >> (job->ndim - 1 - from_last) & 1)
            continue;
        for (size_t k = inputs; k < job->op->param_count; k++)
            kept->dims[at].strides[k + 1] =
                kl_operand_stride(&job->operands[k], keeps_dims ? from_last : at);
        at++;
    }
    if (!kl_walk_length(reduced)) {
        kl_walk_start(reduced, reduced->slot_count);
        kl_walk_add(reduced, 0);
    }
    kl_walk_simplify(kept, lead);
    kl_walk_simplify(reduced, lead);
}

static void choose_chunks(const kl_job *job, size_t lead, const kl_walk *along,
                          const kl_walk *other, kl_op_recipe *recipe) {
    int64_t length = along->dims[0].length;
    bool may_have_tail = !recipe->own[IS_ACROSS] && along->count == 1;
    int32_t width =
        along->dims[0].strides[lead] == 1 ? kl_job_chunk_width(job, job->op->input_count) : 1;
    while (width > 1 && (may_have_tail ? length < width : length % width != 0))
        width /= 2;
    recipe->width = width;
    for (size_t k = 0; k < job->op->input_count; k++)
        recipe->operands[k].access =
            (uint8_t)kl_operand_access(&job->operands[k], along->dims[0].strides[k + 1], 0, width,
                                       kl_walk_keeps_alignment(along, 1, k + 1, width) &&
                                           kl_walk_keeps_alignment(other, 0, k + 1, width));
}

/* The log of how many threads share a unit that has this many chunks. Lanes are added while each
 * has enough to do, or while the block would otherwise have idle threads. Across, a warp keeps to
 * neighbouring units, and otherwise it soon gets a whole unit, so that its loads lie together. */
static int64_t choose_lanes(const kl_op_recipe *recipe, int64_t units, int64_t items) {
    int64_t lanes = 1, bits = 0, threads = recipe->threads;
    bool is_across = recipe->own[IS_ACROSS];
    for (; lanes < threads && lanes < items; lanes *= 2, bits++) {
        int64_t width = threads / lanes;
        bool is_spare = width / 2 >= units; /* half of the block would have no unit */
        bool is_busy =
            items >= lanes * 2 * recipe->unroll * (is_across || lanes >= WARP ? LEAST_TURNS : 1);
        if (!is_spare && (!is_busy || (is_across && width <= WARP)))
            break;
    }
    return bits;
}

/* The first fields of the kernel's plan. */
typedef struct division {
    int64_t is_second_pass, lane_bits, units, chunks, splits, span, tail;
} division;

static int64_t count_blocks(const kl_op_recipe *recipe, const division *d) {
    return kl_divide_up(d->units, recipe->threads >> d->lane_bits);
}

static void divide(const kl_op_recipe *recipe, int64_t sum_size, division *d) {
    d->lane_bits = choose_lanes(recipe, d->units, d->chunks);
    int64_t turn = (int64_t)recipe->unroll << d->lane_bits, turns = kl_divide_up(d->chunks, turn);
    int64_t splits = ENOUGH_BLOCKS / kl_divide_up(sum_size, LARGE_SUM) / count_blocks(recipe, d);
    splits = splits < turns / LEAST_TURNS ? splits : turns / LEAST_TURNS;
    d->span = splits > 1 ? kl_divide_up(turns, splits) * turn : d->chunks;
    d->splits = splits > 1 ? kl_divide_up(d->chunks, d->span) : 1;
}

static kl_error *launch(const kl_job *job, const kl_op_recipe *recipe, const division *d,
                        kl_plan *plan, const kl_array *partials) {
    memcpy(plan->words, d, sizeof *d);
    kl_arg extra = partials ? kl_arg_tensor(kl_array_tensor(partials)) : kl_arg_pointer(NULL);
    return kl_op_recipe_launch(recipe, job, plan, &extra, count_blocks(recipe, d),
                               d->is_second_pass ? 1 : d->splits);
}

static kl_error *launch_passes(const kl_job *job, const kl_op_recipe *recipe, int64_t sum_size,
                               division *d, kl_plan *plan) {
    kl_array *partials = NULL;
    kl_error *err = NULL;
    const kl_operand *out = &job->operands[job->op->input_count];
    if (d->splits > 1)
        err = kl_array_make(job->site.device, job->opts->stream, (kl_dtype){KL_DTYPE_UINT, 8, 1}, 3,
                            (int64_t[]){d->splits, (int64_t)out->layout.count, sum_size}, false,
                            &partials);
    if (!err)
        err = launch(job, recipe, d, plan, partials);
    if (!err && partials) {
        /* There is little to read, so the time is that of the longest chain of loads. */
        d->is_second_pass = true;
        d->lane_bits = 0;
        while (2 << d->lane_bits <= recipe->threads && 4 << d->lane_bits < d->splits)
            d->lane_bits++;
        err = launch(job, recipe, d, plan, partials);
    }
    kl_array_free(partials);
    return err;
}

/* An input that is called a is hidden by the reduced value. */
static int32_t find_fixed_inputs(const kl_job *job) {
    int32_t bits = 0;
    for (size_t k = 0; k < job->op->input_count; k++)
        if ((!kl_job_walks(job, k) || !job->operands[k].tensor.ndim) &&
            !kl_equal(job->op->params[k].name, "a"))
            bits |= 1 << k;
    return bits;
}

static kl_error *run(kl_job *job) {
    size_t lead = find_lead(job);
    kl_walk kept, reduced;
    start_walks(job, lead, &kept, &reduced);
    kl_op_recipe recipe;
    kl_op_recipe_start(&recipe, job);
    bool is_across =
        kl_walk_dim_rank(&kept.dims[0], lead) < kl_walk_dim_rank(&reduced.dims[0], lead);
    kl_walk *along = is_across ? &kept : &reduced;
    recipe.own[IS_ACROSS] = is_across;
    recipe.own[REDUCED_DIMS] = reduced.count;
    recipe.own[FINISH_SEES] = find_fixed_inputs(job);
    recipe.dims = kept.count;
    recipe.threads = THREADS;
    recipe.unroll = UNROLL;
    recipe.is_narrow = kl_reach_is_narrow(kl_walk_reach(&kept) + kl_walk_reach(&reduced));
    choose_chunks(job, lead, along, is_across ? &reduced : &kept, &recipe);

    division d = {.tail = along->dims[0].length % recipe.width};
    kl_plan plan;
    plan.count = sizeof d / sizeof *plan.words;
    kl_plan_add(&plan, along->dims[0].strides, along->slot_count);
    kl_walk_chunk(along, recipe.width);
    kl_plan_add_walk(&plan, &kept);
    kl_plan_add_walk(&plan, &reduced);
    d.units = kl_walk_length(&kept);
    d.chunks = kl_walk_length(&reduced);

    /* Only the compiler knows a struct's size, which it gives as that of a row of kl_partials. */
    kl_kernel *kernel = NULL;
    kl_error *err = kl_op_recipe_kernel(&recipe, job, &kernel);
    if (err)
        return err;
    int64_t sum_size = kl_slot_row_size(&kernel->slots[1]);
    divide(&recipe, sum_size, &d);
    return launch_passes(job, &recipe, sum_size, &d, &plan);
}

/* An expression is converted by `cast`, and a list in braces initialises the accumulator. */
static void write_function(kl_buf *out, const char *name, const char *params, const char *cast,
                           const char *expression) {
    kl_words file;
    snprintf(file.text, sizeof file.text, "<%s>", name);
    kl_lexer lexer = kl_lexer_over(expression, strlen(expression));
    bool is_list = kl_token_is(kl_lexer_next(&lexer), "{");
    kl_add_line_directive(out, "<parameters>");
    kl_buf_printf(out, "static __device__ __forceinline__ kl_sum kl_%s(%s) { return ", name,
                  params);
    if (!is_list)
        kl_buf_printf(out, "%s<kl_sum>((", cast);
    kl_source_add_text(out, file.text, expression);
    kl_buf_puts(out, is_list ? "; }\n" : ")); }\n");
}

static void write_rule(const kl_op *op, const kl_op_recipe *recipe, kl_buf *out) {
    kl_buf values = {0};
    kl_source_add_values(op, recipe, op->input_count, &values);
    kl_buf_puts(out, "struct kl_rule {\n");
    write_function(out, "map", kl_buf_text(&values), "static_cast", op->body);
    write_function(out, "reduce", "const kl_sum a, const kl_sum b", "static_cast", op->reduce);
    kl_buf identity = {0};
    const char *const fields[][2] = {{"INFINITY", "::kernlink::extreme{INFINITY}"}};
    kl_text_add_respelled(&identity, op->identity, fields,
                          op->accumulator && strchr(op->identity, '{'));
    write_function(out, "identity", "", "::kernlink::clamped", kl_buf_text(&identity));
    out->failed |= identity.failed;
    kl_buf_free(&identity);
    out->failed |= values.failed;
    kl_buf_free(&values);

    kl_add_line_directive(out, "<parameters>");
    kl_buf_puts(out, "template <class kl_Store> static __device__ __forceinline__ void "
                     "kl_finish(kl_Store kl_store, const kl_sum a");
    for (size_t k = 0; k < op->input_count; k++) {
        if (kl_finish_sees(recipe, k)) {
            kl_buf_puts(out, ", ");
            kl_source_add_value(op, recipe, k, out);
        }
    }
    kl_buf_puts(out, ") { kl_store(");
    kl_source_add_text(out, "<finish>", op->finish);
    kl_buf_puts(out, "); }\n};\n");
}

/* Appends a lambda that finishes a sum, and stores its results at the outputs' offsets. */
static void write_finish(const kl_op *op, const kl_op_recipe *recipe, kl_buf *out) {
    kl_buf_printf(
        out, "[=](const kl_sum &kl_a, const %s *kl_at) { kl_rule::kl_finish(::kernlink::storing(",
        kl_index_type(recipe));
    for (size_t k = op->input_count; k < op->param_count; k++) {
        kl_dtype dtype = recipe->operands[k].dtype;
        kl_buf_printf(out, "%s::kernlink::result<%s, %s>{(%s *)kl_%zu + kl_at[%zu]}",
                      k > op->input_count ? ", " : "", kl_stored_type(dtype), kl_value_type(dtype),
                      kl_stored_type(dtype), k, k + 1);
    }
    kl_buf_puts(out, "), kl_a");
    for (size_t k = 0; k < op->input_count; k++) {
        if (kl_finish_sees(recipe, k)) {
            kl_buf_puts(out, ", ");
            kl_source_add_fixed(op, recipe, k, out);
            kl_buf_puts(out, ".value");
        }
    }
    kl_buf_puts(out, "); }");
}

static void write_kernel(const kl_op *op, const kl_op_recipe *recipe, kl_buf *out) {
    kl_buf_puts(out, "using kl_sum = ");
    if (op->accumulator)
        kl_source_add_text(out, "<accumulator>", op->accumulator);
    else
        kl_buf_puts(out, kl_value_type(recipe->operands[op->input_count].dtype));
    kl_buf_puts(out, ";\n");
    write_rule(op, recipe, out);
    kl_source_add_head(op, recipe, out);
    kl_buf_printf(out,
                  "const ::kernlink::reduction_plan<%d, %d, %zu> kl_plan, "
                  "unsigned char (*kl_partials)[sizeof(kl_sum)]",
                  recipe->dims, recipe->own[REDUCED_DIMS], op->param_count + 1);
    kl_source_add_params(op, recipe, op->param_count, out);
    kl_buf_printf(out,
                  ") {\n  ::kernlink::reduction<%s, %d, %d, %d, %d, kl_rule>(kl_plan, "
                  "(kl_sum *)kl_partials,\n    ",
                  kl_index_type(recipe), recipe->threads, recipe->width, recipe->unroll,
                  recipe->own[IS_ACROSS]);
    write_finish(op, recipe, out);
    kl_source_add_operands(op, recipe, op->input_count, out);
    kl_buf_puts(out, ");\n}\n");
}

bool kl_finish_sees(const kl_op_recipe *recipe, size_t input) {
    return recipe->own[FINISH_SEES] >> input & 1;
}

const kl_op_kind kl_reduction_kind = {"reduction.cu", find_shape, run, NULL, write_kernel};

/* Tuning: compile every configuration at once, then check and time each in turn. */
#include "base/interrupt.h"
#include "base/pool.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/threads.h"
#include "cache/cache.h"
#include "module/flat.h"
#include "tune/holds.h"
#include "tune/measure.h"
#include "tune/snapshot.h"
#include "tune/tuning.h"

static const double seconds_each = 0.05;
/* A configuration that is this many times slower than the best so far gets only its warm-up. */
static const double hopeless_factor = 3;

static KL_PRINTF(2, 3) void show(const kl_search *s, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (s->opts.flags & KL_TUNE_PROGRESS)
        kl_progress_vshow(format, args);
    va_end(args);
}

/* Compiling */

static bool has_same_kernel(const kl_config *a, const kl_config *b) {
    static const char *const none[] = {NULL};
    const char *const *x = a->defines ? a->defines : none;
    const char *const *y = b->defines ? b->defines : none;
    for (; *x && *y && kl_equal(*x, *y); x++)
        y++;
    return !*x && !*y && kl_equal(a->name, b->name);
}

static kl_error *compile(const kl_search *s, kl_trial *t) {
    kl_error *err = kl_module_vary(s->module, t->config->defines, t->config->name, &t->module);
    if (err || (err = kl_module_kernel(t->module, t->config->name, &t->kernel)))
        return err;
    kl_kernel *flat;
    err = kl_kernel_choose(t->kernel, s->form, s->args, &t->kernel);
    return err ? err : kl_kernel_flatten(t->kernel, s->form, &flat);
}

/* Each compiling thread takes the next trial from this queue. */
typedef struct compile_queue {
    const kl_search *search;
    size_t total;
    atomic_size_t next, done;
} compile_queue;

static void *compile_some(void *argument) {
    compile_queue *queue = argument;
    const kl_tuning *tuning = queue->search->tuning;
    for (size_t i; (i = atomic_fetch_add(&queue->next, 1)) < tuning->count;) {
        kl_trial *t = &tuning->trials[i];
        if (t->original != t)
            continue;
        show(queue->search, "[%zu/%zu] compiling %s", (size_t)queue->done, queue->total,
             t->config->name);
        t->failure = kl_is_interrupted() ? kl_error_interrupted() : compile(queue->search, t);
        queue->done++;
    }
    return NULL;
}

static void compile_all(const kl_search *s) {
    kl_trial *trials = s->tuning->trials, *end = trials + s->tuning->count;
    compile_queue queue = {.search = s};
    for (kl_trial *t = trials; t < end; t++) {
        t->original = trials;
        while (!has_same_kernel(t->original->config, t->config))
            t->original++;
        queue.total += t->original == t;
    }
    size_t cores = kl_pool_cores();
    kl_threads_run(compile_some, &queue, queue.total < cores ? queue.total : cores);
    for (kl_trial *t = trials; t < end; t++) {
        const kl_trial *original = t->original;
        if (original != t && original->failure)
            t->failure = kl_error_new(kl_error_code(original->failure), "%s",
                                      kl_error_message(original->failure));
        else if (original != t)
            *t = (kl_trial){t->config, t->launch, t->original, kl_module_retain(original->module),
                            .kernel = original->kernel};
    }
}

/* Trying */

/* Checks the launch, and runs nothing. Free *out either way. */
static kl_error *record(const kl_search *s, const kl_trial *t, kl_graph **out) {
    kl_device *running;
    kl_error *err = kl_graph_begin(out);
    if (err)
        return err;
    kl_kernel *flat = kl_kernel_recall_flat(t->kernel, s->form);
    err = kl_launch_run(flat, &t->launch, s->args, s->count, &running);
    kl_error *ending = kl_graph_end(*out);
    kl_error_free(err ? ending : NULL);
    return err ? err : ending;
}

/* A plain check lets a configuration write too little, if the arrays nearly hold the right values
 * already. The other two do not, but a right kernel may fail them, as by reading its output. */
typedef enum check_kind { PLAIN, FROM_NAN, EVERY_CHANGE } check_kind;

static kl_error *check(const kl_search *s, kl_graph *graph, check_kind kind) {
    kl_snapshot snapshot;
    kl_error *err = kl_snapshot_take(graph, s->opts.stream, &snapshot);
    if (err)
        return err;
    kl_answer *before = NULL;
    if (kind == FROM_NAN)
        err = kl_answers_spoil(s);
    if (kind == EVERY_CHANGE)
        err = kl_answers_copy_arguments(s, &before);
    if (!err)
        err = kl_graph_run(graph, s->opts.stream);
    if (!err)
        err = kl_answers_compare(s);
    if (!err && before)
        err = kl_answers_compare_changes(s, before);
    kl_answers_free(before, s->count);
    return kl_snapshot_end(&snapshot, err);
}

static kl_error *record_and_check(const kl_search *s, const kl_trial *t, check_kind kind) {
    kl_graph *graph = NULL;
    kl_error *err = record(s, t, &graph);
    if (!err)
        err = graph->step_count ? check(s, graph, kind)
                                : kl_error_new(KL_ERROR_ARGUMENT, "its grid is empty");
    kl_graph_free(graph);
    return err;
}

/* Frees err. */
static bool succeeds(kl_error *err) {
    kl_error_free(err);
    return !err;
}

static bool any_passes(const kl_search *s, check_kind kind) {
    const kl_trial *t = s->tuning->trials, *end = t + s->tuning->count;
    while (t < end && (t->failure || !succeeds(record_and_check(s, t, kind))))
        t++;
    return t < end;
}

static bool is_unsure(const kl_search *s, check_kind passed) {
    return kl_answers_are_blank(s) || (passed != FROM_NAN && succeeds(kl_answers_compare(s)));
}

/* The strictest check that any configuration passes, and that each therefore must. */
static check_kind choose_check(const kl_search *s) {
    if (kl_answers_can_spoil(s) && any_passes(s, FROM_NAN))
        return FROM_NAN;
    return any_passes(s, EVERY_CHANGE) ? EVERY_CHANGE : PLAIN;
}

/* The reference may launch the module's own kernels, so their variables are put back after it. */
static kl_error *get_answers(kl_search *s) {
    const kl_trial *t = s->tuning->trials, *end = t + s->tuning->count;
    kl_graph *graph = NULL;
    kl_snapshot snapshot;
    bool is_taken = false;
    for (; s->opts.reference && !s->answers && !is_taken && t < end; t++) {
        kl_graph_free(graph);
        graph = NULL;
        is_taken = t->kernel && !t->failure && succeeds(record(s, t, &graph)) &&
                   graph->step_count &&
                   succeeds(kl_snapshot_take(graph, s->opts.stream, &snapshot));
    }
    kl_error *err = kl_answers_get(s);
    if (is_taken)
        err = kl_snapshot_end(&snapshot, err);
    kl_graph_free(graph);
    return err;
}

/* With an empty grid there is nothing to time, and nothing can be faster. */
static kl_error *try_one(const kl_search *s, kl_trial *t, check_kind kind, double best) {
    kl_benchmark_opts opts = {sizeof opts, s->opts.stream, seconds_each,
                              s->opts.flags & KL_TUNE_COLD ? KL_BENCHMARK_COLD : 0};
    kl_graph *graph = NULL;
    kl_timing timing = {0};
    kl_error *err = record(s, t, &graph);
    if (!err && !graph->step_count && !s->is_empty)
        err = kl_error_new(KL_ERROR_ARGUMENT, "its grid is empty");
    if (!err && graph->step_count && s->answers && kind == FROM_NAN)
        err = check(s, graph, PLAIN);
    if (!err && graph->step_count && s->answers)
        err = check(s, graph, kind);
    if (!err && graph->step_count)
        err = kl_graph_measure(graph, &opts, hopeless_factor * best, &timing);
    kl_graph_free(graph);
    t->seconds = err ? 0 : timing.median;
    return err;
}

static kl_error *refuse_all(const kl_tuning *tuning) {
    enum { MOST_LISTED = 4 };
    const kl_error *first = tuning->trials->failure;
    kl_buf text = {0};
    kl_buf_printf(&text, "none of the %zu configurations works", tuning->count);
    for (size_t i = 0, listed = 0; i < tuning->count && listed < MOST_LISTED; i++) {
        const char *reason = kl_tuning_skipped(tuning, i);
        if (i && kl_equal(reason, kl_tuning_skipped(tuning, i - 1)))
            continue;
        kl_buf_printf(&text, "\nwith %s: %s", tuning->trials[i].config->label, reason);
        listed++;
    }
    return kl_error_from_buf(kl_error_code(first), &text);
}

/* A fault ruins a GPU's context, and then no other configuration can be tried. */
static kl_error *try_all(const kl_search *s, check_kind kind) {
    kl_tuning *tuning = s->tuning;
    const kl_trial *best = NULL;
    for (size_t i = 0; i < tuning->count; i++) {
        kl_trial *t = &tuning->trials[i];
        if (kl_is_interrupted())
            return kl_error_interrupted();
        if (t->failure)
            continue;
        show(s, "[%zu/%zu] timing %s", i, tuning->count, t->config->label);
        t->failure = try_one(s, t, kind, best ? best->seconds : 0);
        kl_error *err = t->failure ? kl_stream_wait(s->device, s->opts.stream) : NULL;
        if (!err && kl_error_code(t->failure) == KL_ERROR_NO_MEMORY)
            err = kl_error_new(KL_ERROR_NO_MEMORY, "%s", kl_error_message(t->failure));
        if (err)
            return kl_error_wrap(err, "with %s", t->config->label);
        if (!t->failure && (!best || t->seconds < best->seconds))
            best = t;
    }
    if (best)
        tuning->winner = (size_t)(best - tuning->trials);
    return best ? NULL : refuse_all(tuning);
}

static kl_error *prepare_to_run(const kl_search *s) {
    if (kl_graph_recording())
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "a graph is being recorded\n  fix: call the kernel once beforehand, "
                            "with arrays of this size%s",
                            s->opts.reference ? " and these integers" : "");
    return kl_stream_wait(s->device, s->opts.stream);
}

static kl_error *search(kl_search *s) {
    kl_error *err = prepare_to_run(s);
    if (err)
        return err;
    compile_all(s);
    err = get_answers(s);
    check_kind kind = !err && s->answers ? choose_check(s) : PLAIN;
    s->tuning->is_unsure = !err && s->answers && is_unsure(s, kind);
    if (!err)
        err = try_all(s, kind);
    show(s, "%s", "");
    return err;
}

/* Checks an earlier winner against the reference. Whatever keeps it from passing is left for a
 * search to meet again and report. */
static kl_error *verify(kl_search *s, const kl_trial *t, bool *is_right) {
    kl_error *err = prepare_to_run(s);
    if (!err)
        err = get_answers(s);
    *is_right = !err && s->answers && succeeds(record_and_check(s, t, PLAIN));
    bool is_from_nan =
        *is_right && kl_answers_can_spoil(s) && succeeds(record_and_check(s, t, FROM_NAN));
    if (*is_right && !is_from_nan)
        *is_right = succeeds(record_and_check(s, t, EVERY_CHANGE));
    s->tuning->is_unsure = *is_right && is_unsure(s, is_from_nan ? FROM_NAN : EVERY_CHANGE);
    return err;
}

/* The whole */

/* Keeps only the winner's code, or with no winner forgets everything. */
static void release(kl_tuning *tuning, const kl_trial *winner) {
    for (size_t i = 0; i < tuning->count; i++) {
        kl_trial *t = &tuning->trials[i];
        if (t == winner)
            continue;
        kl_module_close(t->module);
        kl_error_free(winner ? NULL : t->failure);
        *t = (kl_trial){t->config, t->launch, .failure = winner ? t->failure : NULL,
                        .seconds = winner ? t->seconds : 0};
    }
}

/* Sets from_cache if there is a stored winner that still compiles and is right. */
static kl_error *recall(kl_search *s, const kl_digest *key) {
    kl_tuning *tuning = s->tuning;
    if (tuning->from_cache || !kl_winner_recall(key, tuning))
        return NULL;
    kl_trial *winner = &tuning->trials[tuning->winner];
    kl_error *err = NULL;
    tuning->from_cache = succeeds(compile(s, winner));
    if (tuning->from_cache && s->opts.reference && !s->is_empty) {
        err = verify(s, winner, &tuning->from_cache);
        s->has_wrong_winner |= !tuning->from_cache;
    }
    if (!tuning->from_cache)
        release(tuning, NULL);
    return err;
}

/* For want of a compiler or of the system's help, this process may have had to skip what another
 * would choose. */
static bool is_worth_keeping(const kl_search *s) {
    for (size_t i = 0; i < s->tuning->count; i++) {
        kl_error_kind kind = kl_error_code(s->tuning->trials[i].failure);
        if (kind == KL_ERROR_SYSTEM || kind == KL_ERROR_NO_MEMORY ||
            (kind == KL_ERROR_COMPILE && s->module->is_restored))
            return false;
    }
    return !s->is_empty && !s->tuning->is_unsure && !kl_is_interrupted();
}

/* A winner that is wrong for these arguments stays, since it may be the best for others. */
static kl_error *recall_or_search(kl_search *s) {
    kl_digest of_problem, of_case;
    kl_error *err = kl_winner_keys(s, &of_problem, &of_case);
    if (!err && s->opts.reference)
        err = recall(s, &of_case);
    if (err || (err = recall(s, &of_problem)) || s->tuning->from_cache)
        return err;
    const kl_digest *key = s->has_wrong_winner ? &of_case : &of_problem;
    kl_claim claim = kl_cache_claim(key);
    err = recall(s, key);
    if (!err && !s->tuning->from_cache && !(err = search(s)) && is_worth_keeping(s))
        kl_winner_store(s->has_wrong_winner ? &of_case : &of_problem, s->tuning);
    kl_cache_release(&claim);
    return err;
}

static kl_error *verify_known(kl_search *s, kl_kernel *known, bool *is_right) {
    kl_trial *t = s->tuning->trials;
    t->module = kl_module_retain(known->module);
    t->kernel = known;
    kl_error *err = kl_kernel_flatten(known, s->form, &known);
    return err ? err : verify(s, t, is_right);
}

static kl_error *find_device(kl_search *s) {
    kl_place place = {.ordinal = KL_CURRENT_GPU};
    kl_error *err = NULL;
    for (size_t i = 0; !s->module->placement.is_cpu && place.ordinal < 0 && i < s->count; i++) {
        kl_layout layout;
        const kl_tensor *tensor = s->args[i].kind == KL_ARG_TENSOR ? s->args[i].as.tensor : NULL;
        if (!tensor || !kl_tensor_layout(tensor, &layout) || tensor->device.type != KL_MEMORY_CUDA)
            continue;
        if ((err = kl_cuda_place_of(tensor, layout.count ? layout.first : 0, &place)))
            return err;
    }
    return kl_placement_context(&s->module->placement, place.ordinal, place.owner, &s->device);
}

static kl_error *read_configs(kl_search *s, const kl_config *configs) {
    kl_error *err = NULL;
    s->is_empty = true;
    for (size_t i = 0; !err && i < s->tuning->count; i++) {
        kl_trial *t = &s->tuning->trials[i];
        t->config = &configs[i];
        err =
            t->config->label && t->config->name && t->config->launch
                ? kl_launch_opts_read(t->config->launch, &t->launch)
                : kl_error_new(KL_ERROR_ARGUMENT, "a kl_config needs a label, a name and a launch");
        t->launch.stream = NULL;
        t->launch.other_streams = NULL;
        s->is_empty &= !t->launch.grid[0];
    }
    return err;
}

static kl_error *check_opts(const kl_tune_opts *opts) {
    const char *problem =
        opts->flags & ~(uint64_t)(KL_TUNE_COLD | KL_TUNE_PROGRESS | KL_TUNE_SCALED)
            ? "kl_tune_opts.flags has an unknown flag"
        : kl_is_no_stream(opts->stream)         ? "the stream is not a stream's handle, or 0"
        : !(opts->rtol >= 0 && opts->atol >= 0) ? "rtol and atol must be at least 0"
                                                : NULL;
    return problem ? kl_error_new(KL_ERROR_ARGUMENT, "%s", problem) : NULL;
}

kl_error *kl_tune_run(kl_module *module, const kl_config *configs, size_t config_count,
                      const kl_tune_opts *opts, const kl_tree *arguments, kl_kernel *known,
                      kl_tuning **out) {
    kl_search s = {kl_calloc(1, sizeof(kl_tuning)), module, .form = &arguments->form,
                   .args = arguments->leaves, .count = arguments->count};
    if (!s.tuning || !(s.tuning->trials = kl_calloc(config_count, sizeof(kl_trial)))) {
        kl_free(s.tuning);
        return kl_error_no_memory();
    }
    s.tuning->count = config_count;
    kl_error *err = kl_opts_copy(opts, "kl_tune_opts", sizeof s.opts, &s.opts);
    bool has_winner = true;
    if (!err && !(err = check_opts(&s.opts)) && !(err = read_configs(&s, configs)) &&
        !(err = find_device(&s)))
        err = known ? verify_known(&s, known, &has_winner) : recall_or_search(&s);
    kl_module *owner = s.tuning->trials[s.tuning->winner].module;
    if (!err && !known && owner != module)
        err = kl_variant_check_variables(owner);
    kl_answers_free(s.answers, s.count);
    if (err || !has_winner) {
        kl_tuning_free(s.tuning);
        const char *name = configs->name ? configs->name : "the kernel";
        return err ? kl_error_wrap(err, "cannot tune %.*s", (int)strcspn(name, "<"), name) : NULL;
    }
    release(s.tuning, &s.tuning->trials[s.tuning->winner]);
    *out = s.tuning;
    return NULL;
}

kl_error *kl_module_tune(kl_module *module, const kl_config *configs, size_t config_count,
                         const kl_tune_opts *opts, const kl_arg *args, size_t count,
                         kl_tuning **out) {
    if (!module || !configs || !config_count || (count && !args) || !out)
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_module_tune needs a module, at least one "
                                               "configuration, the arguments and an out");
    kl_tree tree;
    kl_error *err = kl_tree_read("tune", "the kernel", args, count, &tree);
    if (!err)
        err = kl_tune_run(module, configs, config_count, opts, &tree, NULL, out);
    kl_tree_free(&tree);
    return err;
}

size_t kl_tuning_winner(const kl_tuning *tuning) {
    return tuning ? tuning->winner : 0;
}

kl_kernel *kl_tuning_kernel(const kl_tuning *tuning) {
    return tuning ? tuning->trials[tuning->winner].kernel : NULL;
}

bool kl_tuning_from_cache(const kl_tuning *tuning) {
    return tuning && tuning->from_cache;
}

double kl_tuning_seconds(const kl_tuning *tuning, size_t index) {
    return tuning && index < tuning->count ? tuning->trials[index].seconds : 0;
}

const char *kl_tuning_skipped(const kl_tuning *tuning, size_t index) {
    const kl_error *failure =
        tuning && index < tuning->count ? tuning->trials[index].failure : NULL;
    return failure ? kl_error_message(failure) : NULL;
}

void kl_tuning_free(kl_tuning *tuning) {
    if (!tuning)
        return;
    release(tuning, NULL);
    kl_free(tuning->trials);
    kl_free(tuning);
}

/* A tuning's result in the cache:
 *
 *     the index of the winner, then for each configuration its seconds and why it was skipped
 *
 * A later release must find it again. So the key holds what the user chose, and neither kernlink's
 * version nor the compiler's; nor any path, so that it holds wherever the project is. Should the
 * key or the value change, raise WINNER_FORMAT and look under the old key too. */
#include "base/file.h"
#include "cache/cache.h"
#include "compile/option_files.h"
#include "tune/tuning.h"

enum { WINNER_FORMAT = 1 };

static void add_code(kl_buf *out, const kl_module *module) {
    const kl_request *request = &module->request;
    kl_buf_add_list(out, &request->options);
    kl_buf_add_list(out, &request->defines);
    const uint64_t numbers[] = {request->relocatable, request->lto, request->check == KL_CHECK_ALL,
                                request->piece_count};
    kl_buf_add(out, numbers, sizeof numbers);
    for (size_t i = 0; i < request->piece_count; i++)
        kl_buf_add_blob(out, request->pieces[i].data, request->pieces[i].size);
    const kl_code_unit *first_compiled = NULL;
    for (const kl_code_unit *unit = module->units; unit; unit = unit->next) {
        const kl_reader *image = &unit->first.image.payload;
        kl_digest sum = kl_sha256(unit->is_built ? image->data : "", image->size);
        if (unit->is_built)
            kl_buf_add(out, &sum, sizeof sum);
        else
            first_compiled = unit;
    }
    kl_strings headers = {0};
    kl_option_words options = {0}; /* the format leaves the text of options files out */
    kl_option_words_add(&options, kl_strings_argv(&request->options));
    if (first_compiled)
        kl_program_list_headers(&first_compiled->first.program, &headers);
    for (size_t i = 0; i < headers.count; i++) {
        kl_buf text = {0};
        if (kl_request_owns_header(request, headers.items[i]) &&
            !kl_strings_has(&options.lists, headers.items[i])) {
            kl_error_free(kl_file_read(headers.items[i], &text));
            kl_buf_add_blob(out, text.data, text.size);
        }
        kl_buf_free(&text);
    }
    out->failed |= !kl_option_words_free(&options) || headers.failed;
    kl_strings_free(&headers);
}

static void add_problem(kl_buf *out, const kl_search *s) {
    kl_buf_add_string(out, s->opts.problem);
    kl_buf_add_u64(out, s->count);
    if (!kl_form_is_flat(s->form))
        kl_buf_add_blob(out, s->form->data, s->form->size);
    for (size_t i = 0; i < s->count; i++) {
        const kl_tensor *tensor = s->args[i].kind == KL_ARG_TENSOR ? s->args[i].as.tensor : NULL;
        kl_layout layout;
        bool is_valid = tensor && kl_tensor_layout(tensor, &layout);
        kl_buf_add_blob(out, is_valid ? &tensor->dtype : NULL, is_valid ? sizeof(kl_dtype) : 0);
        if (is_valid && !s->opts.problem)
            kl_buf_add_blob(out, tensor->shape, (size_t)tensor->ndim * sizeof *tensor->shape);
    }
    kl_buf_add_u64(out, s->opts.flags & KL_TUNE_COLD);
    /* A scaled tolerance is stored as the fixed one that was the default of the format. */
    bool is_default = s->opts.flags & KL_TUNE_SCALED && !s->opts.atol;
    const double tolerances[] = {s->opts.rtol, is_default ? 1e-3 : s->opts.atol};
    kl_buf_add_blob(out, tolerances, s->opts.reference ? sizeof tolerances : 0);
}

/* The user's own key may stand for problems with many grids. */
static void add_trial(kl_buf *out, const kl_trial *trial, bool has_one_grid) {
    kl_buf_add_string(out, trial->config->label);
    kl_buf_add_string(out, trial->config->name);
    for (const char *const *define = trial->config->defines; define && *define; define++)
        kl_buf_add_string(out, *define);
    kl_buf_add_string(out, "");
    kl_buf_add(out, trial->launch.grid, has_one_grid ? sizeof trial->launch.grid : 0);
    kl_buf_add(out, trial->launch.block, sizeof trial->launch.block);
    kl_buf_add(out, trial->launch.cluster, sizeof trial->launch.cluster);
    kl_buf_add_u64(out, trial->launch.shared);
    kl_buf_add_u64(out, trial->launch.flags);
}

void kl_case_add(kl_buf *out, const kl_arg *args, size_t count, bool with_structs) {
    for (const kl_arg *arg = args; arg < args + count; arg++) {
        kl_layout layout;
        kl_buf_add_u64(out, arg->kind);
        if (arg->kind == KL_ARG_INT || arg->kind == KL_ARG_UINT)
            kl_buf_add_u64(out, arg->as.u);
        if (arg->kind == KL_ARG_BYTES && with_structs)
            kl_buf_add_blob(out, arg->as.bytes.data, arg->as.bytes.size);
        if (arg->kind != KL_ARG_TENSOR || !kl_tensor_layout(arg->as.tensor, &layout))
            continue;
        const kl_tensor *tensor = arg->as.tensor;
        kl_buf_add(out, &tensor->dtype, sizeof tensor->dtype);
        kl_buf_add_blob(out, tensor->shape, (size_t)tensor->ndim * sizeof *tensor->shape);
    }
}

kl_error *kl_winner_keys(const kl_search *s, kl_digest *of_problem, kl_digest *of_case) {
    kl_buf text = {0};
    kl_buf_printf(&text, "winner %d on ", WINNER_FORMAT);
    if (s->device->ordinal < 0)
        kl_buf_puts(&text, s->device->name);
    else
        kl_cuda_add_model(s->device, &text);
    kl_buf_putc(&text, '\n');
    kl_module_lock(s->module);
    add_code(&text, s->module);
    kl_module_unlock(s->module);
    add_problem(&text, s);
    for (size_t i = 0; i < s->tuning->count; i++)
        add_trial(&text, &s->tuning->trials[i], !s->opts.problem);
    *of_problem = kl_sha256(kl_buf_text(&text), text.size);
    kl_buf_puts(&text, "case");
    kl_case_add(&text, s->args, s->count, false);
    *of_case = kl_sha256(kl_buf_text(&text), text.size);
    kl_error *err = text.failed ? kl_error_no_memory() : NULL;
    kl_buf_free(&text);
    return err;
}

/* Reads each trial into tuning, or steps over the trials if tuning is NULL. */
static void read_trials(kl_reader *value, size_t count, kl_tuning *tuning) {
    for (size_t i = 0; i < count; i++) {
        double seconds;
        kl_read_into(value, &seconds, sizeof seconds);
        const char *reason = kl_read_blob(value, NULL);
        if (!tuning)
            continue;
        tuning->trials[i].seconds = seconds;
        tuning->trials[i].failure = *reason ? kl_error_new(KL_ERROR_ARGUMENT, "%s", reason) : NULL;
    }
}

bool kl_winner_recall(const kl_digest *key, kl_tuning *tuning) {
    kl_buf storage = {0};
    kl_reader value = {.failed = true};
    kl_cache_get(key, &storage, &value);
    uint64_t winner = kl_read_uint(&value, 8);
    kl_reader rest = value;
    read_trials(&rest, tuning->count, NULL);
    bool is_hit = !rest.failed && !kl_reader_left(&rest) && winner < tuning->count;
    if (is_hit) {
        read_trials(&value, tuning->count, tuning);
        tuning->winner = winner;
    }
    kl_buf_free(&storage);
    return is_hit;
}

void kl_winner_store(const kl_digest *key, const kl_tuning *tuning) {
    kl_buf value = {0};
    kl_buf_add_u64(&value, tuning->winner);
    for (size_t i = 0; i < tuning->count; i++) {
        kl_buf_add(&value, &tuning->trials[i].seconds, sizeof(double));
        kl_buf_add_string(&value, kl_tuning_skipped(tuning, i));
    }
    if (!value.failed)
        kl_cache_put(key, value.data, value.size);
    kl_buf_free(&value);
}

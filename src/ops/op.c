/* Making and freeing operations. */
#include "ops/op.h"

#include "base/file.h"
#include "base/text.h"
#include "compile/options.h"
#include "cxx/lexer.h"
#include "ops/recipe.h"

static bool is_identifier(const char *text) {
    return *text && !kl_is_digit(*text) && !text[kl_word_length(text)];
}

/* Makes the folders absolute, since kernels are compiled later, perhaps from another folder. */
static kl_error *take_folders_and_options(kl_op *op, const kl_op_opts *opts) {
    for (const char *const *dir = opts->include_dirs; dir && *dir; dir++)
        kl_strings_adopt(&op->include_dirs, kl_path_absolute(*dir));
    kl_strings all = {0};
    kl_error *err = kl_options_split(opts->options, &all);
    kl_option option;
    for (const char *const *at = kl_strings_argv(&all); kl_option_next(&at, &option);)
        if (option.entry->kind == KL_OPT_INCLUDE_DIR)
            kl_strings_adopt(&op->include_dirs, kl_path_absolute(option.value));
        else
            kl_option_add_items(&option, &op->options);
    kl_strings_free(&all);
    return err;
}

static kl_error *take_opts(kl_op *op, const char *name, const kl_op_opts *given) {
    kl_op_opts opts;
    kl_error *err = kl_opts_copy(given, "kl_op_opts", sizeof opts, &opts);
    if (err)
        return err;
    if (opts.name && !is_identifier(opts.name))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "name is '%s'; expected an identifier, such as squared_error",
                            opts.name);
    if ((opts.finish || opts.accumulator) && op->kind != &kl_reduction_kind)
        return kl_error_new(KL_ERROR_ARGUMENT, "%s is only for a reduction",
                            opts.finish ? "finish" : "accumulator");
    if (opts.flags & ~(uint64_t)(KL_COMPILE_CHECK | KL_COMPILE_UNCHECKED))
        return kl_error_new(KL_ERROR_ARGUMENT, "kl_op_opts.flags has an unknown flag");
    op->name = kl_arena_strdup(&op->arena, opts.name ? opts.name : name);
    op->preamble = kl_arena_strdup(&op->arena, opts.preamble ? opts.preamble : "");
    op->finish = kl_arena_strdup(&op->arena, opts.finish ? opts.finish : "a");
    kl_dtype dtype;
    op->accumulator = opts.accumulator && kl_op_find_dtype(opts.accumulator, &dtype)
                          ? kl_value_type(dtype)
                          : kl_arena_strdup(&op->arena, opts.accumulator);
    op->device = kl_arena_strdup(&op->arena, opts.device);
    op->flags = opts.flags;
    err = take_folders_and_options(op, &opts);
    bool failed = op->arena.failed || op->options.failed || op->include_dirs.failed;
    return !err && failed ? kl_error_no_memory() : err;
}

kl_error *kl_op_start(const kl_op_kind *kind, const char *name, const char *inputs,
                      const char *outputs, const kl_op_opts *opts, kl_op **out) {
    kl_op *op = *out = kl_calloc(1, sizeof *op);
    if (!op)
        return kl_error_no_memory();
    op->kind = kind;
    op->body = op->reduce = op->identity = "";
    op->log = "";
    kl_error *err = take_opts(op, name, opts);
    if (!err)
        err = kl_op_add_params(op, inputs, false);
    op->input_count = op->param_count;
    return err ? err : kl_op_add_params(op, outputs, true);
}

/* Whether the text uses the index i. With only_macros, only directives count. */
static bool has_index(kl_lexer lexer, bool only_macros) {
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;)
        if (token.kind == KL_TOKEN_DIRECTIVE ? has_index(kl_lexer_in_directive(token), false)
                                             : !only_macros && kl_token_is(token, "i"))
            return true;
    return false;
}

/* Finishes an operation that has the user's code in it. */
static kl_error *take_body(kl_op *op, kl_error *err, const char *body, kl_op **out) {
    if (!err) {
        op->body = kl_arena_strdup(&op->arena, body);
        op->uses_index = has_index(kl_lexer_over(body, strlen(body)), false) ||
                         has_index(kl_lexer_over(op->preamble, strlen(op->preamble)), true);
        err = op->arena.failed ? kl_error_no_memory() : NULL;
    }
    if (err)
        kl_op_free(op);
    else
        *out = op;
    return err;
}

kl_error *kl_op_elementwise(const char *inputs, const char *outputs, const char *body,
                            const kl_op_opts *opts, kl_op **out) {
    if (!inputs || !outputs || !body || !out)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "kl_op_elementwise needs inputs, outputs, a body and an out");
    kl_op *op;
    kl_error *err = kl_op_start(&kl_elementwise_kind, "elementwise", inputs, outputs, opts, &op);
    return take_body(op, err, body, out);
}

static kl_error *check_results(const kl_op *op, const char *output) {
    for (size_t k = op->input_count; k < op->param_count; k++)
        if (op->params[k].role == KL_ROLE_POINTER)
            return kl_error_new(KL_ERROR_ARGUMENT,
                                "a reduction's output is '%s'; expected one type for each result, "
                                "such as T or float, and no pointer",
                                output);
    if (op->param_count > op->input_count + 1 && kl_equal(op->finish, "a"))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "a reduction has the outputs '%s', but finish gives one value\n  fix: "
                            "give finish an expression for each, as in \"a.value, a.index\"",
                            output);
    return NULL;
}

kl_error *kl_op_reduction(const char *inputs, const char *output, const char *map,
                          const char *reduce, const char *identity, const kl_op_opts *opts,
                          kl_op **out) {
    if (!inputs || !output || !map || !reduce || !identity || !out)
        return kl_error_new(
            KL_ERROR_ARGUMENT,
            "kl_op_reduction needs inputs, an output, three expressions and an out");
    kl_op *op;
    kl_error *err = kl_op_start(&kl_reduction_kind, "reduction", inputs, output, opts, &op);
    if (!err)
        err = check_results(op, output);
    if (!err) {
        op->reduce = kl_arena_strdup(&op->arena, reduce);
        op->identity = kl_arena_strdup(&op->arena, identity);
    }
    return take_body(op, err, map, out);
}

void kl_op_free(kl_op *op) {
    if (!op)
        return;
    kl_op_free_variants(op);
    kl_strings_free(&op->options);
    kl_strings_free(&op->include_dirs);
    kl_arena_free(&op->arena);
    kl_free(op);
}

const char *kl_op_log(kl_op *op) {
    return op ? atomic_load(&op->log) : "";
}

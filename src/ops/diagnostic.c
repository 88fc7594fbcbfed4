/* Makes a compiler's errors point into the text that the user gave an operation. */
#include "base/text.h"
#include "cxx/tokens.h"
#include "ops/recipe.h"

#include <stdlib.h>

/* A piece of the user's text, with the file name that the generated source gives it. */
typedef struct piece {
    const char *name, *text;
} piece;

/* For an unmatched bracket, a compiler would report errors in the generated code instead. This
 * reports the first that closes the wrong thing or nothing, or else the last that stays open. */
static void report_unmatched_bracket(piece p, kl_buf *log) {
    kl_tokens t;
    kl_tokens_read(p.text, strlen(p.text), NULL, &t);
    size_t found = 0;
    for (size_t i = 1; i < t.count && !kl_tokens_is_any(&t, found, " ) ] } "); i++) {
        size_t partner = t.items[i].partner;
        if ((partner == i && kl_tokens_is_any(&t, i, " ( [ { ) ] } ")) ||
            (partner < i && kl_tokens_is(&t, partner, "(") != kl_tokens_is(&t, i, ")")))
            found = i;
    }
    if (found && !t.directive_count && !t.arena.failed) /* a macro may supply the partner */
        kl_buf_printf(log, "%s:%u: error: this '%c' has no partner\n", p.name, t.items[found].line,
                      *t.items[found].token.text);
    kl_tokens_free(&t);
}

/* Appends the line that a diagnostic is about. NVRTC shows it, but the host's compiler does not. */
static void quote_line(piece p, const char *diagnostic, size_t length, kl_buf *out) {
    if (!kl_starts_with(diagnostic, p.name) || diagnostic[strlen(p.name)] != ':' ||
        !memmem(diagnostic, length, "error: ", strlen("error: ")))
        return;
    unsigned long wanted = strtoul(diagnostic + strlen(p.name) + 1, NULL, 10), number = 1;
    const char *line = p.text;
    for (; number < wanted && strchr(line, '\n'); number++)
        line = strchr(line, '\n') + 1;
    kl_buf_printf(out, "%5lu | ", number);
    kl_text_add_clean(out, line, strcspn(line, "\r\n"));
    kl_buf_putc(out, '\n');
}

static void add_log(const kl_op *op, const char *log, kl_buf *out) {
    const piece pieces[] = {{"<preamble>", op->preamble},
                            {op->kind == &kl_reduction_kind ? "<map>" : "<body>", op->body},
                            {"<reduce>", op->reduce},
                            {"<identity>", op->identity},
                            {"<finish>", op->finish},
                            {"<accumulator>", op->accumulator ? op->accumulator : ""}};
    kl_buf ours = {0};
    for (size_t i = 0; i < KL_COUNT(pieces); i++)
        report_unmatched_bracket(pieces[i], &ours);
    log = ours.size ? ours.data : log;
    for (size_t length; *log; log += length + (log[length] != 0)) {
        length = strcspn(log, "\n");
        kl_buf_printf(out, "%.*s\n", (int)length, log);
        for (size_t i = 0; i < KL_COUNT(pieces); i++)
            quote_line(pieces[i], log, length, out);
    }
    kl_buf_free(&ours);
}

/* The compiler would only call such an input undefined. */
static void note_arrays_in_finish(const kl_op *op, const kl_op_recipe *recipe, kl_buf *log) {
    kl_lexer lexer = kl_lexer_over(op->finish, strlen(op->finish));
    bool is_member = false;
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;) {
        for (size_t k = 0; !is_member && !kl_token_is(token, "a") && k < op->input_count; k++) {
            if (kl_token_is(token, op->params[k].name) && !kl_finish_sees(recipe, k)) {
                kl_buf_printf(log,
                              "<finish>: note: %s is an array in this call, and finish sees only "
                              "numbers, arrays with no dimensions, and pointers\n",
                              op->params[k].name);
                return;
            }
        }
        is_member = kl_token_is(token, ".");
    }
}

kl_error *kl_op_recipe_explain(const kl_op *op, const kl_op_recipe *recipe, kl_error *err) {
    if (kl_error_code(err) != KL_ERROR_COMPILE || !*kl_error_log(err))
        return kl_error_wrap(err, "cannot run %s", op->name);
    kl_buf types = {0}, log = {0};
    for (size_t k = 0; k < op->param_count; k++)
        if (op->params[k].placeholder && op->params[k].leader == k)
            kl_buf_printf(&types, "%s%s = %s", types.size ? ", " : " with ",
                          op->params[k].placeholder,
                          kl_words_of_dtype(recipe->operands[k].dtype).text);
    add_log(op, kl_error_log(err), &log);
    if (op->kind == &kl_reduction_kind)
        note_arrays_in_finish(op, recipe, &log);
    kl_error *clearer =
        kl_error_compile(kl_buf_text(&log), "cannot compile %s%s", op->name, kl_buf_text(&types));
    kl_buf_free(&types);
    kl_buf_free(&log);
    kl_error_free(err);
    return clearer;
}

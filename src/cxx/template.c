#include "cxx/template.h"

#include "base/text.h"
#include "cxx/declarations.h"
#include "symbol/canonical.h"
#include "symbol/signature.h"

enum { MAX_WORDS = 24 };

/* end is the index after its default. Its name is its last word, unless that is all there is or
 * ends a type. */
static kl_template_param parse_param(kl_arena *arena, const kl_tokens *t, kl_span span,
                                     size_t end) {
    bool is_pack = kl_tokens_find(t, span, " . ");
    kl_template_param param = {.name = "", .fallback = is_pack ? "" : NULL};
    if (!is_pack && span.last > span.first && kl_tokens_is_word(t, span.last) &&
        !kl_tokens_is(t, span.last - 1, "::"))
        param.name = kl_tokens_text(t, (kl_span){span.last, span.last}, arena);
    if (span.last + 1 < end) {
        const char *value = t->items[span.last + 1].token.text + strlen("=");
        kl_token last = t->items[end - 1].token;
        param.fallback = kl_arena_copy(arena, value, (size_t)(last.text + last.length - value));
    }
    return param;
}

static bool is_plain(const kl_template *template, const char *fallback) {
    static const char keywords[] = " bool char short int long signed unsigned float double void "
                                   "const true false sizeof nullptr ";
    kl_lexer lexer = kl_lexer_over(fallback, strlen(fallback));
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;) {
        bool is_known = token.kind != KL_TOKEN_WORD || kl_is_digit(*token.text) ||
                        kl_token_is_any(token, keywords);
        for (size_t i = 0; i < template->param_count; i++)
            is_known |= kl_token_is(token, template->params[i].name) &&
                        (!template->params[i].fallback || template->params[i].is_plain);
        if (!is_known)
            return false;
    }
    return true;
}

/* The tokens of a function parameter, without qualifiers or namespaces. Empty ones follow them. */
static void list_words(const kl_tokens *t, kl_span span, kl_token words[MAX_WORDS]) {
    static const char ignored[] =
        " const volatile __restrict__ __restrict restrict __grid_constant__ ";
    size_t count = 0;
    for (size_t i = span.first; i <= span.last && count + 8 < MAX_WORDS; i++) {
        if (kl_tokens_is_any(t, i, " std cuda thrust c10 ") && kl_tokens_is(t, i + 1, "::"))
            i++;
        else if (!kl_tokens_is_any(t, i, ignored))
            words[count++] = t->items[i].token;
    }
    while (count < MAX_WORDS)
        words[count++] = (kl_token){KL_TOKEN_END, "", 0};
}

/* Whether a declarator makes a pointer to what comes before it, and no more. Words in it are the
 * parameter's name, or macros for restrict. */
static bool is_pointer(const kl_token *word) {
    if (kl_token_is(word[0], "(") && kl_token_is(word[1], "*"))
        return kl_token_is(word[3 + (word[2].kind == KL_TOKEN_WORD)], "[");
    bool has_star = kl_token_is(*word, "*");
    for (word += has_star; word->kind == KL_TOKEN_WORD;)
        word++;
    return has_star ? word->kind == KL_TOKEN_END : kl_token_is(*word, "[");
}

static kl_template_use parse_use(kl_arena *arena, const kl_template *template, const kl_tokens *t,
                                 kl_span span) {
    kl_template_use use = {.text = kl_tokens_text(t, span, arena)};
    kl_token words[MAX_WORDS];
    list_words(t, span, words);
    /* The namespaces may have an alias, as in cs::span<T>. */
    const kl_token *name = &words[kl_token_is(words[1], "::") ? 2 : 0];
    const char *open = strchr(use.text, '<');
    use.is_view = kl_token_is_any(*name, " span mdspan restrict_mdspan ") &&
                  kl_token_is(name[1], "<") && open && strchr(open, '>') &&
                  !strpbrk(strrchr(open, '>'), "*[:");
    bool is_complex = kl_token_is(words[0], "complex") && kl_token_is(words[1], "<") &&
                      kl_token_is(words[3], ">");
    const kl_token *type = use.is_view ? name + 2 : &words[is_complex ? 2 : 0],
                   *rest = type + (is_complex ? 2 : 1);
    while (use.param < template->param_count &&
           (!type->length || !kl_token_is(*type, template->params[use.param].name)))
        use.param++;
    if (use.param == template->param_count)
        return use;
    if (use.is_view)
        use.deduction = kl_token_is_any(*rest, " , > ") ? KL_DEDUCES_ELEMENT : KL_DEDUCES_NOTHING;
    else if (is_pointer(rest))
        use.deduction = is_complex ? KL_DEDUCES_COMPONENT : KL_DEDUCES_ELEMENT;
    else if (!is_complex && rest[rest->kind == KL_TOKEN_WORD].kind == KL_TOKEN_END)
        use.deduction = KL_DEDUCES_POINTER;
    return use;
}

kl_template kl_template_parse(kl_arena *arena, const kl_scanned_template *declaration) {
    kl_tokens head, params;
    size_t size = kl_equal(declaration->params, "void") ? 0 : strlen(declaration->params);
    kl_tokens_read(declaration->head, strlen(declaration->head), NULL, &head);
    kl_tokens_read(declaration->params, size, NULL, &params);
    kl_template t = {.name = kl_arena_strdup(arena, declaration->name),
                     .params = kl_arena_alloc(arena, head.count, sizeof *t.params),
                     .uses = kl_arena_alloc(arena, params.count, sizeof *t.uses)};
    arena->failed |= head.arena.failed || params.arena.failed;
    for (size_t i = 1; !arena->failed && i < head.count; t.param_count++) {
        kl_span span = kl_next_parameter(&head, head.count, &i);
        kl_template_param *param = &t.params[t.param_count];
        *param = parse_param(arena, &head, span, i - 1);
        param->is_plain = param->fallback && is_plain(&t, param->fallback);
    }
    for (size_t i = 1; !arena->failed && i < params.count;) {
        kl_span span = kl_next_parameter(&params, params.count, &i);
        kl_template_use use = t.uses[t.use_count++] = parse_use(arena, &t, &params, span);
        if (use.deduction && use.deduction != KL_DEDUCES_POINTER)
            t.params[use.param].is_deducible = true;
    }
    for (size_t i = 0; i < t.use_count; i++)
        if (t.uses[i].deduction == KL_DEDUCES_POINTER && t.params[t.uses[i].param].is_deducible)
            t.uses[i].deduction = KL_DEDUCES_NOTHING;
    for (size_t i = 0; i < t.use_count; i++)
        if (t.uses[i].deduction)
            t.params[t.uses[i].param].is_deducible = true;
    kl_tokens_free(&head);
    kl_tokens_free(&params);
    return t;
}

/* Compares the function parameters, after giving the other's template parameters the first's names.
 */
static bool has_same_uses(const kl_template *first, const kl_template *other) {
    kl_arena arena = {0};
    const char **names = kl_arena_alloc(&arena, first->param_count, sizeof *names);
    for (size_t i = 0; names && i < first->param_count; i++)
        names[i] = first->params[i].name;
    bool same = names != NULL;
    for (size_t i = 0; same && i < first->use_count; i++) {
        kl_buf text = {0};
        kl_template_substitute(other, names, other->uses[i].text, &text);
        kl_signature a, b;
        same = kl_signature_parse(&arena, first->uses[i].text, &a) &&
               kl_signature_parse(&arena, kl_buf_text(&text), &b) && a.count == 1 && b.count == 1 &&
               kl_canonical_compare(a.params->type, b.params->type) == KL_SAME;
        kl_buf_free(&text);
    }
    kl_arena_free(&arena);
    return same;
}

bool kl_template_merge(kl_template *first, const kl_template *other) {
    if (!kl_equal(first->name, other->name) || first->param_count != other->param_count ||
        first->use_count != other->use_count || !has_same_uses(first, other))
        return false;
    for (size_t i = 0; i < first->param_count; i++) {
        kl_template_param *param = &first->params[i];
        const char *fallback = other->params[i].fallback;
        if (fallback && (!param->fallback || !kl_equal(param->fallback, fallback)))
            param->is_plain = false;
        param->fallback = param->fallback ? param->fallback : fallback;
    }
    return true;
}

bool kl_template_param_is_in(const kl_template_param *param, const char *text) {
    return kl_lexer_finds(kl_lexer_over(text, strlen(text)), param->name);
}

void kl_template_substitute(const kl_template *template, const char *const *values,
                            const char *text, kl_buf *out) {
    kl_lexer lexer = kl_lexer_over(text, strlen(text));
    kl_token previous = {0};
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END; previous = token) {
        const char *value = kl_token_is(token, "__grid_constant__") ? "" : NULL;
        for (size_t i = 0; !kl_token_is(previous, "::") && i < template->param_count; i++)
            if (kl_token_is(token, template->params[i].name))
                value = values[i];
        if (previous.text && previous.text + previous.length != token.text)
            kl_buf_putc(out, ' ');
        kl_buf_add(out, value ? value : token.text, value ? strlen(value) : token.length);
    }
}

/* No compiler can be asked which specialisations a template has. So this looks for them among the
 * declarations that the kernel reaches, in the text that the compiler's preprocessor left. */
#include "cxx/type_choice.h"

#include "cxx/reach.h"

#include <string.h>

typedef struct job {
    kl_tokens tokens;
    kl_reach reach;
    kl_map aliases; /* from the name of a typedef to its kl_cxx_type */
    kl_type_weight *weights;
} job;

static bool is(const job *j, size_t i, const char *words) {
    return kl_tokens_is_any(&j->tokens, i, words);
}

static void weigh(job *j, kl_cxx_type type, kl_type_weight weight) {
    if (j->weights[type] < weight)
        j->weights[type] = weight;
}

static void weigh_types_at_hand(job *j) {
    for (size_t i = 1; i < j->tokens.count; i++)
        if (is(j, i, " int64_t uint64_t "))
            weigh(j, is(j, i, " int64_t ") ? KL_CXX_INT64_T : KL_CXX_UINT64_T, KL_WEIGHT_AT_HAND);
    for (size_t i = 0; i < j->tokens.directive_count; i++) {
        kl_token header = kl_token_included(j->tokens.directives[i]);
        if (kl_token_is(header, "cuComplex.h"))
            weigh(j, KL_CXX_CU_COMPLEX, KL_WEIGHT_AT_HAND);
        if (kl_token_is(header, "thrust/complex.h") || kl_token_is(header, "cupy/complex.cuh"))
            weigh(j, KL_CXX_THRUST_COMPLEX, KL_WEIGHT_AT_HAND);
    }
}

static kl_cxx_type read_built_in(const job *j, size_t *i) {
    int longs = 0;
    bool is_unsigned = false, is_signed = false, is_char = false, is_double = false;
    for (; is(j, *i, " long int char double signed unsigned "); ++*i) {
        longs += is(j, *i, " long ");
        is_unsigned |= is(j, *i, " unsigned ");
        is_signed |= is(j, *i, " signed ");
        is_char |= is(j, *i, " char ");
        is_double |= is(j, *i, " double ");
    }
    if (is_char && !is_unsigned)
        return is_signed ? KL_CXX_SIGNED_CHAR : KL_CXX_CHAR;
    if (!longs || is_double)
        return KL_CXX_NONE;
    if (is_unsigned)
        return longs > 1 ? KL_CXX_UNSIGNED_LONG_LONG : KL_CXX_UNSIGNED_LONG;
    return longs > 1 ? KL_CXX_LONG_LONG : KL_CXX_LONG;
}

/* Steps over at least one token, and returns the type that it spells. */
static kl_cxx_type read_type(const job *j, size_t *i) {
    static const char *const names[KL_CXX_COUNT] = {
        [KL_CXX_INT64_T] = " int64_t intptr_t ",
        [KL_CXX_LONG] = " ptrdiff_t ssize_t ",
        [KL_CXX_UINT64_T] = " uint64_t uintptr_t ",
        [KL_CXX_UNSIGNED_LONG] = " size_t ",
        [KL_CXX_SIGNED_CHAR] = " int8_t ",
        [KL_CXX_CU_COMPLEX] = " cuComplex cuFloatComplex cuDoubleComplex ",
    };
    size_t at = *i;
    kl_cxx_type type = read_built_in(j, i);
    if (*i > at)
        return type;
    ++*i;
    kl_token word = kl_tokens_at(&j->tokens, at);
    const kl_cxx_type *alias = kl_map_get(&j->aliases, word.text, word.length);
    if (alias)
        return *alias;
    if (is(j, at, " thrust std ") && is(j, at + 2, " complex "))
        return is(j, at, " std ") ? KL_CXX_STD_COMPLEX : KL_CXX_THRUST_COMPLEX;
    for (int n = 0; n < KL_CXX_COUNT; n++)
        type = names[n] && is(j, at, names[n]) ? (kl_cxx_type)n : type;
    return type;
}

/* typedef TYPE name;  or  using name = TYPE;  where TYPE may be an earlier alias. */
static void read_alias(job *j, const kl_declaration *d) {
    kl_tokens *t = &j->tokens;
    size_t keyword = kl_tokens_find(t, (kl_span){d->span.first, d->identifier}, " typedef using ");
    bool is_typedef = is(j, keyword, " typedef ");
    if (!keyword || (!is_typedef && !is(j, d->identifier + 1, " = ")))
        return;
    size_t i = is_typedef ? keyword : d->identifier + 1;
    size_t end = is_typedef ? d->identifier : d->span.last;
    kl_cxx_type type = KL_CXX_NONE;
    while (!type && i < end && !is(j, i, " < ( { "))
        type = read_type(j, &i);
    kl_token name = t->items[d->identifier].token;
    void **slot = type ? kl_map_slot(&j->aliases, &t->arena, name.text, name.length) : NULL;
    if (slot && !*slot)
        *slot = kl_arena_copy(&t->arena, &type, sizeof type);
}

static void weigh_span(job *j, kl_span span, kl_type_weight weight) {
    for (size_t i = span.first; i <= span.last;)
        weigh(j, read_type(j, &i), weight);
}

static void weigh_parameters(job *j, const kl_declaration *d, kl_type_weight weight) {
    weigh_span(j, (kl_span){d->parameters, j->tokens.items[d->parameters].partner}, weight);
}

/* Weighs the template arguments in a name, as in  template <> struct Mark<long>. */
static void weigh_specialisation(job *j, const kl_declaration *d) {
    size_t arguments = kl_tokens_find(&j->tokens, d->name, " < ");
    if (arguments && is(j, d->template_keyword + 1, " < "))
        weigh_span(j, (kl_span){arguments, d->name.last}, KL_WEIGHT_SPECIALISED);
}

/* Operators share the name "operator", so the sign after it is compared too. */
static bool are_overloads(const job *j, const kl_declaration *a, const kl_declaration *b) {
    size_t length = 1 + is(j, a->identifier, " operator ");
    return a != b && a->parameters && b->parameters &&
           kl_tokens_are_equal(&j->tokens, a->identifier, b->identifier, length);
}

/* Whether d and another function of its name both have a body. */
static bool is_overloaded(const job *j, const kl_declaration *d) {
    const kl_named *other = kl_reach_find(&j->reach, kl_tokens_at(&j->tokens, d->identifier));
    for (; d->parameters && d->body && other; other = other->next)
        if (other->declaration->body && are_overloads(j, d, other->declaration))
            return true;
    return false;
}

/* Weighs the members of the class whose keyword is at i, if it is defined there. An overload beside
 * a template is there to single out its type, and so counts for as much as a free function's. */
static void weigh_members(job *j, size_t i) {
    kl_tokens *t = &j->tokens;
    kl_declaration type, *functions = NULL;
    size_t count = 0;
    kl_declaration_walk walk = {.tokens = t, .next = i, .end = i + 1};
    if (!kl_declaration_next(&walk, &type) || !type.body || type.parameters)
        return;
    walk = (kl_declaration_walk){
        .tokens = t, .next = type.body + 1, .end = t->items[type.body].partner};
    for (kl_declaration member; kl_declaration_next(&walk, &member);) {
        weigh_specialisation(j, &member);
        if (member.parameters && !is(j, member.identifier - 1, " ~ "))
            KL_PUSH_VALUE(t->arena, functions, count, member);
    }
    for (size_t a = 0; a < count; a++)
        for (size_t b = 0; b < count; b++)
            if (are_overloads(j, &functions[a], &functions[b]))
                weigh_parameters(j, &functions[a],
                                 functions[b].template_keyword ? KL_WEIGHT_OVERLOADED
                                                               : KL_WEIGHT_MEMBER);
    kl_free(functions);
}

/* Weighs the arguments of  is_same<...>, whose < is at open. */
static void weigh_test(job *j, size_t open) {
    size_t i = open + 1;
    for (int angles = 1; angles && i < j->tokens.count && !is(j, i, " ; { ) ] } ");
         i = kl_tokens_skip(&j->tokens, i))
        angles += kl_tokens_angle(&j->tokens, i);
    weigh_span(j, (kl_span){open, i - 1}, KL_WEIGHT_SPECIALISED);
}

static void weigh_declaration(job *j, const kl_declaration *d) {
    weigh_specialisation(j, d);
    if (is_overloaded(j, d))
        weigh_parameters(j, d, KL_WEIGHT_OVERLOADED);
    for (size_t i = d->span.first; i <= d->span.last; i++) {
        if (is(j, i, " is_same is_same_v same_as ") && is(j, i + 1, " < "))
            weigh_test(j, i + 1);
        if (is(j, i, " struct class union ") && !is(j, i - 1, " < , "))
            weigh_members(j, i);
    }
}

bool kl_types_weigh(const char *text, const char *kernel, kl_type_weight out[KL_CXX_COUNT]) {
    job j = {.weights = out};
    memset(out, 0, KL_CXX_COUNT * sizeof *out);
    kl_declarations_read(text, NULL, &j.tokens);
    weigh_types_at_hand(&j);
    for (size_t i = 0; i < j.tokens.declaration_count; i++)
        read_alias(&j, &j.tokens.declarations[i]);
    j.reach = kl_reach_begin(&j.tokens, false);
    kl_reach_add_name(&j.reach, (kl_token){KL_TOKEN_WORD, kernel, strlen(kernel)});
    kl_reach_add_name(&j.reach, (kl_token){KL_TOKEN_WORD, "operator", strlen("operator")});
    for (const kl_declaration *d; (d = kl_reach_next(&j.reach));)
        weigh_declaration(&j, d);
    bool ok = !j.tokens.arena.failed;
    kl_tokens_free(&j.tokens);
    return ok;
}

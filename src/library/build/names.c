#include "library/build/names.h"

#include "base/file.h"
#include "base/text.h"
#include "resolve/instance.h"
#include "symbol/canonical.h"
#include "symbol/spelling.h"

/* A definition that a name may mean. Its strings live in the definitions' arena. */
typedef struct match {
    kl_definitions *definitions;
    kl_thunk thunk;
    kl_task *task;
    const char *types; /* of its parameters, with the name's template arguments put in */
} match;

/* Those that fit a name best. Starts zeroed. */
typedef struct match_list {
    match *items;
    size_t count;
    unsigned rank;
} match_list;

/* Reading a definition */

static const kl_listed_token *place_of(const match *m) {
    return &m->definitions->tokens.items[m->thunk.definition->head.first];
}

static const kl_declaration *declaration_of(const kl_tokens *t, const kl_definition *d) {
    const kl_declaration *found = t->declarations;
    while (found->span.last < d->head.first)
        found++;
    return found;
}

static bool has_word(const kl_tokens *t, kl_span span, const char *word, size_t length) {
    for (size_t i = span.first; i <= span.last; i++)
        if (t->items[i].token.length == length && memcmp(t->items[i].token.text, word, length) == 0)
            return true;
    return false;
}

/* A class is private in an anonymous namespace, and a function also if it was declared static
 * before it was defined. */
static bool is_private(const kl_tokens *t, const kl_definition *d) {
    if (d->is_local || d->kind == KL_DEFINES_CLASS)
        return d->is_local || strstr(d->opening, "namespace {");
    const kl_declaration *own = declaration_of(t, d);
    for (const kl_declaration *f = t->declarations; f < own; f++)
        if (f->parameters && !f->body && !f->scope == !own->scope &&
            kl_tokens_are_equal(t, f->identifier, own->identifier, 1) &&
            kl_tokens_find(t, (kl_span){f->span.first, f->parameters}, " static "))
            return true;
    return false;
}

/* Returns the argument that stands for the token, or NULL. Only a simple one can be pasted. */
static const char *argument_for(const kl_tokens *t, const kl_declaration *f, size_t index,
                                const kl_strings *arguments) {
    size_t next = f->template_keyword + 2;
    for (size_t i = 0; i < arguments->count && next < f->template_end; i++)
        if (kl_tokens_are_equal(t, kl_next_parameter(t, f->template_end, &next).last, index, 1))
            return strpbrk(arguments->items[i], "*&") ? NULL : arguments->items[i];
    return NULL;
}

static const char *read_types(kl_tokens *t, const kl_definition *d, const char *name) {
    const kl_declaration *f = declaration_of(t, d);
    kl_strings arguments = {0};
    kl_name_add_arguments(name, &arguments);
    kl_buf text = {0};
    for (size_t close = t->items[f->parameters].partner, next = f->parameters + 1; next < close;) {
        kl_span param = kl_next_parameter(t, close, &next);
        param.last -= kl_parameter_ends_with_name(t, param);
        for (size_t i = param.first; i <= param.last; i++) {
            const char *argument = argument_for(t, f, i, &arguments);
            kl_token token = t->items[i].token;
            kl_buf_add(&text, argument ? argument : token.text,
                       argument ? strlen(argument) : token.length);
            kl_buf_putc(&text, ' ');
        }
        kl_buf_puts(&text, next < close ? "," : "");
    }
    t->arena.failed |= arguments.failed;
    kl_strings_free(&arguments);
    return kl_arena_take(&t->arena, kl_buf_take(&text));
}

/* Matching a name */

/* Returns how much of the start of the name the definition must match, or 0 if it cannot. The class
 * a::Ops must match that much of a::Ops<int>::In::run. */
static size_t matched_length(const kl_definition *d, const char *name, bool has_params) {
    size_t stem = kl_name_stem_length(name), length;
    const char *identifier = kl_name_identifier(name, &length);
    if (d->kind == KL_DEFINES_TEMPLATE)
        return has_params || strchr(name + stem, '<') ? stem : 0;
    if (d->kind == KL_DEFINES_LATER || (d->kind == KL_DEFINES_FUNCTION && !d->is_instance))
        return strlen(name);
    for (const char *word = name; d->kind == KL_DEFINES_CLASS && word < identifier;
         word += length + strlen("::")) {
        length = kl_word_length(word);
        if (length == strlen(d->name) && kl_starts_with(word, d->name))
            return (size_t)(word - name) + length;
        if (!kl_starts_with(word + length, "::"))
            break;
    }
    return 0;
}

static bool is_declared_by_user(const kl_tokens *t, const char *word) {
    for (size_t i = 1; i < t->count; i++)
        if (t->items[i].is_users && kl_tokens_is(t, i, word) && !kl_tokens_is(t, i - 1, "::") &&
            kl_tokens_is_any(t, i + 1, " { : = ; "))
            return true;
    return false;
}

/* Appends text with C++ for aliases such as half, unless the source has its own, as with a struct
 * cuComplex. */
static void add_unaliased(const kl_tokens *t, const char *text, kl_buf *out) {
    for (size_t length; *text; text += length) {
        length = 1;
        while ((kl_is_word(*text) || *text == ':') &&
               (kl_is_word(text[length]) || text[length] == ':'))
            length++;
        char *word = kl_strndup(text, length);
        if (word && kl_is_word(*word) && !is_declared_by_user(t, word))
            kl_text_add_unaliased(out, word);
        else
            kl_buf_add(out, text, length);
        kl_free(word);
    }
}

/* Returns a parameter's type without its own const, or NULL if a typedef may hide in it. */
static const char *plain_type(kl_definitions *definitions, const char *type) {
    static const char plain[] =
        " * & const __restrict__ __restrict void bool char short int long signed unsigned float "
        "double size_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t __half "
        "__nv_bfloat16 ";
    kl_arena *arena = &definitions->tokens.arena;
    const char *text = "";
    kl_lexer lexer = kl_lexer_over(type, strlen(type));
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;) {
        bool is_plain = kl_token_is_any(token, plain);
        for (size_t i = 0; !is_plain && i < definitions->count; i++)
            is_plain = definitions->items[i].kind == KL_DEFINES_CLASS &&
                       kl_token_is(token, definitions->items[i].name);
        if (!is_plain)
            return NULL;
        if (!kl_token_is(token, "const") || strpbrk(token.text, "*&"))
            text = kl_arena_printf(arena, "%s %.*s", text, (int)token.length, token.text);
    }
    return text;
}

static void split_types(kl_arena *arena, const char *types, kl_strings *out) {
    if (*types && !kl_canonical_compare(types, "void"))
        kl_name_add_arguments(kl_arena_printf(arena, "f<%s>", types), out);
    arena->failed |= out->failed;
}

/* Whether the text alone shows that the name's parameters are not the definition's. */
static bool has_other_types(const match *m) {
    if (!m->thunk.params || strchr(m->types, '.'))
        return false;
    kl_strings given = {0}, own = {0};
    split_types(&m->definitions->tokens.arena, m->thunk.params, &given);
    split_types(&m->definitions->tokens.arena, m->types, &own);
    bool differ = given.count != own.count;
    for (size_t i = 0; !differ && i < own.count; i++) {
        const char *a = plain_type(m->definitions, given.items[i]);
        const char *b = plain_type(m->definitions, own.items[i]);
        differ = a && b && !kl_canonical_compare(a, b) && !kl_canonical_compare(b, a);
    }
    kl_strings_free(&given);
    kl_strings_free(&own);
    return differ;
}

/* Whether a private class neither has the member nor can inherit it. */
static bool lacks_member(const kl_tokens *t, const kl_definition *d, const char *name) {
    const kl_declaration *c = declaration_of(t, d);
    size_t length;
    const char *member = kl_name_identifier(name, &length);
    return is_private(t, d) && !has_word(t, c->span, member, length) &&
           !kl_tokens_find(t, (kl_span){c->identifier, c->body}, " : ");
}

/* Adds a source's definitions to the list. task may be NULL. */
static void add_matches(kl_definitions *definitions, kl_task *task, const char *name,
                        match_list *list) {
    kl_tokens *t = &definitions->tokens;
    kl_arena *arena = &t->arena;
    kl_buf bare = {0}, params = {0};
    if (!kl_symbol_add_name(&bare, name, &params)) {
        kl_buf_truncate(&bare, 0);
        kl_split_function(name, &bare, &params);
    }
    bool is_global = kl_starts_with(kl_buf_text(&bare), "::");
    const char *text = kl_buf_text(&bare) + (is_global ? strlen("::") : 0);
    for (size_t i = 0; i < definitions->count; i++) {
        const kl_definition *d = &definitions->items[i];
        size_t length = matched_length(d, text, params.data != NULL);
        const char *whole = length ? kl_arena_printf(arena, "%s%s", d->scope, d->name) : "";
        kl_likeness likeness =
            length ? kl_canonical_compare(kl_arena_printf(arena, "%.*s", (int)length, text), whole)
                   : KL_UNLIKE;
        if (!likeness || (is_global && likeness != KL_SAME))
            continue;
        kl_buf expression = {0};
        kl_buf_printf(&expression, "::%s", whole);
        add_unaliased(t, text + length, &expression);
        kl_thunk thunk = {d, name, kl_arena_take(arena, kl_buf_take(&expression)),
                          kl_arena_strdup(arena, params.data), KL_THUNK_EXACT};
        bool is_class = d->kind == KL_DEFINES_CLASS;
        match m = {definitions, thunk, task, is_class ? NULL : read_types(t, d, text)};
        if (arena->failed)
            break;
        unsigned rank = 2 * likeness + !(is_class ? lacks_member(t, d, text) : has_other_types(&m));
        if (rank > list->rank)
            list->count = 0, list->rank = rank;
        if (rank == list->rank)
            KL_PUSH_VALUE(*arena, list->items, list->count, m);
    }
    arena->failed |= bare.failed || params.failed;
    kl_buf_free(&bare);
    kl_buf_free(&params);
}

bool kl_thunk_for_name(kl_definitions *definitions, const char *name, kl_thunk *out) {
    match_list list = {0};
    add_matches(definitions, NULL, name, &list);
    *out = list.count ? list.items->thunk : (kl_thunk){0};
    kl_free(list.items);
    return list.count != 0;
}

/* Comparing the definitions of two sources */

static bool is_same_file(const char *one, const char *other) {
    if (kl_equal(one, other))
        return true;
    char *a = kl_path_real(one), *b = kl_path_real(other);
    bool is_same = a && b && kl_equal(a, b);
    kl_free(a);
    kl_free(b);
    return is_same;
}

static bool is_private_match(const match *m) {
    return is_private(&m->definitions->tokens, m->thunk.definition);
}

/* __FILE__ differs with the path by which a header was included. */
static bool is_own_file_name(const kl_listed_token *item) {
    return item->token.kind == KL_TOKEN_LITERAL && item->token.length == strlen(item->file) + 2 &&
           kl_starts_with(item->token.text + 1, item->file);
}

static bool has_same_text(const match *a, const match *b) {
    const kl_tokens *s = &a->definitions->tokens, *t = &b->definitions->tokens;
    kl_span x = declaration_of(s, a->thunk.definition)->span;
    kl_span y = declaration_of(t, b->thunk.definition)->span;
    bool is_same = x.last - x.first == y.last - y.first;
    for (size_t i = 0; is_same && x.first + i <= x.last; i++) {
        const kl_listed_token *p = &s->items[x.first + i], *q = &t->items[y.first + i];
        is_same = (p->token.length == q->token.length &&
                   memcmp(p->token.text, q->token.text, p->token.length) == 0) ||
                  (is_own_file_name(p) && is_own_file_name(q));
    }
    return is_same;
}

/* Whether both come from one place in a header. Macros may make two things of a private one, but
 * its text also differs between CUDA and C++, so it is compared only within a language. */
static bool are_one(const match *a, const match *b) {
    return place_of(a)->line == place_of(b)->line &&
           is_same_file(place_of(a)->file, place_of(b)->file) &&
           (a->task->source->language != b->task->source->language || has_same_text(a, b) ||
            !is_private_match(a));
}

/* Returns a match in another source that no compile of a's source would see, or NULL. */
static const match *find_rival(const match_list *list, const match *a) {
    const match *end = list->items + list->count;
    for (const match *b = list->items; b < end; b++) {
        if (!kl_equal(a->thunk.expression, b->thunk.expression))
            return b;
        bool is_seen = a->task == b->task;
        for (const match *own = list->items; !is_seen && own < end; own++)
            is_seen = own->task == a->task && are_one(own, b);
        if (!is_seen && (is_private_match(a) || is_private_match(b) ||
                         (a->types && b->types && !kl_equal(a->types, b->types))))
            return b;
    }
    return NULL;
}

/* Choosing the source */

/* Several sources may include one header. The best is that which defines the function itself, then
 * that which has the most words of the name, then a CUDA source, which may see more of it. */
static unsigned rank_source(const kl_task *task, const char *name) {
    const kl_definitions *definitions = &task->definitions;
    kl_buf bare = {0};
    kl_split_function(name, &bare, NULL);
    bool defines = false;
    for (size_t i = 0; i < definitions->count; i++)
        defines |= kl_names_share_identifier(definitions->items[i].name, kl_buf_text(&bare));
    kl_buf_free(&bare);
    kl_span all = {1, definitions->tokens.count - 1};
    unsigned words = 0;
    size_t length;
    for (const char *c = name; *c; c += length + !length) {
        length = kl_word_length(c);
        words += length && !kl_is_digit(*c) && has_word(&definitions->tokens, all, c, length);
    }
    return (unsigned)defines << 16 | words << 1 | (task->source->language == KL_LANGUAGE_CUDA);
}

static bool is_bare_template(const char *name, const kl_task *tasks, size_t count) {
    bool found = false;
    for (const kl_task *task = tasks; task < tasks + count; task++)
        for (size_t i = 0; i < task->definitions.count; i++)
            found |= task->definitions.items[i].kind == KL_DEFINES_TEMPLATE &&
                     kl_equal(task->definitions.items[i].name, name);
    return found;
}

static void add_meaning(const match *m, kl_buf *out) {
    const char *file = place_of(m)->file, *source = m->task->source->path;
    kl_buf_printf(out, "\n    %s", m->thunk.expression + strlen("::"));
    if (m->types)
        kl_buf_printf(out, "(%s)", m->thunk.definition->params);
    kl_buf_printf(out, ", in %s", file);
    if (!kl_equal(kl_path_base(file), kl_path_base(source)))
        kl_buf_printf(out, ", as %s includes it", source);
}

static kl_error *refuse_ambiguous(const char *name, const match *a, const match *b) {
    kl_buf text = {0};
    kl_buf_printf(&text, "the name %s is ambiguous\n  it may be:", name);
    add_meaning(a, &text);
    add_meaning(b, &text);
    bool are_overloads = !a->thunk.params && a->types && b->types && !kl_equal(a->types, b->types);
    kl_buf_printf(&text, "\n  fix: %s",
                  !kl_equal(a->thunk.expression, b->thunk.expression)
                      ? "give its namespace, or rename one"
                  : are_overloads ? "give its parameters, or rename one"
                                  : "rename one, or put each in a namespace of its own");
    return kl_error_because(KL_REASON_AMBIGUOUS, kl_error_from_buf(KL_ERROR_NOT_FOUND, &text));
}

/* The owner must see all that the name may mean, so that its compiler can choose. */
kl_error *kl_name_find_owner(const char *name, kl_task *tasks, size_t count, kl_task **owner) {
    match_list list = {0};
    for (kl_task *task = tasks; task < tasks + count; task++)
        if (task->source->language != KL_LANGUAGE_C)
            add_matches(&task->definitions, task, name, &list);
    const match *one = NULL, *other = NULL;
    for (kl_task *task = tasks; task < tasks + count; task++) {
        const match *own = NULL, *rival = NULL;
        for (size_t i = 0; !rival && i < list.count; i++)
            if (list.items[i].task == task)
                rival = find_rival(&list, own = &list.items[i]);
        if (rival && !other)
            one = own, other = rival;
        if (own && !rival && (!*owner || rank_source(task, name) > rank_source(*owner, name)))
            *owner = task;
    }
    kl_error *err = !*owner && other ? refuse_ambiguous(name, one, other) : NULL;
    kl_free(list.items);
    return err;
}

kl_error *kl_name_give(const char *name, kl_task *tasks, size_t count) {
    kl_task *owner = NULL;
    kl_error *err = kl_name_find_owner(name, tasks, count, &owner);
    if (owner)
        kl_strings_add(&owner->names, name);
    if (owner || err)
        return err;
    return kl_error_because(KL_REASON_UNDEFINED,
                            kl_error_new(KL_ERROR_NOT_FOUND, "no C++ or CUDA source defines %s%s",
                                         name,
                                         is_bare_template(name, tasks, count)
                                             ? "\n  fix: it is a template, so give its arguments"
                                             : ""));
}

/* Finding the names that may be ambiguous */

static bool has_namesake(const match *a, kl_task *task) {
    for (size_t i = 0; task->source->language != KL_LANGUAGE_C && i < task->definitions.count;
         i++) {
        match b = {&task->definitions, {.definition = &task->definitions.items[i]}, .task = task};
        if (kl_equal(a->thunk.definition->name, b.thunk.definition->name) && !are_one(a, &b))
            return true;
    }
    return false;
}

void kl_names_list_contested(kl_task *tasks, size_t count, kl_buf *out) {
    kl_buf_putc(out, ' ');
    for (kl_task *task = tasks; task < tasks + count; task++)
        for (size_t i = 0; i < task->definitions.count; i++) {
            match m = {
                &task->definitions, {.definition = &task->definitions.items[i]}, .task = task};
            bool is_contested = false, is_own = is_private_match(&m);
            for (kl_task *other = tasks; is_own && !is_contested && other < tasks + count; other++)
                is_contested = other != task && has_namesake(&m, other);
            if (is_contested)
                kl_buf_printf(out, "%s ", m.thunk.definition->name);
        }
}

/* A declaration is read in one pass over its tokens, which steps over whatever is in brackets. Its
 * name is the last one before its parameters, or else before its first = : , [ { or ;
 * Its parameters are the last parentheses after a name, since a macro or an attribute with
 * arguments may come first. */
#include "cxx/declarations.h"

#include "base/text.h"

/* The inside of a namespace's braces, or of those of extern "C". */
typedef struct kl_block {
    const struct kl_block *outer;
    const kl_namespace *scope;
} block;

typedef struct reader {
    kl_tokens *t;
    kl_declaration *d;
    size_t word;      /* the latest word outside angle brackets */
    kl_span name;     /* that word, with its qualifiers and template arguments */
    int angles;       /* how many < are open */
    size_t last_call; /* the latest ( inside them, in case one was a comparison */
    size_t namespace_keyword;
    bool has_inner_template; /* as in  template <template <class> class C> */
    bool is_class;
    bool is_settled; /* no later word is the name */
    bool has_value, has_member_initializers;
} reader;

/* Steps over an attribute, or a keyword whose parentheses hold no parameters. */
static size_t skip_specifier(const kl_tokens *t, size_t index) {
    static const char words[] = " decltype __decltype __typeof__ __typeof requires noexcept throw "
                                "sizeof alignof static_assert asm __asm __asm__ ";
    if (kl_tokens_is(t, index + 1, "(") && kl_tokens_is_any(t, index, words))
        return kl_tokens_skip(t, index + 1);
    return kl_tokens_skip_attribute(t, index);
}

/* Returns the name inside the parentheses of  int (*p)[4]  or  void (*f(int))(int), or 0. */
static size_t wrapped_name(const kl_tokens *t, size_t open) {
    if (!kl_tokens_is(t, open, "(") || !kl_tokens_is_any(t, open + 1, " * & "))
        return 0;
    size_t name = 0;
    for (size_t i = open + 1; i < t->items[open].partner && !kl_tokens_is(t, i, "["); i++) {
        i = skip_specifier(t, i);
        if (kl_tokens_is(t, i, "(") && !kl_tokens_is_any(t, i + 1, " * & "))
            break;
        name = kl_tokens_is_word(t, i) ? i : name;
    }
    return name;
}

static void note_word(reader *r, size_t index) {
    bool is_qualified = r->word && r->name.last + 2 == index && kl_tokens_is(r->t, index - 1, "::");
    r->name = (kl_span){is_qualified ? r->name.first : index, index};
    r->word = index;
}

static void take_name(reader *r, size_t parameters) {
    r->d->identifier = r->word;
    r->d->name = r->name;
    r->d->parameters = parameters;
}

static void settle(reader *r) {
    if (!r->is_settled && !r->d->parameters)
        take_name(r, 0);
    r->is_settled = true;
}

/* Whether the word is like __maxnreg__, which names an attribute. */
static bool is_reserved(kl_token word) {
    return word.length > 4 && !memcmp(word.text, "__", 2) &&
           !memcmp(word.text + word.length - 2, "__", 2);
}

static void read_parentheses(reader *r, size_t open) {
    kl_token inside = kl_tokens_at(r->t, open + 1);
    bool has_value = inside.kind == KL_TOKEN_LITERAL || kl_is_digit(*inside.text) ||
                     kl_token_is(inside, "-"); /* as in  int x(5) */
    if (kl_tokens_is_any(r->t, open + 1, " * & ")) {
        size_t name = wrapped_name(r->t, open);
        if (name && !r->d->parameters) {
            note_word(r, name);
            take_name(r, kl_tokens_is(r->t, name + 1, "(") ? name + 1 : 0);
        }
        settle(r);
        return;
    }
    bool follows_name = r->name.last + 1 == open && !is_reserved(kl_tokens_at(r->t, r->word));
    if (!has_value && (follows_name || !r->d->parameters))
        take_name(r, open);
}

/* Returns the last token that it has read, which for an operator is the end of its sign. */
static size_t read_word(reader *r, size_t index) {
    kl_tokens *t = r->t;
    if (kl_tokens_is(t, index, "operator")) {
        size_t from = kl_tokens_is(t, index + 1, "(") ? kl_tokens_skip(t, index + 1) : index + 1;
        size_t end = kl_tokens_find(t, (kl_span){from, t->count}, " ( ; { } ");
        note_word(r, index);
        take_name(r, kl_tokens_is(t, end, "(") ? end : 0);
        r->is_settled = true;
        return end ? end - 1 : t->count - 1;
    }
    if (kl_tokens_is_any(t, index, " template struct class union enum ")) {
        if (kl_tokens_is(t, index - 1, "::"))
            return index;
        r->word = 0; /* whatever came before was a macro */
        r->name = (kl_span){0, 0};
        take_name(r, 0);
        r->is_class = !kl_tokens_is(t, index, "template");
        if (!r->is_class && !r->d->template_keyword)
            r->d->template_keyword = index;
    } else if (!kl_tokens_is(t, index, "final") || !r->is_class) {
        note_word(r, index);
    }
    return index;
}

/* Whether the word after a > shows that any < still open was a comparison. */
static bool starts_specifiers(const reader *r, size_t index) {
    return kl_tokens_is_any(r->t, index,
                            " struct union using void static inline constexpr __global__ "
                            "__device__ __host__ __attribute__ ") ||
           (!r->has_inner_template && kl_tokens_is(r->t, index, "class"));
}

static void read_inside_angles(reader *r, size_t index) {
    int step = kl_tokens_angle(r->t, index);
    r->angles += step;
    r->has_inner_template |= kl_tokens_is(r->t, index, "template");
    if (kl_tokens_is(r->t, index, "("))
        r->last_call = index;
    if (r->angles) {
        if (step < 0 && starts_specifiers(r, index + 1))
            r->angles = 0;
    } else if (r->word) {
        r->name.last = index;
    } else if (r->d->template_keyword && !r->d->template_end) {
        r->d->template_end = index;
    }
}

/* Reads a token that neither ends the declaration nor is a brace. Returns the index of the next. */
static size_t read_token(reader *r, size_t index) {
    kl_tokens *t = r->t;
    if (r->d->parameters && kl_tokens_is(t, index, "requires"))
        settle(r);
    size_t after_specifier = skip_specifier(t, index);
    if (after_specifier != index)
        return after_specifier;
    if (kl_tokens_is(t, index, "namespace"))
        r->namespace_keyword = index;
    if (kl_tokens_is(t, index,
                     "__global__")) { /* a macro before it may have looked like anything */
        r->is_settled = r->has_value = false;
        r->angles = 0;
    }
    if (r->angles) {
        read_inside_angles(r, index);
    } else if (kl_tokens_is_word(t, index)) {
        index = r->is_settled ? index : read_word(r, index);
    } else if (kl_tokens_is_any(t, index, " = : , [ - ")) {
        if (kl_tokens_is(t, index, "=")) /* in a base or a result's type, it may be part of == */
            r->has_value |= !r->is_settled || kl_tokens_is(t, index + 1, "{");
        r->has_member_initializers |= kl_tokens_is(t, index, ":");
        settle(r);
    } else if (!r->is_settled && kl_tokens_is(t, index, "(")) {
        read_parentheses(r, index);
    } else if (!r->is_settled) {
        r->angles = kl_tokens_angle(t, index) > 0;
    }
    return kl_tokens_skip(t, index);
}

/* Takes the last parentheses for the parameters if the declaration ends with a < still open. */
static void close_angles(reader *r) {
    if (r->angles && r->last_call && kl_tokens_is_word(r->t, r->last_call - 1)) {
        note_word(r, r->last_call - 1);
        take_name(r, r->last_call);
    }
}

static bool opens_requirements(const kl_tokens *t, size_t brace) {
    if (!kl_tokens_is(t, brace - 1, ")"))
        return kl_tokens_is(t, brace - 1, "requires");
    size_t keyword = t->items[brace - 1].partner - 1;
    return kl_tokens_is(t, keyword, "requires") &&
           kl_tokens_is_any(t, keyword - 1, " requires & | ");
}

static bool opens_function_body(reader *r, size_t brace) {
    if (brace == r->d->span.first) /* the body of an old-style C function follows a semicolon */
        return true;
    if (!kl_tokens_is(r->t, brace - 1, ">"))
        close_angles(r);
    if (!r->d->parameters || r->has_value || opens_requirements(r->t, brace))
        return false;
    /* The braces in  : a{1}, b<T>{2}  initialise members. */
    return !r->has_member_initializers || kl_tokens_is_any(r->t, brace - 1, " ) } . ");
}

/* Reads up to the token that ends the declaration or opens a block, and returns its index. */
static size_t read_declaration(reader *r) {
    kl_tokens *t = r->t;
    size_t i = r->d->span.first;
    while (kl_tokens_fill(t, i) && !kl_tokens_is_any(t, i, " ; } ) ] ")) {
        if (!kl_tokens_is(t, i, "{")) {
            i = read_token(r, i);
            continue;
        }
        if (r->namespace_keyword ||
            (i > r->d->span.first && kl_tokens_at(t, i - 1).kind == KL_TOKEN_LITERAL))
            return i;
        bool is_function = opens_function_body(r, i);
        kl_tokens_close_brace(t, i, r->angles && !is_function);
        if (is_function || (r->is_class && !r->angles && !r->has_value && !r->d->body)) {
            r->d->body = i;
            settle(r);
        }
        if (is_function)
            return t->items[i].partner;
        i = kl_tokens_skip(t, i);
    }
    close_angles(r);
    settle(r);
    return i;
}

static const kl_namespace *add_scope(kl_tokens *t, kl_namespace scope) {
    const kl_namespace *copy = (kl_namespace *)kl_arena_copy(&t->arena, &scope, sizeof scope);
    return copy ? copy : scope.parent;
}

/* [inline] namespace [a [:: [inline] b]...] {   or, if keyword is 0,   extern "C" { */
static void enter_block(kl_declaration_walk *walk, size_t keyword, size_t brace) {
    kl_tokens *t = walk->tokens;
    const kl_namespace *outer = walk->block ? walk->block->scope : NULL;
    kl_namespace next = {outer, kl_tokens_at(t, 0), kl_tokens_is(t, keyword - 1, "inline")};
    for (size_t i = keyword + 1; keyword && i < brace; i = kl_tokens_skip(t, i)) {
        if (kl_tokens_is(t, i, "inline")) {
            next.is_inline = true;
        } else if (kl_tokens_is(t, i, "::")) {
            next = (kl_namespace){add_scope(t, next), kl_tokens_at(t, 0), false};
        } else if (kl_tokens_is_word(t, i) && !kl_tokens_is(t, i + 1, "(")) {
            next.name = kl_tokens_at(t, i);
        }
    }
    block inner = {walk->block, keyword ? add_scope(t, next) : outer};
    walk->block = (block *)kl_arena_copy(&t->arena, &inner, sizeof inner);
}

bool kl_declaration_next(kl_declaration_walk *walk, kl_declaration *out) {
    kl_tokens *t = walk->tokens;
    while (!t->arena.failed && (!walk->end || walk->next < walk->end)) {
        size_t first = kl_tokens_forget(t, walk->next);
        if (!kl_tokens_fill(t, first))
            break;
        if (kl_tokens_is(t, first + 1, ":") &&
            kl_tokens_is_any(t, first, " public protected private ")) {
            walk->next = first + 2;
            continue;
        }
        *out =
            (kl_declaration){.span.first = first, .scope = walk->block ? walk->block->scope : NULL};
        reader r = {.t = t, .d = out};
        size_t last = out->span.last = read_declaration(&r);
        walk->next = last + 1;
        if (kl_tokens_is(t, last, ";") || (out->body && last == t->items[out->body].partner))
            return true;
        if (kl_tokens_is(t, last, "{"))
            enter_block(walk, r.namespace_keyword, last);
        else if (kl_tokens_is(t, last, "}") && walk->block)
            walk->block = walk->block->outer;
    }
    return false;
}

void kl_declarations_read(const char *text, const char *own_dir, kl_tokens *out) {
    kl_tokens_read(text, strlen(text), own_dir, out);
    kl_declaration_walk walk = {.tokens = out, .next = 1};
    for (kl_declaration d; kl_declaration_next(&walk, &d);)
        KL_PUSH_VALUE(out->arena, out->declarations, out->declaration_count, d);
}

void kl_namespace_add_prefix(const kl_namespace *scope, kl_buf *out) {
    size_t size = 0;
    for (const kl_namespace *s = scope; s; s = s->parent)
        size += s->name.length ? s->name.length + 2 : 0;
    char *text = size ? kl_buf_extend(out, size) : NULL;
    for (const kl_namespace *s = scope; text && s; s = s->parent) {
        if (!s->name.length)
            continue;
        size -= s->name.length + 2;
        memset(mempcpy(text + size, s->name.text, s->name.length), ':', 2);
    }
}

bool kl_parameter_ends_with_name(const kl_tokens *t, kl_span param) {
    static const char qualifiers[] = " const volatile struct class union enum typename register ";
    if (!kl_tokens_is_word(t, param.last) || kl_tokens_is(t, param.last - 1, "::") ||
        kl_tokens_is_any(t, param.last, qualifiers) ||
        kl_tokens_is_any(t, param.last, " char short int long signed unsigned double __int128 "))
        return false;
    size_t i = param.first;
    while (kl_tokens_is_any(t, i, qualifiers))
        i++;
    return i < param.last;
}

kl_span kl_next_parameter(const kl_tokens *t, size_t close, size_t *index) {
    size_t first = *index, i = first, value = 0;
    for (int angles = 0; i < close && (angles || !kl_tokens_is(t, i, ","));
         i = kl_tokens_skip(t, i)) {
        angles += kl_tokens_angle(t, i);
        angles = angles < 0 ? 0 : angles;
        if (!angles && !value && kl_tokens_is(t, i, "="))
            value = i;
    }
    *index = i + 1;
    return (kl_span){first, (value ? value : i) - 1};
}

size_t kl_next_variable(const kl_tokens *t, kl_span span, size_t *index) {
    size_t name = 0, i = *index;
    bool is_settled = false;
    int angles = 0;
    for (size_t next; i <= span.last && (angles || !kl_tokens_is_any(t, i, " , ; ")); i = next) {
        next = skip_specifier(t, i);
        if (next != i)
            continue;
        next = kl_tokens_skip(t, i);
        angles += kl_tokens_angle(t, i);
        angles = angles < 0 ? 0 : angles;
        if (angles || is_settled)
            continue;
        size_t word = kl_tokens_is_word(t, i) ? i : wrapped_name(t, i);
        name = word ? word : name;
        is_settled = kl_tokens_is_any(t, i, " [ = ( ");
    }
    *index = i + 1;
    return name;
}

void kl_list_parameter_names(const kl_tokens *t, size_t open, kl_strings *out) {
    for (size_t close = t->items[open].partner, i = open + 1; i < close;) {
        kl_span param = kl_next_parameter(t, close, &i);
        if (kl_tokens_find(t, param, " . "))
            break;
        while (kl_tokens_is(t, param.last, "]") && t->items[param.last].partner > param.first &&
               t->items[param.last].partner < param.last)
            param.last = t->items[param.last].partner - 1;
        if (kl_tokens_is(t, param.last, ")") && kl_tokens_is(t, param.last - 2, "*"))
            param.last--; /* float (*rows)[4] */
        kl_token name = kl_tokens_at(t, param.last);
        kl_strings_addf(out, "%.*s", kl_parameter_ends_with_name(t, param) ? (int)name.length : 0,
                        name.text);
    }
}

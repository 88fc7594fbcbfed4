#include "cxx/definitions.h"

#include "base/map.h"
#include "base/text.h"

typedef struct reader {
    kl_definitions *out;
    kl_tokens *t;
    const kl_namespace *scope;
    kl_definition place; /* has the fields that describe that scope */
    kl_map namespaces;   /* that the user's files open */
} reader;

static void set_scope(reader *r, const kl_namespace *scope) {
    kl_arena *arena = &r->t->arena;
    kl_buf prefix = {0};
    kl_namespace_add_prefix(scope, &prefix);
    r->scope = scope;
    r->place = (kl_definition){
        .scope = kl_arena_take(arena, kl_buf_take(&prefix)), .opening = "", .params = ""};
    for (; scope; scope = scope->parent) {
        kl_token name = scope->name;
        r->place.opening =
            kl_arena_printf(arena, "%snamespace %.*s%s{ %s", scope->is_inline ? "inline " : "",
                            (int)name.length, name.text, name.length ? " " : "", r->place.opening);
        r->place.depth++;
        r->place.is_local |= !name.length;
        void **slot = kl_map_slot(&r->namespaces, arena, name.text, name.length);
        if (slot)
            *slot = slot; /* any value but NULL */
    }
}

static void add_identifier(reader *r, kl_definition_kind kind, size_t identifier) {
    kl_definition d = r->place;
    d.kind = kind;
    d.is_local = false; /* its members are not listed, so another source may have other ones */
    d.head = (kl_span){identifier, identifier};
    d.name = kl_tokens_text(r->t, d.head, &r->t->arena);
    KL_PUSH_VALUE(r->t->arena, r->out->items, r->out->count, d);
}

/* nvcc's headers turn __global__ into __attribute__((global)), and so on. */
bool kl_is_cuda_attribute(const kl_tokens *t, size_t index, const char *words) {
    return index > 3 && kl_tokens_is(t, index - 3, "__attribute__") &&
           kl_tokens_is_any(t, index, words);
}

static bool has_attribute(const kl_tokens *t, kl_span span, const char *words) {
    for (size_t i = span.first; i <= span.last; i = kl_tokens_skip(t, i))
        if (kl_is_cuda_attribute(t, i + 3, words))
            return true;
    return false;
}

static const char *read_params(kl_tokens *t, size_t open) {
    kl_buf text = {0};
    for (size_t close = t->items[open].partner, next = open + 1; next < close;) {
        kl_span param = kl_next_parameter(t, close, &next);
        for (size_t i = param.first, after; i <= param.last; i = after) {
            after = kl_tokens_skip_attribute(t, i);
            if (after != i)
                continue;
            after = kl_tokens_skip(t, i);
            kl_tokens_add_text(t, (kl_span){i, after - 1}, &text);
        }
        kl_buf_puts(&text, next < close ? ", " : "");
    }
    return kl_arena_take(&t->arena, kl_buf_take(&text));
}

/* The parameters of  int a::f(P *)  are looked up in a, so its thunk goes there too. */
static void enter_qualifiers(reader *r, kl_definition *d, kl_span name) {
    kl_arena *arena = &r->t->arena;
    for (; kl_tokens_is(r->t, name.first + 1, "::"); name.first += 2) {
        const char *word = kl_tokens_text(r->t, (kl_span){name.first, name.first}, arena);
        if (!kl_map_get(&r->namespaces, word, strlen(word)))
            break; /* it is a class */
        d->scope = kl_arena_printf(arena, "%s%s::", d->scope, word);
        d->opening = kl_arena_printf(arena, "%snamespace %s { ", d->opening, word);
        d->depth++;
    }
    d->name = kl_tokens_text(r->t, name, arena);
}

/* A function that the compiler may leave out gets no thunk until it is asked for. It may be for the
 * GPU alone, or call what nothing defines. */
static kl_definition_kind kind_of(const kl_tokens *t, const kl_definition *d, kl_span before) {
    bool is_optional =
        d->is_local || kl_tokens_find(t, before, " inline __inline __inline__ constexpr ");
    if (has_attribute(t, d->head, " device ") && !has_attribute(t, d->head, " host "))
        return is_optional || d->kind == KL_DEFINES_TEMPLATE ? KL_DEFINES_NOTHING
                                                             : KL_DEFINES_DEVICE_FUNCTION;
    bool is_member = memchr(d->name, ':', strcspn(d->name, "<")) != NULL;
    bool waits = is_member || (is_optional && !d->is_kernel && !d->is_instance);
    return d->kind == KL_DEFINES_FUNCTION && waits ? KL_DEFINES_LATER : d->kind;
}

static void read_function(reader *r, const kl_declaration *f) {
    kl_tokens *t = r->t;
    size_t keyword = f->template_keyword, open = f->parameters, word = f->identifier;
    kl_span before = {f->span.first, open}, inside = {open + 1, t->items[open].partner - 1};
    bool has_head = keyword && kl_tokens_is(t, keyword + 1, "<");
    bool is_instantiation = keyword && !has_head && !kl_tokens_is(t, keyword - 1, "extern");
    bool is_template =
        (has_head && !kl_tokens_is(t, keyword + 2, ">")) || kl_tokens_find(t, inside, " auto ");
    bool is_variadic = !is_template && kl_tokens_is(t, inside.last, ".");
    if ((!f->body && !is_instantiation) || f->name.last + 1 != open || is_variadic ||
        kl_tokens_is_any(t, word, " main catch ") || kl_tokens_is(t, word - 1, "~") ||
        kl_tokens_find(t, before, " operator consteval "))
        return;
    if (kl_tokens_find(t, (kl_span){f->name.first, word}, " < ")) {
        add_identifier(r, KL_DEFINES_MEMBER, word);
        return;
    }
    kl_definition d = r->place;
    enter_qualifiers(r, &d, f->name);
    d.kind = is_template ? KL_DEFINES_TEMPLATE : KL_DEFINES_FUNCTION;
    d.head = (kl_span){f->span.first, (f->body ? f->body : f->span.last) - 1};
    d.is_kernel = has_attribute(t, d.head, " global ");
    d.is_instance = keyword && !is_template;
    d.is_local |= kl_tokens_find(t, before, " static ") != 0;
    d.params = read_params(t, open);
    d.kind = kind_of(t, &d, before);
    if (d.kind != KL_DEFINES_NOTHING)
        KL_PUSH_VALUE(t->arena, r->out->items, r->out->count, d);
}

void kl_definitions_read(const char *text, const char *cuda_dir, kl_definitions *out) {
    *out = (kl_definitions){0};
    kl_tokens *t = &out->tokens;
    kl_declarations_read(text, cuda_dir, t);
    reader r = {.out = out, .t = t};
    set_scope(&r, NULL);
    for (size_t i = 0; !t->arena.failed && i < t->declaration_count; i++) {
        const kl_declaration *d = &t->declarations[i];
        if (!t->items[d->span.last].is_users)
            continue;
        if (d->scope != r.scope)
            set_scope(&r, d->scope);
        if (d->parameters) {
            read_function(&r, d);
            continue;
        }
        kl_span before_body = {d->span.first, d->body};
        if (d->identifier && kl_tokens_find(t, before_body, " struct class "))
            add_identifier(&r, KL_DEFINES_CLASS, d->identifier);
        bool is_devices = has_attribute(t, d->span, " device constant managed ");
        out->has_device_variables |= is_devices;
        out->has_extern_variables |= is_devices && kl_tokens_find(t, d->span, " extern ") &&
                                     !has_attribute(t, d->span, " shared ");
    }
}

void kl_definitions_free(kl_definitions *definitions) {
    kl_free(definitions->items);
    kl_tokens_free(&definitions->tokens);
    *definitions = (kl_definitions){0};
}

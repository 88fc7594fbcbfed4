/* Reads PTX into functions and statements. Outside a body the text is kept as it is. In a body:
 *
 *     { ... }      name:      .loc file line column [, function_name f, inlined_at file line
 * column] .reg .type name [<count>], ... ;      any other directive, up to its ;
 *     [@[!]predicate] opcode.qualifier... [operand, ...] ;                                      */
#include "check/ptx.h"

#include "base/text.h"
#include "image/ptx_lexer.h"

enum { DEEPEST = 64 };

typedef struct scope {
    kl_map names; /* a count's stem is listed with a "<" */
    size_t number;
} scope;

typedef struct parser {
    kl_ptx_lexer lexer;
    kl_ptx *ptx;
    const char *unkept; /* where the text starts that no function has yet */
    kl_ptx_function *function, **next_function;
    kl_ptx_statement **link;
    kl_map places; /* by file, line and column */
    const kl_ptx_place *place;
    scope scopes[DEEPEST]; /* the inner ones */
    size_t depth, scope_count;
    kl_buf text;
} parser;

static void put(kl_ptx *ptx, kl_map *map, const void *key, size_t size, const void *value) {
    void **slot = kl_map_slot(map, &ptx->arena, key, size);
    if (slot)
        *slot = (void *)value;
}

static const char *keep(parser *p, const char *text, size_t length) {
    const char *kept = kl_arena_copy(&p->ptx->arena, text, length);
    return kept ? kept : "";
}

/* Returns the text that has been gathered, and starts anew. */
static const char *take(parser *p) {
    p->ptx->arena.failed |= p->text.failed;
    const char *kept = keep(p, kl_buf_text(&p->text), p->text.size);
    kl_buf_truncate(&p->text, 0);
    return kept;
}

static bool comes_next(const kl_ptx_lexer *l, const char *text) {
    kl_ptx_lexer ahead = *l;
    return kl_ptx_next(&ahead) && kl_ptx_is(&ahead, text);
}

static bool is_name(const kl_ptx_lexer *l) {
    return l->length && kl_ptx_is_name_part(*l->token) && !kl_is_digit(*l->token);
}

/* Inner braces */

static bool declares(parser *p, const scope *s) {
    const kl_ptx_lexer *l = &p->lexer;
    bool found = kl_map_get(&s->names, l->token, l->length);
    for (size_t stem = l->length; !found && stem > 1 && kl_is_digit(l->token[--stem]);) {
        const char *key = kl_arena_printf(&p->ptx->arena, "%.*s<", (int)stem, l->token);
        found = kl_map_get(&s->names, key, strlen(key));
    }
    return found;
}

static void add_renamed(parser *p, const scope *s) {
    const kl_ptx_lexer *l = &p->lexer;
    bool is_marked = s && *l->token == '%';
    if (s)
        kl_buf_printf(&p->text, "$kl%zu%c", s->number, is_marked ? 'p' : '_');
    kl_buf_add(&p->text, l->token + is_marked, l->length - is_marked);
}

static void add_token(parser *p) {
    size_t depth = is_name(&p->lexer) ? p->depth : 0;
    while (depth && !declares(p, &p->scopes[depth - 1]))
        depth--;
    add_renamed(p, depth ? &p->scopes[depth - 1] : NULL);
}

static scope *innermost(parser *p) {
    return p->depth ? &p->scopes[p->depth - 1] : NULL;
}

static void declare(parser *p, const char *name, size_t length) {
    if (p->depth)
        put(p->ptx, &innermost(p)->names, name, length, p);
}

/* A label can be used before it stands, so a scope's labels are declared when it opens. */
static void open_scope(parser *p) {
    if (p->depth == DEEPEST) {
        p->lexer.problem = "braces nest too deeply";
        return;
    }
    p->scopes[p->depth++] = (scope){.number = p->scope_count++};
    kl_ptx_lexer l = p->lexer;
    while (kl_ptx_next(&l) && !kl_ptx_is(&l, "}")) {
        kl_ptx_lexer colon = l;
        if (kl_ptx_is(&l, "{"))
            kl_ptx_skip_group(&l, '{', '}');
        else if (is_name(&l) && kl_ptx_next(&colon) && kl_ptx_is(&colon, ":") &&
                 !comes_next(&colon, ":"))
            declare(p, l.token, l.length);
    }
}

/* Statements */

static kl_ptx_statement *add_statement(parser *p, kl_ptx_statement statement) {
    kl_ptx_statement *added = kl_arena_alloc(&p->ptx->arena, 1, sizeof *added);
    if (!added)
        return NULL;
    *added = statement;
    added->opcode = added->opcode ? added->opcode : "";
    added->place = p->place;
    *p->link = added;
    p->link = &added->next;
    return added;
}

static void read_numbers(kl_ptx_lexer *l, size_t numbers[3]) {
    for (size_t i = 0; i < 3; i++)
        numbers[i] = kl_ptx_next(l) ? kl_ptx_number(l, 0) : 0;
}

/* Code that the compiler has merged from several lines has the line 0, and keeps the last one. */
static void read_place(parser *p) {
    kl_ptx_lexer l = p->lexer;
    kl_ptx_skip_line(&p->lexer);
    l.end = p->lexer.at;
    size_t own[3], outer[3] = {0};
    read_numbers(&l, own);
    while (kl_ptx_next(&l))
        if (kl_ptx_is(&l, "inlined_at"))
            read_numbers(&l, outer);
    kl_ptx_place *place = kl_arena_alloc(&p->ptx->arena, 1, sizeof *place);
    if (!place)
        return;
    *place = (kl_ptx_place){own[0], own[1], kl_map_get(&p->places, outer, sizeof outer)};
    if (own[0])
        put(p->ptx, &p->places, own, sizeof own, place);
    p->place = place->line ? place : p->place;
    if (!p->function->place)
        p->function->place = p->place;
}

static void read_registers(parser *p) {
    kl_ptx_lexer *l = &p->lexer;
    while (kl_ptx_more(l) && *l->token == '.')
        kl_buf_add(&p->text, l->token, l->length);
    const char *type = take(p);
    while (is_name(l)) {
        bool has_count = comes_next(l, "<");
        const char *key = kl_arena_printf(&p->ptx->arena, "%.*s%s", (int)l->length, l->token,
                                          has_count ? "<" : "");
        declare(p, key, strlen(key));
        add_renamed(p, innermost(p));
        size_t count = 0;
        if (has_count && kl_ptx_more(l) && kl_ptx_more(l)) {
            count = kl_ptx_number(l, 0);
            kl_ptx_more(l);
        }
        kl_ptx_declare(p->function, type, take(p), count);
        if (!kl_ptx_more(l) || !kl_ptx_is(l, ",") || !kl_ptx_more(l))
            break;
    }
    if (!kl_ptx_is(l, ";") && !l->problem)
        l->problem = "a declaration of registers makes no sense";
}

static bool read_space(const kl_ptx_lexer *l, kl_check_space *out) {
    static const char *const names[] = {".global", ".shared", ".local", ".const", ".param"};
    for (size_t i = 0; i < KL_COUNT(names); i++)
        if (kl_ptx_is(l, names[i]))
            return *out = (kl_check_space)(KL_SPACE_GLOBAL + i), true;
    return false;
}

static kl_ptx_variable *add_variable(parser *p, kl_map *map, const char *name, kl_check_space space,
                                     size_t size) {
    kl_ptx_variable *variable = kl_arena_alloc(&p->ptx->arena, 1, sizeof *variable);
    if (variable)
        *variable = (kl_ptx_variable){name, space, .size = size};
    put(p->ptx, map, name, strlen(name), variable);
    p->ptx->const_size += space == KL_SPACE_CONST ? size : 0;
    return variable;
}

static void read_directive(parser *p) {
    kl_ptx_lexer *l = &p->lexer, ahead = *l;
    kl_check_space space;
    if (read_space(l, &space)) {
        kl_code_variable variable = kl_ptx_read_declaration(&ahead);
        const char *name = variable.symbol;
        declare(p, name, strlen(name));
        if (p->depth)
            name = kl_arena_printf(&p->ptx->arena, "$kl%zu%c%s", innermost(p)->number,
                                   *name == '%' ? 'p' : '_', name + (*name == '%'));
        add_variable(p, &p->function->variables, name, space, variable.size);
    }
    for (add_token(p); !kl_ptx_is(l, ";") && kl_ptx_more(l); add_token(p))
        kl_buf_putc(&p->text, ' ');
    add_statement(p, (kl_ptx_statement){.text = take(p)});
}

static void read_instruction(parser *p) {
    kl_ptx_lexer *l = &p->lexer;
    kl_ptx_statement made = {0};
    if (kl_ptx_is(l, "@")) {
        while (kl_ptx_more(l) && (add_token(p), kl_ptx_is(l, "!"))) {
        }
        made.guard = take(p);
        kl_ptx_more(l);
    }
    bool joins;
    do {
        kl_buf_add(&p->text, l->token, l->length);
        joins = kl_ptx_is(l, ":");
    } while (kl_ptx_more(l) && (joins || *l->token == '.' || kl_ptx_is(l, ":")));
    made.opcode = take(p);
    const char **operands = NULL;
    for (int depth = 0; !l->problem; kl_ptx_more(l)) {
        depth += (*l->token && strchr("[{(", *l->token)) - (*l->token && strchr("]})", *l->token));
        bool is_last = kl_ptx_is(l, ";");
        if (!is_last && (depth || !kl_ptx_is(l, ",")))
            add_token(p);
        else if (p->text.size)
            p->ptx->arena.failed |= !KL_APPEND(operands, made.operand_count, take(p));
        if (is_last)
            break;
    }
    made.operands =
        (void *)kl_arena_copy(&p->ptx->arena, operands, made.operand_count * sizeof *operands);
    kl_free(operands);
    if (made.operands)
        add_statement(p, made);
}

static void read_body(parser *p) {
    kl_ptx_lexer *l = &p->lexer;
    p->link = &p->function->first;
    p->place = NULL;
    while (kl_ptx_more(l) && (p->depth || !kl_ptx_is(l, "}"))) {
        if (kl_ptx_is(l, "{")) {
            open_scope(p);
        } else if (kl_ptx_is(l, "}")) {
            p->depth--;
        } else if (kl_ptx_is(l, ".loc")) {
            read_place(p);
        } else if (kl_ptx_is(l, ".reg")) {
            read_registers(p);
        } else if (*l->token == '.') {
            read_directive(p);
        } else if (comes_next(l, ":")) {
            add_token(p);
            kl_ptx_more(l);
            kl_buf_putc(&p->text, ':');
            add_statement(p, (kl_ptx_statement){.text = take(p)});
        } else if (!kl_ptx_is(l, ";")) {
            read_instruction(p);
        }
    }
}

/* The outline */

/* Leaves the lexer at the ) of the list. */
static void read_params(parser *p) {
    kl_ptx_lexer *l = &p->lexer;
    kl_ptx_function *f = p->function;
    kl_ptx_variable **params = NULL;
    while (!kl_ptx_is(l, ")") && kl_ptx_more(l) && !kl_ptx_is(l, ")")) {
        f->is_private &= kl_ptx_is(l, ".param");
        kl_code_variable read = kl_ptx_read_declaration(l);
        kl_ptx_variable *param =
            add_variable(p, &f->variables, read.symbol, KL_SPACE_PARAM, read.size);
        if (!param)
            break;
        *param = (kl_ptx_variable){param->name, param->space,   read.size,
                                   true,        f->param_count, f->word_count};
        f->word_count += read.size / 8;
        f->is_private &= read.size != 0;
        p->ptx->arena.failed |= !KL_APPEND(params, f->param_count, param);
    }
    f->params = (void *)kl_arena_copy(&p->ptx->arena, params, f->param_count * sizeof(void *));
    kl_free(params);
}

static const char *keep_until(parser *p, const char *end) {
    const char *start = p->unkept;
    p->unkept = end;
    return keep(p, start, (size_t)(end - start));
}

static void read_function(parser *p, bool has_linkage) {
    kl_ptx_lexer *l = &p->lexer;
    kl_ptx_function *f = p->function = kl_arena_alloc(&p->ptx->arena, 1, sizeof *f);
    if (!f)
        return;
    *f = (kl_ptx_function){p->ptx, .is_kernel = kl_ptx_is(l, ".entry")};
    f->is_private = !has_linkage && !f->is_kernel;
    *p->next_function = f;
    p->next_function = &f->next;
    while (kl_ptx_more(l) && !is_name(l))
        if (kl_ptx_is(l, "("))
            kl_ptx_skip_group(l, '(', ')');
    f->name = keep(p, l->token, l->length);
    put(p->ptx, &p->ptx->functions, f->name, strlen(f->name), f);
    if (kl_ptx_more(l) && kl_ptx_is(l, "("))
        read_params(p);
    f->head = keep_until(p, l->token);
    while (!kl_ptx_is(l, "{") && !kl_ptx_is(l, ";") && kl_ptx_more(l))
        if (kl_ptx_is(l, ".pragma")) {
            kl_ptx_skip_statement(l);
            kl_ptx_more(l);
        }
    f->tail = keep_until(p, l->token);
    if ((f->has_body = kl_ptx_is(l, "{"))) {
        read_body(p);
        kl_ptx_note_uses(f);
        p->unkept = l->at;
    }
}

static void read_file(parser *p) {
    kl_ptx_lexer *l = &p->lexer;
    size_t number = kl_ptx_more(l) ? kl_ptx_number(l, 0) : 0;
    kl_ptx_more(l);
    for (size_t i = 1; i + 1 < l->length; i++) {
        const char *c = l->token + i;
        bool is_octal = *c == '\\' && i + 4 < l->length && strspn(c + 1, "01234567") >= 3;
        i += is_octal ? 3 : *c == '\\';
        int octal = is_octal ? (c[1] & 7) << 6 | (c[2] & 7) << 3 | (c[3] & 7) : 0;
        kl_buf_putc(&p->text, (char)(is_octal ? octal : l->token[i]));
    }
    put(p->ptx, &p->ptx->files, &number, sizeof number, take(p));
    kl_ptx_skip_line(l);
}

static void read_outer_statement(parser *p) {
    kl_ptx_lexer *l = &p->lexer;
    bool is_extern = kl_ptx_is(l, ".extern");
    bool has_linkage =
        is_extern || kl_ptx_is(l, ".visible") || kl_ptx_is(l, ".weak") || kl_ptx_is(l, ".common");
    kl_check_space space;
    if (has_linkage)
        kl_ptx_more(l);
    if (kl_ptx_is(l, ".entry") || kl_ptx_is(l, ".func")) {
        read_function(p, has_linkage);
    } else if (read_space(l, &space)) {
        kl_code_variable variable = kl_ptx_read_declaration(l);
        add_variable(p, &p->ptx->variables, variable.symbol, space, variable.size);
        kl_ptx_skip_statement(l);
    } else if (kl_ptx_is(l, ".file")) {
        read_file(p);
    } else if (kl_ptx_is(l, ".target") || kl_ptx_is(l, ".version")) {
        if (kl_ptx_is(l, ".target") && kl_ptx_more(l))
            p->ptx->sm = (unsigned)kl_ptx_number(l, strlen("sm_"));
        kl_ptx_skip_line(l);
    } else if (kl_ptx_is(l, ".address_size") && !p->ptx->heading) {
        kl_ptx_more(l);
        p->ptx->heading = keep_until(p, l->at);
    } else if (kl_ptx_is(l, ".section")) {
        while (!kl_ptx_is(l, "{") && kl_ptx_more(l)) {
        }
        kl_ptx_skip_group(l, '{', '}');
    } else {
        kl_ptx_skip_statement(l);
    }
}

/* A function whose address is taken can be called from anywhere. */
static void find_private_functions(kl_ptx *ptx, kl_ptx_lexer l) {
    while (kl_ptx_next(&l)) {
        kl_ptx_function *named =
            is_name(&l) ? kl_map_get(&ptx->functions, l.token, l.length) : NULL;
        if (named)
            named->mentions++;
    }
    for (const kl_ptx_function *f = ptx->first; f; f = f->next) {
        ((kl_ptx_function *)kl_map_get(&ptx->functions, f->name, strlen(f->name)))->mentions--;
        for (const kl_ptx_statement *s = f->first; s; s = s->next)
            if (kl_ptx_callee(ptx, s))
                kl_ptx_callee(ptx, s)->mentions--;
    }
    for (kl_ptx_function *f = ptx->first; f; f = f->next) {
        const kl_ptx_function *last = kl_map_get(&ptx->functions, f->name, strlen(f->name));
        f->is_private = last->is_private && last->has_body && !last->mentions;
    }
}

kl_error *kl_ptx_parse(const char *text, kl_ptx *out) {
    const kl_ptx_lexer start = {&out->arena, text, text, .end = text + strlen(text)};
    parser p = {start, out, text, .next_function = &out->first};
    while (!out->arena.failed && kl_ptx_next(&p.lexer))
        read_outer_statement(&p);
    out->ending = p.unkept;
    kl_buf_free(&p.text);
    if (out->arena.failed)
        return kl_error_no_memory();
    if (p.lexer.problem || !out->heading)
        return kl_error_new(KL_ERROR_FORMAT, "the PTX cannot be read: at line %zu, %s",
                            kl_ptx_line(&p.lexer),
                            p.lexer.problem ? p.lexer.problem : "there has been no .address_size");
    find_private_functions(out, start);
    return NULL;
}

void kl_ptx_free(kl_ptx *ptx) {
    for (kl_ptx_function *f = ptx->first; f; f = f->next)
        kl_buf_free(&f->declarations);
    kl_arena_free(&ptx->arena);
}

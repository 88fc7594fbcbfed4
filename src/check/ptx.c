/* Looks at the statements of a parsed function, and adds to them. */
#include "check/ptx.h"

#include "base/text.h"
#include "image/ptx_lexer.h"

#include <stdlib.h>

static const char *copy(kl_ptx *ptx, const char *text, size_t length) {
    const char *made = kl_arena_copy(&ptx->arena, text, length);
    return made ? made : "";
}

const char *kl_ptx_item(kl_ptx *ptx, const char *operand, size_t index) {
    const char *at = operand + (*operand == '{' || *operand == '(');
    size_t length = strcspn(at, ",|})");
    for (; index && (at[length] == ',' || at[length] == '|'); index--) {
        at += length + 1;
        length = strcspn(at, ",|})");
    }
    return index || !length ? NULL : at[length] ? copy(ptx, at, length) : at;
}

const char *kl_ptx_operand(const kl_ptx_statement *statement, size_t index) {
    return index < statement->operand_count ? statement->operands[index] : "";
}

const char *kl_ptx_result(kl_ptx *ptx, const kl_ptx_statement *statement, size_t index) {
    const char *first = kl_ptx_operand(statement, 0);
    bool is_source =
        kl_ptx_does(statement, "call")
            ? *first != '('
            : kl_ptx_does(statement, "bra brx nanosleep stackrestore") ||
                  (kl_ptx_does(statement, "bar barrier") && !kl_ptx_has(statement, ".red"));
    return *first == '[' || is_source ? NULL : kl_ptx_item(ptx, first, index);
}

bool kl_ptx_does(const kl_ptx_statement *statement, const char *words) {
    return *statement->opcode &&
           kl_is_one_of(statement->opcode, strcspn(statement->opcode, "."), words);
}

bool kl_ptx_has(const kl_ptx_statement *statement, const char *qualifier) {
    for (const char *at = statement->opcode; (at = strstr(at, qualifier));)
        if (!kl_is_word(*(at += strlen(qualifier))))
            return true;
    return false;
}

bool kl_ptx_integer(const char *operand, int64_t *out) {
    char *end = NULL;
    if (kl_is_digit(operand[*operand == '-']))
        *out = (int64_t)strtoull(operand, &end, 0);
    return end && !end[*end == 'U'];
}

const char *kl_ptx_split_address(kl_ptx *ptx, const char *operand, int64_t *offset) {
    if (*operand == '[' && kl_ends_with(operand, "]"))
        operand = copy(ptx, operand + 1, strlen(operand) - 2);
    size_t length = 0;
    while (!kl_is_digit(*operand) && kl_ptx_is_name_part(operand[length]))
        length++;
    const char *rest = operand + length;
    *offset = 0;
    if (*rest && !kl_ptx_integer(rest + (*rest == '+'), offset))
        return NULL;
    *offset = length ? (int32_t)*offset : *offset;
    return *rest ? copy(ptx, operand, length) : operand;
}

/* A declaration with a count is listed under its name and a "<". */
static const kl_ptx_register *find_declaration(const kl_ptx_function *function, const char *name,
                                               size_t length) {
    const kl_ptx_register *found = kl_map_get(&function->register_types, name, length);
    char key[256];
    for (size_t stem = length;
         !found && stem > 1 && stem < sizeof key && kl_is_digit(name[--stem]);) {
        memcpy(key, name, stem);
        key[stem] = '<';
        found = kl_map_get(&function->register_types, key, stem + 1);
    }
    return found;
}

kl_ptx_register *kl_ptx_register_named(kl_ptx_function *function, const char *name, size_t length) {
    kl_ptx_register *known = kl_map_get(&function->registers, name, length);
    const kl_ptx_register *declared = known ? NULL : find_declaration(function, name, length);
    if (!declared)
        return known;
    kl_arena *arena = &function->ptx->arena;
    kl_ptx_register *made = kl_arena_alloc(arena, 1, sizeof *made);
    void **slot = made ? kl_map_slot(&function->registers, arena, name, length) : NULL;
    if (!slot)
        return NULL;
    *made = (kl_ptx_register){copy(function->ptx, name, length), declared->bits, declared->size,
                              .number = function->register_count++};
    return *slot = made;
}

kl_ptx_register *kl_ptx_register_of(kl_ptx_function *function, const char *operand) {
    return kl_ptx_register_named(function, operand, strlen(operand));
}

const kl_ptx_variable *kl_ptx_variable_of(const kl_ptx_function *function, const char *name) {
    const kl_ptx_variable *own = kl_map_get(&function->variables, name, strlen(name));
    return own ? own : kl_map_get(&function->ptx->variables, name, strlen(name));
}

void kl_ptx_note_uses(kl_ptx_function *function) {
    for (const kl_ptx_statement *s = function->first; s; s = s->next) {
        bool swaps = kl_ptx_does(s, "atom") && kl_ptx_has(s, ".b32");
        for (size_t i = kl_ptx_result(function->ptx, s, 0) != NULL; i < s->operand_count; i++)
            for (const char *at = s->operands[i], *end; *at; at = end + !!*end) {
                for (end = at; kl_ptx_is_name_part(*end);)
                    end++;
                kl_ptx_register *reg = kl_ptx_register_named(function, at, (size_t)(end - at));
                if (reg) {
                    reg->is_read = true;
                    reg->is_swapped |= swaps && i == 1;
                }
            }
    }
}

kl_ptx_function *kl_ptx_callee(const kl_ptx *ptx, const kl_ptx_statement *statement) {
    const char *name = kl_ptx_operand(statement, *kl_ptx_operand(statement, 0) == '(');
    return kl_ptx_does(statement, "call") ? kl_map_get(&ptx->functions, name, strlen(name)) : NULL;
}

void kl_ptx_declare(kl_ptx_function *function, const char *type, const char *name, size_t count) {
    kl_arena *arena = &function->ptx->arena;
    kl_buf_printf(&function->declarations, ".reg %s %s", type, name);
    if (count)
        kl_buf_printf(&function->declarations, "<%zu>", count);
    kl_buf_puts(&function->declarations, ";\n");
    const char *key = count ? kl_arena_printf(arena, "%s<", name) : name;
    kl_ptx_register *declared = kl_arena_alloc(arena, 1, sizeof *declared);
    void **slot = kl_map_slot(&function->register_types, arena, key, strlen(key));
    if (!declared || !slot)
        return;
    declared->bits =
        kl_equal(type, ".pred") ? 1
        : kl_is_one_of(type, strlen(type), ".b16 .b32 .b64 .u16 .u32 .u64 .s16 .s32 .s64")
            ? (unsigned)strtoul(type + 2, NULL, 10)
            : 0;
    declared->size =
        (unsigned)kl_ptx_type_size(&(kl_ptx_lexer){.token = type, .length = strlen(type)});
    *slot = declared;
}

kl_ptx_statement **kl_ptx_insert(kl_ptx *ptx, kl_ptx_statement **link, const char *guard,
                                 const char *format, ...) {
    enum { MOST_OPERANDS = 5 };
    va_list args;
    va_start(args, format);
    char *text = (char *)kl_arena_take(&ptx->arena, kl_vformat(format, args));
    va_end(args);
    kl_ptx_statement *added = kl_arena_alloc(&ptx->arena, 1, sizeof *added);
    const char **operands = kl_arena_alloc(&ptx->arena, MOST_OPERANDS, sizeof *operands);
    if (ptx->arena.failed)
        return link;
    *added = (kl_ptx_statement){NULL, guard, text, operands, .next = *link};
    for (char *gap = strchr(text, ' '); gap && added->operand_count < MOST_OPERANDS;
         gap = strstr(gap, ", ")) {
        size_t length = strspn(gap, ", ");
        *gap = '\0';
        operands[added->operand_count++] = gap += length;
    }
    *link = added;
    return &added->next;
}

void kl_ptx_write(const kl_ptx_statement *statement, const char *guard, kl_buf *out) {
    if (guard)
        kl_buf_printf(out, "@%s ", guard);
    kl_buf_puts(out, statement->text ? statement->text : statement->opcode);
    for (size_t i = 0; i < statement->operand_count; i++) {
        kl_buf_puts(out, i ? ", " : " ");
        kl_buf_puts(out, statement->operands[i]);
    }
    kl_buf_puts(out, statement->text ? "\n" : ";\n");
}

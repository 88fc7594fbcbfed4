/* The note is lines of PTX comments, which go before PTX and after a cubin. No tool of NVIDIA's
 * looks at either place.
 *
 *     // kernlink note 1
 *     // kernel SYMBOL COUNT
 *     // param SIZE IS_POINTER IS_CONST CLASS ELEMENT_SIZE ELEMENT_ALIGN TYPE      COUNT times
 *     // name SYMBOL TEXT
 *     // end
 *
 * In a word, a byte that is not printable ASCII, a space or a % is written as %XX. */
#include "compile/note.h"

#include "base/text.h"

#include <stdlib.h>

#define OPENING "// kernlink note "

/* Files with every earlier version must go on opening. */
enum { NOTE_FORMAT = 1 };

static void add_word(kl_buf *out, const char *text) {
    kl_buf_putc(out, ' ');
    for (const unsigned char *c = (const unsigned char *)text; c && *c; c++)
        kl_buf_printf(out, *c <= ' ' || *c > '~' || *c == '%' ? "%%%02X" : "%c", *c);
}

void kl_note_attach(const kl_program *program, const kl_noted_name *names, size_t name_count,
                    kl_buf *out) {
    kl_arena arena = {0};
    kl_code code = {.size = program->code_size};
    kl_error_free(kl_code_read(&arena, program->code, program->code_size, &code));
    kl_buf_add(out, program->code, code.is_ptx ? 0 : code.size);
    kl_buf_printf(out, OPENING "%d\n", NOTE_FORMAT);
    for (size_t i = 0; i < program->kernel_count; i++) {
        const kl_signature *signature = &program->kernels[i].signature;
        kl_buf_puts(out, "// kernel");
        add_word(out, program->kernels[i].symbol);
        kl_buf_printf(out, " %zu\n", signature->count);
        for (const kl_param *p = signature->params; p < signature->params + signature->count; p++) {
            kl_buf_printf(out, "// param %zu %d %d %d %zu %zu", p->size, p->is_pointer, p->is_const,
                          (int)p->element, p->element_size, p->element_align);
            add_word(out, p->type);
            kl_buf_putc(out, '\n');
        }
    }
    for (size_t i = 0; i < name_count; i++) {
        kl_buf_puts(out, "// name");
        add_word(out, names[i].symbol);
        add_word(out, names[i].name);
        kl_buf_putc(out, '\n');
    }
    kl_buf_puts(out, "// end\n");
    kl_buf_add(out, program->code, code.is_ptx ? code.size : 0);
    out->failed |= arena.failed;
    kl_arena_free(&arena);
}

typedef struct parser {
    kl_arena *arena;
    char *at; /* in a copy, which ends with a NUL */
    bool failed;
} parser;

/* Steps to the next line if it starts so. */
static bool take_line(parser *p, const char *start) {
    char *line = p->at + strspn(p->at, "\r\n");
    bool found = !p->failed && line > p->at && kl_starts_with(line, start);
    p->at = found ? line + strlen(start) : p->at;
    return found;
}

static const char *read_word(parser *p) {
    p->failed |= *p->at != ' ';
    p->at += *p->at == ' ';
    size_t length = strcspn(p->at, " \r\n");
    char *word = kl_arena_alloc(p->arena, length + 1, 1);
    for (size_t i = 0, n = 0; word && i < length; i++) {
        bool is_escape = p->at[i] == '%' && i + 2 < length;
        word[n++] = (char)(is_escape ? strtol((char[]){p->at[i + 1], p->at[i + 2], 0}, NULL, 16)
                                     : p->at[i]);
        i += is_escape ? 2 : 0;
    }
    p->at += length;
    return word ? word : "";
}

static size_t read_number(parser *p) {
    p->failed |= p->at[0] != ' ' || !kl_is_digit(p->at[1]);
    return p->failed ? 0 : strtoull(p->at, &p->at, 10);
}

/* A launch trusts these numbers, so they must agree with each other and with the code. */
static bool is_sound(const kl_param *param, size_t size) {
    size_t element = param->element_size;
    bool is_number = param->element >= KL_CLASS_BOOL && param->element <= KL_CLASS_POINTER;
    return param->size == size && param->element <= KL_CLASS_RECORD &&
           (param->is_pointer ? size == sizeof(void *) : !element || element == size) &&
           (!is_number || (element && element <= 16)) &&
           (param->element != KL_CLASS_FLOAT || element == 4 || element == 8) &&
           !(param->element_align & (param->element_align - 1));
}

static void read_kernel(parser *p, const kl_code *code, kl_kernel_info *out) {
    const kl_code_kernel *real = NULL;
    out->symbol = read_word(p);
    for (size_t i = 0; !real && i < code->kernel_count; i++)
        real = kl_equal(code->kernels[i].symbol, out->symbol) ? &code->kernels[i] : NULL;
    p->failed |= !real || read_number(p) != real->param_count;
    if (p->failed || !real)
        return;
    kl_param *params = kl_arena_alloc(p->arena, real->param_count, sizeof *params);
    out->signature = (kl_signature){params, real->param_count};
    for (size_t i = 0; params && !p->failed && i < real->param_count; i++) {
        size_t n[6];
        p->failed = !take_line(p, "// param");
        for (size_t field = 0; field < KL_COUNT(n); field++)
            n[field] = read_number(p);
        const char *type = read_word(p);
        params[i] =
            (kl_param){*type ? type : NULL, n[0], n[1], n[2], (kl_class)(n[3] & 255), n[4], n[5]};
        p->failed |= !is_sound(&params[i], real->param_sizes[i]);
    }
}

static void read_lines(parser *p, const kl_code *code, kl_note *note) {
    size_t most = 0;
    for (const char *c = p->at; (c = strstr(c, "// name ")); c++)
        most++;
    note->kernels = kl_arena_alloc(p->arena, code->kernel_count, sizeof *note->kernels);
    note->names = kl_arena_alloc(p->arena, most, sizeof *note->names);
    if (p->arena->failed)
        return;
    while (note->kernel_count < code->kernel_count && take_line(p, "// kernel"))
        read_kernel(p, code, &note->kernels[note->kernel_count++]);
    while (note->name_count < most && take_line(p, "// name")) {
        kl_noted_name *name = &note->names[note->name_count++];
        name->symbol = read_word(p);
        name->name = read_word(p);
        p->failed |= !kl_note_signature(note, name->symbol);
    }
    p->failed |= !take_line(p, "// end") || !*p->at;
}

kl_error *kl_note_read(kl_arena *arena, kl_reader bytes, const kl_code *code, kl_note *out) {
    *out = (kl_note){0};
    const char *start = bytes.data + (code->is_ptx ? 0 : code->size);
    size_t size = strnlen(start, bytes.size - (size_t)(start - bytes.data));
    if (!size || memcmp(start, OPENING, size < strlen(OPENING) ? size : strlen(OPENING)) != 0)
        return NULL;
    char *copy = kl_strndup(start, size);
    if (!copy)
        return kl_error_no_memory();
    parser p = {arena, copy + (size < strlen(OPENING) ? size : strlen(OPENING) - 1), false};
    size_t format = read_number(&p);
    if (format == NOTE_FORMAT)
        read_lines(&p, code, out);
    kl_free(copy);
    if (arena->failed)
        return kl_error_no_memory();
    if (format > NOTE_FORMAT)
        return kl_error_new(KL_ERROR_FORMAT,
                            "a later kernlink wrote it, in format %zu\n  fix: upgrade kernlink",
                            format);
    return p.failed || !format
               ? kl_error_new(KL_ERROR_FORMAT, "it is truncated or was edited: kernlink's note of "
                                               "its names and types does not agree with its code")
               : NULL;
}

const kl_signature *kl_note_signature(const kl_note *note, const char *symbol) {
    for (size_t i = 0; i < note->kernel_count; i++)
        if (kl_equal(note->kernels[i].symbol, symbol))
            return &note->kernels[i].signature;
    return NULL;
}

void kl_note_apply(const kl_note *note, kl_program *program) {
    for (size_t i = 0; note->kernel_count && i < program->kernel_count; i++) {
        const kl_signature *noted = kl_note_signature(note, program->kernels[i].symbol);
        if (noted)
            program->kernels[i].signature = *noted;
    }
}

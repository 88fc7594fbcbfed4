/* Reads the outline of PTX, and passes over the instructions:
 *
 *     .version 9.0   .target sm_90a [, option]   .address_size 64
 *     [.visible|.weak|.extern] .entry name ( .param [.align 8] .b8 p[24], ... ) [directives] { }
 *     [.visible|.weak|.extern] .func [( result )] name ( ... ) [directives] { } or ;
 *     [.visible|.weak|.extern] .global|.const [.align 4] [.v4] .u32 name[N] [= value] ;
 *     .file 1 "name"       .section name { }       any other directive, up to its ;          */
#include "image/code.h"

#include "base/text.h"
#include "image/ptx_lexer.h"

/* Reads on from a function's parameters, and returns its body, or nothing for a declaration. */
static kl_reader read_body(kl_ptx_lexer *p) {
    while (!kl_ptx_is(p, "{") && !kl_ptx_is(p, ";") && kl_ptx_more(p))
        if (kl_ptx_is(p, ".pragma")) {
            kl_ptx_skip_statement(p);
            kl_ptx_more(p);
        }
    const char *start = p->at;
    if (!kl_ptx_is(p, "{"))
        return (kl_reader){0};
    kl_ptx_skip_group(p, '{', '}');
    return kl_reader_over(start, (size_t)(p->at - start));
}

static void read_entry(kl_ptx_lexer *p, kl_code *code, bool is_local) {
    kl_ptx_more(p);
    kl_code_kernel kernel = {kl_arena_copy(p->arena, p->token, p->length), .is_local = is_local};
    size_t *sizes = NULL;
    if (kl_ptx_more(p) && kl_ptx_is(p, "(")) {
        while (!kl_ptx_is(p, ")") && kl_ptx_more(p) && !kl_ptx_is(p, ")")) {
            size_t *size = KL_PUSH(sizes, kernel.param_count);
            p->arena->failed |= !size;
            if (!kl_ptx_is(p, ".param"))
                p->problem = "a kernel's parameters make no sense";
            else if (size)
                *size = kl_ptx_read_declaration(p).size;
        }
    }
    kernel.param_sizes = (void *)kl_arena_copy(p->arena, sizes, kernel.param_count * sizeof *sizes);
    kl_free(sizes);
    kernel.body = read_body(p);
    kl_code_kernel *slot = kernel.body.data ? KL_PUSH(code->kernels, code->kernel_count) : &kernel;
    p->arena->failed |= !slot;
    if (slot)
        *slot = kernel;
}

/* The driver supplies these to code that is not linked. */
static bool is_system_call(const kl_ptx_lexer *p) {
    static const char *const prefixes[] = {"__assertfail", "__cuda_", "cudaGraph", "__profile"};
    for (size_t i = 0; i < KL_COUNT(prefixes); i++)
        if (p->length >= strlen(prefixes[i]) && !memcmp(p->token, prefixes[i], strlen(prefixes[i])))
            return true;
    return kl_ptx_is(p, "vprintf") || kl_ptx_is(p, "malloc") || kl_ptx_is(p, "free");
}

static void read_function(kl_ptx_lexer *p, kl_code *code, bool is_extern) {
    while (kl_ptx_more(p) && !kl_ptx_is_name_part(*p->token))
        if (kl_ptx_is(p, "("))
            kl_ptx_skip_group(p, '(', ')');
    code->needs_link |= is_extern && !is_system_call(p);
    code->has_more = true;
    read_body(p);
}

static void read_variable(kl_ptx_lexer *p, kl_code *code, bool is_extern) {
    kl_code_variable variable = kl_ptx_read_declaration(p);
    kl_ptx_skip_statement(p);
    code->needs_link |= is_extern;
    code->has_more = true;
    if (is_extern || kl_is_compilers_variable(variable.symbol))
        return;
    p->arena->failed |= !KL_APPEND(code->variables, code->variable_count, variable);
}

static void read_statement(kl_ptx_lexer *p, kl_code *code) {
    bool is_extern = kl_ptx_is(p, ".extern");
    bool has_linkage =
        is_extern || kl_ptx_is(p, ".visible") || kl_ptx_is(p, ".weak") || kl_ptx_is(p, ".common");
    if (has_linkage)
        kl_ptx_more(p);
    if (kl_ptx_is(p, ".entry")) {
        code->needs_link |= is_extern;
        read_entry(p, code, !has_linkage);
    } else if (kl_ptx_is(p, ".func")) {
        read_function(p, code, is_extern);
    } else if (kl_ptx_is(p, ".global") || kl_ptx_is(p, ".const")) {
        read_variable(p, code, is_extern);
    } else if (kl_ptx_is(p, ".address_size") || kl_ptx_is(p, ".file") || kl_ptx_is(p, ".target")) {
        kl_ptx_skip_line(p);
    } else if (kl_ptx_is(p, ".section")) {
        read_body(p);
    } else if (p->length && *p->token == '.') {
        kl_ptx_skip_statement(p);
    } else if (!kl_ptx_is(p, ";") && !p->problem) {
        p->problem = "expected a directive";
    }
}

static void read_heading(kl_ptx_lexer *p, kl_code *code) {
    if (kl_ptx_more(p))
        code->major = (unsigned)kl_ptx_number(p, 0);
    if (kl_ptx_more(p))
        code->minor = (unsigned)kl_ptx_number(p, 1);
    if (kl_ptx_more(p) && kl_ptx_is(p, ".target") && kl_ptx_more(p) && p->length > 3 &&
        !memcmp(p->token, "sm_", 3)) {
        char last = p->token[p->length - 1];
        code->sm = (unsigned)kl_ptx_number(p, 3);
        code->variant = (char)(last == 'a' || last == 'f' ? last : 0);
    }
    for (kl_ptx_lexer ahead = *p;
         kl_ptx_next(&ahead) && kl_ptx_is(&ahead, ",") && kl_ptx_next(&ahead);)
        *p = ahead;
    if (!p->problem && (!code->major || !code->sm))
        p->problem = "it does not start with a .version and a .target";
}

/* Leaves the parser after the first token. */
static kl_ptx_lexer start(kl_arena *arena, const char *data, size_t size) {
    kl_ptx_lexer p = {arena, data, data, .end = data + size};
    kl_ptx_next(&p);
    return p;
}

bool kl_is_ptx(const void *data, size_t size) {
    if (!size)
        return false;
    kl_ptx_lexer p = start(NULL, data, size);
    return kl_ptx_is(&p, ".version");
}

kl_error *kl_ptx_read(kl_arena *arena, const void *data, size_t size, kl_code *out) {
    kl_ptx_lexer p = start(arena, data, strnlen(data, size));
    kl_code found = {.is_ptx = true, .size = (size_t)(p.end - p.start)};
    for (read_heading(&p, &found); kl_ptx_next(&p);)
        read_statement(&p, &found);
    for (size_t i = found.size; !p.problem && i < size; i++)
        if (p.start[i])
            p.problem = "it holds a NUL character";
    kl_code code = found;
    code.kernels =
        (void *)kl_arena_copy(arena, code.kernels, code.kernel_count * sizeof *code.kernels);
    code.variables =
        (void *)kl_arena_copy(arena, code.variables, code.variable_count * sizeof *code.variables);
    kl_free(found.kernels);
    kl_free(found.variables);
    if (arena->failed)
        return kl_error_no_memory();
    if (p.problem)
        return kl_error_new(KL_ERROR_FORMAT, "the PTX is truncated or damaged: at line %zu, %s",
                            kl_ptx_line(&p), p.problem);
    *out = code;
    return NULL;
}

/* A section holds lists of numbers and labels, and a label counts as 0:
 *
 *     .section .debug_info { .b32 1189  .b8 108,103,101  .b64 $L__func_begin0+8 }    */
void kl_ptx_add_section(kl_buf *out, kl_reader ptx, const char *name) {
    if (!ptx.size)
        return;
    kl_ptx_lexer p = start(NULL, ptx.data, ptx.size);
    while (p.length && !(kl_ptx_is(&p, ".section") && kl_ptx_next(&p) && kl_ptx_is(&p, name)))
        kl_ptx_next(&p);
    size_t width = 0;
    while (kl_ptx_next(&p) && !kl_ptx_is(&p, "}")) {
        bool is_type = *p.token == '.';
        if (is_type)
            width = kl_ptx_type_size(&p);
        if (!(is_type || kl_ptx_is(&p, ",")) || !width || width > sizeof(uint64_t))
            continue;
        kl_ptx_next(&p);
        bool is_negative = kl_ptx_is(&p, "-") && kl_ptx_next(&p);
        uint64_t value = is_negative ? -kl_ptx_number(&p, 0) : kl_ptx_number(&p, 0);
        kl_buf_add(out, &value, width);
    }
}

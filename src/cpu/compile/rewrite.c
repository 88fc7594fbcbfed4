/* A kernel keeps its name and parameters, and so its symbol. Its body becomes a lambda:
 *
 *   __global__ void k(float *x) { BODY }
 *   void k(float *x) { static kl_cpu_kernel __kl_kernel = {...}; run([](float *x) { BODY }); }
 *
 * That works for a template however it comes to be instantiated, and lets the compiler inline the
 * body into the loop over a block's threads. */
#include "cpu/compile/rewrite.h"

#include "base/text.h"
#include "compile/probe.h"
#include "cpu/compile/host_pass.h"
#include "cpu/compile/variables.h"
#include "cxx/statics.h"

#include <stdio.h>
#include <stdlib.h>

static const char asm_words[] = " asm __asm__ __asm ";

/* Kernels */

/* Inside the body a parameter may hide the name of a type, so it stands for its own type. */
static void add_parameter(const kl_tokens *t, kl_span param, kl_buf *out) {
    if (!kl_parameter_ends_with_name(t, param)) {
        kl_tokens_add_text(t, param, out);
        return;
    }
    kl_buf_puts(out, "decltype(");
    kl_tokens_add_text(t, (kl_span){param.last, param.last}, out);
    kl_buf_puts(out, kl_tokens_is(t, param.last - 1, ".") ? ")..." : ")");
    kl_tokens_add_text(t, (kl_span){param.last, param.last}, out);
}

static void add_parameters(const kl_tokens *t, size_t open, kl_buf *out) {
    for (size_t close = t->items[open].partner, i = open + 1; i < close;) {
        add_parameter(t, kl_next_parameter(t, close, &i), out);
        kl_buf_puts(out, i < close ? ", " : "");
    }
}

/* Appends kl_cpu_kernel.param_names. */
static void add_parameter_names(const kl_tokens *t, size_t open, kl_buf *out) {
    kl_strings names = {0};
    kl_list_parameter_names(t, open, &names);
    kl_buf_putc(out, '"');
    for (size_t i = 0; i < names.count; i++)
        kl_buf_printf(out, "%s,", names.items[i]);
    kl_buf_puts(out, "\", ");
    out->failed |= names.failed;
    kl_strings_free(&names);
}

/* The bounds may be on the kernel's prototype alone. A template's prototype does not count, since
 * it may give the template's parameters other names. */
static void add_launch_bounds(const kl_tokens *t, const kl_declaration *kernel, kl_buf *out) {
    size_t bounds = kl_tokens_find(t, kernel->span, " __launch_bounds__ ");
    size_t length = kl_tokens_skip(t, kernel->parameters) - kernel->parameters;
    for (const kl_declaration *d = t->declarations; !bounds && d < kernel; d++)
        if (d->parameters && !d->body && !d->template_keyword && t->items[d->span.first].is_users &&
            kl_tokens_are_equal(t, d->parameters - 1, kernel->parameters - 1, length))
            bounds = kl_tokens_find(t, d->span, " __launch_bounds__ ");
    kl_buf_puts(out, "__kl::bound");
    if (bounds)
        kl_tokens_add_text(t, (kl_span){bounds + 1, kl_tokens_skip(t, bounds + 1) - 1}, out);
    else
        kl_buf_puts(out, "()");
}

/* Left alone, the compilers would not inline the body of a template. */
static const char *lambda_specifiers(const kl_rewrite_options *options) {
    if (options->clang)
        return "__attribute__((always_inline)) mutable";
    return options->gcc >= 10 ? "mutable __attribute__((always_inline))" : "mutable";
}

static void rewrite_kernel(kl_tokens *t, const kl_declaration *kernel,
                           const kl_rewrite_options *options) {
    kl_buf text = {0};
    kl_buf_puts(&text, "typedef void __kl_type(");
    add_parameters(t, kernel->parameters, &text);
    kl_buf_puts(&text, "); static const kl_cpu_kernel __kl_kernel __attribute__((used)) = "
                       "{::__kl::invoke");
    for (kl_probe_part part = KL_PROBE_TYPES; part <= KL_PROBE_FACTS; part++) {
        kl_buf_puts(&text, ", &");
        kl_probe_add_variable(&text, 0, part, "(__kl_type *)nullptr");
    }
    kl_buf_puts(&text,
                ", ::__kl::signature<__kl_type>::sizes, ::__kl::signature<__kl_type>::pointees, ");
    add_parameter_names(t, kernel->parameters, &text);
    add_launch_bounds(t, kernel, &text);
    kl_buf_puts(&text, ", ::__kl::finds_races");
    /* A section attribute would do for a plain function, but is ignored in a template. */
    kl_buf_puts(&text, "}; __asm__ volatile(\".pushsection " KL_ROOTS_SECTION ", \\\"aw\\\"\\n"
                       ".balign 8\\n.quad 7f\\n.popsection\\n7:\" :: \"r\"(&__kl_kernel));");
    bool has_title = false;
    for (size_t i = kernel->body; i < kernel->span.last; i++) { /* these would name the lambda */
        if (kl_tokens_is_any(t, i, " __func__ __FUNCTION__ "))
            kl_tokens_replace(
                t, i, kl_arena_printf(&t->arena, "\"%s\"", spelling(t, kernel->identifier)));
        if (kl_tokens_is(t, i, "__PRETTY_FUNCTION__")) {
            kl_tokens_replace(t, i, "__kl_title");
            has_title = true;
        }
    }
    if (has_title)
        kl_buf_puts(&text, " static constexpr auto &__kl_title = __PRETTY_FUNCTION__;");
    kl_buf_puts(&text, " ::__kl::run<__kl_type>([](");
    add_parameters(t, kernel->parameters, &text);
    kl_buf_printf(&text, ") %s -> void {", lambda_specifiers(options));
    append_buf(t, kernel->body, &text);
    kl_tokens_prepend(t, kernel->span.last, "});");
}

/* Statements */

static const char *refusal(kl_tokens *t, size_t number) {
    return kl_arena_printf(&t->arena, "void(::__kl::refused<%zu> = 1)", number);
}

static bool starts_statement(const kl_tokens *t, size_t index) {
    if (kl_tokens_is(t, index - 1, ")"))
        return kl_tokens_is_any(t, t->items[index - 1].partner - 1, " if constexpr for while ");
    return kl_tokens_is_any(t, index - 1, " ; { } : else do ");
}

/* asm volatile("" ::: "memory") only restrains the compiler, so it stays. Any other is refused. */
static void rewrite_asm(kl_tokens *t, size_t keyword, size_t first_number) {
    size_t open = keyword + 1;
    while (kl_tokens_is_word(t, open))
        open++;
    if (!kl_tokens_is(t, open, "("))
        return;
    bool is_empty = kl_tokens_is(t, open + 1, "\"\"") && kl_tokens_is_any(t, open + 2, " : :: ) ");
    kl_tokens_remove(t, (kl_span){keyword, kl_tokens_skip(t, open) - 1});
    kl_tokens_replace(t, keyword,
                      is_empty ? "__asm__ volatile(\"\" ::: \"memory\")"
                               : refusal(t, first_number + keyword));
}

/* The host pass keeps host code's own assembly. PTX is told from that by the __device__ before it,
 * which marks a function or a lambda whose body is still open. */
static bool is_ptx(const kl_tokens *t, size_t keyword) {
    for (size_t i = keyword; i-- > 1;) {
        if (t->items[i].partner < i) {
            i = t->items[i].partner;
        } else if (kl_tokens_is(t, i, "{")) {
            kl_span head = {kl_statement_around(t, i).first, i};
            if (kl_tokens_find(t, head, " __device__ "))
                return !kl_tokens_find(t, head, " __host__ ");
        }
    }
    return false;
}

/* nvcc also takes << < and >> >, which is how some editors format them. */
static bool is_triple(const kl_tokens *t, size_t index, const char *text) {
    kl_token token = kl_tokens_at(t, index);
    return token.kind == KL_TOKEN_PUNCT && strncmp(token.text, text, 2) == 0 &&
           kl_tokens_is(t, index + 2, text + 2);
}

/* k<<<grid, block>>>(x) becomes k(x), which instantiates the same kernel, and in the host pass
 * launches it. Device code that has one is refused. */
static void rewrite_launch(kl_tokens *t, size_t open, size_t device_body,
                           const kl_rewrite_options *options) {
    size_t close = open + 3;
    while (close < t->count && !kl_tokens_is(t, close, ";") &&
           !(is_triple(t, close, ">>>") && kl_tokens_is(t, close + 3, "(")))
        close = kl_tokens_skip(t, close);
    if (!is_triple(t, close, ">>>"))
        return;
    kl_span chevrons = {open, close + 2};
    kl_tokens_remove(t, chevrons);
    if (options->is_host_pass) {
        kl_host_pass_configure(t, chevrons);
    } else if (device_body) {
        kl_tokens_append(t, device_body, refusal(t, options->first_number + open));
        kl_tokens_append(t, device_body, ";");
    }
}

/* tile[0][i] is a way to reach every row, but GCC takes it to stay in the first. It assumes nothing
 * of the kind about a row that it cannot work out. */
static bool is_first_row(const kl_tokens *t, size_t index) {
    return kl_tokens_is(t, index, "0") && kl_tokens_is(t, index - 1, "[") &&
           kl_tokens_is(t, index + 1, "]") && kl_tokens_is(t, index + 2, "[");
}

/* The device must know the types of printf's arguments to read a bad format as a GPU does:
 *
 *   printf("%d", x)    printf(__kl::typed<decltype(__kl::types_of(0, x))>("%d"), x) */
static void rewrite_printf(kl_tokens *t, size_t open) {
    size_t end = open + 1, close = t->items[open].partner;
    while (kl_tokens_at(t, end).kind == KL_TOKEN_LITERAL && *kl_tokens_at(t, end).text == '"')
        end++;
    if (end == open + 1 || !kl_tokens_is_any(t, end, " , ) "))
        return;
    for (size_t i = end; i < close; i++) /* decltype takes no lambda, and lines must not move */
        if (kl_tokens_is(t, i, "{") ||
            memchr(t->items[i].token.text, '\n', t->items[i].token.length))
            return;
    const char *rest = kl_tokens_text(t, (kl_span){end, close}, &t->arena);
    kl_tokens_append(
        t, open,
        kl_arena_printf(&t->arena, "::__kl::typed<decltype(::__kl::types_of(0%s)>(", rest));
    kl_tokens_append(t, end - 1, ")");
}

static void rewrite_token(kl_tokens *t, size_t i, size_t device_body,
                          const kl_rewrite_options *options) {
    const kl_listed_token *item = &t->items[i];
    if (item->replacement && !kl_tokens_is(t, i, "__shared__"))
        return;
    if (kl_tokens_is(t, i, "__shared__"))
        kl_host_rewrite_shared(t, i);
    else if (kl_tokens_is_any(t, i, " __global__ __device__ __host__ __constant__ __managed__ "))
        kl_tokens_replace(t, i, "");
    else if (kl_tokens_is(t, i, "__launch_bounds__"))
        kl_tokens_remove(t, (kl_span){i, kl_tokens_skip(t, i + 1) - 1});
    else if (is_triple(t, i, "<<<") && !kl_tokens_is(t, i - 1, "operator"))
        rewrite_launch(t, i, device_body, options);
    else if (!item->is_users)
        return;
    else if (kl_tokens_is(t, i, "__noinline__") && !kl_tokens_is_any(t, i - 1, " ( , :: "))
        kl_tokens_replace(t, i, "__attribute__((noinline))");
    else if (kl_tokens_is_any(t, i, asm_words) && starts_statement(t, i) &&
             (!options->is_host_pass || is_ptx(t, i)))
        rewrite_asm(t, i, options->first_number);
    else if (device_body && !options->is_host_pass && kl_tokens_is(t, i, "printf") &&
             kl_tokens_is(t, i + 1, "("))
        rewrite_printf(t, i + 1);
    else if (options->gcc >= 9 && is_first_row(t, i))
        kl_tokens_replace(t, i, "::__kl::first_row()");
}

/* Returns the { of its body if it defines a function that runs only on the device, else 0. */
static size_t rewrite_declaration(kl_tokens *t, const kl_declaration *d,
                                  const kl_rewrite_options *options) {
    size_t global = kl_tokens_find(t, d->span, " __global__ ");
    size_t keyword = kl_tokens_find(t, d->span, KL_VARIABLE_WORDS);
    if (!global && !keyword)
        return 0;
    if (d->parameters && kl_tokens_is(t, d->span.last, "}")) {
        if (global) {
            kl_tokens_replace(t, global, "__attribute__((used, noinline, noipa))");
            if (options->is_host_pass)
                kl_host_pass_make_stub(t, d);
            else
                rewrite_kernel(t, d, options);
        }
        return kl_tokens_find(t, d->span, " __host__ ") ? 0 : d->body;
    }
    size_t value = kl_tokens_find(t, d->span, " = ");
    if (!d->parameters && !global && !kl_tokens_find(t, d->span, " __shared__ typedef ") &&
        (!value || keyword < value)) /* after the = it would mark a lambda */
        kl_host_rewrite_variables(t, d->span, options);
    return 0;
}

/* Blanks CUDA's pragmas. GCC copies a line marker's file name into its assembly as it is, around
 * each asm statement, so a quote or a newline in one becomes a ?. */
static void rewrite_directive(kl_token directive) {
    char *text = (char *)directive.text;
    kl_lexer lexer = kl_lexer_in_directive(directive);
    kl_token first = kl_lexer_next(&lexer), second = kl_lexer_next(&lexer);
    if (kl_token_is(first, "pragma") &&
        (kl_token_is(second, "unroll") || kl_starts_with(second.text, "nv_")))
        memset(text, ' ', directive.length);
    for (size_t i = 0; kl_is_digit(*first.text) && i + 1 < directive.length; i++)
        if (text[i] == '\\' && strchr("\"n", text[++i]))
            text[i] = '?';
}

void kl_host_read_version(const kl_tokens *t, kl_rewrite_options *out) {
    out->gcc = out->clang = 0;
    for (size_t i = 0; i + 2 < t->count && !out->gcc && !out->clang; i++) {
        int *version = kl_tokens_is(t, i, "__kl_gcc") ? &out->gcc : &out->clang;
        if (kl_tokens_is_any(t, i, " __kl_gcc __kl_clang "))
            *version = (int)strtol(t->items[i + 2].token.text, NULL, 10);
    }
}

void kl_host_rewrite(kl_tokens *t, const kl_rewrite_options *options) {
    for (size_t d = 0; d < t->directive_count; d++)
        rewrite_directive(t->directives[d]);
    size_t i = 1;
    for (size_t d = 0; d < t->declaration_count; d++) {
        size_t device_body = rewrite_declaration(t, &t->declarations[d], options);
        kl_span span = t->declarations[d].span;
        bool is_stub = options->is_host_pass && kl_tokens_find(t, span, " __global__ ");
        if (!options->is_host_pass && kl_tokens_is_any(t, span.first, asm_words)) {
            kl_tokens_remove(t, span); /* assembly outside any function is the host's */
            i = span.last + 1;
        }
        for (; i <= span.last; i++)
            if (!is_stub || !device_body || i < device_body)
                rewrite_token(t, i, device_body, options);
    }
    for (; i < t->count; i++) /* after a bracket that is never closed */
        rewrite_token(t, i, 0, options);
    /* The compiler would drop a static variable that the kernels so far only read or only write,
     * and a template that is instantiated later could not share it. */
    for (kl_static_search s = {0}; (i = kl_next_local_static(t, " __device__ ", &s));)
        if (!t->items[i].replacement)
            kl_tokens_append(t, i, "__attribute__((used))");
}

bool kl_host_uses_volatile(const kl_tokens *t) {
    for (size_t i = 1; i < t->count; i++)
        if (t->items[i].is_users && kl_tokens_is(t, i, "volatile") &&
            !kl_tokens_is_any(t, i - 1, asm_words))
            return true;
    return false;
}

bool kl_host_uses_math_outputs(const kl_tokens *t) {
    for (size_t i = 1; i < t->count; i++)
        if (t->items[i].is_users &&
            kl_starts_with_any(t->items[i].token.text, "sincos __sincos frexp modf remquo"))
            return true;
    return false;
}

static bool is_declared(const kl_tokens *t, size_t word) {
    for (size_t i = 1; i < t->count; i++)
        if (kl_tokens_are_equal(t, i, word, 1) &&
            kl_tokens_is_any(t, i + 1, " ; = { __attribute__ ") && kl_tokens_is_word(t, i - 1) &&
            !kl_tokens_is(t, i - 1, "return"))
            return true;
    return false;
}

bool kl_host_lacks_headers(const kl_tokens *t) {
    static const char names[] =
        " INFINITY NAN HUGE_VAL HUGE_VALF M_E M_LOG2E M_LOG10E M_LN2 M_LN10 M_PI M_PI_2 M_PI_4 "
        "M_1_PI M_2_PI M_2_SQRTPI M_SQRT2 M_SQRT1_2 CHAR_BIT UCHAR_MAX SHRT_MIN SHRT_MAX USHRT_MAX "
        "INT_MIN INT_MAX UINT_MAX LONG_MIN LONG_MAX ULONG_MAX LLONG_MIN LLONG_MAX ULLONG_MAX "
        "RAND_MAX SCHAR_MIN SCHAR_MAX INT8_MIN INT8_MAX UINT8_MAX INT16_MIN INT16_MAX UINT16_MAX "
        "INT32_MIN INT32_MAX UINT32_MAX INT64_MIN INT64_MAX UINT64_MAX SIZE_MAX FLT_MAX FLT_MIN "
        "FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON ulong intptr_t "
        "offsetof int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t uintptr_t std ";
    bool seen[sizeof names] = {0};
    for (size_t i = 1; i < t->count; i++) {
        if (!t->items[i].is_users || !kl_tokens_is_any(t, i, names) ||
            (kl_tokens_is(t, i, "std") && !kl_tokens_is(t, i + 1, "::")))
            continue;
        char key[24];
        snprintf(key, sizeof key, " %.*s ", (int)t->items[i].token.length, t->items[i].token.text);
        bool *was_seen = &seen[strstr(names, key) - names];
        if (!*was_seen && !is_declared(t, i))
            return true;
        *was_seen = true;
    }
    return false;
}

/* The host pass writes a kernel and its launch as nvcc does:
 *
 *   __global__ void k(float *x) { BODY }
 *   void k(float *x) { kl_runtime_launch_stub({&x}); }
 *
 *   k<<<grid, block>>>(x)
 *   (__cudaPushCallConfiguration(grid, block) ? (void)0 : (k(x), kl_runtime_end_launch())) */
#include "cpu/compile/host_pass.h"

/* Returns the token where a parameter's name is, or else the token that a name would follow.
 * *is_named says which. */
static size_t find_name(const kl_tokens *t, kl_span param, bool *is_named) {
    size_t last = param.last;
    while (kl_tokens_is_any(t, last, " ] ) ")) {
        size_t open = t->items[last].partner;
        if (open >= last || open <= param.first || kl_tokens_is(t, open - 1, "decltype"))
            break;
        if (kl_tokens_is(t, last, ")") && kl_tokens_is_any(t, open + 1, " * & "))
            last--; /* the name is inside, as in float (*rows)[4] */
        else
            last = open - 1 - kl_tokens_is(t, open - 1, "__attribute__");
    }
    *is_named = kl_parameter_ends_with_name(t, (kl_span){param.first, last});
    return last;
}

static void add_parameter_address(kl_tokens *t, kl_span param, kl_buf *out) {
    if (param.first == param.last && kl_tokens_is(t, param.first, "void"))
        return;
    bool is_named;
    size_t at = find_name(t, param, &is_named);
    const char *name = is_named ? kl_tokens_text(t, (kl_span){at, at}, &t->arena)
                                : kl_arena_printf(&t->arena, "__kl_param_%zu", at);
    if (!is_named)
        kl_tokens_append(t, at, name);
    bool is_pack = kl_tokens_is(t, at - is_named, ".");
    kl_buf_printf(out, "::__kl::bytes_of<decltype(%s)>{__builtin_addressof(%s)}%s, ", name, name,
                  is_pack ? "..." : "");
}

/* The runtime knows a stub by the address that it returns to, so the call must not be the last. */
void kl_host_pass_make_stub(kl_tokens *t, const kl_declaration *kernel) {
    kl_buf text = {0};
    kl_buf_puts(&text, "{ " KL_STUB_CALLEE "(::__kl::addresses{");
    for (size_t close = t->items[kernel->parameters].partner, i = kernel->parameters + 1;
         i < close;)
        add_parameter_address(t, kl_next_parameter(t, close, &i), &text);
    kl_buf_puts(&text, "nullptr}.items); __asm__ volatile(\"\"); }");
    kl_tokens_remove(t, (kl_span){kernel->body, kernel->span.last});
    kl_tokens_replace(t, kernel->body, kl_arena_take(&t->arena, kl_buf_take(&text)));
}

/* Returns the < that a > closes. A shift or an arrow among the arguments is neither. */
static size_t find_opening_angle(const kl_tokens *t, size_t close) {
    size_t i = close;
    for (int depth = 1; depth > 0 && i > 1;) {
        i = t->items[i - 1].partner < i ? t->items[i - 1].partner : i - 1;
        depth -= kl_tokens_angle(t, i);
    }
    return i;
}

/* Whether the token can end an expression or a name that the next token continues. */
static bool ends_operand(const kl_tokens *t, size_t index) {
    if (kl_tokens_is(t, index, ")"))
        return !kl_tokens_is_any(t, t->items[index].partner - 1, " if constexpr for while ");
    return kl_tokens_is_any(t, index, " ] > ") ||
           (kl_tokens_is_word(t, index) && !kl_tokens_is_any(t, index, " return else do "));
}

/* Returns the first token of the callee that ends at last: k, ns::k<T>, table[i], p->k or (*k). */
static size_t find_callee(const kl_tokens *t, size_t last) {
    size_t i = last;
    while (i > 3) {
        if (kl_tokens_is(t, i, ">"))
            i = find_opening_angle(t, i) - 1;
        bool is_bracket = kl_tokens_is_any(t, i, " ) ] ");
        i = is_bracket ? t->items[i].partner : i - kl_tokens_is(t, i - 1, "template");
        if (is_bracket && ends_operand(t, i - 1))
            i -= 1;
        else if (kl_tokens_is(t, i - 1, "::") && !ends_operand(t, i - 2))
            return i - 1;
        else if (kl_tokens_is_any(t, i - 1, " :: . "))
            i -= 2;
        else if (kl_tokens_is(t, i - 1, ">") && kl_tokens_is(t, i - 2, "-"))
            i -= 3;
        else
            break;
    }
    return i;
}

void kl_host_pass_configure(kl_tokens *t, kl_span chevrons) {
    kl_span sizes = {chevrons.first + 3, chevrons.last - 3};
    kl_tokens_prepend(t, find_callee(t, chevrons.first - 1),
                      kl_arena_printf(&t->arena,
                                      "(::__cudaPushCallConfiguration(%s) ? (void)0 : ((void)",
                                      kl_tokens_text(t, sizes, &t->arena)));
    kl_tokens_append(t, t->items[chevrons.last + 1].partner, ", ::kl_runtime_end_launch()))");
}

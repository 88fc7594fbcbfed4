#include "library/build/thunks.h"

#include "base/text.h"
#include "compile/probe.h"

/* The flag 3 marks a system header, which gets no warnings. */
static void add_place(kl_buf *out, const char *file) {
    kl_buf_printf(out, "\n# 1 \"%s\" 3\n", file);
}

static void add_prelude(kl_buf *out) {
    kl_buf_puts(out, "#pragma GCC visibility push(hidden)\n");
    /* The cpu device's own pass has the probe already. */
    kl_buf_puts(out, "#if !defined(__KERNLINK_CPU__) || !defined(__CUDA_ARCH__)\n");
    kl_text_add_replaced(out, strstr(kl_probe_prelude, "namespace"), "__device__ ", "");
    kl_buf_puts(out, "\n#endif\n");
    kl_buf_puts(out, kl_embedded_text(kl_builder_files, "thunk.hpp"));
    kl_buf_puts(out, "#pragma GCC visibility pop\n");
}

/* Declares __kl_thunk_<number>, the thunk's class, and __kl_function_<number>. Parameters choose
 * among overloads, and a call that is never made tells what that one returns. */
static void add_choice(kl_buf *out, size_t number, const char *name, const char *params,
                       bool is_kernel) {
    if (!params)
        kl_buf_printf(out, "typedef decltype(::__kl::__%s_of(%s)) __kl_thunk_%zu;\n",
                      is_kernel ? "kernel" : "thunk", name, number);
    else if (is_kernel)
        kl_buf_printf(out,
                      "typedef decltype(::__kl::__kernel_of((void (*)(%s))0)) __kl_thunk_%zu;\n",
                      params, number);
    else
        kl_buf_printf(out,
                      "template <class... _A> auto __kl_choose_%zu(void (*)(_A...)) -> "
                      "::__kl::__thunk<decltype((%s)(::__kl::__any<_A>()...)), _A...>;\n"
                      "typedef decltype(__kl_choose_%zu((void (*)(%s))0)) __kl_thunk_%zu;\n",
                      number, name, number, params, number);
    kl_buf_printf(out, "constexpr __kl_thunk_%zu::__pointer __kl_function_%zu = &%s;\n", number,
                  number, name);
}

static void add_entry(kl_buf *out, const char *unit, size_t number, const char *scope) {
    kl_buf_printf(out,
                  "extern \"C\" __attribute__((__visibility__(\"hidden\"))) void *const "
                  "__kl_entry_%s_%zu[] = {\n"
                  "  (void *)&::%s__kl_thunk_%zu::__call, (void *)::%s__kl_function_%zu,\n",
                  unit, number, scope, number, scope, number);
    for (size_t part = KL_PROBE_TYPES; part <= KL_PROBE_FACTS; part++)
        kl_buf_printf(out, "  &::__kl::__v<%zu, ::%s__kl_thunk_%zu::__%s_list>,\n",
                      2 * number + part, scope, number, part == KL_PROBE_TYPES ? "type" : "fact");
    kl_buf_puts(out, "};\n");
}

/* A template must be instantiated for the GPU too, for the sake of the kernels that it launches.
 * Any other function may exist on the host alone. */
static void add_thunk(kl_definitions *definitions, const kl_thunk *t, size_t number,
                      const char *unit, bool is_c, kl_buf *out) {
    const kl_definition *d = t->definition;
    kl_arena *arena = &definitions->tokens.arena;
    const char *scope = t->asked ? ""
                        : is_c   ? kl_arena_printf(arena, "__kl_c%zu::", number)
                                 : d->scope;
    kl_buf_puts(out, t->asked ? "" : "#ifndef __CUDA_ARCH__");
    add_place(out, kl_arena_printf(arena, KL_THUNK_FILE "%zu>", number));
    if (t->asked) {
        add_choice(out, number, t->expression, t->params, d->is_kernel);
    } else {
        kl_buf_puts(out,
                    is_c ? kl_arena_printf(arena, "namespace __kl_c%zu { ", number) : d->opening);
        if (is_c)
            kl_c_add_declaration(definitions, t, out);
        add_choice(out, number, d->name, is_c || t->form == KL_THUNK_PLAIN ? NULL : d->params,
                   d->is_kernel);
        for (size_t i = 0; i < (is_c ? 1 : d->depth); i++)
            kl_buf_puts(out, "}\n");
    }
    add_entry(out, unit, number, scope);
    kl_buf_puts(out, t->asked ? "" : "#endif\n");
}

/* Lists the words of text that could be the names of the user's macros. */
static void list_words(const char *text, kl_strings *out) {
    static const char not_macros[] =
        " and and_eq bitand bitor compl defined not not_eq or or_eq xor xor_eq ";
    kl_lexer lexer = kl_lexer_over(text, strlen(text));
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;)
        if (token.kind == KL_TOKEN_WORD && !kl_is_digit(*token.text) &&
            !kl_starts_with(token.text, "__") && !kl_token_is_any(token, not_macros))
            kl_strings_adopt(out, kl_strndup(token.text, token.length));
    kl_strings_sort_unique(out);
}

/* The definitions have been preprocessed once already, so the source's macros are set aside for
 * their thunks. A name that was asked for may use them. */
void kl_thunks_write(kl_definitions *definitions, const kl_thunk *thunks, size_t count,
                     const char *unit, bool is_c, kl_buf *out) {
    kl_buf plain = {0};
    kl_strings words = {0};
    add_prelude(&plain);
    for (size_t i = 0; i < count; i++)
        if (!thunks[i].asked && thunks[i].form != KL_THUNK_DROPPED)
            add_thunk(definitions, &thunks[i], i, unit, is_c, &plain);
    list_words(kl_buf_text(&plain), &words);
    add_place(out, "<kernlink>");
    for (size_t i = 0; i < words.count; i++)
        kl_buf_printf(out, "#pragma push_macro(\"%s\")\n#undef %s\n", words.items[i],
                      words.items[i]);
    kl_buf_puts(out, kl_buf_text(&plain));
    for (size_t i = 0; i < words.count; i++)
        kl_buf_printf(out, "#pragma pop_macro(\"%s\")\n", words.items[i]);
    for (size_t i = 0; i < count; i++)
        if (thunks[i].asked)
            add_thunk(definitions, &thunks[i], i, unit, false, out);
    out->failed |= plain.failed || words.failed;
    kl_strings_free(&words);
    kl_buf_free(&plain);
}

/* The rewriter sees text before any compiler has, so it must survive whatever it is given. */
#include "check.h"
#include "cpu/compile/rewrite.h"

static const char *const pieces[] = {"__global__",
                                     "__device__",
                                     "__shared__",
                                     "__constant__",
                                     "__host__",
                                     "__launch_bounds__",
                                     "extern",
                                     "\"C\"",
                                     "static",
                                     "template",
                                     "operator",
                                     "namespace",
                                     "struct",
                                     "const",
                                     "asm",
                                     "alignas",
                                     "decltype",
                                     "__func__",
                                     "void",
                                     "int",
                                     "a",
                                     "b",
                                     "1",
                                     "\"\"",
                                     "<<<",
                                     ">>>",
                                     "<",
                                     ">",
                                     "(",
                                     ")",
                                     "{",
                                     "}",
                                     "[",
                                     "]",
                                     ";",
                                     ";",
                                     ",",
                                     "=",
                                     "*",
                                     ":",
                                     "::",
                                     "...",
                                     "()",
                                     "{}",
                                     "__global__ void k(int a) {",
                                     "extern __shared__ int s[];",
                                     "\n#pragma unroll\n",
                                     "\n# 1 \"in.h\" 1\n",
                                     "\n# 9 \"main.cu\" 2\n",
                                     "\n# 3 \"\\\n",
                                     "\n#\n"};

static size_t count_lines(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

int main(void) {
    for (int round = 0; round < 50000; round++) {
        kl_buf source = {0}, rewritten = {0};
        kl_buf_puts(&source, round % 8 ? "# 1 \"main.cu\"\n" : " ");
        for (uint64_t left = next_random() % 30; left; left--)
            kl_buf_printf(&source, "%s ", pieces[next_random() % KL_COUNT(pieces)]);
        kl_tokens tokens;
        kl_declarations_read(source.data, "/own", &tokens);
        CHECK(!kl_host_lacks_headers(&tokens) && !kl_host_uses_volatile(&tokens));
        size_t name = kl_host_find_bad_shared(&tokens);
        CHECK(!name || kl_tokens_at(&tokens, name).kind == KL_TOKEN_WORD);
        kl_host_rewrite(&tokens, &(kl_rewrite_options){.is_linked = round % 2});
        if (round % 3 == 0)
            kl_host_prune(&tokens);
        kl_tokens_write(&tokens, &rewritten);
        CHECK(!tokens.arena.failed && !rewritten.failed);
        /* Diagnostics are true only if every line stays where it was. */
        if (count_lines(rewritten.data) != count_lines(source.data))
            check_failed(__FILE__, __LINE__, source.data, rewritten.data);
        kl_tokens_free(&tokens);
        kl_buf_free(&source);
        kl_buf_free(&rewritten);
    }
    return 0;
}

/* Seeded properties of a kernel's printf: its formats, and the order of a block's calls. */
#include "check.h"

#include "cpu/run/format.h"
#include "cpu/run/print_order.h"

static unsigned below(unsigned limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(state >> 33) % limit;
}

#define ANY(...) ((const char *[]){__VA_ARGS__})[below(KL_COUNT(((const char *[]){__VA_ARGS__})))]

/* The format takes one argument. */
static void check_like_libc(const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    kl_buf found = {0};
    CHECK(kl_cpu_format_list(format, NULL, args, &found) == 1);
    char *expected = kl_vformat(format, again);
    CHECK_TEXT(kl_buf_text(&found), expected);
    kl_free(expected);
    kl_buf_free(&found);
    va_end(again);
    va_end(args);
}

static void test_valid_formats_agree_with_the_c_library(void) {
    for (int i = 0; i < 3000; i++) {
        const char *types[] = {ANY("d", "i", "u", "x", "X", "o", "hd", "hu"),
                               ANY("ld", "lld", "lu", "llx"), ANY("f", "e", "G", "a", "lf"), "s"};
        unsigned kind = below(4);
        char *format = kl_format("<%%%%%%%s%s%s%s%s>", ANY("", "-"),
                                 kind == 3 ? "" : ANY("", "0", "+", " ", "#", "+0+"),
                                 ANY("", "1", "7", "30"), ANY("", ".", ".2", ".20"), types[kind]);
        int value = (int)below(200000) - 100000;
        if (kind == 0)
            check_like_libc(format, value);
        else if (kind == 1)
            check_like_libc(format, value * 1000000007LL);
        else if (kind == 2)
            check_like_libc(format, value / 7.0);
        else
            check_like_libc(format, ANY("", "a", "some words"));
        kl_free(format);
    }
}

/* Each call's text is its own number. No call is lost, passes an earlier one of its thread, or
 * crosses a barrier. */
static void test_order_keeps_what_cuda_defines(void) {
    enum { CALLS = 200, THREADS = 4 };
    static const unsigned ranks[THREADS] = {0, 1, 31, 40};
    static const char formats[4];
    for (int i = 0; i < 300; i++) {
        kl_cpu_prints prints = {0};
        unsigned threads[CALLS], meetings[CALLS], count = 0;
        for (int call = 0; call < CALLS; call++) {
            threads[call] = below(THREADS);
            meetings[call] = count += below(20) == 0;
            kl_buf_putc(&prints.text, (char)call);
            kl_cpu_prints_add(&prints, ranks[threads[call]], count, formats + below(4),
                              (size_t)call);
        }
        kl_buf out = {0};
        kl_cpu_prints_take(&prints, &out);
        CHECK(out.size == CALLS);
        int latest[THREADS] = {-1, -1, -1, -1};
        for (int place = 0; place < CALLS; place++) {
            int call = (unsigned char)out.data[place];
            CHECK(call > latest[threads[call]] && meetings[call] == meetings[place]);
            latest[threads[call]] = call;
        }
        kl_buf_free(&out);
    }
}

int main(void) {
    test_valid_formats_agree_with_the_c_library();
    test_order_keeps_what_cuda_defines();
    return 0;
}

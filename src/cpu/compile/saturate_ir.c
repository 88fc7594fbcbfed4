/* Replaces these instructions, in which an operand is a name or a constant:
 *
 *   %5 = fptosi float %4 to i8, !dbg !7
 *   %5 = call i8 @llvm.fptoui.sat.i8.f32(float %4)      from Clang 14 on
 *   %5 = shl nuw i32 %3, %4                             lshr and ashr too
 *
 * The new instructions only compare and select, so a loop can still be vectorised, and the
 * optimiser removes them where it knows the range. Their values are named after the offset of the
 * line, which leaves the numbering of the others as it is. */
#include "cpu/compile/saturate.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_WORDS = 10, LONGEST_WORD = 63 };

typedef struct instruction {
    char words[MOST_WORDS][LONGEST_WORD + 1]; /* the result, =, the operation, and so on */
    size_t offset;
} instruction;

/* Returns false if a word is too long. Words that the line lacks stay empty. */
static bool read_words(const char *line, instruction *out) {
    for (size_t i = 0; i < MOST_WORDS; i++) {
        line += strspn(line, " ,()");
        size_t length = strcspn(line, " ,()\n");
        if (length > LONGEST_WORD)
            return false;
        memcpy(out->words[i], line, length);
        line += length;
    }
    return true;
}

/* Returns 32 for "i32", and 0 for anything but an integer type of 8 to 64 bits. */
static int width_of(const char *type) {
    return kl_is_one_of(type, strlen(type), "i8 i16 i32 i64") ? (int)strtol(type + 1, NULL, 10) : 0;
}

/* LLVM spells a constant of either floating type as the bits of a double. */
static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Appends the instructions that make %klN.<to> equal to `value` if the comparison holds, and else
 * to %klN.<to - 1>. */
static void add_choice(size_t n, int to, const char *comparison, int width, int64_t value,
                       kl_buf *out) {
    kl_buf_printf(out, "  %%kl%zu.if%d = %s\n", n, to, comparison);
    kl_buf_printf(out, "  %%kl%zu.%d = select i1 %%kl%zu.if%d, i%d %" PRId64 ", i%d %%kl%zu.%d\n",
                  n, to, n, to, width, value, width, n, to - 1);
}

static bool replace_conversion(const instruction *in, kl_buf *out) {
    bool is_call = kl_equal(in->words[2], "call");
    const char *operation = in->words[is_call ? 4 : 2], *real = in->words[is_call ? 5 : 3];
    const char *operand = in->words[is_call ? 6 : 4];
    int width = width_of(in->words[is_call ? 3 : 6]);
    if (!kl_starts_with_any(operation, "fptosi fptoui @llvm.fptosi.sat. @llvm.fptoui.sat.") ||
        !width || !kl_is_one_of(real, strlen(real), "float double"))
        return false;
    bool is_signed = strstr(operation, "fptosi");
    int wide = width == 64 ? 64 : 32;
    int64_t top_bit = wide == 64 ? INT64_MIN : INT32_MIN;
    const struct {
        const char *predicate;
        double bound;
        int64_t value;
    } cases[] = {
        {"olt", is_signed ? (double)top_bit : 0, is_signed ? top_bit : 0},
        {"oge", -(double)top_bit * (is_signed ? 1 : 2), is_signed ? ~top_bit : -1},
        {"uno", 0, wide == 64 || kl_equal(real, "double") ? top_bit : 0},
    };
    size_t n = in->offset;
    kl_buf_printf(out, "  %%kl%zu.0 = %s %s %s to i%d\n", n, is_signed ? "fptosi" : "fptoui", real,
                  operand, wide);
    for (size_t i = 0; i < KL_COUNT(cases); i++) {
        char comparison[3 * LONGEST_WORD];
        snprintf(comparison, sizeof comparison, "fcmp %s %s %s, 0x%016" PRIX64, cases[i].predicate,
                 real, operand, bits_of(cases[i].bound));
        add_choice(n, (int)i + 1, comparison, wide, cases[i].value, out);
    }
    kl_buf_printf(out, "  %s = %s i%d %%kl%zu.3 to i%d\n", in->words[0],
                  width < wide ? "trunc" : "bitcast", wide, n, width);
    return true;
}

static bool replace_shift(const instruction *in, kl_buf *out) {
    const char *operation = in->words[2];
    size_t at = 3;
    while (at < 5 && kl_is_one_of(in->words[at], strlen(in->words[at]), "nuw nsw exact"))
        at++;
    const char *type = in->words[at], *value = in->words[at + 1], *count = in->words[at + 2];
    int width = width_of(type);
    /* An operand that starts with a letter is a constant expression, which has several words. */
    if (!kl_is_one_of(operation, strlen(operation), "shl lshr ashr") || width < 32 ||
        !strspn(value, "%-0123456789") || !strspn(count, "%-0123456789") ||
        (kl_is_digit(*count) && strtoull(count, NULL, 10) < (unsigned)width))
        return false;
    size_t n = in->offset;
    kl_buf_printf(out, "  %%kl%zu.n = and %s %s, %s\n", n, type, count,
                  width == 64 ? "4294967295" : "-1");
    kl_buf_printf(out, "  %%kl%zu.fits = icmp ult %s %%kl%zu.n, %d\n", n, type, n, width);
    kl_buf_printf(out, "  %%kl%zu.near = %s %s %s, %%kl%zu.n\n", n, operation, type, value, n);
    kl_buf_printf(out, "  %%kl%zu.far = ashr %s %s, %d\n", n, type,
                  kl_equal(operation, "ashr") ? value : "0", width - 1);
    kl_buf_printf(out, "  %s = select i1 %%kl%zu.fits, %s %%kl%zu.near, %s %%kl%zu.far\n",
                  in->words[0], n, type, n, type, n);
    return true;
}

/* Clang fills each new variable with a pattern, and marks the call that does so. Only a variable
 * that may live in registers needs that, and for a large array it takes long. */
static bool fills_large_array(const char *line, size_t length) {
    enum { LARGE = 256 };
    const char *size = memmem(line, length, ", i64 ", strlen(", i64 "));
    return kl_starts_with(line, "  call void @llvm.memset") && size &&
           strtoul(size + strlen(", i64 "), NULL, 10) > LARGE &&
           memmem(line, length, "!annotation", strlen("!annotation"));
}

void kl_saturate_ir(const char *ir, kl_buf *out) {
    for (const char *line = ir, *next; *line; line = next) {
        next = line + strcspn(line, "\n");
        next += *next == '\n';
        if (fills_large_array(line, (size_t)(next - line)))
            continue;
        instruction in = {.offset = (size_t)(line - ir)};
        bool has_result = kl_starts_with(line, "  %") && read_words(line, &in);
        if (!has_result || !(replace_conversion(&in, out) || replace_shift(&in, out)))
            kl_buf_add(out, line, (size_t)(next - line));
    }
}

/* Whatever the text, saturating only inserts into a source, and keeps every result of LLVM's. */
#include "base/text.h"
#include "check.h"
#include "cpu/compile/saturate.h"

static const char *const source_pieces[] = {
    "(",       ")",      "[",           "]",     "{",  "}",  "<", ">",    "<<",    ">>=",
    "=",       "+=",     ",",           ";",     "::", "->", "?", "--",   "(int)", "T",
    "typedef", "return", "static_cast", "1e-3f", "x",  "==", "*", "\"(\""};

static const char *const ir_pieces[] = {"fptosi", "fptoui", "call", "@llvm.fptosi.sat.i8.f32(",
                                        "shl",    "ashr",   "nuw",  "float",
                                        "i8",     "i32",    "i64",  "%4,",
                                        "40",     "to",     ")",    "<4 x i32>"};

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

static void add_pieces(const char *const *pieces, size_t count, uint64_t most, kl_buf *out) {
    for (uint64_t left = next_random() % most; left; left--)
        kl_buf_printf(out, "%s ", pieces[next_random() % count]);
}

static bool is_subsequence(const char *part, const char *whole) {
    for (; *whole; whole++)
        part += *part == *whole;
    return !*part;
}

static size_t check_source(void) {
    static const char marker[] = "# 1 \"k.cu\"\n";
    kl_buf source = {0}, dump = {0}, edited = {0};
    kl_buf_puts(&source, marker);
    add_pieces(source_pieces, KL_COUNT(source_pieces), 20, &source);
    for (int i = 0; i < 8; i++)
        kl_buf_printf(&dump, "  [k.cu:1:%d] __builtin___ubsan_handle_%s (&data, _5);\n",
                      (int)(next_random() % 40), i % 2 ? "float_cast_overflow" : "shift");
    size_t edits = kl_saturate_source(source.data, "/own", dump.data, "", &edited);
    CHECK(is_subsequence(source.data, edited.data));
    CHECK(!strchr(edited.data + strlen(marker), '\n'));
    CHECK(edits || kl_equal(source.data, edited.data));
    CHECK(!kl_saturate_source(source.data, "/own", dump.data, "k.cu:1: error", &edited));
    CHECK(!kl_saturate_checks_only_constants(dump.data, "/own"));
    kl_buf_free(&source);
    kl_buf_free(&dump);
    kl_buf_free(&edited);
    return edits;
}

static bool check_ir(void) {
    kl_buf line = {0}, edited = {0};
    kl_buf_puts(&line, "  %5 = ");
    add_pieces(ir_pieces, KL_COUNT(ir_pieces), 8, &line);
    kl_saturate_ir(line.data, &edited);
    const char *result = strstr(edited.data, "  %5 = ");
    CHECK(result && !strstr(result + 1, "  %5 = "));
    bool is_replaced = !kl_equal(line.data, edited.data);
    kl_buf_free(&line);
    kl_buf_free(&edited);
    return is_replaced;
}

int main(void) {
    size_t edits = 0, replaced = 0;
    for (int round = 0; round < 10000; round++) {
        edits += check_source();
        replaced += check_ir();
    }
    CHECK(edits && replaced);
    return 0;
}

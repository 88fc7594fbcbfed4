/* Each form of access gets its test, and a record becomes its report. Whatever the text, the result
 * is a refusal or PTX that can be read again. */
#include "base/text.h"
#include "check.h"
#include "check/finding.h"
#include "check/ptx.h"
#include "check/report.h"
#include "check/rewrite.h"

static const char head[] =
    ".version 8.0\n.target sm_90\n.address_size 64\n"
    ".shared .align 4 .b8 s[64]; .extern .shared .align 128 .b8 d[];\n"
    ".func f(.param .b64 q) { .reg .b64 a; ld.param.u64 a, [q]; st.u8 [a], 1; }\n"
    ".visible .entry k(.param .u64 x, .param .align 8 .b8 y[16]) {\n"
    ".reg .b64 %rd<9>; .reg .b32 %r<9>; .reg .pred %p<2>;\n"
    ".loc 1 2 3\nld.param.u64 %rd1, [x];\n";
static const char tail[] = "ret;\n}\n.file 1 \"a.cu\"\n";

static const struct {
    const char *lines;
    size_t tests;
    const char *expected; /* in the code, or in the log if it starts with "a.cu" */
} examples[] = {
    {"ld.global.u32 %r1, [%rd1+4]; st.global.u32 [%rd1+-8], %r1;", 1, "%kl_least64, -8;"},
    {"ld.global.u32 %r1, [%rd1+4]; ld.global.u32 %r2, [%rd1+6];", 2, "%kl_most64, 10;"},
    {"ld.global .v4 .u32 {%r1, %r2, %r3, %r4}, [ %rd1 ];", 1, "and.b32 %kl_low, %kl_low, 15;"},
    {"atom.global.add.noftz.bf16x2 %r1, [%rd1], %r2;", 1, "and.b32 %kl_low, %kl_low, 3;"},
    {"ld.global.L1::no_allocate.L2::256B.u8 %r1, [%rd1];", 1, "%kl_most64, 1;"},
    {"@!%p1 red.global.add.u32 [%rd1], 1;", 1, "and.pred %kl_fails, %kl_fails, !%p1;"},
    {"ld.shared.u32 %r1, [s+60];", 0, "ld.shared.u32 %r1, [s+60];"},
    {"ld.shared.u32 %r1, [s+64];", 1, "%kl_most32, 68;"},
    {"ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%rd1]; neg.s32 %r5, %r3;", 1, "%kl_most64, 12;"},
    {"ld.shared.u32 %r1, [d+4];", 1, "ld.shared.u32 %r1, [%kl_dynamic32+4];"},
    {"mov.u64 %rd2, d+8;", 0, "mov.u64 %rd2, %kl_dynamic64;\nadd.s64 %rd2, %rd2, 8;"},
    {"ld.u64 %rd2, [%rd1]; ld.u32 %r1, [%rd2];", 2, "_find, ("},
    {"mov.b64 %rd2, y; ld.param.u64 %rd3, [%rd2+8]; st.u32 [%rd3], 1;", 1, "table_1+72]"},
    {"{ .reg .b64 a; L: add.s64 a, %rd1, 4; st.u32 [a], 1; @%p1 bra L; } { .reg .b32 a; L: }", 1,
     "@%p1 bra $kl0_L;"},
    {"{ .param .b64 p; st.param.b64 [p], %rd1; call.uni f, (p); }", 0, "($kl0_p,$kl_parameter"},
    {"cp.async.cg.shared.global [s], [%rd1], 16, %r1;", 2, "min.u32 %kl_size32, %r1,"},
    {"ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r2}, [%r3];", 1, "vote.sync.any"},
    {"prefetch.global.L2 [%rd1]; tex.1d.v4.s32.s32 {%r1, %r2, %r3, %r4}, [%rd1, {%r5}];", 0,
     "tex."},
    {"ld.global.u32 %r1, [%rd1+2*4];", 0, "a.cu(2): warning: what ld.global.u32 reads"},
    {"teleport.u32 [%rd1], %r1;", 0, "a.cu(2): warning: what teleport.u32 reads"},
};

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

static size_t count_tests(const char *code) {
    size_t count = 0;
    for (code = strstr(code, ".entry k"); code && (code = strstr(code + 1, "setp.gt.or.s"));)
        count++;
    return count;
}

static void check_example(size_t which, bool is_damaged) {
    kl_buf given = {0}, code = {0}, log = {0};
    kl_buf_printf(&given, "%s%s\n%s", head, examples[which].lines, tail);
    for (uint64_t left = is_damaged ? 1 + next_random() % 4 : 0; left; left--)
        given.data[next_random() % given.size] = given.data[next_random() % given.size];
    if (is_damaged && next_random() % 4 == 0)
        kl_buf_truncate(&given, 1 + next_random() % given.size);
    char *exact = kl_strdup(given.data); /* so that a sanitizer sees a read past its end */
    const kl_check_source source = {"a.cu", .text = "\nline two\n", .is_alone = true,
                                    .shared_align = 128};
    kl_error *err = kl_check_rewrite(exact, &source, &code, &log, &(unsigned){0});
    if (err) {
        CHECK(is_damaged);
        CHECK_ERROR(err, KL_ERROR_FORMAT, "the PTX cannot be read: at line");
    } else {
        CHECK(kl_code_is_checked(kl_reader_over(code.data, code.size)));
    }
    if (!is_damaged) {
        const char *expected = examples[which].expected;
        bool warns = kl_starts_with(expected, "a.cu");
        kl_ptx again = {0};
        CHECK_OK(kl_ptx_parse(code.data, &again));
        kl_ptx_free(&again);
        if (count_tests(code.data) != examples[which].tests || warns != (log.size != 0) ||
            !strstr(warns ? log.data : code.data, expected))
            check_failed(__FILE__, __LINE__, expected, strstr(code.data, ".entry k"));
    }
    kl_free(exact);
    kl_buf_free(&given);
    kl_buf_free(&code);
    kl_buf_free(&log);
}

static void check_reports(void) {
    const char text[] = "k(float*)\n0\n0 0 1 1 4 argument 1, x";
    const kl_checked_kernel *kernel = kl_checked_kernel_read(text);
    CHECK(kernel == kl_checked_kernel_read(text) && kernel->word_count == 1);
    for (size_t length = 0; length < strlen("k(float*)\n0\n0 0 1 1 4 "); length++) {
        char *cut = kl_strndup(text, length);
        CHECK(kl_checked_kernel_read(cut)->word_count == 0);
        kl_free(cut);
    }
    kl_check_record record = {.kernel = (uintptr_t)kernel,
                              .address = 0x10028,
                              .size = 4,
                              .bounds = {0x10000, 0x10028, 1 << KL_CHECK_NAME_SHIFT},
                              .manner = {4, KL_SPACE_GLOBAL, KL_ACTION_WRITE, 4},
                              .thread = {10},
                              .place = " at a.cu:2"};
    CHECK_ERROR(
        kl_check_record_explain(&record, kl_check_record_word(&record)), KL_ERROR_DEVICE,
        "thread (10, 0, 0): write of 4 bytes at index 10 is outside argument 1, x, which has "
        "10 elements of 4 bytes\n  at a.cu:2\n  fix: guard");
    record.address = 0x10002;
    CHECK_ERROR(kl_check_record_explain(&record, kl_check_record_word(&record)), KL_ERROR_DEVICE,
                "must be a multiple of 4");
    record.address = 0xfffffffc;
    record.manner.space = KL_SPACE_SHARED;
    record.bounds = (kl_check_bounds){0, 8, KL_CHECK_FIRST_TEXT << KL_CHECK_NAME_SHIFT};
    snprintf(record.name, sizeof record.name, "%cthe tile", KL_MEMORY_IS_SHARED);
    CHECK_ERROR(kl_check_record_explain(&record, kl_check_record_word(&record)), KL_ERROR_DEVICE,
                "index -1 is outside the tile");
}

int main(void) {
    for (size_t round = 0; round < 6000; round++)
        check_example(round % KL_COUNT(examples), round >= KL_COUNT(examples));
    check_reports();
    return 0;
}

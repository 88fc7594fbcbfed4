/* The PTX that checked code calls. In it, a word between two # stands for a constant. */
#include "base/text.h"
#include "check/job.h"

#include <stddef.h>

/* Returns the bounds of the memory that holds a generic address, or none. It is a guess that a
 * pointer belongs to the array that it points into, so those bounds are weak. */
static const char find[] =
    ".func (.param .align 8 .b8 result[16]) " KL_CHECK_FIND "(.param .b64 given) {\n"
    ".reg .pred p; .reg .b32 low, high, middle, size; .reg .b64 address, start, extent, t, u;\n"
    "ld.param.b64 address, [given];\n"
    "isspacep.shared p, address;\n"
    "@p bra in_shared;\n"
    "mov.u32 low, 0;\n"
    "ld.#space#.u32 high, [" KL_CHECK_TABLE "+#array_count#];\n"
    "search:\n"
    "setp.ge.u32 p, low, high;\n"
    "@p bra nowhere;\n"
    "add.u32 middle, low, high; shr.u32 middle, middle, 1;\n"
    "mov.u64 t, " KL_CHECK_TABLE "; mad.wide.u32 t, middle, 16, t;\n"
    "ld.#space#.u64 start, [t+#arrays#]; ld.#space#.u64 extent, [t+#arrays#+8];\n"
    "setp.lt.u64 p, address, start;\n"
    "@p mov.u32 high, middle;\n"
    "@!p add.u32 low, middle, 1;\n"
    "sub.u64 t, address, start; shr.u64 u, extent, #shift#; setp.ge.u64 p, t, u;\n"
    "@p bra search;\n"
    "or.b64 extent, extent, 1;\n"
    "bra done;\n"
    "in_shared:\n"
    "cvta.to.shared.u64 t, address; and.b64 t, t, 0xffffff; sub.u64 start, address, t;\n"
    "mov.u32 size, %total_smem_size; add.u32 size, size, #reserved#;\n"
    "cvt.u64.u32 extent, size; shl.b64 extent, extent, #shift#;\n"
    "or.b64 extent, extent, 2*#first_text#;\n"
    "bra done;\n"
    "nowhere:\n"
    "mov.u64 start, #lowest#; mov.u64 extent, 0x8000000000000000;\n"
    "done:\n"
    "st.param.b64 [result], start; st.param.b64 [result+8], extent;\n"
    "ret;\n"
    "}\n";

/* Returns whether an access may happen, and otherwise fills the record unless a thread has.
 *
 * A thread goes on after a bad access, since others may wait for it. But one that still makes them
 * two seconds after the first may be in a loop that only the missing values would end. */
static const char judge[] =
    ".func (.param .b32 result) " KL_CHECK_JUDGE "(.param .b64 given_address,\n"
    ".param .b64 given_start, .param .b64 given_extent, .param .b32 given_size,\n"
    ".param .b32 given_manner, .param .b32 given_place) {\n"
    ".reg .pred p, narrow; .reg .b32 manner, space, r, passes;\n"
    ".reg .b64 address, start, extent, size, t, u;\n"
    "ld.param.b64 address, [given_address]; ld.param.b64 start, [given_start];\n"
    "ld.param.b64 extent, [given_extent]; ld.param.u32 size, [given_size];\n"
    "ld.param.b32 manner, [given_manner];\n"
    "mov.b32 passes, 1;\n"
    "setp.eq.u64 p, size, 0;\n"
    "@p bra done;\n"
    "bfe.u32 space, manner, 8, 8; setp.ge.u32 narrow, space, #shared#;\n"
    "@narrow and.b64 address, address, 0xffffffff;\n"
    "@narrow and.b64 start, start, 0xffffffff;\n"
    "and.b32 r, manner, 255; sub.u32 r, r, 1; cvt.u64.u32 t, r; and.b64 t, t, address;\n"
    "setp.ne.u64 p, t, 0;\n"
    "@p bra bad;\n"
    "setp.lt.s64 p, extent, 0;\n"
    "@p bra unbounded;\n"
    "sub.u64 t, address, start; shr.u64 u, extent, #shift#; setp.le.u64 p, t, u;\n"
    "sub.u64 u, u, t; setp.le.and.u64 p, size, u, p;\n"
    "@p bra done;\n"
    "and.b64 t, extent, 1; setp.eq.u64 p, t, 0;\n"
    "@p bra bad;\n"
    "@narrow bra anywhere;\n"
    "isspacep.local p, address;\n"
    "@p bra done;\n"
    "{ .param .b64 a; .param .align 8 .b8 b[16]; st.param.b64 [a], address;\n"
    "call (b), " KL_CHECK_FIND ", (a); ld.param.b64 t, [b]; ld.param.b64 u, [b+8]; }\n"
    "shr.s64 u, u, #shift#; sub.u64 t, address, t; add.u64 t, t, size; setp.le.s64 p, t, u;\n"
    "setp.gt.and.s64 p, u, 0, p;\n"
    "@p bra done;\n"
    "bra bad;\n"
    "unbounded:\n"
    "@narrow bra anywhere;\n"
    "setp.ge.s64 p, address, #lowest#;\n"
    "@p bra done;\n"
    "bra bad;\n"
    "anywhere:\n"
    "setp.ne.u32 p, space, #shared#;\n"
    "@p bra done;\n"
    "and.b64 t, address, 0xffffff; add.u64 t, t, size;\n"
    "mov.u32 r, %total_smem_size; add.u32 r, r, #reserved#; cvt.u64.u32 u, r; setp.le.u64 p, t, "
    "u;\n"
    "@p bra done;\n"
    "bad:\n"
    "mov.b32 passes, 0;\n"
    ".reg .b64 record;\n"
    "ld.#space#.u64 record, [" KL_CHECK_TABLE "]; setp.eq.u64 p, record, 0;\n"
    "@p trap;\n"
    "ld.volatile.global.u64 t, [record]; mov.u64 u, %globaltimer; or.b64 u, u, 1;\n"
    "setp.eq.u64 p, t, 0;\n"
    "@p bra claim;\n"
    "sub.s64 t, u, t; setp.gt.s64 p, t, 2000000000;\n"
    "@p exit;\n"
    "bra done;\n"
    "claim:\n"
    "atom.global.cas.b64 t, [record], 0, u; setp.ne.u64 p, t, 0;\n"
    "@p bra done;\n"
    "st.global.u64 [record+#address#], address; st.global.u64 [record+#size#], size;\n"
    "st.global.u64 [record+#bounds#], start; st.global.u64 [record+#bounds#+8], extent;\n"
    "st.global.u32 [record+#manner#], manner;\n"
    "ld.#space#.u64 t, [" KL_CHECK_TABLE "+8]; st.global.u64 [record+#kernel#], t;\n"
    "mov.u64 t, " KL_CHECK_KERNELS "; st.global.u64 [record+#kernels#], t;\n"
    "mov.u32 r, %ctaid.x; st.global.u32 [record+#block#], r;\n"
    "mov.u32 r, %ctaid.y; st.global.u32 [record+#block#+4], r;\n"
    "mov.u32 r, %ctaid.z; st.global.u32 [record+#block#+8], r;\n"
    "mov.u32 r, %tid.x; st.global.u32 [record+#thread#], r;\n"
    "mov.u32 r, %tid.y; st.global.u32 [record+#thread#+4], r;\n"
    "mov.u32 r, %tid.z; st.global.u32 [record+#thread#+8], r;\n"
    "ld.param.u32 u, [given_place]; mov.u64 t, " KL_CHECK_PLACES "; add.u64 t, t, u;\n"
    "mov.u64 u, record;\n"
    "place:\n"
    ".pragma \"nounroll\";\n"
    "ld.global.u8 r, [t]; st.global.u8 [u+#place#], r;\n"
    "add.u64 t, t, 1; add.u64 u, u, 1; setp.ne.u32 p, r, 0;\n"
    "@p bra place;\n"
    "bfe.u64 u, extent, 1, 16; sub.s64 u, u, #first_text#; setp.lt.s64 p, u, 0;\n"
    "@p bra complete;\n"
    "mov.u64 t, " KL_CHECK_TEXTS "; mad.lo.u64 t, u, 4, t; mov.u64 u, record;\n"
    "name:\n"
    ".pragma \"nounroll\";\n"
    "ld.global.u8 r, [t]; st.global.u8 [u+#name#], r;\n"
    "add.u64 t, t, 1; add.u64 u, u, 1; setp.ne.u32 p, r, 0;\n"
    "@p bra name;\n"
    "complete:\n"
    "membar.sys; st.volatile.global.u64 [record+#is_complete#], 1;\n"
    "done:\n"
    "st.param.b32 [result], passes;\n"
    "ret;\n"
    "}\n";

unsigned kl_support_reserved_shared(const kl_check_job *job) {
    return job->ptx.sm >= 80 ? 1024 : 0;
}

static void add_with_constants(const kl_check_job *job, const char *text, kl_buf *out) {
#define FIELD(type, name)                                                                          \
    { #name, offsetof(type, name) }
    const struct {
        const char *name;
        size_t value;
    } constants[] = {{"shift", KL_CHECK_SIZE_SHIFT},
                     {"first_text", KL_CHECK_FIRST_TEXT},
                     {"lowest", KL_CHECK_LOWEST_ADDRESS},
                     {"shared", KL_SPACE_SHARED},
                     {"reserved", kl_support_reserved_shared(job)},
                     FIELD(kl_check_table, array_count),
                     FIELD(kl_check_table, arrays),
                     FIELD(kl_check_record, is_complete),
                     FIELD(kl_check_record, kernel),
                     FIELD(kl_check_record, address),
                     FIELD(kl_check_record, size),
                     FIELD(kl_check_record, bounds),
                     FIELD(kl_check_record, kernels),
                     FIELD(kl_check_record, manner),
                     FIELD(kl_check_record, block),
                     FIELD(kl_check_record, thread),
                     FIELD(kl_check_record, place),
                     FIELD(kl_check_record, name)};
    for (const char *mark; (mark = strchr(text, '#')); text = strchr(mark + 1, '#') + 1) {
        kl_buf_add(out, text, (size_t)(mark - text));
        if (kl_starts_with(mark, "#space#"))
            kl_buf_puts(out, job->table_space);
        for (size_t i = 0; i < KL_COUNT(constants); i++)
            if (kl_is_one_of(mark + 1, strcspn(mark + 1, "#"), constants[i].name))
                kl_buf_printf(out, "%zu", constants[i].value);
    }
    kl_buf_puts(out, text);
}

void kl_support_add_bytes(const char *name, const kl_buf *bytes, kl_buf *out) {
    kl_buf_printf(out, ".global .align 4 .b8 %s[%zu] = {", name, bytes->size + 1);
    for (size_t i = 0; i < bytes->size; i++)
        kl_buf_printf(out, i % 32 == 31 ? "%d,\n" : "%d,", (unsigned char)bytes->data[i]);
    kl_buf_puts(out, "0};\n");
    out->failed |= bytes->failed;
}

void kl_support_write(const kl_check_job *job, kl_buf *out) {
    kl_buf_printf(out, "\n.weak .%s .align 8 .b8 " KL_CHECK_TABLE "[%zu];\n%s", job->table_space,
                  sizeof(kl_check_table), kl_buf_text(&job->kernels));
    kl_buf_printf(out, ".global .align 8 .u64 " KL_CHECK_KERNELS "[] = {%s0};\n",
                  kl_buf_text(&job->kernel_list));
    out->failed |= job->kernels.failed || job->kernel_list.failed;
    kl_support_add_bytes(KL_CHECK_TEXTS, &job->names.bytes, out);
    kl_support_add_bytes(KL_CHECK_PLACES, &job->places.bytes, out);
    add_with_constants(job, find, out);
    add_with_constants(job, judge, out);
}

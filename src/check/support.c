/* The PTX that checked code calls. In it, a word between two # stands for a constant. */
#include "base/text.h"
#include "check/job.h"

#include <inttypes.h>
#include <stddef.h>

/* Goes to `found` with t and u as the start and stop of the known array that holds `address`, and
 * `low` at its place in the table. Otherwise it goes on. */
#define SEARCH                                                                                     \
    "mov.u32 low, 0;\n"                                                                            \
    "ld.#space#.u32 high, [" KL_CHECK_TABLE "+#array_count#];\n"                                   \
    "search: .pragma \"nounroll\";\n"                                                              \
    "setp.ge.u32 p, low, high;\n"                                                                  \
    "@p bra nowhere;\n"                                                                            \
    "add.u32 r, low, high; shr.u32 r, r, 1;\n"                                                     \
    "mov.u64 u, " KL_CHECK_TABLE "; mad.wide.u32 u, r, #bounds_size#, u;\n"                        \
    "ld.#space#.u64 t, [u+#arrays#]; ld.#space#.u64 u, [u+#arrays#+8];\n"                          \
    "setp.lt.u64 p, address, t;\n"                                                                 \
    "@p mov.u32 high, r;\n"                                                                        \
    "@!p add.u32 low, r, 1;\n"                                                                     \
    "setp.ge.or.u64 p, address, u, p;\n"                                                           \
    "@p bra search;\n"                                                                             \
    "mov.u32 low, r;\n"                                                                            \
    "bra found;\n"                                                                                 \
    "nowhere:\n"

/* Returns the bounds of the memory that holds a generic address, or none. It is a guess that a
 * pointer belongs to the array that it points into, so those bounds are weak. */
static const char find[] =
    ".func (.param .align 8 .b8 result[#bounds_size#]) " KL_CHECK_FIND
    "(.param .align 8 .b8 given[8]) {\n"
    ".reg .pred p; .reg .b32 low, high, r; .reg .b64 address, t, u;\n"
    "ld.param.b64 address, [given];\n"
    "isspacep.shared p, address;\n"
    "@p bra in_shared;\n" SEARCH
    "mov.u64 t, #lowest#; mov.u64 u, #highest#; mov.u32 r, #unbounded#;\n"
    "bra done;\n"
    "found:\n"
    "mov.u64 address, " KL_CHECK_TABLE "; mad.wide.u32 address, low, #bounds_size#, address;\n"
    "ld.#space#.u32 r, [address+#arrays#+16]; or.b32 r, r, #weak#;\n"
    "bra done;\n"
    "in_shared:\n"
    "cvta.to.shared.u64 t, address; and.b64 t, t, 0xffffff; sub.u64 t, address, t;\n"
    "mov.u32 r, %total_smem_size; add.u32 r, r, #reserved#; mad.wide.u32 u, r, 1, t;\n"
    "mov.u32 r, #first_text# << #name_shift#;\n"
    "done:\n"
    "st.param.b64 [result], t; st.param.b64 [result+8], u; st.param.b32 [result+16], r;\n"
    "ret;\n"
    "}\n";

/* Sets the address and size of `site`, low to its manner and high to its space. t is left at it. */
#define READ_SITE                                                                                  \
    "mov.u64 t, " KL_CHECK_SITES "; mad.wide.u32 t, site, 1, t;\n"                                 \
    "ld.global.s32 address, [t]; add.s64 address, address, base;\n"                                \
    "ld.global.u16 size, [t+4]; setp.eq.s32 p, sized, -1; selp.b32 size, size, sized, p;\n"        \
    "ld.global.u32 low, [t+8]; bfe.u32 high, low, 8, 8; setp.ge.u32 narrow, high, #shared#;\n"     \
    "@narrow and.b64 address, address, 0xffffffff;\n"                                              \
    "@narrow and.b64 start, start, 0xffffffff;\n"                                                  \
    "@narrow and.b64 stop, stop, 0xffffffff;\n"

/* Returns a bit for each of a test's sites that may not happen, and fills the record unless a
 * thread has. It calls nothing, so that it needs few registers.
 *
 * A thread goes on after a bad access, since others may wait for it. But one that still makes them
 * two seconds after the first may be in a loop that only the missing values would end. */
static const char judge[] =
    ".func (.param .b64 result) " KL_CHECK_JUDGE
    "(.param .b64 given_base, .param .b64 given_start,\n"
    ".param .b64 given_stop, .param .b32 given_note, .param .b32 given_size, .param .b32 "
    "given_site) {\n"
    ".reg .pred p, narrow; .reg .b32 site, first, note, sized, size, low, high, r;\n"
    ".reg .b64 base, start, stop, address, refused, t, u;\n"
    "ld.param.b64 base, [given_base]; ld.param.b64 start, [given_start];\n"
    "ld.param.b64 stop, [given_stop]; ld.param.b32 note, [given_note];\n"
    "ld.param.b32 sized, [given_size]; ld.param.b32 site, [given_site];\n"
    "mov.b64 refused, 0; mov.b32 first, -1;\n"
    "setp.eq.b32 p, sized, 0;\n"
    "@p bra done;\n"
    "next: .pragma \"nounroll\";\n" READ_SITE
    "and.b32 low, low, 255; sub.u32 low, low, 1; cvt.u32.u64 r, address; and.b32 r, r, low; "
    "setp.ne.u32 p, r, 0;\n"
    "@p bra bad;\n"
    "and.b32 r, note, #unbounded#; setp.ne.u32 p, r, 0;\n"
    "@p bra unbounded;\n"
    "ld.global.u8 r, [t+7]; and.b32 r, r, #encloses#; setp.ne.u32 p, r, 0;\n"
    "@p mov.u32 size, 1;\n"
    "selp.b64 u, 3, 0, p; add.s64 u, u, address; setp.ge.s64 p, u, start;\n"
    "selp.b32 r, #weak#, #weak# | #weak_below#, p;\n"
    "mad.wide.u32 t, size, 1, address; setp.le.and.s64 p, t, stop, p;\n"
    "setp.le.and.s64 p, address, stop, p;\n"
    "@p bra good;\n"
    "and.b32 r, r, note; setp.eq.u32 p, r, 0;\n"
    "@p bra bad;\n"
    "@narrow bra anywhere;\n"
    "isspacep.local p, address;\n"
    "@p bra good;\n"
    "isspacep.shared p, address; cvta.to.shared.u64 t, address;\n"
    "@p bra in_shared;\n" SEARCH "bra bad;\n"
    "found:\n"
    "mad.wide.u32 t, size, 1, address; setp.le.u64 p, t, u;\n"
    "@p bra good;\n"
    "bra bad;\n"
    "unbounded:\n"
    "@narrow bra anywhere;\n"
    "setp.ge.s64 p, address, #lowest#;\n"
    "@p bra good;\n"
    "bra bad;\n"
    "anywhere:\n"
    "setp.ne.u32 p, high, #shared#; mov.b64 t, address;\n"
    "@p bra good;\n"
    "in_shared:\n"
    "and.b64 t, t, 0xffffff; mad.wide.u32 t, size, 1, t;\n"
    "mov.u32 r, %total_smem_size; add.u32 r, r, #reserved#; cvt.u64.u32 u, r; setp.le.u64 p, t, "
    "u;\n"
    "@p bra good;\n"
    "bad:\n"
    "mov.u64 t, " KL_CHECK_SITES "; mad.wide.u32 t, site, 1, t; ld.global.u8 r, [t+6];\n"
    "shl.b64 t, 1, r; or.b64 refused, refused, t; min.u32 first, first, site;\n"
    "good:\n"
    "mov.u64 t, " KL_CHECK_SITES "; mad.wide.u32 t, site, 1, t; add.u32 site, site, 16;\n"
    "ld.global.u8 r, [t+7]; and.b32 r, r, #is_last#; setp.eq.u32 p, r, 0;\n"
    "@p bra next;\n"
    "setp.eq.b64 p, refused, 0;\n"
    "@p bra done;\n"
    ".reg .b64 record;\n"
    "ld.#space#.u64 record, [" KL_CHECK_TABLE "+#record#]; setp.eq.u64 p, record, 0;\n"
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
    "mov.u32 site, first;\n" READ_SITE "ld.global.u32 high, [t+12];\n"
    "st.volatile.global.u64 [record+#address#], address; st.volatile.global.u32 [record+#size#], "
    "size;\n"
    "st.volatile.global.u64 [record+#bounds#], start; st.volatile.global.u64 [record+#bounds#+8], "
    "stop;\n"
    "st.volatile.global.u32 [record+#bounds#+16], note; st.volatile.global.u32 [record+#manner#], "
    "low;\n"
    "ld.#space#.u64 t, [" KL_CHECK_TABLE
    "+#record#+8]; st.volatile.global.u64 [record+#kernel#], t;\n"
    "mov.u64 t, " KL_CHECK_KERNELS "; st.volatile.global.u64 [record+#kernels#], t;\n"
    "mov.u32 r, %ctaid.x; st.volatile.global.u32 [record+#block#], r;\n"
    "mov.u32 r, %ctaid.y; st.volatile.global.u32 [record+#block#+4], r;\n"
    "mov.u32 r, %ctaid.z; st.volatile.global.u32 [record+#block#+8], r;\n"
    "mov.u32 r, %tid.x; st.volatile.global.u32 [record+#thread#], r;\n"
    "mov.u32 r, %tid.y; st.volatile.global.u32 [record+#thread#+4], r;\n"
    "mov.u32 r, %tid.z; st.volatile.global.u32 [record+#thread#+8], r;\n"
    "mov.u64 t, " KL_CHECK_PLACES "; mad.wide.u32 t, high, 1, t; mov.u64 u, record;\n"
    "place: .pragma \"nounroll\";\n"
    "ld.global.u8 r, [t]; st.global.u8 [u+#place#], r;\n"
    "add.u64 t, t, 1; add.u64 u, u, 1; setp.ne.u32 p, r, 0;\n"
    "@p bra place;\n"
    "shr.u32 r, note, #name_shift#; sub.s32 r, r, #first_text#; setp.lt.s32 p, r, 0;\n"
    "@p bra complete;\n"
    "mov.u64 t, " KL_CHECK_TEXTS "; mad.wide.u32 t, r, 4, t; mov.u64 u, record;\n"
    "name: .pragma \"nounroll\";\n"
    "ld.global.u8 r, [t]; st.global.u8 [u+#name#], r;\n"
    "add.u64 t, t, 1; add.u64 u, u, 1; setp.ne.u32 p, r, 0;\n"
    "@p bra name;\n"
    "complete:\n"
    "membar.sys; st.volatile.global.u64 [record+#is_complete#], 1;\n"
    "done:\n"
    "st.param.b64 [result], refused;\n"
    "ret;\n"
    "}\n";
_Static_assert(sizeof(kl_check_site) == 16 && offsetof(kl_check_site, manner) == 8,
               "the judge reads it so");

unsigned kl_support_reserved_shared(const kl_check_job *job) {
    return job->ptx.sm >= 80 ? 1024 : 0;
}

static void add_with_constants(const kl_check_job *job, const char *text, kl_buf *out) {
#define FIELD(type, name)                                                                          \
    { #name, offsetof(type, name) }
    const struct {
        const char *name;
        size_t value;
    } constants[] = {{"name_shift", KL_CHECK_NAME_SHIFT},
                     {"weak", KL_CHECK_WEAK},
                     {"weak_below", KL_CHECK_WEAK_BELOW},
                     {"is_last", KL_SITE_IS_LAST},
                     {"encloses", KL_SITE_ENCLOSES},
                     {"unbounded", KL_CHECK_UNBOUNDED},
                     {"highest", KL_CHECK_HIGHEST_ADDRESS},
                     {"bounds_size", sizeof(kl_check_bounds)},
                     FIELD(kl_check_table, record),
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
    kl_buf_printf(out,
                  "\n.weak .%s .align 8 .b64 " KL_CHECK_TABLE "[%zu] = {%d, %" PRIu64 ", %d};\n%s",
                  job->table_space, sizeof(kl_check_table) / 8, KL_CHECK_LOWEST_ADDRESS,
                  KL_CHECK_HIGHEST_ADDRESS, KL_CHECK_UNBOUNDED, kl_buf_text(&job->kernels));
    kl_buf_printf(out, ".global .align 8 .u64 " KL_CHECK_KERNELS "[] = {%s0};\n",
                  kl_buf_text(&job->kernel_list));
    out->failed |= job->kernels.failed || job->kernel_list.failed;
    kl_support_add_bytes(KL_CHECK_TEXTS, &job->names.bytes, out);
    kl_support_add_bytes(KL_CHECK_PLACES, &job->places.bytes, out);
    kl_support_add_bytes(KL_CHECK_SITES, &job->sites, out);
    add_with_constants(job, find, out);
    add_with_constants(job, judge, out);
}

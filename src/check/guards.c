/* Tests accesses a stretch at a time. A stretch is straight code in which no address depends on
 * what the stretch itself loads. So all its addresses can be worked out first, in copies of the
 * arithmetic that ptxas merges with the originals, and one branch chooses between two forms of it:
 *
 *         copies and tests;  @suspect bra careful
 *         the stretch, unchanged
 *     done:
 *         ...
 *     careful:
 *         KL_CHECK_JUDGE for each test;  the stretch, less the accesses that it refused;  bra done
 *
 * Accesses at fixed offsets from one register share a test. A test may suspect a good access, but
 * never passes a bad one. */
#include "base/text.h"
#include "check/job.h"

#include <inttypes.h>

/* Each test's address is held in registers from the start of the stretch. Each access has a bit. */
enum { MOST_TESTS = 8, MOST_ACCESSES = 64 };

/* Its operands are as they are at the start of the stretch. */
typedef struct test {
    kl_ptx_access access; /* its offset and manner are those of the most aligned one */
    const char *guard;    /* the instruction's */
    unsigned bits;        /* of the base */
    int64_t first, end;   /* offsets */
} test;

typedef struct site {
    const test *test;
    kl_check_site stored;
} site;

/* What the stretch has done to a register. */
typedef struct change {
    size_t stretch;
    const char *copy; /* NULL if its value cannot be known at the start */
} change;

typedef struct job {
    kl_check_job *shared;
    kl_ptx *ptx;
    kl_ptx_function *function;
    kl_buf *out, careful, copies;
    change *changes; /* by a register's number */
    size_t change_count, stretch, copy_count;
    const kl_ptx_statement *first, *last; /* the stretch's; the last has an access */
    size_t copies_needed;                 /* the length of `copies` up to there */
    test tests[MOST_TESTS];
    site sites[MOST_ACCESSES];
    size_t test_count, site_count;
} job;

#define TEXT(j, ...) kl_arena_printf(&(j)->ptx->arena, __VA_ARGS__)

/* Whether the statement may run in either form of a stretch, as each thread chooses. The warp
 * chooses together where a stretch has a collective instruction. */
static bool fits_a_stretch(const kl_ptx_statement *s) {
    if (kl_ptx_has(s, ".cc") || (kl_ptx_has(s, ".param") && !s->access_count))
        return false;
    return s->access_count || kl_ptx_is_collective(s) ||
           kl_ptx_does(s,
                       "add sub mul mad mul24 mad24 fma div rem abs neg min max and or xor not "
                       "cnot lop3 shl shr shf bfe bfi bfind brev popc clz prmt sad dp4a dp2a mov "
                       "cvt cvta mapa isspacep set setp selp slct copysign testp rcp sqrt rsqrt "
                       "sin cos lg2 ex2 tanh ld st atom red");
}

/* Returns an operand as it can be had at the start of the stretch, or NULL. It accepts NULL. */
static const char *early(job *j, const char *operand) {
    if (!operand)
        return NULL;
    bool is_negated = *operand == '!';
    const kl_ptx_register *reg = kl_ptx_register_of(j->function, operand + is_negated);
    int64_t number;
    if (!reg) {
        const char *name = kl_ptx_split_address(j->ptx, operand, &number);
        bool is_steady = kl_starts_with_any(operand, "%tid. %ntid. %ctaid. %nctaid. %laneid "
                                                     "%dynamic_smem_size %total_smem_size");
        return is_steady || (name && (!*name || kl_ptx_variable_of(j->function, name))) ? operand
                                                                                        : NULL;
    }
    const change *c = reg->number < j->change_count ? &j->changes[reg->number] : NULL;
    if (!c || c->stretch != j->stretch)
        return operand;
    return c->copy && is_negated ? TEXT(j, "!%s", c->copy) : c->copy;
}

/* Returns the copy that holds the instruction's result, or NULL if there can be none. */
static const char *add_copy(job *j, const kl_ptx_statement *s) {
    const kl_ptx_register *to = kl_ptx_register_of(j->function, kl_ptx_operand(s, 0));
    if (!to || !to->bits || s->guard || s->access_count || strstr(s->opcode, ".f") ||
        strstr(s->opcode, ".bf") || kl_ptx_does(s, "ld atom") || kl_ptx_is_collective(s))
        return NULL;
    for (size_t i = 1; i < s->operand_count; i++)
        if (!early(j, s->operands[i]))
            return NULL;
    const char *copy = TEXT(j, "%%kl_copy%u_%zu", to->bits, j->copy_count++);
    kl_buf_printf(&j->copies, "%s %s", s->opcode, copy);
    for (size_t i = 1; i < s->operand_count; i++)
        kl_buf_printf(&j->copies, ", %s", early(j, s->operands[i]));
    kl_buf_puts(&j->copies, ";\n");
    return copy;
}

static void note_changes(job *j, const kl_ptx_statement *s) {
    const char *copy = add_copy(j, s), *name;
    for (size_t i = 0; (name = kl_ptx_result(j->ptx, s, i)); i++) {
        const kl_ptx_register *reg = kl_ptx_register_named(j->function, name, strcspn(name, "."));
        if (reg && reg->number < j->change_count)
            j->changes[reg->number] = (change){j->stretch, copy};
    }
}

static bool is_early(job *j, const kl_ptx_statement *s) {
    bool is = !s->guard || early(j, s->guard);
    for (const kl_ptx_access *a = s->accesses; a < s->accesses + s->access_count; a++)
        is = is && early(j, a->base) && early(j, a->bounds.start) && early(j, a->bounds.stop) &&
             early(j, a->bounds.note) && (!a->guard || early(j, a->guard)) &&
             (!a->sized_by || early(j, a->sized_by));
    return is;
}

/* Tests */

static bool is_same(const char *a, const char *b) {
    return a && b ? kl_equal(a, b) : a == b;
}

static bool can_share(const test *t, const test *added) {
    const kl_ptx_access *a = &t->access, *b = &added->access;
    unsigned align = a->manner.align < b->manner.align ? a->manner.align : b->manner.align;
    return is_same(a->base, b->base) && is_same(a->bounds.start, b->bounds.start) &&
           is_same(a->bounds.stop, b->bounds.stop) && is_same(a->bounds.note, b->bounds.note) &&
           is_same(a->guard, b->guard) && is_same(t->guard, added->guard) && !a->sized_by &&
           !b->sized_by && a->manner.space == b->manner.space &&
           (a->offset - b->offset) % align == 0;
}

static void add_test(job *j, const kl_ptx_statement *s, kl_ptx_access a) {
    test added = {a, early(j, s->guard), kl_ptx_register_of(j->function, a.base)->bits, a.offset,
                  a.offset + (int64_t)a.size};
    const char **operands[] = {&added.access.base,        &added.access.bounds.start,
                               &added.access.bounds.stop, &added.access.bounds.note,
                               &added.access.guard,       &added.access.sized_by};
    for (size_t i = 0; i < KL_COUNT(operands); i++)
        *operands[i] = early(j, *operands[i]);
    test *t = j->tests;
    while (t < j->tests + j->test_count && !can_share(t, &added))
        t++;
    uint32_t place = (uint32_t)kl_texts_place(j->shared, s->place);
    j->sites[j->site_count] = (site){t,
                                     {(int32_t)a.offset, (uint16_t)a.size, (uint8_t)j->site_count,
                                      a.encloses ? KL_SITE_ENCLOSES : 0, a.manner, place}};
    j->site_count++;
    if (t == j->tests + j->test_count) {
        j->tests[j->test_count++] = added;
        return;
    }
    t->first = added.first < t->first ? added.first : t->first;
    t->end = added.end > t->end ? added.end : t->end;
    if (a.manner.align > t->access.manner.align)
        t->access = added.access;
}

static bool is_guarded(const test *t) {
    return t->guard || t->access.guard;
}

/* Addresses are far below 2^63, and 2^31 where they have 32 bits, so signed comparisons do. Low
 * bits that should be clear gather in one register. */
static void write_test(const test *t, kl_buf *out) {
    const kl_ptx_access *a = &t->access;
    unsigned bits = a->manner.space >= KL_SPACE_SHARED ? 32 : 64;
    const char *fails = is_guarded(t) ? "%kl_fails" : "%kl_suspect";
    kl_buf_printf(out, "cvt.u%u.u%u %%kl_at%u, %s;\n", bits, t->bits, bits, a->base);
    kl_buf_printf(out, "cvt.u%u.u64 %%kl_least%u, %s;\n", bits, bits, a->bounds.start);
    kl_buf_printf(out, "cvt.u%u.u64 %%kl_most%u, %s;\n", bits, bits, a->bounds.stop);
    if (a->sized_by) {
        kl_buf_printf(
            out, "min.u32 %%kl_size32, %s, 0x7fffffff;\ncvt.u64.u32 %%kl_size64, %%kl_size32;\n",
            a->sized_by);
        kl_buf_printf(out, "sub.s%u %%kl_most%u, %%kl_most%u, %%kl_size%u;\n", bits, bits, bits,
                      bits);
    }
    kl_buf_printf(out, "sub.s%u %%kl_least%u, %%kl_least%u, %" PRId64 ";\n", bits, bits, bits,
                  t->first);
    kl_buf_printf(out, "sub.s%u %%kl_most%u, %%kl_most%u, %" PRId64 ";\n", bits, bits, bits,
                  a->sized_by ? t->first : t->end);
    kl_buf_puts(out, is_guarded(t) ? "mov.pred %kl_fails, 0;\n" : "");
    kl_buf_printf(out, "setp.lt.or.s%u %s, %%kl_at%u, %%kl_least%u, %s;\n", bits, fails, bits, bits,
                  fails);
    kl_buf_printf(out, "setp.gt.or.s%u %s, %%kl_at%u, %%kl_most%u, %s;\n", bits, fails, bits, bits,
                  fails);
    int mask = a->manner.align - 1;
    kl_buf_printf(out,
                  "cvt.u32.u%u %%kl_low, %%kl_at%u;\nxor.b32 %%kl_low, %%kl_low, %d;\nand.b32 "
                  "%%kl_low, %%kl_low, %d;\n",
                  bits, bits, (int)(-a->offset & mask), mask);
    if (!is_guarded(t)) {
        kl_buf_puts(out, "or.b32 %kl_lows, %kl_lows, %kl_low;\n");
        return;
    }
    kl_buf_puts(out, "setp.ne.or.b32 %kl_fails, %kl_low, 0, %kl_fails;\n");
    const char *guards[] = {t->guard, a->guard};
    for (size_t i = 0; i < KL_COUNT(guards); i++)
        if (guards[i])
            kl_buf_printf(out, "and.pred %%kl_fails, %%kl_fails, %s;\n", guards[i]);
    kl_buf_puts(out, "or.pred %kl_suspect, %kl_suspect, %kl_fails;\n");
}

/* The careful form */

/* Returns the offset of the test's first site. */
static size_t store_sites(job *j, const test *t) {
    kl_buf *stored = &j->shared->sites;
    size_t offset = stored->size, last = j->site_count - 1;
    while (j->sites[last].test != t)
        last--;
    j->sites[last].stored.flags |= KL_SITE_IS_LAST;
    for (size_t i = 0; i <= last; i++)
        if (j->sites[i].test == t)
            kl_buf_add(stored, &j->sites[i].stored, sizeof(kl_check_site));
    return offset;
}

/* The size that is passed is -1 for the sites' own, and 0 where a guard turns the accesses off. */
static void write_judgement(job *j, const test *t) {
    const kl_ptx_access *a = &t->access;
    kl_buf *out = &j->careful;
    kl_buf_printf(out, "cvt.u64.u%u %%kl_at64, %s;\nmov.b32 %%kl_size32, %s;\n", t->bits, a->base,
                  a->sized_by ? a->sized_by : "-1");
    const char *guards[] = {t->guard, a->guard};
    for (size_t i = 0; i < KL_COUNT(guards); i++)
        if (guards[i])
            kl_buf_printf(out, "selp.b32 %%kl_size32, %%kl_size32, 0, %s;\n", guards[i]);
    kl_buf_printf(
        out,
        "{ .param .b64 kl_a, kl_b, kl_c, kl_g; .param .b32 kl_d, kl_e, kl_f;\n"
        "st.param.b64 [kl_a], %%kl_at64; st.param.b64 [kl_b], %s; st.param.b64 [kl_c], %s;\n"
        "st.param.b32 [kl_d], %s; st.param.b32 [kl_e], %%kl_size32; st.param.b32 [kl_f], %zu;\n"
        "call (kl_g), " KL_CHECK_JUDGE ", (kl_a, kl_b, kl_c, kl_d, kl_e, kl_f);\n"
        "ld.param.b64 %%kl_at64, [kl_g]; }\n"
        "or.b64 %%kl_refused, %%kl_refused, %%kl_at64;\n",
        a->bounds.start, a->bounds.stop, a->bounds.note, store_sites(j, t));
}

static bool is_read_too(const kl_ptx_statement *s, const char *name) {
    bool is = false;
    for (size_t i = 1; i < s->operand_count; i++)
        is |= strstr(s->operands[i], name) != NULL;
    return is;
}

/* A skipped load gives zero, and a skipped wait has succeeded. Where it can be, that is set before
 * the access. Otherwise ptxas would keep a register for the old value, all through the function. */
static void write_defaults(job *j, const kl_ptx_statement *s, bool is_after) {
    const char *name, *guard = is_after ? "%kl_fails" : s->guard;
    for (size_t i = 0; (name = kl_ptx_result(j->ptx, s, i)); i++) {
        const kl_ptx_register *reg = kl_ptx_register_of(j->function, name);
        if (!reg || is_read_too(s, name) != is_after ||
            (reg->bits != 1 && (reg->size < 2 || reg->size > 8)))
            continue;
        const char *opcode = reg->bits == 1 ? "mov.pred" : TEXT(j, "mov.b%u", 8 * reg->size);
        const char *operands[] = {name, reg->bits == 1 ? "1" : "0"};
        kl_ptx_write(&(kl_ptx_statement){.opcode = opcode, operands, 2}, guard, &j->careful);
    }
}

static void write_careful(job *j, const kl_ptx_statement *s, size_t first_bit) {
    kl_buf *out = &j->careful;
    if (!s->access_count) {
        kl_ptx_write(s, s->guard, out);
        return;
    }
    kl_buf_printf(out,
                  "and.b64 %%kl_at64, %%kl_refused, %#" PRIx64
                  ";\nsetp.ne.b64 %%kl_fails, %%kl_at64, 0;\n",
                  (((uint64_t)1 << s->access_count) - 1) << first_bit);
    if (kl_ptx_is_collective(s))
        kl_buf_puts(out, "vote.sync.any.pred %kl_fails, %kl_fails, 0xffffffff;\n");
    kl_buf_puts(out, "not.pred %kl_runs, %kl_fails;\n");
    if (s->guard)
        kl_buf_printf(out, "and.pred %%kl_runs, %%kl_runs, %s;\n", s->guard);
    write_defaults(j, s, false);
    kl_ptx_write(s, "%kl_runs", out);
    write_defaults(j, s, true);
}

/* Stretches */

/* Writes the stretch, if one has begun, and the statements after it that come before `end`. */
static void finish_stretch(job *j, const kl_ptx_statement *end) {
    if (!j->first)
        return;
    const kl_ptx_statement *s, *after = j->last->next;
    size_t label = j->shared->label_count++;
    kl_buf_add(j->out, kl_buf_text(&j->copies), j->copies.failed ? 0 : j->copies_needed);
    kl_buf_puts(j->out, "mov.pred %kl_suspect, 0;\nmov.b32 %kl_lows, 0;\n");
    for (size_t i = 0; i < j->test_count; i++)
        write_test(&j->tests[i], j->out);
    kl_buf_puts(j->out, "setp.ne.or.b32 %kl_suspect, %kl_lows, 0, %kl_suspect;\n");
    bool is_collective = false;
    for (s = j->first; s != after; s = s->next)
        is_collective |= kl_ptx_is_collective(s);
    if (is_collective)
        kl_buf_puts(j->out, "vote.sync.any.pred %kl_suspect, %kl_suspect, 0xffffffff;\n");
    kl_buf_printf(j->out, "@%%kl_suspect bra $kl_careful%zu;\n", label);
    kl_buf_printf(&j->careful, "$kl_careful%zu:\nmov.b64 %%kl_refused, 0;\n", label);
    for (size_t i = 0; i < j->test_count; i++)
        write_judgement(j, &j->tests[i]);
    size_t bit = 0;
    for (s = j->first; s != after; bit += s->access_count, s = s->next) {
        kl_ptx_write(s, s->guard, j->out);
        write_careful(j, s, bit);
    }
    kl_buf_printf(j->out, "$kl_done%zu:\n", label);
    kl_buf_printf(&j->careful, "bra $kl_done%zu;\n", label);
    for (; s != end; s = s->next)
        kl_ptx_write(s, s->guard, j->out);
    j->first = NULL;
    j->stretch++;
    j->test_count = j->site_count = 0;
    kl_buf_truncate(&j->copies, 0);
}

static void take(job *j, const kl_ptx_statement *s) {
    bool is_full = j->test_count + s->access_count > MOST_TESTS ||
                   j->site_count + s->access_count > MOST_ACCESSES;
    if (!fits_a_stretch(s) || (s->access_count && (is_full || !is_early(j, s))))
        finish_stretch(j, s);
    if (!j->first && !s->access_count) {
        kl_ptx_write(s, s->guard, j->out);
        return;
    }
    j->first = j->first ? j->first : s;
    for (size_t i = 0; i < s->access_count; i++) {
        add_test(j, s, s->accesses[i]);
        j->last = s;
        j->copies_needed = j->copies.size;
    }
    note_changes(j, s);
}

void kl_guards_write(kl_check_job *shared, kl_ptx_function *function, kl_buf *out) {
    kl_buf body = {0};
    job j = {shared, &shared->ptx, function, &body, .stretch = 1};
    const char *name;
    for (const kl_ptx_statement *s = function->first; s; s = s->next)
        for (size_t i = 0; (name = kl_ptx_result(j.ptx, s, i)); i++)
            kl_ptx_register_named(function, name, strcspn(name, "."));
    j.change_count = function->register_count;
    j.changes = kl_arena_alloc(&j.ptx->arena, j.change_count, sizeof *j.changes);
    for (const kl_ptx_statement *s = function->first; s && !j.ptx->arena.failed; s = s->next)
        take(&j, s);
    if (!j.ptx->arena.failed)
        finish_stretch(&j, NULL);
    size_t copies = j.copy_count + 1;
    kl_buf_printf(
        out,
        "{\n%s.reg .pred %%kl_suspect, %%kl_fails, %%kl_runs, %%kl_copy1_<%zu>;\n"
        ".reg .b16 %%kl_copy16_<%zu>;\n"
        ".reg .b32 %%kl_at32, %%kl_least32, %%kl_most32, %%kl_size32, %%kl_low, %%kl_lows, "
        "%%kl_copy32_<%zu>;\n"
        ".reg .b64 %%kl_at64, %%kl_least64, %%kl_most64, %%kl_size64, %%kl_refused, "
        "%%kl_copy64_<%zu>;\n"
        "%s%s%s}\n",
        kl_buf_text(&function->declarations), copies, copies, copies, copies, kl_buf_text(&body),
        j.careful.size ? "ret;\n" : "", kl_buf_text(&j.careful));
    out->failed |=
        body.failed || j.careful.failed || j.copies.failed || function->declarations.failed;
    kl_buf_free(&body);
    kl_buf_free(&j.careful);
    kl_buf_free(&j.copies);
}

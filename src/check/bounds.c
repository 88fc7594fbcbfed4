/* Beside each register whose bounds an access needs, three more hold them. They are set wherever it
 * is. Most are copies of what the kernel loads first, which ptxas folds away. */
#include "base/text.h"
#include "check/job.h"
#include "check/origins.h"

#include <inttypes.h>
#include <stddef.h>

typedef kl_ptx_bounds bounds;

typedef struct job {
    kl_check_job *shared;
    kl_ptx *ptx;
    kl_ptx_function *function;
    kl_origins origins;
    kl_check_words *words;
    kl_ptx_statement **link; /* where the next statement goes */
    const char *guard;
    kl_map stored; /* by a call's parameter and an offset, the register last stored there */
} job;

#define ADD(j, ...) ((j)->link = kl_ptx_insert((j)->ptx, (j)->link, (j)->guard, __VA_ARGS__))
#define TEXT(j, ...) kl_arena_printf(&(j)->ptx->arena, __VA_ARGS__)

static bounds bounds_of(job *j, const kl_ptx_register *reg) {
    if (!reg || !kl_origins_has_bounds(&j->origins, reg))
        return (bounds){TEXT(j, "%d", KL_CHECK_LOWEST_ADDRESS),
                        TEXT(j, "%#" PRIx64, KL_CHECK_HIGHEST_ADDRESS),
                        TEXT(j, "%d", KL_CHECK_UNBOUNDED)};
    return (bounds){TEXT(j, "%%kl_start%zu", reg->number), TEXT(j, "%%kl_stop%zu", reg->number),
                    TEXT(j, "%%kl_note%zu", reg->number)};
}

static void copy(job *j, bounds to, bounds from) {
    ADD(j, "mov.b64 %s, %s", to.start, from.start);
    ADD(j, "mov.b64 %s, %s", to.stop, from.stop);
    ADD(j, "mov.b32 %s, %s", to.note, from.note);
}

static void choose(job *j, bounds to, bounds a, bounds b, const char *predicate) {
    ADD(j, "selp.b64 %s, %s, %s, %s", to.start, a.start, b.start, predicate);
    ADD(j, "selp.b64 %s, %s, %s, %s", to.stop, a.stop, b.stop, predicate);
    ADD(j, "selp.b32 %s, %s, %s, %s", to.note, a.note, b.note, predicate);
}

static void load(job *j, bounds to, const char *space, const char *from, size_t offset) {
    ADD(j, "ld.%s.b64 %s, [%s+%zu]", space, to.start, from, offset);
    ADD(j, "ld.%s.b64 %s, [%s+%zu]", space, to.stop, from,
        offset + offsetof(kl_check_bounds, stop));
    ADD(j, "ld.%s.b32 %s, [%s+%zu]", space, to.note, from,
        offset + offsetof(kl_check_bounds, note));
}

static const char *temporary(job *j, const char *type) {
    return kl_ptx_temporary(j->function, type);
}

static const char *new_parameter(job *j, size_t size) {
    const char *name = TEXT(j, "$kl_parameter%zu", j->shared->label_count++);
    ADD(j, ".param .align 8 .b8 %s[%zu]", name, size);
    return name;
}

/* Sets the bounds to those of the known array that holds an address. */
static void look_up(job *j, bounds to, const char *address) {
    j->guard = NULL;
    const char *given = new_parameter(j, 8), *result = new_parameter(j, sizeof(kl_check_bounds));
    ADD(j, "st.param.b64 [%s], %s", given, address);
    ADD(j, "call (%s), " KL_CHECK_FIND ", (%s)", result, given);
    load(j, to, "param", result, 0);
}

/* Sets the rest of the bounds, once the start is set. special is NULL, or adds to the size. */
static void set_size(job *j, bounds to, size_t size, const char *special,
                     const kl_ptx_variable *named) {
    ADD(j, "add.s64 %s, %s, %zu", to.stop, to.start, size);
    if (special) {
        ADD(j, "mov.u32 %s, %s", to.note, special);
        ADD(j, "mad.wide.u32 %s, %s, 1, %s", to.stop, to.note, to.stop);
    }
    ADD(j, "mov.b32 %s, %" PRIu32, to.note, kl_texts_note(j->shared, named));
}

/* Repeats an instruction that converts an address, for one end of its bounds. */
static void convert(job *j, const kl_flow *flow, const char *end) {
    const kl_ptx_statement *s = flow->statement;
    const char *rest = s->operand_count > 2 ? TEXT(j, ", %s", s->operands[2]) : "";
    if (flow->to->bits == 64) {
        ADD(j, "%s %s, %s%s", s->opcode, end, end, rest);
        return;
    }
    const char *narrow = temporary(j, ".b32");
    ADD(j, "cvt.u32.u64 %s, %s", narrow, end);
    ADD(j, "%s %s, %s%s", s->opcode, narrow, narrow, rest);
    ADD(j, "cvt.u64.u32 %s, %s", end, narrow);
}

static void set_from_variable(job *j, const kl_flow *flow, bounds to) {
    const kl_ptx_variable *variable = flow->variable;
    if (!variable->size && variable->space != KL_SPACE_SHARED) {
        copy(j, to, bounds_of(j, NULL));
        return;
    }
    ADD(j, flow->to->bits == 64 ? "mov.b64 %s, %s" : "cvt.u64.u32 %s, %s", to.start,
        flow->to->name);
    if (flow->offset)
        ADD(j, "sub.s64 %s, %s, %" PRId64, to.start, to.start, flow->offset);
    set_size(j, to, variable->size, variable->size ? NULL : "%dynamic_smem_size", variable);
}

/* The compiler lays a function's local arrays out in one variable, and takes the address of each as
 * an offset from %SP or %SPL. So an array ends where the next starts. */
static void set_from_frame(job *j, const kl_flow *flow, bounds to) {
    const kl_ptx_variable *frame = NULL;
    int64_t end = INT32_MAX;
    for (const kl_flow *other = j->origins.flows; other; other = other->next) {
        if (other->kind == KL_FLOW_VARIABLE && kl_equal(other->to->name, "%SPL"))
            frame = other->variable;
        if (other->kind == KL_FLOW_FRAME && other->offset > flow->offset && other->offset < end)
            end = other->offset;
    }
    end = frame && (int64_t)frame->size < end ? (int64_t)frame->size : end;
    if (!frame || flow->offset < 0 || flow->offset >= end || flow->to->bits != 64) {
        copy(j, to, bounds_of(j, NULL));
        return;
    }
    ADD(j, "mov.b64 %s, %s", to.start, flow->to->name);
    set_size(j, to, (size_t)(end - flow->offset), NULL, frame);
}

/* Returns the index of the word's slot, which is KL_CHECK_SLOTS if there is none to spare. */
static size_t find_slot(job *j, const kl_flow *flow) {
    kl_check_words *words = j->words;
    size_t i = 0;
    while (i < words->count && (words->items[i].param != flow->variable ||
                                words->items[i].offset != (size_t)flow->offset))
        i++;
    if (i == words->count && i < KL_CHECK_SLOTS)
        words->items[words->count++] = (kl_check_word){flow->variable, (size_t)flow->offset, false};
    if (i < KL_CHECK_SLOTS)
        words->items[i].is_pointer |= j->origins.items[flow->to->number].is_converted;
    return i;
}

static void set_from_parameter(job *j, const kl_flow *flow, bounds to) {
    if (j->function->is_private) {
        load(j, to, "param", KL_CHECK_PASSED,
             sizeof(kl_check_bounds) * (flow->variable->word + (size_t)flow->offset / 8));
        return;
    }
    size_t slot = j->function->is_kernel ? find_slot(j, flow) : KL_CHECK_SLOTS;
    if (slot == KL_CHECK_SLOTS) {
        look_up(j, to, flow->to->name);
        return;
    }
    size_t at = offsetof(kl_check_table, slots) + slot * sizeof(struct kl_check_slot);
    const char *word = temporary(j, ".b64"), *is_current = temporary(j, ".pred"),
               *chosen = temporary(j, ".b64");
    ADD(j, "ld.%s.b64 %s, [" KL_CHECK_TABLE "+%zu]", j->shared->table_space, word,
        at + offsetof(struct kl_check_slot, value));
    ADD(j, "setp.eq.b64 %s, %s, %s", is_current, word, flow->to->name);
    ADD(j, "selp.b64 %s, %zu, %zu, %s", word, at, offsetof(kl_check_table, none), is_current);
    ADD(j, "mov.u64 %s, " KL_CHECK_TABLE, chosen);
    ADD(j, "add.s64 %s, %s, %s", chosen, chosen, word);
    load(j, to, j->shared->table_space, chosen, 0);
}

/* Where either operand may be the pointer, it is the one that turns out to have bounds. */
static void set_from_operands(job *j, const kl_flow *flow, bounds to) {
    const kl_origins *o = &j->origins;
    bounds a = bounds_of(j, flow->from[0]), b = bounds_of(j, flow->from[1]);
    bool leads[] = {kl_origins_leads(o, flow, 0), kl_origins_leads(o, flow, 1)};
    bool is_weak = flow->kind == KL_FLOW_SCRAMBLE ||
                   (flow->kind == KL_FLOW_SUBTRACT && kl_origins_has_bounds(o, flow->from[1]));
    for (size_t i = 0; i < 2; i++)
        is_weak |= flow->from[i] && o->items[flow->from[i]->number].is_skewed;
    if (flow->kind == KL_FLOW_SELECT) {
        choose(j, to, a, b, kl_ptx_operand(flow->statement, 3));
    } else if (leads[0] && leads[1]) {
        const char *has_bounds = temporary(j, ".pred");
        const char *flag = temporary(j, ".b32");
        ADD(j, "and.b32 %s, %s, %d", flag, a.note, KL_CHECK_UNBOUNDED);
        ADD(j, "setp.eq.b32 %s, %s, 0", has_bounds, flag);
        choose(j, to, a, b, has_bounds);
    } else {
        copy(j, to, leads[0] ? a : b);
    }
    if (flow->kind == KL_FLOW_CONVERT) {
        convert(j, flow, to.start);
        convert(j, flow, to.stop);
    }
    if (is_weak)
        ADD(j, "or.b32 %s, %s, %d", to.note, to.note, KL_CHECK_WEAK);
}

static void set_bounds(job *j, const kl_flow *flow) {
    bounds to = bounds_of(j, flow->to);
    kl_origin_kind kind = kl_origins_result(&j->origins, flow);
    int64_t literal;
    j->guard = flow->statement->guard;
    if (flow->kind == KL_FLOW_VARIABLE)
        set_from_variable(j, flow, to);
    else if (flow->kind == KL_FLOW_FRAME)
        set_from_frame(j, flow, to);
    else if (flow->kind == KL_FLOW_PARAMETER)
        set_from_parameter(j, flow, to);
    else if (flow->kind != KL_FLOW_LOADED && kind != KL_ORIGIN_NUMBER)
        set_from_operands(j, flow, to);
    else if (flow->to->bits == 64 && !kl_ptx_integer(kl_ptx_operand(flow->statement, 1), &literal))
        look_up(j, to, flow->to->name);
    else
        copy(j, to, bounds_of(j, NULL));
    j->guard = NULL;
}

/* An address that came from no pointer is held to the array, or the shared memory, that it is in.
 */
static void set_access(job *j, kl_ptx_access *access) {
    const kl_ptx_register *base = kl_ptx_register_of(j->function, access->base);
    bounds to = bounds_of(j, base);
    if (!kl_origins_has_bounds(&j->origins, base)) {
        bounds none = to;
        to = (bounds){temporary(j, ".b64"), temporary(j, ".b64"), temporary(j, ".b32")};
        if (access->manner.space < KL_SPACE_SHARED) {
            look_up(j, to, base->name);
        } else if (access->manner.space == KL_SPACE_SHARED) {
            /* The top byte of the address tells a cluster's blocks apart. */
            ADD(j, base->bits == 64 ? "mov.b64 %s, %s" : "cvt.u64.u32 %s, %s", to.start,
                base->name);
            ADD(j, "add.s64 %s, %s, %" PRId64, to.start, to.start, access->offset);
            ADD(j, "and.b64 %s, %s, %d", to.start, to.start, j->ptx->sm >= 90 ? 0xf000000 : 0);
            set_size(j, to, kl_support_reserved_shared(j->shared), "%total_smem_size", NULL);
        } else {
            copy(j, to, none);
        }
    }
    access->bounds = to;
}

/* Calls */

static const char *key_of(job *j, const char *parameter, int64_t offset) {
    return TEXT(j, "%s+%" PRId64, parameter, offset);
}

static void note_stored(job *j, const kl_ptx_statement *s) {
    int64_t offset;
    const char *parameter = kl_starts_with(s->opcode, "st.param") && kl_ends_with(s->opcode, "64")
                                ? kl_ptx_split_address(j->ptx, kl_ptx_operand(s, 0), &offset)
                                : NULL;
    const char *item;
    for (size_t i = 0; parameter && (item = kl_ptx_item(j->ptx, kl_ptx_operand(s, 1), i)); i++) {
        const char *key = key_of(j, parameter, offset + 8 * (int64_t)i);
        void **slot = kl_map_slot(&j->stored, &j->ptx->arena, key, strlen(key));
        if (slot)
            *slot = kl_ptx_register_of(j->function, item);
    }
}

/* Returns the register that a call passes as one of its words, or NULL. */
static const kl_ptx_register *passed_word(job *j, const kl_ptx_statement *call, size_t word) {
    const kl_ptx_function *callee = kl_ptx_callee(j->ptx, call);
    size_t i = callee->param_count - 1;
    while (callee->params[i]->word > word)
        i--;
    const char *parameter = kl_ptx_item(j->ptx, call->operands[call->operand_count - 1], i);
    const char *key =
        parameter ? key_of(j, parameter, 8 * (int64_t)(word - callee->params[i]->word)) : "";
    return kl_map_get(&j->stored, key, strlen(key));
}

static size_t count_passed(const job *j, const kl_ptx_statement *s) {
    const kl_ptx_function *callee = kl_ptx_callee(j->ptx, s);
    return callee && callee->is_private ? callee->word_count : 0;
}

static void pass_bounds(job *j, kl_ptx_statement *call) {
    size_t count = count_passed(j, call);
    const char *name = new_parameter(j, sizeof(kl_check_bounds) * count);
    for (size_t i = 0, at = 0; i < count; i++, at += sizeof(kl_check_bounds)) {
        bounds passed = bounds_of(j, passed_word(j, call, i));
        ADD(j, "st.param.b64 [%s+%zu], %s", name, at, passed.start);
        ADD(j, "st.param.b64 [%s+%zu], %s", name, at + offsetof(kl_check_bounds, stop),
            passed.stop);
        ADD(j, "st.param.b32 [%s+%zu], %s", name, at + offsetof(kl_check_bounds, note),
            passed.note);
    }
    const char **list = &call->operands[call->operand_count - 1];
    *list = TEXT(j, "%.*s,%s)", (int)strlen(*list) - 1, *list, name);
}

/* The whole function */

static void want(job *j, const kl_ptx_register *reg, const kl_ptx_register **queue, size_t *count) {
    if (!kl_origins_has_bounds(&j->origins, reg) || j->origins.items[reg->number].is_wanted)
        return;
    j->origins.items[reg->number].is_wanted = true;
    queue[(*count)++] = reg;
}

static void find_wanted(job *j) {
    const kl_ptx_register **queue =
        kl_arena_alloc(&j->ptx->arena, j->function->register_count, sizeof(void *));
    size_t count = 0;
    for (const kl_ptx_statement *s = j->function->first; queue && s; s = s->next) {
        note_stored(j, s);
        for (size_t i = 0; i < s->access_count; i++)
            want(j, kl_ptx_register_of(j->function, s->accesses[i].base), queue, &count);
        for (size_t i = 0; i < count_passed(j, s); i++)
            want(j, passed_word(j, s, i), queue, &count);
    }
    for (size_t i = 0; i < count; i++)
        for (const kl_flow *flow = j->origins.items[queue[i]->number].flows; flow;
             flow = flow->next_of_register)
            for (size_t n = 0; n < 2; n++)
                if (kl_origins_leads(&j->origins, flow, n))
                    want(j, flow->from[n], queue, &count);
}

static bool reads_result(const kl_ptx_function *function, const kl_ptx_statement *s) {
    int64_t offset;
    const char *base = s && kl_starts_with(s->opcode, "ld.param")
                           ? kl_ptx_split_address(function->ptx, kl_ptx_operand(s, 1), &offset)
                           : NULL;
    const kl_ptx_variable *variable = base ? kl_ptx_variable_of(function, base) : NULL;
    return variable && !variable->is_parameter;
}

void kl_bounds_add(kl_check_job *shared, kl_ptx_function *function, kl_check_words *words) {
    job j = {shared, &shared->ptx, function, .words = words};
    bool *is_pointer = kl_arena_alloc(&j.ptx->arena, function->param_count, sizeof *is_pointer);
    for (size_t i = 0; is_pointer && i < words->count; i++)
        is_pointer[words->items[i].param->index] = true;
    if (!kl_origins_find(function, is_pointer, &j.origins))
        return;
    find_wanted(&j);
    kl_ptx_declare(function, ".b64", "%kl_start", function->register_count + 1);
    kl_ptx_declare(function, ".b64", "%kl_stop", function->register_count + 1);
    kl_ptx_declare(function, ".b32", "%kl_note", function->register_count + 1);
    const kl_flow *unset = j.origins.flows, *reached = unset;
    j.link = &function->first;
    for (kl_ptx_statement *s; !j.ptx->arena.failed && (s = *j.link);) {
        note_stored(&j, s);
        for (size_t i = 0; i < s->access_count; i++)
            set_access(&j, &s->accesses[i]);
        if (count_passed(&j, s))
            pass_bounds(&j, s);
        j.link = &s->next;
        while (reached && reached->statement == s)
            reached = reached->next;
        /* Nothing may come between a call and the reading of its result. */
        for (bool waits = reads_result(function, s->next); !waits && unset != reached;
             unset = unset->next)
            if (j.origins.items[unset->to->number].is_wanted)
                set_bounds(&j, unset);
    }
}

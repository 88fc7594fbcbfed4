#include "check/origins.h"

#include "base/text.h"

static bool is_wide_enough(const kl_ptx_register *reg) {
    return reg && reg->bits >= 32;
}

/* Whether the opcode's last qualifiers are this many integer types of 32 or 64 bits. */
static bool has_integer_types(const kl_ptx_statement *s, size_t count) {
    size_t length = strlen(s->opcode);
    bool has = length > 4 * count;
    for (size_t i = 1; has && i <= count; i++)
        has = kl_is_one_of(s->opcode + length - 4 * i, 4, ".b32 .b64 .u32 .u64 .s32 .s64");
    return has;
}

static void read_load(kl_ptx_function *f, size_t item, kl_flow *flow) {
    const kl_ptx_statement *s = flow->statement;
    bool is_word =
        kl_ptx_does(s, "call") || (kl_ends_with(s->opcode, "64") && has_integer_types(s, 1));
    if (flow->to->bits != 64 || !is_word)
        return;
    flow->kind = KL_FLOW_LOADED;
    const char *base = kl_ptx_has(s, ".param")
                           ? kl_ptx_split_address(f->ptx, kl_ptx_operand(s, 1), &flow->offset)
                           : NULL;
    flow->offset += 8 * (int64_t)item;
    flow->variable = base ? kl_ptx_variable_of(f, base) : NULL;
    flow->from[0] = base ? kl_ptx_register_of(f, base) : NULL;
}

static void read_flow(kl_ptx_function *f, size_t item, kl_flow *flow) {
    const kl_ptx_statement *s = flow->statement;
    if (kl_ptx_does(s, "ld ldu atom call")) {
        read_load(f, item, flow);
        return;
    }
    if (!kl_equal(s->operands[0], flow->to->name) || !has_integer_types(s, 1))
        return;
    bool is_mad = kl_ptx_does(s, "mad") && !kl_ptx_has(s, ".hi");
    const char *a = kl_ptx_operand(s, is_mad ? 3 : 1), *b = is_mad ? "" : kl_ptx_operand(s, 2);
    flow->from[0] = kl_ptx_register_of(f, a);
    flow->from[1] = kl_ptx_register_of(f, b);
    const char *base = flow->from[0] ? NULL : kl_ptx_split_address(f->ptx, a, &flow->offset);
    flow->variable = base ? kl_ptx_variable_of(f, base) : NULL;
    int64_t mask = 0;
    bool has_mask = kl_ptx_integer(b, &mask);
    bool aligns = kl_ptx_does(s, "and") && has_mask && mask < 0 && mask >= -65536;
    if (flow->variable && kl_ptx_does(s, "mov cvta"))
        flow->kind = KL_FLOW_VARIABLE;
    else if (kl_ptx_does(s, "add") && has_mask && kl_is_one_of(a, strlen(a), "%SP %SPL"))
        flow->kind = KL_FLOW_FRAME, flow->offset = mask;
    else if (kl_ptx_does(s, "mov") || is_mad || aligns)
        flow->kind = KL_FLOW_COPY;
    else if (kl_ptx_does(s, "cvt") && has_integer_types(s, 2))
        flow->kind = KL_FLOW_RESIZE;
    else if (kl_ptx_does(s, "cvta mapa"))
        flow->kind = KL_FLOW_CONVERT, flow->from[1] = NULL;
    else if (kl_ptx_does(s, "selp"))
        flow->kind = KL_FLOW_SELECT;
    else if (kl_ptx_does(s, "add or"))
        flow->kind = KL_FLOW_ADD;
    else if (kl_ptx_does(s, "sub"))
        flow->kind = KL_FLOW_SUBTRACT;
    else if (kl_ptx_does(s, "neg not"))
        flow->kind = KL_FLOW_SUBTRACT, flow->from[1] = flow->from[0], flow->from[0] = NULL;
    else if (kl_ptx_does(s, "xor min max"))
        flow->kind = KL_FLOW_SCRAMBLE;
}

/* Returns the only flow that sets a register, or NULL. */
static const kl_flow *only_flow(const kl_origins *o, const kl_ptx_register *reg) {
    const kl_flow *flow = reg ? o->items[reg->number].flows : NULL;
    return flow && !flow->next_of_register ? flow : NULL;
}

/* Compilers may read a parameter through a register that holds its address. */
static void find_parameter(const kl_origins *o, kl_flow *flow) {
    enum { LONGEST_CHAIN = 8 };
    const kl_flow *source = only_flow(o, flow->from[0]);
    for (int i = 0; source && i < LONGEST_CHAIN && !flow->variable; i++) {
        int64_t step = source->kind == KL_FLOW_VARIABLE ? source->offset : 0;
        if (source->kind == KL_FLOW_VARIABLE)
            flow->variable = source->variable;
        else if (source->kind == KL_FLOW_ADD
                     ? !kl_ptx_integer(kl_ptx_operand(source->statement, 2), &step)
                     : !kl_ptx_does(source->statement, "mov"))
            break;
        flow->offset += (int32_t)step;
        source = only_flow(o, source->from[0]);
    }
    flow->from[0] = NULL;
    if (flow->variable && flow->variable->is_parameter && flow->offset >= 0 &&
        flow->offset % 8 == 0 && (size_t)flow->offset + 8 <= flow->variable->size)
        flow->kind = KL_FLOW_PARAMETER;
}

kl_origin_kind kl_origins_kind(const kl_origins *o, const kl_ptx_register *reg) {
    return reg ? o->items[reg->number].kind : KL_ORIGIN_NUMBER;
}

kl_origin_kind kl_origins_result(const kl_origins *o, const kl_flow *flow) {
    kl_origin_kind a = kl_origins_kind(o, flow->from[0]), b = kl_origins_kind(o, flow->from[1]);
    switch (flow->kind) {
    case KL_FLOW_NUMBER:
        return KL_ORIGIN_NUMBER;
    case KL_FLOW_VARIABLE:
    case KL_FLOW_FRAME:
        return KL_ORIGIN_POINTER;
    case KL_FLOW_PARAMETER:
    case KL_FLOW_LOADED:
        return o->items[flow->to->number].is_address ? KL_ORIGIN_POINTER : KL_ORIGIN_MAYBE;
    case KL_FLOW_COPY:
    case KL_FLOW_CONVERT:
        return a;
    case KL_FLOW_RESIZE:
        return a == KL_ORIGIN_MAYBE ? KL_ORIGIN_NUMBER : a;
    case KL_FLOW_SUBTRACT:
        return b >= KL_ORIGIN_POINTER ? KL_ORIGIN_NUMBER : a;
    default:
        if (flow->kind != KL_FLOW_SELECT && a == KL_ORIGIN_POINTER && b == a)
            return KL_ORIGIN_LOST;
        return a > b ? a : b;
    }
}

bool kl_origins_leads(const kl_origins *o, const kl_flow *flow, size_t operand) {
    const kl_ptx_register *own = flow->from[operand];
    if (flow->kind < KL_FLOW_COPY || !kl_origins_has_bounds(o, own))
        return false;
    if (flow->kind == KL_FLOW_ADD || flow->kind == KL_FLOW_SCRAMBLE)
        return kl_origins_kind(o, own) >= kl_origins_kind(o, flow->from[!operand]);
    return flow->kind == KL_FLOW_SELECT || !operand;
}

static bool is_skewed(const kl_origins *o, const kl_flow *flow) {
    bool is =
        flow->kind == KL_FLOW_SUBTRACT && kl_origins_kind(o, flow->from[1]) >= KL_ORIGIN_POINTER;
    for (size_t i = 0; i < 2 && flow->kind >= KL_FLOW_COPY; i++)
        is |= flow->from[i] && o->items[flow->from[i]->number].is_skewed;
    return is && kl_origins_result(o, flow) < KL_ORIGIN_POINTER;
}

/* What a difference is depends on whether an operand is a pointer, so this starts afresh. */
static void pass_forward(const kl_origins *o) {
    for (const kl_flow *flow = o->flows; flow; flow = flow->next)
        o->items[flow->to->number].kind = KL_ORIGIN_NUMBER;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (const kl_flow *flow = o->flows; flow; flow = flow->next) {
            kl_origin *to = &o->items[flow->to->number];
            kl_origin_kind kind = kl_origins_result(o, flow);
            bool skews = !to->is_skewed && is_skewed(o, flow);
            has_changed |= kind > to->kind || skews;
            to->kind = kind > to->kind ? kind : to->kind;
            to->is_skewed |= skews;
        }
    }
}

/* Marks the operands that must be pointers. flows are in reverse. Returns whether any is new. */
static bool pass_backward(const kl_origins *o, kl_flow *const *flows, size_t count) {
    bool has_changed = false;
    for (size_t i = 0; i < count; i++) {
        const kl_flow *flow = flows[i];
        if (!o->items[flow->to->number].is_address)
            continue;
        bool leads[] = {kl_origins_leads(o, flow, 0), kl_origins_leads(o, flow, 1)};
        for (size_t n = 0; n < 2; n++) {
            if (!leads[n] || (leads[!n] && flow->kind != KL_FLOW_SELECT))
                continue;
            has_changed |= !o->items[flow->from[n]->number].is_address;
            o->items[flow->from[n]->number].is_address = true;
        }
    }
    return has_changed;
}

static size_t list_flows(kl_ptx_function *f, kl_origins *out) {
    kl_flow **link = &out->flows;
    size_t count = 0;
    for (kl_ptx_statement *s = f->first; s; s = s->next) {
        const char *name;
        for (size_t i = 0; (name = kl_ptx_result(f->ptx, s, i)); i++) {
            const kl_ptx_register *to = kl_ptx_register_of(f, name);
            kl_flow *flow =
                is_wide_enough(to) ? kl_arena_alloc(&f->ptx->arena, 1, sizeof *flow) : NULL;
            if (!flow)
                continue;
            *flow = (kl_flow){.statement = s, .to = to};
            read_flow(f, i, flow);
            *link = flow;
            link = &flow->next;
            count++;
        }
        /* This numbers every register that will be asked about. */
        for (size_t i = 0;
             kl_ptx_does(s, "st") && (name = kl_ptx_item(f->ptx, kl_ptx_operand(s, 1), i)); i++)
            kl_ptx_register_of(f, name);
        for (size_t i = 0; i < s->access_count; i++)
            kl_ptx_register_of(f, s->accesses[i].base);
    }
    return count;
}

bool kl_origins_find(kl_ptx_function *f, const bool *is_pointer, kl_origins *o) {
    kl_arena *arena = &f->ptx->arena;
    size_t count = list_flows(f, o), left = count;
    kl_flow **reversed = kl_arena_alloc(arena, count, sizeof(kl_flow *));
    o->items = kl_arena_alloc(arena, f->register_count, sizeof *o->items);
    if (arena->failed)
        return false;
    for (kl_flow *flow = o->flows; flow; flow = flow->next) {
        reversed[--left] = flow;
        flow->next_of_register = o->items[flow->to->number].flows;
        o->items[flow->to->number].flows = flow;
    }
    for (kl_flow *flow = o->flows; flow; flow = flow->next) {
        if (flow->kind == KL_FLOW_LOADED)
            find_parameter(o, flow);
        if (flow->kind == KL_FLOW_PARAMETER && is_pointer && is_pointer[flow->variable->index])
            o->items[flow->to->number].is_address = true;
        kl_origin *from = flow->from[0] ? &o->items[flow->from[0]->number] : NULL;
        if (flow->kind == KL_FLOW_CONVERT && from)
            from->is_address = from->is_converted = true;
    }
    pass_forward(o);
    /* What cvta has shown comes first, since a use as an address can only be guessed from. */
    while (pass_backward(o, reversed, count))
        pass_forward(o);
    for (const kl_ptx_statement *s = f->first; s; s = s->next)
        for (size_t i = 0; i < s->access_count; i++)
            o->items[kl_ptx_register_of(f, s->accesses[i].base)->number].is_address = true;
    do
        pass_forward(o);
    while (pass_backward(o, reversed, count));
    return true;
}

#include "check/access.h"

#include "base/text.h"

#include <stdlib.h>

typedef struct job {
    kl_ptx_function *function;
    kl_ptx *ptx;
    kl_ptx_statement *statement, **link;
} job;

const char *kl_ptx_temporary(kl_ptx_function *function, const char *type) {
    const char *name =
        kl_arena_printf(&function->ptx->arena, "%%kl_t%zu_", function->declarations.size);
    kl_ptx_declare(function, type, name, 0);
    return name;
}

bool kl_ptx_is_collective(const kl_ptx_statement *statement) {
    return kl_ptx_does(statement, "ldmatrix stmatrix movmatrix wmma mma");
}

static kl_check_space space_of(const kl_ptx_statement *s) {
    return kl_ptx_has(s, ".global")   ? KL_SPACE_GLOBAL
           : kl_ptx_has(s, ".shared") ? KL_SPACE_SHARED
           : kl_ptx_has(s, ".local")  ? KL_SPACE_LOCAL
           : kl_ptx_has(s, ".const")  ? KL_SPACE_CONST
           : kl_ptx_has(s, ".param")  ? KL_SPACE_PARAM
                                      : KL_SPACE_GENERIC;
}

/* Returns the bits of the opcode's type, such as .u32, .bf16x2 or .tf32, or 0. */
static size_t type_bits(const kl_ptx_statement *s) {
    size_t bits = 0;
    for (const char *dot = s->opcode; (dot = strchr(dot, '.'));) {
        size_t letters = strspn(++dot, "busft");
        char *end = NULL;
        size_t number = letters && kl_is_digit(dot[letters]) ? strtoul(dot + letters, &end, 10) : 0;
        if (number && number <= 128)
            bits = kl_starts_with(end, "x2") ? 2 * number : kl_is_word(*end) ? 0 : number;
    }
    return bits;
}

static size_t address_operand(const kl_ptx_statement *s, size_t from) {
    while (from < s->operand_count && *s->operands[from] != '[')
        from++;
    return from;
}

static bool add(job *j, size_t operand, kl_ptx_access access) {
    kl_ptx_statement *s = j->statement;
    const char *base = kl_ptx_split_address(j->ptx, kl_ptx_operand(s, operand), &access.offset);
    if (!base || operand >= s->operand_count || !access.manner.align)
        return false;
    const kl_ptx_register *held = kl_ptx_register_of(j->function, base);
    const kl_ptx_variable *variable = held ? NULL : kl_ptx_variable_of(j->function, base);
    bool is_narrow = access.manner.space >= KL_SPACE_SHARED;
    if (held ? held->bits != 64 && (held->bits != 32 || !is_narrow) : *base && !variable)
        return false;
    if (variable && !access.sized_by && access.offset >= 0 &&
        access.manner.align == access.manner.lane && access.offset % access.manner.align == 0 &&
        (size_t)access.offset + access.size <= variable->size)
        return true;
    if (access.offset != (int32_t)access.offset || access.size > UINT16_MAX)
        return false;
    access.encloses =
        held && held->is_swapped && access.size == 4 && access.manner.action != KL_ACTION_WRITE;
    access.base = held ? base : kl_ptx_temporary(j->function, ".b64");
    if (variable && access.manner.space == KL_SPACE_GENERIC && variable->space != KL_SPACE_GLOBAL)
        return false;
    if (!held)
        j->link = kl_ptx_insert(j->ptx, j->link, NULL, "mov.u64 %s, %s", access.base,
                                variable ? base : "0");
    if (!s->accesses)
        s->accesses = kl_arena_alloc(&j->ptx->arena, 2, sizeof access);
    if (s->accesses)
        s->accesses[s->access_count++] = access;
    return true;
}

static kl_ptx_access of_size(size_t size, size_t lane, kl_check_space space,
                             kl_check_action action) {
    return (kl_ptx_access){
        .manner = {(uint8_t)size, (uint8_t)space, (uint8_t)action, (uint8_t)lane}, .size = size};
}

/* Compilers widen the loads of three values to one of four, where the alignment makes that safe. */
static size_t count_used_lanes(job *j, size_t lanes) {
    for (; lanes > 1; lanes--) {
        const char *name = kl_ptx_result(j->ptx, j->statement, lanes - 1);
        const kl_ptx_register *reg = name ? kl_ptx_register_of(j->function, name) : NULL;
        if (!name || (reg && reg->is_read))
            break;
    }
    return lanes;
}

/*     ld d, [a]      st [a], b      atom d, [a], b      red [a], b      mbarrier.arrive d, [a] */
static bool add_plain(job *j) {
    const kl_ptx_statement *s = j->statement;
    size_t lane = type_bits(s) / 8;
    size_t lanes = kl_ptx_has(s, ".v2")   ? 2
                   : kl_ptx_has(s, ".v4") ? 4
                   : kl_ptx_has(s, ".v8") ? 8
                                          : 1;
    kl_check_action action = kl_ptx_does(s, "ld ldu") ? KL_ACTION_READ
                             : kl_ptx_does(s, "st")   ? KL_ACTION_WRITE
                                                      : KL_ACTION_ATOMIC;
    size_t operand = address_operand(s, 0);
    kl_ptx_access access = of_size(lane * lanes, lane, space_of(s), action);
    if (action == KL_ACTION_READ)
        access.size = lane * count_used_lanes(j, lanes);
    return address_operand(s, operand + 1) == s->operand_count && !kl_ptx_has(s, ".bulk") &&
           add(j, operand, access);
}

/*     cp.async.ca.shared.global [to], [from], size [, size to read | ignores it] [, cache policy]
 */
static bool add_copy(job *j) {
    const kl_ptx_statement *s = j->statement;
    int64_t size, read;
    if (!kl_ptx_integer(kl_ptx_operand(s, 2), &size) || size <= 0 || size > 16)
        return false;
    kl_ptx_access from = of_size((size_t)size, 0, KL_SPACE_GLOBAL, KL_ACTION_READ);
    const char *option =
        s->operand_count > 3U + kl_ptx_has(s, ".L2::cache_hint") ? s->operands[3] : "";
    const kl_ptx_register *held = kl_ptx_register_of(j->function, option + (*option == '!'));
    if (held && held->bits == 1)
        from.guard = *option == '!' ? option + 1 : kl_arena_printf(&j->ptx->arena, "!%s", option);
    else if (held && held->bits == 32)
        from.sized_by = option;
    else if (kl_ptx_integer(option, &read) && read >= 0 && read <= size)
        from.size = (size_t)read;
    else if (*option)
        return false;
    return add(j, 0, of_size((size_t)size, 0, KL_SPACE_SHARED, KL_ACTION_WRITE)) &&
           (!from.size || add(j, 1, from));
}

/* Each matrix of ldmatrix and stmatrix takes a row's address from eight lanes. */
static bool add_rows(job *j) {
    const kl_ptx_statement *s = j->statement;
    kl_ptx_access row =
        of_size(16, 2, space_of(s), kl_ptx_does(s, "ldmatrix") ? KL_ACTION_READ : KL_ACTION_WRITE);
    if (!kl_ptx_has(s, ".m8n8"))
        return false;
    if (!kl_ptx_has(s, ".x4")) {
        const char *lane = kl_ptx_temporary(j->function, ".b32");
        row.guard = kl_ptx_temporary(j->function, ".pred");
        j->link = kl_ptx_insert(j->ptx, j->link, NULL, "mov.u32 %s, %%laneid", lane);
        j->link = kl_ptx_insert(j->ptx, j->link, NULL, "setp.lt.u32 %s, %s, %d", row.guard, lane,
                                kl_ptx_has(s, ".x2") ? 16 : 8);
    }
    return add(j, address_operand(s, 0), row);
}

/* Reads a shape such as .m16n8k32. */
static bool read_shape(const char *opcode, size_t sizes[3]) {
    char *at = strstr(opcode, ".m");
    for (size_t i = 0; at && i < 3; i++)
        if (at += !i, *at != "mnk"[i] || !(sizes[i] = strtoul(at + 1, &at, 10)))
            return false;
    return at;
}

/*     wmma.load.a.row.m16n16k16.f16 {r}, [a] [, stride]      wmma.store.d... [a], {r} [, stride]
 *
 * The tile runs from its first element to its last. Hardware takes less alignment than CUDA asks
 * for, and working code relies on that, so only an element's is checked. */
static bool add_tile(job *j) {
    const kl_ptx_statement *s = j->statement;
    size_t shape[3], bits = type_bits(s);
    if (!read_shape(s->opcode, shape) || bits < 8)
        return false;
    size_t rows = shape[kl_ptx_has(s, ".b") ? 2 : 0], columns = shape[kl_ptx_has(s, ".a") ? 2 : 1];
    size_t lines = kl_ptx_has(s, ".row") ? rows : columns, length = rows + columns - lines;
    kl_ptx_access tile = of_size(bits / 8, bits / 8, space_of(s),
                                 kl_ptx_has(s, ".load") ? KL_ACTION_READ : KL_ACTION_WRITE);
    tile.size = rows * columns * bits / 8;
    if (s->operand_count > 2) {
        tile.sized_by = kl_ptx_temporary(j->function, ".b32");
        j->link = kl_ptx_insert(j->ptx, j->link, NULL, "mad.lo.s32 %s, %s, %zu, %zu", tile.sized_by,
                                s->operands[2], (lines - 1) * bits / 8, length * bits / 8);
    }
    return add(j, address_operand(s, 0), tile);
}

bool kl_ptx_find_accesses(kl_ptx_function *function, kl_ptx_statement **link) {
    job j = {function, function->ptx, *link, link};
    kl_ptx_statement *s = *link;
    bool is_understood;
    if (kl_ptx_does(s, "ld st") && space_of(s) == KL_SPACE_PARAM)
        is_understood = true;
    else if (kl_ptx_does(s, "ld ldu st atom red") ||
             kl_starts_with(s->opcode, "cp.async.mbarrier") ||
             (kl_ptx_does(s, "mbarrier") && !kl_ptx_has(s, ".pending_count")))
        is_understood = add_plain(&j);
    else if (kl_starts_with_any(s->opcode, "cp.async.ca cp.async.cg"))
        is_understood = add_copy(&j);
    else if (kl_ptx_does(s, "ldmatrix stmatrix"))
        is_understood = add_rows(&j);
    else if (kl_starts_with_any(s->opcode, "wmma.load wmma.store"))
        is_understood = add_tile(&j);
    else if (kl_starts_with_any(s->opcode, "wgmma.mma tcgen05.mma tcgen05.cp"))
        is_understood = false; /* they find shared memory through descriptors */
    else /* Hardware bounds textures and surfaces, and a hint reads nothing. */
        is_understood =
            address_operand(s, 0) == s->operand_count || kl_ptx_has(s, ".prefetch") ||
            kl_ptx_does(s, "tex tld4 txq suld sust sured suq prefetch prefetchu createpolicy "
                           "applypriority fence");
    s->access_count = is_understood ? s->access_count : 0;
    return is_understood;
}

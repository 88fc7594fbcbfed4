/* Each address is followed back, through the instructions that only add to it, to its origin. If
 * that is a variable, the size is known here. Any other origin goes to the device, which then knows
 * the array that the access was meant for.
 *
 * New values are named after a counter, which leaves the numbering of the others as it is. */
#include "cpu/compile/instrument.h"

#include "base/map.h"
#include "base/text.h"
#include "cpu/compile/ir.h"
#include "cpu/host/image.h"
#include "cpu/include/cpu_abi.h"

#include <stdlib.h>

typedef struct job {
    kl_hooks hooks;
    kl_buf *out;
    kl_buf names; /* the definitions of the strings that name local variables */
    kl_arena arena, function_arena;
    kl_map globals, values; /* from a name to what follows its = */
    bool is_checked;        /* the present function is */
    bool is_ours;           /* it belongs to the runtime */
    bool is_at_start;       /* it has had no instruction yet */
    unsigned alignment;     /* that the present line needs for its type, or 0 */
    kl_ir_text place;       /* the present line's  , !dbg !7 */
    size_t count, windows;
} job;

typedef enum origin_kind { POINTER, LOCAL, VARIABLE, RUNTIME } origin_kind;

typedef struct origin {
    origin_kind kind;
    kl_ir_operand pointer;
    kl_ir_text type;  /* of a variable */
    bool is_constant; /* such a variable */
    bool has_index;   /* the way from it has an offset that is no constant */
} origin;

static const char *next_line(const char *line) {
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static void note_definition(kl_map *map, kl_arena *arena, const char *line) {
    kl_ir_text name = kl_ir_token(&line);
    void **slot =
        kl_ir_accept(&line, "=") ? kl_map_slot(map, arena, name.start, (size_t)name.length) : NULL;
    if (slot)
        *slot = (void *)line;
}

/* Whether the device is told of the present function's local arrays and arithmetic. */
static bool follows_values(const job *j) {
    return j->hooks == KL_HOOKS_CHECK && j->is_checked && !j->is_ours;
}

/* Origins */

/* Reads an instruction or a constant that only moves or casts a pointer, up to that pointer. */
static bool read_step(const char *at, origin *o) {
    bool is_offset = kl_ir_accept(&at, "getelementptr");
    const char *local = kl_ir_find(at, "@llvm.threadlocal.address.p0(");
    if (!is_offset && !kl_ir_accept(&at, "bitcast") && !local)
        return false;
    while (kl_ir_accept(&at, "inbounds nuw nusw"))
        continue;
    at = local ? local : at + (*at == '(');
    if (is_offset) {
        kl_ir_type(&at);
        kl_ir_accept(&at, ",");
    }
    kl_ir_operand from;
    if (!kl_ir_read_operand(&at, &from))
        return false;
    o->pointer = from;
    o->has_index |= is_offset && kl_ir_find(at, " %");
    return true;
}

static void read_global(job *j, origin *o) {
    kl_ir_text name = o->pointer.value;
    const char *at = kl_map_get(&j->globals, name.start, (size_t)name.length);
    const char *symbol = kl_arena_copy(&j->function_arena, name.start + 1, (size_t)name.length - 1);
    if (symbol && kl_cpu_name_is_runtimes(symbol))
        o->kind = RUNTIME;
    if (o->kind == RUNTIME || !at || kl_ir_accept(&at, "external extern_weak"))
        return;
    while (!(o->is_constant = kl_ir_accept(&at, "constant")) && !kl_ir_accept(&at, "global"))
        if (!kl_ir_token(&at).length)
            return;
    o->kind = VARIABLE;
    o->type = kl_ir_type(&at);
}

/* Whether this definition gives the context, or one of the device's threads. */
static bool is_runtimes_pointer(const char *at) {
    return kl_starts_with(at, "load ") &&
           (kl_ir_find(at, " @_ZN4__kl7contextE") || kl_ir_find(at, " @_ZN4__klL7contextE") ||
            kl_ir_find(at, " @_ZN4__kl6fibersE") || kl_ir_find(at, " @_ZN4__klL6fibersE"));
}

static origin find_origin(job *j, kl_ir_operand pointer) {
    enum { MOST_STEPS = 64 }; /* code that is never reached may have a cycle */
    origin o = {POINTER, .pointer = pointer};
    const char *at = NULL;
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        kl_ir_text value = o.pointer.value;
        at = *value.start == '%'   ? kl_map_get(&j->values, value.start, (size_t)value.length)
             : *value.start == '@' ? NULL
                                   : value.start;
        if (!at || !read_step(at, &o))
            break;
    }
    if (*o.pointer.value.start == '@') {
        read_global(j, &o);
    } else if (at && kl_ir_accept(&at, "alloca")) {
        o.type = kl_ir_type(&at);
        o.kind = kl_starts_with(at, ", i") ? POINTER : LOCAL; /* that gives a count */
    } else if (at && is_runtimes_pointer(at)) {
        o.kind = RUNTIME;
    }
    return o;
}

/* Operands for the hooks. Each is an i64, and lasts until the next function. */

/* No name from C++ has a hyphen, and the text may have names from an earlier pass. */
static const char *new_name(job *j, char sigil) {
    return kl_arena_printf(&j->function_arena, "%ckl-%s%zu", sigil,
                           j->hooks == KL_HOOKS_GUARD ? "" : "early", ++j->count);
}

static const char *as_number(job *j, kl_ir_operand pointer) {
    const char *name = new_name(j, '%');
    kl_buf_printf(j->out, "  %s = ptrtoint %.*s %.*s to i64\n", name, KL_IR_TEXT(pointer.type),
                  KL_IR_TEXT(pointer.value));
    return name;
}

/* A Clang that has only `ptr` still reads `T*` as that. */
static const char *size_of(job *j, kl_ir_text type) {
    size_t size = kl_ir_stored_size(type);
    if (size)
        return kl_arena_printf(&j->function_arena, "%zu", size);
    return kl_arena_printf(&j->function_arena,
                           "ptrtoint (%.*s* getelementptr (%.*s, %.*s* null, i32 1) to i64)",
                           KL_IR_TEXT(type), KL_IR_TEXT(type), KL_IR_TEXT(type));
}

/* The optimiser adds to a variable's name after a dot. A quoted one has LLVM's escapes. */
static const char *name_of(job *j, kl_ir_text value) {
    const char *name = value.start + 1 + (value.start[1] == '"');
    int length = kl_is_digit(*name) ? 0 : (int)strcspn(name, ".\" ,)\n"), size = length + 1;
    for (int i = 0; i < length; i++)
        size -= name[i] == '\\' ? 2 : 0;
    const char *string = new_name(j, '@');
    kl_buf_printf(&j->names, "%s = private unnamed_addr constant [%d x i8] c\"%.*s\\00\"\n", string,
                  size, length, name);
    return kl_arena_printf(&j->function_arena, "ptrtoint ([%d x i8]* %s to i64)", size, string);
}

#define ADD_CALL(j, format, ...)                                                                   \
    kl_buf_printf((j)->out, "  call void @__kl_" format "%.*s\n", __VA_ARGS__,                     \
                  KL_IR_TEXT((j)->place))

/* Accesses */

/* Follows a reference to metadata, as in  !11, and returns the first item of that. */
static const char *read_node(const job *j, const char *at) {
    kl_ir_text name = at ? kl_ir_token(&at) : (kl_ir_text){"", 0};
    const char *node = kl_map_get(&j->globals, name.start, (size_t)name.length);
    return node && kl_starts_with(node, "!{") ? node + strlen("!{") : NULL;
}

/* A pointer that is cast from an array keeps that array's alignment, so a vector's must come from
 * its type. Returns 0 for an access of any other.
 *
 *   ..., !tbaa !11      !11 = !{!12, !12, i64 0, i64 16}      !12 = !{!7, i64 16, !"_ZTS6float4",
 */
static unsigned vector_alignment(const job *j, const char *line) {
    static const char vectors[] = "char uchar short ushort int uint long ulong longlong ulonglong "
                                  "float double __half __nv_bfloat16";
    const char *tag = read_node(j, kl_ir_find(line, ", !tbaa ")), *type = read_node(j, tag);
    const char *name = type ? kl_ir_find(type, "!\"_ZTS") : NULL;
    const char *size = name ? kl_ir_find(type, ", i64 ") : NULL;
    size_t id = size ? strcspn(tag, ",") : 0; /* for a member, the second type is another */
    if (!size || !tag[id] || !tag[id + 1] || strncmp(tag, tag + id + strlen(", "), id + 1) != 0)
        return 0;
    name += strspn(name, "0123456789");
    size_t length = kl_word_length(name), bytes = strtoul(size, NULL, 10);
    if (!length || !strchr("24", name[length - 1]) || !kl_is_one_of(name, length - 1, vectors))
        return 0;
    return bytes < 16 ? (unsigned)bytes : 16;
}

typedef struct access {
    kl_ir_operand pointer;
    const char *size;
    unsigned flags;
} access;

static void add_check(job *j, const access *a, const origin *o) {
    const char *address = as_number(j, a->pointer), *start = as_number(j, o->pointer);
    const char *common = kl_arena_printf(&j->function_arena, "i64 %s, i64 %s, i32 %u, i64 %s",
                                         address, a->size, a->flags, start);
    if (o->kind == LOCAL)
        ADD_CALL(j, "local(%s, i64 %s, i64 %s)", common, size_of(j, o->type),
                 name_of(j, o->pointer.value));
    else if (j->hooks == KL_HOOKS_CHECK || *a->size == '%' || *a->size == '-')
        ADD_CALL(j, "ask(%s)", common);
    else if (o->kind == VARIABLE)
        ADD_CALL(j, "variable(%s, i64 %s)", common, size_of(j, o->type));
    else
        ADD_CALL(j, "guard(%s, i64 %%kl-device, i32 %zu)", common,
                 (2 * j->windows++ + (a->flags & KL_CPU_WRITE)) % KL_CPU_WINDOWS);
}

static void add_access(job *j, access a) {
    bool yields = a.flags & KL_CPU_VOLATILE && j->hooks != KL_HOOKS_GUARD;
    if (!yields && !j->is_checked)
        return;
    origin o = find_origin(j, a.pointer);
    if (o.kind == RUNTIME)
        return;
    if (yields && o.kind != LOCAL)
        ADD_CALL(j, "volatile(%s)", "");
    if (j->hooks == KL_HOOKS_CHECK)
        a.flags |= (j->alignment ? j->alignment : a.pointer.alignment) * KL_CPU_ALIGN;
    bool may_leave = o.kind != LOCAL || o.has_index || *o.type.start == '[' || *a.size == '%';
    bool is_due = j->hooks != KL_HOOKS_VARIABLES ||
                  (!j->is_ours && (o.kind == LOCAL || (o.is_constant && o.has_index)));
    if (j->is_checked && may_leave && is_due)
        add_check(j, &a, &o);
}

/* Reads these after their first word:
 *
 *   load atomic volatile float, float* %p monotonic, align 4
 *   store float %x, float* %p, align 4
 *   atomicrmw add i32* %p, i32 1 monotonic, align 4
 *   cmpxchg weak i32* %p, i32 %old, i32 %new monotonic monotonic, align 4 */
static void read_access(job *j, kl_ir_text operation, const char *at) {
    bool is_load = kl_ir_is(operation, "load"), is_store = kl_ir_is(operation, "store");
    access a = {.flags = is_load ? 0 : KL_CPU_WRITE};
    if (kl_ir_accept(&at, "atomic weak") || (!is_load && !is_store))
        a.flags |= KL_CPU_SWAP | KL_CPU_OVERWRITE;
    if (kl_ir_accept(&at, "volatile"))
        a.flags |= KL_CPU_VOLATILE;
    if (kl_ir_is(operation, "atomicrmw"))
        kl_ir_token(&at);
    kl_ir_operand value = {0};
    if (is_load) {
        value.type = kl_ir_type(&at);
        kl_ir_accept(&at, ",");
    }
    if ((is_store && !kl_ir_read_operand(&at, &value)) || !kl_ir_read_operand(&at, &a.pointer) ||
        (!is_load && !is_store && !kl_ir_read_operand(&at, &value)) || !value.type.length)
        return;
    const char *alignment = kl_ir_find(a.pointer.value.start, ", align ");
    a.pointer.alignment = alignment ? (unsigned)strtoul(alignment, NULL, 10) : 0;
    a.size = size_of(j, value.type);
    size_t size = kl_ir_stored_size(value.type);
    if (!is_store && (!size || size >= 8) && !kl_ir_is(value.type, "double") &&
        !memmem(value.type.start, (size_t)value.type.length, "x float>", strlen("x float>")))
        a.flags |= KL_CPU_NOTE;
    add_access(j, a);
}

static void read_copy(job *j, const char *at, bool has_source) {
    kl_ir_operand to, from, size, is_volatile;
    if (!kl_ir_read_operand(&at, &to) || !kl_ir_read_operand(&at, &from) ||
        !kl_ir_read_operand(&at, &size) || !kl_ir_read_operand(&at, &is_volatile))
        return;
    const char *bytes = kl_arena_printf(&j->function_arena, "%.*s", KL_IR_TEXT(size.value));
    unsigned flags = kl_ir_is(is_volatile.value, "true") ? KL_CPU_VOLATILE : 0;
    if (has_source)
        add_access(j, (access){from, bytes, flags | KL_CPU_NOTE});
    add_access(j, (access){to, bytes, flags | KL_CPU_WRITE});
}

/* The device is told of local arrays, for the functions that get a pointer into one. */
static void read_lifetime(job *j, const char *at, bool begins) {
    kl_ir_operand pointer = {0};
    for (kl_ir_operand next; *at != ')' && kl_ir_read_operand(&at, &next);)
        pointer = next;
    origin o = pointer.value.length ? find_origin(j, pointer) : (origin){0};
    if (o.kind != LOCAL || *o.type.start != '[')
        return;
    const char *address = as_number(j, o.pointer);
    ADD_CALL(j, "scope(i64 %s, i64 %s, i64 %s)", address, begins ? size_of(j, o.type) : "0",
             begins ? name_of(j, o.pointer.value) : "0");
}

static void read_call(job *j, const char *at) {
    /* The callee is the name that has its arguments straight after it. */
    kl_ir_text callee;
    do
        callee = kl_ir_token(&at);
    while (callee.length && (!strchr("@%", *callee.start) || callee.start[callee.length] != '('));
    if (!callee.length)
        return;
    at++;
    if (kl_starts_with_any(callee.start, "@llvm.memcpy. @llvm.memmove. @llvm.memset."))
        read_copy(j, at, !kl_starts_with(callee.start, "@llvm.memset."));
    else if (kl_starts_with(callee.start, "@llvm.lifetime.") && follows_values(j))
        read_lifetime(j, at, kl_starts_with(callee.start, "@llvm.lifetime.start"));
    else if (kl_ir_find(at, " byval("))
        for (kl_ir_operand passed; *at != ')' && kl_ir_read_operand(&at, &passed);) {
            passed.alignment = 0; /* it is that of the copy */
            if (passed.copied_type.length)
                add_access(j, (access){passed, size_of(j, passed.copied_type), KL_CPU_NOTE});
        }
}

/* The device follows 32-bit arithmetic, to find an index that has wrapped around. */
static void read_arithmetic(job *j, kl_ir_text operation, const char *at) {
    while (kl_ir_accept(&at, "nuw nsw"))
        continue;
    kl_ir_operand first;
    if (!kl_ir_read_operand(&at, &first) || !kl_ir_is(first.type, "i32"))
        return;
    kl_ir_text second = kl_ir_token(&at);
    if (!second.length || !strchr("%-0123456789", *second.start))
        return;
    const char *other = kl_arena_printf(&j->function_arena, "%.*s", KL_IR_TEXT(second));
    if (kl_ir_is(operation, "shl")) {
        if (!kl_is_digit(*other))
            return;
        other = kl_arena_printf(&j->function_arena, "%u", 1u << strtoul(other, NULL, 10) % 32);
    }
    ADD_CALL(j, "compute(i32 %d, i32 %.*s, i32 %s)",
             kl_ir_is(operation, "add")   ? KL_CPU_ADDED
             : kl_ir_is(operation, "sub") ? KL_CPU_SUBTRACTED
                                          : KL_CPU_MULTIPLIED,
             KL_IR_TEXT(first.value), other);
}

/* A pointer that is made of an integer may lead anywhere, and a narrowed value may be an index. */
static void read_cast(job *j, kl_ir_text operation, const char *at) {
    kl_ir_operand from;
    while (kl_ir_accept(&at, "nuw nsw"))
        continue;
    if (!kl_ir_read_operand(&at, &from) || !kl_ir_is(from.type, "i64"))
        return;
    if (kl_ir_is(operation, "inttoptr") && j->is_checked && j->hooks != KL_HOOKS_VARIABLES)
        ADD_CALL(j, "note(i64 %.*s)", KL_IR_TEXT(from.value));
    else if (follows_values(j) && kl_starts_with(at, "to i32"))
        ADD_CALL(j, "narrow(i64 %.*s)", KL_IR_TEXT(from.value));
}

static void read_instruction(job *j, const char *at) {
    if (j->is_at_start && j->is_checked && j->hooks == KL_HOOKS_GUARD)
        kl_buf_puts(j->out, "  %kl-device = call i64 @__kl_device()\n");
    j->is_at_start = false;
    const char *place = kl_ir_find(at, ", !dbg !");
    size_t before = strlen(", !dbg !");
    j->place = place ? (kl_ir_text){place - before, (int)(before + strspn(place, "0123456789"))}
                     : (kl_ir_text){"", 0};
    j->alignment = j->hooks == KL_HOOKS_CHECK ? vector_alignment(j, at) : 0;
    bool is_step = kl_starts_with(at, "  %inc") || kl_starts_with(at, "  %dec");
    if (kl_starts_with(at, "  %")) {
        kl_ir_token(&at);
        kl_ir_accept(&at, "=");
    }
    kl_ir_accept(&at, "tail notail");
    kl_ir_text operation = kl_ir_token(&at);
    if (kl_ir_is(operation, "load store atomicrmw cmpxchg"))
        read_access(j, operation, at);
    else if (kl_ir_is(operation, "call invoke"))
        read_call(j, at);
    else if (kl_ir_is(operation, "inttoptr trunc"))
        read_cast(j, operation, at);
    else if (follows_values(j) && !is_step && kl_ir_is(operation, "add sub mul shl"))
        read_arithmetic(j, operation, at);
}

static void begin_function(job *j, const char *line) {
    j->out->failed |= j->function_arena.failed;
    kl_arena_free(&j->function_arena);
    j->values = (kl_map){0};
    j->is_at_start = true;
    const char *name = kl_ir_find(line, " @");
    name = name && *name == '"' ? name + 1 : name;
    j->is_ours = name && kl_starts_with_any(name, "_ZN4__kl _ZNK4__kl");
    j->is_checked = j->hooks != KL_HOOKS_VOLATILE && kl_ir_find(line, " !dbg !");
    /* These start each thread, and hold none of the user's code until they are optimised. */
    if (name && j->hooks == KL_HOOKS_CHECK &&
        kl_starts_with_any(name,
                           "_ZN4__kl7closure _ZN4__kl4held _ZN4__kl12run_in_order _ZN4__kl6become"))
        j->is_checked = false;
    for (line = next_line(line); *line && *line != '}'; line = next_line(line))
        if (kl_starts_with(line, "  %"))
            note_definition(&j->values, &j->function_arena, line);
}

/* An array that the device is told of gets as much room again, so that its end is no other's start.
 */
static void add_line(job *j, const char *line, const char *next) {
    const char *type = follows_values(j) ? kl_ir_find(line, " = alloca [") : NULL;
    if (type) {
        type--;
        kl_ir_type(&type);
    }
    if (type && kl_starts_with(type, ", align")) {
        kl_buf_printf(j->out, "%.*s, i32 2", (int)(type - line), line);
        line = type;
    }
    kl_buf_add(j->out, line, (size_t)(next - line));
}

/* A product is fused with a sum only within a basic block, and each guard ends one. So the sum gets
 * a copy of the product just before it. Appends the start of the line, and returns the rest. */
static const char *repeat_products(job *j, const char *line) {
    const char *at = kl_ir_find(line, " = fadd contract ");
    if (!at && !(at = kl_ir_find(line, " = fsub contract ")))
        return line;
    kl_ir_type(&at);
    kl_buf start = {0};
    for (int operand = 0; operand < 2; operand++) {
        kl_ir_text value = kl_ir_token(&at);
        kl_ir_accept(&at, ",");
        const char *product = kl_map_get(&j->values, value.start, (size_t)value.length);
        if (!product || !kl_starts_with(product, "fmul contract "))
            continue;
        const char *copy = new_name(j, '%');
        kl_buf_printf(j->out, "  %s = %.*s\n", copy, (int)strcspn(product, "\n"), product);
        kl_buf_printf(&start, "%.*s%s", (int)(value.start - line), line, copy);
        line = value.start + value.length;
    }
    kl_buf_add(j->out, start.data, start.size);
    j->out->failed |= start.failed;
    kl_buf_free(&start);
    return line;
}

/* The optimiser must not know the types of accesses, since CUDA code puns them. Appends the start
 * of the line, and returns the rest. */
static const char *remove_types(job *j, const char *line) {
    for (const char *at; *line != '!' && (at = kl_ir_find(line, ", !tbaa"));) {
        kl_buf_add(j->out, line, (size_t)(at - line) - strlen(", !tbaa"));
        line = at + strcspn(at, ",\n");
    }
    return line;
}

void kl_instrument_ir(const char *ir, kl_hooks hooks, kl_buf *out) {
    job j = {hooks, .out = out};
    for (const char *line = ir; *line; line = next_line(line))
        if (*line == '@' || (*line == '!' && hooks == KL_HOOKS_CHECK))
            note_definition(&j.globals, &j.arena, line);
    for (const char *line = ir, *next; *line; line = next) {
        next = next_line(line);
        if (kl_starts_with(line, "define "))
            begin_function(&j, line);
        else if (*line == ' ')
            read_instruction(&j, line);
        if (hooks == KL_HOOKS_GUARD && j.is_checked)
            line = repeat_products(&j, line);
        else if (hooks == KL_HOOKS_CHECK)
            line = remove_types(&j, line);
        add_line(&j, line, next);
    }
    kl_buf_add(out, j.names.data, j.names.size);
    out->failed |= j.names.failed || j.arena.failed || j.function_arena.failed;
    kl_buf_free(&j.names);
    kl_arena_free(&j.arena);
    kl_arena_free(&j.function_arena);
}

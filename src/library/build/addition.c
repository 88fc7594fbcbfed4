#include "library/build/addition.h"

#include "base/text.h"
#include "compile/probe.h"
#include "image/objfile.h"
#include "library/build/object.h"
#include "library/build/runtime/launches.h"
#include "symbol/spelling.h"

#include <inttypes.h>

#define MARK ".kl"

static int type_of(const Elf64_Sym *symbol) {
    return ELF64_ST_TYPE(symbol->st_info);
}

static bool is_local(const Elf64_Sym *symbol) {
    return ELF64_ST_BIND(symbol->st_info) == STB_LOCAL;
}

/* nvcc's start-up code tells the runtime of each kernel's stub and each variable's shadow. */
static bool is_registration(const char *function) {
    return kl_starts_with_any(kl_symbol_outermost(function),
                              "__sti____cudaRegisterAll __nv_cudaEntityRegisterCallback "
                              "__cudaUnregisterBinaryUtil __nv_save_fatbinhandle");
}

/* Marking */

/* A private function that is only called may have any convention, so other code cannot use it. A
 * 64-bit offset may be for a call too, but gcc keeps to the usual convention in an addition. */
static bool takes_address(const kl_objfile *o, const kl_reference *r, bool is_gccs) {
    unsigned type = ELF64_R_TYPE(r->entry.r_info);
    if (is_registration(kl_objfile_name_in(o, r->from_index)))
        return true;
    if (o->elf.header.e_machine == EM_AARCH64)
        return type == R_AARCH64_ABS64 || type == R_AARCH64_ADR_PREL_PG_HI21;
    enum { LEA = 0x8d };
    return type == R_X86_64_64 || (type == R_X86_64_GOTOFF64 && is_gccs) ||
           (type == R_X86_64_PC32 && r->from.header.sh_flags & SHF_EXECINSTR &&
            kl_reader_uint_at(&r->from.data, r->entry.r_offset - 2, 1) == LEA);
}

/* Adds the source's number to a private name. A name with a dot is the compiler's, or marked. */
static void mark(kl_objfile *o, size_t index, size_t source) {
    const char *name = kl_objfile_name(o, index);
    if (!is_local(&o->symbols[index]) || !*name || strchr(name, '.'))
        return;
    char *marked = kl_format("%s" MARK "%zu", name, source);
    o->failed |= !marked;
    kl_objfile_rename(o, index, marked ? marked : "");
    kl_free(marked);
}

kl_error *kl_mark_private_symbols(kl_buf *bytes, size_t source) {
    kl_objfile o;
    kl_error *err = kl_objfile_open(bytes, &o);
    for (size_t i = 0; !err && i < o.symbol_count; i++)
        if (type_of(&o.symbols[i]) == STT_OBJECT || type_of(&o.symbols[i]) == STT_TLS)
            mark(&o, i, source);
    kl_elf_section taken = {0}; /* clang lists the symbols whose address is used */
    bool is_gccs = err || !kl_elf_section_named(&o.elf, ".llvm_addrsig", &taken);
    for (size_t i; !is_gccs && (i = kl_read_leb(&taken.data, false)) && i < o.symbol_count;)
        mark(&o, i, source);
    for (kl_reference r = {0}; !err && kl_objfile_next(&o, &r);)
        if (type_of(&o.symbols[r.symbol]) == STT_FUNC && takes_address(&o, &r, is_gccs))
            mark(&o, r.symbol, source);
    return kl_objfile_close(&o, err);
}

/* What the earlier files define */

typedef struct definition {
    size_t file, index;
    Elf64_Sym symbol;
    const char *placeholder; /* NULL until one is needed */
} definition;

/* nvcc names a private namespace after the path of its input, which is new in each build. Such a
 * name follows its length, which has two digits. */
static const char *key_of(kl_arena *arena, const char *name) {
    kl_buf key = {0};
    for (const char *c = name; *c; c++) {
        bool is_private = kl_is_digit(c[0]) && kl_is_digit(c[1]) &&
                          kl_starts_with_any(c + 2, "_GLOBAL__N _INTERNAL_");
        kl_buf_putc(&key, (char)(is_private ? '?' : *c));
        if (is_private)
            c += 1 + strnlen(c + 2, (size_t)(c[0] - '0') * 10 + (size_t)(c[1] - '0'));
    }
    return kl_arena_take(arena, kl_buf_take(&key));
}

static definition *find(kl_addition *a, const kl_map *map, const char *name) {
    const char *key = key_of(&a->arena, name);
    return kl_map_get(map, key, strlen(key));
}

/* Whether each file needs its own copy of the symbol. atexit tells the C library which file calls
 * it. */
static bool is_per_file(const char *name) {
    return kl_starts_with_any(name, "__kl_ _ZN4__kl __wrap_ __fatbinwrap DW.ref. completed. "
                                    "kernlink_exports __dso_handle " KL_HOST_REFERENCES) ||
           kl_starts_with(kl_symbol_outermost(name), "__module_id_str") ||
           kl_equal(name, "atexit") || kl_equal(name, "at_quick_exit") ||
           kl_ends_with(name, "pthread_atfork");
}

static void remember(kl_addition *a, kl_map *map, const char *key, definition found) {
    void **slot = kl_map_slot(map, &a->arena, key, strlen(key));
    if (slot && !*slot)
        *slot = kl_arena_copy(&a->arena, &found, sizeof found);
}

/* A hidden symbol is local once it is linked. GNU ld lists those after a file with no name, and
 * other linkers leave them hidden. Returns whether the file still has its private symbols. */
static bool read_file(kl_addition *a, const kl_elf *elf, size_t file) {
    kl_elf_symbols symbols = kl_elf_symbol_table(elf, SHT_SYMTAB);
    bool is_past_files = false, has_private = false;
    for (size_t i = 0; i < symbols.count; i++) {
        definition found = {.file = file, .index = i};
        const char *name = kl_elf_symbol_at(&symbols, i, &found.symbol);
        const Elf64_Sym *symbol = &found.symbol;
        is_past_files = type_of(symbol) == STT_FILE ? !*name : is_past_files;
        has_private |= kl_equal(name, KL_TABLE_SYMBOL);
        if (!symbol->st_shndx && ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL)
            remember(a, &a->imported, name, found);
        if (!symbol->st_shndx || symbol->st_shndx == SHN_ABS || is_per_file(name) ||
            type_of(symbol) == STT_GNU_IFUNC || (is_local(symbol) && !symbol->st_size))
            continue;
        const char *key = key_of(&a->arena, name);
        remember(a, &a->all, key, found);
        bool is_hidden = is_past_files || ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT;
        if (type_of(symbol) != STT_TLS && (!is_local(symbol) || is_hidden || strstr(name, MARK)))
            remember(a, &a->linkable, key, found);
    }
    return has_private;
}

kl_error *kl_addition_begin(const kl_recipe *recipe, kl_addition *out) {
    bool has_symbols = true;
    for (size_t i = 0; i < recipe->earlier_count; i++)
        has_symbols &= read_file(out, recipe->earlier[i].elf, i);
    return has_symbols ? NULL
                       : kl_error_new(KL_ERROR_COMPILE,
                                      "the library's variables cannot be found: it is stripped");
}

/* Editing */

static kl_error *refuse(const char *symbol, const char *reason) {
    char *name = kl_strndup(symbol, strcspn(symbol, "."));
    if (name && kl_starts_with(name, "_ZGV")) /* a guard stands for its variable */
        memmove(name + 2, name + 4, strlen(name + 4) + 1);
    kl_buf text = {.failed = !name};
    kl_buf_puts(&text, "new code cannot use the variable ");
    kl_symbol_add_name(&text, name ? name : "", NULL);
    kl_buf_printf(&text, ", because %s", reason);
    kl_free(name);
    return kl_error_from_buf(KL_ERROR_COMPILE, &text);
}

#ifdef __aarch64__
#define JUMP "adrp x16, 1f; ldr x16, [x16, :lo12:1f]; br x16"
#else
#define JUMP "jmp *1f(%%rip)"
#endif

/* A function's placeholder jumps through a pointer to itself, which loading changes like any other.
 * So a call that is too short to reach the library still arrives. */
static const char *placeholder_for(kl_addition *a, definition *d) {
    if (d->placeholder)
        return d->placeholder;
    const char *p = d->placeholder =
        kl_arena_printf(&a->arena, KL_PLACEHOLDER_PREFIX "%zx_%" PRIx64 "_%zx", d->file,
                        d->symbol.st_value, d->index);
    bool is_function = type_of(&d->symbol) == STT_FUNC;
    kl_buf_printf(&a->placeholders,
                  ".pushsection .%s.%s, \"%s\"; .balign 16; .globl %s; .hidden %s; .type %s, %%%s; "
                  "%s: ",
                  is_function ? "text" : "data", p, is_function ? "ax" : "aw", p, p, p,
                  is_function ? "function" : "object", p);
    if (is_function)
        kl_buf_printf(&a->placeholders, JUMP "; .section .data.%s, \"aw\"; .balign 8; 1: .quad %s",
                      p, p);
    else
        kl_buf_puts(&a->placeholders, ".zero 16");
    kl_buf_puts(&a->placeholders, "; .popsection\n");
    return p;
}

typedef struct editor {
    kl_addition *addition;
    kl_objfile object;
    size_t count;      /* of the object's own symbols */
    size_t *stand_ins; /* for each symbol, the one that replaces it, or 0 */
    bool has_initialisers;
} editor;

static const char uninitialised[] =
    "it is new, and the compiler has put its initialiser among those that have already run";

static bool is_of_template(const char *variable) {
    kl_buf text = {0};
    kl_text_add_demangled(&text, variable);
    bool result = !kl_starts_with(variable, "_ZZ") && strchr(kl_buf_text(&text), '<');
    kl_buf_free(&text);
    return result;
}

static kl_error *choose_stand_in(editor *e, size_t index, bool is_bare) {
    kl_addition *a = e->addition;
    Elf64_Sym *symbol = &e->object.symbols[index];
    const char *name = kl_arena_printf(&a->arena, "%s", kl_objfile_name(&e->object, index)),
               *stand_in = NULL;
    bool is_defined = symbol->st_shndx != SHN_UNDEF;
    if (find(a, &a->imported, name) && kl_objfile_give_up(&e->object, index))
        return NULL;
    /* The linker would keep whatever is exported. A new variable may be a shared library's too. */
    bool is_new_variable =
        !is_bare && kl_is_users_variable(&e->object.elf, symbol, name) && !find(a, &a->all, name);
    if (is_defined && !is_local(symbol) && !is_new_variable)
        symbol->st_other = STV_HIDDEN;
    /* A private variable has no guard, so nothing shows whether an empty class's constructor runs.
     */
    if (is_new_variable && is_local(symbol) && symbol->st_size == 1 && e->has_initialisers &&
        is_of_template(name))
        return refuse(name, uninitialised);
    bool may_link = is_local(symbol) ? strstr(name, MARK) != NULL
                                     : !kl_is_one_of(name, strlen(name), KL_WRAPPED_FUNCTIONS);
    name += kl_starts_with(name, "__real_") ? strlen("__real_") : 0;
    definition *d = may_link && !(is_bare && is_defined) ? find(a, &a->linkable, name) : NULL;
    if (d && is_defined && type_of(symbol) == STT_OBJECT && symbol->st_size != d->symbol.st_size)
        return refuse(name, "it has another size in the library");
    if (!is_bare && kl_equal(name, "__cudaRegisterFatBinary"))
        stand_in = "__kl_register_binary";
    else if (!is_bare && kl_starts_with(name, "__cudaRegisterLinkedBinary"))
        stand_in = "__kl_register_linked";
    else if (d)
        stand_in = placeholder_for(a, d);
    if (!stand_in)
        return NULL;
    if (!is_defined) { /* its name would bring in another copy from an archive */
        kl_objfile_rename(&e->object, index, stand_in);
        return NULL;
    }
    e->stand_ins[index] = kl_objfile_add(&e->object, stand_in, 0, 0);
    kl_objfile_rename(&e->object, index, kl_arena_printf(&a->arena, "__kl_unused_%s", name));
    return NULL;
}

static const char *original_name(const char *name) {
    return name + (kl_starts_with(name, "__kl_unused_") ? strlen("__kl_unused_") : 0);
}

/* The start-up code registers the object's own stubs and shadows. Those that the library has are
 * used by nothing else, so the library's registrations stay as they are. */
static kl_error *redirect(editor *e, kl_reference *r) {
    kl_objfile *o = &e->object;
    const char *from = original_name(kl_objfile_name_in(o, r->from_index));
    const char *name = kl_objfile_name(o, r->symbol);
    size_t stand_in = r->symbol < e->count ? e->stand_ins[r->symbol] : 0;
    int type = type_of(&o->symbols[r->symbol]);
    bool is_new =
        !stand_in && o->symbols[r->symbol].st_shndx && (type == STT_FUNC || type == STT_OBJECT);
    if (is_registration(from))
        e->addition->has_kernels |= is_new && *name != '.' && !kl_symbol_is_nvccs(name) &&
                                    !kl_starts_with(name, KL_ANCHOR_PREFIX);
    else if (stand_in)
        kl_objfile_retarget(o, r, stand_in);
    else if (kl_is_start_up(from) && kl_objfile_is_variable(o, r->symbol) &&
             !kl_symbol_is_in_std(name) &&
             (type == STT_TLS ? !find(e->addition, &e->addition->all, name) : is_new))
        return refuse(name, uninitialised);
    return NULL;
}

static void export_registration(editor *e) {
    kl_objfile *o = &e->object;
    for (size_t i = 0; i < e->count; i++) {
        const char *name = original_name(kl_objfile_name(o, i));
        if (type_of(&o->symbols[i]) == STT_FUNC && !strstr(name, ".cold") &&
            kl_starts_with(kl_symbol_outermost(name), "__sti____cudaRegisterAll"))
            kl_objfile_add(o, "__kl_register_code", o->symbols[i].st_shndx, o->symbols[i].st_value);
    }
}

kl_error *kl_addition_edit(kl_addition *addition, const kl_task *task, kl_buf *bytes) {
    editor e = {.addition = addition};
    kl_error *err = kl_objfile_open(bytes, &e.object);
    e.count = e.object.symbol_count;
    e.object.is_edited = true;
    if (!err && !(e.stand_ins = kl_arena_alloc(&addition->arena, e.count, sizeof *e.stand_ins)))
        err = kl_error_no_memory();
    if (!err)
        e.has_initialisers = kl_objfile_drop_initialisers(&e.object);
    for (size_t i = 1; !err && i < e.count; i++)
        err = choose_stand_in(&e, i, task->is_bare);
    for (kl_reference r = {0}; !err && !task->is_bare && kl_objfile_next(&e.object, &r);)
        err = redirect(&e, &r);
    if (!err && addition->has_kernels && !task->is_bare)
        export_registration(&e);
    if (!err && addition->has_kernels && strstr(task->lines, KL_TABLE_DEVICE_STATIC "\n"))
        err = kl_error_new(KL_ERROR_COMPILE,
                           "a __device__ function has a static variable, which nvcc drops from "
                           "kernels that only read or only write it, so new kernels cannot share "
                           "it; one at namespace scope is always kept");
    return kl_objfile_close(&e.object, err);
}

kl_error *kl_addition_check(kl_addition *addition, const kl_tools *tools, const kl_buf *linked) {
    kl_elf elf;
    kl_error *err = kl_elf_open(linked->data, linked->size, &elf);
    kl_elf_symbols symbols = err ? (kl_elf_symbols){0} : kl_elf_symbol_table(&elf, SHT_SYMTAB);
    for (size_t i = 0; !err && i < symbols.count; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(&symbols, i, &symbol);
        if (!kl_is_users_variable(&elf, &symbol, name) || is_per_file(name))
            continue;
        if (find(addition, &addition->all, name))
            err = refuse(name,
                         type_of(&symbol) == STT_TLS
                             ? "it is thread_local"
                             : "it would be a second copy, of an archive's or an optimised one");
        else if (!tools->keep_variables && strstr(name, MARK))
            err = refuse(name, "this compiler may have optimised it away in the library");
    }
    return err;
}

void kl_addition_free(kl_addition *addition) {
    kl_buf_free(&addition->placeholders);
    kl_arena_free(&addition->arena);
}

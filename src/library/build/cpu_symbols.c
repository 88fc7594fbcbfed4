#include "library/build/cpu_symbols.h"

#include "base/text.h"
#include "cpu/compile/headers.h"
#include "cpu/compile/host_pass.h"
#include "cpu/compile/rewrite.h"
#include "cpu/include/device_code_abi.h"
#include "image/objfile.h"
#include "library/build/table.h"
#include "module/module.h"
#include "symbol/spelling.h"

typedef struct kl_host_symbol {
    kl_device_symbol_kind kind;
    const char *symbol;
    size_t occurrence;
    const char *link_name; /* NULL if its object is not linked */
    bool is_paired;        /* with a variable of the module */
} host_symbol;

/* The passes may have different compilers, which mangle some names differently. */
typedef enum likeness { SAME_SYMBOL, SAME_PARAMETERS, SAME_NAME, LIKENESSES } likeness;

/* clang numbers lambdas in the order in which it meets them, so those numbers are left out. */
static char *make_key(const char *symbol, likeness how) {
    kl_buf name = {0}, params = {0}, key = {0};
    kl_symbol_add_name(&name, symbol, &params);
    if (how == SAME_PARAMETERS)
        kl_buf_printf(&name, "(%s)", kl_buf_text(&params));
    for (const char *c = kl_buf_text(&name); *c; c++) {
        kl_buf_putc(&key, *c);
        c += kl_starts_with(c, "$_") ? strspn(c + 1, "_0123456789") : 0;
    }
    kl_buf_free(&name);
    kl_buf_free(&params);
    return kl_buf_take(&key);
}

static bool are_alike(const char *one, const char *other, likeness how) {
    if (how == SAME_SYMBOL)
        return kl_equal(one, other);
    char *a = make_key(one, how), *b = make_key(other, how);
    bool are = a && b && kl_equal(a, b);
    kl_free(a);
    kl_free(b);
    return are;
}

/* Reading the host's objects */

static host_symbol *find_listed(const kl_cpu_symbols *s, const char *symbol, size_t occurrence) {
    for (size_t i = 0; i < s->count; i++)
        if (s->items[i].occurrence == occurrence && kl_equal(s->items[i].symbol, symbol))
            return &s->items[i];
    return NULL;
}

/* A symbol that is not private is one thing, however many objects define it. */
static void list_symbol(kl_cpu_symbols *s, kl_objfile *o, size_t index, kl_device_symbol_kind kind,
                        bool is_linked) {
    Elf64_Sym symbol = o->symbols[index];
    host_symbol item = {kind,
                        .symbol = kl_arena_printf(&s->arena, "%s", kl_objfile_name(o, index))};
    bool is_private = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL;
    while (is_private && find_listed(s, item.symbol, item.occurrence))
        item.occurrence++;
    /* Another file may supply a weak symbol, or any of a library's, so those go by their names. */
    bool goes_by_name =
        !is_private && (!s->is_program || ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL);
    if (is_linked)
        item.link_name = goes_by_name
                             ? item.symbol
                             : kl_arena_printf(&s->arena, "__kl_host_%zu", s->alias_count++);
    if (is_linked && !goes_by_name)
        kl_objfile_add(o, item.link_name, symbol.st_shndx, symbol.st_value);
    host_symbol *known = find_listed(s, item.symbol, item.occurrence);
    if (!known)
        KL_PUSH_VALUE(s->arena, s->items, s->count, item);
    else if (is_linked)
        known->link_name = item.link_name;
}

/* A variable template has no root, so it is known by its name alone. */
static bool is_device_template(const kl_cpu_symbols *s, const kl_objfile *o, size_t index) {
    const char *name = kl_objfile_name(o, index);
    if (ELF64_ST_TYPE(o->symbols[index].st_info) != STT_OBJECT || kl_starts_with(name, "_ZZ"))
        return false;
    for (size_t i = 0; i < s->module->variable_count; i++)
        if (kl_symbol_is_instance(s->module->variables[i].symbol) &&
            are_alike(s->module->variables[i].symbol, name, SAME_NAME))
            return true;
    return false;
}

kl_error *kl_cpu_symbols_read(kl_cpu_symbols *s, kl_buf *object, bool is_linked) {
    enum { UNMARKED = 0, MARKED = 1 };
    kl_objfile o;
    kl_error *err = kl_objfile_open(object, &o);
    size_t count = err ? 0 : o.symbol_count;
    unsigned char *marks = kl_arena_alloc(&s->arena, count + 1, 1); /* MARKED plus the kind */
    for (kl_reference r = {0}; !err && marks && kl_objfile_next(&o, &r);) {
        if (kl_equal(kl_objfile_name(&o, r.symbol), KL_STUB_CALLEE))
            marks[o.first_in[r.from_index]] = MARKED + KL_DEVICE_KERNEL;
        else if (kl_equal(r.from.name, KL_ROOTS_SECTION))
            marks[r.symbol] = MARKED + KL_DEVICE_VARIABLE;
        else if (kl_equal(r.from.name, KL_MANAGED_SECTION))
            marks[r.symbol] = MARKED + KL_DEVICE_MANAGED;
    }
    for (size_t i = 1; marks && i < count; i++) {
        if (marks[i] == UNMARKED && is_device_template(s, &o, i))
            marks[i] = MARKED + KL_DEVICE_VARIABLE;
        if (marks[i] != UNMARKED && o.symbols[i].st_shndx)
            list_symbol(s, &o, i, marks[i] - MARKED, is_linked);
    }
    o.failed |= s->arena.failed;
    return kl_objfile_close(&o, err);
}

/* Finding a stub's kernel */

/* Returns the stub's kernel, or NULL unless just one symbol is like the stub's. */
static const kl_kernel_info *find_alike(const kl_program *module, const host_symbol *stub,
                                        likeness how) {
    const kl_kernel_info *first = NULL, *found = NULL;
    bool is_ambiguous = false;
    for (size_t i = 0, seen = 0; i < module->kernel_count; i++) {
        const kl_kernel_info *kernel = &module->kernels[i];
        if (!are_alike(kernel->symbol, stub->symbol, how))
            continue;
        first = first ? first : kernel;
        is_ambiguous |= !kl_equal(first->symbol, kernel->symbol);
        found = seen++ == stub->occurrence ? kernel : found;
    }
    return is_ambiguous ? NULL : found;
}

static const kl_kernel_info *find_kernel(const kl_program *module, const host_symbol *stub) {
    const kl_kernel_info *found = NULL;
    bool may_be_overloaded =
        kl_starts_with(stub->symbol, "_Z") && !kl_symbol_is_instance(stub->symbol);
    likeness end = may_be_overloaded ? SAME_NAME : LIKENESSES;
    for (likeness how = strstr(stub->symbol, "$_") ? SAME_PARAMETERS : SAME_SYMBOL;
         !found && how < end; how++)
        found = find_alike(module, stub, how);
    return found;
}

static kl_error *refuse_missing(const char *kind, const char *symbol) {
    kl_buf text = {0};
    kl_buf_printf(&text, "cannot build for the cpu device: the host code's %s ", kind);
    kl_symbol_add_name(&text, symbol, NULL);
    kl_buf_puts(
        &text,
        strstr(symbol, "$_")
            ? " takes a lambda that clang++ does not tell from another\n"
              "  fix: set CXX to g++, or pass a struct with an operator()"
            : " is not in the device code\n  fix: do not let __CUDA_ARCH__ decide "
              "which kernels and variables are defined or launched, or what types they have");
    return kl_error_from_buf(KL_ERROR_COMPILE, &text);
}

/* Writing the table */

typedef struct table_text {
    kl_buf declarations, rows;
    size_t count;
} table_text;

/* The reference is weak, because an addition drops what the library has already. */
static void add_row(table_text *out, kl_device_symbol row, const char *link_name) {
    kl_buf_printf(&out->rows, "  {%d, ", row.kind);
    if (link_name) {
        kl_buf_printf(&out->declarations, "extern __attribute__((weak)) char host_%zu[] __asm__(",
                      out->count);
        kl_add_c_string(&out->declarations, link_name);
        kl_buf_puts(&out->declarations, ");\n");
        kl_buf_printf(&out->rows, "host_%zu, ", out->count);
    } else {
        kl_buf_puts(&out->rows, "0, ");
    }
    kl_add_c_string(&out->rows, row.symbol);
    kl_buf_printf(&out->rows, ", %lu, %lu, ", row.occurrence, row.size);
    kl_add_c_string(&out->rows, row.title);
    kl_buf_puts(&out->rows, "},\n");
    out->count++;
}

static kl_error *add_kernel(kl_cpu_symbols *s, const host_symbol *stub, kl_buf *lines,
                            table_text *out) {
    const kl_kernel_info *kernel = find_kernel(s->module, stub);
    if (!kernel)
        return refuse_missing("kernel", stub->symbol);
    kl_buf title = {0};
    kl_symbol_add_name(&title, stub->symbol, NULL);
    kl_buf_putc(&title, '(');
    kl_signature_add_text(&title, &kernel->signature);
    kl_buf_putc(&title, ')');
    add_row(out,
            (kl_device_symbol){KL_DEVICE_KERNEL, NULL, kernel->symbol, stub->occurrence,
                               kernel->signature.count, kl_buf_text(&title)},
            stub->link_name);
    kl_buf_free(&title);
    kl_table_add_cpu_kernel(lines, &(kl_kernel_info){stub->symbol, kernel->signature});
    return NULL;
}

/* Returns the host's copy, or NULL. One that the module has by its own symbol is left for that. */
static host_symbol *find_copy(kl_cpu_symbols *s, const char *symbol, size_t occurrence) {
    host_symbol *found = find_listed(s, symbol, occurrence);
    for (host_symbol *item = s->items; !found && item < s->items + s->count; item++) {
        bool is_taken = item->kind == KL_DEVICE_KERNEL || item->occurrence != occurrence;
        for (size_t i = 0; !is_taken && i < s->module->variable_count; i++)
            is_taken = kl_equal(s->module->variables[i].symbol, item->symbol);
        found = !is_taken && are_alike(item->symbol, symbol, SAME_NAME) ? item : NULL;
    }
    return found;
}

static void add_variable(kl_cpu_symbols *s, const kl_variable_info *variable, table_text *out) {
    size_t occurrence = kl_program_count_equal_before(s->module, variable);
    host_symbol *host = find_copy(s, variable->symbol, occurrence);
    if (host)
        host->is_paired = true;
    add_row(out,
            (kl_device_symbol){host ? host->kind : KL_DEVICE_VARIABLE, NULL, variable->symbol,
                               occurrence, variable->size, ""},
            host ? host->link_name : NULL);
}

/* The priority puts the registration before the initialisers of the user's variables. */
static const char registration[] =
    "__attribute__((constructor(101))) static void register_code(void) {\n"
    "  kl_runtime_calls.add(&" KL_DEVICE_CODE_SYMBOL ", 0);\n"
    "}\n";

kl_error *kl_cpu_symbols_write(kl_cpu_symbols *s, const kl_recipe *recipe, const char *module_path,
                               kl_buf *lines, kl_buf *source) {
    table_text text = {0};
    kl_error *err = NULL;
    for (const host_symbol *item = s->items; !err && item < s->items + s->count; item++)
        if (item->kind == KL_DEVICE_KERNEL && item->link_name)
            err = add_kernel(s, item, lines, &text);
    for (size_t i = 0; i < s->module->variable_count; i++)
        add_variable(s, &s->module->variables[i], &text);
    for (const host_symbol *item = s->items; !err && item < s->items + s->count; item++)
        if (item->kind != KL_DEVICE_KERNEL && !item->is_paired)
            err = refuse_missing("variable", item->symbol);
    bool is_per_thread =
        kl_strings_has(&recipe->request.options, "--default-stream=per-thread") ||
        kl_strings_has(&recipe->request.defines, "CUDA_API_PER_THREAD_DEFAULT_STREAM");
    bool is_addition = recipe->earlier_count != 0;
    kl_buf_printf(source,
                  "%s%s__asm__(\".pushsection .rodata; .balign 16; __kl_module_start: "
                  ".incbin \\\"%s\\\"; __kl_module_end: .popsection\");\n"
                  "#pragma GCC visibility push(hidden)\n"
                  "extern const char __kl_module_start[], __kl_module_end[];\n"
                  "static const kl_device_symbol symbols[] = {\n%s  {0}\n};\n"
                  "kl_device_code " KL_DEVICE_CODE_SYMBOL " = {\n"
                  "  %s, __kl_module_start, __kl_module_end, symbols, %zu, %d, %d, %d, %d\n};\n"
                  "#pragma GCC visibility pop\n%s",
                  kl_embedded_text(kl_host_headers, "device_code_abi.h"),
                  kl_buf_text(&text.declarations), module_path, kl_buf_text(&text.rows),
                  is_addition ? "0" : "&kl_runtime_calls", text.count, recipe->is_program,
                  is_per_thread, recipe->request.check == KL_CHECK_NOTHING,
                  recipe->request.check == KL_CHECK_ALL, is_addition ? "" : registration);
    kl_buf_free(&text.declarations);
    kl_buf_free(&text.rows);
    return err;
}

void kl_cpu_symbols_free(kl_cpu_symbols *symbols) {
    kl_free(symbols->items);
    kl_arena_free(&symbols->arena);
}

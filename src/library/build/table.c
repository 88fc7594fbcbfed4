/* The table is lines, as compile/lines.h writes them:
 *
 *     kernlink library 2
 *     function ID SYMBOL ASKED COUNT      or  kernel, and then the result and COUNT parameters
 *     param ...
 *     template NAME                       or  later, or  device
 *     state                               or  resident, or  local_static
 *     cpu_kernel SYMBOL COUNT             and then COUNT parameters
 *     end
 *
 * A library for the cpu device has format 3, and only that has cpu_kernel lines.
 * Format 1 has the lines  variable SYMBOL SIZE HAS_DESTRUCTOR  and  pruned  in place of those. */
#include "library/build/table.h"

#include "base/text.h"
#include "compile/lines.h"

#define OPENING "kernlink library"

static void add_params(kl_buf *out, const kl_signature *signature) {
    for (size_t i = 0; i < signature->count; i++)
        kl_lines_add_param(out, "param", &signature->params[i]);
}

void kl_table_add_entry(kl_buf *out, const kl_table_entry *entry) {
    kl_buf_puts(out, entry->is_kernel ? "kernel" : "function");
    kl_lines_add_word(out, entry->id);
    kl_lines_add_word(out, entry->symbol);
    kl_lines_add_word(out, entry->asked);
    kl_buf_printf(out, " %zu\n", entry->signature.count);
    kl_lines_add_param(out, "param", &entry->result);
    add_params(out, &entry->signature);
}

void kl_table_add_cpu_kernel(kl_buf *out, const kl_kernel_info *kernel) {
    kl_buf_puts(out, "cpu_kernel");
    kl_lines_add_word(out, kernel->symbol);
    kl_buf_printf(out, " %zu\n", kernel->signature.count);
    add_params(out, &kernel->signature);
}

static const char *const list_words[] = {
    [KL_TEMPLATES] = "template", [KL_LATER_FUNCTIONS] = "later", [KL_DEVICE_FUNCTIONS] = "device"};

void kl_table_add_name(kl_buf *out, kl_table_names list, const char *name) {
    kl_buf_puts(out, list_words[list]);
    kl_lines_add_word(out, name);
    kl_buf_putc(out, '\n');
}

static void read_name(kl_lines *in, kl_table *table) {
    size_t list = 0;
    while (list < KL_NAME_LISTS && !kl_lines_take(in, list_words[list]))
        list++;
    if (list < KL_NAME_LISTS)
        kl_strings_add(&table->names[list], kl_lines_word(in));
    else
        in->failed = true;
}

static kl_signature read_params(kl_lines *in, size_t count) {
    enum { MOST_PARAMS = 1 << 15 };
    in->failed |= count > MOST_PARAMS;
    kl_param *params = in->failed ? NULL : kl_arena_alloc(in->arena, count, sizeof *params);
    for (size_t i = 0; params && i < count; i++)
        params[i] = kl_lines_param(in, "param");
    return (kl_signature){params, params ? count : 0};
}

static bool read_entry(kl_lines *in, bool is_kernel, kl_table *table) {
    kl_table_entry *entry = KL_PUSH(table->entries, table->entry_count);
    if (!entry)
        return false;
    entry->is_kernel = is_kernel;
    entry->id = kl_lines_word(in);
    entry->symbol = kl_lines_word(in);
    entry->asked = kl_lines_word(in);
    size_t count = kl_lines_number(in);
    entry->result = kl_lines_param(in, "param");
    entry->signature = read_params(in, count);
    return true;
}

static bool read_cpu_kernel(kl_lines *in, kl_table *table) {
    kl_kernel_info *kernel = KL_PUSH(table->cpu_kernels, table->cpu_kernel_count);
    if (!kernel)
        return false;
    kernel->symbol = kl_lines_word(in);
    kernel->signature = read_params(in, kl_lines_number(in));
    return true;
}

static bool read_state(kl_lines *in, kl_table *table) {
    if (table->format == 1 && kl_lines_take(in, "variable")) {
        kl_lines_word(in);
        kl_lines_number(in);
        kl_lines_number(in);
    } else if (kl_lines_take(in, KL_TABLE_RESIDENT)) {
        table->is_resident = true;
    } else if (kl_lines_take(in, KL_TABLE_STATE) || kl_lines_take(in, KL_TABLE_DEVICE_STATIC)) {
        table->has_state = true;
    } else {
        return table->format == 1 && kl_lines_take(in, "pruned");
    }
    return true;
}

static kl_error *read_text(kl_arena *arena, const char *text, size_t size, kl_table *out) {
    char *copy = kl_strndup(text, size);
    if (!copy)
        return kl_error_no_memory();
    bool opens = kl_starts_with(copy, OPENING), has_memory = true;
    kl_lines in = {arena, copy + (opens ? strlen(OPENING) : 0), !opens};
    size_t format = out->format = kl_lines_number(&in);
    out->has_state = out->is_resident = format == 1;
    while (format && format <= KL_TABLE_FOR_CPU && has_memory && !in.failed &&
           !kl_lines_take(&in, "end\n")) {
        if (kl_lines_take(&in, "function"))
            has_memory = read_entry(&in, false, out);
        else if (kl_lines_take(&in, "kernel"))
            has_memory = read_entry(&in, true, out);
        else if (format == KL_TABLE_FOR_CPU && kl_lines_take(&in, "cpu_kernel"))
            has_memory = read_cpu_kernel(&in, out);
        else if (!read_state(&in, out))
            read_name(&in, out);
    }
    kl_free(copy);
    for (size_t i = 0; i < KL_NAME_LISTS; i++) {
        kl_strings_sort_unique(&out->names[i]);
        has_memory &= !out->names[i].failed;
    }
    if (!has_memory || arena->failed)
        return kl_error_no_memory();
    if (format > KL_TABLE_FOR_CPU)
        return kl_error_new(KL_ERROR_FORMAT,
                            "a later kernlink built it, in format %zu\n  fix: upgrade kernlink",
                            format);
    return in.failed || !format
               ? kl_error_new(KL_ERROR_FORMAT,
                              "its table of functions is damaged\n  fix: build it again")
               : NULL;
}

kl_error *kl_table_read(kl_arena *arena, const kl_elf *elf, bool *has_table, kl_table *out) {
    kl_elf_section section;
    *has_table = kl_elf_section_named(elf, KL_TABLE_SECTION, &section);
    if (!*has_table)
        return NULL;
    return read_text(arena, section.data.data ? section.data.data : "", section.data.size, out);
}

void kl_table_free(kl_table *table) {
    kl_free(table->entries);
    kl_free(table->cpu_kernels);
    for (size_t i = 0; i < KL_NAME_LISTS; i++)
        kl_strings_free(&table->names[i]);
    *table = (kl_table){0};
}

void kl_add_c_string(kl_buf *out, const char *text) {
    kl_buf_putc(out, '"');
    for (const char *c = text; *c; c++)
        kl_buf_printf(out, *c == '\n' ? "\\n\"\n\"" : strchr("\"\\?", *c) ? "\\%c" : "%c", *c);
    kl_buf_putc(out, '"');
}

/* The exports end with the text, which keeps a linker from dropping its section. */
static void write_source(const char *text, const kl_table *table, bool has_kernels,
                         const char *kept, kl_buf *out) {
    kl_buf_puts(out, "static const char " KL_TABLE_SYMBOL
                     "[] __attribute__((section(\"" KL_TABLE_SECTION "\"))) =\n");
    kl_add_c_string(out, text);
    kl_buf_printf(out,
                  ";\nextern void __kl_guard(void);\n"
                  "extern __attribute__((weak)) void cudaGetFuncBySymbol(void);\n"
                  "extern char __kl_launches[], %s[];\n",
                  kept ? kept : "__kl_nothing");
    for (size_t i = 0; i < table->entry_count; i++)
        kl_buf_printf(out, "extern void *const __kl_entry_%s[];\n", table->entries[i].id);
    kl_buf_printf(out,
                  "__attribute__((visibility(\"default\"))) const void *const " KL_EXPORTS_SYMBOL
                  "[] = {\n  __kl_guard,\n  %s,\n",
                  table->format == KL_TABLE_FOR_CPU ? "&" KL_DEVICE_CODE_SYMBOL
                                                    : "cudaGetFuncBySymbol");
    kl_buf_puts(out, has_kernels ? "  __kl_launches,\n" : "  0,\n");
    for (size_t i = 0; i < table->entry_count; i++)
        kl_buf_printf(out, "  __kl_entry_%s,\n", table->entries[i].id);
    kl_buf_printf(out, "  " KL_TABLE_SYMBOL ",\n  %s\n};\n", kept ? kept : "0");
}

kl_error *kl_table_write_source(const char *lines, int format, bool has_kernels, const char *kept,
                                kl_buf *out) {
    kl_arena arena = {0};
    kl_table table = {0};
    const char *text = kl_arena_printf(&arena, OPENING " %d\n%send\n", format, lines);
    kl_error *err = read_text(&arena, text, strlen(text), &table);
    if (!err)
        write_source(text, &table, has_kernels, kept, out);
    kl_table_free(&table);
    kl_arena_free(&arena);
    return err;
}

#include "library/build/glue.h"

#include "base/text.h"
#include "library/build/table.h"

#define PYTHON_FUNCTIONS "PyGILState_Ensure PyGILState_Release PyCapsule_Import"

static const char connect[] =
    "extern int PyGILState_Ensure(void);\n"
    "extern void PyGILState_Release(int);\n"
    "extern void *PyCapsule_Import(const char *, int);\n"
    "__attribute__((visibility(\"hidden\"))) const kl_torch_table *__kl_torch_connect(void) {\n"
    "  int state = PyGILState_Ensure();\n"
    "  kl_torch_connector *connector = PyCapsule_Import(KL_TORCH_CAPSULE, 0);\n"
    "  const kl_torch_table *table = connector ? connector(&__kl_torch_extension) : 0;\n"
    "  PyGILState_Release(state);\n"
    "  return table;\n"
    "}\n";

static bool is_capital(char c) {
    return c >= 'A' && c <= 'Z';
}

static bool is_pythons(const char *symbol) {
    symbol += *symbol == '_';
    return kl_starts_with(symbol, "Py") && (symbol[2] == '_' || is_capital(symbol[2])) &&
           symbol[kl_word_length(symbol)] != '(' && symbol[kl_word_length(symbol)] != ':';
}

static bool is_beyond_glue(const char *symbol) {
    return is_pythons(symbol) && !kl_is_one_of(symbol, strlen(symbol), PYTHON_FUNCTIONS);
}

/* The static CUDA runtime imports none of these. */
static bool starts_workers(const char *symbol) {
    return kl_starts_with_any(symbol, "thrd_create _ZNSt6thread15_M_start_thread GOMP_ __kmpc_");
}

/* The thread that it waits for may need the GIL. */
static bool waits_for_threads(const char *symbol) {
    return starts_workers(symbol) ||
           kl_starts_with_any(
               symbol,
               "pthread_create pthread_mutex_ pthread_rwlock_ pthread_cond_ pthread_spin_ sem_ "
               "cudaLaunchHostFunc cudaStreamAddCallback "
               "cudaGraphAddHostNode cuLaunchHostFunc cuStreamAddCallback");
}

/* A module's own PyInit_NAME needs only these, and runs with the GIL anyway. */
static bool needs_gil(const char *symbol) {
    return is_beyond_glue(symbol) &&
           !kl_starts_with_any(symbol, "PyModule_Create PyModuleDef_Init");
}

/* Such a name is a prefix and then a capital, as in cublasSgemm_v2. */
static bool is_torchs(const char *symbol) {
    size_t prefix = strspn(symbol, "abcdefghijklmnopqrstuvwxyz");
    return kl_is_one_of(symbol, prefix, KL_TORCHS_LIBRARIES) && is_capital(symbol[prefix]) &&
           symbol[kl_word_length(symbol)] != '(';
}

static bool imports(kl_reader file, uint32_t table, bool (*matches)(const char *symbol)) {
    kl_elf elf;
    kl_error *err = kl_elf_open(file.data, file.size, &elf);
    kl_elf_symbols symbols = err ? (kl_elf_symbols){0} : kl_elf_symbol_table(&elf, table);
    kl_error_free(err);
    for (size_t i = 0; i < symbols.count; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(&symbols, i, &symbol);
        if (symbol.st_shndx == SHN_UNDEF && matches(name))
            return true;
    }
    return false;
}

bool kl_glue_uses_python(kl_reader extension) {
    return imports(extension, SHT_DYNSYM, is_beyond_glue);
}

bool kl_glue_may_deadlock(kl_reader extension) {
    static const char binds[] = "@add_function";
    return imports(extension, SHT_DYNSYM, needs_gil) &&
           imports(extension, SHT_DYNSYM, starts_workers) &&
           memmem(extension.data, extension.size, binds, sizeof binds);
}

void kl_glue_write_source(const kl_recipe *recipe, const kl_task *tasks, size_t count,
                          const kl_libraries *libraries, kl_buf *out) {
    bool uses_python = false, has_threads = libraries->has_users;
    for (const kl_task *task = tasks; task < tasks + count; task++) {
        uses_python |= !task->is_bare && imports(task->objects[0], SHT_SYMTAB, needs_gil);
        has_threads |= !task->is_bare && imports(task->objects[0], SHT_SYMTAB, waits_for_threads);
    }
    kl_buf_printf(out,
                  "#include <kernlink/torch/table.h>\n"
                  "extern char __kl_launches[];\n"
                  "__attribute__((visibility(\"hidden\"))) const kl_torch_extension "
                  "__kl_torch_extension = {\n"
                  "  KL_TORCH_FORMAT, %s | %s, %s, %s\n};\n%s",
                  uses_python ? "KL_TORCH_USES_PYTHON" : "0",
                  has_threads ? "KL_TORCH_HAS_THREADS" : "0",
                  libraries->has_kernels ? "(void *)__kl_launches" : "0",
                  recipe->is_cpu ? "&" KL_DEVICE_CODE_SYMBOL : "0", connect);
}

/* GNU ld:  undefined reference to `f'     gold:  ... to 'f'     LLD:  undefined symbol: f */
static const char *find_undefined(const char *line) {
    static const char *const openings[] = {"undefined reference to ", "undefined references to ",
                                           "undefined symbol: "};
    for (size_t i = 0; i < KL_COUNT(openings); i++) {
        const char *found = strstr(line, openings[i]);
        if (found)
            return found + strlen(openings[i]) + strspn(found + strlen(openings[i]), "`'");
    }
    return NULL;
}

/* GNU ld names the function in a line before the warning, and LLD in lines after it. */
kl_unresolved kl_glue_read_log(kl_buf *log, bool may_use_torchs) {
    kl_unresolved found = {0};
    kl_strings lines = {0};
    kl_strings_split(&lines, kl_buf_text(log), '\n');
    kl_buf_truncate(log, 0);
    const char *heading = NULL;
    bool is_dropped = false;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *symbol = find_undefined(line);
        if (strstr(line, ": in function `")) {
            heading = line;
            continue;
        }
        bool is_of_torch = symbol && may_use_torchs && is_torchs(symbol);
        if (!kl_starts_with(line, ">>>"))
            is_dropped = !*line || is_of_torch || (symbol && is_pythons(symbol));
        found.has_torchs |= is_of_torch;
        if (is_dropped)
            continue;
        found.has_others |= symbol != NULL;
        if (heading)
            kl_buf_printf(log, "%s\n", heading);
        heading = NULL;
        kl_text_add_replaced(log, line, symbol ? "warning: " : "", "error: ");
        kl_buf_putc(log, '\n');
    }
    log->failed |= lines.failed;
    kl_strings_free(&lines);
    return found;
}

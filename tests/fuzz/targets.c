/* libFuzzer's targets, one for each parser. KL_FUZZ_TARGET chooses. Each goes on to what is done
 * with the result, since a parser's mistake often shows only there. */
#include "argument/slot.h"
#include "base/dl.h"
#include "base/hash.h"
#include "base/text.h"
#include "check/rewrite.h"
#include "compile/built.h"
#include "compile/deps.h"
#include "compile/diagnose.h"
#include "compile/live_text.h"
#include "compile/note.h"
#include "compile/options.h"
#include "compile/stored.h"
#include "cpu/compile/instrument.h"
#include "cpu/compile/log.h"
#include "cpu/compile/rewrite.h"
#include "cpu/compile/saturate.h"
#include "cpu/include/cpu_abi.h"
#include "cpu/run/format.h"
#include "cxx/definitions.h"
#include "cxx/indexing.h"
#include "cxx/scan.h"
#include "cxx/statics.h"
#include "cxx/template.h"
#include "cxx/type_choice.h"
#include "doctor/traceback.h"
#include "extension/build.h"
#include "extension/diagnostics.h"
#include "image/binary.h"
#include "image/debug_types.h"
#include "image/dynamic.h"
#include "image/shared_memory.h"
#include "image/unpack.h"
#include "image/zip.h"
#include "library/build/glue.h"
#include "library/build/table.h"
#include "loader/system.h"
#include "module/saved.h"
#include "package/package.h"
#include "package/version.h"
#include "resolve/query.h"
#include "symbol/canonical.h"
#include "symbol/demangle.h"
#include "symbol/name.h"
#include "symbol/spelling.h"
#include "symbol/stem.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Whether the call succeeded. */
static bool ok(kl_error *err) {
    kl_error_free(err);
    return !err;
}

/* Reads every byte, so that the sanitizer sees a text that runs out of bounds. */
static void touch(const char *text) {
    volatile size_t length = text ? strlen(text) : 0;
    (void)length;
}

static void with_file(const char *data, size_t size, void (*use)(const char *path)) {
    int fd = -1;
    char path[32];
    if (!ok(kl_memory_file_new(data, size, &fd)))
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    use(path);
    close(fd);
}

static void plan_slots(const kl_signature *signature) {
    kl_buf text = {0};
    kl_signature_add_text(&text, signature);
    kl_buf_free(&text);
    for (size_t i = 0; i < signature->count; i++)
        kl_slot_plan(&signature->params[i], &(kl_slot){0});
}

static void read_dynamic(const kl_elf *elf) {
    enum { ENOUGH = 200 };
    kl_dynamic dynamic = {0};
    if (ok(kl_dynamic_open(elf, &dynamic))) {
        touch(dynamic.soname), touch(dynamic.rpath), touch(dynamic.runpath);
        touch(dynamic.interpreter);
        for (size_t i = 0; i < dynamic.needed_count; i++)
            touch(dynamic.needed[i].name);
        for (size_t i = 0; i < dynamic.symbols.count && i < ENOUGH; i++) {
            const char *name = kl_elf_symbol_at(&dynamic.symbols, i, &(Elf64_Sym){0});
            const kl_elf_version *version = kl_dynamic_symbol_version(&dynamic, i);
            kl_lookup lookup = kl_lookup_of(name, version ? version->name : NULL);
            kl_dynamic_find(&dynamic, &lookup);
            kl_dynamic_find_any(&dynamic, name);
        }
        kl_dynamic_defines_version(&dynamic, "V1");
        for (size_t at = 0; kl_dynamic_next_relocation(&dynamic, &at, &(Elf64_Rela){0});) {
        }
    }
    kl_dynamic_close(&dynamic);
}

static void fuzz_elf(const char *data, size_t size) {
    kl_elf elf;
    kl_binary binary = {0};
    ok(kl_binary_read(data, size, NULL, &binary));
    kl_binary_free(&binary);
    if (!ok(kl_elf_open(data, size, &elf)))
        return;
    kl_elf_loaded_size(&elf);
    kl_elf_symbols symbols = kl_elf_symbol_table(&elf, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++)
        touch(kl_elf_symbol_at(&symbols, i, &(Elf64_Sym){0}));
    read_dynamic(&elf);
    kl_arena arena = {0};
    kl_table table = {0};
    if (ok(kl_table_read(&arena, &elf, &(bool){false}, &table)))
        for (size_t i = 0; i < table.entry_count; i++)
            plan_slots(&table.entries[i].signature);
    kl_table_free(&table);
    kl_arena_free(&arena);
}

static void read_code(const char *data, size_t size, bool is_ptx) {
    kl_arena arena = {0};
    kl_code code;
    kl_note note;
    kl_program program = {0};
    if (ok((is_ptx ? kl_ptx_read : kl_cubin_read)(&arena, data, size, &code)) &&
        ok(kl_note_read(&arena, kl_reader_over(data, size), &code, &note)) &&
        kl_program_list(&arena, &code, &program)) {
        kl_note_apply(&note, &program);
        for (size_t i = 0; i < program.kernel_count; i++)
            plan_slots(&program.kernels[i].signature);
    }
    kl_arena_free(&arena);
}

static void fuzz_cubin(const char *data, size_t size) {
    read_code(data, size, false);
}

static void fuzz_ptx(const char *data, size_t size) {
    read_code(data, size, true);
}

/* The slashes go, so that a .file cannot name a file elsewhere. */
static void fuzz_checks(const char *data, size_t size) {
    kl_buf text = {0}, code = {0}, log = {0};
    kl_arena arena = {0};
    kl_code plain;
    kl_buf_add(&text, data, size);
    const char *ptx = kl_arena_replace(&arena, kl_buf_text(&text), "/", "_");
    bool is_whole = ok(kl_ptx_read(&arena, ptx, strlen(ptx), &plain));
    const kl_check_source source = {"a.cu", ptx, .plain = is_whole ? &plain : NULL,
                                    .is_alone = true, .shared_align = kl_ptx_shared_align(ptx)};
    ok(kl_check_rewrite(ptx, &source, &code, &log, &(unsigned){0}));
    kl_arena_free(&arena);
    kl_buf_free(&text);
    kl_buf_free(&code);
    kl_buf_free(&log);
}

static void inspect(const char *path) {
    kl_report *report = NULL;
    if (!ok(kl_inspect(path, NULL, &report)))
        return;
    const char *texts[] = {kl_report_json(report), kl_report_text(report)};
    for (size_t i = 0; i < KL_COUNT(texts); i++)
        for (const char *c = texts[i]; *c; c++)
            if ((unsigned char)*c < ' ' && *c != '\n' && *c != '\t')
                abort();
    kl_report_free(report);
}

static void fuzz_fatbin(const char *data, size_t size) {
    kl_binary binary = {0};
    kl_buf storage = {0};
    bool is_read = ok(kl_binary_read(data, size, NULL, &binary));
    for (size_t i = 0; is_read && i < binary.group_count; i++) {
        kl_reader bytes;
        const kl_fatbin_entry *image = kl_binary_choose(&binary, &binary.groups[i], 90, 0);
        if (image && ok(kl_fatbin_unpack(image, &storage, &bytes)))
            read_code(bytes.data, bytes.size, image->kind == KL_FATBIN_PTX);
    }
    kl_buf_free(&storage);
    kl_binary_free(&binary);
    if (is_read)
        with_file(data, size, inspect);
}

static void fuzz_zip(const char *data, size_t size) {
    kl_zip zip;
    kl_zip_member member;
    kl_error *err = kl_zip_open(data, size, &zip);
    int sink = open("/dev/null", O_WRONLY);
    while (!err && kl_zip_next(&zip, &member, &err))
        ok(kl_zip_extract(&member, sink, "a member"));
    close(sink);
    kl_error_free(err);
}

/* Each line is a symbol, a name or a signature, and is compared with the first. */
static void fuzz_names(const char *data, size_t size) {
    kl_arena arena = {0};
    kl_strings lines = {0}, arguments = {0};
    kl_buf text = {0}, params = {0};
    kl_name first, name;
    kl_strings_split(&lines, kl_arena_copy(&arena, data, size), '\n');
    kl_name_of_symbol(&arena, lines.items[0], &first);
    for (size_t i = 0; i < lines.count && i < 2; i++) {
        const char *line = lines.items[i];
        kl_signature signature;
        kl_query query = {.spelling = lines.items[0], .given_types = i ? line : NULL};
        ok(kl_query_read(&query));
        kl_query_free(&query);
        kl_stem_of(line, &(kl_stem){0});
        kl_symbol_add_name(&text, line, &params);
        kl_symbol_is_instance(line);
        kl_symbol_same(line, lines.items[0]);
        kl_split_function(line, &text, &params);
        kl_text_add_demangled(&text, line);
        kl_text_add_unaliased(&text, line);
        kl_canonical_compare(lines.items[0], line);
        kl_canonical_compare_start(lines.items[0], line);
        kl_name_add_arguments(line, &arguments);
        touch(kl_name_identifier(line, &(size_t){0}));
        if (kl_name_parse(&arena, line, &name)) {
            kl_name_compare(&first, &name);
            kl_name_join(&arena, &name, name.part_count);
        }
        if (kl_signature_parse(&arena, line, &signature))
            plan_slots(&signature);
    }
    kl_strings_free(&lines);
    kl_strings_free(&arguments);
    kl_buf_free(&text);
    kl_buf_free(&params);
    kl_arena_free(&arena);
}

/* The reader of long symbols takes short ones too, which the fuzzer explores faster. */
static void fuzz_symbol(const char *data, size_t size) {
    char *symbol = kl_strndup(data, size);
    kl_free(kl_demangle_long(symbol));
    kl_free(kl_demangle_pattern(symbol));
    kl_free(symbol);
}

static void fuzz_options(const char *data, size_t size) {
    char *text = kl_strndup(data, size);
    kl_strings given = {0}, split = {0}, normal = {0};
    kl_strings_split(&given, text ? text : "", '\n');
    if (ok(kl_options_split(kl_strings_argv(&given), &split)))
        ok(kl_options_normalize(&split, &normal));
    kl_strings_free(&given);
    kl_strings_free(&split);
    kl_strings_free(&normal);
    kl_free(text);
}

static void fuzz_log(const char *data, size_t size) {
    char *log = kl_strndup(data, size);
    for (kl_tool tool = KL_TOOL_NVRTC; log && tool <= KL_TOOL_LINKER; tool++)
        kl_diagnose(tool, &(kl_request){.path = "/a.cu", .arch = "sm_90"}, log);
    kl_tokens tokens;
    kl_tokens_read(log ? log : "", log ? strlen(log) : 0, "/own", &tokens);
    kl_request request = {.path = "/a.cu", .source = ""};
    if (log)
        ok(kl_host_explain(&request, size % 2 ? &tokens : NULL, log));
    kl_tokens_free(&tokens);
    kl_free(log);
}

/* Reads the text as a log of an extension's build, as its flags, and as its architectures. */
static void fuzz_extension(const char *data, size_t size) {
    kl_buf text = {0};
    kl_buf_add(&text, data, size);
    const char *start = kl_buf_text(&text), *log = start;
    for (kl_diagnostic d; kl_diagnostic_next(&log, &d);) {
        const kl_excerpt parts[] = {d.file, d.message, d.scope, d.name};
        for (size_t i = 0; i < KL_COUNT(parts); i++)
            if (parts[i].length < 0 || parts[i].text < start ||
                parts[i].text + parts[i].length > log)
                abort();
    }
    kl_strings words = {0};
    ok(kl_extension_split_flags((const char *[]){start, NULL}, &words));
    ok(kl_extension_add_archs(start, &words));
    kl_glue_read_log(&text, size % 2);
    kl_strings_free(&words);
    kl_buf_free(&text);
}

static void fuzz_live_text(const char *data, size_t size) {
    char *text = kl_strndup(data, size);
    kl_buf prepared = {0};
    kl_program program = {0};
    kl_type_weight weights[KL_CXX_COUNT];
    kl_live_text_prepare(text, &prepared);
    if (ok(kl_live_text_keep(kl_buf_text(&prepared), &(kl_deps){0}, "/own", &program)))
        touch(program.code);
    kl_types_weigh(text, "k", weights);
    kl_index_use_read(text, "k<Pair>", &(kl_index_use){0});
    kl_program_free(&program);
    kl_buf_free(&prepared);
    kl_free(text);
}

static void read_ld_cache(const char *path) {
    static kl_system system;
    if (!system.loader && !ok(kl_system_open(&system)))
        abort();
    kl_system_read_cache(&system, path);
    for (size_t i = 0; i < system.cache_count; i++)
        touch(system.cache[i].name), touch(system.cache[i].path);
}

static void fuzz_ld_cache(const char *data, size_t size) {
    with_file(data, size, read_ld_cache);
}

/* The value of a cache entry, or the body of a saved module, which is given a checksum that fits.
 * Its machine is this one, since another would start a compiler. */
static void fuzz_stored(const char *data, size_t size) {
    kl_reader value = kl_reader_over(data, size);
    kl_program program = {0};
    kl_strings files = {0};
    kl_deps_list_files(value, &files);
    kl_strings_free(&files);
    kl_deps_changed(&value, false);
    if (kl_program_read(&value, size % 2, &program))
        for (size_t i = 0; i < program.kernel_count; i++)
            plan_slots(&program.kernels[i].signature);
    kl_program_free(&program);

    kl_buf saved = {0};
    kl_buf_add(&saved, KL_SAVED_MAGIC, sizeof KL_SAVED_MAGIC);
    kl_buf_add_u64(&saved, KL_MODULE_FORMAT);
    kl_buf_add_string(&saved, KL_SAVED_MACHINE);
    kl_buf_add_u64(&saved, KL_CPU_ABI);
    kl_buf_add(&saved, data, size);
    kl_digest sum = kl_sha256(saved.data, saved.size);
    kl_buf_add(&saved, &sum, sizeof sum);
    kl_module *module = NULL;
    ok(kl_module_restore(saved.data, saved.size, &module));
    kl_module_close(module);
    kl_buf_free(&saved);
}

/* Any type that is read must fit itself. The seeds have a kernel k and a variable table. */
static void fuzz_dwarf(const char *data, size_t size) {
    enum { MOST_COMPARED = 4096 };
    static const char *const symbols[] = {"k", "table"};
    kl_arena arena = {0};
    kl_buf text = {0};
    for (size_t i = 0; i < KL_COUNT(symbols); i++) {
        kl_debug_types types = kl_debug_types_read(&arena, data, size, symbols[i]);
        for (const kl_field *type = types.items; types.count--; type++) {
            kl_type_add_layout(&text, type);
            kl_type_add_numpy(&text, type);
            kl_type_fits(types.items, type, MOST_COMPARED, false, &text);
            if (!kl_type_fits(type, type, MOST_COMPARED, false, &text))
                abort();
        }
    }
    kl_buf_free(&text);
    kl_arena_free(&arena);
}

static void scan_templates(const char *text, size_t size) {
    kl_scan scan = {0};
    kl_arena arena = {0};
    kl_buf out = {0};
    kl_scan_kernels(text, size, &scan);
    kl_template first = {0};
    for (size_t i = 0; i < scan.declaration_count; i++) {
        kl_template parsed = kl_template_parse(&arena, &scan.declarations[i]);
        const char **values = kl_arena_alloc(&arena, parsed.param_count, sizeof *values);
        for (size_t n = 0; n < parsed.param_count; n++)
            values[n] = "float";
        for (size_t n = 0; n < parsed.use_count; n++)
            kl_template_substitute(&parsed, values, parsed.uses[n].text, &out);
        if (i)
            kl_template_merge(&first, &parsed);
        else
            first = parsed;
    }
    kl_buf_free(&out);
    kl_arena_free(&arena);
    kl_scan_free(&scan);
}

/* A stream must find the declarations that a full list has. The data has no NUL after it. */
static void fuzz_declarations(const char *data, size_t size) {
    kl_tokens all, stream;
    kl_tokens_read(data, size, NULL, &all);
    kl_tokens_stream(data, size, &stream);
    kl_declaration_walk walk = {.tokens = &all, .next = 1},
                        streamed = {.tokens = &stream, .next = 1};
    bool is_balanced = true; /* a stream drops a body that is never closed */
    for (size_t i = 1; i < all.count; i++)
        is_balanced &= all.items[i].partner != i || !kl_tokens_is(&all, i, "{");
    for (kl_declaration a, b; kl_declaration_next(&walk, &a);) {
        if (a.span.last >= all.count || a.name.last > a.span.last || a.parameters > a.span.last)
            abort();
        bool is_same = kl_declaration_next(&streamed, &b) &&
                       all.items[a.span.last].token.text == stream.items[b.span.last].token.text &&
                       all.items[a.identifier].token.text == stream.items[b.identifier].token.text;
        if (is_balanced && !is_same)
            abort();
    }
    kl_tokens_free(&all);
    kl_tokens_free(&stream);
    kl_may_have_local_static(data, size);
    scan_templates(data, size);
}

/* Reads the text as LLVM's and as GCC's dump, and then as a source with a place at each column. */
static void saturate(const char *text) {
    kl_buf dump = {0}, out = {0};
    kl_saturate_ir(text, &out);
    kl_saturate_checks_only_constants(text, "/own");
    kl_buf_puts(&dump, text);
    for (int column = 1; column < 60; column++)
        kl_buf_printf(&dump, "\n[k.cu:1:%d] __builtin___ubsan_handle_%s", column,
                      column % 3 ? "float" : "shift");
    char *source = kl_format("# 1 \"k.cu\"\n%s", text);
    kl_saturate_source(source ? source : "", "/own", kl_buf_text(&dump), "", &out);
    kl_free(source);
    kl_buf_free(&dump);
    kl_buf_free(&out);
}

static void fuzz_source(const char *data, size_t size) {
    kl_buf text = {0}, out = {0};
    if (!kl_text_add_decoded(&text, data, size) || !text.data) {
        kl_buf_free(&text);
        return;
    }
    scan_templates(text.data, text.size);
    kl_definitions definitions;
    kl_definitions_read(text.data, "/cuda", &definitions);
    kl_definitions_free(&definitions);
    kl_tokens tokens;
    kl_rewrite_options options = {.is_linked = size % 2};
    kl_declarations_read(text.data, "/own", &tokens);
    kl_host_read_version(&tokens, &options);
    kl_host_find_bad_shared(&tokens);
    kl_host_lacks_headers(&tokens);
    kl_host_rewrite(&tokens, &options);
    kl_host_prune(&tokens);
    kl_tokens_write(&tokens, &out);
    kl_tokens_free(&tokens);
    saturate(text.data);
    kl_buf_free(&out);
    kl_buf_free(&text);
}

static void fuzz_ir(const char *data, size_t size) {
    char *text = kl_strndup(data, size);
    for (kl_hooks hooks = KL_HOOKS_VOLATILE; text && hooks <= KL_HOOKS_GUARD; hooks++) {
        kl_buf out = {0};
        kl_instrument_ir(text, hooks, &out);
        kl_buf_free(&out);
    }
    kl_free(text);
}

/* The text is read as a traceback, and each line as a requirement. */
static void fuzz_traceback(const char *data, size_t size) {
    kl_arena arena = {0};
    kl_strings lines = {0};
    kl_strings_split(&lines, kl_arena_printf(&arena, "%.*s", (int)size, data), '\n');
    kl_traceback traceback;
    kl_traceback_read(&lines, &traceback);
    kl_traceback_free(&traceback);
    for (size_t i = 0; i < lines.count; i++) {
        kl_requirement r;
        kl_requirement_parse(&arena, lines.items[i], &r);
        kl_marker_holds(&arena, r.marker, "3.11.7", &lines);
        kl_version_fit(lines.items[0], r.spec);
        kl_spec_is_possible(&arena, r.spec);
    }
    kl_strings_free(&lines);
    kl_arena_free(&arena);
}

/* The input stands for every file of a distribution's record, a conda package's and dpkg's. */
static void fuzz_records(const char *data, size_t size) {
    static const char *const names[] = {
        "a-1.dist-info/METADATA",        "a-1.dist-info/WHEEL",   "a-1.dist-info/RECORD", "status",
        "a-1.dist-info/direct_url.json", "conda-meta/a-1-0.json", "info/a.list"};
    kl_arena arena = {0};
    char *dir = NULL;
    if (!ok(kl_dir_make_temporary(&dir)))
        return;
    for (size_t i = 0; i < KL_COUNT(names); i++) {
        const char *path = kl_arena_printf(&arena, "%s/%s", dir, names[i]);
        if (ok(kl_dir_make(kl_arena_take(&arena, kl_path_dir(path)))))
            ok(kl_file_write(path, data, size));
    }
    kl_packages set;
    kl_packages_open(&arena, &(kl_strings){.items = &dir, .count = 1}, dir, "3.11.7", &set);
    kl_packages_owner(&set, kl_arena_printf(&arena, "%s/a/b.py", dir));
    kl_find_dpkg_owner(&set, dir, "/usr/lib/liba.so");
    kl_packages_close(&set);
    kl_dir_remove(dir);
    kl_free(dir);
    kl_arena_free(&arena);
}

static void print_as_kernel(const char *format, ...) {
    kl_buf out = {0};
    va_list args;
    va_start(args, format);
    kl_cpu_format_list(format, "ld", args, &out);
    va_end(args);
    kl_buf_free(&out);
}

/* Every argument is zero, whichever type it is read as. */
static void fuzz_printf(const char *data, size_t size) {
    kl_buf format = {0};
    kl_buf_add(&format, data, size);
    print_as_kernel(kl_buf_text(&format), 0L, 0.0);
    kl_buf_free(&format);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct {
        const char *name;
        void (*run)(const char *data, size_t size);
    } targets[] = {{"elf", fuzz_elf},
                   {"cubin", fuzz_cubin},
                   {"ptx", fuzz_ptx},
                   {"checks", fuzz_checks},
                   {"fatbin", fuzz_fatbin},
                   {"zip", fuzz_zip},
                   {"names", fuzz_names},
                   {"source", fuzz_source},
                   {"ir", fuzz_ir},
                   {"traceback", fuzz_traceback},
                   {"records", fuzz_records},
                   {"stored", fuzz_stored},
                   {"ld_cache", fuzz_ld_cache},
                   {"dwarf", fuzz_dwarf},
                   {"symbol", fuzz_symbol},
                   {"options", fuzz_options},
                   {"log", fuzz_log},
                   {"extension", fuzz_extension},
                   {"printf", fuzz_printf},
                   {"live_text", fuzz_live_text},
                   {"declarations", fuzz_declarations}};
    const char *chosen = kl_env("KL_FUZZ_TARGET");
    for (size_t i = 0; chosen && i < KL_COUNT(targets); i++) {
        if (kl_equal(chosen, targets[i].name)) {
            targets[i].run((const char *)data, size);
            return 0;
        }
    }
    fputs("KL_FUZZ_TARGET names no target\n", stderr);
    exit(2);
}

/* What import asks of a Python module beyond loading: the right tag, an init function, and a NumPy
 * that suits it. */
#include "base/text.h"
#include "doctor/exam.h"
#include "doctor/known.h"
#include "doctor/remedy.h"

#define INIT "PyInit_"

/* What follows NAME in NAME.TAG.so, or NULL if import could never pick a file of this name. */
static const char *suffix_of(const char *path) {
    const char *dot = strchr(kl_path_base(path), '.');
    bool importable = dot && kl_ends_with(dot, ".so") &&
                      kl_starts_with_any(dot, ".so .cpython- .abi3 .pypy .graalpy");
    return importable && !kl_starts_with(dot, ".so.") ? dot : NULL;
}

static bool has_symbol(const kl_elf_symbols *symbols, const char *prefixes, bool exported,
                       kl_strings *out) {
    bool found = false;
    for (size_t i = 0; i < symbols->count && (out || !found); i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(symbols, i, &symbol);
        if ((!exported || kl_symbol_is_exported(&symbol)) && kl_starts_with_any(name, prefixes)) {
            found = true;
            if (out)
                kl_strings_add_once(out, name);
        }
    }
    return found;
}

bool kl_is_python_module(const char *path, const kl_dynamic *dynamic) {
    const char *suffix = suffix_of(path);
    if (!suffix || !kl_equal(suffix, ".so"))
        return suffix;
    /* The interpreter's own library exports the init functions of its built-in modules. */
    return has_symbol(&dynamic->symbols, INIT, true, NULL) &&
           !kl_dynamic_find_any(dynamic, "Py_Initialize");
}

/* TORCH_LIBRARY makes a torch::Library. The others are its stable and its older forms. */
static bool registers_operators(const kl_dynamic *dynamic) {
    static const char registrars[] = "_ZN5torch7LibraryC aoti_torch_library_ torch_library_impl "
                                     "_ZN3c1017RegisterOperators _ZN5torch3jit16registerOperator";
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    for (size_t at = 0; kl_dynamic_next_relocation(dynamic, &at, &relocation);)
        if (kl_starts_with_any(
                kl_elf_symbol_at(&dynamic->symbols, ELF64_R_SYM(relocation.r_info), &symbol),
                registrars))
            return true;
    return false;
}

static const char *module_name(kl_exam *exam) {
    const char *base = kl_path_base(exam->path);
    const char *name = kl_arena_printf(exam->arena, "%.*s", (int)strcspn(base, "."), base);
    return kl_equal(name, "__init__") ? kl_path_base(exam->dir) : name;
}

/* import asks dlsym, which also looks in the module's dependencies. */
static bool has_init(kl_exam *exam, const char *name) {
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c >= 0x80) /* the name is then in Punycode */
            return has_symbol(&exam->target->dynamic->symbols, "PyInitU_", true, NULL);
    name = kl_arena_replace(exam->arena, name, "-", "_");
    kl_lookup init = kl_lookup_of(kl_arena_printf(exam->arena, INIT "%s", name), NULL);
    kl_lookup hook = kl_lookup_of(kl_arena_printf(exam->arena, "PyModExport_%s", name), NULL);
    const kl_object **tree = kl_loader_tree(&exam->load, exam->target);
    for (size_t i = 0; tree && i < exam->load.object_count; i++) {
        const kl_dynamic *dynamic = exam->load.objects[i]->dynamic;
        if (tree[i] && (kl_dynamic_find(dynamic, &init) || kl_dynamic_find(dynamic, &hook)))
            return true;
    }
    return false;
}

static void explain_tag(kl_exam *exam, const char *name, const char *suffix) {
    const kl_interpreter *python = &exam->doctor->python;
    kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_PYTHON_VERSION_MISMATCH);
    const char *digits = kl_starts_with(suffix, ".cpython-") ? suffix + strlen(".cpython-") : "";
    const char *built_for = kl_is_digit(*digits)
                                ? kl_arena_printf(exam->arena, "Python %c.%.*s", *digits,
                                                  (int)strcspn(digits + 1, "-."), digits + 1)
                                : "another interpreter";
    kl_summary(finding, "%s is tagged for %s, and this is Python %s, whose tag is %s.",
               kl_path_base(exam->path), built_for, python->version, python->suffixes.items[0]);
    kl_evidence(finding, "%s imports only files that end in %s", python->command,
                kl_listing(exam->arena, &python->suffixes, 8));
    const char *fitting =
        kl_arena_printf(exam->arena, "%s/%s%s", exam->dir, name, python->suffixes.items[0]);
    if (kl_is_file(fitting))
        kl_evidence(finding, "It will import %s instead.", fitting);
    else
        kl_evidence(finding, "It will say: No module named '%s'", name);
    kl_fix(finding,
           "Run the matching interpreter (and name it with --python), or rebuild with this "
           "one. Do not rename the file.");
    kl_advise_rebuild(finding, python->command);
}

static void explain_init(kl_exam *exam, const char *name, const char *suffix) {
    kl_arena *arena = exam->arena;
    const kl_dynamic *dynamic = exam->target->dynamic;
    const char *init = kl_arena_printf(arena, INIT "%s", name);
    const char *mangled =
        kl_arena_printf(arena, "_Z%zu%s _ZL%zu%s", strlen(init), init, strlen(init), init);
    kl_elf_symbols all = kl_elf_symbol_table(&dynamic->elf, SHT_SYMTAB);
    kl_strings others = {0}, wrong_linkage = {0}, hidden = {0};
    has_symbol(&dynamic->symbols, INIT, true, &others);
    has_symbol(all.count ? &all : &dynamic->symbols, mangled, false, &wrong_linkage);
    has_symbol(&all, init, false, &hidden);

    kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_MODULE_INIT_MISSING);
    kl_summary(finding, "%s does not export %s, which import %s calls.", kl_path_base(exam->path),
               init, name);
    if (wrong_linkage.count || kl_strings_has(&hidden, init)) {
        if (wrong_linkage.count)
            kl_evidence(finding, "It has the function with C++ linkage, mangled as %s.",
                        wrong_linkage.items[0]);
        else
            kl_evidence(finding, "It has the function, but as a hidden (local) symbol.");
        kl_fix(finding,
               "Declare it with PyMODINIT_FUNC, which gives extern \"C\" and exports it. A "
               "version script must list it too.");
        kl_paste(finding, "PyMODINIT_FUNC %s(void)", init);
    } else if (kl_strings_has(&others, INIT "TORCH_EXTENSION_NAME")) {
        kl_evidence(finding,
                    "It exports " INIT "TORCH_EXTENSION_NAME, so that macro was not defined.");
        kl_fix(finding, "PyTorch's BuildExtension defines it. In any other build, compile with:");
        kl_paste(finding, "-DTORCH_EXTENSION_NAME=%s", kl_quote(arena, name));
    } else if (others.count) {
        kl_evidence(finding, "It exports %s.", kl_listing(arena, &others, 6));
        kl_fix(finding,
               "Make the names agree. Call the module %s in its source (PyMODINIT_FUNC or "
               "PYBIND11_MODULE; with PyTorch, TORCH_EXTENSION_NAME), or rename the file:",
               name);
        kl_paste(finding, "mv %s %s", kl_quote(arena, exam->path),
                 kl_quote(arena, kl_arena_printf(arena, "%s/%s%s", exam->dir,
                                                 others.items[0] + strlen(INIT), suffix)));
    } else {
        bool old = kl_dynamic_find_any(dynamic, kl_arena_printf(arena, "init%s", name));
        kl_evidence(finding, "It exports no " INIT " function at all%s.",
                    old ? ", only the init function of a Python 2 module" : "");
        kl_fix(finding,
               "Add the source file with PYBIND11_MODULE or this function to the build. If "
               "the file is a plain library, open it with ctypes and do not import it.");
        kl_paste(finding, "PyMODINIT_FUNC %s(void)", init);
    }
    kl_strings_free(&others);
    kl_strings_free(&wrong_linkage);
    kl_strings_free(&hidden);
}

/* NumPy's import_array() and its Cython declarations leave these strings in a module. Those of
 * NumPy 2, whose builds suit both releases, also name the newer package. */
static bool has_marks_of_numpy_1(const kl_dynamic *dynamic) {
    static const char *const marks[] = {"numpy._core", "compiled against ABI version",
                                        "numpy.core.multiarray failed to import"};
    kl_elf_section strings;
    if (!kl_elf_section_named(&dynamic->elf, ".rodata", &strings) || !strings.data.size)
        return false;
    for (size_t i = 0; i < KL_COUNT(marks); i++)
        if (memmem(strings.data.data, strings.data.size, marks[i], strlen(marks[i])))
            return i;
    return false;
}

/* The call may be in a library beside the module, if that too uses Python. */
bool kl_is_for_numpy_1(kl_doctor *doctor, const char *path, const kl_dynamic *dynamic) {
    for (size_t i = 0; i < dynamic->needed_count; i++) {
        const kl_library_file *beside =
            kl_system_file(&doctor->system, kl_arena_printf(doctor->arena, "%.*s%s",
                                                            (int)(kl_path_base(path) - path), path,
                                                            dynamic->needed[i].name));
        if (beside && beside->state == KL_FILE_SHARED &&
            has_symbol(&beside->dynamic.symbols, "PyImport_ImportModule", false, NULL) &&
            has_marks_of_numpy_1(&beside->dynamic))
            return true;
    }
    return has_marks_of_numpy_1(dynamic);
}

static void explain_numpy(kl_exam *exam) {
    const kl_package *numpy = kl_is_for_numpy_1(exam->doctor, exam->path, exam->target->dynamic)
                                  ? kl_find_numpy_2(exam->doctor)
                                  : NULL;
    if (!numpy)
        return;
    kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_NUMPY_ABI_MISMATCH);
    kl_summary(finding, "%s was built for NumPy 1; you have NumPy %s.", kl_path_base(exam->path),
               numpy->version);
    kl_fix(finding, "Rebuild it with this NumPy, which gives a module that suits both.");
    kl_advise_rebuild(finding, exam->doctor->python.command);
}

/* The file's own folder is searched in any case, and sys.path too if the folder is on it. */
static void warn_if_shadowed(kl_exam *exam, const char *name) {
    const kl_interpreter *python = &exam->doctor->python;
    kl_strings here = {0};
    kl_strings_add(&here, exam->dir);
    kl_imports matches =
        kl_interpreter_find(python, exam->arena,
                            kl_strings_has(&python->path, exam->dir) ? &python->path : &here, name);
    for (size_t i = 1; i < matches.count; i++)
        if (kl_equal(matches.items[i].path, exam->path)) {
            matches.items[1] = matches.items[i];
            matches.count = 2;
            kl_warn_of_rivals(exam->doctor, exam->report, name, &matches);
        }
    kl_free(matches.items);
    kl_strings_free(&here);
}

void kl_explain_module(kl_exam *exam) {
    const kl_interpreter *python = &exam->doctor->python;
    const char *suffix = suffix_of(exam->path);
    if (!suffix || !(exam->by_import || kl_is_python_module(exam->path, exam->target->dynamic)))
        return;
    const char *name = module_name(exam);
    bool importable = has_init(exam, name);
    if (!importable && !exam->by_import && registers_operators(exam->target->dynamic)) {
        kl_report_note(exam->report,
                       "%s registers PyTorch operators and is not a module: load it "
                       "with torch.ops.load_library.",
                       kl_path_base(exam->path));
        return;
    }
    if (!python->command)
        kl_report_note(exam->report, "The module's tag and Py* symbols were not checked: %s",
                       exam->doctor->no_python);
    else if (!kl_strings_has(&python->suffixes, suffix))
        explain_tag(exam, name, suffix);
    else if (!exam->by_import)
        warn_if_shadowed(exam, name);
    if (python->command)
        kl_report_note(exam->report, "Judged for Python %s: %s", python->version, python->command);
    if (!importable)
        explain_init(exam, name, suffix);
    explain_numpy(exam);
}

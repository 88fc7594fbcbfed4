/* The causes of an undefined symbol: when each fits, its evidence and its fix. The table at the end
 * puts them in order. Nothing here reads a file that the facts have not opened. */
#include "base/text.h"
#include "doctor/facts.h"
#include "doctor/known.h"

static const char *short_name(const kl_group *g, const kl_name *name) {
    return kl_short_name(g->exam->arena, name);
}

static const char *class_name(const kl_group *g) {
    return short_name(g, &g->first->name) + strlen(g->first->name.special);
}

static void advise_rebuild(const kl_group *g) {
    const kl_object *needer = g->first->needer;
    if (kl_is_python_module(needer->place.path, needer->dynamic))
        kl_advise_rebuild(g->finding, g->exam->doctor->python.command);
}

static const kl_object *show_relative(const kl_group *g, const kl_relative *relative) {
    kl_evidence(g->finding, "%s has: %s", kl_object_name(relative->object), relative->name.text);
    return relative->object;
}

/* library-shadowed */

static bool is_in_other_copy(const kl_missing *m) {
    return m->copy;
}

static const kl_object *describe_shadowed(const kl_group *g, const kl_missing *m) {
    (void)g;
    return m->copy->chosen;
}

static void conclude_shadowed(const kl_group *g) {
    kl_summary(g->finding,
               "%s needs %s. The copy of %s that is loaded lacks that, and hides one that has it.",
               g->needer, g->subject, kl_object_name(g->first->copy->chosen));
    kl_explain_shadowing(g->exam, g->finding, g->first->copy);
}

/* symbol-version-missing, where the library has the version but not this symbol in it */

static bool has_other_version(const kl_missing *m) {
    return m->other_version;
}

static const kl_object *describe_version(const kl_group *g, const kl_missing *m) {
    const kl_dynamic *dynamic = m->other_version->dynamic;
    const kl_elf_version *has =
        kl_dynamic_symbol_version(dynamic, kl_dynamic_find_any(dynamic, m->symbol));
    kl_evidence(g->finding, "%s has it under version %s%s.", m->other_version->place.path,
                has ? has->name : "none",
                m->version ? "" : ", only for files that ask for that version");
    return m->other_version;
}

static void conclude_version(const kl_group *g) {
    const char *library = kl_object_name(g->first->other_version);
    kl_summary(g->finding, "%s needs %s, which %s has only under another symbol version.",
               g->needer, g->subject, library);
    kl_fix(g->finding,
           "Rebuild %s against the %s that is installed, or install the release that it "
           "was built against.",
           g->needer, library);
}

/* python-version-mismatch */

static bool is_python_symbol(const kl_missing *m) {
    return kl_is_python_symbol(m->symbol) && !m->needer->at_start;
}

static void conclude_python(const kl_group *g) {
    const kl_interpreter *python = &g->exam->doctor->python;
    kl_summary(g->finding,
               "%s needs %s, which Python %s does not export. It was built for another Python.",
               g->needer, g->subject, python->version);
    kl_evidence(g->finding, "The interpreter is %s", python->command);
    if (kl_starts_with_any(g->first->symbol,
                           "_Py_RefTotal _Py_NegativeRefcount _Py_INCREF_Inc _Py_DECREF_Dec"))
        kl_evidence(g->finding, "Only a debug build of Python has that symbol.");
    kl_fix(g->finding, "Run the Python that it was built for, or rebuild it with this one. If the "
                       "compiler then finds no such function, the source must be ported.");
    kl_advise_rebuild(g->finding, python->command);
}

/* device-object-missing and device-link-missing */

static bool is_fatbin_wrapper(const kl_missing *m) {
    return kl_starts_with(m->symbol, KL_FATBIN_WRAPPER);
}

static bool is_device_registration(const kl_missing *m) {
    return kl_starts_with(m->symbol, KL_DEVICE_REGISTRATION);
}

static const char *device_sources(const kl_group *g) {
    kl_strings sources = {0};
    for (size_t i = 0; i < g->count; i++)
        kl_strings_add(&sources, kl_device_source(g->exam->arena, g->members[i]->symbol));
    const char *text = kl_listing(g->exam->arena, &sources, 8);
    kl_strings_free(&sources);
    return text;
}

static void conclude_device_object(const kl_group *g) {
    kl_summary(g->finding,
               "The link of %s got the output of nvcc -dlink, but not the object made from %s.",
               g->needer, device_sources(g));
    kl_evidence(g->finding,
                "Such a symbol is defined by the object that nvcc -dc makes of that file.");
    kl_advise_device_object(g->finding, g->first->symbol);
}

static void conclude_device_link(const kl_group *g) {
    kl_summary(g->finding, "%s holds relocatable device code from %s that was not device-linked.",
               g->needer, device_sources(g));
    kl_evidence(g->finding,
                "Such a symbol is defined by the output of nvcc -dlink. If there was one, "
                "it was made without this object, or from an older build of it.");
    kl_advise_device_link(g->finding, g->first->symbol);
}

/* symbol-hidden */

static bool is_hidden(const kl_missing *m) {
    return m->hider;
}

static const kl_object *describe_hidden(const kl_group *g, const kl_missing *m) {
    kl_evidence(g->finding, "It is a local symbol in the .symtab of %s, and not in its .dynsym.",
                m->hider->place.path);
    return m->hider;
}

static void conclude_hidden(const kl_group *g) {
    const char *library = kl_object_name(g->first->hider);
    if (g->first->hider == g->first->needer) {
        kl_summary(g->finding, "%s needs %s, which it defines only for one of its source files.",
                   g->needer, g->subject);
        kl_fix(g->finding, "Take static off the definition, so that the other files can use it.");
        return;
    }
    kl_summary(g->finding, "%s needs %s, which %s has but does not export.", g->needer, g->subject,
               library);
    if (!kl_advise_public_api(g->finding, &g->first->name))
        kl_fix(
            g->finding,
            "Use a public function of %s instead. If that library is yours, export the symbol and "
            "rebuild it: mark it __attribute__((visibility(\"default\"))), do not make it static, "
            "and list it in the version script if there is one.",
            library);
}

/* library-not-linked */

static bool has_exporter(const kl_missing *m) {
    return m->exporter;
}

/* A runtime that is not installed is known by its symbols. */
static bool is_of_absent_runtime(const kl_missing *m) {
    return kl_runtime_of_symbol(m->symbol) && !m->own.is_firm && !m->name.is_cxx;
}

static const char *link_flags(kl_arena *arena, const char *path) {
    const char *name = kl_path_base(path);
    const kl_runtime *runtime = kl_runtime_of_library(name);
    if (runtime)
        return runtime->flag;
    const char *end = kl_ends_with(name, ".a") ? strrchr(name, '.') : strstr(name, ".so");
    const char *dir = kl_keep(arena, kl_path_dir(path));
    bool plain = end && kl_starts_with(name, "lib") &&
                 (kl_ends_with(name, ".a") ||
                  kl_is_file(kl_say(arena, "%s/%.*s.so", dir, (int)(end - name), name)));
    const char *flag =
        kl_quote(arena, plain ? kl_say(arena, "-l%.*s", (int)(end - name) - 3, name + 3)
                              : kl_say(arena, "-l:%s", name));
    if (kl_starts_with_any(dir, "/lib /usr/lib"))
        return flag;
    return kl_say(arena, "-L%s %s", kl_quote(arena, dir), flag);
}

static void conclude_not_linked(const kl_group *g) {
    kl_arena *arena = g->exam->arena;
    kl_strings paths = {0}, names = {0};
    kl_buf flags = {0};
    for (size_t i = 0; i < g->count; i++) {
        const kl_missing *m = g->members[i];
        const char *path = m->exporter ? m->exporter : kl_runtime_of_symbol(m->symbol)->library;
        if (kl_strings_has(&paths, path))
            continue;
        kl_strings_add(&paths, path);
        kl_strings_add(&names, kl_path_base(path));
        kl_buf_printf(&flags, "%s%s", flags.size ? " " : "", link_flags(arena, path));
        if (m->exporter)
            kl_evidence(g->finding, "%s defines %s.", path, short_name(g, &m->name));
        else
            kl_evidence(g->finding, "%s is a name of %s, which is not on the search path either.",
                        m->symbol, path);
        const kl_runtime *runtime = kl_runtime_of_library(kl_path_base(path));
        if (runtime && *runtime->advice)
            kl_fix(g->finding, "%s", runtime->advice);
    }
    kl_summary(g->finding, "%s needs %s from %s, but was not linked against that.", g->needer,
               g->subject, kl_listing(arena, &names, 4));
    kl_fix(g->finding,
           "Add this to the link of %s, after the objects: --as-needed drops a library "
           "that comes before them.",
           g->needer);
    kl_paste(g->finding, "%s", kl_keep(arena, kl_buf_take(&flags)));
    arena->failed |= paths.failed;
    kl_strings_free(&paths);
    kl_strings_free(&names);
}

/* cxx11-abi-mismatch */

static bool has_other_abi(const kl_missing *m) {
    return m->related[KL_NAMES_OTHER_STRING_ABI];
}

static const kl_object *describe_abi(const kl_group *g, const kl_missing *m) {
    return show_relative(g, m->related[KL_NAMES_OTHER_STRING_ABI]);
}

static void conclude_abi(const kl_group *g) {
    const kl_relative *relative = g->first->related[KL_NAMES_OTHER_STRING_ABI];
    const char *library = relative->object == g->first->needer ? "another of its source files"
                                                               : kl_object_name(relative->object);
    int theirs = !kl_has_cxx11_abi(g->first->symbol);
    kl_summary(
        g->finding,
        "%s was compiled with _GLIBCXX_USE_CXX11_ABI=%d and %s with _GLIBCXX_USE_CXX11_ABI=%d, "
        "so they disagree on %s.",
        g->needer, !theirs, library, theirs, g->subject);
    kl_evidence(g->finding, "The names differ only in std::__cxx11 or [abi:cxx11].");
    kl_fix(g->finding,
           "Install the build of %s for that ABI (a wheel may say cxx11abi%s), or compile "
           "all of it with:",
           g->needer, theirs ? "TRUE" : "FALSE");
    kl_paste(g->finding, "-D_GLIBCXX_USE_CXX11_ABI=%d", theirs);
}

/* extern-c-mismatch */

static bool has_other_linkage(const kl_missing *m) {
    return m->related[KL_NAMES_OTHER_LINKAGE];
}

static const kl_object *describe_linkage(const kl_group *g, const kl_missing *m) {
    const kl_relative *relative = m->related[KL_NAMES_OTHER_LINKAGE];
    kl_evidence(g->finding, "%s has: %s, as the symbol %s", kl_object_name(relative->object),
                relative->name.text, relative->symbol);
    return relative->object;
}

static void conclude_linkage(const kl_group *g) {
    const kl_object *library = g->first->related[KL_NAMES_OTHER_LINKAGE]->object;
    bool wants_cxx = g->first->name.is_cxx;
    kl_summary(g->finding, "%s needs %s with %s linkage, but %s defines that with %s linkage.",
               g->needer, g->subject, wants_cxx ? "C++" : "C", kl_object_name(library),
               wants_cxx ? "C" : "C++");
    if (kl_is_base_library(kl_object_name(library)))
        kl_evidence(g->finding, "If your function only shares its name with the C library's, the "
                                "cause is definition-missing.");
    kl_fix(g->finding,
           "Declare it extern \"C\" on both sides, in a header that both include, and "
           "rebuild %s:",
           wants_cxx ? g->needer : kl_object_name(library));
    kl_paste(g->finding, "#ifdef __cplusplus");
    kl_paste(g->finding, "extern \"C\"");
    kl_paste(g->finding, "#endif");
    kl_paste(
        g->finding, "RESULT %s;",
        (wants_cxx ? &g->first->name : &g->first->related[KL_NAMES_OTHER_LINKAGE]->name)->text);
}

/* rtti-mismatch */

static bool has_vtable_only(const kl_missing *m) {
    return m->vtable;
}

static const kl_object *describe_rtti(const kl_group *g, const kl_missing *m) {
    return m->vtable ? show_relative(g, m->vtable) : NULL;
}

static void conclude_rtti(const kl_group *g) {
    const char *library = kl_object_name(g->first->vtable->object);
    kl_summary(g->finding,
               "%s needs the %s, but the class was compiled into %s without RTTI (-fno-rtti).",
               g->needer, g->subject, library);
    kl_evidence(g->finding, "With RTTI on, the compiler puts the typeinfo beside the vtable.");
    kl_fix(g->finding,
           "Rebuild the code of %s in %s with RTTI (-frtti), or compile %s with:", class_name(g),
           library, g->needer);
    kl_paste(g->finding, "-fno-rtti");
}

/* template-not-instantiated. If the arguments wanted exist under another signature, and no other
 * instantiation has the signature wanted, then it is the signature that changed. */

static const kl_relative *other_instantiation(const kl_missing *m) {
    if (m->related[KL_NAMES_OTHER_ARGUMENTS] || m->related[KL_NAMES_OTHER_SIGNATURE])
        return m->related[KL_NAMES_OTHER_ARGUMENTS];
    return m->related[KL_NAMES_OTHER_BOTH];
}

static bool has_other_instantiation(const kl_missing *m) {
    return other_instantiation(m);
}

/* The template arguments of each instantiation that exists, where they differ from those wanted. */
static void list_instantiations(const kl_group *g, const kl_missing *m, kl_strings *out) {
    const kl_relative *model = other_instantiation(m);
    kl_name_relation relation = kl_name_compare(&m->name, &model->name);
    for (const kl_relative *other = m->relatives; other; other = other->next) {
        if (other->object != model->object || !kl_relative_counts(m, other) ||
            kl_name_compare(&m->name, &other->name) != relation)
            continue;
        kl_buf text = {0};
        for (size_t i = 0; i < other->name.part_count; i++) {
            const kl_name_list *arguments = &other->name.parts[i].arguments;
            for (size_t j = 0; j < arguments->count; j++)
                kl_buf_printf(&text, "%s%s%s", j ? ", " : "<", arguments->items[j],
                              j + 1 == arguments->count ? ">" : "");
        }
        kl_strings_adopt(out, kl_buf_take(&text));
    }
    g->exam->arena->failed |= out->failed;
    kl_strings_sort_unique(out);
}

static const kl_object *describe_template(const kl_group *g, const kl_missing *m) {
    const kl_relative *model = other_instantiation(m);
    kl_strings all = {0};
    list_instantiations(g, m, &all);
    kl_evidence(g->finding, "%s has %s for %s", kl_object_name(model->object),
                kl_keep(g->exam->arena, kl_name_join(&m->name, m->name.part_count, false)),
                kl_listing(g->exam->arena, &all, 48));
    kl_evidence(g->finding, "For example: %s", model->name.text);
    kl_strings_free(&all);
    return model->object;
}

static void conclude_template(const kl_group *g) {
    const kl_missing *m = g->first;
    const kl_object *library = other_instantiation(m)->object;
    kl_summary(g->finding,
               "%s needs %s, but %s instantiates that template only for other arguments.",
               g->needer, g->subject, kl_object_name(library));
    if (library != m->needer)
        kl_evidence(g->finding, "A release that dropped this instantiation would look the same.");
    kl_strings all = {0};
    list_instantiations(g, m, &all);
    const char *wanted, *why, *substitute = kl_usual_substitute(&m->name, &wanted, &why);
    if (substitute && kl_strings_has(&all, kl_say(g->exam->arena, "<%s>", substitute)))
        kl_fix(g->finding, "In place of %s, use %s %s.", wanted, substitute, why);
    else
        kl_fix(g->finding, "Use one of the instantiations that exist.");
    kl_strings_free(&all);
    if (kl_is_torch_name(&m->name) && library != m->needer)
        return;
    kl_fix(g->finding, "Or instantiate this one beside the template's definition, and rebuild %s:",
           kl_object_name(library));
    size_t count = m->name.part_count;
    while (count > 1 && !m->name.parts[count - 1].is_template)
        count--;
    if (m->name.is_function && count == m->name.part_count)
        kl_paste(g->finding, "template %s;", m->name.text);
    else
        kl_paste(g->finding, "template class %s;",
                 kl_keep(g->exam->arena, kl_name_join(&m->name, count, true)));
}

/* signature-changed */

static bool has_other_signature(const kl_missing *m) {
    return m->related[KL_NAMES_OTHER_SIGNATURE];
}

static const kl_object *describe_signature(const kl_group *g, const kl_missing *m) {
    const kl_object *library = m->related[KL_NAMES_OTHER_SIGNATURE]->object;
    const char *last = "";
    size_t shown = 0;
    for (const kl_relative *other = m->relatives; other && shown < 6; other = other->next)
        if (other->object == library && kl_relative_counts(m, other) &&
            !kl_equal(last, other->name.text) &&
            kl_name_compare(&m->name, &other->name) == KL_NAMES_OTHER_SIGNATURE) {
            show_relative(g, other);
            last = other->name.text; /* a constructor has two symbols */
            shown++;
        }
    return library;
}

static void conclude_signature(const kl_group *g) {
    const kl_relative *relative = g->first->related[KL_NAMES_OTHER_SIGNATURE];
    const char *library = kl_object_name(relative->object);
    if (relative->object == g->first->needer) {
        kl_summary(g->finding, "%s needs %s, and itself defines that name with another signature.",
                   g->needer, g->subject);
        kl_evidence(g->finding, "If both overloads should exist, the cause is definition-missing.");
        kl_fix(g->finding, "Make the declaration and the definition agree, then rebuild from "
                           "scratch: an object may be left from an older header.");
        return;
    }
    kl_summary(g->finding,
               "%s was built against another release of %s, which gave %s another signature.",
               g->needer, library, g->subject);
    kl_evidence(g->finding, "The library is %s", relative->object->place.path);
    if (!strstr(g->first->symbol, "St3__1") != !strstr(relative->symbol, "St3__1"))
        kl_evidence(g->finding,
                    "One side uses libc++ (std::__1) and the other does not. If so, the "
                    "release is right, and both must use one C++ library.");
    kl_fix(g->finding,
           "Rebuild %s from scratch against the %s that is installed, or install the "
           "release that it was built against.",
           g->needer, library);
    advise_rebuild(g);
}

/* vtable-missing, library-lacks-symbol and definition-missing. The file that defines names in the
 * deepest shared scope owns the missing one. A tie goes to the library. */

static bool is_owned_by_library(const kl_missing *m) {
    const kl_owner *library = &m->library, *own = &m->own;
    if (!library->object || library->depth != own->depth)
        return library->depth > own->depth;
    return library->is_firm || !own->is_firm;
}

static bool is_own_vtable(const kl_missing *m) {
    return kl_starts_with_any(m->symbol, "_ZTV _ZTI _ZTT") && !is_owned_by_library(m);
}

static const char *scope_text(const kl_group *g, const kl_missing *m, size_t depth) {
    kl_buf text = {0};
    for (size_t i = 0; i < depth && i < m->stem.count; i++)
        kl_buf_printf(&text, "%.*s%s", (int)m->stem.pieces[i].length, m->stem.pieces[i].text,
                      m->stem.is_words ? "" : "::");
    return kl_keep(g->exam->arena, kl_buf_take(&text));
}

static void show_owner(const kl_group *g, const kl_missing *m, const kl_owner *owner) {
    if (owner->count)
        kl_evidence(g->finding, "%s defines %zu other name%s with %s", owner->object->place.path,
                    owner->count, owner->count == 1 ? " that starts" : "s that start",
                    scope_text(g, m, owner->depth));
}

static const kl_object *describe_own(const kl_group *g, const kl_missing *m) {
    if (m->unlinked_object)
        kl_evidence(g->finding, "%s defines it, so that object was left out of the link.",
                    m->unlinked_object);
    return NULL;
}

static void conclude_vtable(const kl_group *g) {
    kl_summary(g->finding,
               "%s needs the %s: the first virtual function of that class that is not "
               "inline has no definition.",
               g->needer, g->subject);
    kl_evidence(g->finding, "The compiler emits a class's vtable and typeinfo with that function.");
    show_owner(g, g->first, &g->first->own);
    kl_advise_vtable(g->finding, class_name(g));
}

/* A function that moved to another namespace keeps its own name. */
static const kl_relative *find_namesake(const kl_group *g, const kl_missing *m,
                                        const kl_object *library, kl_relative *out) {
    const char *leaf = m->name.parts[m->name.part_count - 1].identifier;
    const char *counted = kl_say(g->exam->arena, "%zu%s", strlen(leaf), leaf);
    const kl_elf_symbols *symbols = &library->dynamic->symbols;
    for (size_t i = 0, tries = 0; i < symbols->count && tries < 50 && !*m->name.special; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(symbols, i, &symbol);
        if (kl_symbol_is_exported(&symbol) && (strstr(name, counted) || kl_equal(name, leaf)) &&
            ++tries && kl_name_of_symbol(g->exam->arena, name, &out->name) &&
            kl_equal(out->name.parts[out->name.part_count - 1].identifier, leaf)) {
            out->object = library;
            return out;
        }
    }
    return NULL;
}

static const kl_object *describe_lacking(const kl_group *g, const kl_missing *m) {
    kl_relative namesake;
    if (m == g->first || m->library.object != g->first->library.object)
        show_owner(g, m, &m->library);
    if (m->version && m->version->file)
        kl_evidence(g->finding, "It was in %s when %s was linked.", m->version->file, g->needer);
    if (find_namesake(g, m, m->library.object, &namesake))
        kl_evidence(g->finding, "It has that name in another scope: %s", namesake.name.text);
    describe_own(g, m);
    return m->library.object;
}

static void conclude_lacking(const kl_group *g) {
    const kl_missing *m = g->first;
    const char *library = kl_object_name(m->library.object);
    kl_summary(g->finding, "%s needs %s, which this release of %s does not have.", g->needer,
               g->subject, library);
    if (!kl_elf_symbol_table(&m->library.object->dynamic->elf, SHT_SYMTAB).count)
        kl_evidence(g->finding,
                    "%s is stripped, so the cause could also be symbol-hidden: it may "
                    "have the function and not export it.",
                    library);
    if (m->own.object && m->own.depth == m->library.depth)
        kl_evidence(g->finding,
                    "%s has such names too. If this one is its own, the cause is "
                    "definition-missing.",
                    g->needer);
    if (kl_advise_public_api(g->finding, &m->name))
        return;
    kl_fix(g->finding,
           "Install the release of %s that %s was built against, or rebuild it from "
           "scratch against the one that is installed.",
           library, g->needer);
    advise_rebuild(g);
}

static bool always(const kl_missing *m) {
    return m;
}

static void conclude_undefined(const kl_group *g) {
    const kl_missing *m = g->first;
    kl_summary(g->finding, "%s needs %s, which nothing defines.", g->needer, g->subject);
    show_owner(g, m, &m->own);
    if (m->library.object)
        kl_evidence(g->finding,
                    "%s has names that start with %s too. If this one should be among "
                    "them, the cause is library-lacks-symbol.",
                    kl_object_name(m->library.object), scope_text(g, m, m->library.depth));
    else if (!m->own.object)
        kl_evidence(g->finding,
                    "No loaded file has a name like it. If it belongs to a library that "
                    "is not installed, the cause is library-not-linked. If the program "
                    "that loads this file defines it, all is well.");
    if (kl_starts_with_any(m->symbol, "PyArray_API PyUFunc_API") ||
        kl_ends_with(m->symbol, "ARRAY_API"))
        kl_fix(g->finding,
               "This is NumPy's table of functions. One source file must include NumPy's "
               "header without NO_IMPORT_ARRAY, and call import_array().");
    else if (m->name.is_cxx && !m->name.is_function && m->name.part_count > 1)
        kl_fix(g->finding,
               "Define the variable in one source file, or add that file to the build. "
               "A static member that is only declared can also be made inline (C++17).");
    else
        kl_fix(g->finding,
               "Add the source file that defines it to the build of %s, or write the "
               "definition. Check that no #if leaves it out, and that a template or "
               "inline function is defined in its header.",
               g->needer);
    kl_fix(g->finding, "To have the linker report such symbols, link with:");
    kl_paste(g->finding, "%s",
             kl_is_python_module(m->needer->place.path, m->needer->dynamic)
                 ? "-Wl,--no-undefined -Wl,--warn-unresolved-symbols"
                 : "-Wl,--no-undefined");
}

const kl_rule kl_rules[] = {
    {KL_CAUSE_LIBRARY_SHADOWED, kl_gather_copies, is_in_other_copy, describe_shadowed,
     conclude_shadowed, false},
    {KL_CAUSE_SYMBOL_VERSION_MISSING, NULL, has_other_version, describe_version, conclude_version,
     false},
    {KL_CAUSE_PYTHON_VERSION_MISMATCH, NULL, is_python_symbol, NULL, conclude_python, false},
    {KL_CAUSE_DEVICE_OBJECT_MISSING, NULL, is_fatbin_wrapper, NULL, conclude_device_object, false},
    {KL_CAUSE_DEVICE_LINK_MISSING, NULL, is_device_registration, NULL, conclude_device_link, false},
    {KL_CAUSE_SYMBOL_HIDDEN, kl_gather_hidden, is_hidden, describe_hidden, conclude_hidden, false},
    {KL_CAUSE_LIBRARY_SHADOWED, kl_gather_exporters, is_in_other_copy, describe_shadowed,
     conclude_shadowed, false},
    {KL_CAUSE_LIBRARY_NOT_LINKED, NULL, has_exporter, NULL, conclude_not_linked, true},
    {KL_CAUSE_CXX11_ABI_MISMATCH, kl_gather_relatives, has_other_abi, describe_abi, conclude_abi,
     false},
    {KL_CAUSE_EXTERN_C_MISMATCH, NULL, has_other_linkage, describe_linkage, conclude_linkage,
     false},
    {KL_CAUSE_RTTI_MISMATCH, NULL, has_vtable_only, describe_rtti, conclude_rtti, false},
    {KL_CAUSE_TEMPLATE_NOT_INSTANTIATED, NULL, has_other_instantiation, describe_template,
     conclude_template, false},
    {KL_CAUSE_SIGNATURE_CHANGED, NULL, has_other_signature, describe_signature, conclude_signature,
     false},
    {KL_CAUSE_VTABLE_MISSING, NULL, is_own_vtable, describe_own, conclude_vtable, true},
    {KL_CAUSE_LIBRARY_LACKS_SYMBOL, NULL, is_owned_by_library, describe_lacking, conclude_lacking,
     true},
    {KL_CAUSE_LIBRARY_NOT_LINKED, NULL, is_of_absent_runtime, NULL, conclude_not_linked, true},
    {KL_CAUSE_DEFINITION_MISSING, NULL, always, describe_own, conclude_undefined, true},
};

const size_t kl_rule_count = KL_COUNT(kl_rules);

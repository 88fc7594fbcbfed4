/* What an undefined symbol tells when the files are not here: the likeliest cause, and the others
 * that would give the same message. */
#include "base/text.h"
#include "doctor/doctor.h"
#include "doctor/known.h"

typedef struct guess {
    kl_report *report;
    const char *needer, *symbol, *version;
    kl_name name;
    const char *subject;
} guess;

static kl_finding *add(const guess *g, kl_cause cause) {
    kl_finding *finding = kl_report_add(g->report, cause);
    kl_evidence(finding, "%s needs: %s", g->needer, g->name.text);
    if (g->name.is_cxx && !kl_equal(g->symbol, g->name.text))
        kl_evidence(finding, "As a symbol: %s", g->symbol);
    return finding;
}

static bool guess_device_code(const guess *g) {
    bool object = kl_starts_with(g->symbol, KL_FATBIN_WRAPPER);
    if (!object && !kl_starts_with(g->symbol, KL_DEVICE_REGISTRATION))
        return false;
    kl_finding *finding =
        add(g, object ? KL_CAUSE_DEVICE_OBJECT_MISSING : KL_CAUSE_DEVICE_LINK_MISSING);
    kl_summary(finding,
               object ? "The object made from %s was left out of the link, which did get the "
                        "output of nvcc -dlink."
                      : "The relocatable device code from %s was not device-linked.",
               kl_device_source(finding->arena, g->symbol));
    (object ? kl_advise_device_object : kl_advise_device_link)(finding, g->symbol);
    return true;
}

static bool guess_python(const guess *g) {
    if (!kl_is_python_symbol(g->symbol))
        return false;
    kl_finding *finding = add(g, KL_CAUSE_PYTHON_VERSION_MISMATCH);
    kl_summary(finding,
               "%s comes from the interpreter, and this one lacks it: the file was built for "
               "another Python.",
               g->subject);
    kl_evidence(finding, "A program that embeds Python gets the same message if it opens libpython "
                         "without RTLD_GLOBAL.");
    kl_fix(finding,
           "Run the Python that the file was built for, or rebuild it with the one that failed.");
    kl_advise_rebuild(finding, NULL);
    return true;
}

static bool guess_versioned(const guess *g) {
    if (!g->version)
        return false;
    kl_finding *finding = add(g, KL_CAUSE_LIBRARY_SHADOWED);
    kl_summary(
        finding,
        "%s, of version %s, was there at link time, so an older copy of its library was loaded.",
        g->subject, g->version);
    kl_evidence(finding, "If no newer copy is installed, the cause is library-lacks-symbol.");
    kl_fix(finding, "Take the folder with the older copy out of LD_LIBRARY_PATH, or upgrade that "
                    "library. To see whether that variable is at fault, try again after:");
    kl_paste(finding, "unset LD_LIBRARY_PATH");
    return true;
}

/* The library that should have the symbol is named when dlsym fails on it. */
static bool guess_lookup(const guess *g) {
    const kl_runtime *runtime = kl_runtime_of_symbol(g->symbol);
    if (!runtime || runtime != kl_runtime_of_library(g->needer))
        return false;
    kl_finding *finding = kl_report_add(g->report, KL_CAUSE_LIBRARY_LACKS_SYMBOL);
    kl_summary(finding, "%s was looked up in %s, and that release does not have it.", g->subject,
               g->needer);
    kl_evidence(finding, "If a newer copy is installed too, the cause is library-shadowed.");
    kl_fix(finding, "Upgrade that library, or take the old copy's folder out of LD_LIBRARY_PATH.");
    return true;
}

/* PyTorch's and NVIDIA's libraries loaded when they were released, so no link was forgotten. */
static bool guess_released(const guess *g) {
    if (!kl_is_torch_library(g->needer) && !kl_is_nvidia_library(g->needer))
        return false;
    const kl_runtime *runtime = kl_runtime_of_symbol(g->symbol);
    kl_finding *finding = add(g, KL_CAUSE_LIBRARY_SHADOWED);
    kl_summary(finding,
               "%s was probably loaded with another release of %s than it was built with, "
               "which lacks %s.",
               g->needer, runtime ? runtime->library : "one of its dependencies", g->subject);
    kl_evidence(finding,
                "If the right release is not installed at all, the cause is library-lacks-symbol.");
    kl_fix(finding,
           "Install the package and its dependencies again, all from pip or all from conda. "
           "First see whether a search path picks another copy, by trying again after:");
    kl_paste(finding, "unset LD_LIBRARY_PATH LD_PRELOAD");
    return true;
}

static bool guess_torch_python(const guess *g) {
    if (!kl_starts_with(g->symbol, "THP") &&
        !kl_starts_with_any(
            g->subject,
            "THPVariable pybind11::detail::type_caster<at:: pybind11::detail::type_caster<c10::"))
        return false;
    kl_finding *finding = add(g, KL_CAUSE_LIBRARY_NOT_LINKED);
    kl_summary(finding, "%s belongs to libtorch_python.so, which was probably not linked.",
               g->subject);
    kl_evidence(finding, "If it was, the file was built against another release of PyTorch: "
                         "signature-changed or library-lacks-symbol.");
    kl_fix(finding, "Add this to the link, after the objects:");
    kl_paste(finding, "-LTORCH_FOLDER/lib -ltorch_python");
    return true;
}

static bool guess_runtime(const guess *g) {
    const kl_runtime *runtime = kl_runtime_of_symbol(g->symbol);
    if (!runtime)
        return false;
    kl_finding *finding = add(g, KL_CAUSE_LIBRARY_NOT_LINKED);
    kl_summary(finding, "%s belongs to %s, which was probably not linked.", g->subject,
               runtime->library);
    kl_evidence(finding, "If it was, the copy that is loaded is older than the one built against: "
                         "library-shadowed or library-lacks-symbol.");
    kl_fix(finding, "%s%sAdd this to the link, after the objects:", runtime->advice,
           *runtime->advice ? " " : "");
    kl_paste(finding, "%s", runtime->flag);
    return true;
}

static bool guess_private(const guess *g) {
    if (!kl_starts_with_any(g->subject, "at::cuda::blas:: at::cuda::solver:: at::native::"))
        return false;
    kl_finding *finding = add(g, KL_CAUSE_SYMBOL_HIDDEN);
    kl_summary(finding,
               "%s is internal to PyTorch: a header declares it, but %s does not export it.",
               g->subject, strstr(g->subject, "cuda") ? "libtorch_cuda.so" : "the library");
    kl_evidence(finding,
                "If your PyTorch has no such function at all, the cause is library-lacks-symbol.");
    if (!kl_advise_public_api(finding, &g->name))
        kl_fix(finding, "Call the public operator in the at:: namespace instead.");
    return true;
}

static bool guess_class(const guess *g) {
    bool typeinfo = kl_equal(g->name.special, "typeinfo for ");
    if ((!typeinfo && !kl_equal(g->name.special, "vtable for ")) || kl_is_torch_name(&g->name))
        return false;
    const char *class_name = kl_name_join(&g->report->arena, &g->name, g->name.part_count);
    kl_finding *finding = add(g, typeinfo ? KL_CAUSE_RTTI_MISMATCH : KL_CAUSE_VTABLE_MISSING);
    if (typeinfo) {
        kl_summary(finding, "The library that defines %s was probably compiled without RTTI.",
                   class_name);
        kl_evidence(finding, "If the class is your own, a virtual function of it has no "
                             "definition: vtable-missing.");
        kl_fix(finding, "Rebuild that library with RTTI, or compile your code with:");
        kl_paste(finding, "-fno-rtti");
    } else {
        kl_summary(finding,
                   "The first virtual function of %s that is not inline has no definition.",
                   class_name);
        kl_evidence(finding, "If the class is a library's, the cause is library-not-linked or "
                             "library-lacks-symbol.");
        kl_advise_vtable(finding, class_name);
    }
    return true;
}

static bool guess_string_abi(const guess *g) {
    bool is_new = kl_has_cxx11_abi(g->symbol) || strstr(g->name.text, "cxx11");
    if (!is_new && !strstr(g->name.text, "std::string"))
        return false;
    kl_finding *finding = add(g, KL_CAUSE_CXX11_ABI_MISMATCH);
    kl_summary(finding,
               "%s was compiled with _GLIBCXX_USE_CXX11_ABI=%d, and the library that has %s "
               "probably with %d.",
               g->needer, is_new, g->subject, !is_new);
    kl_evidence(finding,
                "If both use one ABI, the library is of another release: signature-changed.");
    if (kl_is_torch_name(&g->name))
        kl_evidence(finding, "torch.compiled_with_cxx11_abi() tells PyTorch's side.");
    kl_fix(finding, "Install the build for the library's ABI, or compile with:");
    kl_paste(finding, "-D_GLIBCXX_USE_CXX11_ABI=%d", !is_new);
    return true;
}

static bool guess_template(const guess *g) {
    const char *wanted, *why, *substitute = kl_usual_substitute(&g->name, &wanted, &why);
    if (!substitute && !g->name.parts[g->name.part_count - 1].is_template &&
        (kl_is_torch_name(&g->name) || !strchr(g->subject, '<') || strstr(g->subject, "operator<")))
        return false;
    kl_finding *finding = add(g, KL_CAUSE_TEMPLATE_NOT_INSTANTIATED);
    kl_summary(finding, "%s is a template that was probably not compiled for these arguments.",
               g->subject);
    kl_evidence(finding, "If it was, the cause is symbol-hidden or signature-changed.");
    if (substitute)
        kl_fix(finding, "In place of %s, use %s %s.", wanted, substitute, why);
    else
        kl_fix(finding, "Use arguments that it is compiled for, instantiate these beside its "
                        "definition, or move the definition into the header.");
    return true;
}

static bool guess_torch(const guess *g) {
    if (!kl_is_torch_name(&g->name))
        return false;
    kl_finding *finding =
        add(g, g->name.is_function ? KL_CAUSE_SIGNATURE_CHANGED : KL_CAUSE_LIBRARY_LACKS_SYMBOL);
    kl_summary(finding,
               "%s was probably built against another release of PyTorch, which %s belongs to.",
               g->needer, g->subject);
    kl_evidence(finding, "That release may have changed it (signature-changed) or dropped it "
                         "(library-lacks-symbol). If the file was built against this very release, "
                         "the cause is library-not-linked.");
    kl_fix(finding, "Install the PyTorch release that the file was built for, or rebuild it.");
    kl_advise_rebuild(finding, NULL);
    return true;
}

static bool guess_anything(const guess *g) {
    kl_finding *finding = add(g, KL_CAUSE_DEFINITION_MISSING);
    kl_summary(finding, "Nothing that was loaded defines %s.", g->subject);
    kl_evidence(finding,
                "If it is a library's, that library was not linked (library-not-linked) or "
                "is of another release (library-lacks-symbol%s).",
                g->name.is_function ? ", signature-changed" : "");
    if (g->name.part_count == 1)
        kl_evidence(
            finding,
            "It has %s linkage. If the definition has the other, the cause is extern-c-mismatch.",
            g->name.is_cxx ? "C++" : "C");
    kl_fix(finding,
           "If it is yours, define it, or add its source file to the build. Otherwise link "
           "the library that has it, after the objects.");
    return true;
}

void kl_guess_from_symbol(kl_report *report, const char *needer, const char *symbol,
                          const char *version) {
    static bool (*const guesses[])(const guess *) = {
        guess_device_code,  guess_python,  guess_versioned, guess_lookup, guess_released,
        guess_torch_python, guess_runtime, guess_private,   guess_class,  guess_string_abi,
        guess_template,     guess_torch,   guess_anything};
    guess g = {report, needer, symbol, version, .subject = NULL};
    bool is_demangled = strpbrk(symbol, ":( <");
    if (!(is_demangled ? kl_name_parse : kl_name_of_symbol)(&report->arena, symbol, &g.name))
        return;
    g.subject = kl_short_name(&report->arena, &g.name);
    for (size_t i = 0; !guesses[i](&g);)
        i++;
    if (report->finding_count)
        report->findings[report->finding_count - 1]->symbol = symbol;
}

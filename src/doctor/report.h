/* What the doctor found, as data. The JSON and the text are two renderings of it.
 * Adding never fails visibly: whoever makes a report checks kl_alloc_failures() at the end. */
#ifndef KL_DOCTOR_REPORT_H
#define KL_DOCTOR_REPORT_H

#include "base/error.h"

/* Most important first: where several fit, the earlier is the cause. The ids never change. */
#define KL_CAUSES(X)                                                                               \
    X(FILES_MISSING, "files-missing")                                                              \
    X(PACKAGES_CONFLICT, "packages-conflict")                                                      \
    X(REQUIREMENT_UNMET, "requirement-unmet")                                                      \
    X(NOT_A_LIBRARY, "not-a-library")                                                              \
    X(FILE_TRUNCATED, "file-truncated")                                                            \
    X(WRONG_ARCHITECTURE, "wrong-architecture")                                                    \
    X(DRIVER_MISSING, "driver-missing")                                                            \
    X(RUNPATH_NOT_INHERITED, "runpath-not-inherited")                                              \
    X(SONAME_MISMATCH, "soname-mismatch")                                                          \
    X(LIBRARY_NOT_FOUND, "library-not-found")                                                      \
    X(LIBRARY_SHADOWED, "library-shadowed")                                                        \
    X(SYMBOL_VERSION_MISSING, "symbol-version-missing")                                            \
    X(PYTHON_VERSION_MISMATCH, "python-version-mismatch")                                          \
    X(DEVICE_OBJECT_MISSING, "device-object-missing")                                              \
    X(DEVICE_LINK_MISSING, "device-link-missing")                                                  \
    X(SYMBOL_HIDDEN, "symbol-hidden")                                                              \
    X(LIBRARY_NOT_LINKED, "library-not-linked")                                                    \
    X(CXX11_ABI_MISMATCH, "cxx11-abi-mismatch")                                                    \
    X(EXTERN_C_MISMATCH, "extern-c-mismatch")                                                      \
    X(RTTI_MISMATCH, "rtti-mismatch")                                                              \
    X(TEMPLATE_NOT_INSTANTIATED, "template-not-instantiated")                                      \
    X(SIGNATURE_CHANGED, "signature-changed")                                                      \
    X(VTABLE_MISSING, "vtable-missing")                                                            \
    X(LIBRARY_LACKS_SYMBOL, "library-lacks-symbol")                                                \
    X(DEFINITION_MISSING, "definition-missing")                                                    \
    X(MODULE_INIT_MISSING, "module-init-missing")                                                  \
    X(STATIC_TLS_EXHAUSTED, "static-tls-exhausted")                                                \
    X(EXECUTABLE_STACK, "executable-stack")                                                        \
    X(NUMPY_ABI_MISMATCH, "numpy-abi-mismatch")                                                    \
    X(MODULE_MISSING, "module-missing")                                                            \
    X(RELEASE_MISMATCH, "release-mismatch")                                                        \
    X(IMPORT_CRASHED, "import-crashed")                                                            \
    X(UNEXPLAINED_ERROR, "unexplained-error")                                                      \
    X(NO_CODE_FOR_GPU, "no-code-for-gpu")                                                          \
    X(PTX_TOO_NEW, "ptx-too-new")                                                                  \
    X(TWO_CUDA_RUNTIMES, "two-cuda-runtimes")                                                      \
    X(DUPLICATE_INSTALL, "duplicate-install")                                                      \
    X(MODULE_SHADOWED, "module-shadowed")                                                          \
    X(DRIVER_TOO_OLD, "driver-too-old")                                                            \
    X(HOST_COMPILER_MISMATCH, "host-compiler-mismatch")

#define KL_DECLARE_CAUSE(name, id) KL_CAUSE_##name,
typedef enum kl_cause { KL_CAUSES(KL_DECLARE_CAUSE) } kl_cause;

const char *kl_cause_id(kl_cause cause);

typedef struct kl_finding {
    kl_cause cause;
    bool is_error; /* false at first for the causes from no-code-for-gpu on */
    const char *summary;
    const char *package; /* the name of the one at fault, or NULL */
    bool is_aside;       /* true of the package, but not known to matter */
    kl_strings commands; /* the words of each, and then an empty one */
    kl_strings evidence;
    kl_strings fix;        /* paragraphs, and lines to paste, which start with KL_PASTE */
    kl_strings chain;      /* each file needs the next */
    const char *chain_end; /* a remark on the last of the chain, or NULL */
    /* What the finding rests on, for blame.c. Each may be NULL, and none is rendered or merged. */
    const char *needer, *provider; /* paths; the provider is the file at fault, if it is unusable */
    const char *library;           /* the name of one that is nowhere on this machine */
    const char *symbol;
    kl_arena *arena;
} kl_finding;

#define KL_PASTE "  "

typedef enum kl_verdict { KL_NO_FILE, KL_LOADS, KL_FAILS } kl_verdict;

struct kl_report {
    const char *path;    /* NULL if the report is not about a file */
    const char *title;   /* the text's first line, for a report with no verdict */
    const char *subject; /* what the text gives the verdict on, if that is not the path */
    kl_verdict verdict;
    kl_strings assumes, notes;
    kl_finding **findings;
    size_t finding_count;
    bool is_group;
    bool is_brief;       /* the text is one page, to paste into a bug report */
    kl_report **reports; /* a group's members */
    size_t report_count;
    char *json, *text;
    kl_finding spare; /* takes what is added once memory has run out */
    kl_arena arena;
};

/* NULL without memory. path may be NULL. */
kl_report *kl_report_new(const char *path);
kl_report *kl_report_add_member(kl_report *group, const char *path);
/* Never NULL. */
kl_finding *kl_report_add(kl_report *report, kl_cause cause);
void kl_report_note(kl_report *report, const char *format, ...) KL_PRINTF(2, 3); /* once each */
void kl_report_drop_errors(kl_report *report);
/* Makes a warning of each finding from the first on. */
void kl_report_soften(kl_report *report, size_t first);
kl_finding *kl_report_copy(kl_report *report, const kl_finding *from);
/* Copies into report what it does not say already. */
void kl_report_merge(kl_report *report, const kl_report *other);
/* Replaces the folder that a wheel was unpacked in with the wheel's path. A command cannot reach
 * into a wheel, so lines to paste get SITE_PACKAGES instead. */
void kl_report_replace_root(kl_report *report, const char *from, const char *to);
/* Orders the findings, those of a group's members too, keeps the first of each package, and sets a
 * group's verdict. */
void kl_report_settle(kl_report *report);

void kl_summary(kl_finding *finding, const char *format, ...) KL_PRINTF(2, 3);
#define kl_evidence(finding, ...) kl_strings_addf(&(finding)->evidence, __VA_ARGS__)
#define kl_fix(finding, ...) kl_strings_addf(&(finding)->fix, __VA_ARGS__)
#define kl_paste(finding, ...) kl_strings_addf(&(finding)->fix, KL_PASTE __VA_ARGS__)
/* Adds a command, whose argv ends with NULL, to the commands and as a line to paste. */
void kl_command(kl_finding *finding, const char *const *argv);

/* Text that lives in arena. Without memory these give "" and set arena->failed. */
const char *kl_quote(kl_arena *arena, const char *word); /* one word of a shell command */
/* "a, b and c", or "a, b and 5 more" beyond limit. */
const char *kl_listing(kl_arena *arena, const kl_strings *items, size_t limit);

/* render.c: sets the JSON and the text of a settled report, and of its members. */
void kl_report_render(kl_report *report);
/* For 80 columns. */
void kl_report_write_text(const kl_report *report, bool colour, kl_buf *out);

#endif

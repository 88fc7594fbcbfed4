/* The examination of one file: the model loads it, and each kind of fault has a file here that
 * explains it. */
#ifndef KL_DOCTOR_EXAM_H
#define KL_DOCTOR_EXAM_H

#include "doctor/interpreter.h"
#include "doctor/report.h"
#include "loader/load.h"
#include "package/package.h"

typedef struct kl_seen_gpu {
    const char *name;
    unsigned sm;
} kl_seen_gpu;

/* A library that was loaded without fault on behalf of a file examined. */
typedef struct kl_served {
    const kl_library_file *file;
    const char *user;
} kl_served;

/* A library that a real import asked the loader for. */
typedef struct kl_opening {
    const char *name;  /* a path, or a name to search for */
    const char *error; /* NULL unless it failed */
    bool is_global, is_module, has_returned;
} kl_opening;

/* What the examinations of one run share. A step that lacks memory leaves its work out, and the run
 * then fails at its end, because kl_alloc_failures() has changed. */
typedef struct kl_doctor {
    kl_system system;
    kl_arena *arena; /* that of system */
    size_t failures; /* of allocations, before it began */
    kl_interpreter python;
    const char *no_python; /* why there is no interpreter, or NULL */
    kl_strings after;
    kl_packages packages;      /* kl_installed fills it */
    const kl_opening *earlier; /* what the process had opened before the file under examination */
    size_t earlier_count;
    const char *wheel_root; /* where the wheel under examination is unpacked, or NULL */
    const char *built_for;  /* the folder that a library just built is going to, or NULL */
    bool imports_torch;     /* PyTorch itself is what the user asked about */
    bool only_warns;        /* a real import has given the verdict */
    kl_map versions_met;    /* the symbol versions of modules that were found to load */
    kl_strings shipped;     /* the libraries in Python's packages, once has_shipped is set */
    bool has_shipped, has_gpus;
    const char *driver_path, *no_gpu; /* these and the rest once has_gpus is set */
    unsigned driver_version;
    kl_seen_gpu *gpus;
    size_t gpu_count;
    kl_served *served;
    size_t served_count;
} kl_doctor;

typedef struct kl_exam {
    kl_doctor *doctor;
    kl_arena *arena;
    kl_report *report;
    const char *path, *dir; /* absolute */
    bool by_import;         /* the user said that it is imported */
    kl_loader load;
    const kl_object *target;
    const char *torch_dir; /* of the installed PyTorch, or NULL */
} kl_exam;

/* exam.c */
void kl_examine(kl_doctor *doctor, const char *path, bool by_import, kl_report *report);
/* Says whether the loader would take the library, and explains nothing. */
typedef enum kl_outlook { KL_WOULD_LOAD, KL_WOULD_FAIL, KL_LACKS_VERSION } kl_outlook;
kl_outlook kl_try_loading(kl_doctor *doctor, const char *path);

/* chain.c */
/* Sets the finding's chain: from the file examined to needer, then to provider, which may be NULL.
 */
void kl_exam_chain(kl_exam *exam, kl_finding *finding, const kl_object *needer,
                   const kl_object *provider);
/* "LD_LIBRARY_PATH", "the RUNPATH of libx.so" and so on. */
const char *kl_exam_source(kl_exam *exam, const kl_search_place *place);

/* files.c: says why the file cannot be loaded, whatever its dependencies. */
kl_finding *kl_explain_file(kl_exam *exam, const char *path, const kl_library_file *file);

/* libraries.c, versions.c, symbols.c */
void kl_explain_libraries(kl_exam *exam);
void kl_explain_versions(kl_exam *exam);
void kl_explain_symbols(kl_exam *exam);

/* versions.c: a copy of a loaded library that lost to it. */
typedef struct kl_copy {
    const kl_object *chosen, *needer;
    kl_search_place place;
} kl_copy;

/* The caller frees the array. */
kl_copy *kl_exam_copies(kl_exam *exam, size_t *count);
/* Adds both copies and the settings behind them to the evidence, and the fix. */
void kl_explain_shadowing(kl_exam *exam, kl_finding *finding, const kl_copy *copy);

/* module.c */
bool kl_is_python_module(const char *path, const kl_dynamic *dynamic);
bool kl_is_for_numpy_1(kl_doctor *doctor, const char *path, const kl_dynamic *dynamic);
void kl_explain_module(kl_exam *exam);

/* packages.c */
kl_packages *kl_installed(kl_doctor *doctor);
/* The folder of the package with this name, which may be dotted, or NULL. */
const char *kl_package_dir(kl_doctor *doctor, const char *name);
/* Does to the load what importing the package would. */
void kl_package_import(kl_exam *exam, const char *name);
/* A package whose import would mend a fault of the load, or NULL. */
const char *kl_package_wanted(kl_exam *exam);
const kl_strings *kl_shipped_libraries(kl_doctor *doctor);
/* Warns if the first of the matches for name hides another, or is installed twice. */
void kl_warn_of_rivals(kl_doctor *doctor, kl_report *report, const char *name,
                       const kl_imports *matches);
/* Calls kl_warn_of_rivals for the top package of a name, which may be dotted, on sys.path. */
void kl_check_installs(kl_doctor *doctor, kl_report *report, const char *name);
void kl_describe_packages(kl_exam *exam);
/* Notes the version and C++ ABI of the PyTorch in dir. Returns its CUDA release, or 0. */
unsigned kl_describe_torch(kl_doctor *doctor, kl_report *report, const char *dir);

/* gpu.c */
void kl_find_gpus(kl_doctor *doctor);
void kl_warn_of_device_code(kl_exam *exam);

/* walk.c */
/* Appends the files below root whose names are those of libraries, nearest first. It follows no
 * link to a folder, goes at most depth folders down, and opens at most budget of them. */
void kl_walk_libraries(const char *root, size_t depth, size_t budget, kl_strings *out);

#endif

/* Dependencies that the loader does not find, or finds unusable. */
#include "base/text.h"
#include "doctor/exam.h"
#include "doctor/known.h"

#include <errno.h>
#include <glob.h>
#include <unistd.h>

enum { NEARBY_DEPTH = 5, NEARBY_BUDGET = 600, NEARBY_PARENTS = 2, MOST_SEARCHED_FOR = 12 };

/* One library that is not loaded, with the places where the loader looked for it. */
typedef struct absence {
    kl_exam *exam;
    struct shared_finding *latest; /* by cause */
    const kl_object *needer;
    const char *name;
    kl_trail trail;
    const char *elsewhere; /* a usable copy off the search path, or NULL */
} absence;

static bool is_usable(kl_exam *exam, const char *path) {
    const kl_library_file *file = kl_system_file(&exam->doctor->system, path);
    return file && file->state == KL_FILE_SHARED;
}

static const char *pick_copy(const absence *a, const kl_strings *paths) {
    for (size_t i = 0; i < paths->count; i++)
        if (kl_equal(kl_path_base(paths->items[i]), kl_path_base(a->name)) &&
            is_usable(a->exam, paths->items[i]))
            return kl_arena_printf(a->exam->arena, "%s", paths->items[i]);
    return NULL;
}

static void add_matches(const char *pattern, kl_strings *out) {
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0)
        kl_strings_add_all(out, (const char *const *)found.gl_pathv);
    globfree(&found);
}

/* Looks below the file examined, in Python's packages, where SDKs go, then in the folders above. */
static const char *find_elsewhere(const absence *a) {
    static const char *const usual[] = {"/usr/local/cuda*/lib64",
                                        "/usr/local/cuda*/extras/*/lib64",
                                        "/usr/local/lib*",
                                        "/usr/lib/*",
                                        "/opt/*/lib*",
                                        "/usr/lib/*-linux-gnu/*"};
    kl_exam *exam = a->exam;
    const char *name = kl_path_base(a->name), *dir = exam->dir;
    kl_strings paths = {0};
    kl_strings_addf(&paths, "%s/%s", a->needer->origin, name);
    kl_walk_libraries(dir, NEARBY_DEPTH, NEARBY_BUDGET, &paths);
    const char *prefixes[] = {exam->doctor->python.prefix, kl_env("CONDA_PREFIX"),
                              kl_env("CUDA_HOME")};
    for (size_t i = 0; i < 2 * KL_COUNT(prefixes); i++)
        if (prefixes[i / 2])
            kl_strings_addf(&paths, "%s/lib%s/%s", prefixes[i / 2], i % 2 ? "64" : "", name);
    const char *found = pick_copy(a, &paths);
    if (!found)
        found = pick_copy(a, kl_shipped_libraries(exam->doctor));
    for (size_t i = 0; !found && i < KL_COUNT(usual) + NEARBY_PARENTS; i++) {
        kl_strings_free(&paths);
        if (i < KL_COUNT(usual))
            add_matches(kl_arena_printf(exam->arena, "%s/%s", usual[i], name), &paths);
        else if (strlen(dir = kl_arena_take(exam->arena, kl_path_dir(dir))) > 1)
            kl_walk_libraries(dir, NEARBY_DEPTH, NEARBY_BUDGET, &paths);
        found = pick_copy(a, &paths);
    }
    kl_strings_free(&paths);
    return found;
}

/* One line for each setting that the search used. */
static void add_trail(const absence *a, kl_finding *finding) {
    kl_exam *exam = a->exam;
    for (size_t i = 0, end; i < a->trail.count; i = end) {
        const kl_search_place *first = &a->trail.places[i];
        kl_strings dirs = {0};
        for (end = i; end < a->trail.count && a->trail.places[end].source == first->source &&
                      a->trail.places[end].owner == first->owner;
             end++) {
            const char *dir = a->trail.places[end].dir;
            if (dir)
                kl_strings_add_once(&dirs,
                                    kl_is_dir(dir)
                                        ? dir
                                        : kl_arena_printf(exam->arena, "%s (no such folder)", dir));
        }
        if (first->source == KL_FROM_PATH)
            kl_evidence(finding,
                        "The name has a slash, so the loader tried only that path%s. The "
                        "linker records a path when the library has no soname.",
                        *first->path == '/' ? "" : ", from the current folder");
        else
            kl_evidence(finding, "Searched %s%s%s", kl_exam_source(exam, first),
                        dirs.count ? ": " : "", kl_listing(exam->arena, &dirs, 10));
        kl_strings_free(&dirs);
    }
    for (size_t i = 0; i < a->trail.count; i++) {
        const kl_search_place *place = &a->trail.places[i];
        char target[256];
        ssize_t length =
            place->path && !place->file ? readlink(place->path, target, sizeof target) : 0;
        if (length > 0 && !place->blocked)
            kl_evidence(finding, "%s is a broken symlink: %.*s does not exist.", place->path,
                        (int)length, target);
    }
}

/* Libraries that one file needs, and that one step would bring back, share a finding. */
typedef struct shared_finding {
    kl_finding *finding;
    const kl_object *needer;
    const char *step; /* the folder or file that the fix is about, or "" */
} shared_finding;

static const char *folder_of(const absence *a, const char *copy) {
    return copy ? kl_arena_take(a->exam->arena, kl_path_dir(copy)) : "";
}

/* NULL if the library was added to an earlier finding, with the remark. */
static kl_finding *start_finding(const absence *a, kl_cause cause, const char *step,
                                 const char *remark) {
    shared_finding *latest = &a->latest[cause];
    if (latest->finding && latest->needer == a->needer && kl_equal(latest->step, step)) {
        kl_evidence(latest->finding, "The same goes for %s%s.", a->name, remark);
        return NULL;
    }
    kl_finding *finding = kl_report_add(a->exam->report, cause);
    *latest = (shared_finding){finding, a->needer, step};
    kl_exam_chain(a->exam, finding, a->needer, NULL);
    kl_strings_add(&finding->chain, a->name);
    finding->chain_end = "not found";
    finding->library = a->elsewhere ? NULL : a->name;
    return finding;
}

/* dir as seen from $ORIGIN if the two are near each other, else as it is. */
static const char *from_origin(kl_arena *arena, const char *origin, const char *dir) {
    char *from = kl_path_real(origin), *to = kl_path_real(dir);
    kl_buf out = {0};
    kl_buf_puts(&out, "$ORIGIN");
    for (int ups = 0; from && to && *from && ups < 4; ups++) {
        if (kl_equal(to, from) || kl_path_is_below(to, from)) {
            kl_buf_puts(&out, to + strlen(from));
            dir = kl_arena_take(arena, kl_buf_take(&out));
            break;
        }
        *strrchr(from, '/') = '\0';
        kl_buf_puts(&out, "/..");
    }
    kl_buf_free(&out);
    kl_free(from);
    kl_free(to);
    return dir;
}

static void advise_folder(const absence *a, kl_finding *finding, const char *copy) {
    kl_arena *arena = a->exam->arena;
    const char *dir = folder_of(a, copy);
    const char *entry = kl_quote(arena, from_origin(arena, a->needer->origin, dir));
    if (strchr(a->name, '/')) {
        kl_fix(finding,
               "Give the library a soname (-Wl,-soname) and link again, or name it plainly:");
        kl_paste(finding, "patchelf --replace-needed %s %s %s", kl_quote(arena, a->name),
                 kl_quote(arena, kl_path_base(a->name)), kl_quote(arena, a->needer->place.path));
    }
    kl_fix(finding, "%s %s a RUNPATH to that folder: link it with -Wl,-rpath,%s, or run",
           strchr(a->name, '/') ? "Then give" : "Give", kl_object_name(a->needer), entry);
    kl_paste(finding, "patchelf --add-rpath %s %s", entry, kl_quote(arena, a->needer->place.path));
    kl_fix(finding, "Or, before starting the program:");
    kl_paste(finding, "export LD_LIBRARY_PATH=%s${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
             kl_quote(arena, dir));
}

/* The search met a file of that name that cannot be loaded, and no usable one before it. */
static bool explain_bad_copy(absence *a) {
    const kl_search_place *bad = NULL, *good = NULL;
    for (size_t i = 0; i < a->trail.count && !good; i++) {
        const kl_search_place *place = &a->trail.places[i];
        if (!place->file)
            continue;
        if (bad && kl_search_place_ends_search(bad))
            good = place->file->state == KL_FILE_SHARED ? place : NULL;
        else if (!bad || kl_search_place_ends_search(place))
            bad = place;
    }
    if (!bad)
        return false;
    kl_finding *finding = kl_explain_file(a->exam, bad->path, bad->file);
    kl_exam_chain(a->exam, finding, a->needer, NULL);
    kl_strings_add(&finding->chain, bad->path);
    finding->chain_end = "not usable";
    kl_evidence(finding, "%s needs it, and found it through %s.", kl_object_name(a->needer),
                kl_exam_source(a->exam, bad));
    if (good) {
        kl_evidence(finding, "The loader stops at that file, and never reaches the good copy %s.",
                    good->path);
        kl_fix(finding, "Or remove the file, so that the good copy is used.");
    } else if (a->elsewhere) {
        kl_evidence(finding, "A usable copy is off the search path: %s", a->elsewhere);
    }
    return true;
}

static bool explain_blocked_path(absence *a) {
    const kl_search_place *place = a->trail.places, *end = place + a->trail.count;
    while (place < end && !place->blocked)
        place++;
    if (place == end)
        return false;
    kl_finding *finding = start_finding(a, KL_CAUSE_LIBRARY_NOT_FOUND, place->path, "");
    if (!finding)
        return true;
    bool is_loop = place->blocked == ELOOP, in_folder = kl_is_dir(place->dir);
    finding->library = NULL;
    kl_summary(finding, "%s needs %s. The loader gives up on %s at %s, which %s.",
               kl_object_name(a->needer), a->name, kl_exam_source(a->exam, place),
               in_folder ? place->path : place->dir,
               is_loop ? "is a loop of symbolic links" : "leads to no folder");
    add_trail(a, finding);
    if (in_folder) {
        kl_fix(finding, "Remove the link, so that the search goes on to the later folders:");
        kl_command(finding, (const char *[]){"rm", "--", place->path, NULL});
    } else {
        kl_fix(finding, "Take %s out of %s.", place->dir, kl_exam_source(a->exam, place));
    }
    return true;
}

static bool explain_driver(absence *a) {
    if (!kl_is_driver_library(a->name))
        return false;
    kl_finding *finding = start_finding(a, KL_CAUSE_DRIVER_MISSING, "", "");
    if (!finding)
        return true;
    kl_summary(finding, "%s needs %s, which is part of the NVIDIA driver, and it is not found.",
               kl_object_name(a->needer), a->name);
    kl_evidence(finding, "%s",
                kl_is_dir("/proc/driver/nvidia")
                    ? "The driver's kernel module is loaded, so only its libraries are "
                      "missing, as in a container started without GPU access."
                    : "No NVIDIA kernel module is loaded (/proc/driver/nvidia).");
    add_trail(a, finding);
    if (a->elsewhere && !strstr(a->elsewhere, "stub"))
        kl_evidence(finding, "A file of that name is off the search path: %s", a->elsewhere);
    kl_advise_driver(finding, a->name);
    return true;
}

/* A copy in the RUNPATH or RPATH of a library that depends on the needer, directly or not. */
static const char *find_above(const absence *a, bool runpath, const kl_object **owner) {
    kl_exam *exam = a->exam;
    const char *found = NULL;
    const bool *uses = kl_loader_users(&exam->load, a->needer);
    for (size_t i = 0; uses && i < exam->load.object_count && !found; i++) {
        const kl_object *above = *owner = exam->load.objects[i];
        const char *list = runpath ? above->dynamic->runpath : above->dynamic->rpath;
        if (!list || above == a->needer || !uses[i] || strchr(a->name, '/'))
            continue;
        kl_strings dirs = {0};
        kl_loader_expand(&exam->load, above, list, &dirs);
        for (size_t j = 0; j < dirs.count && !found; j++) {
            const char *path = kl_arena_printf(exam->arena, "%s/%s", dirs.items[j], a->name);
            found = is_usable(exam, path) ? path : NULL;
        }
        kl_strings_free(&dirs);
    }
    return found;
}

static bool explain_runpath(absence *a) {
    const kl_object *above;
    const char *copy = find_above(a, true, &above), *needer = kl_object_name(a->needer);
    if (!copy)
        return false;
    kl_finding *finding = start_finding(a, KL_CAUSE_RUNPATH_NOT_INHERITED, folder_of(a, copy), "");
    if (!finding)
        return true;
    kl_summary(finding,
               "%s needs %s, which lies in the RUNPATH of %s. A RUNPATH serves only that file's "
               "direct dependencies.",
               needer, a->name, kl_object_name(above));
    kl_evidence(finding, "The library is %s", copy);
    kl_evidence(finding, "%s has the RUNPATH %s", kl_object_name(above), above->dynamic->runpath);
    if (a->needer->dynamic->runpath)
        kl_evidence(finding, "%s has the RUNPATH %s", needer, a->needer->dynamic->runpath);
    else
        kl_evidence(finding, "%s has no RUNPATH of its own.", needer);
    advise_folder(a, finding, copy);
    if (!a->needer->dynamic->runpath)
        kl_fix(finding,
               "Or link %s with -Wl,--disable-new-dtags, to get an RPATH, which is inherited.",
               kl_object_name(above));
    return true;
}

/* Releases of the library under other names than the one wanted. */
typedef struct siblings {
    const char *stem; /* "libX.so" */
    kl_strings sonames, paths;
    const char *unlinked;   /* a file with the right soname and another name */
    const char *renumbered; /* libX-2.so for libX-1.so, which may also be another library */
} siblings;

static void consider_sibling(const absence *a, siblings *s, const char *path) {
    const char *base = kl_path_base(path), *rest = base + strlen(s->stem);
    if (!s->renumbered && !kl_starts_with(base, s->stem) && kl_equal_but_for_numbers(base, a->name))
        s->renumbered = kl_arena_printf(a->exam->arena, "%s", path);
    if (!kl_starts_with(base, s->stem) || (*rest && *rest != '.') || !is_usable(a->exam, path))
        return;
    const char *soname = kl_system_file(&a->exam->doctor->system, path)->dynamic.soname;
    if (!soname || !kl_starts_with(soname, s->stem)) /* libX.so.1.2 then stands for libX.so.1 */
        soname = kl_starts_with(base, a->name) && base[strlen(a->name)] == '.' ? a->name : base;
    if (kl_equal(soname, a->name)) {
        s->unlinked = kl_arena_printf(a->exam->arena, "%s", path);
    } else if (!kl_equal(soname, s->stem) && !kl_strings_has(&s->sonames, soname)) {
        kl_strings_add(&s->sonames, soname);
        kl_strings_add(&s->paths, path);
    }
}

static siblings find_siblings(const absence *a) {
    kl_exam *exam = a->exam;
    const char *suffix = strstr(a->name, ".so.");
    siblings s = {
        .stem = suffix ? kl_arena_printf(exam->arena, "%.*s.so", (int)(suffix - a->name), a->name)
                       : a->name};
    for (size_t i = 0; i < exam->load.object_count; i++)
        consider_sibling(a, &s, exam->load.objects[i]->place.path);
    const kl_system *system = &exam->doctor->system;
    for (size_t i = 0; i < a->trail.count; i++) {
        const kl_search_place *place = &a->trail.places[i];
        kl_strings paths = {0};
        if (place->dir)
            kl_walk_libraries(place->dir, 0, 1, &paths);
        for (size_t j = 0; j < paths.count; j++)
            consider_sibling(a, &s, paths.items[j]);
        for (size_t j = 0; place->source == KL_FROM_CACHE && j < system->cache_count; j++)
            consider_sibling(a, &s, system->cache[j].path);
        kl_strings_free(&paths);
    }
    return s;
}

static void explain_soname(const absence *a, const siblings *s) {
    const char *needer = kl_object_name(a->needer), *present = s->sonames.items[0];
    kl_finding *finding = start_finding(a, KL_CAUSE_SONAME_MISMATCH, folder_of(a, a->elsewhere),
                                        kl_arena_printf(a->exam->arena, ": here is %s", present));
    if (!finding)
        return;
    kl_summary(finding, "%s was built for %s, but the release here is %s.", needer, a->name,
               kl_listing(a->exam->arena, &s->sonames, 4));
    for (size_t i = 0; i < s->paths.count; i++)
        kl_evidence(finding, "Found %s", s->paths.items[i]);
    add_trail(a, finding);
    kl_fix(finding,
           "Install a build of %s for %s, rebuild it here, or install the %srelease that has %s. "
           "Do not symlink one name to the other: the number changes when the interface does.",
           needer, present, kl_is_nvidia_library(a->name) ? "CUDA " : "", a->name);
    if (a->elsewhere) {
        kl_evidence(finding, "The release wanted is also here, off the search path: %s",
                    a->elsewhere);
        advise_folder(a, finding, a->elsewhere);
    }
}

static void advise_install(const absence *a, kl_finding *finding) {
    const kl_interpreter *python = &a->exam->doctor->python;
    if (kl_is_torch_library(a->name) && a->exam->torch_dir) {
        kl_fix(finding,
               "The PyTorch in %s has no %s, so it is another kind of build (CPU, CUDA or "
               "ROCm) or another release. Install the one that the file was built for, or "
               "rebuild the file.",
               a->exam->torch_dir, a->name);
    } else if (kl_is_torch_library(a->name)) {
        kl_fix(finding,
               "It is part of PyTorch, which %s does not have. Install torch and import "
               "torch first, or name the right interpreter with --python.",
               python->command ? python->command : "this machine");
    } else if (kl_starts_with(a->name, "libpython")) {
        kl_fix(finding, "It is the library of one Python release. Run that Python, or rebuild for "
                        "this one. An extension module need not link libpython at all.");
    } else if (kl_starts_with_any(a->name, "libc.musl- ld-musl-")) {
        kl_fix(finding, "The file was built for musl (Alpine). Install a build for glibc, such as "
                        "a manylinux wheel.");
    } else {
        kl_fix(finding,
               "Install the %s that has %s. If it is installed, add its folder to the "
               "RUNPATH of %s or to LD_LIBRARY_PATH, or first import the package that "
               "ships it (--after).",
               kl_is_nvidia_library(a->name) ? "CUDA toolkit or NVIDIA wheel" : "package", a->name,
               kl_object_name(a->needer));
    }
}

static void explain_not_found(const absence *a, const siblings *s) {
    kl_exam *exam = a->exam;
    const char *step = s->unlinked ? s->unlinked : folder_of(a, a->elsewhere);
    kl_finding *finding = start_finding(a, KL_CAUSE_LIBRARY_NOT_FOUND, step, "");
    if (!finding)
        return;
    const char *needer = kl_object_name(a->needer);
    kl_summary(finding, "%s needs %s, which is not where the loader looks.", needer, a->name);
    const kl_object *above;
    const char *copy = a->needer->dynamic->runpath ? find_above(a, false, &above) : NULL;
    if (copy)
        kl_evidence(finding,
                    "It lies in the RPATH of %s, but %s has a RUNPATH, which turns "
                    "inherited RPATHs off.",
                    kl_object_name(above), needer);
    else
        copy = a->elsewhere;
    if (copy)
        kl_evidence(finding, "A copy is off the search path: %s", copy);
    if (a->needer->dynamic->flags_1 & DF_1_NODEFLIB)
        kl_evidence(finding,
                    "%s was linked with -z nodefaultlib, so the system's folders do not count.",
                    needer);
    add_trail(a, finding);
    const char *other = s->unlinked ? s->unlinked : s->paths.count ? s->paths.items[0] : NULL;
    if (other)
        kl_evidence(finding, "%s is on the search path, but the loader goes by the file's name.",
                    other);
    if (s->renumbered)
        kl_evidence(finding,
                    "%s is here. If that is another release of it, the cause is soname-mismatch: "
                    "rebuild against that one.",
                    s->renumbered);
    if (s->unlinked) {
        kl_fix(finding, "That file is the library, and only the link to it is missing:");
        finding->library = NULL;
        const char *link =
            kl_arena_printf(exam->arena, "%s/%s", folder_of(a, s->unlinked), a->name);
        kl_command(finding, (const char *[]){"ln", "-sf", s->unlinked, link, NULL});
    } else if (copy) {
        advise_folder(a, finding, copy);
        if (kl_is_torch_library(a->name) && !kl_strings_has(&exam->report->assumes, "torch"))
            kl_fix(finding,
                   "Or install that PyTorch for this interpreter, and import torch first.");
    } else {
        advise_install(a, finding);
    }
}

static void explain_absence(absence *a) {
    if (explain_bad_copy(a) || explain_blocked_path(a) || explain_driver(a) || explain_runpath(a))
        return;
    siblings s = find_siblings(a);
    if (s.sonames.count && !s.unlinked && !kl_equal(s.stem, a->name))
        explain_soname(a, &s);
    else
        explain_not_found(a, &s);
    kl_strings_free(&s.sonames);
    kl_strings_free(&s.paths);
}

void kl_explain_libraries(kl_exam *exam) {
    kl_strings seen = {0};
    shared_finding latest[KL_CAUSE_LIBRARY_NOT_FOUND + 1] = {{0}};
    for (size_t i = 0; i < exam->load.fault_count; i++) {
        const kl_loader_fault *fault = &exam->load.faults[i];
        if (fault->kind != KL_FAULT_LIBRARY || kl_strings_has(&seen, fault->name))
            continue;
        kl_strings_add(&seen, fault->name);
        absence a = {.exam = exam, .latest = latest, .needer = fault->object, .name = fault->name};
        a.trail = kl_loader_search(&exam->load, a.needer, a.name, true);
        a.elsewhere = seen.count <= MOST_SEARCHED_FOR ? find_elsewhere(&a) : NULL;
        explain_absence(&a);
        kl_free(a.trail.places);
    }
    kl_strings_free(&seen);
}

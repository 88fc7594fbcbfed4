#include "doctor/suspects.h"

#include "base/text.h"
#include "doctor/catalog.h"
#include "doctor/doctor.h"

static bool is_suspect(const kl_suspects *s, const kl_package *package) {
    for (size_t i = 0; i < s->count; i++)
        if (s->items[i] == package)
            return true;
    return false;
}

static void add_suspect(kl_suspects *s, const kl_package *package) {
    if (package && s->count < KL_MOST_SUSPECTS && !is_suspect(s, package))
        s->items[s->count++] = package;
}

static const char *module_after(kl_arena *arena, const char *text, const char *mark) {
    const char *at = strstr(text, mark);
    size_t length = 0;
    for (at = at ? at + strlen(mark) : ""; kl_is_word(at[length]) || (length && at[length] == '.');)
        length++;
    return length ? kl_arena_printf(arena, "%.*s", (int)length, at) : NULL;
}

static void read_frame(kl_suspects *s, const char *path) {
    kl_arena *arena = s->doctor->arena;
    const char *top = module_after(arena, path, "-packages/");
    const kl_package *owner =
        kl_ends_with(path, ".py") ? kl_packages_owner(kl_installed(s->doctor), path) : NULL;
    if (owner && (owner->is_python || top))
        add_suspect(s, owner);
    if (!s->importing && is_suspect(s, owner) && kl_strings_has(&s->traceback->modules, path) &&
        !kl_ends_with(path, "/__main__.py"))
        s->importing = owner;
    bool is_here = false;
    for (size_t i = 0; top && i < s->doctor->python.sites.count; i++)
        is_here |= kl_path_is_below(path, s->doctor->python.sites.items[i]);
    if (top && !owner && !is_here)
        kl_strings_add_once(&s->foreign,
                            kl_arena_printf(arena, "%.*s", (int)strcspn(top, "."), top));
}

void kl_suspects_find(kl_doctor *doctor, kl_report *report, const char *text,
                      const kl_traceback *traceback, kl_suspects *out) {
    enum { MOST_FRAMES = 400 };
    static const char *const marks[] = {
        "No module named '", "' from partially initialized module '",
        "' from '",          "module '",
        "operator ",         "'_OpNamespace' '"};
    *out = (kl_suspects){doctor, report, text, traceback, .count = 0};
    for (size_t i = 0; i < traceback->frames.count && i < MOST_FRAMES; i++)
        read_frame(out, traceback->frames.items[i]);
    out->in_frames = out->count;
    const char *error = traceback->errors.count ? traceback->errors.items[0] : text;
    size_t length = strcspn(error, "\n");
    out->message =
        kl_arena_printf(doctor->arena, "%.*s", (int)(length < 300 ? length : 300), error);
    /* A function may import too. */
    if (!out->importing && out->count &&
        kl_starts_with_any(error, "ImportError ModuleNotFoundError") &&
        kl_packages_owner(kl_installed(doctor), traceback->frames.items[0]) == out->items[0])
        out->importing = out->items[0];
    if (out->count)
        kl_strings_free(&out->foreign);
    for (size_t i = 0; i < traceback->errors.count * KL_COUNT(marks) && !out->module; i++)
        out->module = module_after(doctor->arena, traceback->errors.items[i / KL_COUNT(marks)],
                                   marks[i % KL_COUNT(marks)]);
    if (out->module && !out->foreign.count)
        add_suspect(out, out->named = kl_package_of_module(doctor, out->module));
}

static const char *find_error(const kl_suspects *s, const char *part) {
    for (size_t i = 0; i < s->traceback->errors.count; i++)
        if (strstr(s->traceback->errors.items[i], part))
            return s->traceback->errors.items[i];
    return NULL;
}

bool kl_suspects_conclude(const kl_suspects *s, kl_finding *finding) {
    if (finding) {
        finding->is_error = true;
        finding->is_aside = false;
        kl_evidence(finding, "The message: %s", s->message);
    }
    return finding;
}

const kl_package *kl_suspects_caller(const kl_suspects *s, const kl_package *other) {
    for (size_t i = 0; i < s->in_frames; i++)
        if (s->items[i] != other)
            return s->items[i];
    return NULL;
}

/* A script of the user's has the name of a module that some other code imports. */
static bool explain_shadowing(const kl_suspects *s) {
    kl_doctor *doctor = s->doctor;
    kl_strings dirs = {0}, names = {0};
    kl_strings_add(&dirs, kl_arena_take(doctor->arena, kl_path_absolute(".")));
    if (s->module)
        kl_strings_addf(&names, "%.*s", (int)strcspn(s->module, "."), s->module);
    const kl_strings *frames = &s->traceback->frames;
    if (frames->count && kl_is_file(frames->items[frames->count - 1])) /* the script's folder */
        kl_strings_add_once(
            &dirs, kl_arena_take(doctor->arena, kl_path_dir(frames->items[frames->count - 1])));
    size_t local = dirs.count, before = s->report->finding_count;
    for (size_t i = 0; i + 1 < frames->count && names.count < KL_MOST_SUSPECTS; i++) {
        const char *base = kl_path_base(frames->items[i]);
        if (kl_strings_has(&dirs, kl_arena_take(doctor->arena, kl_path_dir(frames->items[i]))))
            kl_strings_addf(&names, "%.*s", (int)strcspn(base, "."), base);
    }
    kl_strings_add_all(&dirs, kl_strings_argv(&doctor->python.path));
    for (size_t i = 0; i < names.count && s->report->finding_count == before; i++) {
        kl_imports matches =
            kl_interpreter_find(&doctor->python, doctor->arena, &dirs, names.items[i]);
        for (size_t j = 0; matches.count > 1 && j < local && j < dirs.count; j++)
            if (kl_equal(matches.items[0].dir, dirs.items[j]) &&
                !kl_strings_has(&doctor->python.path, dirs.items[j]) &&
                !strstr(dirs.items[j], "-packages/")) {
                kl_warn_of_rivals(doctor, s->report, names.items[i], &matches);
                s->report->path = kl_arena_strdup(&s->report->arena, matches.items[0].path);
                break;
            }
        kl_free(matches.items);
    }
    kl_strings_free(&dirs);
    kl_strings_free(&names);
    return s->report->finding_count > before;
}

static bool explain_install(const kl_suspects *s) {
    for (size_t i = 0; i < s->count; i++)
        if (kl_suspects_conclude(s, kl_check_wheel(s->doctor, s->report, NULL, s->items[i])))
            return true;
    const kl_package *nearest = s->named ? s->named : s->count ? s->items[0] : NULL;
    return nearest && (s->module || s->importing) &&
           (kl_suspects_conclude(s, kl_check_files(s->doctor, s->report, nearest)) ||
            kl_suspects_conclude(s, kl_check_overlap(s->doctor, s->report, nearest, true)));
}

bool kl_suspects_explain_numpy(const kl_suspects *s, bool by_warning) {
    static const char *const signs[] = {"numpy.dtype size changed",
                                        "_ARRAY_API not found",
                                        "numpy.core.multiarray failed to import",
                                        "numpy.core._multiarray_umath failed to import",
                                        "compiled using NumPy 1.x",
                                        "compiled against ABI version"};
    bool fits = false;
    for (size_t i = 0; i < KL_COUNT(signs); i++)
        fits |= (by_warning ? strstr(s->text, signs[i]) : find_error(s, signs[i])) != NULL;
    if (!fits)
        return false;
    kl_doctor *doctor = s->doctor;
    const kl_packages *set = kl_installed(doctor);
    bool has_numpy_2 = !s->foreign.count && kl_find_numpy_2(doctor);
    for (size_t i = 0; has_numpy_2 && i < s->count + set->count; i++) {
        const kl_package *package = i < s->count ? s->items[i] : set->items[i - s->count];
        if (!package->hidden_by &&
            (i < s->count || !s->in_frames || kl_package_needs(s->items[0], package)) &&
            kl_find_numpy_1_module(doctor, package))
            return kl_suspects_conclude(s, kl_explain_numpy_1(doctor, s->report, NULL, package));
    }
    if (has_numpy_2 && s->in_frames)
        return kl_suspects_conclude(s, kl_explain_numpy_1(doctor, s->report, NULL, s->items[0]));
    const kl_package *package = s->in_frames ? s->items[0] : NULL;
    kl_finding *finding = kl_restate(s->report, NULL, KL_CAUSE_NUMPY_ABI_MISMATCH, package);
    const kl_package *numpy = kl_packages_find(kl_installed(doctor), "numpy");
    if (package && numpy) {
        kl_summary(finding, "%s was built for a newer NumPy than your %s.",
                   kl_package_title(doctor->arena, package), numpy->version);
        kl_cure_upgrade(doctor, finding, numpy, NULL);
    } else {
        kl_summary(finding, "%s was probably built for NumPy 1, and runs with NumPy 2.",
                   s->foreign.count ? s->foreign.items[0] : "A module");
        kl_fix(finding, "Upgrade the package that has the module, or install numpy<2.");
    }
    return kl_suspects_conclude(s, finding);
}

static bool explain_story(const kl_suspects *s) {
    const kl_story *story = NULL;
    for (size_t i = 0; i < s->traceback->errors.count && !story; i++)
        story = kl_story_of(s->traceback->errors.items[i]);
    kl_requirement r;
    if (!story || !story->requirement ||
        !kl_requirement_parse(s->doctor->arena, story->requirement, &r))
        return false;
    r.use = KL_REQUIRED;
    r.package = kl_packages_find(kl_installed(s->doctor), r.name);
    const kl_package *needer = kl_suspects_caller(s, r.package);
    bool is_here = !s->foreign.count && !kl_requirement_is_met(&r);
    kl_finding *finding = kl_restate(s->report, NULL, KL_CAUSE_RELEASE_MISMATCH, needer);
    kl_summary(finding, "%s needs %s%s%s. %s",
               needer ? kl_package_title(s->doctor->arena, needer) : "The code", story->requirement,
               is_here && r.package ? "; you have " : "",
               is_here && r.package ? r.package->version : "", story->text);
    if (is_here && (needer || !r.package))
        kl_cure_requirement(s->doctor, finding, needer, &r);
    else
        kl_fix(finding,
               "Change the code that uses it. Going back to %s also works, if the other packages "
               "allow that.",
               story->requirement);
    return kl_suspects_conclude(s, finding);
}

bool kl_text_mentions(kl_arena *arena, const char *text, const char *name) {
    const char *key = kl_package_key(arena, name);
    text = kl_package_key(arena, text);
    for (const char *at = text; *key && (at = strstr(at, key)); at++)
        if ((at == text || (!kl_is_word(at[-1]) && at[-1] != '/')) && !kl_is_word(at[strlen(key)]))
            return true;
    return false;
}

static bool is_involved(const kl_suspects *s, const kl_requirement *r) {
    kl_arena *arena = s->doctor->arena;
    if (r->package && is_suspect(s, r->package))
        return true;
    const char *provider = s->module && !s->named ? kl_package_for_module(arena, s->module) : NULL;
    if (!r->package && provider &&
        kl_starts_with(kl_package_key(arena, r->name), kl_package_key(arena, provider)))
        return true;
    for (size_t i = 0; i < s->traceback->errors.count; i++)
        if (kl_text_mentions(arena, s->traceback->errors.items[i], r->name))
            return true;
    return false;
}

static bool explain_pin(const kl_suspects *s) {
    for (unsigned use = KL_REQUIRED; (s->importing || s->named) && use >= KL_FOR_AN_EXTRA; use--)
        for (size_t i = 0; i < s->count; i++)
            for (size_t j = 0; j < s->items[i]->requirement_count; j++) {
                const kl_requirement *r = &s->items[i]->requirements[j];
                if (r->use == use && r->package != s->items[i] && !kl_requirement_is_met(r) &&
                    is_involved(s, r))
                    return kl_suspects_conclude(
                        s, kl_explain_unmet(s->doctor, s->report, NULL, s->items[i], r));
            }
    return false;
}

static bool explain_missing_module(const kl_suspects *s) {
    kl_doctor *doctor = s->doctor;
    if (!s->module || s->named ||
        !find_error(s, kl_arena_printf(doctor->arena, "No module named '%s'", s->module)))
        return false;
    const kl_package *needer = s->in_frames ? s->items[0] : NULL;
    kl_requirement known = {
        kl_package_for_module(doctor->arena, s->module), "", "", "", KL_REQUIRED, NULL};
    const kl_requirement *unmet = needer && !known.name ? kl_find_unmet(needer) : NULL;
    if (unmet)
        return kl_suspects_conclude(s, kl_explain_unmet(doctor, s->report, NULL, needer, unmet));
    if (s->foreign.count || !doctor->python.command)
        return false;
    size_t before = s->report->finding_count;
    kl_error_free(kl_follow_import(doctor, s->module, s->report));
    for (size_t i = before; i < s->report->finding_count; i++) {
        kl_finding *finding = s->report->findings[i];
        if (finding->cause != KL_CAUSE_MODULE_MISSING)
            continue;
        if (needer)
            kl_summary(finding, "%s imports %s, which is not installed.",
                       kl_package_title(doctor->arena, needer), s->module);
        const kl_story *story = kl_story_of(s->message);
        if (story)
            kl_evidence(finding, "%s", story->text);
        if (known.name && !kl_packages_find(kl_installed(doctor), known.name)) {
            kl_strings_free(&finding->fix);
            kl_cure_requirement(doctor, finding, needer, &known);
        } else if (needer &&
                   !kl_is_framework(
                       needer)) { /* perhaps a module that Python or a namespace has dropped */
            kl_fix(finding, "Otherwise a later release may do without it.");
            kl_cure_upgrade(doctor, finding, needer, NULL);
        }
    }
    return s->report->finding_count > before;
}

/* ctypes.util.find_library fails without the loader, so each package has its own words for it. */
static bool explain_named_library(const kl_suspects *s) {
    const char *error = s->message;
    bool is_lost = strcasestr(error, "not found") || strstr(error, "find ") ||
                   strstr(error, "load ") || strstr(error, "locate ") || strstr(error, "was found");
    const kl_supplier *supplier =
        is_lost && s->in_frames && !s->module ? kl_supplier_named_in(error) : NULL;
    if (!supplier)
        return false;
    kl_finding *finding = kl_restate(s->report, NULL, KL_CAUSE_LIBRARY_NOT_FOUND, s->items[0]);
    finding->library = supplier->library;
    kl_summary(finding, "%s needs %s, and does not find it.",
               kl_package_title(s->doctor->arena, s->items[0]), supplier->library);
    if (!kl_cure_library(s->doctor, finding, s->items[0]))
        kl_fix(finding, "Install that library with the system's package manager.");
    return kl_suspects_conclude(s, finding);
}

/* A package may have swallowed the loader's error, and failed later for want of its native code. */
static bool explain_native_code(const kl_suspects *s) {
    for (size_t i = 0; (s->importing || s->named) && i < s->count; i++) {
        size_t before = s->report->finding_count;
        kl_check_package(s->doctor, s->report, s->items[i]);
        for (size_t j = before; j < s->report->finding_count; j++)
            if (s->report->findings[j]->is_error)
                return kl_suspects_conclude(s, s->report->findings[j]);
    }
    return false;
}

bool kl_suspects_explain(const kl_suspects *s) {
    return (!s->foreign.count && explain_shadowing(s)) || explain_install(s) ||
           kl_suspects_explain_numpy(s, false) || explain_pin(s) || explain_story(s) ||
           explain_missing_module(s) || explain_named_library(s) || explain_native_code(s);
}

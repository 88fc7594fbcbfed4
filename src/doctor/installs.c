/* Faults that a package's own records show. */
#include "base/text.h"
#include "doctor/catalog.h"
#include "doctor/remedy.h"
#include "package/version.h"

#include <stdlib.h>
#include <unistd.h>

kl_finding *kl_restate(kl_report *report, kl_finding *finding, kl_cause cause,
                       const kl_package *package) {
    if (finding) {
        kl_strings evidence = {0};
        kl_strings_add(&evidence, finding->summary);
        kl_strings_add_all(&evidence, kl_strings_argv(&finding->evidence));
        kl_strings_free(&finding->evidence);
        kl_strings_free(&finding->fix);
        kl_strings_free(&finding->commands);
        finding->evidence = evidence;
        finding->cause = cause;
    } else {
        finding = kl_report_add(report, cause);
    }
    finding->package = package ? kl_arena_strdup(&report->arena, package->name) : NULL;
    return finding;
}

/* A wheel's tag is PYTHON-ABI-PLATFORM, as in cp311-cp311-manylinux_2_28_x86_64. */
typedef struct misfit {
    kl_cause cause;
    const char *built_for, *have; /* NULL if the tag suits */
    const char *op;               /* where to look for a release that has a wheel for here */
} misfit;

static misfit judge_tag(kl_doctor *doctor, const char *tag) {
    kl_arena *arena = doctor->arena;
    const char *abi = strchr(tag, '-'), *platform = abi ? strchr(abi + 1, '-') : NULL;
    const char *machine = KL_HOST_MACHINE == EM_X86_64 ? "x86_64" : "aarch64";
    if (!platform++ || kl_equal(platform, "any"))
        return (misfit){0};
    if (!kl_ends_with(platform, machine) || !kl_starts_with_any(platform, "linux manylinux"))
        return (misfit){KL_CAUSE_WRONG_ARCHITECTURE,
                        kl_starts_with(platform, "musl")
                            ? kl_arena_printf(arena, "musl, as Alpine has it (%s)", platform)
                            : platform,
                        kl_arena_printf(arena, "%s Linux with glibc", machine), "<="};
    long wanted = kl_starts_with(abi, "-cp3") ? strtol(abi + strlen("-cp3"), NULL, 10) : 0;
    long running = strtol(doctor->python.version + strlen("3."), NULL, 10);
    if (wanted && wanted != running)
        return (misfit){KL_CAUSE_PYTHON_VERSION_MISMATCH,
                        kl_arena_printf(arena, "Python 3.%ld", wanted),
                        kl_arena_printf(arena, "Python %s", doctor->python.version),
                        wanted > running ? "<=" : ">="};
    return (misfit){0};
}

kl_finding *kl_check_wheel(kl_doctor *doctor, kl_report *report, kl_finding *finding,
                           const kl_package *package) {
    misfit first = {0};
    for (const char *at = package->tags; *at; at += strcspn(at, " ") + 1) {
        misfit next =
            judge_tag(doctor, kl_arena_printf(doctor->arena, "%.*s", (int)strcspn(at, " "), at));
        if (!next.built_for)
            return NULL;
        first = first.built_for ? first : next;
    }
    /* conda's packages may keep the tag of the machine that built them. */
    if (!first.built_for || package->installer > KL_BY_UV)
        return NULL;
    finding = kl_restate(report, finding, first.cause, package);
    kl_summary(finding, "%s is a wheel for %s; this is %s.",
               kl_package_title(doctor->arena, package), first.built_for, first.have);
    kl_evidence(finding, "%s/WHEEL has the tag %.*s", package->record,
                (int)strcspn(package->tags, " "), package->tags);
    kl_cure_other_wheel(doctor, finding, package, first.op);
    return finding;
}

/* Slim images drop tests, and careless wheels overwrite each other's. An empty __init__.py is
 * shared by the wheels of a namespace, which works without it. */
static bool matters(const kl_owned_file *claim) {
    static const char spare[] = "test tests testing doc docs example examples benchmarks scripts";
    const char *root = claim->package->root;
    const char *part = claim->path + (kl_path_is_below(claim->path, root) ? strlen(root) : 0);
    for (; *part++ == '/'; part += strcspn(part, "/"))
        if (kl_is_one_of(part, strcspn(part, "/"), spare))
            return false;
    return claim->size || !*claim->hash;
}

static const char *shown_path(const kl_owned_file *claim) {
    const char *root = claim->package->root;
    return claim->path + (kl_path_is_below(claim->path, root) ? strlen(root) + 1 : 0);
}

static bool is_essential(const kl_owned_file *claim) {
    const char *path = shown_path(claim), *slash = strchr(path, '/');
    return kl_starts_with_any(path + strcspn(path, "."), ".cpython- .abi3.") ||
           (slash && kl_equal(slash, "/__init__.py"));
}

kl_finding *kl_check_files(kl_doctor *doctor, kl_report *report, const kl_package *package) {
    kl_packages_read_files(kl_installed(doctor));
    kl_strings missing = {0};
    bool essential = false;
    for (const kl_owned_file *claim = package->files; claim; claim = claim->next) {
        /* An image may keep only the bytecode. */
        if (access(claim->path, F_OK) == 0 || !matters(claim) ||
            kl_is_file(kl_arena_printf(doctor->arena, "%sc", claim->path)))
            continue;
        kl_strings_add(&missing, shown_path(claim));
        essential |= is_essential(claim);
    }
    kl_finding *finding = NULL;
    if (missing.count) {
        kl_strings_sort_unique(&missing);
        finding = kl_restate(report, NULL, KL_CAUSE_FILES_MISSING, package);
        finding->is_error = essential;
        kl_summary(finding, "%s is installed, but %zu of its files %s missing: %s.",
                   kl_package_title(doctor->arena, package), missing.count,
                   missing.count > 1 ? "are" : "is", kl_listing(doctor->arena, &missing, 2));
        kl_evidence(finding, "They are listed in %s", package->record);
        kl_evidence(finding, "Removing another package that had the same files does this.");
        kl_cure_reinstall(doctor, finding, package);
    }
    kl_strings_free(&missing);
    return finding;
}

kl_finding *kl_check_contents(kl_doctor *doctor, kl_report *report, const kl_package *package) {
    kl_packages_read_files(kl_installed(doctor));
    for (const kl_owned_file *claim = package->files; claim; claim = claim->next) {
        if (!matters(claim) || !kl_is_file(claim->path) || kl_owned_file_is_intact(claim, true) ||
            kl_packages_owner(kl_installed(doctor), claim->path) != package)
            continue;
        kl_finding *finding = kl_restate(report, NULL, KL_CAUSE_FILES_MISSING, package);
        kl_summary(finding, "%s is damaged: %s has changed since it was installed.",
                   kl_package_title(doctor->arena, package), shown_path(claim));
        kl_evidence(finding, "Its size or hash is not the one in %s/RECORD", package->record);
        kl_cure_reinstall(doctor, finding, package);
        return finding;
    }
    return NULL;
}

static size_t count_users(kl_doctor *doctor, const kl_package *package) {
    const kl_packages *set = kl_installed(doctor);
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        count += kl_package_needs(set->items[i], package) != NULL;
    return count;
}

/* Returns the claim of another package to a library of this one, or to several of its modules. */
static const kl_owned_file *find_overlap(kl_doctor *doctor, const kl_package *package) {
    enum { SEVERAL = 3 };
    kl_packages *set = kl_installed(doctor);
    kl_packages_read_files(set);
    size_t count = 0;
    for (const kl_owned_file *own = package->files; own; own = own->next)
        for (const kl_owned_file *other = kl_map_get(&set->by_path, own->path, strlen(own->path));
             other; other = other->rival)
            if (other->package != package && *own->hash && *other->hash &&
                !kl_equal(own->hash, other->hash) && matters(own) &&
                (!kl_ends_with(own->path, ".py") || ++count == SEVERAL))
                return other;
    return NULL;
}

/* Returns whether to keep the package that has this claim, and not its rival. */
static bool is_kept(kl_doctor *doctor, const kl_owned_file *claim, const kl_package *rival,
                    bool has_failed) {
    kl_arena *arena = doctor->arena;
    const kl_package *package = claim->package;
    if (!strstr(package->key, "-contrib") != !strstr(rival->key, "-contrib"))
        return strstr(package->key, "-contrib"); /* it has all of the other, and more */
    size_t users = count_users(doctor, package), rival_users = count_users(doctor, rival);
    if (users != rival_users)
        return users > rival_users;
    /* Of two variants, such as NAME and NAME-gpu, the second was a choice. */
    if (kl_starts_with(package->key, rival->key) != kl_starts_with(rival->key, package->key))
        return kl_starts_with(package->key, rival->key);
    const char *path = shown_path(claim);
    const char *usual =
        kl_package_for_module(arena, kl_arena_printf(arena, "%.*s", (int)strcspn(path, "/"), path));
    if (usual && kl_equal(usual, package->key) != kl_equal(usual, rival->key))
        return kl_equal(usual, package->key);
    return kl_owned_file_is_intact(claim, false) != has_failed;
}

kl_finding *kl_check_overlap(kl_doctor *doctor, kl_report *report, const kl_package *package,
                             bool has_failed) {
    kl_arena *arena = doctor->arena;
    const kl_owned_file *claim = find_overlap(doctor, package);
    if (!claim)
        return NULL;
    const kl_package *other = claim->package;
    bool keeps_other = is_kept(doctor, claim, package, has_failed);
    const kl_package *kept = keeps_other ? other : package,
                     *removed = keeps_other ? package : other;
    kl_finding *finding = kl_restate(report, NULL, KL_CAUSE_PACKAGES_CONFLICT, removed);
    finding->is_error = false;
    kl_summary(finding, "%s and %s install the same files, and have overwritten each other.",
               kl_package_title(arena, removed), kl_package_title(arena, kept));
    kl_evidence(finding, "Both own %s", claim->path);
    if (kl_equal(kept->key, removed->key)) /* each run of pip removes one of the two records */
        kl_cure_replace(doctor, finding, removed, NULL);
    kl_cure_replace(doctor, finding, removed,
                    kl_arena_printf(arena, "%s==%s", kept->name, kept->version));
    return finding;
}

const kl_requirement *kl_find_unmet(const kl_package *package) {
    const kl_requirement *found = NULL;
    for (size_t i = 0; i < package->requirement_count; i++) {
        const kl_requirement *r = &package->requirements[i];
        if (r->use != KL_REQUIRED || kl_requirement_is_met(r))
            continue;
        /* conda and Debian leave out or rename what a wheel would need, and have their own pins. */
        if (package->is_python && package->installer > KL_BY_UV &&
            !(r->package && r->package->installer <= KL_BY_UV))
            continue;
        if (!found || kl_is_framework(r->package) || (r->package && !found->package))
            found = r;
    }
    return found || !package->carrier ? found : kl_find_unmet(package->carrier);
}

kl_finding *kl_explain_unmet(kl_doctor *doctor, kl_report *report, kl_finding *finding,
                             const kl_package *package, const kl_requirement *r) {
    bool is_exact = kl_starts_with(r->spec, "==") && !strchr(r->spec, ',');
    const char *wanted = kl_arena_printf(doctor->arena, "%s%s%s", r->name, *r->spec ? " " : "",
                                         r->spec + (is_exact ? strlen("==") : 0));
    finding = kl_restate(report, finding, KL_CAUSE_REQUIREMENT_UNMET, package);
    if (r->package)
        kl_summary(finding, "%s needs %s; you have %s.", kl_package_title(doctor->arena, package),
                   wanted, r->package->version);
    else
        kl_summary(finding, "%s needs %s, which is not installed.",
                   kl_package_title(doctor->arena, package), wanted);
    kl_evidence(finding, "%s asks for %s%s%s", package->record, r->name, r->spec,
                r->use == KL_REQUIRED ? "" : ", in an extra");
    if (r->package && !kl_equal(r->package->root, package->root) && r->package->is_python)
        kl_evidence(finding, "That %s is in %s", r->name, r->package->root);
    kl_cure_requirement(doctor, finding, package, r);
    return finding;
}

const kl_package *kl_find_numpy_2(kl_doctor *doctor) {
    const kl_package *numpy = kl_packages_find(kl_installed(doctor), "numpy");
    return numpy && kl_version_fit(numpy->version, "<2") != KL_FITS ? numpy : NULL;
}

kl_finding *kl_explain_numpy_1(kl_doctor *doctor, kl_report *report, kl_finding *finding,
                               const kl_package *package) {
    kl_requirement r = {"numpy", "",          "<2",
                        "",      KL_REQUIRED, kl_packages_find(kl_installed(doctor), "numpy")};
    finding = kl_restate(report, finding, KL_CAUSE_NUMPY_ABI_MISMATCH, package);
    kl_summary(finding, "%s was built for NumPy 1; you have NumPy %s.",
               kl_package_title(doctor->arena, package), r.package ? r.package->version : "2");
    for (size_t i = 0; i < package->requirement_count; i++) /* its own bounds hold too */
        if (package->requirements[i].use == KL_REQUIRED && *package->requirements[i].spec &&
            package->requirements[i].package == r.package)
            r.spec = kl_arena_printf(doctor->arena, "%s,%s", package->requirements[i].spec, r.spec);
    if (package->source)
        kl_cure_rebuild(doctor, finding, package);
    else
        kl_cure_requirement(doctor, finding, package, &r);
    return finding;
}

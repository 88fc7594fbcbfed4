/* From a fault of files to the package at fault. The first rule that fits restates the finding. */
#include "base/text.h"
#include "doctor/catalog.h"
#include "doctor/known.h"
#include "doctor/remedy.h"

typedef struct blame {
    kl_doctor *doctor;
    kl_report *report;
    kl_finding *finding;
    const kl_package *importer, *needer, *provider; /* each may be NULL */
    const kl_package *users[2];                     /* the needer, then the importer */
    bool uses_torch;
} blame;

static const char *title(const blame *b, const kl_package *package) {
    return kl_package_title(b->doctor->arena, package);
}

static kl_finding *restate(const blame *b, kl_cause cause, const kl_package *package) {
    return kl_restate(b->report, b->finding, cause, package);
}

static bool is_file_fault(kl_cause cause) {
    return cause >= KL_CAUSE_NOT_A_LIBRARY && cause <= KL_CAUSE_WRONG_ARCHITECTURE;
}

/* The causes that two libraries from releases that do not belong together can give. */
static bool is_mismatch(kl_cause cause) {
    return cause == KL_CAUSE_SIGNATURE_CHANGED || cause == KL_CAUSE_LIBRARY_LACKS_SYMBOL ||
           cause == KL_CAUSE_CXX11_ABI_MISMATCH;
}

static bool blame_wheel(const blame *b) {
    const kl_package *all[] = {b->provider, b->needer, b->importer};
    for (size_t i = 0; i < KL_COUNT(all); i++)
        if (all[i] && kl_check_wheel(b->doctor, b->report, b->finding, all[i]))
            return true;
    return false;
}

/* The record of a library of this name in a package that one of the users needs, or is. */
static const kl_owned_file *find_intended(const blame *b, const char *name, const kl_package *but) {
    kl_packages *set = kl_installed(b->doctor);
    kl_packages_read_files(set);
    for (size_t i = 0; i < 2 * set->count; i++) {
        const kl_package *user = b->users[i / set->count], *package = set->items[i % set->count];
        if (!user || package == but ||
            (package != user && !kl_package_needs(user, package) &&
             !(user->carrier && kl_package_needs(user->carrier, package))))
            continue;
        for (const kl_owned_file *claim = package->files; claim; claim = claim->next)
            if (kl_equal(kl_path_base(claim->path), kl_path_base(name)))
                return claim;
    }
    return NULL;
}

/* The library came from a wheel that the needer never asked for, in place of one that it did. */
static bool blame_intruder(const blame *b) {
    const kl_package *intruder = b->provider;
    if (!intruder || !intruder->is_python || !b->needer || intruder == b->needer ||
        kl_package_needs(b->needer, intruder) || kl_is_framework(intruder))
        return false;
    const kl_owned_file *intended = find_intended(b, b->finding->provider, intruder);
    if (!intended || kl_equal(intended->package->key, intruder->key))
        return false;
    /* A package that merely bundles a copy of the library is there for its own sake. */
    bool overwrote = !kl_owned_file_is_intact(intended, false);
    if (!overwrote && !kl_starts_with(intruder->key, "nvidia-"))
        return false;
    kl_finding *finding = restate(b, KL_CAUSE_PACKAGES_CONFLICT, intruder);
    kl_summary(finding, "%s %s the %s of %s, which %s needs.", title(b, intruder),
               overwrote ? "overwrote" : "hides", kl_path_base(intended->path),
               title(b, intended->package), title(b, b->needer));
    kl_cure_replace(b->doctor, finding, intruder,
                    overwrote ? kl_arena_printf(b->doctor->arena, "%s==%s", intended->package->name,
                                                intended->package->version)
                              : NULL);
    return true;
}

/* A file that is not as it was installed explains any symptom, in it or in the files above it. */
static bool blame_damage(const blame *b) {
    kl_finding *finding = b->finding;
    const uint64_t most_read = (uint64_t)128 << 20;
    if (b->provider && is_file_fault(finding->cause)) {
        restate(b, finding->cause, b->provider);
        kl_summary(finding, "In %s, %s", title(b, b->provider),
                   finding->evidence.count ? finding->evidence.items[0] : "");
        const kl_owned_file *file = kl_packages_claims(kl_installed(b->doctor), finding->provider);
        if (file && *file->hash && finding->cause == KL_CAUSE_NOT_A_LIBRARY &&
            kl_owned_file_is_intact(file, true)) {
            kl_evidence(finding, "The file is just as the package ships it.");
            kl_cure_rebuild(b->doctor, finding, b->provider);
        } else {
            kl_cure_reinstall(b->doctor, finding, b->provider);
        }
        return true;
    }
    const kl_package *owners[] = {b->provider, b->needer};
    const char *paths[] = {finding->provider, finding->needer};
    for (size_t i = 0; i < KL_COUNT(owners); i++) {
        const kl_owned_file *claim =
            owners[i] && paths[i] ? kl_packages_claims(kl_installed(b->doctor), paths[i]) : NULL;
        while (claim && claim->package != owners[i])
            claim = claim->rival;
        if (!claim || kl_owned_file_is_intact(claim, claim->size < most_read))
            continue;
        restate(b, KL_CAUSE_FILES_MISSING, owners[i]);
        kl_summary(finding, "%s is damaged: %s has changed since it was installed.",
                   title(b, owners[i]), kl_path_base(paths[i]));
        kl_cure_reinstall(b->doctor, finding, owners[i]);
        return true;
    }
    return false;
}

static bool blame_deletion(const blame *b) {
    const kl_finding *f = b->finding;
    const char *name = f->chain_end ? f->chain.items[f->chain.count - 1] : f->library;
    const kl_owned_file *claim = name ? find_intended(b, name, NULL) : NULL;
    if (!claim || kl_is_file(claim->path))
        return false;
    kl_finding *finding = restate(b, KL_CAUSE_FILES_MISSING, claim->package);
    kl_summary(finding, "%s is installed, but its %s is missing.", title(b, claim->package),
               kl_path_base(claim->path));
    kl_evidence(finding, "%s lists %s", claim->package->record, claim->path);
    kl_cure_reinstall(b->doctor, finding, claim->package);
    return true;
}

static bool blame_numpy(const blame *b) {
    return b->finding->cause == KL_CAUSE_NUMPY_ABI_MISMATCH && b->importer &&
           kl_explain_numpy_1(b->doctor, b->report, b->finding, b->importer);
}

static bool is_relevant(const blame *b, const kl_package *user, const kl_requirement *r) {
    const char *library = b->finding->chain_end
                              ? b->finding->chain.items[b->finding->chain.count - 1]
                              : b->finding->library;
    if (r->use == KL_ELSEWHERE || kl_requirement_is_met(r))
        return false;
    const kl_supplier *supplier = library ? kl_supplier_of(kl_path_base(library)) : NULL;
    const char *key = kl_package_key(b->doctor->arena, r->name);
    if (supplier && supplier->pip && kl_starts_with(key, supplier->pip))
        return r->use == KL_REQUIRED;
    if (r->use != KL_REQUIRED)
        return false;
    if (library && kl_starts_with(key, kl_arena_printf(b->doctor->arena, "%.*s",
                                                       (int)strcspn(library, ".-_"), library)))
        return true;
    if (r->package && b->provider)
        return r->package == b->provider || r->package == b->provider->carrier ||
               kl_is_framework(r->package);
    if (library && !user->is_python)
        return true;
    return kl_equal(key, "torch") && (r->package || (library && kl_is_torch_library(library)));
}

static bool blame_pins_of(const blame *b, const kl_package *user, int depth) {
    for (size_t i = 0; user && i < user->requirement_count; i++)
        if (is_relevant(b, user, &user->requirements[i]))
            return kl_explain_unmet(b->doctor, b->report, b->finding, user, &user->requirements[i]);
    for (size_t i = 0; user && depth && i < user->requirement_count; i++)
        if (user->requirements[i].use == KL_REQUIRED &&
            blame_pins_of(b, user->requirements[i].package, depth - 1))
            return true;
    return user && blame_pins_of(b, user->carrier, depth);
}

/* The pin on the provider may also be that of a package which brought both sides in. */
static bool blame_pin(const blame *b) {
    if (blame_pins_of(b, b->needer, 1) || blame_pins_of(b, b->importer, 1))
        return true;
    const kl_packages *set = kl_installed(b->doctor);
    for (size_t i = 0; b->provider && b->needer && i < set->count; i++) {
        const kl_package *user = set->items[i];
        const kl_requirement *r = kl_package_needs(user, b->provider);
        if (r && !kl_requirement_is_met(r) && kl_package_needs(user, b->needer))
            return kl_explain_unmet(b->doctor, b->report, b->finding, user, r);
    }
    return false;
}

static bool blame_story(const blame *b) {
    const kl_story *story = b->finding->symbol ? kl_story_of(b->finding->symbol) : NULL;
    kl_requirement r;
    if (!story)
        return false;
    kl_evidence(b->finding, "%s", story->text);
    if (!story->requirement || !b->needer ||
        !kl_requirement_parse(b->doctor->arena, story->requirement, &r))
        return false;
    kl_packages *set = kl_installed(b->doctor);
    r.package = kl_map_get(&set->conda, r.name, strlen(r.name));
    r.package = r.package ? r.package : kl_packages_find(set, r.name);
    if (!r.package || kl_requirement_is_met(&r))
        return false;
    kl_finding *finding = restate(b, KL_CAUSE_RELEASE_MISMATCH, b->needer);
    kl_summary(finding, "%s needs %s; you have %s.", title(b, b->needer), story->requirement,
               r.package->version);
    kl_cure_requirement(b->doctor, finding, NULL, &r);
    return true;
}

static bool blame_torch(const blame *b) {
    const kl_finding *f = b->finding;
    const kl_package *torch = kl_packages_find(kl_installed(b->doctor), "torch");
    bool by_symbol = f->symbol && kl_is_torch_symbol(f->symbol);
    const kl_package *built = b->importer != torch ? b->importer : NULL;
    /* A wheel cannot be compiled again, but the CUDA library that it lacks can be installed. */
    bool by_library = b->uses_torch && built && f->library && !kl_is_driver_library(f->library) &&
                      (kl_is_torch_library(f->library) ||
                       (kl_is_nvidia_library(f->library) && kl_package_is_local_build(built)));
    built = b->needer && b->needer != torch && by_symbol ? b->needer : built;
    /* The author of a local build may simply have made a mistake. */
    bool is_stale = by_library || (by_symbol && is_mismatch(f->cause)) ||
                    (by_symbol && built && !kl_package_is_local_build(built));
    if (torch && built && is_stale && (by_symbol || b->needer == built)) {
        kl_finding *finding = restate(b, f->cause, built);
        kl_summary(finding, "%s was built for another %s of torch than your %s.", title(b, built),
                   by_library ? "CUDA release or variant" : "release", torch->version);
        kl_cure_rebuild(b->doctor, finding, built);
    }
    if (by_symbol && !(f->needer && kl_is_torch_library(kl_path_base(f->needer))) &&
        (!built || kl_package_is_local_build(built)))
        kl_advise_torch_load(b->finding);
    return f->package;
}

static bool blame_absent_library(const blame *b) {
    kl_finding *finding = b->finding;
    const kl_package *user = b->needer ? b->needer : b->importer;
    if (!finding->library || finding->cause == KL_CAUSE_DRIVER_MISSING)
        return false;
    if (user && finding->cause == KL_CAUSE_SONAME_MISMATCH && kl_package_is_local_build(user)) {
        restate(b, finding->cause, user);
        kl_summary(finding, "%s was compiled for %s, and this machine has another release.",
                   title(b, user), finding->library);
        kl_cure_rebuild(b->doctor, finding, user);
        return true;
    }
    /* A library that no table knows is most likely in a package that was left out. */
    const kl_requirement *unmet = user ? kl_find_unmet(user) : NULL;
    if (unmet && !kl_supplier_of(kl_path_base(finding->library)))
        return kl_explain_unmet(b->doctor, b->report, finding, user, unmet);
    kl_cure_library(b->doctor, finding, user);
    if (user) {
        kl_evidence(finding, "%s", finding->summary);
        if (b->uses_torch && finding->cause == KL_CAUSE_SONAME_MISMATCH &&
            kl_is_nvidia_library(finding->library))
            kl_fix(finding, "Better still is a build of %s for torch's own CUDA release.",
                   user->name);
        kl_summary(finding, "%s needs %s, which is not installed.", title(b, user),
                   kl_path_base(finding->library));
        finding->package = kl_arena_strdup(finding->arena, user->name);
    }
    return true;
}

static bool blame_release(const blame *b) {
    kl_cause cause = b->finding->cause;
    const kl_package *needer = b->needer, *provider = b->provider;
    bool is_old_runtime =
        provider && provider->installer == KL_BY_CONDA && !provider->is_python &&
        (cause == KL_CAUSE_SYMBOL_VERSION_MISSING || cause == KL_CAUSE_LIBRARY_SHADOWED);
    if (is_old_runtime) {
        kl_finding *finding = restate(b, cause, provider);
        kl_summary(finding, "conda's %s is too old for %s.", title(b, provider),
                   needer ? title(b, needer) : kl_path_base(finding->needer));
        kl_cure_upgrade(b->doctor, finding, provider, NULL);
        return true;
    }
    if (!needer || needer->installer == KL_BY_APT)
        return false;
    if (cause == KL_CAUSE_EXECUTABLE_STACK && !kl_package_is_local_build(needer)) {
        kl_finding *finding = restate(b, cause, needer);
        kl_summary(finding, "%s asks for an executable stack, which this glibc refuses.",
                   title(b, needer));
        kl_cure_upgrade(b->doctor, finding, needer, NULL);
        kl_advise_executable_stack(finding, NULL);
        return true;
    }
    bool for_other_python = cause == KL_CAUSE_PYTHON_VERSION_MISMATCH;
    if (!for_other_python && !(is_mismatch(cause) && provider && provider != needer))
        return false;
    kl_finding *finding = restate(b, cause, needer);
    kl_summary(finding, "%s was built for another release of %s than your %s.", title(b, needer),
               for_other_python ? "Python" : provider->name,
               for_other_python ? b->doctor->python.version : provider->version);
    if (kl_package_is_local_build(needer))
        kl_cure_rebuild(b->doctor, finding, needer);
    else
        kl_cure_upgrade(b->doctor, finding, needer, provider);
    return true;
}

void kl_blame(kl_doctor *doctor, kl_report *report, kl_finding *finding, const kl_package *importer,
              bool uses_torch) {
    static bool (*const rules[])(const blame *) = {
        blame_wheel, blame_intruder, blame_damage, blame_deletion,       blame_numpy,
        blame_pin,   blame_story,    blame_torch,  blame_absent_library, blame_release};
    kl_packages *set = kl_installed(doctor);
    blame b = {doctor, report, finding, importer, .uses_torch = uses_torch};
    b.needer = finding->needer ? kl_packages_owner(set, finding->needer) : importer;
    b.provider = finding->provider ? kl_packages_owner(set, finding->provider) : NULL;
    b.users[0] = b.needer;
    b.users[1] = importer;
    for (size_t i = 0; i < KL_COUNT(rules); i++)
        if (rules[i](&b))
            return;
    if (b.provider)
        kl_evidence(finding, "%s is part of %s.", kl_path_base(finding->provider),
                    title(&b, b.provider));
    if (b.needer && finding->needer && b.needer != b.provider)
        kl_evidence(finding, "%s is part of %s.", kl_path_base(finding->needer),
                    title(&b, b.needer));
}

void kl_blame_all(kl_doctor *doctor, kl_report *report, const char *path, bool uses_torch) {
    if (kl_report_ok(report))
        return;
    const kl_package *owner = kl_packages_owner(kl_installed(doctor), path);
    for (size_t i = 0; i < report->finding_count; i++)
        if (report->findings[i]->is_error)
            kl_blame(doctor, report, report->findings[i], owner, uses_torch);
}

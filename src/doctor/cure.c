/* Chooses the smallest change to the installed packages that should cure a fault. No index is
 * asked: a command states bounds, and the installer's resolver finds the release. */
#include "base/text.h"
#include "doctor/catalog.h"
#include "doctor/installer.h"
#include "doctor/known.h"
#include "doctor/remedy.h"
#include "package/version.h"

static const char *const frameworks[] = {"torch", "jax", "tensorflow"};

const char *kl_package_title(kl_arena *arena, const kl_package *package) {
    return kl_arena_printf(arena, "%s %s", package->name, package->version);
}

bool kl_is_framework(const kl_package *package) {
    for (size_t i = 0; package && i < KL_COUNT(frameworks); i++)
        if (kl_equal(package->key, frameworks[i]))
            return true;
    return false;
}

/* The package's name with a bound at its version. Only == may have a local part, as in +cu128. */
static const char *bound(kl_doctor *doctor, kl_installer installer, const kl_package *package,
                         const char *op) {
    const char *version =
        installer == KL_BY_CONDA && package->carrier ? package->carrier->version : package->version;
    const char *name = kl_installer_name(doctor, installer, package);
    return installer == KL_BY_APT
               ? name
               : kl_arena_printf(doctor->arena, "%s%s%.*s", name, op,
                                 (int)strcspn(version, kl_equal(op, "==") ? "" : "+"), version);
}

/* The clauses on a package from all the others that it satisfies now, each after a comma. With
 * only_caps, those that an upgrade could break. */
static const char *others_clauses(kl_doctor *doctor, const kl_package *package,
                                  const kl_package *but, bool only_caps) {
    const kl_packages *set = kl_installed(doctor);
    kl_strings clauses = {0};
    for (size_t i = 0; i < set->count; i++)
        for (size_t j = 0; set->items[i] != but && j < set->items[i]->requirement_count; j++) {
            const kl_requirement *r = &set->items[i]->requirements[j];
            if (r->use == KL_REQUIRED && r->package == package && kl_requirement_is_met(r))
                kl_strings_split(&clauses, r->spec, ',');
        }
    kl_strings_sort_unique(&clauses);
    const char *text = "";
    for (size_t i = 0; i < clauses.count; i++)
        if (*clauses.items[i] && (!only_caps || strchr("<~=", *clauses.items[i])))
            text = kl_arena_printf(doctor->arena, "%s,%s", text, clauses.items[i]);
    kl_strings_free(&clauses);
    return text;
}

/* Pins each framework that the package needs, or the installer may replace it to suit. */
static void keep_frameworks(kl_doctor *doctor, kl_finding *finding, kl_installer installer,
                            const kl_package *package, kl_strings *specs) {
    for (size_t i = 0; installer != KL_BY_APT && i < KL_COUNT(frameworks); i++) {
        const kl_package *framework = kl_packages_find(kl_installed(doctor), frameworks[i]);
        if (!framework || framework == package || !kl_package_needs(package, framework) ||
            (installer == KL_BY_CONDA && !framework->carrier))
            continue;
        kl_strings_add_once(specs, bound(doctor, installer, framework, "=="));
        const char *local = strchr(framework->version, '+');
        if (local && installer != KL_BY_CONDA)
            kl_evidence(finding,
                        "%s is a %s build. If %s has such builds too, add the index option that "
                        "%s was installed with.",
                        framework->name, local, package->name, framework->name);
    }
}

/* An installer would change the other environment that such a folder belongs to, or miss it. */
static bool is_on_pythonpath(kl_doctor *doctor, kl_finding *finding, const kl_package *package) {
    kl_strings dirs = {0};
    if (package && package->is_python && kl_env("PYTHONPATH"))
        kl_strings_split(&dirs, kl_env("PYTHONPATH"), ':');
    bool found = false;
    for (size_t i = 0; i < dirs.count && !found; i++) {
        char *real = kl_path_real(dirs.items[i]), *prefix = kl_path_real(doctor->python.prefix);
        found = real && prefix && kl_equal(real, package->root) && !kl_path_is_below(real, prefix);
        kl_free(real);
        kl_free(prefix);
    }
    kl_strings_free(&dirs);
    if (found) {
        kl_fix(finding,
               "That %s comes from %s, through PYTHONPATH, and not from this environment. "
               "Take that folder out, and try again:",
               package->name, package->root);
        kl_paste(finding, "unset PYTHONPATH");
    }
    return found;
}

static void add_one(kl_doctor *doctor, kl_finding *finding, kl_installer installer,
                    kl_action action, const char *spec) {
    kl_add_command(doctor, finding, installer, action, (const char *[]){spec, NULL});
}

/* Installs the release that goes with torch, if that is known and is not the present one. */
static bool match_torch(kl_doctor *doctor, kl_finding *finding, const kl_package *package) {
    const kl_package *torch = kl_packages_find(kl_installed(doctor), "torch");
    const char *spec =
        torch ? kl_release_for_torch(doctor->arena, package->key, torch->version) : NULL;
    if (!spec || package->source)
        return false;
    kl_installer installer = kl_installer_for(doctor, package);
    if (kl_version_fit(package->version, spec) == KL_FITS) {
        const char *variant = strchrnul(torch->version, '+');
        if (installer > KL_BY_UV || kl_equal(variant, strchrnul(package->version, '+')))
            return false;
        kl_fix(finding,
               "Install the build that goes with torch %s, from the index that torch is from:",
               torch->version);
        add_one(doctor, finding, installer, KL_REINSTALL,
                kl_arena_printf(doctor->arena, "%s==%.*s%s", package->name,
                                (int)strcspn(package->version, "+"), package->version, variant));
        return true;
    }
    kl_fix(finding, "Install the release of %s that goes with torch %s:", package->name,
           torch->version);
    kl_strings specs = {0};
    kl_strings_addf(&specs, "%s%s", kl_installer_name(doctor, installer, package),
                    installer == KL_BY_APT ? "" : spec);
    keep_frameworks(doctor, finding, installer, package, &specs);
    kl_add_command(doctor, finding, installer, KL_INSTALL, kl_strings_argv(&specs));
    kl_strings_free(&specs);
    return true;
}

static void add_from_source(kl_doctor *doctor, kl_finding *finding, kl_action action,
                            const kl_package *package) {
    const char *specs[] = {"-e", package->source, NULL};
    kl_add_command(doctor, finding, kl_installer_for(doctor, package), action,
                   specs + !package->is_editable);
}

void kl_cure_reinstall(kl_doctor *doctor, kl_finding *finding, const kl_package *package) {
    if (is_on_pythonpath(doctor, finding, package))
        return;
    kl_installer installer = kl_installer_for(doctor, package);
    kl_fix(finding, "Install %s again:", package->name);
    if (package->source && installer <= KL_BY_UV)
        add_from_source(doctor, finding, KL_REINSTALL, package);
    else
        add_one(doctor, finding, installer, KL_REINSTALL, bound(doctor, installer, package, "=="));
}

void kl_cure_other_wheel(kl_doctor *doctor, kl_finding *finding, const kl_package *package,
                         const char *op) {
    if (is_on_pythonpath(doctor, finding, package))
        return;
    kl_installer installer = kl_installer_for(doctor, package);
    if (package->source || installer > KL_BY_UV) {
        kl_cure_reinstall(doctor, finding, package);
        return;
    }
    kl_fix(finding, "Install the build of %s for this interpreter:", package->name);
    const char *spec = kl_arena_printf(doctor->arena, "%s%s", bound(doctor, installer, package, op),
                                       others_clauses(doctor, package, NULL, true));
    add_one(doctor, finding, installer, KL_REINSTALL, spec);
    for (size_t i = 0; i < package->requirement_count; i++)
        if (package->requirements[i].use == KL_REQUIRED) { /* that release may need others */
            kl_strings specs = {0};
            kl_strings_add(&specs, package->name);
            keep_frameworks(doctor, finding, installer, package, &specs);
            kl_add_command(doctor, finding, installer, KL_INSTALL, kl_strings_argv(&specs));
            kl_strings_free(&specs);
            break;
        }
}

void kl_cure_upgrade(kl_doctor *doctor, kl_finding *finding, const kl_package *package,
                     const kl_package *other) {
    if (is_on_pythonpath(doctor, finding, package))
        return;
    if (other && kl_equal(package->key, "torch")) {
        kl_cure_upgrade(doctor, finding, other, NULL);
        return;
    }
    if (match_torch(doctor, finding, package))
        return;
    kl_installer installer = kl_installer_for(doctor, package);
    if (other && (other == package || kl_is_framework(other) || kl_equal(other->key, "numpy") ||
                  kl_installer_for(doctor, other) != installer))
        other = NULL;
    kl_fix(finding, "Upgrade %s%s%s:", package->name, other ? " and " : "",
           other ? other->name : "");
    kl_strings specs = {0};
    if (installer > KL_BY_UV) {
        kl_strings_add(&specs, kl_installer_name(doctor, installer, package));
        if (other)
            kl_strings_add(&specs, kl_installer_name(doctor, installer, other));
    } else {
        kl_strings_addf(&specs, "%s%s", bound(doctor, installer, package, ">="),
                        others_clauses(doctor, package, other, true));
        if (other)
            kl_strings_addf(&specs, "%s%s", bound(doctor, installer, other, ">="),
                            others_clauses(doctor, other, package, true));
        keep_frameworks(doctor, finding, installer, package, &specs);
    }
    kl_add_command(doctor, finding, installer, KL_UPGRADE, kl_strings_argv(&specs));
    /* conda-forge has moved the files of NAME-ng to NAME, and the update can lose their links. */
    if (installer == KL_BY_CONDA && kl_ends_with(package->name, "-ng"))
        add_one(doctor, finding, installer, KL_REINSTALL,
                kl_arena_replace(doctor->arena, package->name, "-ng", ""));
    kl_strings_free(&specs);
}

void kl_cure_rebuild(kl_doctor *doctor, kl_finding *finding, const kl_package *package) {
    if (is_on_pythonpath(doctor, finding, package))
        return;
    kl_installer installer = kl_installer_for(doctor, package);
    if (match_torch(doctor, finding, package))
        return;
    if (!kl_package_is_local_build(package) || installer > KL_BY_UV) {
        kl_cure_upgrade(doctor, finding, package, NULL);
        kl_fix(finding, "If that is its newest release already, an older one may be the match.");
        return;
    }
    kl_fix(finding, "Compile %s again, against what is installed now%s:", package->name,
           package->source ? ", after removing its build folder" : "");
    const char *specs[] = {"--no-binary", package->name,
                           kl_arena_printf(doctor->arena, "%s==%.*s", package->name,
                                           (int)strcspn(package->version, "+"), package->version),
                           NULL};
    if (package->source)
        add_from_source(doctor, finding, KL_REBUILD, package);
    else
        kl_add_command(doctor, finding, installer, KL_REBUILD, specs);
}

void kl_cure_replace(kl_doctor *doctor, kl_finding *finding, const kl_package *removed,
                     const char *spec) {
    if (is_on_pythonpath(doctor, finding, removed))
        return;
    kl_installer installer = kl_installer_for(doctor, removed);
    if (spec)
        kl_fix(finding, "Remove %s, and then install %.*s afresh:", removed->name,
               (int)kl_package_name_length(spec), spec);
    else
        kl_fix(finding, "Remove %s:", removed->name);
    add_one(doctor, finding, installer, KL_REMOVE, kl_installer_name(doctor, installer, removed));
    if (spec)
        add_one(doctor, finding, installer, KL_REINSTALL, spec);
}

static bool lacks_more(const kl_package *package, const kl_requirement *but, int depth) {
    for (size_t i = 0; i < package->requirement_count; i++) {
        const kl_requirement *r = &package->requirements[i];
        if (r->use == KL_REQUIRED && r != but &&
            (!kl_requirement_is_met(r) || (depth && lacks_more(r->package, but, depth - 1))))
            return true;
    }
    return false;
}

/* Changes the package that is required, or installs it. */
static void meet(kl_doctor *doctor, kl_finding *finding, const kl_package *needer,
                 const kl_requirement *r, kl_fit fit) {
    kl_arena *arena = doctor->arena;
    const kl_package *target = r->package;
    kl_installer installer =
        kl_installer_for(doctor, target && target->installer != KL_BY_APT ? target : needer);
    const char *name = target ? kl_installer_name(doctor, installer, target) : r->name;
    const char *spec =
        kl_arena_printf(arena, "%s%s", r->spec,
                        fit == KL_TOO_OLD ? others_clauses(doctor, target, needer, true) : "");
    if (fit == KL_TOO_OLD && kl_equal(target->key, "numpy") && !kl_find_numpy_2(doctor) &&
        kl_version_fit("1.26.4", spec) == KL_FITS)
        spec = kl_arena_printf(arena, "%s,<2", spec);
    kl_fix(finding, "%s %s:",
           !target             ? "Install"
           : fit == KL_TOO_OLD ? "Upgrade"
                               : "Downgrade",
           r->name);
    kl_strings specs = {0};
    if (installer == KL_BY_APT)
        kl_strings_addf(&specs, "%s%s", target ? "" : "python3-", kl_package_key(arena, name));
    else if (*r->extras && installer != KL_BY_CONDA)
        kl_strings_addf(&specs, "%s[%s]%s", name, r->extras, spec);
    else
        kl_strings_addf(&specs, "%s%s", name, spec);
    /* Naming the needer has the installer fetch whatever else it lacks. */
    if (needer && needer->installer <= KL_BY_UV && installer <= KL_BY_UV &&
        lacks_more(needer, r, 2)) {
        kl_strings_add(&specs, bound(doctor, installer, needer, "=="));
        keep_frameworks(doctor, finding, installer, needer, &specs);
    }
    kl_add_command(doctor, finding, installer, KL_INSTALL, kl_strings_argv(&specs));
    kl_strings_free(&specs);
}

/* Changes the package that has the requirement. */
static void move(kl_doctor *doctor, kl_finding *finding, const kl_package *needer,
                 const kl_package *target, kl_fit fit) {
    kl_installer installer = kl_installer_for(doctor, needer);
    const char *op = fit == KL_TOO_NEW ? ">" : "<";
    kl_fix(finding, "Install the release of %s that suits %s:", needer->name,
           kl_package_title(doctor->arena, target));
    kl_strings specs = {0};
    kl_strings_add(&specs, bound(doctor, installer, needer, op));
    /* A package built for NumPy 1 may rest on others that are, with no pin to say so. */
    for (size_t i = 0; target == kl_find_numpy_2(doctor) && i < needer->requirement_count; i++) {
        const kl_requirement *r = &needer->requirements[i];
        if (r->use == KL_REQUIRED && r->package && kl_find_numpy_1_module(doctor, r->package))
            kl_strings_add_once(&specs, bound(doctor, installer, r->package, ">"));
    }
    if (fit == KL_TOO_OLD && installer <= KL_BY_UV)
        kl_strings_add(&specs, bound(doctor, installer, target, "=="));
    keep_frameworks(doctor, finding, installer, needer, &specs);
    kl_add_command(doctor, finding, installer, KL_INSTALL, kl_strings_argv(&specs));
    kl_strings_free(&specs);
}

void kl_cure_requirement(kl_doctor *doctor, kl_finding *finding, const kl_package *needer,
                         const kl_requirement *r) {
    if (is_on_pythonpath(doctor, finding, r->package) ||
        (r->package && is_on_pythonpath(doctor, finding, needer)))
        return;
    const kl_package *target = r->package;
    kl_fit fit = target ? kl_version_fit(target->version, r->spec) : KL_FITS;
    const char *others = target ? others_clauses(doctor, target, needer, false) : "";
    bool suits_others =
        kl_spec_is_possible(doctor->arena, kl_arena_printf(doctor->arena, "%s%s", r->spec, others));
    bool is_loose = r->use == KL_FOR_AN_EXTRA && fit == KL_TOO_NEW;
    if (!needer && !suits_others) {
        kl_fix(finding, "It takes %s%s, which other packages here rule out.", r->name, r->spec);
        return;
    }
    /* A framework's own pins come before those of the packages around it. */
    bool stays = !needer || (kl_is_framework(needer) && !is_loose &&
                             (suits_others || !target || !kl_equal(target->key, "numpy")));
    if (!target || stays || (suits_others && !is_loose && !kl_is_framework(target))) {
        meet(doctor, finding, needer, r, fit);
        return;
    }
    if (!kl_equal(target->key, "torch") || !match_torch(doctor, finding, needer))
        move(doctor, finding, needer, target, fit);
    kl_fix(finding, "If there is no such release, %s%s is the other way%s.", r->name, r->spec,
           suits_others ? "" : ", but other packages here rule that out");
}

static unsigned cuda_release_of(kl_doctor *doctor, const kl_package *package) {
    const char *named = package ? strstr(package->key, "cu") : NULL;
    named = named ? named + strspn(named, "cuda") : "";
    if (*named == '1')
        return kl_parse_release(named) / 1000;
    return kl_packages_find(kl_installed(doctor), "nvidia-cuda-runtime") ? 13 : 12;
}

static void advise_wheel_folder(kl_doctor *doctor, kl_finding *finding, const kl_package *needer,
                                const char *wheel) {
    const char *suffix = strstr(wheel, "-cu1"), *name = wheel + strlen("nvidia-");
    if (!needer || !needer->is_python || !kl_starts_with(wheel, "nvidia-"))
        return;
    name = suffix ? kl_arena_printf(doctor->arena, "%.*s", (int)(suffix - name), name) : "cu13";
    kl_fix(finding, "If %s does not look in NVIDIA's wheels, also run:", needer->name);
    kl_paste(
        finding, "export LD_LIBRARY_PATH=%s${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
        kl_quote(doctor->arena, kl_arena_printf(doctor->arena, "%s/nvidia/%s/lib", needer->root,
                                                kl_arena_replace(doctor->arena, name, "-", "_"))));
}

bool kl_cure_library(kl_doctor *doctor, kl_finding *finding, const kl_package *needer) {
    const char *library = kl_path_base(finding->library);
    const kl_supplier *supplier = kl_supplier_of(library);
    if (!supplier)
        return false;
    kl_installer installer = kl_installer_for(doctor, needer);
    const char *variant = needer ? kl_self_contained_variant(needer->key) : NULL;
    /* Only Python packages look for a library in a wheel. */
    const char *wheel =
        needer && installer <= KL_BY_UV
            ? kl_supplier_wheel(doctor->arena, supplier, library, cuda_release_of(doctor, needer))
            : NULL;
    bool by_conda = kl_installed(doctor)->conda_prefix && supplier->conda;
    bool by_apt = supplier->apt && kl_is_dir("/var/lib/dpkg");
    if (!wheel && !by_conda && !by_apt && !variant)
        return false;
    kl_strings_free(&finding->fix);
    if (variant && installer <= KL_BY_UV) {
        kl_evidence(finding, "%s is the same package with no need of it.", variant);
        kl_cure_replace(doctor, finding, needer,
                        kl_arena_printf(doctor->arena, "%s==%s", variant, needer->version));
        if (by_apt)
            kl_fix(finding, "Or keep %s, and install %s with apt.", needer->name, supplier->apt);
        return true;
    }
    const char *spec = wheel ? wheel : by_conda ? supplier->conda : supplier->apt;
    kl_fix(finding, "Install the package that has %s:", library);
    add_one(doctor, finding,
            wheel      ? installer
            : by_conda ? KL_BY_CONDA
                       : KL_BY_APT,
            KL_INSTALL, spec);
    if (wheel)
        advise_wheel_folder(doctor, finding, needer, wheel);
    return true;
}

#include "doctor/installer.h"

#include "base/text.h"

#include <unistd.h>

static const char *read_in_prefix(kl_doctor *doctor, const char *name) {
    kl_buf text = {0};
    if (doctor->python.prefix)
        kl_record_text(&text, doctor->python.prefix, name);
    return kl_arena_take(doctor->arena, kl_buf_take(&text));
}

/* PEP 668: the system's own Python, which pip changes only when it is told to. */
static bool is_managed_by_system(kl_doctor *doctor) {
    const kl_strings *path = &doctor->python.path;
    for (size_t i = 0; i < path->count && !*read_in_prefix(doctor, "pyvenv.cfg"); i++)
        if (kl_is_file(kl_arena_printf(doctor->arena, "%s/EXTERNALLY-MANAGED", path->items[i])))
            return true;
    return false;
}

kl_installer kl_installer_for(kl_doctor *doctor, const kl_package *package) {
    kl_packages *set = kl_installed(doctor);
    bool by_uv = strstr(read_in_prefix(doctor, "pyvenv.cfg"), "\nuv = ");
    /* A virtual environment gets a copy of its own of what it has from the system. */
    if (package && package->installer == KL_BY_APT && package->is_python &&
        *read_in_prefix(doctor, "pyvenv.cfg"))
        return by_uv ? KL_BY_UV : KL_BY_PIP;
    if (package && (package->installer != KL_BY_PIP || kl_packages_find(set, "pip")))
        return package->installer;
    if (by_uv || package)
        return by_uv ? KL_BY_UV : KL_BY_PIP;
    if (set->conda_prefix)
        return KL_BY_CONDA;
    return is_managed_by_system(doctor) && kl_is_dir("/var/lib/dpkg") ? KL_BY_APT : KL_BY_PIP;
}

const char *kl_installer_name(kl_doctor *doctor, kl_installer installer,
                              const kl_package *package) {
    if (installer == KL_BY_CONDA && package->carrier)
        return package->carrier->name;
    if (installer != KL_BY_APT || !package->is_python)
        return package->name;
    const kl_package *owner = kl_packages_owner(kl_installed(doctor), package->record);
    return owner ? owner->name : kl_arena_printf(doctor->arena, "python3-%s", package->key);
}

/* conda-meta/history has a line "# cmd: PROGRAM ARGUMENTS" for each change. */
static const char *conda_program(kl_doctor *doctor) {
    static const char mark[] = "# cmd: ";
    const char *history = read_in_prefix(doctor, "conda-meta/history"), *found = "conda";
    for (const char *at = history; (at = strstr(at, mark));) {
        at += strlen(mark);
        const char *path = kl_arena_printf(doctor->arena, "%.*s", (int)strcspn(at, " \n"), at);
        const char *name = kl_path_base(path);
        if (kl_is_one_of(name, strlen(name), "conda mamba micromamba"))
            found = *path == '/' && access(path, X_OK) == 0 ? path : name;
    }
    return found;
}

static void start_pip(kl_doctor *doctor, kl_finding *finding, kl_strings *argv) {
    const char *python = doctor->python.command;
    if (!kl_package_dir(doctor, "pip") && !kl_strings_has(&finding->commands, "ensurepip"))
        kl_command(finding, (const char *[]){python, "-m", "ensurepip", NULL});
    kl_strings_add_all(argv, (const char *[]){python, "-m", "pip", NULL});
}

static void start_apt(kl_finding *finding, kl_action action, kl_strings *argv) {
    const char *update[] = {"sudo", "apt-get", "update", NULL};
    if (action != KL_REMOVE && !kl_strings_has(&finding->commands, "apt-get"))
        kl_command(finding, update + !geteuid());
    kl_strings_add_all(argv, (const char *[]){"sudo", "apt-get", NULL} + !geteuid());
}

void kl_add_command(kl_doctor *doctor, kl_finding *finding, kl_installer installer,
                    kl_action action, const char *const *specs) {
    /* uv and conda link files from their caches, which are then as damaged as the files are. */
    static const char *const verbs[][KL_REMOVE + 1] = {
        [KL_BY_PIP] = {"install", "install --upgrade", "install --force-reinstall --no-deps",
                       "install --force-reinstall --no-deps --no-cache-dir --no-build-isolation",
                       "uninstall -y"},
        [KL_BY_UV] = {"uv pip install", "uv pip install",
                      "uv pip install --reinstall --no-deps --no-cache",
                      "uv pip install --reinstall --no-deps --no-cache --no-build-isolation",
                      "uv pip uninstall"},
        [KL_BY_CONDA] = {"install -y", "update -y", "install -y --force-reinstall",
                         "install -y --force-reinstall", "remove -y --force"},
        [KL_BY_APT] = {"install -y", "install -y --only-upgrade", "install -y --reinstall",
                       "install -y --reinstall", "remove -y"},
    };
    const char *prefix = kl_installed(doctor)->conda_prefix;
    if (installer != KL_BY_APT &&
        (!doctor->python.command || (installer == KL_BY_CONDA && !prefix)))
        return;
    kl_strings argv = {0};
    if (installer == KL_BY_PIP)
        start_pip(doctor, finding, &argv);
    else if (installer == KL_BY_CONDA)
        kl_strings_add(&argv, conda_program(doctor));
    else if (installer == KL_BY_APT)
        start_apt(finding, action, &argv);
    kl_strings_split(&argv, verbs[installer][action], ' ');
    if (installer == KL_BY_UV)
        kl_strings_add_all(&argv, (const char *[]){"--python", doctor->python.command, NULL});
    if (installer == KL_BY_CONDA)
        kl_strings_add_all(&argv, (const char *[]){"-p", prefix, NULL});
    if (installer == KL_BY_CONDA && action != KL_REMOVE &&
        strstr(read_in_prefix(doctor, "conda-meta/history"), "conda-forge"))
        kl_strings_split(&argv, "-c conda-forge", ' ');
    if (installer <= KL_BY_UV && is_managed_by_system(doctor))
        kl_strings_add(&argv, "--break-system-packages");
    /* uv's --upgrade would take in every dependency. */
    for (size_t i = 0; installer == KL_BY_UV && action == KL_UPGRADE && specs[i]; i++)
        kl_strings_addf(&argv, "--upgrade-package=%.*s", (int)kl_package_name_length(specs[i]),
                        specs[i]);
    kl_strings_add_all(&argv, specs);
    kl_command(finding, kl_strings_argv(&argv));
    kl_strings_free(&argv);
}

/* Python packages that ship libraries: which one to take as imported, and what importing it loads.
 */
#include "base/text.h"
#include "doctor/exam.h"
#include "doctor/known.h"

#include <strings.h>

enum { PACKAGE_DEPTH = 4, PACKAGE_BUDGET = 20000 };

kl_packages *kl_installed(kl_doctor *doctor) {
    const kl_interpreter *python = &doctor->python;
    if (!doctor->packages.arena)
        kl_packages_open(doctor->arena, &python->sites, python->prefix, python->version,
                         &doctor->packages);
    return &doctor->packages;
}

const char *kl_package_dir(kl_doctor *doctor, const char *name) {
    const kl_strings *sites = &doctor->python.sites;
    const char *unpacked =
        doctor->wheel_root ? kl_arena_printf(doctor->arena, "%s/%s", doctor->wheel_root, name) : "";
    struct stat info;
    if (lstat(unpacked, &info) == 0 && S_ISDIR(info.st_mode))
        return unpacked;
    size_t top = strcspn(name, ".");
    kl_imports matches =
        kl_interpreter_find(&doctor->python, doctor->arena, sites,
                            kl_arena_printf(doctor->arena, "%.*s", (int)top, name));
    const char *rest = kl_arena_replace(doctor->arena, name + top, ".", "/");
    const char *path =
        matches.count ? kl_arena_printf(doctor->arena, "%s%s", matches.items[0].path, rest) : "";
    kl_free(matches.items);
    return *path && kl_is_dir(path) ? path : NULL;
}

/* auditwheel keeps the libraries of a package P in a folder P.libs beside it. */
static const char *package_of(kl_doctor *doctor, const char *path) {
    const kl_strings *sites = &doctor->python.sites;
    const char *inside = NULL;
    for (size_t i = 0; i < sites->count; i++)
        if (kl_path_is_below(path, sites->items[i]) &&
            (!inside || path + strlen(sites->items[i]) >= inside))
            inside = path + strlen(sites->items[i]) + 1;
    if (doctor->wheel_root && kl_path_is_below(path, doctor->wheel_root))
        inside = path + strlen(doctor->wheel_root) + 1;
    if (!inside || !strchr(inside, '/'))
        return NULL;
    return kl_arena_printf(doctor->arena, "%.*s", (int)strcspn(inside, "./"), inside);
}

const kl_strings *kl_shipped_libraries(kl_doctor *doctor) {
    for (size_t i = 0; !doctor->has_shipped && i < doctor->python.sites.count; i++)
        kl_walk_libraries(doctor->python.sites.items[i], PACKAGE_DEPTH, PACKAGE_BUDGET,
                          &doctor->shipped);
    doctor->has_shipped = true;
    return &doctor->shipped;
}

static void offer_folder(kl_exam *exam, const char *package, const char *dir, size_t depth,
                         bool last_resort) {
    kl_strings paths = {0};
    kl_walk_libraries(dir, depth, PACKAGE_BUDGET, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        kl_offer offer = {package, kl_arena_printf(exam->arena, "%s", paths.items[i]), last_resort};
        KL_APPEND(exam->load.offers, exam->load.offer_count, offer);
    }
    kl_strings_free(&paths);
}

static const char *read_init(kl_doctor *doctor, const char *dir) {
    kl_buf text = {0};
    kl_error_free(kl_file_read(kl_arena_printf(doctor->arena, "%s/__init__.py", dir), &text));
    return kl_arena_take(doctor->arena, kl_buf_take(&text));
}

/* torch/__init__.py opens libtorch_global_deps.so with RTLD_GLOBAL, takes from NVIDIA's wheels what
 * that cannot find, and imports torch._C. So libtorch's own symbols do not become global. Newer
 * releases load the first copy on sys.path of each of those wheels' libraries before torch._C. */
static bool import_torch(kl_exam *exam, const char *dir) {
    kl_arena *arena = exam->arena;
    const kl_interpreter *python = &exam->doctor->python;
    const char *core = kl_arena_printf(arena, "%s/_C%s", dir, python->suffixes.items[0]);
    if (!kl_is_file(core))
        return false;
    size_t offers = exam->load.offer_count;
    bool preloads = strstr(read_init(exam->doctor, dir), " _preload_cuda_deps()");
    for (size_t i = 0; i < python->sites.count; i++)
        offer_folder(exam, "torch", kl_arena_printf(arena, "%s/nvidia", python->sites.items[i]), 2,
                     true);
    bool all_global = kl_env("TORCH_USE_RTLD_GLOBAL");
    const char *first[] = {kl_arena_printf(arena, "%s/lib/libtorch_global_deps.so", dir), core};
    for (size_t i = all_global; i < KL_COUNT(first); i++) {
        const kl_library_file *file = kl_system_file(&exam->doctor->system, first[i]);
        if (file && file->state != KL_FILE_SHARED)
            kl_explain_file(exam, first[i], file);
        kl_loader_open(&exam->load, first[i], i == 0 || all_global);
        for (; preloads && offers < exam->load.offer_count; offers++)
            exam->load.offers[offers].last_resort = false;
    }
    return true;
}

static bool refers_to(kl_arena *arena, const char *source, const char *path) {
    const char *name = kl_path_base(path);
    return strstr(source, kl_arena_printf(arena, "%.*s", (int)strcspn(name, "."), name));
}

/* Of any other package we cannot know more without running it. Its libraries count as loaded, and
 * as global if its __init__.py names both them and RTLD_GLOBAL. */
void kl_package_import(kl_exam *exam, const char *name) {
    const char *dir = kl_package_dir(exam->doctor, name);
    name = kl_arena_printf(exam->arena, "%s", name);
    if (!dir || !exam->doctor->python.command ||
        (kl_equal(name, "torch") && import_torch(exam, dir)))
        return;
    size_t first = exam->load.offer_count;
    offer_folder(exam, name, dir, PACKAGE_DEPTH, false);
    offer_folder(exam, name, kl_arena_printf(exam->arena, "%s.libs", dir), 0, false);
    const char *source = read_init(exam->doctor, dir);
    for (size_t i = first; strstr(source, "RTLD_GLOBAL") && i < exam->load.offer_count; i++)
        if (refers_to(exam->arena, source, exam->load.offers[i].path))
            kl_loader_open(&exam->load, exam->load.offers[i].path, true);
}

static const kl_library_file *installed_torch_core(kl_exam *exam) {
    return exam->torch_dir
               ? kl_system_file(&exam->doctor->system,
                                kl_arena_printf(exam->arena, "%s/lib/libc10.so", exam->torch_dir))
               : NULL;
}

static bool stands_for_torch(const kl_object *object) {
    const kl_elf_symbols *symbols = &object->dynamic->symbols;
    for (size_t i = 0; i < symbols->count; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(symbols, i, &symbol);
        if (kl_symbol_is_exported(&symbol) && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL &&
            kl_is_torch_symbol(name))
            return true;
    }
    return kl_is_torch_library(kl_object_name(object));
}

/* A file may want PyTorch's symbols and list none of its libraries: --as-needed drops a library if
 * the only symbol wanted from it is the one that it lacks. */
static bool uses_installed_torch(kl_exam *exam) {
    const kl_loader *load = &exam->load;
    const kl_library_file *installed = installed_torch_core(exam);
    const kl_object *core = kl_loader_find(load, "libc10.so"), *needer = NULL;
    if (!installed || (core && core->place.file == installed))
        return installed;
    for (size_t i = 0; i < load->fault_count; i++) {
        const kl_loader_fault *fault = &load->faults[i];
        if (fault->kind == KL_FAULT_LIBRARY && kl_is_torch_library(fault->name))
            return true;
        if (fault->kind == KL_FAULT_SYMBOL && kl_is_torch_symbol(fault->name))
            needer = fault->object;
    }
    for (size_t i = 0; needer && i < load->object_count; i++)
        if (load->objects[i] != needer && stands_for_torch(load->objects[i]))
            return false;
    return needer;
}

/* A package that merely bundles a common runtime is not what anyone imports to get it. And a file's
 * own package helps only if it loads the library by name; otherwise the file's RUNPATH is wrong. */
static const char *package_shipping(kl_exam *exam, const char *library, const char *own) {
    const char *own_dir = own ? kl_package_dir(exam->doctor, own) : NULL;
    if (own_dir && !kl_strings_has(&exam->report->assumes, own) &&
        refers_to(exam->arena, read_init(exam->doctor, own_dir), library))
        return own;
    if (kl_is_nvidia_library(library) || kl_runtime_of_library(library))
        return NULL;
    const kl_strings *shipped = kl_shipped_libraries(exam->doctor);
    for (size_t i = 0; i < shipped->count; i++) {
        if (!kl_equal(kl_path_base(shipped->items[i]), library))
            continue;
        const char *package = package_of(exam->doctor, shipped->items[i]);
        const char *dir = package ? kl_package_dir(exam->doctor, package) : NULL;
        if (dir && *read_init(exam->doctor, dir) && !(own && kl_equal(own, package)) &&
            !kl_strings_has(&exam->report->assumes, package))
            return package;
    }
    return NULL;
}

const char *kl_package_wanted(kl_exam *exam) {
    if (!exam->target)
        return NULL;
    /* What torch/__init__.py loads first can break a file of its own that would load alone. */
    bool in_torch = exam->torch_dir && kl_path_is_below(exam->path, exam->torch_dir) &&
                    !exam->doctor->earlier_count;
    if (!kl_strings_has(&exam->report->assumes, "torch") &&
        (in_torch || (exam->load.fault_count && uses_installed_torch(exam))))
        return "torch";
    if (!exam->load.fault_count)
        return NULL;
    const char *own = package_of(exam->doctor, exam->path);
    const char *own_dir = own ? kl_package_dir(exam->doctor, own) : NULL;
    if (own_dir && !kl_strings_has(&exam->report->assumes, own) && !kl_equal(own, "torch") &&
        strstr(read_init(exam->doctor, own_dir), "RTLD_GLOBAL"))
        for (size_t i = 0; i < exam->load.fault_count; i++)
            if (exam->load.faults[i].kind == KL_FAULT_SYMBOL)
                return own;
    for (size_t i = 0; i < exam->load.fault_count; i++) {
        const kl_loader_fault *fault = &exam->load.faults[i];
        const char *package = fault->kind == KL_FAULT_LIBRARY && !kl_is_driver_library(fault->name)
                                  ? package_shipping(exam, fault->name, own)
                                  : NULL;
        if (package)
            return package;
    }
    return NULL;
}

/* The versions in the names of the NAME-VERSION.dist-info folders in dir. */
static void list_versions(const char *dir, const char *name, kl_strings *out) {
    kl_strings entries = {0};
    kl_error_free(kl_dir_list(dir, &entries));
    size_t length = strlen(name);
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = entries.items[i];
        if (strncasecmp(entry, name, length) != 0 || entry[length] != '-' ||
            !kl_ends_with(entry, ".dist-info"))
            continue;
        const char *version = entry + length + 1;
        kl_strings_addf(out, "%.*s", (int)(strlen(version) - strlen(".dist-info")), version);
    }
    kl_strings_free(&entries);
}

static const char *with_version(kl_doctor *doctor, const kl_import *match, const char *name,
                                size_t *count) {
    kl_strings versions = {0};
    list_versions(match->dir, name, &versions);
    *count = versions.count;
    const char *text = *count ? kl_arena_printf(doctor->arena, "%s (%s)", match->path,
                                                kl_listing(doctor->arena, &versions, 4))
                              : match->path;
    kl_strings_free(&versions);
    return text;
}

static bool is_install(const kl_doctor *doctor, const kl_import *match, size_t records) {
    return records ||
           (match->kind == KL_IMPORT_PACKAGE && kl_strings_has(&doctor->python.sites, match->dir));
}

void kl_warn_of_rivals(kl_doctor *doctor, kl_report *report, const char *name,
                       const kl_imports *matches) {
    if (!matches->count || matches->items[0].kind == KL_IMPORT_NAMESPACE)
        return;
    const kl_import *used = &matches->items[0];
    const char *python = kl_quote(doctor->arena, doctor->python.command);
    size_t records, other_records;
    const char *used_text = with_version(doctor, used, name, &records);
    if (records > 1) {
        kl_finding *finding = kl_report_add(report, KL_CAUSE_DUPLICATE_INSTALL);
        kl_summary(finding,
                   "%s was installed over another release of itself, so its files may be a mix.",
                   name);
        kl_evidence(finding, "There are %zu install records for %s", records, used_text);
        kl_fix(finding, "Run this until it finds nothing, remove what is left of the folder, and "
                        "install once:");
        kl_paste(finding, "%s -m pip uninstall %s", python, kl_quote(doctor->arena, name));
    }
    for (size_t i = 1; i < matches->count; i++) {
        const kl_import *other = &matches->items[i];
        bool same_dir = kl_equal(other->dir, used->dir);
        if (same_dir && used->kind == KL_IMPORT_EXTENSION && other->kind == KL_IMPORT_SOURCE)
            continue; /* a compiled module beside its source, as Cython and mypyc leave it */
        const char *other_text = with_version(doctor, other, name, &other_records);
        bool twice = !same_dir && is_install(doctor, used, records) &&
                     is_install(doctor, other, other_records);
        kl_finding *finding =
            kl_report_add(report, twice ? KL_CAUSE_DUPLICATE_INSTALL : KL_CAUSE_MODULE_SHADOWED);
        kl_summary(finding,
                   twice ? "%s is installed twice, and import does not take %s."
                         : "import %s finds another module of that name before %s.",
                   name, other->path);
        kl_evidence(finding, "Imported: %s", used_text);
        kl_evidence(finding, "Hidden: %s", other_text);
        if (twice) {
            kl_fix(finding, "An extension built against one may not load with the other. Keep one; "
                            "this removes the first on the path:");
            kl_paste(finding, "%s -m pip uninstall %s", python, kl_quote(doctor->arena, name));
        } else {
            kl_fix(finding, "Rename or remove %s%s.", used->path,
                   same_dir ? "" : ", or start Python where that folder is not on sys.path");
        }
    }
}

/* The text between the quotes on the line of torch/version.py that starts with key. */
static const char *setting(kl_arena *arena, const char *source, const char *key) {
    const char *line = kl_starts_with(source, key + 1) ? source : strstr(source, key);
    if (!line)
        return NULL;
    const char *quote = line + 1 + strcspn(line + 1, "'\"\n");
    if (*quote != '\'' && *quote != '"')
        return NULL;
    return kl_arena_printf(arena, "%.*s", (int)strcspn(quote + 1, "'\"\n"), quote + 1);
}

unsigned kl_describe_torch(kl_doctor *doctor, kl_report *report, const char *dir) {
    kl_arena *arena = doctor->arena;
    kl_buf source = {0};
    kl_error_free(kl_file_read(kl_arena_printf(arena, "%s/version.py", dir), &source));
    const char *version = setting(arena, kl_buf_text(&source), "\n__version__");
    const char *cuda = setting(arena, kl_buf_text(&source), "\ncuda");
    kl_buf_free(&source);
    const kl_library_file *core =
        kl_system_file(&doctor->system, kl_arena_printf(arena, "%s/lib/libc10.so", dir));
    const char *abi = NULL;
    for (size_t i = 0; core && i < core->dynamic.symbols.count; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(&core->dynamic.symbols, i, &symbol);
        if (!kl_starts_with(name, "_ZN3c10")) /* parts of libstdc++ are linked in too */
            continue;
        if (kl_has_cxx11_abi(name))
            abi = ", _GLIBCXX_USE_CXX11_ABI=1";
        else if (!abi && strstr(name, "Ss"))
            abi = ", _GLIBCXX_USE_CXX11_ABI=0";
    }
    if (version || abi)
        kl_report_note(report, "torch %s%s%s%s: %s", version ? version : "of unknown version",
                       cuda ? ", CUDA " : "", cuda ? cuda : "", abi ? abi : "", dir);
    return cuda ? kl_parse_release(cuda) : 0;
}

void kl_check_installs(kl_doctor *doctor, kl_report *report, const char *name) {
    const kl_interpreter *python = &doctor->python;
    name = kl_arena_printf(doctor->arena, "%.*s", (int)strcspn(name, "."), name);
    kl_imports matches = kl_interpreter_find(python, doctor->arena, &python->path, name);
    kl_warn_of_rivals(doctor, report, name, &matches);
    kl_free(matches.items);
}

void kl_describe_packages(kl_exam *exam) {
    kl_strings names = {0};
    kl_strings_add_all(&names, kl_strings_argv(&exam->report->assumes));
    for (size_t i = 0; i < names.count; i++)
        if (!kl_strings_has(&exam->doctor->after, names.items[i]))
            kl_report_note(exam->report,
                           "Assumed that import %s comes first, since that package "
                           "ships libraries that this file needs.",
                           names.items[i]);
    const kl_object *core = kl_loader_find(&exam->load, "libc10.so");
    if (core) {
        const char *lib = kl_arena_take(exam->arena, kl_path_real(core->origin));
        kl_describe_torch(exam->doctor, exam->report, kl_arena_take(exam->arena, kl_path_dir(lib)));
        kl_strings_add_once(&names, "torch");
        const kl_library_file *installed = installed_torch_core(exam);
        if (installed && installed != core->place.file)
            kl_report_note(exam->report,
                           "That is not the interpreter's PyTorch, %s. To judge the file after "
                           "import torch, add --after torch.",
                           exam->torch_dir);
    }
    const char *own = package_of(exam->doctor, exam->path);
    if (own && !exam->doctor->wheel_root)
        kl_strings_add_once(&names, own);
    for (size_t i = 0; i < names.count; i++)
        kl_check_installs(exam->doctor, exam->report, names.items[i]);
    kl_strings_free(&names);
}

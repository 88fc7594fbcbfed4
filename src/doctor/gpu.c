/* Warnings for what loads, and fails at the first kernel launch. */
#include "base/text.h"
#include "doctor/exam.h"
#include "doctor/known.h"
#include "image/fatbin.h"
#include "toolkit/driver.h"

#include <stdio.h>

static void describe_gpu(kl_doctor *doctor, const kl_driver *driver, int index) {
    CUdevice device;
    int major, minor;
    char name[128] = "";
    if (!driver->cuDeviceGet || !driver->cuDeviceGetAttribute ||
        driver->cuDeviceGet(&device, index) ||
        driver->cuDeviceGetAttribute(&major, KL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                     device) ||
        driver->cuDeviceGetAttribute(&minor, KL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                     device))
        return;
    if (driver->cuDeviceGetName)
        driver->cuDeviceGetName(name, sizeof name - 1, device);
    doctor->gpus[doctor->gpu_count++] =
        (kl_seen_gpu){kl_arena_printf(doctor->arena, "%s", *name ? name : "a GPU"),
                      (unsigned)(major * 10 + minor)};
}

/* Opening a truncated driver would end this process with a bus error. */
static kl_error *check_driver_file(kl_doctor *doctor) {
    kl_loader load = {.system = &doctor->system};
    kl_trail trail = kl_loader_search(&load, NULL, "libcuda.so.1", false);
    const kl_search_place *last = trail.count ? &trail.places[trail.count - 1] : NULL;
    kl_error *err = NULL;
    if (last && kl_search_place_ends_search(last) && last->file->state != KL_FILE_SHARED)
        err = kl_error_new(KL_ERROR_DEVICE, "the driver %s is %s", last->path,
                           last->file->bytes.size ? "damaged" : "an empty file");
    kl_free(trail.places);
    kl_loader_free(&load);
    return err;
}

void kl_find_gpus(kl_doctor *doctor) {
    if (doctor->has_gpus)
        return;
    doctor->has_gpus = true;
    const kl_driver *driver = NULL;
    int count = 0;
    kl_error *err = check_driver_file(doctor);
    if (!err && !(err = kl_driver_open(&driver))) {
        doctor->driver_path = driver->path;
        doctor->driver_version = (unsigned)driver->version;
        err = kl_driver_start(&driver, &count);
    }
    if (err) {
        const char *message = kl_error_message(err);
        doctor->no_gpu =
            kl_arena_printf(doctor->arena, "%.*s", (int)strcspn(message, "\n"), message);
        kl_error_free(err);
        return;
    }
    doctor->gpus = kl_arena_alloc(doctor->arena, (size_t)count, sizeof *doctor->gpus);
    for (int i = 0; doctor->gpus && i < count; i++)
        describe_gpu(doctor, driver, i);
}

/* What a file's device code offers to one GPU. A library may hold some kernels for certain GPUs
 * only, so it has no code for a GPU only if none of its containers has. */
typedef struct coverage {
    kl_strings targets;
    bool any_fits;
    kl_fatbin_entry unreadable; /* PTX that is a container's only hope; its kind is 0 if none */
} coverage;

static void cover(kl_reader bytes, unsigned sm, unsigned driver, coverage *out) {
    for (kl_reader entries; kl_fatbin_next(&bytes, &entries);) {
        kl_fatbin_walk walk = {.entries = entries};
        kl_fatbin_entry entry, too_new = {0};
        bool runs = false;
        while (kl_fatbin_next_entry(&walk, &entry)) {
            bool is_ptx = entry.kind == KL_FATBIN_PTX;
            char target[32];
            snprintf(target, sizeof target, is_ptx ? "compute_%u%.1s (PTX)" : "sm_%u%.1s", entry.sm,
                     &entry.variant);
            if (is_ptx || entry.kind == KL_FATBIN_CUBIN)
                kl_strings_add_once(&out->targets, target);
            if (!kl_fatbin_entry_fits(&entry, sm, driver))
                continue;
            out->any_fits = true;
            if (is_ptx && kl_ptx_release(entry.major, entry.minor) > driver)
                too_new = entry;
            else
                runs = true;
        }
        if (!runs && too_new.kind)
            out->unreadable = too_new;
    }
}

static void advise_target(kl_finding *finding, const char *name, unsigned sm) {
    kl_fix(finding,
           "Install a build of %s for sm_%u, or rebuild it. With PyTorch set "
           "TORCH_CUDA_ARCH_LIST=%u.%u, with CMake CMAKE_CUDA_ARCHITECTURES=%u, and give nvcc:",
           name, sm, sm / 10, sm % 10, sm);
    kl_paste(finding, "-gencode arch=compute_%u,code=sm_%u", sm, sm);
}

static void check_code(kl_exam *exam, const kl_object *object, kl_reader bytes,
                       const kl_seen_gpu *gpu) {
    const char *name = kl_object_name(object);
    unsigned driver = exam->doctor->driver_version;
    coverage found = {0};
    cover(bytes, gpu->sm, driver, &found);
    kl_finding *finding = NULL;
    if (found.targets.count && !found.any_fits) {
        finding = kl_report_add(exam->report, KL_CAUSE_NO_CODE_FOR_GPU);
        kl_summary(finding, "%s has no code for this GPU, %s (sm_%u).", name, gpu->name, gpu->sm);
        kl_evidence(finding,
                    "A launch will say: no kernel image is available for execution on the device");
    } else if (found.unreadable.kind) {
        const kl_fatbin_entry *ptx = &found.unreadable;
        const char *needed = kl_release_text(exam->arena, kl_ptx_release(ptx->major, ptx->minor));
        finding = kl_report_add(exam->report, KL_CAUSE_PTX_TOO_NEW);
        kl_summary(finding,
                   "%s has only PTX for %s (sm_%u), and the driver is too old to compile it.", name,
                   gpu->name, gpu->sm);
        kl_evidence(finding, "The PTX is version %u.%u, from CUDA %s. The driver serves CUDA %s.",
                    ptx->major, ptx->minor, needed, kl_release_text(exam->arena, driver));
        kl_evidence(
            finding,
            "A launch will say: the provided PTX was compiled with an unsupported toolchain");
        kl_fix(finding, "Upgrade the driver to one for CUDA %s, or avoid the PTX.", needed);
    }
    if (finding) {
        kl_exam_chain(exam, finding, object, NULL);
        kl_evidence(finding, "It has code for %s.", kl_listing(exam->arena, &found.targets, 16));
        advise_target(finding, name, gpu->sm);
    }
    kl_strings_free(&found.targets);
}

/* With no section table, the containers are found by searching the whole file. */
static bool find_device_code(const kl_object *object, kl_reader *out) {
    const kl_elf *elf = &object->dynamic->elf;
    kl_elf_section section;
    if (kl_elf_section_named(elf, ".nv_fatbin", &section))
        *out = section.data;
    else
        *out = elf->section_count ? (kl_reader){0} : elf->file;
    kl_reader rest = *out, entries;
    return kl_fatbin_next(&rest, &entries);
}

static void check_object(kl_exam *exam, const kl_object *object) {
    kl_doctor *doctor = exam->doctor;
    kl_reader bytes;
    if (!find_device_code(object, &bytes))
        return;
    kl_find_gpus(doctor);
    if (doctor->no_gpu)
        kl_report_note(exam->report, "The device code was not checked: %s.", doctor->no_gpu);
    for (size_t i = 0; i < doctor->gpu_count; i++) {
        size_t first = 0;
        while (doctor->gpus[first].sm != doctor->gpus[i].sm)
            first++;
        if (first == i)
            check_code(exam, object, bytes, &doctor->gpus[i]);
    }
}

/* libcudart.so.12, or libcudart-HASH.so.12 as auditwheel renames it. 0 for another library. */
static unsigned runtime_major(const kl_object *object) {
    const char *name = object->dynamic->soname ? object->dynamic->soname : kl_object_name(object);
    const char *suffix =
        kl_starts_with_any(name, "libcudart. libcudart-") ? strstr(name, ".so.") : NULL;
    return suffix ? kl_parse_release(suffix + strlen(".so.")) / 1000 : 0;
}

static void check_runtimes(kl_exam *exam) {
    const kl_object *first = NULL;
    for (size_t i = 0; i < exam->load.object_count; i++) {
        const kl_object *object = exam->load.objects[i];
        if (!runtime_major(object) || (first && runtime_major(first) == runtime_major(object)))
            continue;
        if (!first) {
            first = object;
            continue;
        }
        kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_TWO_CUDA_RUNTIMES);
        kl_summary(finding, "The process will hold the runtimes of both CUDA %u and CUDA %u.",
                   runtime_major(first), runtime_major(object));
        kl_exam_chain(exam, finding, object, NULL);
        const kl_object *both[] = {first, object};
        for (size_t j = 0; j < KL_COUNT(both); j++)
            kl_evidence(finding, "%s, for %s", both[j]->place.path,
                        both[j]->parent ? kl_object_name(both[j]->parent) : "the program");
        kl_evidence(finding, "Each keeps its own state, and their structures differ in layout.");
        kl_fix(finding, "Use builds for one major release of CUDA throughout.");
    }
}

/* The toolkit keeps a libcuda.so in a folder named stubs, for linking where there is no driver. */
static void check_stub(kl_exam *exam) {
    const kl_object *driver = kl_loader_find(&exam->load, "libcuda.so.1");
    char *real = driver && driver != exam->target ? kl_path_real(driver->place.path) : NULL;
    if (real && strstr(real, "/stubs/")) {
        kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_DRIVER_MISSING);
        finding->is_error = false;
        kl_summary(finding,
                   "The libcuda.so.1 that is loaded is only a stub, so every CUDA call will fail.");
        kl_exam_chain(exam, finding, driver, NULL);
        kl_evidence(finding, "It is %s, found through %s.", real,
                    kl_exam_source(exam, &driver->place));
        kl_advise_driver(finding, "libcuda.so.1");
    }
    kl_free(real);
}

/* Asking for the GPUs starts CUDA, which is slow. So device code is checked only in a file that
 * loads, and in NVIDIA's and PyTorch's libraries only if they are what the user asked about. */
void kl_warn_of_device_code(kl_exam *exam) {
    check_stub(exam);
    check_runtimes(exam);
    if (!kl_report_ok(exam->report) || kl_is_driver_library(kl_object_name(exam->target)))
        return;
    const kl_object **tree = kl_loader_tree(&exam->load, exam->target);
    for (size_t i = 0; tree && i < exam->load.object_count; i++) {
        const kl_object *object = exam->load.objects[i];
        const char *name = kl_object_name(object);
        bool skip = kl_is_nvidia_library(name) ||
                    (kl_is_torch_library(name) && !exam->doctor->imports_torch);
        if (tree[i] && (object == exam->target || !skip))
            check_object(exam, object);
    }
}

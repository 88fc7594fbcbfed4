/* The kernels that a library's own code launches: giving the CUDA runtime an addition's device
 * code, and turning a <<< >>> that failed into an error. library/build/runtime/launches.cpp is the
 * other half. */
#include "library/library.h"

#include "base/text.h"
#include "device/loans.h"

#include <stdlib.h>

static _Thread_local kl_failed_launch *current_record;
static _Atomic(const kl_bound_code *) bound_code;

static kl_failed_launch *record_of_thread(void) {
    return current_record;
}

kl_failed_launch *kl_launches_record_in(kl_failed_launch *record) {
    kl_failed_launch *outer = current_record;
    current_record = record;
    return outer;
}

static void register_code(kl_launches *launches, const void *fatbin) {
    launches->fatbin = fatbin;
    launches->register_code();
}

void kl_launches_connect(kl_launches *launches) {
    if (launches->is_checked)
        launches->loans = kl_loans_get;
    launches->current = record_of_thread;
}

/* Device code that shares no variables suits every GPU as it is. */
void kl_dso_watch_launches(kl_dso *dso) {
    kl_launches *launches = dso->launches;
    kl_launches_connect(launches);
    launches->bound = (const kl_bound_code **)&bound_code;
    kl_elf_section code;
    if (launches->register_code && dso->unit && !dso->imports_variables &&
        kl_elf_section_named(&dso->elf, ".nv_fatbin", &code))
        register_code(launches, (const void *)(dso->base + code.header.sh_addr));
}

/* These give a kernel to a graph or to the driver, which launch it where the library cannot see. */
static const char *find_unseen_launch(const kl_dso *dso) {
    kl_elf_symbols symbols = kl_elf_symbol_table(&dso->elf, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        Elf64_Sym symbol;
        const char *name = strstr(kl_elf_symbol_at(&symbols, i, &symbol), "cudaG");
        if (name && kl_starts_with_any(name, "cudaGraphAddKernelNode cudaGraphAddNode "
                                             "cudaGraphKernelNodeSet cudaGraphExecKernelNodeSet"))
            return name;
    }
    return NULL;
}

kl_error *kl_dso_check_launches(const kl_dso *dso) {
    const char *unseen = dso->imports_variables ? find_unseen_launch(dso) : NULL;
    return unseen ? kl_error_new(KL_ERROR_COMPILE,
                                 "new kernels cannot share the library's device variables if they "
                                 "are launched through %s",
                                 unseen)
                  : NULL;
}

kl_error *kl_dso_bind(kl_dso *dso, kl_device *device, const kl_buf *cubin) {
    if (dso->launches->fatbin)
        return !dso->gpu || dso->gpu == device
                   ? NULL
                   : kl_error_new(
                         KL_ERROR_COMPILE,
                         "what was instantiated late shares the library's variables on %s, "
                         "and cannot run on another GPU or in another context",
                         dso->gpu->name);
    kl_buf fatbin = {0}; /* the runtime may read it at any time */
    kl_fatbin_entry entry = dso->unit->first.image;
    entry.packing = KL_FATBIN_PLAIN;
    entry.payload = kl_reader_over(cubin->data, cubin->size);
    entry.unpacked_size = cubin->size;
    kl_fatbin_add(&fatbin, &entry);
    char *kept = kl_buf_take(&fatbin);
    if (!kept)
        return kl_error_no_memory();
    dso->gpu = device;
    register_code(dso->launches, kept);
    return NULL;
}

static kl_error *announce(const kl_dso *dso, const kl_load *load) {
    kl_bound_code *code =
        kl_calloc(1, sizeof *code + load->import_count * sizeof(kl_constant_copy));
    if (!code)
        return kl_error_no_memory();
    kl_constant_copy *copies = (kl_constant_copy *)(code + 1);
    *code =
        (kl_bound_code){atomic_load(&bound_code), (const char *)dso->base,
                        (const char *)(dso->launches + 1), load->device->ordinal, .copies = copies};
    for (const kl_variable_import *i = load->imports; i < load->imports + load->import_count; i++)
        if (i->copy)
            copies[code->copy_count++] = (kl_constant_copy){i->copy, i->address, i->size};
    while (!atomic_compare_exchange_weak(&bound_code, &code->next, code)) {
    }
    return NULL;
}

/* With no GPU there is nothing to share, and each launch fails by itself. */
kl_error *kl_dso_share_variables(kl_module *module, kl_dso *dso) {
    kl_device *device = dso->gpu;
    if (!device)
        kl_error_free(kl_cuda_device(KL_CURRENT_GPU, &device));
    const kl_load *load = NULL;
    kl_module_lock(module);
    kl_error *err = device ? kl_code_unit_load(module, dso->unit, device, &load) : NULL;
    kl_module_unlock(module);
    return err || !load ? err : announce(dso, load);
}

static const char *fix_for(int code) {
    enum {
        INVALID_VALUE = 1,
        INVALID_CONFIGURATION = 9,
        STUB_LIBRARY = 34,
        NO_DRIVER = 35,
        NO_DEVICE = 100,
        NO_IMAGE = 209,
        NEWER_PTX = 222,
        ILLEGAL_ADDRESS = 700,
        OUT_OF_RESOURCES = 701,
        MISALIGNED_ADDRESS = 716,
    };
    switch (code) {
    case INVALID_VALUE:
    case INVALID_CONFIGURATION:
    case OUT_OF_RESOURCES:
        return "no size may be 0, a block has at most 1024 threads or fewer if the kernel says so, "
               "and over 48 KB of shared memory needs cudaFuncSetAttribute";
    case STUB_LIBRARY:
    case NO_DRIVER:
    case NO_DEVICE:
        return "run it where there is a GPU, and a driver for this CUDA";
    case NO_IMAGE:
    case NEWER_PTX:
        return "build the library for this GPU: leave out arch=, or add the GPU's";
    case ILLEGAL_ADDRESS:
    case MISALIGNED_ADDRESS:
        return "an earlier kernel has faulted; " KL_RERUN_CHECKED;
    case KL_ON_ANOTHER_GPU:
        return "instantiate the template up front, with names=";
    default:
        return "to handle it yourself, call cudaGetLastError after the launch";
    }
}

kl_error *kl_launches_take_failure(kl_failed_launch *failed, bool is_this_threads,
                                   const char *function) {
    kl_failed_launch f = *failed;
    failed->code = 0;
    if (f.code == KL_FOUND_BY_CHECKS) {
        kl_error *err = kl_error_new(KL_ERROR_DEVICE, "in %s: %s", function, f.text);
        free((void *)f.text);
        return kl_error_because(KL_REASON_BAD_ADDRESS, err);
    }
    if (is_this_threads)
        f.clear();
    const char *text = f.code == KL_ON_ANOTHER_GPU
                           ? "its kernel was instantiated late, and shares the library's variables "
                             "on another GPU"
                           : f.text;
    return kl_error_new(
        KL_ERROR_DEVICE,
        "a launch %s %s failed: %s\n  launch: grid (%u, %u, %u), block (%u, %u, "
        "%u), %zu bytes of dynamic shared memory\n  fix: %s",
        is_this_threads ? "in" : "by the library's own thread or initialiser, during or before",
        function, text, f.grid.x, f.grid.y, f.grid.z, f.block.x, f.block.y, f.block.z, f.shared,
        fix_for(f.code));
}

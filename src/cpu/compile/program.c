#include "cpu/compile/program.h"

#include "base/text.h"
#include "compile/probe.h"
#include "cpu/compile/log.h"
#include "cpu/compile/rewrite.h"
#include "cpu/host/image.h"
#include "cpu/include/cpu_abi.h"
#include "symbol/demangle.h"
#include "symbol/spelling.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_STATIC_SHARED = 48 * 1024, MAX_PARAMETER_BYTES = 32764 };

static kl_error *refuse_symbol(const kl_request *request, const char *symbol, const char *kind,
                               const char *problem) {
    char *name = kl_demangle(symbol);
    kl_error *err = kl_error_new(KL_ERROR_COMPILE, "cannot compile %s for the cpu device: %s %s %s",
                                 request->path, kind, name ? name : symbol, problem);
    kl_free(name);
    return err;
}

kl_error *kl_host_find_refusal(const kl_request *request, const kl_tokens *t, size_t first_number,
                               const kl_cpu_image *image) {
    size_t first = t->count;
    for (size_t i = 0; i < image->count; i++) {
        const char *name = image->symbols[i].name;
        size_t index = kl_starts_with(name, KL_REFUSED_PREFIX)
                           ? strtoul(name + strlen(KL_REFUSED_PREFIX), NULL, 10) - first_number
                           : first;
        first = index < first ? index : first;
    }
    return first < t->count ? kl_host_explain_refusal(request, t, first) : NULL;
}

/* Whether calling it could end the process, or needs the start-up code that never ran. */
static bool is_for_the_host(const char *symbol) {
    return (kl_is_one_of(symbol, strlen(symbol), "exit _exit _Exit quick_exit __cxa_throw") ||
            kl_starts_with_any(symbol, "_ZSt _ZNS _ZNKS")) &&
           !kl_equal(symbol, "_ZSt9terminatev"); /* Clang adds it to noexcept functions */
}

/* The relocations say what the module uses. Its symbol table may list more. */
static kl_error *find_host_call(const kl_request *request, const kl_cpu_image *image) {
    kl_elf_symbols imports = kl_elf_symbol_table(&image->elf, SHT_DYNSYM);
    kl_elf_section section;
    for (size_t i = 0; kl_elf_section_at(&image->elf, i, &section); i++) {
        Elf64_Rela entry;
        while (section.header.sh_type == SHT_RELA &&
               kl_read_into(&section.data, &entry, sizeof entry)) {
            Elf64_Sym symbol;
            const char *name = kl_elf_symbol_at(&imports, ELF64_R_SYM(entry.r_info), &symbol);
            if (is_for_the_host(name))
                return refuse_symbol(request, name, "device code uses",
                                     "and that is host code: a kernel cannot exit, throw, or call "
                                     "into the C++ library");
        }
    }
    return NULL;
}

static kl_error *check_parameters(const kl_request *request, const kl_kernel_info *kernel) {
    size_t total = 0;
    for (size_t i = 0; i < kernel->signature.count; i++) {
        const kl_param *param = &kernel->signature.params[i];
        size_t align = param->is_pointer ? param->size : param->element_align;
        total += (align ? (align - total % align) % align : 0) + param->size;
    }
    if (total <= MAX_PARAMETER_BYTES)
        return NULL;
    char problem[160];
    snprintf(problem, sizeof problem,
             "has %zu bytes of parameters, and a GPU allows %d\n"
             "  fix: put large data in device memory, and pass a pointer to it",
             total, MAX_PARAMETER_BYTES);
    return refuse_symbol(request, kernel->symbol, "the kernel", problem);
}

static kl_error *add_kernel(const kl_request *request, const kl_cpu_image *image,
                            const kl_cpu_symbol *symbol, kl_program *out) {
    if (symbol->static_shared > MAX_STATIC_SHARED)
        return refuse_symbol(request, symbol->name, "the kernel",
                             "has more than 48 KiB of static shared memory, which no GPU allows\n"
                             "  fix: use extern __shared__, and give its size at the launch");
    kl_kernel_info *kernel = &out->kernels[out->kernel_count++];
    kernel->symbol = kl_arena_strdup(&out->arena, symbol->name);
    const kl_cpu_symbol *types =
        kl_cpu_image_follow(image, symbol->descriptor + offsetof(kl_cpu_kernel, types));
    const kl_cpu_symbol *facts =
        kl_cpu_image_follow(image, symbol->descriptor + offsetof(kl_cpu_kernel, facts));
    if (types && facts && kl_probe_read(&out->arena, types->name, facts->name, &kernel->signature))
        return check_parameters(request, kernel);
    return refuse_symbol(request, symbol->name, "the parameters of",
                         "cannot be read from what the linker made");
}

static bool is_writable_variable(const kl_cpu_image *image, const kl_cpu_symbol *symbol) {
    kl_elf_section section;
    bool is_guard = kl_starts_with(symbol->name, "_ZGVZ") && symbol->type == STT_OBJECT;
    return (kl_cpu_symbol_is_variable(symbol) || is_guard) &&
           kl_elf_section_at(&image->elf, symbol->section, &section) &&
           kl_starts_with_any(section.name, ".data .bss .ldata .lbss") &&
           !strstr(section.name, ".rel.ro");
}

static kl_error *add_variables(const kl_request *request, const kl_cpu_image *image,
                               bool had_initializers, kl_program *out) {
    bool *is_marked = kl_arena_alloc(&out->arena, image->count, sizeof *is_marked);
    if (!is_marked)
        return kl_error_no_memory();
    for (size_t i = 0; i < image->count; i++) {
        const kl_cpu_symbol *target = strstr(image->symbols[i].name, "__kl_root_")
                                          ? kl_cpu_image_follow(image, image->symbols[i].address)
                                          : NULL;
        if (target && target->type == STT_OBJECT)
            is_marked[target - image->symbols] = true;
    }
    for (size_t i = 0; i < image->count; i++) {
        const kl_cpu_symbol *symbol = &image->symbols[i];
        if (!is_marked[i] && !is_writable_variable(image, symbol))
            continue;
        if (had_initializers && !is_marked[i] && !kl_starts_with_any(symbol->name, "_ZZ _ZGVZ") &&
            !kl_symbol_is_instance(symbol->name))
            return refuse_symbol(request, symbol->name, "device code uses",
                                 "and that is a host variable\n  fix: declare it __device__, "
                                 "__constant__ or constexpr");
        out->variables[out->variable_count++] =
            (kl_variable_info){kl_arena_strdup(&out->arena, symbol->name), symbol->size};
    }
    return NULL;
}

static kl_error *resolve_names(const kl_request *request, const kl_cpu_image *image,
                               kl_program *out) {
    for (size_t i = 0; i < request->names.count; i++) {
        char variable[48];
        snprintf(variable, sizeof variable, KL_NAME_VARIABLE, i);
        const kl_cpu_symbol *pointer = kl_cpu_image_find(image, variable);
        const kl_cpu_symbol *target = pointer ? kl_cpu_image_follow(image, pointer->address) : NULL;
        if (!target || !target->descriptor)
            return kl_error_new(KL_ERROR_NOT_FOUND, "%s is not a __global__ function",
                                request->names.items[i]);
        out->resolved[i] = kl_arena_strdup(&out->arena, target->name);
    }
    return NULL;
}

kl_error *kl_host_read_program(const kl_request *request, const kl_cpu_image *image,
                               bool had_initializers, kl_program *out) {
    out->kernels = kl_arena_alloc(&out->arena, image->count, sizeof *out->kernels);
    out->variables = kl_arena_alloc(&out->arena, image->count, sizeof *out->variables);
    out->resolved = kl_arena_alloc(&out->arena, request->names.count, sizeof *out->resolved);
    kl_error *err = out->arena.failed ? kl_error_no_memory() : resolve_names(request, image, out);
    if (!err)
        err = find_host_call(request, image);
    for (size_t i = 0; !err && i < image->count; i++)
        if (image->symbols[i].descriptor)
            err = add_kernel(request, image, &image->symbols[i], out);
    return err ? err : add_variables(request, image, had_initializers, out);
}

/* A kernel is a function symbol with a flag of NVIDIA's. Its parameters are described in a section
 * whose sh_info is the index of the kernel's code section. That section is a run of records:
 *
 *     u8 format, u8 attribute, u16 value       with format 4, value bytes of payload follow
 *
 * A parameter's payload is  u32 index, u16 ordinal, u16 offset, u32 word,  and the word holds its
 * size. The records come in no useful order. NVIDIA does not document any of this. */
#include "image/cubin.h"

#include "base/text.h"
#include "image/elf.h"

enum {
    MACHINE_CUDA = 190,
    KERNEL_FLAG = 0x10,
    INFO_SECTION = 0x70000000,
    FORMAT_PAYLOAD = 4,
    PARAM = 0x17,       /* size = word >> 18 */
    LARGE_PARAM = 0x45, /* size = word & 0xffff; used once the parameters pass about 4 KB */
};

static bool next_param(kl_reader *info, size_t *ordinal, size_t *size) {
    while (kl_reader_left(info)) {
        uint64_t format = kl_read_uint(info, 1), attribute = kl_read_uint(info, 1);
        uint64_t value = kl_read_uint(info, 2);
        if (format != FORMAT_PAYLOAD)
            continue;
        kl_reader payload = kl_reader_over(kl_read_bytes(info, value), value);
        if (attribute != PARAM && attribute != LARGE_PARAM)
            continue;
        kl_read_uint(&payload, 4);
        *ordinal = kl_read_uint(&payload, 2);
        kl_read_uint(&payload, 2);
        uint64_t word = kl_read_uint(&payload, 4);
        *size = attribute == PARAM ? word >> 18 : word & 0xffff;
        info->failed |= payload.failed;
        return !info->failed;
    }
    return false;
}

static kl_error *read_params(kl_arena *arena, kl_reader info, kl_cubin_kernel *kernel) {
    size_t ordinal, size;
    for (kl_reader counting = info; next_param(&counting, &ordinal, &size);)
        kernel->param_count++;
    kernel->param_sizes = kl_arena_alloc(arena, kernel->param_count, sizeof(size_t));
    if (!kernel->param_sizes)
        return kl_error_no_memory();
    while (next_param(&info, &ordinal, &size)) {
        if (ordinal < kernel->param_count && !kernel->param_sizes[ordinal])
            kernel->param_sizes[ordinal] = size;
        else
            info.failed = true;
    }
    return info.failed ? kl_error_new(KL_ERROR_FORMAT, "the cubin's description of %s is damaged",
                                      kernel->symbol)
                       : NULL;
}

static bool is_compilers_own(const char *symbol) {
    return !*symbol || *symbol == '$' || *symbol == '.' || kl_starts_with(symbol, "__unnamed_") ||
           kl_starts_with(symbol, "__cudart_") || kl_starts_with(symbol, "__nv_");
}

/* Whether a section holds __device__ or __constant__ variables, rather than __shared__ ones. */
static bool holds_variables(const kl_elf *elf, size_t index) {
    kl_elf_section section;
    return index != SHN_UNDEF && kl_elf_section_at(elf, index, &section) &&
           (kl_starts_with(section.name, ".nv.global") ||
            kl_starts_with(section.name, ".nv.constant"));
}

bool kl_is_cubin(const void *data, size_t size) {
    kl_reader file = kl_reader_over(data, size);
    Elf64_Ehdr header;
    return kl_read_into(&file, &header, sizeof header) &&
           memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == MACHINE_CUDA;
}

/* The driver is told no size, so nothing may point past the end. Sections of NVIDIA's own types
 * may take no room in the file. */
static bool is_whole(const kl_elf *elf) {
    kl_elf_section section;
    for (size_t i = 0; kl_elf_section_at(elf, i, &section); i++)
        if (section.data.failed && section.header.sh_type != SHT_NOBITS &&
            section.header.sh_type <= INFO_SECTION)
            return false;
    uint64_t table_size = (uint64_t)elf->header.e_phnum * sizeof(Elf64_Phdr);
    return elf->section_count &&
           !kl_reader_slice(&elf->file, elf->header.e_phoff, table_size).failed;
}

kl_error *kl_cubin_read(kl_arena *arena, const void *data, size_t size, kl_cubin *out) {
    kl_elf elf;
    kl_error *err = kl_elf_open(data, size, &elf);
    if (err)
        return err;
    if (elf.header.e_machine != MACHINE_CUDA || !is_whole(&elf))
        return kl_error_new(KL_ERROR_FORMAT, "it is not a whole cubin");

    kl_elf_symbols symbols = kl_elf_symbol_table(&elf, SHT_SYMTAB);
    unsigned flags = elf.header.e_flags;
    kl_cubin cubin = {.sm = (elf.header.e_ident[EI_ABIVERSION] >= 8 ? flags >> 8 : flags) & 0xff,
                      .kernels = kl_arena_alloc(arena, symbols.count, sizeof *cubin.kernels),
                      .variables = kl_arena_alloc(arena, symbols.count, sizeof *cubin.variables)};
    kl_reader *info_of = kl_calloc(elf.section_count, sizeof *info_of); /* by code section */
    if (!cubin.kernels || !cubin.variables || !info_of) {
        kl_free(info_of);
        return kl_error_no_memory();
    }
    kl_elf_section section;
    for (size_t i = 0; kl_elf_section_at(&elf, i, &section); i++)
        if (section.header.sh_type == INFO_SECTION && kl_starts_with(section.name, ".nv.info.") &&
            section.header.sh_info < elf.section_count)
            info_of[section.header.sh_info] = section.data;

    for (size_t i = 0; !err && i < symbols.count; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(&symbols, i, &symbol);
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        if (type == STT_FUNC && symbol.st_other & KERNEL_FLAG && symbol.st_shndx != SHN_UNDEF &&
            symbol.st_shndx < elf.section_count) {
            kl_cubin_kernel *kernel = &cubin.kernels[cubin.kernel_count++];
            kernel->symbol = name;
            err = read_params(arena, info_of[symbol.st_shndx], kernel);
        } else if (type == STT_OBJECT && !is_compilers_own(name) &&
                   holds_variables(&elf, symbol.st_shndx)) {
            cubin.variables[cubin.variable_count++] = (kl_cubin_variable){name, symbol.st_size};
        }
    }
    kl_free(info_of);
    if (!err)
        *out = cubin;
    return err;
}

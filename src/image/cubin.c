/* A kernel is a function symbol with a flag of NVIDIA's. Its parameters are described in a section
 * whose sh_info is the index of the kernel's code section. That section is a run of records:
 *
 *     u8 format, u8 attribute, u16 value       with format 4, value bytes of payload follow
 *
 * A parameter's payload is  u32 index, u16 ordinal, u16 offset, u32 word,  and the word holds its
 * size. The records come in no useful order. The section .nv.info has records about the whole file,
 * such as  u32 symbol, u32 registers.  NVIDIA does not document any of this. */
#include "image/code.h"

#include "base/text.h"
#include "image/elf.h"
#include "symbol/spelling.h"

enum {
    MACHINE_CUDA = 190,
    KERNEL_FLAG = 0x10,
    RELOCATABLE_OBJECT = 13, /* a symbol's type */
    INFO_SECTION = 0x70000000,
    FORMAT_PAYLOAD = 4,
    PARAM = 0x17,       /* size = word >> 18 */
    LARGE_PARAM = 0x45, /* size = word & 0xffff; used once the parameters pass about 4 KB */
    PARAM_BYTES = 0x19,
    REGISTERS = 0x2f,
    ARCH_SPECIFIC = 9,         /* in .nv.compat */
    OLD_ARCH_SPECIFIC = 0x800, /* in the header's flags, before ABI version 8 */
};

typedef struct record {
    unsigned attribute, value;
    kl_reader payload;
} record;

static bool next_record(kl_reader *info, record *out) {
    if (!kl_reader_left(info))
        return false;
    uint64_t format = kl_read_uint(info, 1);
    out->attribute = (unsigned)kl_read_uint(info, 1);
    out->value = (unsigned)kl_read_uint(info, 2);
    size_t size = format == FORMAT_PAYLOAD ? out->value : 0;
    out->payload = kl_reader_over(kl_read_bytes(info, size), size);
    info->failed |= format < 1 || format > FORMAT_PAYLOAD;
    return !info->failed;
}

static size_t find_param_bytes(kl_reader info) {
    for (record r; next_record(&info, &r);)
        if (r.attribute == PARAM_BYTES)
            return r.value;
    return SIZE_MAX;
}

/* A parameter must lie within the bytes that they all have. */
static bool next_param(kl_reader *info, size_t bytes, size_t *ordinal, size_t *size) {
    for (record r; next_record(info, &r);) {
        if (r.attribute != PARAM && r.attribute != LARGE_PARAM)
            continue;
        *ordinal = kl_reader_uint_at(&r.payload, 4, 2);
        uint64_t word = kl_reader_uint_at(&r.payload, 8, 4);
        *size = r.attribute == PARAM ? word >> 18 : word & 0xffff;
        info->failed |= r.payload.size < 12 || kl_reader_uint_at(&r.payload, 6, 2) + *size > bytes;
        return !info->failed;
    }
    return false;
}

static kl_error *damaged(const char *what, const char *name) {
    return kl_error_new(KL_ERROR_FORMAT, "the cubin is truncated or damaged: %s%s", what, name);
}

static kl_error *read_params(kl_arena *arena, kl_reader info, kl_code_kernel *kernel) {
    size_t ordinal, size, bytes = find_param_bytes(info);
    for (kl_reader counting = info; next_param(&counting, bytes, &ordinal, &size);)
        kernel->param_count++;
    kernel->param_sizes = kl_arena_alloc(arena, kernel->param_count, sizeof(size_t));
    if (!kernel->param_sizes)
        return kl_error_no_memory();
    while (next_param(&info, bytes, &ordinal, &size)) {
        if (ordinal < kernel->param_count && !kernel->param_sizes[ordinal])
            kernel->param_sizes[ordinal] = size;
        else
            info.failed = true;
    }
    return info.failed || !info.size || !kernel->body.size
               ? damaged("it does not describe the kernel ", kernel->symbol)
               : NULL;
}

bool kl_is_compilers_variable(const char *symbol) {
    symbol = kl_symbol_unprefixed(symbol);
    return !*symbol || *symbol == '$' || *symbol == '.' || kl_starts_with(symbol, "__unnamed_") ||
           kl_starts_with_any(symbol, "__cudart_ __nv_ __kl_check_");
}

bool kl_is_cubin(const void *data, size_t size) {
    kl_reader file = kl_reader_over(data, size);
    Elf64_Ehdr header;
    return kl_is_elf(data, size) && kl_read_into(&file, &header, sizeof header) &&
           header.e_machine == MACHINE_CUDA;
}

/* What is known of each section. */
typedef struct section_facts {
    kl_reader data, info;
    size_t shared;
    unsigned registers;
    bool holds_variables; /* __device__ or __constant__ ones, rather than __shared__ */
} section_facts;

typedef struct reading {
    kl_arena *arena;
    kl_elf elf;
    kl_elf_symbols symbols;
    section_facts *sections;
    kl_code code;
} reading;

static bool note_extent(reading *r, uint64_t offset, uint64_t size) {
    bool fits = !kl_reader_slice(&r->elf.file, offset, size).failed;
    if (fits && offset + size > r->code.size)
        r->code.size = offset + size;
    return fits;
}

static bool has_valid_relocations(const reading *r, const kl_elf_section *section) {
    size_t step = section->header.sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    kl_elf_section target;
    if (section->data.size % step || !kl_elf_section_at(&r->elf, section->header.sh_info, &target))
        return false;
    for (size_t at = 0; at < section->data.size; at += step)
        if (kl_reader_uint_at(&section->data, at, 8) >= target.header.sh_size ||
            ELF64_R_SYM(kl_reader_uint_at(&section->data, at + 8, 8)) >= r->symbols.count)
            return false;
    return true;
}

/* Memory that starts empty has a type of NVIDIA's own in relocatable code. */
static bool takes_room(const kl_elf_section *section) {
    const Elf64_Shdr *header = &section->header;
    return header->sh_type != SHT_NOBITS &&
           (header->sh_type <= INFO_SECTION || !(header->sh_flags & SHF_WRITE) ||
            strstr(section->name, ".init"));
}

static kl_error *read_file_info(reading *r, kl_reader info) {
    for (record rec; next_record(&info, &rec);) {
        Elf64_Sym symbol;
        kl_elf_symbol_at(&r->symbols, kl_reader_uint_at(&rec.payload, 0, 4), &symbol);
        if (rec.attribute == REGISTERS && symbol.st_shndx < r->elf.section_count)
            r->sections[symbol.st_shndx].registers =
                (unsigned)kl_reader_uint_at(&rec.payload, 4, 4);
    }
    return info.failed ? damaged("there is no sense in ", ".nv.info") : NULL;
}

/* The driver is told no size, so nothing may point past the end. */
static kl_error *read_section(reading *r, size_t index, kl_elf_section section) {
    const Elf64_Shdr *header = &section.header;
    size_t count = r->elf.section_count;
    if (!kl_reader_string_at(&r->elf.section_names, header->sh_name))
        return damaged("a section has no name", "");
    if (takes_room(&section) && !note_extent(r, header->sh_offset, header->sh_size))
        return damaged("it ends before the end of the section ", section.name);
    bool relocates = header->sh_type == SHT_REL || header->sh_type == SHT_RELA;
    if (header->sh_link >= count || (relocates && !has_valid_relocations(r, &section)))
        return damaged("a reference leads nowhere, in the section ", section.name);

    section_facts *own = &r->sections[index];
    section_facts *code = &r->sections[header->sh_info < count ? header->sh_info : 0];
    own->data = takes_room(&section) ? section.data : (kl_reader){0};
    own->holds_variables =
        kl_starts_with(section.name, ".nv.global") || kl_starts_with(section.name, ".nv.constant");
    if (kl_starts_with(section.name, ".text.") && !own->registers)
        own->registers = header->sh_info >> 24;
    else if (kl_starts_with(section.name, ".nv.shared."))
        code->shared = header->sh_size;
    else if (header->sh_type == INFO_SECTION && kl_starts_with(section.name, ".nv.info."))
        code->info = section.data;
    else if (header->sh_type == INFO_SECTION && kl_equal(section.name, ".nv.info"))
        return read_file_info(r, section.data);
    for (record rec; kl_equal(section.name, ".nv.compat") && next_record(&section.data, &rec);)
        if (rec.attribute == ARCH_SPECIFIC && rec.value == 1)
            r->code.variant = 'a';
    return NULL;
}

static kl_error *read_tables(reading *r) {
    const Elf64_Ehdr *header = &r->elf.header;
    bool whole = header->e_ehsize == sizeof *header &&
                 (!header->e_phnum || header->e_phentsize == sizeof(Elf64_Phdr)) &&
                 note_extent(r, header->e_shoff, r->elf.section_count * sizeof(Elf64_Shdr)) &&
                 note_extent(r, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
    Elf64_Phdr segment;
    for (size_t i = 0; whole && kl_elf_segment_at(&r->elf, i, &segment); i++)
        whole = note_extent(r, segment.p_offset, segment.p_filesz);
    if (!whole)
        return damaged("its headers point outside it", "");
    kl_error *err = NULL;
    kl_elf_section section;
    for (size_t i = 1; !err && kl_elf_section_at(&r->elf, i, &section); i++)
        err = read_section(r, i, section);
    if (!err && (!r->symbols.count || r->symbols.entries.size % sizeof(Elf64_Sym)))
        return damaged("it has no whole symbol table", "");
    return err;
}

static kl_error *read_symbol(reading *r, size_t index) {
    Elf64_Sym symbol;
    const char *name = kl_elf_symbol_at(&r->symbols, index, &symbol);
    bool has_section = symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < SHN_LORESERVE;
    if (!kl_reader_string_at(&r->symbols.names, symbol.st_name) ||
        (has_section && symbol.st_shndx >= r->elf.section_count))
        return damaged("a symbol leads nowhere", "");
    if (!has_section)
        return NULL;
    const section_facts *section = &r->sections[symbol.st_shndx];
    unsigned type = ELF64_ST_TYPE(symbol.st_info);
    if (section->data.size && symbol.st_value > section->data.size)
        return damaged("a symbol lies outside its section: ", name);
    r->code.has_more |= type == STT_FUNC ? !(symbol.st_other & KERNEL_FLAG) && !symbol.st_value
                                         : section->holds_variables && type != STT_SECTION &&
                                               symbol.st_size && !kl_starts_with(name, "_param");
    if (type == STT_FUNC && symbol.st_other & KERNEL_FLAG) {
        kl_code_kernel *kernel = &r->code.kernels[r->code.kernel_count++];
        *kernel = (kl_code_kernel){.symbol = name,
                                   .body = section->data,
                                   .is_local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL,
                                   .registers = section->registers,
                                   .shared = section->shared};
        return read_params(r->arena, section->info, kernel);
    }
    if ((type == STT_OBJECT || type == RELOCATABLE_OBJECT) && section->holds_variables &&
        !kl_is_compilers_variable(name))
        r->code.variables[r->code.variable_count++] = (kl_code_variable){name, symbol.st_size};
    return NULL;
}

kl_error *kl_cubin_read(kl_arena *arena, const void *data, size_t size, kl_code *out) {
    reading r = {.arena = arena};
    kl_error *err = kl_elf_open(data, size, &r.elf);
    if (err)
        return err;
    if (r.elf.header.e_machine != MACHINE_CUDA)
        return kl_error_new(KL_ERROR_FORMAT, "it is an ELF file, but not a cubin");
    if (!r.elf.section_count)
        return damaged("its section table is missing", "");

    r.symbols = kl_elf_symbol_table(&r.elf, SHT_SYMTAB);
    unsigned flags = r.elf.header.e_flags, abi = r.elf.header.e_ident[EI_ABIVERSION];
    r.code =
        (kl_code){.sm = (abi >= 8 ? flags >> 8 : flags) & 0xff,
                  .variant = abi < 8 && flags & OLD_ARCH_SPECIFIC ? 'a' : 0,
                  .major = 1,
                  .minor = abi,
                  .needs_link = r.elf.header.e_type == ET_REL,
                  .kernels = kl_arena_alloc(arena, r.symbols.count, sizeof *r.code.kernels),
                  .variables = kl_arena_alloc(arena, r.symbols.count, sizeof *r.code.variables)};
    r.sections = kl_calloc(r.elf.section_count, sizeof *r.sections);
    err = r.code.kernels && r.code.variables && r.sections ? read_tables(&r) : kl_error_no_memory();
    for (size_t i = 0; !err && i < r.symbols.count; i++)
        err = read_symbol(&r, i);
    kl_free(r.sections);
    if (!err)
        *out = r.code;
    return err;
}

static void reach(const kl_elf *elf, size_t index, bool *is_reached, kl_strings *out) {
    if (index >= elf->section_count || is_reached[index])
        return;
    is_reached[index] = true;
    kl_elf_section table;
    for (size_t i = 0; kl_elf_section_at(elf, i, &table); i++) {
        uint32_t type = table.header.sh_type;
        if ((type != SHT_REL && type != SHT_RELA) || table.header.sh_info != index)
            continue;
        kl_elf_symbols symbols = kl_elf_symbols_at(elf, table.header.sh_link);
        size_t step = type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
        for (Elf64_Rela entry; kl_read_into(&table.data, &entry, step);) {
            Elf64_Sym symbol;
            const char *name = kl_elf_symbol_at(&symbols, ELF64_R_SYM(entry.r_info), &symbol);
            kl_strings_add_once(out, name);
            reach(elf, symbol.st_shndx, is_reached, out);
        }
    }
}

void kl_cubin_list_reached(const void *data, size_t size, kl_strings *out) {
    kl_elf elf;
    kl_error *err = kl_elf_open(data, size, &elf);
    bool *is_reached = err ? NULL : kl_calloc(elf.section_count + 1, sizeof *is_reached);
    out->failed |= !err && !is_reached;
    kl_error_free(err);
    kl_elf_symbols symbols =
        is_reached ? kl_elf_symbol_table(&elf, SHT_SYMTAB) : (kl_elf_symbols){0};
    for (size_t i = 0; i < symbols.count; i++) {
        Elf64_Sym symbol;
        kl_elf_symbol_at(&symbols, i, &symbol);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC
                ? symbol.st_other & KERNEL_FLAG
                : ELF64_ST_TYPE(symbol.st_info) != STT_SECTION)
            reach(&elf, symbol.st_shndx, is_reached, out);
    }
    kl_free(is_reached);
}

/* A kernel has its own copy of each function, which is called $kernel$function. */
static const char *function_at(const kl_elf_symbols *symbols, size_t section, uint64_t offset) {
    for (size_t i = 0; i < symbols->count; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(symbols, i, &symbol);
        if (symbol.st_shndx == section && symbol.st_value == offset && *name == '$')
            return strrchr(name, '$') + 1;
    }
    return NULL;
}

/* Each kernel that needs the table has it at the start of its constant bank 2, after a 1. */
void kl_cubin_add_function_table(const kl_elf *elf, kl_buf *out) {
    kl_elf_symbols symbols = kl_elf_symbol_table(elf, SHT_SYMTAB);
    kl_elf_section bank;
    for (size_t i = 0; !out->size && kl_elf_section_at(elf, i, &bank); i++) {
        if (!kl_starts_with(bank.name, ".nv.constant2.") || kl_read_uint(&bank.data, 8) != 1)
            continue;
        for (const char *name;
             (name = function_at(&symbols, bank.header.sh_info, kl_read_uint(&bank.data, 8)));) {
            kl_text_add_demangled(out, kl_symbol_unprefixed(name));
            kl_buf_putc(out, '\n');
        }
    }
}

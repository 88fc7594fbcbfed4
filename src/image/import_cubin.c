/* A cubin reaches a __device__ variable through a relocation: in a table of addresses, in another
 * variable's first value, or in relocatable code as two instructions with 32 bits each. Those that
 * refer to an imported variable are applied here and then removed, so the driver leaves them alone.
 *
 * From sm_100 on, a cubin repeats its symbols and relocations for a second form of the code, which
 * shares the bytes of the data. NVIDIA does not document any of this. */
#include "image/import.h"

#include "base/text.h"
#include "image/code.h"
#include "image/objfile.h"

enum {
    SECOND_RELOCATIONS = 0x70000082,
    ADDRESS = 2,
    GENERIC_ADDRESS = 4,
    LOW_HALF = 56,
    HIGH_HALF = 57,
    WORTH_PACKING = 64 * 1024,
};

typedef struct job {
    kl_elf elf;
    kl_variable_import *imports;
    size_t count;
} job;

static kl_variable_import *import_of(const job *j, const char *symbol) {
    for (size_t i = 0; i < j->count; i++)
        if (kl_equal(j->imports[i].symbol, symbol))
            return &j->imports[i];
    return NULL;
}

static bool apply(const kl_elf_section *target, const Elf64_Rela *entry, bool has_addend,
                  uint64_t address) {
    unsigned type = ELF64_R_TYPE(entry->r_info);
    bool is_half = type == LOW_HALF || type == HIGH_HALF;
    size_t size = is_half ? 4 : 8;
    kl_reader field = kl_reader_slice(&target->data, entry->r_offset + (is_half ? 4 : 0), size);
    if (field.failed || !(is_half || type == ADDRESS || type == GENERIC_ADDRESS))
        return false;
    uint64_t in_place = kl_reader_uint_at(&field, 0, size);
    if (!has_addend && is_half && in_place)
        return false;
    address += has_addend ? (uint64_t)entry->r_addend : in_place;
    address >>= type == HIGH_HALF ? 32 : 0;
    memcpy((char *)field.data, &address, size);
    return true;
}

static kl_error *relocate(const job *j, size_t index, kl_elf_section section) {
    kl_elf_symbols symbols = kl_elf_symbols_at(&j->elf, section.header.sh_link);
    kl_elf_section target;
    if (!kl_elf_section_at(&j->elf, section.header.sh_info, &target))
        return NULL;
    bool is_second_code = kl_starts_with(target.name, ".nv.capmerc.");
    if (!is_second_code && !(target.header.sh_flags & SHF_ALLOC))
        return NULL;
    bool has_addend = section.header.sh_type != SHT_REL;
    size_t step = has_addend ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel), kept = 0;
    for (Elf64_Rela entry; kl_read_into(&section.data, &entry, step);) {
        Elf64_Sym symbol;
        size_t number = ELF64_R_SYM(entry.r_info);
        const kl_variable_import *import =
            import_of(j, kl_elf_symbol_at(&symbols, number, &symbol));
        bool stays = !import || import->needs_copy;
        if (stays || is_second_code)
            memcpy((char *)section.data.data + step * kept++, &entry, step);
        if (!stays && is_second_code) {
            /* That form cannot be edited. A driver that wants it then refuses the cubin. */
            symbol.st_shndx = SHN_UNDEF;
            kl_elf_set_symbol(&symbols, number, &symbol);
        } else if (!stays && section.header.sh_type != SECOND_RELOCATIONS &&
                   !apply(&target, &entry, has_addend, (uintptr_t)import->address)) {
            return kl_error_new(KL_ERROR_COMPILE,
                                "its code refers to %s in a way that kernlink does not know (%u)",
                                import->symbol, (unsigned)ELF64_R_TYPE(entry.r_info));
        }
    }
    section.header.sh_size = step * kept;
    kl_elf_set_section(&j->elf, index, &section.header);
    return NULL;
}

/* Gives the imported variables of a section no room, and returns the size that is left. */
static size_t pack(const job *j, const kl_elf_symbols *symbols, size_t section, size_t align) {
    size_t end = align;
    for (size_t i = 0; i < symbols->count; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(symbols, i, &symbol);
        if (symbol.st_shndx != section || !symbol.st_size)
            continue;
        bool is_imported = import_of(j, name) != NULL;
        symbol.st_value = is_imported ? 0 : end;
        symbol.st_size = is_imported ? 1 : symbol.st_size;
        end += is_imported ? 0 : (symbol.st_size + align - 1) / align * align;
        kl_elf_set_symbol(symbols, i, &symbol);
    }
    return end;
}

/* The cubin's own copy of a large __device__ array would take memory for nothing. */
static void drop_unused_room(const job *j, size_t index, kl_elf_section room) {
    size_t align = room.header.sh_addralign ? room.header.sh_addralign : 1;
    room.header.sh_size = 0;
    kl_elf_section table;
    for (size_t i = 0; kl_elf_section_at(&j->elf, i, &table); i++) {
        if (table.header.sh_type != SHT_SYMTAB && table.header.sh_type != KL_CUBIN_SECOND_SYMBOLS)
            continue;
        kl_elf_symbols symbols = kl_elf_symbols_at(&j->elf, i);
        size_t size = pack(j, &symbols, index, align);
        room.header.sh_size = size > room.header.sh_size ? size : room.header.sh_size;
    }
    kl_elf_set_section(&j->elf, index, &room.header);
}

static void mark_constants(const job *j) {
    kl_elf_symbols symbols = kl_elf_symbol_table(&j->elf, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        Elf64_Sym symbol;
        kl_elf_section section;
        kl_variable_import *import = import_of(j, kl_elf_symbol_at(&symbols, i, &symbol));
        if (import && kl_elf_section_at(&j->elf, symbol.st_shndx, &section))
            import->needs_copy = kl_starts_with(section.name, ".nv.constant");
    }
}

kl_error *kl_cubin_import(kl_buf *cubin, kl_variable_import *imports, size_t count) {
    job j = {.imports = imports, .count = count};
    kl_error *err = kl_elf_open(cubin->data, cubin->size, &j.elf);
    if (err)
        return err;
    mark_constants(&j);
    kl_elf_section section;
    for (size_t i = 0; !err && kl_elf_section_at(&j.elf, i, &section); i++) {
        uint32_t type = section.header.sh_type;
        if (type == SHT_REL || type == SHT_RELA || type == SECOND_RELOCATIONS)
            err = relocate(&j, i, section);
        else if (kl_equal(section.name, ".nv.global") && section.header.sh_size > WORTH_PACKING)
            drop_unused_room(&j, i, section);
    }
    return err;
}

kl_error *kl_cubin_rename_private(kl_buf *cubin, const char *symbol, const char *marked) {
    kl_objfile o = {.bytes = cubin};
    kl_error *err = cubin->failed ? kl_error_no_memory() : kl_objfile_open(cubin, &o);
    for (size_t i = 0; !err && !o.failed && i < o.symbol_count; i++) {
        if (ELF64_ST_BIND(o.symbols[i].st_info) != STB_LOCAL ||
            !kl_equal(kl_objfile_name(&o, i), symbol))
            continue;
        kl_objfile_rename(&o, i, marked);
        kl_elf_symbols second = kl_elf_symbol_table(&o.elf, KL_CUBIN_SECOND_SYMBOLS);
        for (size_t n = 0; n < second.count; n++) {
            Elf64_Sym repeated;
            if (kl_equal(kl_elf_symbol_at(&second, n, &repeated), symbol)) {
                repeated.st_name = o.symbols[i].st_name;
                kl_elf_set_symbol(&second, n, &repeated);
            }
        }
    }
    return kl_objfile_close(&o, err);
}

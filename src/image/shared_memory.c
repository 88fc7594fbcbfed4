#include "image/shared_memory.h"

#include "image/elf.h"
#include "image/ptx_lexer.h"

enum { LINKERS_ALIGN = 16, SPACE_BITS = 0xe0, SHARED_SPACE = 0x40 };

size_t kl_ptx_shared_align(const char *ptx) {
    size_t most = 0;
    for (const char *at = ptx, *end = ptx + strlen(ptx); (at = strstr(at, ".extern")); at++) {
        kl_ptx_lexer l = {NULL, ptx, at + strlen(".extern"), .end = end};
        if (kl_ptx_next(&l) && kl_ptx_is(&l, ".shared") && kl_ptx_next(&l) &&
            kl_ptx_is(&l, ".align") && kl_ptx_next(&l) && kl_ptx_number(&l, 0) > most)
            most = kl_ptx_number(&l, 0);
    }
    return most > LINKERS_ALIGN ? most : 0;
}

static bool is_shared(const Elf64_Sym *symbol) {
    return (symbol->st_other & SPACE_BITS) == SHARED_SPACE;
}

bool kl_cubin_mixes_shared(const void *data, size_t size) {
    kl_elf elf = {0};
    kl_error_free(kl_elf_open(data, size, &elf));
    kl_elf_symbols symbols = kl_elf_symbol_table(&elf, SHT_SYMTAB);
    bool has[2] = {false, false};
    for (size_t i = 0; i < symbols.count; i++) {
        Elf64_Sym symbol;
        kl_elf_symbol_at(&symbols, i, &symbol);
        has[symbol.st_size != 0] |= is_shared(&symbol);
    }
    return has[0] && has[1];
}

static uint64_t round_up(uint64_t size, uint64_t align) {
    return align ? (size + align - 1) / align * align : size;
}

/* The linker lays variables out by falling alignment, which is a symbol's value here, so those that
 * are a multiple of it leave no gaps. A kernel's own share a section, and the least aligned of them
 * takes what is left. Any other may belong to any kernel, and so is padded by itself. */
static void pad_section(const kl_elf_symbols *symbols, size_t section, bool is_kernels,
                        size_t align) {
    uint64_t total = 0, least = UINT64_MAX;
    size_t last = 0;
    Elf64_Sym symbol;
    for (size_t i = 0; i < symbols->count; i++) {
        kl_elf_symbol_at(symbols, i, &symbol);
        if (!is_shared(&symbol) || !symbol.st_size || symbol.st_shndx != section)
            continue;
        symbol.st_size = round_up(symbol.st_size, is_kernels ? symbol.st_value : align);
        kl_elf_set_symbol(symbols, i, &symbol);
        total += symbol.st_size;
        if (symbol.st_value < least)
            least = symbol.st_value, last = i;
    }
    if (!total)
        return;
    kl_elf_symbol_at(symbols, last, &symbol);
    symbol.st_size += round_up(total, align) - total;
    kl_elf_set_symbol(symbols, last, &symbol);
}

void kl_cubin_pad_shared(void *data, size_t size, size_t align) {
    kl_elf elf = {0};
    kl_error_free(kl_elf_open(data, size, &elf));
    const kl_elf_symbols tables[] = {kl_elf_symbol_table(&elf, SHT_SYMTAB),
                                     kl_elf_symbol_table(&elf, KL_CUBIN_SECOND_SYMBOLS)};
    kl_elf_section section;
    for (size_t i = 1; align && kl_elf_section_at(&elf, i, &section); i++)
        for (size_t n = 0; n < KL_COUNT(tables) && strstr(section.name, ".shared"); n++)
            pad_section(&tables[n], i, section.header.sh_info, align);
}

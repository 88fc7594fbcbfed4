/* A program may have a variable or a kernel named like a function of the C library, such as `read`.
 * The cpu device's runtime is linked into the program, and would then call that. */
#include "library/build/link.h"

#include "base/file.h"
#include "base/text.h"
#include "image/objfile.h"

#include <dlfcn.h>
#include <link.h>

static bool is_libc_function(const char *name) {
    Dl_info info;
    const Elf64_Sym *symbol = NULL;
    void *address = dlsym(RTLD_DEFAULT, name);
    return address && dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) &&
           kl_starts_with(kl_path_base(info.dli_fname), "libc.") &&
           (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT);
}

static bool is_kernel(const kl_program *module, const char *name) {
    return !kl_starts_with(name, "_Z") && kl_program_kernel(module, name);
}

void kl_libc_names_find(kl_reader object, const kl_program *module, kl_strings *out) {
    kl_elf elf = {0};
    kl_error_free(kl_elf_open(object.data, object.size, &elf));
    kl_elf_symbols symbols = kl_elf_symbol_table(&elf, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        Elf64_Sym symbol;
        const char *name = kl_elf_symbol_at(&symbols, i, &symbol);
        if (symbol.st_shndx && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL &&
            (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT || is_kernel(module, name)) &&
            is_libc_function(name))
            kl_strings_add(out, name);
    }
}

kl_error *kl_libc_names_rename(const kl_strings *names, kl_buf *object) {
    kl_objfile o;
    kl_error *err = kl_objfile_open(object, &o);
    for (size_t i = 0; !err && i < o.symbol_count; i++) {
        if (!kl_strings_has(names, kl_objfile_name(&o, i)))
            continue;
        char *own = kl_format("%s.own", kl_objfile_name(&o, i));
        o.failed |= !own;
        kl_objfile_rename(&o, i, own ? own : "");
        kl_free(own);
    }
    return kl_objfile_close(&o, err);
}

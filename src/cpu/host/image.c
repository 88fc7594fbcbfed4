/* A static local's symbol holds that of its function, which ties a descriptor to its kernel:
 *
 *   _Z5saxpyfPf   the kernel                  saxpy               one that is extern "C"
 *   _ZZ5saxpyfPfE11__kl_kernel                _ZZ5saxpyE11__kl_kernel
 *   _ZZZ5saxpyfPfE...   a local of its body, which is a lambda */
#include "cpu/host/image.h"

#include "base/text.h"

#include <stdlib.h>

static const char descriptor_suffix[] = "E11__kl_kernel";

static int compare_names(const void *a, const void *b) {
    return strcmp(((const kl_cpu_symbol *)a)->name, ((const kl_cpu_symbol *)b)->name);
}

/* The linker lays out symbols of one name in the same order each time, though it may list them in
 * another. */
static int compare_symbols(const void *a, const void *b) {
    const kl_cpu_symbol *x = a, *y = b;
    int order = compare_names(a, b);
    return order ? order : (x->address > y->address) - (x->address < y->address);
}

kl_cpu_symbol *kl_cpu_image_find(const kl_cpu_image *image, const char *name) {
    kl_cpu_symbol key = {.name = name};
    return image->count ? bsearch(&key, image->symbols, image->count, sizeof key, compare_names)
                        : NULL;
}

static size_t count_equal_before(const kl_cpu_image *image, const kl_cpu_symbol *symbol) {
    const kl_cpu_symbol *first = symbol;
    while (first > image->symbols && kl_equal(first[-1].name, symbol->name))
        first--;
    return (size_t)(symbol - first);
}

kl_cpu_symbol *kl_cpu_image_find_nth(const kl_cpu_image *image, const char *name,
                                     size_t occurrence) {
    const kl_cpu_symbol *any = kl_cpu_image_find(image, name);
    if (!any)
        return NULL;
    size_t index = (size_t)(any - image->symbols) - count_equal_before(image, any) + occurrence;
    bool exists = index < image->count && kl_equal(image->symbols[index].name, name);
    return exists ? &image->symbols[index] : NULL;
}

bool kl_cpu_name_is_runtimes(const char *name) {
    name += kl_starts_with(name, "_ZL") ? strlen("_ZL") + strspn(name + 3, "0123456789") : 0;
    return kl_is_one_of(name, strcspn(name, "."),
                        "threadIdx blockIdx blockDim gridDim __tls_guard") ||
           kl_starts_with_any(name, "_ZN4__kl _ZZN4__kl _ZZNK4__kl _ZGV") || strstr(name, "__kl_");
}

bool kl_cpu_symbol_is_variable(const kl_cpu_symbol *symbol) {
    /* These prefixes mark guards, virtual tables, and symbols of the standard library, the
     * start-up files and the runtime. */
    static const char prefixes[] = "_ZG _ZT _ZSt __dso_handle _ZN4__kl";
    return symbol->type == STT_OBJECT && symbol->size && !strstr(symbol->name, "__kl_") &&
           !strchr(symbol->name, '.') && !kl_starts_with_any(symbol->name, prefixes);
}

/* Counts the __shared__ variables declared in the kernel's own body. */
static uint64_t static_shared(const kl_cpu_image *image, const char *encoding, size_t length) {
    uint64_t total = 0;
    for (size_t i = 0; i < image->count; i++) {
        const kl_cpu_symbol *symbol = &image->symbols[i];
        if (symbol->type != STT_TLS || !kl_starts_with(symbol->name, "_ZZZ") ||
            strncmp(symbol->name + 4, encoding, length) != 0 || symbol->name[4 + length] != 'E')
            continue;
        if (!strstr(symbol->name, "__kl_"))
            total += symbol->size;
    }
    return total;
}

static kl_error *attach_descriptor(kl_cpu_image *image, const kl_cpu_symbol *descriptor) {
    const char *encoding = descriptor->name + 3;
    size_t length = strlen(encoding) - strlen(descriptor_suffix);
    char *mangled = kl_format("_Z%.*s", (int)length, encoding);
    if (!mangled)
        return kl_error_no_memory();
    size_t occurrence = count_equal_before(image, descriptor);
    kl_cpu_symbol *kernel = kl_cpu_image_find_nth(image, mangled, occurrence);
    if (!kernel)
        kernel = kl_cpu_image_find_nth(image, mangled + 2 + strspn(mangled + 2, "0123456789"),
                                       occurrence);
    kl_free(mangled);
    if (!kernel || kernel->type != STT_FUNC)
        return kl_error_new(KL_ERROR_FORMAT, "%s belongs to no function", descriptor->name);
    kernel->descriptor = descriptor->address;
    /* The variables of static kernels of one name cannot be told apart, so each gets a share. */
    size_t count = 1;
    while (kl_cpu_image_find_nth(image, descriptor->name, count))
        count++;
    kernel->static_shared = static_shared(image, encoding, length) / count;
    return NULL;
}

static void measure_segments(kl_cpu_image *image) {
    Elf64_Phdr segment;
    for (size_t i = 0; kl_elf_segment_at(&image->elf, i, &segment); i++) {
        if (segment.p_type == PT_TLS)
            image->tls_size = segment.p_memsz;
        if (segment.p_type == PT_LOAD && segment.p_vaddr + segment.p_memsz > image->memory_size)
            image->memory_size = segment.p_vaddr + segment.p_memsz;
        if (segment.p_type == PT_LOAD && segment.p_filesz &&
            segment.p_vaddr + segment.p_filesz > image->filled_size)
            image->filled_size = segment.p_vaddr + segment.p_filesz;
    }
}

kl_error *kl_cpu_image_open(const void *code, size_t size, kl_cpu_image *out) {
    *out = (kl_cpu_image){0};
    kl_error *err = kl_elf_open(code, size, &out->elf);
    if (err)
        return err;
    if (out->elf.header.e_machine == EM_CUDA)
        return kl_error_new(KL_ERROR_FORMAT, "it is a built cubin, which only a GPU can run; "
                                             "give the cpu device the CUDA source instead");
    kl_elf_symbols table = kl_elf_symbol_table(&out->elf, SHT_SYMTAB);
    out->symbols = kl_calloc(table.count + 1, sizeof *out->symbols);
    if (!out->symbols)
        return kl_error_no_memory();
    for (size_t i = 0; i < table.count; i++) {
        Elf64_Sym entry;
        const char *name = kl_elf_symbol_at(&table, i, &entry);
        unsigned type = ELF64_ST_TYPE(entry.st_info);
        if (entry.st_shndx != SHN_UNDEF &&
            (type == STT_FUNC || type == STT_OBJECT || type == STT_TLS))
            out->symbols[out->count++] =
                (kl_cpu_symbol){.name = name,
                                .address = entry.st_value,
                                .size = entry.st_size,
                                .type = type,
                                .section = entry.st_shndx,
                                .index = i,
                                .is_runtimes = kl_cpu_name_is_runtimes(name)};
    }
    qsort(out->symbols, out->count, sizeof *out->symbols, compare_symbols);
    if (!kl_cpu_image_find(out, "__kl_module"))
        return kl_error_new(KL_ERROR_FORMAT, "it was not compiled for the cpu device");
    measure_segments(out);
    for (size_t i = 0; !err && i < out->count; i++) {
        const char *name = out->symbols[i].name;
        if (kl_starts_with(name, "_ZZ") && kl_ends_with(name, descriptor_suffix))
            err = attach_descriptor(out, &out->symbols[i]);
    }
    return err;
}

void kl_cpu_image_close(kl_cpu_image *image) {
    kl_free(image->symbols);
    *image = (kl_cpu_image){0};
}

kl_reader kl_cpu_image_sources(const kl_cpu_image *image) {
    const kl_reader *file = &image->elf.file;
    kl_reader tail = kl_reader_slice(file, file->size - 8, 8);
    uint64_t start = kl_read_uint(&tail, 8);
    return kl_reader_slice(file, start, file->size - 8 - start);
}

static const kl_cpu_symbol *symbol_at(const kl_cpu_image *image, uint64_t address) {
    const kl_cpu_symbol *found = NULL;
    for (size_t i = 0; i < image->count; i++) {
        const kl_cpu_symbol *symbol = &image->symbols[i];
        if (symbol->type != STT_TLS && address - symbol->address < symbol->size &&
            (!found || symbol->descriptor))
            found = symbol;
    }
    return found;
}

/* A module binds every pointer to itself, so the target is the addend of a relocation. A linker
 * that packs its relocations leaves the target in place instead. */
const kl_cpu_symbol *kl_cpu_image_follow(const kl_cpu_image *image, uint64_t address) {
    uint64_t in_place = 0;
    kl_elf_section section;
    for (size_t i = 0; kl_elf_section_at(&image->elf, i, &section); i++) {
        if (section.header.sh_type == SHT_RELA) {
            for (Elf64_Rela entry; kl_read_into(&section.data, &entry, sizeof entry);)
                if (entry.r_offset == address)
                    return ELF64_R_SYM(entry.r_info) ? NULL
                                                     : symbol_at(image, (uint64_t)entry.r_addend);
        } else if (section.header.sh_flags & SHF_ALLOC) {
            kl_reader slot = kl_reader_slice(&section.data, address - section.header.sh_addr, 8);
            in_place |= kl_read_uint(&slot, 8);
        }
    }
    return symbol_at(image, in_place);
}

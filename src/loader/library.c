#include "loader/library.h"

#include "base/text.h"

#include <inttypes.h>
#include <unistd.h>

static kl_library_state refuse(kl_library_file *file, kl_library_state state, kl_error *problem) {
    file->problem = problem;
    return state;
}

static kl_error *check_header(const Elf64_Ehdr *header) {
    unsigned system = header->e_ident[EI_OSABI];
    if (header->e_type == ET_REL)
        return kl_error_new(KL_ERROR_FORMAT, "it is an object file, which has not been linked");
    if (header->e_type != ET_DYN && header->e_type != ET_EXEC)
        return kl_error_new(KL_ERROR_FORMAT, "its ELF type is %u, and a shared library's is %u",
                            header->e_type, ET_DYN);
    if (system != ELFOSABI_SYSV && system != ELFOSABI_GNU)
        return kl_error_new(KL_ERROR_FORMAT, "it is for another operating system (OS ABI %u)",
                            system);
    if (header->e_ident[EI_VERSION] != EV_CURRENT || header->e_version != EV_CURRENT)
        return kl_error_new(KL_ERROR_FORMAT, "its ELF header is damaged");
    return NULL;
}

/* mmap needs a segment to lie at the same place in a page of the file as in a page of memory. */
static kl_error *check_segments(const kl_elf *elf) {
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    Elf64_Phdr segment;
    for (size_t i = 0; kl_elf_segment_at(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_vaddr - segment.p_offset) % page)
            return kl_error_new(KL_ERROR_FORMAT,
                                "segment %zu, at offset %#" PRIx64 " and address %#" PRIx64
                                ", is not aligned to a page of %" PRIu64 " bytes",
                                i, segment.p_offset, segment.p_vaddr, page);
    return NULL;
}

static kl_library_state judge(kl_library_file *file) {
    const unsigned char *bytes = (const unsigned char *)file->bytes.data;
    size_t size = file->bytes.size;
    if (size < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return KL_FILE_NOT_ELF;
    if (size < sizeof(Elf64_Ehdr))
        return refuse(
            file, KL_FILE_TRUNCATED,
            kl_error_new(KL_ERROR_FORMAT, "it ends inside its header, at byte %zu", size));

    bool big = bytes[EI_DATA] == ELFDATA2MSB;
    const unsigned char *machine = bytes + offsetof(Elf64_Ehdr, e_machine);
    file->machine = machine[big] | (unsigned)machine[!big] << 8;
    file->bits = bytes[EI_CLASS] == ELFCLASS64 ? 64 : 32;
    if (file->bits != 64 || file->machine != KL_HOST_MACHINE)
        return KL_FILE_FOREIGN;
    if (big)
        return KL_FILE_BIG_ENDIAN;

    kl_elf elf;
    kl_error *err = kl_elf_open(bytes, size, &elf);
    if (err || (err = check_header(&elf.header)))
        return refuse(file, KL_FILE_UNLOADABLE, err);
    uint64_t expected = kl_elf_loaded_size(&elf);
    if (expected > size)
        return refuse(file, KL_FILE_TRUNCATED,
                      kl_error_new(KL_ERROR_FORMAT,
                                   "it has %zu bytes, but its segments end at byte %" PRIu64, size,
                                   expected));
    if ((err = check_segments(&elf)))
        return refuse(file, KL_FILE_MISALIGNED, err);
    if ((err = kl_dynamic_open(&elf, &file->dynamic))) {
        kl_dynamic_close(&file->dynamic);
        return refuse(file, KL_FILE_UNLOADABLE, err);
    }
    bool program = elf.header.e_type == ET_EXEC || (file->dynamic.flags_1 & DF_1_PIE);
    return program ? KL_FILE_PROGRAM : KL_FILE_SHARED;
}

kl_library_file *kl_library_file_open(const char *path, const struct stat *info) {
    kl_library_file *file = kl_calloc(1, sizeof *file);
    if (!file)
        return NULL;
    file->device = info->st_dev;
    file->inode = info->st_ino;
    file->problem = kl_file_map(path, &file->bytes);
    if (!file->problem)
        file->state = judge(file);
    else
        file->state = S_ISREG(info->st_mode) ? KL_FILE_UNREADABLE : KL_FILE_UNLOADABLE;
    if (kl_error_code(file->problem) != KL_ERROR_NO_MEMORY)
        return file;
    kl_library_file_close(file);
    return NULL;
}

void kl_library_file_close(kl_library_file *file) {
    if (!file)
        return;
    kl_dynamic_close(&file->dynamic);
    kl_file_unmap(&file->bytes);
    kl_error_free(file->problem);
    kl_free(file);
}

const char *kl_machine_name(unsigned machine) {
    static const struct {
        unsigned machine;
        const char *name;
    } names[] = {
        {EM_X86_64, "x86-64"}, {EM_AARCH64, "AArch64"}, {EM_386, "x86 (i386)"},
        {EM_ARM, "ARM"},       {EM_PPC64, "PowerPC64"}, {EM_PPC, "PowerPC"},
        {EM_S390, "s390"},     {EM_MIPS, "MIPS"},       {EM_SPARCV9, "SPARC"},
        {243, "RISC-V"},       {258, "LoongArch"},      {190, "an NVIDIA GPU"},
        {224, "an AMD GPU"},
    };
    for (size_t i = 0; i < KL_COUNT(names); i++)
        if (names[i].machine == machine)
            return names[i].name;
    return "an unknown processor";
}

bool kl_is_library_name(const char *name) {
    return kl_ends_with(name, ".so") || strstr(name, ".so.");
}

/* Does the job of image/shared_memory.h for checked PTX that goes straight to the linker. The code
 * rounds the address of dynamic shared memory up, and the kernel's own memory grows by as much. */
#include "base/text.h"
#include "check/job.h"
#include "image/elf.h"

static void replace(kl_ptx_function *f, kl_ptx_statement *s, size_t operand, const char **first) {
    kl_arena *arena = &f->ptx->arena;
    int64_t offset;
    const char *name = kl_ptx_split_address(f->ptx, s->operands[operand], &offset);
    const kl_ptx_variable *variable = name ? kl_ptx_variable_of(f, name) : NULL;
    if (!variable || variable->space != KL_SPACE_SHARED || variable->size)
        return;
    *first = name;
    if (*s->operands[operand] == '[') {
        s->operands[operand] = kl_arena_printf(arena, "[%%kl_dynamic32+%d]", (int)offset);
        return;
    }
    s->operands[operand] = kl_ends_with(s->opcode, "64") ? "%kl_dynamic64" : "%kl_dynamic32";
    if (offset)
        kl_ptx_insert(f->ptx, &s->next, s->guard, "add.s%s %s, %s, %d",
                      kl_ends_with(s->opcode, "64") ? "64" : "32", s->operands[0], s->operands[0],
                      (int)offset);
}

void kl_dynamic_shared_align(kl_ptx_function *f, size_t align) {
    const char *name = NULL;
    for (kl_ptx_statement *s = f->first; s; s = s->next)
        for (size_t i = 0; i < s->operand_count; i++)
            replace(f, s, i, &name);
    if (!name)
        return;
    kl_ptx_declare(f, ".b32", "%kl_dynamic32", 0);
    kl_ptx_declare(f, ".b64", "%kl_dynamic64", 0);
    kl_ptx_statement **link =
        kl_ptx_insert(f->ptx, &f->first, NULL, "mov.u32 %%kl_dynamic32, %s", name);
    link =
        kl_ptx_insert(f->ptx, link, NULL, "add.s32 %%kl_dynamic32, %%kl_dynamic32, %zu", align - 1);
    link = kl_ptx_insert(f->ptx, link, NULL, "and.b32 %%kl_dynamic32, %%kl_dynamic32, -%zu", align);
    kl_ptx_insert(f->ptx, link, NULL, "cvt.u64.u32 %%kl_dynamic64, %%kl_dynamic32");
}

kl_error *kl_check_finish(char *code, size_t size, size_t align) {
    if (!align || !kl_is_cubin(code, size))
        return NULL;
    kl_elf elf;
    kl_elf_section section;
    kl_error *err = kl_elf_open(code, size, &elf);
    for (size_t i = 1; !err && kl_elf_section_at(&elf, i, &section); i++) {
        if (!kl_starts_with(section.name, ".nv.shared.") || !section.header.sh_info)
            continue;
        section.header.sh_size = (section.header.sh_size + align - 1) / align * align;
        section.header.sh_addralign = align;
        kl_elf_set_section(&elf, i, &section.header);
    }
    return err;
}

/* Edits the device code of an object from nvcc, to put checks into it or to keep the alignment of
 * its shared memory. nvcc has kept its PTX in the source's folder. Each image of the object's
 * fatbin is made again with that, and the new fatbin takes the old one's place. The host code finds
 * kernels and variables by name, so it stays as it is. */
#include "base/file.h"
#include "base/text.h"
#include "check/rewrite.h"
#include "compile/built.h"
#include "compile/options.h"
#include "image/binary.h"
#include "image/shared_memory.h"
#include "image/unpack.h"
#include "library/build/source_job.h"

typedef struct kept_ptx {
    const char *text;
    kl_code code;
    kl_program program; /* only its kernels */
} kept_ptx;

typedef struct job {
    kl_source_job *source;
    kl_arena *arena;
    kept_ptx *kept;
    size_t kept_count;
    kl_buf fatbin, *log;
    unsigned most_registers;
    size_t shared_align;
} job;

static kl_error *read_kept(job *j) {
    kl_strings names = {0};
    kl_error *err = kl_dir_list(j->source->dir, &names);
    j->kept = kl_arena_alloc(j->arena, names.count, sizeof *j->kept);
    for (size_t i = 0; !err && j->kept && i < names.count; i++) {
        if (!kl_ends_with(names.items[i], ".ptx"))
            continue;
        kl_buf text = {0};
        kept_ptx *kept = &j->kept[j->kept_count++];
        err =
            kl_file_read(kl_arena_printf(j->arena, "%s/%s", j->source->dir, names.items[i]), &text);
        kept->text = kl_arena_take(j->arena, kl_buf_take(&text));
        size_t align = kl_ptx_shared_align(kept->text);
        j->shared_align = align > j->shared_align ? align : j->shared_align;
        if (!err && kl_recipe_checks_on_gpu(j->source->tools->recipe) &&
            !(err = kl_ptx_read(j->arena, kept->text, strlen(kept->text), &kept->code)))
            kl_program_list(j->arena, &kept->code, &kept->program);
    }
    kl_strings_free(&names);
    return err;
}

/* Returns the newest PTX that the image can have been made from, or NULL. */
static const kept_ptx *find_origin(const job *j, const kl_fatbin_entry *image) {
    const kept_ptx *best = NULL;
    for (const kept_ptx *k = j->kept; k < j->kept + j->kept_count; k++)
        if (k->code.sm <= image->sm && (!k->code.variant || image->variant) &&
            (!best || k->code.sm > best->code.sm ||
             (k->code.sm == best->code.sm && k->code.variant == image->variant)))
            best = k;
    return best;
}

static kl_error *run_nvcc(const job *j, const kl_fatbin_entry *image, const char *phase,
                          const char *input, const char *output) {
    kl_source_job *source = j->source;
    kl_strings command = {0};
    kl_strings_add_all(&command, (const char *[]){source->tools->nvcc, phase, "-cubin", input, "-o",
                                                  output, NULL});
    kl_strings_addf(&command, "-arch=sm_%u%.1s", image->sm, &image->variant);
    kl_option option;
    for (const char *const *at = kl_strings_argv(&source->tools->nvcc_options);
         kl_option_next(&at, &option);)
        if (option.entry->kind != KL_OPT_GENCODE && option.entry->kind != KL_OPT_ARCH &&
            option.entry->kind != KL_OPT_MAX_REGISTERS &&
            !kl_starts_with(option.name ? option.name : "", "gpu-code"))
            kl_option_add_items(&option, &command);
    if (j->most_registers)
        kl_strings_addf(&command, "-Xptxas=-maxrregcount=%u", j->most_registers);
    kl_process_result result;
    kl_error *err = kl_tools_run(source->tools, source->dir, &command, &result);
    if (!err && result.status)
        err = kl_error_compile(kl_buf_text(&result.err),
                               "cannot assemble %s with checks in it\n  fix: build it without "
                               "them, or check it on the cpu device",
                               source->source->path);
    kl_process_result_free(&result);
    return err;
}

/* The code is linked here, unless the build will link it. */
static kl_error *assemble(job *j, const kl_fatbin_entry *image, kl_buf *code) {
    kl_source_job *source = j->source;
    const char *ptx = kl_source_job_path(source, ".checked/code.ptx");
    const char *cubin = kl_source_job_path(source, ".checked/code.cubin");
    const char *linked =
        source->task->is_relocatable ? cubin : kl_source_job_path(source, ".checked/linked.cubin");
    kl_error *err = kl_dir_make(kl_source_job_path(source, ".checked"));
    if (!err)
        err = kl_source_job_write(source, ptx, code);
    if (!err)
        err = run_nvcc(j, image, "-rdc=true", ptx, cubin);
    if (err || (err = kl_file_read(cubin, code)))
        return err;
    kl_cubin_pad_shared(code->data, code->size, j->shared_align);
    if (linked == cubin || (err = kl_source_job_write(source, cubin, code)) ||
        (err = run_nvcc(j, image, "-dlink", cubin, linked)))
        return err;
    return kl_file_read(linked, code);
}

static kl_error *add_padded_image(job *j, kl_fatbin_entry image) {
    kl_buf storage = {0};
    kl_reader bytes;
    kl_code code;
    kl_error *err = kl_image_read(&image, &storage, j->arena, &bytes, &code);
    if (!err && image.kind == KL_FATBIN_CUBIN)
        kl_cubin_pad_shared((void *)bytes.data, bytes.size, j->shared_align);
    image.payload = bytes;
    if (!err)
        kl_fatbin_add(&j->fatbin, &image);
    kl_buf_free(&storage);
    return err;
}

static kl_error *add_checked_image(job *j, const kl_fatbin_entry *image) {
    const kept_ptx *origin = find_origin(j, image);
    if (!origin)
        return kl_error_new(KL_ERROR_COMPILE, "cannot add checks to %s: nvcc kept no PTX for sm_%u",
                            j->source->source->path, image->sm);
    kl_buf storage = {0}, code = {0};
    kl_reader bytes;
    kl_code plain, made;
    bool is_cubin = image->kind == KL_FATBIN_CUBIN;
    const kl_check_source source = {
        j->source->source->path,  j->source->source->text,
        is_cubin ? &plain : NULL, kl_program_signature,
        &origin->program,         .is_alone = !j->source->task->is_relocatable};
    kl_error *err = is_cubin ? kl_image_read(image, &storage, j->arena, &bytes, &plain) : NULL;
    if (!err)
        err = kl_check_rewrite(origin->text, &source, &code, j->log, &j->most_registers);
    if (!err && image->kind != KL_FATBIN_PTX)
        err = assemble(j, image, &code);
    if (!err && !(err = kl_code_read(j->arena, code.data, code.size, &made))) {
        kl_fatbin_entry entry = kl_fatbin_entry_for(&made, kl_reader_over(code.data, code.size));
        entry.variant = image->variant;
        kl_fatbin_add(&j->fatbin, &entry);
    }
    kl_buf_free(&storage);
    kl_buf_free(&code);
    return err;
}

/* The section's new bytes go at the end of the file. */
static kl_error *replace_section(kl_buf *object, size_t index, Elf64_Shdr header,
                                 const kl_buf *bytes) {
    kl_buf_add(object, "\0\0\0\0\0\0\0", -object->size % 8);
    header.sh_offset = object->size;
    header.sh_size = bytes->size;
    kl_buf_add(object, bytes->data, bytes->size);
    kl_elf elf;
    kl_error *err = object->failed || bytes->failed ? kl_error_no_memory()
                                                    : kl_elf_open(object->data, object->size, &elf);
    if (!err)
        kl_elf_set_section(&elf, index, &header);
    return err;
}

/* These set a node's parameters out of sight, so nothing tells its kernel the bounds of its arrays.
 */
static void warn_of_graph_nodes(const kl_source_job *j, kl_buf *log) {
    static const char *const names[] = {
        "cudaGraphAddKernelNode",           "cudaGraphKernelNodeSetParams",
        "cudaGraphExecKernelNodeSetParams", "cudaGraphAddNode",
        "cudaGraphNodeSetParams",           "cudaGraphExecNodeSetParams"};
    for (size_t i = 0; i < KL_COUNT(names); i++)
        if (memmem(j->object.data, j->object.size, names[i], strlen(names[i]) + 1))
            kl_buf_printf(
                log,
                "%s: warning: in a kernel that gets its parameters from %s, global memory "
                "is unchecked\n",
                j->source->path, names[i]);
}

kl_error *kl_source_job_edit_images(kl_source_job *source, kl_buf *log) {
    const kl_recipe *recipe = source->tools->recipe;
    bool is_checked = kl_recipe_checks_on_gpu(recipe);
    if (!is_checked && (!source->task->is_relocatable || recipe->request.lto))
        return NULL;
    job j = {source, &source->arena, .log = log};
    kl_elf elf;
    kl_elf_section section;
    kl_error *err = kl_elf_open(source->object.data, source->object.size, &elf);
    size_t index = 0;
    while (!err && kl_elf_section_at(&elf, index, &section) &&
           !kl_is_one_of(section.name, strlen(section.name), ".nv_fatbin __nv_relfatbin"))
        index++;
    if (err || index == elf.section_count || (err = read_kept(&j)) ||
        (!is_checked && !j.shared_align))
        return err;
    if (is_checked)
        warn_of_graph_nodes(source, log);
    kl_fatbin_walk walk = {.entries = kl_fatbin_entries_at(&section.data, 0)};
    for (kl_fatbin_entry image; !err && kl_fatbin_next_entry(&walk, &image);)
        err = is_checked ? add_checked_image(&j, &image) : add_padded_image(&j, image);
    if (!err && walk.entries.failed)
        err = kl_error_new(KL_ERROR_FORMAT, "cannot build %s: nvcc's fatbin cannot be read",
                           source->source->path);
    if (!err && j.fatbin.size)
        err = replace_section(&source->object, index, section.header, &j.fatbin);
    kl_buf_free(&j.fatbin);
    return err;
}

/* Takes what a module needs from built files: of each group, the best image for each GPU here.
 * An image is unpacked once to list its kernels, and kept packed until one of them is launched. The
 * files are then closed, so rebuilding them changes nothing. */
#include "module/built.h"

#include "base/hash.h"
#include "base/text.h"
#include "check/rewrite.h"
#include "compile/built.h"
#include "compile/note.h"
#include "compile/probe.h"
#include "image/unpack.h"
#include "symbol/spelling.h"
#include "toolkit/driver.h"

#include <stdlib.h>

/* A kernel in one group. Other groups may have it too. */
typedef struct candidate {
    const kl_kernel_info *info;
    kl_code_unit *unit;
    const kl_other_name *other_names;
    unsigned rank;
    size_t order;
    const kl_opened *file;
    bool is_local;
    bool is_its_body; /* only its instructions can tell it from another kernel of its name */
    kl_digest digest; /* of its instructions */
} candidate;

typedef struct job {
    kl_module *module;
    const char *archs[KL_MAX_GPUS]; /* one NULL if there is no GPU to choose for */
    size_t arch_count;
    kl_buf storage;
    candidate *candidates;
    size_t candidate_count;
    const kl_opened *file;
    kl_strings anchors; /* in its linked code, since they are no candidates */
    bool has_unlinked_kernels, has_linked_copies; /* in the file's relocatable groups */
    size_t fitting, unfitting;                    /* groups */
    const kl_fatbin_entry *newest;                /* of the images in use */
} job;

static void list_archs(job *j) {
    const kl_placement *placement = &j->module->placement;
    j->archs[j->arch_count++] = placement->arch;
    bool is_any_gpu =
        placement->arch && !placement->arch_is_fixed && placement->ordinal == KL_CURRENT_GPU;
    for (int i = 0; is_any_gpu && i < KL_MAX_GPUS && j->arch_count < KL_MAX_GPUS; i++) {
        kl_device *device = NULL;
        kl_error_free(kl_cuda_device(i, &device));
        if (!device)
            return;
        size_t known = 0;
        while (known < j->arch_count && !kl_equal(j->archs[known], device->arch))
            known++;
        if (known == j->arch_count)
            j->archs[j->arch_count++] = device->arch;
    }
}

static kl_error *add_candidates(job *j, const kl_code *code, const kl_note *note,
                                kl_code_unit *unit) {
    const kl_program *program = &unit->first.program;
    for (size_t i = 0; i < program->kernel_count; i++) {
        const kl_code_kernel *kernel = &code->kernels[i];
        if (kl_starts_with(kernel->symbol, KL_ANCHOR_PREFIX)) {
            kl_strings_add(&j->anchors, kernel->symbol);
            continue;
        }
        candidate *c = KL_PUSH(j->candidates, j->candidate_count);
        if (!c)
            return kl_error_no_memory();
        bool is_one_definition = !kernel->is_local && kl_symbol_is_instance(kernel->symbol);
        *c = (candidate){.info = &program->kernels[i],
                         .unit = unit,
                         .rank = kl_image_rank(&unit->first.image),
                         .order = j->candidate_count,
                         .file = j->file,
                         .is_local = kernel->is_local,
                         .is_its_body = is_one_definition || !code->has_more};
        if (c->is_its_body)
            c->digest = kl_sha256(kernel->body.data, kernel->body.size);
        for (size_t n = 0; n < note->name_count; n++) {
            kl_other_name *name = kl_equal(note->names[n].symbol, kernel->symbol)
                                      ? kl_arena_alloc(&j->module->arena, 1, sizeof *name)
                                      : NULL;
            if (name) {
                *name = (kl_other_name){note->names[n].name, c->other_names};
                c->other_names = name;
            }
        }
    }
    return NULL;
}

/* *unit is made for the first image that has anything in it. */
static kl_error *add_build(job *j, kl_reader bytes, const kl_code *code, kl_build build,
                           kl_code_unit **unit) {
    kl_module *module = j->module;
    kl_note note;
    kl_error *err = kl_note_read(&module->arena, bytes, code, &note);
    if (err || (!code->kernel_count && !code->variable_count))
        return err;
    kl_reader *payload = &build.image.payload;
    payload->data = kl_arena_copy(&module->arena, payload->data, payload->size);
    if (!kl_program_list(&module->arena, code, &build.program))
        return kl_error_no_memory();
    kl_note_apply(&note, &build.program);
    kl_code_owner_give_types(module->code_owner, &build.program);
    if (*unit) {
        build.next = (*unit)->first.next;
        kl_build *later = kl_malloc(sizeof *later);
        if (later)
            *((*unit)->first.next = later) = build;
        return later ? NULL : kl_error_no_memory();
    }
    if (!(*unit = kl_calloc(1, sizeof **unit)))
        return kl_error_no_memory();
    (*unit)->is_built = true;
    (*unit)->code_owner = module->code_owner;
    (*unit)->first = build;
    (*unit)->next = module->units;
    module->units = *unit;
    return add_candidates(j, code, &note, *unit);
}

static void note_use(job *j, const kl_fatbin_entry *image) {
    j->fitting++;
    if (!j->newest || image->sm > j->newest->sm)
        j->newest = image;
}

static const kl_fatbin_entry *find_lto(const job *j, const kl_binary *binary,
                                       const kl_group *group) {
    for (size_t i = group->first; i < group->first + group->count; i++)
        if (binary->images[i].kind == KL_FATBIN_LTO &&
            (!j->archs[0] || binary->images[i].sm <= kl_arch_number(j->archs[0])))
            return &binary->images[i];
    return NULL;
}

/* A library that was device-linked keeps the relocatable code too. */
static void look_for_linked_copies(job *j, const kl_code *code) {
    j->has_unlinked_kernels |= code->kernel_count != 0;
    for (size_t i = 0; i < code->kernel_count; i++) {
        j->has_linked_copies |= kl_strings_has(&j->anchors, code->kernels[i].symbol);
        for (size_t n = 0; !j->has_linked_copies && n < j->candidate_count; n++)
            j->has_linked_copies = j->candidates[n].file == j->file &&
                                   kl_equal(j->candidates[n].info->symbol, code->kernels[i].symbol);
    }
}

/* A linked library may hold code that still needs a link, such as code that calls a user's
 * callbacks. The library completes that itself, so the module leaves it out. */
static kl_error *add_group(job *j, const kl_group *group, bool must_link) {
    const kl_binary *binary = &j->file->binary;
    kl_code_unit *unit = NULL;
    kl_error *err = NULL;
    size_t before = j->fitting;
    bool links = must_link || group->is_relocatable,
         may_link = group->is_relocatable || !group->is_in_linked_file;
    for (size_t i = 0; !err && i < j->arch_count; i++) {
        const kl_fatbin_entry *image =
            kl_binary_choose(binary, group, kl_arch_number(j->archs[i]), kl_driver_version());
        if (!image)
            continue;
        note_use(j, image);
        kl_arena scratch = {0};
        kl_reader bytes;
        kl_code code;
        if (!(err = kl_image_read(image, &j->storage, &scratch, &bytes, &code)) &&
            !(links |= code.needs_link))
            err = add_build(
                j, bytes, &code,
                (kl_build){.image = *image, .arch = j->archs[i] ? j->archs[i] : "no GPU"}, &unit);
        else if (!err && may_link)
            look_for_linked_copies(j, &code);
        if (!err && code.kernel_count && j->module->request.check == KL_CHECK_ALL &&
            !kl_code_is_checked(bytes))
            kl_module_add_to_log(
                j->module,
                kl_arena_printf(
                    &scratch,
                    "%s: warning: it was built without checks, so its kernels are unchecked\n",
                    j->file->path));
        kl_arena_free(&scratch);
    }
    const kl_fatbin_entry *lto =
        j->fitting == before && may_link ? find_lto(j, binary, group) : NULL;
    if (lto)
        note_use(j, lto);
    kl_piece piece = {j->file->path, group->bytes.data, group->bytes.size, false, lto != NULL};
    if (!err && j->fitting > before && (links || lto) && may_link &&
        !kl_module_add_piece(j->module, piece))
        err = kl_error_no_memory();
    j->unfitting += j->fitting == before;
    return err;
}

static kl_error *refuse_arch(const job *j, const char *targets) {
    const kl_placement *placement = &j->module->placement;
    if (!placement->arch)
        return kl_error_new(KL_ERROR_FORMAT, "its code is of no kind that a GPU runs: %s", targets);
    return kl_error_new(
        placement->arch_is_fixed ? KL_ERROR_FORMAT : KL_ERROR_DEVICE,
        "it holds code for %s, not for %s%s\n  fix: build it with -arch=%s, or include PTX "
        "for an older GPU",
        targets, placement->arch, placement->arch_is_fixed ? "" : ", which this GPU is",
        placement->arch);
}

static kl_error *add_file(job *j, const kl_opened *input, bool must_link) {
    kl_error *err = NULL;
    kl_request *request = &j->module->request;
    size_t unshed = 0, pieces = request->piece_count, candidates = j->candidate_count;
    j->file = input;
    j->fitting = j->unfitting = 0;
    j->has_unlinked_kernels = j->has_linked_copies = false;
    for (int is_relocatable = 0; is_relocatable <= 1; is_relocatable++) {
        for (size_t i = 0; !err && i < input->binary.group_count; i++) {
            const kl_group *group = &input->binary.groups[i];
            if (group->is_relocatable != is_relocatable || (is_relocatable && j->has_linked_copies))
                continue;
            err = add_group(j, group, must_link);
            kl_file_shed_after(&input->mapping, group->bytes.size, &unshed);
        }
    }
    kl_strings_free(&j->anchors);
    bool is_finished = input->binary.groups->is_in_linked_file && j->candidate_count > candidates;
    if (j->has_linked_copies || (is_finished && !j->has_unlinked_kernels))
        request->piece_count = pieces;
    if (!err && j->unfitting) {
        kl_buf targets = {0};
        kl_binary_add_targets(&input->binary, &targets);
        j->module->passed_over = kl_arena_strdup(&j->module->arena, kl_buf_text(&targets));
        err = j->fitting ? NULL : refuse_arch(j, kl_buf_text(&targets));
        kl_buf_free(&targets);
    }
    return err ? kl_error_wrap(err, "cannot load %s", input->path) : NULL;
}

/* Self-contained PTX may define what other inputs need, so it is added after them. */
static bool is_whole_ptx(const kl_opened *input) {
    kl_arena scratch = {0};
    kl_code code = {0};
    if (kl_is_ptx(input->bytes.data, input->bytes.size))
        kl_error_free(kl_ptx_read(&scratch, input->bytes.data, input->bytes.size, &code));
    kl_arena_free(&scratch);
    return code.is_ptx && !code.needs_link;
}

static int by_symbol(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    int order = strcmp(a->info->symbol, b->info->symbol);
    if (order || a->rank != b->rank)
        return order ? order : a->rank > b->rank ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

/* The host's linker makes one kernel of all that a file has under a public symbol. Static ones, and
 * those of different files, are one only if nothing can tell them apart. */
static bool is_same_kernel(const candidate *a, const candidate *b) {
    return (a->file == b->file && !a->is_local && !b->is_local) ||
           (a->is_its_body && b->is_its_body && !memcmp(&a->digest, &b->digest, sizeof a->digest));
}

/* Takes each kernel's best image. Different kernels of one name are all kept, and are ambiguous. */
static kl_error *adopt_candidates(job *j) {
    if (!j->candidates)
        return NULL;
    qsort(j->candidates, j->candidate_count, sizeof *j->candidates, by_symbol);
    const candidate *best = NULL;
    for (size_t i = 0; i < j->candidate_count; i++) {
        const candidate *c = &j->candidates[i];
        if (!best || !kl_equal(best->info->symbol, c->info->symbol))
            best = c;
        else if (is_same_kernel(best, c))
            continue;
        kl_kernel *kernel = kl_module_adopt(j->module, c->unit, c->info);
        if (!kernel)
            return kl_error_no_memory();
        kernel->candidate.other_names = c->other_names;
    }
    kl_module_sort_kernels(j->module, 0);
    return NULL;
}

kl_error *kl_module_add_built(kl_module *module, const kl_opened *inputs, size_t count) {
    job j = {.module = module};
    list_archs(&j);
    kl_error *err = NULL;
    for (int is_late = 0; is_late <= 1; is_late++) {
        bool must_link = is_late && module->request.piece_count;
        for (size_t i = 0; !err && i < count; i++)
            if (inputs[i].is_built && (count > 1 && is_whole_ptx(&inputs[i])) == is_late)
                err = add_file(&j, &inputs[i], must_link);
    }
    /* A library whose kernels are all templates gets its code later. */
    if (!err && !module->units && !module->request.piece_count && !module->code_owner)
        err = kl_error_new(KL_ERROR_FORMAT, "cannot load %s: it has no kernels or variables%s%s",
                           module->request.path, module->placement.arch ? " for " : "",
                           module->placement.arch ? module->placement.arch : "");
    if (!err && !module->placement.arch && j.newest)
        module->placement.arch =
            kl_arena_printf(&module->arena, "sm_%u%.1s", j.newest->sm, &j.newest->variant);
    if (!err)
        err = module->arena.failed ? kl_error_no_memory() : adopt_candidates(&j);
    kl_free(j.candidates);
    kl_buf_free(&j.storage);
    return err;
}

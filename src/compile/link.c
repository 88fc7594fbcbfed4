/* Each source is compiled and cached by itself, so an edit compiles only what it touched. The link
 * is cached too, by the code that goes in. Types come from the sources' relocatable cubins, so
 * under LTO, whose input cannot be read, each source is compiled both ways. So it is with
 * checks, which are put into its PTX. */
#include "compile/link.h"

#include "base/text.h"
#include "check/rewrite.h"
#include "compile/cached.h"
#include "compile/stored.h"
#include "image/binary.h"
#include "image/import.h"
#include "image/shared_memory.h"

#include <stdio.h>

typedef struct job {
    kl_request request; /* always with pieces */
    kl_link_step *step;
    bool *compiler_ran;
    bool is_whole;           /* one source, which is linked only to assemble its checks */
    unsigned most_registers; /* that the checks allow a function, or 0 */
    size_t shared_align;     /* of the sources that get checks, or 0 */
    /* These arrays have an item for each piece. */
    kl_strings *names;
    kl_program *units, *inputs; /* the second are for the linker, if the first are not */
    kl_piece *objects;
} job;

static kl_error *try_name(void *context, const kl_request *request, bool *has) {
    const job *j = context;
    kl_program program = {0};
    kl_error *err = j->step(request, j->compiler_ran, &program);
    *has = !program.refusal;
    kl_program_free(&program);
    return err;
}

static bool is_in_earlier_unit(const job *j, size_t unit, const char *symbol) {
    for (const kl_program *earlier = j->units; earlier < j->units + unit; earlier++)
        for (size_t i = 0; i < earlier->variable_count; i++)
            if (kl_equal(earlier->variables[i].symbol, symbol))
                return true;
    return false;
}

static const char *private_name(kl_program *unit, size_t index, const char *symbol) {
    return kl_arena_printf(&unit->arena, "__nv_static_8_%08zx_%s", index, symbol);
}

/* Makes a unit's variables private if an earlier unit has their symbols. NVRTC gives the static
 * variables of two sources one symbol, where nvcc tells them apart, and the driver finds a variable
 * by its name alone. kl_symbol_unprefixed drops the prefix again. */
static kl_error *separate_statics(job *j, size_t index) {
    kl_program *unit = &j->units[index];
    kl_buf code = {0};
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < unit->variable_count; i++) {
        if (!is_in_earlier_unit(j, index, unit->variables[i].symbol))
            continue;
        if (!code.size)
            kl_buf_add(&code, unit->code, unit->code_size);
        err = kl_cubin_rename_private(&code, unit->variables[i].symbol,
                                      private_name(unit, index, unit->variables[i].symbol));
    }
    if (!err && code.size) {
        unit->code = kl_arena_copy(&unit->arena, code.data, code.size);
        unit->code_size = code.size;
    }
    kl_buf_free(&code);
    return !err && unit->arena.failed ? kl_error_no_memory() : err;
}

/* Gives the PTX the names that separate_statics gave the unit. */
static const char *rename_statics(kl_program *unit, size_t index, const char *ptx) {
    for (size_t i = 0; i < unit->variable_count; i++) {
        const char *symbol = unit->variables[i].symbol, *marked = private_name(unit, index, symbol);
        if (!memmem(unit->code, unit->code_size, marked, strlen(marked) + 1))
            continue;
        kl_buf text = {0};
        kl_text_add_respelled(&text, ptx, (const char *const[][2]){{symbol, marked}}, 1);
        ptx = kl_arena_take(&unit->arena, kl_buf_take(&text));
    }
    return ptx;
}

static kl_error *add_checks(job *j, size_t i) {
    kl_program *unit = &j->units[i], *input = &j->inputs[i];
    const kl_piece *piece = &j->request.pieces[i];
    kl_code plain;
    kl_buf checked = {0}, log = {0};
    const kl_check_source source = {piece->path, piece->data, &plain,         kl_program_signature,
                                    unit,        j->is_whole, j->shared_align};
    kl_buf_puts(&log, unit->log);
    kl_error *err = kl_cubin_read(&input->arena, unit->code, unit->code_size, &plain);
    if (!err)
        err = kl_check_rewrite(rename_statics(unit, i, input->code), &source, &checked, &log,
                               &j->most_registers);
    input->code_size = checked.size;
    input->code = kl_arena_take(&input->arena, kl_buf_take(&checked));
    unit->log = kl_arena_take(&unit->arena, kl_buf_take(&log));
    j->objects[i].data = input->code;
    j->objects[i].size = input->code_size;
    return err;
}

static kl_error *pad_shared(job *j, kl_request own, kl_program *unit) {
    kl_program ptx = {0};
    own.output = KL_OUTPUT_PTX;
    own.compiler = unit->compiler;
    kl_error *err = j->step(&own, j->compiler_ran, &ptx);
    if (!err && ptx.code)
        kl_cubin_pad_shared((char *)unit->code, unit->code_size, kl_ptx_shared_align(ptx.code));
    kl_program_free(&ptx);
    return err;
}

static kl_error *compile_piece(job *j, size_t i) {
    const kl_piece *piece = &j->request.pieces[i];
    j->objects[i] = *piece;
    if (!piece->is_source)
        return NULL;
    kl_request own = kl_request_for_piece(&j->request, piece, j->names[i]);
    kl_program *object = &j->units[i];
    own.relocatable = !j->is_whole;
    kl_error *err = j->step(&own, j->compiler_ran, object);
    if (!err && j->is_whole && object->refusal == KL_REFUSAL_UNLINKED) {
        own.relocatable = true;
        err = j->step(&own, j->compiler_ran, object);
    }
    if (!err && !object->refusal && !j->request.lto)
        err = separate_statics(j, i);
    bool is_checked = own.check == KL_CHECK_ALL;
    if (!err && !object->refusal && (is_checked || j->request.lto)) {
        own.output = is_checked ? KL_OUTPUT_PTX : KL_OUTPUT_LTO;
        own.compiler = object->compiler;
        object = &j->inputs[i];
        err = j->step(&own, j->compiler_ran, object);
        size_t align = !err && is_checked && object->code ? kl_ptx_shared_align(object->code) : 0;
        j->shared_align = align > j->shared_align ? align : j->shared_align;
    } else if (!err && !object->refusal && kl_cubin_mixes_shared(object->code, object->code_size)) {
        err = pad_shared(j, own, object);
    }
    j->objects[i] = (kl_piece){piece->path, object->code, object->code_size, false, false};
    return err;
}

/* Two sources may each have a static kernel of one name, so a unit's own symbol is tried first. */
static void take_types(kl_program *linked, const kl_program *unit, bool exactly) {
    for (size_t i = 0; i < unit->kernel_count; i++) {
        const kl_kernel_info *own = &unit->kernels[i];
        kl_kernel_info *kernel = kl_program_kernel(linked, own->symbol);
        if (!kernel || exactly != kl_equal(kernel->symbol, own->symbol) ||
            !kl_signature_has_sizes(&kernel->signature, &own->signature))
            continue;
        for (size_t n = 0; n < own->signature.count; n++) {
            kl_param *param = &kernel->signature.params[n];
            *param = own->signature.params[n];
            param->type = kl_arena_strdup(&linked->arena, param->type);
        }
    }
}

static kl_error *resolve_name(const job *j, size_t index, kl_program *linked) {
    const char *name = j->request.names.items[index];
    const kl_kernel_info *kernel = NULL;
    for (size_t i = 0; i < j->request.piece_count; i++)
        for (size_t n = 0; j->units[i].resolved && n < j->names[i].count; n++)
            if (kl_equal(j->names[i].items[n], name))
                kernel = kl_program_kernel(linked, j->units[i].resolved[n]);
    if (!kernel)
        return kl_error_new(KL_ERROR_NOT_FOUND, "%s is not in the linked code", name);
    linked->resolved[index] = kernel->symbol;
    return NULL;
}

/* Gives the linked program its sources' parameter types, warnings, headers and names. */
static kl_error *complete(const job *j, kl_program *linked) {
    kl_arena *arena = &linked->arena;
    kl_buf log = {0}, deps = {0};
    for (size_t i = 0; i < j->request.piece_count; i++)
        take_types(linked, &j->units[i], false);
    for (size_t i = 0; i < j->request.piece_count; i++) {
        const kl_program *unit = &j->units[i];
        take_types(linked, unit, true);
        kl_deps_join(&deps, unit->deps);
        if (unit->log && *unit->log)
            kl_buf_printf(&log, "%s%s", log.size ? "\n" : "", unit->log);
    }
    kl_buf_puts(&log, j->is_whole ? "" : linked->log); /* without checks there would be no link */
    linked->log = kl_arena_take(arena, kl_buf_take(&log));
    kl_program_keep_deps(linked, deps.data, deps.size);
    linked->resolved = kl_arena_alloc(arena, j->request.names.count, sizeof *linked->resolved);
    kl_error *err = arena->failed ? kl_error_no_memory() : NULL;
    for (size_t i = 0; !err && i < j->request.names.count; i++)
        err = resolve_name(j, i, linked);
    kl_buf_free(&deps);
    return err;
}

static kl_error *link_pieces(job *j, kl_program *out) {
    kl_error *err = kl_share_names(&j->request, try_name, j, j->names);
    for (size_t i = 0; !err && i < j->request.piece_count; i++) {
        err = compile_piece(j, i);
        if (!err && j->units[i].refusal) {
            kl_program_refuse(out, j->units[i].refusal, "%s", j->units[i].reason);
            return NULL;
        }
    }
    for (size_t i = 0; !err && j->request.check == KL_CHECK_ALL && i < j->request.piece_count; i++)
        err = j->inputs[i].code ? add_checks(j, i) : NULL;
    kl_request linking = {.path = j->request.path,
                          .pieces = j->objects,
                          .piece_count = j->request.piece_count,
                          .arch = j->request.arch,
                          .lto = j->request.lto,
                          .check = j->request.check,
                          .any_driver = j->request.any_driver};
    kl_strings_add_all(&linking.options, kl_strings_argv(&j->request.options));
    if (j->most_registers)
        kl_strings_addf(&linking.options, "--maxrregcount=%u", j->most_registers);
    if (!err)
        err =
            linking.options.failed ? kl_error_no_memory() : j->step(&linking, j->compiler_ran, out);
    kl_strings_free(&linking.options);
    if (!err && out->code)
        err = kl_check_finish((char *)out->code, out->code_size, j->shared_align);
    return err ? err : complete(j, out);
}

/* Gives arch the suffix of a built piece, since code for sm_90a does not link as sm_90. */
static void suit_target(const kl_piece *piece, char arch[KL_TARGET_SIZE]) {
    kl_binary binary = {0};
    if (!piece->is_source)
        kl_error_free(kl_binary_read(piece->data, piece->size, NULL, &binary));
    const kl_fatbin_entry *image =
        binary.group_count ? kl_binary_choose(&binary, binary.groups, kl_arch_number(arch), 0)
                           : NULL;
    if (image && image->variant && !kl_ends_with(arch, "a"))
        snprintf(arch, KL_TARGET_SIZE, "sm_%u%c", image->sm, image->variant);
    kl_binary_free(&binary);
}

kl_error *kl_link(const kl_request *request, kl_link_step *step, bool *compiler_ran,
                  kl_program *out) {
    if (request->output != KL_OUTPUT_CUBIN)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot make PTX of %s, which needs a device link\n  fix: make a cubin "
                            "or a fatbin",
                            request->path);
    job j = {.request = *request, .step = step, .compiler_ran = compiler_ran};
    kl_piece lone = {request->path, request->source, 0, true, false};
    if (request->source) {
        lone.size = strlen(request->source);
        j.request.pieces = &lone;
        j.request.piece_count = 1;
        j.is_whole = request->check == KL_CHECK_ALL && !request->relocatable;
    }
    size_t count = j.request.piece_count;
    char arch[KL_TARGET_SIZE];
    snprintf(arch, sizeof arch, "%s", request->arch);
    j.request.arch = arch;
    for (size_t i = 0; i < count; i++) {
        j.request.lto |= j.request.pieces[i].needs_lto;
        suit_target(&j.request.pieces[i], arch);
    }
    kl_arena arena = {0};
    j.names = kl_arena_alloc(&arena, count, sizeof *j.names);
    j.units = kl_arena_alloc(&arena, count, sizeof *j.units);
    j.inputs = kl_arena_alloc(&arena, count, sizeof *j.inputs);
    j.objects = kl_arena_alloc(&arena, count, sizeof *j.objects);
    kl_error *err = arena.failed ? kl_error_no_memory() : link_pieces(&j, out);
    for (size_t i = 0; !arena.failed && i < count; i++) {
        kl_strings_free(&j.names[i]);
        kl_program_free(&j.units[i]);
        kl_program_free(&j.inputs[i]);
    }
    kl_arena_free(&arena);
    return err;
}

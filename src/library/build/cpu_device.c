#include "library/build/cpu_device.h"

#include "base/text.h"
#include "library/build/header_tiers.h"
#include "library/build/names.h"
#include "module/module.h"

/* Only one compiler is sure to lay out a lambda's captures alike in both passes. A __managed__
 * variable is the host's, which the module imports. */
static void note_needs(const kl_task *task, kl_request *request) {
    const kl_tokens *t = &task->definitions.tokens;
    for (size_t i = 4; i < t->count; i++) {
        request->imports |= kl_is_cuda_attribute(t, i, " managed ");
        if (t->items[i - 4].is_users && kl_is_cuda_attribute(t, i, " device host ") &&
            kl_tokens_is(t, i - 4, "]") && !kl_tokens_is(t, i - 5, "]"))
            request->cpu_compiler = kl_strings_argv(&task->tools->host);
    }
}

/* The names are instantiated for the device too, for the sake of the kernels that they launch. */
static kl_piece make_piece(kl_task *task, kl_arena *arena) {
    kl_thunk *thunks = kl_arena_alloc(arena, task->names.count, sizeof *thunks);
    size_t count = 0;
    for (size_t i = 0; thunks && i < task->names.count; i++)
        count += kl_thunk_for_name(&task->definitions, task->names.items[i], &thunks[count]);
    kl_buf text = {0};
    kl_buf_printf(&text, "%s\n\n", task->source->text);
    if (count)
        kl_thunks_write(&task->definitions, thunks, count,
                        kl_arena_printf(arena, "%zu", task->number), false, &text);
    size_t size = text.size;
    return (kl_piece){task->source->path, kl_arena_take(arena, kl_buf_take(&text)), size,
                      .is_source = true};
}

kl_error *kl_device_pass_plan(kl_task *tasks, size_t count, kl_device_pass *pass) {
    const kl_recipe *recipe = tasks->tools->recipe;
    kl_piece *pieces = kl_arena_alloc(&pass->arena, count, sizeof *pieces);
    kl_request *request = &pass->request;
    *request = (kl_request){.pieces = pieces,
                            .arch = KL_ARCH_CPU,
                            .include_dirs = recipe->request.include_dirs,
                            .defines = recipe->request.defines,
                            .typed_in = recipe->request.typed_in,
                            .check = recipe->request.check,
                            .imports = recipe->earlier_count != 0,
                            .has_host_pass = true};
    pass->has_tiers = recipe->is_extension;
    kl_strings_add_all(&request->options, kl_strings_argv(&recipe->request.options));
    kl_strings_add_all(&request->options, kl_strings_argv(&recipe->shared_options));
    for (kl_task *task = tasks; pieces && task < tasks + count; task++) {
        if (task->source->language != KL_LANGUAGE_CUDA)
            continue;
        note_needs(task, request);
        request->relocatable |= task->is_relocatable;
        pieces[request->piece_count++] = make_piece(task, &pass->arena);
    }
    if (!pieces || pass->arena.failed || request->options.failed)
        return kl_error_no_memory();
    request->path = request->piece_count == 1 ? pieces->path : recipe->title;
    request->source = request->piece_count == 1 ? pieces->data : NULL;
    return NULL;
}

void kl_device_pass_run(kl_device_pass *pass) {
    pass->error = kl_compile(&pass->request, &pass->program);
    const char *macro = NULL;
    while (pass->has_tiers && kl_error_code(pass->error) == KL_ERROR_COMPILE &&
           (macro = kl_header_tiers_next(macro, kl_error_log(pass->error)))) {
        kl_error_free(pass->error);
        kl_program_free(&pass->program);
        kl_request wider = pass->request;
        wider.defines = (kl_strings){0};
        kl_strings_add_all(&wider.defines, kl_strings_argv(&pass->request.defines));
        kl_strings_add(&wider.defines, macro);
        pass->error =
            wider.defines.failed ? kl_error_no_memory() : kl_compile(&wider, &pass->program);
        kl_strings_free(&wider.defines);
    }
}

/* The device pass names what the device lacks. Only the host pass knows that a name is at fault. */
kl_error *kl_device_pass_choose_error(kl_device_pass *pass, kl_error *hosts) {
    if (!pass->error || kl_error_code(hosts) == KL_ERROR_NOT_FOUND)
        return hosts;
    kl_error_free(hosts);
    kl_error *err = pass->error;
    pass->error = NULL;
    return err;
}

void kl_device_pass_free(kl_device_pass *pass) {
    kl_strings_free(&pass->request.options);
    kl_program_free(&pass->program);
    kl_error_free(pass->error);
    kl_arena_free(&pass->arena);
}

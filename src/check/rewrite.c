#include "check/rewrite.h"

#include "base/text.h"
#include "check/job.h"

enum { CONSTANT_MEMORY = 64 * 1024 };

static void add_checks(kl_check_job *job, kl_ptx_function *function, kl_buf *log) {
    for (kl_ptx_statement **link = &function->first, *s; (s = *link); link = &s->next)
        if (!kl_ptx_find_accesses(function, link))
            kl_texts_warn(job, s, log);
    const kl_check_source *source = job->source;
    const kl_signature *signature = function->is_kernel && source->signature
                                        ? source->signature(source->context, function->name)
                                        : NULL;
    signature = signature && signature->count == function->param_count ? signature : NULL;
    kl_check_words words = {0};
    for (size_t i = 0; signature && i < signature->count && words.count < KL_CHECK_SLOTS; i++)
        if (signature->params[i].is_pointer && function->params[i]->size == 8)
            words.items[words.count++] = (kl_check_word){function->params[i], 0, true};
    kl_bounds_add(job, function, &words);
    if (function->is_kernel)
        kl_texts_describe(job, function, signature, &words);
}

static void write_function(kl_check_job *job, kl_ptx_function *function, kl_buf *out, kl_buf *log) {
    kl_buf_puts(out, function->head);
    if (function->is_private && function->word_count)
        kl_buf_printf(out, ", .param .align 8 .b8 " KL_CHECK_PASSED "[%zu]",
                      sizeof(kl_check_bounds) * function->word_count);
    kl_buf_puts(out, function->tail);
    if (!function->has_body)
        return;
    if (function->is_kernel)
        kl_resources_limit_registers(job, function, out);
    add_checks(job, function, log);
    if (job->source->shared_align && !job->ptx.arena.failed)
        kl_dynamic_shared_align(function, job->source->shared_align);
    if (!job->ptx.arena.failed)
        kl_guards_write(job, function, out);
}

kl_error *kl_check_rewrite(const char *ptx, const kl_check_source *source, kl_buf *out, kl_buf *log,
                           unsigned *most_registers) {
    kl_check_job job = {.source = source};
    kl_buf functions = {0};
    kl_error *err = kl_ptx_parse(ptx, &job.ptx);
    if (!err) {
        /* Constant memory costs a kernel no registers. But the source may have used it up, and
         * sources that are linked must agree. */
        bool has_room = job.ptx.const_size + sizeof(kl_check_table) + 1024 <= CONSTANT_MEMORY;
        job.table_space = has_room && source->is_alone ? "const" : "global";
        kl_resources_plan(&job);
        if (job.most_registers && (!*most_registers || job.most_registers < *most_registers))
            *most_registers = job.most_registers;
        kl_texts_note(&job, NULL); /* support.c knows it as the first */
        for (kl_ptx_function *f = job.ptx.first; f && !job.ptx.arena.failed; f = f->next)
            write_function(&job, f, &functions, log);
        kl_buf_puts(out, job.ptx.heading);
        kl_support_write(&job, out);
        kl_buf_puts(out, kl_buf_text(&functions));
        kl_buf_puts(out, job.ptx.ending);
    }
    if (!err && (job.ptx.arena.failed || functions.failed || out->failed || log->failed))
        err = kl_error_no_memory();
    kl_buf *buffers[] = {&functions, &job.names.bytes, &job.places.bytes,
                         &job.sites, &job.kernels,     &job.kernel_list};
    for (size_t i = 0; i < KL_COUNT(buffers); i++)
        kl_buf_free(buffers[i]);
    kl_ptx_free(&job.ptx);
    return err ? kl_error_wrap(err, "cannot add checks to %s", source->path) : NULL;
}

bool kl_code_is_checked(kl_reader code) {
    return code.size && memmem(code.data, code.size, KL_CHECK_TABLE, strlen(KL_CHECK_TABLE));
}

/* A report's places and names are worded when the code is built, and travel in it. So a report
 * needs neither the source nor a tool, and is the same in a library, a pickle or a program. */
#include "base/file.h"
#include "base/text.h"
#include "check/job.h"
#include "check/report.h"
#include "cxx/declarations.h"
#include "symbol/spelling.h"

/* Returns the offset of a text, and frees the text. */
static size_t add_text(kl_check_job *job, kl_check_texts *texts, kl_buf *text) {
    size_t size = text->size < KL_CHECK_TEXT ? text->size : KL_CHECK_TEXT - 1;
    void **slot = kl_map_slot(&texts->offsets, &job->ptx.arena, kl_buf_text(text), size);
    size_t *offset = slot && *slot ? *slot : kl_arena_alloc(&job->ptx.arena, 1, sizeof *offset);
    if (slot && offset && !*slot) {
        *slot = offset;
        *offset = texts->bytes.size;
        kl_buf_add(&texts->bytes, kl_buf_text(text), size);
        kl_buf_add(&texts->bytes, "\0\0\0", 4 - size % 4);
    }
    job->ptx.arena.failed |= text->failed;
    kl_buf_free(text);
    return offset ? *offset : 0;
}

/* A place, as the user knows it. */
typedef struct line {
    const char *file;
    size_t number;
    const char *text; /* from its start to the end of the file; NULL if that is not to be had */
} line;

static const char *read_file(kl_check_job *job, const char *path) {
    void **slot = kl_map_slot(&job->files, &job->ptx.arena, path, strlen(path));
    if (slot && !*slot) {
        kl_buf bytes = {0}, text = {0};
        kl_error_free(kl_is_file(path) ? kl_file_read(path, &bytes) : NULL);
        kl_text_add_decoded(&text, kl_buf_text(&bytes), bytes.size);
        *slot = kl_arena_strdup(&job->ptx.arena, kl_buf_text(&text));
        kl_buf_free(&bytes);
        kl_buf_free(&text);
    }
    return slot && *slot ? *slot : "";
}

static const char *path_of(const kl_check_job *job, const kl_ptx_place *place) {
    const char *path = kl_map_get(&job->ptx.files, &place->file, sizeof place->file);
    return path ? path : "";
}

/* A compiler puts its folder before a name that is no path. */
static line find_line(kl_check_job *job, const kl_ptx_place *place) {
    const kl_check_source *source = job->source;
    const char *path = path_of(job, place);
    line found = {*kl_path_base(path) == '<' ? kl_path_base(path) : path, place->line, NULL};
    found.text = kl_source_line(source->text, source->path, found.file, found.number);
    if (!found.text)
        found.text = kl_source_line(read_file(job, path), path, path, found.number);
    for (const char *slash = path; !found.text && (slash = strchr(slash, '/'));)
        if ((found.text = kl_source_line(source->text, source->path, ++slash, found.number)))
            found.file = slash;
    return found;
}

static bool is_users(const kl_check_job *job, const kl_ptx_place *place) {
    static const char *const installed[] = {"-packages/",      "/targets/",    "/include/c++/",
                                            "/kernlink/",      "/usr/include", "/cuda/include/",
                                            "/usr/local/cuda", "__nv_"};
    const char *path = path_of(job, place);
    bool is = true;
    for (size_t i = 0; i < KL_COUNT(installed); i++)
        is &= !strstr(path, installed[i]);
    return is || kl_equal(path, job->source->path) || *kl_path_base(path) == '<';
}

/* Returns the innermost place in the user's code, or else the outermost. */
static const kl_ptx_place *choose_place(const kl_check_job *job, const kl_ptx_place *place) {
    while (place && place->caller && (!place->line || !is_users(job, place)))
        place = place->caller;
    return place && place->line ? place : NULL;
}

size_t kl_texts_place(kl_check_job *job, const kl_ptx_place *place) {
    place = choose_place(job, place);
    const size_t key[] = {place ? place->file : 0, place ? place->line : 0};
    void **slot = kl_map_slot(&job->worded, &job->ptx.arena, key, sizeof key);
    size_t *offset = slot && *slot ? *slot : kl_arena_alloc(&job->ptx.arena, 1, sizeof *offset);
    if (slot && offset && !*slot) {
        kl_buf text = {0};
        if (place) {
            line found = find_line(job, place);
            kl_report_add_line(found.file, found.number, found.text, &text);
        }
        *slot = offset;
        *offset = add_text(job, &job->places, &text);
    }
    return offset ? *offset : 0;
}

uint32_t kl_texts_note(kl_check_job *job, const kl_ptx_variable *variable) {
    kl_buf text = {0};
    if (!variable)
        kl_buf_printf(&text, "%cthe block's shared memory", KL_MEMORY_IS_SHARED);
    else if (variable->space == KL_SPACE_LOCAL)
        kl_buf_printf(&text, "%ca local variable", KL_MEMORY_IS_LOCAL);
    else if (variable->space == KL_SPACE_PARAM)
        kl_buf_printf(&text, "%ca struct that is passed by value", KL_MEMORY_IS_LOCAL);
    else if (!variable->size)
        kl_buf_printf(&text, "%cthe dynamic shared memory", KL_MEMORY_IS_DYNAMIC);
    else
        kl_buf_putc(&text,
                    variable->space == KL_SPACE_SHARED ? KL_MEMORY_IS_SHARED : KL_MEMORY_IS_ARRAY);
    if (variable && text.size == 1)
        kl_report_add_variable(kl_symbol_unprefixed(variable->name),
                               variable->space == KL_SPACE_SHARED, &text);
    size_t name = KL_CHECK_FIRST_TEXT + add_text(job, &job->names, &text) / 4;
    return (uint32_t)name << KL_CHECK_NAME_SHIFT;
}

/* PTX has no names of parameters, but it has the line of the kernel's own name. */
static void list_parameter_names(kl_check_job *job, const kl_ptx_function *kernel, const char *name,
                                 kl_strings *out) {
    enum { LONGEST_HEADING = 8192 };
    const char *text = kernel->place ? find_line(job, kernel->place).text : NULL;
    char *heading = text ? kl_strndup(text, strnlen(text, LONGEST_HEADING)) : NULL;
    if (!heading)
        return;
    heading[strcspn(heading, "{")] = '\0';
    const char *stem = name, *end = name + strcspn(name, "<");
    for (const char *c = name; c < end; c++)
        stem = *c == ':' ? c + 1 : stem;
    kl_tokens t = {0};
    kl_tokens_read(heading, strlen(heading), NULL, &t);
    size_t open = 1;
    while (open < t.count &&
           !(t.items[open].token.length == (size_t)(end - stem) &&
             kl_starts_with(t.items[open].token.text,
                            kl_arena_printf(&t.arena, "%.*s", (int)(end - stem), stem))))
        open++;
    while (open < t.count && !kl_tokens_is(&t, open, "("))
        open++;
    if (open < t.count)
        kl_list_parameter_names(&t, open, out);
    if (out->count != kernel->param_count && !strstr(heading, "..."))
        kl_strings_free(out);
    kl_tokens_free(&t);
    kl_free(heading);
}

void kl_texts_describe(kl_check_job *job, const kl_ptx_function *kernel,
                       const kl_signature *signature, const kl_check_words *words) {
    kl_buf text = {0};
    kl_strings names = {0};
    kl_symbol_add_name(&text, kernel->name, NULL);
    list_parameter_names(job, kernel, kl_buf_text(&text), &names);
    if (signature) {
        kl_buf_putc(&text, '(');
        kl_signature_add_text(&text, signature);
        kl_buf_putc(&text, ')');
    }
    kl_buf_printf(&text, "\n%d", job->has_open_stack);
    for (const kl_check_word *word = words->items; word < words->items + words->count; word++) {
        size_t index = word->param->index;
        const kl_param *param = signature ? &signature->params[index] : NULL;
        bool is_whole = word->param->size == 8 &&
                        !(param && param->element == KL_CLASS_RECORD && !param->is_pointer);
        kl_buf_printf(&text, "\n%zu %zu %d %d %zu ", index, word->offset, is_whole,
                      word->is_pointer, param && param->is_pointer ? param->element_size : 0);
        kl_report_add_argument(index + 1, index < names.count ? names.items[index] : "", !is_whole,
                               &text);
    }
    const char *symbol = kl_arena_printf(&job->ptx.arena, KL_CHECK_KERNEL "%s", kernel->name);
    /* The linker merges a template's kernels, and so must it what describes them. */
    kl_buf_puts(&job->kernels, ".weak ");
    kl_support_add_bytes(symbol, &text, &job->kernels);
    kl_buf_printf(&job->kernel_list, "%s, ", symbol);
    job->ptx.arena.failed |= names.failed;
    kl_strings_free(&names);
    kl_buf_free(&text);
}

void kl_texts_warn(kl_check_job *job, const kl_ptx_statement *statement, kl_buf *log) {
    const kl_ptx_place *place = choose_place(job, statement->place);
    line found = place ? find_line(job, place) : (line){.file = job->source->path};
    const char *warning = kl_arena_printf(
        &job->ptx.arena, "%s(%zu): warning: what %s reads or writes is unchecked on a GPU\n",
        found.file, found.number, statement->opcode);
    if (!strstr(kl_buf_text(log), warning))
        kl_text_add_clean(log, warning, strlen(warning));
}

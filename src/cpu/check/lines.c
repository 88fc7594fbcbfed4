#include "cpu/check/lines.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "check/report.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *find_in_module(const kl_cpu_image *image, const char *file, unsigned line) {
    const char *found = NULL;
    for (kl_reader sources = kl_cpu_image_sources(image); !found && kl_reader_left(&sources);) {
        const char *path = kl_read_blob(&sources, NULL);
        found = kl_source_line(kl_read_blob(&sources, NULL), path, file, line);
    }
    return found;
}

/* The table of lines puts the compiler's folder before a name that is no path. */
static const char *find_name(const kl_cpu_image *image, const char *file, unsigned line) {
    for (const char *slash = file; (slash = strchr(slash, '/'));)
        if (find_in_module(image, ++slash, line))
            return slash;
    return *kl_path_base(file) == '<' ? kl_path_base(file) : file;
}

void kl_lines_add_text(const kl_cpu_image *image, const char *file, unsigned line, kl_buf *out) {
    const char *found = find_in_module(image, file, line);
    kl_buf bytes = {0}, text = {0};
    if (!found) {
        kl_error_free(kl_file_read(file, &bytes));
        kl_text_add_decoded(&text, kl_buf_text(&bytes), bytes.size);
        found = kl_source_line(kl_buf_text(&text), file, file, line);
    }
    if (found)
        kl_report_add_quote(found, out);
    kl_buf_free(&bytes);
    kl_buf_free(&text);
}

static kl_error *run_addr2line(const kl_cpu_image *image, kl_calls calls, kl_process_result *out) {
    char *dir = NULL;
    kl_error *err = kl_dir_make_temporary(&dir);
    kl_strings command = {0};
    kl_strings_split(&command, "addr2line --inlines --exe", ' ');
    kl_strings_addf(&command, "%s/module", err ? "" : dir);
    for (size_t i = 0; i < KL_CALLS_DEPTH && calls.offsets[i]; i++)
        kl_strings_addf(&command, "%#" PRIx64, calls.offsets[i] - 1);
    if (!err)
        err = command.failed
                  ? kl_error_no_memory()
                  : kl_file_write(command.items[3], image->elf.file.data, image->elf.file.size);
    if (!err)
        err = kl_process_run(kl_strings_argv(&command), NULL, out);
    kl_strings_free(&command);
    kl_dir_remove(dir);
    kl_free(dir);
    return err;
}

/* Each line of the listing is  file:line  or  file:line (discriminator 2). */
void kl_lines_add_calls(const kl_cpu_image *image, kl_calls calls, kl_buf *out) {
    kl_process_result result = {0};
    kl_error_free(run_addr2line(image, calls, &result));
    kl_strings places = {0};
    kl_strings_split(&places, kl_buf_text(&result.out), '\n');
    for (size_t i = 0; i < places.count; i++) {
        char *file = places.items[i], *colon = strrchr(file, ':');
        unsigned line = colon ? (unsigned)strtoul(colon + 1, NULL, 10) : 0;
        if (!line || kl_starts_with(file, KL_CPU_OWN_FOLDER) || strstr(file, "/include/c++/"))
            continue;
        *colon = '\0';
        const char *name = find_name(image, file, line);
        kl_report_add_line(name, line, NULL, out);
        kl_lines_add_text(image, name, line, out);
        break;
    }
    kl_strings_free(&places);
    kl_process_result_free(&result);
}

/* From a place in a module's code to the line of the user's source. */
#ifndef KL_CPU_CHECK_LINES_H
#define KL_CPU_CHECK_LINES_H

#include "cpu/host/image.h"

enum { KL_CALLS_DEPTH = 6 };

/* Return addresses, from the innermost on, as offsets into the module. The unused ones are 0. */
typedef struct kl_calls {
    uint64_t offsets[KL_CALLS_DEPTH];
} kl_calls;

/* Appends " at file:line" and that line's text, for the innermost call in the user's code. It
 * starts addr2line, and appends nothing if that is missing or cannot tell. */
void kl_lines_add_calls(const kl_cpu_image *image, kl_calls calls, kl_buf *out);

/* Appends a newline and the indented text of a line, if the module or the file has it. */
void kl_lines_add_text(const kl_cpu_image *image, const char *file, unsigned line, kl_buf *out);

#endif

/* The frames and exceptions in a text, as Python, IPython, pytest and faulthandler print them. */
#ifndef KL_DOCTOR_TRACEBACK_H
#define KL_DOCTOR_TRACEBACK_H

#include "base/buf.h"

/* Of chained exceptions, the one most likely to be the cause comes first in both lists. */
typedef struct kl_traceback {
    kl_strings errors;  /* each from its type to the end of its message */
    kl_strings frames;  /* the paths of source files, innermost first */
    kl_strings modules; /* the paths of those that were running a module's top level */
    size_t first_line;  /* where it starts, or 0 */
    bool is_present;    /* the text has a traceback or an exception, or a piece of one */
} kl_traceback;

void kl_traceback_read(const kl_strings *lines, kl_traceback *out);
void kl_traceback_free(kl_traceback *traceback);

#endif

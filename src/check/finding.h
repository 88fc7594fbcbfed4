/* What the host knows of a checked kernel, and the report that it makes of a record. */
#ifndef KL_CHECK_FINDING_H
#define KL_CHECK_FINDING_H

#include "base/error.h"
#include "check/table.h"

/* The fields of a line of KL_CHECK_KERNEL. */
typedef struct kl_checked_word {
    size_t param, offset;
    bool is_whole; /* it is the parameter itself, and no part of a struct */
    bool is_pointer;
    size_t element_size;
    const char *name;
} kl_checked_word;

typedef struct kl_checked_kernel {
    const struct kl_checked_kernel *next;
    const char *text; /* that it was read from */
    const char *title;
    bool has_open_stack;
    size_t word_count;
    kl_checked_word words[];
} kl_checked_kernel;

/* Reads the text of a KL_CHECK_KERNEL variable. A graph may name the kernel long after its code is
 * closed, so the result lasts as long as the process, and equal texts share one. Returns NULL
 * without memory. */
const kl_checked_kernel *kl_checked_kernel_read(const char *text);

/* Returns the word whose bounds a complete record has, or NULL. */
const kl_checked_word *kl_check_record_word(const kl_check_record *record);
/* Makes the error for it. word is that one, or one that says more. */
KL_MAKES_ERROR kl_error *kl_check_record_explain(const kl_check_record *record,
                                                 const kl_checked_word *word);

#endif

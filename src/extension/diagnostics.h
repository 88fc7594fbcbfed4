/* Reads the errors in a log of gcc, clang, nvcc or a linker, in the C locale:
 *
 *     FILE:LINE:COLUMN: error: MESSAGE        gcc and clang, with or without the column
 *     FILE(LINE): error: MESSAGE              nvcc
 *
 * "fatal" or "catastrophic" may come before "error", and a number after it. Warnings and notes have
 * the same form, and a note follows what it is about. */
#ifndef KL_EXTENSION_DIAGNOSTICS_H
#define KL_EXTENSION_DIAGNOSTICS_H

#include "base/alloc.h"

/* A part of the log. */
typedef struct kl_excerpt {
    const char *text;
    int length;
} kl_excerpt;

typedef enum kl_diagnostic_kind {
    KL_DIAGNOSTIC_NOTE,
    KL_DIAGNOSTIC_WARNING,
    KL_DIAGNOSTIC_ERROR,     /* of none of the kinds below */
    KL_DIAGNOSTIC_LACKED,    /* it says "kernlink lacks NAME" */
    KL_DIAGNOSTIC_HEADER,    /* the header of this name is missing */
    KL_DIAGNOSTIC_UNKNOWN,   /* the name is not declared, or not in the scope */
    KL_DIAGNOSTIC_UNDEFINED, /* the linker lacks the name, which is in the scope */
} kl_diagnostic_kind;

typedef struct kl_diagnostic {
    kl_diagnostic_kind kind;
    kl_excerpt file, message;
    unsigned long line;     /* 0 if it has none */
    kl_excerpt scope, name; /* a scope has no template arguments, and may be empty */
} kl_diagnostic;

/* Reads the next diagnostic, and steps to the line after it. Returns false at the end. */
bool kl_diagnostic_next(const char **log, kl_diagnostic *out);

/* Returns where the words are in the excerpt, or NULL. */
const char *kl_excerpt_find(kl_excerpt excerpt, const char *words);

#endif

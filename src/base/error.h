/* Making errors. None of these returns NULL: without memory they return the no-memory error. */
#ifndef KL_BASE_ERROR_H
#define KL_BASE_ERROR_H

#include "base/buf.h"
#include "kernlink.h"

#define KL_MAKES_ERROR __attribute__((returns_nonnull, warn_unused_result, cold))

/* The cause of an error, for a caller that acts on it. Callers never match messages. */
typedef enum kl_reason {
    KL_REASON_NONE,
    KL_REASON_INTERRUPTED, /* Ctrl-C stopped the work */
    KL_REASON_AMBIGUOUS,   /* a name means several things */
    KL_REASON_UNDEFINED,   /* no source defines anything of that name, so no compiler was asked */
    /* These say why a kernel failed. */
    KL_REASON_BAD_ADDRESS, /* it used memory that is not there, or not its own */
    KL_REASON_MISALIGNED,  /* it used an address that is not a multiple of the value's size */
    KL_REASON_ASSERTION,   /* an assert failed */
    KL_REASON_TRAP,        /* it had any other fault */
    /* The rest say why a compile for a GPU failed. compile/compile.c acts on them. */
    KL_REASON_SOURCE,            /* the source seems to have a mistake */
    KL_REASON_BAD_NAME,          /* a name expression does not compile */
    KL_REASON_NEEDS_NVCC,        /* NVRTC lacks host code, a header or an option */
    KL_REASON_NEEDS_LINK,        /* the source needs a device link */
    KL_REASON_UNRESOLVED,        /* the link lacks a symbol */
    KL_REASON_MANGLING,          /* the link lacks a symbol that NVRTC may spell otherwise */
    KL_REASON_DEFINED_TWICE,     /* two linked files define one symbol */
    KL_REASON_DECLARED_TWO_WAYS, /* linked files disagree on a symbol's type or size */
    KL_REASON_UNKNOWN_ARCH,      /* this nvcc does not know the architecture */
    KL_REASON_HOST_COMPILER,     /* this nvcc cannot use the host compiler */
    KL_REASON_TOOL_FAILED,       /* this installation is incomplete, or refuses its input */
    KL_REASON_NONE_SUITS,        /* no installation of the tool can serve the request */
    KL_REASON_NO_NVCC,           /* no nvcc is installed */
} kl_reason;

extern kl_error kl_no_memory;

KL_MAKES_ERROR static inline kl_error *kl_error_no_memory(void) {
    return &kl_no_memory;
}

/* Returns err, or the no-memory error if kl_alloc_failures() is no longer `failures`. */
static inline kl_error *kl_error_if_alloc_failed(kl_error *err, size_t failures) {
    if (kl_alloc_failures() == failures || kl_error_code(err) == KL_ERROR_NO_MEMORY)
        return err;
    kl_error_free(err);
    return kl_error_no_memory();
}

KL_MAKES_ERROR kl_error *kl_error_new(kl_error_kind code, const char *format, ...) KL_PRINTF(2, 3);
/* Makes an error of the text in a buffer, and frees the buffer. */
KL_MAKES_ERROR kl_error *kl_error_from_buf(kl_error_kind code, kl_buf *message);
/* Makes "<formatted>: <what number means>". ENOENT gives KL_ERROR_NOT_FOUND. */
KL_MAKES_ERROR kl_error *kl_error_from_errno(int number, const char *format, ...) KL_PRINTF(2, 3);
/* Sets the reason of an error, and returns that error. */
KL_MAKES_ERROR kl_error *kl_error_because(kl_reason reason, kl_error *error);
/* Returns the reason of an error, or KL_REASON_NONE for NULL. */
kl_reason kl_error_reason(const kl_error *error);
/* Puts "<formatted>: " before the message. Takes over error, and keeps its code, reason and log. */
KL_MAKES_ERROR kl_error *kl_error_wrap(kl_error *error, const char *format, ...) KL_PRINTF(2, 3);
/* Puts "<formatted>" after the message. Takes over error, and keeps its code, reason and log. */
KL_MAKES_ERROR kl_error *kl_error_append(kl_error *error, const char *format, ...) KL_PRINTF(2, 3);
/* Makes a KL_ERROR_COMPILE that keeps log, and shows it below the formatted line. */
KL_MAKES_ERROR kl_error *kl_error_compile(const char *log, const char *format, ...) KL_PRINTF(2, 3);

/* Copies size-tagged options (NULL for defaults) into the library's own struct, zeroing the rest.
 * Refuses fields that this version does not know. type names the struct in the error. */
kl_error *kl_opts_copy(const void *opts, const char *type, size_t size, void *out);
/* Gives the caller as much of a size-tagged result as its own struct has room for. */
kl_error *kl_result_copy(const void *result, const char *type, void *out);

#endif

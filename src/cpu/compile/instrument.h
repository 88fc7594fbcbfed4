/* Adds calls of kl_hooks.h to the text that Clang makes. */
#ifndef KL_CPU_COMPILE_INSTRUMENT_H
#define KL_CPU_COMPILE_INSTRUMENT_H

#include "base/buf.h"

typedef enum kl_hooks {
    /* These three are for code that is not optimised yet, and so has the source's own accesses. */
    KL_HOOKS_VOLATILE, /* only lets other threads run before a volatile access */
    /* Does that, and guards the variables whose overruns the optimiser would remove. */
    KL_HOOKS_VARIABLES,
    KL_HOOKS_CHECK, /* does the first, and tells the device of every access */
    /* Keeps accesses in bounds. It is for optimised code, in which they are fewer. */
    KL_HOOKS_GUARD,
} kl_hooks;

/* Appends the text with the calls. Only functions that have debug information get checks. */
void kl_instrument_ir(const char *ir, kl_hooks hooks, kl_buf *out);

#endif

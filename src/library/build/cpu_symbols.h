/* Ties the two passes of a build for the cpu device together: each stub in the host's objects to
 * its kernel in the module, and each variable to the host's copy. */
#ifndef KL_LIBRARY_BUILD_CPU_SYMBOLS_H
#define KL_LIBRARY_BUILD_CPU_SYMBOLS_H

#include "library/build/recipe.h"

/* Set the first two fields, and zero the rest. */
typedef struct kl_cpu_symbols {
    const kl_program *module; /* it has no code if there is no CUDA source */
    bool is_program;
    kl_arena arena;
    struct kl_host_symbol *items;
    size_t count, alias_count;
} kl_cpu_symbols;

/* Lists the stubs and variables of a CUDA source's object, and gives the private ones names by
 * which the table can refer to them. Call it for each source in order, is_linked or not. */
kl_error *kl_cpu_symbols_read(kl_cpu_symbols *symbols, kl_buf *object, bool is_linked);

/* Appends the kernels' lines for the library's table, and the C source of a kl_device_code named
 * KL_DEVICE_CODE_SYMBOL. That source includes the module's code from module_path. */
kl_error *kl_cpu_symbols_write(kl_cpu_symbols *symbols, const kl_recipe *recipe,
                               const char *module_path, kl_buf *lines, kl_buf *source);
void kl_cpu_symbols_free(kl_cpu_symbols *symbols);

#endif

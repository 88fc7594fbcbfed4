/* What is in one piece of device code: a cubin, which is an ELF file for one GPU architecture, or
 * PTX, which is text that the driver compiles. */
#ifndef KL_IMAGE_CODE_H
#define KL_IMAGE_CODE_H

#include "base/error.h"
#include "base/reader.h"
#include "image/elf.h"

typedef struct kl_code_kernel {
    const char *symbol;
    size_t *param_sizes;
    size_t param_count;
    kl_reader body; /* its instructions */
    bool is_local;  /* static, or in an anonymous namespace */
    /* Only a cubin has these. */
    unsigned registers;
    size_t shared;
} kl_code_kernel;

typedef struct kl_code_variable {
    const char *symbol;
    size_t size;
} kl_code_variable;

typedef struct kl_code {
    bool is_ptx;
    unsigned sm;           /* 90 for sm_90 */
    char variant;          /* 'a' for sm_90a, 'f' for sm_100f, else 0 */
    unsigned major, minor; /* the version of the PTX, or of the cubin's ABI */
    bool needs_link;       /* it is relocatable, or uses what another file defines */
    bool has_more; /* data or functions, on which a kernel may depend besides its own body */
    size_t size;   /* without what follows it, such as padding */
    kl_code_kernel *kernels;
    size_t kernel_count;
    kl_code_variable *variables; /* without the compiler's own, such as string literals */
    size_t variable_count;
} kl_code;

/* The type of the section in which code for sm_100 and later repeats its symbols. */
enum { KL_CUBIN_SECOND_SYMBOLS = 0x70000085 };

/* Whether data starts as each does. */
bool kl_is_cubin(const void *data, size_t size);
bool kl_is_ptx(const void *data, size_t size);

/* These refuse code that is truncated or whose structure is broken, since the driver trusts what it
 * is given. The lists live in arena, and may point into data. */
kl_error *kl_cubin_read(kl_arena *arena, const void *data, size_t size, kl_code *out);
kl_error *kl_ptx_read(kl_arena *arena, const void *data, size_t size, kl_code *out);
/* Appends the bytes of a section that PTX spells out, with 0 for each address. */
void kl_ptx_add_section(kl_buf *out, kl_reader ptx, const char *name);
/* Lists the symbols that a cubin's kernels and variables lead to, through its relocations. */
void kl_cubin_list_reached(const void *data, size_t size, kl_strings *out);
/* Appends a line for each function that code with no link calls through pointers, in their order.
 */
void kl_cubin_add_function_table(const kl_elf *elf, kl_buf *out);

static inline kl_error *kl_code_read(kl_arena *arena, const void *data, size_t size, kl_code *out) {
    return (kl_is_ptx(data, size) ? kl_ptx_read : kl_cubin_read)(arena, data, size, out);
}

/* Whether the compiler, and not the source, defined the variable. */
bool kl_is_compilers_variable(const char *symbol);

#endif

/* What a library says about itself. docs/libraries.md has the format. */
#ifndef KL_LIBRARY_BUILD_TABLE_H
#define KL_LIBRARY_BUILD_TABLE_H

#include "compile/compile.h"
#include "cpu/include/device_code_abi.h"
#include "image/elf.h"
#include "library/build/runtime/launches.h"
#include "symbol/signature.h"

#define KL_TABLE_SECTION ".kernlink.table"
#define KL_TABLE_SYMBOL "__kl_table"
#define KL_TABLE_STATE "state"
#define KL_TABLE_RESIDENT "resident"
#define KL_TABLE_DEVICE_STATIC "local_static"
#define KL_EXPORTS_SYMBOL "kernlink_exports"
#define KL_DEVICE_CODE_SYMBOL "__kl_device_code"

/* The versions of the table and of kl_exports that are written. Every earlier one must still open.
 */
enum { KL_TABLE_FOR_GPU = 2, KL_TABLE_FOR_CPU = 3 };

typedef struct kl_table_entry {
    const char *id;     /* the same in a later build with more names */
    const char *symbol; /* of the function, or of the kernel's stub on the host */
    const char *asked;  /* the name by which it was instantiated, or "" */
    bool is_kernel;
    kl_param result;
    kl_signature signature;
} kl_table_entry;

/* Functions that have no entry of their own. */
typedef enum kl_table_names {
    KL_TEMPLATES,
    KL_LATER_FUNCTIONS,  /* static, inline or members */
    KL_DEVICE_FUNCTIONS, /* nvcc exports a stand-in for each, which ends the process */
    KL_NAME_LISTS
} kl_table_names;

/* Its strings live in an arena. Starts zeroed. */
typedef struct kl_table {
    kl_table_entry *entries;
    size_t entry_count;
    kl_kernel_info *cpu_kernels; /* all that its code for the cpu device has, by their stubs */
    size_t cpu_kernel_count;
    size_t format;
    bool has_state;   /* variables or initialisers, so two loads of it can differ */
    bool is_resident; /* it may hand its addresses to something that outlives a call */
    kl_strings names[KL_NAME_LISTS]; /* such as "ns::run" */
} kl_table;

typedef void kl_thunk_function(void (*function)(void), void **args, void *result);
typedef void kl_exception_reporter(void *context, const char *mangled_type, const char *what);

typedef struct kl_export {
    kl_thunk_function *thunk;
    void (*function)(void);
} kl_export;

/* The layout of the variable that KL_EXPORTS_SYMBOL names. */
typedef struct kl_exports {
    void (*guard)(kl_thunk_function *thunk, void (*function)(void), void **args, void *result,
                  kl_exception_reporter *report, void *context);
    union {
        int (*function_of_stub)(void **function, void (*stub)(void)); /* CUDA's, or NULL */
        kl_device_code *device_code; /* in a library for the cpu device */
    };
    kl_launches *launches;      /* NULL if it has no kernels. Format 1 lacks this field. */
    const kl_export *entries[]; /* in the table's order */
} kl_exports;

/* These append the lines of an entry, of a kernel for the cpu device, and of a name alone. */
void kl_table_add_entry(kl_buf *out, const kl_table_entry *entry);
void kl_table_add_cpu_kernel(kl_buf *out, const kl_kernel_info *kernel);
void kl_table_add_name(kl_buf *out, kl_table_names list, const char *name);

/* Appends the C source of the section and of the exports, for the lines of all the sources.
 * kept, unless it is NULL, is a symbol that the linker must not drop. */
kl_error *kl_table_write_source(const char *lines, int format, bool has_kernels, const char *kept,
                                kl_buf *out);
/* Appends text as a C string. */
void kl_add_c_string(kl_buf *out, const char *text);

/* *has_table is false for a library that kernlink did not build. Free *out whatever the outcome. */
kl_error *kl_table_read(kl_arena *arena, const kl_elf *elf, bool *has_table, kl_table *out);
void kl_table_free(kl_table *table);

#endif

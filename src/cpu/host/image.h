/* Reads the file of a cpu module: a shared object that keeps its full symbol table. The host back
 * end lists the kernels with it, and the device finds them with it.
 *
 * After the object come the path and the text of each source, as blobs, and then their offset. */
#ifndef KL_CPU_HOST_IMAGE_H
#define KL_CPU_HOST_IMAGE_H

#include "cpu/include/cpu_abi.h"
#include "image/elf.h"

/* Its table of lines has this name for the folder of the runtime's headers. */
#define KL_CPU_OWN_FOLDER "/<kernlink>"

typedef struct kl_cpu_symbol {
    const char *name;
    uint64_t address, size; /* the address counts from where the module is loaded */
    unsigned type;          /* STT_FUNC, STT_OBJECT or STT_TLS */
    size_t section, index;  /* the index is in the file's symbol table */
    bool is_runtimes;       /* by kl_cpu_name_is_runtimes */
    /* Only a kernel has the fields below. */
    uint64_t descriptor; /* the address of its kl_cpu_kernel; 0 for any other symbol */
    uint64_t static_shared;
} kl_cpu_symbol;

typedef struct kl_cpu_image {
    kl_elf elf;
    kl_cpu_symbol *symbols; /* sorted by name, and then by address */
    size_t count;
    uint64_t memory_size, tls_size;
    uint64_t filled_size; /* the memory after that starts as zeros */
    bool has_imports;     /* some of its variables lie in other modules */
} kl_cpu_image;

/* Borrows code. Close *out whatever the outcome. */
kl_error *kl_cpu_image_open(const void *code, size_t size, kl_cpu_image *out);
void kl_cpu_image_close(kl_cpu_image *image);

/* Returns whether the symbol is a variable of the user's, and not the runtime's or the
 * compiler's. */
bool kl_cpu_symbol_is_variable(const kl_cpu_symbol *symbol);

/* Returns whether a variable of this name belongs to the runtime or the compiler. */
bool kl_cpu_name_is_runtimes(const char *name);
/* Returns the blobs that follow the object. */
kl_reader kl_cpu_image_sources(const kl_cpu_image *image);

/* The lookup functions below return NULL if there is no such symbol. */
kl_cpu_symbol *kl_cpu_image_find(const kl_cpu_image *image, const char *name);
/* occurrence chooses among static symbols of one name, in the order of their sources. */
kl_cpu_symbol *kl_cpu_image_find_nth(const kl_cpu_image *image, const char *name,
                                     size_t occurrence);
/* Returns the symbol that the pointer stored at address points into. */
const kl_cpu_symbol *kl_cpu_image_follow(const kl_cpu_image *image, uint64_t address);

/* A kernel in a loaded module. */
typedef struct kl_cpu_entry {
    void (*function)(void);
    const kl_cpu_kernel *descriptor;
    void *library; /* from dlopen */
    uintptr_t base;
    const kl_cpu_image *image;
} kl_cpu_entry;

#endif

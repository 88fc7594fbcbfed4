/* What the files behind kl_check_rewrite share. */
#ifndef KL_CHECK_JOB_H
#define KL_CHECK_JOB_H

#include "check/access.h"
#include "check/rewrite.h"

/* The functions of support.c, and the variables that they use. */
#define KL_CHECK_FIND KL_CHECK_PREFIX "find"
#define KL_CHECK_JUDGE KL_CHECK_PREFIX "judge"
#define KL_CHECK_TEXTS KL_CHECK_PREFIX "texts"
#define KL_CHECK_PLACES KL_CHECK_PREFIX "places"
#define KL_CHECK_SITES KL_CHECK_PREFIX "sites"
#define KL_CHECK_KERNELS KL_CHECK_PREFIX "kernels"
/* The last parameter of a private function: the bounds of each word of the others. */
#define KL_CHECK_PASSED KL_CHECK_PREFIX "passed"

/* A site's flags. The second is for a word that need only overlap its array, as when an atomic
 * update of a byte takes the word around it. */
enum { KL_SITE_IS_LAST = 1, KL_SITE_ENCLOSES = 2 };

/* An access, as KL_CHECK_JUDGE reads it. Those that share a test follow each other. */
typedef struct kl_check_site {
    int32_t offset;
    uint16_t size;
    uint8_t bit; /* that stands for it in the result */
    uint8_t flags;
    kl_check_manner manner;
    uint32_t place;
} kl_check_site;

/* Texts that each end with a NUL, and start at a multiple of 4. */
typedef struct kl_check_texts {
    kl_buf bytes;
    kl_map offsets;
} kl_check_texts;

typedef struct kl_check_job {
    kl_ptx ptx;
    const kl_check_source *source;
    const char *table_space; /* "const" or "global" */
    kl_check_texts names, places;
    kl_map files;   /* by path, its text */
    kl_map worded;  /* by file and line, the offset of its place's text */
    kl_buf kernels; /* the variable that describes each */
    kl_buf kernel_list, sites;
    size_t label_count;
    unsigned most_registers; /* of a function that any code may call; 0 if there is none */
    bool has_open_stack;     /* recursion or indirect calls hide its depth from the assembler */
} kl_check_job;

/* A word of a kernel's parameters whose bounds the table has. */
typedef struct kl_check_word {
    const kl_ptx_variable *param;
    size_t offset;
    bool is_pointer; /* for certain */
} kl_check_word;

typedef struct kl_check_words {
    kl_check_word items[KL_CHECK_SLOTS];
    size_t count;
} kl_check_words;

/* bounds.c. Gives each access its bounds. *words starts with a kernel's pointer parameters. */
void kl_bounds_add(kl_check_job *shared, kl_ptx_function *function, kl_check_words *words);

/* dynamic_shared.c. Rounds up each address of dynamic shared memory that a function takes. */
void kl_dynamic_shared_align(kl_ptx_function *function, size_t align);

/* guards.c. Appends a function's statements, with their tests. */
void kl_guards_write(kl_check_job *shared, kl_ptx_function *function, kl_buf *out);

/* resources.c. The first sets the job's most_registers and has_open_stack. The second appends a
 * directive to a kernel's heading. */
void kl_resources_plan(kl_check_job *job);
void kl_resources_limit_registers(const kl_check_job *job, const kl_ptx_function *kernel,
                                  kl_buf *out);

/* support.c. Appends the table, the texts and the functions, which come before all else. */
void kl_support_write(const kl_check_job *job, kl_buf *out);
/* Appends a variable that holds these bytes. */
void kl_support_add_bytes(const char *name, const kl_buf *bytes, kl_buf *out);
/* Returns the size of a block's whole shared memory, less %total_smem_size. */
unsigned kl_support_reserved_shared(const kl_check_job *job);

/* texts.c */

/* Returns the offset of the text that says where a statement is. place may be NULL. */
size_t kl_texts_place(kl_check_job *job, const kl_ptx_place *place);
/* Returns the note for the bounds of a variable. NULL stands for all of a block's shared memory. */
uint32_t kl_texts_note(kl_check_job *job, const kl_ptx_variable *variable);
/* Adds the variable that tells the host about a kernel. signature may be NULL. */
void kl_texts_describe(kl_check_job *job, const kl_ptx_function *kernel,
                       const kl_signature *signature, const kl_check_words *words);
/* Appends the warning that a statement is not checked, unless the log has it. */
void kl_texts_warn(kl_check_job *job, const kl_ptx_statement *statement, kl_buf *log);

#endif

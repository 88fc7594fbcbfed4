/* Compiles one source, with its thunks if it is a library's. Any thread may call these. */
#ifndef KL_LIBRARY_BUILD_SOURCE_H
#define KL_LIBRARY_BUILD_SOURCE_H

#include "cxx/definitions.h"
#include "library/build/tools.h"

typedef struct kl_task {
    const kl_tools *tools;
    const kl_source_file *source;
    size_t number;                      /* among the build's tasks */
    bool is_bare;                       /* it gets no thunks, and none of the user's options */
    struct kl_device_pass *device_pass; /* if this is set, the task only runs that */
    bool is_relocatable;
    bool is_addition; /* only its names get thunks, and it can use a loaded library's variables */
    bool wants_live_text; /* the program's code is then that text, and nothing is compiled */
    kl_strings names;     /* to instantiate */

    /* From kl_task_read. */
    kl_buf preprocessed;
    kl_definitions definitions;

    /* From kl_task_compile. The objects and the lines point into the program's code. */
    kl_program program;
    kl_reader objects[2]; /* the second, of a C file's thunks, may be empty */
    const char *lines;    /* for the table */
} kl_task;

/* Preprocesses the source, and lists its definitions. */
kl_error *kl_task_read(kl_task *task);
/* Compiles, or reads the cache. A name that the compiler rejects gives KL_ERROR_NOT_FOUND. */
kl_error *kl_task_compile(kl_task *task);
/* Frees what kl_task_read and kl_task_compile made. */
void kl_task_clear(kl_task *task);

#endif

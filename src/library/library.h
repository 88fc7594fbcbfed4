/* Inside a library.
 *
 * A library is one or more shared objects (kl_dso): its first build, and an addition for each name
 * that was compiled later. An addition uses the functions and variables of those before it. Each is
 * loaded when something first needs it. */
#ifndef KL_LIBRARY_LIBRARY_H
#define KL_LIBRARY_LIBRARY_H

#include "argument/fields.h"
#include "base/file.h"
#include "library/build/build.h"
#include "library/build/table.h"
#include "module/module.h"

typedef struct kl_dso {
    kl_code_owner code_owner; /* first, so that one pointer is both */
    const char *path;         /* for messages, and for $ORIGIN */
    kl_built built;
    kl_mapping mapping; /* holds the bytes of a file that kernlink did not build */
    kl_elf elf;
    bool is_from_file, has_table;
    kl_table table;
    kl_arena arena;
    struct library_kernel *cpu_kernels; /* one for each of the table's, once it has a module */

    /* Only an addition has these. */
    struct kl_dso *earlier;
    size_t number;            /* from 1 */
    kl_code_unit *unit;       /* its device code in the library's module, or NULL */
    bool imports_variables;   /* it shares device variables, so it runs on one GPU alone */
    _Atomic(kl_device *) gpu; /* that GPU, once the runtime has its code */

    pthread_mutex_t lock; /* for loading */
    _Atomic(void *) handle;
    atomic_bool is_ready;          /* kl_dso_prepare has succeeded */
    atomic_bool is_used_by_module; /* a module uses its device code */
    /* These are set before the handle. */
    uintptr_t base;
    bool is_shared; /* other library objects may have the same load */
    const kl_exports *exports;
    const kl_export *const *entries;
    kl_launches *launches; /* or NULL */

    struct kl_dso *next; /* in the list that owns it */
} kl_dso;

/* Where a function's thunk is. */
typedef struct kl_binding {
    kl_dso *dso;
    size_t index;
    void (*address)(void); /* NULL for the entry's own function */
} kl_binding;

struct kl_host_function {
    kl_library *library;
    const char *name, *symbol, *title;
    const kl_table_entry *entry; /* NULL if the user gave its types */
    kl_host_function *original;  /* itself, or an earlier one for the same code */
    kl_signature signature;
    kl_param result;
    kl_slot *slots, result_slot;
    size_t stream_index; /* of the first cudaStream_t, or the count */
    bool ends_in_stream;
    bool may_store_address;   /* it may write an address through an argument */
    const kl_param *unusable; /* a parameter or result that cannot be passed, or NULL */
    _Atomic(const kl_binding *) binding;
    kl_candidate candidate;

    /* A flat variant has a packing, and calls `whole`. */
    const kl_packing *packing;
    kl_host_function *whole;
    bool takes_trees; /* one of its slots does, and it is no flat variant */
    kl_packings packings;
};

static inline kl_callee kl_host_function_callee(const kl_host_function *function) {
    return (kl_callee){function->title, &function->signature, function->slots, true};
}

struct kl_library {
    const char *path;
    bool is_cpu;
    bool is_lent_to;               /* its kernels are held to the bounds of a call's arrays */
    kl_recipe *recipe;             /* NULL unless it was built in this process */
    atomic_bool has_given_address; /* a call may have passed out an address in the library */

    pthread_mutex_t lock; /* guards the fields below */
    kl_arena arena;
    kl_dso *dso;                  /* the library itself */
    kl_dso *latest;               /* the last addition, or the library itself */
    kl_dso *dsos;                 /* all that have been built, with those that hold only a thunk */
    kl_host_function **functions; /* kernels' entries have one too, which cannot be called */
    size_t function_count;
    kl_module *module;  /* NULL until a kernel is asked for */
    bool has_live_text; /* the module has the live text of the CUDA sources */
    kl_buf contested;   /* from kl_names_list_contested; empty until it is needed */
    const char *log;
    bool compiler_ran;
};

/* dso.c. The first three need the library's lock, or a library that is still opening. The library
 * owns *out until it closes, even after a failure, since a module may still point into it. */

/* Takes over built, and leaves it empty. */
kl_error *kl_dso_of_build(kl_library *library, kl_built *built, const char *path, kl_dso **out);
kl_error *kl_dso_build(kl_library *library, const kl_recipe *recipe, const char *path,
                       kl_dso **out);
kl_error *kl_dso_of_file(kl_library *library, const char *path, kl_dso **out);
bool kl_dso_has_device_code(const kl_dso *dso);
kl_error *kl_dso_open_module(kl_dso *dso, kl_module **out);
/* Fails if a header has changed since the build, so that a library never mixes versions. */
kl_error *kl_dso_check_headers(const kl_dso *dso);
/* Frees the whole list that starts here. Accepts NULL. */
void kl_dso_free(kl_dso *dso);

/* load.c */
KL_RARE kl_error *kl_dso_load(kl_dso *dso);
/* Loads a shared object and all that it uses, on the current GPU too. Needs the library's lock. */
kl_error *kl_dso_prepare(kl_library *library, kl_dso *dso);
/* Unloads a shared object and those before it, unless something may still reach one. */
void kl_dso_unload_all(kl_dso *latest, bool has_given_address);

/* launches.c */
/* Connects the launch functions of a new load to kernlink. */
void kl_dso_watch_launches(kl_dso *dso);
/* Refuses an addition that may launch kernels where the library cannot intercept them. */
kl_error *kl_dso_check_launches(const kl_dso *dso);
/* Gives a loaded addition's runtime the cubin that uses the library's variables on that GPU. */
kl_error *kl_dso_bind(kl_dso *dso, kl_device *device, const kl_buf *cubin);
/* Loads an addition's device code on its GPU, tied to the library's variables there. */
kl_error *kl_dso_share_variables(kl_module *module, kl_dso *dso);
/* Makes the code note its failed launches for kernlink, and ask it for the arrays of a call. */
void kl_launches_connect(kl_launches *launches);
/* Makes this thread note its failed launches in record, and returns the previous record. */
kl_failed_launch *kl_launches_record_in(kl_failed_launch *record);
KL_MAKES_ERROR kl_error *kl_launches_take_failure(kl_failed_launch *failed, bool is_this_threads,
                                                  const char *function);

/* cpu.c */
static inline bool kl_dso_is_for_cpu(const kl_dso *dso) {
    return dso->table.format == KL_TABLE_FOR_CPU;
}
kl_error *kl_dso_open_cpu_module(kl_dso *dso, kl_module **out);
/* Gives the runtime of a newly loaded library its host, or else an addition's device code. */
void kl_dso_connect_cpu_code(const kl_dso *dso);
/* Ends a call of a host function. Returns the fault of a kernel that it launched. */
kl_error *kl_dso_finish_cpu_call(const kl_dso *dso);
kl_error *kl_device_calls_finish(const kl_device_calls *calls);

/* needed.c. Refuses a load that would end the process, or would quietly use the wrong library. */
kl_error *kl_dso_check_needed(const kl_dso *dso);
/* Refuses a new copy if a library that it needs is bound to the symbols of an earlier one. */
kl_error *kl_dso_check_callbacks(const kl_dso *dso);
/* Whether the file that is at this real path now is one that the process has loaded. */
bool kl_is_mapped(const char *path);

/* fields.c. These take the library's lock. */
/* As kl_kernel_flatten, for a host function. The form has an item for each stream too. */
kl_error *kl_host_function_flatten(kl_host_function *function, const kl_buf *form,
                                   kl_host_function **out);
/* As kl_kernel_judge, for a host function. */
KL_RARE kl_error *kl_host_function_judge(kl_host_function *function, size_t index,
                                         const kl_arg *arg, kl_fault fault);
/* Implements kl_library_link.read_types. There are no types without the library's sources. */
kl_error *kl_library_debug_types(void *context, const char *symbol, kl_debug_types *out);

/* call.c */
/* As kl_host_function_call, with opts of this version's size and room for the result. *running is
 * the GPU on which its work may still be running, or NULL. */
kl_error *kl_host_function_run(kl_host_function *function, const kl_call_opts *opts,
                               const kl_arg *args, size_t count, void *result, kl_device **running);
/* Refuses a wrong number of arguments. */
kl_error *kl_host_function_check_count(const kl_host_function *function, size_t count);

/* lookup.c. Sets one of *function and *kernel. Either pointer may be NULL, to rule that kind out.
 */
kl_error *kl_library_find(kl_library *library, const char *name, const char *signature,
                          kl_host_function **function, kl_kernel **kernel);

/* The functions below need the library's lock. */

/* function.c. The first needs no lock. */
bool kl_param_is_stream(const kl_param *param);
/* Lists a function. It borrows the strings and the parameters. NULL without memory. */
kl_host_function *kl_library_add_function(kl_library *library, const char *symbol, kl_param result,
                                          kl_signature signature, kl_binding binding);
/* Makes a flat variant in arena. NULL without memory. */
kl_host_function *kl_host_function_new_flat(kl_arena *arena, kl_host_function *whole,
                                            const kl_packing *packing);
/* Lists the functions of the latest shared object. After a whole rebuild, it rebinds the known
 * ones. */
kl_error *kl_library_list_entries(kl_library *library);

/* instantiate.c */
/* Makes the library's module from its device code, unless that has been done. */
kl_error *kl_library_open_module(kl_library *library);
kl_error *kl_library_instantiate(kl_library *library, const char *name);

/* rivals.c. Fails if the name may also mean a definition that is private to another source. */
kl_error *kl_library_check_rivals(kl_library *library, const char *name);

/* foreign.c. Finds a function that the library exports, with the types that the user gives. It
 * leaves *out NULL if there is none of that name. */
kl_error *kl_library_find_exported(kl_library *library, const char *name, const char *signature,
                                   kl_host_function **out);

#endif

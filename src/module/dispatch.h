/* A dispatch stands for a template that was named without all its arguments. Each launch chooses
 * one of its kernels by the dtypes of the arrays, and the choice is remembered. */
#ifndef KL_MODULE_DISPATCH_H
#define KL_MODULE_DISPATCH_H

#include "cxx/type_choice.h"
#include "module/lookup.h"

typedef struct kl_choice {
    const struct kl_choice *next;
    kl_kernel *kernel;
    size_t count;
    kl_dtype dtypes[]; /* of each argument; zero for one that is no array */
} kl_choice;

typedef struct kl_dispatch {
    _Atomic(const kl_choice *) choices; /* only ever grows, so it is read with no lock */
    kl_module *module;
    const char *name;
    kl_kernels instances;         /* built instantiations, and plain kernels of the same name */
    const kl_template *templates; /* the source's templates, to instantiate */
    size_t template_count;
    bool is_provisional; /* the templates were read from the text as it was written */
    const char **given;  /* the template arguments in the name */
    size_t given_count;
} kl_dispatch;

/* Returns the cached kernel for these dtypes, or NULL. Never locks or compiles. */
static inline kl_kernel *kl_dispatch_recall(const kl_dispatch *dispatch, const kl_dtype *dtypes,
                                            size_t count) {
    const kl_choice *choice = atomic_load_explicit(&dispatch->choices, memory_order_acquire);
    for (; choice; choice = choice->next) {
        size_t same = 0;
        while (same < count && choice->count == count &&
               kl_dtype_equal(choice->dtypes[same], dtypes[same]))
            same++;
        if (same == count && choice->count == count)
            return choice->kernel;
    }
    return NULL;
}

/* Chooses the kernel for these arguments. For new dtypes it takes the module's lock, and may
 * compile. */
kl_error *kl_dispatch_choose(kl_dispatch *dispatch, const kl_arg *args, size_t count,
                             kl_kernel **out);
/* Returns the cached kernel for these arguments, or NULL. Never locks or compiles. */
kl_kernel *kl_dispatch_recall_args(const kl_dispatch *dispatch, const kl_arg *args, size_t count);

/* Returns the slot of a pointer to the elements of a span or mdspan, as far as the text of its type
 * tells. It stands for the view until a kernel is chosen. */
kl_slot kl_slot_of_view(kl_arena *arena, const char *type);

/* These need the module's lock. */

/* lookup.c. Wraps a dispatch in a kernel. name must live as long as the module. NULL without
 * memory. */
kl_kernel *kl_dispatch_new(kl_module *module, const char *name, kl_dispatch dispatch);

/* deduce.c */

/* Weighs C++'s types for the dtypes of these arguments, by what the template does with them. */
kl_error *kl_deduce_weights(const kl_dispatch *dispatch, const kl_arg *args, size_t count,
                            kl_type_weight out[KL_CXX_COUNT]);
/* Appends the name of the template's instantiation for these arguments, and its parameters if it
 * takes them to tell which is meant. KL_ERROR_ARGUMENT says why there is none. */
kl_error *kl_deduce(const kl_dispatch *dispatch, const kl_template *template, const kl_arg *args,
                    const kl_type_weight weights[KL_CXX_COUNT], kl_buf *name, kl_buf *params);

#endif

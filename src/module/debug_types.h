/* Learns the layout of structs, which only debug information tells. The source is compiled once
 * more for that, behind the cache, and the code of that compile never runs. */
#ifndef KL_MODULE_DEBUG_TYPES_H
#define KL_MODULE_DEBUG_TYPES_H

#include "argument/fields.h"
#include "module/module.h"

/* The types of a unit's kernel or variable, which live as long as the module. There are none for
 * built code. Needs the module's lock. */
kl_error *kl_code_unit_debug_types(kl_module *module, const kl_code_unit *unit, const char *symbol,
                                   kl_debug_types *out);

static inline kl_callee kl_kernel_callee(const kl_kernel *kernel) {
    return (kl_callee){kernel->title, &kernel->signature, kernel->slots, false};
}

/* Gives the kernel's slots their types. Takes the module's lock, and may compile. */
kl_error *kl_kernel_learn_types(kl_kernel *kernel);
/* As kl_callee_judge, for a kernel. Takes the module's lock to ask the compiler for its types. */
KL_RARE kl_error *kl_kernel_judge(kl_kernel *kernel, size_t index, const kl_arg *arg,
                                  kl_fault fault);

/* variable_type.c. Refuses a valid tensor whose elements are not what the variable holds. record
 * has their fields, or is NULL. Needs the module's lock. */
kl_error *kl_variable_check_type(kl_variable *variable, const kl_tensor *tensor,
                                 const kl_record *record, bool is_write);

#endif

/* Compares the fields that come with an argument, or with a variable's value, with the C++ type.
 *
 * kl_bind knows only which record a slot took last. For any other it gives KL_FAULT_FIELDS, with
 * the argument bound, and the functions here decide. The first such fault asks the compiler.
 * They also overrule KL_FAULT_DTYPE for rows of numbers that are the struct's own. */
#ifndef KL_ARGUMENT_FIELDS_H
#define KL_ARGUMENT_FIELDS_H

#include "argument/bind.h"
#include "image/debug_types.h"

/* Takes a fault from kl_bind, and returns its error, or NULL if the argument fits after all.
 * unknown is why the slot's type could not be learnt, or NULL. It is taken over. */
kl_error *kl_callee_judge(const kl_callee *callee, size_t index, const kl_arg *arg, kl_fault fault,
                          kl_error *unknown);

/* Returns whether kl_callee_judge needs the slot's C++ type from the compiler for this fault. */
bool kl_slot_needs_type(const kl_slot *slot, const kl_arg *arg, kl_fault fault);
/* Returns whether one of the callee's slots lacks the type of its struct. */
bool kl_callee_needs_types(const kl_callee *callee);
/* Gives each slot its C++ type, which must outlive the slot. A slot with no type takes any
 * fields. */
void kl_callee_take_types(const kl_callee *callee, kl_debug_types types);

/* Appends the lines of a refusal that say how a type differs, and which dtype would fit. */
void kl_type_add_advice(kl_buf *out, const kl_field *wanted, const kl_field *given,
                        const char *difference);

#endif

/* The rules for a host function that is an operator of PyTorch or JAX. A plain call leaves its
 * result and the place of its arrays to the caller. An operator has no such caller: it returns only
 * arrays, and the framework decides where those are. */
#ifndef KL_LIBRARY_OPERATOR_H
#define KL_LIBRARY_OPERATOR_H

#include "library/library.h"

/* Returns whether the arrays must be on a GPU, and otherwise they must be on the host. Host code
 * does not show what it does with a pointer, so this goes by a stream parameter or device code. */
bool kl_operator_is_for_gpu(const kl_host_function *function);

/* Refuses a function that cannot be an operator, whatever its arguments. */
kl_error *kl_operator_check_function(const kl_host_function *function);
/* Refuses a call whose arrays are on the wrong side. */
kl_error *kl_operator_check_place(const kl_host_function *function, bool on_gpu);
/* Fails if the function has returned anything but 0. Only the result's own bytes of status count.
 */
kl_error *kl_operator_check_status(const kl_host_function *function, uint64_t status);

#endif

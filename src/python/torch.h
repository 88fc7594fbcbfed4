/* What DLPack does not tell about a torch tensor. */
#ifndef KL_PYTHON_TORCH_H
#define KL_PYTHON_TORCH_H

#include "python/core.h"

typedef enum kl_lazy_flag { KL_LAZY_NEG, KL_LAZY_CONJ } kl_lazy_flag;

/* Whether a negation or conjugation is pending: 1 or 0, or -1 with an exception set. */
int kl_py_torch_is_lazy(PyObject *tensor, kl_lazy_flag flag);

#endif

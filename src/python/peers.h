/* The objects of CuPy and PyCUDA that are arguments without being arrays. */
#ifndef KL_PYTHON_PEERS_H
#define KL_PYTHON_PEERS_H

#include "python/argument.h"

/* These return 0, or -1 with an exception set. */

/* Converts untyped memory to a flat array of whatever the parameter points to. */
int kl_py_convert_memory(PyObject *object, kl_route_kind kind, kl_py_argument *a);
/* Converts a texture or surface object to its handle. The object becomes the
 * argument's capsule. */
int kl_py_convert_texture(PyObject *object, kl_py_argument *a);

#endif

/* Other libraries' streams. */
#ifndef KL_PYTHON_STREAM_H
#define KL_PYTHON_STREAM_H

#include "python/route.h"

#define KL_PY_STREAMS "an int, a torch, CuPy or PyCUDA stream, or an object with __cuda_stream__"

/* Reads a stream that the user gave. False if it is none, with or without an exception set. */
bool kl_py_read_stream(PyObject *object, void **stream, const void **library);

/* Finds a library's current stream on a GPU. api is NULL for CuPy and for a torch that has none.
 * Returns false with an exception set if it fails. */
bool kl_py_current_stream(const void *library, const kl_exchange_api *api, int ordinal, void **out);

/* Returns whether torch or CuPy is capturing this thread's current stream into a graph. If so, it
 * sets *out to that stream. It imports neither, and raises nothing. */
bool kl_py_find_capture(void **out);

#endif

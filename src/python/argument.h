/* Turns a Python object into a kl_arg. The library then decides whether the parameter takes it, so
 * what cannot be converted becomes a foreign argument, and gets the library's usual message. */
#ifndef KL_PYTHON_ARGUMENT_H
#define KL_PYTHON_ARGUMENT_H

#include "python/route.h"

#include "argument/bind.h"

enum { KL_INLINE_DIMS = 8 };

/* Owns the memory that a converted kl_arg points into. */
typedef struct kl_py_argument {
    kl_arg *arg;
    const kl_slot *slot;
    bool needs_shape; /* for a message; otherwise a contiguous array may be described as flat */
    bool has_stream, has_view;
    bool yields_stream; /* a stream that is given takes the place of its own */

    /* A device array whose library has a current stream, or else one that named its stream. */
    const void *library;
    const kl_exchange_api *api;
    void *stream;

    PyObject *deferred; /* borrowed: a DLPack array, which must be told the stream first */
    PyObject *capsule;  /* an export that keeps the array's memory alive, or a texture */
    PyObject *held;     /* what else the kl_arg points into */
    kl_tensor tensor;
    int64_t dims[2 * KL_INLINE_DIMS];
    Py_buffer view;
    kl_foreign foreign;
} kl_py_argument;

/* This slot converts an argument whose parameter is not known, as for a pointer to a number. */
extern const kl_slot kl_py_any_array;

/* Converts an object for a slot. Returns 0, or -1 with an exception set. Release the argument
 * either way. */
int kl_py_convert(PyObject *object, const kl_slot *slot, bool needs_shape, kl_arg *arg,
                  kl_py_argument *out);
/* Finishes an argument that is `deferred`, for a kernel that will run on this stream. It may
 * come to have a stream of its own. */
int kl_py_convert_deferred(kl_py_argument *a, void *stream);

static inline void kl_py_release(kl_py_argument *a) {
    if (a->has_view)
        PyBuffer_Release(&a->view);
    Py_XDECREF(a->capsule);
    Py_XDECREF(a->held);
}

/* Makes the argument foreign. received is a new reference to a str, or NULL with an exception set.
 * problem and fix may be NULL. */
int kl_py_make_foreign(kl_py_argument *a, const char *problem, PyObject *received, const char *fix);
/* Makes the argument foreign because of the exception that is set. Returns -1 if that exception
 * must propagate. */
int kl_py_argument_take_exception(kl_py_argument *a, PyObject *object);

/* Describes a contiguous torch or CuPy array as having one dimension, whose length goes in *length.
 * Returns false if it cannot, which may be with an exception set. */
bool kl_py_read_flat(PyObject *object, const void *library, kl_tensor *out, int64_t *length);

/* Sets the ndim and shape of *out for a torch or CuPy array. The shape may be put in dims. Returns
 * false if it cannot, which may be with an exception set. */
bool kl_py_read_shape(PyObject *object, int64_t dims[KL_INLINE_DIMS], kl_tensor *out);

/* Converts an array. Returns 0, 1 if the object is no array, or -1 with an exception set. */
int kl_py_convert_array(PyObject *object, const kl_route *route, kl_py_argument *a);

#endif

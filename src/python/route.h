/* How to read objects of one Python type. It is decided the first time that the type is seen, by
 * the names of its classes, so that no library is imported to ask. */
#ifndef KL_PYTHON_ROUTE_H
#define KL_PYTHON_ROUTE_H

#include "python/attribute.h"
#include "python/dlpack.h"

typedef enum kl_route_kind {
    KL_ROUTE_OTHER, /* ask each object what it can do */
    KL_ROUTE_EXCHANGE,
    KL_ROUTE_OLD_TORCH, /* before it had DLPack's C table */
    KL_ROUTE_CUPY,
    KL_ROUTE_CUPY_MEMORY,
    KL_ROUTE_CUPY_TEXTURE, /* or a surface */
    KL_ROUTE_PYCUDA_MEMORY,
    KL_ROUTE_PYCUDA_STREAM,
    KL_ROUTE_OWN, /* kl.Array */
    KL_ROUTE_NUMPY,
    KL_ROUTE_NUMPY_INTEGER,
    KL_ROUTE_NUMPY_REAL,
    KL_ROUTE_NUMPY_COMPLEX,
    KL_ROUTE_NUMPY_RECORD,
    KL_ROUTE_CTYPES_SCALAR,
    KL_ROUTE_BYTES, /* bytes, bytearray and ctypes structures: a value or an array, as needed */
} kl_route_kind;

/* Libraries are told apart by address. One that has a DLPack table is known by that of its table.
 */
extern const char kl_py_torch[], kl_py_cupy[], kl_py_jax[];

typedef struct kl_route {
    PyTypeObject *type;
    kl_route_kind kind;
    const void *library; /* or NULL */
    const kl_exchange_api *api;
} kl_route;

/* Returns the route of a type. It is valid until Python code next runs, so copy it before that. */
const kl_route *kl_py_route(PyTypeObject *type);

static inline bool kl_py_is_torch_tensor(PyObject *object) {
    const kl_route *route = kl_py_route(Py_TYPE(object));
    return route->library == kl_py_torch &&
           (route->kind == KL_ROUTE_EXCHANGE || route->kind == KL_ROUTE_OLD_TORCH);
}

#endif

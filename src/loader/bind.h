/* The second half of a load, once the files are found: versions, symbols and static TLS. */
#ifndef KL_LOADER_BIND_H
#define KL_LOADER_BIND_H

#include "loader/load.h"

void kl_load_add_fault(kl_load *load, kl_fault fault);
/* Lays out the thread-local storage of the objects loaded at start, and the room after it. */
void kl_load_reserve_tls(kl_load *load);
/* Binds each object of scope that is not bound yet. It sees the global objects, then scope. */
void kl_load_bind(kl_load *load, kl_object *const *scope, size_t count);

#endif

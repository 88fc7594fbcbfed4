/* Runs all the blocks of a launch. */
#ifndef KL_CPU_RUN_GRID_H
#define KL_CPU_RUN_GRID_H

#include "cpu/host/host.h"
#include "cpu/host/image.h"
#include "device/device.h"

/* Returns when every block has finished, or one has failed. name is for the error, whose kl_reason
 * gives the kind of a kernel's fault. The launch's `extents` may be NULL, and so may heap.
 *
 * What the kernel prints is appended to `printed`, also after a fault, and the caller passes that
 * to kl_cpu_print_flush when it is due. The launch does so itself if the buffer grows large.
 *
 * Under a language binding, Ctrl-C ends the launch with KL_REASON_INTERRUPTED. host.h says how a
 * built library's copy of this code gets that, and the binding's standard output. */
kl_error *kl_cpu_grid_run(const kl_cpu_entry *entry, const char *name, const kl_launch *launch,
                          kl_cpu_heap *heap, kl_buf *printed);

#endif

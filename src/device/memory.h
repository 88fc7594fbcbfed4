/* Memory on a device. On a GPU it comes from a pool, in the order of a stream. */
#ifndef KL_DEVICE_MEMORY_H
#define KL_DEVICE_MEMORY_H

#include "device/device.h"

typedef struct kl_memory {
    kl_device *device;
    void *stream;
    void *data; /* aligned to 256 bytes, as DLPack asks; NULL if the size is 0 */
    void *allocation;
    size_t size;
} kl_memory;

kl_error *kl_memory_new(kl_device *device, void *stream, size_t size, bool is_zeroed,
                        kl_memory *out);

/* is_shared means that work in streams which we do not know may still use it. */
void kl_memory_free(const kl_memory *memory, bool is_shared);

/* Asks the driver for the bytes from an address to the end of its allocation: 0 if it has none. */
kl_error *kl_memory_size_from(uintptr_t address, size_t *out);

/* Implements kl_heap_reserve. */
kl_error *kl_memory_reserve_heap(kl_device *device, size_t size);

/* These two work in the order of a stream, on any memory that the device can reach. */
kl_error *kl_memory_copy(kl_device *device, void *stream, void *to, const void *from, size_t size);
kl_error *kl_memory_fill(kl_device *device, void *stream, void *to, unsigned char byte,
                         size_t size);
/* Waits for a stream's work. A stream that is being captured is refused. */
kl_error *kl_stream_wait(kl_device *device, void *stream);
/* Waits for work whose results the caller may read at once, unless it was only captured. */
kl_error *kl_stream_finish(kl_device *device, void *stream);

#endif

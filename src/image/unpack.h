/* Decompressing the images in a fatbin. */
#ifndef KL_IMAGE_UNPACK_H
#define KL_IMAGE_UNPACK_H

#include "base/error.h"
#include "image/fatbin.h"

/* The most that one image may come to. */
enum { KL_MAX_IMAGE_SIZE = 1 << 30 };

/* Gives the entry's bytes: its own payload if that is plain, else what this puts in *storage, which
 * may be reused from one call to the next. */
kl_error *kl_fatbin_unpack(const kl_fatbin_entry *entry, kl_buf *storage, kl_reader *out);

/* Unpacks and reads a cubin or PTX, and refuses one that is not what its entry says. */
kl_error *kl_image_read(const kl_fatbin_entry *entry, kl_buf *storage, kl_arena *arena,
                        kl_reader *bytes, kl_code *out);

#endif

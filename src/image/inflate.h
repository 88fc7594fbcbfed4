/* A decoder for DEFLATE (RFC 1951). */
#ifndef KL_IMAGE_INFLATE_H
#define KL_IMAGE_INFLATE_H

#include "base/error.h"

typedef kl_error *kl_inflate_sink(void *context, const unsigned char *data, size_t size);

/* Gives the output to sink a piece at a time, and stops at sink's first error. */
kl_error *kl_inflate(const void *data, size_t size, kl_inflate_sink *sink, void *context);

#endif

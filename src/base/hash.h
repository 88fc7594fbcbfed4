/* SHA-256, as FIPS 180-4 defines it. */
#ifndef KL_BASE_HASH_H
#define KL_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

typedef struct kl_digest {
    unsigned char bytes[32];
} kl_digest;

enum { KL_DIGEST_HEX_SIZE = 65 };

kl_digest kl_sha256(const void *data, size_t size);
void kl_digest_hex(const kl_digest *digest, char out[KL_DIGEST_HEX_SIZE]);

#endif

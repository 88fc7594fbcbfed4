#include "base/hash.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

/* The first 32 fractional bits of the cube roots of the first 64 primes. */
static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t x, int n) {
    return x >> n | x << (32 - n);
}

static void absorb_plainly(uint32_t state[8], const unsigned char *block) {
    uint32_t w[64];
    memcpy(w, block, 64);
    for (int i = 0; i < 16; i++)
        w[i] = __builtin_bswap32(w[i]);
    for (int i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
               w[i - 7] + (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        uint32_t t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) +
                      round_constants[i] + w[i];
        uint32_t t2 =
            (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + t1;
        d = c, c = b, b = a, a = t1 + t2;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

#ifdef __x86_64__
/* A build hashes about ten megabytes of headers, and a cached one its library. These instructions
 * do that five times as fast. Asking the processor for them is slow in a virtual machine, so the
 * answer is kept. */
static bool has_sha_instructions(void) {
    enum { UNKNOWN, ABSENT, PRESENT };
    static atomic_int answer;
    unsigned a, b, c, d;
    if (answer == UNKNOWN)
        answer = __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_SHA ? PRESENT : ABSENT;
    return answer == PRESENT;
}

/* The instructions hold the state in two halves, and do two rounds at a time. */
__attribute__((target("sha,ssse3"))) static void absorb_quickly(uint32_t state[8],
                                                                const unsigned char *block) {
    const __m128i swap = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
    const uint32_t halves[8] = {state[5], state[4], state[1], state[0],
                                state[7], state[6], state[3], state[2]};
    __m128i abef = _mm_loadu_si128((const __m128i *)halves),
            cdgh = _mm_loadu_si128((const __m128i *)halves + 1), w[16];
    for (int i = 0; i < 16; i++) {
        if (i < 4)
            w[i] = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)block + i), swap);
        else
            w[i] = _mm_sha256msg2_epu32(_mm_add_epi32(_mm_sha256msg1_epu32(w[i - 4], w[i - 3]),
                                                      _mm_alignr_epi8(w[i - 1], w[i - 2], 4)),
                                        w[i - 1]);
        __m128i sums = _mm_add_epi32(w[i], _mm_loadu_si128((const __m128i *)round_constants + i));
        cdgh = _mm_sha256rnds2_epu32(cdgh, abef, sums);
        abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_shuffle_epi32(sums, 0x0e));
    }
    uint32_t after[8];
    _mm_storeu_si128((__m128i *)after, abef);
    _mm_storeu_si128((__m128i *)after + 1, cdgh);
    state[0] += after[3], state[1] += after[2], state[2] += after[7], state[3] += after[6];
    state[4] += after[1], state[5] += after[0], state[6] += after[5], state[7] += after[4];
}
#endif

static void absorb(uint32_t state[8], const unsigned char *block) {
#ifdef __x86_64__
    if (has_sha_instructions()) {
        absorb_quickly(state, block);
        return;
    }
#endif
    absorb_plainly(state, block);
}

kl_digest kl_sha256(const void *data, size_t size) {
    /* Likewise, of the square roots of the first 8 primes. */
    uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    const unsigned char *bytes = data;
    size_t rest = size % 64;
    for (size_t i = 0; i < size - rest; i += 64)
        absorb(state, bytes + i);

    /* The tail, a one bit, zeros, and the length in bits fill one or two more blocks. */
    unsigned char tail[128] = {0};
    if (rest)
        memcpy(tail, bytes + size - rest, rest);
    tail[rest] = 0x80;
    size_t padded = rest < 56 ? 64 : 128;
    uint64_t bits = __builtin_bswap64((uint64_t)size * 8);
    memcpy(tail + padded - 8, &bits, 8);
    for (size_t i = 0; i < padded; i += 64)
        absorb(state, tail + i);

    kl_digest digest;
    for (int i = 0; i < 8; i++)
        state[i] = __builtin_bswap32(state[i]);
    memcpy(digest.bytes, state, sizeof state);
    return digest;
}

void kl_digest_hex(const kl_digest *digest, char out[KL_DIGEST_HEX_SIZE]) {
    for (size_t i = 0; i < sizeof digest->bytes; i++) {
        *out++ = "0123456789abcdef"[digest->bytes[i] >> 4];
        *out++ = "0123456789abcdef"[digest->bytes[i] & 15];
    }
    *out = '\0';
}

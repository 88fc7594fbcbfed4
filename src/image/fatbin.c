/* NVIDIA does not document the layout. This is what nvcc writes:
 *
 *   container   u32 0xBA55ED50, u16 version 1, u16 header size 16, u64 size of the entries
 *   entry       0  u16 kind              24  u16 minor, u16 major version
 *               4  u32 header size       28  u32 SM number
 *               8  u64 padded size       40  u64 flags
 *              16  u32 compressed size   56  u64 size once unpacked
 *
 * The payload follows the entry's header, and the next entry follows the padded payload. */
#include "image/fatbin.h"

enum {
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_ARCH_SPECIFIC = 0x100000,
    FLAG_FAMILY_SPECIFIC = 0x200000,
    SMALLEST_HEADER = 48,
};

bool kl_fatbin_next(kl_reader *bytes, kl_reader *entries) {
    static const char magic[8] = "\x50\xed\x55\xba\x01\x00\x10";
    while (kl_reader_left(bytes)) {
        const char *start =
            memmem(bytes->data + bytes->position, kl_reader_left(bytes), magic, sizeof magic);
        if (!start)
            break;
        bytes->position = (size_t)(start - bytes->data) + sizeof magic;
        uint64_t size = kl_read_uint(bytes, 8);
        *entries = kl_reader_slice(bytes, bytes->position, size);
        if (!entries->failed) {
            bytes->position += size;
            return true;
        }
    }
    return false;
}

bool kl_fatbin_next_entry(kl_reader *entries, kl_fatbin_entry *out) {
    if (!kl_reader_left(entries))
        return false;
    uint64_t header_size = kl_reader_uint_at(entries, entries->position + 4, 4);
    kl_reader header = kl_reader_over(kl_read_bytes(entries, header_size), header_size);
    uint64_t padded = kl_reader_uint_at(&header, 8, 8), flags = kl_reader_uint_at(&header, 40, 8);
    const char *payload = kl_read_bytes(entries, padded);
    bool packed = flags & (FLAG_LZ4 | FLAG_ZSTD);
    uint64_t size = packed ? kl_reader_uint_at(&header, 16, 4) : padded;
    if (!payload || header_size < SMALLEST_HEADER || size > padded) {
        entries->failed = true;
        return false;
    }
    *out = (kl_fatbin_entry){
        .kind = (unsigned)kl_reader_uint_at(&header, 0, 2),
        .sm = (unsigned)kl_reader_uint_at(&header, 28, 4),
        .minor = (unsigned)kl_reader_uint_at(&header, 24, 2),
        .major = (unsigned)kl_reader_uint_at(&header, 26, 2),
        .payload = kl_reader_over(payload, size),
        .unpacked_size = packed ? kl_reader_uint_at(&header, 56, 8) : size,
    };
    if (packed)
        out->packing = flags & FLAG_ZSTD ? KL_FATBIN_ZSTD : KL_FATBIN_LZ4;
    if (flags & FLAG_ARCH_SPECIFIC)
        out->variant = 'a';
    else if (flags & FLAG_FAMILY_SPECIFIC)
        out->variant = 'f';
    return true;
}

bool kl_fatbin_entry_fits(const kl_fatbin_entry *entry, unsigned sm) {
    if ((entry->kind != KL_FATBIN_PTX && entry->kind != KL_FATBIN_CUBIN) || entry->sm > sm)
        return false;
    if (entry->variant == 'a')
        return entry->sm == sm;
    return entry->sm / 10 == sm / 10 || (entry->kind == KL_FATBIN_PTX && !entry->variant);
}

unsigned kl_ptx_release(unsigned major, unsigned minor) {
    if (major < 7) /* PTX 6.0 to 6.2 came with CUDA 9, and 6.3 to 6.5 with CUDA 10 */
        return major == 6 && minor >= 3 ? 10000 + (minor - 3) * 10 : 9000;
    if (major == 8 && minor >= 6) /* PTX 8.5 served both CUDA 12.5 and 12.6 */
        minor++;
    return (major + 4) * 1000 + minor * 10;
}

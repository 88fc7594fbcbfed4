/* The stream is a run of blocks: stored, or coded with fixed or with given Huffman codes. A coded
 * block holds literal bytes, and pairs of a length and a distance that repeat earlier output.
 * Bits are packed from the low end of each byte, but a Huffman code has its high bit first. */
#include "image/inflate.h"

#include <string.h>

enum {
    WINDOW = 32768,
    PIECE = 1 << 20,
    LONGEST_MATCH = 258,
    LONGEST_CODE = 15,
    LITERALS = 288,
    DISTANCES = 32,
    END_OF_BLOCK = 256,
    NO_SYMBOL = 0xfff,
};

/* Indexed by the next `bits` bits of input. An entry is a symbol times 16 plus its code's length.
 */
typedef struct code_table {
    unsigned bits;
    uint16_t entries[1 << LONGEST_CODE];
} code_table;

typedef struct decoder {
    const unsigned char *input;
    size_t size;
    uint64_t position; /* in bits; past the end, the input reads as zeros */
    code_table literals, distances;
    size_t used, flushed;
    kl_inflate_sink *sink;
    void *context;
    unsigned char output[WINDOW + PIECE + LONGEST_MATCH];
} decoder;

static kl_error *damaged(void) {
    return kl_error_new(KL_ERROR_FORMAT, "its compressed data is damaged");
}

static inline unsigned peek(const decoder *d, unsigned count) {
    uint64_t at = d->position / 8;
    uint32_t word = 0;
    if (at + sizeof word <= d->size)
        memcpy(&word, d->input + at, sizeof word);
    else if (at < d->size)
        memcpy(&word, d->input + at, d->size - at);
    return word >> d->position % 8 & ((1U << count) - 1);
}

static inline unsigned take(decoder *d, unsigned count) {
    unsigned value = peek(d, count);
    d->position += count;
    return value;
}

static inline unsigned take_symbol(decoder *d, const code_table *table) {
    unsigned entry = table->entries[peek(d, table->bits)];
    d->position += entry % 16;
    return entry / 16;
}

static bool is_past_end(const decoder *d) {
    return d->position > 8 * (uint64_t)d->size;
}

/* Codes are given out in order of length, and within one length in order of symbol. */
static bool build_table(const unsigned char *lengths, size_t count, code_table *table) {
    table->bits = 1;
    for (size_t i = 0; i < count; i++)
        table->bits = lengths[i] > table->bits ? lengths[i] : table->bits;
    size_t size = (size_t)1 << table->bits;
    memset(table->entries, 0xff, size * sizeof *table->entries);
    unsigned code = 0;
    for (unsigned length = 1; length <= table->bits; length++, code *= 2)
        for (size_t symbol = 0; symbol < count; symbol++) {
            if (lengths[symbol] != length)
                continue;
            if (code >> length)
                return false;
            size_t reversed = 0;
            for (unsigned bit = 0; bit < length; bit++)
                reversed = reversed * 2 + (code >> bit & 1);
            for (; reversed < size; reversed += (size_t)1 << length)
                table->entries[reversed] = (uint16_t)(symbol * 16 + length);
            code++;
        }
    return true;
}

static bool use_fixed_codes(decoder *d) {
    unsigned char lengths[LITERALS];
    for (size_t i = 0; i < LITERALS; i++)
        lengths[i] = i < 144 || i >= 280 ? 8 : i < 256 ? 9 : 7;
    build_table(lengths, LITERALS, &d->literals);
    memset(lengths, 5, DISTANCES);
    return build_table(lengths, DISTANCES, &d->distances);
}

/* The code lengths are themselves coded. Symbol 16 repeats the last length; 17 and 18 repeat 0. */
static bool read_codes(decoder *d) {
    static const unsigned char order[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                          11, 4,  12, 3, 13, 2, 14, 1, 15};
    size_t literals = 257 + take(d, 5), distances = 1 + take(d, 5), listed = 4 + take(d, 4);
    unsigned char lengths[LITERALS + DISTANCES] = {0};
    for (size_t i = 0; i < listed; i++)
        lengths[order[i]] = (unsigned char)take(d, 3);
    if (!build_table(lengths, sizeof order, &d->literals))
        return false;
    for (size_t i = 0, run; i < literals + distances; i += run) {
        unsigned symbol = take_symbol(d, &d->literals);
        run = symbol < 16 ? 1 : symbol == 18 ? 11 + take(d, 7) : 3 + take(d, symbol == 16 ? 2 : 3);
        if (symbol == NO_SYMBOL || (symbol == 16 && !i) || i + run > literals + distances)
            return false;
        memset(lengths + i, symbol < 16 ? (int)symbol : symbol == 16 ? lengths[i - 1] : 0, run);
    }
    return build_table(lengths, literals, &d->literals) &&
           build_table(lengths + literals, distances, &d->distances);
}

static kl_error *flush(decoder *d) {
    if (is_past_end(d))
        return damaged();
    kl_error *err = d->sink(d->context, d->output + d->flushed, d->used - d->flushed);
    size_t kept = d->used < WINDOW ? d->used : WINDOW;
    memmove(d->output, d->output + d->used - kept, kept);
    d->used = d->flushed = kept;
    return err;
}

/* Lengths and distances: after the first few, each run of codes has one more extra bit. */
static inline size_t take_value(decoder *d, unsigned code, unsigned run) {
    if (code < 2 * run)
        return code;
    unsigned extra = code / run - 1;
    return ((size_t)(run + code % run) << extra) + take(d, extra);
}

static kl_error *read_coded_block(decoder *d) {
    for (;;) {
        kl_error *err = d->used >= WINDOW + PIECE ? flush(d) : NULL;
        if (err)
            return err;
        unsigned symbol = take_symbol(d, &d->literals);
        if (symbol < END_OF_BLOCK) {
            d->output[d->used++] = (unsigned char)symbol;
            continue;
        }
        if (symbol == END_OF_BLOCK || symbol > 285)
            return symbol == END_OF_BLOCK ? NULL : damaged();
        size_t length = symbol == 285 ? LONGEST_MATCH : 3 + take_value(d, symbol - 257, 4);
        unsigned code = take_symbol(d, &d->distances);
        size_t distance = code < 30 ? 1 + take_value(d, code, 2) : SIZE_MAX;
        if (distance > d->used)
            return damaged();
        unsigned char *to = d->output + d->used;
        const unsigned char *from = to - distance;
        for (size_t i = 0; i < length; i++) /* the two may overlap, which repeats a pattern */
            to[i] = from[i];
        d->used += length;
    }
}

static kl_error *read_stored_block(decoder *d) {
    d->position = (d->position + 7) / 8 * 8;
    size_t length = take(d, 16);
    if ((take(d, 16) ^ length) != UINT16_MAX || d->position / 8 + length > d->size)
        return damaged();
    kl_error *err = d->used + length > WINDOW + PIECE ? flush(d) : NULL;
    memcpy(d->output + d->used, d->input + d->position / 8, err ? 0 : length);
    d->used += length;
    d->position += 8 * length;
    return err;
}

kl_error *kl_inflate(const void *data, size_t size, kl_inflate_sink *sink, void *context) {
    decoder *d = kl_calloc(1, sizeof *d);
    if (!d)
        return kl_error_no_memory();
    d->input = data;
    d->size = size;
    d->sink = sink;
    d->context = context;
    kl_error *err = NULL;
    for (bool last = false; !last && !err;) {
        last = take(d, 1);
        unsigned type = take(d, 2);
        if (type == 0)
            err = read_stored_block(d);
        else if (type == 3 || is_past_end(d) || !(type == 1 ? use_fixed_codes(d) : read_codes(d)))
            err = damaged();
        else
            err = read_coded_block(d);
    }
    if (!err)
        err = flush(d);
    kl_free(d);
    return err;
}

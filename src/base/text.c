#include "base/text.h"

#include <stdlib.h>

size_t kl_utf8_length(const char *text, size_t size) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (size == 0 || bytes[0] < 0x80)
        return size ? 1 : 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || length > size)
        return 0;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(const unsigned char *bytes, size_t length) {
    if (length == 1)
        return (bytes[0] < 0x20 && bytes[0] != '\n' && bytes[0] != '\t') || bytes[0] == 0x7f;
    return bytes[0] == 0xc2 && bytes[1] < 0xa0; /* U+0080 to U+009F */
}

void kl_text_add_clean(kl_buf *out, const char *data, size_t size) {
    for (size_t i = 0; i < size;) {
        size_t length = kl_utf8_length(data + i, size - i);
        if (data[i] == '\r' && i + 1 < size && data[i + 1] == '\n') {
            i++;
        } else if (length && !is_control((const unsigned char *)data + i, length)) {
            kl_buf_add(out, data + i, length);
            i += length;
        } else {
            kl_buf_printf(out, "\\x%02x", (unsigned char)data[i++]);
        }
    }
}

void kl_text_add_quoted(kl_buf *out, const char *word) {
    bool plain = *word != '\0';
    for (const char *c = word; *c; c++)
        plain = plain && *c != '$' && (kl_is_word(*c) || strchr("-+=/.,:@%", *c));
    if (plain) {
        kl_buf_puts(out, word);
        return;
    }
    kl_buf_putc(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            kl_buf_puts(out, "'\\''");
        else
            kl_buf_putc(out, *word);
    }
    kl_buf_putc(out, '\'');
}

const char *kl_env(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

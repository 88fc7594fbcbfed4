/* A conversion is  % flags width .precision size type.  Each is checked and rebuilt before the C
 * library sees it, so no format can make that write to memory or follow a pointer.
 *
 * A GPU prints garbage for the sizes hh, z, j and t, and its driver crashes at a * or at %n. Here
 * the first two work as in C, and %n is printed as it stands. */
#include "cpu/run/format.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 32, WIDEST = 1 << 20 };

typedef struct arguments {
    va_list list;
    int count; /* taken so far */
    /* If their types are known, they lie here as on a GPU: each at a multiple of its size. */
    bool is_packed;
    char bytes[8 * MOST_ARGUMENTS];
    size_t offset;
} arguments;

typedef struct conversion {
    char flags[8];
    int width, precision; /* a negative precision is none */
    const char *size;     /* "", "hh", "h" or "ll" */
    char type;
} conversion;

/* Returns the place of the next packed value. */
static void *next_place(arguments *args, size_t size) {
    args->offset = (args->offset + size - 1) / size * size + size;
    return args->bytes + args->offset - size;
}

#define DEFINE_TAKE(name, type)                                                                    \
    static type name(arguments *args) {                                                            \
        args->count++;                                                                             \
        if (!args->is_packed)                                                                      \
            return va_arg(args->list, type);                                                       \
        type value;                                                                                \
        memcpy(&value, next_place(args, sizeof value), sizeof value);                              \
        return value;                                                                              \
    }

DEFINE_TAKE(take_int, int)
DEFINE_TAKE(take_long, long long)
DEFINE_TAKE(take_double, double)

static void pack(arguments *args, const char *types) {
    for (; *types && args->count < MOST_ARGUMENTS; types++) {
        if (*types == 'i')
            memcpy(next_place(args, 4), &(int){take_int(args)}, 4);
        else if (*types == 'l')
            memcpy(next_place(args, 8), &(long long){take_long(args)}, 8);
        else
            memcpy(next_place(args, 8), &(double){take_double(args)}, 8);
    }
    args->is_packed = true;
    args->offset = 0;
    args->count = 0;
}

static int read_number(const char **at, arguments *args) {
    long number = 0;
    if (**at == '*') {
        ++*at;
        number = args->count < MOST_ARGUMENTS ? take_int(args) : 0;
    } else {
        for (; kl_is_digit(**at); ++*at)
            number = number < WIDEST ? number * 10 + (**at - '0') : WIDEST;
    }
    return (int)(number > WIDEST ? WIDEST : number < -WIDEST ? -WIDEST : number);
}

/* Reads what follows a %, and returns its end. The type is 0 at the end of the format. */
static const char *read_conversion(const char *at, arguments *args, conversion *out) {
    *out = (conversion){.precision = -1};
    for (; *at && strchr("#0-+ ", *at); at++)
        if (!strchr(out->flags, *at))
            out->flags[strlen(out->flags)] = *at;
    out->width = read_number(&at, args);
    if (*at == '.') {
        at++;
        out->precision = read_number(&at, args);
    }
    size_t shorts = strspn(at, "h"), longs = strspn(at + shorts, "lzjtL");
    out->size = longs ? "ll" : shorts > 1 ? "hh" : shorts ? "h" : "";
    at += shorts + longs;
    out->type = *at;
    return at + (*at != 0);
}

/* The arguments after the size are the width, the precision and the value. */
static void add_number(kl_buf *out, const conversion *c, const char *size, ...) {
    char format[24];
    snprintf(format, sizeof format, "%%%s*.*%s%c", c->flags, size, c->type);
    va_list values;
    va_start(values, size);
    char *text = kl_vformat(format, values);
    va_end(values);
    out->failed |= !text;
    kl_buf_puts(out, text ? text : "");
    kl_free(text);
}

static void add_text(kl_buf *out, const conversion *c, const char *text, size_t size) {
    bool is_left = c->width < 0 || strchr(c->flags, '-');
    size_t width = (size_t)abs(c->width), padding = width > size ? width - size : 0;
    char *room = kl_buf_extend(out, size + padding);
    if (!room)
        return;
    memset(room, ' ', size + padding);
    memcpy(room + (is_left ? 0 : padding), text, size);
}

static void add_string(kl_buf *out, const conversion *c, const char *text) {
    size_t most = c->precision < 0 ? SIZE_MAX / 2 : (size_t)c->precision;
    if (!text)
        text = most < strlen("(null)") ? "" : "(null)";
    add_text(out, c, text, strnlen(text, most));
}

/* Returns false for a type that a GPU does not know. */
static bool add_value(kl_buf *out, const conversion *c, arguments *args) {
    if (c->type == 's')
        add_string(out, c, (const char *)(uintptr_t)take_long(args));
    else if (c->type == 'c')
        add_text(out, c, &(char){(char)take_int(args)}, 1);
    else if (c->type == 'p')
        add_number(out, c, "", c->width, c->precision, (void *)(uintptr_t)take_long(args));
    else if (strchr("eEfFgGaA", c->type))
        add_number(out, c, "", c->width, c->precision, take_double(args));
    else if (!strchr("diouxX", c->type))
        return false;
    else if (*c->size == 'l')
        add_number(out, c, c->size, c->width, c->precision, take_long(args));
    else
        add_number(out, c, c->size, c->width, c->precision, take_int(args));
    return true;
}

int kl_cpu_format_list(const char *format, const char *types, va_list list, kl_buf *out) {
    if (!format)
        return -1;
    arguments args = {.count = 0};
    va_copy(args.list, list);
    if (types && !strchr(types, '?'))
        pack(&args, types);
    for (const char *percent; (percent = strchr(format, '%'));) {
        kl_buf_add(out, format, (size_t)(percent - format));
        conversion c;
        format = read_conversion(percent + 1, &args, &c);
        if (percent[1] == '%')
            kl_buf_putc(out, '%');
        else if (!c.type || args.count == MOST_ARGUMENTS || !add_value(out, &c, &args))
            kl_buf_add(out, percent, (size_t)(format - percent));
    }
    kl_buf_puts(out, format);
    va_end(args.list);
    return args.count;
}

/* Tells whether a set of headers has a name, from their text alone. Compiling torch's would take as
 * long as the build that the answer may spare. */
#ifndef KL_EXTENSION_HEADER_TEXT_H
#define KL_EXTENSION_HEADER_TEXT_H

#include "base/buf.h"

/* Set the first two fields, and zero the rest. The files are read at the first question. */
typedef struct kl_header_text {
    const char *dir;
    const char *paths; /* of files and folders below dir, with spaces between them */
    kl_buf text;
    bool is_read;
} kl_header_text;

typedef enum kl_name_use {
    KL_USED_AT_ALL,
    KL_USED_AS_MACRO,    /* it follows #define */
    KL_USED_AS_TYPE,     /* it follows class, struct or using */
    KL_USED_AS_SCOPE,    /* it is such a type, or a namespace */
    KL_USED_AS_FUNCTION, /* a parenthesis follows it */
} kl_name_use;

/* Whether the headers use the name so, outside of comments. */
bool kl_header_text_has(kl_header_text *headers, const char *name, kl_name_use use);
void kl_header_text_free(kl_header_text *headers);

#endif

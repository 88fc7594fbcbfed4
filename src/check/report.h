/* The words of a report on a bad access, for both devices. */
#ifndef KL_CHECK_REPORT_H
#define KL_CHECK_REPORT_H

#include "base/buf.h"

/* The letters are stored in checked code for a GPU. */
typedef enum kl_memory_kind {
    KL_MEMORY_IS_UNKNOWN = 0,
    KL_MEMORY_IS_ARRAY = 'a', /* or a variable in global or constant memory */
    KL_MEMORY_IS_SHARED = 's',
    KL_MEMORY_IS_DYNAMIC = 'd', /* the shared memory that the launch sizes */
    KL_MEMORY_IS_LOCAL = 'l',
    KL_MEMORY_IS_FREED = 'f',
    KL_MEMORY_IS_UNREACHABLE = 'u', /* a GPU knows nothing at this address */
} kl_memory_kind;

/* An access, and the memory that it was meant for. */
typedef struct kl_location {
    uintptr_t address;
    bool is_null; /* the address is so low that the pointer must have been null */
    kl_memory_kind kind;
    const char *name; /* such as "argument 1, x"; NULL if an index would mean nothing */
    int64_t offset;   /* in bytes, from the memory's start */
    size_t size;
    size_t declared; /* the size of an element of its type, or 0 */
    size_t guessed;  /* the same, as the access suggests */
} kl_location;

int64_t kl_location_index(const kl_location *location, int64_t offset);
/* Appends such as "index 3 <relation> argument 1, x, which has ...", or else "address 0x10". */
void kl_location_add(const kl_location *location, const char *relation, kl_buf *out);
/* Appends where an access is that lies outside its memory, or is misaligned if align is not 0. */
void kl_location_add_fault(const kl_location *location, unsigned align, kl_buf *out);
/* Returns the usual fix of that. */
const char *kl_location_fix(const kl_location *location, unsigned align);

/* Appends such as "block (0, 0, 0), thread (1, 0, 0)". */
void kl_report_add_thread(const uint32_t block[3], const uint32_t thread[3], kl_buf *out);
/* Appends such as "read of 4 bytes at ". size may be 0. */
void kl_report_add_access(const char *action, size_t size, kl_buf *out);

/* report_source.c */

/* Appends what to call an argument. number is from 1, and name may be "". */
void kl_report_add_argument(size_t number, const char *name, bool is_in_struct, kl_buf *out);
void kl_report_add_variable(const char *symbol, bool is_shared, kl_buf *out);
/* Returns the line of the text at `path` that has this number in this file, after any #line, or
 * NULL. */
const char *kl_source_line(const char *text, const char *path, const char *file, size_t line);
/* Appends a newline and a line of source, indented. */
void kl_report_add_quote(const char *text, kl_buf *out);
/* Appends " at file:line", and quotes its text unless that is NULL. */
void kl_report_add_line(const char *file, size_t line, const char *text, kl_buf *out);

#endif

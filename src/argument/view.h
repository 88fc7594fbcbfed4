/* A view is a cuda::std::span or mdspan: a pointer, and then integers. Those are the extents that
 * the type leaves open and, for layout_stride, a stride for each axis. */
#ifndef KL_ARGUMENT_VIEW_H
#define KL_ARGUMENT_VIEW_H

#include "argument/rules.h"

enum { KL_MAX_VIEW_RANK = 16 };

typedef enum kl_view_layout {
    KL_VIEW_SPAN, /* it has rank 1, and takes a contiguous array of any shape */
    KL_VIEW_RIGHT,
    KL_VIEW_LEFT,
    KL_VIEW_STRIDE,
} kl_view_layout;

typedef struct kl_view {
    const char *type; /* for messages */
    kl_view_layout layout;
    int32_t rank;
    int64_t extents[KL_MAX_VIEW_RANK]; /* -1 where the array gives it */
    const kl_member *pointer;
    size_t pointer_offset;
    size_t offsets[2 * KL_MAX_VIEW_RANK], count; /* of the integers */
    kl_dtype index;                              /* their type */
} kl_view;

/* view_type.c */

/* Returns whether a name with its namespaces is that of a span or an mdspan. */
bool kl_is_view_type(const char *name);
/* The same for a type from the compiler, whose name has no namespace. Accepts NULL. */
bool kl_record_is_view(const kl_record *record);
/* Describes such a record. type is its name in full, or NULL. Returns NULL, or else why no array
 * can stand for it. Without memory it may give any reason. */
const char *kl_view_plan(const kl_record *record, const char *type, kl_view *out);

/* view.c */

/* Checks an array or an address against the view, and works out its integers. */
kl_fault kl_view_fit(const kl_view *view, const kl_arg *arg,
                     int64_t integers[2 * KL_MAX_VIEW_RANK]);
/* These word the faults that kl_view_fit finds. The fix is NULL where the usual one holds. */
void kl_view_add_expected(kl_buf *out, const kl_view *view, kl_fault fault);
const char *kl_view_fix(const kl_view *view, kl_fault fault);

#endif

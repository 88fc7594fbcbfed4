#include "device/loans.h"

#include <string.h>

/* Host code may ask for an array's address in a loop, so the latest loans are not repeated. */
enum { LOANS_COMPARED = 32, MOST_LOANS = 65536 };

static _Thread_local kl_loans *innermost;

void kl_loans_begin(kl_loans *loans) {
    *loans = (kl_loans){.outer = innermost};
    innermost = loans;
}

void kl_loans_end(void) {
    kl_free(innermost->items);
    innermost = innermost->outer;
}

void kl_loans_add(kl_extent array) {
    kl_loans *loans = innermost;
    if (!loans || !array.start || loans->count == MOST_LOANS)
        return;
    for (size_t i = 1; i <= loans->count && i <= LOANS_COMPARED; i++)
        if (!memcmp(&loans->items[loans->count - i], &array, sizeof array))
            return;
    KL_APPEND(loans->items, loans->count, array);
}

const kl_loans *kl_loans_get(void) {
    return innermost;
}

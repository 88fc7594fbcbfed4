#include "cpu/host/host.h"

#include <stdatomic.h>

/* Host code may ask for an array's address in a loop, so the latest loans are not repeated. */
enum { LOANS_COMPARED = 32, MOST_LOANS = 65536 };

static _Atomic(const kl_cpu_host *) current;
static _Thread_local kl_cpu_loans *innermost;

static int write_nothing(const char *text, unsigned long size) {
    (void)text;
    (void)size;
    return 0;
}

static int run_plainly(const void *module, void (*run)(void *), void *argument) {
    (void)module;
    run(argument);
    return 0;
}

void kl_cpu_host_set(const kl_cpu_host *host) {
    current = host;
}

const kl_cpu_host *kl_cpu_host_get(void) {
    static const kl_cpu_host plain = {write_nothing, run_plainly, kl_cpu_loans_get};
    const kl_cpu_host *host = current;
    return host ? host : &plain;
}

void kl_cpu_loans_begin(kl_cpu_loans *loans) {
    *loans = (kl_cpu_loans){.outer = innermost};
    innermost = loans;
}

void kl_cpu_loans_end(void) {
    kl_free(innermost->items);
    innermost = innermost->outer;
}

void kl_cpu_lend(kl_extent array) {
    kl_cpu_loans *loans = innermost;
    if (!loans || !array.start || loans->count == MOST_LOANS)
        return;
    for (size_t i = 1; i <= loans->count && i <= LOANS_COMPARED; i++)
        if (!memcmp(&loans->items[loans->count - i], &array, sizeof array))
            return;
    KL_APPEND(loans->items, loans->count, array);
}

const kl_cpu_loans *kl_cpu_loans_get(void) {
    return innermost;
}

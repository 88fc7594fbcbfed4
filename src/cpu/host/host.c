#include "cpu/host/host.h"

#include <stdatomic.h>

static _Atomic(const kl_cpu_host *) current;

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
    static const kl_cpu_host plain = {write_nothing, run_plainly, kl_loans_get};
    const kl_cpu_host *host = current;
    return host ? host : &plain;
}

#include "cpu/run/host.h"

#include <stdatomic.h>

static _Atomic(const kl_cpu_host *) current;

void kl_cpu_host_set(const kl_cpu_host *host) {
    current = host;
}

const kl_cpu_host *kl_cpu_host_get(void) {
    return current;
}

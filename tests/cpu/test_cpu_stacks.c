/* The stacks of a block's threads leave the process its mappings and its address space. */
#include "check.h"
#include "cpu/host/stacks.h"

#include <sys/resource.h>

static void test_layout(void) {
    kl_stacks stacks = {0};
    CHECK(kl_stacks_grow(&stacks, 2));
    CHECK(kl_stacks_grow(&stacks, 5));
    for (uintptr_t i = 0; i < 5; i++) {
        char *bottom = kl_stacks_bottom(&stacks, i), *last = bottom + KL_STACK_SIZE - 1;
        *bottom = *last = 1;
        CHECK(kl_stacks_find(&stacks, (uintptr_t)bottom) == i);
        CHECK(kl_stacks_find(&stacks, (uintptr_t)last) == i);
        CHECK(kl_stacks_is_overflow(&stacks, (uintptr_t)bottom - 70000));
        CHECK(!kl_stacks_is_overflow(&stacks, (uintptr_t)last));
        CHECK(!kl_stacks_is_overflow(&stacks, (uintptr_t)last + 1));
    }
    kl_stacks_free(&stacks);
}

static void test_mappings_are_limited(void) {
    enum { QUARTER = KL_STACKS_MAX_MAPPINGS / 8 };
    kl_stacks first = {0}, second = {0};
    CHECK(kl_stacks_grow(&first, QUARTER));
    CHECK(kl_stacks_grow(&second, 1));
    CHECK(!kl_stacks_grow(&second, 3 * QUARTER));
    CHECK(second.count == 1);
    *kl_stacks_bottom(&second, 0) = 1;
    kl_stacks_free(&first);
    CHECK(kl_stacks_grow(&second, 3 * QUARTER));
    kl_stacks_free(&second);
}

static void test_a_limit_on_address_space_rules_them_out(void) {
    struct rlimit limit = {RLIM_INFINITY - 1, RLIM_INFINITY};
    kl_stacks stacks = {0};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    CHECK(!kl_stacks_grow(&stacks, 1));
}

int main(void) {
    test_layout();
    if (is_left_out_if_emulated("qemu keeps limits and mappings of its own"))
        return 0;
    test_mappings_are_limited();
    test_a_limit_on_address_space_rules_them_out();
    return 0;
}

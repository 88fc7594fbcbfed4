/* Comes after the user's macros, so that NDEBUG counts. */
#pragma once
#pragma GCC system_header

#ifdef NDEBUG
#define assert(...) ((void)0)
#elif !defined(assert)
#define assert(...)                                                                                \
    ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, __PRETTY_FUNCTION__))
#endif

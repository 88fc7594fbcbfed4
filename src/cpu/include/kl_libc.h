/* The part of the C library that a kernel may call. */
#pragma once
#pragma GCC system_header

typedef long clock_t;

extern "C" {
void *malloc(size_t) noexcept;
void free(void *) noexcept;
void *memcpy(void *, const void *, size_t) noexcept;
void *memset(void *, int, size_t) noexcept;
clock_t clock() noexcept;

#ifdef __KL_HOST
int printf(const char *format, ...);
__attribute__((noreturn)) void __assert_fail(const char *, const char *, unsigned,
                                             const char *) noexcept;
__attribute__((noreturn)) void abort() noexcept;
#else
/* A module binds to its own definitions, so these replace the C library's in it alone. */

/* The lanes of a warp wait for each other after it, and so print in step as they do on a GPU. */
__attribute__((format(printf, 1, 2), noinline)) inline int printf(const char *format, ...) {
    __builtin_va_list args;
    __builtin_va_start(args, format);
    int result = __kl::context->print(__kl::context, __kl::thread_rank(), format, args);
    __builtin_va_end(args);
    __kl::wait(KL_CPU_CONVERGE, "printf", {});
    return result;
}

__attribute__((noreturn)) inline void __assert_fail(const char *condition, const char *file,
                                                    unsigned line, const char *function) noexcept {
    __kl::context->note_assertion(__kl::context, __kl::thread_rank(), condition, file, line,
                                  function);
    __kl::fail("assertion failed", {file, line}, condition);
}

__attribute__((noreturn)) inline void abort() noexcept {
    __kl::fail("abort() was called", {});
}

/* Called through an object whose virtual function is pure. */
__attribute__((noreturn)) inline void __cxa_pure_virtual() {
    __kl::fail("a pure virtual function was called", {});
}

/* Only the checks of a format against its arguments are wanted. */
#pragma GCC diagnostic warning "-Wformat"
#pragma GCC diagnostic ignored "-Wformat-security"
#pragma GCC diagnostic ignored "-Wformat-zero-length"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wformat-overflow"
#pragma GCC diagnostic ignored "-Wformat-truncation"
#pragma GCC diagnostic ignored "-Wnonnull"
#endif
#endif
}

/* Counts nanoseconds, in steps of a microsecond. */
inline long long clock64() {
    return clock() * 1000;
}

#define alloca(size) __builtin_alloca(size)

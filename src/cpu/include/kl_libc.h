/* The part of the C library that a kernel may call. */
#pragma once
#pragma GCC system_header

typedef long clock_t;

#ifndef __KL_HOST
namespace __kl {

/* The letters are those of cpu/run/format.h. */
template <class Type>
constexpr char type_letter = __is_class(Type) || __is_union(Type) || sizeof(Type) > 8 ? '?'
                             : is_same<Type, float> || is_same<Type, double>          ? 'd'
                             : sizeof(Type) == 8                                      ? 'l'
                                                                                      : 'i';
template <char... Letter> struct type_letters {
    static constexpr char text[] = {Letter..., 0};
};
template <class... Type> type_letters<type_letter<Type>...> types_of(int, Type...);

/* The rewriter passes a literal format through `typed`, which leaves these for printf. */
__KL_STATE thread_local const char *typed_format, *argument_types;

template <class Letters>
__attribute__((format_arg(1))) inline const char *typed(const char *format) {
    argument_types = Letters::text;
    return typed_format = format;
}

} // namespace __kl
#endif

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
    const char *types = format == __kl::typed_format ? __kl::argument_types : nullptr;
    __kl::typed_format = nullptr;
    int result = __kl::context->print(__kl::context, __kl::thread_rank(), format, types, args);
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

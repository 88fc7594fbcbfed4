/* The functions that compiled code calls before a memory access. Under Clang, instrument.c adds the
 * calls. GCC adds them for a sanitizer, whose library is never linked. They serve two ends:
 * - The access is checked.
 * - A volatile access first lets the block's other threads run. So a thread can spin on a flag, and
 *   lanes that share volatile memory advance in step, as older warp-level code expects. */
#pragma once
#pragma GCC system_header

#define __KL_HOOK extern "C" __KL_ONCE __KL_CALLED __attribute__((used))

namespace __kl {
__KL_PART_OF_HOOK void before_volatile() {
    if (context->running) /* a volatile parameter is stored before that */
        yield();
}
} // namespace __kl

#ifdef __clang__

#define __KL_OWN_HOOK(how, name, ...)                                                              \
    static void __kl_##name(__VA_ARGS__) asm("__kl_" #name);                                       \
    how __attribute__((used)) static void __kl_##name(__VA_ARGS__)
#define __KL_INLINED_HOOK(...)                                                                     \
    __KL_OWN_HOOK(__KL_UNCHECKED __attribute__((always_inline)), __VA_ARGS__)
#define __KL_CALLED_HOOK(...) __KL_OWN_HOOK(__KL_CALLED, __VA_ARGS__)

namespace __kl {

__KL_CALLED_HOOK(volatile) {
    before_volatile();
}

#if defined(__KL_CHECK) || defined(__KL_GUARD)
__KL_INLINED_HOOK(ask, word address, word size, unsigned flags, word origin) {
    ask(address, size, flags, origin);
}

__KL_INLINED_HOOK(note, word pointer) {
    note_pointer(pointer);
}

/* It takes no address, which would keep the variable out of registers. */
__KL_CALLED __KL_RARELY inline void check_local(word offset, word size, unsigned flags, word bytes,
                                                word name) {
    bool is_aligned = flags < KL_CPU_ALIGN || offset % (flags / KL_CPU_ALIGN) == 0;
    if (!size || (size <= bytes && offset <= bytes - size && is_aligned))
        return;
    context->local_name = (const char *)name;
    context->local_size = bytes;
    ask(offset, size, flags | KL_CPU_PAST_LOCAL);
}

/* Under check=True it leaves no branch, which would keep a product from being fused with a sum. */
__KL_INLINED_HOOK(local, word address, word size, unsigned flags, word origin, word bytes,
                  word name) {
    if (finds_races || __builtin_expect(size > bytes || address - origin > bytes - size, 0))
        check_local(address - origin, size, flags, bytes, name);
}
#endif

#ifdef __KL_GUARD
__KL_INLINED_HOOK(variable, word address, word size, unsigned flags, word origin, word bytes) {
    if (__builtin_expect(size > bytes || address - origin > bytes - size, 0))
        ask(address, size, flags, origin);
    else if (flags & KL_CPU_NOTE)
        note_pointers(address, size);
}

/* Each function asks once. `invoke` sets the context, and has no checks. */
static word __kl_device() asm("__kl_device");
__KL_UNCHECKED __attribute__((always_inline, used)) static word __kl_device() {
    return word(context);
}

__KL_INLINED_HOOK(guard, word address, word size, unsigned flags, word origin, word device,
                  unsigned place) {
    kl_cpu_window *window = &((kl_cpu_context *)device)->windows[place];
    if (!is_inside(*window, address, size))
        ask(address, size, flags, origin, window);
    else if (flags & KL_CPU_NOTE && window->is_users)
        note_pointers(address, size);
}
#endif

#ifdef __KL_CHECK
__KL_CALLED_HOOK(scope, word address, word size, word name) {
    tell(KL_CPU_LOCAL, address, size, name);
}

__KL_CALLED_HOOK(narrow, word value) {
    if (context->has_huge_arrays)
        tell(KL_CPU_NARROWED, value);
}

__KL_CALLED_HOOK(compute, unsigned event, unsigned first, unsigned second) {
    if (context->has_huge_arrays)
        tell(kl_cpu_event(event), first, second);
}
#endif

} // namespace __kl

#else /* GCC */

#if defined(__KL_CHECK) || defined(__KL_HAS_VOLATILE)
#define __KL_ACCESS_HOOKS(verb, other_verb, size, flags)                                           \
    __KL_HOOK void __tsan_##verb##size(void *address) {                                            \
        __kl::check(address, size, flags);                                                         \
    }                                                                                              \
    __KL_HOOK void __tsan_volatile_##verb##size(void *address) {                                   \
        __kl::check_volatile(address, size, flags);                                                \
    }
#define __KL_RANGE_HOOK(verb, other_verb) __tsan_##verb##_range

namespace __kl {
__KL_CALLED inline void check_volatile(void *address, word size, unsigned flags) {
    before_volatile();
#if defined(__KL_CHECK) || defined(__KL_GUARD)
    ask(word(address), size, flags | KL_CPU_VOLATILE | (flags ? 0 : KL_CPU_NOTE));
#endif
}
} // namespace __kl

__KL_HOOK void __tsan_init() {}
__KL_HOOK void __tsan_func_entry(void *) {}
__KL_HOOK void __tsan_func_exit(void *) {}
__KL_HOOK void __tsan_vptr_update(void *, void *) {}
#else
#if defined(__KL_PINS_CONTEXT) && !defined(__KL_IMPORTS) /* then GCC calls through a register */
#define __KL_ACCESS_HOOKS(verb, other_verb, size, flags)                                           \
    __KL_HOOK void __kl_##other_verb##size(void *address, kl_cpu_window *window) {                 \
        __kl::check(address, size, flags, window);                                                 \
    }
#else
#define __KL_ACCESS_HOOKS(verb, other_verb, size, flags)                                           \
    __KL_HOOK void __asan_##other_verb##size##_noabort(void *address) {                            \
        __kl::check(address, size, flags);                                                         \
    }
#endif
#define __KL_RANGE_HOOK(verb, other_verb) __asan_##other_verb##N_noabort

__KL_HOOK void __asan_handle_no_return() {}
#endif

#define __KL_HOOKS_OF_KIND(verb, other_verb, flags)                                                \
    __KL_ACCESS_HOOKS(verb, other_verb, 1, flags)                                                  \
    __KL_ACCESS_HOOKS(verb, other_verb, 2, flags)                                                  \
    __KL_ACCESS_HOOKS(verb, other_verb, 4, flags)                                                  \
    __KL_ACCESS_HOOKS(verb, other_verb, 8, flags)                                                  \
    __KL_ACCESS_HOOKS(verb, other_verb, 16, flags)                                                 \
    __KL_HOOK void __KL_RANGE_HOOK(verb, other_verb)(void *address, long size) {                   \
        __kl::check(address, size, flags);                                                         \
    }

__KL_HOOKS_OF_KIND(read, load, 0);
__KL_HOOKS_OF_KIND(write, store, KL_CPU_WRITE);

#ifdef __KL_CHECK
/* -fsanitize=alignment,object-size calls this for an access that fails either test. */
__KL_HOOK void __ubsan_handle_type_mismatch_v1(void *data, void *pointer) {
    struct mismatch {
        __kl::site at;
        const void *type;
        unsigned char alignment_log2, use;
    } const &m = *static_cast<mismatch *>(data);
    enum { STORE = 1, REFERENCE = 2 };
    unsigned alignment = 1u << m.alignment_log2, flags = m.use == STORE ? KL_CPU_WRITE : 0;
    if (__kl::word(pointer) % alignment)
        flags |= alignment * KL_CPU_ALIGN;
    else if (m.use == REFERENCE) /* which may never be used */
        return;
    __kl::ask(__kl::word(pointer), 0, flags | KL_CPU_SUSPECT);
}
#endif

namespace __kl {
__KL_CALLED inline void check_copy(const void *address, word size, unsigned flags) {
    check(address, size, flags);
}
} // namespace __kl

/* The linker's --wrap sends the C library's calls to the __wrap_ functions. */
#define __KL_COPY_HOOK(name, Source, read)                                                         \
    extern "C" void *__real_##name(void *, Source, size_t);                                        \
    __KL_HOOK void *__wrap_##name(void *to, Source from, size_t size) {                            \
        read;                                                                                      \
        __kl::check_copy(to, size, KL_CPU_WRITE);                                                  \
        return __real_##name(to, from, size);                                                      \
    }

__KL_COPY_HOOK(memcpy, const void *, __kl::check_copy(from, size, 0));
__KL_COPY_HOOK(memmove, const void *, __kl::check_copy(from, size, 0));
__KL_COPY_HOOK(memset, int, );

#endif /* GCC */

#if defined(__KL_CHECK) || defined(__KL_GUARD)
#define __KL_ALLOCATION_HOOK(name)                                                                 \
    extern "C" void *__real_##name(size_t);                                                        \
    __KL_HOOK void *__wrap_##name(size_t size) {                                                   \
        void *memory = __real_##name(size);                                                        \
        __kl::note_pointer(__kl::word(memory));                                                    \
        __kl::tell(KL_CPU_ALLOCATED, __kl::word(memory), size);                                    \
        return memory;                                                                             \
    }

__KL_ALLOCATION_HOOK(malloc);
__KL_ALLOCATION_HOOK(_Znwm) /* operator new */;
__KL_ALLOCATION_HOOK(_Znam) /* operator new[] */;
#endif

#ifdef __KL_HAS_MATH_OUTPUTS
/* These math functions give results through pointers. */
namespace __kl {
template <class Value> __KL_PART_OF_HOOK void give(Value *address, Value value) {
    ask(word(address), sizeof value, KL_CPU_WRITE);
    *address = value;
}
} // namespace __kl

#define __KL_MATH_HOOK(name, Real, Out, params, ...)                                               \
    extern "C" Real __real_##name params;                                                          \
    __KL_HOOK Real __wrap_##name params {                                                          \
        Out part;                                                                                  \
        Real result = __real_##name(__VA_ARGS__, &part);                                           \
        __kl::give(out, part);                                                                     \
        return result;                                                                             \
    }

#define __KL_MATH_HOOKS(suffix, Real)                                                              \
    __KL_MATH_HOOK(frexp##suffix, Real, int, (Real x, int *out), x)                                \
    __KL_MATH_HOOK(modf##suffix, Real, Real, (Real x, Real * out), x)                              \
    __KL_MATH_HOOK(remquo##suffix, Real, int, (Real x, Real y, int *out), x, y)                    \
    extern "C" void __real_sincos##suffix(Real, Real *, Real *);                                   \
    __KL_HOOK void __wrap_sincos##suffix(Real x, Real *sine, Real *cosine) {                       \
        Real first, second;                                                                        \
        __real_sincos##suffix(x, &first, &second);                                                 \
        __kl::give(sine, first);                                                                   \
        __kl::give(cosine, second);                                                                \
    }

__KL_MATH_HOOKS(, double);
__KL_MATH_HOOKS(f, float);
#endif

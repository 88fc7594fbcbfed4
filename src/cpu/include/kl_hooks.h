/* With -fsanitize=thread the compiler calls a hook before each memory access. These are ours; the
 * sanitizer's library is never linked. They serve two ends:
 * - Under check=True, each access is checked.
 * - A volatile access first lets the block's other threads run. So a thread can spin on a flag, and
 *   lanes that share volatile memory advance in step, as older warp-level code expects. */
#pragma once
#pragma GCC system_header

#define __KL_HOOK extern "C" __KL_ONCE __KL_UNCHECKED __attribute__((used))

#define __KL_ACCESS_HOOKS(prefix, verb, size, flags)                                               \
    __KL_HOOK void prefix##verb##size(void *address) {                                             \
        __kl::check(address, size, flags);                                                         \
    }                                                                                              \
    __KL_HOOK void prefix##volatile_##verb##size(void *address) {                                  \
        if (__kl::context->running) /* a volatile parameter is stored before that */               \
            __kl::yield();                                                                         \
        __kl::check(address, size, flags);                                                         \
    }

#define __KL_HOOKS_OF_SIZE(size)                                                                   \
    __KL_ACCESS_HOOKS(__tsan_, read, size, KL_CPU_ALIGNED)                                         \
    __KL_ACCESS_HOOKS(__tsan_, write, size, KL_CPU_ALIGNED | KL_CPU_WRITE)                         \
    __KL_UNALIGNED_HOOKS(size)

#ifdef __clang__
#define __KL_UNALIGNED_HOOKS(size)                                                                 \
    __KL_ACCESS_HOOKS(__tsan_unaligned_, read, size, 0)                                            \
    __KL_ACCESS_HOOKS(__tsan_unaligned_, write, size, KL_CPU_WRITE)
#else
#define __KL_UNALIGNED_HOOKS(size)
#endif

__KL_HOOKS_OF_SIZE(1);
__KL_HOOKS_OF_SIZE(2);
__KL_HOOKS_OF_SIZE(4);
__KL_HOOKS_OF_SIZE(8);
__KL_HOOKS_OF_SIZE(16);

__KL_HOOK void __tsan_read_range(void *address, long size) {
    __kl::check(address, size, 0);
}

__KL_HOOK void __tsan_write_range(void *address, long size) {
    __kl::check(address, size, KL_CPU_WRITE);
}

__KL_HOOK void __tsan_init() {}
__KL_HOOK void __tsan_func_entry(void *) {}
__KL_HOOK void __tsan_func_exit(void *) {}
__KL_HOOK void __tsan_vptr_read(void *) {}
__KL_HOOK void __tsan_vptr_update(void *, void *) {}

/* The linker's --wrap sends the C library's calls here. Newer Clang uses the __tsan names. */
#define __KL_COPY_HOOKS(name, Source, read)                                                        \
    extern "C" void *__real_##name(void *, Source, size_t);                                        \
    __KL_HOOK void *__wrap_##name(void *to, Source from, size_t size) {                            \
        read;                                                                                      \
        __kl::check(to, size, KL_CPU_WRITE);                                                       \
        return __real_##name(to, from, size);                                                      \
    }                                                                                              \
    __KL_HOOK void *__tsan_##name(void *to, Source from, size_t size) {                            \
        return __wrap_##name(to, from, size);                                                      \
    }

__KL_COPY_HOOKS(memcpy, const void *, __kl::check(from, size, 0));
__KL_COPY_HOOKS(memmove, const void *, __kl::check(from, size, 0));
__KL_COPY_HOOKS(memset, int, );

#define __KL_ALLOCATION_HOOK(name)                                                                 \
    extern "C" void *__real_##name(size_t);                                                        \
    __KL_HOOK void *__wrap_##name(size_t size) {                                                   \
        void *memory = __real_##name(size);                                                        \
        __kl::context->allocated(__kl::context, memory);                                           \
        return memory;                                                                             \
    }

__KL_ALLOCATION_HOOK(malloc);
__KL_ALLOCATION_HOOK(_Znwm) /* operator new */;
__KL_ALLOCATION_HOOK(_Znam) /* operator new[] */;

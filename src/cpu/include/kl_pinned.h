/* GCC cannot inline the hooks of its sanitizer, and a hook that looks up the thread-local context
 * costs ten times as much as the access. So on x86-64 guarded code keeps the context in r14, which
 * object.c reserves, and the assembler puts the test of the window in place of each call. */
#pragma once
#pragma GCC system_header

#if defined(__KL_GUARD) && defined(__x86_64__) && !defined(__clang__)
#define __KL_PINS_CONTEXT

static_assert(__builtin_offsetof(kl_cpu_context, windows) == 0 && sizeof(kl_cpu_window) == 24 &&
                  KL_CPU_WINDOWS == 256,
              "the assembly below knows these");

/* The address is in rdi. A load also goes to the hook if its value may hold a pointer. That call is
 * out of line, but returns straight to its place, whose line a report needs. The rewriter drops
 * assembly that has no word before it. */
__extension__ asm(R"(
.macro kl_guard to, hook, size, writes
.ifc \to, __asan_\hook\size\()_noabort@PLT
    .set .Lkl_is_hook, 1
    .set .Lkl_window, 24 * (2 * (.Lkl_places & 127) + \writes)
    .set .Lkl_places, .Lkl_places + 1
    cmp .Lkl_window(%r14), %rdi
    jb .Lkl_ask\@
    lea \size(%rdi), %rax
    cmp .Lkl_window + 8(%r14), %rax
    ja .Lkl_ask\@
.irp at, 0, 8
.if \at + 8 <= \size && !\writes
    mov \at(%rdi), %rax
    sub $65536, %rax
    shr $56, %rax
    jz .Lkl_ask\@
.endif
.endr
.Lkl_done\@:
.subsection 1
.Lkl_ask\@:
    lea .Lkl_window(%r14), %rsi
    lea .Lkl_done\@(%rip), %rax
    push %rax
    jmp __kl_\hook\size
.previous
.endif
.endm

.set .Lkl_places, 0
.macro call to:vararg
.set .Lkl_is_hook, 0
.irp size, 1, 2, 4, 8, 16
    kl_guard "\to", load, \size, 0
    kl_guard "\to", store, \size, 1
.endr
.if !.Lkl_is_hook
    callq \to
.endif
.endm
)");
#endif

namespace __kl {

/* Returns what r14 held, which a function that the device calls must put back. */
__KL_INLINED void *pin(void *value) {
#ifdef __KL_PINS_CONTEXT
    asm volatile("xchg %0, %%r14" : "+r"(value) : : "memory");
#endif
    return value;
}

__KL_INLINED kl_cpu_context *pinned_context() {
#ifdef __KL_PINS_CONTEXT
    kl_cpu_context *device;
    asm volatile("mov %%r14, %0" : "=r"(device));
    return device;
#else
    return context;
#endif
}

} // namespace __kl

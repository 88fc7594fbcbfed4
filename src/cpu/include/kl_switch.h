/* Switches from one thread of a block to another. Like cpu_abi.h, it is compiled into both the
 * device and each module.
 *
 * The switch is inlined, and tells the compiler that it overwrites nearly every register. So the
 * compiler saves only the values that are in use, and no call or return is mispredicted. */
#ifndef __KL_SWITCH_H
#define __KL_SWITCH_H

#include "cpu_abi.h"

/* Stops the caller in `from`, and jumps to `to` as if calling a function with that argument. When
 * the caller is resumed, the result is `from` again, and it arrives in a register. */
__attribute__((always_inline)) static inline kl_cpu_thread *__kl_switch(kl_cpu_thread *from,
                                                                        kl_cpu_thread *to) {
    // clang-format off
#if defined(__x86_64__)
    /* The next thread's frame nearly always lies one stride on. A branch on that lets the processor
     * read the frame before it has loaded the stack pointer, and so overlap several threads. */
    __asm__ volatile(
        "lea 1f(%%rip), %%rax\n"
        "mov %%rsp, (%1); mov %%rax, 8(%1); mov %%rbp, 16(%1); mov %%rbx, 24(%1)\n"
        "prefetcht0 4 * %c2(%%rsp)\n"
        "mov 16(%0), %%rbp; mov 24(%0), %%rbx\n"
        "lea %c2(%%rsp), %%rax; cmp (%0), %%rax; jne 2f\n"
        "mov %%rax, %%rsp; jmp *8(%0)\n"
        "2: mov (%0), %%rsp; jmp *8(%0)\n"
        "1:"
        : "+D"(to), "+S"(from)
        : "i"(KL_CPU_STACK_STRIDE)
        : "memory", "cc", "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
#ifdef __APX_F__
          "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28",
          "r29", "r30", "r31",
#endif
#ifdef __AVX512F__
          "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",
          "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31",
          "k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7",
#endif
          "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
          "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
          "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)");
#elif defined(__aarch64__)
    register kl_cpu_thread *x0 __asm__("x0") = to, *x1 __asm__("x1") = from;
    __asm__ volatile(
        "mov x9, sp; adr x16, 1f; stp x9, x16, [x1]; stp x29, x19, [x1, 16]\n"
        "ldp x9, x16, [x0]; ldp x29, x19, [x0, 16]; mov sp, x9; br x16\n"
        "1: hint 36" /* marks the target of a branch */
        : "+r"(x0), "+r"(x1)
        :
        : "memory", "cc", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
          "x13", "x14", "x15", "x16", "x17", "x18", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
          "x27", "x28", "x30",
#ifdef __ARM_FEATURE_SVE
          "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13",
          "p14", "p15",
#endif
          "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13",
          "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26",
          "v27", "v28", "v29", "v30", "v31");
    to = x0;
#else
    (void)from; /* On any other processor the device has switched already, and `to` is `from`. */
#endif
    // clang-format on
    return to;
}

#endif

/* The module's side of the checks on memory. kl_hooks.h has the compiler's calls of it.
 *
 *   __KL_GUARD   the default: an access inside its window is fine, and the device judges any other
 *   __KL_CHECK   check=True: the device sees every access, and the events of cpu_abi.h */
#pragma once
#pragma GCC system_header

#define __KL_PART_OF_HOOK __KL_UNCHECKED __KL_INLINED

/* A report finds the line of an access from the return addresses above `ask`. */
#if __has_attribute(nomerge)
#define __KL_CALLED __KL_UNCHECKED __attribute__((noinline, nomerge))
#else
#define __KL_CALLED __KL_UNCHECKED __attribute__((noinline))
#endif

#ifdef __KL_CHECK
#define __KL_RARELY
#else
#define __KL_RARELY __attribute__((cold))
#endif

/* For a function that calls check_by_hand for its accesses. Clang adds its guards after inlining.
 */
#ifdef __clang__
#define __KL_CHECKS_BY_HAND __KL_UNCHECKED __KL_INLINED
#else
#define __KL_CHECKS_BY_HAND __KL_UNCHECKED inline
#endif

namespace __kl {

typedef unsigned long word;

#ifdef __KL_CHECK
constexpr bool finds_races = true;
#else
constexpr bool finds_races = false;
#endif

/* The device needs the pointers that a kernel loads, to tell where they lead from an overrun. */
__KL_PART_OF_HOOK void note_pointer(word value) {
    kl_cpu_context *device = pinned_context();
    if (value >= KL_CPU_LOWEST_ADDRESS && !(value >> 56) &&
        device->pointers[(device->pointer_count - 1) % KL_CPU_POINTERS] != value)
        device->pointers[device->pointer_count++ % KL_CPU_POINTERS] = value;
}

__KL_PART_OF_HOOK void note_pointers(word address, word size) {
    typedef word __attribute__((aligned(1))) unaligned;
    for (word at = 0; size <= 8 * KL_CPU_POINTERS && at + 8 <= size; at += 8)
        note_pointer(*(const unaligned *)(address + at));
}

/* Ends the launch unless the device allows the access. Hooks leave all they can to this one
 * function, since each source compiles them anew. */
__KL_CALLED __KL_RARELY inline void ask(word address, word size, unsigned flags, word origin = 0,
                                        kl_cpu_window *window = nullptr) {
    kl_cpu_context *device = context;
    if (!device->running) /* the kernel's own function is storing its parameters */
        return;
    const kl_cpu_access access = {
        address, size, origin, flags, rank_for_checks(), __builtin_frame_address(0)};
    kl_cpu_window spare;
    window = window ? window : &spare;
    if (!device->allows(device, &access, window))
        fail(nullptr, {});
    if (flags & KL_CPU_NOTE && window->is_users)
        note_pointers(address, size);
}

__KL_PART_OF_HOOK bool is_inside(const kl_cpu_window &window, word address, word size) {
    return __builtin_expect(address >= window.low && address + size <= window.high, 1);
}

/* Checks an access of unknown origin. With no window, the hook's caller chooses one. */
__KL_PART_OF_HOOK void check(const volatile void *pointer, word size, unsigned flags,
                             kl_cpu_window *window = nullptr) {
    word address = word(pointer);
    if (size >= 8 && (!(flags & KL_CPU_WRITE) || flags & KL_CPU_SWAP))
        flags |= KL_CPU_NOTE;
#if defined(__KL_CHECK)
    ask(address, size, flags);
#elif defined(__KL_GUARD)
    word place = word(__builtin_return_address(0)) / 2 % KL_CPU_WINDOWS;
    window = window ? window : &pinned_context()->windows[(place & -2) | (flags & KL_CPU_WRITE)];
    if (size >> 32 || !is_inside(*window, address, size))
        ask(address, size, flags, 0, window);
    else if (flags & KL_CPU_NOTE && window->is_users)
        note_pointers(address, size);
#endif
}

#if defined(__KL_CHECK) || (defined(__KL_GUARD) && !defined(__clang__))
__KL_CALLED inline void check_by_hand(const volatile void *address, word size, unsigned flags) {
    check(address, size, flags | (size & (size - 1) ? 1 : size) * KL_CPU_ALIGN);
}
#else
inline void check_by_hand(const volatile void *, word, unsigned) {}
#endif

__KL_PART_OF_HOOK void tell(kl_cpu_event event, word first = 0, word second = 0, word third = 0) {
#ifdef __KL_CHECK
    if (context->running)
        context->tell(context, rank_for_checks(), event, first, second, third);
#endif
}

} // namespace __kl

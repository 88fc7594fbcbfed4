/* Atomic functions. Like CUDA's they order no other access. The overloads are CUDA's and no more,
 * because sources define the missing ones, such as atomicMax for float. */
#pragma once
#pragma GCC system_header

namespace __kl {

/* Replaces *address by change(*address), and returns what it was. A thread whose update changes
 * nothing may be polling. */
template <class Value, class Change>
__KL_CHECKS_BY_HAND Value update(Value *address, unsigned kind, Change change) {
    typedef typename choose<sizeof(Value) == 4, unsigned, unsigned long long>::type Wide;
    typedef typename choose<sizeof(Value) == 2, unsigned short, Wide>::type Word;
    check_by_hand(address, sizeof(Value), KL_CPU_WRITE | kind);
    Word *word = reinterpret_cast<Word *>(address);
    Word before = __atomic_load_n(word, __ATOMIC_RELAXED), after;
    do {
        after = bits_as<Word>(Value(change(bits_as<Value>(before))));
    } while (after != before && !__atomic_compare_exchange_n(word, &before, after, true,
                                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    if (after == before)
        may_be_spinning();
    return bits_as<Value>(before);
}

template <class Value> __KL_CHECKS_BY_HAND Value fetch_add(Value *address, Value value) {
    check_by_hand(address, sizeof(Value), KL_CPU_WRITE | KL_CPU_SUM);
    if (!value)
        may_be_spinning();
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

} // namespace __kl

#define __KL_SCOPES(define, name, ...)                                                             \
    define(name, __VA_ARGS__) define(name##_block, __VA_ARGS__) define(name##_system, __VA_ARGS__)

#define __KL_ATOMIC_FUNCTION(name, type, result)                                                   \
    inline type name(type *address, type value) {                                                  \
        return result;                                                                             \
    }
#define __KL_ATOMIC(name, type, result) __KL_SCOPES(__KL_ATOMIC_FUNCTION, name, type, result)

#define __KL_ATOMIC_CAS(name, type)                                                                \
    inline type name(type *address, type expected, type value) {                                   \
        return __kl::swap_if(address, expected, value);                                            \
    }

/* Templates, so that only those in use cost compile time. */
#define __KL_UPDATE(name, kind, expression)                                                        \
    template <class Value> inline Value name(Value *address, Value value) {                        \
        return update(address, kind, [=](Value old) { return expression; });                       \
    }

namespace __kl {
__KL_UPDATE(add_to, KL_CPU_SUM, old + value);
__KL_UPDATE(swap, KL_CPU_SWAP | KL_CPU_OVERWRITE, value);
__KL_UPDATE(keep_least, KL_CPU_EXTREME, value < old ? value : old);
__KL_UPDATE(keep_greatest, KL_CPU_EXTREME, value > old ? value : old);
__KL_UPDATE(and_into, KL_CPU_EXTREME, old &value);
__KL_UPDATE(or_into, KL_CPU_EXTREME, old | value);
__KL_UPDATE(xor_into, KL_CPU_SUM, old ^ value);
__KL_UPDATE(count_up, KL_CPU_SUM, old >= value ? 0 : old + 1);
__KL_UPDATE(count_down, KL_CPU_SUM, old == 0 || old > value ? value : old - 1);

template <class Value> inline Value swap_if(Value *address, Value expected, Value value) {
    return update(address, KL_CPU_SWAP, [=](Value old) { return old == expected ? value : old; });
}
} // namespace __kl

#define __KL_ORDERED_ATOMICS(type)                                                                 \
    __KL_ATOMIC(atomicMin, type, __kl::keep_least(address, value))                                 \
    __KL_ATOMIC(atomicMax, type, __kl::keep_greatest(address, value))                              \
    __KL_ATOMIC(atomicAnd, type, __kl::and_into(address, value))                                   \
    __KL_ATOMIC(atomicOr, type, __kl::or_into(address, value))                                     \
    __KL_ATOMIC(atomicXor, type, __kl::xor_into(address, value))

#define __KL_INTEGER_ATOMICS(type)                                                                 \
    __KL_ORDERED_ATOMICS(type)                                                                     \
    __KL_ATOMIC(atomicAdd, type, __kl::fetch_add(address, value))                                  \
    __KL_ATOMIC(atomicExch, type, __kl::swap(address, value))                                      \
    __KL_SCOPES(__KL_ATOMIC_CAS, atomicCAS, type)

__KL_INTEGER_ATOMICS(int);
__KL_INTEGER_ATOMICS(unsigned);
__KL_INTEGER_ATOMICS(unsigned long long);
__KL_ORDERED_ATOMICS(long long);
__KL_ATOMIC_CAS(atomicCAS, unsigned short);
__KL_ATOMIC(atomicSub, int, __kl::fetch_add(address, -value));
__KL_ATOMIC(atomicSub, unsigned, __kl::fetch_add(address, -value));
__KL_ATOMIC(atomicInc, unsigned, __kl::count_up(address, value));
__KL_ATOMIC(atomicDec, unsigned, __kl::count_down(address, value));
__KL_ATOMIC(atomicAdd, float, __kl::add_to(address, value));
__KL_ATOMIC(atomicAdd, double, __kl::add_to(address, value));
__KL_ATOMIC(atomicExch, float, __kl::swap(address, value));

/* Each component is updated atomically by itself. */
__KL_ATOMIC(atomicAdd, float2,
            make_float2(atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)));
__KL_ATOMIC(atomicAdd, float4,
            make_float4(atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y),
                        atomicAdd(&address->z, value.z), atomicAdd(&address->w, value.w)));

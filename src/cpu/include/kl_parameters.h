/* How a kernel's body gets its parameters. A GPU copies them as bytes, and runs no constructor or
 * destructor, which a class that owns device memory counts on. */
#pragma once
#pragma GCC system_header

namespace __kl {

template <unsigned... Index> struct indices {};
template <unsigned Count, unsigned... Index>
struct count_to : count_to<Count - 1, Count - 1, Index...> {};
template <unsigned... Index> struct count_to<0, Index...> { typedef indices<Index...> type; };

template <class Type, class From>
constexpr bool runs_code_to_copy = __is_constructible(Type, From) &&
                                   !__is_trivially_constructible(Type, From);

/* Whether the C++ ABI passes the type by its address, and leaves the caller to make the copy. */
template <class Type>
constexpr bool is_passed_by_address =
    !__is_trivially_copyable(Type) &&
    (!__has_trivial_destructor(Type) || runs_code_to_copy<Type, const Type &> ||
     runs_code_to_copy<Type, Type &&>);

/* One parameter's bytes, and how they are passed on. The optimiser does better with a real type. */
template <class Param, bool IsPlain> struct held {
    typedef Param passed;
    Param value;
    __KL_INLINED const Param &get() {
        return value;
    }
};

template <class Param> struct held<Param, false> {
    typedef typename choose<is_passed_by_address<Param>, Param &&, Param>::type passed;
    alignas(Param) char value[sizeof(Param)];
    __KL_INLINED Param &&get() {
        return static_cast<Param &&>(*reinterpret_cast<Param *>(value));
    }
};

template <class Target> struct held_reference {
    typedef Target &passed;
    Target *value;
    __KL_INLINED Target &get() {
        return *value;
    }
};

template <class Param> struct holder {
    typedef held<Param, __is_trivially_copyable(Param) &&
                            __is_trivially_constructible(Param, const Param &)>
        type;
};
template <class Target> struct holder<Target &> { typedef held_reference<Target> type; };

template <unsigned Index, class Param> struct numbered : holder<Param>::type {};

/* A kernel's body, which is a lambda with the kernel's parameters, and the values for those. */
template <class Body, class Indices, class... Param> struct closure;
template <class Body, unsigned... Index, class... Param>
struct closure<Body, indices<Index...>, Param...> : numbered<Index, Param>... {
    Body body;

    __KL_UNCHECKED void load(void *const *params) {
        (__builtin_memcpy((void *)&this->numbered<Index, Param>::value, params[Index],
                          sizeof(typename holder<Param>::type)),
         ...);
    }

    __KL_INLINED void operator()() {
        if constexpr ((is_same<typename holder<Param>::type::passed, Param> && ...)) {
            body(this->numbered<Index, Param>::get()...);
        } else { /* the same call, but with no copy */
            typedef void (Body::*by_address)(typename holder<Param>::type::passed...);
            auto function = reinterpret_cast<by_address>(&Body::operator());
            asm("" : "+m"(function));
            (body.*function)(this->numbered<Index, Param>::get()...);
        }
    }
};

/* An item of kl_cpu_kernel.pointees. What is incomplete counts as bytes. */
template <class Target, class = size_t> constexpr size_t size_if_known = 1;
template <class Target>
constexpr size_t size_if_known<Target, decltype(sizeof(Target))> = sizeof(Target);
template <class Param> constexpr size_t pointee = 0;
template <class Target>
constexpr size_t pointee<Target *> = 2 * size_if_known<Target> + is_same<Target, const Target>;
template <class Item, size_t Count> constexpr size_t pointee<Item (*)[Count]> = pointee<Item *>;

template <class Function> struct signature;
template <class... Param> struct signature<void(Param...)> {
    static constexpr unsigned long sizes[] = {sizeof(typename holder<Param>::type)..., 0};
    static constexpr unsigned long pointees[] = {pointee<Param>..., 0};

    template <class Body>
    using closure_of = closure<Body, typename count_to<sizeof...(Param)>::type, Param...>;
};

#ifdef __KL_HOST
/* A stub lists the address of each parameter's bytes. Those of a reference are a pointer. */
template <class Param> struct bytes_of {
    const volatile void *address;
    operator void *() const {
        return const_cast<void *>(address);
    }
};

template <class Target> struct bytes_of<Target &> {
    const volatile void *address;
    operator void *() const {
        return (void *)&address;
    }
};

template <int Count> struct addresses { void *items[Count]; };
template <class... Address> addresses(Address...) -> addresses<sizeof...(Address)>;
#endif

} // namespace __kl

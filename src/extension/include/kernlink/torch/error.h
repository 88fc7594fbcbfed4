/* torch's exceptions, and the macros that throw them. */
// Stands for c10/util/Exception.h c10/util/Logging.h
#ifndef KL_TORCH_ERROR_H
#define KL_TORCH_ERROR_H

#include "text.h"

namespace c10 {

class Error : public std::exception {
    std::string message_;

  public:
    explicit Error(std::string message) : message_(std::move(message)) {}
    const std::string &msg() const {
        return message_;
    }
    const char *what() const noexcept override {
        return message_.c_str();
    }
    const char *what_without_backtrace() const noexcept {
        return what();
    }
    virtual const char *kernlink_python_type() const {
        return "RuntimeError";
    }
};

#define KL_TORCH_ERROR_CLASS(name)                                                                 \
    struct name : Error {                                                                          \
        using Error::Error;                                                                        \
        const char *kernlink_python_type() const override {                                        \
            return #name;                                                                          \
        }                                                                                          \
    };
KL_TORCH_ERROR_CLASS(IndexError)
KL_TORCH_ERROR_CLASS(NotImplementedError)
KL_TORCH_ERROR_CLASS(OutOfMemoryError)
KL_TORCH_ERROR_CLASS(TypeError)
KL_TORCH_ERROR_CLASS(ValueError)

namespace kernlink {

/* Throws the parts as one message, or `otherwise` if there are none. */
template <class E, class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(const char *otherwise,
                                                       const Parts &...parts) {
    throw E(sizeof...(parts) ? str(parts...) : otherwise);
}

/* Lets more text follow a failed TORCH_CHECK_EQ, as in `TORCH_CHECK_EQ(a, b) << "why"`. */
struct Failure {
    std::string text;
    template <class T> Failure &operator<<(const T &more) {
        text += str(more);
        return *this;
    }
};

struct Thrower {
    [[noreturn]] void operator=(const Failure &failure) const {
        throw Error(failure.text);
    }
};

/* bridge.h defines it. */
template <class = void> void warn(const std::string &message);

} // namespace kernlink
} // namespace c10

/* These are statements that need no semicolon, as torch's are, and sources do leave it out. */
#define KL_TORCH_REQUIRE(type, condition, text, ...)                                               \
    if (__builtin_expect(!(condition), 0)) {                                                       \
        ::c10::kernlink::fail<::c10::type>("Expected " text " to be true, but got false.",         \
                                           ##__VA_ARGS__);                                         \
    }
#define TORCH_CHECK(condition, ...) KL_TORCH_REQUIRE(Error, condition, #condition, ##__VA_ARGS__)
#define STD_TORCH_CHECK TORCH_CHECK
#define TORCH_CHECK_WITH(type, condition, ...)                                                     \
    KL_TORCH_REQUIRE(type, condition, #condition, ##__VA_ARGS__)
#define TORCH_CHECK_INDEX(...) TORCH_CHECK_WITH(IndexError, __VA_ARGS__)
#define TORCH_CHECK_NOT_IMPLEMENTED(...) TORCH_CHECK_WITH(NotImplementedError, __VA_ARGS__)
#define TORCH_CHECK_TYPE(...) TORCH_CHECK_WITH(TypeError, __VA_ARGS__)
#define TORCH_CHECK_VALUE(...) TORCH_CHECK_WITH(ValueError, __VA_ARGS__)
#define TORCH_INTERNAL_ASSERT(condition, ...)                                                      \
    TORCH_CHECK(condition, #condition " INTERNAL ASSERT FAILED at \"", __FILE__, "\":", __LINE__,  \
                ". ", ##__VA_ARGS__)
#ifdef NDEBUG
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...)                                                      \
    while (false)                                                                                  \
    TORCH_INTERNAL_ASSERT(__VA_ARGS__)
#else
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY TORCH_INTERNAL_ASSERT
#endif

#define C10_THROW_ERROR(type, message) throw ::c10::type(message)
#define AT_ERROR(...) ::c10::kernlink::fail<::c10::Error>("", __VA_ARGS__)
#define AT_ASSERT(...)                                                                             \
    do {                                                                                           \
        TORCH_INTERNAL_ASSERT(__VA_ARGS__)                                                         \
    } while (false)
#define AT_ASSERTM AT_ASSERT

#define KL_TORCH_COMPARE(a, relation, b)                                                           \
    while (!((a)relation(b)))                                                                      \
    ::c10::kernlink::Thrower() = ::c10::kernlink::Failure()                                        \
                                 << "Check failed: " #a " " #relation " " #b " (" << (a)           \
                                 << " vs. " << (b) << "). "
#define TORCH_CHECK_EQ(a, b) KL_TORCH_COMPARE(a, ==, b)
#define TORCH_CHECK_NE(a, b) KL_TORCH_COMPARE(a, !=, b)
#define TORCH_CHECK_LT(a, b) KL_TORCH_COMPARE(a, <, b)
#define TORCH_CHECK_LE(a, b) KL_TORCH_COMPARE(a, <=, b)
#define TORCH_CHECK_GT(a, b) KL_TORCH_COMPARE(a, >, b)
#define TORCH_CHECK_GE(a, b) KL_TORCH_COMPARE(a, >=, b)
#if defined(KL_TORCH_FULL) && !defined(CHECK)
#define CHECK(condition)                                                                           \
    while (!(condition))                                                                           \
    ::c10::kernlink::Thrower() = ::c10::kernlink::Failure() << "Check failed: " #condition ". "
#endif

/* Sources for torch before 1.13 use these. Newer ones may define their own. */
#if defined(KL_TORCH_FULL) && !defined(CHECK_EQ)
#define CHECK_EQ TORCH_CHECK_EQ
#define CHECK_NE TORCH_CHECK_NE
#define CHECK_LT TORCH_CHECK_LT
#define CHECK_LE TORCH_CHECK_LE
#define CHECK_GT TORCH_CHECK_GT
#define CHECK_GE TORCH_CHECK_GE
#endif
#if defined(KL_TORCH_FULL) && !defined(AT_CHECK)
#define AT_CHECK TORCH_CHECK
#endif

#define TORCH_WARN(...) ::c10::kernlink::warn(::c10::str(__VA_ARGS__));
#define TORCH_WARN_ONCE(...)                                                                       \
    {                                                                                              \
        static bool kl_has_warned;                                                                 \
        if (!__atomic_exchange_n(&kl_has_warned, true, __ATOMIC_RELAXED))                          \
            TORCH_WARN(__VA_ARGS__)                                                                \
    }

#endif

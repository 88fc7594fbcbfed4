#include "base/interrupt.h"

#include "base/threads.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of the next three */
static struct sigaction earlier;
static int depth;
static bool is_handling;
static void (*_Atomic listener)(void);
static atomic_int holds;
static _Atomic pid_t interrupted; /* a child that is forked meanwhile is not */

static bool has_earlier_handler(void) {
    return earlier.sa_flags & SA_SIGINFO || earlier.sa_handler != SIG_DFL;
}

static void handle(int number, siginfo_t *info, void *context) {
    bool is_second = atomic_exchange(&interrupted, getpid()) != 0;
    int saved_errno = errno;
    if (listener)
        listener();
    errno = saved_errno;
    if (earlier.sa_flags & SA_SIGINFO) {
        earlier.sa_sigaction(number, info, context);
    } else if (has_earlier_handler()) {
        earlier.sa_handler(number);
    } else if (is_second || atomic_load(&holds) <= 0) {
        sigaction(number, &earlier, NULL);
        raise(number);
    }
}

static void install_handler(void) {
    sigaction(SIGINT, NULL, &earlier);
    struct sigaction ours = {.sa_sigaction = handle, .sa_flags = earlier.sa_flags | SA_SIGINFO};
    is_handling = earlier.sa_handler != SIG_IGN && sigaction(SIGINT, &ours, NULL) == 0;
}

static void restore_handler(void) {
    struct sigaction replaced;
    if (is_handling && sigaction(SIGINT, &earlier, &replaced) == 0 &&
        replaced.sa_sigaction != handle) /* someone has installed another meanwhile */
        sigaction(SIGINT, &replaced, NULL);
}

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void release_lock(void) {
    pthread_mutex_unlock(&lock);
}

/* The thread that watched may not be the one that the child has. */
static void after_fork_in_child(void) {
    if (depth)
        restore_handler();
    depth = 0;
    interrupted = 0;
    release_lock();
}

static void set_up(void) {
    pthread_atfork(take_lock, release_lock, after_fork_in_child);
}

void kl_interrupt_watch_here(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    take_lock();
    if (depth++ == 0)
        install_handler();
    release_lock();
}

void kl_interrupt_unwatch_here(void) {
    bool must_end = false;
    take_lock();
    if (depth && --depth == 0) {
        restore_handler();
        must_end = atomic_exchange(&interrupted, 0) && !has_earlier_handler();
    }
    release_lock();
    if (must_end)
        raise(SIGINT);
}

void kl_interrupt_watch(void) {
    if (kl_is_main_thread())
        kl_interrupt_watch_here();
}

void kl_interrupt_unwatch(void) {
    if (kl_is_main_thread())
        kl_interrupt_unwatch_here();
}

void kl_interrupt_listen(void (*function)(void)) {
    listener = function;
}

void kl_interrupt_hold(int change) {
    atomic_fetch_add(&holds, change);
}

bool kl_is_interrupted(void) {
    pid_t which = atomic_load(&interrupted);
    return which && which == getpid();
}

kl_error *kl_error_interrupted(void) {
    return kl_error_because(KL_REASON_INTERRUPTED, kl_error_new(KL_ERROR_SYSTEM, "interrupted"));
}

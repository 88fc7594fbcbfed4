/* Ctrl-C takes away the right to execute the module of each running launch. Every thread that is in
 * the module, or returns to it, then faults and leaves its kernel as after any crash. So no thread
 * stops inside the C library or while it holds a lock, and kernels need not poll for anything. */
#include "cpu/run/stop.h"

#include "base/interrupt.h"
#include "base/threads.h"

#include <elf.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/mman.h>

typedef struct launch {
    struct launch *next;
    const Elf64_Ehdr *module;
    bool is_stopped;
} launch;

/* The signal's handler never waits for the lock. It leaves a request, which the holder meets. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static launch *running;
static atomic_bool is_stop_requested;
static uintptr_t page_size;
/* Spares each launch two system calls. */
static _Thread_local enum { UNKNOWN_THREAD, MAIN_THREAD, OTHER_THREAD } this_thread;

static void allow_execution(const Elf64_Ehdr *module, bool is_allowed) {
    const Elf64_Phdr *segments = (const void *)((const char *)module + module->e_phoff);
    for (const Elf64_Phdr *s = segments; s < segments + module->e_phnum; s++) {
        if (s->p_type != PT_LOAD || !(s->p_flags & PF_X))
            continue;
        uintptr_t start = (uintptr_t)module + s->p_vaddr, skipped = start % page_size;
        mprotect((void *)(start - skipped), skipped + s->p_memsz,
                 PROT_READ | (s->p_flags & PF_W ? PROT_WRITE : 0) | (is_allowed ? PROT_EXEC : 0));
    }
}

static void meet_request(void) {
    while (is_stop_requested && pthread_mutex_trylock(&lock) == 0) {
        is_stop_requested = false;
        for (launch *l = running; l; l = l->next) {
            l->is_stopped = true;
            allow_execution(l->module, false);
        }
        pthread_mutex_unlock(&lock);
    }
}

static void request_stop(void) {
    is_stop_requested = true;
    meet_request();
}

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void release_lock(void) {
    pthread_mutex_unlock(&lock);
    meet_request();
}

/* Needs the lock. */
static bool is_being_stopped(const Elf64_Ehdr *module) {
    const launch *l = running;
    while (l && !(l->module == module && l->is_stopped))
        l = l->next;
    return l != NULL;
}

static void after_fork_in_child(void) {
    for (; running; running = running->next)
        allow_execution(running->module, true);
    this_thread = MAIN_THREAD;
    release_lock();
}

static void set_up(void) {
    page_size = getauxval(AT_PAGESZ);
    pthread_atfork(take_lock, release_lock, after_fork_in_child);
    kl_interrupt_listen(request_stop);
}

static void enter(launch *self) {
    take_lock();
    while (is_being_stopped(self->module)) {
        release_lock();
        sched_yield();
        take_lock();
    }
    self->next = running;
    running = self;
    release_lock();
}

static void leave(launch *self) {
    take_lock();
    launch **link = &running;
    while (*link && *link != self)
        link = &(*link)->next;
    if (*link) /* a forked child has an empty list */
        *link = self->next;
    if (self->is_stopped && !is_being_stopped(self->module))
        allow_execution(self->module, true);
    release_lock();
}

int kl_cpu_run_stoppably(const void *module, void (*run)(void *), void *argument) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    if (this_thread == UNKNOWN_THREAD)
        this_thread = kl_is_main_thread() ? MAIN_THREAD : OTHER_THREAD;
    bool watches = this_thread == MAIN_THREAD;
    if (watches)
        kl_interrupt_watch_here();
    launch self = {.module = module};
    enter(&self);
    bool is_refused = kl_is_interrupted();
    if (!is_refused)
        run(argument);
    leave(&self);
    if (watches)
        kl_interrupt_unwatch_here();
    return is_refused || self.is_stopped;
}

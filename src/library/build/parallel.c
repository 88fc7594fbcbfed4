#include "library/build/parallel.h"

#include "base/file.h"
#include "base/pool.h"
#include "base/progress.h"
#include "base/threads.h"

#include <pthread.h>

void kl_progress_show(const kl_recipe *recipe, const char *format, ...) {
    if ((recipe->flags & (KL_BUILD_PROGRESS | KL_BUILD_VERBOSE)) != KL_BUILD_PROGRESS)
        return;
    va_list args;
    va_start(args, format);
    kl_progress_vshow(format, args);
    va_end(args);
}

typedef enum state { WAITING, RUNNING, DONE } state;

typedef struct workers {
    kl_error *(*step)(kl_task *);
    const char *verb;
    kl_task *tasks;
    size_t count;

    pthread_mutex_t lock; /* guards the fields below */
    state *states;
    size_t started, failed_task;
    kl_error *error;
} workers;

static void show(const workers *w) {
    kl_buf names = {0};
    size_t done = 0, total = 0;
    for (size_t i = 0; i < w->count; i++) {
        if (w->tasks[i].is_bare)
            continue;
        total++;
        done += w->states[i] == DONE;
        if (w->states[i] == RUNNING)
            kl_buf_printf(&names, " %s", kl_path_base(w->tasks[i].source->path));
    }
    static const char filled[] = "############", empty[] = "------------";
    size_t length = total ? strlen(filled) * done / total : 0;
    if (names.size)
        kl_progress_show(w->tasks->tools->recipe, "%.*s%s [%zu/%zu] %s%s", (int)length, filled,
                         empty + length, done, total, w->verb, names.data);
    kl_buf_free(&names);
}

static void *work(void *argument) {
    workers *w = argument;
    pthread_mutex_lock(&w->lock);
    while (!w->error && w->started < w->count) {
        size_t index = w->started++;
        w->states[index] = RUNNING;
        show(w);
        pthread_mutex_unlock(&w->lock);
        kl_error *err = w->step(&w->tasks[index]);
        pthread_mutex_lock(&w->lock);
        w->states[index] = DONE;
        show(w);
        bool is_first = err && (!w->error || index < w->failed_task);
        kl_error_free(is_first ? w->error : err);
        if (is_first) {
            w->error = err;
            w->failed_task = index;
        }
    }
    pthread_mutex_unlock(&w->lock);
    return NULL;
}

kl_error *kl_tasks_run(kl_error *(*step)(kl_task *), const char *verb, kl_task *tasks,
                       size_t count) {
    workers w = {step, verb, tasks, count, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!(w.states = kl_calloc(count + 1, sizeof *w.states)))
        return kl_error_no_memory();
    size_t asked = tasks->tools->recipe->most_jobs, most = asked ? asked : kl_pool_cores();
    kl_threads_run(work, &w, count < most ? count : most);
    kl_free(w.states);
    return w.error;
}

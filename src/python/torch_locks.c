/* Under pybind11 a function holds the GIL from start to end, so an extension may keep state with no
 * lock. Here it calls torch through Python, which releases the GIL. So it holds one more lock, the
 * exclusive one. A thread never waits for that lock while it has the GIL. */
#include "python/torch_table.h"

#include <pthread.h>

static pthread_mutex_t exclusive = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_exclusive;

static void reset_in_child(void) {
    if (!is_exclusive)
        exclusive = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}

static void set_exclusive(bool wanted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (wanted == is_exclusive)
        return;
    pthread_once(&once, watch_forks);
    if (!wanted)
        pthread_mutex_unlock(&exclusive);
    else if (!PyGILState_Check())
        pthread_mutex_lock(&exclusive);
    else if (pthread_mutex_trylock(&exclusive) != 0)
        KL_WITHOUT_GIL(pthread_mutex_lock(&exclusive));
    is_exclusive = wanted;
}

void kl_py_torch_change_locks(int taken, int dropped, kl_torch_locks *before) {
    *before = (kl_torch_locks){.gil_state = -1, .was_exclusive = is_exclusive};
    if (dropped & KL_TORCH_GIL && PyGILState_Check())
        before->thread = PyEval_SaveThread();
    if ((taken | dropped) & KL_TORCH_EXCLUSIVE)
        set_exclusive(taken & KL_TORCH_EXCLUSIVE);
    if (taken & KL_TORCH_GIL)
        before->gil_state = (int32_t)PyGILState_Ensure();
}

void kl_py_torch_restore_locks(const kl_torch_locks *before) {
    if (before->gil_state >= 0)
        PyGILState_Release((PyGILState_STATE)before->gil_state);
    set_exclusive(before->was_exclusive);
    if (before->thread)
        PyEval_RestoreThread(before->thread);
}

/* Under pybind11 a function holds the GIL from start to end, so an extension may keep state with no
 * lock. Here it calls torch through Python, which releases the GIL. So it holds one more lock, the
 * exclusive one. A thread never waits for that lock while it has the GIL. */
#include "python/torch_table.h"

#include <pthread.h>

static pthread_mutex_t exclusive = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_exclusive;

static void set_exclusive(bool wanted) {
    if (wanted == is_exclusive)
        return;
    if (!wanted)
        pthread_mutex_unlock(&exclusive);
    else if (!PyGILState_Check())
        pthread_mutex_lock(&exclusive);
    else if (pthread_mutex_trylock(&exclusive) != 0)
        KL_WITHOUT_GIL(pthread_mutex_lock(&exclusive));
    is_exclusive = wanted;
}

static void reset_in_child(void) {
    if (!is_exclusive)
        exclusive = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void keep_others_out(PyObject *Py_UNUSED(capsule)) {
    set_exclusive(true);
}

/* A daemon thread that is inside one of torch's Python functions when Python ends aborts the
 * process. So the end waits for the lock, as it would for the GIL. Python drops the arguments of
 * its exit handlers once all of those have run. */
bool kl_py_torch_watch_process(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
    PyObject *module = PyImport_ImportModule("atexit");
    PyObject *result = module
                           ? PyObject_CallMethod(module, "register", "ON", &PyBool_Type,
                                                 PyCapsule_New(&exclusive, NULL, keep_others_out))
                           : NULL;
    Py_XDECREF(module);
    Py_XDECREF(result);
    return result != NULL;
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
    set_exclusive(before->was_exclusive || is_exclusive); /* Python cannot end meanwhile */
    if (before->thread)
        PyEval_RestoreThread(before->thread);
    set_exclusive(before->was_exclusive);
}

/* Ctrl-C during long work. The library sets no handler for it by itself: the command and a language
 * binding ask for one around a call. Child processes are then killed and no more are started, so
 * the call fails soon, and cleans up on its way out. */
#ifndef KL_BASE_INTERRUPT_H
#define KL_BASE_INTERRUPT_H

#include "base/error.h"

/* Only the process's first thread watches; on any other these do nothing. They may be nested. The
 * earlier handler is still called. If there was none, the process ends as it would have: at once if
 * there is nothing to clean up or at a second Ctrl-C, and else when the watch ends. */
void kl_interrupt_watch(void);
void kl_interrupt_unwatch(void);

/* These watch on any thread, for work that another library does on the first thread's behalf. */
void kl_interrupt_watch_here(void);
void kl_interrupt_unwatch_here(void);

/* Sets the one function that the signal's handler calls, once kl_is_interrupted is true. */
void kl_interrupt_listen(void (*function)(void));

/* Counts what must be cleaned up, such as a temporary folder: 1 for one more, and -1. */
void kl_interrupt_hold(int change);

bool kl_is_interrupted(void);
KL_MAKES_ERROR kl_error *kl_error_interrupted(void);

#endif

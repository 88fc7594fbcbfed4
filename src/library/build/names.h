/* Which definition, in which source, a name such as run<float> or Ops::run(int) needs. */
#ifndef KL_LIBRARY_BUILD_NAMES_H
#define KL_LIBRARY_BUILD_NAMES_H

#include "library/build/source.h"
#include "library/build/thunks.h"

/* Returns false if no definition fits. The strings of *out live in the definitions' arena. */
bool kl_thunk_for_name(kl_definitions *definitions, const char *name, kl_thunk *out);

/* Adds the name to those of the task that suits it best. kl_task_read must have run for each. */
kl_error *kl_name_give(const char *name, kl_task *tasks, size_t count);
/* Only finds that task. *owner starts NULL, and stays so if no definition fits. */
kl_error *kl_name_find_owner(const char *name, kl_task *tasks, size_t count, kl_task **owner);

/* Appends the names of private definitions that another source uses too, with spaces around each.
 */
void kl_names_list_contested(kl_task *tasks, size_t count, kl_buf *out);

#endif

/* Which definition, in which source, a name such as run<float> or Ops::run(int) needs. */
#ifndef KL_LIBRARY_BUILD_NAMES_H
#define KL_LIBRARY_BUILD_NAMES_H

#include "library/build/source.h"
#include "library/build/thunks.h"

/* Returns false if no definition fits. The strings of *out live in the definitions' arena. */
bool kl_thunk_for_name(kl_definitions *definitions, const char *name, kl_thunk *out);

/* Adds the name to those of the task that suits it best. kl_task_read must have run for each. */
kl_error *kl_name_give(const char *name, kl_task *tasks, size_t count);

/* Fails if a name that is compiled already may also mean a definition that is private to another
 * source. deps are the build's. *contested starts empty, and spares later calls from reading the
 * sources. *compiler_ran is set if they were read. */
kl_error *kl_name_check_sources(const kl_recipe *recipe, const kl_buf *deps, const char *name,
                                kl_buf *contested, bool *compiler_ran);

#endif

/* The doctor's account in terms of packages: what is wrong with one, and the commands that cure it.
 */
#ifndef KL_DOCTOR_REMEDY_H
#define KL_DOCTOR_REMEDY_H

#include "doctor/exam.h"

/* cure.c: each adds advice and commands to the finding's fix, for the package's own installer. */

/* "torchvision 0.20.1" */
const char *kl_package_title(kl_arena *arena, const kl_package *package);
/* PyTorch, JAX and their like, which a cure keeps as they are if it can. */
bool kl_is_framework(const kl_package *package);
void kl_cure_reinstall(kl_doctor *doctor, kl_finding *finding, const kl_package *package);
/* The same with a wheel for this interpreter, of a release that op, such as "<=", relates to it. */
void kl_cure_other_wheel(kl_doctor *doctor, kl_finding *finding, const kl_package *package,
                         const char *op);
/* Compiles it again if it was compiled here, and otherwise upgrades it. */
void kl_cure_rebuild(kl_doctor *doctor, kl_finding *finding, const kl_package *package);
/* Upgrades those of the two that are no framework. other may be NULL. */
void kl_cure_upgrade(kl_doctor *doctor, kl_finding *finding, const kl_package *package,
                     const kl_package *other);
/* Removes a package, and installs spec again if that is not NULL, since they share files. */
void kl_cure_replace(kl_doctor *doctor, kl_finding *finding, const kl_package *removed,
                     const char *spec);
/* Makes a requirement hold, by changing one side or the other. needer may be NULL. */
void kl_cure_requirement(kl_doctor *doctor, kl_finding *finding, const kl_package *needer,
                         const kl_requirement *requirement);
/* Installs the package that has finding->library. Returns false if none is known. */
bool kl_cure_library(kl_doctor *doctor, kl_finding *finding, const kl_package *needer);

/* installs.c: faults that a package's records show. A function that takes a finding restates it, or
 * adds one to the report if that is NULL. Each returns NULL if the package lacks the fault. */

kl_finding *kl_restate(kl_report *report, kl_finding *finding, kl_cause cause,
                       const kl_package *package);
/* Its wheel was for another Python, processor or C library. */
kl_finding *kl_check_wheel(kl_doctor *doctor, kl_report *report, kl_finding *finding,
                           const kl_package *package);
/* Files are missing. It is a warning if the package may work without them. */
kl_finding *kl_check_files(kl_doctor *doctor, kl_report *report, const kl_package *package);
/* A file is not as it was installed. It reads them all. */
kl_finding *kl_check_contents(kl_doctor *doctor, kl_report *report, const kl_package *package);
/* Another package, or another release of this one, has written to the same paths. It is a warning.
 * has_failed says that the files that are there now do not serve the user. */
kl_finding *kl_check_overlap(kl_doctor *doctor, kl_report *report, const kl_package *package,
                             bool has_failed);
/* Its first requirement that is not met, one on a framework before any other, or NULL. */
const kl_requirement *kl_find_unmet(const kl_package *package);
kl_finding *kl_explain_unmet(kl_doctor *doctor, kl_report *report, kl_finding *finding,
                             const kl_package *package, const kl_requirement *requirement);
/* The installed NumPy, if that is of release 2 or later. */
const kl_package *kl_find_numpy_2(kl_doctor *doctor);
kl_finding *kl_explain_numpy_1(kl_doctor *doctor, kl_report *report, kl_finding *finding,
                               const kl_package *package);

/* health.c */

/* Returns the path of a module of the package that was built for NumPy 1, or NULL. */
const char *kl_find_numpy_1_module(kl_doctor *doctor, const kl_package *package);
/* Adds what is most wrong with an installed package, if anything is. It runs no code. */
void kl_check_package(kl_doctor *doctor, kl_report *report, const kl_package *package);
/* The package that has this module, or the nearest above it, or NULL. */
const kl_package *kl_package_of_module(kl_doctor *doctor, const char *module);

/* blame.c */

/* Restates a finding about files as one about a package, with its cure, where one is at fault.
 * importer, which may be NULL, is the package whose code led to the load. */
void kl_blame(kl_doctor *doctor, kl_report *report, kl_finding *finding, const kl_package *importer,
              bool uses_torch);
/* The same for each error in the report on a file. */
void kl_blame_all(kl_doctor *doctor, kl_report *report, const char *path, bool uses_torch);

#endif

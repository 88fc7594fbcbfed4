/* The ways in. Each fills a report; kl_doctor_run, in doctor.c, picks one. */
#ifndef KL_DOCTOR_DOCTOR_H
#define KL_DOCTOR_DOCTOR_H

#include "doctor/exam.h"

/* doctor.c: judges a library that was just built, and is going to take the place of another path,
 * as any program would load it with no settings in its environment. The caller owns *out. */
kl_error *kl_doctor_check_built(const char *path, const char *destination, kl_report **out);

/* folder.c: each adds a member to group for every library inside. */
void kl_examine_folder(kl_doctor *doctor, const char *path, kl_report *group);
kl_error *kl_examine_wheel(kl_doctor *doctor, const char *path, kl_report *group);

/* trial.c: the only way in that runs a package's code. */
kl_error *kl_try_import(kl_doctor *doctor, const char *module, double seconds, kl_report *report);

/* import.c */
kl_error *kl_check_module_name(kl_doctor *doctor, const char *module);
/* Examines the files that importing the module would lead to. */
kl_error *kl_follow_import(kl_doctor *doctor, const char *module, kl_report *report);
/* Adds only the warnings of that: of other installs, and of device code. */
void kl_warn_of_import(kl_doctor *doctor, const char *module, kl_report *report);

/* message.c */
kl_error *kl_examine_message(kl_doctor *doctor, const char *text, kl_report *report);
/* guess.c: what an undefined symbol tells by itself. version may be NULL. */
void kl_guess_from_symbol(kl_report *report, const char *needer, const char *symbol,
                          const char *version);

/* environment.c, and machine.c for its second half */
void kl_survey_environment(kl_doctor *doctor, kl_report *report);
void kl_survey_machine(kl_doctor *doctor, kl_report *report);

#endif

/* The command lines of pip, uv, conda and apt. */
#ifndef KL_DOCTOR_INSTALLER_H
#define KL_DOCTOR_INSTALLER_H

#include "doctor/exam.h"

typedef enum kl_action { KL_INSTALL, KL_UPGRADE, KL_REINSTALL, KL_REBUILD, KL_REMOVE } kl_action;

/* The installer of a package, or for NULL the one that made the environment. */
kl_installer kl_installer_for(kl_doctor *doctor, const kl_package *package);
/* What that installer calls a Python distribution, or one of its own packages. */
const char *kl_installer_name(kl_doctor *doctor, kl_installer installer, const kl_package *package);
/* Adds the command to a finding. The specs end with NULL. */
void kl_add_command(kl_doctor *doctor, kl_finding *finding, kl_installer installer,
                    kl_action action, const char *const *specs);

#endif

/* Lets Ctrl-C stop kernels that are running. */
#ifndef KL_CPU_RUN_STOP_H
#define KL_CPU_RUN_STOP_H

/* Implements kl_cpu_host.run_stoppably. On the process's first thread it watches for Ctrl-C during
 * the call. On any other it is stopped only while some thread watches. */
int kl_cpu_run_stoppably(const void *module, void (*run)(void *), void *argument);

#endif

/* The cpu device: runs kernels that the host compiler built, on all cores.
 *
 *   device.c      loads modules, and is the table of operations
 *   image.c       reads the symbols of a module's file
 *   grid.c        shares a launch's blocks among the cores
 *   worker.c      is what each of those threads needs to run a kernel
 *   block.c       runs one block: its threads, barriers and warp operations
 *   fiber.c       sets a thread aside in mid-kernel, and resumes it
 *   stacks.c      maps a stack for each thread of a block
 *   signal.c      turns a kernel's crash into an error
 *   stop.c        stops kernels at Ctrl-C
 *   format.c      makes the text of one printf
 *   print_order.c orders a block's calls of printf
 *   print.c       orders the blocks' output, and writes it
 *   host.c        holds what a language binding does for the device, and the arrays of a call
 *
 * cpu/check judges what the kernels do. cpu/include/cpu_abi.h has what these share with the code
 * inside a module. */
#ifndef KL_CPU_RUN_DEVICE_H
#define KL_CPU_RUN_DEVICE_H

#include "device/device.h"

kl_device *kl_cpu_device(void);

/* As kl_device_ops.function. occurrence chooses among static kernels of one symbol. */
kl_error *kl_cpu_find_function(void *loaded, const char *name, size_t occurrence, kl_function *out);

/* Refuses a launch that only a GPU can run. */
kl_error *kl_cpu_check_launch(const kl_function *function, const kl_launch *launch);

/* Makes loaded code, which has not run, use the variables of earlier code. */
kl_error *kl_cpu_import(void *loaded, const kl_variable_import *imports, size_t count);

#endif

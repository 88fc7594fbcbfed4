/* A saved module. Numbers have 8 bytes, and a text or blob is as kl_buf_add_blob writes it. A list
 * is its count, then its items. An index counts from 1, and 0 means none.
 *
 *     KL_SAVED_MAGIC, the format
 *     the machine and KL_CPU_ABI, which code for the cpu device needs; KL_PROGRAM_FORMAT
 *     the request     path, flags, compiler, options, folders, defines, pieces
 *     the placement   name, architecture, whether that is fixed, whether it is the cpu, ordinal
 *     the log, and the two notes on built code that is left out
 *     units           flags, names, builds: architecture, image and compiler, program, deps
 *     the index of the latest compiled unit
 *     kernels         symbol and parameters, unit, whether it is original, other names
 *     aliases         name, signature, kind, and then a kernel, one with other types, or a dispatch
 *     values          a blob for each variable of each unit, which is empty for its first value
 *     SHA-256 of all the above
 *
 * Format 1 has no additions. After the latest compiled unit it gives the one whose variables are in
 * use, and each kernel has another flag after its unit. Its values are a list of unit, name, symbol
 * and value, in which the unit 0 means that one.
 *
 * Every later release must read each format. tests/formats has a sample of each. */
#ifndef KL_MODULE_SAVED_H
#define KL_MODULE_SAVED_H

#define KL_SAVED_MAGIC "kernlink module"

#ifdef __aarch64__
#define KL_SAVED_MACHINE "aarch64"
#else
#define KL_SAVED_MACHINE "x86_64"
#endif
/* The machine is saved as this if its code may use fused multiply-add, which an x86-64 may lack. */
#define KL_SAVED_MACHINE_WITH_FMA KL_SAVED_MACHINE "+fma"

enum { KL_MODULE_FORMAT = 2 };

enum { KL_SAVED_BUILT = 1, KL_SAVED_ADDITION = 2 };

enum {
    KL_SAVED_HAS_SOURCE = 1,
    KL_SAVED_RELOCATABLE = 2,
    KL_SAVED_LTO = 4,
    KL_SAVED_CHECK = 8,
    KL_SAVED_ANY_DRIVER = 16,
    KL_SAVED_UNCHECKED = 32,
};

enum { KL_SAVED_KERNEL, KL_SAVED_TYPED, KL_SAVED_DISPATCH };

#endif

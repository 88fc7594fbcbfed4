/* The Python interpreter that will do the loading, and where it finds modules. */
#ifndef KL_DOCTOR_INTERPRETER_H
#define KL_DOCTOR_INTERPRETER_H

#include "base/error.h"

typedef struct kl_interpreter {
    const char *command; /* sys.executable; NULL if there is no interpreter */
    const char *program; /* the ELF file that runs */
    const char *version, *prefix;
    kl_strings suffixes; /* of extension modules, in the order that import tries them */
    kl_strings builtins;
    kl_strings path;  /* sys.path, without the current folder */
    kl_strings sites; /* the part of path that is not the standard library */
    kl_buf answer;
} kl_interpreter;

/* Starts the interpreter once to ask it. It imports no package and runs no .pth file. Close *out
 * whatever the outcome; after a failure its command is NULL. */
kl_error *kl_interpreter_open(const char *command, kl_interpreter *out);
void kl_interpreter_close(kl_interpreter *python);

typedef enum kl_import_kind {
    KL_IMPORT_PACKAGE, /* path is its folder */
    KL_IMPORT_EXTENSION,
    KL_IMPORT_SOURCE,
    KL_IMPORT_NAMESPACE, /* a folder with no __init__, which counts only if nothing else does */
} kl_import_kind;

typedef struct kl_import {
    kl_import_kind kind;
    const char *path;
    const char *dir; /* the folder that was searched */
} kl_import;

typedef struct kl_imports {
    kl_import *items; /* the caller frees it */
    size_t count;
} kl_imports;

/* Everything in dirs that answers to one undotted name. import takes the first. */
kl_imports kl_interpreter_find(const kl_interpreter *python, kl_arena *arena,
                               const kl_strings *dirs, const char *name);

#endif

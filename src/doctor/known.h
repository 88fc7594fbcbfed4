/* What is known of particular names and libraries, and the advice that needs no file. The
 * examination of files and the reading of error messages both use it. */
#ifndef KL_DOCTOR_KNOWN_H
#define KL_DOCTOR_KNOWN_H

#include "doctor/report.h"
#include "symbol/name.h"

/* A runtime library that people forget to link. */
typedef struct kl_runtime {
    const char *library; /* how its file's name starts: "libstdc++.so" */
    const char *flag, *advice;
    const char *prefixes; /* of its symbols, with spaces between */
} kl_runtime;

const kl_runtime *kl_runtime_of_symbol(const char *symbol);
const kl_runtime *kl_runtime_of_library(const char *file_name);

/* As libIex-3_1.so.30 and libIex-3_2.so.31 are. */
bool kl_equal_but_for_numbers(const char *a, const char *b);
bool kl_is_driver_library(const char *name);
bool kl_is_nvidia_library(const char *name);
bool kl_is_torch_library(const char *name);
/* The C and C++ libraries and their like, which every process has. */
bool kl_is_base_library(const char *name);
bool kl_is_python_symbol(const char *symbol);
bool kl_is_torch_name(const kl_name *name);
bool kl_is_torch_symbol(const char *symbol);
/* Whether the name shows libstdc++'s newer ABI. */
bool kl_has_cxx11_abi(const char *symbol);

/* CUDA releases as the driver numbers them: "12.4" is 12040. */
unsigned kl_parse_release(const char *text);
const char *kl_release_text(kl_arena *arena, unsigned release);

#define KL_FATBIN_WRAPPER "__fatbinwrap_"
#define KL_DEVICE_REGISTRATION "__cudaRegisterLinkedBinary_"

/* The source file named in a symbol with one of those two prefixes. */
const char *kl_device_source(kl_arena *arena, const char *symbol);
/* The name without its parameters: "vtable for ns::Box<int>", "ns::scale<float>". */
const char *kl_short_name(kl_arena *arena, const kl_name *name);
/* The type to use in place of a template argument of name, or NULL. */
const char *kl_usual_substitute(const kl_name *name, const char **instead_of, const char **why);

/* Each of these adds the fix. needer is how to name the file at fault. */
void kl_advise_preload(kl_finding *finding, const kl_strings *paths);
void kl_advise_driver(kl_finding *finding, const char *library);
void kl_advise_empty_driver(kl_finding *finding);
void kl_advise_executable_stack(kl_finding *finding, const char *path);
void kl_advise_version(kl_finding *finding, const char *needer, const char *library,
                       const char *version);
void kl_advise_device_object(kl_finding *finding, const char *symbol);
void kl_advise_device_link(kl_finding *finding, const char *symbol);
void kl_advise_vtable(kl_finding *finding, const char *class_name);
/* The public function to call in place of a private one of PyTorch. False if none is known. */
bool kl_advise_public_api(kl_finding *finding, const kl_name *name);
/* Says that kernlink.torch.load builds an extension that cannot have this fault. */
void kl_advise_torch_load(kl_finding *finding);
/* The command that rebuilds a Python package from scratch. python may be NULL. */
void kl_advise_rebuild(kl_finding *finding, const char *python);

#endif

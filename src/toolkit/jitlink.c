#include "toolkit/jitlink.h"

#include "base/file.h"
#include "base/text.h"
#include "base/trace.h"
#include "toolkit/toolkit.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define PREFIX "libnvJitLink.so."

/* CUDA 12's wheels have a folder for each component. */
void kl_jitlink_list(kl_strings *out) {
    kl_toolkit_list_files(
        (const char *[]){PREFIX "13", PREFIX "12", "../../nvjitlink/lib/" PREFIX "12", NULL}, out);
}

void kl_device_runtime_list(kl_strings *out) {
    kl_toolkit_list_files(
        (const char *[]){"libcudadevrt.a", "../../cuda_runtime/lib/libcudadevrt.a", NULL}, out);
}

int kl_jitlink_major(const char *path) {
    const char *name = kl_path_base(path);
    return kl_starts_with(name, PREFIX) ? (int)strtol(name + strlen(PREFIX), NULL, 10) : 0;
}

/* Every release has the functions of its major version's first, under these names. */
static void *find(void *library, const char *name, int major, const char **missing) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "__%s_%d_0", name, major);
    void *function = dlsym(library, symbol);
    if (!function && !(function = dlsym(library, name)))
        *missing = name;
    return function;
}

kl_error *kl_jitlink_open(const char *path, kl_jitlink *out) {
    kl_trace("toolkit: loading %s", path);
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return kl_error_new(KL_ERROR_SYSTEM, "cannot be loaded: %s", dlerror());
    const char *missing = NULL;
#define FIND(name, ...)                                                                            \
    *(void **)&out->name = find(library, #name, kl_jitlink_major(path), &missing);
    KL_JITLINK_FUNCTIONS(FIND)
    return missing ? kl_error_new(KL_ERROR_SYSTEM, "has no function %s", missing) : NULL;
}

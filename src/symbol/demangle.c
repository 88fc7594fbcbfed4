#include "symbol/demangle.h"

#include "base/text.h"

#include <stdlib.h>

#ifdef KL_HAVE_LIBIBERTY
#include <libiberty/demangle.h>

/* The demangler keeps its work on the stack, so the name's length bounds the stack it needs. */
enum { LONGEST_NAME = 16384 };

static char *demangle(const char *symbol) {
    return cplus_demangle_v3(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT);
}
#else
/* From the static libsupc++, so that loading kernlink loads no libstdc++. */
char *__cxa_demangle(const char *symbol, char *buffer, size_t *length, int *status);

enum { LONGEST_NAME = 1024 };

static char *demangle(const char *symbol) {
    int status;
    return __cxa_demangle(symbol, NULL, NULL, &status);
}
#endif

char *kl_demangle(const char *symbol) {
    if (!kl_starts_with(symbol, "_Z") || strnlen(symbol, LONGEST_NAME + 1) > LONGEST_NAME)
        return NULL;
    char *text = demangle(symbol);
    char *copy = text ? kl_strdup(text) : NULL;
    free(text);
    return copy;
}

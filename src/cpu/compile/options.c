#include "cpu/compile/options.h"

#include "base/process.h"
#include "base/text.h"
#include "compile/cached.h"
#include "compile/options.h"
#include "cpu/compile/headers.h"
#include "image/elf.h"

#include <sys/utsname.h>

static const char *const gcc[] = {"g++", NULL}, *const any[] = {"c++", NULL};
static const char *const clang[] = {"clang++", NULL};

static bool is_program(const char *word) {
    char *found = kl_program_find(word);
    kl_free(found);
    return found != NULL;
}

static void add_identity(const kl_strings *command, kl_buf *identity) {
    static const char *const variables[] = {
        "CPATH", "CPLUS_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "LIBRARY_PATH", NULL};
    for (size_t i = 0; i < command->count; i++) {
        kl_buf_printf(identity, "%s\n", command->items[i]);
        kl_identity_add_program(identity, command->items[i]);
    }
    kl_identity_add_variables(identity, variables);
    struct utsname system = {0};
    uname(&system);
    kl_buf_printf(identity, "%s\n", system.machine);
}

kl_error *kl_host_find_compiler(const char *user, kl_strings *command, kl_buf *identity) {
    static const char *const usual[] = {"g++", "c++", "clang++"};
    const char *chosen = kl_env("CXX");
    if (chosen && is_program(chosen)) { /* a path may have spaces */
        kl_strings_add(command, chosen);
    } else {
        for (const char *c = chosen; c && *(c += strspn(c, " \t")); c += strcspn(c, " \t"))
            kl_strings_adopt(command, kl_strndup(c, strcspn(c, " \t")));
    }
    for (size_t i = 0; !command->count && i < KL_COUNT(usual); i++)
        if (is_program(usual[i]))
            kl_strings_add(command, usual[i]);
    if (command->failed)
        return kl_error_no_memory();
    if (!command->count)
        return kl_error_new(KL_ERROR_COMPILE,
                            "%s needs a C++ compiler, and PATH has no g++, c++ or "
                            "clang++\n  fix: install g++, or set CXX to a compiler",
                            user);
    if (!is_program(command->items[0]))
        return kl_error_new(KL_ERROR_COMPILE,
                            "%s needs a C++ compiler, and CXX names %s, which is not a "
                            "program\n  fix: set CXX to g++ or clang++, or unset it",
                            user, command->items[0]);
    add_identity(command, identity);
    return identity->failed ? kl_error_no_memory() : NULL;
}

kl_error *kl_cpu_compilers_find(const char *const *forced, kl_cpu_compilers *out,
                                kl_buf *identity) {
    kl_buf_printf(identity, "%s\nfma=%d\n", kl_host_headers_digest, kl_cpu_has_fma());
    kl_error *err = NULL;
    if (!forced)
        err = kl_host_find_compiler("the cpu device", &out->first, identity);
    if (err)
        return err;
    /* Clang evaluates a call's arguments from left to right, as nvcc does. */
    if (!forced && !kl_env("CXX") && !kl_equal(out->first.items[0], *clang) && is_program(*clang)) {
        out->second = out->first;
        out->first = (kl_strings){0};
        forced = clang;
    }
    if (forced) {
        kl_strings_add_all(&out->first, forced);
        add_identity(&out->first, identity);
    }
    return out->first.failed || identity->failed ? kl_error_no_memory() : NULL;
}

void kl_cpu_compilers_free(kl_cpu_compilers *compilers) {
    kl_strings_free(&compilers->first);
    kl_strings_free(&compilers->second);
}

/* Each compiler names itself in .comment. GCC is always there, since it made the start-up files. */
const char *const *kl_cpu_compiler_of(const char *code, size_t size) {
    kl_elf elf;
    kl_elf_section comment;
    kl_error *err = kl_elf_open(code, size, &elf);
    bool is_clang = !err && kl_elf_section_named(&elf, ".comment", &comment) &&
                    memmem(comment.data.data, comment.data.size, *clang, strlen("clang"));
    kl_error_free(err);
    const char *const *command = is_clang ? clang : is_program(*gcc) ? gcc : any;
    return !kl_env("CXX") && is_program(*command) ? command : NULL;
}

bool kl_cpu_has_fma(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("fma");
#else
    return true;
#endif
}

/* The runtime is C++17, which takes nearly all older code. */
static kl_error *take_standard(const char *value, kl_host_options *out) {
    if (!kl_is_one_of(value, strlen(value), "c++03 c++11 c++14 c++17 c++20"))
        return kl_error_new(KL_ERROR_COMPILE, "-std=%s is not one of c++03 to c++20", value);
    out->standard = kl_equal(value, "c++20") ? "-std=c++2a" : "-std=c++17";
    return NULL;
}

/* nvcc's host compiler also preprocesses device code, and sets the layout of its types. */
static kl_error *take_host_flags(const kl_option *option, kl_host_options *out) {
    static const char changes_kernels[] = "-D -U -I -i @ -Wp, -fsigned-char -funsigned-char "
                                          "-fshort- -fpack-struct";
    kl_strings flags = {0};
    kl_option_add_forwarded(option, "", &flags);
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < flags.count; i++)
        if (kl_starts_with_any(flags.items[i], changes_kernels))
            err =
                kl_error_new(KL_ERROR_COMPILE,
                             "-Xcompiler %s can change a kernel, and the cpu device does not apply "
                             "it\n  fix: give macros, folders and headers without -Xcompiler",
                             flags.items[i]);
    for (size_t i = 0; out->takes_machine_flags && i < flags.count; i++) {
        if (kl_starts_with(flags.items[i], "-m"))
            kl_strings_add(&out->flags, flags.items[i]);
        else if (kl_equal(flags.items[i], "-fopenmp"))
            kl_strings_add(&out->flags, "-D_OPENMP=201511");
    }
    kl_strings_free(&flags);
    return err;
}

static kl_error *take_option(const kl_option *option, kl_host_options *out) {
    kl_option_kind kind = option->entry->kind;
    if (!(option->entry->traits & KL_CPU_ACCEPTS))
        return kl_error_new(KL_ERROR_COMPILE,
                            "the option %s is not one of nvcc's or NVRTC's that the cpu device "
                            "knows\n  fix: check its spelling, or leave it out on this device",
                            *option->items);
    if (kind == KL_OPT_STANDARD)
        return take_standard(option->value, out);
    if (kind == KL_OPT_HOST_FLAGS)
        return take_host_flags(option, out);
    if (kind == KL_OPT_UNDEFINE)
        kl_strings_add(&out->undefined, option->value);
    else if (kind == KL_OPT_PRE_INCLUDE)
        kl_strings_add(&out->includes, option->value);
    else if (kind == KL_OPT_SYSTEM_DIR)
        kl_strings_add(&out->include_dirs, option->value);
    else if (kind == KL_OPT_NO_WARNINGS)
        out->is_quiet = true;
    else if (kind == KL_OPT_FMAD)
        out->forbids_fusing = kl_equal(option->value, "false");
    out->has_debug_info |= kind == KL_OPT_DEVICE_DEBUG;
    return NULL;
}

kl_error *kl_host_options_read(const kl_strings *options, kl_host_options *out) {
    out->standard = "-std=c++17";
    kl_error *err = NULL;
    kl_option option;
    for (const char *const *at = kl_strings_argv(options); !err && kl_option_next(&at, &option);)
        err = take_option(&option, out);
    return err;
}

void kl_host_options_free(kl_host_options *options) {
    kl_strings_free(&options->include_dirs);
    kl_strings_free(&options->undefined);
    kl_strings_free(&options->includes);
    kl_strings_free(&options->flags);
}

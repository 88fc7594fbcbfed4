/* kernlink build */
#include "cli/cli.h"

#include <stdio.h>

static const char help[] =
    "usage: kernlink build [OPTIONS] FILE... -o LIBRARY [-- COMPILER OPTIONS]\n"
    "\n"
    "Builds a shared library from .cu, C++ and C files, objects and archives. It sees\n"
    "to PIC, the device link and the CUDA runtime, and fails unless the library will\n"
    "load. Only what has changed is compiled again. It needs no GPU.\n"
    "\n"
    "  -o LIBRARY       such as libx.so\n"
    "  --device DEVICE  cpu, cuda or cuda:N. The default is KERNLINK_DEVICE, or else\n"
    "                   this GPU, or with none the cpu device\n"
    "  --arch ARCH      a GPU such as sm_90; repeated or with commas for several. The\n"
    "                   newest gets PTX too. With --device cuda and no GPU, the\n"
    "                   default is sm_75, sm_80 and sm_90\n"
    "  --name NAME      instantiate a template, as in 'run<float>'; may be repeated\n"
    "  -I DIR           look for headers in DIR\n"
    "  -D NAME[=VALUE]  define a macro\n"
    "  -L DIR           look for libraries in DIR, now and when the library loads\n"
    "  -l NAME          link a library, such as cublas\n"
    "  --rpath DIR      look in DIR first when it loads, as in --rpath '$ORIGIN'\n"
    "  --check          find bad accesses in kernels, and on the cpu device races\n"
    "  --no-check       on the cpu device, do not even check bounds\n"
    "  --verbose        print each command, and keep the files that it needs\n"
    "  --               pass the rest on, as nvcc spells it: -- -O3 --extended-lambda\n";

static int run(kl_cli_args *args) {
    const kl_strings *lists = args->lists;
    kl_build_opts opts = {.size = sizeof opts,
                          .output = kl_cli_last(args, KL_CLI_OUTPUT),
                          .archs = kl_strings_argv(&lists[KL_CLI_ARCHS]),
                          .options = kl_strings_argv(&lists[KL_CLI_OPTIONS]),
                          .include_dirs = kl_strings_argv(&lists[KL_CLI_DIRS]),
                          .defines = kl_strings_argv(&lists[KL_CLI_DEFINES]),
                          .names = kl_strings_argv(&lists[KL_CLI_NAMES]),
                          .library_dirs = kl_strings_argv(&lists[KL_CLI_LIBRARY_DIRS]),
                          .libraries = kl_strings_argv(&lists[KL_CLI_LIBRARIES]),
                          .run_paths = kl_strings_argv(&lists[KL_CLI_RUN_PATHS]),
                          .flags = args->check |
                                   (args->is_verbose ? KL_BUILD_VERBOSE : KL_BUILD_PROGRESS),
                          .device = kl_cli_last(args, KL_CLI_DEVICE)};
    kl_library *library = NULL;
    kl_error *err = kl_library_build(kl_strings_argv(&lists[KL_CLI_SOURCES]), &opts, &library);
    if (kl_library_fallback(library))
        kl_cli_note_fallback("built for", kl_library_fallback(library));
    fputs(kl_library_log(library), stderr);
    kl_library_close(library);
    return err ? kl_cli_fail(err) : KL_EXIT_OK;
}

int kl_cli_build(char **argv) {
    return kl_cli_run_compiler("build", help, argv, run);
}

/* The home has include/ and KL_LIBDIR/. It is the prefix of a CMake install, a build folder, or the
 * Python package, which pip puts in site-packages and the command in bin. */
#include "library/build/home.h"

#include "base/file.h"
#include "toolkit/toolkit.h"

#include <dlfcn.h>
#include <link.h>

/* The loader has no name for the program itself. */
static char *own_folder(void) {
    static const char anchor = 0;
    Dl_info info;
    struct link_map *map = NULL;
    dladdr1(&anchor, &info, (void **)&map, RTLD_DL_LINKMAP);
    char *file = kl_path_real(map && *map->l_name ? map->l_name : "/proc/self/exe");
    char *dir = file ? kl_path_dir(file) : NULL;
    kl_free(file);
    return dir;
}

static bool try_root(kl_arena *arena, const char *dir, const char *relative, kl_home *out) {
    char *root = kl_path_real(kl_arena_printf(arena, "%s/%s", dir, relative));
    const char *archive =
        root ? kl_arena_printf(arena, "%s/" KL_LIBDIR "/libkernlink_gemm.a", root) : "";
    if (kl_is_file(archive) && kl_is_file(kl_arena_printf(arena, "%s/include/kernlink.hpp", root)))
        *out = (kl_home){kl_arena_printf(arena, "%s/include", root),
                         kl_arena_printf(arena, "%s/" KL_LIBDIR, root), archive,
                         kl_arena_printf(arena, "%s/" KL_EXTENSION_DIR, root)};
    kl_free(root);
    return out->archive != NULL;
}

kl_home kl_home_find(kl_arena *arena) {
    static const char *const nearby[] = {".", "..", "../..", "../kernlink"};
    kl_home home = {0};
    char *own = own_folder();
    for (size_t i = 0; own && i < KL_COUNT(nearby) && !try_root(arena, own, nearby[i], &home);)
        i++;
    kl_free(own);
    kl_strings packages = {0};
    if (!home.archive)
        kl_toolkit_list_package_dirs(&packages);
    for (size_t i = 0;
         i < packages.count && !try_root(arena, packages.items[i], "kernlink", &home);)
        i++;
    kl_strings_free(&packages);
    return home;
}

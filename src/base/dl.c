/* dlopen hands back a loaded library that has the same path, so each copy gets a serial number. */
#include "base/dl.h"

#include "base/file.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each library for the cpu device has this code too, so a number also holds the counter's page. */
static uint64_t next_serial(void) {
    static _Atomic uint64_t count;
    return count++ << 40 | (uintptr_t)&count >> 12;
}

kl_error *kl_memory_file_new(const void *data, size_t size, int *fd) {
    int made = memfd_create("kernlink", MFD_CLOEXEC);
    if (made < 0)
        return kl_error_from_errno(errno, "cannot make a file in memory");
    kl_error *err = kl_fd_write(made, "a file in memory", data, size);
    if (err)
        close(made);
    else
        *fd = made;
    return err;
}

/* Descriptors are reused, so the path spells the number in binary, with "./" and "/", which change
 * nothing about the file. It has the number of the process, because a debugger opens it too. */
static void *open_from_memory(const void *code, size_t size) {
    int fd = -1;
    kl_error_free(kl_memory_file_new(code, size, &fd));
    if (fd < 0)
        return NULL;
    kl_buf path = {0};
    char process[32] = "";
    ssize_t length = readlink("/proc/self", process, sizeof process);
    kl_buf_printf(&path, "/proc/%.*s/fd/", length > 0 ? (int)length : 0, process);
    for (uint64_t bits = next_serial(); bits; bits >>= 1)
        kl_buf_puts(&path, bits & 1 ? "./" : "/");
    kl_buf_printf(&path, "%d", fd);
    void *library = path.failed ? NULL : dlopen(path.data, RTLD_NOW | RTLD_LOCAL);
    kl_buf_free(&path);
    close(fd);
    return library;
}

static kl_error *open_from_file(const void *code, size_t size, const char *dir, void **out) {
    char *path = kl_format("%s/.kernlink-%d-%" PRIu64 ".so", dir, getpid(), next_serial());
    kl_error *err = path ? kl_file_write(path, code, size) : kl_error_no_memory();
    if (!err && !(*out = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
        err = kl_error_new(KL_ERROR_DEVICE, "%s", dlerror());
    if (path)
        unlink(path);
    kl_free(path);
    return err;
}

kl_error *kl_dl_open_copy(const void *code, size_t size, const char *dir, void **out) {
    if (dir)
        return open_from_file(code, size, dir, out);
    if ((*out = open_from_memory(code, size)))
        return NULL;
    /* For a system without /proc, or one that forbids running anonymous files. */
    char *temporary = NULL;
    kl_error *err = kl_dir_make_temporary(&temporary);
    if (!err)
        err = open_from_file(code, size, temporary, out);
    kl_dir_remove(temporary);
    kl_free(temporary);
    return err;
}

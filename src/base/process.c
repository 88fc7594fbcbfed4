#include "base/process.h"

#include "base/file.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "base/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool is_changed(const char *entry, const char *const *changes) {
    size_t length = strcspn(entry, "=");
    for (; changes && *changes; changes++)
        if (strcspn(*changes, "=") == length && strncmp(*changes, entry, length) == 0)
            return true;
    return false;
}

static void build_environment(const char *const *changes, kl_strings *out) {
    for (char **entry = environ; entry && *entry; entry++)
        if (!is_changed(*entry, changes) && !kl_starts_with(*entry, "LC_ALL="))
            kl_strings_add(out, *entry);
    if (!is_changed("LC_ALL", changes))
        kl_strings_add(out, "LC_ALL=C");
    for (; changes && *changes; changes++)
        if (strchr(*changes, '='))
            kl_strings_add(out, *changes);
}

typedef struct command {
    const char *path, *const *argv, *const *env;
    int input;      /* or -1 for none */
    double seconds; /* or 0 for no limit */
} command;

/* Returns 0 or an errno value. The child gets default signal handling, whatever ours is. */
static int spawn(const command *c, int out, int err, pid_t *child) {
    kl_strings env = {0};
    build_environment(c->env, &env);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    int failure =
        env.failed ? ENOMEM : posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    if (!failure)
        failure = c->input < 0
                      ? posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0)
                      : posix_spawn_file_actions_adddup2(&actions, c->input, STDIN_FILENO);
    if (!failure)
        failure = posix_spawnp(child, c->path, &actions, &attributes, (char *const *)c->argv,
                               (char *const *)kl_strings_argv(&env));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    kl_strings_free(&env);
    return failure;
}

/* A compiler's driver leaves its own children running. They stay in our process group, so that the
 * terminal stops and ends them with us, and so must be found one by one. */
static void kill_family(pid_t parent) {
    kill(parent, SIGSTOP);
    kl_strings threads = {0};
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    kl_error_free(kl_dir_list(path, &threads));
    for (size_t i = 0; i < threads.count; i++) {
        kl_buf children = {0};
        snprintf(path, sizeof path, "/proc/%d/task/%.20s/children", parent, threads.items[i]);
        kl_error_free(kl_file_read(path, &children));
        char *rest = children.data;
        for (long child; rest && (child = strtol(rest, &rest, 10)) > 0;)
            kill_family((pid_t)child);
        kl_buf_free(&children);
    }
    kl_strings_free(&threads);
    kill(parent, SIGKILL);
}

static bool has_ended(pid_t child) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void keep_end(kl_buf *text) {
    const size_t kept = (size_t)1 << 20;
    if (text->size > 2 * kept) {
        memmove(text->data, text->data + text->size - kept, kept);
        kl_buf_truncate(text, kept);
    }
}

/* Reads both pipes, so that neither can fill and block the child. They may never end, since another
 * thread's fork can have taken their other ends along. */
static void drain(pid_t child, int out, int err, double seconds, kl_process_result *result) {
    enum { PAUSE_MS = 100 };
    struct pollfd pipes[] = {{.fd = out, .events = POLLIN}, {.fd = err, .events = POLLIN}};
    kl_buf *texts[] = {&result->out, &result->err};
    double deadline = now() + seconds;
    for (bool is_killed = false; pipes[0].fd >= 0 || pipes[1].fd >= 0 || seconds > 0;) {
        if (seconds > 0 && now() > deadline) {
            result->timed_out = !has_ended(child);
            kill_family(child);
            return;
        }
        if (seconds > 0)
            keep_end(&result->err);
        if (!is_killed && (is_killed = kl_is_interrupted()))
            kill_family(child);
        bool is_over = is_killed || has_ended(child);
        int ready = poll(pipes, 2, pipes[0].fd < 0 && pipes[1].fd < 0 ? 1 : PAUSE_MS);
        if (ready < 0 && errno == EINTR)
            continue;
        if (ready < 0 || (ready == 0 && is_over))
            return;
        for (size_t i = 0; i < 2; i++) {
            if (!pipes[i].revents)
                continue;
            char chunk[16384];
            ssize_t got = read(pipes[i].fd, chunk, sizeof chunk);
            if (got > 0)
                kl_buf_add(texts[i], chunk, (size_t)got);
            else if (got == 0 || errno != EINTR)
                pipes[i].fd = -1;
        }
    }
}

static void close_pair(int a, int b) {
    if (a >= 0)
        close(a);
    if (b >= 0)
        close(b);
}

static kl_error *run_child(const command *c, kl_process_result *result) {
    const char *name = c->argv[0];
    *result = (kl_process_result){0};
    if (kl_is_interrupted())
        return kl_error_interrupted();
    int out[2] = {-1, -1}, err[2] = {-1, -1};
    pid_t child = -1;
    int failure = pipe2(out, O_CLOEXEC) != 0 || pipe2(err, O_CLOEXEC) != 0
                      ? errno
                      : spawn(c, out[1], err[1], &child);
    close_pair(out[1], err[1]);
    if (!failure)
        drain(child, out[0], err[0], c->seconds, result);
    close_pair(out[0], err[0]);
    if (failure)
        return kl_error_from_errno(failure, "cannot run %s", name);

    int status = 0;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return kl_error_from_errno(errno, "cannot learn how %s ended (is SIGCHLD ignored?)",
                                       name);
    result->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (kl_is_interrupted() || result->status == 128 + SIGINT)
        return kl_error_interrupted();
    return result->out.failed || result->err.failed ? kl_error_no_memory() : NULL;
}

kl_error *kl_process_run(const char *const *argv, const char *const *env,
                         kl_process_result *result) {
    return kl_process_run_limited(argv, env, 0, result);
}

kl_error *kl_process_run_limited(const char *const *argv, const char *const *env, double seconds,
                                 kl_process_result *result) {
    kl_trace_command("run", argv);
    return run_child(&(command){argv[0], argv, env, -1, seconds}, result);
}

/* Sets *fd to a file in memory, whose number is none that the child's streams will replace. Close
 * it whatever the outcome. */
static kl_error *make_file(const char *name, const char *data, size_t size, int *fd) {
    enum { MAY_EXECUTE = 0x10 }; /* MFD_EXEC, which Linux refuses before 6.3 */
    int first = memfd_create(name, MFD_CLOEXEC | MAY_EXECUTE);
    if (first < 0)
        first = memfd_create(name, MFD_CLOEXEC);
    *fd = first < 0 ? -1 : fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    kl_error *err = *fd < 0 ? kl_error_from_errno(errno, "cannot run %s", name)
                            : kl_fd_write(*fd, name, data, size);
    close_pair(first, -1);
    return err;
}

kl_error *kl_process_run_embedded(const kl_embedded_file *program, size_t size, const kl_buf *input,
                                  kl_process_result *result) {
    *result = (kl_process_result){0};
    int code = -1, in = -1;
    kl_error *err = make_file(program->name, program->text, size, &code);
    if (!err)
        err = make_file(program->name, input->data, input->size, &in);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", code);
    if (!err)
        err =
            run_child(&(command){path, (const char *[]){program->name, NULL}, NULL, in, 0}, result);
    close_pair(code, in);
    return err;
}

void kl_process_result_free(kl_process_result *result) {
    kl_buf_free(&result->out);
    kl_buf_free(&result->err);
}

static bool is_executable(const char *path) {
    return kl_is_file(path) && access(path, X_OK) == 0;
}

char *kl_program_find(const char *name) {
    if (strchr(name, '/'))
        return is_executable(name) ? kl_strdup(name) : NULL;
    const char *path = kl_env("PATH");
    kl_strings dirs = {0};
    kl_strings_split(&dirs, path ? path : "/usr/bin:/bin", ':');
    char *found = NULL;
    for (size_t i = 0; i < dirs.count && !found; i++) {
        found = kl_path_join(dirs.items[i][0] ? dirs.items[i] : ".", name);
        if (found && !is_executable(found)) {
            kl_free(found);
            found = NULL;
        }
    }
    kl_strings_free(&dirs);
    return found;
}

char *kl_program_prefix(const char *path) {
    char *real = path ? kl_path_real(path) : NULL;
    char *bin = real ? kl_path_dir(real) : NULL;
    char *prefix = bin ? kl_path_dir(bin) : NULL;
    kl_free(bin);
    kl_free(real);
    return prefix;
}

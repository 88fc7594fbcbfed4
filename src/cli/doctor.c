/* kernlink doctor */
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "doctor/report.h"

#include <errno.h>
#include <glob.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "usage: kernlink doctor [OPTIONS] [PATH...]\n"
    "\n"
    "Says why a native library will not load or a module will not import, and prints\n"
    "the cure. With nothing to examine, it reports on every installed package, the\n"
    "driver, the GPUs and the compilers. Only --import runs a package's code.\n"
    "\n"
    "  PATH             a library, Python module, program, folder or wheel\n"
    "  --import MODULE  import it in a child process, and explain what happened\n"
    "  --timeout SECONDS  how long that may take (default: 60)\n"
    "  --error TEXT     an error message, a traceback or a symbol; - reads standard\n"
    "                   input, as does a pipe or file there when nothing is named\n"
    "  --python PYTHON  the interpreter that does the loading (default: that of\n"
    "                   this command's environment if run by its path, or python3)\n"
    "  --after PACKAGE  take this package as imported first; may be repeated\n"
    "  --json           print {\"path\", \"loads\", \"assumes\", \"findings\", \"notes\"},\n"
    "                   with \"reports\" for several files, a folder or a wheel\n"
    "\n"
    "The exit status is 0 if all will load, 1 if not, and 2 for wrong usage.\n";

typedef struct request {
    kl_doctor_opts opts;
    kl_strings paths, after;
    const char *timeout;
    bool json, wants_help;
} request;

static int parse(char **argument, request *r) {
    for (bool only_paths = false; *argument; argument++) {
        const char *text = *argument, *value = "", **slot = NULL;
        if (only_paths || text[0] != '-')
            kl_strings_add(&r->paths, text);
        else if (kl_equal(text, "--"))
            only_paths = true;
        else if (kl_equal(text, "-"))
            r->opts.error = text;
        else if (kl_cli_is_help(text))
            r->wants_help = true;
        else if (kl_equal(text, "--json"))
            r->json = true;
        else if (kl_cli_is_option("--import", &argument, &value))
            slot = &r->opts.module;
        else if (kl_cli_is_option("--error", &argument, &value))
            slot = &r->opts.error;
        else if (kl_cli_is_option("--python", &argument, &value))
            slot = &r->opts.python;
        else if (kl_cli_is_option("--timeout", &argument, &value))
            slot = &r->timeout;
        else if (kl_cli_is_option("--after", &argument, &value))
            kl_strings_add(&r->after, value ? value : "");
        else
            return kl_cli_misuse("doctor", "unknown option '%s'", text);
        if (!value)
            return kl_cli_misuse("doctor", "%s needs a value", text);
        if (slot && *slot)
            return kl_cli_misuse("doctor", "%.*s was given twice", (int)strcspn(text, "="), text);
        if (slot)
            *slot = value;
    }
    char *end = NULL;
    if (r->timeout && (!((r->opts.timeout = strtod(r->timeout, &end)) > 0) || *end))
        return kl_cli_misuse("doctor", "--timeout needs a number of seconds, not '%s'", r->timeout);
    return KL_EXIT_OK;
}

/* Whether some process has the pipe as its standard output or error. */
static bool has_writer(const struct stat *pipe) {
    glob_t outputs = {0};
    bool found = false;
    glob("/proc/[0-9]*/fd/[12]", GLOB_NOSORT, NULL, &outputs);
    for (size_t i = 0; i < outputs.gl_pathc && !found; i++) {
        struct stat info;
        found = stat(outputs.gl_pathv[i], &info) == 0 && info.st_ino == pipe->st_ino &&
                info.st_dev == pipe->st_dev;
    }
    globfree(&outputs);
    return found;
}

/* In `python app.py 2>&1 | kernlink doctor` the message may take long to come. But ssh and job
 * runners leave a pipe open with nothing behind it, and waiting on that would never end. */
static bool is_input_offered(void) {
    enum { GRACE_MS = 1000 };
    struct stat info;
    if (fstat(STDIN_FILENO, &info) != 0)
        return false;
    if (!S_ISFIFO(info.st_mode) && !S_ISSOCK(info.st_mode))
        return S_ISREG(info.st_mode);
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, GRACE_MS) > 0 || has_writer(&info) || poll(&input, 1, 0) > 0;
}

static kl_error *read_input(request *r, kl_buf *input) {
    bool asked = r->opts.error && kl_equal(r->opts.error, "-");
    bool offered = !r->paths.count && !r->opts.module && !r->opts.error && is_input_offered();
    if (!asked && !offered)
        return NULL;
    kl_error *err = kl_fd_read(STDIN_FILENO, "standard input", input);
    for (size_t i = 0; i < input->size; i++)
        if (!input->data[i])
            input->data[i] = ' ';
    if (asked || strspn(kl_buf_text(input), " \t\r\n") < input->size)
        r->opts.error = kl_buf_text(input);
    return err;
}

/* Whoever runs ENV/bin/kernlink means that environment, whichever is on PATH. A link is not
 * followed: pipx puts one on PATH, to an environment that has nothing else in it. */
static char *find_own_python(void) {
    char *dir = strchr(program_invocation_name, '/') ? kl_path_dir(program_invocation_name) : NULL;
    char *python = dir ? kl_path_join(dir, "python3") : NULL;
    char *venv = dir ? kl_path_join(dir, "../pyvenv.cfg") : NULL;
    char *conda = dir ? kl_path_join(dir, "../conda-meta") : NULL;
    bool is_environment = (venv && kl_is_file(venv)) || (conda && kl_is_dir(conda));
    char *found = python && is_environment && kl_is_file(python) ? kl_path_absolute(python) : NULL;
    kl_free(dir);
    kl_free(python);
    kl_free(venv);
    kl_free(conda);
    return found;
}

static int run(request *r) {
    char *own = r->opts.python ? NULL : find_own_python();
    r->opts.python = own ? own : r->opts.python;
    kl_buf input = {0}, text = {0};
    kl_report *report = NULL;
    r->opts.paths = kl_strings_argv(&r->paths);
    r->opts.after = kl_strings_argv(&r->after);
    kl_error *err =
        r->paths.failed || r->after.failed ? kl_error_no_memory() : read_input(r, &input);
    if (!err)
        err = kl_doctor_run(&r->opts, &report);
    kl_buf_free(&input);
    kl_free(own);
    if (err)
        return kl_cli_fail(err);
    const char *terminal = kl_env("TERM");
    bool colour =
        isatty(STDOUT_FILENO) && !kl_env("NO_COLOR") && terminal && !kl_equal(terminal, "dumb");
    if (r->json)
        kl_buf_puts(&text, kl_report_json(report));
    else
        kl_report_write_text(report, colour, &text);
    bool ok = kl_report_ok(report);
    kl_report_free(report);
    return kl_cli_print(&text) == KL_EXIT_OK && ok ? KL_EXIT_OK : KL_EXIT_FAILURE;
}

int kl_cli_doctor(char **argv) {
    request r = {.opts.size = sizeof r.opts};
    int status = parse(argv, &r);
    if (status == KL_EXIT_OK)
        status = r.wants_help ? kl_cli_help(help) : run(&r);
    kl_strings_free(&r.paths);
    kl_strings_free(&r.after);
    return status;
}

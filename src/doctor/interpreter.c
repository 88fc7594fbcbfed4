#include "doctor/interpreter.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

/* Runs under -S, and then calls site itself, with the parts that would run other code replaced.
 * PYTHONPATH comes as an argument, so that no file on it can pass for os or site. Each value is a
 * letter, its text and a NUL. */
static const char script[] =
    "import sys\n"
    "if sys.path[:1] == ['']: del sys.path[0]\n"
    "import _imp, os, site\n"
    "if sys.argv[1]: sys.path[:0] = sys.argv[1].split(':')\n"
    "def add_paths(folder, name, known):\n"
    "    try:\n"
    "        with open(os.path.join(folder, name), 'rb') as file: lines = "
    "file.read().splitlines()\n"
    "    except OSError: return\n"
    "    for line in map(os.fsdecode, lines):\n"
    "        path = os.path.abspath(os.path.join(folder, line.rstrip()))\n"
    "        if line[:1] != '#' and os.path.isdir(path) and path not in sys.path:\n"
    "            sys.path.append(path)\n"
    "site.addpackage = add_paths\n"
    "state = getattr(site, 'StartupState', add_paths)\n" /* Python 3.15 runs .pth code from here */
    "state._exec_imports = state._execute_start_entrypoints = lambda self: None\n"
    "site.execsitecustomize = site.execusercustomize = lambda: None\n"
    "site.main()\n"
    "own = os.path.dirname(os.__file__)\n"
    "values = ['', 'c' + sys.executable, 'e' + os.path.realpath('/proc/self/exe'),\n"
    "          'v' + sys.version.split()[0], 'r' + sys.prefix]\n"
    "values += ['x' + suffix for suffix in _imp.extension_suffixes()]\n"
    "values += ['b' + name for name in sys.builtin_module_names]\n"
    "values += ['ps'[path not in (own, own + '/lib-dynload')] + path\n"
    "           for path in sys.path if os.path.isdir(path)]\n"
    "sys.stdout.buffer.write(b'\\0'.join(map(os.fsencode, values)))\n";

static void read_answer(kl_interpreter *python) {
    const char *value = kl_buf_text(&python->answer), *end = value + python->answer.size;
    while ((value += strlen(value)) < end && *++value) { /* a wrapper may print something first */
        const char *text = value + 1;
        switch (*value) {
        case 'c':
            python->command = text;
            break;
        case 'e':
            python->program = text;
            break;
        case 'v':
            python->version = text;
            break;
        case 'r':
            python->prefix = text;
            break;
        case 'x':
            kl_strings_add(&python->suffixes, text);
            break;
        case 'b':
            kl_strings_add(&python->builtins, text);
            break;
        case 's':
            kl_strings_add(&python->sites, text);
            /* fall through */
        default:
            kl_strings_add(&python->path, text);
        }
    }
}

static kl_error *ask(const char *command, const char *const *env, kl_interpreter *out) {
    const char *path = kl_env("PYTHONPATH");
    const char *argv[] = {command, "-S", "-B", "-c", script, path ? path : "", NULL};
    kl_process_result result;
    kl_error *err = kl_process_run(argv, env, &result);
    if (!err && !result.status) {
        out->answer = result.out;
        result.out = (kl_buf){0};
        read_answer(out);
    }
    if (!err &&
        !(out->command && out->program && out->version && out->prefix && out->suffixes.count))
        err = kl_error_new(KL_ERROR_SYSTEM, "%s does not answer as Python 3 does%s%.300s", command,
                           result.err.size ? ": " : "", kl_buf_text(&result.err));
    kl_process_result_free(&result);
    if (err)
        kl_interpreter_close(out);
    return err;
}

/* The files under examination may be on LD_LIBRARY_PATH, so the interpreter gets that variable only
 * if it cannot start without. */
kl_error *kl_interpreter_open(const char *command, kl_interpreter *out) {
    static const char *const unset[] = {"LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT", "PYTHONPATH",
                                        NULL};
    *out = (kl_interpreter){0};
    kl_error *err = ask(command, unset, out);
    if (kl_error_code(err) == KL_ERROR_SYSTEM && kl_env("LD_LIBRARY_PATH")) {
        kl_error_free(err);
        err = ask(command, unset + 1, out);
    }
    return err;
}

void kl_interpreter_close(kl_interpreter *python) {
    kl_strings_free(&python->suffixes);
    kl_strings_free(&python->builtins);
    kl_strings_free(&python->path);
    kl_strings_free(&python->sites);
    kl_buf_free(&python->answer);
    *python = (kl_interpreter){0};
}

static void add_import(kl_imports *list, kl_import import) {
    char *real = kl_path_real(import.path);
    bool repeated = false;
    for (size_t i = 0; real && i < list->count && !repeated; i++) {
        char *other = kl_path_real(list->items[i].path);
        repeated = other && kl_equal(real, other);
        kl_free(other);
    }
    kl_free(real);
    if (!repeated)
        KL_APPEND(list->items, list->count, import);
}

/* Adds the files that are stem plus a suffix that import knows. */
static void add_files(const kl_interpreter *python, kl_arena *arena, const char *dir,
                      const char *stem, kl_imports *list) {
    static const char *const sources[] = {".py", ".pyc"};
    size_t native = python->suffixes.count;
    for (size_t i = 0; i < native + KL_COUNT(sources); i++) {
        const char *path = kl_arena_printf(
            arena, "%s%s", stem, i < native ? python->suffixes.items[i] : sources[i - native]);
        if (kl_is_file(path))
            add_import(list,
                       (kl_import){i < native ? KL_IMPORT_EXTENSION : KL_IMPORT_SOURCE, path, dir});
    }
}

static void add_folder(const kl_interpreter *python, kl_arena *arena, const char *dir,
                       const char *stem, kl_imports *list) {
    kl_imports init = {0};
    if (kl_is_dir(stem))
        add_files(python, arena, dir, kl_arena_printf(arena, "%s/__init__", stem), &init);
    if (init.count)
        add_import(list, (kl_import){KL_IMPORT_PACKAGE, stem, dir});
    kl_free(init.items);
    add_files(python, arena, dir, stem, list);
}

/* `pip install -e` with setuptools leaves __editable___NAME_finder.py, which has a line such as
 *     MAPPING = {'name': '/path/to/name'} */
static void add_editable(const kl_interpreter *python, kl_arena *arena, const char *dir,
                         const char *name, kl_imports *list) {
    kl_strings files = {0};
    kl_error_free(kl_dir_list(dir, &files));
    for (size_t i = 0; i < files.count; i++) {
        if (!kl_starts_with(files.items[i], "__editable__") ||
            !kl_ends_with(files.items[i], "_finder.py"))
            continue;
        kl_buf text = {0};
        kl_error_free(kl_file_read(kl_arena_printf(arena, "%s/%s", dir, files.items[i]), &text));
        const char *key = kl_arena_printf(arena, "'%s': '", name),
                   *at = strstr(kl_buf_text(&text), key);
        if (at) {
            at += strlen(key);
            const char *stem = kl_arena_printf(arena, "%.*s", (int)strcspn(at, "'"), at);
            add_folder(python, arena, kl_arena_take(arena, kl_path_dir(stem)), stem, list);
        }
        kl_buf_free(&text);
    }
    kl_strings_free(&files);
}

kl_imports kl_interpreter_find(const kl_interpreter *python, kl_arena *arena,
                               const kl_strings *dirs, const char *name) {
    kl_imports list = {0};
    for (size_t i = 0; i < dirs->count; i++) {
        const char *dir = kl_arena_printf(arena, "%s", dirs->items[i]);
        add_folder(python, arena, dir, kl_arena_printf(arena, "%s/%s", dir, name), &list);
    }
    bool has_regular = list.count;
    for (size_t i = 0; i < dirs->count && !has_regular; i++) {
        const char *dir = kl_arena_printf(arena, "%s", dirs->items[i]);
        const char *stem = kl_arena_printf(arena, "%s/%s", dir, name);
        if (kl_is_dir(stem))
            add_import(&list, (kl_import){KL_IMPORT_NAMESPACE, stem, dir});
    }
    for (size_t i = 0; i < dirs->count && !list.count; i++)
        if (kl_strings_has(&python->sites, dirs->items[i]))
            add_editable(python, arena, dirs->items[i], name, &list);
    return list;
}

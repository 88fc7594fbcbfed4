/* Really imports a module, in a child process, and explains what happened. */
#include "base/process.h"
#include "base/text.h"
#include "doctor/doctor.h"
#include "doctor/remedy.h"

#include <signal.h>

enum { IMPORTED = 107 }; /* the child's status, for a module that has closed the pipe */
#define MARK "\n-- the import failed --\n"

/* Takes the time limit and the modules. It watches both ways in which Python opens a library, and
 * tells of each event with a letter, a text and a NUL: l, g or m as it starts on a local or global
 * library or a module, and then d or f for done or failed; k with the file once all is imported. */
static const char script[] =
    "import sys, os, _imp, faulthandler\n"
    "limit, modules = float(sys.argv[1]), sys.argv[2:]\n"
    "del sys.argv[1:]\n"
    "out, pid = open(os.dup(1), 'wb', 0), os.getpid()\n"
    "os.dup2(2, 1)\n"
    "def tell(text):\n"
    "    if os.getpid() != pid: return\n"
    "    try: out.write(text.replace('\\0', ' ').encode('utf-8', 'surrogateescape') + b'\\0')\n"
    "    except (OSError, ValueError): pass\n"
    "def watch(function, describe):\n"
    "    def watched(*args):\n"
    "        tell(describe(*args))\n"
    "        try: result = function(*args)\n"
    "        except BaseException as error:\n"
    "            tell('f%s' % (error,))\n"
    "            raise\n"
    "        tell('d')\n"
    "        return result\n"
    "    return watched\n"
    "_imp.create_dynamic = watch(_imp.create_dynamic, lambda spec, *_:\n"
    "    'mg'[bool(sys.getdlopenflags() & os.RTLD_GLOBAL)] + str(spec.origin))\n"
    "try: import _ctypes\n"
    "except ImportError: pass\n"
    "else:\n"
    "    _ctypes.dlopen = watch(_ctypes.dlopen, lambda name, mode=0:\n"
    "        'lg'[bool(mode & os.RTLD_GLOBAL)] + os.fsdecode(name or ''))\n"
    "    if 'ctypes' in sys.modules: sys.modules['ctypes']._dlopen = _ctypes.dlopen\n"
    "faulthandler.enable(all_threads=False)\n"
    "faulthandler.dump_traceback_later(limit, exit=True)\n"
    "try:\n"
    "    for name in modules: __import__(name)\n"
    "    tell('k%s' % (getattr(sys.modules.get(name), '__file__', None) or '',))\n"
    "    os._exit(107)\n"
    "except BaseException:\n"
    "    sys.stderr = sys.__stderr__\n"
    "    sys.stderr.write('\\n-- the import failed --\\n')\n"
    "    sys.__excepthook__(*sys.exc_info())\n"
    "    sys.stderr.flush()\n"
    "os._exit(0)\n";

typedef struct trial {
    kl_doctor *doctor;
    kl_report *report;
    const char *module;
    kl_process_result result;
    kl_opening *openings;
    size_t count;
    const char *file; /* of the module, or ""; NULL unless the import worked */
} trial;

static void read_events(trial *t) {
    const char *event = kl_buf_text(&t->result.out), *end = event + t->result.out.size;
    for (; event < end; event += strlen(event) + 1) {
        const char *text = event + !!*event;
        if (*event == 'k')
            t->file = text;
        if (*event && strchr("lgm", *event)) {
            kl_opening opening = {text, .is_global = *event == 'g', .is_module = *event == 'm'};
            KL_APPEND(t->openings, t->count, opening);
        }
        for (size_t i = t->count; (*event == 'd' || *event == 'f') && i--;)
            if (!t->openings[i].has_returned) {
                t->openings[i].has_returned = true;
                t->openings[i].error = *event == 'f' ? text : NULL;
                break;
            }
    }
}

/* The process did not import what the model has to assume, and that is the fault. */
static void explain_order(const trial *t, const kl_opening *opening, const kl_report *part) {
    const char *package = part->assumes.items[part->assumes.count - 1];
    kl_finding *finding = kl_report_add(t->report, KL_CAUSE_LIBRARY_NOT_FOUND);
    kl_summary(finding, "%s loads only after import %s, which brings in libraries that it needs.",
               kl_path_base(opening->name), package);
    kl_evidence(finding, "The message: %.400s", opening->error);
    kl_fix(finding, "Import %s first. To try that, add --after %s.", package, package);
}

/* Examines a file in the process as it was just then. Returns whether that shows a fault. */
static bool explain_opening(const trial *t, size_t index, bool is_fatal) {
    const kl_opening *opening = &t->openings[index];
    kl_report *part = strchr(opening->name, '/') && kl_is_file(opening->name)
                          ? kl_report_new(opening->name)
                          : NULL;
    if (!part)
        return false;
    size_t before = t->report->finding_count;
    t->doctor->earlier = t->openings;
    t->doctor->earlier_count = index;
    kl_examine(t->doctor, opening->name, opening->is_module, part);
    t->doctor->earlier_count = 0;
    bool fails = !kl_report_ok(part), is_late = part->assumes.count > t->doctor->after.count;
    for (size_t i = 0; !is_fatal && i < part->finding_count; i++)
        kl_evidence(part->findings[i], "The import caught this error and went on.");
    if (fails) {
        part->verdict = KL_NO_FILE;
        kl_report_merge(t->report, part);
    } else if (is_late && is_fatal && opening->error) {
        explain_order(t, opening, part);
        fails = true;
    }
    if (!is_fatal)
        kl_report_soften(t->report, before);
    kl_report_free(part);
    return fails;
}

static bool worked_later(const trial *t, size_t index) {
    const char *name = kl_path_base(t->openings[index].name); /* libx.so.2 will do for libx.so */
    for (size_t i = index + 1; i < t->count; i++)
        if (!t->openings[i].error &&
            (t->openings[i].is_module ? kl_equal(t->openings[i].name, t->openings[index].name)
                                      : kl_starts_with(kl_path_base(t->openings[i].name), name)))
            return true;
    return false;
}

static bool is_fatal(const kl_opening *opening, const char *traceback) {
    return traceback && (opening->error ? *opening->error && strstr(traceback, opening->error)
                                        : !opening->has_returned);
}

/* Explains the innermost load that ended the import. */
static bool explain_fatal_load(const trial *t, const char *traceback) {
    enum { MOST_EXAMINED = 8 };
    for (size_t i = t->count, left = MOST_EXAMINED; left && i--;)
        if (is_fatal(&t->openings[i], traceback) && !worked_later(t, i) && left-- &&
            explain_opening(t, i, true))
            return true;
    return false;
}

static void explain_swallowed(const trial *t, const char *traceback) {
    enum { MOST_EXAMINED = 6 };
    for (size_t i = 0, left = MOST_EXAMINED; left && i < t->count; i++) {
        const kl_opening *opening = &t->openings[i];
        if (!opening->error || is_fatal(opening, traceback) || worked_later(t, i))
            continue;
        left--;
        if (!explain_opening(t, i, false))
            kl_report_note(t->report, "The import caught this and went on: %.*s",
                           (int)strcspn(opening->error, "\n"), opening->error);
    }
}

static const char *last_words(const trial *t) {
    const char *text = kl_buf_text(&t->result.err), *dump = strstr(text, "Fatal Python error");
    size_t end = kl_trimmed_length(text, dump ? (size_t)(dump - text) : strlen(text)), start = end;
    while (start && text[start - 1] != '\n' && end - start < 400)
        start--;
    return kl_arena_printf(t->doctor->arena, "%.*s", (int)(end - start), text + start);
}

static void explain_hang(const trial *t, double seconds) {
    const char *dump = strstr(kl_buf_text(&t->result.err), "Timeout (");
    const char *frame = dump ? strstr(dump, "File \"/") : NULL;
    for (const char *later = frame; later && (later = strstr(later, "\nThread ")); later++)
        frame = strstr(later, "File \"/"); /* the main thread comes last */
    kl_finding *finding = kl_report_add(t->report, KL_CAUSE_IMPORT_CRASHED);
    kl_summary(finding, "import %s had not finished after %g seconds, and was stopped.", t->module,
               seconds);
    if (frame)
        kl_evidence(finding, "It was in %.*s", (int)strcspn(frame, "\n"), frame);
    kl_fix(finding,
           "If it is only slow, as on a network file system, raise the limit with --timeout.");
}

static void explain_end(const trial *t) {
    int number = t->result.status - 128;
    const char *how = number > 0 && number < NSIG
                          ? kl_arena_printf(t->doctor->arena, "was ended by signal %d (%s)", number,
                                            strsignal(number))
                          : kl_arena_printf(t->doctor->arena, "ended the process with status %d",
                                            t->result.status);
    kl_report_settle(t->report);
    kl_finding *finding = kl_report_ok(t->report)
                              ? kl_report_add(t->report, KL_CAUSE_IMPORT_CRASHED)
                              : t->report->findings[0];
    if (*finding->summary && finding->cause != KL_CAUSE_IMPORT_CRASHED)
        kl_evidence(finding, "The import %s.", how);
    else
        kl_summary(finding, "import %s %s%s%s.", t->module, how, finding->package ? ", in " : "",
                   finding->package ? finding->package : "");
    for (size_t i = t->count; i--;)
        if (!t->openings[i].has_returned) {
            kl_evidence(finding, "It was loading %s", t->openings[i].name);
            break;
        }
    if (*last_words(t))
        kl_evidence(finding, "Its last words: %s", last_words(t));
    if (number == SIGILL)
        kl_fix(finding, "The code may use instructions that this processor lacks, such as AVX2. "
                        "Then install a build for older processors.");
    else if (number == SIGKILL)
        kl_fix(finding, "The kernel may have ended it for lack of memory.");
    else if (!finding->fix.count)
        kl_fix(finding, "Run it in a debugger, or with LD_DEBUG=libs, to see where it ends.");
}

/* A caught load error is the likelier cause of a failure that has no explanation of its own. */
static void promote_swallowed(kl_report *report, size_t first) {
    for (size_t i = 0; i < first; i++)
        if (report->findings[i]->is_error && report->findings[i]->cause < KL_CAUSE_RELEASE_MISMATCH)
            return;
    if (first < report->finding_count && report->findings[first]->cause < KL_CAUSE_NO_CODE_FOR_GPU)
        report->findings[first]->is_error = true;
}

static void explain_failure(const trial *t, double seconds) {
    const char *text = kl_buf_text(&t->result.err), *traceback = strstr(text, MARK);
    if (!traceback &&
        (t->result.timed_out || (t->result.status == 1 && strstr(text, "Timeout (")))) {
        explain_hang(t, seconds);
        return;
    }
    const char *dump = strstr(text, "Fatal Python error");
    text = traceback ? traceback + strlen(MARK) : dump ? dump : text;
    if (!explain_fatal_load(t, text))
        kl_error_free(kl_examine_message(t->doctor, text, t->report));
    if (!traceback)
        explain_end(t);
    if (kl_report_ok(t->report) && t->report->finding_count) /* as module-shadowed is */
        t->report->findings[0]->is_error = true;
    size_t first = t->report->finding_count;
    explain_swallowed(t, text);
    promote_swallowed(t->report, first);
}

/* The import can work and leave a package useless, as when only its empty folder is left. */
static void explain_success(const trial *t) {
    const char *said = kl_buf_text(&t->result.err);
    if (strstr(said, "compiled using NumPy 1.x"))
        kl_error_free(kl_examine_message(t->doctor, said, t->report));
    kl_report_soften(t->report, 0);
    explain_swallowed(t, NULL);
    const kl_package *package = kl_package_of_module(t->doctor, t->module);
    size_t first = t->report->finding_count;
    if (package)
        kl_check_package(t->doctor, t->report, package);
    if (*t->file)
        kl_report_soften(t->report, first);
    if (package)
        kl_report_note(t->report, "It is part of %s.", kl_package_title(t->doctor->arena, package));
    kl_warn_of_import(t->doctor, t->module, t->report);
}

kl_error *kl_try_import(kl_doctor *doctor, const char *module, double seconds, kl_report *report) {
    enum { GRACE = 2 };
    kl_error *err = kl_check_module_name(doctor, module);
    if (err)
        return err;
    kl_strings argv = {0};
    const char *limit = kl_arena_printf(doctor->arena, "%.0fe-3", seconds * 1000 + 1);
    kl_strings_add_all(&argv,
                       (const char *[]){doctor->python.command, "-B", "-c", script, limit, NULL});
    kl_strings_add_all(&argv, kl_strings_argv(&doctor->after));
    kl_strings_add(&argv, module);
    const char *locale = kl_env("LC_ALL");
    const char *env[] = {locale ? kl_arena_printf(doctor->arena, "LC_ALL=%s", locale) : "LC_ALL",
                         "PYTHON_COLORS=0", NULL};
    trial t = {doctor, report, module, .count = 0};
    err = argv.failed
              ? kl_error_no_memory()
              : kl_process_run_limited(kl_strings_argv(&argv), env, seconds + GRACE, &t.result);
    if (!err) {
        t.file = t.result.status == IMPORTED ? "" : NULL;
        read_events(&t);
        if (t.file)
            explain_success(&t);
        else
            explain_failure(&t, seconds);
        if (t.file && *t.file)
            report->path = kl_arena_strdup(&report->arena, t.file);
        kl_strings_free(&report->assumes);
        kl_strings_add_all(&report->assumes, kl_strings_argv(&doctor->after));
        report->verdict = t.file && kl_report_ok(report) ? KL_LOADS : KL_FAILS;
        report->title = NULL;
        report->subject = kl_arena_printf(&report->arena, "import %s", module);
    }
    kl_process_result_free(&t.result);
    kl_strings_free(&argv);
    kl_free(t.openings);
    return err;
}

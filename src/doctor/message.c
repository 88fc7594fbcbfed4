/* Error messages and tracebacks. The last line that the loader, the linker, Python or CUDA would
 * write is taken. If the file that it names is here and fails, that file is examined. Otherwise the
 * report says what the words alone tell. Any other exception is left to suspects.c. */
#include "base/text.h"
#include "doctor/doctor.h"
#include "doctor/known.h"
#include "doctor/suspects.h"
#include "symbol/name.h"

typedef struct message {
    kl_doctor *doctor;
    kl_report *report;
    const char *text;   /* all of it */
    const char *file;   /* what is named before the phrase, or "" */
    const char *needer; /* the same, fit for a sentence */
    const char *rest;   /* of the line, after the phrase */
    const char *line;
} message;

static const char *word_at(const message *m, const char *text) {
    text += strspn(text, " `'\"(");
    size_t length = strcspn(text, " \t`'\",:;()\\");
    while (length && text[length - 1] == '.')
        length--;
    return kl_arena_printf(&m->report->arena, "%.*s", (int)length, text);
}

static kl_finding *add(const message *m, kl_cause cause) {
    kl_finding *finding = kl_report_add(m->report, cause);
    kl_evidence(finding, "The message: %.400s", m->line);
    return finding;
}

/* Markdown takes the underscores at both ends of a pasted symbol for emphasis. */
static const char *with_underscores(const message *m, const char *symbol) {
    kl_name name;
    for (int last = 0; *symbol == 'Z' && last < 2; last++) {
        const char *whole = kl_arena_printf(&m->report->arena, "_%s%s", symbol, last ? "_" : "");
        if (kl_name_of_symbol(&m->report->arena, whole, &name) && name.is_cxx)
            return whole;
    }
    return symbol;
}

/* undefined symbol: NAME[, version VERSION] */
static void read_symbol(const message *m) {
    const char *version = strstr(m->rest, ", version "), *symbol = word_at(m, m->rest);
    const char *after = strstr(m->rest, symbol) + strlen(symbol);
    if (*after == '(' || kl_starts_with(after, "::") ||
        kl_starts_with(after, " for ")) /* demangled */
        symbol = m->rest + strspn(m->rest, " ");
    if (*symbol)
        kl_guess_from_symbol(m->report, m->needer, with_underscores(m, symbol),
                             version ? word_at(m, version + strlen(", version")) : NULL);
}

/* symbol NAME[,] version VERSION not defined in file LIBRARY, as older loaders say it */
static void read_versioned_symbol(const message *m) {
    const char *version = strstr(m->rest, " version ");
    kl_guess_from_symbol(m->report, m->needer, word_at(m, m->rest),
                         version ? word_at(m, version + strlen(" version")) : NULL);
}

/* undefined reference to `NAME' */
static void read_reference(const message *m) {
    const char *start = m->rest + strspn(m->rest, " `'\"");
    size_t length = strcspn(start, "'\"@");
    if (length)
        kl_guess_from_symbol(m->report, "The link",
                             kl_arena_printf(&m->report->arena, "%.*s", (int)length, start), NULL);
}

static void read_not_found(const message *m) {
    const char *name = *m->file ? m->needer : "a library";
    bool is_driver = kl_is_driver_library(name);
    kl_finding *finding = add(m, is_driver ? KL_CAUSE_DRIVER_MISSING : KL_CAUSE_LIBRARY_NOT_FOUND);
    kl_summary(finding,
               is_driver ? "%s is part of the NVIDIA driver, and is not found."
                         : "%s is not where the loader looks.",
               name);
    finding->library = *m->file ? name : NULL;
    if (strstr(m->rest, "Permission denied")) {
        finding->library = NULL;
        kl_summary(finding, "This user may not read %s.", name);
        kl_fix(finding, "Let the user read the file and enter each folder above it.");
    } else if (is_driver) {
        kl_advise_driver(finding, name);
    } else if (kl_is_torch_library(name)) {
        kl_fix(finding,
               "It is part of PyTorch: import torch before the extension. If you did, that "
               "PyTorch is another kind of build (CPU, CUDA or ROCm) or another release.");
    } else if (kl_starts_with(name, "libpython")) {
        kl_fix(finding, "It is the library of one Python release. Run that Python, with its lib "
                        "folder in LD_LIBRARY_PATH, or rebuild the file for the one that you run.");
    } else {
        kl_evidence(finding, "The loader says the same if another release is installed "
                             "(soname-mismatch), if the copy is for another machine "
                             "(wrong-architecture), or if only another file's RUNPATH leads to it "
                             "(runpath-not-inherited).");
        kl_fix(finding, "Install the %s that has %s, or add its folder to LD_LIBRARY_PATH.",
               kl_is_nvidia_library(name) ? "release of CUDA" : "package", name);
    }
}

/* LIBRARY: version `VERSION' not found (required by FILE) */
static void read_version(const message *m) {
    const char *version = word_at(m, m->rest), *by = strstr(m->rest, "required by");
    const char *needer = by ? kl_path_base(word_at(m, by + strlen("required by"))) : "the file";
    kl_finding *finding = add(m, KL_CAUSE_SYMBOL_VERSION_MISSING);
    kl_summary(finding, "%s needs version %s of %s: it was built on a newer system.", needer,
               version, m->needer);
    kl_evidence(finding, "If a newer copy of that library is installed too, as conda's and the "
                         "system's often both are, the cause is library-shadowed.");
    kl_advise_version(finding, needer, m->needer, version);
}

static void read_module_init(const message *m) {
    const char *init = word_at(m, m->rest);
    kl_finding *finding = add(m, KL_CAUSE_MODULE_INIT_MISSING);
    kl_summary(finding, "The module does not export %s.", *init ? init : "its init function");
    kl_fix(finding,
           "Make the module's name in its source agree with the file's name, and declare the "
           "function with PyMODINIT_FUNC. Load a library of PyTorch operators with "
           "torch.ops.load_library, and do not import it.");
}

/* The name in quotes may be that of a module which hides the one meant. */
static void read_wrong_module(const message *m) {
    const char *module = word_at(m, m->rest);
    kl_finding *finding = add(m, KL_CAUSE_MODULE_SHADOWED);
    kl_summary(finding,
               "import %s may have found a script or source folder of that name, and "
               "not the installed package.",
               module);
    kl_evidence(finding,
                "A circular import, or another release of the package, gives the same message.");
    kl_fix(finding, "In the folder where it fails, see what is imported:");
    kl_paste(finding, "kernlink doctor --import %s", kl_quote(finding->arena, module));
}

static void read_stack(const message *m) {
    kl_finding *finding = add(m, KL_CAUSE_EXECUTABLE_STACK);
    kl_summary(finding, "%s asks for an executable stack, which glibc 2.41 and later refuse.",
               m->needer);
    kl_advise_executable_stack(finding, NULL);
}

/* Each summary and note may have one %s, for the file. */
static const struct phrase {
    const char *text;
    void (*read)(const message *m);
    kl_cause cause;
    bool is_vague; /* counts only if the text has no other phrase */
    const char *summary, *fix;
    const char *note;  /* for a refusal by the system's policy, which is none of the causes */
    const char *later; /* must follow on the line, if set */
} phrases[] = {
    {"undefined symbol:", read_symbol, .fix = NULL},
    {"undefined reference to", read_reference, .fix = NULL},
    {"cannot open shared object file", read_not_found, .fix = NULL},
    {" => not found", read_not_found, .fix = NULL}, /* from ldd */
    {"symbol ", read_versioned_symbol, .later = " not defined in file "},
    {"version `", read_version, .later = "not found"},
    {"version ", read_version, .later = " not found"},
    {"cannot enable executable stack", read_stack, .fix = NULL},
    {"ELF load command address/offset not", NULL, KL_CAUSE_NOT_A_LIBRARY,
     .summary = "%s is damaged: a segment is not page-aligned, as after patchelf and then strip.",
     .fix = "Install it again, or build it again and run patchelf last."},
    {"failed to map segment",
     .note = "%s could not be mapped. Its folder may be mounted noexec, as /tmp "
             "often is (see findmnt -T FILE), or the process is out of memory (see ulimit -v)."},
    {"partially initialized module '", read_wrong_module, .is_vague = true},
    {"AttributeError: module '", read_wrong_module, .later = "has no attribute", .is_vague = true},
    {"Bus error", NULL, KL_CAUSE_FILE_TRUNCATED,
     .summary = "If the process died while it loaded a library, that file ends too early.",
     .fix = "Run kernlink doctor on the package's folder to find the file, and install it again. "
            "If it died later, check the free space in /dev/shm.",
     .is_vague = true},
    {"only ET_DYN and ET_EXEC", NULL, KL_CAUSE_NOT_A_LIBRARY,
     .summary = "%s is an object file, not a shared library.",
     .fix = "Link it with -shared, and without -c."},
    {"ELF file OS ABI invalid", NULL, KL_CAUSE_WRONG_ARCHITECTURE,
     .summary = "%s is built for another operating system.",
     .fix = "Install or build it for this one."},
    {"ELF load command past end of file", NULL, KL_CAUSE_FILE_TRUNCATED,
     .summary = "%s ends too early.",
     .fix = "Check the free disk space, then download or install it again."},
    {"any more object with static TLS", NULL, KL_CAUSE_STATIC_TLS_EXHAUSTED,
     .summary =
         "Too many libraries with initial-exec thread-local storage were opened after start-up.",
     .fix = "Import the package that fails first, or put its library in LD_PRELOAD."},
    {"Found no NVIDIA driver", NULL, KL_CAUSE_DRIVER_MISSING,
     .summary = "The NVIDIA driver is not found.",
     .fix = "Install the driver, or start the container with GPU access: docker run --gpus all."},
    {"driver on your system is too old", NULL, KL_CAUSE_DRIVER_TOO_OLD,
     .summary = "PyTorch was built for a newer CUDA than the driver serves.",
     .fix = "Upgrade the NVIDIA driver, or install a PyTorch for an older CUDA."},
    {"is not compatible with the current PyTorch", NULL, KL_CAUSE_NO_CODE_FOR_GPU,
     .summary = "This PyTorch has no code for the GPU.",
     .fix = "Install a PyTorch whose torch.cuda.get_arch_list() covers the GPU."},
    {"mismatches the version that was used to compile", NULL, KL_CAUSE_TWO_CUDA_RUNTIMES,
     .summary = "nvcc and PyTorch are of different major releases of CUDA.",
     .fix = "Set CUDA_HOME to a toolkit of PyTorch's release, or install a PyTorch for nvcc's."},
    {"does not define module export function", read_module_init, .fix = NULL},
    {"does not define init function", read_module_init, .fix = NULL},
    {"invalid ELF header", NULL, KL_CAUSE_NOT_A_LIBRARY,
     .summary = "%s is not an ELF library. It may be a Git LFS pointer, a linker script, or built "
                "for macOS or Windows.",
     .fix = "Get the real file for Linux: run git lfs pull, or install it again."},
    {"file too short", NULL, KL_CAUSE_NOT_A_LIBRARY,
     .summary =
         "%s has fewer than 64 bytes: it is empty, or a symbolic link that was unpacked as text.",
     .fix = "Restore the link, or check the free disk space and install it again."},
    {"cannot dynamically load", NULL, KL_CAUSE_NOT_A_LIBRARY,
     .summary = "%s is a program, not a shared library.", .fix = "Link it with -shared."},
    {"cannot read file data", NULL, KL_CAUSE_FILE_TRUNCATED,
     .summary = "%s ends too early, or is a folder.",
     .fix = "Check the free disk space, then download or install it again."},
    {"wrong ELF class", NULL, KL_CAUSE_WRONG_ARCHITECTURE,
     .summary = "%s is built for another word size than the program.",
     .fix = "Install or build it for the program's architecture."},
    {"cannot allocate memory in static TLS block", NULL, KL_CAUSE_STATIC_TLS_EXHAUSTED,
     .summary =
         "%s uses initial-exec thread-local storage, and the loader's reserve for that is used up.",
     .fix = "Put the library in LD_PRELOAD, import it first, or rebuild it without "
            "-ftls-model=initial-exec."},
    {"Python version mismatch", NULL, KL_CAUSE_PYTHON_VERSION_MISMATCH,
     .summary = "The module was built for another Python.",
     .fix = "Run that Python, or rebuild the module with this one."},
    {"no kernel image is available", NULL, KL_CAUSE_NO_CODE_FOR_GPU,
     .summary = "A library has no code for this GPU.",
     .fix = "Install a build for the GPU's compute capability, or rebuild with that in -gencode, "
            "TORCH_CUDA_ARCH_LIST or CMAKE_CUDA_ARCHITECTURES."},
    {"PTX was compiled with an unsupported toolchain", NULL, KL_CAUSE_PTX_TOO_NEW,
     .summary = "A library has only PTX for this GPU, from a newer CUDA than the driver's.",
     .fix = "Upgrade the driver, or rebuild for the GPU's own architecture."},
    {"driver version is insufficient", NULL, KL_CAUSE_DRIVER_TOO_OLD,
     .summary =
         "The program was built for a newer CUDA than the driver serves, or there is no driver.",
     .fix = "Install or upgrade the NVIDIA driver, or use a build for an older CUDA."},
    {"unsupported GNU version", NULL, KL_CAUSE_HOST_COMPILER_MISMATCH,
     .summary = "g++ is newer than this nvcc accepts.",
     .fix = "Give nvcc an older g++ with -ccbin, or install a newer toolkit."},
};

/* In "Error: FILE: phrase", the piece between the last two colons. ldd writes "FILE phrase". */
static const char *file_before(kl_arena *arena, const char *line, const char *phrase) {
    bool after_colon = phrase - line >= 2 && kl_starts_with(phrase - 2, ": ");
    if (!after_colon && *phrase != ' ')
        return "";
    const char *end = after_colon ? phrase - 2 : phrase, *start = end;
    while (start > line && !kl_starts_with(start - 1, ": ") && !strchr("'\"(", start[-1]))
        start--;
    start += strspn(start, " \t");
    const char *file = kl_arena_printf(arena, "%.*s", start < end ? (int)(end - start) : 0, start);
    return strchr(file, '/') || kl_is_library_name(file) ? file : "";
}

/* For a library that is missing, Python does not name the file that needs it. The last import in
 * the traceback may tell, or else the folder of the file that holds that import. */
static void read_frames(const message *m, const char **module, const char **dir) {
    kl_arena *arena = &m->report->arena;
    kl_strings lines = {0};
    kl_strings_split(&lines, m->text, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        if (*line == '[' && strstr(line, "]:")) /* torchrun's "[rank0]:" */
            line = strstr(line, "]:") + 2;
        line += strspn(line, " ");
        if (kl_starts_with(line, "import ") ||
            (kl_starts_with(line, "from ") && strstr(line, " import "))) {
            *module = word_at(m, strchr(line, ' '));
        } else if (kl_starts_with(line, "File \"/")) {
            const char *path = line + strlen("File \"");
            *dir = kl_arena_take(
                arena, kl_path_dir(kl_arena_printf(arena, "%.*s", (int)strcspn(path, "\""), path)));
        }
    }
    kl_strings_free(&lines);
}

static bool refers_to(const kl_report *report, const char *word) {
    for (size_t i = 0; i < report->finding_count; i++) {
        const kl_finding *finding = report->findings[i];
        bool found = strstr(finding->summary, word);
        for (size_t j = 0; j < finding->evidence.count; j++)
            found = found || strstr(finding->evidence.items[j], word);
        if (found && finding->is_error)
            return true;
    }
    return false;
}

/* Takes over the report on a file here, if it fails. A file that the message does not name must
 * also fail in the way that the message says, which is when its report mentions key. */
static bool examine_here(const message *m, const char *file, const char *module, const char *key) {
    kl_report *local = kl_report_new(file);
    if (!local)
        return false;
    if (file)
        kl_examine(m->doctor, file, false, local);
    else
        kl_error_free(kl_follow_import(m->doctor, module, local));
    bool explains = local->verdict == KL_FAILS && (!key || refers_to(local, key));
    if (explains) {
        m->report->path = kl_arena_strdup(&m->report->arena, local->path);
        kl_report_merge(m->report, local);
    } else if (!key) {
        kl_report_note(m->report,
                       "%s loads here%s. The process that failed differed: in its "
                       "interpreter, its environment, or what it had loaded before.",
                       file,
                       local->assumes.count ? kl_arena_printf(&m->report->arena, " after import %s",
                                                              local->assumes.items[0])
                                            : "");
    }
    kl_report_free(local);
    return explains;
}

/* A wrapper may name the file that it tried to load, in a message of its own. */
static bool follow_paths(const message *m, const char *key) {
    enum { MOST_PATHS = 8 };
    size_t left = MOST_PATHS;
    for (const char *at = m->text; left && (at = strchr(at, '/'));) {
        size_t length = strcspn(at, " \t\n'\":,)");
        const char *path = kl_arena_printf(&m->report->arena, "%.*s", (int)length, at);
        if (kl_is_library_name(kl_path_base(path)) && kl_is_file(path) && left-- &&
            examine_here(m, path, NULL, key))
            return true;
        at += length;
    }
    return false;
}

static bool follow_traceback(const message *m, const char *key) {
    enum { MOST_FILES = 40 };
    if (follow_paths(m, key))
        return true;
    const char *module = NULL, *dir = NULL;
    read_frames(m, &module, &dir);
    bool found = module && examine_here(m, NULL, module, key);
    kl_strings paths = {0};
    if (dir && !found)
        kl_walk_libraries(dir, 1, MOST_FILES, &paths);
    for (size_t i = 0; i < paths.count && i < MOST_FILES && !found; i++)
        found = examine_here(m, paths.items[i], NULL, key);
    kl_strings_free(&paths);
    return found;
}

static void explain(const message *m, const struct phrase *phrase) {
    const char *by = strstr(m->rest, "(required by "), *file = m->file;
    if (by)
        file = word_at(m, by + strlen("(required by "));
    if (strchr(file, '/') && kl_is_file(file)) {
        if (examine_here(m, file, NULL, NULL))
            return;
    } else {
        const char *key =
            phrase->read == read_module_init ? word_at(m, m->rest) : kl_path_base(m->file);
        if (*key && follow_traceback(m, key))
            return;
    }
    if (phrase->read) {
        phrase->read(m);
    } else if (phrase->note) {
        m->report->title = "From the message alone";
        kl_report_note(m->report, phrase->note, m->needer);
    } else {
        kl_finding *finding = add(m, phrase->cause);
        kl_summary(finding, phrase->summary, m->needer);
        kl_fix(finding, "%s", phrase->fix);
    }
}

/* Many programs say that some version is not found. The loader quotes it or names a library. */
static bool names_version(const char *line, const char *phrase) {
    const char *library = strstr(line, ".so");
    return kl_starts_with(phrase, "version `") || (library && library < phrase);
}

/* Explains the line if it has a known phrase. */
static bool read_line(message *m, const char *line, bool vague) {
    for (size_t i = 0; i < KL_COUNT(phrases); i++) {
        const char *at = strstr(line, phrases[i].text);
        if (!at || phrases[i].is_vague != vague ||
            (phrases[i].later && !strstr(at, phrases[i].later)))
            continue;
        if (phrases[i].read == read_version && !names_version(line, at))
            continue;
        m->line = line + strspn(line, " ");
        m->rest = at + strlen(phrases[i].text);
        m->file = file_before(&m->report->arena, line, at);
        if (!*m->file && strstr(m->rest, "\t(")) /* ldd -r names the file last */
            m->file = word_at(m, strstr(m->rest, "\t(") + 1);
        m->needer = *m->file ? kl_path_base(m->file) : "The file";
        explain(m, &phrases[i]);
        return true;
    }
    return false;
}

static bool read_lines(message *m, const kl_strings *lines, size_t first, size_t end, bool vague) {
    while (end-- > first)
        if (read_line(m, lines->items[end], vague))
            return true;
    return false;
}

/* A symbol by itself, mangled or not, or a mangled one anywhere in the text. */
static const char *find_bare_symbol(const message *m) {
    const char *text = m->text + strspn(m->text, " \t\r\n");
    size_t length = kl_trimmed_length(text, strlen(text));
    for (const char *c = text; *c; c++)
        if ((c == text || !kl_is_word(c[-1])) &&
            kl_starts_with_any(c, "_Z " KL_FATBIN_WRAPPER " " KL_DEVICE_REGISTRATION))
            return kl_arena_printf(&m->report->arena, "%.*s",
                                   (int)strcspn(c, " \t\r\n`'\",:;()\\@."), c);
    const char *whole = kl_arena_printf(&m->report->arena, "%.*s", (int)length, text);
    const char *c = whole + kl_word_length(whole);
    bool is_name =
        c > whole && (!*c || (!strchr(whole, '\n') && strstr(whole, "::") && !strstr(whole, ": ")));
    return is_name ? whole : NULL;
}

/* Terminals and notebooks colour their tracebacks with ESC [ ... letter. Compilers and editors
 * curl the quotes. */
static const char *without_colour(kl_arena *arena, const char *text) {
    kl_buf out = {0};
    while (*text) {
        if (kl_starts_with(text, "\033[")) {
            text += 2 + strspn(text + 2, "0123456789;");
        } else if (kl_starts_with_any(text, "‘ ’")) {
            kl_buf_putc(&out, '\'');
            text += strlen("‘") - 1;
        } else if (*text != '\r' && *text != '\033') {
            kl_buf_putc(&out, *text);
        }
        text += *text != '\0';
    }
    return kl_arena_take(arena, kl_buf_take(&out));
}

/* Looks for a phrase, and else leaves the text to the suspects. Returns whether it found one. What
 * comes before a traceback is often a harmless warning, so the exception is tried first. */
static bool find_phrase(message *m, const kl_strings *lines, const kl_suspects *suspects) {
    size_t start = suspects->traceback->first_line;
    if (read_lines(m, lines, start, lines->count, false))
        return true;
    if (kl_suspects_explain(suspects))
        return false;
    if (read_lines(m, lines, 0, start, false) ||
        (!suspects->count && read_lines(m, lines, 0, lines->count, true)))
        return true;
    const char *symbol = suspects->traceback->frames.count ? NULL : find_bare_symbol(m);
    if (symbol)
        kl_guess_from_symbol(m->report, "The file", with_underscores(m, symbol), NULL);
    else
        kl_suspects_guess(suspects);
    return symbol;
}

/* Returns whether the report rests on the words alone. */
static bool read_text(message *m, const kl_strings *lines, const kl_suspects *suspects) {
    kl_report *report = m->report;
    if (!find_phrase(m, lines, suspects) || report->path || !report->finding_count)
        return false;
    /* A framework's frame is innermost whenever it loads a library on another's behalf. */
    const kl_package *importer = NULL;
    for (size_t i = 0; i < suspects->in_frames && (!importer || kl_is_framework(importer)); i++)
        importer = suspects->items[i];
    kl_finding *last = report->findings[report->finding_count - 1];
    if (!suspects->foreign.count)
        kl_blame(m->doctor, report, last, importer, false);
    return !last->package;
}

kl_error *kl_examine_message(kl_doctor *doctor, const char *text, kl_report *report) {
    message m = {doctor, report, without_colour(&report->arena, text), .file = ""};
    kl_strings lines = {0};
    kl_strings_split(&lines, m.text, '\n');
    kl_traceback traceback;
    kl_traceback_read(&lines, &traceback);
    kl_suspects suspects;
    kl_suspects_find(doctor, report, m.text, &traceback, &suspects);
    bool from_words = read_text(&m, &lines, &suspects);
    kl_strings_free(&suspects.foreign);
    kl_traceback_free(&traceback);
    kl_strings_free(&lines);
    if (report->title || (report->path && report->verdict != KL_NO_FILE))
        return NULL;
    if (!report->finding_count)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "the text holds no error that the doctor knows\n"
                            "  expected: a traceback, a symbol, or a line such as 'undefined "
                            "symbol: ...' or 'cannot open shared object file'\n"
                            "  fix: give the whole message, or the path of the library");
    report->title =
        from_words ? "From the message alone" : "From the message and the packages here";
    if (from_words)
        kl_report_note(report,
                       "For a sure answer, run kernlink doctor on the file, where it fails.");
    return NULL;
}

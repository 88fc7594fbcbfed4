/* Files that cannot be loaded whatever their dependencies: what they are instead. */
#include "base/text.h"
#include "doctor/exam.h"
#include "doctor/known.h"

enum { HEAD_SIZE = 2048 };

static const struct {
    const char *magic, *what, *fix;
} formats[] = {
    {"version https://git-lfs", "a Git LFS pointer",
     "Fetch the real file, in the repository that it came from:\n" KL_PASTE
     "git lfs install && git lfs pull"},
    {"!<arch>\n", "a static archive (.a)",
     "Link the archive into a shared library, from objects compiled with -fPIC."},
    {"!<thin>\n", "a thin static archive (.a)", "Link its objects with -shared."},
    {"/annex/objects/", "a git-annex pointer", "Fetch the real file with git annex get."},
    {"XSym\n", "a symbolic link that a network share stored as text",
     "Restore the link, or reinstall onto a file system that has links."},
    {"\x1f\x8b", "a gzip archive", "Unpack it."},
    {"PK\3\4", "a zip archive", "Unpack it."},
    {"\3757zXZ", "an xz archive", "Unpack it."},
    {"\x28\xb5\x2f\xfd", "a zstd archive", "Unpack it."},
    {"\x50\xed\x55\xba", "a CUDA fatbin", "Build a shared library with nvcc -shared."},
    {"BC\xc0\xde", "LLVM bitcode", "Link it with -shared."},
    {"\xcf\xfa\xed\xfe", "a macOS (Mach-O) binary", "Install or build it for Linux."},
    {"\xca\xfe\xba\xbe", "a macOS (Mach-O) universal binary", "Install or build it for Linux."},
    {"MZ", "a Windows (PE) binary, such as a DLL", "Install or build it for Linux."},
    {"#!", "a script", "Give the path of the library or program that it runs."},
};

static bool is_text(const char *head, size_t size) {
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)head[i] < ' ' && !kl_is_space(head[i]))
            return false;
    return true;
}

static bool is_linker_script(const char *head) {
    static const char *const marks[] = {"GNU ld script", "GROUP(",  "GROUP (",
                                        "INPUT(",        "INPUT (", "OUTPUT_FORMAT"};
    for (size_t i = 0; i < KL_COUNT(marks); i++)
        if (strstr(head, marks[i]))
            return true;
    return false;
}

/* Says what a text file is, and adds the fix. */
static const char *identify_text(kl_exam *exam, kl_finding *finding, const char *path,
                                 const char *head) {
    size_t line = strcspn(head, "\r\n");
    const char *first = kl_arena_printf(exam->arena, "%.*s", (int)line, head);
    bool one_line = !head[line + strspn(head + line, "\r\n")];
    kl_evidence(finding, "It %s: %.200s", one_line ? "holds only" : "begins", first);
    if (is_linker_script(head)) {
        const char *inputs = strstr(head, "GROUP") ? strstr(head, "GROUP") : strstr(head, "INPUT");
        if (inputs && inputs >= head + line)
            kl_evidence(finding, "It says: %.*s", (int)strcspn(inputs, "\r\n"), inputs);
        kl_fix(finding, "Only the linker reads such a script. Load the versioned library that it "
                        "names instead.");
        return "a linker script";
    }
    if (one_line && !strchr(first, ' ') && kl_is_library_name(first)) {
        kl_fix(finding,
               "Restore the symlink. A zip archive, a wheel or Git with core.symlinks=false "
               "turns links into such files.");
        kl_command(finding, (const char *[]){"ln", "-sf", "--", first, path, NULL});
        return kl_arena_printf(exam->arena, "a symbolic link to %s that was unpacked as text",
                               first);
    }
    bool page = strcasestr(head, "<html") || strcasestr(head, "<!doctype");
    kl_fix(finding, "%s",
           page ? "The download saved an error or login page. Download the file "
                  "again, from its direct address."
                : "Get the real file: download or install it again.");
    return page ? "an HTML page" : "a text file";
}

static const char *identify(kl_exam *exam, kl_finding *finding, const char *path,
                            const kl_mapping *bytes) {
    size_t size = bytes->size < HEAD_SIZE ? bytes->size : HEAD_SIZE;
    const char *head = kl_arena_copy(exam->arena, bytes->data, size);
    for (size_t i = 0; head && i < KL_COUNT(formats); i++)
        if (kl_starts_with(head, formats[i].magic)) {
            kl_strings_split(&finding->fix, formats[i].fix, '\n');
            return formats[i].what;
        }
    if (head && size && is_text(head, size))
        return identify_text(exam, finding, path, head);
    kl_fix(finding, "Check the free disk space, then download or install it again.");
    return size ? "data of an unknown kind" : "an empty file";
}

/* A download that sets the file's size first leaves zeros where it did not reach. */
static bool ends_in_zeros(const kl_mapping *bytes) {
    static const char zeros[1024];
    return bytes->size > sizeof zeros &&
           memcmp(bytes->data + bytes->size - sizeof zeros, zeros, sizeof zeros) == 0;
}

static kl_finding *explain_foreign(kl_exam *exam, const char *path, const kl_library_file *file) {
    const char *host = kl_machine_name(KL_HOST_MACHINE);
    kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_WRONG_ARCHITECTURE);
    kl_summary(finding, "%s is built for %s, %u-bit%s, and this machine is %s, 64-bit.",
               kl_path_base(path), kl_machine_name(file->machine), file->bits,
               file->state == KL_FILE_BIG_ENDIAN ? ", big-endian" : "", host);
    kl_evidence(finding, "The ELF header of %s has class ELFCLASS%u and machine %u%s.", path,
                file->bits, file->machine, file->machine == EM_AARCH64 ? " (aarch64, arm64)" : "");
    kl_evidence(finding, "The loader passes over such a file, and may say that it does not exist.");
    kl_fix(finding, "Install the %s build of %s, or build it on this machine%s.", host,
           kl_path_base(path), file->machine == EM_386 ? " without -m32" : "");
    return finding;
}

static kl_finding *explain(kl_exam *exam, const char *path, const kl_library_file *file) {
    if (file->state == KL_FILE_FOREIGN || file->state == KL_FILE_BIG_ENDIAN)
        return explain_foreign(exam, path, file);
    const char *name = kl_path_base(path), *problem = kl_error_message(file->problem);
    kl_finding *finding = kl_report_add(exam->report, KL_CAUSE_NOT_A_LIBRARY);
    if (file->state == KL_FILE_NOT_ELF && !file->bytes.size && kl_is_driver_library(name)) {
        kl_summary(finding, "%s is an empty file, where the NVIDIA driver's library should be.",
                   name);
        kl_evidence(finding, "%s has 0 bytes.", path);
        kl_advise_empty_driver(finding);
    } else if (file->state == KL_FILE_MISALIGNED) {
        kl_summary(finding, "%s is damaged: a segment is not page-aligned.", name);
        kl_evidence(finding, "In %s, %s.", path, problem);
        kl_fix(finding, "strip leaves a file so if patchelf has changed it before. Install it "
                        "again, or build it again and run patchelf last.");
    } else if (file->state == KL_FILE_NOT_ELF) {
        kl_evidence(finding, "%s has %zu bytes, and does not start as an ELF file does.", path,
                    file->bytes.size);
        kl_summary(finding, "%s is %s, not a shared library.", name,
                   identify(exam, finding, path, &file->bytes));
    } else if (file->state == KL_FILE_TRUNCATED ||
               (file->state == KL_FILE_UNLOADABLE && ends_in_zeros(&file->bytes))) {
        finding->cause = KL_CAUSE_FILE_TRUNCATED;
        kl_summary(finding, "%s is truncated: a download or copy stopped early.", name);
        kl_evidence(finding, "%s: %s%s.", path, problem,
                    file->state == KL_FILE_TRUNCATED ? "" : ", and it ends in zeros");
        kl_evidence(finding, "Loading such a file can end in a bus error (SIGBUS).");
        kl_fix(finding, "Check the free disk space, then download or install it again (with pip: "
                        "--force-reinstall --no-cache-dir).");
        kl_paste(finding, "df -h %s", kl_quote(exam->arena, path));
    } else if (file->state == KL_FILE_UNREADABLE) {
        finding->cause = KL_CAUSE_LIBRARY_NOT_FOUND;
        kl_summary(finding, "%s cannot be read.", name);
        kl_evidence(finding, "%s", problem);
        kl_fix(finding, "Give this user the right to read it:");
        kl_command(finding, (const char *[]){"chmod", "a+r", path, NULL});
    } else if (file->state == KL_FILE_UNLOADABLE) {
        kl_summary(finding, "%s is not a usable shared library: %s.", name, problem);
        kl_evidence(finding, "The file is %s.", path);
        kl_fix(finding, "Link it with -shared if it is yours. Otherwise install it again.");
    } else {
        bool program = file->state == KL_FILE_PROGRAM;
        kl_summary(finding, "%s is %s.", name,
                   program ? "an executable program, not a shared library"
                           : "marked as a library that must not be opened after start-up");
        kl_evidence(finding, "%s was linked %s.", path,
                    program ? "without -shared" : "with -z nodlopen");
        kl_fix(finding, "Link it again, %s.",
               program ? "with -shared and without -pie" : "without -z nodlopen");
    }
    return finding;
}

kl_finding *kl_explain_file(kl_exam *exam, const char *path, const kl_library_file *file) {
    kl_finding *finding = explain(exam, path, file);
    if (file->state != KL_FILE_UNREADABLE && !kl_is_driver_library(kl_path_base(path)))
        finding->provider = path;
    return finding;
}

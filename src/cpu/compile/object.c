/* Runs the host compiler on a rewritten source, with the flags and the further steps that make its
 * code behave as a GPU's. */
#include "base/file.h"
#include "base/text.h"
#include "cpu/compile/instrument.h"
#include "cpu/compile/job.h"
#include "cpu/compile/saturate.h"
#include "cpu/host/image.h"
#include "image/import.h"

#include <errno.h>
#include <stdio.h>

/* C++ lets an optimiser assume that some things never happen, though on a GPU they do no harm:
 * punned types, overflow, a loop without end, a null pointer that is only passed on, an index that
 * runs on into the next row, a variable that only some lanes set. */
static void limit_optimizer(const kl_host_job *j, kl_strings *command) {
    add_words(command, "-fno-strict-aliasing -fwrapv -fno-strict-overflow");
    if (!j->folds_null)
        add_words(command, "-fno-delete-null-pointer-checks");
    add_words(command, j->rewrite.clang ? "-ftrivial-auto-var-init=pattern"
                                        : "-fno-aggressive-loop-optimizations -fno-lifetime-dse");
    if (j->rewrite.gcc >= 10 || j->rewrite.clang >= 13)
        add_words(command, "-fno-finite-loops");
    /* No option of both compilers makes these two harmless, so the runtime reports them. */
    add_words(command, "-fsanitize=return,unreachable");
}

/* Clang warns of much that is only style, so it gets a list of what NVIDIA's compilers warn of. */
static void limit_diagnostics(const kl_host_job *j, kl_strings *command) {
    add_words(command, j->rewrite.clang ? "-fno-caret-diagnostics -Qunused-arguments "
                                          "-Wno-everything -Werror=non-pod-varargs"
                                        : "-fno-diagnostics-show-caret -fmax-errors=20 "
                                          "-Wno-builtin-declaration-mismatch");
    if (j->rewrite.clang)
        add_words(command, "-Wreturn-type -Wreturn-stack-address -Wformat -Wdivision-by-zero "
                           "-Wdeprecated-declarations");
    /* Clang makes nonsense of a wide shift of two constants, so such a source is left to GCC. */
    if (j->rewrite.clang)
        add_words(command, "-Werror=shift-count-overflow -Werror=shift-count-negative");
    else if (j->options.is_quiet)
        add_words(command, "-w");
    add_words(command, "-fno-show-column -Wno-attributes -Wno-psabi -Wno-narrowing -Wno-register");
}

/* nvcc fuses a product with a sum unless told not to. */
static void add_fusing(const kl_host_job *j, kl_strings *command) {
    bool fuses = !j->options.forbids_fusing && kl_cpu_has_fma();
    add_words(command, fuses ? "-ffp-contract=fast" : "-ffp-contract=off");
#ifdef __x86_64__
    if (fuses)
        add_words(command, "-mfma");
#endif
}

/* GCC by itself leaves short loops rolled, and calls the C library for the address of threadIdx or
 * shared memory again after each branch. The limits keep the compile short. */
static void tune_gcc(kl_strings *command) {
    add_words(command, "-fpeel-loops --param=max-completely-peel-times=32 "
                       "--param=max-completely-peeled-insns=140 --param=max-peel-branches=0");
#ifdef __x86_64__
    add_words(command, "-mtls-dialect=gnu2");
#endif
}

/* Has the compiler treat these functions, and their versions for float, as any other. */
static void add_no_builtins(kl_strings *command, const char *names) {
    for (size_t length; (length = strcspn(names, " ")); names += length + (names[length] == ' ')) {
        kl_strings_addf(command, "-fno-builtin-%.*s", (int)length, names);
        kl_strings_addf(command, "-fno-builtin-%.*sf", (int)length, names);
    }
}

/* Only this sanitizer of GCC's tells of volatile accesses, and of those to a fixed address. */
static bool needs_thread_hooks(const kl_host_job *j) {
    return j->has_volatile || j->request.check == KL_CHECK_ALL;
}

static void add_gcc_hooks(const kl_host_job *j, kl_strings *command) {
    add_words(command, "-fno-builtin-memcpy -fno-builtin-memset");
    add_words(command,
              needs_thread_hooks(j)
                  ? "-fsanitize=thread"
                  : "-fsanitize=kernel-address --param=asan-stack=0 --param=asan-globals=0 "
                    "--param=asan-instrumentation-with-call-threshold=0");
#ifdef __x86_64__
    if (j->request.check == KL_CHECK_BOUNDS) /* see kl_pinned.h */
        add_words(command, "-ffixed-r14 -fplt");
#endif
    if (needs_thread_hooks(j) && j->rewrite.gcc >= 11)
        add_words(command, "--param=tsan-distinguish-volatile=1 -Wno-tsan "
                           "--param=tsan-instrument-func-entry-exit=0");
    /* An access that the source does not make, or makes only sometimes, would look like a race. */
    if (j->request.check == KL_CHECK_ALL)
        add_words(command, "-fsanitize=alignment,object-size -fno-tree-loop-im -fno-tree-cselim "
                           "-fno-hoist-adjacent-loads");
}

/* A report names the thread and the line. So threads do not share vector instructions, and each
 * call of a hook stays apart, with a frame to walk back from. lines.c knows our headers by their
 * folder. */
static void add_for_reports(const kl_host_job *j, kl_strings *command) {
    add_words(command, "-fno-omit-frame-pointer -fno-optimize-sibling-calls");
    add_words(command, j->rewrite.clang
                           ? "-fno-vectorize -fno-slp-vectorize -fno-discard-value-names"
                           : "-fno-tree-vectorize -fno-crossjumping -fno-tree-tail-merge "
                             "-fno-ipa-icf");
    if (j->rewrite.clang >= 12) /* a loop that became one copy would have no index */
        add_words(command, "-mllvm -disable-loop-idiom-all");
    if (!j->options.has_debug_info)
        add_words(command, j->rewrite.clang ? "-gdwarf-4 -gline-tables-only" : "-gdwarf-4 -g1");
    kl_strings_addf(command, "-fdebug-prefix-map=%s=" KL_CPU_OWN_FOLDER, j->dir);
}

static kl_strings begin_compile(kl_host_job *j, const char *input, const char *output) {
    kl_strings command = begin_command(j);
    kl_strings_add(&command, j->options.standard);
    add_words(&command,
              "-c -pipe -O2 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections "
              "-fno-lto -fno-stack-protector -fstack-clash-protection");
    limit_optimizer(j, &command);
    if (j->rewrite.gcc) /* it would reach one variable by its distance from another */
        kl_strings_add(&command, "-fno-section-anchors");
    if (j->rewrite.gcc && !needs_thread_hooks(j))
        tune_gcc(&command);
    if (j->request.imports)
        add_words(&command, kl_import_compile_flags);
    /* Each struct is described in full, and each function stays in one piece of its own. */
    if (j->options.has_debug_info)
        add_words(&command, j->rewrite.clang
                                ? "-gdwarf-4 -fstandalone-debug"
                                : "-gdwarf-4 -femit-class-debug-always -fno-var-tracking "
                                  "-fno-ipa-icf -fno-reorder-blocks-and-partition");
    /* CUDA code expects neither errno nor locks. */
    add_words(&command, "-fno-math-errno -fno-threadsafe-statics");
    add_fusing(j, &command);
    add_words(&command, "-fno-builtin-printf"); /* the runtime defines it, and the next ones */
    add_no_builtins(&command, "fmin fmax lrint llrint lround llround");
    if (j->hides_rounding)
        add_no_builtins(&command, "floor ceil round rint nearbyint");
    limit_diagnostics(j, &command);
    if (j->rewrite.gcc && has_hooks(j))
        add_gcc_hooks(j, &command);
    if (j->request.check != KL_CHECK_NOTHING)
        add_for_reports(j, &command);
    kl_strings_add(&command, path_of(j, input));
    kl_strings_add(&command, "-o");
    kl_strings_add(&command, path_of(j, output));
    return command;
}

/* Writes unit.ll. */
static kl_error *edit_ir(kl_host_job *j, const char *input, kl_hooks hooks) {
    kl_buf given = {0}, saturated = {0}, edited = {0};
    kl_error *err = kl_file_read(path_of(j, input), &given);
    if (hooks != KL_HOOKS_GUARD)
        kl_saturate_ir(kl_buf_text(&given), &saturated);
    kl_instrument_ir(kl_buf_text(hooks == KL_HOOKS_GUARD ? &given : &saturated), hooks, &edited);
    edited.failed |= saturated.failed;
    if (!err)
        err = write_text(j->dir, "unit.ll", &edited);
    kl_buf_free(&given);
    kl_buf_free(&saturated);
    kl_buf_free(&edited);
    return err;
}

static kl_error *compile_with_clang(kl_host_job *j, bool *ok) {
    kl_strings command = begin_compile(j, "unit.ii", "plain.ll");
    /* Clang would otherwise drop the conversion of a constant that is out of range. */
    add_words(&command,
              "-S -emit-llvm -Xclang -disable-llvm-passes -fno-strict-float-cast-overflow");
    if (j->request.check == KL_CHECK_ALL) /* instrument.c reads the types, and removes them */
        add_words(&command, "-fstrict-aliasing -Xclang -new-struct-path-tbaa");
    size_t log_start = j->log.size;
    kl_error *err = run_step(j, &command, ok);
    if (!*ok)
        return err;
    if (j->options.is_quiet) /* -w would hide the errors of wide shifts too */
        kl_buf_truncate(&j->log, log_start);
    kl_check_level check = j->request.check;
    err = edit_ir(j, "plain.ll",
                  check == KL_CHECK_ALL      ? KL_HOOKS_CHECK
                  : check == KL_CHECK_BOUNDS ? KL_HOOKS_VARIABLES
                                             : KL_HOOKS_VOLATILE);
    if (!err && check == KL_CHECK_BOUNDS) {
        command = begin_compile(j, "unit.ll", "optimised.ll");
        add_words(&command, "-S -emit-llvm");
        err = run_step(j, &command, ok);
        if (*ok)
            err = edit_ir(j, "optimised.ll", KL_HOOKS_GUARD);
    }
    if (err || !*ok)
        return err;
    command = begin_compile(j, "unit.ll", "unit.o");
    if (check == KL_CHECK_BOUNDS) /* all but the guards is optimised already */
        add_words(&command, "-O1 -fno-inline-functions");
    return run_step(j, &command, ok);
}

static const char gcc_checks[] = "-fsanitize=float-cast-overflow,shift-exponent";

/* Compiles edited.ii to edited.o, and replaces *dump with what the optimiser made. */
static kl_error *compile_edited(kl_host_job *j, const char *checks, kl_buf *errors, kl_buf *dump,
                                bool *ok) {
    kl_strings command = begin_compile(j, "edited.ii", "edited.o");
    add_words(&command, checks);
    add_words(&command, "-w -fmax-errors=0");
    kl_strings_addf(&command, "-fdump-tree-optimized-lineno=%s", path_of(j, "unit.dump"));
    kl_process_result result;
    kl_error *err = run(j, &command, &result);
    *ok = !err && !result.status;
    kl_buf_puts(errors, kl_buf_text(&result.err));
    kl_process_result_free(&result);
    kl_buf_free(dump);
    return *ok ? kl_file_read(path_of(j, "unit.dump"), dump) : err;
}

/* Replaces unit.o with code that needs fewer checks. An edit that does not compile is left out of
 * the next try, and unit.o stays as it is if none is left. */
static kl_error *saturate_with_gcc(kl_host_job *j, const char *source, const char *dump) {
    enum { MOST_TRIES = 3 };
    kl_buf errors = {0}, later_dump = {0};
    kl_error *err = NULL;
    bool is_done = false;
    for (size_t tries = 0, earlier = SIZE_MAX; !err && !is_done && tries < MOST_TRIES; tries++) {
        kl_buf text = {0};
        size_t edits = kl_saturate_source(source, j->dir, dump, kl_buf_text(&errors), &text);
        if (edits == earlier || (!edits && !kl_saturate_checks_only_constants(dump, j->dir))) {
            kl_buf_free(&text);
            break;
        }
        earlier = edits;
        if (!(err = write_text(j->dir, "edited.ii", &text)))
            err = compile_edited(j, gcc_checks, &errors, &later_dump, &is_done);
    }
    /* GCC clamps a constant such as FLT_MAX by itself, so its check would stop correct code. */
    if (!err && is_done && kl_saturate_checks_only_constants(kl_buf_text(&later_dump), j->dir))
        err = compile_edited(j, "-fsanitize=shift-exponent", &errors, &later_dump, &is_done);
    kl_buf_free(&errors);
    kl_buf_free(&later_dump);
    if (!err && is_done && rename(path_of(j, "edited.o"), path_of(j, "unit.o")))
        return kl_error_from_errno(errno, "cannot rename an object in %s", j->dir);
    return err;
}

/* GCC makes one call of (long)floor(x) and its kind, in which the sanitizer sees no conversion. */
static bool has_merged_rounding(const char *dump) {
    for (const char *at = dump; (at = strstr(at, "__builtin_l")); at++) {
        const char *name = at + strlen("__builtin_l");
        if (kl_starts_with_any(name + (*name == 'l'), "floor ceil round rint"))
            return true;
    }
    return false;
}

/* Replaces *dump with what the optimiser made. */
static kl_error *compile_and_dump(kl_host_job *j, kl_buf *dump, bool *ok) {
    kl_strings command = begin_compile(j, "unit.ii", "unit.o");
    add_words(&command, gcc_checks);
    kl_strings_addf(&command, "-fdump-tree-optimized-lineno=%s", path_of(j, "unit.dump"));
    kl_buf_free(dump);
    kl_error *err =
        kl_host_write(j->dir, "unit.dump", ""); /* GCC writes none if there is no code */
    if (!err)
        err = run_step(j, &command, ok);
    return err || !*ok ? err : kl_file_read(path_of(j, "unit.dump"), dump);
}

static kl_error *compile_with_gcc(kl_host_job *j, const char *source, bool *ok) {
    size_t log_start = j->log.size;
    kl_buf dump = {0};
    kl_error *err = compile_and_dump(j, &dump, ok);
    if (!err && *ok && has_merged_rounding(kl_buf_text(&dump))) {
        j->hides_rounding = true;
        kl_buf_truncate(&j->log, log_start);
        err = compile_and_dump(j, &dump, ok);
    }
    if (!err && !*ok && j->hides_rounding) { /* a constant expression needs one of them */
        j->hides_rounding = false;
        kl_buf_truncate(&j->log, log_start);
        err = compile_and_dump(j, &dump, ok);
    }
    if (!err && *ok)
        err = saturate_with_gcc(j, source, kl_buf_text(&dump));
    kl_buf_free(&dump);
    return err;
}

static kl_error *compile_once(kl_host_job *j, bool *ok) {
    kl_buf text = {0};
    kl_tokens_write(&j->tokens, &text);
    kl_error *err = text.failed || j->tokens.arena.failed
                        ? kl_error_no_memory()
                        : kl_host_write(j->dir, "unit.ii", kl_buf_text(&text));
    if (!err)
        err = j->rewrite.clang ? compile_with_clang(j, ok)
                               : compile_with_gcc(j, kl_buf_text(&text), ok);
    kl_buf_free(&text);
    return err;
}

/* While it keeps null checks, GCC cannot compare a template's address with null at compile time. */
kl_error *kl_host_compile_tokens(kl_host_job *j, bool *ok) {
    size_t log_start = j->log.size;
    kl_error *err = compile_once(j, ok);
    if (err || *ok || j->folds_null || !j->rewrite.gcc ||
        !strstr(kl_buf_text(&j->log) + log_start, "is not a constant expression"))
        return err;
    j->folds_null = true;
    kl_buf_truncate(&j->log, log_start);
    return compile_once(j, ok);
}

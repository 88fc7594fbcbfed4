/* The best guess at an exception that has no sure cause. A guess gets a command only where the
 * exception is of a kind that mismatched releases give, and never one that changes PyTorch. */
#include "base/text.h"
#include "doctor/suspects.h"

static bool guess_pin(const kl_suspects *s) {
    for (size_t i = 0; i < s->count && i < 2; i++) {
        const kl_requirement *unmet = kl_find_unmet(s->items[i]);
        if (unmet && (unmet->package || !s->named))
            return kl_suspects_conclude(
                s, kl_explain_unmet(s->doctor, s->report, NULL, s->items[i], unmet));
    }
    return false;
}

/* A wrong setting or a missing file is more often a ValueError, KeyError or FileNotFoundError. */
static bool suggests_mismatch(const kl_suspects *s) {
    return s->named || strstr(s->message, "mutable default") ||
           !kl_starts_with_any(s->message, "ValueError KeyError FileNotFoundError PermissionError "
                                           "MemoryError SystemExit ZeroDivisionError");
}

/* A requirement that the message names. Failing that, for a package of the system's or of conda's,
 * one that pip has put over what it came with. */
static const kl_package *find_used(const kl_suspects *s, const kl_package *user) {
    const kl_package *replaced = NULL;
    for (size_t i = 0; i < user->requirement_count; i++) {
        const kl_requirement *r = &user->requirements[i];
        if (!r->package || r->package == user)
            continue;
        if (kl_text_mentions(s->doctor->arena, s->message, r->name))
            return r->package;
        if (r->use == KL_REQUIRED && user->installer > KL_BY_UV &&
            r->package->installer <= KL_BY_UV)
            replaced = r->package;
    }
    return replaced;
}

static void list_requirements(kl_arena *arena, kl_finding *finding, const kl_package *user) {
    enum { MOST_LISTED = 24 };
    kl_strings others = {0};
    for (size_t i = 0; i < user->requirement_count; i++)
        if (user->requirements[i].use == KL_REQUIRED && user->requirements[i].package)
            kl_strings_add_once(&others, kl_package_title(arena, user->requirements[i].package));
    if (others.count)
        kl_evidence(finding, "It runs with %s.", kl_listing(arena, &others, MOST_LISTED));
    kl_strings_free(&others);
}

static void guess_release(const kl_suspects *s, const kl_package *user, kl_cause cause) {
    kl_arena *arena = s->doctor->arena;
    const kl_package *used = s->named              ? s->named
                             : s->items[0] != user ? s->items[0]
                                                   : find_used(s, user);
    bool is_likely = suggests_mismatch(s), is_pair = is_likely && used && used != user;
    kl_finding *finding =
        kl_restate(s->report, NULL, is_pair ? KL_CAUSE_RELEASE_MISMATCH : cause, user);
    if (is_pair) {
        kl_summary(finding, "%s was probably built for another release of %s than your %s.",
                   kl_package_title(arena, user), used->name, used->version);
    } else {
        kl_summary(finding, "%s fails as it is imported, under Python %s.",
                   kl_package_title(arena, user), s->doctor->python.version);
        list_requirements(arena, finding, user);
    }
    kl_evidence(finding, "No pin is broken that explains it, and no file is damaged.");
    if (is_likely && (!kl_is_framework(user) || (is_pair && !kl_equal(user->key, "torch"))))
        kl_cure_upgrade(s->doctor, finding, user, is_pair ? used : NULL);
    else
        kl_fix(finding, "See whether the message points to a setting or a file of yours. If not, a "
                        "package that it runs with may be too new for it.");
    kl_suspects_conclude(s, finding);
}

/* With no package in a frame, the text may still name one that has a fault or is the wrong release
 * for another. */
static bool guess_by_words(const kl_suspects *s) {
    enum { MOST_READ = 1 << 12 };
    kl_arena *arena = s->doctor->arena;
    size_t length = strlen(s->text);
    const char *text = s->traceback->errors.count
                           ? s->message
                           : s->text + (length > MOST_READ ? length - MOST_READ : 0);
    const kl_packages *set = kl_installed(s->doctor);
    for (size_t i = 0; i < set->count && !s->report->finding_count; i++) {
        const kl_package *package = set->items[i];
        const kl_requirement *unmet = kl_find_unmet(package);
        if (package->hidden_by || !package->is_python)
            continue;
        if (kl_text_mentions(arena, text, package->name))
            kl_check_package(s->doctor, s->report, package);
        else if (unmet && kl_text_mentions(arena, text, unmet->name))
            kl_explain_unmet(s->doctor, s->report, NULL, package, unmet);
    }
    return s->report->finding_count && kl_suspects_conclude(s, s->report->findings[0]);
}

/* Says where the error was raised, with any fault of those packages as a warning. */
static void name_packages(const kl_suspects *s, kl_cause cause) {
    kl_arena *arena = s->doctor->arena;
    kl_strings names = {0};
    kl_strings_add_all(&names, kl_strings_argv(&s->foreign));
    for (size_t i = 0; i < s->count; i++) {
        kl_strings_add(&names, kl_package_title(arena, s->items[i]));
        size_t before = s->report->finding_count;
        kl_check_package(s->doctor, s->report, s->items[i]);
        kl_report_soften(s->report, before);
    }
    kl_finding *finding = kl_report_add(s->report, cause);
    if (s->named)
        kl_summary(finding,
                   "%s lacks a name that the code asks for. It is misspelt, or belongs to "
                   "another release.",
                   kl_package_title(arena, s->named));
    else if (names.count)
        kl_summary(finding, "The error was raised in %s%s.", names.items[0],
                   s->foreign.count ? ", in another environment than this" : "");
    else if (s->traceback->frames.count)
        kl_summary(finding, "The error was raised in %s, which is part of no package.",
                   s->traceback->frames.items[0]);
    else
        kl_summary(finding, "The message is of no kind that an installation explains.");
    if (names.count > 1)
        kl_evidence(finding, "The frames, innermost first, are in %s.",
                    kl_listing(arena, &names, 8));
    kl_fix(finding, "%s",
           s->foreign.count
               ? "Run kernlink doctor where it fails, or name that interpreter with --python."
               : "Look for the cause in the code that raised it, or in the call.");
    kl_suspects_conclude(s, finding);
    kl_strings_free(&names);
}

void kl_suspects_guess(const kl_suspects *s) {
    if (kl_suspects_explain_numpy(s, true) ||
        (!s->count && !s->foreign.count && guess_by_words(s)) || !s->traceback->is_present)
        return;
    kl_cause cause = kl_starts_with(s->message, "Fatal Python error") ? KL_CAUSE_IMPORT_CRASHED
                                                                      : KL_CAUSE_UNEXPLAINED_ERROR;
    /* A package that misses a name of its own was not called wrongly by another. */
    const kl_package *caller = s->named ? kl_suspects_caller(s, s->named) : NULL;
    const kl_package *user = s->named && s->importing != s->named && caller ? caller : s->importing;
    const kl_package *nearest = s->named ? s->named : user;
    if (nearest && kl_suspects_conclude(s, kl_check_contents(s->doctor, s->report, nearest)))
        return;
    if (!user)
        name_packages(s, cause);
    else if (!suggests_mismatch(s) || !guess_pin(s))
        guess_release(s, user, cause);
}

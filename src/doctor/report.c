#include "doctor/report.h"

#include "base/text.h"

#define CAUSE_ID(name, id) id,

const char *kl_cause_id(kl_cause cause) {
    static const char *const ids[] = {KL_CAUSES(CAUSE_ID)};
    return ids[cause];
}

void kl_summary(kl_finding *finding, const char *format, ...) {
    va_list args;
    va_start(args, format);
    finding->summary = kl_arena_take(finding->arena, kl_vformat(format, args));
    va_end(args);
}

void kl_report_note(kl_report *report, const char *format, ...) {
    va_list args;
    va_start(args, format);
    kl_strings_add_once(&report->notes, kl_arena_take(&report->arena, kl_vformat(format, args)));
    va_end(args);
}

/* A word that a terminal cannot show goes in $'...', so that what is pasted is still that word. */
const char *kl_quote(kl_arena *arena, const char *word) {
    kl_buf out = {0};
    kl_text_add_clean(&out, word, strlen(word));
    bool printable = kl_equal(kl_buf_text(&out), word) && !strpbrk(word, "\n\t");
    kl_buf_truncate(&out, 0);
    if (printable) {
        kl_text_add_quoted(&out, word);
    } else {
        kl_buf_puts(&out, "$'");
        for (const unsigned char *c = (const unsigned char *)word; *c; c++)
            kl_buf_printf(&out, *c < ' ' || *c > '~' || strchr("'\\", *c) ? "\\%03o" : "%c", *c);
        kl_buf_putc(&out, '\'');
    }
    return kl_arena_take(arena, kl_buf_take(&out));
}

void kl_command(kl_finding *finding, const char *const *argv) {
    kl_buf line = {0};
    for (const char *const *word = argv; *word; word++)
        kl_buf_printf(&line, " %s", kl_quote(finding->arena, *word));
    kl_paste(finding, "%s", kl_buf_text(&line) + !!line.size);
    kl_strings_add_all(&finding->commands, argv);
    kl_strings_add(&finding->commands, "");
    kl_buf_free(&line);
}

const char *kl_listing(kl_arena *arena, const kl_strings *items, size_t limit) {
    kl_buf out = {0};
    for (size_t i = 0; i < items->count && i < limit; i++)
        kl_buf_printf(&out, "%s%s",
                      !i                      ? ""
                      : i + 1 == items->count ? " and "
                                              : ", ",
                      items->items[i]);
    if (items->count > limit)
        kl_buf_printf(&out, " and %zu more", items->count - limit);
    return kl_arena_take(arena, kl_buf_take(&out));
}

kl_report *kl_report_new(const char *path) {
    kl_report *report = kl_calloc(1, sizeof *report);
    if (report) {
        report->path = kl_arena_strdup(&report->arena, path);
        report->spare.arena = &report->arena;
    }
    return report;
}

static void free_finding(kl_finding *finding) {
    kl_strings_free(&finding->evidence);
    kl_strings_free(&finding->fix);
    kl_strings_free(&finding->chain);
    kl_strings_free(&finding->commands);
}

void kl_report_free(kl_report *report) {
    if (!report)
        return;
    for (size_t i = 0; i < report->report_count; i++)
        kl_report_free(report->reports[i]);
    for (size_t i = 0; i < report->finding_count; i++)
        free_finding(report->findings[i]);
    free_finding(&report->spare);
    kl_strings_free(&report->assumes);
    kl_strings_free(&report->notes);
    kl_arena_free(&report->arena);
    kl_free(report->reports);
    kl_free(report->findings);
    kl_free(report->json);
    kl_free(report->text);
    kl_free(report);
}

kl_report *kl_report_add_member(kl_report *group, const char *path) {
    kl_report *member = kl_report_new(path);
    if (member && KL_APPEND(group->reports, group->report_count, member))
        return member;
    kl_report_free(member);
    return NULL;
}

kl_finding *kl_report_add(kl_report *report, kl_cause cause) {
    kl_finding *finding = kl_arena_alloc(&report->arena, 1, sizeof *finding);
    if (!finding || !KL_APPEND(report->findings, report->finding_count, finding))
        return &report->spare;
    *finding = (kl_finding){cause, cause < KL_CAUSE_NO_CODE_FOR_GPU, "", .arena = &report->arena};
    return finding;
}

void kl_report_drop_errors(kl_report *report) {
    size_t kept = 0;
    for (size_t i = 0; i < report->finding_count; i++) {
        if (report->findings[i]->is_error)
            free_finding(report->findings[i]);
        else
            report->findings[kept++] = report->findings[i];
    }
    report->finding_count = kept;
}

void kl_report_soften(kl_report *report, size_t first) {
    for (size_t i = first; i < report->finding_count; i++)
        report->findings[i]->is_error = false;
}

static bool says_already(const kl_report *report, const kl_finding *finding) {
    for (size_t i = 0; i < report->finding_count; i++)
        if (kl_equal(report->findings[i]->summary, finding->summary))
            return true;
    return false;
}

kl_finding *kl_report_copy(kl_report *report, const kl_finding *from) {
    kl_finding *to = kl_report_add(report, from->cause);
    to->is_error = from->is_error;
    to->is_aside = from->is_aside;
    to->package = kl_arena_strdup(&report->arena, from->package);
    to->chain_end = kl_arena_strdup(&report->arena, from->chain_end);
    kl_summary(to, "%s", from->summary);
    kl_strings_add_all(&to->evidence, kl_strings_argv(&from->evidence));
    kl_strings_add_all(&to->fix, kl_strings_argv(&from->fix));
    kl_strings_add_all(&to->commands, kl_strings_argv(&from->commands));
    kl_strings_add_all(&to->chain, kl_strings_argv(&from->chain));
    return to;
}

void kl_report_merge(kl_report *report, const kl_report *other) {
    if (other->verdict > report->verdict)
        report->verdict = other->verdict;
    for (size_t i = 0; i < other->assumes.count; i++)
        kl_strings_add_once(&report->assumes, other->assumes.items[i]);
    for (size_t i = 0; i < other->notes.count; i++)
        kl_strings_add_once(&report->notes, other->notes.items[i]);
    for (size_t i = 0; i < other->finding_count; i++)
        if (!says_already(report, other->findings[i]))
            kl_report_copy(report, other->findings[i]);
}

static void replace_in_list(kl_arena *arena, kl_strings *list, const char *from, const char *to) {
    kl_strings made = {0};
    for (size_t i = 0; i < list->count; i++) {
        const char *root = kl_starts_with(list->items[i], KL_PASTE) ? "SITE_PACKAGES" : to;
        kl_strings_add(&made, kl_arena_replace(arena, list->items[i], from, root));
    }
    kl_strings_free(list);
    *list = made;
}

void kl_report_replace_root(kl_report *report, const char *from, const char *to) {
    if (report->path)
        report->path = kl_arena_replace(&report->arena, report->path, from, to);
    replace_in_list(&report->arena, &report->notes, from, to);
    for (size_t i = 0; i < report->finding_count; i++) {
        kl_finding *finding = report->findings[i];
        finding->summary = kl_arena_replace(&report->arena, finding->summary, from, to);
        replace_in_list(&report->arena, &finding->evidence, from, to);
        replace_in_list(&report->arena, &finding->fix, from, to);
        replace_in_list(&report->arena, &finding->chain, from, to);
        for (size_t j = 0; j < finding->commands.count; j++)
            if (strstr(finding->commands.items[j], from))
                kl_strings_free(&finding->commands);
    }
}

static bool comes_before(const kl_finding *a, const kl_finding *b) {
    if (a->is_error != b->is_error)
        return a->is_error;
    return a->is_aside != b->is_aside ? b->is_aside : a->cause < b->cause;
}

static void sort_findings(kl_report *report) {
    kl_finding **findings = report->findings;
    for (size_t i = 1; i < report->finding_count; i++)
        for (size_t j = i; j && comes_before(findings[j], findings[j - 1]); j--) {
            kl_finding *moved = findings[j];
            findings[j] = findings[j - 1];
            findings[j - 1] = moved;
        }
}

static void keep_first_of_each_package(kl_report *report) {
    size_t kept = 0;
    for (size_t i = 0; i < report->finding_count; i++) {
        kl_finding *finding = report->findings[i];
        bool is_repeat = false;
        for (size_t j = 0; finding->package && j < kept; j++)
            is_repeat |= report->findings[j]->package &&
                         kl_equal(report->findings[j]->package, finding->package);
        if (is_repeat)
            free_finding(finding);
        else
            report->findings[kept++] = finding;
    }
    report->finding_count = kept;
}

void kl_report_settle(kl_report *report) {
    for (size_t i = 0; i < report->report_count; i++) {
        kl_report *member = report->reports[i];
        kl_report_settle(member);
        if (report->verdict != KL_FAILS)
            report->verdict = kl_report_ok(member) ? KL_LOADS : KL_FAILS;
    }
    sort_findings(report);
    keep_first_of_each_package(report);
}

bool kl_report_ok(const kl_report *report) {
    for (size_t i = 0; report && i < report->finding_count; i++)
        if (report->findings[i]->is_error)
            return false;
    return report && report->verdict != KL_FAILS;
}

const char *kl_report_json(const kl_report *report) {
    return report ? report->json : "";
}

const char *kl_report_text(const kl_report *report) {
    return report ? report->text : "";
}

/* A report as JSON and as text. */
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "doctor/report.h"

static const char *severity(const kl_finding *finding) {
    return finding->is_error ? "error" : "warning";
}

static void add_finding(kl_json *json, const kl_finding *finding) {
    kl_buf fix = {0};
    for (size_t i = 0; i < finding->fix.count; i++)
        kl_buf_printf(&fix, "%s%s", i ? "\n" : "", finding->fix.items[i]);
    kl_json_open(json, NULL, '{');
    kl_json_string(json, "cause", kl_cause_id(finding->cause));
    kl_json_string(json, "severity", severity(finding));
    kl_json_string(json, "package", finding->package);
    kl_json_string(json, "summary", finding->summary);
    kl_json_list(json, "chain", kl_strings_argv(&finding->chain));
    kl_json_list(json, "evidence", kl_strings_argv(&finding->evidence));
    kl_json_string(json, "fix", kl_buf_text(&fix));
    kl_json_open(json, "commands", '[');
    for (size_t i = 0; i < finding->commands.count; i++) {
        kl_json_open(json, NULL, '[');
        for (; i < finding->commands.count && *finding->commands.items[i]; i++)
            kl_json_string(json, NULL, finding->commands.items[i]);
        kl_json_close(json, ']');
    }
    kl_json_close(json, ']');
    kl_json_close(json, '}');
    json->out.failed |= fix.failed;
    kl_buf_free(&fix);
}

static void add_report(kl_json *json, const kl_report *report) {
    kl_json_open(json, NULL, '{');
    kl_json_string(json, "path", report->path);
    if (report->verdict == KL_NO_FILE)
        kl_json_null(json, "loads");
    else
        kl_json_bool(json, "loads", report->verdict == KL_LOADS);
    kl_json_list(json, "assumes", kl_strings_argv(&report->assumes));
    kl_json_open(json, "findings", '[');
    for (size_t i = 0; i < report->finding_count; i++)
        add_finding(json, report->findings[i]);
    kl_json_close(json, ']');
    kl_json_list(json, "notes", kl_strings_argv(&report->notes));
    if (report->is_group) {
        kl_json_open(json, "reports", '[');
        for (size_t i = 0; i < report->report_count; i++)
            add_report(json, report->reports[i]);
        kl_json_close(json, ']');
    }
    kl_json_close(json, '}');
}

/* The text. Paths, symbols and commands are never broken, so that they can be copied. */

enum { COLUMNS = 80, DEEPEST_INDENT = 8 };

typedef struct page {
    kl_buf *out;
    bool colour;
} page;

/* A newline or tab in a file's name must not pass for the report's own layout. */
static void add_text(kl_buf *out, const char *text) {
    kl_text_add_escaped(out, text, "\n\t");
}

static size_t width_of(const char *text, size_t size) {
    size_t width = 0;
    for (size_t i = 0; i < size; i++)
        width += ((unsigned char)text[i] & 0xc0) != 0x80;
    return width;
}

/* The first line starts with lead, and the others are indented as far. */
static void add_wrapped(kl_buf *out, const char *lead, const char *text) {
    kl_buf clean = {0};
    add_text(&clean, text);
    size_t indent = strlen(lead), column = indent;
    kl_buf_puts(out, lead);
    for (const char *rest = kl_buf_text(&clean); *rest;) {
        size_t gap = strspn(rest, " "), length = gap + strcspn(rest + gap, " ");
        if (column > indent && column + width_of(rest, length) > COLUMNS) {
            kl_buf_printf(out, "\n%*s", (int)indent, "");
            column = indent;
            rest += gap;
            length -= gap;
        }
        kl_buf_add(out, rest, length);
        column += width_of(rest, length);
        rest += length;
    }
    kl_buf_putc(out, '\n');
    out->failed |= clean.failed;
    kl_buf_free(&clean);
}

static void add_styled(const page *p, const char *style, const char *text) {
    kl_buf_printf(p->out, p->colour ? "\033[%sm%s\033[0m" : "%.0s%s", style, text);
}

static void add_chain(kl_buf *out, const kl_finding *finding) {
    for (size_t i = 0; i < finding->chain.count; i++) {
        size_t depth = i < DEEPEST_INDENT ? i : DEEPEST_INDENT;
        kl_buf_printf(out, "\n    %*s%s", depth ? 3 * (int)(depth - 1) : 0, "", i ? "└─ " : "");
        add_text(out, kl_path_base(finding->chain.items[i]));
    }
    if (finding->chain.count && finding->chain_end)
        kl_buf_printf(out, "  (%s)", finding->chain_end);
    kl_buf_puts(out, finding->chain.count ? "\n\n" : "\n");
}

static void add_finding_text(const page *p, const kl_finding *finding) {
    kl_buf_putc(p->out, '\n');
    add_styled(p, finding->is_error ? "1;31" : "1;33", severity(finding));
    kl_buf_puts(p->out, ": ");
    add_styled(p, "1", kl_cause_id(finding->cause));
    kl_buf_putc(p->out, '\n');
    add_wrapped(p->out, "  ", finding->summary);
    add_chain(p->out, finding);
    for (size_t i = 0; i < finding->evidence.count; i++)
        add_wrapped(p->out, "  - ", finding->evidence.items[i]);
    if (finding->evidence.count)
        kl_buf_putc(p->out, '\n');
    for (size_t i = 0; i < finding->fix.count; i++) {
        const char *text = finding->fix.items[i];
        if (kl_starts_with(text, KL_PASTE)) {
            kl_buf_puts(p->out, "       ");
            add_text(p->out, text);
            kl_buf_putc(p->out, '\n');
        } else {
            add_wrapped(p->out, i ? "       " : "  fix: ", text);
        }
    }
}

static void add_verdict(const kl_report *report, kl_buf *out) {
    kl_buf_puts(out, report->verdict == KL_LOADS ? "loads" : "will not load");
    for (size_t i = 0; i < report->assumes.count; i++) {
        kl_buf_puts(out, i ? ", " : " after import ");
        add_text(out, report->assumes.items[i]);
    }
}

/* The path is shown from root on, if that is not NULL. */
static void add_heading(const page *p, const kl_report *report, const char *root) {
    const char *path = report->subject ? report->subject : report->path;
    if (report->title || !path) {
        add_wrapped(p->out, "", report->title ? report->title : "");
        return;
    }
    if (root && kl_starts_with(path, root) && path[strlen(root)])
        path += strlen(root) + strspn(path + strlen(root), "/");
    kl_buf verdict = {0};
    add_verdict(report, &verdict);
    add_text(p->out, path);
    bool fits = width_of(path, strlen(path)) + 2 + verdict.size <= COLUMNS;
    kl_buf_puts(p->out, fits ? ": " : ":\n  ");
    add_styled(p, report->verdict == KL_LOADS ? "1;32" : "1;31", kl_buf_text(&verdict));
    kl_buf_putc(p->out, '\n');
    p->out->failed |= verdict.failed;
    kl_buf_free(&verdict);
}

static void add_notes(kl_buf *out, const kl_report *report, const char *lead) {
    for (size_t i = 0; i < report->notes.count; i++)
        add_wrapped(out, lead, report->notes.items[i]);
}

static void add_findings(const page *p, const kl_report *report) {
    for (size_t i = 0; i < report->finding_count; i++)
        add_finding_text(p, report->findings[i]);
}

/* The healthy members get a line each, and come first so that the rest stay on the screen. */
static void add_group(const page *p, const kl_report *group) {
    size_t failures = 0;
    for (size_t i = 0; i < group->report_count; i++)
        if (!group->reports[i]->finding_count)
            add_heading(p, group->reports[i], group->path);
    for (size_t i = 0; i < group->report_count; i++) {
        const kl_report *member = group->reports[i];
        failures += !kl_report_ok(member);
        if (member->finding_count) {
            kl_buf_puts(p->out, p->out->size ? "\n" : "");
            kl_report_write_text(member, p->colour, p->out);
        }
    }
    kl_buf_puts(p->out, p->out->size ? "\n" : "");
    add_notes(p->out, group, "note: ");
    if (group->report_count)
        kl_buf_printf(p->out, "%zu of %zu will load.\n", group->report_count - failures,
                      group->report_count);
}

/* Writes a folder as ~, in a form that a shell still expands in a quoted word. */
static const char *mask(kl_arena *arena, const char *text, const char *home) {
    size_t length = home ? strlen(home) - kl_ends_with(home, "/") : 0;
    if (!length)
        return text;
    const char *word = kl_quote(arena, kl_arena_printf(arena, "%.*s/ ", (int)length, home));
    const char *start = kl_arena_printf(arena, "%.*s", (int)(strlen(word) - strlen(" '")), word);
    text = kl_arena_replace(arena, text, start, *word == '$' ? "~/$'" : "~/'");
    kl_buf line = {0};
    for (const char *at = text; *at;) {
        bool is_home = strncmp(at, home, length) == 0 && strchr("/: ,", at[length]) &&
                       (at == text || strchr(" :=(,", at[-1]));
        kl_buf_putc(&line, (char)(is_home ? '~' : *at));
        at += is_home ? length : 1;
    }
    return kl_arena_take(arena, kl_buf_take(&line));
}

/* With is_cut, only the first sentence. */
static void add_masked_line(kl_buf *out, const char *lead, const char *text, bool is_cut) {
    kl_arena arena = {0};
    const char *home = kl_env("HOME"), *end = is_cut ? strstr(text, ". ") : NULL;
    char *real = home ? kl_path_real(home) : NULL;
    text = end ? kl_arena_printf(&arena, "%.*s.", (int)(end - text), text) : text;
    kl_buf_puts(out, lead);
    add_text(out, mask(&arena, mask(&arena, text, real), home));
    kl_buf_putc(out, '\n');
    kl_free(real);
    kl_arena_free(&arena);
}

/* A finding gets its summary and its commands, or else the first of its fix. No line is wrapped. */
static void add_brief(const page *p, const kl_report *report) {
    enum { LINES = 30, MOST_NOTES = 14, FRAME = 4 };
    size_t notes = report->notes.count < MOST_NOTES ? report->notes.count : MOST_NOTES;
    size_t room = LINES - FRAME - notes, shown = 0;
    add_masked_line(p->out, "", report->title, false);
    for (; shown < report->finding_count; shown++) {
        const kl_finding *finding = report->findings[shown];
        size_t commands = 0;
        for (size_t i = 0; i < finding->commands.count; i++)
            commands += !*finding->commands.items[i];
        size_t lines = commands ? commands : !!finding->fix.count;
        if (1 + lines > room)
            break;
        room -= 1 + lines;
        kl_buf_puts(p->out, shown ? "" : "\n");
        add_styled(p, finding->is_error ? "1;31" : "1;33", severity(finding));
        add_masked_line(p->out, ": ", finding->summary, false);
        for (size_t i = 0; i < finding->fix.count && lines; i++) {
            bool is_paste = kl_starts_with(finding->fix.items[i], KL_PASTE);
            if (is_paste || !commands) {
                add_masked_line(p->out, is_paste ? "" : KL_PASTE, finding->fix.items[i], !is_paste);
                lines--;
            }
        }
    }
    if (shown < report->finding_count)
        kl_buf_printf(p->out, "%zu more findings are in kernlink doctor --json.\n",
                      report->finding_count - shown);
    kl_buf_putc(p->out, '\n');
    for (size_t i = 0; i < notes; i++)
        add_masked_line(p->out, "", report->notes.items[i], false);
}

void kl_report_write_text(const kl_report *report, bool colour, kl_buf *out) {
    page p = {out, colour};
    if (report->is_brief) {
        add_brief(&p, report);
        return;
    }
    if (report->is_group) {
        add_group(&p, report);
        return;
    }
    add_heading(&p, report, NULL);
    if (report->title) {
        add_notes(out, report, "  - ");
        add_findings(&p, report);
    } else {
        add_findings(&p, report);
        kl_buf_puts(out, report->finding_count && report->notes.count ? "\n" : "");
        add_notes(out, report, "note: ");
    }
}

void kl_report_render(kl_report *report) {
    for (size_t i = 0; i < report->report_count; i++)
        kl_report_render(report->reports[i]);
    kl_json json = {0};
    add_report(&json, report);
    kl_buf_putc(&json.out, '\n');
    report->json = kl_buf_take(&json.out);
    kl_buf text = {0};
    kl_report_write_text(report, false, &text);
    report->text = kl_buf_take(&text);
}

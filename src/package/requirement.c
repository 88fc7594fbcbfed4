/*  requirement = NAME ["[" EXTRAS "]"] (SPEC | "(" SPEC ")" | "@" URL) [";" marker]
 *  marker      = all {"or" all}
 *  all         = test {"and" test}
 *  test        = "(" marker ")" | value OPERATOR value
 *  value       = VARIABLE | STRING */
#include "package/requirement.h"

#include "base/text.h"
#include "package/version.h"

#include <sys/utsname.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

size_t kl_package_name_length(const char *text) {
    return strspn(text, ALPHANUMERIC) ? strspn(text, ALPHANUMERIC "-_.") : 0;
}

const char *kl_package_key(kl_arena *arena, const char *name) {
    kl_buf key = {0};
    for (const char *c = name; *c; c++)
        if (!strchr("-_.", *c))
            kl_buf_putc(&key, (char)(*c >= 'A' && *c <= 'Z' ? *c | 32 : *c));
        else if (c == name || !strchr("-_.", c[-1]))
            kl_buf_putc(&key, '-');
    return kl_arena_take(arena, kl_buf_take(&key));
}

static const char *without_spaces(kl_arena *arena, const char *text, size_t length) {
    return kl_arena_replace(arena, kl_arena_printf(arena, "%.*s", (int)length, text), " ", "");
}

bool kl_requirement_parse(kl_arena *arena, const char *text, kl_requirement *out) {
    text += strspn(text, " \t");
    size_t length = kl_package_name_length(text);
    *out =
        (kl_requirement){.name = kl_arena_printf(arena, "%.*s", (int)length, text), .extras = ""};
    text += length + strspn(text + length, " ");
    if (*text == '[') {
        size_t inside = strspn(++text, ALPHANUMERIC "-_., ");
        out->extras = without_spaces(arena, text, inside);
        text += inside + (text[inside] == ']');
    }
    text += strspn(text, " (");
    out->spec = without_spaces(
        arena, text, strspn(text, "<>=!~") ? strspn(text, ALPHANUMERIC "<>=!~.,*+-_ ") : 0);
    const char *marker = strstr(text, *text == '@' ? " ;" : ";");
    out->marker = kl_arena_printf(arena, "%s", marker ? strchr(marker, ';') + 1 : "");
    return length;
}

typedef struct evaluation {
    kl_arena *arena;
    const char *at, *python;
    const kl_strings *extras;
    unsigned depth;
    bool failed;
} evaluation;

static const char extra[] = "extra";

static bool accept(evaluation *e, const char *token) {
    e->at += strspn(e->at, " \t");
    bool found = kl_starts_with(e->at, token);
    e->at += found ? strlen(token) : 0;
    return found;
}

/* Returns the array `extra` itself for that variable. */
static const char *read_value(evaluation *e) {
    if (accept(e, "'") || accept(e, "\"")) {
        const char *start = e->at, *end = strchr(start, start[-1]);
        e->failed |= !end;
        e->at = end ? end + 1 : start;
        return kl_arena_printf(e->arena, "%.*s", end ? (int)(end - start) : 0, start);
    }
    struct utsname system = {0};
    uname(&system);
    size_t major = strcspn(e->python, "."), minor = major + !!e->python[major];
    minor += strspn(e->python + minor, "0123456789");
    const char *const variables[][2] = {
        {"python_version", kl_arena_printf(e->arena, "%.*s", (int)minor, e->python)},
        {"python_full_version implementation_version", e->python},
        {"os_name os.name", "posix"},
        {"sys_platform sys.platform", "linux"},
        {"platform_system", "Linux"},
        {"platform_machine platform.machine", system.machine},
        {"platform_release", system.release},
        {"platform_version", system.version},
        {"platform_python_implementation platform.python_implementation", "CPython"},
        {"implementation_name", "cpython"},
    };
    const char *name = e->at;
    size_t length = kl_package_name_length(name);
    e->at += length;
    for (size_t i = 0; i < KL_COUNT(variables); i++)
        if (kl_is_one_of(name, length, variables[i][0]))
            return kl_arena_printf(e->arena, "%s", variables[i][1]);
    e->failed |= !kl_is_one_of(name, length, extra);
    return extra;
}

static bool read_marker(evaluation *e);

static bool read_test(evaluation *e) {
    enum { DEEPEST = 64 };
    static const char *const operators[] = {"===", "==", "!=", "<=", ">=", "~=", "<", ">", "in"};
    if (e->depth < DEEPEST && accept(e, "(")) {
        e->depth++;
        bool holds = read_marker(e);
        e->depth--;
        e->failed |= !accept(e, ")");
        return holds;
    }
    const char *left = read_value(e), *op = NULL;
    bool negated = accept(e, "not");
    for (size_t i = 0; i < KL_COUNT(operators) && !op; i++)
        op = accept(e, operators[i]) ? operators[i] : NULL;
    const char *right = read_value(e);
    e->failed |= !op;
    if (!op)
        return false;
    if (left == extra || right == extra) {
        const char *key = kl_package_key(e->arena, left == extra ? right : left);
        return !e->extras || kl_strings_has(e->extras, key) == (*op == '=');
    }
    if (kl_equal(op, "in"))
        return !strstr(right, left) == negated;
    if (kl_is_version(left) && kl_is_digit(*right))
        return kl_version_fit(left, kl_arena_printf(e->arena, "%s%s", op, right)) == KL_FITS;
    return kl_equal(left, right) ? *op != '!' && op[1] : *op == '!';
}

static bool read_marker(evaluation *e) {
    bool any = false;
    do {
        bool all = true;
        do
            all &= read_test(e);
        while (!e->failed && accept(e, "and"));
        any |= all;
    } while (!e->failed && accept(e, "or"));
    return any;
}

bool kl_marker_holds(kl_arena *arena, const char *marker, const char *python,
                     const kl_strings *extras) {
    evaluation e = {arena, marker, python, extras, .depth = 0};
    return !*marker || (read_marker(&e) && !e.failed && !e.at[strspn(e.at, " \t\r")]);
}

/* [v][EPOCH!]N(.N)*[{a|b|rc}N][.postN][.devN][+LOCAL], with the other spellings of PEP 440. */
#include "package/version.h"

#include "base/text.h"

#include <strings.h>

/* A version is a row of numbers, which compare in order. */
enum { EPOCH, RELEASE, MOST_PARTS = 10, PRE_KIND = RELEASE + MOST_PARTS, PRE, POST, DEV, FIELDS };
enum { ONLY_DEV = -1, FINAL = 3 }; /* the kinds around a, b and rc */
#define NO_DEV INT64_MAX

typedef struct version {
    int64_t field[FIELDS];
    size_t parts;
    const char *local; /* up to the end of its clause, or "" */
    bool is_prefix;    /* it ends in .* */
} version;

static int64_t read_number(const char **at) {
    int64_t number = 0;
    for (; kl_is_digit(**at); ++*at)
        number = number < INT64_MAX / 100 ? number * 10 + (**at - '0') : number;
    return number;
}

static bool is_separator(char c) {
    return c == '.' || c == '-' || c == '_';
}

/* Reads one of the words and its number. Returns the word's place in the list, or -1. */
static int read_suffix(const char **at, const char *const *words, int64_t *number) {
    const char *text = *at + is_separator(**at);
    for (int i = 0; words[i]; i++) {
        if (strncasecmp(text, words[i], strlen(words[i])) != 0)
            continue;
        *at = text + strlen(words[i]);
        *at += is_separator(**at) && kl_is_digit((*at)[1]);
        *number = read_number(at);
        return i;
    }
    return -1;
}

/* The version ends at a comma or with the text. */
static bool parse(const char *at, version *out) {
    static const char *const pres[] = {"alpha", "beta", "preview", "a", "b",
                                       "pre",   "rc",   "c",       NULL};
    static const int kinds[] = {0, 1, 2, 0, 1, 2, 2, 2};
    *out = (version){.field = {[POST] = -1, [DEV] = NO_DEV}, .local = ""};
    int64_t *field = out->field;
    at += *at == 'v' || *at == 'V';
    if (kl_is_digit(*at) && at[strspn(at, "0123456789")] == '!') {
        field[EPOCH] = read_number(&at);
        at++;
    }
    for (bool more = true; more; at += more) {
        if (!kl_is_digit(*at) || out->parts == MOST_PARTS)
            return false;
        field[RELEASE + out->parts++] = read_number(&at);
        more = *at == '.' && kl_is_digit(at[1]);
    }
    int pre = read_suffix(&at, pres, &field[PRE]);
    if (*at == '-' && kl_is_digit(at[1])) {
        at++;
        field[POST] = read_number(&at);
    } else {
        read_suffix(&at, (const char *[]){"post", "rev", "r", NULL}, &field[POST]);
    }
    read_suffix(&at, (const char *[]){"dev", NULL}, &field[DEV]);
    bool only_dev = field[POST] < 0 && field[DEV] != NO_DEV;
    field[PRE_KIND] = pre >= 0 ? kinds[pre] : only_dev ? ONLY_DEV : FINAL;
    out->is_prefix = kl_starts_with(at, ".*");
    at += out->is_prefix ? 2 : 0;
    if (*at == '+')
        out->local = at;
    return !*at || *at == ',' || *at == '+';
}

/* Compares the fields before end. */
static int compare(const version *a, const version *b, size_t end) {
    for (size_t i = 0; i < end; i++)
        if (a->field[i] != b->field[i])
            return a->field[i] < b->field[i] ? -1 : 1;
    return 0;
}

static bool is_pre(const version *v) {
    return v->field[PRE_KIND] != FINAL || v->field[DEV] != NO_DEV;
}

static bool is_equal(const version *have, const version *want) {
    if (want->is_prefix)
        return !compare(have, want, RELEASE + want->parts);
    size_t length = strcspn(want->local, ",");
    return !compare(have, want, FIELDS) &&
           (!length ||
            (strlen(have->local) == length && strncasecmp(have->local, want->local, length) == 0));
}

static kl_fit fit_clause(const version *have, const char *clause) {
    size_t length = strspn(clause, "<>=!~");
    version want;
    if (!parse(clause + length, &want))
        return KL_FITS;
    int order = compare(have, &want, FIELDS);
    bool same_release = !compare(have, &want, PRE_KIND);
    if (kl_is_one_of(clause, length, "== ==="))
        return is_equal(have, &want) ? KL_FITS : order < 0 ? KL_TOO_OLD : KL_TOO_NEW;
    if (kl_is_one_of(clause, length, "!="))
        return is_equal(have, &want) ? KL_TOO_OLD : KL_FITS;
    if (kl_is_one_of(clause, length, ">= ~=") && order < 0)
        return KL_TOO_OLD;
    if (kl_is_one_of(clause, length, "~=") && compare(have, &want, RELEASE + want.parts - 1))
        return KL_TOO_NEW;
    if (kl_is_one_of(clause, length, "<=") && order > 0)
        return KL_TOO_NEW;
    /* <2 does not admit 2rc1, nor does >2 admit 2.post1. */
    if (kl_is_one_of(clause, length, "<") &&
        (order >= 0 || (same_release && is_pre(have) && !is_pre(&want))))
        return KL_TOO_NEW;
    if (kl_is_one_of(clause, length, ">") &&
        (order <= 0 || (same_release && have->field[POST] >= 0 && want.field[POST] < 0)))
        return KL_TOO_OLD;
    return KL_FITS;
}

static const char *next_clause(const char *clause) {
    clause += strcspn(clause, ",");
    return clause + (*clause == ',');
}

bool kl_is_version(const char *text) {
    version parsed;
    return parse(text, &parsed) && !parsed.is_prefix && !strchr(text, ',');
}

kl_fit kl_version_fit(const char *text, const char *spec) {
    version have;
    kl_fit fit = KL_FITS;
    if (parse(text, &have))
        for (; *spec && fit == KL_FITS; spec = next_clause(spec))
            fit = fit_clause(&have, spec);
    return fit;
}

/* If any version fits, then so does one that a clause names, one just after that, or an extreme. */
bool kl_spec_is_possible(kl_arena *arena, const char *spec) {
    for (const char *clause = spec; *clause; clause = next_clause(clause)) {
        const char *named = clause + strspn(clause, "<>=!~");
        int release = (int)strspn(named, "0123456789.");
        while (release && named[release - 1] == '.')
            release--;
        const char *tries[] = {kl_arena_printf(arena, "%.*s", (int)strcspn(named, ","), named),
                               kl_arena_printf(arena, "%.*s", release, named),
                               kl_arena_printf(arena, "%.*s.0.1", release, named)};
        for (size_t i = 0; i < KL_COUNT(tries); i++)
            if (kl_is_version(tries[i]) && kl_version_fit(tries[i], spec) == KL_FITS)
                return true;
    }
    return kl_version_fit("0", spec) == KL_FITS || kl_version_fit("99999", spec) == KL_FITS;
}

/* Sources that need a name which kernlink lacks go to torch's own builder. That takes most of a
 * minute, so a mistake that would fail there too should not. Where the log leaves a doubt, the
 * verdict is that kernlink lacks something, since only that one always ends in the right result.
 *
 * A compiler's message often names no culprit, as for a macro that it does not know. So the line of
 * source that it points at is read too. */
#include "extension/lacking.h"

#include "base/file.h"
#include "base/text.h"
#include "cxx/lexer.h"
#include "extension/header_text.h"

#define OUR_FOLDER "/kernlink/torch/"
#define NAMESPACES "at c10 torch py pybind11 caffe2"
/* These declare what is forwarded to torch, which has overloads that they lack. */
#define FORWARDING_HEADERS                                                                         \
    "operation_list.h rare_operation_list.h operations.h methods.h factories.h from_values.h "     \
    "indexing.h functional.h"

/* An error about one of these types would be an error under torch too. */
#define WHOLE_TYPES                                                                                \
    "operator Tensor Half BFloat16 ScalarType ArrayRef IntArrayRef TensorAccessor "                \
    "GenericPackedTensorAccessor "                                                                 \
    "PackedTensorAccessor32 PackedTensorAccessor64 DefaultPtrTraits RestrictPtrTraits"

typedef struct judge {
    const kl_recipe *recipe;
    const char *torch_dir;
    kl_arena arena;
    kl_header_text ours, forwarding, torchs, tensors, device_helpers;
} judge;

static const char *text_of(judge *j, kl_excerpt excerpt) {
    return kl_arena_printf(&j->arena, "%.*s", excerpt.length, excerpt.text);
}

static bool is_capital(char c) {
    return c >= 'A' && c <= 'Z';
}

static bool is_torchs_scope(const char *scope) {
    return *scope && kl_is_one_of(scope, kl_word_length(scope), NAMESPACES);
}

static bool torch_has_file(judge *j, const char *format, const char *name) {
    return kl_is_file(kl_arena_printf(&j->arena, format, j->torch_dir, name));
}

static bool is_operation(judge *j, const char *name) {
    size_t length = strlen(name) - kl_ends_with(name, "_");
    const char *stem = kl_arena_printf(&j->arena, "%.*s", (int)length, name);
    return torch_has_file(j, "%s/ATen/ops/%s.h", stem);
}

/* Macros paste some names together, such as kFloat and toFloat. */
static bool torch_has(judge *j, const char *name) {
    size_t prefix = kl_starts_with(name, "to") ? 2 : *name == 'k';
    return is_operation(j, name) || kl_header_text_has(&j->torchs, name, KL_USED_AT_ALL) ||
           (prefix && is_capital(name[prefix]) &&
            kl_header_text_has(&j->torchs, name + prefix, KL_USED_AT_ALL));
}

static bool torch_has_member(judge *j, const char *scope, const char *name) {
    if (kl_ends_with(scope, "::Tensor") || kl_ends_with(scope, "::TensorBase") ||
        kl_ends_with(scope, "::Variable"))
        return kl_header_text_has(&j->tensors, name, KL_USED_AS_FUNCTION);
    return torch_has(j, name);
}

static bool is_called(const char *line, const char *name) {
    kl_lexer lexer = kl_lexer_over(line, strlen(line));
    for (kl_token token, last = {.text = ""}; (token = kl_lexer_next(&lexer)).kind; last = token)
        if (kl_token_is(last, name) && kl_token_is_any(token, " ( < "))
            return true;
    return false;
}

/* torch's headers bring in Python's, and those of several CUDA libraries. A class or an operation
 * that kernlink has too is only short of its namespace. */
static bool lacks_unqualified(judge *j, const char *name, const char *line) {
    const char *bare = name + (*name == '_');
    if ((kl_starts_with(bare, "Py") && (bare[2] == '_' || is_capital(bare[2]))) ||
        kl_starts_with_any(name, "PY_ METH_") ||
        (!j->recipe->is_cpu &&
         kl_starts_with_any(name, "cusparse CUSPARSE_ cusolver CUSOLVER_ cublasLt CUBLASLT_")))
        return true;
    if (strlen(name) > 2 && strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") &&
        (kl_header_text_has(&j->torchs, name, KL_USED_AS_MACRO) ||
         (kl_header_text_has(&j->torchs, name, KL_USED_AS_TYPE) &&
          !kl_header_text_has(&j->ours, name, KL_USED_AS_TYPE))))
        return true;
    return is_called(line, name) && !kl_header_text_has(&j->ours, name, KL_USED_AT_ALL) &&
           (is_operation(j, name) ||
            kl_header_text_has(&j->device_helpers, name, KL_USED_AS_FUNCTION));
}

/* Reads a name such as torch::nn::init::zeros_, from just after its first word. Returns it if
 * kernlink lacks a part of it that torch has, or else NULL. */
static const char *read_qualified(judge *j, kl_token first, kl_lexer lexer) {
    const char *whole = kl_arena_copy(&j->arena, first.text, first.length);
    bool is_lacking = false;
    while (whole && kl_token_is(kl_lexer_next(&lexer), "::")) {
        kl_token token = kl_lexer_next(&lexer);
        if (token.kind != KL_TOKEN_WORD)
            break;
        const char *part = text_of(j, (kl_excerpt){token.text, (int)token.length});
        kl_lexer ahead = lexer;
        bool is_scope = kl_token_is(kl_lexer_next(&ahead), "::");
        bool is_pasted = *part == 'k' && is_capital(part[1]) &&
                         kl_header_text_has(&j->ours, part + 1, KL_USED_AT_ALL);
        is_lacking |=
            !is_pasted &&
            !kl_header_text_has(&j->ours, part, is_scope ? KL_USED_AS_SCOPE : KL_USED_AT_ALL) &&
            torch_has(j, part);
        whole = kl_arena_printf(&j->arena, "%s::%s", whole, part);
    }
    return is_lacking ? whole : NULL;
}

static const char *find_in_line(judge *j, const char *line) {
    kl_lexer lexer = kl_lexer_over(line, strlen(line));
    for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;) {
        const char *word = text_of(j, (kl_excerpt){token.text, (int)token.length});
        const char *found = is_torchs_scope(word) ? read_qualified(j, token, lexer) : NULL;
        if (found)
            return found;
        if (kl_starts_with_any(word, "AT_ C10_ TORCH_ PYBIND11_ CAFFE2_ THC") &&
            !kl_header_text_has(&j->ours, word, KL_USED_AS_MACRO) &&
            kl_header_text_has(&j->torchs, word, KL_USED_AS_MACRO))
            return word;
    }
    return NULL;
}

/* Returns the first operation that the line calls by a name with a dot or a namespace, or NULL. */
static const char *find_forwarded_call(judge *j, const char *line) {
    const char *found = NULL;
    kl_lexer lexer = kl_lexer_over(line, strlen(line));
    for (kl_token token, last = {.text = ""}; (token = kl_lexer_next(&lexer)).kind; last = token) {
        const char *word = text_of(j, (kl_excerpt){token.text, (int)token.length});
        if (!found && token.kind == KL_TOKEN_WORD && kl_token_is_any(last, " . :: > ") &&
            is_called(line, word) && is_operation(j, word) &&
            !kl_token_is_any(token, " size stride ") &&
            kl_header_text_has(&j->forwarding, word, KL_USED_AT_ALL))
            found = word;
    }
    return found;
}

/* gcc says "no matching function for call to 'ns::X::X(...)'". */
static bool is_about_constructor(judge *j, const kl_diagnostic *d) {
    const char *message = text_of(j, d->message), *end = strchr(message, '('), *name = end;
    while (name && name > message && kl_is_word(name[-1]))
        name--;
    if (kl_starts_with(message, "no ") && strstr(message, " constructor"))
        return true;
    return name != end && kl_starts_with(message, "no matching") &&
           kl_header_text_has(&j->ours, text_of(j, (kl_excerpt){name, (int)(end - name)}),
                              KL_USED_AS_TYPE);
}

/* The notes after an error say where the functions are that do not fit. nvcc gives none if there is
 * only one function. */
static const char *find_overload(judge *j, const kl_diagnostic *d, const char *line,
                                 const char *notes) {
    bool is_forwarded = false, is_ours = false;
    for (kl_diagnostic note;
         kl_diagnostic_next(&notes, &note) && note.kind == KL_DIAGNOSTIC_NOTE;) {
        const char *file = text_of(j, note.file), *base = kl_path_base(file);
        is_ours |= strstr(file, OUR_FOLDER) != NULL;
        is_forwarded |=
            strstr(file, OUR_FOLDER) && kl_is_one_of(base, strlen(base), FORWARDING_HEADERS);
    }
    const char *message = text_of(j, d->message);
    static const char *const nvccs[] = {"too many arguments in", "too few arguments in",
                                        "no suitable",           "no instance of",
                                        "more than one",         "argument of type"};
    bool is_nvccs = false;
    for (size_t i = 0; i < KL_COUNT(nvccs); i++)
        is_nvccs |= kl_starts_with(message, nvccs[i]);
    const char *called = is_forwarded || is_nvccs ? find_forwarded_call(j, line) : NULL;
    if (!called && !is_forwarded && !(is_ours && is_about_constructor(j, d)))
        return NULL;
    return kl_arena_printf(&j->arena, "an overload%s%s that line %lu of %s needs",
                           called ? " of " : "", called ? called : "", d->line,
                           kl_path_base(text_of(j, d->file)));
}

/* Returns the first of torch's names in a message that has only some of its uses here, or NULL. */
static const char *find_partial_type(judge *j, const char *message) {
    for (const char *at = message, *end; *at; at = end + (end == at)) {
        for (end = at + kl_word_length(at); end > at && kl_starts_with(end, "::");)
            end += 2 + kl_word_length(end + 2);
        const char *name = text_of(j, (kl_excerpt){at, (int)(end - at)});
        const char *inner = strstr(name, "::");
        if (inner && is_torchs_scope(name) &&
            (!kl_is_one_of(inner + 2, kl_word_length(inner + 2), WHOLE_TYPES) ||
             kl_equal(inner, "::Tensor::to")))
            return name;
    }
    return NULL;
}

/* Only the first error can be trusted to be more than a result of another. */
static const char *judge_first(judge *j, const kl_diagnostic *d, const char *line,
                               const char *rest) {
    const char *file = text_of(j, d->file), *base = kl_path_base(file);
    if (strstr(file, OUR_FOLDER) && (kl_excerpt_find(d->message, "static assertion") ||
                                     kl_excerpt_find(d->message, "static_assert")))
        return NULL; /* an assertion that does not say "kernlink lacks" */
    if (strstr(file, OUR_FOLDER))
        return kl_arena_printf(&j->arena, "a case in its header %s (%s)", base,
                               text_of(j, d->message));
    if (kl_path_is_below(file, j->torch_dir) || strstr(file, "/pybind11/"))
        return kl_arena_printf(&j->arena, "what the header %s needs", file);
    bool names_ours = kl_excerpt_find(d->message, "at::") || kl_excerpt_find(d->message, "c10::");
    if (names_ours && kl_excerpt_find(d->message, "incomplete type"))
        return kl_arena_printf(&j->arena, "the definition of a type (%s)", text_of(j, d->message));
    if (d->kind != KL_DIAGNOSTIC_ERROR)
        return NULL;
    const char *overload = find_overload(j, d, line, rest),
               *type = find_partial_type(j, text_of(j, d->message));
    return overload || !type ? overload
                             : kl_arena_printf(&j->arena, "a use of %s that line %lu of %s needs",
                                               type, d->line, base);
}

/* Whether another of kernlink's headers seems to have it. torch's may include one more than those.
 */
static bool is_elsewhere(judge *j, const char *scope, const char *name) {
    if (!*scope)
        return kl_header_text_has(&j->ours, name, KL_USED_AS_MACRO);
    return kl_ends_with(scope, "::cuda") &&
           (kl_header_text_has(&j->ours, name, KL_USED_AS_FUNCTION) ||
            kl_header_text_has(&j->ours, name, KL_USED_AS_TYPE));
}

/* Returns the name that an error gives, if kernlink lacks it. Sets *is_typo if torch does too. */
static const char *judge_name(judge *j, const kl_diagnostic *d, const char *line, bool *is_typo) {
    const char *scope = text_of(j, d->scope), *name = text_of(j, d->name);
    const char *whole = *scope ? kl_arena_printf(&j->arena, "%s::%s", scope, name) : name;
    bool is_lacking = d->kind == KL_DIAGNOSTIC_LACKED;
    if (d->kind == KL_DIAGNOSTIC_HEADER) {
        is_lacking = torch_has_file(j, "%s/%s", name) ||
                     torch_has_file(j, "%s/torch/csrc/api/include/%s", name);
    } else if (d->kind == KL_DIAGNOSTIC_UNDEFINED) {
        is_lacking = is_torchs_scope(scope) && (torch_has(j, name) || kl_starts_with(name, "~"));
    } else if (d->kind == KL_DIAGNOSTIC_UNKNOWN && is_torchs_scope(scope)) {
        is_lacking = torch_has_member(j, scope, name);
        *is_typo = !is_lacking;
    } else if (d->kind == KL_DIAGNOSTIC_UNKNOWN && kl_equal(scope, "std")) {
        is_lacking = kl_header_text_has(&j->torchs, whole, KL_USED_AT_ALL); /* torch includes it */
    } else if (d->kind == KL_DIAGNOSTIC_UNKNOWN && !*scope) {
        is_lacking = lacks_unqualified(j, name, line);
    }
    if (is_lacking && d->kind == KL_DIAGNOSTIC_UNKNOWN && is_elsewhere(j, scope, name))
        return kl_arena_printf(&j->arena, "%s in the headers that the source includes", whole);
    return is_lacking ? whole : NULL;
}

static const char *judge_log(judge *j, const char *log) {
    enum { MOST_ERRORS = 20 };
    const char *vague = NULL;
    kl_diagnostic d;
    for (int count = 0; count < MOST_ERRORS && kl_diagnostic_next(&log, &d);) {
        if (d.kind < KL_DIAGNOSTIC_ERROR)
            continue;
        bool is_typo = false, is_first = !count++;
        const char *line = kl_extension_quote(j->recipe, &d, &j->arena);
        const char *found = judge_name(j, &d, line, &is_typo);
        if (is_typo && is_first && !kl_excerpt_find(d.file, OUR_FOLDER))
            return NULL;
        if (found || (!kl_excerpt_find(d.file, OUR_FOLDER) && (found = find_in_line(j, line))))
            return found;
        if (is_first)
            vague = judge_first(j, &d, line, log);
    }
    return vague;
}

char *kl_extension_find_lacking(const kl_recipe *recipe, const char *torch_include_dir,
                                const char *log) {
    judge j = {recipe, .torch_dir = torch_include_dir};
    const char *ours = kl_arena_printf(&j.arena, "%s" OUR_FOLDER, recipe->extension.headers);
    j.ours = (kl_header_text){ours, .paths = "."};
    j.forwarding = (kl_header_text){ours, .paths = FORWARDING_HEADERS};
    j.torchs = (kl_header_text){j.torch_dir, .paths = "ATen c10 torch THC pybind11 caffe2"};
    j.tensors =
        (kl_header_text){j.torch_dir, .paths = "ATen/core/TensorBody.h ATen/core/TensorBase.h"};
    j.device_helpers = (kl_header_text){
        j.torch_dir, .paths = "THC ATen/cuda/Atomic.cuh ATen/cuda/DeviceUtils.cuh"};
    const char *found = judge_log(&j, log);
    char *lacking = found ? kl_strdup(found) : NULL;
    kl_header_text *all[] = {&j.ours, &j.forwarding, &j.torchs, &j.tensors, &j.device_helpers};
    for (size_t i = 0; i < KL_COUNT(all); i++)
        kl_header_text_free(all[i]);
    kl_arena_free(&j.arena);
    return lacking;
}

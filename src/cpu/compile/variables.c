/* A __device__ variable becomes a plain one, with a root that keeps it. A block runs on one thread
 * of the operating system, so __shared__ becomes thread_local. */
#include "cpu/compile/variables.h"

#include "base/text.h"

static bool is_defined_elsewhere(const kl_tokens *t, kl_span span, size_t name) {
    for (size_t d = 0; d < t->declaration_count; d++) {
        kl_span other = t->declarations[d].span;
        if (other.first == span.first || !kl_tokens_find(t, other, KL_VARIABLE_WORDS) ||
            (other.first > span.first && kl_tokens_find(t, other, " extern ") &&
             !kl_tokens_find(t, other, " = { ")))
            continue;
        for (size_t i = other.first, at; (at = kl_next_variable(t, other, &i));)
            if (kl_tokens_are_equal(t, at, name, 1))
                return true;
    }
    return false;
}

/* As for NVIDIA's compilers, an extern variable that nothing else defines is defined by its first
 * declaration, unless there are other sources. Returns whether this one is a definition. */
static bool define_extern(kl_tokens *t, kl_span span, size_t keyword, bool is_linked) {
    bool has_value = kl_tokens_find(t, span, " = { ");
    size_t at = span.first, name = kl_next_variable(t, span, &at);
    bool needs_value = kl_tokens_find(t, span, " const ") || kl_tokens_is(t, name + 2, "]");
    if (!has_value && (needs_value || is_linked || is_defined_elsewhere(t, span, name)))
        return false;
    if (kl_tokens_at(t, keyword + 1).kind == KL_TOKEN_LITERAL) {
        kl_tokens_append(t, keyword + 1, "{");
        kl_tokens_append(t, span.last, "}");
    } else if (!has_value) {
        kl_tokens_replace(t, keyword, "");
    }
    return true;
}

/* Puts specifiers before a declaration's type, since alignas must come before them. */
static void add_specifiers(kl_tokens *t, kl_span span, const char *skipped, const char *text) {
    size_t type = span.first;
    while (kl_tokens_is_any(t, type, skipped) || kl_tokens_skip_attribute(t, type) != type)
        type = kl_tokens_is_any(t, type, skipped) ? type + 1 : kl_tokens_skip_attribute(t, type);
    kl_tokens_prepend(t, type, text);
}

/* cudaMemcpyToSymbol can write an array that is declared const. Returns whether this is one. */
static bool make_array_writable(kl_tokens *t, kl_span span) {
    size_t at = span.first, name = kl_next_variable(t, span, &at);
    kl_span type = {span.first, name};
    size_t keyword = kl_tokens_find(t, type, " const ");
    if (!keyword || !kl_tokens_is(t, name + 1, "[") || kl_tokens_find(t, type, " * < constexpr ") ||
        kl_next_variable(t, span, &at) || is_defined_elsewhere(t, span, name))
        return false;
    kl_tokens_replace(t, keyword, "");
    return true;
}

void kl_host_rewrite_variables(kl_tokens *t, kl_span span, const kl_rewrite_options *options) {
    bool has_value = kl_tokens_find(t, span, " = { ");
    /* No constructor runs when a module loads, on a GPU or here. GCC 12 cannot be asked to make
     * sure of that for a pointer to a function. */
    size_t open = kl_tokens_find(t, span, " ( ");
    bool is_checked =
        has_value && !kl_tokens_find(t, span, " constexpr ") &&
        (options->clang || (options->gcc >= 10 && !(open && kl_tokens_is(t, open + 1, "*"))));
    const char *check = !is_checked      ? ""
                        : options->clang ? "__attribute__((require_constant_initialization))"
                                         : "__constinit";
    /* A template has no root, so the compiler must be told that later code may write it. */
    size_t linkage = kl_tokens_find(t, span, " extern ");
    bool is_kept = kl_tokens_find(t, span, " template ") && !linkage &&
                   !kl_tokens_find(t, span, " constexpr ");
    if (is_checked || is_kept)
        kl_tokens_replace(
            t, kl_tokens_find(t, span, KL_VARIABLE_WORDS),
            kl_arena_printf(&t->arena, "%s %s", is_kept ? "__attribute__((used))" : "", check));
    bool is_managed = options->is_host_pass && kl_tokens_find(t, span, " __managed__ ");
    if (is_managed && kl_tokens_find(t, span, " template "))
        kl_tokens_append(
            t, span.last,
            "static_assert(false, \"the cpu device cannot share a __managed__ variable "
            "template with host code; declare a variable for each type\");");
    if (kl_tokens_find(t, span, " template ") ||
        (linkage && !define_extern(t, span, linkage, options->is_linked)))
        return;
    bool was_const = options->has_host_pass && !linkage && make_array_writable(t, span);
    if ((options->has_private_variables || was_const) &&
        !kl_tokens_find(t, span, " static extern "))
        add_specifiers(t, span, KL_VARIABLE_WORDS, "static");
    kl_buf roots = {0};
    for (size_t i = span.first, name; (name = kl_next_variable(t, span, &i));) {
        size_t first = name;
        while (kl_tokens_is(t, first - 1, "::"))
            first -= 2;
        kl_buf_printf(&roots, "static %s__kl_root_%zu = (const void *)__builtin_addressof(",
                      is_managed ? KL_POINTER_IN(KL_MANAGED_SECTION) : KL_ROOT, name);
        kl_tokens_add_text(t, (kl_span){first, name}, &roots);
        kl_buf_puts(&roots, ");");
    }
    append_buf(t, span.last, &roots);
}

kl_span kl_statement_around(const kl_tokens *t, size_t index) {
    size_t first = index;
    while (first > 1 && !kl_tokens_is_any(t, first - 1, " ; { } : ( "))
        first = kl_tokens_is_any(t, first - 1, " ) ] ") ? t->items[first - 1].partner : first - 1;
    return (kl_span){first, kl_tokens_find(t, (kl_span){index, t->count}, " ; ")};
}

/* The tag keeps the reference itself from counting as shared memory. */
#define REFERENCE "__attribute__((abi_tag(\"__kl_\"))) static thread_local auto &"

/* Declares only each variable's type, and makes its name a reference to the dynamic memory. */
static void redirect_shared(kl_tokens *t, kl_span span) {
    kl_buf text = {0};
    for (size_t i = span.first; i < span.last; i = kl_tokens_skip(t, i))
        if (kl_tokens_skip_attribute(t, i) != i)
            kl_tokens_remove(t, (kl_span){i, kl_tokens_skip_attribute(t, i) - 1});
    for (size_t i = span.first, at; (at = kl_next_variable(t, span, &i));) {
        const char *name = spelling(t, at);
        kl_tokens_replace(t, at, kl_arena_printf(&t->arena, "__kl_type_%zu", at));
        kl_buf_printf(&text, REFERENCE "%s = ::__kl::dynamic_shared<__kl_type_%zu>();", name, at);
    }
    kl_tokens_prepend(t, span.first, "typedef");
    append_buf(t, span.last, &text);
}

/* Whether the same statement comes earlier in the same scope. */
static bool is_repeated(const kl_tokens *t, kl_span span) {
    for (size_t i = span.first; i-- > 1 && !kl_tokens_is(t, i, "{");) {
        if (kl_tokens_are_equal(t, i, span.first, span.last + 1 - span.first))
            return true;
        i = t->items[i].partner < i ? t->items[i].partner : i;
    }
    return false;
}

void kl_host_rewrite_shared(kl_tokens *t, size_t keyword) {
    static const char storage[] = " __shared__ __device__ static extern ";
    kl_span span = kl_statement_around(t, keyword);
    if (!span.last || kl_tokens_is(t, span.first, "template")) {
        kl_tokens_replace(t, keyword, "thread_local");
        return;
    }
    size_t linkage = kl_tokens_find(t, span, " extern ");
    if (linkage && is_repeated(t, span)) { /* a reference can be declared only once */
        kl_tokens_remove(t, (kl_span){span.first, span.last - 1});
        return;
    }
    if (linkage && kl_tokens_at(t, linkage + 1).kind == KL_TOKEN_LITERAL)
        kl_tokens_replace(t, linkage + 1, "");
    for (size_t i = span.first; i < span.last; i = kl_tokens_skip(t, i))
        if (kl_tokens_is_any(t, i, storage))
            kl_tokens_replace(t, i, "");
    if (linkage) {
        redirect_shared(t, span);
        return;
    }
    /* Code that reads an array as float4 assumes 16 bytes. */
    add_specifiers(t, span, storage, "static thread_local __attribute__((aligned(16)))");
}

static bool has_initializer(const kl_tokens *t, size_t name) {
    size_t i = name + 1;
    /* In  float (s)[4]  the name found is the type's. */
    if (kl_tokens_is(t, i, "("))
        return kl_tokens_is_any(t, kl_tokens_skip(t, i), " , ; ") &&
               !kl_tokens_is(t, name - 1, "__shared__");
    while (kl_tokens_is_any(t, i, " [ ( ) __attribute__ alignas "))
        i = kl_tokens_skip(t, i);
    return kl_tokens_is_any(t, i, " = { ");
}

size_t kl_host_find_bad_shared(const kl_tokens *t) {
    for (size_t keyword = 1; keyword < t->count; keyword++) {
        if (!kl_tokens_is(t, keyword, "__shared__"))
            continue;
        kl_span span = kl_statement_around(t, keyword);
        for (size_t i = keyword, name; (name = kl_next_variable(t, span, &i));)
            if (kl_tokens_is(t, name, "union") || has_initializer(t, name))
                return name;
    }
    return 0;
}

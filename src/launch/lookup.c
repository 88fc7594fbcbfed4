/* Finds a kernel by name. In order: a spelling seen before; a kernel of that name or symbol; the
 * compiler, which instantiates templates; the one kernel whose namespaces were left off. */
#include "base/text.h"
#include "compile/built.h"
#include "compile/scan.h"
#include "launch/module.h"
#include "symbol/spelling.h"

enum { MAX_LISTED = 12 };

typedef struct query {
    kl_module *module;
    const char *name;
    const char *types; /* or NULL */
    kl_signature signature;
    kl_scan scan; /* filled when first needed */
    bool is_scanned;
} query;

typedef enum match { BY_NAME, BY_TAIL, ANY } match;

static bool is_named(const query *q, const kl_kernel *kernel, match how) {
    if (how == BY_NAME)
        return kl_equal(kernel->symbol, q->name) || kl_name_equal(kernel->name, q->name);
    return how == ANY || kl_name_is_tail(q->name, kernel->name);
}

static bool same_record(const kl_param *given, const kl_param *real) {
    kl_buf a = {0}, b = {0};
    kl_type_add_element(&a, given->type);
    kl_type_add_element(&b, real->type);
    kl_dtype x, y;
    const char *name = kl_buf_text(&a), *full = kl_buf_text(&b);
    bool same = kl_name_equal(name, full) || kl_name_is_tail(name, full) ||
                (kl_dtype_of_cuda_type(name, &x) && kl_dtype_of_cuda_type(full, &y) &&
                 kl_dtype_equal(x, y));
    kl_buf_free(&a);
    kl_buf_free(&b);
    return same;
}

/* A struct whose size its name does not tell may stand for any size. */
static bool param_fits(const kl_param *given, const kl_param *real) {
    if (given->size && given->size != real->size)
        return false;
    if (!real->type)
        return true;
    if (given->is_pointer != real->is_pointer || given->is_const != real->is_const)
        return false;
    if (given->element == KL_CLASS_RECORD)
        return same_record(given, real);
    return given->element == real->element && given->element_size == real->element_size;
}

static bool fits(const query *q, const kl_kernel *kernel) {
    bool all = !q->types || q->signature.count == kernel->signature.count;
    for (size_t i = 0; all && i < q->signature.count; i++)
        all = param_fits(&q->signature.params[i], &kernel->signature.params[i]);
    return all;
}

static size_t count_matches(const query *q, match how, bool must_fit, kl_kernel **found) {
    size_t count = 0;
    for (size_t i = 0; i < q->module->kernel_count; i++) {
        kl_kernel *kernel = q->module->kernels[i];
        if (is_named(q, kernel, how) && (!must_fit || fits(q, kernel))) {
            *found = kernel;
            count++;
        }
    }
    return count;
}

static void list_kernels(const query *q, match how, const char *label, kl_buf *out) {
    size_t count = 0;
    for (size_t i = 0; i < q->module->kernel_count; i++)
        if (is_named(q, q->module->kernels[i], how) && count++ < MAX_LISTED)
            kl_buf_printf(out, "%s\n    %s", count == 1 ? label : "", q->module->kernels[i]->title);
    if (count > MAX_LISTED)
        kl_buf_printf(out, "\n    and %zu more", count - MAX_LISTED);
}

static const kl_strings *templates(query *q) {
    const char *source = q->module->request.source;
    if (!q->is_scanned && source && kl_scan_kernels(source, strlen(source), &q->scan))
        kl_strings_sort_unique(&q->scan.templates);
    q->is_scanned = true;
    return &q->scan.templates;
}

/* Leaves *out NULL if no kernel has the name. */
static kl_error *choose(const query *q, match how, kl_kernel **out) {
    kl_kernel *found = NULL;
    if (count_matches(q, how, false, &found) == 0)
        return NULL;
    size_t fitting = count_matches(q, how, true, &found);
    if (fitting == 1) {
        *out = found;
        return NULL;
    }
    kl_buf text = {0};
    if (fitting)
        kl_buf_printf(&text, "the name %s is ambiguous", q->name);
    else
        kl_buf_printf(&text, "the signature (%s) does not fit %s", q->types, q->name);
    list_kernels(q, how, "\n  it may be:", &text);
    if (fitting)
        kl_buf_puts(&text, "\n  fix: give the whole name with its parameters, or the symbol");
    return kl_error_from_buf(fitting ? KL_ERROR_NOT_FOUND : KL_ERROR_ARGUMENT, &text);
}

static kl_kernel *remembered(const kl_module *module, const char *name, const char *types) {
    for (size_t i = 0; i < module->alias_count; i++) {
        const kl_alias *alias = &module->aliases[i];
        if (kl_equal(alias->name, name) && !types == !alias->signature &&
            (!types || kl_equal(types, alias->signature)))
            return alias->kernel;
    }
    return NULL;
}

/* Gives KL_ERROR_NOT_FOUND, with the compiler's reason, if the name means no kernel. */
static kl_error *instantiate(const query *q, const char *name, kl_kernel **out) {
    kl_strings names = {0};
    if (q->types)
        kl_strings_addf(&names, "static_cast<void (*)(%s)>(%s)", q->types, name);
    else
        kl_strings_add(&names, name);
    if (names.failed)
        return kl_error_no_memory();
    kl_error *err = NULL;
    if (!remembered(q->module, names.items[0], NULL))
        err = kl_part_add(q->module, &names);
    if (!err)
        *out = remembered(q->module, names.items[0], NULL);
    kl_strings_free(&names);
    return kl_error_code(err) == KL_ERROR_COMPILE
               ? kl_error_wrap(err, "cannot instantiate %s", name)
               : err;
}

/* "ns::k<float>" for "k<float>", if exactly one template in the source can be meant. */
static char *qualify(query *q) {
    size_t length = strcspn(q->name, "<"), count = 0;
    char *stem = kl_strndup(q->name, length);
    const char *full = NULL;
    for (size_t i = 0; stem && i < templates(q)->count; i++) {
        const char *name = templates(q)->items[i];
        count += kl_name_equal(stem, name) ? 2 : kl_name_is_tail(stem, name);
        full = kl_name_is_tail(stem, name) ? name : full;
    }
    kl_free(stem);
    return count == 1 ? kl_format("%s%s", full, q->name + length) : NULL;
}

static kl_error *not_found(query *q, const kl_error *reason) {
    kl_buf text = {0};
    kl_buf_printf(&text, "there is no kernel %s in %s", q->name, q->module->request.path);
    if (reason)
        kl_buf_printf(&text, "\n  the compiler says: %s", kl_error_message(reason));
    list_kernels(q, ANY, "\n  kernels:", &text);
    for (size_t i = 0; i < templates(q)->count && i < MAX_LISTED; i++)
        kl_buf_printf(
            &text, "%s\n    %s<...>",
            i ? "" : "\n  templates, which need their arguments:", templates(q)->items[i]);
    if (!q->module->kernel_count && !templates(q)->count)
        kl_buf_puts(&text, "\n  it has no kernels; a kernel is a __global__ function");
    return kl_error_from_buf(KL_ERROR_NOT_FOUND, &text);
}

static kl_error *search(query *q, kl_kernel **out) {
    bool has_source = q->module->request.source != NULL;
    bool is_template = strchr(q->name, '<') != NULL;
    kl_error *err = choose(q, BY_NAME, out), *reason = NULL;
    if (!err && !*out && !(is_template && has_source))
        err = choose(q, BY_TAIL, out);
    /* The signature may use the source's own type names, or choose another overload. */
    if (has_source && !*out && (!err || kl_error_code(err) == KL_ERROR_ARGUMENT)) {
        reason = instantiate(q, q->name, out);
        char *full = kl_error_code(reason) == KL_ERROR_NOT_FOUND ? qualify(q) : NULL;
        if (full) {
            kl_error_free(reason);
            reason = instantiate(q, full, out);
        }
        kl_free(full);
        if (kl_error_code(reason) != KL_ERROR_NOT_FOUND) {
            kl_error_free(err);
            return reason;
        }
    }
    if (!err && !*out)
        err = not_found(q, reason);
    kl_error_free(reason);
    return err;
}

/* Where the kernel's own types are unknown, a second kernel has the given ones. */
static kl_kernel *with_given_types(const query *q, kl_kernel *kernel) {
    bool any_unknown = false;
    if (q->signature.count != kernel->signature.count)
        return kernel;
    for (size_t i = 0; i < q->signature.count; i++) {
        const kl_param *real = &kernel->signature.params[i];
        kl_param *given = &q->signature.params[i];
        any_unknown |= !real->type;
        if (real->type)
            *given = *real;
        else if (!given->size)
            given->size = given->element_size = real->size;
    }
    kl_kernel *typed =
        any_unknown ? kl_kernel_new(q->module, kernel->symbol, &q->signature) : kernel;
    if (typed)
        typed->base = kernel;
    return typed;
}

static kl_error *find(query *q, kl_kernel **out) {
    kl_arena *arena = &q->module->arena;
    kl_error *err = kl_name_check(q->name);
    if (!err && q->types && *q->types)
        err = kl_name_check(q->types);
    if (!err && q->types && !kl_signature_parse(arena, q->types, &q->signature))
        err = kl_error_no_memory();
    for (size_t i = 0; !err && i < q->signature.count; i++)
        kl_param_complete(&q->signature.params[i]);
    kl_kernel *kernel = NULL;
    if (!err)
        err = search(q, &kernel);
    if (kernel && !(*out = q->types ? with_given_types(q, kernel) : kernel))
        err = kl_error_no_memory();
    return err;
}

static void remember(kl_module *module, const char *name, const char *types, kl_kernel *kernel) {
    kl_alias alias = {kl_arena_strdup(&module->arena, name), kl_arena_strdup(&module->arena, types),
                      kernel};
    kl_alias *slot = module->arena.failed ? NULL : KL_PUSH(module->aliases, module->alias_count);
    if (slot)
        *slot = alias;
}

kl_error *kl_module_kernel_typed(kl_module *module, const char *name, const char *signature,
                                 kl_kernel **out) {
    if (!module || !name || !out)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "finding a kernel needs a module, a name and an out");
    /* A name may bring its own parameters: "scale(float*, int)". */
    kl_buf bare = {0}, params = {0};
    kl_split_function(name, &bare, &params);
    query q = {.module = module, .name = name, .types = signature};
    if (!signature && bare.size && params.data && !kl_starts_with(name, "static_cast")) {
        q.name = bare.data;
        q.types = params.data;
    }
    kl_error *err = bare.failed || params.failed ? kl_error_no_memory() : NULL;
    kl_module_lock(module);
    kl_kernel *kernel = remembered(module, name, signature);
    if (!err && !kernel && !(err = find(&q, &kernel)))
        remember(module, name, signature, kernel);
    kl_module_unlock(module);
    kl_scan_free(&q.scan);
    kl_buf_free(&bare);
    kl_buf_free(&params);
    if (!err)
        *out = kernel;
    return err;
}

kl_error *kl_module_kernel(kl_module *module, const char *name, kl_kernel **out) {
    return kl_module_kernel_typed(module, name, NULL, out);
}

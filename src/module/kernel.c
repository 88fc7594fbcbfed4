/* A kernel's name and parameters, and the module's list of kernels. */
#include "base/text.h"
#include "module/module.h"
#include "symbol/spelling.h"

#include <stdlib.h>

/* A fault can surface after its kernel's module has closed, so titles are kept for good. Each text
 * is kept once, and the lists only ever grow. */
typedef struct kept_title {
    struct kept_title *next;
    char text[];
} kept_title;

const char *kl_keep_title(const char *text) {
    static _Atomic(kept_title *) lists[4096];
    size_t size = strlen(text) + 1;
    _Atomic(kept_title *) *list = &lists[kl_quick_hash(text, size) % KL_COUNT(lists)];
    for (const kept_title *kept = atomic_load(list); kept; kept = kept->next)
        if (kl_equal(kept->text, text))
            return kept->text;
    kept_title *added = kl_malloc(sizeof *added + size);
    if (!added)
        return NULL;
    memcpy(added->text, text, size);
    added->next = atomic_load(list);
    while (!atomic_compare_exchange_weak(list, &added->next, added)) {
    }
    return added->text;
}

kl_kernel *kl_kernel_new(kl_module *module, const char *symbol, const kl_signature *signature) {
    kl_kernel *kernel = kl_arena_alloc(&module->arena, 1, sizeof *kernel);
    kl_slot *slots = kl_arena_alloc(&module->arena, signature->count, sizeof *slots);
    if (!kernel || !slots)
        return NULL;
    size_t failures = kl_alloc_failures();
    kl_buf text = {0};
    kl_symbol_add_name(&text, symbol, NULL);
    kernel->name = kl_arena_strdup(&module->arena, kl_buf_text(&text));
    kl_buf_putc(&text, '(');
    kl_signature_add_text(&text, signature);
    kl_buf_putc(&text, ')');
    kernel->title = kl_alloc_failures() != failures ? NULL : kl_keep_title(text.data);
    kl_buf_free(&text);
    kernel->module = module;
    kernel->symbol = symbol;
    kernel->signature = *signature;
    kernel->slots = slots;
    kernel->base = kernel;
    static const kl_param nothing = {"void", .element = KL_CLASS_VOID};
    kernel->candidate =
        (kl_candidate){kernel,   kernel->name,     symbol, kernel->title, &kernel->signature,
                       &nothing, .is_kernel = true};
    bool ok = kernel->name && kernel->title;
    for (size_t i = 0; ok && i < signature->count; i++) {
        ok = kl_slot_plan(&signature->params[i], &slots[i]);
        kernel->takes_trees |= kl_slot_takes_tree(&slots[i]);
    }
    return ok && kl_alloc_failures() == failures ? kernel : NULL;
}

const char *kl_kernel_name(const kl_kernel *kernel) {
    return kernel ? kernel->name : NULL;
}

const char *kl_kernel_symbol(const kl_kernel *kernel) {
    return kernel ? kernel->symbol : NULL;
}

size_t kl_kernel_param_count(const kl_kernel *kernel) {
    return kernel ? kernel->signature.count : 0;
}

const char *kl_kernel_param_type(const kl_kernel *kernel, size_t index) {
    return index < kl_kernel_param_count(kernel) ? kernel->signature.params[index].type : NULL;
}

size_t kl_kernel_param_size(const kl_kernel *kernel, size_t index) {
    return index < kl_kernel_param_count(kernel) ? kernel->signature.params[index].size : 0;
}

kl_kernel *kl_module_adopt(kl_module *module, kl_code_unit *unit, const kl_kernel_info *info) {
    kl_kernel *kernel = kl_kernel_new(module, info->symbol, &info->signature);
    if (!kernel || !KL_APPEND(module->kernels, module->kernel_count, kernel))
        return NULL;
    kernel->unit = unit;
    kernel->candidate.is_original = !module->compiled;
    return kernel;
}

/* A compiler lists kernels in no useful order, so each unit's are sorted. */
static int by_title(const void *left, const void *right) {
    return strcmp((*(kl_kernel *const *)left)->title, (*(kl_kernel *const *)right)->title);
}

void kl_module_sort_kernels(kl_module *module, size_t first) {
    if (module->kernel_count > first)
        qsort(module->kernels + first, module->kernel_count - first, sizeof(kl_kernel *), by_title);
}

void kl_kernel_move(kl_kernel *kernel, kl_code_unit *unit) {
    kernel->unit = unit;
    for (size_t device = 0; device < KL_MAX_DEVICES; device++)
        atomic_store(&kernel->functions[device], NULL);
}

kl_kernel *kl_module_kernel_of_symbol(const kl_module *module, size_t count, const char *symbol) {
    kl_kernel *found = NULL;
    for (size_t i = 0; i < count; i++) {
        kl_kernel *kernel = module->kernels[i];
        if (!(kernel->unit->is_built && module->has_source) &&
            (found ? kl_equal : kl_symbol_same)(kernel->symbol, symbol))
            found = kernel;
    }
    return found;
}

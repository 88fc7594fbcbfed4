#include "argument/form.h"

#include "argument/bind.h"

void kl_form_add_name(kl_buf *form, const char *name) {
    kl_buf_putc(form, KL_FORM_NAME);
    kl_buf_add(form, name, strlen(name) + 1);
}

const char *kl_form_skip(const char *item, size_t *count) {
    size_t depth = 0;
    do {
        *count += kl_form_is_leaf(item);
        depth += *item == '{' || *item == '[';
        depth -= *item == '}' || *item == ']';
        item += *item == KL_FORM_NAME ? strlen(item) + 1 : 1;
    } while (depth);
    return item;
}

bool kl_form_is_flat(const kl_buf *form) {
    return !strpbrk(kl_buf_text(form), "{[c");
}

/* Returns false for what no kl_arg_ function makes. */
static bool add_item(kl_tree *tree, const kl_arg *arg, unsigned depth) {
    if (kl_arg_is_plain(arg)) {
        kl_buf_putc(&tree->form, arg->kind == KL_ARG_BYTES ? KL_FORM_BYTES : KL_FORM_LEAF);
        tree->form.failed |= !KL_APPEND(tree->leaves, tree->count, *arg);
        return true;
    }
    bool is_list = arg->kind == KL_ARG_LIST;
    if ((!is_list && arg->kind != KL_ARG_FIELDS) || arg->flags || depth == KL_MAX_FORM_DEPTH)
        return false;
    bool ok = true;
    kl_buf_putc(&tree->form, is_list ? '[' : '{');
    for (size_t i = 0; ok && is_list && i < arg->as.list.count; i++)
        ok = arg->as.list.items && add_item(tree, &arg->as.list.items[i], depth + 1);
    for (size_t i = 0; ok && !is_list && i < arg->as.fields.count; i++) {
        if (!arg->as.fields.items || !arg->as.fields.items[i].name)
            return false;
        kl_form_add_name(&tree->form, arg->as.fields.items[i].name);
        ok = add_item(tree, &arg->as.fields.items[i].value, depth + 1);
    }
    kl_buf_putc(&tree->form, is_list ? ']' : '}');
    return ok;
}

kl_error *kl_tree_read(const char *verb, const char *name, const kl_arg *args, size_t count,
                       kl_tree *out) {
    *out = (kl_tree){0};
    for (size_t i = 0; i < count; i++)
        if (!add_item(out, &args[i], 0))
            return kl_refuse_unknown_kind(verb, name, i);
    return out->form.failed ? kl_error_no_memory() : NULL;
}

void kl_tree_free(kl_tree *tree) {
    kl_buf_free(&tree->form);
    kl_free(tree->leaves);
}

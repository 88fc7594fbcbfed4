/* Tells the checks how far each tensor reaches whose address an extension asks for, since a
 * kernel may be about to get that. */
#include "python/torch_table.h"

static _Thread_local kl_py_torch_loans *innermost;

void kl_py_torch_loans_begin(kl_py_torch_loans *loans) {
    *loans = (kl_py_torch_loans){.outer = innermost};
    innermost = loans;
    kl_loans_begin(&loans->arrays);
}

void kl_py_torch_loans_end(void) {
    kl_py_torch_loans *loans = innermost;
    innermost = loans->outer;
    kl_loans_end();
    for (size_t i = 0; i < KL_COUNT(loans->kept); i++)
        kl_py_torch_drop(loans->kept[i]);
}

void kl_py_torch_lend(kl_torch_ref *tensor, kl_extent array) {
    kl_py_torch_loans *loans = innermost;
    if (!loans)
        return;
    kl_loans_add(array);
    for (size_t i = 0; i < KL_COUNT(loans->kept); i++)
        if (loans->kept[i] == tensor)
            return;
    kl_torch_ref **place = &loans->kept[loans->kept_count++ % KL_COUNT(loans->kept)];
    kl_torch_ref *oldest = *place;
    __atomic_add_fetch(&tensor->count, 1, __ATOMIC_RELAXED);
    *place = tensor;
    if (oldest && !__atomic_sub_fetch(&oldest->count, 1, __ATOMIC_ACQ_REL))
        kl_py_torch_release(oldest);
}

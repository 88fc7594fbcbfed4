#include "check/finding.h"

#include "base/text.h"
#include "check/report.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

static bool read_word(char *line, kl_checked_word *out) {
    size_t numbers[5];
    for (size_t i = 0; i < KL_COUNT(numbers); i++) {
        numbers[i] = strtoul(line, &line, 10);
        if (*line != ' ')
            return false;
        line++;
    }
    *out = (kl_checked_word){numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], line};
    return true;
}

const kl_checked_kernel *kl_checked_kernel_read(const char *text) {
    static _Atomic(const kl_checked_kernel *) lists[256];
    size_t size = strlen(text) + 1, most = 0;
    _Atomic(const kl_checked_kernel *) *list = &lists[kl_quick_hash(text, size) % KL_COUNT(lists)];
    for (const kl_checked_kernel *known = *list; known; known = known->next)
        if (kl_equal(known->text, text))
            return known;
    for (const char *c = text; *c; c++)
        most += *c == '\n' && most < KL_CHECK_SLOTS;
    kl_checked_kernel *made = kl_calloc(1, sizeof *made + most * sizeof *made->words + 2 * size);
    if (!made)
        return NULL;
    char *kept = (char *)&made->words[most], *line = memcpy(kept + size, text, size);
    made->text = memcpy(kept, text, size);
    made->title = strsep(&line, "\n");
    made->has_open_stack = line && *strsep(&line, "\n") == '1';
    while (line && made->word_count < most &&
           read_word(strsep(&line, "\n"), &made->words[made->word_count]))
        made->word_count++;
    made->next = *list;
    while (!atomic_compare_exchange_weak(list, &made->next, made)) {
    }
    return made;
}

/* The result borrows its name from `name`. */
static kl_location locate(const kl_check_record *r, const kl_checked_word *word, kl_buf *name) {
    bool is_narrow = r->manner.space >= KL_SPACE_SHARED;
    uint64_t offset = r->address - r->bounds.start;
    kl_location l = {.address = r->address,
                     .is_null = !is_narrow && r->address < KL_CHECK_LOWEST_ADDRESS,
                     .offset = is_narrow ? (int32_t)offset : (int64_t)offset,
                     .size = r->bounds.stop - r->bounds.start,
                     .declared = word ? word->element_size : 0,
                     .guessed = r->manner.lane ? r->manner.lane : 4};
    if (r->bounds.note & KL_CHECK_UNBOUNDED || l.is_null)
        return l;
    if (!l.size && r->bounds.note & KL_CHECK_WEAK && word) {
        l.kind = KL_MEMORY_IS_UNREACHABLE;
        return l;
    }
    l.kind = *r->name ? (kl_memory_kind)*r->name : KL_MEMORY_IS_ARRAY;
    if (*r->name || word)
        kl_buf_puts(name, word ? word->name : r->name + 1);
    else
        kl_buf_printf(name, "the array at %#" PRIx64, r->bounds.start);
    l.name = kl_buf_text(name);
    return l;
}

const kl_checked_word *kl_check_record_word(const kl_check_record *r) {
    const kl_checked_kernel *kernel = (const kl_checked_kernel *)(uintptr_t)r->kernel;
    size_t slot = (r->bounds.note >> KL_CHECK_NAME_SHIFT) - 1;
    return slot < kernel->word_count ? &kernel->words[slot] : NULL;
}

kl_error *kl_check_record_explain(const kl_check_record *r, const kl_checked_word *word) {
    const kl_checked_kernel *kernel = (const kl_checked_kernel *)(uintptr_t)r->kernel;
    unsigned align = r->address & (r->manner.align - 1) ? r->manner.align : 0;
    kl_buf name = {0}, text = {0};
    kl_location location = locate(r, word, &name);
    kl_buf_printf(&text, "kernel %s failed: invalid memory access in ", kernel->title);
    kl_report_add_thread(r->block, r->thread, &text);
    kl_buf_puts(&text, ": ");
    kl_report_add_access(r->manner.action == KL_ACTION_ATOMIC  ? "atomic update"
                         : r->manner.action == KL_ACTION_WRITE ? "write"
                                                               : "read",
                         r->size, &text);
    kl_location_add_fault(&location, align, &text);
    if (word && !location.name)
        kl_buf_printf(&text, "; it came from %s", word->name);
    if (*r->place)
        kl_buf_printf(&text, "\n %s", r->place);
    kl_buf_printf(&text, "\n  fix: %s", kl_location_fix(&location, align));
    kl_buf_free(&name);
    return kl_error_because(align ? KL_REASON_MISALIGNED : KL_REASON_BAD_ADDRESS,
                            kl_error_from_buf(KL_ERROR_DEVICE, &text));
}

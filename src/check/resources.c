/* Checks need registers and stack. Left alone, ptxas would give a small kernel five times as many
 * registers for code that never runs, and so halve the warps that run at once. */
#include "base/text.h"
#include "check/job.h"
#include "symbol/spelling.h"

enum { FOR_CHECKS = 14, FEWEST = 32, MOST = 255 };

static unsigned count_plain(const kl_check_job *job, const kl_ptx_function *kernel) {
    const kl_code *plain = job->source->plain;
    for (size_t i = 0; plain && i < plain->kernel_count; i++)
        if (kl_equal(plain->kernels[i].symbol, kernel->name))
            return plain->kernels[i].registers;
    for (size_t i = 0; plain && i < plain->kernel_count; i++)
        if (kl_symbol_same(plain->kernels[i].symbol, kernel->name))
            return plain->kernels[i].registers;
    return MOST;
}

/* A block's warps share four files of 16,384 registers, and a thread gets them eight at a time. So
 * no count up to the next of these steps makes the largest block any smaller. */
static unsigned choose_limit(unsigned plain) {
    static const unsigned steps[] = {64, 72, 80, 96, 128, 168, MOST};
    unsigned wanted = (plain + FOR_CHECKS + 7) / 8 * 8;
    size_t i = 0;
    while (steps[i] < plain && steps[i] != MOST)
        i++;
    return wanted < FEWEST ? FEWEST : wanted < steps[i] ? wanted : steps[i];
}

static bool has_own_limit(const kl_ptx_function *kernel) {
    return strstr(kernel->tail, ".maxnreg") || strstr(kernel->tail, ".minnctapersm");
}

typedef enum sought {
    OPEN_STACK,  /* an indirect call, or recursion */
    LINKED_CODE, /* an indirect call, or one of code that is linked in */
    POLLING,     /* a read that can see what another block writes meanwhile */
} sought;

static bool polls(kl_ptx_function *f, const kl_ptx_statement *s) {
    static const char *const coherent[] = {".volatile", ".relaxed", ".acquire", ".cv", ".cg"};
    bool is_fresh = kl_ptx_does(s, "atom");
    for (size_t i = 0; i < KL_COUNT(coherent); i++)
        is_fresh |= kl_ptx_does(s, "ld") && kl_ptx_has(s, coherent[i]);
    const char *name = is_fresh && !kl_ptx_has(s, ".shared") ? kl_ptx_result(f->ptx, s, 0) : NULL;
    const kl_ptx_register *result = name ? kl_ptx_register_of(f, name) : NULL;
    return result && result->is_read;
}

/* Searches the function and those that it calls. */
static bool search(kl_ptx_function *f, sought what) {
    if (f->is_visited)
        return f->is_on_path && what == OPEN_STACK;
    bool is_found = false;
    f->is_visited = f->is_on_path = true;
    for (const kl_ptx_statement *s = f->first; s && !is_found; s = s->next) {
        kl_ptx_function *callee = kl_ptx_callee(f->ptx, s);
        if (!callee)
            is_found = what == POLLING ? polls(f, s) : kl_ptx_does(s, "call");
        else if (callee->has_body)
            is_found = search(callee, what);
        else
            is_found = what == LINKED_CODE && !kl_is_one_of(callee->name, strlen(callee->name),
                                                            "vprintf __assertfail malloc free");
    }
    f->is_on_path = false;
    return is_found;
}

static bool has(const kl_ptx_function *function, sought what) {
    for (kl_ptx_function *f = function->ptx->first; f; f = f->next)
        f->is_visited = false;
    return search((kl_ptx_function *)function, what);
}

/* The linker refuses a limit that a function of another file exceeds. Blocks that may wait for each
 * other must all run at once as before, so their kernel gets no more registers. */
static unsigned limit_of(const kl_check_job *job, const kl_ptx_function *kernel) {
    const kl_code *plain = job->source->plain;
    if (!plain || (plain->needs_link && has(kernel, LINKED_CODE)))
        return MOST;
    unsigned count = count_plain(job, kernel);
    if (count < FEWEST && (has_own_limit(kernel) || has(kernel, POLLING)))
        return FEWEST;
    if (has_own_limit(kernel) || count > MOST - 8)
        return count;
    return has(kernel, POLLING) ? (count + 7) / 8 * 8 : choose_limit(count);
}

/* ptxas holds a private function to the limits of the kernels that call it. Any other, and all that
 * it calls, must be told the least of them. */
void kl_resources_plan(kl_check_job *job) {
    bool has_public = false;
    unsigned least = MOST;
    for (const kl_ptx_function *f = job->ptx.first; f; f = f->next) {
        has_public |= f->has_body && !f->is_kernel && !f->is_private;
        job->has_open_stack |= f->has_body && has(f, OPEN_STACK);
        unsigned limit = f->has_body && f->is_kernel ? limit_of(job, f) : MOST;
        least = limit < least ? limit : least;
    }
    job->most_registers = has_public && least < MOST ? least : 0;
}

void kl_resources_limit_registers(const kl_check_job *job, const kl_ptx_function *kernel,
                                  kl_buf *out) {
    if (job->source->plain && !has_own_limit(kernel))
        kl_buf_printf(out, "\n.maxnreg %u\n", limit_of(job, kernel));
}

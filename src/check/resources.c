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

/* Whether the function, or one that it calls, makes an indirect call or calls itself. With
 * `or_out`, whether it makes an indirect call or calls code that is linked in. */
static bool calls_unknown(kl_ptx_function *f, bool or_out) {
    if (f->is_visited)
        return f->is_on_path && !or_out;
    bool calls = false;
    f->is_visited = f->is_on_path = true;
    for (const kl_ptx_statement *s = f->first; s && !calls; s = s->next) {
        kl_ptx_function *callee = kl_ptx_callee(f->ptx, s);
        if (!callee)
            calls = kl_ptx_does(s, "call");
        else if (callee->has_body)
            calls = calls_unknown(callee, or_out);
        else
            calls = or_out && !kl_is_one_of(callee->name, strlen(callee->name),
                                            "vprintf __assertfail malloc free");
    }
    f->is_on_path = false;
    return calls;
}

static bool search_calls(const kl_ptx_function *kernel, bool or_out) {
    for (kl_ptx_function *f = kernel->ptx->first; f; f = f->next)
        f->is_visited = false;
    return calls_unknown((kl_ptx_function *)kernel, or_out);
}

/* The linker refuses a limit that a function of another file exceeds. */
static unsigned limit_of(const kl_check_job *job, const kl_ptx_function *kernel) {
    const kl_code *plain = job->source->plain;
    if (!plain || (plain->needs_link && search_calls(kernel, true)))
        return MOST;
    unsigned count = count_plain(job, kernel);
    return !has_own_limit(kernel) ? choose_limit(count) : count < FEWEST ? FEWEST : count;
}

/* ptxas holds a private function to the limits of the kernels that call it. Any other, and all that
 * it calls, must be told the least of them. */
void kl_resources_plan(kl_check_job *job) {
    bool has_public = false;
    unsigned least = MOST;
    for (const kl_ptx_function *f = job->ptx.first; f; f = f->next) {
        has_public |= f->has_body && !f->is_kernel && !f->is_private;
        job->has_open_stack |= f->has_body && search_calls(f, false);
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

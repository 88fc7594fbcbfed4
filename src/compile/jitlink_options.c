/* The compiler's options, as nvJitLink spells them. */
#include "compile/jitlink.h"

#include "base/text.h"
#include "compile/options.h"

/* LTO makes the code only at the link, so the linker needs the options that shape the code. */
static void add_for_lto(const char *const *last, kl_strings *out) {
    static const struct {
        kl_option_kind kind;
        const char *flag, *when_fast;
    } shared[] = {{KL_OPT_MAX_REGISTERS, "-maxrregcount", NULL},
                  {KL_OPT_FTZ, "-ftz", "1"},
                  {KL_OPT_PREC_DIV, "-prec-div", "0"},
                  {KL_OPT_PREC_SQRT, "-prec-sqrt", "0"},
                  {KL_OPT_FMAD, "-fma", "1"}};
    kl_strings_add(out, "-lto");
    if (last[KL_OPT_LINE_INFO])
        kl_strings_add(out, "-lineinfo");
    for (size_t i = 0; i < KL_COUNT(shared); i++) {
        const char *value = last[shared[i].kind];
        if (!value && last[KL_OPT_FAST_MATH])
            value = shared[i].when_fast;
        if (value)
            kl_strings_addf(out, "%s=%s", shared[i].flag,
                            kl_equal(value, "true")    ? "1"
                            : kl_equal(value, "false") ? "0"
                                                       : value);
    }
}

void kl_jitlink_add_options(const kl_request *request, kl_strings *out) {
    const char *last[KL_OPT_COUNT] = {0};             /* the last value of each kind */
    bool is_checked = request->check == KL_CHECK_ALL; /* the linker then assembles PTX */
    kl_strings_addf(out, "-arch=%s", request->arch);
    kl_option option;
    for (const char *const *at = kl_strings_argv(&request->options);
         kl_option_next(&at, &option);) {
        last[option.entry->kind] = option.value;
        if ((request->lto || is_checked) && option.entry->kind == KL_OPT_PTXAS_FLAGS)
            kl_option_add_forwarded(&option, "-Xptxas=", out);
    }
    if (last[KL_OPT_DEVICE_DEBUG])
        kl_strings_add(out, "-g");
    if (request->lto)
        add_for_lto(last, out);
    else if (is_checked && last[KL_OPT_MAX_REGISTERS])
        kl_strings_addf(out, "-maxrregcount=%s", last[KL_OPT_MAX_REGISTERS]);
    kl_strings_add(out, "-no-cache"); /* nvJitLink's own cache would initialise CUDA */
}

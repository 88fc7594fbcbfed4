/* One run of NVRTC: the command line that a request makes, and what comes back. */
#ifndef KL_COMPILE_NVRTC_RUN_H
#define KL_COMPILE_NVRTC_RUN_H

#include "compile/compile.h"
#include "toolkit/nvrtc.h"

/* The caller fills the first part and zeroes the rest. */
typedef struct kl_nvrtc_run {
    kl_nvrtc *nvrtc;
    const kl_toolkit *toolkit;
    const kl_request *request;
    kl_strings names;   /* name expressions; owned */
    bool with_probe;    /* append the probe's prelude to the source */
    uint32_t stand_ins; /* a bit for each of kl_stand_ins to offer */
    bool with_implicit; /* include the implicit one first */
    bool names_only;    /* stop before making code */

    bool ok;
    kl_buf log;         /* clean text */
    kl_buf listing;     /* the headers read, indented by depth; empty if NVRTC cannot tell */
    kl_buf cubin;       /* if ok */
    kl_strings lowered; /* if ok, the symbol of each name */
} kl_nvrtc_run;

/* Source that does not compile is no error here: it leaves `ok` false. */
kl_error *kl_nvrtc_run_compile(kl_nvrtc_run *run);
void kl_nvrtc_run_free(kl_nvrtc_run *run);

#endif

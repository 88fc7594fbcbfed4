/* What to tell someone whose source includes a header that kernlink will never supply. */
#ifndef KL_COMPILE_ADVICE_H
#define KL_COMPILE_ADVICE_H

/* The fix, or NULL if the header is not one of those. */
const char *kl_header_advice(const char *name);

#endif

/* Explains an exception by the packages that its frames and its message involve. */
#ifndef KL_DOCTOR_SUSPECTS_H
#define KL_DOCTOR_SUSPECTS_H

#include "doctor/remedy.h"
#include "doctor/traceback.h"

enum { KL_MOST_SUSPECTS = 16 };

typedef struct kl_suspects {
    kl_doctor *doctor;
    kl_report *report;
    const char *text;
    const kl_traceback *traceback;
    /* Those of the frames, innermost first, then those that are only named. */
    const kl_package *items[KL_MOST_SUSPECTS];
    size_t count, in_frames;
    const char *module;          /* the one that the message names, or NULL */
    const kl_package *named;     /* the package of that module, or NULL */
    const kl_package *importing; /* the innermost whose own import was under way, or NULL */
    const char *message;         /* the first line of the exception */
    kl_strings foreign;          /* the packages in frames of another environment */
} kl_suspects;

/* Free out->foreign afterwards. */
void kl_suspects_find(kl_doctor *doctor, kl_report *report, const char *text,
                      const kl_traceback *traceback, kl_suspects *out);
/* Adds the cause, if there is a sure sign of one. */
bool kl_suspects_explain(const kl_suspects *suspects);
/* suspects_guess.c: adds the best guess. There is always one for a traceback or an exception. */
void kl_suspects_guess(const kl_suspects *suspects);

/* For the two files' rules. */

/* Makes a finding, which may be NULL, the report's error. Returns whether there is one. */
bool kl_suspects_conclude(const kl_suspects *suspects, kl_finding *finding);
/* The innermost package in the frames but other, or NULL. */
const kl_package *kl_suspects_caller(const kl_suspects *suspects, const kl_package *other);
/* by_warning looks at all the text, since NumPy warns even if the exception is then caught. */
bool kl_suspects_explain_numpy(const kl_suspects *suspects, bool by_warning);
/* Returns whether text has a package's name as a word of its own, in any spelling. */
bool kl_text_mentions(kl_arena *arena, const char *text, const char *name);

#endif

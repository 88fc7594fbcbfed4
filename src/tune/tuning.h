/* Inside a tuning. */
#ifndef KL_TUNE_TUNING_H
#define KL_TUNE_TUNING_H

#include "base/hash.h"
#include "launch/launch.h"

/* What became of one configuration. */
typedef struct kl_trial {
    const kl_config *config; /* borrowed while the tuning runs */
    kl_launch_opts launch;
    struct kl_trial *original; /* the first with the same kernel, which may be this one */
    kl_module *module;         /* owned, or NULL */
    kl_kernel *kernel;         /* no template dispatch */
    kl_error *failure;         /* why it was skipped, or NULL */
    double seconds;
} kl_trial;

struct kl_tuning {
    kl_trial *trials;
    size_t count, winner;
    bool from_cache;
    bool is_unsure; /* the reference could not tell a wrong configuration */
};

/* One call of kl_module_tune. */
typedef struct kl_search {
    kl_tuning *tuning;
    kl_module *module;
    kl_device *device;
    kl_tune_opts opts;
    const kl_buf *form;
    const kl_arg *args; /* the leaves */
    size_t count;
    struct kl_answer *answers; /* owned; NULL until the reference has given them */
    bool is_empty;             /* every configuration's grid is */
    bool has_wrong_winner;     /* a stored one failed the reference */
} kl_search;

/* tune.c. As kl_module_tune, for a language binding, whose arguments are checked as for a launch.
 * With a known kernel, which is that of the only configuration, it just checks that against the
 * reference, and leaves *out alone if it cannot be shown to be right. */
kl_error *kl_tune_run(kl_module *module, const kl_config *configs, size_t config_count,
                      const kl_tune_opts *opts, const kl_tree *arguments, kl_kernel *known,
                      kl_tuning **out);

/* winner.c */
/* Appends what a check against the reference holds for: the dtypes, shapes and integers. With
 * with_structs it appends those that are passed by value too, whose fields may be integers. */
void kl_case_add(kl_buf *out, const kl_arg *args, size_t count, bool with_structs);
/* The key of the problem's winner, and that of the winner for one case in which that is wrong. */
kl_error *kl_winner_keys(const kl_search *search, kl_digest *of_problem, kl_digest *of_case);
/* Fills in the winner, the times and the failures, or changes nothing. */
bool kl_winner_recall(const kl_digest *key, kl_tuning *tuning);
void kl_winner_store(const kl_digest *key, const kl_tuning *tuning);

/* reference.c: the right values of the arguments, in host memory. */
typedef struct kl_answer {
    kl_tensor tensor;
    size_t count;          /* of elements */
    char *storage;         /* NULL for an argument that is not checked */
    double scale;          /* the magnitude of its smaller values */
    kl_argument_name name; /* set only in the reference's */
} kl_answer;

/* Gives the search an answer for each argument, unless it has them already, or has no reference, or
 * no compiled trial takes the arguments. */
kl_error *kl_answers_get(kl_search *search);
/* KL_ERROR_ARGUMENT says which element of which argument is not right. */
kl_error *kl_answers_compare(const kl_search *search);
/* Copies the arguments that have answers. Free *out with kl_answers_free, whatever the outcome. */
kl_error *kl_answers_copy_arguments(const kl_search *search, kl_answer **out);
/* An update may be smaller than the tolerance. This refuses arguments that have changed since
 * `before`, but not in all the places where the reference changes them. */
kl_error *kl_answers_compare_changes(const kl_search *search, const kl_answer *before);
/* Whether they hold no finite number but zero, as wrong kernels would give too. */
bool kl_answers_are_blank(const kl_search *search);
/* Whether it is safe to fill the checked arrays with NaN. */
bool kl_answers_can_spoil(const kl_search *search);
/* Does so, in the order of the stream. */
kl_error *kl_answers_spoil(const kl_search *search);
void kl_answers_free(kl_answer *answers, size_t count);

#endif

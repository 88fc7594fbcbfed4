/* Collects what the blocks of a launch print, and writes it out. host.h says where it goes. */
#ifndef KL_CPU_RUN_PRINT_H
#define KL_CPU_RUN_PRINT_H

#include "base/buf.h"

#include <pthread.h>

/* Output is held back, to be put in order, until there are this many bytes of it. */
enum { KL_CPU_PRINT_LIMIT = 8 << 20 };

/* Starts zeroed but for `lock` and `printed`. Any thread may use it. */
typedef struct kl_cpu_output {
    pthread_mutex_t lock;
    kl_buf *printed; /* gets the text once it is in order */
    kl_buf text;     /* in the order of its arrival */
    struct kl_cpu_output_piece *pieces;
    size_t piece_count;
    bool failed; /* some text was lost for lack of memory */
} kl_cpu_output;

/* Adds text after what this block has printed so far. */
void kl_cpu_output_add(kl_cpu_output *output, uint64_t block, const kl_buf *text);

/* Moves the text to `printed`, with the blocks in rising order, and frees what held it. It flushes
 * `printed` if that has reached the limit. */
void kl_cpu_output_sort(kl_cpu_output *output);

/* Writes what kernels have printed to standard output, and frees the buffer. */
void kl_cpu_print_flush(kl_buf *printed);

#endif

#include "cpu/run/print.h"

#include "base/pool.h"
#include "cpu/host/host.h"

#include <stdio.h>
#include <stdlib.h>

/* A run of one block's text. */
typedef struct kl_cpu_output_piece {
    uint64_t block;
    size_t start, size;
} piece;

static void write_to_stdout(const kl_buf *printed) {
    fwrite(printed->data, 1, printed->size, stdout);
    fflush(stdout);
}

void kl_cpu_print_flush(kl_buf *printed) {
    if (printed->size) {
        fflush(stdout); /* what host code has printed comes first */
        if (!kl_cpu_host_get()->write(printed->data, printed->size))
            write_to_stdout(printed);
    }
    kl_buf_free(printed);
}

static void *flush_alone(void *printed) {
    kl_cpu_print_flush(printed);
    return NULL;
}

/* The caller may be on a kernel's stack, where an interpreter cannot run. */
static void flush_elsewhere(kl_buf *printed) {
    pthread_t thread;
    if (kl_pool_start_thread(flush_alone, printed, &thread) == 0)
        pthread_join(thread, NULL);
    else
        write_to_stdout(printed);
    kl_buf_free(printed);
}

static int by_block(const void *left, const void *right) {
    const piece *a = left, *b = right;
    if (a->block != b->block)
        return a->block < b->block ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

/* Needs the lock. */
static void sort(kl_cpu_output *output, bool must_flush) {
    if (output->piece_count)
        qsort(output->pieces, output->piece_count, sizeof(piece), by_block);
    for (size_t i = 0; i < output->piece_count && !output->text.failed; i++)
        kl_buf_add(output->printed, output->text.data + output->pieces[i].start,
                   output->pieces[i].size);
    output->failed |= output->text.failed || (output->piece_count && output->printed->failed);
    kl_buf_free(&output->text);
    kl_free(output->pieces);
    output->pieces = NULL;
    output->piece_count = 0;
    if (must_flush || output->printed->size >= KL_CPU_PRINT_LIMIT)
        flush_elsewhere(output->printed);
}

void kl_cpu_output_sort(kl_cpu_output *output) {
    pthread_mutex_lock(&output->lock);
    sort(output, false);
    pthread_mutex_unlock(&output->lock);
}

/* The other threads wait while one writes, so a slow reader slows the kernel down. */
void kl_cpu_output_add(kl_cpu_output *output, uint64_t block, const kl_buf *text) {
    pthread_mutex_lock(&output->lock);
    piece added = {block, output->text.size, text->size};
    kl_buf_add(&output->text, text->data, text->size);
    output->text.failed |= !KL_APPEND(output->pieces, output->piece_count, added);
    output->failed |= text->failed;
    if (output->text.size >= KL_CPU_PRINT_LIMIT ||
        output->piece_count >= KL_CPU_PRINT_LIMIT / sizeof(piece))
        sort(output, true);
    pthread_mutex_unlock(&output->lock);
}

/* What checked code on a GPU and its host share. It is part of the stored format of such code.
 *
 * Before a launch the host fills the table with the bounds of the kernel's pointers. The first
 * thread that makes a bad access fills the record, which is in host memory. */
#ifndef KL_CHECK_TABLE_H
#define KL_CHECK_TABLE_H

#include <stdint.h>

/* The symbols that the checks add start with this. Each ends with the version of its layout. */
#define KL_CHECK_PREFIX "__kl_check_"
#define KL_CHECK_TABLE KL_CHECK_PREFIX "table_1"
/* A kernel's symbol follows this. The variable holds its title, and then a line for each slot:
 *
 *     <parameter> <offset in it> <is whole> <is a pointer> <element's size> <what to call it> */
#define KL_CHECK_KERNEL KL_CHECK_PREFIX "kernel_1_"

enum {
    KL_CHECK_SLOTS = 64,
    KL_CHECK_ARRAYS = 256,
    KL_CHECK_TEXT = 768,
    KL_CHECK_LOWEST_ADDRESS = 4096,
};

/* Bounds are a start and an extent. An extent is  size << 17 | name << 1 | is_weak.
 *
 * A weak pointer may belong to another array than its bounds say, so it may reach any known one.
 * A name is 0, or a slot from 1, or KL_CHECK_FIRST_TEXT and a quarter of an offset into the code's
 * own texts. Without bounds the start is KL_CHECK_LOWEST_ADDRESS, and only null is outside. */
enum { KL_CHECK_SIZE_SHIFT = 17, KL_CHECK_WEAK = 1, KL_CHECK_FIRST_TEXT = 128 };
#define KL_CHECK_UNBOUNDED ((uint64_t)1 << 63)

static inline uint64_t kl_check_extent(uint64_t size, uint64_t name) {
    return size << KL_CHECK_SIZE_SHIFT | name << 1;
}

typedef struct kl_check_bounds {
    uint64_t start, extent;
} kl_check_bounds;

typedef struct kl_check_table {
    uint64_t record; /* its address; with 0, a bad access traps */
    uint64_t kernel; /* the host's own, which the record repeats */
    uint64_t array_count;
    /* A slot is for a word of the parameters. Its bounds count only if the word has this value, so
     * a launch that the host did not see is merely not checked. */
    struct kl_check_slot {
        uint64_t value;
        kl_check_bounds bounds;
    } slots[KL_CHECK_SLOTS];
    kl_check_bounds arrays[KL_CHECK_ARRAYS]; /* in order, and none overlaps another */
} kl_check_table;

typedef enum kl_check_space {
    KL_SPACE_GENERIC,
    KL_SPACE_GLOBAL,
    /* From here on, an address has 32 bits. */
    KL_SPACE_SHARED,
    KL_SPACE_LOCAL,
    KL_SPACE_CONST,
    KL_SPACE_PARAM,
} kl_check_space;

typedef enum kl_check_action { KL_ACTION_READ, KL_ACTION_WRITE, KL_ACTION_ATOMIC } kl_check_action;

/* What the instruction says of its access. Code passes it as one 32-bit word. */
typedef struct kl_check_manner {
    uint8_t align, space, action;
    uint8_t lane; /* the size of one of a vector's values */
} kl_check_manner;

typedef struct kl_check_record {
    uint64_t time; /* in the GPU's nanoseconds; a thread claims the record by setting it */
    uint64_t is_complete, kernel, address, size;
    kl_check_bounds bounds;
    uint64_t kernels; /* the code stores this only so that the linker keeps their variables */
    kl_check_manner manner;
    uint32_t block[3], thread[3];
    char place[KL_CHECK_TEXT];
    char
        name[KL_CHECK_TEXT]; /* of one of the code's own variables: its kind's letter, then words */
} kl_check_record;

#endif

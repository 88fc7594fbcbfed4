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
/* A kernel's symbol follows this. The variable holds its title, a line with 1 if its stack
 * has no known depth or else 0, and then a line for each slot:
 *
 *     <parameter> <offset in it> <is whole> <is a pointer> <element's size> <what to call it> */
#define KL_CHECK_KERNEL KL_CHECK_PREFIX "kernel_1_"

enum {
    KL_CHECK_SLOTS = 64,
    KL_CHECK_ARRAYS = 256,
    KL_CHECK_TEXT = 768,
    KL_CHECK_LOWEST_ADDRESS = 4096,
};

/* The note of some bounds is  name << 3 | flags.  A name is 0, or a slot from 1, or
 * KL_CHECK_FIRST_TEXT and a quarter of an offset into the code's own texts. */
enum {
    KL_CHECK_WEAK = 1, /* the pointer may belong to another array, so it may reach any known one */
    KL_CHECK_UNBOUNDED = 2,  /* they run from KL_CHECK_LOWEST_ADDRESS to KL_CHECK_HIGHEST_ADDRESS */
    KL_CHECK_WEAK_BELOW = 4, /* weak only before the start, since it may be another array's end */
    KL_CHECK_NAME_SHIFT = 3,
    KL_CHECK_FIRST_TEXT = 128,
};
/* Its low half is 0, so such bounds hold no address of 32 bits, and the careful code judges those.
 */
#define KL_CHECK_HIGHEST_ADDRESS ((uint64_t)1 << 62)

typedef struct kl_check_bounds {
    uint64_t start, stop;
    uint64_t note;
} kl_check_bounds;

typedef struct kl_check_table {
    kl_check_bounds none; /* the code sets it, and the host leaves it alone */
    uint64_t record;      /* its address; with 0, a bad access traps */
    uint64_t kernel;      /* the host's own, which the record repeats */
    uint64_t array_count;
    /* A slot is for a word of the parameters. Its bounds count only if the word has this value, so
     * a launch that the host did not see is merely not checked. */
    struct kl_check_slot {
        kl_check_bounds bounds;
        uint64_t value;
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

/* Finds which registers of a function hold pointers, and which operand each pointer comes from.
 *
 * PTX has only integers. The address of a variable is a pointer. A 64-bit word from a parameter or
 * from memory may be one, and is taken for one if it reaches an address and nothing else can be the
 * pointer there. Sums, copies and masks pass that on, and any other arithmetic makes a number. */
#ifndef KL_CHECK_ORIGINS_H
#define KL_CHECK_ORIGINS_H

#include "check/access.h"

/* A register that is set in several places has the latest kind of those in this list. */
typedef enum kl_origin_kind {
    KL_ORIGIN_NUMBER,
    KL_ORIGIN_MAYBE,
    KL_ORIGIN_POINTER,
    KL_ORIGIN_LOST, /* made of two pointers */
} kl_origin_kind;

typedef enum kl_flow_kind {
    KL_FLOW_NUMBER,
    KL_FLOW_VARIABLE,
    KL_FLOW_FRAME,     /* the address of the local array at an offset in the variable */
    KL_FLOW_PARAMETER, /* the word at an offset in the variable */
    KL_FLOW_LOADED,    /* any other word from memory or from a call */
    KL_FLOW_COPY,
    KL_FLOW_RESIZE,  /* between 32 and 64 bits */
    KL_FLOW_CONVERT, /* between address spaces */
    KL_FLOW_SELECT,
    KL_FLOW_ADD,
    KL_FLOW_SUBTRACT,
    KL_FLOW_SCRAMBLE, /* as a swizzle does; the result may be in another array */
} kl_flow_kind;

/* How one instruction sets one register. */
typedef struct kl_flow {
    kl_flow_kind kind;
    kl_ptx_statement *statement;
    const kl_ptx_register *to, *from[2]; /* an operand that is no register is NULL */
    const kl_ptx_variable *variable;
    int64_t offset;
    struct kl_flow *next, *next_of_register;
} kl_flow;

typedef struct kl_origin {
    kl_flow *flows; /* those that set the register */
    kl_origin_kind kind;
    bool is_address;   /* it has been seen to be used as one */
    bool is_converted; /* by cvta, which only a pointer is */
    bool is_skewed;    /* a number that may be the distance between two arrays */
    bool is_wanted;    /* an access or a call needs its bounds */
} kl_origin;

typedef struct kl_origins {
    kl_flow *flows;   /* in the order of their statements */
    kl_origin *items; /* by a register's number */
} kl_origins;

/* Returns false without memory. The result lives in the PTX's arena. is_pointer has an item for
 * each parameter, or is NULL. */
bool kl_origins_find(kl_ptx_function *function, const bool *is_pointer, kl_origins *out);

/* These accept NULL for a register, as a number. */
kl_origin_kind kl_origins_kind(const kl_origins *origins, const kl_ptx_register *reg);
static inline bool kl_origins_has_bounds(const kl_origins *origins, const kl_ptx_register *reg) {
    kl_origin_kind kind = kl_origins_kind(origins, reg);
    return kind == KL_ORIGIN_MAYBE || kind == KL_ORIGIN_POINTER;
}
/* Returns what this one instruction makes, whatever others put in its register. */
kl_origin_kind kl_origins_result(const kl_origins *origins, const kl_flow *flow);
/* Whether the result may take its bounds from this one of the flow's operands. */
bool kl_origins_leads(const kl_origins *origins, const kl_flow *flow, size_t operand);

#endif

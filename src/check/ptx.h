/* PTX as the checks edit it: a list of functions, each a flat list of statements.
 *
 * A name that is declared in inner braces gets a prefix of its own, and the braces are dropped. So
 * a name means one thing in a function, and code can be copied to any place in it. */
#ifndef KL_CHECK_PTX_H
#define KL_CHECK_PTX_H

#include "base/error.h"
#include "base/map.h"
#include "check/table.h"

/* A line of the source, and the line of the call that it was inlined into. */
typedef struct kl_ptx_place {
    size_t file, line;
    const struct kl_ptx_place *caller; /* or NULL */
} kl_ptx_place;

typedef struct kl_ptx_register {
    const char *name;
    unsigned bits;   /* 1 for a predicate, and 0 for all but that and an integer */
    unsigned size;   /* in bytes, of any type but a vector */
    size_t number;   /* in its function, from 0 */
    bool is_read;    /* by one of the source's own instructions */
    bool is_swapped; /* it is the address of an atomic update that may stand for a narrower one */
} kl_ptx_register;

typedef struct kl_ptx_variable {
    const char *name;
    kl_check_space space;
    size_t size; /* 0 if it is not known, as for dynamic shared memory */
    bool is_parameter;
    size_t index, word; /* of a parameter: its place, and the count of 8-byte words before it */
} kl_ptx_variable;

typedef struct kl_ptx_statement {
    const char *text;      /* a label or a directive, as it is written; NULL for an instruction */
    const char *guard;     /* "p" or "!p", or NULL */
    const char *opcode;    /* with its qualifiers; "" if there is text */
    const char **operands; /* without spaces */
    size_t operand_count;
    const kl_ptx_place *place;      /* may be NULL */
    struct kl_ptx_access *accesses; /* from kl_ptx_find_accesses */
    size_t access_count;
    struct kl_ptx_statement *next;
} kl_ptx_statement;

typedef struct kl_ptx_function {
    struct kl_ptx *ptx;
    const char *name;
    /* The text since the function before it, up to the ) of its parameters, and then to its body.
     */
    const char *head, *tail;
    bool is_kernel, has_body;
    bool is_private;             /* only direct calls in this PTX reach it */
    bool is_visited, is_on_path; /* for a search of the calls */
    size_t mentions;             /* of its name, other than in headings and direct calls */
    kl_ptx_variable **params;
    size_t param_count, word_count;
    const kl_ptx_place *place; /* of its declaration, or NULL */
    kl_buf declarations;       /* of its registers */
    kl_map register_types, registers, variables;
    size_t register_count;
    kl_ptx_statement *first;
    struct kl_ptx_function *next;
} kl_ptx_function;

typedef struct kl_ptx {
    kl_arena arena;
    const char *heading, *ending; /* the text up to .address_size, and after the last function */
    unsigned sm;
    size_t const_size; /* of all the variables in that space */
    kl_ptx_function *first;
    kl_map functions; /* by name, its latest heading */
    kl_map variables;
    kl_map files; /* by number, the path */
} kl_ptx;

/* ptx_parse.c. *out starts zeroed. Free it whatever the outcome. */
kl_error *kl_ptx_parse(const char *text, kl_ptx *out);
void kl_ptx_free(kl_ptx *ptx);

/* ptx.c */

/* Returns a part of an operand that lists several, as {a,b} and (a,b) and a|b do, or the operand
 * itself for index 0. Returns NULL past the last. */
const char *kl_ptx_item(kl_ptx *ptx, const char *operand, size_t index);
/* Returns an operand, or "" if the instruction has fewer. */
const char *kl_ptx_operand(const kl_ptx_statement *statement, size_t index);
/* Returns one of the registers that an instruction sets, which may be "_", or NULL past the last.
 */
const char *kl_ptx_result(kl_ptx *ptx, const kl_ptx_statement *statement, size_t index);
/* Whether the opcode, before its first dot, is one of the space-separated words. */
bool kl_ptx_does(const kl_ptx_statement *statement, const char *words);
/* Whether the opcode has a qualifier, such as ".global". ".shared" stands for ".shared::cta" too.
 */
bool kl_ptx_has(const kl_ptx_statement *statement, const char *qualifier);
/* Reads a whole integer, as C spells it. */
bool kl_ptx_integer(const char *operand, int64_t *out);
/* Splits "name", "name+4" or "4", in brackets or not. For the last the name is "". Returns NULL for
 * any other form. */
const char *kl_ptx_split_address(kl_ptx *ptx, const char *operand, int64_t *offset);

/* These return NULL for a name that is not of that kind. */
kl_ptx_register *kl_ptx_register_named(kl_ptx_function *function, const char *name, size_t length);
kl_ptx_register *kl_ptx_register_of(kl_ptx_function *function, const char *operand);
const kl_ptx_variable *kl_ptx_variable_of(const kl_ptx_function *function, const char *name);
/* Sets is_read and is_swapped for a function's registers. */
void kl_ptx_note_uses(kl_ptx_function *function);
/* Returns the function that a statement calls by name, or NULL. */
kl_ptx_function *kl_ptx_callee(const kl_ptx *ptx, const kl_ptx_statement *statement);

/* Declares a register, or with a count "name0" and so on. type is such as ".b64". */
void kl_ptx_declare(kl_ptx_function *function, const char *type, const char *name, size_t count);
/* Puts a statement at *link, and returns the link after it. The text has ", " between its operands,
 * and no semicolon. guard may be NULL. */
kl_ptx_statement **kl_ptx_insert(kl_ptx *ptx, kl_ptx_statement **link, const char *guard,
                                 const char *format, ...) KL_PRINTF(4, 5);
/* Appends a statement, under this guard in place of its own. */
void kl_ptx_write(const kl_ptx_statement *statement, const char *guard, kl_buf *out);

#endif

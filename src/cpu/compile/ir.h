/* Reads the types and operands in a line of LLVM's text, with typed pointers or with `ptr`. No
 * function here reads past the end of the line. */
#ifndef KL_CPU_COMPILE_IR_H
#define KL_CPU_COMPILE_IR_H

#include <stdbool.h>
#include <stddef.h>

typedef struct kl_ir_text {
    const char *start;
    int length;
} kl_ir_text;

/* The arguments for %.*s. */
#define KL_IR_TEXT(text) (text).length, (text).start

/* As in  %struct.s* noundef byval(%struct.s) align 8 %x */
typedef struct kl_ir_operand {
    kl_ir_text type, value;
    kl_ir_text copied_type; /* that of byval, or empty */
    unsigned alignment;     /* 0 if it has none */
} kl_ir_operand;

/* Each of these moves *at past what it reads, and past the spaces after that. */

/* Reads a word, a name, a string or a group in brackets. It is empty only at the line's end. */
kl_ir_text kl_ir_token(const char **at);
/* Reads the next token if it is one of these words. */
bool kl_ir_accept(const char **at, const char *words);
kl_ir_text kl_ir_type(const char **at);
/* Reads an operand and the comma after it. Returns false if there is none. */
bool kl_ir_read_operand(const char **at, kl_ir_operand *out);

/* Returns what follows `part` in the rest of the line, or NULL. */
const char *kl_ir_find(const char *at, const char *part);
bool kl_ir_is(kl_ir_text text, const char *words);
/* Returns how many bytes a store of a number, a pointer or a vector writes, or 0 for other types.
 */
size_t kl_ir_stored_size(kl_ir_text type);

#endif

/* Splits PTX into tokens. A token is a word, a word after a dot, a string, or one character. */
#ifndef KL_IMAGE_PTX_LEXER_H
#define KL_IMAGE_PTX_LEXER_H

#include "image/code.h"

/* Set the first four fields, and zero the rest. Copy it to look ahead. */
typedef struct kl_ptx_lexer {
    kl_arena *arena; /* for the names of declarations */
    const char *start, *at, *end;
    const char *token; /* the one just read; it is empty at the end */
    size_t length;
    const char *problem; /* once it is set, no more tokens are read */
} kl_ptx_lexer;

bool kl_ptx_is_name_part(char c);
/* Reads a token. Returns false at the end. */
bool kl_ptx_next(kl_ptx_lexer *p);
/* The same inside a statement, where the end is a problem. */
bool kl_ptx_more(kl_ptx_lexer *p);
bool kl_ptx_is(const kl_ptx_lexer *p, const char *text);
/* Returns the digits at the token's start, after skipping some characters. */
size_t kl_ptx_number(const kl_ptx_lexer *p, size_t skip);
/* Returns the bytes of a type such as .u32, .bf16x2 or .surfref, and 0 for any other directive. */
size_t kl_ptx_type_size(const kl_ptx_lexer *p);
/* Returns the token's line, from 1. */
size_t kl_ptx_line(const kl_ptx_lexer *p);

/* Reads on to the bracket that closes the one just read. */
void kl_ptx_skip_group(kl_ptx_lexer *p, char open, char close);
void kl_ptx_skip_line(kl_ptx_lexer *p);
void kl_ptx_skip_statement(kl_ptx_lexer *p);
/* Reads the type, name and bounds of a parameter or variable, and the token that follows them. */
kl_code_variable kl_ptx_read_declaration(kl_ptx_lexer *p);

#endif

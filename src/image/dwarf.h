/* The entries of DWARF debug information, versions 2 to 4, with what they say about types.
 *
 * .debug_info is a run of units, each a tree of entries that is written parent first:
 *
 *     unit     u32 length, u16 version, u32 offset into .debug_abbrev, u8 address size, entries
 *     entry    LEB128 code, then a value for each attribute; the code 0 ends a list of children
 *
 * .debug_abbrev says what each code of a unit stands for:
 *
 *     LEB128 code, LEB128 tag, u8 has children, then LEB128 pairs (attribute, form) up to (0, 0) */
#ifndef KL_IMAGE_DWARF_H
#define KL_IMAGE_DWARF_H

#include "base/alloc.h"
#include "base/reader.h"

/* The standard's numbers. */
enum {
    KL_TAG_ARRAY = 0x01,
    KL_TAG_CLASS = 0x02,
    KL_TAG_ENUM = 0x04,
    KL_TAG_PARAMETER = 0x05,
    KL_TAG_MEMBER = 0x0d,
    KL_TAG_POINTER = 0x0f,
    KL_TAG_REFERENCE = 0x10,
    KL_TAG_STRUCT = 0x13,
    KL_TAG_FUNCTION_TYPE = 0x15,
    KL_TAG_TYPEDEF = 0x16,
    KL_TAG_UNION = 0x17,
    KL_TAG_BASE_CLASS = 0x1c,
    KL_TAG_NUMBER = 0x24,
    KL_TAG_CONST = 0x26,
    KL_TAG_FUNCTION = 0x2e,
    KL_TAG_VARIABLE = 0x34,
    KL_TAG_VOLATILE = 0x35,
    KL_TAG_RESTRICT = 0x37,
    KL_TAG_RVALUE_REFERENCE = 0x42,
    KL_TAG_ATOMIC = 0x47,
    KL_TAG_PARAMETER_PACK = 0x4108,
};

typedef struct kl_dwarf {
    kl_reader info, abbreviations, strings;
} kl_dwarf;

/* Starts zeroed. */
typedef struct kl_dwarf_unit {
    kl_reader bytes, strings;
    size_t next; /* where the unit after it starts in .debug_info */
    unsigned version;
    kl_reader *abbreviations; /* by code, from 1; each stands at its tag */
    size_t abbreviation_count;
} kl_dwarf_unit;

enum { KL_DWARF_FIRST_ENTRY = 11 };

/* Positions count from the start of the unit. What an entry does not have is 0 or NULL. */
typedef struct kl_dwarf_entry {
    uint64_t tag; /* 0 at the end of a list */
    size_t end;   /* the position of its first child, or else of what follows it */
    bool has_children;
    const char *name, *symbol;
    uint64_t type, origin; /* positions; the origin is the entry that this one completes */
    uint64_t size, encoding, address;
    uint64_t count; /* of a subrange */
    /* Of a member. One that is static, the compiler's own or a virtual base has no place. */
    uint64_t first_bit, bit_count;
    bool has_no_place;
} kl_dwarf_entry;

/* Steps to the next unit of a version that can be read. False after the last, or without memory. */
bool kl_dwarf_next_unit(const kl_dwarf *dwarf, kl_dwarf_unit *unit);
void kl_dwarf_unit_free(kl_dwarf_unit *unit);

/* False, with *out zeroed, if there is no whole entry at that position. */
bool kl_dwarf_entry_at(const kl_dwarf_unit *unit, uint64_t position, kl_dwarf_entry *out);
/* Steps *child, which starts zeroed, to the parent's next child. Returns false after the last. */
bool kl_dwarf_next_child(const kl_dwarf_unit *unit, const kl_dwarf_entry *parent,
                         kl_dwarf_entry *child);

#endif

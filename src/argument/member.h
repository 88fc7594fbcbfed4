/* Makes a parameter and a slot of a struct's member, so that it is checked as an argument is. */
#ifndef KL_ARGUMENT_MEMBER_H
#define KL_ARGUMENT_MEMBER_H

#include "argument/slot.h"

/* Returns the member's type as C++ text, which lives in arena. */
const char *kl_member_spell(kl_arena *arena, const kl_field *field, const kl_member *member);

/* An array member gets the slot of a struct, which still describes the elements. What *param and
 * *slot point to lives in arena. */
void kl_member_plan(kl_arena *arena, const kl_field *field, const kl_member *member,
                    kl_param *param, kl_slot *slot);

#endif

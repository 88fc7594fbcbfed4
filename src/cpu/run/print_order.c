/* The lanes of a warp meet at printf, so they print in rounds: the first call of each, then the
 * second. On a GPU, lanes that skip a branch also wait for the others at its end. The scheduler
 * cannot see where a branch ends, but the calls show it afterwards. A format stands for its place
 * in the code, and a call goes ahead of its round if no other lane still has that place before it:
 *
 *   if (lane == 1) printf(A);     lane 0: B        rounds: B0 A1, B1
 *   printf(B);                    lane 1: A B      output: A1, B0 B1
 *
 * Calls move only within a stretch: the rounds of one warp between which no barrier or warp
 * operation completed and no lane joined. A lane joins after it has waited, as for a lock. */
#include "cpu/run/print_order.h"

enum { MOST_CALLS = 1 << 16, MOST_TEXT = 1 << 20, LOOKAHEAD = 1024 };

typedef struct kl_cpu_print {
    const char *format;
    size_t start, size; /* of its text */
    unsigned thread;
    bool begins_stretch;
    struct kl_cpu_print *next_of_lane, *next_of_warp; /* within the stretch */
    const struct kl_cpu_print *shown; /* the call whose text is written in this one's place */
} call;

/* The calls of a stretch that have not been shown yet. */
typedef struct stretch {
    call *heads[KL_CPU_WARP];
    size_t counts[KL_CPU_WARP];
    call *place; /* where the next one is shown */
} stretch;

void kl_cpu_prints_add(kl_cpu_prints *prints, unsigned thread, unsigned meetings,
                       const char *format, size_t start) {
    kl_cpu_round *round = &prints->rounds[thread / KL_CPU_WARP];
    uint32_t lane = 1u << thread % KL_CPU_WARP;
    if (round->lanes & lane)
        *round = (kl_cpu_round){0, ~round->lanes, round->meetings};
    bool begins_stretch = round->absent & lane || round->meetings != meetings;
    if (begins_stretch)
        *round = (kl_cpu_round){.meetings = meetings};
    round->lanes |= lane;
    call added = {format, start, prints->text.size - start, thread,
                  .begins_stretch = begins_stretch};
    prints->text.failed |= !KL_APPEND(prints->calls, prints->count, added);
}

bool kl_cpu_prints_are_many(const kl_cpu_prints *prints) {
    return prints->count >= MOST_CALLS || prints->text.size >= MOST_TEXT;
}

/* Returns the earliest of the lanes' next calls, or NULL. lanes is a mask. */
static const call *earliest(const stretch *s, uint32_t lanes) {
    const call *found = NULL;
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++)
        if (lanes >> lane & 1 && s->heads[lane] && (!found || s->heads[lane] < found))
            found = s->heads[lane];
    return found;
}

static uint32_t lanes_at(const stretch *s, const char *format) {
    uint32_t lanes = 0;
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++)
        lanes |= (uint32_t)(s->heads[lane] && s->heads[lane]->format == format) << lane;
    return lanes;
}

/* Whether a lane that is elsewhere now will come to this format. */
static bool is_awaited(const stretch *s, const char *format) {
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++) {
        const call *c = s->heads[lane];
        if (c && c->format == format)
            continue;
        for (int i = 0; c && i < LOOKAHEAD; i++, c = c->next_of_lane)
            if (c->format == format)
                return true;
    }
    return false;
}

/* Lanes with equally many calls left are on two sides of a branch, and none needs to catch up. */
static bool are_level(const stretch *s) {
    size_t count = s->counts[earliest(s, ~0u)->thread % KL_CPU_WARP];
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++)
        if (s->heads[lane] && s->counts[lane] != count)
            return false;
    return true;
}

/* Returns the lanes that print next. */
static uint32_t choose(const stretch *s) {
    uint32_t left = are_level(s) ? 0 : ~0u;
    for (const call *c; (c = earliest(s, left)); left &= ~lanes_at(s, c->format))
        if (!is_awaited(s, c->format))
            return lanes_at(s, c->format);
    return ~0u;
}

/* Shows the next call of each of these lanes. Those at one format stay together. */
static void show(stretch *s, uint32_t lanes) {
    for (const call *first; (first = earliest(s, lanes));) {
        uint32_t together = lanes & lanes_at(s, first->format);
        for (unsigned lane = 0; lane < KL_CPU_WARP; lane++) {
            if (!(together >> lane & 1))
                continue;
            s->place->shown = s->heads[lane];
            s->place = s->place->next_of_warp;
            s->heads[lane] = s->heads[lane]->next_of_lane;
            s->counts[lane]--;
        }
        lanes &= ~together;
    }
}

static void order_stretch(stretch *s) {
    while (s->place)
        show(s, choose(s));
}

/* The calls are read backwards, so that each goes to the front of its lists. */
static void order_warp(kl_cpu_prints *prints, unsigned warp) {
    stretch s = {0};
    for (size_t i = prints->count; i-- > 0;) {
        call *c = &prints->calls[i];
        unsigned lane = c->thread % KL_CPU_WARP;
        if (c->thread / KL_CPU_WARP != warp)
            continue;
        c->next_of_lane = s.heads[lane];
        c->next_of_warp = s.place;
        s.heads[lane] = s.place = c;
        s.counts[lane]++;
        if (c->begins_stretch)
            order_stretch(&s);
    }
    order_stretch(&s);
}

void kl_cpu_prints_take(kl_cpu_prints *prints, kl_buf *out) {
    out->failed |= prints->text.failed;
    for (size_t i = 0; i < prints->count && !out->failed; i++) {
        const call *c = &prints->calls[i];
        if (!c->shown)
            order_warp(prints, c->thread / KL_CPU_WARP);
        if (c->shown->size)
            kl_buf_add(out, prints->text.data + c->shown->start, c->shown->size);
    }
    kl_buf_free(&prints->text);
    kl_free(prints->calls);
    *prints = (kl_cpu_prints){0};
}

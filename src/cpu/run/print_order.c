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

#include <limits.h>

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

static uint32_t unfinished_lanes(const stretch *s) {
    uint32_t lanes = 0;
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++)
        lanes |= (uint32_t)(s->heads[lane] != NULL) << lane;
    return lanes;
}

static uint32_t lanes_at(const stretch *s, const char *format) {
    uint32_t lanes = 0;
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++)
        lanes |= (uint32_t)(s->heads[lane] && s->heads[lane]->format == format) << lane;
    return lanes;
}

/* Whether one of these lanes comes to the format after its next call. */
static bool comes_later(const stretch *s, uint32_t lanes, const char *format) {
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++) {
        const call *c = lanes >> lane & 1 ? s->heads[lane] : NULL;
        for (int i = 0; c && (c = c->next_of_lane) && i < LOOKAHEAD; i++)
            if (c->format == format)
                return true;
    }
    return false;
}

/* Lanes that repeat a place, and have equally many calls left, take the two sides of a branch in a
 * loop. They stay in their rounds. */
static bool are_level(const stretch *s, uint32_t lanes) {
    int first = __builtin_ctz(lanes);
    for (unsigned lane = 0; lane < KL_CPU_WARP; lane++)
        if (s->heads[lane] && s->counts[lane] != s->counts[first])
            return false;
    return comes_later(s, lanes, s->heads[first]->format);
}

/* Returns those of the lanes that print next, which are all at one format. Where the code leaves a
 * choice, an H200 runs the smaller side of a branch first, and of two halves the later. */
static uint32_t choose(const stretch *s, uint32_t lanes, bool looks_ahead) {
    uint32_t best = 0;
    int lowest = INT_MAX;
    for (uint32_t left = lanes, group; left; left &= ~group) {
        const char *format = s->heads[__builtin_ctz(left)]->format;
        group = left & lanes_at(s, format);
        int size = __builtin_popcount(group);
        bool is_first_half = left == lanes && 2 * size == __builtin_popcount(lanes);
        bool is_awaited = looks_ahead && comes_later(s, lanes & ~group, format);
        int rank = 2 * (is_awaited * KL_CPU_WARP + size) + is_first_half;
        if (rank < lowest) {
            lowest = rank;
            best = group;
        }
    }
    return best;
}

/* Shows the next call of each of these lanes, and returns them. */
static uint32_t show(stretch *s, uint32_t lanes) {
    for (unsigned lane = 0; lane < KL_CPU_WARP && s->place; lane++) {
        if (!(lanes >> lane & 1))
            continue;
        s->place->shown = s->heads[lane];
        s->place = s->place->next_of_warp;
        s->heads[lane] = s->heads[lane]->next_of_lane;
        s->counts[lane]--;
    }
    return lanes;
}

static void order_stretch(stretch *s) {
    for (uint32_t lanes; (lanes = unfinished_lanes(s));) {
        if (!are_level(s, lanes)) {
            show(s, choose(s, lanes, true));
            continue;
        }
        while (lanes)
            lanes &= ~show(s, choose(s, lanes, false));
    }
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
        if (c->shown && c->shown->size)
            kl_buf_add(out, prints->text.data + c->shown->start, c->shown->size);
    }
    kl_buf_free(&prints->text);
    kl_free(prints->calls);
    *prints = (kl_cpu_prints){0};
}

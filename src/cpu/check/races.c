/* Two accesses to a cell race if one writes and order.h does not order them. A cell keeps the marks
 * of its last plain write, of its last atomic or volatile write, of one more write that those did
 * not supersede, and of two reads.
 *
 * These are races by the letter, but work on every GPU, and are let through:
 * - Atomic and volatile accesses with each other, unless a volatile += loses an update.
 * - A volatile access with a plain one of the same warp.
 * - Stores of the value that another thread has stored, and a read by a thread that made one.
 * - A plain read of what atomicCAS updates, or one that decides whether to call atomicMax.
 * - A plain store that follows a fence, to a lock or a counter. */
#include "cpu/check/races.h"

enum { PLAIN_WRITE, STRONG_WRITE, OTHER_WRITE, READ, OTHER_READ }; /* the planes */

typedef enum manner {
    PLAIN,
    REPEATED, /* a plain store of what another thread had stored */
    VOLATILE,
    SUM,
    EXTREME,
    SWAP
} manner;

/* A mark is 0, or has the time, the site, the rank and the manner of an access. */
enum { RANK_AT = 3, SITE_AT = RANK_AT + 10, TIME_AT = SITE_AT + 14 };

static manner manner_of(uint64_t mark) {
    return mark % (1 << RANK_AT);
}

static unsigned rank_of(uint64_t mark) {
    return (mark >> RANK_AT) % KL_CPU_MAX_THREADS;
}

static unsigned site_of(uint64_t mark) {
    return (mark >> SITE_AT) % KL_RACE_SITES;
}

static uint64_t time_of(uint64_t mark) {
    return mark >> TIME_AT;
}

/* The site 0 stands for all that the table has no room for. */
static unsigned find_site(kl_races *races, const kl_calls *calls) {
    uint64_t hash = 0;
    for (size_t i = 0; i < KL_CALLS_DEPTH; i++)
        hash = 31 * hash + calls->offsets[i];
    for (unsigned site = (unsigned)(hash * 0x9e3779b97f4a7c15 >> 50);;
         site = (site + 1) % KL_RACE_SITES) {
        if (!site)
            continue;
        if (!memcmp(&races->sites[site], calls, sizeof *calls))
            return site;
        if (races->sites[site].offsets[0])
            continue;
        if (races->site_count > KL_RACE_SITES * 3 / 4)
            return 0;
        races->site_count++;
        races->sites[site] = *calls;
        return site;
    }
}

/* One access, as it goes over its cells. */
typedef struct visit {
    kl_race_watch *watch;
    const kl_cpu_access *access;
    const kl_region *region;
    const kl_calls *calls;
    uint64_t mark;   /* without the manner */
    uint64_t oldest; /* an earlier mark is another block's, in memory that was then its own */
    bool is_write, is_set;
    kl_kernel_finding *found;
} visit;

static kl_distance distance_to(const visit *v, uint64_t mark) {
    return mark ? kl_order_distance(&v->watch->order, v->access->thread, time_of(mark),
                                    rank_of(mark))
                : KL_ORDERED;
}

static kl_kernel_finding describe(const visit *v, kl_bug bug, uintptr_t address) {
    const kl_cpu_access *access = v->access;
    bool is_one_value = access->size <= 16;
    return (kl_kernel_finding){
        bug,          *v->region,
        true,         is_one_value ? access->address : address,
        access->size, .party = {v->watch->order.block, access->thread, access->flags, *v->calls}};
}

static void add_earlier(const kl_race_watch *watch, uint64_t mark, bool is_write,
                        kl_kernel_finding *race) {
    manner how = manner_of(mark);
    unsigned flags = how > VOLATILE ? KL_CPU_SWAP : how == VOLATILE ? KL_CPU_VOLATILE : 0;
    race->earlier =
        (kl_party){kl_order_block_at(&watch->order, time_of(mark)), rank_of(mark),
                   flags | (is_write ? KL_CPU_WRITE : 0), watch->races->sites[site_of(mark)]};
    race->distance = race->earlier.block != race->party.block ? KL_OTHER_BLOCK
                     : rank_of(mark) / KL_CPU_WARP == race->party.thread / KL_CPU_WARP
                         ? KL_OTHER_LANE
                         : KL_OTHER_WARP;
}

static KL_RARE bool report(const visit *v, uintptr_t address, uint64_t earlier, bool is_write) {
    *v->found = describe(v, KL_BUG_RACE, address);
    add_earlier(v->watch, earlier, is_write, v->found);
    return false;
}

/* Doubts */

static void doubt(const visit *v, uintptr_t address, size_t size, uint64_t earlier) {
    kl_race_watch *w = v->watch;
    if (!w->doubt_count)
        w->doubtful = describe(v, KL_BUG_RACE, address);
    if (w->doubt_count == w->doubt_room && !KL_PUSH(w->doubts, w->doubt_room)) {
        w->races->shadow.arena.failed = true;
        return;
    }
    kl_doubt *added = &w->doubts[w->doubt_count++];
    *added = (kl_doubt){address, (unsigned char)size, .earlier = earlier};
    memcpy(added->before, (const void *)address, size);
}

bool kl_races_settle(kl_race_watch *watch, kl_kernel_finding *found) {
    size_t count = watch->doubt_count;
    watch->doubt_count = 0;
    for (const kl_doubt *d = watch->doubts; count--; d++) {
        if (memcmp(d->before, (const void *)d->address, d->size) == 0)
            continue;
        *found = watch->doubtful;
        found->address = found->size > 16 ? d->address : found->address;
        add_earlier(watch, d->earlier, true, found);
        return false;
    }
    return true;
}

/* Cells */

/* Whether an earlier access and the present one, of which at least one writes, are a race. */
static bool conflicts(const visit *v, uint64_t mark, uint64_t earlier, bool was_write) {
    manner now = manner_of(mark), then = manner_of(earlier), strongest = now > then ? now : then;
    if (!earlier || (now >= VOLATILE && then >= VOLATILE))
        return false;
    bool is_plain_read = now < VOLATILE ? !v->is_write : !was_write;
    uint64_t plain = now < VOLATILE ? mark : earlier;
    if (is_plain_read &&
        (strongest == SWAP || (strongest == EXTREME && v->watch->races->peeks[site_of(plain)])))
        return false;
    if (then == REPEATED && !v->is_write &&
        v->watch->threads[v->access->thread].sites_written >> site_of(earlier) % 64 & 1)
        return false;
    kl_distance distance = distance_to(v, earlier);
    return distance && (strongest != VOLATILE || distance != KL_OTHER_LANE);
}

static manner manner_for(const visit *v, uint64_t signal) {
    unsigned flags = v->access->flags;
    if (flags & KL_CPU_ATOMIC)
        return flags & KL_CPU_SUM ? SUM : flags & KL_CPU_EXTREME ? EXTREME : SWAP;
    bool releases =
        v->is_write && signal && kl_order_has_fenced(&v->watch->order, v->access->thread);
    return flags & KL_CPU_VOLATILE || releases ? VOLATILE : PLAIN;
}

/* Of two earlier accesses, the one that is harder to order stays. */
static void keep_further(const visit *v, uint64_t *kept, uint64_t replaced) {
    kl_distance distance = distance_to(v, replaced);
    if (distance && distance >= distance_to(v, *kept))
        *kept = replaced;
}

static bool read_cell(const visit *v, uintptr_t address, uint64_t marks[KL_SHADOW_PLANES]) {
    uint64_t mark = v->mark | manner_for(v, 0);
    for (unsigned plane = PLAIN_WRITE; plane <= STRONG_WRITE; plane++)
        if (conflicts(v, mark, marks[plane], true))
            return report(v, address, marks[plane], true);
    if (manner_of(marks[OTHER_WRITE]) > VOLATILE && conflicts(v, mark, marks[OTHER_WRITE], true))
        return report(v, address, marks[OTHER_WRITE], true);
    if (manner_of(mark) == VOLATILE && address == v->access->address) {
        v->watch->threads[v->access->thread].polled = address;
        v->watch->threads[v->access->thread].seen = marks[STRONG_WRITE];
    }
    keep_further(v, &marks[OTHER_READ], marks[READ]);
    marks[READ] = mark;
    return true;
}

static bool write_cell(const visit *v, uintptr_t address, size_t size,
                       uint64_t marks[KL_SHADOW_PLANES]) {
    kl_race_watch *w = v->watch;
    unsigned thread = v->access->thread;
    uint64_t signal = marks[STRONG_WRITE], mark = v->mark | manner_for(v, signal);
    manner how = manner_of(mark);
    if (how == EXTREME && marks[READ] && rank_of(marks[READ]) == thread &&
        time_of(marks[READ]) == time_of(mark))
        w->races->peeks[site_of(marks[READ])] = true;
    if (conflicts(v, mark, signal, true))
        return report(v, address, signal, true);
    uint64_t plain = marks[PLAIN_WRITE];
    bool repeats = conflicts(v, mark, plain, true);
    if (!repeats && manner_of(marks[OTHER_WRITE]) < VOLATILE)
        repeats = conflicts(v, mark, plain = marks[OTHER_WRITE], true);
    if (repeats && how > VOLATILE)
        return report(v, address, plain, true);
    if (repeats)
        doubt(v, address, size, plain);
    for (unsigned plane = READ; !repeats && plane <= OTHER_READ; plane++)
        if (conflicts(v, mark, marks[plane], false))
            return report(v, address, marks[plane], false);
    if (how == VOLATILE && manner_of(signal) == VOLATILE && w->threads[thread].polled == address &&
        w->threads[thread].seen != signal && distance_to(v, signal))
        doubt(v, address, size, signal);
    if (how == SUM || how == EXTREME)
        keep_further(v, &marks[OTHER_WRITE], manner_of(signal) == how ? signal : 0);
    else if (how == PLAIN && repeats)
        keep_further(v, &marks[OTHER_WRITE], plain);
    else
        marks[OTHER_WRITE] = 0;
    if (how != PLAIN)
        kl_order_signal(&w->order);
    marks[STRONG_WRITE] = how == PLAIN ? 0 : mark;
    if (how == PLAIN)
        marks[PLAIN_WRITE] = repeats ? mark | REPEATED : mark;
    return true;
}

static bool visit_cell(visit *v, kl_shadow_page *page, uintptr_t address) {
    size_t cell = address % KL_SHADOW_PAGE >> page->shift;
    uint64_t marks[KL_SHADOW_PLANES];
    for (unsigned plane = 0; plane < KL_SHADOW_PLANES; plane++) {
        uint64_t mark = kl_shadow_get(page, plane, cell);
        marks[plane] = time_of(mark) >= v->oldest ? mark : 0;
    }
    uint64_t signal = marks[STRONG_WRITE];
    v->is_set |= marks[PLAIN_WRITE] || signal;
    if (!(v->is_write ? write_cell(v, address, (size_t)1 << page->shift, marks)
                      : read_cell(v, address, marks)))
        return false;
    unsigned flags = v->access->flags;
    if (signal && (flags & KL_CPU_ATOMIC || (flags & KL_CPU_VOLATILE && !v->is_write)))
        kl_order_hear(&v->watch->order, v->access->thread, time_of(signal), rank_of(signal));
    for (unsigned plane = v->is_write ? 0 : READ; plane < (v->is_write ? READ : KL_SHADOW_PLANES);
         plane++)
        kl_shadow_set(&v->watch->races->shadow, page, plane, cell, marks[plane]);
    return true;
}

/* In a volatile warp tail the upper lanes read past the values, and only lane 0's sum is used. */
static bool needs_value(const kl_cpu_access *access) {
    if (access->flags & KL_CPU_ATOMIC)
        return !(access->flags & KL_CPU_OVERWRITE);
    return !(access->flags & KL_CPU_WRITE) &&
           (!(access->flags & KL_CPU_VOLATILE) || access->thread % KL_CPU_WARP == 0);
}

/* The write may only be late, and then the race is the better report. So the block goes on until
 * its next barrier, or for so many accesses, in case the garbage keeps it in a loop. */
static void note_unset(kl_race_watch *watch, kl_kernel_finding unset) {
    watch->unset = unset;
    watch->unset_at = watch->races->timeline.now;
    watch->patience = 1 << 20;
}

void kl_races_conclude(const kl_race_watch *watch, kl_kernel_finding *found) {
    if (watch->unset.bug && found->bug != KL_BUG_RACE)
        *found = watch->unset;
}

bool kl_races_record(kl_race_watch *watch, const kl_cpu_access *access, const kl_calls *calls,
                     const kl_region *region, kl_kernel_finding *found) {
    kl_races *races = watch->races;
    bool is_write = access->flags & KL_CPU_WRITE, is_shared = region->kind == KL_REGION_SHARED;
    if (is_write && !kl_races_settle(watch, found))
        return false;
    if (is_write && access->flags & KL_CPU_SWAP) /* many locks have no fence of their own */
        kl_order_fence(&watch->order, access->thread);
    uint64_t site = find_site(races, calls);
    uint64_t mark = races->timeline.now << TIME_AT | site << SITE_AT | access->thread << RANK_AT;
    visit v = {watch,    access, region, calls, mark, is_shared ? watch->order.began : 0,
               is_write, false,  found};
    for (uintptr_t at = access->address, end = at + access->size; at < end;) {
        size_t rest = KL_SHADOW_PAGE - at % KL_SHADOW_PAGE,
               size = end - at < rest ? end - at : rest;
        kl_shadow_page *page = kl_shadow_page_of(&races->shadow, at, size);
        if (!page)
            break;
        for (uintptr_t stop = at + size; at < stop; at += (size_t)1 << page->shift)
            if (!visit_cell(&v, page, at))
                return false;
    }
    if (is_write) {
        watch->threads[access->thread].sites_written |= (uint64_t)1 << site % 64;
        watch->threads[access->thread].polled = 0;
    }
    if (races->shadow.arena.failed || races->timeline.arena.failed)
        found->bug = KL_BUG_NO_MEMORY;
    else if (watch->unset.bug && (watch->order.barrier > watch->unset_at || !--watch->patience))
        *found = watch->unset;
    else if (is_shared && !v.is_set && needs_value(access) && !watch->unset.bug)
        note_unset(watch, describe(&v, KL_BUG_UNSET, access->address));
    return !found->bug;
}

void kl_races_begin_block(kl_race_watch *watch, uint64_t block, unsigned size) {
    kl_order_begin_block(&watch->order, block, size);
    memset(watch->threads, 0, size * sizeof *watch->threads);
}

void kl_races_free(kl_races *races) {
    if (!races)
        return;
    kl_timeline_free(&races->timeline);
    kl_shadow_free(&races->shadow);
    kl_free(races);
}

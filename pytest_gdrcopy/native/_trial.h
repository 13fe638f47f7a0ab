/* The steps of a trial in _litmus.c: a copy, perhaps flawed on purpose; the copies before it; and the kernel's mailbox. */
#include "_routes.h"

enum { ARRIVAL, WRITE_ORDER, ONCE, NEIGHBOURS, READ_ORDER, WORD_WRITES, WORD_READS };
enum { NO_FLAW, UNFENCED, IN_HALVES, WIDENED, TWICE, EARLY, BACKWARDS };
enum { GAVE_UP = NO_ANSWER + 1, LATE, AWAY, NEVER_SAW = 0xFFFF };
enum { LAPS = 10, LEAST_SLOTS = 4, LONGEST_WITH_HISTORY = 4200, LINE = 64 };

/* These two are arrays that bench/litmus_kernel.py fills. */
struct shape { u64 for_the_kernel[3]; struct place data, flag; u64 host, other_host, room; };
struct count { u64 copies, wrong; };

struct mailbox { volatile uint64_t command, apart[15], ready, further_apart[15], answer; };

struct run {
    u64 kind, writing, in_one_copy, in_a_ring, route_count, earlier_count, shape_count, budget, timeout, quickest, marks[LINE / 8];
    const struct route *routes;
    const struct shape *shapes;
    const uint64_t *chosen;
    struct count *counts;
    struct mailbox *mailbox;
    struct route plain_write, plain_read;
    u64 explaining_ns, unexplained;
    uint32_t sequence;
};

static inline int call(const struct route *r, u64 handle, u64 to, u64 from, u64 size) {
    return ((gdr_copy_fn)r->function)(handle, (void *)to, (void *)from, size, r->flags);
}

static int copy_backwards(const struct route *r, int writing, const struct place *p, u64 host) {
    const u64 half = p->size / 2;
    TRY(copy_by(r->function, r->flags, writing, &(struct place){p->handle, p->address + half, p->size - half}, host + half));
    return copy_by(r->function, r->flags, writing, &(struct place){p->handle, p->address, half}, host);
}

static inline int get(const struct route *r, const struct place *p, u64 host) {
    if (r->flaw == BACKWARDS) return copy_backwards(r, 0, p, host);
    TRY(call_fence(r, p->handle));
    if (r->flaw != IN_HALVES) return call(r, p->handle, host, p->address, p->size);
    TRY(call(r, p->handle, host, p->address, 2));
    FENCE();
    return call(r, p->handle, host + 2, p->address + 2, p->size - 2);
}

/* A read makes the writes before it arrive. */
static int read_back(const struct run *run, const struct place *p) {
    uint8_t byte;
    FENCE();
    TRY(call(&run->plain_read, p->handle, (u64)&byte, p->address, 1));
    FENCE();
    return 0;
}

/* The flaws are for the controls. Those that split or widen a copy get one aligned word. */
static inline int put(const struct run *run, const struct route *r, const struct place *p, u64 host) {
    uint64_t wider[2];
    switch (r->flaw) {
        case IN_HALVES:
            TRY(call(r, p->handle, p->address, host, 2));
            return call(r, p->handle, p->address + 2, host + 2, p->size - 2);
        case WIDENED:
            TRY(call(&run->plain_read, p->handle, (u64)wider, p->address, sizeof wider));
            memcpy(wider, (void *)host, p->size);
            return call(r, p->handle, p->address, (u64)wider, sizeof wider);
        case BACKWARDS:
            return copy_backwards(r, 1, p, host);
        case TWICE:
            TRY(call(r, p->handle, p->address, host, p->size));
            TRY(read_back(run, p));
    }
    TRY(call(r, p->handle, p->address, host, p->size));
    return call_fence(r, p->handle);
}

/* A number below `choices` that changes from trial to trial, in no step with the routes or the shapes. */
static inline u64 by_chance(const struct run *run, u64 choices) { return (run->sequence * 0x9E3779B1u) * choices >> 32; }

/* As a consumer fills the fields of a descriptor, or sends a message in parts. */
static int put_in_pieces(const struct route *r, const struct place *p, u64 host) {
    const u64 piece = p->size <= 8 ? 4 : p->size <= 256 ? 8 : p->size / 256 * 64;
    for (u64 at = 0; at < p->size; at += piece)
        TRY(call(r, p->handle, p->address + at, host + at, p->size - at < piece ? p->size - at : piece));
    return call_fence(r, p->handle);
}

/* A consumer's loop takes turns at one flag and one block of data, which a library could learn. */
static int go_round(const struct run *run, const struct route *r, const struct place *p, const struct shape *s) {
    uint64_t seen[LINE / 8];
    for (int lap = 0; lap < LAPS; lap++) {
        if (s->flag.size && !run->writing) TRY(copy_by(r->function, r->flags, 0, &s->flag, (u64)seen));
        TRY(copy_by(r->function, r->flags, run->writing, p, s->host));
        if (s->flag.size && run->writing) TRY(copy_by(r->function, r->flags, 1, &s->flag, (u64)run->marks));
    }
    return 0;
}

/* A consumer takes a ring's slots in turn, by one call. Their number varies, as a library may fetch several at once. */
static int read_earlier_slots(const struct run *run, const struct route *r, const struct shape *s) {
    const struct place *p = &s->data;
    for (u64 back = (LEAST_SLOTS + by_chance(run, LEAST_SLOTS)) * p->size; back; back -= p->size)
        if (back <= s->room) TRY(get(r, &(struct place){p->handle, p->address - back, p->size}, s->host));
    return 0;
}

/* The library steps to a multiple of 16 by itself, and further only by its narrower routines. */
static inline int goes_word_by_word(const struct route *r, const struct place *p) {
    return r->lone_width && ((p->address + 15) & ~15) % r->lone_width;
}

/* It has all arrived before the kernel is told to act, so it cannot spoil the trial by itself. */
static int any_history(const struct run *run, const struct route *r, const struct place *p, const struct shape *s, u64 room) {
    const int history = p->size <= LONGEST_WITH_HISTORY ? by_chance(run, A_LOOP + 1) : NO_HISTORY;
    if (history == NO_HISTORY) return 0;
    /* The first route is the plain loop. The others follow any of those after the last, as programs mix their flags. */
    if (r != run->routes) r = &run->routes[run->route_count + by_chance(run, 1024) % run->earlier_count];
    /* Where a lone routine cannot start, no routine would have a history, and each 8 bytes would take a trip. */
    if (goes_word_by_word(r, p) && p->size > LINE) r = &run->routes[run->route_count];
    if (history == A_LOOP) TRY(go_round(run, r, p, s));
    else TRY(make_history(r, history, run->writing, *p, room, history == THE_OPPOSITE ? s->other_host : s->host));
    return run->writing == (history == THE_OPPOSITE) ? 0 : read_back(run, p);
}

static inline int shows(const struct run *run, volatile uint64_t *word) { return (uint32_t)*word == run->sequence; }

/* It looks again after the time is up, so that an interrupt on this CPU never makes an answer late. */
static inline int await(const struct run *run, volatile uint64_t *word, uint64_t nanoseconds) {
    const uint64_t deadline = now() + nanoseconds;
    for (int late = 0;; late = now() > deadline) {
        for (int look = 0; look < 64; look++)
            if (shows(run, word)) return 0;
        if (late) return NO_ANSWER;
    }
}

/* Tells the kernel the next shape. Unless the kernel moves first, this waits until it is watching. */
static int command(struct run *run, u64 index) {
    const uint64_t word = index << 32 | ++run->sequence, start = now();
    TRY(call(&run->plain_write, 1, (u64)&run->mailbox->command, (u64)&word, sizeof word));
    if (run->kind == READ_ORDER) return 0;
    TRY(await(run, &run->mailbox->ready, run->timeout));
    const uint64_t taken = now() - start;
    if (taken < run->quickest) run->quickest = taken;
    return 0;
}

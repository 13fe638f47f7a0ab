/* A way to copy, and the copies that may come before the one under test. */
#include "_timing.h"

/* As bench/routes.py lays them out. */
struct route { u64 function, flags, opposite, fence, fence_flags, orders_reads, flaw, then, fence_between, lone_width; };
struct place { u64 handle, address, size; };
enum { NO_HISTORY, THE_SAME, POLLING, A_STREAM, THE_OPPOSITE, A_LOOP, ELSEWHERE };
enum { POLLS = 40, LONGEST_POLL = 64, STREAM_BLOCKS = 4 };

static inline int copy_by(u64 function, u64 flags, int writing, const struct place *p, u64 host) {
    const u64 to = writing ? p->address : host, from = writing ? host : p->address;
    return ((gdr_copy_fn)function)(p->handle, (void *)to, (void *)from, p->size, flags);
}

static inline int call_fence(const struct route *r, u64 handle) {
    return r->fence ? ((int (*)(unsigned long, uint32_t))r->fence)(handle, r->fence_flags) : 0;
}

/* A library may keep, gather, skip or read ahead because of its last copies. `room` is the mapping's bytes before `p`. */
static inline int make_history(const struct route *r, int history, int writing, struct place p, u64 room, u64 host) {
    if (history == THE_OPPOSITE) return copy_by(r->opposite, r->flags, !writing, &p, host);
    u64 count = history == POLLING && p.size <= LONGEST_POLL ? POLLS : history != NO_HISTORY, step = 0;
    if (history == A_STREAM) {
        count = room / p.size < STREAM_BLOCKS ? room / p.size : STREAM_BLOCKS, step = p.size;
        p.address -= count * step;
    }
    for (; count; count--, p.address += step) TRY(copy_by(r->function, r->flags, writing, &p, host));
    return 0;
}

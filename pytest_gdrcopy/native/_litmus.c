/* The CPU's side of trials beside cuda/litmus.ptx. Whatever Python did between two steps could flush a held write. */
#include "_trial.h"

enum { EDGE = 128, LEAST_PATIENCE_NS = 10000, CLEARED = 0x55, LONGEST_BY_WORDS = 1024, MOST_EXPLAINING_NS = 100000000 };
enum { BURST_NS = 10000, WATCHED_AT_ONCE = 2048, LONGEST_BURST = 40 /* more would only queue up on the link */ };

static guarded_fn guarded;

static inline int is_watched(u64 index, u64 count) { return index < EDGE || index + EDGE >= count; }

static int get_edges(const struct run *run, const struct place *p, u64 host) {
    if (p->size <= 2 * EDGE) return get(&run->plain_read, p, host);
    TRY(get(&run->plain_read, &(struct place){p->handle, p->address, EDGE}, host));
    return get(&run->plain_read, &(struct place){p->handle, p->address + p->size - EDGE, EDGE}, host + p->size - EDGE);
}

static int edges_differ(const uint8_t *bytes, u64 size, uint8_t value) {
    for (u64 at = 0; at < size; at = is_watched(at + 1, size) ? at + 1 : size - EDGE)
        if (bytes[at] != value) return 1;
    return 0;
}

/* As the kernel does, this takes the aligned 8-byte words that the copy touches, or a half that is all it has of one. */
static int has_a_torn_word(const uint8_t *bytes, const struct place *p) {
    const u64 start = (p->address + 3) & ~3, end = (p->address + p->size) & ~3;
    for (u64 at = start, next; at < end; at = next) {
        next = (at | 7) + 1 < end ? (at | 7) + 1 : end;
        const uint8_t *own = bytes + (at - p->address);
        if (memcmp(own, own + 1, next - at - 1)) return 1;
    }
    return 0;
}

static int await_promptly(const struct run *run, uint64_t more) {
    const uint64_t patience = 3 * run->quickest + more;
    return await(run, &run->mailbox->answer, patience > LEAST_PATIENCE_NS ? patience : LEAST_PATIENCE_NS);
}

/* A fence after a flag also sends data that was held back, too soon after it for a kernel to tell in most trials.
   So a flag that fills a cache line is a consumer's own unfenced store, which leaves the CPU at once and by itself. */
static int raise_flag(const struct run *run, const struct route *r, const struct place *flag) {
    if (flag->size == LINE) return copy_by(run->plain_write.function, run->plain_write.flags & ~FENCED, 1, flag, (u64)run->marks);
    return put(run, r->flaw && run->kind == WRITE_ORDER ? &run->plain_write : r, flag, (u64)run->marks);
}

/* Writes the data, and the flag if there is one. If no answer comes soon, plain stores release the kernel. */
static int deliver(struct run *run, const struct route *r, const struct shape *s, u64 index) {
    if (!r->flaw) TRY(any_history(run, r, &s->data, s, s->room));
    TRY(command(run, index));
    const uint64_t start = now();
    TRY(!r->flaw && by_chance(run, 64) % 4 == 0 ? put_in_pieces(r, &s->data, s->host) : put(run, r, &s->data, s->host));
    if (s->flag.size) TRY(raise_flag(run, r, &s->flag));
    /* A copy that the link held up has left a queue behind, which can take as long again to drain. */
    int outcome = 0;
    if (await_promptly(run, now() - start)) {
        TRY(put(run, &run->plain_write, &s->data, s->host));
        if (s->flag.size) TRY(put(run, &run->plain_write, &s->flag, (u64)run->marks));
        TRY(read_back(run, &s->data));
        /* The data is there now. A kernel that is still silent was not running, as in another job's time slice. */
        outcome = await_promptly(run, 0) ? AWAY : LATE;
        TRY(await(run, &run->mailbox->answer, run->timeout));
    }
    return run->mailbox->answer >> 32 == NEVER_SAW ? GAVE_UP : outcome;
}

static int try_delivery(struct run *run, const struct route *r, const struct shape *s, u64 index, struct count *count) {
    const int status = deliver(run, r, s, index);
    if (status && status != LATE && status != AWAY) return status;
    if (run->kind == ARRIVAL) {
        if (status == AWAY) return 0;
        count->wrong += status == LATE;
    } else if (run->kind == WRITE_ORDER) {
        count->wrong += run->mailbox->answer >> 32 != 0;
    } else if (status) {
        return 0; /* we wrote it again ourselves */
    } else {
        FENCE();
        TRY(get_edges(run, &s->data, s->other_host));
        count->wrong += edges_differ((uint8_t *)s->other_host, s->data.size, *run->marks ^ CLEARED);
    }
    count->copies++;
    return 0;
}

/* A flag of no size is the answer in host memory. */
static int try_read_order(struct run *run, const struct route *r, const struct shape *s, u64 index, struct count *count) {
    volatile uint64_t flag = 0;
    if (r->flaw) {
        TRY(get(r, &s->data, s->host));
    } else if (run->in_a_ring) {
        TRY(read_earlier_slots(run, r, s));
    } else {
        TRY(any_history(run, r, &s->data, s, s->room));
        if (s->flag.size && by_chance(run, 64) % 4 == 0) TRY(any_history(run, r, &s->flag, s, 0));
    }
    FENCE();
    TRY(command(run, index));
    const uint64_t deadline = now() + run->timeout;
    for (int answered = 0; s->flag.size && !answered && !shows(run, &flag);) {
        if (now() > deadline) TRY(await(run, &run->mailbox->answer, 0));
        if ((answered = shows(run, &run->mailbox->answer))) FENCE();
        TRY(get(r, &s->flag, (u64)&flag));
    }
    const int stale_flag = s->flag.size && !shows(run, &flag);
    if (!s->flag.size) TRY(await(run, &run->mailbox->answer, run->timeout));
    if (!r->orders_reads) FENCE();
    if (r->flaw != EARLY) TRY(get(r, &s->data, s->host));
    FENCE();
    count->copies++;
    count->wrong += stale_flag || edges_differ((uint8_t *)s->host, s->data.size, (uint8_t)run->sequence);
    return await(run, &run->mailbox->answer, run->timeout);
}

/* The flag is the copy's first word, and the data its second half. */
static int try_one_read(struct run *run, const struct route *r, const struct shape *s, u64 index, struct count *count) {
    uint32_t flag = ~(run->sequence + 1);
    TRY(command(run, index));
    for (int late = 0, looks = 0; flag != run->sequence; looks++) {
        if (late) return 0; /* a flag that never shows is the other trial's to judge */
        if (looks > 16) TRY(await(run, &run->mailbox->answer, run->timeout));
        late = shows(run, &run->mailbox->answer);
        FENCE();
        TRY(get(r, &s->data, s->host));
        FENCE();
        memcpy(&flag, (void *)s->host, sizeof flag);
    }
    const u64 half = s->data.size / 2;
    count->copies++;
    count->wrong += edges_differ((uint8_t *)s->host + s->data.size - half, half, (uint8_t)run->sequence);
    return await(run, &run->mailbox->answer, run->timeout);
}

static inline int leaves_out(const struct route *r, const struct place *p) { return goes_word_by_word(r, p) && p->size > LONGEST_BY_WORDS; }

/* Copies again and again. `turn` goes on from burst to burst, so that each write changes the data. */
static int burst(const struct run *run, const struct route *r, const struct shape *s, struct count *count, u64 *turn) {
    /* A watching kernel needs longer to go round more words. It takes two writes to send both values. */
    const uint64_t end = now() + BURST_NS * (run->kind == WORD_WRITES ? 1 + s->data.size / WATCHED_AT_ONCE : 1);
    u64 copies = 0;
    int torn = 0;
    do {
        TRY(run->writing ? put(run, r, &s->data, ++*turn & 1 ? s->other_host : s->host) : get(r, &s->data, s->host));
        if (!run->writing) FENCE();
        if (run->kind == WORD_READS) torn |= has_a_torn_word((uint8_t *)s->host, &s->data);
    } while (++copies <= run->writing || (copies < LONGEST_BURST && now() < end));
    count->copies += copies;
    count->wrong += torn;
    return 0;
}

/* A burst by each of these routes, while the kernel works on the same memory. It does so until the flag that follows. */
static int watch_bursts(struct run *run, u64 at, u64 route, u64 end, int *saw_harm) {
    const struct shape *s = &run->shapes[run->chosen[at]];
    TRY(command(run, run->chosen[at]));
    for (u64 turn = 0; route < end; route++)
        if (!leaves_out(&run->routes[route], &s->data))
            TRY(burst(run, &run->routes[route], s, &run->counts[at * run->route_count + route], &turn));
    if (run->writing) TRY(read_back(run, &s->data));
    TRY(put(run, &run->plain_write, &s->flag, (u64)run->marks));
    TRY(await(run, &run->mailbox->answer, run->timeout));
    *saw_harm = run->mailbox->answer >> 32;
    return *saw_harm == NEVER_SAW ? GAVE_UP : 0;
}

/* The kernel watches all routes at once. After any harm it watches each alone, until it is known whose that was,
   or the time for that is up. */
static int try_bursts(struct run *run, u64 at) {
    int unexplained, saw_harm;
    TRY(watch_bursts(run, at, 0, run->route_count, &unexplained));
    if (run->route_count == 1) {
        run->counts[at].wrong += unexplained != 0;
        return 0;
    }
    const uint64_t start = now();
    while (unexplained) {
        for (u64 route = 0; route < run->route_count; route++) {
            TRY(watch_bursts(run, at, route, route + 1, &saw_harm));
            run->counts[at * run->route_count + route].wrong += saw_harm != 0;
            if (saw_harm) unexplained = 0;
        }
        if (unexplained && run->explaining_ns + (now() - start) > MOST_EXPLAINING_NS) break;
    }
    if (unexplained) run->unexplained++, run->explaining_ns += now() - start;
    return 0;
}

/* The routes take turns, so all meet the same disturbances. */
static int try_each_route(struct run *run, u64 at, u64 first) {
    const __auto_type try = run->kind <= ONCE ? try_delivery : run->in_one_copy ? try_one_read : try_read_order;
    const struct shape *s = &run->shapes[run->chosen[at]];
    for (u64 turn = 0; turn < run->route_count; turn++) {
        const u64 route = (first + turn) % run->route_count;
        if (!leaves_out(&run->routes[route], &s->data))
            TRY(try(run, &run->routes[route], s, run->chosen[at], &run->counts[at * run->route_count + route]));
    }
    return 0;
}

/* The chosen shapes, and round again until the time is up. */
static int run_trials(void *argument) {
    struct run *run = argument;
    const uint64_t end = now() + run->budget;
    const int in_bursts = run->kind > ONCE && run->kind != READ_ORDER;
    for (u64 step = 0; step < run->shape_count || (run->shape_count && now() < end); step++) {
        const u64 at = step % run->shape_count;
        TRY(in_bursts ? try_bursts(run, at) : try_each_route(run, at, at + step / run->shape_count));
    }
    return 0;
}

static PyObject *trials(PyObject *self, PyObject *args) {
    struct run r = {.quickest = -1};
    u64 routes, shapes, chosen, counts, mailbox;
    if (!PyArg_ParseTuple(args, "(KKKKK)(KKK)(KKK)K(KKK)(KI)KK", &r.kind, &r.writing, &r.in_one_copy, &r.in_a_ring,
                          r.marks, &routes, &r.route_count, &r.earlier_count, &shapes, &chosen, &r.shape_count, &counts,
                          &r.plain_write.function, &r.plain_read.function, &r.plain_write.flags, &mailbox, &r.sequence,
                          &r.budget, &r.timeout))
        return NULL;
    r.routes = (void *)routes, r.shapes = (void *)shapes, r.chosen = (void *)chosen, r.counts = (void *)counts;
    r.mailbox = (void *)mailbox, r.plain_read.flags = r.plain_write.flags;
    memset(r.marks, *r.marks, LINE);
    const int status = guarded(run_trials, &r);
    return Py_BuildValue("iIK", status, r.sequence, r.unexplained);
}

static PyMethodDef methods[] = {{"trials", trials, METH_VARARGS, NULL}, {NULL}};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_litmus", NULL, -1, methods};

PyMODINIT_FUNC PyInit__litmus(void) {
    if (!(guarded = (guarded_fn)import_guard(GUARD_CAPSULE))) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddIntMacro(module, NO_ANSWER) < 0 || PyModule_AddIntMacro(module, GAVE_UP) < 0)) Py_CLEAR(module);
    return module;
}

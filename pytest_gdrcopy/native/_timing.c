/* Timing loops: a call from Python costs ten times the fastest operation that we time. */
#include "_routes.h"

static guarded_fn guarded;
enum { EVICTION_FAILED = NO_ANSWER + 1 };

/* Each loop fills `samples` until it is full, or until the budget is spent and it has `least`. */

struct clocking { uint64_t *samples; u64 least, most, budget, batch, taken; };

static int parse_clocking(PyObject *tuple, void *out) {
    struct clocking *k = out;
    u64 samples;
    if (!PyArg_ParseTuple(tuple, "KKKKK", &samples, &k->least, &k->most, &k->budget, &k->batch)) return 0;
    k->samples = (uint64_t *)samples;
    k->taken = 0;
    return 1;
}

static inline int wants_more(const struct clocking *k, uint64_t elapsed) {
    return k->taken < k->most && (k->taken < k->least || elapsed < k->budget);
}

/* A coarse clock may not have moved, and times are divided by. */
static inline uint64_t between(uint64_t start, uint64_t end) { return end > start ? end - start : 1; }

/* Reading x86's clock waits for earlier loads by itself. */
#if defined(__x86_64__)
#define AWAIT_LOADS() __asm__ volatile("" ::: "memory")
#elif defined(__aarch64__)
#define AWAIT_LOADS() __asm__ volatile("dsb ld" ::: "memory")
#else
#define AWAIT_LOADS() FENCE()
#endif

static int parse_copy(PyObject *tuple, void *out) {
    struct copy *c = out;
    return PyArg_ParseTuple(tuple, "KKKKKI", &c->function, &c->handle, &c->to, &c->from, &c->size, &c->flags);
}

/* With no function, it is the C library's memcpy. */
static inline int any_copy(const struct copy *c) {
    if (c->function) return call_copy(c);
    memcpy((void *)c->to, (void *)c->from, c->size);
    __asm__ volatile("" ::: "memory");
    return 0;
}

/* The GPU fills the range, which takes its lines out of the CPU's caches. */
struct eviction { u64 memset, synchronize, address; unsigned char value; };
struct copy_loop { struct clocking k; struct copy c, control; int waiting; struct eviction eviction; };

/* What a sample waits for. One that waits also starts after all earlier accesses. */
enum { FOR_NOTHING, FOR_LOADS, FOR_ALL };

static int evict(const struct eviction *e, size_t size) {
    int (*fill)(u64, unsigned char, size_t) = (void *)e->memset, (*synchronize)(void) = (void *)e->synchronize;
    return fill(e->address, e->value, size) || synchronize() ? EVICTION_FAILED : 0;
}

static inline int time_batch(const struct copy c, u64 batch, int waiting, uint64_t *sample, uint64_t *end) {
    if (waiting) FENCE(); /* or a streaming load could be served from the last one's buffer */
    const uint64_t start = now();
    for (u64 i = 0; i < batch; i++) TRY(any_copy(&c));
    if (waiting == FOR_LOADS) AWAIT_LOADS();
    if (waiting == FOR_ALL) FENCE();
    *sample = between(start, *end = now());
    return 0;
}

/* With a control, a sample is a row of two: the copy's time, and the control's. They take turns to go first. */
static int run_copies(void *argument) {
    struct copy_loop *l = argument;
    struct clocking *k = &l->k;
    const u64 sides = l->control.function ? 2 : 1;
    for (uint64_t first = now(), end = first; wants_more(k, end - first); k->taken++)
        for (u64 turn = 0; turn < sides; turn++) {
            const u64 side = (turn + k->taken) % sides;
            if (l->eviction.memset) TRY(evict(&l->eviction, l->c.size));
            TRY(time_batch(side ? l->control : l->c, k->batch, l->waiting, &k->samples[k->taken * sides + side], &end));
        }
    return 0;
}

static PyObject *time_copies(PyObject *self, PyObject *args) {
    struct copy_loop l = {0};
    struct eviction *e = &l.eviction;
    if (!PyArg_ParseTuple(args, "O&O&O&i|(KKKb)", parse_clocking, &l.k, parse_copy, &l.c, parse_copy, &l.control, &l.waiting,
                          &e->memset, &e->synchronize, &e->address, &e->value))
        return NULL;
    int error = guarded(run_copies, &l);
    return Py_BuildValue("iK", error, l.k.taken);
}

/* A sample is a pass over a table: each copy by each function, to its end.
   Within a few passes each function goes first once, in an order that no periodic disturbance can keep step with. */
struct span { struct place place, before; u64 host, host_before, room; };
struct table_loop { struct clocking k; u64 sides, side_count, spans, span_count, writing, history, first, clock; };

static inline int time_span(const struct table_loop *l, const struct route *r, const struct span *s, uint64_t *sample) {
    const volatile uint64_t *clock = (void *)l->clock;
    TRY(make_history(r, l->history, l->writing, s->before, s->room, s->host_before));
    FENCE();
    const uint64_t start = clock ? *clock : now();
    for (u64 i = 0; i < l->k.batch; i++) {
        if (!l->writing) TRY(call_fence(r, s->place.handle));
        TRY(copy_by(r->function, r->flags, l->writing, &s->place, s->host));
        if (l->writing) TRY(call_fence(r, s->place.handle));
        if (r->fence_between) TRY(copy_by(r->then, FENCED, 1, &(struct place){0}, 0));
        if (r->then) TRY(copy_by(r->then, FENCED, 1, &(struct place){0, s->place.address - s->room, 8}, s->host));
    }
    FENCE();
    *sample = between(start, clock ? *clock : now());
    return 0;
}

static int run_table(void *argument) {
    struct table_loop *l = argument;
    const struct route *sides = (void *)l->sides;
    const struct span *spans = (void *)l->spans;
    for (uint64_t first = now(); wants_more(&l->k, now() - first); l->k.taken++)
        for (u64 at = 0; at < l->span_count; at++)
            for (u64 turn = 0; turn < l->side_count; turn++) {
                const u64 pass = l->first + l->k.taken, shuffle = pass / l->side_count * (at + 1) * 0x9E3779B97F4A7C15 >> 40;
                const u64 side = (turn + at + pass + shuffle) % l->side_count;
                TRY(time_span(l, &sides[side], &spans[at], &l->k.samples[(l->k.taken * l->span_count + at) * l->side_count + side]));
            }
    return 0;
}

static PyObject *time_table(PyObject *self, PyObject *args) {
    struct table_loop l = {0};
    if (!PyArg_ParseTuple(args, "O&(KK)(KK)KKKK", parse_clocking, &l.k, &l.sides, &l.side_count, &l.spans, &l.span_count,
                          &l.writing, &l.history, &l.first, &l.clock))
        return NULL;
    int error = guarded(run_table, &l);
    return Py_BuildValue("iK", error, l.k.taken);
}

enum { PIN, MAP, INFO, UNMAP, UNPIN, STEPS };
struct api_loop { struct clocking k; u64 functions[STEPS], connection, address, size; int map_flags, step; };

#define TIMED(which, call)                                 \
    do {                                                   \
        uint64_t start = now();                            \
        int status = call;                                 \
        row[which] = between(start, end = now());          \
        if (status && !error) error = status, l->step = which; \
    } while (0)

/* A sample is a row of STEPS times. After an error it still unmaps before it unpins. */
static int run_api(void *argument) {
    struct api_loop *l = argument;
    void *g = (void *)l->connection, *view;
    int (*pin)(void *, unsigned long, size_t, uint64_t, uint32_t, unsigned long *) = (void *)l->functions[PIN];
    int (*map)(void *, unsigned long, void **, size_t) = (void *)l->functions[MAP];
    int (*map_v2)(void *, unsigned long, void **, size_t, int) = (void *)l->functions[MAP];
    int (*info)(void *, unsigned long, void *) = (void *)l->functions[INFO];
    int (*unmap)(void *, unsigned long, void *, size_t) = (void *)l->functions[UNMAP];
    int (*unpin)(void *, unsigned long) = (void *)l->functions[UNPIN];
    uint64_t scratch[32];
    unsigned long handle;
    int error = 0;
    for (uint64_t first = now(), end = first; !error && wants_more(&l->k, end - first); l->k.taken++) {
        uint64_t *row = l->k.samples + l->k.taken * STEPS;
        TIMED(PIN, pin(g, l->address, l->size, 0, 0, &handle));
        if (error) break;
        TIMED(MAP, l->map_flags ? map_v2(g, handle, &view, l->size, l->map_flags) : map(g, handle, &view, l->size));
        if (!error) {
            TIMED(INFO, info(g, handle, scratch));
            TIMED(UNMAP, unmap(g, handle, view, l->size));
        }
        TIMED(UNPIN, unpin(g, handle));
    }
    return error;
}

static PyObject *time_api(PyObject *self, PyObject *args) {
    struct api_loop l = {0};
    u64 *f = l.functions;
    int error;
    if (!PyArg_ParseTuple(args, "O&(KKKKK)KKKi", parse_clocking, &l.k, &f[PIN], &f[MAP], &f[INFO], &f[UNMAP],
                          &f[UNPIN], &l.connection, &l.address, &l.size, &l.map_flags))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    error = run_api(&l);
    Py_END_ALLOW_THREADS
    return Py_BuildValue("iKi", error, l.k.taken, l.step);
}

/* One round trip: copy `before`, raise a flag, wait for the kernel's answer, copy `after`. A size of 0 leaves a copy out. */
struct ping_loop { struct clocking k; struct copy before, flag, reply, after; u64 timeout; unsigned sequence; };

static inline int raise_flag(struct copy flag, uint32_t value) {
    if (!flag.function) return __atomic_store_n((uint32_t *)flag.to, value, __ATOMIC_RELEASE), 0;
    uint32_t source[16] = {value};
    flag.from = (u64)source;
    return call_copy(&flag);
}

/* It looks once more after the time is up, in case this process was not running meanwhile. */
static inline int await_answer(const struct copy *reply, uint32_t value, uint64_t deadline) {
    const unsigned looks = reply->function ? 256 : 65536;
    const volatile uint32_t *seen = (uint32_t *)(reply->function ? reply->to : reply->from);
    for (int late = 0;; late = now() > deadline) {
        for (unsigned look = 0; look < looks; look++) {
            int error = reply->function ? call_copy(reply) : 0;
            if (error || *seen == value) return error;
        }
        if (late) return NO_ANSWER;
    }
}

static int run_pings(void *argument) {
    struct ping_loop *l = argument;
    for (uint64_t first = now(), end = first; wants_more(&l->k, end - first);) {
        uint64_t start = now();
        for (u64 i = 0; i < l->k.batch; i++) {
            const uint32_t value = ++l->sequence;
            int error = l->before.size ? any_copy(&l->before) : 0;
            if (!error) error = raise_flag(l->flag, value);
            if (!error) error = await_answer(&l->reply, value, start + l->timeout);
            if (!error && l->after.size) {
                FENCE();
                error = any_copy(&l->after);
                FENCE();
            }
            if (error) return error;
        }
        end = now();
        l->k.samples[l->k.taken++] = between(start, end);
    }
    return 0;
}

static PyObject *time_pings(PyObject *self, PyObject *args) {
    struct ping_loop l = {0};
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&IK", parse_clocking, &l.k, parse_copy, &l.before, parse_copy,
                          &l.flag, parse_copy, &l.reply, parse_copy, &l.after,
                          &l.sequence, &l.timeout))
        return NULL;
    int error = guarded(run_pings, &l);
    return Py_BuildValue("iKI", error, l.k.taken, l.sequence);
}

static PyMethodDef methods[] = {
    {"time_copies", time_copies, METH_VARARGS, NULL},
    {"time_table", time_table, METH_VARARGS, NULL},
    {"time_api", time_api, METH_VARARGS, NULL},
    {"time_pings", time_pings, METH_VARARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_timing", NULL, -1, methods};

PyMODINIT_FUNC PyInit__timing(void) {
    if (!(guarded = (guarded_fn)import_guard(GUARD_CAPSULE))) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddIntMacro(module, NO_ANSWER) < 0 || PyModule_AddIntMacro(module, EVICTION_FAILED) < 0))
        Py_CLEAR(module);
    return module;
}

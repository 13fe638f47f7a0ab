/* Timing loops: a call from Python costs ten times the fastest operation that we time. */
#include "_native.h"

static guarded_fn guarded;

/* Each loop fills `samples` until it is full, or until the budget is spent and it has `least`. */

struct clocking { uint64_t *samples; u64 least, most, budget, batch, taken; };

static inline uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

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

struct copy_loop { struct clocking k; struct copy c; };

static int run_copies(void *argument) {
    struct clocking *k = &((struct copy_loop *)argument)->k;
    const struct copy c = ((struct copy_loop *)argument)->c;
    const u64 batch = k->batch;
    for (uint64_t first = now(), end = first; wants_more(k, end - first);) {
        uint64_t start = now();
        for (u64 i = 0; i < batch; i++) {
            int error = call_copy(&c);
            if (error) return error;
        }
        end = now();
        k->samples[k->taken++] = end - start;
    }
    return 0;
}

static PyObject *time_copies(PyObject *self, PyObject *args) {
    struct copy_loop l = {0};
    if (!PyArg_ParseTuple(args, "O&KKKKK", parse_clocking, &l.k, &l.c.function, &l.c.handle, &l.c.to, &l.c.from,
                          &l.c.size))
        return NULL;
    int error = guarded(run_copies, &l);
    return Py_BuildValue("iK", error, l.k.taken);
}

enum { PIN, MAP, INFO, UNMAP, UNPIN, STEPS };
struct api_loop { struct clocking k; u64 functions[STEPS], connection, address, size; int map_flags, step; };

#define TIMED(which, call)                                 \
    do {                                                   \
        uint64_t start = now();                            \
        int status = call;                                 \
        row[which] = (end = now()) - start;                \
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

struct ping_loop { struct clocking k; struct copy payload; u64 flag, reply, patience; unsigned sequence; };
enum { NO_ANSWER = 1 << 20 };

/* With no copy function, the flag and the payload are in host memory and take plain stores. */
static int run_pings(void *argument) {
    struct ping_loop *l = argument;
    const struct copy payload = l->payload;
    volatile uint32_t *reply = (uint32_t *)l->reply;
    uint32_t value;
    const struct copy flag = {payload.function, payload.handle, l->flag, (u64)&value, sizeof value};
    for (uint64_t first = now(), end = first; wants_more(&l->k, end - first);) {
        uint64_t start = now();
        for (u64 i = 0; i < l->k.batch; i++) {
            value = ++l->sequence;
            if (payload.function) {
                int error = payload.size ? call_copy(&payload) : 0;
                if (error || (error = call_copy(&flag))) return error;
            } else {
                if (payload.size) memcpy((void *)payload.to, (void *)payload.from, payload.size);
                __atomic_store_n((uint32_t *)l->flag, value, __ATOMIC_RELEASE);
            }
            for (unsigned spins = 1; *reply != value; spins++)
                if (spins % 65536 == 0 && now() - start > l->patience) return NO_ANSWER;
        }
        end = now();
        l->k.samples[l->k.taken++] = end - start;
    }
    return 0;
}

static PyObject *time_pings(PyObject *self, PyObject *args) {
    struct ping_loop l = {0};
    struct copy *p = &l.payload;
    if (!PyArg_ParseTuple(args, "O&(KKKKK)KKIK", parse_clocking, &l.k, &p->function, &p->handle, &p->to, &p->from,
                          &p->size, &l.flag, &l.reply, &l.sequence, &l.patience))
        return NULL;
    int error = guarded(run_pings, &l);
    return Py_BuildValue("iKI", error, l.k.taken, l.sequence);
}

static PyMethodDef methods[] = {
    {"time_copies", time_copies, METH_VARARGS, NULL},
    {"time_api", time_api, METH_VARARGS, NULL},
    {"time_pings", time_pings, METH_VARARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_timing", NULL, -1, methods};

PyMODINIT_FUNC PyInit__timing(void) {
    PyObject *native = PyImport_ImportModule("pytest_gdrcopy._native");
    Py_XDECREF(native);
    if (!native || !(guarded = (guarded_fn)PyCapsule_Import(GUARD_CAPSULE, 0))) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddIntConstant(module, "NO_ANSWER", NO_ANSWER) < 0) Py_CLEAR(module);
    return module;
}

/*
 * Only what Python cannot do: an access that survives SIGSEGV and SIGBUS, a fence, and timing loops.
 * Addresses and function pointers arrive as integers; the callers check them.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

typedef unsigned long long u64;
typedef int (*gdr_copy_fn)(unsigned long handle, void *to, const void *from, size_t size);
typedef int (*cuda_copy_fn)(u64 to, u64 from, size_t size);

#if defined(__x86_64__)
#define FENCE() __asm__ volatile("mfence" ::: "memory")
#elif defined(__aarch64__)
#define FENCE() __asm__ volatile("dsb sy" ::: "memory")
#else
#define FENCE() __sync_synchronize()
#endif

/* The guard */

static __thread __attribute__((tls_model("initial-exec"))) sigjmp_buf *volatile landing;
static struct sigaction displaced_segv, displaced_bus;
static int guards; /* protected by the GIL */

static void on_fault(int number, siginfo_t *info, void *context) {
    if (landing && info->si_code > 0) siglongjmp(*landing, number);
    /* Not ours: let it reach the handler that we displaced. */
    sigaction(number, number == SIGSEGV ? &displaced_segv : &displaced_bus, NULL);
    if (info->si_code <= 0) raise(number);
}

static void raise_guard(void) {
    if (guards++ > 0) return;
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGSEGV, &action, &displaced_segv);
    sigaction(SIGBUS, &action, &displaced_bus);
}

static void lower_guard(void) {
    if (--guards > 0) return;
    sigaction(SIGSEGV, &displaced_segv, NULL);
    sigaction(SIGBUS, &displaced_bus, NULL);
}

/* Run `body` without the GIL. Returns its result, or minus the signal that stopped it. */
static int guarded(int (*body)(void *), void *argument) {
    raise_guard();
    sigjmp_buf here, *outer = landing;
    PyThreadState *state = PyEval_SaveThread();
    int result;
    switch (sigsetjmp(here, 0)) {
        case 0: landing = &here; result = body(argument); break;
        case SIGBUS: result = -SIGBUS; break;
        default: result = -SIGSEGV;
    }
    landing = outer;
    PyEval_RestoreThread(state);
    lower_guard();
    return result;
}

/* Swapping the handlers costs more than a small access, so a function that makes many swaps them once. */
static PyObject *under_one_guard(PyObject *self, PyObject *function) {
    raise_guard();
    PyObject *result = PyObject_CallNoArgs(function);
    lower_guard();
    return result;
}

/* Accesses */

struct copy { u64 function, handle, to, from, size; int width; };

#define MOVE(type) \
    for (u64 at = 0; at < c->size; at += sizeof(type)) *(volatile type *)(c->to + at) = *(volatile type *)(c->from + at)

static int move_words(void *argument) {
    struct copy *c = argument;
    switch (c->width) {
        case 1: MOVE(uint8_t); break;
        case 2: MOVE(uint16_t); break;
        case 4: MOVE(uint32_t); break;
        case 8: MOVE(uint64_t); break;
        default: memmove((void *)c->to, (void *)c->from, c->size);
    }
    FENCE();
    return 0;
}

/* With no handle, `function` is cuMemcpy. */
static inline int call_copy(const struct copy *c) {
    if (c->handle) return ((gdr_copy_fn)c->function)(c->handle, (void *)c->to, (void *)c->from, c->size);
    return ((cuda_copy_fn)c->function)(c->to, c->from, c->size);
}

static int copy_once(void *argument) { return call_copy(argument); }

static PyObject *move(PyObject *self, PyObject *args) {
    struct copy c = {0};
    if (!PyArg_ParseTuple(args, "KKKi", &c.to, &c.from, &c.size, &c.width)) return NULL;
    return PyLong_FromLong(guarded(move_words, &c));
}

static PyObject *copy(PyObject *self, PyObject *args) {
    struct copy c = {0};
    if (!PyArg_ParseTuple(args, "KKKKK", &c.function, &c.handle, &c.to, &c.from, &c.size)) return NULL;
    return PyLong_FromLong(guarded(copy_once, &c));
}

/* Timing. Each loop fills `samples` until it is full, or until the budget is spent and it has `least`. */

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
    {"under_one_guard", under_one_guard, METH_O, NULL},
    {"move", move, METH_VARARGS, NULL},
    {"copy", copy, METH_VARARGS, NULL},
    {"time_copies", time_copies, METH_VARARGS, NULL},
    {"time_api", time_api, METH_VARARGS, NULL},
    {"time_pings", time_pings, METH_VARARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddIntConstant(module, "NO_ANSWER", NO_ANSWER) < 0) Py_CLEAR(module);
    return module;
}

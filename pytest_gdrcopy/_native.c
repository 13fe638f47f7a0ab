/* An access that survives SIGSEGV and SIGBUS, which Python cannot make. */
#include "_native.h"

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

static PyMethodDef methods[] = {
    {"under_one_guard", under_one_guard, METH_O, NULL},
    {"move", move, METH_VARARGS, NULL},
    {"copy", copy, METH_VARARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    PyObject *guard = PyCapsule_New((void *)guarded, GUARD_CAPSULE, NULL);
    if (module && PyModule_AddObjectRef(module, "guarded", guard) < 0) Py_CLEAR(module);
    Py_XDECREF(guard);
    return module;
}

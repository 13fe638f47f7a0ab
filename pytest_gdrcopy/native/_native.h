/* What the native modules share. Addresses and function pointers arrive as integers; the callers check them. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

typedef unsigned long long u64;
typedef int (*gdr_copy_fn)(unsigned long handle, void *to, const void *from, size_t size, uint32_t flags);
typedef int (*cuda_copy_fn)(u64 to, u64 from, size_t size);

#if defined(__x86_64__)
#define FENCE() __asm__ volatile("mfence" ::: "memory")
#elif defined(__aarch64__)
#define FENCE() __asm__ volatile("dsb sy" ::: "memory")
#else
#define FENCE() __sync_synchronize()
#endif

enum { FENCED = 1, IN_WORDS = 1 << 16, NARROW = 1 << 17 }; /* the flags of the plain loops */

struct copy { u64 function, handle, to, from, size; int width; uint32_t flags; };

/* With no handle, `function` is cuMemcpy. The v2 copies take the flags; the old ones never look at that register. */
static inline int call_copy(const struct copy *c) {
    if (c->handle) return ((gdr_copy_fn)c->function)(c->handle, (void *)c->to, (void *)c->from, c->size, c->flags);
    return ((cuda_copy_fn)c->function)(c->to, c->from, c->size);
}

#define MOVE(type) \
    for (u64 at = 0; at < c->size; at += sizeof(type)) *(volatile type *)(c->to + at) = *(volatile type *)(c->from + at)

static inline int move_words(void *argument) {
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

static inline int copy_once(void *argument) { return call_copy(argument); }

/* Runs `body` without the GIL, and returns its result or minus the signal that stopped it. */
typedef int (*guarded_fn)(int (*body)(void *), void *argument);
#define GUARD_CAPSULE "pytest_gdrcopy.native._native.guarded"

/* The same for many short accesses to one mapping, which keeps `checked_at` for it, starting from 0. */
typedef int (*series_fn)(int (*body)(void *), void *argument, u64 *checked_at);
#define SERIES_CAPSULE "pytest_gdrcopy.native._native.guarded_in_series"

static inline void *import_guard(const char *capsule) {
    PyObject *native = PyImport_ImportModule("pytest_gdrcopy.native._native");
    Py_XDECREF(native);
    return native ? PyCapsule_Import(capsule, 0) : NULL;
}

/* Plain loops over a mapping, with the signature of libgdrapi's v2 copies: the control that the library is held to. */
#include "_native.h"

/* `size` is a multiple of `width`, which is 16 or 32, and the mapping's address is aligned to it. */
#if defined(__x86_64__)
#include <immintrin.h>
#define STORE_FENCE() _mm_sfence()

static int widest;

__attribute__((target("avx2"))) static void stream_32(char *to, const char *from, size_t size, int writing) {
    if (writing)
        for (size_t at = 0; at < size; at += 32) _mm256_stream_si256((void *)(to + at), _mm256_loadu_si256((void *)(from + at)));
    else
        for (size_t at = 0; at < size; at += 32) _mm256_storeu_si256((void *)(to + at), _mm256_stream_load_si256((void *)(from + at)));
}

__attribute__((target("sse4.1"))) static void stream_16(char *to, const char *from, size_t size, int writing) {
    if (writing)
        for (size_t at = 0; at < size; at += 16) _mm_stream_si128((void *)(to + at), _mm_loadu_si128((void *)(from + at)));
    else
        for (size_t at = 0; at < size; at += 16) _mm_storeu_si128((void *)(to + at), _mm_stream_load_si128((void *)(from + at)));
}

static inline void move_wide(char *to, const char *from, size_t size, size_t width, int writing) {
    (width == 32 ? stream_32 : stream_16)(to, from, size, writing);
}
#elif defined(__aarch64__)
#define STORE_FENCE() __asm__ volatile("dmb st" ::: "memory")

static const int widest = 32;

static inline void move_wide(char *to, const char *from, size_t size, size_t width, int writing) {
    for (size_t at = 0; at < size; at += width)
        if (width == 32)
            __asm__ volatile("ldp q0, q1, [%1]\n stp q0, q1, [%0]" ::"r"(to + at), "r"(from + at) : "v0", "v1", "memory");
        else
            __asm__ volatile("ldr q0, [%1]\n str q0, [%0]" ::"r"(to + at), "r"(from + at) : "v0", "memory");
}
#else
#define STORE_FENCE() FENCE()

static const int widest = 8;

static inline void move_wide(char *to, const char *from, size_t size, size_t width, int writing) {}
#endif

#define MOVE_ONE(type)                                                          \
    do {                                                                        \
        type word;                                                              \
        if (writing) memcpy(&word, from, sizeof word), *(volatile type *)to = word; \
        else word = *(volatile type *)from, memcpy(to, &word, sizeof word);     \
    } while (0)

/* Each byte once, in rising order, by the widest access to which the mapping's address is aligned. */
static inline __attribute__((always_inline)) void move(char *to, const char *from, size_t size, uint32_t flags, int writing) {
    const size_t most = flags & IN_WORDS ? 8 : flags & NARROW && widest > 16 ? 16 : widest;
    for (size_t step; size; to += step, from += step, size -= step) {
        const size_t address = (size_t)(writing ? to : from) | most, fitting = (size_t)1 << (63 - __builtin_clzll(size));
        const size_t aligned = address & -address, width = aligned < fitting ? aligned : fitting;
        step = width > 8 && width == most ? size & -width : width;
        switch (width) {
            case 1: MOVE_ONE(uint8_t); break;
            case 2: MOVE_ONE(uint16_t); break;
            case 4: MOVE_ONE(uint32_t); break;
            case 8: MOVE_ONE(uint64_t); break;
            default: move_wide(to, from, step, width, writing);
        }
    }
}

static int plain_write(unsigned long handle, void *to, const void *from, size_t size, uint32_t flags) {
    move(to, from, size, flags, 1);
    if (flags & FENCED) STORE_FENCE();
    return 0;
}

static int plain_read(unsigned long handle, void *to, const void *from, size_t size, uint32_t flags) {
    move(to, from, size, flags, 0);
    return 0;
}

static guarded_fn guarded;

static PyObject *copy(PyObject *self, PyObject *args) {
    struct copy c = {.handle = 1};
    int writing;
    if (!PyArg_ParseTuple(args, "KKKpI", &c.to, &c.from, &c.size, &writing, &c.flags)) return NULL;
    c.function = (u64)(writing ? plain_write : plain_read);
    return PyLong_FromLong(guarded(copy_once, &c));
}

static PyMethodDef methods[] = {{"copy", copy, METH_VARARGS, NULL}, {NULL}};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_plain", NULL, -1, methods};

PyMODINIT_FUNC PyInit__plain(void) {
    if (!(guarded = (guarded_fn)import_guard(GUARD_CAPSULE))) return NULL;
#if defined(__x86_64__)
    widest = __builtin_cpu_supports("avx2") ? 32 : __builtin_cpu_supports("sse4.1") ? 16 : 8;
#endif
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddIntMacro(module, FENCED) < 0 || PyModule_AddIntMacro(module, IN_WORDS) < 0 ||
                   PyModule_AddIntMacro(module, NARROW) < 0 ||
                   PyModule_AddIntConstant(module, "WRITE", (long)plain_write) < 0 ||
                   PyModule_AddIntConstant(module, "READ", (long)plain_read) < 0))
        Py_CLEAR(module);
    return module;
}

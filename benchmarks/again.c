/* Preloaded into one of upstream's tools. It runs the tool's main once for each byte on standard input, and ends each
   run's output with a form feed. CUDA's context is kept between runs, as making one takes longer than a run. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int);

typedef int (*main_fn)(int, char **, char **);
static main_fn tool;

static int again(int count, char **arguments, char **environment) {
    void *context;
    int status = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0);
    while (!status && getchar() != EOF) {
        optind = 0;
        status = tool(count, arguments, environment);
        puts("\f");
        fflush(stdout);
    }
    return status;
}

int __libc_start_main(main_fn own, int count, char **arguments, void *init, void *fini, void *unload, void *stack) {
    __typeof__(&__libc_start_main) start = dlsym(RTLD_NEXT, "__libc_start_main");
    tool = own;
    return start(again, count, arguments, init, fini, unload, stack);
}

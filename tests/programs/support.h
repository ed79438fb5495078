/* What the test programs share. */
#pragma once
#include "sim.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define CHECK(status) ((status) ? (void)fprintf(stderr, "line %d failed\n", __LINE__), exit(99) : (void)0)
#define IS(text, word) (!strcmp(text, word))

/* Lets the test act, until it sends a line or closes stdin. */
static inline void wait_for_test(void) {
    puts("ready");
    fflush(stdout);
    getchar();
}

static inline Handle use_device(int device) {
    Handle context;
    CHECK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context));
    return context;
}

static inline int launch_on(Handle kernel, Address first, Address second) {
    int number = 1;
    Address both[] = {first, second};
    void *arguments[] = {&number, both};
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, NULL);
}
static inline int launch(Handle kernel) { return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, NULL, NULL); }

static inline Handle load_kernel(const char *code) {
    Handle module, kernel;
    CHECK(cuModuleLoadData(&module, code) || cuModuleGetFunction(&kernel, module, "kernel"));
    return kernel;
}

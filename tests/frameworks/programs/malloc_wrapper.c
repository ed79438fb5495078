/* A preload that passes cudaMalloc on, as tracers and GPU-sharing layers do. */
#include <dlfcn.h>
#include <stddef.h>

volatile int calls;

int cudaMalloc(void **out, size_t bytes) {
    int (*real)(void **, size_t) = dlsym(dlopen("libcudart.so", RTLD_NOW), "cudaMalloc");
    int status = real(out, bytes);
    /* Keeps this frame on the stack. */
    calls++;
    return status;
}

/* Prints the result of each hooked runtime call and the last error after it, where CUDA cannot start. */
#include "support.h"
#include <errno.h>

/* Runtimes before 11.2 lack these. The weak references find gpuleak's own exports, so the version decides. */
#pragma weak cudaMallocAsync
#pragma weak cudaFreeAsync
int cudaRuntimeGetVersion(int *version);
int cudaPeekAtLastError(void);

static void *block;

static void show(const char *call, int status) {
    int error = errno, peeked = cudaPeekAtLastError(), last = cudaGetLastError();
    printf("%s: %d, last error %d %d %d, errno %d, %p\n", call, status, peeked, last, cudaGetLastError(), error, block);
}

#define SHOW(call) (errno = 0, block = (void *)1, show(#call, call))

int main(void) {
    static char page[4096];
    size_t pitch;
    int version = 0;
    SHOW(cudaMalloc(&block, MIB));
    SHOW(cudaMalloc(NULL, MIB));
    SHOW(cudaMalloc(&block, 0));
    SHOW(cudaMallocPitch(&block, &pitch, 100, 100));
    SHOW(cudaMalloc3D(&(PitchedPointer){0}, (Extent){10, 10, 10}));
    SHOW(cudaMallocManaged(&block, MIB, 1));
    SHOW(cudaFree(NULL));
    SHOW(cudaFree(page));
    SHOW(cudaMallocHost(&block, MIB));
    SHOW(cudaHostAlloc(&block, MIB, 0));
    SHOW(cudaFreeHost(page));
    SHOW(cudaHostRegister(page, sizeof page, 0));
    SHOW(cudaHostUnregister(page));
    SHOW(cudaRuntimeGetVersion(&version));
    if (version >= 11020) SHOW(cudaMallocAsync(&block, MIB, 0)), SHOW(cudaFreeAsync(page, 0));
    SHOW(cudaDeviceReset());
    SHOW(cudaMalloc(&block, MIB));
}

/* A driver whose threads share nothing. Each hands out 64 addresses of its own in turn. */
#include <stdint.h>

static __thread uint64_t allocations;

int cuInit(void) { return 0; }
int cuDevicePrimaryCtxRetain(uint64_t *context) { return !(*context = 1); }
int cuCtxSetCurrent(void) { return 0; }
int cuCtxGetDevice(int *device) { return *device = 0; }
int cuModuleGetFunction(void) { return 1; }
int cuModuleLoadData(void) { return 1; }
int cuLaunchKernel(void) { return 1; }
int cuMemFree_v2(void) { return 0; }

int cuMemAlloc_v2(uint64_t *out) {
    *out = (uint64_t)&allocations + allocations++ % 64 * 512;
    return 0;
}

/* A thread with a cancellation pending makes PyTorch tensors. The recording grows for new sites in the first round, and
   for their histories in the second. With -DLIBRARY, this is the function of PyTorch's that gpuleak hooks. */
#include "hazard.h"

void report_usage(Address address, long bytes, size_t allocated, size_t reserved, short device)
    __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

#ifdef LIBRARY
void report_usage(Address address, long bytes, size_t allocated, size_t reserved, short device) {
    (void)address, (void)bytes, (void)allocated, (void)reserved, (void)device;
}
#else
enum { PATH_BITS = 10, ROUNDS = 4, CUDA_0 = 1 };
static volatile int tensors;

static NOINLINE void descend(int depth) {
    if (depth) {
        descend(depth - 1);
        USE(&depth);
        descend(depth - 1);
    } else {
        report_usage(++tensors * 512L, 512, 0, 0, CUDA_0); /* KEPT */
    }
    USE(&depth);
}

static void *allocate(void *unused) {
    pthread_cancel(pthread_self());
    while (tensors < ROUNDS << PATH_BITS) descend(PATH_BITS);
    pthread_testcancel();
    return unused;
}

int main(void) {
    void *result;
    CHECK(pthread_join(spawn(allocate, 0), &result) || result != PTHREAD_CANCELED || tensors != ROUNDS << PATH_BITS);
}
#endif

// Catches throwing_framework.cpp's exception on the far side of a hook, and keeps a tensor each time.
#include <cstdint>
#include <cstdio>
#include <dlfcn.h>
#include <stdexcept>

extern "C" int cudaMalloc(void **out, size_t bytes);

namespace c10 {
struct Device {
    int8_t type, index;
};
void reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t, Device);
} // namespace c10

namespace at::cuda {
void *getCurrentCUDABlasHandle();
}

int main() {
    Dl_info called;
    void *pool;
    if (!dladdr((void *)at::cuda::getCurrentCUDABlasHandle, &called) || cudaMalloc(&pool, 100 << 20)) return 99;
    int caught = 0;
    for (int step = 0; step < 100; step++) {
        try {
            at::cuda::getCurrentCUDABlasHandle();
        } catch (const std::runtime_error &) {
            caught++;
        }
        c10::reportMemoryUsageToProfiler((char *)pool + (step << 20), 1 << 20, 0, 0, {1, 0}); /* KEPT */
    }
    printf("%d caught through %s\n", caught, called.dli_fname);
}

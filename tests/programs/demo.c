/* The demo: every fourth frame is rejected by an early return that forgets a buffer. It opens the driver at run time,
   so building it needs no CUDA toolkit. With --probe it only tells, by its status, whether there is a GPU. */
#include "support.h"
#include <dlfcn.h>

static void *driver;
#define DRIVER(name) ((__typeof__(name) *)dlsym(driver, #name))

static int process(int frame) {
    Address input, output;
    CHECK(DRIVER(cuMemAlloc_v2)(&input, MIB));
    CHECK(DRIVER(cuMemAlloc_v2)(&output, 2 * MIB));
    CHECK(DRIVER(cuMemFree_v2)(input));
    if (frame % 4 == 3) return 1;
    CHECK(DRIVER(cuMemFree_v2)(output));
    return 0;
}

int main(int count, char **arguments) {
    Handle context;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || DRIVER(cuInit)(0) || DRIVER(cuCtxCreate_v2)(&context, 0, 0)) return 1;
    if (count > 1 && IS(arguments[1], "--probe")) return 0;
    int rejected = 0;
    for (int frame = 0; frame < 400; frame++) rejected += process(frame);
    printf("%d of 400 frames rejected\n", rejected);
    fflush(stdout);
}

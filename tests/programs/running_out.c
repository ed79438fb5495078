/* Runs out of memory on a card of 8 GiB, in the way that the argument names. */
#include "support.h"

static Address kept, block;

static void work(int steps) {
    for (int step = 0; step < steps; step++) CHECK(cuMemAlloc_v2(&block, MIB) || cuMemFree_v2(block));
}

static int too_big(void) { return cuMemAlloc_v2(&block, 9000 * MIB); } /* TOO_BIG */

static int fill(void) {
    CHECK(cuMemAlloc_v2(&kept, 1500 * MIB)); /* FILLER */
    return cuMemAlloc_v2(&block, 1000 * MIB); /* REQUEST */
}

static int leak(int errors_to_catch) {
    for (;;) {
        int status = cuMemAlloc_v2(&block, 100 * MIB); /* INNOCENT */
        if (!status) CHECK(cuMemFree_v2(block) || cuMemAlloc_v2(&kept, 20 * MIB)); /* LEAKS */
        else if (!errors_to_catch--) return status;
        work(3);
    }
}

static int first_launch(void) {
    Handle kernel = load_kernel(SIM_MODULE(0, 500));
    CHECK(cuMemAlloc_v2(&kept, 8000 * MIB)); /* FULL */
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, NULL, NULL); /* LAUNCH */
}

static int pinned(void) {
    CHECK(cuMemHostAlloc(&kept, 60 * MIB, 0)); /* LOCKED */
    return cuMemHostAlloc(&block, 50 * MIB, 0); /* PINNED */
}

/* Tries ever smaller batches, and works with the first that fits. */
static int search(void) {
    size_t bytes = 32000 * MIB;
    while (cuMemAlloc_v2(&kept, bytes)) bytes /= 2; /* SEARCH */
    work(300);
    return cuMemFree_v2(kept);
}

static int make_room_and_repeat(void) {
    CHECK(cuMemAlloc_v2(&kept, 5000 * MIB) || cuMemAlloc_v2(&block, 4000 * MIB) != OUT_OF_MEMORY);
    return cuMemFree_v2(kept) || cuMemAlloc_v2(&block, 4000 * MIB) || cuMemFree_v2(block);
}

static int fail_often(int errors) {
    for (int i = 0; i < errors; i++) CHECK(too_big() != OUT_OF_MEMORY);
    work(300);
    return OK;
}

int main(int count, char **arguments) {
    Handle context;
    CHECK(count < 2 || cuInit(0));
    const char *how = arguments[1];
    int errors = count > 2 ? atoi(arguments[2]) : 0;
    int status = cuDevicePrimaryCtxRetain(&context, 0); /* CONTEXT */
    if (status) return status;
    CHECK(cuCtxSetCurrent(context));
    if (IS(how, "too-big")) status = too_big();
    if (IS(how, "fill")) status = fill();
    if (IS(how, "leak")) status = leak(errors);
    if (IS(how, "launch")) status = first_launch();
    if (IS(how, "pinned")) status = pinned();
    if (IS(how, "search")) status = search();
    if (IS(how, "repeat")) status = make_room_and_repeat();
    if (IS(how, "often")) status = fail_often(errors);
    return status;
}

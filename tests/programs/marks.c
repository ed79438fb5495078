/* Keeps 2 MiB a step and gives back a staging buffer. Each argument is one step, and the name of the mark after it;
   "wait" waits for the test instead, and "nap" takes a millisecond. Also valid C++. */
#include "gpuleak.h"
#include "support.h"

int main(int count, char **arguments) {
    void *weights, *staging, *kept;
    gpuleak_mark("empty");
    CHECK(cudaMalloc(&weights, 64 * MIB)); /* WEIGHTS */
    CHECK(cudaMalloc(&staging, 5 * MIB)); /* STAGING */
    gpuleak_mark("loaded");
    CHECK(cudaFree(staging));
    for (int step = 1; step < count; step++) {
        CHECK(cudaMalloc(&kept, 2 * MIB)); /* KEPT */
        if (IS(arguments[step], "wait")) wait_for_test();
        else if (IS(arguments[step], "nap")) usleep(1000);
        else gpuleak_mark(arguments[step]);
    }
    return dlerror() != NULL;
}

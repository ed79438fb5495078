/* Histories that a chart can hide. The argument picks one. */
#include "support.h"

static void *take(size_t bytes) {
    void *block = NULL;
    cudaMalloc(&block, bytes);
    return block;
}

static void churn(int steps) {
    for (void *block; steps > 0; steps--) {
        CHECK(cudaMalloc(&block, MIB));
        CHECK(cudaFree(block));
    }
}

int main(int count, char **arguments) {
    void *block;
    if (count != 2) return 2;
    if (!strcmp(arguments[1], "slow")) {
        churn(120000);
        for (int step = 0; step < 300; step++) {
            CHECK(cudaMalloc(&block, MIB)); /* SLOW */
            churn(1);
            usleep(10000);
        }
    } else if (!strcmp(arguments[1], "sliver")) {
        take(2048 * MIB);
        for (int step = 0; step < 1000; step++) {
            churn(5);
            if (step >= 700) CHECK(cudaMalloc(&block, 60 << 10)); /* SLIVER */
        }
    } else if (!strcmp(arguments[1], "two leaks")) {
        for (;;) {
            churn(1);
            if (cudaMalloc(&block, 10 * MIB)) return 1;
            if (cudaMalloc(&block, 10 * MIB)) return 1;
        }
    } else {
        CHECK(cudaSetDevice(0));
        take(9 * MIB + MIB / 8);
        CHECK(cudaSetDevice(1));
        take(1500 * MIB);
    }
    return 0;
}

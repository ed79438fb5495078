/* A cache that fills, levels off and is freed. */
#include "support.h"

int main(void) {
    void *cache[16] = {0};
    for (int step = 0; step < 1000; step++) CHECK(cudaFree(cache[step % 16]) || cudaMalloc(&cache[step % 16], MIB));
    for (int slot = 0; slot < 16; slot++) CHECK(cudaFree(cache[slot]));
}

/* Every fourth frame is rejected by an early return that forgets one buffer. */
#include "sim.h"
#include <stdio.h>

static inline __attribute__((always_inline)) void *new_buffer(size_t bytes) {
    void *buffer = NULL;
    cudaMalloc(&buffer, bytes); /* LEAKS */
    return buffer;
}

static __attribute__((noinline)) int process(int frame) {
    void *input = NULL;
    cudaMalloc(&input, MIB);
    void *output = new_buffer(2 * MIB); /* CALLS */
    cudaFree(input);
    if (frame % 4 == 3) return 1;
    return cudaFree(output);
}

int main(void) {
    int rejected = 0;
    for (int frame = 0; frame < 120; frame++) rejected += process(frame);
    printf("%d frames rejected\n", rejected);
}

/* Two callers allocate through one helper. Arguments: how many blocks each keeps, of 200. */
#include "support.h"

#define STEPS 200

static NOINLINE void take(int step, int kept) {
    void *block;
    CHECK(cudaMalloc(&block, MIB)); /* TAKES */
    if (!kept || step % (STEPS / kept)) CHECK(cudaFree(block));
}

static NOINLINE void decode(int step, int kept) { take(step, kept); } /* DECODES */

static NOINLINE void encode(int step, int kept) { take(step, kept); }

int main(int count, char **arguments) {
    CHECK(count != 3);
    for (int step = 0; step < STEPS; step++) {
        decode(step, atoi(arguments[1]));
        encode(step, atoi(arguments[2]));
    }
}

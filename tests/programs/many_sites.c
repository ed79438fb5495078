/* many_sites SITES ALLOCATIONS KEPT [wait]: allocates from SITES stacks in turn, and never frees the first KEPT blocks. */
#include "support.h"

static void descend(unsigned path, int depth, int keeps);

static NOINLINE void left(unsigned path, int depth, int keeps) { descend(path, depth, keeps); __asm__("nop"); }
static NOINLINE void right(unsigned path, int depth, int keeps) { descend(path, depth, keeps); __asm__("nop; nop"); }

static inline __attribute__((always_inline)) void descend(unsigned path, int depth, int keeps) {
    Address block;
    if (depth) (path & 1 ? left : right)(path >> 1, depth - 1, keeps);
    else CHECK(cuMemAlloc_v2(&block, 512) || (!keeps && cuMemFree_v2(block)));
}

int main(int count, char **arguments) {
    CHECK(count < 4);
    long sites = atol(arguments[1]), allocations = atol(arguments[2]), kept = atol(arguments[3]);
    use_device(0);
    for (long index = 0; index < allocations; index++) left(index % sites, 20, index < kept);
    if (count > 4) wait_for_test();
}

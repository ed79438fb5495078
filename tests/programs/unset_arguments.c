/* Leaks a block in each of as many steps as the argument says. Like PyTorch's `cat`, the kernel that fills it is passed a large
   structure of which only the start is set. The rest is whatever lay on the stack.
   Built as a library, it lends `load` and `fill` to a Python program. */
#include "support.h"

static Handle kernel;

void load(void) { kernel = load_kernel(SIM_MODULE(0, 0) " 4000"); }

NOINLINE void fill(Address block) {
    int number = 1;
    Address structure[2 + 4000];
    void *arguments[] = {&number, structure};
    structure[0] = block;
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, NULL));
}

int main(int count, char **arguments) {
    use_device(0);
    load();
    for (int step = 0; count > 1 && step < atoi(arguments[1]); step++) {
        /* One site makes the kept block and a temporary, so that gpuleak samples the pile's uses in each step. */
        Address blocks[2];
        for (volatile int i = 0; i < 2; i++) CHECK(cuMemAlloc_v2(&blocks[i], MIB));
        CHECK(cuMemFree_v2(blocks[1]));
        fill(blocks[0]);
    }
}

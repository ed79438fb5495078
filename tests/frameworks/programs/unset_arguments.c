/* Launches a kernel with a large structure that is left unset, as most of the one for PyTorch's `cat` is. */
#include "../../programs/support.h"

static Handle kernel;

void load(void) { kernel = load_kernel(SIM_MODULE(0, 0) " 4000"); }

void fill(Address block) {
    int number = 1;
    Address structure[2 + 4000];
    void *arguments[] = {&number, structure};
    structure[0] = block;
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, NULL));
}

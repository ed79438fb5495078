/* Uses the card in every way that takes memory, and prints what the driver counts as its own. With the argument
   "secret" the driver takes some unseen, and with "give-back" the overheads are undone. */
#include "support.h"

int main(int count, char **arguments) {
    Handle context, module, kernel, streams[16];
    Address block, ordered;
    CHECK(count != 2 || cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0)); /* CONTEXT */
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuMemAlloc_v2(&block, 101 * MIB)); /* BLOCK */
    if (IS(arguments[1], "secret")) CHECK(sim_take_secretly(300 * MIB));
    CHECK(cuModuleLoadData(&module, SIM_MODULE(6, 90))); /* MODULE */
    CHECK(cuModuleGetFunction(&kernel, module, "kernel"));
    for (int i = 0; i < 50; i++) CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, NULL, NULL)); /* LAUNCH */
    for (int i = 0; i < 16; i++) CHECK(cuStreamCreate(&streams[i], 0)); /* STREAMS */
    CHECK(cuCtxSetLimit(LIMIT_STACK, 8192)); /* LIMIT */
    CHECK(cuMemAllocAsync(&ordered, 100 * MIB, 0) || cuMemFreeAsync(ordered, 0));
    if (IS(arguments[1], "give-back")) {
        CHECK(cuModuleUnload(module) || cuCtxSetLimit(LIMIT_STACK, 1024));
        for (int i = 0; i < 16; i++) CHECK(cuStreamDestroy_v2(streams[i]));
    }
    printf("%lu\n", sim_card(0).own_bytes);
}

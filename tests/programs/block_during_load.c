/* One thread loads a module of 6 MiB. Another takes a block, as many milliseconds later as the argument says. */
#include "support.h"
#include <pthread.h>

static Handle context;

static void *take_block(void *delay_ms) {
    Address block;
    CHECK(cuCtxSetCurrent(context));
    usleep(1000 * atoi(delay_ms));
    CHECK(cuMemAlloc_v2(&block, 64 * MIB));
    return NULL;
}

int main(int count, char **arguments) {
    Handle module;
    pthread_t thread;
    context = use_device(0);
    CHECK(count != 2 || pthread_create(&thread, NULL, take_block, arguments[1]));
    CHECK(cuModuleLoadData(&module, SIM_MODULE(6, 0)));
    return pthread_join(thread, NULL);
}

/* A thread with 64 KiB of stack makes the first CUDA call, runs out of memory and, with an argument, exits.
   It uses half of that stack itself. */
#include "hazard.h"

static void *work(void *exits) {
    char own[32 << 10];
    USE(own);
    use_device(0);
    KEEP(MIB); /* KEPT */
    CHECK(launch(load_kernel(SIM_MODULE(2, 2))));
    CHECK(cuMemAlloc_v2(&(Address){0}, 60000 * MIB) != OUT_OF_MEMORY);
    print_account();
    if (exits) exit(3);
    USE(own);
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t thread;
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 64 << 10));
    CHECK(pthread_create(&thread, &small, work, count > 1 ? arguments : NULL) || pthread_join(thread, NULL));
}

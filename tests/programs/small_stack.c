/* A thread with a small stack makes the first CUDA call, runs out of memory and, with an argument, exits.
   It uses all but 32 KiB of that stack itself. */
#include "hazard.h"

#ifdef __aarch64__
enum { STACK_BYTES = 128 << 10 }; /* The least that glibc allows. */
#else
enum { STACK_BYTES = 64 << 10 };
#endif

static void *work(void *exits) {
    char own[STACK_BYTES - (32 << 10)];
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
    CHECK(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, STACK_BYTES));
    CHECK(pthread_create(&thread, &small, work, count > 1 ? arguments : NULL) || pthread_join(thread, NULL));
}

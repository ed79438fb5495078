/* Threads collide at one line. "cache": they replace the blocks of a shared cache. "leak": they also lose some.
   "reset": the context is reset with the cache full. Prints the account, and then its peak. */
#include "hazard.h"

enum { THREADS = 8, ROUNDS = 12000, CACHED = 256, BYTES = 64 << 10 };
static _Atomic Address cache[CACHED];
static pthread_barrier_t barrier;

static void *work(void *loses) {
    unsigned seed = pthread_self() >> 12;
    use_device(0);
    pthread_barrier_wait(&barrier);
    for (int round = 0; round < ROUNDS; round++) {
        Address block;
        CHECK(cuMemAlloc_v2(&block, BYTES)); /* ALLOCATES */
        if (!loses || round % 50) CHECK(cuMemFree_v2(__atomic_exchange_n(&cache[rand_r(&seed) % CACHED], block, __ATOMIC_ACQ_REL)));
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t threads[THREADS];
    CHECK(count != 2 || pthread_barrier_init(&barrier, NULL, THREADS));
    for (int index = 0; index < THREADS; index++) threads[index] = spawn(work, IS(arguments[1], "leak"));
    for (int index = 0; index < THREADS; index++) CHECK(pthread_join(threads[index], NULL));
    for (int index = 0; index < CACHED && IS(arguments[1], "cache"); index++) CHECK(cuMemFree_v2(cache[index]));
    print_account();
    printf("%lu\n", sim_peak_bytes(0));
    if (IS(arguments[1], "reset")) CHECK(cuDevicePrimaryCtxReset_v2(0));
}

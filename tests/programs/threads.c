/* Threads race to make the first CUDA call, then free one another's blocks on two devices. */
#include "support.h"
#include <pthread.h>

enum { THREADS = 16, ROUNDS = 2000 };
static pthread_barrier_t barrier;
static void *exchanged;

static void *work(void *index) {
    void *block;
    pthread_barrier_wait(&barrier);
    CHECK(cudaSetDevice((size_t)index % SIM_DEVICES));
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(cudaMalloc(&block, 512)); /* CHURNS */
        CHECK(cudaFree(__atomic_exchange_n(&exchanged, block, __ATOMIC_ACQ_REL)));
    }
    CHECK(cudaMalloc(&block, MIB)); /* KEPT */
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (size_t index = 0; index < THREADS; index++) CHECK(pthread_create(&threads[index], NULL, work, (void *)index));
    for (size_t index = 0; index < THREADS; index++) CHECK(pthread_join(threads[index], NULL));
    CHECK(cudaFree(exchanged));
}

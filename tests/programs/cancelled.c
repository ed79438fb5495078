/* Threads go through hooks with a cancellation pending: the first CUDA call, new stacks and a failure. Others are
   cancelled while they churn. */
#include "hazard.h"

static void *cancelled_before(void *unused) {
    pthread_cancel(pthread_self());
    use_device(0);
    KEEP(MIB); /* KEPT */
    CHECK(cuMemAlloc_v2(&(Address){0}, 60000 * MIB) != OUT_OF_MEMORY);
    KEEP(MIB);
    pthread_testcancel();
    return unused;
}

static void *cancelled_meanwhile(void *unused) {
    for (use_device(0);; pthread_testcancel()) CHURN(512);
    return unused;
}

int main(void) {
    for (int round = 0; round < 10; round++) {
        void *result;
        pthread_t thread = spawn(round % 2 ? cancelled_meanwhile : cancelled_before, 0);
        if (round % 2) usleep(round * 100), pthread_cancel(thread);
        CHECK(pthread_join(thread, &result) || result != PTHREAD_CANCELED);
    }
    CHECK(sim_live_bytes(0, DEVICE_MEMORY) != 10 * MIB);
    print_account();
    pthread_cancel(pthread_self());
    _exit(0);
}

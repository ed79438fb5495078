/* For the sanitizers. Keeps 3 MiB from a thread, then makes the mistake that its argument names, if any. */
#include "support.h"
#include <pthread.h>

static char *volatile bytes;

static void *allocate(void *block) {
    CHECK(cudaMalloc(&block, 3 * MIB));
    return NULL;
}

static void *store(void *value) { return bytes = value; }

int main(int count, char **arguments) {
    pthread_t thread;
    CHECK(count != 2 || pthread_create(&thread, NULL, allocate, NULL) || pthread_join(thread, NULL));
    if (IS(arguments[1], "overrun")) bytes = malloc(8), bytes[8] = 1;
    if (IS(arguments[1], "segv")) *bytes = 1;
    if (IS(arguments[1], "race")) {
        CHECK(pthread_create(&thread, NULL, store, NULL) || usleep(100000));
        CHECK(store(NULL) || pthread_join(thread, NULL));
    }
    puts("finished");
}

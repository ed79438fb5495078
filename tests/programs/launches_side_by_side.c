/* Two threads each launch a kernel for the first time, the second as many milliseconds later as the argument says. */
#include "support.h"
#include <pthread.h>

static Handle context, large, small;

static void *launch_large(void *unused) {
    CHECK(cuCtxSetCurrent(context) || launch(large));
    return unused;
}

int main(int count, char **arguments) {
    pthread_t other;
    context = use_device(0);
    large = load_kernel(SIM_MODULE(0, 90));
    small = load_kernel(SIM_MODULE(0, 2));
    CHECK(count < 2 || pthread_create(&other, NULL, launch_large, NULL));
    usleep(1000 * atoi(arguments[1]));
    CHECK(launch(small) || pthread_join(other, NULL));
}

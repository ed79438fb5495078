/* One rank of a job. The argument has a letter for each rank: healthy, leak, big peak, out of memory, stray context on
   the second visible card, or waiting through SIGTERM. */
#include "support.h"
#include <signal.h>

static int own_rank(void) {
    const char *names[] = {"RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"};
    for (int i = 0; i < 3; i++)
        if (getenv(names[i])) return atoi(getenv(names[i]));
    return 0;
}

int main(int count, char **arguments) {
    Address scratch, kept;
    CHECK(count != 2);
    char role = arguments[1][own_rank()];
    if (role == 'w') signal(SIGTERM, SIG_IGN);
    if (role == 's') use_device(1);
    use_device(0);
    for (int step = 0; step < 200; step++) {
        CHECK(cuMemAlloc_v2(&scratch, (role == 'b' ? 500 : 100) * MIB) || cuMemFree_v2(scratch));
        if (role == 'l' || role == 'w') CHECK(cuMemAlloc_v2(&kept, MIB / 16)); /* LEAKS */
    }
    if (role == 'w') wait_for_test();
    return role == 'o' && cuMemAlloc_v2(&kept, 9000 * MIB); /* TOO_BIG */
}

/* Three times, takes so many blocks of 100 MiB and frees them. It leaves an orphan behind, and prints its pid. */
#include "support.h"

int main(int count, char **arguments) {
    enum { MOST = 64 };
    int wanted = count == 2 ? atoi(arguments[1]) : 0;
    CHECK(wanted > MOST);
    pid_t orphan = fork();
    if (!orphan) return setsid(), pause();
    printf("%d\n", orphan);
    for (int round = 0; round < 3; round++) {
        void *blocks[MOST];
        for (int index = 0; index < wanted; index++) CHECK(cudaMalloc(&blocks[index], 100 * MIB));
        for (int index = 0; index < wanted; index++) CHECK(cudaFree(blocks[index]));
    }
}

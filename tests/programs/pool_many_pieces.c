/* Cuts a CNMeM segment into 3000 pieces of 1 MiB, adds two segments of 2 MiB, and then fails 3000 times. */
#include "support.h"

typedef struct { int device; size_t bytes; } PoolOnDevice;
int cnmemInit(int count, const PoolOnDevice *pools, unsigned flags);
int cnmemMalloc(void **out, size_t bytes, Handle stream);
int cnmemFree(void *pointer, Handle stream);

int main(void) {
    void *kept, *freed;
    use_device(0);
    CHECK(cnmemInit(1, &(PoolOnDevice){0, 3000 * MIB}, 0));
    for (int pair = 0; pair < 1500; pair++) {
        CHECK(cnmemMalloc(&freed, MIB, 0) || cnmemMalloc(&kept, MIB, 0));
        CHECK(cnmemFree(freed, 0));
    }
    for (int segment = 0; segment < 2; segment++) CHECK(cnmemInit(1, &(PoolOnDevice){0, 2 * MIB}, 0));
    for (int error = 0; error < 3000; error++) CHECK(!cnmemMalloc(&kept, 100 * MIB, 0));
}

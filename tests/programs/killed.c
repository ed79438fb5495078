/* Allocates and frees in the given number of threads until it is killed. The file "account" mirrors the driver's:
   the bytes whose allocation has begun and has returned, and the same for frees. */
#include "hazard.h"
#include <fcntl.h>

enum { HELD = 64 };
static struct { _Atomic uint64_t allocating, allocated, freeing, freed; } *account;
static size_t threads;

/* Each path is a new stack, so that a kill may also come while the recording grows. */
static NOINLINE void allocate(Address *block, size_t bytes, unsigned path) {
    if (path <= 1) CHECK(cuMemAlloc_v2(block, bytes));
    else if (path % 2) { allocate(block, bytes, path / 2); USE(block); }
    else { allocate(block, bytes, path / 2); USE(&path); }
}

static void *work(void *index) {
    Address blocks[HELD];
    size_t sizes[HELD] = {0};
    use_device(0);
    for (unsigned seed = getpid() + (size_t)index;;) {
        int slot = rand_r(&seed) % HELD;
        if (sizes[slot]) {
            account->freeing += sizes[slot];
            CHECK(cuMemFree_v2(blocks[slot]));
            account->freed += sizes[slot];
        }
        account->allocating += sizes[slot] = 1 + rand_r(&seed) % 4096;
        allocate(&blocks[slot], sizes[slot], slot ? 0 : rand_r(&seed) % 512);
        account->allocated += sizes[slot];
        if (threads == 1) CHECK(account->allocated - account->freed != sim_live_bytes(0, DEVICE_MEMORY));
    }
    return NULL;
}

int main(int count, char **arguments) {
    account = mmap(NULL, sizeof *account, PROT_READ | PROT_WRITE, MAP_SHARED, open("account", O_RDWR), 0);
    CHECK(count != 2 || account == MAP_FAILED || puts("ready") < 0 || fflush(stdout));
    threads = atoi(arguments[1]);
    for (size_t index = 1; index < threads; index++) spawn(work, index);
    work(0);
}

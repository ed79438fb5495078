/* Allocators for a PyTorch MemPool. The sleepy one unmaps its pages under live tensors, as vLLM's sleep mode does. */
#include "sim.h"
#include <stdlib.h>

int cuMemAddressFree(Address address, size_t bytes);

void *plain_alloc(size_t bytes) { void *block = NULL; cudaMalloc(&block, bytes); return block; }
void *managed_alloc(size_t bytes) { void *block = NULL; cudaMallocManaged(&block, bytes, 1); return block; }
void *exiting_alloc(size_t bytes) { void *block = plain_alloc(bytes); if (!block) _Exit(1); return block; }
void plain_free(void *block) { cudaFree(block); }

static char *arena;
void make_arena(size_t bytes) { arena = plain_alloc(bytes); }
void *arena_alloc(size_t bytes) { return (arena += bytes) - bytes; }
void no_free(void) {}

typedef struct { Address address; size_t bytes; Handle handle; } Range;
static Range ranges[256];
static int count;

static int map(Range *range) {
    Properties on_device = {1, 0, ON_DEVICE, 0};
    return cuMemCreate(&range->handle, range->bytes, &on_device, 0) ?: cuMemMap(range->address, range->bytes, 0, range->handle, 0);
}

void *sleepy_alloc(size_t bytes) {
    Range *range = &ranges[count];
    range->bytes = bytes;
    if (cudaFree(NULL) || cuMemAddressReserve(&range->address, bytes, 0, 0, 0) || map(range)) return NULL;
    return (void *)ranges[count++].address;
}

void fall_asleep(void) {
    for (int i = 0; i < count; i++) cuMemUnmap(ranges[i].address, ranges[i].bytes), cuMemRelease(ranges[i].handle);
}

int wake_up(void) {
    int status = OK;
    for (int i = 0; i < count && !status; i++) status = map(&ranges[i]);
    return status;
}

/* While the pool sleeps, its first range is given up and goes to a block of the same size that is not the pool's. */
int reuse_first_range(void) { return cuMemAddressFree(ranges[0].address, ranges[0].bytes) ?: map(&ranges[0]); }

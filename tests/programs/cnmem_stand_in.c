/* A pool with CNMeM's exports and status codes. It cannot grow, and takes back only its latest block. */
#include "sim.h"

enum { CNMEM_OK = 0, CNMEM_OUT_OF_MEMORY = 4 };
typedef struct { int device; size_t bytes; } PoolOnDevice;

static char *next, *end, *latest;

int cnmemInit(int count, const PoolOnDevice *pools, unsigned flags) {
    (void)count, (void)flags;
    if (cudaSetDevice(pools->device) || cudaMalloc((void **)&next, pools->bytes)) return CNMEM_OUT_OF_MEMORY;
    end = next + pools->bytes;
    return CNMEM_OK;
}

int cnmemMalloc(void **out, size_t bytes, Handle stream) {
    (void)stream;
    if (bytes > (size_t)(end - next)) return CNMEM_OUT_OF_MEMORY;
    *out = latest = next;
    next += bytes;
    return CNMEM_OK;
}

int cnmemFree(void *pointer, Handle stream) {
    (void)stream;
    if (pointer == latest) next = latest;
    return CNMEM_OK;
}

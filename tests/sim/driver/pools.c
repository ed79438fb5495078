/* Stream-ordered memory. It belongs to no context, and a pool keeps what is freed until it is trimmed. */
#include "state.h"
#include <stdlib.h>

#define STEP_BYTES (32 * MIB)
enum { HOST = -1, MANAGED = -2 };

static Pool default_pools[SIM_DEVICES] = {{.device = 0}, {.device = 1}};

void trim_pool(Pool *pool, int64_t kept_bytes) {
    int64_t bytes = round_up(kept_bytes > pool->used_bytes ? kept_bytes : pool->used_bytes, STEP_BYTES);
    if (bytes >= pool->reserved_bytes) return;
    take_from_card(pool->device, bytes - pool->reserved_bytes);
    pool->reserved_bytes = bytes;
}

/* A destroyed pool lasts as long as its blocks. */
static void shrink_if_destroyed(Pool *pool) {
    if (!pool->is_destroyed) return;
    trim_pool(pool, 0);
    if (!pool->used_bytes) free(pool);
}

bool charge_pool(Pool *pool, int64_t bytes) {
    int64_t missing = round_up(pool->used_bytes + bytes, STEP_BYTES) - pool->reserved_bytes;
    if (missing > 0 && !take_from_card(pool->device, missing)) return false;
    if (missing > 0) pool->reserved_bytes += missing;
    pool->used_bytes += bytes;
    account(pool->device, DEVICE_MEMORY, bytes);
    shrink_if_destroyed(pool);
    return true;
}

int cuMemPoolCreate(Handle *out, const Properties *properties) {
    Pool *pool = malloc(sizeof *pool);
    *pool = (Pool){.device = properties->location == ON_HOST ? HOST : properties->id & 0xff};
    *out = (Handle)pool;
    return OK;
}

int cuMemPoolDestroy(Handle pool) {
    LOCKED;
    ((Pool *)pool)->is_destroyed = true;
    shrink_if_destroyed((Pool *)pool);
    return OK;
}

int cuDeviceGetDefaultMemPool(Handle *out, int device) { *out = (Handle)&default_pools[device]; return OK; }

int cuMemGetDefaultMemPool(Handle *out, const int location[2], int type) {
    static Pool on_host = {.device = HOST}, managed = {.device = MANAGED};
    *out = (Handle)(type == TYPE_MANAGED ? &managed : location[0] == ON_HOST ? &on_host : &default_pools[location[1] & 0xff]);
    return OK;
}

int cuMemGetMemPool(Handle *out, const int location[2], int type) { return cuMemGetDefaultMemPool(out, location, type); }
int cuMemPoolTrimTo(Handle pool, size_t kept_bytes) { LOCKED; trim_pool((Pool *)pool, kept_bytes); return OK; }

int cuMemPoolGetAttribute(Handle pool, int attribute, uint64_t *value) {
    LOCKED;
    if (ruins_capture()) return CAPTURE_UNSUPPORTED;
    if (attribute != POOL_RESERVED) return INVALID_VALUE;
    *value = ((Pool *)pool)->reserved_bytes;
    return OK;
}

int cuMemAllocFromPoolAsync(Address *out, size_t bytes, Handle handle, Handle stream) {
    LOCKED;
    Pool *pool = (Pool *)handle;
    if (capture_on(stream)) {
        if (!(*out = new_address(bytes))) return OUT_OF_MEMORY;
        add_memory_node(capture_on(stream), *out, bytes, pool->device);
        return OK;
    }
    *out = 0;
    if (pool->device >= 0) return new_pool_block(out, bytes, pool);
    return new_block(out, bytes, HOST, pool->device == HOST ? PINNED_MEMORY : MANAGED_MEMORY, LINEAR, NULL);
}

int cuMemAllocAsync(Address *out, size_t bytes, Handle stream) {
    int device, status = device_of_stream(stream, &device);
    return status ? status : cuMemAllocFromPoolAsync(out, bytes, (Handle)&default_pools[device], stream);
}

int cuMemFreeAsync(Address address, Handle stream) {
    LOCKED;
    if (!capture_on(stream)) return release_locked(address, LINEAR);
    add_memory_node(capture_on(stream), address, 0, 0);
    return OK;
}

static Handle own_default(Handle stream) { return stream ? stream : STREAM_PER_THREAD; }

int cuMemAllocAsync_ptsz(Address *out, size_t bytes, Handle stream) { return cuMemAllocAsync(out, bytes, own_default(stream)); }
int cuMemFreeAsync_ptsz(Address address, Handle stream) { return cuMemFreeAsync(address, own_default(stream)); }

int cuMemAllocFromPoolAsync_ptsz(Address *out, size_t bytes, Handle pool, Handle stream) {
    return cuMemAllocFromPoolAsync(out, bytes, pool, own_default(stream));
}

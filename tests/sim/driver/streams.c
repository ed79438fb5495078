/* Streams, capture and stream-ordered memory, which belongs to no context. */
#include "state.h"
#include <stdlib.h>

typedef struct { int device; bool is_capturing; } Stream;

static _Thread_local Stream per_thread;

/* NULL for the legacy stream. */
static Stream *stream_of(Handle handle) {
    return handle == STREAM_PER_THREAD ? &per_thread : handle > STREAM_PER_THREAD ? (Stream *)handle : NULL;
}

static bool is_capturing(Handle handle) { return stream_of(handle) && stream_of(handle)->is_capturing; }
static Handle own_default(Handle handle) { return handle ? handle : STREAM_PER_THREAD; }

int cuStreamCreate(Handle *out, unsigned flags) {
    (void)flags;
    Stream *stream = calloc(1, sizeof *stream);
    *out = (Handle)stream;
    return cuCtxGetDevice(&stream->device);
}

int cuStreamBeginCapture_v2(Handle stream, int mode) {
    (void)mode;
    if (!stream_of(stream)) return CAPTURE_UNSUPPORTED;
    stream_of(stream)->is_capturing = true;
    return OK;
}

int cuStreamEndCapture(Handle stream, Handle *graph) {
    if (!is_capturing(stream)) return CAPTURE_INVALIDATED;
    stream_of(stream)->is_capturing = false;
    *graph = stream;
    return OK;
}

int cuStreamIsCapturing(Handle stream, int *state) { *state = is_capturing(stream); return OK; }

int cuMemPoolCreate(Handle *out, const Properties *properties) {
    Properties *pool = malloc(sizeof *pool);
    *pool = *properties;
    *out = (Handle)pool;
    return OK;
}

int cuMemPoolDestroy(Handle pool) { free((void *)pool); return OK; }

int cuMemAllocFromPoolAsync(Address *out, size_t bytes, Handle handle, Handle stream) {
    LOCKED;
    const Properties *pool = (const Properties *)handle;
    /* A capture only adds a node to the graph. */
    if (is_capturing(stream)) return (*out = new_address(bytes)) ? OK : OUT_OF_MEMORY;
    if (pool->location == ON_DEVICE) return new_block(out, bytes, pool->id, DEVICE_MEMORY, LINEAR, NULL);
    return new_block(out, bytes, -1, PINNED_MEMORY, LINEAR, NULL);
}

int cuMemAllocAsync(Address *out, size_t bytes, Handle stream) {
    Properties pool = {.location = ON_DEVICE};
    int status = cuCtxGetDevice(&pool.id);
    if (stream > STREAM_PER_THREAD) pool.id = stream_of(stream)->device;
    return status ? status : cuMemAllocFromPoolAsync(out, bytes, (Handle)&pool, stream);
}

int cuMemFreeAsync(Address address, Handle stream) { return is_capturing(stream) ? OK : cuMemFree_v2(address); }

int cuMemAllocAsync_ptsz(Address *out, size_t bytes, Handle stream) { return cuMemAllocAsync(out, bytes, own_default(stream)); }
int cuMemFreeAsync_ptsz(Address address, Handle stream) { return cuMemFreeAsync(address, own_default(stream)); }

int cuMemAllocFromPoolAsync_ptsz(Address *out, size_t bytes, Handle pool, Handle stream) {
    return cuMemAllocFromPoolAsync(out, bytes, pool, own_default(stream));
}

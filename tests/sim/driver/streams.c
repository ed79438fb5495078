/* Streams and their captures. */
#include "state.h"
#include <stdlib.h>

#define STREAM_BYTES ((int64_t)MIB / 2)

typedef struct { int device, mode; Graph *capture; uint64_t ruins_before; } Stream;

static _Thread_local Stream per_thread;
static _Thread_local int thread_mode = CAPTURE_GLOBAL;
static uint64_t global_captures, ruins;

/* NULL for the legacy stream. */
static Stream *stream_of(Handle handle) {
    return handle == STREAM_PER_THREAD ? &per_thread : handle > STREAM_PER_THREAD ? (Stream *)handle : NULL;
}

Graph *capture_on(Handle handle) { return stream_of(handle) ? stream_of(handle)->capture : NULL; }

int device_of_stream(Handle handle, int *device) {
    int status = cuCtxGetDevice(device);
    if (handle > STREAM_PER_THREAD) *device = stream_of(handle)->device;
    return status;
}

bool ruins_capture(void) { return global_captures && thread_mode != CAPTURE_RELAXED && ++ruins; }

int cuStreamCreate(Handle *out, unsigned flags) {
    LOCKED;
    (void)flags;
    Stream *stream = calloc(1, sizeof *stream);
    *out = (Handle)stream;
    int status = cuCtxGetDevice(&stream->device);
    return status ? status : take_for_context(STREAM_BYTES);
}

int cuStreamDestroy_v2(Handle stream) {
    LOCKED;
    if (stream <= STREAM_PER_THREAD) return INVALID_VALUE;
    take_for_context(-STREAM_BYTES);
    return OK;
}

int cuStreamBeginCapture_v2(Handle handle, int mode) {
    LOCKED;
    Stream *stream = stream_of(handle);
    if (!stream || stream->capture) return CAPTURE_UNSUPPORTED;
    *stream = (Stream){stream->device, mode, new_graph(), ruins};
    global_captures += mode == CAPTURE_GLOBAL;
    return OK;
}

int cuStreamBeginCaptureToGraph(Handle handle, Handle graph, const void *after, const void *edges, size_t count, int mode) {
    int status = after || edges || count ? INVALID_VALUE : cuStreamBeginCapture_v2(handle, mode);
    if (!status) stream_of(handle)->capture = (Graph *)graph;
    return status;
}

int cuStreamEndCapture(Handle handle, Handle *graph) {
    LOCKED;
    if (!capture_on(handle)) return CAPTURE_INVALIDATED;
    Stream *stream = stream_of(handle);
    bool is_ruined = stream->mode == CAPTURE_GLOBAL && stream->ruins_before != ruins;
    global_captures -= stream->mode == CAPTURE_GLOBAL;
    *graph = is_ruined ? 0 : (Handle)stream->capture;
    stream->capture = NULL;
    return is_ruined ? CAPTURE_INVALIDATED : OK;
}

int cuStreamIsCapturing(Handle stream, int *state) { *state = capture_on(stream) != NULL; return OK; }

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return OK;
}

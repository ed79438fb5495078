/* A stand-in for JAX's CUDA plug-in: the same table positions and structure fields, over one preallocated pool.
   PJRT_MAJOR sets the version that it claims. Every computation has one output, the size of its first input.
   With PJRT_PLATFORM there is no pool, with PJRT_LATE no result is ready at once, and PJRT_ERROR replaces the message.
   With PJRT_TEMPORARY_MIB, every computation takes that much while it runs. */
#include "sim.h"
#include <stdlib.h>
#include <string.h>

typedef struct { size_t bytes; int is_deleted; const char *error; } Buffer;
typedef uintptr_t Word;

static const size_t POOL_BYTES = 1000 * MIB;
static size_t used_bytes;

static Word new_buffer(Word *out, size_t bytes) {
    Buffer *buffer = calloc(1, sizeof *buffer);
    buffer->bytes = bytes;
    /* As on a real GPU, the call succeeds and the buffer holds the error. */
    void *block;
    if (getenv("PJRT_PLATFORM")) {
        if (cudaMalloc(&block, bytes)) buffer->error = "Failed to allocate request for 600.00MiB (629145600B) on device ordinal 0";
    } else if (used_bytes + bytes > POOL_BYTES) {
        buffer->error = getenv("PJRT_ERROR") ?: "Out of memory while trying to allocate 600.00MiB.";
    }
    if (!buffer->error) used_bytes += bytes;
    *out = (Word)buffer;
    return 0;
}

static void release(Buffer *buffer) {
    if (!buffer->is_deleted && !buffer->error) used_bytes -= buffer->bytes;
    buffer->is_deleted = 1;
}

static Word nothing(Word *fields) { (void)fields; return 0; }
static Word one(Word *fields) { fields[3] = 1; return 0; }
static Word message(Word *fields) { fields[3] = fields[2]; fields[4] = strlen((char *)fields[2]); return 0; }
static Word resource_exhausted(Word *fields) { *(int *)&fields[3] = 8; return 0; }
static Word is_ready(Word *fields) { *(char *)&fields[3] = !getenv("PJRT_LATE"); return 0; }
static Word memory_kind(Word *fields) { fields[3] = (Word) "device"; fields[4] = 6; return 0; }
static Word size(Word *fields) { fields[3] = ((Buffer *)fields[2])->bytes; return 0; }
static Word is_deleted(Word *fields) { *(char *)&fields[3] = ((Buffer *)fields[2])->is_deleted; return 0; }
static Word delete(Word *fields) { release((Buffer *)fields[2]); return 0; }
static Word destroy(Word *fields) { delete(fields); free((void *)fields[2]); return 0; }
static Word ready_event(Word *fields) { fields[3] = fields[2]; return 0; }
static Word event_error(Word *fields) { return (Word)((Buffer *)fields[2])->error; }
static Word on_ready(Word *fields) { ((void (*)(Word, Word))fields[3])(event_error(fields), fields[4]); return 0; }
static Word from_host(Word *fields) { return new_buffer(&fields[14], fields[3]); }

static Word create_client(Word *fields) {
    void *pool;
    (void)fields;
    return !getenv("PJRT_PLATFORM") && cudaMalloc(&pool, POOL_BYTES) ? (Word) "no pool" : 0;
}

static size_t temporary_bytes(void) { return atoi(getenv("PJRT_TEMPORARY_MIB") ?: "0") * MIB; }

static Word memory_stats(Word *fields) {
    if (fields[0] < 112) return (Word) "the structure is too short";
    fields[7] = temporary_bytes();
    return 0;
}

/* Executable 2 takes its input as a donation. */
static Word execute(Word *fields) {
    Buffer *input = **(Buffer ***)fields[4];
    if (fields[2] == 2) release(input);
    Word *out = *(Word **)fields[7];
    if (temporary_bytes() <= POOL_BYTES) return new_buffer(out, input->bytes);
    new_buffer(out, temporary_bytes());
    ((Buffer *)*out)->error = "Out of memory while trying to allocate 1.17GiB.";
    return 0;
}

const Word *GetPjrtApi(void) {
    static Word table[102] = {
        [0] = sizeof table, [5] = (Word)nothing, [6] = (Word)message, [15] = (Word)create_client, [27] = (Word)from_host,
        [36] = (Word)nothing, [41] = (Word)memory_kind, [45] = (Word)nothing, [49] = (Word)one, [56] = (Word)one,
        [60] = (Word)execute, [63] = (Word)destroy, [69] = (Word)size, [70] = (Word)one, [71] = (Word)one,
        [72] = (Word)delete, [73] = (Word)is_deleted, [77] = (Word)ready_event,
        [7] = (Word)resource_exhausted, [10] = (Word)nothing, [11] = (Word)is_ready, [12] = (Word)event_error,
        [13] = (Word)event_error, [14] = (Word)on_ready, [101] = (Word)memory_stats,
    };
    table[4] = (Word)115 << 32 | (getenv("PJRT_MAJOR") ? atoi(getenv("PJRT_MAJOR")) : 0);
    return table;
}

/* Reaches one call, at one depth, through callers that leave each other's return addresses on the stack. Each caller
   has a size of its own, so a stack taken for another shows in the totals. */
#include "hazard.h"
#include <alloca.h>

static NOINLINE void allocate(size_t bytes) { KEEP(bytes); }

/* Makes the stack pointer the same whoever calls, so only the chain of frame pointers tells them apart. */
static char *level;
static NOINLINE void levelled(size_t bytes) {
    char *padding = alloca((char *)__builtin_frame_address(0) - level);
    allocate(bytes);
    USE(padding);
}

static NOINLINE void realigned(size_t bytes) {
    _Alignas(256) char buffer[256];
    char *padding = alloca(buffer - level);
    allocate(bytes);
    USE(buffer);
    USE(padding);
}

static NOINLINE void deep(size_t bytes) {
    static int depth;
    if (depth++ < 100) deep(bytes);
    else levelled(bytes);
    depth--;
}

static void (*volatile middles[])(size_t) = {allocate, levelled, realigned, deep};

#define CALLER(name, number, frame_bytes) \
    static NOINLINE void name(int middle, int extra_bytes) { \
        char frame[frame_bytes], *extra = number > 2 ? alloca(extra_bytes) : frame; \
        middles[middle](number); \
        USE(frame); \
        USE(extra); \
    }
CALLER(caller_1, 1, 16)
CALLER(caller_2, 2, 16)
CALLER(caller_3, 3, 16)
CALLER(caller_4, 4, 16)
CALLER(caller_5, 5, 512)
static void (*volatile callers[])(int, int) = {caller_1, caller_2, caller_3, caller_4, caller_5};

int main(void) {
    use_device(0);
    level = (char *)__builtin_frame_address(0) - (32 << 10);
    srand(getpid());
    for (int round = 0; round < 5000; round++) callers[rand() % 5](rand() % 4, rand() % 8 * 64);
    print_account();
}

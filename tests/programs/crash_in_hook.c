/* Crashes inside a hook while other threads allocate. "driver": the driver does, holding its lock. "malloc": gpuleak's
   own bookkeeping does, in the given call to malloc, which then holds the heap's lock for ever. */
#include "hazard.h"

void *__libc_malloc(size_t bytes);
static _Thread_local int calls_to_crash;
static _Atomic int is_heap_locked, churning;
static int *volatile nowhere;

void *malloc(size_t bytes) {
    if (calls_to_crash && !--calls_to_crash) *nowhere = ++is_heap_locked;
    while (is_heap_locked) pause();
    return __libc_malloc(bytes);
}

static void *churn(void *unused) {
    use_device(0);
    for (churning++;; usleep(100)) CHURN(512);
    return unused;
}

int main(int count, char **arguments) {
    Address block;
    dump_no_core();
    use_device(0);
    KEEP(MIB);
    print_account();
    for (int index = 0; index < 4; index++) spawn(churn, 0);
    while (churning < 4) usleep(100);
    calls_to_crash = count > 2 ? atoi(arguments[2]) : 0;
    for (;;) CHECK(cuMemAlloc_v2(IS(arguments[1], "driver") ? (Address *)nowhere : &block, 2048) || cuMemFree_v2(block)); /* CRASHES */
}

/* For each line on stdin, times a round and prints its ns a call. A line is allocate, backtrace, launch, upload or threads N [CALLS]. */
#define _GNU_SOURCE
#include "clock.h"
#include "support.h"
#include <execinfo.h>
#include <pthread.h>

enum { FRAMES = 40, FORKS = 6, STACKS = 1 << FORKS, LAUNCHES = 50000 };
typedef void Work(void);
static int calls_per_stack = 100;

static NOINLINE void allocate(void) {
    Address block;
    CHECK(cuMemAlloc_v2(&block, 512) || cuMemFree_v2(block));
}

static NOINLINE void take_backtrace(void) {
    void *frames[2 * FRAMES];
    CHECK(backtrace(frames, 2 * FRAMES) < FRAMES);
}

static void descend(unsigned path, int depth, Work *work);
static NOINLINE void left(unsigned path, int depth, Work *work) { descend(path, depth, work); __asm__("nop"); }
static NOINLINE void right(unsigned path, int depth, Work *work) { descend(path, depth, work); __asm__("nop; nop"); }

static inline __attribute__((always_inline)) void descend(unsigned path, int depth, Work *work) {
    if (depth) (path & 1 ? left : right)(path >> 1, depth - 1, work);
    else work();
}

/* With the frames of `work`, of this and of the C library, the stacks are at least FRAMES deep. */
static NOINLINE void pass(Work *work) {
    for (int call = 0; call < STACKS * calls_per_stack; call++) left(call % STACKS, FRAMES - 6, work);
}

static void *thread_work(void *unused) {
    use_device(0);
    pass(allocate);
    return unused;
}

static double calls_in(const char *request) {
    static Handle kernel;
    if (!kernel && (IS(request, "launch\n") || IS(request, "upload\n"))) kernel = load_kernel(SIM_MODULE(0, 10));
    if (IS(request, "launch\n")) {
        for (int i = 0; i < LAUNCHES; i++) CHECK(launch(kernel));
        return LAUNCHES;
    }
    if (IS(request, "upload\n")) {
        static Address input, tokens[8];
        int (*upload)(Address, void *, size_t);
        CHECK(cuGetProcAddress("cuMemcpyHtoD", (void **)&upload, 13000, 0) || (!input && cuMemAlloc_v2(&input, 512)));
        for (int i = 0; i < LAUNCHES / 10; i++) CHECK(upload(input, tokens, sizeof tokens) || launch(kernel));
        return LAUNCHES / 10;
    }
    int count = 0;
    if (sscanf(request, "threads %d %d", &count, &calls_per_stack) < 1) {
        pass(IS(request, "allocate\n") ? allocate : take_backtrace);
        return STACKS * calls_per_stack;
    }
    pthread_t threads[count];
    for (int i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, thread_work, NULL));
    for (int i = 0; i < count; i++) CHECK(pthread_join(threads[i], NULL));
    return count * STACKS * calls_per_stack;
}

int main(int count, char **arguments) {
    Address kept; /* Without it, a real driver would map and unmap a page for each call. */
    use_device(0);
    CHECK(cuMemAlloc_v2(&kept, 512));
    for (int path = 0; count > 1 && IS(arguments[1], "fill") && path < 1 << 14; path++) left(path, 14, allocate);
    for (char request[32]; fgets(request, sizeof request, stdin); fflush(stdout)) {
        double began = now_ns(), calls = calls_in(request);
        printf("%f\n", (now_ns() - began) / calls);
    }
}

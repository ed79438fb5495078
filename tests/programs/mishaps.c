/* Leaks, lets the test do something to the recording, and goes on from 3,000 new stacks. Each argument adds a hazard. */
#include "support.h"
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

static char **hazards;
static volatile int is_done;
static sigjmp_buf recovery;

static int has(const char *hazard) {
    for (char **given = hazards; *given; given++)
        if (IS(*given, hazard)) return 1;
    return 0;
}

static NOINLINE void descend(unsigned path, int depth) {
    Address block;
    if (!depth) CHECK(cuMemAlloc_v2(&block, 512) || cuMemFree_v2(block));
    else if (path & 1) descend(path >> 1, depth - 1), ({ __asm__("nop"); });
    else descend(path >> 1, depth - 1), ({ __asm__("nop; nop"); });
}

static void *churn(void *context) {
    CHECK(cuCtxSetCurrent(*(Handle *)context));
    while (!is_done) descend(0, 0);
    return NULL;
}

static void recover(int signal) { siglongjmp(recovery, signal); }

/* The program's own bus error must still reach its handler, which it must still see as installed. */
static void fault(void) {
    struct sigaction seen;
    CHECK(sigaction(SIGBUS, NULL, &seen) || seen.sa_handler != recover || seen.sa_flags & SA_SIGINFO);
    volatile char *beyond = mmap(NULL, 1, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
    if (!sigsetjmp(recovery, 1)) CHECK(*beyond + 1);
}

int main(int count, char **arguments) {
    hazards = arguments + (count > 0);
    if (has("handler-first")) signal(SIGBUS, recover);
    Handle context = use_device(0);
    if (has("handler-last")) signal(SIGBUS, recover);
    if (sigsetjmp(recovery, 1)) return 98;
    sigset_t all;
    if (has("blocked")) CHECK(sigfillset(&all) || sigprocmask(SIG_BLOCK, &all, NULL));
    pthread_t threads[3];
    for (int index = 0; index < 3 * has("threads"); index++) pthread_create(&threads[index], NULL, churn, &context);
    Address block;
    for (int step = 0; step < 100 * !has("healthy"); step++) {
        CHECK(cuMemAlloc_v2(&block, MIB)); /* LEAKS */
        descend(0, 0);
    }
    wait_for_test();
    if (has("exit")) return 0;
    if (has("terminate")) raise(SIGTERM);
    if (has("limit")) CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100}));
    for (unsigned path = 0; path < 3000; path++) descend(path, 12);
    for (int step = 0; step < 10 * !has("healthy"); step++) CHECK(cuMemAlloc_v2(&block, 512));
    if (has("run-out")) CHECK(!cuMemAlloc_v2(&block, 1ul << 50));
    if (has("handler-first") || has("handler-last")) fault();
    is_done = 1;
    for (int index = 0; index < 3 * has("threads"); index++) pthread_join(threads[index], NULL);
    puts("done");
}

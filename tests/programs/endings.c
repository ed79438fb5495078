/* Keeps 3 MiB, then ends in the way that its argument names. */
#include "refuse.h"
#include "support.h"
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#ifdef __aarch64__
#define ILLEGAL "udf 0"
#define BREAK "brk 0"
/* Arm's division by zero does not trap. */
#define DIVIDE(number, by) ((by) ? (number) / (by) : raise(SIGFPE))
#else
#define ILLEGAL "ud2"
#define BREAK "int3"
#define DIVIDE(number, by) ((number) / (by))
#endif

static volatile int zero, seven = 7, *volatile nowhere;

static NOINLINE int overflow(int depth) {
    volatile char frame[512] = {depth};
    return zero ? 0 : overflow(depth + 1) + frame[0];
}

static void *idle(void *unused) { return unused; }

/* glibc notices the damage, and aborts, while it holds the heap's lock. It takes that only once there are threads. */
static NOINLINE void corrupt_heap(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, idle, NULL) || pthread_join(thread, NULL));
    volatile size_t *volatile block = malloc(5000);
    void *volatile fence = malloc(5000);
    free((void *)block);
    block[-1] = 1;
    fence = malloc(6000); /* IN MALLOC */
    CHECK(fence);
}

static void exit_quietly(int number) { _exit(number + 1); }

static void raise_again(int number) {
    CHECK(write(STDOUT_FILENO, "handled\n", 8) != 8);
    signal(number, SIG_DFL);
    raise(number);
}

static NOINLINE void end(const char *how) {
    volatile char *past_the_end = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
    if (IS(how, "exit")) exit(3);
    if (IS(how, "_exit")) _exit(4);
    if (IS(how, "segv")) *nowhere = 1; /* segv */
    if (IS(how, "overflow")) zero = overflow(0);
    if (IS(how, "abort")) abort(); /* abort */
    if (IS(how, "bus")) zero = *past_the_end; /* bus */
    if (IS(how, "ill")) __asm__ volatile(ILLEGAL); /* ill */
    if (IS(how, "fpe")) zero = DIVIDE(seven, zero); /* fpe */
    if (IS(how, "trap")) __asm__ volatile(BREAK);
    if (IS(how, "sys")) CHECK(refuse(SYS_getsid, SECCOMP_RET_TRAP) || !getsid(0));
    for (int number = 1; number < SIGCHLD && IS(how, "raise-all"); number++) CHECK(raise(number));
    if (IS(how, "malloc")) corrupt_heap();
    if (IS(how, "own-exit")) CHECK(signal(SIGTERM, exit_quietly) != SIG_DFL || raise(SIGTERM));
    if (IS(how, "own-raise")) CHECK(signal(SIGTERM, raise_again) != SIG_DFL || raise(SIGTERM));
    if (IS(how, "wait")) wait_for_test();
}

int main(int count, char **arguments) {
    void *block;
    CHECK(count != 2 || setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    CHECK(setrlimit(RLIMIT_STACK, &(struct rlimit){MIB, MIB}));
    /* A test runner started by nohup, or in the background, passes on ignored signals. */
    signal(SIGHUP, SIG_DFL);
    CHECK(cudaMalloc(&block, 2 * MIB)); /* FIRST */
    CHECK(cudaMalloc(&block, MIB)); /* SECOND */
    CHECK(cudaMalloc(&block, 5 * MIB) || cudaFree(block)); /* FREED */
    if (!IS(arguments[1], "wait")) CHECK(puts("working") < 0 || fflush(stdout));
    end(arguments[1]); /* ENDS */
    puts("finished");
}

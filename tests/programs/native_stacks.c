/* Allocates under awkward frames. For each block it prints the size, then its callers as backtrace() sees them. */
#define _GNU_SOURCE
#include "support.h"
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>

/* Where a signal arrived. Unlike a return address, that is not one past its instruction. */
static void *interrupted;

static NOINLINE void allocate(size_t bytes) {
    void *frames[100], *block;
    CHECK(cudaMalloc(&block, bytes));
    printf("%zu", bytes);
    for (int index = 1, count = backtrace(frames, 100); index < count; index++) {
        Dl_info symbol;
        struct link_map *module;
        /* An emulator's code to return from a handler is in no module. */
        if (!dladdr1(frames[index], &symbol, (void **)&module, RTLD_DL_LINKMAP)) continue;
        printf(" %zu", (size_t)frames[index] - (frames[index] != interrupted) - module->l_addr);
    }
    puts("");
}

/* Keeps a variable in memory, and the call before it from becoming a jump. */
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static NOINLINE void recurse(int depth) {
    if (depth) recurse(depth - 1);
    else allocate(1);
    USE(&depth);
}

static NOINLINE void realigned(void) {
    _Alignas(256) char buffer[256] = {0};
    allocate(2);
    USE(buffer);
}

/* GCC finds this frame's caller through a DWARF expression. */
static NOINLINE void realigned_and_variable(int bytes) {
    _Alignas(256) char buffer[256] = {0};
    char *variable = memset(alloca(bytes), 0, bytes);
    allocate(3);
    USE(buffer);
    USE(variable);
}

static int compare(const void *first, const void *second) { allocate(4); return first != second; }
static void *in_thread(void *unused) { allocate(5); return unused; }

static void in_handler(int number, siginfo_t *details, void *context) {
#ifdef __aarch64__
    interrupted = (void *)((ucontext_t *)context)->uc_mcontext.pc;
#else
    interrupted = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#endif
    allocate(6);
    USE(&number);
    USE(details);
}

int main(int count, char **arguments) {
    pthread_t thread;
    char pair[2] = {0};
    recurse(20);
    realigned();
    realigned_and_variable(count * 100);
    qsort(pair, 2, 1, compare);
    CHECK(pthread_create(&thread, NULL, in_thread, arguments) || pthread_join(thread, NULL));
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = in_handler, .sa_flags = SA_SIGINFO}, NULL);
    raise(SIGUSR1);
}

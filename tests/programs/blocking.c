/* Blocks SIGBUS in the way that its first argument names, empties its own recording and at once makes the call that the
   second names: "block", "launch" or "tensor". The way "never" counts tensors where a change of mask is fatal, and
   "sent" has a SIGBUS pending instead. With -DLIBRARY, this is the function of PyTorch's that gpuleak hooks. */
#define _GNU_SOURCE
#include "refuse.h"
#include "support.h"
#include <glob.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

void report_usage(Address address, long bytes, size_t allocated, size_t reserved, short device)
    __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

#ifdef LIBRARY
void report_usage(Address address, long bytes, size_t allocated, size_t reserved, short device) {
    (void)address, (void)bytes, (void)allocated, (void)reserved, (void)device;
}
#else
static const char *call;
static Handle context, kernel;
static sigset_t all, none;

static void work(void) {
    Address block;
    for (int step = 0; step < 200; step++) {
        if (IS(call, "block")) CHECK(cuMemAlloc_v2(&block, MIB) || cuMemFree_v2(block));
        if (IS(call, "launch")) CHECK(launch(kernel));
        if (IS(call, "tensor")) report_usage(512, 512, 0, 0, 1), report_usage(512, -512, 0, 0, 1);
    }
}

static void finish(void) {
    glob_t found;
    sigset_t mask;
    CHECK(glob("gpuleak-out/*.gpuleak", 0, NULL, &found) || truncate(found.gl_pathv[0], 0));
    work();
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) || !sigismember(&mask, SIGBUS));
    exit(puts("done") < 0);
}

static void finish_in_handler(int number) { number ? finish() : (void)0; }

static void *finish_in_thread(void *unused) { return CHECK(cuCtxSetCurrent(context)), finish(), unused; }

static void block_by(const char *way) {
    static sigjmp_buf place;
    static ucontext_t next, saved;
    static char stack[256 << 10];
    pthread_t thread;
    if (IS(way, "sigprocmask")) sigprocmask(SIG_BLOCK, &all, NULL);
    if (IS(way, "pthread_sigmask")) pthread_sigmask(SIG_SETMASK, &all, NULL);
    if (IS(way, "sighold")) sighold(SIGBUS);
    if (IS(way, "sigset")) sigset(SIGBUS, SIG_HOLD);
    if (IS(way, "sigblock")) sigblock(~0);
    if (IS(way, "thread")) {
        CHECK(sigprocmask(SIG_BLOCK, &all, NULL) || pthread_create(&thread, NULL, finish_in_thread, NULL));
        pthread_join(thread, NULL);
    }
    if (IS(way, "handler")) {
        CHECK(sigaction(SIGCHLD, &(struct sigaction){.sa_handler = finish_in_handler, .sa_mask = all}, NULL));
        raise(SIGCHLD);
    }
    if (IS(way, "sigsuspend")) {
        CHECK(sighold(SIGUSR1) || signal(SIGUSR1, finish_in_handler) == SIG_ERR || raise(SIGUSR1));
        sigdelset(&all, SIGUSR1), sigsuspend(&all);
    }
    if (IS(way, "siglongjmp")) {
        sigprocmask(SIG_BLOCK, &all, NULL);
        if (!sigsetjmp(place, 1)) sigprocmask(SIG_SETMASK, &none, NULL), work(), siglongjmp(place, 1);
    }
    if (IS(way, "swapcontext")) {
        getcontext(&next);
        next.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, next.uc_sigmask = all;
        makecontext(&next, finish, 0), swapcontext(&saved, &next);
    }
}

int main(int count, char **arguments) {
    CHECK(count != 3 || sigfillset(&all));
    call = arguments[2], context = use_device(0), kernel = load_kernel("code");
    work();
    if (IS(arguments[1], "never")) {
        sigprocmask(SIG_BLOCK, &all, NULL), work(), sigprocmask(SIG_SETMASK, &none, NULL), work();
        CHECK(refuse(SYS_rt_sigprocmask, SECCOMP_RET_KILL_PROCESS));
        work();
        syscall(SYS_exit_group, 0);
    }
    if (IS(arguments[1], "sent")) {
        siginfo_t info;
        CHECK(sigprocmask(SIG_BLOCK, &all, NULL) || kill(getpid(), SIGBUS));
        work();
        return sigwaitinfo(&all, &info) != SIGBUS || info.si_pid != getpid();
    }
    block_by(arguments[1]);
    finish();
}
#endif

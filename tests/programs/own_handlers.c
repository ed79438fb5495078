/* Sets up signals as its first argument names, "before" or "after" it allocates 3 MiB, and prints what it sees. */
#define _GNU_SOURCE
#include "support.h"
#include <assert.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* glibc's own, which no hook sees. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static volatile int *volatile nowhere;
static sigjmp_buf recovery;
static struct sigaction previous;

static void note(int number, siginfo_t *info, void *context);

static void show(int number) {
    struct sigaction action;
    CHECK(sigaction(number, NULL, &action));
#ifdef __aarch64__
    /* glibc sets none here, and hands the kernel whatever was on its stack. */
    action.sa_restorer = NULL;
#endif
    const char *handler = action.sa_handler == SIG_DFL ? "default" : action.sa_sigaction == note ? "note" : "other";
    printf("%d: %s, flags %x, masks USR1 %d, restorer %d\n", number, handler, action.sa_flags,
           sigismember(&action.sa_mask, SIGUSR1), !!action.sa_restorer);
}

static void note(int number, siginfo_t *info, void *context) {
    sigset_t blocked;
    CHECK(!context || sigprocmask(SIG_BLOCK, NULL, &blocked));
    printf("code %d, blocked %d %d %d\n", info->si_code, sigismember(&blocked, number), sigismember(&blocked, SIGUSR1),
           sigismember(&blocked, SIGUSR2));
    show(number);
}

static void recover(int number) { siglongjmp(recovery, number); }

static void raise_again(int number) { CHECK(signal(number, SIG_DFL) == SIG_ERR || raise(number)); }

static void pass_on(int number, siginfo_t *info, void *context) {
    if (previous.sa_handler != SIG_DFL) previous.sa_sigaction(number, info, context);
}

static void set(int number, void *handler, int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaddset(&action.sa_mask, SIGUSR1) || sigaction(number, &action, NULL));
}

static void set_up(const char *how) {
    if (IS(how, "one-shot")) set(SIGSEGV, note, SA_RESETHAND | SA_NODEFER);
    if (IS(how, "one-shot-term")) set(SIGTERM, note, SA_RESETHAND);
    if (IS(how, "assert") || IS(how, "raise-abort")) set(SIGABRT, note, 0);
    if (IS(how, "one-shot-abort")) set(SIGABRT, note, SA_RESETHAND);
    if (IS(how, "abort-again")) set(SIGABRT, raise_again, 0);
    if (IS(how, "recover")) set(SIGABRT, recover, 0), set(SIGSEGV, recover, 0);
    if (IS(how, "defaults") || IS(how, "vfork")) set(SIGTERM, SIG_DFL, SA_NODEFER), signal(SIGQUIT, SIG_DFL);
    if (IS(how, "old-calls")) printf("%d\n", sigset(SIGTERM, SIG_DFL) == SIG_DFL && sysv_signal(SIGTERM, SIG_DFL) == SIG_DFL);
    if (IS(how, "chain")) CHECK(__sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &previous));
}

static void reset_in_vfork_child(void) {
    if (!vfork()) set(SIGTERM, SIG_DFL, SA_RESTART), _exit(0);
    wait(NULL);
}

static NOINLINE void provoke(const char *how) {
    if (IS(how, "one-shot")) *nowhere = 1; /* one-shot */
    if (IS(how, "one-shot-term")) raise(SIGTERM), raise(SIGTERM);
    if (IS(how, "assert")) assert(nowhere); /* assert */
    if (IS(how, "one-shot-abort") || IS(how, "abort-again")) abort();
    if (IS(how, "raise-abort")) raise(SIGABRT);
    if (IS(how, "recover") && !sigsetjmp(recovery, 1)) abort();
    if (IS(how, "recover") && !sigsetjmp(recovery, 1)) *nowhere = 1;
    if (IS(how, "vfork")) reset_in_vfork_child();
    if (IS(how, "old-calls") || IS(how, "chain")) raise(SIGTERM);
}

int main(int count, char **arguments) {
    void *block;
    CHECK(count != 3 || setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) || setvbuf(stdout, NULL, _IONBF, 0));
    if (IS(arguments[2], "before")) set_up(arguments[1]);
    CHECK(cudaMalloc(&block, 3 * MIB));
    if (IS(arguments[2], "after")) set_up(arguments[1]);
    for (int number = 1; number < 32; number++) show(number);
    provoke(arguments[1]);
    for (int number = 1; number < 32; number++) show(number);
}

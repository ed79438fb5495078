/* A job with things that are its own.
     hold   has memory, 2 files and a full stderr; after a line from the test, it becomes a program that waits
     reap   is a subreaper for two seconds, and says what it saw of children */
#define _GNU_SOURCE
#include "support.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static volatile int signals;

static void count_signal(int number) { signals += number == SIGCHLD; }

static void hold(const char *self) {
    CHECK(mmap(NULL, 256 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED);
    CHECK(dup2(open("lock", O_RDWR | O_CREAT, 0600), 900) < 0);
    CHECK(fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK));
    while (write(STDERR_FILENO, "a log line\n", 11) > 0) continue;
    CHECK(fcntl(STDERR_FILENO, F_SETFL, 0));
    wait_for_test();
    execl(self, self, "wait", NULL);
}

static void reap(void) {
    int has_child = 0;
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) || signal(SIGCHLD, count_signal) == SIG_ERR);
    for (int step = 0; step < 2000; step++) has_child |= waitpid(-1, NULL, WNOHANG) >= 0 || errno != ECHILD, usleep(1000);
    printf("%d signals, %s child\n", signals, has_child ? "a" : "no");
}

int main(int count, char **arguments) {
    Address block;
    CHECK(count != 2);
    if (IS(arguments[1], "wait")) return wait_for_test(), 0;
    use_device(0);
    CHECK(cuMemAlloc_v2(&block, MIB));
    if (IS(arguments[1], "hold")) hold(arguments[0]);
    else reap();
}

/* Takes memory on the first card, real or simulated, and prints the ids of the processes that then hold the card.
     running   waits
     forks     waits beside two forked children, and a third that closes its descriptors and is not printed
     zombie    ends its main thread only
     idle      starts CUDA and takes nothing
     private   as "forks", but nobody may read its descriptors */
#define _GNU_SOURCE
#include "support.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define DRIVER(function) ((__typeof__(&function))dlsym(driver, #function))
enum { LARGE_MIB = 192, SMALL_MIB = 64, MAX_DESCRIPTOR = 1024 };

/* What the real driver does: it opens every card, whichever is used. */
static void open_stand_ins(const char *root, size_t bytes) {
    const char *nodes[] = {"nvidiactl", "nvidia-uvm", "nvidia0", "nvidia1"};
    char path[4096];
    for (int i = 0; i < 4; i++) {
        snprintf(path, sizeof path, "%s/dev/%s", root, nodes[i]);
        CHECK(open(path, O_RDONLY | O_CREAT, 0666) < 0);
    }
    snprintf(path, sizeof path, "%s/0-%d-%zu", getenv("SIM_HOLDINGS"), getpid(), bytes);
    if (bytes) CHECK(flock(open(path, O_RDONLY | O_CREAT, 0666), LOCK_EX));
}

/* Long enough for any test, and no litter if the test itself is killed. */
static void *linger(void *unused) {
    for (unsigned left_s = 300; left_s;) left_s = sleep(left_s);
    _exit(unused != NULL);
}

static pid_t fork_child(int keeps_descriptors) {
    int ready[2];
    char nothing;
    CHECK(pipe(ready));
    pid_t child = fork();
    CHECK(child < 0);
    if (!child) {
        for (int file = 3; !keeps_descriptors && file < MAX_DESCRIPTOR; file++)
            if (file != ready[1]) close(file);
        close(ready[1]);
        linger(NULL);
    }
    CHECK(close(ready[1]) || read(ready[0], &nothing, 1) || close(ready[0]));
    return child;
}

int main(int count, char **arguments) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(count != 2 || !driver || DRIVER(cuInit)(0));
    const char *mode = arguments[1], *root = getenv("GPULEAK_TEST_ROOT");
    if (!IS(mode, "idle")) {
        Handle context;
        Address large, small;
        CHECK(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) || DRIVER(cuCtxSetCurrent)(context));
        CHECK(DRIVER(cuMemAlloc_v2)(&small, SMALL_MIB * MIB)); /* SMALL */
        CHECK(DRIVER(cuMemAlloc_v2)(&large, LARGE_MIB * MIB)); /* LARGE */
    }
    if (root) open_stand_ins(root, IS(mode, "idle") ? 0 : (LARGE_MIB + SMALL_MIB) * MIB);
    if (IS(mode, "private")) CHECK(prctl(PR_SET_DUMPABLE, 0));
    printf("%d", getpid());
    if (IS(mode, "forks") || IS(mode, "private")) {
        for (int i = 0; i < 2; i++) printf(" %d", fork_child(1));
        fork_child(0);
    }
    puts("");
    fflush(stdout);
    if (IS(mode, "zombie")) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, linger, NULL));
        syscall(SYS_exit, 0);
    }
    linger(NULL);
}

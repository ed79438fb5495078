/* 64 threads keep 1 MiB each and churn, while others fork, load and unload a library, end and send signals.
   Arguments: the library, and "join", "exit" or "term". The last two end the process with every thread still at work. */
#include "hazard.h"
#include <dlfcn.h>

enum { THREADS = 64, FORKS = 3 };
static pthread_t workers[THREADS];
static _Atomic int have_kept, forks, is_calm;
static _Atomic long churned;

static void *work(void *unused) {
    use_device(0);
    KEEP(MIB); /* KEPT */
    have_kept++;
    /* It slows down after a while, to leave the reporters some time. */
    for (int round = 1; !is_calm; round++, churned++) {
        CHURN(512); /* CHURNS */
        if (round % 20 == 0 || round > 400) usleep(round > 400 ? 20000 : 1000);
    }
    return unused;
}

static void *allocate_once(void *unused) { use_device(0); CHURN(512); return unused; }
static void *come_and_go(void *unused) {
    for (; !is_calm; usleep(1000)) CHECK(pthread_join(spawn(allocate_once, 0), NULL));
    return unused;
}

static void *load(void *path) {
    for (; !is_calm; usleep(1000)) {
        void *library = dlopen(path, RTLD_NOW);
        int (*churn)(void) = library ? dlsym(library, "churn") : NULL;
        CHECK(!churn || !use_device(0) || churn() || dlclose(library));
    }
    return NULL;
}

static void *fork_children(void *unused) {
    for (use_device(0); forks < FORKS; forks++) {
        pid_t child = fork();
        if (!child) {
            alarm(40);
            if (forks == 1) KEEP(3 * MIB);
            _exit(0);
        }
        expect_success_of(child);
    }
    return unused;
}

static void ignore(int number) { (void)number; }

int main(int count, char **arguments) {
    CHECK(count != 3 || sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    CHECK(cuInit(0));
    for (int index = 0; index < THREADS; index++) workers[index] = spawn(work, 0);
    pthread_t others[] = {spawn(come_and_go, 0), spawn(load, (size_t)arguments[1]), spawn(fork_children, 0)};
    for (int index = 0; have_kept < THREADS || forks < FORKS; index++, usleep(200))
        CHECK(pthread_kill(index % 4 ? workers[index % THREADS] : others[index / 4 % 2], SIGUSR1));
    if (IS(arguments[2], "exit")) exit(3);
    if (IS(arguments[2], "term")) CHECK(kill(getpid(), SIGTERM) || sleep(40));
    is_calm = 1;
    for (int index = 0; index < THREADS; index++) CHECK(pthread_join(workers[index], NULL));
    for (int index = 0; index < 3; index++) CHECK(pthread_join(others[index], NULL));
    print_account();
    printf("%ld\n", churned);
}

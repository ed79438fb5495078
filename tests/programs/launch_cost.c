/* Prints the time that the preloaded library adds to a repeated launch. Rounds through the hook alternate with rounds
   straight into the simulated driver, on one core, and the median is taken. From the tests folder:

   python3 -c 'import harness as h; print(h.run([h.build_with_driver("launch_cost.c")]).stdout)' */
#define _GNU_SOURCE
#include "support.h"
#include <sched.h>
#include <time.h>

enum { ROUNDS = 201, LAUNCHES = 50000 };
typedef __typeof__(cuLaunchKernel) *Launcher;

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static NOINLINE double ns_per_launch(Launcher launcher, Handle kernel) {
    double began = now_ns();
    for (int i = 0; i < LAUNCHES; i++) CHECK(launcher(kernel, 1, 1, 1, 1, 1, 1, 0, 0, NULL, NULL));
    return (now_ns() - began) / LAUNCHES;
}

static int compare(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median(double *rounds) {
    qsort(rounds, ROUNDS, sizeof *rounds, compare);
    return rounds[ROUNDS / 2];
}

int main(void) {
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    CHECK(sched_setaffinity(0, sizeof core, &core));
    use_device(0);
    Handle kernel = load_kernel(SIM_MODULE(0, 10));
    Launcher unhooked = sim_unhooked_launch();
    double hooked[ROUNDS], direct[ROUNDS], added[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        hooked[round] = ns_per_launch(cuLaunchKernel, kernel);
        direct[round] = ns_per_launch(unhooked, kernel);
        added[round] = hooked[round] - direct[round];
    }
    printf("hooked %.1f ns, direct %.1f ns, added %.1f ns\n", median(hooked), median(direct), median(added));
}

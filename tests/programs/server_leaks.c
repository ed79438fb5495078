/* A server that leaks: "late N" after N healthy allocations until it runs out, or "random SEED LEAKS" on an error path. */
#include "support.h"
#include <signal.h>

enum { REQUESTS = 20000 };

static NOINLINE void serve(int is_faulty) {
    Address input, output;
    if (cuMemAlloc_v2(&input, 1 << 20)) exit(2);
    if (cuMemAlloc_v2(&output, (1 + lrand48() % 32) << 20)) exit(2); /* LEAKS */
    CHECK(cuMemFree_v2(input) || (!is_faulty && cuMemFree_v2(output)));
}

int main(int count, char **arguments) {
    CHECK(count < 3);
    long number = atol(arguments[2]);
    srand48(number);
    use_device(0);
    for (long made = 0; IS(arguments[1], "late"); made += 2) serve(made >= number);
    for (int i = 0; i < REQUESTS; i++) serve(lrand48() % REQUESTS < atol(arguments[3]));
    raise(SIGTERM);
}

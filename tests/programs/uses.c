/* Piles and idle blocks that only the arguments of launches and copies tell apart. The first argument picks one. */
#include "support.h"

enum { STEPS = 200, BLOCK_BYTES = 1 << 20, STEADY_LAUNCHES = 100000 };
static Handle kernel;
static Address weights, results[STEPS];

static NOINLINE void step(Address output) {
    Address scratch;
    CHECK(cuMemAlloc_v2(&scratch, BLOCK_BYTES));
    CHECK(launch_on(kernel, weights, scratch) || launch_on(kernel, scratch, output) || cuMemFree_v2(scratch));
}

static NOINLINE void collect(void) {
    for (int i = 0; i < STEPS; i++) {
        Address scratch;
        CHECK(cuMemAlloc_v2(&scratch, BLOCK_BYTES));
        CHECK(cuMemAlloc_v2(&results[i], BLOCK_BYTES)); /* PILE */
        CHECK(launch_on(kernel, weights, scratch) || launch_on(kernel, scratch, results[i]) || cuMemFree_v2(scratch));
    }
}

static NOINLINE void work_steadily(void) {
    for (int i = 0; i < STEADY_LAUNCHES / 2; i++) step(0);
}

static NOINLINE void sum_up(void) {
    Address sum;
    CHECK(cuMemAlloc_v2(&sum, 512));
    /* An address in the middle of a block counts too. */
    for (int i = 0; i < STEPS; i++) CHECK(launch_on(kernel, results[i] + 4096, sum));
    CHECK(cuMemFree_v2(sum));
}

/* CUDA has no realloc, so an array grows by a copy into a longer one. */
static NOINLINE int append(int is_needed) {
    Address array = 0, longer;
    for (size_t i = 0; i < STEPS; i++) {
        CHECK(cuMemAlloc_v2(&longer, (i + 1) * BLOCK_BYTES)); /* APPENDED */
        if (array) CHECK(cuMemcpyDtoD_v2(longer, array, i * BLOCK_BYTES) || cuMemFree_v2(array));
        array = longer;
        step(is_needed ? array : 0);
    }
    return cuMemFree_v2(array) || cuMemFree_v2(weights);
}

static NOINLINE int run_out(int is_needed) {
    Address table, request;
    CHECK(cuMemAlloc_v2(&table, 5000ull << 20)); /* TABLE */
    CHECK(launch_on(kernel, table, 0));
    for (int i = 0; i < STEADY_LAUNCHES / 2; i++) step(is_needed ? table : 0);
    return cuMemAlloc_v2(&request, 4000ull << 20);
}

int main(int count, char **arguments) {
    const char *shape = count > 1 ? arguments[1] : "";
    char host[8];
    use_device(0);
    kernel = load_kernel(SIM_MODULE(0, 0));
    CHECK(cuMemAlloc_v2(&weights, BLOCK_BYTES));
    if (IS(shape, "idle") || IS(shape, "needed")) return run_out(IS(shape, "needed"));
    if (IS(shape, "appended") || IS(shape, "attended")) return append(IS(shape, "attended"));
    for (int i = 0; strstr(shape, "streams") && i < STEPS; i++) {
        Handle stream;
        CHECK(cuStreamCreate(&stream, 0)); /* STREAMS */
        step(0);
    }
    if (IS(shape, "early-streams")) work_steadily();
    if (strstr(shape, "streams")) return cuMemFree_v2(weights);
    if (strstr(shape, "late")) work_steadily();
    collect();
    if (strstr(shape, "early")) work_steadily();
    if (strstr(shape, "summed")) sum_up();
    for (int i = 0; strstr(shape, "copied") && i < STEPS; i++) CHECK(cuMemcpyDtoH_v2(host, results[i], sizeof host));
    for (int i = 0; i < STEPS; i++) CHECK(cuMemFree_v2(results[i]));
    CHECK(cuMemFree_v2(weights));
    if (strstr(shape, "abruptly")) _exit(0);
}

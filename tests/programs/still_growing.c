/* Grows until it is killed, so often that every snapshot of its uses is out of date. The argument says how: "array" makes
   one array anew and larger, "pile" adds a block. With "-read" after it, the work reads what has grown. */
#include "support.h"

enum { ROUNDS = 30000, STEPS_IN_A_ROUND = 2, GAIN_BYTES = 256 << 10 };
static Address kept[ROUNDS];

int main(int count, char **arguments) {
    CHECK(count != 2);
    int is_array = !!strstr(arguments[1], "array"), is_read = !!strstr(arguments[1], "-read");
    use_device(0);
    Handle kernel = load_kernel(SIM_MODULE(0, 0));
    for (size_t round = 0; round < ROUNDS; round++) {
        CHECK(cuMemAlloc_v2(&kept[round], (is_array ? round + 1 : 1) * GAIN_BYTES));
        CHECK(launch_on(kernel, kept[round], 0));
        if (is_array && round)
            CHECK(cuMemcpyDtoD_v2(kept[round], kept[round - 1], round * GAIN_BYTES) || cuMemFree_v2(kept[round - 1]));
        for (int step = 0; step < STEPS_IN_A_ROUND; step++) {
            Address scratch, input = kept[is_array ? round : rand() % (round + 1)];
            CHECK(cuMemAlloc_v2(&scratch, MIB) || launch_on(kernel, is_read ? input : 0, scratch) || cuMemFree_v2(scratch));
            usleep(1000);
        }
    }
}

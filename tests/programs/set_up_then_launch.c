/* Allocates 200 buffers at one line: with "first" before the launches, and with "between" among them. The second
   argument, "free" or "keep", is what happens to them at the end. */
#include "support.h"

enum { BUFFERS = 200, LAUNCHES_EACH = 100 };

int main(int count, char **arguments) {
    Address buffers[BUFFERS];
    CHECK(count != 3);
    use_device(0);
    Handle kernel = load_kernel(SIM_MODULE(0, 0));
    int between = IS(arguments[1], "between") ? LAUNCHES_EACH : 0;
    for (int i = 0; i < BUFFERS; i++) {
        CHECK(cuMemAlloc_v2(&buffers[i], 2 * MIB)); /* BUFFERS */
        for (int j = 0; j < between; j++) CHECK(launch(kernel));
    }
    for (int i = 0; i < BUFFERS * (LAUNCHES_EACH - between); i++) CHECK(launch(kernel));
    for (int i = 0; i < BUFFERS && IS(arguments[2], "free"); i++) CHECK(cuMemFree_v2(buffers[i]));
}

/* A job of 100 steps a second, until stdin closes. The argument is leak, plateau or failing. */
#include "support.h"
#include <poll.h>

int main(int count, char **arguments) {
    Address scratch, cache[64] = {0};
    CHECK(count != 2);
    use_device(0);
    for (int step = 0; !poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 10); step++) {
        Address *slot = &cache[step % 64];
        CHECK(cuMemAlloc_v2(&scratch, MIB) || cuMemFree_v2(scratch));
        if (IS(arguments[1], "leak")) CHECK(cuMemAlloc_v2(slot, MIB)); /* LEAKS */
        if (IS(arguments[1], "plateau")) CHECK(cuMemFree_v2(*slot) || cuMemAlloc_v2(slot, MIB));
        if (IS(arguments[1], "failing")) CHECK(!cuMemAlloc_v2(slot, 9000 * MIB)); /* FAILS */
    }
    for (int slot = 0; slot < 64; slot++) CHECK(cuMemFree_v2(cache[slot]));
}

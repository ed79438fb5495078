/* Calls a driver that it is linked to. */
#include "support.h"

int main(void) {
    Address kept, freed;
    use_device(0);
    CHECK(cuMemAlloc_v2(&kept, 3 * MIB)); /* KEPT */
    CHECK(cuMemAlloc_v2(&freed, MIB) || cuMemFree_v2(freed));
}

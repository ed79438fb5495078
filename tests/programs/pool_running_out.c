/* Runs out of memory in or beside a CNMeM pool, on a card of 8 GiB, in the way that the argument names. */
#include "support.h"

typedef struct { int device; size_t bytes; } PoolOnDevice;
int cnmemInit(int count, const PoolOnDevice *pools, unsigned flags);
int cnmemMalloc(void **out, size_t bytes, Handle stream);
int cnmemFree(void *pointer, Handle stream);

static void *array;

static void reserve(size_t mib) { CHECK(cnmemInit(1, &(PoolOnDevice){0, mib * MIB}, 0)); }

static int ask_outside(size_t used_mib) {
    Address block;
    reserve(7000);
    CHECK(cnmemMalloc(&array, used_mib * MIB, 0));
    return cuMemAlloc_v2(&block, 2000 * MIB); /* OUTSIDE */
}

static int fill_pool(void) {
    reserve(1000);
    CHECK(cnmemMalloc(&array, 600 * MIB, 0));
    return cnmemMalloc(&array, 500 * MIB, 0);
}

static int fragment(void) {
    void *large[4];
    reserve(1000);
    for (int i = 0; i < 4; i++) {
        CHECK(cnmemMalloc(&large[i], 249 * MIB, 0));
        CHECK(cnmemMalloc(&array, MIB, 0)); /* PINS */
    }
    for (int i = 0; i < 4; i++) CHECK(cnmemFree(large[i], 0));
    return cnmemMalloc(&array, 400 * MIB, 0); /* NO_HOLE */
}

static int fill_pool_beside_graph(void) {
    Handle stream, graph;
    CHECK(cuStreamCreate(&stream, 0) || cuStreamBeginCapture_v2(stream, CAPTURE_RELAXED));
    for (int segment = 0; segment < 4; segment++) reserve(300);
    CHECK(cuStreamEndCapture(stream, &graph));
    return fill_pool();
}

int main(int count, char **arguments) {
    CHECK(count != 2);
    const char *how = arguments[1];
    use_device(0);
    if (IS(how, "idle-pool")) return !!ask_outside(100);
    if (IS(how, "busy-pool")) return !!ask_outside(6900);
    if (IS(how, "fragment")) return !!fragment();
    return !!(IS(how, "graph") ? fill_pool_beside_graph() : fill_pool());
}

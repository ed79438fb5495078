/* Uses a pool of 1000 MiB as Theano's old backend does. The argument is leak, drop, too-big or no-room. */
#include "support.h"

typedef struct { int device; size_t bytes; } PoolOnDevice;
int cnmemInit(int count, const PoolOnDevice *pools, unsigned flags);
int cnmemMalloc(void **out, size_t bytes, Handle stream);
int cnmemFree(void *pointer, Handle stream);

int main(int count, char **arguments) {
    void *array;
    CHECK(count != 2);
    PoolOnDevice pool = {.device = 1, .bytes = (IS(arguments[1], "no-room") ? 100000 : 1000) * MIB};
    if (cnmemInit(1, &pool, 0)) return 1; /* INIT */
    if (IS(arguments[1], "too-big")) {
        CHECK(cnmemMalloc(&array, 600 * MIB, 0)); /* HOLDER */
        CHECK(!cnmemMalloc(&array, 500 * MIB, 0)); /* REQUEST */
        return 1;
    }
    for (int step = 0; step < 300; step++) {
        CHECK(cnmemMalloc(&array, MIB, 0)); /* LEAK */
        if (IS(arguments[1], "drop")) CHECK(cnmemFree(array, 0));
    }
    return 0;
}

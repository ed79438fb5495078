/* Fills the card, is refused as many times as its argument says, frees everything and gives up. */
#include "support.h"

int main(int count, char **arguments) {
    void *weights, *batch, *more;
    CHECK(count != 2);
    CHECK(cudaMalloc(&weights, 5000 * MIB)); /* WEIGHTS */
    CHECK(cudaMalloc(&batch, 2000 * MIB)); /* BATCH */
    for (int tries = 0; tries < atoi(arguments[1]); tries++)
        CHECK(cudaMalloc(&more, (3000 + tries) * MIB) != OUT_OF_MEMORY); /* REFUSED */
    CHECK(cudaFree(weights) || cudaFree(batch));
    return 1;
}

/* Makes each mistake that a free can make. */
#include "support.h"

int main(void) {
    void *freed, *kept, *pinned;
    CHECK(cudaMalloc(&freed, MIB)); /* FOR DOUBLE */
    CHECK(cudaMalloc(&kept, MIB)); /* FOR INTERIOR */
    CHECK(cudaMallocHost(&pinned, MIB)); /* FOR WRONG KIND */
    CHECK(cudaFree(freed) || cudaFree(NULL));
    CHECK(cudaFree(freed) != INVALID_VALUE); /* DOUBLE */
    CHECK(cudaFree((char *)kept + 256) != INVALID_VALUE); /* INTERIOR */
    CHECK(cudaFree(pinned) != INVALID_VALUE); /* WRONG KIND */
}

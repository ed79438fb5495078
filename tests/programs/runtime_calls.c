/* Keeps one block, and frees another, with each of the runtime's allocators. */
#include "support.h"
#include <errno.h>

int main(int count, char **arguments) {
    static char host[2][4096];
    int has_streams = count < 2 || !IS(arguments[1], "no-streams");
    for (int frees = 0; frees < 2; frees++) {
        void *plain, *pitched, *managed, *pinned, *mapped, *ordered, *own;
        PitchedPointer volume;
        size_t pitch;
        CHECK(cudaMalloc(&plain, 1000)); /* PLAIN */
        CHECK(cudaMallocPitch(&pitched, &pitch, 100, 3)); /* PITCHED */
        CHECK(cudaMalloc3D(&volume, (Extent){100, 2, 5})); /* VOLUME */
        CHECK(cudaMallocManaged(&managed, 2000, 1)); /* MANAGED */
        CHECK(cudaMallocHost(&pinned, 3000)); /* PINNED */
        CHECK(cudaHostAlloc(&mapped, 4000, 0)); /* MAPPED */
        CHECK(cudaHostRegister(host[frees], 4096, 0)); /* REGISTERED */
        if (has_streams) CHECK(cudaMallocAsync(&ordered, 5000, 0)); /* ORDERED */
        if (has_streams) CHECK(cudaMallocAsync_ptsz(&own, 6000, 0)); /* PER THREAD */
        if (!frees) continue;
        CHECK(cudaFree(plain) || cudaFree(pitched) || cudaFree(volume.pointer) || cudaFree(managed));
        CHECK(cudaFreeHost(pinned) || cudaFreeHost(mapped) || cudaHostUnregister(host[frees]));
        if (has_streams) CHECK(cudaFreeAsync(ordered, 0) || cudaFreeAsync_ptsz(own, 0));
    }
    void *block;
    errno = EDOM;
    CHECK(cudaMallocManaged(&block, 1, 0) != INVALID_VALUE || cudaMalloc(&block, 1) || cudaFree(block));
    CHECK(errno != EDOM || cudaGetLastError() != INVALID_VALUE);
}

/* A library that allocates. PADDING changes its code and its frame's size. */
#include "support.h"

#ifndef PADDING
#define PADDING 16
#endif

int plugin_allocate(size_t bytes) {
    void *blocks[PADDING];
    cudaMalloc(blocks, bytes); /* ALLOCATES */
    return cudaGetLastError();
}

/* A libgpuarray whose handles are not pointers and whose allocation call has other arguments, or else its user. */
#include "support.h"

long gpudata_alloc(long a, long b, long c, long d, long e, long f, size_t bytes);

#ifdef LIBRARY
long gpudata_alloc(long a, long b, long c, long d, long e, long f, size_t bytes) {
    void *block;
    return cudaMalloc(&block, bytes) ? 0 : a + b + c + d + e + f;
}
#else
int main(void) { return gpudata_alloc(1, 2, 3, 4, 5, 6, MIB) != 21; }
#endif

/* A pool with the exports of the BFC allocator before TensorFlow 2.11, or else its user.
   The pool is one block, with room for one tensor. VERSION is what TF_Version returns. */
#include "support.h"

void *allocate(void *pool, size_t alignment, size_t bytes, const char *attributes)
    __asm__("_ZN10tensorflow12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE");
void *allocate_plain(void *pool, size_t alignment, size_t bytes) __asm__("_ZN10tensorflow12BFCAllocator11AllocateRawEmm");
void deallocate(void *pool, void *tensor) __asm__("_ZN10tensorflow12BFCAllocator13DeallocateRawEPv");

#ifdef LIBRARY
const char *TF_Version(void) { return getenv("VERSION"); }

void *allocate(void *pool, size_t alignment, size_t bytes, const char *attributes) {
    void **block = pool;
    (void)alignment, (void)attributes;
    if (!*block) CHECK(cudaMalloc(block, 100 * MIB));
    return bytes <= 100 * MIB ? *block : NULL;
}

void *allocate_plain(void *pool, size_t alignment, size_t bytes) { return allocate(pool, alignment, bytes, ""); }
void deallocate(void *pool, void *tensor) { (void)pool, (void)tensor; }
#else
int main(void) {
    void *pool = NULL;
    deallocate(&pool, allocate_plain(&pool, 64, 3 * MIB));
    CHECK(allocate(&pool, 64, 200 * MIB, &(char){0}));
    CHECK(allocate(&pool, 64, 201 * MIB, &(char){1}));
    return 0;
}
#endif

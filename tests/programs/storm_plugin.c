/* The library that storm.c loads and unloads. */
#include "support.h"

int churn(void) {
    Address block;
    return cuMemAlloc_v2(&block, 512) || cuMemFree_v2(block);
}

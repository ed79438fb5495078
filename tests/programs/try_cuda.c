/* Prints what an allocation returns, on a machine where CUDA may not work. */
#include "support.h"

int main(void) {
    void *block = NULL;
    printf("%d\n", cudaMalloc(&block, MIB));
}

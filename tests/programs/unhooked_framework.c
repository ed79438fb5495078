/* A framework that takes a segment and calls none of the functions that gpuleak hooks. Only its file name tells which. */
#include "sim.h"

#ifdef LIBRARY
int grow(void) { void *segment; return cudaMalloc(&segment, 100 * MIB) != OK; }
#else
#include <dlfcn.h>
int main(int count, char **arguments) { return count != 2 || ((int (*)(void))dlsym(dlopen(arguments[1], RTLD_NOW), "grow"))(); }
#endif

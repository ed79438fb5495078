/* Fetches the driver's functions at run time, by the route that its argument names. */
#include "support.h"
#include <dlfcn.h>

static void *driver;
static const char *route;

static void *fetch(const char *name, const char *symbol, int version, int flags) {
    __typeof__(cuGetProcAddress) *first = dlsym(driver, "cuGetProcAddress");
    __typeof__(cuGetProcAddress_v2) *second = dlsym(driver, "cuGetProcAddress_v2");
    void *function = NULL;
    if (IS(route, "dlsym")) function = dlsym(driver, symbol);
    else if (IS(route, "v1")) CHECK(first(name, &function, version, flags));
    else CHECK(second(name, &function, version, flags, NULL));
    CHECK(!function);
    return function;
}

#define FETCH(name, suffix, flags) ((__typeof__(name##suffix) *)fetch(#name, #name #suffix, 11030, flags))

int main(int count, char **arguments) {
    CHECK(count != 3 || !(driver = dlopen("libcuda.so.1", RTLD_NOW)));
    route = arguments[1];
    Handle context, graph;
    Address kept, freed;
    CHECK(FETCH(cuInit, , 0)(0) || FETCH(cuCtxCreate, _v2, 0)(&context, 0, 0));
    if (IS(arguments[2], "plain")) {
        CHECK(FETCH(cuMemAlloc, _v2, 0)(&kept, 3 * MIB)); /* KEPT */
        CHECK(FETCH(cuMemAlloc, _v2, 0)(&freed, MIB) || FETCH(cuMemFree, _v2, 0)(freed));
    } else if (IS(arguments[2], "per-thread")) {
        CHECK(FETCH(cuMemAllocAsync, _ptsz, 2)(&kept, 3 * MIB, 0)); /* KEPT PER THREAD */
        CHECK(FETCH(cuMemAllocAsync, _ptsz, 2)(&freed, MIB, 0) || FETCH(cuMemFreeAsync, _ptsz, 2)(freed, 0));
        /* Here stream 0 means the thread's own stream, so these two only add nodes to a graph. */
        CHECK(FETCH(cuStreamBeginCapture, _v2, 0)(STREAM_PER_THREAD, 0));
        CHECK(FETCH(cuMemAllocAsync, _ptsz, 2)(&freed, MIB, 0) || FETCH(cuMemFreeAsync, _ptsz, 2)(kept, 0));
        CHECK(FETCH(cuStreamEndCapture, , 0)(STREAM_PER_THREAD, &graph));
    } else {
        int (*swapped)(size_t, Address *) = fetch("cuMemAlloc", "", 14000, 0);
        CHECK(swapped(3 * MIB, &kept) || FETCH(cuMemFree, _v2, 0)(kept));
    }
}

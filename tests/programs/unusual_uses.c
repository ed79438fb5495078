/* A large block is used in the way that the argument names, all along, and then a request fails. With "none" it is idle.
   It also runs on a real GPU, built with -DREAL. */
#include "support.h"

typedef int (*Function)();
static Handle kernel;
static Address table, small, host[4096];

static Function fetch(const char *name, int version) {
    void *function;
    CHECK(cuGetProcAddress(name, &function, version, 0));
    return function;
}

static NOINLINE void once(const char *way) {
    Address from = (Address)host, bytes = sizeof host;
    size_t attributes[3] = {1}, first = 0;
    host[IS(way, "deep-upload") ? 4000 : 0] = table;
    if (IS(way, "deep-upload")) CHECK(fetch("cuMemcpyHtoD", 13000)(small, host, bytes));
    if (IS(way, "unified-upload")) CHECK(fetch("cuMemcpyAsync", 13000)(small, host, bytes, NULL));
    if (IS(way, "batch-upload")) CHECK(fetch("cuMemcpyBatchAsync", 13000)(&small, &from, &bytes, 1l, attributes, &first, 1l, 2l));
    /* A linear resource of 32-bit floats. */
    Address resource[18] = {2, table, 0x20 | 1ul << 32, 4096}, sampling[13] = {0}, texture;
    if (IS(way, "texture")) CHECK(fetch("cuTexObjectCreate", 13000)(&texture, resource, sampling, NULL));
    if (IS(way, "exported")) CHECK(fetch("cuIpcGetMemHandle", 13000)(resource, table));
}

/* The job is steady before the address is copied, so its launches are only sampled by then. */
static NOINLINE void late(const char *way) {
    Function upload = fetch("cuMemcpyHtoD", 13000);
    Address words[] = {0, small};
    for (int step = 0; step < 10000; step++) {
        if (IS(way, "late-upload")) CHECK(upload(small, words, 8l));
        if (IS(way, "late-reupload") && step < 2) CHECK(upload(small, (host[0] = words[step], host), 8l));
        CHECK(launch_on(kernel, small, small));
    }
    host[0] = table;
    CHECK(upload(small, host, 8l));
}

static NOINLINE void each_step(const char *way) {
    Address bytes = 512, peer[25] = {[4] = 2, [6] = table, [15] = 2, [17] = small, [22] = 512, 1, 1};
    Address shaped[14] = {1, table, [5] = 1, small, [10] = 512, 1, 1, 1}, extra_size[2] = {24 | 1ul << 32};
    size_t attributes[3] = {1}, first = 0, failed;
    if (IS(way, "batch")) CHECK(fetch("cuMemcpyBatchAsync", 13000)(&small, &table, &bytes, 1l, attributes, &first, 1l, 2l));
    if (IS(way, "old-batch"))
        CHECK(fetch("cuMemcpyBatchAsync", 12080)(&small, &table, &bytes, 1l, attributes, &first, 1l, &failed, 2l));
    if (IS(way, "shaped-batch")) CHECK(fetch("cuMemcpy3DBatchAsync", 13000)(1l, shaped, 0l, 2l));
    CHECK(cuCtxGetCurrent(&peer[8]) || cuCtxGetCurrent(&peer[19]));
    if (IS(way, "peer")) CHECK(fetch("cuMemcpy3DPeer", 13000)(peer));
    if (IS(way, "fill")) CHECK(fetch("cuMemsetD8Async", 13000)(table, 0, bytes, NULL));
    if (IS(way, "future")) CHECK(fetch("cuMemcpyOfTheFuture", 14000)(table));
    /* The size is an int, with a 1 beside it. */
    Address buffer[] = {1, table, 0};
    void *extras[] = {(void *)1, buffer, (void *)2, extra_size, NULL};
    if (IS(way, "extra")) CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, NULL, extras));
}

int main(int count, char **arguments) {
    const char *way = count > 1 ? arguments[1] : "";
    size_t free_bytes, total_bytes;
    Address scratch;
    use_device(0);
#ifdef REAL
    kernel = load_kernel(".version 7.0\n.target sm_50\n.address_size 64\n.entry kernel(.param .u32 n, .param .align 8 .b8 both[16]) {ret;}");
#else
    kernel = load_kernel(SIM_MODULE(0, 0));
#endif
    CHECK(cuMemAlloc_v2(&small, sizeof host) || cuMemGetInfo_v2(&free_bytes, &total_bytes));
    CHECK(cuMemAlloc_v2(&table, free_bytes / 5 * 3) || launch_on(kernel, table, 0));
    once(way);
    if (strstr(way, "late")) late(way);
    for (int step = 0; step < 1000; step++) {
        CHECK(cuMemAlloc_v2(&scratch, MIB) || launch_on(kernel, scratch, small) || launch_on(kernel, scratch, small));
        each_step(way);
        CHECK(cuMemFree_v2(scratch));
    }
    return cuMemAlloc_v2(&scratch, free_bytes / 2) != OUT_OF_MEMORY;
}

/* Uses the less common kinds of memory. The argument says which. */
#include "support.h"

static void arrays(void) {
    Handle flat, volume, pyramid, dropped;
    ArrayShape picture = {1024, 1024, FORMAT_FLOAT, 4};
    ArrayShape3d cube = {256, 256, 128, FORMAT_BYTE, 1, 0}, square = {2048, 2048, 0, FORMAT_FLOAT, 1, 0};
    CHECK(cuArrayCreate_v2(&flat, &picture)); /* FLAT */
    CHECK(cuArray3DCreate_v2(&volume, &cube)); /* VOLUME */
    CHECK(cuMipmappedArrayCreate(&pyramid, &square, 2)); /* PYRAMID */
    CHECK(cuArrayCreate_v2(&dropped, &picture) || cuArrayDestroy(dropped)); /* DROPPED */
    CHECK(cuMipmappedArrayCreate(&dropped, &square, 3) || cuMipmappedArrayDestroy(dropped));
}

static void graph(const char *ending) {
    Handle stream, graph, executable;
    Address result, scratch;
    CHECK(cuStreamCreate(&stream, 0) || cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL));
    CHECK(cuMemAllocAsync(&result, 40 * MIB, stream) || cuMemAllocAsync(&scratch, 100 * MIB, stream));
    CHECK(cuMemFreeAsync(scratch, stream) || cuStreamEndCapture(stream, &graph));
    if (IS(ending, "child")) {
        Handle child = graph;
        CHECK(cuGraphCreate(&graph, 0));
        sim_move_child_graph(graph, child);
    }
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 1));
    if (IS(ending, "unlaunched")) return;
    for (int i = 0; i < 20; i++) CHECK(cuGraphLaunch(executable, stream)); /* GRAPH */
    CHECK(cuGraphExecDestroy(executable));
    if (IS(ending, "freed")) CHECK(cuMemFree_v2(result) || cuDeviceGraphMemTrim(0));
}

static void default_pools(void) {
    Handle on_host, managed, domain, own;
    Address block;
    CHECK(cuMemGetDefaultMemPool(&on_host, (int[]){ON_HOST, 0}, TYPE_PINNED) || cuMemGetMemPool(&managed, (int[]){0, 0}, TYPE_MANAGED));
    CHECK(cuMemPoolCreate(&domain, &(Properties){TYPE_PINNED, 0, IN_LOCALITY_DOMAIN, 1 << 8}));
    CHECK(cuMemGetMemPool(&own, (int[]){ON_DEVICE, 0}, TYPE_PINNED));
    CHECK(cuMemAllocFromPoolAsync(&block, 500 * MIB, on_host, 0)); /* HOST_POOL */
    CHECK(cuMemAllocFromPoolAsync(&block, 200 * MIB, managed, 0)); /* MANAGED_POOL */
    CHECK(cuMemAllocFromPoolAsync(&block, 64 * MIB, domain, 0)); /* DOMAIN_POOL */
    CHECK(cuMemAllocFromPoolAsync(&block, 32 * MIB, own, 0)); /* DEVICE_POOL */
}

static void green_context(void) {
    Handle context;
    CHECK(cuInit(0) || cuGreenCtxCreate(&context, NULL, 0, 0) || cuCtxSetCurrent(context));
}

static void ipc(void) {
    Address twice, closed;
    IpcHandle first = {{1, 500 * MIB}}, second = {{2, 70 * MIB}};
    CHECK(cuIpcOpenMemHandle_v2(&twice, first, 1)); /* IMPORTED */
    CHECK(cuIpcOpenMemHandle_v2(&twice, first, 1) || cuIpcCloseMemHandle(twice));
    CHECK(cuIpcOpenMemHandle_v2(&closed, second, 1) || cuIpcCloseMemHandle(closed));
}

/* Holds a capture open while gpuleak measures a first launch and makes a report. "ruined" asks about a pool itself. */
static void capture(const char *how) {
    Handle stream, graph, pool, kernel = load_kernel(SIM_MODULE(0, 10));
    Address block;
    uint64_t bytes;
    int mode = CAPTURE_GLOBAL;
    CHECK(cuMemAllocAsync(&block, MIB, 0) || cuMemFreeAsync(block, 0) || cuDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cuStreamCreate(&stream, 0) || cuStreamBeginCapture_v2(stream, CAPTURE_GLOBAL) || launch(kernel));
    if (IS(how, "ruined")) CHECK(cuMemPoolGetAttribute(pool, POOL_RESERVED, &bytes) != CAPTURE_UNSUPPORTED);
    else wait_for_test();
    CHECK(cuThreadExchangeStreamCaptureMode(&mode) || mode != CAPTURE_GLOBAL);
    printf("%d\n", cuStreamEndCapture(stream, &graph));
}

int main(int count, char **arguments) {
    Handle handle;
    ArrayShape3d sparse = {4096, 4096, 0, FORMAT_FLOAT, 1, ARRAY_SPARSE};
    CHECK(count < 2);
    const char *family = arguments[1], *variant = count > 2 ? arguments[2] : "";
    if (IS(family, "green")) green_context();
    use_device(0);
    if (IS(family, "pools")) default_pools();
    if (IS(family, "arrays")) arrays();
    if (IS(family, "graph")) graph(variant);
    if (IS(family, "ipc")) ipc();
    if (IS(family, "capture")) capture(variant);
    if (IS(family, "multicast")) CHECK(cuMulticastCreate(&handle, NULL));
    if (IS(family, "external")) CHECK(cuImportExternalMemory(&handle, NULL));
    if (IS(family, "sparse")) CHECK(cuArray3DCreate_v2(&handle, &sparse) || cuArrayDestroy(handle));
}

/* Makes a seeded sequence of driver calls, many of them invalid, and prints the driver's own account as JSON. */
#include "support.h"

enum { SLOTS = 24, CONTEXTS = 4, MAPPINGS = 12, PAGE = 2 << 20, STEPS = 1500 };

static Address blocks[SLOTS], range;
static Handle contexts[CONTEXTS], streams[4] = {0, STREAM_PER_THREAD}, pools[3], handles[8];
static char host[SLOTS][4096];

static int pick(int count) { return random() % count; }
#define ANY(array) array[pick(sizeof array / sizeof *array)]

static size_t any_size(void) { return !pick(20) ? (size_t)pick(2) << 40 : 1 + (size_t)pick(pick(2) ? 4096 : 4 << 20); }

static Properties any_place(int which) {
    return (Properties){.type = 1, .location = which < SIM_DEVICES ? ON_DEVICE : ON_HOST, .id = which % SIM_DEVICES};
}

static int allocate(void) {
    Address *out = &ANY(blocks);
    size_t pitch, bytes = any_size();
    switch (pick(10)) {
    case 0: return cuMemAlloc_v2(out, bytes);
    case 1: return cuMemAllocPitch_v2(out, &pitch, bytes, 1 + pick(3), 4);
    case 2: return cuMemAllocManaged(out, bytes, pick(3));
    case 3: return cuMemAllocHost_v2(out, bytes);
    case 4: return cuMemHostAlloc(out, bytes, 0);
    case 5: return cuMemHostRegister_v2(*out = (Address)ANY(host), 1 + pick(4096), 0);
    case 6: return cuMemAllocAsync(out, bytes, ANY(streams));
    case 7: return cuMemAllocAsync_ptsz(out, bytes, ANY(streams));
    case 8: return cuMemAllocFromPoolAsync(out, bytes, ANY(pools), ANY(streams));
    default: return cuMemAllocFromPoolAsync_ptsz(out, bytes, ANY(pools), ANY(streams));
    }
}

static int release(void) {
    Address address = ANY(blocks) + (pick(10) ? 0 : 8);
    switch (pick(5)) {
    case 0: return cuMemFree_v2(address);
    case 1: return cuMemFreeHost(address);
    case 2: return cuMemHostUnregister(address);
    case 3: return cuMemFreeAsync(address, ANY(streams));
    default: return cuMemFreeAsync_ptsz(address, ANY(streams));
    }
}

static int use_virtual_memory(void) {
    Address address = range + (Address)pick(MAPPINGS) * PAGE;
    size_t bytes = (1 + pick(2)) * PAGE;
    Properties place = any_place(pick(3));
    switch (pick(7)) {
    case 0: return cuMemCreate(&ANY(handles), bytes, &place, !pick(8));
    case 1: case 2: return cuMemMap(address, bytes, 0, ANY(handles), 0);
    case 3: return cuMemUnmap(address, bytes);
    case 4: return cuMemRetainAllocationHandle(&ANY(handles), address);
    default: return cuMemRelease(ANY(handles));
    }
}

static int change_context(void) {
    Handle *context = &ANY(contexts), attached;
    int device = pick(SIM_DEVICES);
    switch (pick(12)) {
    case 0: return cuCtxCreate_v2(context, 0, device);
    case 1: return cuCtxCreate_v3(context, NULL, 0, 0, device);
    case 2: return cuCtxCreate_v4(context, NULL, 0, device);
    case 3: return cuCtxDestroy_v2(*context);
    case 4: return cuCtxAttach(&attached, 0);
    case 5: return cuCtxDetach(*context);
    case 6: return pick(2) ? cuDevicePrimaryCtxReset(device) : cuDevicePrimaryCtxReset_v2(device);
    case 7: return pick(2) ? cuDevicePrimaryCtxRelease(device) : cuDevicePrimaryCtxRelease_v2(device);
    case 8: return cuDevicePrimaryCtxRetain(context, device) || cuCtxSetCurrent(*context);
    default: return cuCtxSetCurrent(*context);
    }
}

static int change_stream_or_pool(void) {
    Handle graph;
    int which = pick(3);
    Properties place = any_place(which);
    if (!pick(4)) return cuMemPoolDestroy(pools[which]) || cuMemPoolCreate(&pools[which], &place);
    return pick(4) ? cuStreamEndCapture(ANY(streams), &graph) : cuStreamBeginCapture_v2(ANY(streams), 0);
}

static void print_account(unsigned results) {
    printf("{\"results\": %u, \"host\": %lu, \"devices\": [", results, sim_live_bytes(-1, PINNED_MEMORY));
    for (int device = 0; device < SIM_DEVICES; device++)
        printf("%s{\"cuda_bytes\": %lu, \"managed_bytes\": %lu, \"pinned_bytes\": %lu, \"peak_bytes\": %lu}",
               device ? ", " : "", sim_live_bytes(device, DEVICE_MEMORY), sim_live_bytes(device, MANAGED_MEMORY),
               sim_live_bytes(device, PINNED_MEMORY), sim_peak_bytes(device));
    puts("]}");
}

int main(int count, char **arguments) {
    CHECK(count != 2);
    srandom(atoi(arguments[1]));
    for (int device = 0; device < SIM_DEVICES; device++) {
        contexts[device] = use_device(device);
        CHECK(cuStreamCreate(&streams[2 + device], 0));
    }
    for (int which = 0; which < 3; which++) {
        Properties place = any_place(which);
        CHECK(cuMemPoolCreate(&pools[which], &place));
    }
    CHECK(cuMemAddressReserve(&range, (MAPPINGS + 1) * PAGE, 0, 0, 0));

    int (*calls[])(void) = {allocate, allocate, allocate, release, release, release, release,
                            use_virtual_memory, use_virtual_memory, change_context, change_stream_or_pool};
    unsigned results = 0;
    for (int step = 0; step < STEPS; step++) results = results * 31 + ANY(calls)();

    /* The report adds back what a final teardown took, so no teardown may be final. */
    for (int device = 0; device < SIM_DEVICES; device++) {
        use_device(device);
        CHECK(cuMemAlloc_v2(blocks, 1));
    }
    print_account(results);
}

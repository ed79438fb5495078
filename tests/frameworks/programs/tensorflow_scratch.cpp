/* Asks TensorFlow's real pool for too much, first as autotuning does and then in earnest, and a host pool likewise. */
#include "sim.h"
#include "xla/tsl/framework/bfc_allocator.h"

struct Source : tsl::SubAllocator {
    const bool is_device;
    explicit Source(bool is_device) : SubAllocator({}, {}), is_device(is_device) {}
    void *Alloc(size_t alignment, size_t bytes, size_t *received) override {
        Address block = 0;
        *received = bytes;
        if (!is_device) return aligned_alloc(alignment, bytes);
        return cuMemAlloc_v2(&block, bytes) ? nullptr : (void *)block;
    }
    void Free(void *block, size_t) override { is_device ? (void)cuMemFree_v2((Address)block) : free(block); }
    bool SupportsCoalescing() const override { return false; }
};

int main() {
    Handle context;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 99;
    tsl::BFCAllocator::Options options;
    options.allow_retry_on_failure = false;
    tsl::BFCAllocator device(std::make_unique<Source>(true), 8000 * MIB, "device", options);
    tsl::BFCAllocator host(std::make_unique<Source>(false), 100 * MIB, "host", options);
    const tsl::AllocationAttributes optional(false, false, nullptr), needed;
    device.DeallocateRaw(device.AllocateRaw(256, 2 * MIB, needed));
    host.DeallocateRaw(host.AllocateRaw(256, 8 * MIB, needed));
    return device.AllocateRaw(256, 2000 * MIB, optional) || host.AllocateRaw(256, 3000 * MIB, needed) ||
           device.AllocateRaw(256, 4000 * MIB, needed);
}

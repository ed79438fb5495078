// Stands in for PyTorch: two of the functions that gpuleak hooks, of which one throws.
#include <cstdint>
#include <stdexcept>

namespace c10 {
struct Device {
    int8_t type, index;
};
void reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t, Device) {}
} // namespace c10

namespace at::cuda {
void *getCurrentCUDABlasHandle() { throw std::runtime_error("no handle"); }
} // namespace at::cuda

// A library with the exports and the errors of RMM 26.10, or else its user. RELEASE names the library's namespace.
// The pool starts at 100 MiB and cannot grow. It hands its memory out from the front, and takes back only its last piece.
#include "support.h"
#include <new>
#include <string>

#ifndef RELEASE
#define RELEASE _RMM_26_10
#endif

namespace rmm {
inline namespace RELEASE {
struct out_of_memory : std::bad_alloc {
    explicit out_of_memory(std::string const &message);
};
struct pool_memory_resource {
    char *start;
    size_t used = 0;
    pool_memory_resource();
    void *allocate(size_t bytes);
};
struct device_buffer {
    void *data;
    size_t size;
    pool_memory_resource *pool;
    void allocate_async(size_t bytes);
    void deallocate_async();
};
}
}

#ifdef LIBRARY
rmm::out_of_memory::out_of_memory(std::string const &) {}
rmm::pool_memory_resource::pool_memory_resource() { CHECK(cudaMalloc((void **)&start, 100 * MIB)); }

void *rmm::pool_memory_resource::allocate(size_t bytes) {
    if (used + bytes > 100 * MIB) throw out_of_memory("Maximum pool size exceeded (failed to allocate 80.000000 MiB)");
    used += bytes;
    return start + used - bytes;
}

void rmm::device_buffer::allocate_async(size_t bytes) {
    size = bytes;
    if (pool) data = pool->allocate(bytes);
    else if (cudaMalloc(&data, bytes)) throw out_of_memory("CUDA error");
}

void rmm::device_buffer::deallocate_async() {
    if (pool) pool->used -= size;
    else CHECK(cudaFree(data));
}
#else
int main(int, char **arguments) {
    std::string mode = arguments[1];
    auto *pool = getenv("NO_POOL") ? nullptr : new rmm::pool_memory_resource;
    rmm::device_buffer table = {nullptr, 0, pool}, batch = table;
    table.allocate_async(30 * MIB);
    for (int step = 0; step < 200; step++) {
        batch.allocate_async(100000); /* LEAK */
        if (mode != "leak") batch.deallocate_async();
    }
    try {
        if (mode == "buffer") batch.allocate_async(pool ? 80 * MIB : 1000000 * MIB); /* BUFFER */
        if (mode == "scratch") pool->allocate(80 * MIB); /* SCRATCH */
    } catch (std::bad_alloc const &) {
        return 1;
    }
    return 0;
}
#endif

/* Allocates in a method of a template in a namespace. */
#include "support.h"

namespace engine {
template <typename T> struct Buffer {
    void *data;
    NOINLINE void grow(size_t count) { CHECK(cudaMalloc(&data, count * sizeof(T))); }
};
}

int main(int count, char **) { engine::Buffer<float>().grow(count); }

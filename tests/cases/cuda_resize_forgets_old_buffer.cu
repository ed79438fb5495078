/* A buffer is allocated again whenever the frame size changes, and the old one is not freed.
verdict: leak
build: nvcc -g -arch=sm_90 cuda_resize_forgets_old_buffer.cu
*/
#include <cuda_runtime.h>

__global__ void add(float *to, const float *from) { to[threadIdx.x] += from[threadIdx.x]; }

int main() {
    float *scratch = nullptr;
    size_t capacity = 0;
    for (int frame = 0; frame < 2000; frame++) {
        size_t bytes = (4 + frame / 25 % 3) << 20;
        if (bytes != capacity) cudaMalloc(&scratch, capacity = bytes);  // BLAME
        add<<<1, 256>>>(scratch, scratch);
    }
    return cudaFree(scratch);
}

/* A solver stores each time step, reads them all in reverse, and frees them.
verdict: healthy
build: nvcc -g -arch=sm_90 cuda_checkpoints_for_adjoint.cu
*/
#include <vector>
#include <cuda_runtime.h>

__global__ void add(float *to, const float *from) { to[threadIdx.x] += from[threadIdx.x]; }

int main() {
    float *field;
    std::vector<float *> steps(100);
    cudaMalloc(&field, 4 << 20);
    for (float *&step : steps) {
        cudaMalloc(&step, 4 << 20);
        add<<<1, 256>>>(step, field);
    }
    for (int i = 99; i >= 0; i--) add<<<1, 256>>>(field, steps[i]);
    for (float *step : steps) cudaFree(step);
    return cudaFree(field);
}

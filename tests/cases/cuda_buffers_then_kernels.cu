/* A ring of buffers and a texture array are set up in a loop, used by thousands of kernels, and freed. A larger stack
limit takes much more than they do.
verdict: healthy
build: nvcc -g -arch=sm_90 cuda_buffers_then_kernels.cu
*/
#include <cuda_runtime.h>

__global__ void brighten(float *pixels) { pixels[threadIdx.x] += 1.0f; }

int main() {
    float *ring[32];
    cudaArray_t texture;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
    if (cudaDeviceSetLimit(cudaLimitStackSize, 4096) || cudaMallocArray(&texture, &format, 4096, 4096)) return 1;
    for (auto &buffer : ring) cudaMalloc(&buffer, 3 << 20);
    for (int frame = 0; frame < 5000; frame++) brighten<<<1, 256>>>(ring[frame % 32]);
    for (auto &buffer : ring) cudaFree(buffer);
    return cudaFreeArray(texture);
}

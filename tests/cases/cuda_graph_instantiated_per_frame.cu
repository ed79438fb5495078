/* Each frame instantiates a graph, and destroys only its template.
verdict: leak
says: GraphExecDestroy
alone: other jobs move the card's free memory, by which each of its objects is measured
build: nvcc -g -arch=sm_90 cuda_graph_instantiated_per_frame.cu
*/
#include <cuda_runtime.h>

__global__ void add(float *to, const float *from) { to[threadIdx.x] += from[threadIdx.x]; }

int main() {
    float *data;
    cudaStream_t stream;
    cudaMalloc(&data, 1 << 20);
    cudaStreamCreate(&stream);
    for (int frame = 0; frame < 1500; frame++) {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        for (int i = 0; i < 50; i++) add<<<1, 256, 0, stream>>>(data, data);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&executable, graph);  // BLAME
        cudaGraphLaunch(executable, stream);
        cudaStreamSynchronize(stream);
        cudaGraphDestroy(graph);
    }
    return cudaFree(data);
}

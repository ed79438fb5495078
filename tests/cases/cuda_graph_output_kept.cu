/* Each request builds a graph that allocates its scratch and its output, and nobody frees the output.
verdict: leak
build: nvcc -g -arch=sm_90 cuda_graph_output_kept.cu
*/
#include <cstdio>
#include <cuda_runtime.h>

int main() {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    for (int request = 0; request < 40; request++) {
        void *scratch, *output;
        cudaGraph_t graph;
        cudaGraphExec_t runnable;
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        cudaMallocAsync(&scratch, 8 << 20, stream);
        cudaMallocAsync(&output, 32 << 20, stream);
        cudaFreeAsync(scratch, stream);
        if (cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&runnable, graph)) return 1;
        cudaGraphLaunch(runnable, stream);  // BLAME
        if (cudaStreamSynchronize(stream)) return 1;
        cudaGraphExecDestroy(runnable);
        cudaGraphDestroy(graph);
    }
    printf("TRUTH {\"live_bytes\": %lld}\n", 40 * (32LL << 20));
}

// A launch in the body of a graph's conditional node. It needs CUDA 12.4.
__global__ void fill(float *x) {
    x[threadIdx.x] = 1;
}

int fill_if(float *x, int count) {
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t ready;
    cudaStream_t stream;
    cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
    cudaStreamCreate(&stream);
    cudaGraphCreate(&graph, 0);
    cudaGraphConditionalHandleCreate(&params.conditional.handle, graph, 1,
                                     cudaGraphCondAssignDefault);
    params.conditional.type = cudaGraphCondTypeIf;
    params.conditional.size = 1;
#if CUDART_VERSION >= 13000
    cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &params);
#else
    cudaGraphAddNode(&node, graph, nullptr, 0, &params);
#endif
    cudaStreamBeginCaptureToGraph(stream, params.conditional.phGraph_out[0], nullptr, nullptr, 0,
                                  cudaStreamCaptureModeGlobal);
    fill<<<1, count, 0, stream>>>(x);
    cudaStreamEndCapture(stream, nullptr);
    int status = cudaGraphInstantiate(&ready, graph, 0);
    return status ? status : cudaGraphLaunch(ready, stream);
}

// Graphs, from stream capture and from nodes.
#include "show.h"

namespace graphs {

const cudaStreamCaptureMode GLOBAL = cudaStreamCaptureModeGlobal;

__global__ void append(int *number, char digit) {
    *number = *number * 10 + digit;
}

__global__ void negate(int *number) {
    *number = -*number;
}

void increment(void *number) {
    ++*(int *)number;
}

int *d, *h;
cudaStream_t s, t;
cudaEvent_t e, f;
cudaGraph_t graph;
cudaGraphExec_t exec;

int result_of(cudaGraphExec_t launched) {
    cudaGraphLaunch(launched, s);
    cudaStreamSynchronize(s);
    return h[1];
}

int capture_status(cudaStream_t stream) {
    cudaStreamCaptureStatus status;
    cudaStreamIsCapturing(stream, &status);
    return status;
}

void capture(char digit) {
    CALL(cudaStreamBeginCapture(s, GLOBAL));
    CALL(cudaMemsetAsync(d, 0, 4, s));
    CALL(cudaMemcpyAsync(d, h, 1, H2D, s));
    LAUNCH(append<<<1, 1, 0, s>>>(d, digit));
    CALL(cudaEventRecord(e, s));
    CALL(cudaStreamWaitEvent(t, e));
    VALUE(capture_status(t));
    LAUNCH(append<<<1, 1, 0, t>>>(d, 3));
    CALL(cudaEventRecord(f, t));
    CALL(cudaStreamWaitEvent(s, f));
    CALL(cudaMemcpyAsync(h + 1, d, 4, D2H, s));
    CALL(cudaLaunchHostFunc(s, increment, h + 1));
    CALL(cudaStreamEndCapture(s, &graph));
    VALUE(capture_status(t));
}

void captured() {
    size_t count;
    capture(2);
    VALUE(h[1]);
    CALL(cudaGraphGetNodes(graph, nullptr, &count));
    VALUE(count);
    CALL(cudaGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    CALL(cudaGraphDestroy(graph));
    CALL(cudaGraphUpload(exec, s));
    h[0] = 1;
    VALUE(result_of(exec));
    h[0] = 7;
    VALUE(result_of(exec));
    capture(5);
    cudaGraphExecUpdateResultInfo info;
    CALL(cudaGraphExecUpdate(exec, graph, &info));
    VALUE(info.result);
    VALUE(result_of(exec));
    CALL(cudaGraphCreate(&graph, 0));
    CALL(cudaGraphExecUpdate(exec, graph, &info));
    VALUE(info.result);
    CALL(cudaGraphExecDestroy(exec));
    CALL(cudaEventQuery(e));
    CALL(cudaEventRecord(e, s));
    CALL(cudaEventSynchronize(e));
}

// Makes a call during a capture, and then ends the capture.
#define DURING(mode, ...)                                                                          \
    (cudaStreamBeginCapture(s, mode), CALL(__VA_ARGS__), VALUE(capture_status(s)),                 \
     CALL(cudaStreamEndCapture(s, &graph)), VALUE(graph != nullptr))

void misuse() {
    void *memory;
    cudaStream_t extra;
    CALL(cudaStreamBeginCapture(0, GLOBAL));
    CALL(cudaStreamBeginCapture(s, (cudaStreamCaptureMode)3));
    CALL(cudaStreamEndCapture(s, &graph));
    CALL(cudaStreamBeginCapture(cudaStreamPerThread, GLOBAL));
    CALL(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    DURING(GLOBAL, cudaStreamBeginCapture(s, GLOBAL));
    DURING(GLOBAL, cudaStreamSynchronize(s));
    DURING(GLOBAL, cudaStreamQuery(s));
    DURING(GLOBAL, cudaStreamSynchronize(t));
    DURING(GLOBAL, cudaStreamSynchronize(0));
    DURING(GLOBAL, cudaDeviceSynchronize());
    DURING(cudaStreamCaptureModeRelaxed, cudaDeviceSynchronize());
    DURING(GLOBAL, cudaMalloc(&memory, 4));
    DURING(cudaStreamCaptureModeRelaxed, cudaMalloc(&memory, 4));
    DURING(GLOBAL, cudaFree(memory));
    DURING(GLOBAL, cudaMallocAsync(&memory, 4, t));
    DURING(GLOBAL, cudaEventSynchronize(e));
    DURING(GLOBAL, cudaStreamQuery(t));
    DURING(cudaStreamCaptureModeRelaxed, cudaStreamSynchronize(t));
    DURING(GLOBAL, cudaStreamCreate(&extra));
    DURING(GLOBAL, cudaMemcpy(h, d, 4, D2H));
    DURING(GLOBAL, cudaMemsetAsync(d, 0, 4, 0));
    DURING(GLOBAL, cudaMemsetAsync(d, 0, 4, t));
    DURING(GLOBAL, cudaMemcpyAsync(d, h, 4000, H2D, s));
    DURING(GLOBAL, cudaLaunchKernel(negate, 0, 1, &memory, 0, s));
    DURING(GLOBAL, cudaStreamAddCallback(
                       s, [](cudaStream_t, cudaError_t, void *) {}, h, 0));
    DURING(GLOBAL, cudaStreamWaitEvent(s, e));
    DURING(GLOBAL, (cudaEventRecord(f, s), cudaEventSynchronize(f)));
    DURING(GLOBAL, (cudaEventRecord(f, s), cudaStreamWaitEvent(t, f)));
    DURING(GLOBAL, (cudaEventRecord(f, s), cudaStreamWaitEvent(t, f), cudaMemsetAsync(d, 0, 4, t)));
    DURING(GLOBAL,
           (cudaEventRecord(f, s), cudaStreamWaitEvent(t, f), cudaStreamEndCapture(t, &graph)));
    DURING(GLOBAL, (cudaStreamQuery(s), cudaMemsetAsync(d, 0, 4, s)));
    float ms;
    CALL(cudaEventElapsedTime(&ms, e, f));
    CALL(cudaStreamWaitEvent(t, f));
    CALL(cudaGraphCreate(&graph, 1));
    CALL(cudaGraphLaunch(nullptr, s));
    CALL(cudaGraphInstantiate(&exec, nullptr));
    CALL(cudaGraphDestroy(nullptr));
    CALL(cudaGraphExecDestroy(nullptr));
}

void nodes() {
    cudaGraphNode_t set, kernel, empty, copy, function, child, listed[8];
    char digit = 4;
    void *args[] = {&d, &digit};
    CALL(cudaGraphCreate(&graph, 0));
    cudaMemsetParams fill = {d, 0, 0x102, 2, 2, 1};
    CALL(cudaGraphAddMemsetNode(&set, graph, nullptr, 0, &fill));
    cudaKernelNodeParams launch = {(void *)append, 1, 1, 0, args, nullptr};
    CALL(cudaGraphAddKernelNode(&kernel, graph, &set, 1, &launch));
    digit = 9;
    CALL(cudaGraphAddEmptyNode(&empty, graph, &kernel, 1));
    CALL(cudaGraphAddMemcpyNode1D(&copy, graph, &empty, 1, h + 1, d, 4, D2H));
    cudaHostNodeParams call = {increment, h + 1};
    CALL(cudaGraphAddHostNode(&function, graph, &copy, 1, &call));
    CALL(cudaGraphAddEmptyNode(&empty, graph, nullptr, 1));
    CALL(cudaGraphAddEmptyNode(nullptr, graph, nullptr, 0));
    fill.elementSize = 3;
    CALL(cudaGraphAddMemsetNode(&set, graph, nullptr, 0, &fill));
    launch.gridDim = 0;
    CALL(cudaGraphAddKernelNode(&empty, graph, nullptr, 0, &launch));
    launch.gridDim = 1;
    size_t count = 8;
    CALL(cudaGraphGetNodes(graph, listed, &count));
    printf("%zu %d %d\n", count, listed[1] == kernel, listed[7] == nullptr);
    CALL(cudaGraphInstantiate(&exec, graph));
    VALUE(result_of(exec));
    CALL(cudaGraphExecKernelNodeSetParams(exec, kernel, &launch));
    CALL(cudaGraphExecKernelNodeSetParams(exec, copy, &launch));
    VALUE(result_of(exec));

    cudaGraph_t clone, outer;
    CALL(cudaGraphClone(&clone, graph));
    CALL(cudaGraphAddEmptyNode(&empty, clone, &kernel, 1));
    CALL(cudaGraphCreate(&outer, 0));
    CALL(cudaGraphAddChildGraphNode(&child, outer, nullptr, 0, clone));
    CALL(cudaGraphDestroy(clone));
    CALL(cudaGraphAddHostNode(&function, outer, &child, 1, &call));
    CALL(cudaGraphInstantiateWithFlags(&exec, outer, 0));
    VALUE(result_of(exec));
    DURING(GLOBAL, cudaGraphLaunch(exec, s));
}

void run() {
    cudaMalloc(&d, 4);
    cudaMallocHost(&h, 8);
    h[1] = 0;
    cudaStreamCreate(&s);
    cudaStreamCreate(&t);
    cudaEventCreate(&e);
    cudaEventCreate(&f);
    captured();
    nodes();
    misuse();
}

} // namespace graphs

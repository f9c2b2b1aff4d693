// Stream capture and graphs, from the runtime's header.
#include "tests/cuda/emulator/machine.h"
#include "tests/cuda/emulator/stream.h"

using stretto::emulator::machine;
using stretto::emulator::require;

struct CUgraphExec_st {
  CUgraph_st graph;
};

void stretto::emulator::enqueue(cudaStream_t stream, char kind, const std::function<void()>& work) {
  const std::lock_guard lock(machine().mutex);
  require(stream != nullptr, "work on the default stream, which ours don't wait for");
  if (stream->capture) {
    stream->capture->kinds += kind;
    stream->capture->nodes.push_back(work);
    return;
  }
  require(!stream->is_lazy, "a kernel outside the one stream that orders them");
  ++machine().submissions;
  work();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  require(mode == cudaStreamCaptureModeRelaxed, "only the relaxed mode allows cudaMalloc");
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!stream->capture) return cudaErrorIllegalState;
  *graph = new CUgraph_st(*std::move(stream->capture));
  stream->capture.reset();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  ++machine().graphs_made;
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

// Kernels and their arguments may change, but not the nodes' number or types.
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* /*result*/) {
  if (executable->graph.kinds != graph->kinds) return cudaErrorGraphExecUpdateFailure;
  executable->graph = *graph;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  stretto::emulator::enqueue(stream, 'g', [&] {
    for (const std::function<void()>& node : executable->graph.nodes) node();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

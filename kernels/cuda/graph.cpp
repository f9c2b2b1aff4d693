// A training step as a CUDA graph, for models so small that launching costs more than computing.
//
// The host's code runs at every step, so callbacks, random keys, rates and addresses may all
// change. Its launches are captured and not sent. The capture then updates the last step's
// executable graph, which is much cheaper than making one, and that is launched once. NVIDIA
// describes this in "Constructing CUDA Graphs with Dynamic Parameters" (2022).
//
// Whatever needs a result in mid-step launches the graph so far, and the capture goes on into
// another. The capture has a stream of its own, so it never takes in another thread's work.
#include "kernels/cuda/gpu.h"

namespace stretto::kernels::cuda {
namespace {

// The first step makes plans and optimizers' buffers, so it isn't like the others.
constexpr int64_t kWarmupSteps = 1;
// Making a graph takes longer than the launches that it replaces.
constexpr int64_t kMostRemade = 8;

struct KeptGraphs {
  std::vector<std::shared_ptr<CUgraphExec_st>> parts;
  int64_t steps = 0;
  int64_t remade = 0;

  bool is_steady() const { return remade <= kMostRemade + steps / 10; }
};

class Capture;
thread_local Capture* running_capture = nullptr;

class Capture {
 public:
  Capture(Gpu& gpu, KeptGraphs& kept) : gpu_(gpu), kept_(kept), lock_(gpu.capture_mutex) {
    begin();
  }

  bool is_on(const Gpu& gpu) const { return &gpu == &gpu_; }

  void begin() {
    deferred_ = defer_frees(gpu_.index);
    // The relaxed mode allows allocations.
    check(cudaStreamBeginCapture(gpu_.capture_stream, cudaStreamCaptureModeRelaxed),
          "cudaStreamBeginCapture");
    running_capture = this;
  }

  void launch() {
    if (std::exchange(running_capture, nullptr) == nullptr) return;  // an earlier launch failed
    check(cudaSetDevice(gpu_.index), "cudaSetDevice");
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(gpu_.capture_stream, &graph), "cudaStreamEndCapture");
    const std::shared_ptr<CUgraph_st> owner(graph, cudaGraphDestroy);
    check(cudaGraphLaunch(executable(graph), gpu_.stream), "cudaGraphLaunch");
    gpu_.capture_staging.mark_copied(gpu_.stream);
    deferred_.reset();
  }

 private:
  cudaGraphExec_t executable(cudaGraph_t graph) {
    if (part_ == kept_.parts.size()) kept_.parts.emplace_back();
    std::shared_ptr<CUgraphExec_st>& part = kept_.parts[part_++];
    cudaGraphExecUpdateResultInfo why{};
    if (part && cudaGraphExecUpdate(part.get(), graph, &why) == cudaSuccess) return part.get();
    cudaGetLastError();
    kept_.remade += part ? 1 : 0;
    cudaGraphExec_t made = nullptr;
    check(cudaGraphInstantiate(&made, graph, 0), "cudaGraphInstantiate");
    part.reset(made, cudaGraphExecDestroy);
    return made;
  }

  Gpu& gpu_;
  KeptGraphs& kept_;
  std::lock_guard<std::mutex> lock_;
  std::shared_ptr<void> deferred_;
  std::size_t part_ = 0;
};

}  // namespace

bool is_capturing(const Gpu& gpu) {
  return running_capture != nullptr && running_capture->is_on(gpu);
}

void launch_captured(const Gpu& gpu) {
  if (!is_capturing(gpu)) return;
  Capture& capture = *running_capture;
  capture.launch();
  capture.begin();
}

bool run_as_graph(int device, std::shared_ptr<void>& graphs, const std::function<void()>& step) {
  if (!graphs) graphs = std::make_shared<KeptGraphs>();
  KeptGraphs& kept = *static_cast<KeptGraphs*>(graphs.get());
  if (!kept.is_steady() || kept.steps++ < kWarmupSteps || running_capture != nullptr) {
    step();
    return true;
  }
  Capture capture(current_gpu(device), kept);
  try {
    step();
  } catch (...) {
    capture.launch();  // the host has gone on as if those kernels had run
    throw;
  }
  capture.launch();
  return kept.is_steady();
}

}  // namespace stretto::kernels::cuda

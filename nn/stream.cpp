#include "stretto/nn/stream.h"

#include "base/format.h"
#include "stretto/autograd/ops.h"

namespace stretto::nn {

SlidingWindow::SlidingWindow(Module module, int64_t window, int64_t hop)
    : module_(std::move(module)), window_(window), hop_(hop), next_end_(window) {
  if (window < 1 || hop < 1)
    fail<ValueError>("a stream's window and hop must be at least one step; got {} and {}.", window,
                     hop);
}

void SlidingWindow::push(const Tensor& chunk, const Sink& sink) {
  if (chunk.dim() != 2 || (latest_.defined() && chunk.size(0) != latest_.size(0)))
    fail<ShapeError>(
        "each chunk of a stream must be [channels, steps], with the same channels; got {}.",
        chunk.shape());
  const auto guard = no_grad();
  const std::vector<Parameter> parameters = module_.parameters();
  for (int64_t taken = 0; taken < chunk.size(1);) {
    const Tensor part = chunk.slice(1, taken, taken + next_end_ - steps_);
    latest_ =
        (latest_.defined() ? cat({latest_, part}, 1) : part.clone()).slice(1, -window_, INT64_MAX);
    taken += part.size(1);
    steps_ += part.size(1);
    if (steps_ < next_end_) break;
    next_end_ += hop_;
    const Tensor batch =
        latest_.unsqueeze(0).to(parameters.empty() ? latest_.device() : parameters[0].device());
    sink(module_(batch)[0].to(Device::cpu()), steps_);
  }
}

}  // namespace stretto::nn

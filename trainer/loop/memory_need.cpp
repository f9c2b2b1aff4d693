#include "trainer/loop/memory_need.h"

#include "base/format.h"

namespace stretto::detail {

void check_memory_limit(const State& state) {
  const int64_t limit = scope().allocator.limit(*state.device);
  if (limit == 0) return;
  const int64_t held = scope().allocator.stats(*state.device).allocated;
  int64_t more = 0;
  for (const optim::ParameterGroup& group : state.optimizer.groups()) {
    for (const optim::ParameterState& part : group.states) {
      const Parameter& weights = part.parameter;
      if (!weights.requires_grad() || group.rule->sparse) continue;
      const bool lacks_buffers = part.buffers.empty() && !state.parallel.shard_optimizer;
      const int64_t copies =
          (weights.grad_values().defined() ? 0 : 1) + (lacks_buffers ? group.rule->buffers : 0);
      more += copies * weights.numel() * size_of(weights.dtype());
    }
  }
  if (held + more <= limit) return;
  fail<OutOfMemoryError>(
      "the memory limit is {:.1f} MiB, and this run needs over {:.1f}: {:.1f} for the weights and "
      "data, {:.1f} for gradients and optimizer state, and room for one sample's activations. "
      "Raise the limit, or train fewer weights, as LoRA does.",
      mebibytes(limit), mebibytes(held + more), mebibytes(held), mebibytes(more));
}

}  // namespace stretto::detail

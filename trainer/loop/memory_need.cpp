#include "trainer/loop/memory_need.h"

#include <algorithm>
#include <set>

#include "base/format.h"

namespace stretto::detail {

void check_memory_limit(const State& state) {
  const int64_t limit = scope().allocator.limit(*state.device);
  if (limit == 0) return;
  const int64_t held = scope().allocator.stats(*state.device).allocated;
  int64_t buffers = 0;
  int64_t most_gradients = 0;  // each phase drops the gradients of the one before
  std::set<const void*> counted;
  for (const auto& [phase, optimizer] : state.optimizers()) {
    if (!counted.insert(&optimizer.groups()).second) continue;  // phases may have one in common
    int64_t gradients = 0;
    for (const optim::ParameterGroup& group : optimizer.groups()) {
      for (const optim::ParameterState& part : group.states) {
        const Parameter& weights = part.parameter;
        if (!weights.requires_grad() || group.rule->sparse) continue;
        const int64_t bytes = weights.numel() * size_of(weights.dtype());
        if (!weights.grad_values().defined()) gradients += bytes;
        if (part.buffers.empty() && !state.parallel.shard_optimizer)
          buffers += group.rule->buffers * bytes;
      }
    }
    most_gradients = std::max(most_gradients, gradients);
  }
  const int64_t more = buffers + most_gradients;
  if (held + more <= limit) return;
  fail<OutOfMemoryError>(
      "the memory limit is {:.1f} MiB, and this run needs over {:.1f}: {:.1f} for the weights and "
      "data, {:.1f} for gradients and optimizer state, and room for one sample's activations. "
      "Raise the limit, or train fewer weights, as LoRA does.",
      mebibytes(limit), mebibytes(held + more), mebibytes(held), mebibytes(more));
}

}  // namespace stretto::detail

#pragma once

#include "stretto/optim/optimizer.h"

namespace stretto::optim::detail {

// A Rule's `apply` in two parts. `prepare` takes all the memory and changes nothing, and what it
// returns can't fail. A step prepares every such rule before it commits any.
struct StagedUpdate {
  using Commit = std::function<void()>;
  std::function<Commit(const std::vector<Update>& updates)> prepare;

  void operator()(const std::vector<Update>& updates) const { prepare(updates)(); }
};

}  // namespace stretto::optim::detail

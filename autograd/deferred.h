// Side effects of a forward pass, such as moving a norm's running statistics, can be held back:
// until the step is sure to succeed, or for good when the pass is only a repeat.
#pragma once

#include <functional>
#include <vector>

#include "stretto/tensor/scope.h"

namespace stretto::detail {

// Collects this thread's updates while it lives. Those that it never applies are dropped.
class DeferredUpdates {
 public:
  void apply() {
    for (const auto& update : std::exchange(updates_, {})) update();
  }

  static void apply_or_defer(std::function<void()> update) {
    if (DeferredUpdates* collector = scope().deferred_updates)
      collector->updates_.push_back(std::move(update));
    else update();
  }

 private:
  std::vector<std::function<void()>> updates_;
  Override<DeferredUpdates*> installed_{scope().deferred_updates, this};
};

}  // namespace stretto::detail

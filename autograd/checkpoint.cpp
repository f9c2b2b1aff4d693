// Activation checkpointing. The function's ops go on the tape as usual, but each value that they
// save is an empty slot. The first slot to be read runs the function again, which fills them all.
#include "autograd/deferred.h"
#include "autograd/node.h"
#include "base/format.h"

namespace stretto {
namespace {

using detail::SavedValue;

// Owned by the tape node that needs it, so a value is freed as soon as that node has run.
struct Slot {
  const char* op;
  Shape shape;
  std::weak_ptr<detail::Storage> original;  // a parameter's outlives the pass, and must not change
  std::uint64_t version;
  Tensor value;
};

[[noreturn]] void refuse_other_ops() {
  fail<AutogradError>(
      "checkpoint: the function ran other ops the second time. Make it depend only on its inputs, "
      "its parameters and Stretto's random numbers.");
}

class Refill final : public detail::SaveHook {
 public:
  explicit Refill(const std::vector<std::weak_ptr<Slot>>& slots) : slots_(slots) {}

  SavedValue save(const char* /*op*/, const Tensor& tensor) override {
    if (is_complete()) refuse_other_ops();
    if (const std::shared_ptr<Slot> slot = slots_[next_++].lock()) {
      if (slot->shape != tensor.shape()) refuse_other_ops();
      slot->value = tensor.detach();
    }
    return {};
  }
  bool is_complete() const { return next_ == slots_.size(); }

 private:
  const std::vector<std::weak_ptr<Slot>>& slots_;
  std::size_t next_ = 0;
};

class Region final : public detail::SaveHook, public std::enable_shared_from_this<Region> {
 public:
  Region(TensorFunction function, const std::vector<Tensor>& inputs)
      : function_(std::move(function)), random_(scope().random) {
    for (const Tensor& input : inputs) {
      // Save the input itself, never a way to rebuild it: the op that made it may be freed before
      // this function's ops are.
      const bool is_plain = input.defined() && scope().save_hook == nullptr;
      inputs_.emplace_back(is_plain ? SavedValue(input) : detail::save_value("checkpoint", input),
                           is_tracked(input));
    }
  }

  Tensor run(const std::vector<Tensor>& inputs, SaveHook& hook) const {
    const Override hooked(scope().save_hook, &hook);
    return function_(inputs);
  }

  // The second run reads what the function captured, such as a bias, even if no op saved it.
  void note_input(const Tensor& input) override {
    if (input.is_leaf()) read_.emplace_back(input.impl().storage, 0);
    if (input.is_leaf() && input.requires_grad()) parameters_.push_back(input.impl().storage);
  }

  void note_versions() {
    for (auto& [storage, version] : read_) {
      if (const auto alive = storage.lock()) version = alive->version;
    }
  }

  SavedValue save(const char* op, const Tensor& tensor) override {
    const std::shared_ptr<detail::Storage>& storage = tensor.impl().storage;
    const auto slot = std::make_shared<Slot>(Slot{op, tensor.shape(), storage, storage->version});
    slots_.push_back(slot);
    return SavedValue([region = shared_from_this(), slot] {
      if (const auto original = slot->original.lock();
          original && original->version != slot->version)
        detail::refuse_changed_value(slot->op);
      if (!slot->value.defined()) region->run_again();
      return slot->value;
    });
  }

 private:
  void run_again() const {
    for (const auto& [storage, version] : read_) {
      if (const auto alive = storage.lock(); alive && alive->version != version)
        detail::refuse_changed_value("checkpoint");
    }
    std::vector<Tensor> inputs;
    for (const auto& [value, tracked] : inputs_) {
      const Tensor input = value.get("checkpoint");
      inputs.push_back(tracked ? input.detach().requires_grad_() : input);
    }
    const Override recording(scope().grad_enabled, true);
    const Override same_draws(scope().random, random_);
    const Override same_types(scope().precision, precision_);
    const Override outside_any_product(scope().product_precision, Precision::fp32);
    const Override same_samples(scope().packing, packing_);
    const detail::DeferredUpdates dropped;
    Refill refill(slots_);
    run(inputs, refill);
    if (!refill.is_complete()) refuse_other_ops();
  }

  TensorFunction function_;
  RandomState random_;
  Precision precision_ = scope().precision;
  Packing packing_ = scope().packing;
  std::vector<std::pair<SavedValue, bool>> inputs_;
  std::vector<std::pair<std::weak_ptr<detail::Storage>, std::uint64_t>> read_;
  std::vector<std::shared_ptr<detail::Storage>> parameters_;  // kept alive to detect set_data
  std::vector<std::weak_ptr<Slot>> slots_;
};

}  // namespace

Tensor checkpoint(TensorFunction function, const std::vector<Tensor>& inputs) {
  if (!scope().grad_enabled) return function(inputs);
  const auto region = std::make_shared<Region>(std::move(function), inputs);
  Tensor output = region->run(inputs, *region);
  region->note_versions();
  return output;
}

Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input) {
  return checkpoint([function = std::move(function)](
                        const std::vector<Tensor>& inputs) { return function(inputs[0]); },
                    std::vector{input});
}

}  // namespace stretto

// The ops of one forward pass, in the order in which they ran.
#pragma once

#include <tuple>

#include "stretto/nn/module.h"
#include "tensor/impl.h"
#include "tensor/tracing.h"

namespace stretto::detail {

// A step and its result. Besides the ops, there are the steps "input" and "constant".
struct TracedStep {
  static constexpr int64_t kNone = -1;

  std::string op;
  std::vector<int64_t> inputs;  // earlier steps
  std::vector<Scalar> numbers;
  Shape shape;
  DType dtype;
  std::uint64_t site;  // of the layer that was running
  std::string label;   // an input's or a weight's name, or else what made a constant
  Tensor values;       // a constant's
  bool is_weight = false;
};

class Trace final : public Tracer {
 public:
  std::vector<TracedStep> steps;
  int64_t result = TracedStep::kNone;

  Trace(const nn::Module& module, const NamedTensors& inputs);

  void add(const char* op, const std::vector<Tensor>& inputs, const std::vector<Scalar>& numbers,
           const Tensor& output) override;
  void note_origin(const char* op, const Tensor& output) override;

 private:
  // Which values a tensor shows. A write in place makes it another.
  using Key = std::tuple<const Storage*, std::uint64_t, int64_t, std::vector<int64_t>>;
  // Activations are not kept alive, so their addresses may be used again.
  struct Known {
    std::weak_ptr<Storage> storage;
    int64_t step;
  };
  struct Origin {
    std::weak_ptr<Storage> storage;
    const char* op;
    std::uint64_t site;
  };

  static Key key_of(const Tensor& tensor);
  int64_t append(TracedStep step, const Tensor& output);
  int64_t step_of(const Tensor& tensor);

  std::map<Key, Known> known_;
  std::map<const Storage*, Origin> origins_;
};

}  // namespace stretto::detail

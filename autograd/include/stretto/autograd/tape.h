#pragma once

#include <span>

#include "stretto/tensor/scope.h"
#include "stretto/tensor/tensor.h"

namespace stretto {

/// One gradient for each of an op's inputs. Those that aren't needed may be left undefined.
using Grads = std::vector<Tensor>;

/// What an op asked the tape to keep, in the order given.
using Saved = std::span<const Tensor>;

/// Which of an op's inputs need a gradient.
class Needs {
 public:
  struct Input {
    bool needed = false;
    Tensor accumulator;
    std::vector<RowGradient>* rows = nullptr;
    DType dtype = DType::f32;
  };
  explicit Needs(std::span<const Input> inputs) : inputs_(inputs) {}

  bool operator[](std::size_t input) const { return inputs_[input].needed; }
  /// The type that a needed gradient will have. One that is returned in it costs no conversion.
  DType dtype(std::size_t input) const { return inputs_[input].dtype; }
  /// The input's gradient so far, or none. An op may add to it and return it, saving a pass.
  const Tensor& accumulator(std::size_t input) const { return inputs_[input].accumulator; }
  /// Hands over an input's gradient as rows, whose indices must be in range, and may repeat. The op
  /// then returns none for that input. Only leaves take rows: given false, return a dense gradient.
  bool add_rows(std::size_t input, const RowGradient& gradient) const {
    if (inputs_[input].rows != nullptr) inputs_[input].rows->push_back(gradient);
    return inputs_[input].rows != nullptr;
  }

 private:
  std::span<const Input> inputs_;
};

/// Maps the gradient of an op's output to those of its inputs. It must capture no tensor: what it
/// needs it gets from `saved`. The tape sums over broadcast dimensions and converts the type.
using Backward = std::function<Grads(const Tensor& dy, Saved saved, Needs needs)>;

/// Computes an op's output again from what the op saved.
using Rebuild = std::function<Tensor(Saved saved)>;

/// Lists the tensors that a gradient will need. Undefined ones keep their places.
template <class... Tensors>
std::vector<Tensor> save(const Tensors&... tensors) {
  return {tensors...};
}

/// Defines a differentiable op: returns `output`, linked to `inputs` through `backward`.
/// Given `rebuild`, later ops on a CPU that need the output compute it again instead of keeping it.
Tensor record(const char* name, const Tensor& output, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& saved, Backward backward, Rebuild rebuild = {});

/// Whether an op on this tensor would be recorded now.
bool is_tracked(const Tensor& tensor);

/// The gradients of `output` for `inputs`, leaving every leaf's own gradient alone.
/// An input that the output doesn't depend on gets zeros.
Grads grad(const Tensor& output, const std::vector<Tensor>& inputs, const Tensor& gradient = {},
           bool retain_graph = false);

/// A function of several tensors.
using TensorFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// Calls `function`, but keeps nothing that it saves: the backward pass calls it again, with the
/// same random numbers. It must do the same both times, and must own what it captures.
Tensor checkpoint(TensorFunction function, const std::vector<Tensor>& inputs);
Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input);

}  // namespace stretto

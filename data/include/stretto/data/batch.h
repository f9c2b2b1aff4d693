#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto {

/// Named tensors whose first dimension is the sample. The built-in data sets and models use the
/// names "inputs" and "labels".
class Batch {
 public:
  Batch() = default;
  Batch(std::initializer_list<NamedTensors::value_type> tensors) : tensors_(tensors) {}
  explicit Batch(NamedTensors tensors) : tensors_(std::move(tensors)) {}

  /// Throws, listing the names there are, if this isn't one.
  const Tensor& operator[](const std::string& name) const;
  /// Whether it has a tensor of this name.
  bool contains(const std::string& name) const { return tensors_.contains(name); }
  /// Adds a tensor, or replaces the one of that name.
  void set(const std::string& name, Tensor values) { tensors_[name] = std::move(values); }
  const NamedTensors& tensors() const { return tensors_; }  ///< All of them.

  /// The number of samples. Throws if the tensors disagree.
  int64_t size() const;
  /// Views of the samples from `begin` up to, but without, `end`.
  Batch slice(int64_t begin, int64_t end) const;

 private:
  NamedTensors tensors_;
};

}  // namespace stretto

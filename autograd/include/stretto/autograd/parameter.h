#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto {

/// A leaf that a model trains. Its identity is stable; `set_data` replaces its memory.
class Parameter : public Tensor {
 public:
  /// No parameter, such as a bias that is switched off.
  Parameter() = default;
  /// A new leaf that shares the values' memory.
  explicit Parameter(const Tensor& values);

  /// The dotted path under which a module listed it, which is also its name in a checkpoint.
  const std::string& path() const { return path_; }
  /// The same parameter, under a path.
  Parameter at_path(std::string path) const;

 private:
  std::string path_;
};

}  // namespace stretto

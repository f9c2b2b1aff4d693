#pragma once

#include "stretto/nn/module.h"

namespace stretto::nn::detail {

inline Members members_of(const Module& module) {
  Members members;
  module.layer().members(members);
  return members;
}

inline std::string child_path(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + "." + name;
}

// An uninitialised (meta) model. Its weights are allocated outside any memory limit, and take only
// address space until they are written.
inline Module uninitialized(const std::function<Module()>& make) {
  const Override skip(scope().skips_initialisers, true);
  const Override apart(scope().allocator, Allocator());
  return make();
}

// Puts a model in evaluation mode. Afterwards each of its modules has the mode that it had.
class InEvaluationMode {
 public:
  explicit InEvaluationMode(const Module& model) {
    for (const auto& [path, part] : model.named_modules())
      modes_.push_back({part, &part.layer(), part.is_training()});
    model.eval();
  }
  InEvaluationMode(const InEvaluationMode&) = delete;
  InEvaluationMode& operator=(const InEvaluationMode&) = delete;
  ~InEvaluationMode() {
    for (const Mode& mode : modes_) mode.layer->set_training(mode.was_training);
  }

 private:
  struct Mode {
    Module keeps_alive;
    Layer* layer;
    bool was_training;
  };
  std::vector<Mode> modes_;
};

// What `initialize` does for one layer.
void initialize_layer(const std::string& path, const Module& part, std::uint64_t seed);

}  // namespace stretto::nn::detail

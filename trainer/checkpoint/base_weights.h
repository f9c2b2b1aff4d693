// Which weights a run's files can leave out, because they are still those of its base model.
#pragma once

#include <set>

#include "stretto/tensor/safetensors.h"
#include "stretto/trainer/state.h"

namespace stretto::detail {

struct Storage;

// Remembers each parameter's storage and how often it had been written. One that surgery, a
// checkpoint or an optimizer has since replaced or written to no longer counts as the base's.
class BaseWeights {
 public:
  // Holds nothing for a run without a `base_model`.
  explicit BaseWeights(const State& state);
  bool has(const std::string& name, const Tensor& values) const;

 private:
  struct Mark {
    std::weak_ptr<Storage> storage;
    std::uint64_t version;
  };
  std::map<std::string, Mark> marks_;
};

// The parameters that are frozen, and still the base's.
std::set<std::string> frozen_base_weights(const State& state);
// Takes those out of `weights`, and returns whether there were any. If so,
// the metadata names the base.
bool leave_out_base(const State& state, NamedTensors& weights, Metadata& metadata);
// The base's parameters that a file has left out. Throws if the file needs another base.
NamedTensors left_out_of(const State& state, const NamedTensors& weights, const Metadata& metadata);

// The base that a file's metadata names, if it leaves any weights out.
std::optional<BaseModel> base_model_in(const Metadata& metadata);
// For messages: its name, revision and digest.
std::string title_of(const BaseModel& base);

}  // namespace stretto::detail

#include "trainer/checkpoint/base_weights.h"

#include "base/format.h"
#include "tensor/impl.h"
#include "tensor/weight_files.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {

BaseWeights::BaseWeights(const State& state) {
  if (!state.base_model) return;
  for (const Parameter& parameter : state.model.module.parameters())
    marks_[parameter.path()] = {parameter.impl().storage, parameter.impl().storage->version};
}

bool BaseWeights::has(const std::string& name, const Tensor& values) const {
  const auto mark = marks_.find(name);
  return mark != marks_.end() && mark->second.storage.lock() == values.impl().storage &&
         mark->second.version == values.impl().storage->version;
}

std::set<std::string> frozen_base_weights(const State& state) {
  std::set<std::string> names;
  for (const Parameter& parameter : state.model.module.parameters()) {
    if (!parameter.requires_grad() && state.team->base_weights.has(parameter.path(), parameter))
      names.insert(parameter.path());
  }
  return names;
}

bool leave_out_base(const State& state, NamedTensors& weights, Metadata& metadata) {
  const std::set<std::string> frozen = frozen_base_weights(state);
  if (frozen.empty() || !state.base_model) return false;
  for (const std::string& name : frozen) weights.erase(name);
  metadata[kBaseNameKey] = state.base_model->name;
  metadata[kBaseRevisionKey] = state.base_model->revision;
  metadata[kBaseDigestKey] = state.base_model->digest;
  return true;
}

NamedTensors left_out_of(const State& state, const NamedTensors& weights,
                         const Metadata& metadata) {
  const std::optional<BaseModel> needed = base_model_in(metadata);
  if (!needed) return {};
  if (!state.base_model || state.base_model->digest != needed->digest)
    fail<ValueError>(
        "it holds only what was trained, and needs the base model {}. This run has {}.",
        title_of(*needed), state.base_model ? title_of(*state.base_model) : "no `base_model`");
  NamedTensors left_out = state.model.module.state_dict();
  std::erase_if(left_out, [&](const auto& entry) {
    return weights.contains(entry.first) ||
           !state.team->base_weights.has(entry.first, entry.second);
  });
  return left_out;
}

std::optional<BaseModel> base_model_in(const Metadata& metadata) {
  if (!metadata.contains(kBaseNameKey)) return std::nullopt;
  Metadata all = metadata;
  return BaseModel{all[kBaseNameKey], all[kBaseRevisionKey], all[kBaseDigestKey]};
}

std::string title_of(const BaseModel& base) {
  return formatted("'{}{}{}' (digest {})", base.name, base.revision.empty() ? "" : "@",
                   base.revision, base.digest);
}

}  // namespace stretto::detail

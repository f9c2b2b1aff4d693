#include "recipes/base_model.h"

#include <filesystem>

#include "base/digest.h"
#include "base/files.h"
#include "base/format.h"
#include "stretto/data/hub.h"
#include "tensor/weight_files.h"
#include "trainer/checkpoint/base_weights.h"

namespace stretto::recipe {

BaseModel identify_base(const std::string& name) {
  const std::string folder = hub::fetch(name, hub::Files::weights);
  const std::string digest = detail::digest_of_files(detail::weight_paths(folder));
  if (folder == name) return {name, "", digest};
  return {name.substr(0, name.find('@')), std::filesystem::path(folder).filename(), digest};
}

std::string locate_base(const BaseModel& base, const std::string& name, const std::string& run) {
  // The hub's main branch may have moved on since the run began.
  std::string pinned = name.empty() ? base.name : name;
  if (pinned == base.name && !base.revision.empty()) pinned += "@" + base.revision;
  std::string problem;
  try {
    const std::string digest = identify_base(pinned).digest;
    if (digest == base.digest) return pinned;
    problem = formatted("'{}' has other weights (digest {}).", pinned, digest);
  } catch (const FileError& error) {
    problem = error.what();
  }
  fail<FileError>(
      "the run '{}' holds only what was trained, and needs the base model {}: {} If that has "
      "moved, set model.pretrained in the run's config.yaml.",
      run, detail::title_of(base), problem);
}

std::optional<BaseModel> base_of_file(const std::string& path) {
  return detail::is_present(path) ? detail::base_model_in(detail::read_index(path).metadata)
                                  : std::nullopt;
}

void load_trained(const nn::Module& module, const NamedTensors& weights, const Metadata& metadata,
                  const nn::SurgeryRegistry& surgeries, bool shares_memory) {
  NamedTensors whole = detail::base_model_in(metadata) ? module.state_dict() : NamedTensors();
  nn::replay_surgery(module, metadata, surgeries);
  const NamedTensors own = module.state_dict();
  std::erase_if(whole, [&](const auto& entry) { return !own.contains(entry.first); });
  for (const auto& [name, values] : weights) whole[name] = values;
  module.check_state_dict(whole);
  NamedTensors to_copy = weights;
  for (const Parameter& parameter : module.parameters()) {
    const auto values = to_copy.find(parameter.path());
    if (!shares_memory || values == to_copy.end() || values->second.dtype() != parameter.dtype())
      continue;
    parameter.set_data(values->second);
    to_copy.erase(values);
  }
  module.load_state_dict(to_copy, false);
}

}  // namespace stretto::recipe

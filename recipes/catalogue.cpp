#include <algorithm>

#include "base/files.h"
#include "recipes/sections.h"
#include "stretto/data/hub.h"

namespace stretto::recipe {
namespace {

struct GroupKeys {
  std::string match;
  std::optional<double> lr;
  std::optional<double> weight_decay;
};

void fields(GroupKeys& o, Fields& list) {
  list.add("match", o.match, "a pattern for parameters' paths, such as '*.bias'").required();
  list.add("lr", o.lr);
  list.add("weight_decay", o.weight_decay);
}

// The keys that every optimizer takes.
struct GroupingKeys {
  bool no_decay = false;
  Setting groups{Setting::Kind::list};
};

void fields(GroupingKeys& o, Fields& list) {
  list.add("no_decay", o.no_decay, "whether biases and norms go without weight decay");
  list.add("groups", o.groups,
           "parameters with their own settings: [{match: '*.bias', lr: 0.1, weight_decay: 0}]");
}

optim::Optimizer with_groups(const optim::Optimizer& optimizer, const GroupingKeys& o) {
  for (const Setting& map : o.groups.list()) {
    const auto group = read_fields<GroupKeys>(map);
    map.naming_errors(
        [&] { return optimizer.group(optim::named(group.match), {group.lr, group.weight_decay}); });
  }
  return o.no_decay ? optimizer.no_decay() : optimizer;
}

void append_keys(Description& entry, const std::vector<Key>& shared) {
  for (const Key& key : shared) {
    if (std::ranges::find(entry.keys, key.name, &Key::name) != entry.keys.end())
      fail<ValueError>("'{}' declares the key '{}', which every entry of its kind has already.",
                       entry.name, key.name);
    entry.keys.push_back(key);
  }
}

}  // namespace

void fields(LoaderKeys& o, Fields& list) {
  list.add("batch_size", o.batch_size, "samples in each step, or auto to suit their number")
      .at_least(1);
  list.add("eval_batch_size", o.eval_batch_size, "the same for evaluation; batch_size by default")
      .at_least(1);
  list.add("shuffle", o.shuffle, "whether each epoch has its own order");
  list.add("drop_last", o.drop_last, "whether to leave out a short last batch in training");
  list.add("source", o.source, "where to get the files, for the error if they are missing");
}

std::vector<Key> keys_of(const Fields& list) {
  std::vector<Key> keys;
  for (const Field& field : list.all) {
    if (field.name == "name")
      fail<ValueError>("an option can't be called 'name', which names the entry in a recipe.");
    keys.push_back({field.name, field.is_required ? std::nullopt : std::optional(field.get()),
                    field.help, field.path_kind});
  }
  return keys;
}

void Catalogue::add_with_loader(DataEntry entry) {
  append_keys(entry, default_keys<LoaderKeys>());
  data.add(std::move(entry));
}

// One class may have several entries, with different defaults.
void Catalogue::add_surgery(const algorithms::SurgeryAlgorithm& method) {
  nn::SurgeryRegistry own;
  method.add_to(own);
  const std::string& name = own.begin()->first;
  if (*surgery_classes_.try_emplace(name, &typeid(method)).first->second != typeid(method))
    fail<ValueError>("the surgery '{}' is registered twice. Rename one Procedure.", name);
  method.add_to(surgeries);
}

void Catalogue::add_optimizer(OptimizerEntry entry) {
  append_keys(entry, default_keys<GroupingKeys>());
  entry.make = [make = entry.make](const Setting& keys, const std::vector<Parameter>& parameters,
                                   const Catalogue& catalogue) {
    return with_groups(make(keys, parameters, catalogue),
                       read_fields(keys, GroupingKeys(), /*ignores_others=*/true));
  };
  optimizers.add(std::move(entry));
}

void Catalogue::add_tokenizer(const std::string& name, const std::string& summary,
                              const std::function<data::Tokenizer()>& make) {
  tokenizers.add({name, summary, NoOptions(), [make](NoOptions /*options*/) { return make(); }});
}

data::Tokenizer Catalogue::load_tokenizer(const std::string& name) const {
  if (const auto* entry = tokenizers.find(name)) return entry->make({Setting::Kind::map});
  return data::Tokenizer::load(hub::fetch(name, hub::Files::tokenizer));
}

int64_t ModelContext::image_channels() const {
  if (input_shape.size() != 3)
    fail<ShapeError>("this model takes images [channels, height, width], but a sample is {}.",
                     input_shape);
  return input_shape[0];
}

std::string ModelContext::saved_file(const std::string& name) const {
  return detail::read_file(run_folder + "/" + name);
}

Task supervised(Run::SampleReader read_samples) {
  if (!read_samples) return {};
  return {.prepare_prediction = [read = std::move(read_samples)](
                                    const Setting& /*recipe*/, const ModelContext& /*context*/,
                                    Run& run) { run.read_samples = read; }};
}

}  // namespace stretto::recipe

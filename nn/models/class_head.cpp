#include "nn/models/class_head.h"

#include <algorithm>
#include <ranges>

#include "base/format.h"
#include "nn/compact_weights.h"
#include "nn/tree.h"
#include "stretto/autograd/ops.h"

namespace stretto::models::detail {
namespace {

struct FoundHead {
  std::string path;
  nn::Module layer;
  std::vector<Parameter> rows;  // each has one for each output: the weight, a bias, LoRA's B
};

FoundHead last_layer(const nn::Module& model, int64_t outputs) {
  const auto parts = model.named_modules();
  for (const auto& [path, part] : std::ranges::subrange(parts.rbegin(), parts.rend())) {
    FoundHead head{path, part};
    for (const auto& [name, parameter] : nn::detail::members_of(part).parameters) {
      if (name != "lora_A" && parameter->dim() > 0 && parameter->size(0) == outputs)
        head.rows.push_back(*parameter);
    }
    if (head.rows.empty() || head.rows[0].dim() < 2) continue;
    for (const Parameter& parameter : head.rows) {
      if (size_of(parameter.dtype()) < 4) nn::detail::widen(parameter);
    }
    return head;
  }
  return {};
}

bool are_indices(const std::vector<std::string>& names, const std::string& prefix = "") {
  int64_t index = 0;
  return std::ranges::all_of(
      names, [&](const std::string& name) { return name == prefix + std::to_string(index++); });
}

// For each wanted class its old row, or -1. Hubs often spell their labels in capitals.
std::vector<int64_t> old_rows(const std::vector<std::string>& trained,
                              const std::vector<std::string>& wanted) {
  const auto folded = [](std::string name) {
    for (char& letter : name)
      letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
    return name;
  };
  std::map<std::string, int64_t> exact;
  std::map<std::string, int64_t> loose;
  for (int64_t row = 0; row < std::ssize(trained); ++row) {
    exact[trained[row]] = row;
    loose[folded(trained[row])] = row;
  }
  std::vector<int64_t> rows;
  for (const std::string& name : wanted)
    rows.push_back(exact.contains(name)           ? exact[name]
                   : loose.contains(folded(name)) ? loose[folded(name)]
                                                  : -1);
  return rows;
}

}  // namespace

void resize_head(NamedTensors& weights, const nn::Module& model,
                 const std::vector<std::string>& trained, const std::vector<std::string>& own) {
  std::vector<int64_t> sources;  // among the trained rows, and after those the model's
  std::vector<std::string> added;
  for (const std::string& name : own) {
    const int64_t known = std::ranges::find(trained, name) - trained.begin();
    if (known == std::ssize(trained)) added.push_back(name);
    sources.push_back(known < std::ssize(trained) ? known : known + std::ssize(sources));
  }
  if (added.size() == own.size()) return;
  for (const auto& [name, fresh] : model.state_dict()) {
    const auto saved = weights.find(name);
    if (saved == weights.end() || fresh.dim() == 0 || fresh.size(0) != std::ssize(own)) continue;
    Shape expected = fresh.shape();
    expected[0] = std::ssize(trained);
    if (saved->second.shape() == expected)
      saved->second = cat({saved->second, fresh.to(Device::cpu())})[tensor(sources)];
  }
  notify(formatted("The weights had {} classes. Those that this run has too keep their rows{}.",
                   trained.size(), added.empty() ? "" : ", and these are new: " + some_of(added)));
}

void match_classes(const nn::Module& model, const std::vector<std::string>& trained,
                   const std::vector<std::string>& wanted, const std::string& source,
                   std::uint64_t seed) {
  const bool has_names = !are_indices(trained, "LABEL_");
  if (wanted.empty() || trained == wanted || (!has_names && are_indices(wanted))) return;
  const std::vector<int64_t> rows = old_rows(trained, wanted);
  const int64_t fresh = std::ranges::count(rows, -1);
  if (are_indices(wanted) && fresh == std::ssize(wanted))
    return notify(formatted("The labels from 0 up are taken as the classes of '{}': {}.", source,
                            some_of(trained)));
  if (fresh == 0 && std::ranges::is_sorted(rows)) return;

  const FoundHead head = last_layer(model, std::ssize(wanted));
  if (head.rows.empty())
    fail<ValueError>(
        "'{}' has the classes {}, and the data {}. No layer of the model has a row for each.",
        source, some_of(trained), some_of(wanted));
  std::vector<Tensor> before;
  for (const Parameter& parameter : head.rows) before.push_back(parameter.detach().clone());
  if (fresh > 0) nn::detail::initialize_layer(head.path, head.layer, seed);
  for (std::size_t i = 0; i < before.size(); ++i) {
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      if (rows[row] >= 0) head.rows[i].detach()[row].copy_(before[i][rows[row]]);
    }
  }
  notify(
      fresh == 0
          ? formatted("'{}' has its classes in another order, so they are matched by name.", source)
          : formatted("'{}' has {}, so the head starts anew for {} of the data's {}.", source,
                      has_names ? "the classes " + some_of(trained) : "no names for its classes",
                      fresh, wanted.size()));
}

void rescale_head(const nn::Module& model, double scale, double shift) {
  bool has_bias = false;
  for (const Parameter& parameter : last_layer(model, 1).rows) {
    parameter.detach().mul_(scale);
    if (parameter.dim() == 1) parameter.detach().add_(shift);
    has_bias |= parameter.dim() == 1;
  }
  if (!has_bias)
    fail<ValueError>(
        "the model's last layer needs one output and a bias to give the label's units.");
}

}  // namespace stretto::models::detail

#include "trainer/loop/sanity.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "autograd/node.h"
#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "trainer/loop/microbatches.h"
#include "trainer/parallel/team.h"

namespace stretto::detail {
namespace {

constexpr const char* kDivergenceAdvice = "Lower the learning rate, or check the data.";

// The tape below a tensor, down to `end` if it is given.
std::set<const TapeNode*> nodes_below(const Tensor& top, const TapeNode* end = nullptr) {
  std::set<const TapeNode*> seen;
  std::vector<const TapeNode*> open{top.impl().node.get()};
  while (!open.empty()) {
    const TapeNode* node = open.back();
    open.pop_back();
    if (node == nullptr || node == end || !seen.insert(node).second) continue;
    for (const std::shared_ptr<TapeNode>& input : node->inputs) open.push_back(input.get());
  }
  return seen;
}

// In evaluation there is no tape to rule it out.
bool may_be_a_mean(const Tensor& loss, const Tensor& outputs) {
  return !loss.requires_grad() ||
         std::ranges::any_of(nodes_below(loss, outputs.impl().node.get()),
                             [](const TapeNode* node) {
                               const std::string_view op = node->name;
                               return node->shape.numel() == 1 && (op == "mean" || op == "div");
                             });
}

std::set<const TapeNode*> nodes_of(const std::vector<Parameter>& parameters) {
  std::set<const TapeNode*> nodes;
  for (const Parameter& parameter : parameters) nodes.insert(parameter.impl().node.get());
  return nodes;
}

}  // namespace

void check_what_trains(const State& state) {
  std::set<const TapeNode*> leaves = nodes_below(state.loss);
  std::erase_if(leaves,
                [](const TapeNode* node) { return !node->is_leaf || !node->requires_grad; });
  std::set<const TapeNode*> known = nodes_of(state.model.module.parameters());
  const auto is_of_use = [&](const TapeNode* node) {
    return known.contains(node) || leaves.contains(node);
  };
  if (std::ranges::none_of(nodes_of(parameters_of(state.optimizer)), is_of_use))
    fail<ValueError>(
        "the optimizer has none of the model's parameters, so nothing would train. Build it from "
        "this module's parameters(), and not from a clone's.");
  for (const auto& [phase, optimizer] : state.optimizers())
    known.merge(nodes_of(parameters_of(optimizer)));
  std::vector<std::string> shapes;
  for (const TapeNode* leaf : leaves) {
    if (!known.contains(leaf)) shapes.push_back(to_string(leaf->shape));
  }
  std::ranges::sort(shapes);
  if (!shapes.empty())
    notify(
        formatted("The loss depends on {} parameter(s) that are neither trained nor saved, of the "
                  "shapes {}. List "
                  "them in their layer's members(), or freeze them.",
                  shapes.size(), some_of(shapes)));
}

std::optional<bool> loss_is_a_mean(const State& state, const Tensor& loss) {
  if (!may_be_a_mean(loss, state.outputs)) return false;
  const int64_t samples = state.batch_rules.count_samples(state.batch);
  if (state.model.scored || state.outputs.dim() == 0 || state.outputs.size(0) != samples)
    return false;
  if (samples < 2) return std::nullopt;
  const auto guard = no_grad();
  const Override same_numbers(scope().random, scope().random);
  const auto loss_and_count = [&](int64_t begin, int64_t end) {
    const Batch part = state.batch_rules.slice(state.batch, begin, end);
    const Tensor of_part =
        state.model.loss(state.outputs.narrow(0, begin, end - begin), targets_of(part), part);
    return std::pair(
        of_part.item(),
        static_cast<double>(state.model.loss_count ? state.model.loss_count(part) : end - begin));
  };
  try {
    const auto [whole, count] = loss_and_count(0, samples);
    const auto [first, first_count] = loss_and_count(0, samples / 2);
    const auto [second, second_count] = loss_and_count(samples / 2, samples);
    const auto is_whole = [whole = whole](double value) {
      return std::abs(value - whole) <= 1e-3 * std::abs(whole);
    };
    if (whole == 0 || !std::isfinite(first + second)) return std::nullopt;
    return count == first_count + second_count && !is_whole(first + second) &&
           is_whole((first * first_count + second * second_count) / count);
  } catch (const InputError&) {
    return false;  // it uses more of the batch than it is given
  }
}

void require_finite_gradients(const State& state) {
  if (!state.peers.any(!std::isfinite(optim::gradient_norm(state.optimizer).item()))) return;
  fail<Error>("training diverged: the loss is {} in batch {}, which was not applied. {}",
              state.train_metrics.at("train/loss"), state.timestamp.batch + 1, kDivergenceAdvice);
}

// A buffer may be a mask of infinities.
void require_finite_weights(const State& state) {
  const auto guard = no_grad();
  std::string spoiled;
  for (const Parameter& parameter : state.model.module.parameters()) {
    if (spoiled.empty() && parameter.requires_grad() && !std::isfinite(sum(parameter).item()))
      spoiled = parameter.path();
  }
  for (const auto& [name, values] : buffers_of(state.model.module)) {
    if (spoiled.empty() && is_floating(values.dtype()) && any(values != values).item<bool>())
      spoiled = name;
  }
  if (!spoiled.empty())
    fail<Error>("training diverged: by batch {}, '{}' is no longer finite, so it was not saved. {}",
                state.timestamp.batch, spoiled, kDivergenceAdvice);
}

}  // namespace stretto::detail

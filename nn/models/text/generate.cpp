#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/causal_lm.h"
#include "stretto/tensor/random.h"

namespace stretto::models {
namespace {

int64_t choose(const Tensor& logits, const GenerateOptions& options, RandomStream& random) {
  if (!all(isfinite(logits)).item<bool>())
    fail<Error>("generate: the model's logits are not finite, so its training diverged.");
  if (options.temperature == 0) return argmax(logits).item<int64_t>();
  const int64_t count =
      options.top_k > 0 ? std::min(options.top_k, logits.numel()) : logits.numel();
  const auto [best, ids] = topk(logits.to(DType::f64), count);
  const std::vector<double> totals =
      cumsum(softmax((best - best[0]) / options.temperature, 0), 0).to_vector<double>();
  const auto last = std::lower_bound(totals.begin(), totals.end() - 1, options.top_p);
  const auto sampled = std::upper_bound(totals.begin(), last, random.uniform() * *last);
  return ids[sampled - totals.begin()].item<int64_t>();
}

void check_generation(const CausalLM& model, const GenerationLimits& limits,
                      const std::vector<int64_t>& prompt, const GenerateOptions& options) {
  if (model.is_training())
    fail<ValueError>("generate: the model is in training mode. Call eval() on it first.");
  if (!(options.temperature >= 0 && std::isfinite(options.temperature)) ||
      !(options.top_p > 0 && options.top_p <= 1)) {
    fail<ValueError>(
        "generate: temperature must be at least 0, and top_p above 0 and at most 1; got {} and {}.",
        options.temperature, options.top_p);
  }
  if (prompt.empty() && !limits.bos_token_id)
    fail<ValueError>("generate: this model has no token to begin with. Give a prompt.");
  if (limits.positions && std::ssize(prompt) > *limits.positions)
    fail<ShapeError>(
        "generate: the prompt has {} tokens, but the model has {} positions. Shorten it.",
        prompt.size(), *limits.positions);
}

}  // namespace

std::vector<int64_t> generate(const nn::Module& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options) {
  const auto* net = model.as<CausalLM>();
  if (net == nullptr)
    fail<ValueError>("generate: needs a CausalLM, such as Gpt2; got {}.", model.layer().describe());
  const GenerationLimits limits = net->limits();
  check_generation(*net, limits, prompt, options);
  RandomStream random(mix_key(options.seed, "generate"));
  std::vector<int64_t> context = prompt.empty() ? std::vector{*limits.bos_token_id} : prompt;
  std::vector<KeyValueCache> caches;
  std::vector<int64_t> generated;
  while (std::ssize(generated) < options.max_tokens) {
    if (limits.positions && std::ssize(context) > *limits.positions) {
      context.erase(context.begin(), context.end() - (*limits.positions + 1) / 2);
      caches.clear();
    }
    const auto unseen = context.begin() + (caches.empty() ? 0 : caches[0].length());
    const int64_t id = choose(net->next_logits({unseen, context.end()}, caches).to(Device::cpu()),
                              options, random);
    if (std::ranges::count(limits.eos_token_ids, id) > 0) break;
    context.push_back(id);
    generated.push_back(id);
    if (options.on_token) options.on_token(id);
  }
  return generated;
}

}  // namespace stretto::models

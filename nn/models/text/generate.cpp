#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/gpt2.h"
#include "stretto/tensor/random.h"

namespace stretto::models {
namespace {

int64_t choose(const Tensor& logits, const GenerateOptions& options, RandomStream& draws) {
  if (!all(isfinite(logits)).item<bool>())
    fail<Error>("generate: the model's logits are not finite, so its training diverged.");
  if (options.temperature == 0) return argmax(logits).item<int64_t>();
  const int64_t count =
      options.top_k > 0 ? std::min(options.top_k, logits.numel()) : logits.numel();
  const auto [best, ids] = topk(logits.to(DType::f64), count);
  const std::vector<double> totals =
      cumsum(softmax((best - best[0]) / options.temperature, 0), 0).to_vector<double>();
  const auto last = std::lower_bound(totals.begin(), totals.end() - 1, options.top_p);
  const auto drawn = std::upper_bound(totals.begin(), last, draws.uniform() * *last);
  return ids[drawn - totals.begin()].item<int64_t>();
}

void check(const Gpt2& model, const std::vector<int64_t>& prompt, const GenerateOptions& options) {
  if (model.is_training())
    fail<ValueError>("generate: the model is in training mode. Call eval() on it first.");
  if (!(options.temperature >= 0 && std::isfinite(options.temperature)) ||
      !(options.top_p > 0 && options.top_p <= 1)) {
    fail<ValueError>(
        "generate: temperature must be at least 0, and top_p above 0 and at most 1; got {} and {}.",
        options.temperature, options.top_p);
  }
  if (prompt.empty() && !model.config.bos_token_id)
    fail<ValueError>("generate: this model has no token to begin with. Give a prompt.");
  if (std::ssize(prompt) > model.config.n_positions)
    fail<ShapeError>(
        "generate: the prompt has {} tokens, but the model has {} positions. Shorten it.",
        prompt.size(), model.config.n_positions);
}

}  // namespace

std::vector<int64_t> generate(const nn::Module& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options) {
  const auto* gpt2 = model.as<Gpt2>();
  if (gpt2 == nullptr)
    fail<ValueError>("generate: needs a Gpt2; got {}.", model.layer().describe());
  check(*gpt2, prompt, options);
  const int64_t positions = gpt2->config.n_positions;
  RandomStream draws(mix_key(options.seed, "generate"));
  std::vector<int64_t> context = prompt.empty() ? std::vector{*gpt2->config.bos_token_id} : prompt;
  std::vector<KeyValueCache> caches;
  std::vector<int64_t> drawn;
  while (std::ssize(drawn) < options.max_tokens) {
    if (std::ssize(context) > positions) {
      context.erase(context.begin(), context.end() - (positions + 1) / 2);
      caches.clear();
    }
    const auto unseen = context.begin() + (caches.empty() ? 0 : caches[0].length());
    const int64_t id = choose(gpt2->next_logits({unseen, context.end()}, caches).to(Device::cpu()),
                              options, draws);
    if (id == gpt2->config.eos_token_id) break;
    context.push_back(id);
    drawn.push_back(id);
    if (options.on_token) options.on_token(id);
  }
  return drawn;
}

}  // namespace stretto::models

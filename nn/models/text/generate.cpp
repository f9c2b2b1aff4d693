#include <algorithm>
#include <cmath>
#include <utility>

#include "base/format.h"
#include "stretto/nn/causal_lm.h"
#include "stretto/tensor/random.h"

namespace stretto::models {
namespace {

void penalize_repeats(std::vector<float>& logits, std::vector<int64_t> seen, double penalty) {
  std::ranges::sort(seen);
  seen.erase(std::unique(seen.begin(), seen.end()), seen.end());
  for (const int64_t id : seen)
    logits[id] = static_cast<float>(logits[id] > 0 ? logits[id] / penalty : logits[id] * penalty);
}

// Tokens from the likeliest down. A few of them hold nearly all the probability, so they are sorted
// only as far as they are read.
class Ranking {
 public:
  explicit Ranking(const std::vector<float>& logits) {
    ranked_.reserve(logits.size());
    for (const float logit : logits) ranked_.emplace_back(-logit, std::ssize(ranked_));
  }

  int64_t operator[](int64_t rank) {
    if (rank >= sorted_) {
      const int64_t end = std::min<int64_t>(std::max<int64_t>(64, 16 * rank), std::ssize(ranked_));
      std::partial_sort(ranked_.begin() + sorted_, ranked_.begin() + end, ranked_.end());
      sorted_ = end;
    }
    return ranked_[rank].second;
  }

 private:
  std::vector<std::pair<float, int32_t>> ranked_;
  int64_t sorted_ = 0;
};

// The filters apply in transformers' order: temperature, top_k, top_p, min_p.
int64_t sample_token(const std::vector<float>& logits, float best, const GenerateOptions& options,
                     RandomStream& random) {
  const auto weight = [&](int64_t id) -> double {
    return std::exp(static_cast<float>((logits[id] - best) / options.temperature));
  };
  Ranking ranking(logits);
  const bool has_top_k = options.top_k > 0 && options.top_k < std::ssize(logits);
  int64_t count = has_top_k ? options.top_k : std::ssize(logits);
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += weight(has_top_k ? ranking[i] : i);
  if (options.top_p < 1 || options.min_p > 0) {
    int64_t kept = 0;
    double mass = 0;
    while (kept < count && mass < options.top_p * total && weight(ranking[kept]) >= options.min_p)
      mass += weight(ranking[kept++]);
    count = kept;
    total = mass;
  }
  double rest = random.uniform() * total;
  for (int64_t rank = 0;; ++rank) {
    rest -= weight(ranking[rank]);
    if (rest < 0 || rank + 1 >= count) return ranking[rank];
  }
}

int64_t choose(std::vector<float> logits, const std::vector<int64_t>& context,
               const GenerateOptions& options, RandomStream& random) {
  if (options.repetition_penalty != 1)
    penalize_repeats(logits, context, options.repetition_penalty);
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    fail<Error>("generate: the model's logits are not finite, so its training diverged.");
  const auto best = std::ranges::max_element(logits);
  return options.temperature == 0 ? best - logits.begin()
                                  : sample_token(logits, *best, options, random);
}

// A long prompt is read in parts, so that its activations stay small. If reading fails, the cache
// is left empty, and not half extended.
Tensor read_unseen(const CausalLM& model, const std::vector<int64_t>& context,
                   GenerationCache& cache) {
  constexpr int64_t kTokensAtOnce = 512;
  GenerationCache read = std::exchange(cache, {});
  if (read.ids.size() >= context.size() ||
      !std::equal(read.ids.begin(), read.ids.end(), context.begin()))
    read = {};
  Tensor logits;
  while (read.ids.size() < context.size()) {
    const auto first = context.begin() + std::ssize(read.ids);
    const auto last = first + std::min<int64_t>(kTokensAtOnce, context.end() - first);
    logits = model.next_logits({first, last}, read.blocks);
    read.ids.insert(read.ids.end(), first, last);
  }
  cache = std::move(read);
  return logits.to(Device::cpu()).to(DType::f32).contiguous();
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
  if (!(options.min_p >= 0 && options.min_p <= 1) || !(options.repetition_penalty > 0))
    fail<ValueError>(
        "generate: min_p must be from 0 to 1, and repetition_penalty above 0; got {} and {}.",
        options.min_p, options.repetition_penalty);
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
  GenerationCache cache;
  return generate(model, prompt, options, cache);
}

std::vector<int64_t> generate(const nn::Module& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options, GenerationCache& cache) {
  const auto* net = model.as<CausalLM>();
  if (net == nullptr)
    fail<ValueError>("generate: needs a CausalLM, such as Gpt2; got {}.", model.layer().describe());
  const GenerationLimits limits = net->limits();
  check_generation(*net, limits, prompt, options);
  RandomStream random(mix_key(options.seed, "generate"));
  std::vector<int64_t> context = prompt.empty() ? std::vector{*limits.bos_token_id} : prompt;
  int64_t window = limits.positions.value_or(std::numeric_limits<int64_t>::max());
  if (options.context_length > 0) window = std::min(window, options.context_length);
  std::vector<int64_t> generated;
  while (std::ssize(generated) < options.max_tokens) {
    if (options.should_stop && options.should_stop()) break;
    if (std::ssize(context) > window)
      context.erase(context.begin(), context.end() - (window + 1) / 2);
    const Tensor logits = read_unseen(*net, context, cache);
    const float* first = logits.data<float>();
    const int64_t id = choose({first, first + logits.numel()}, context, options, random);
    if (std::ranges::count(limits.eos_token_ids, id) > 0 ||
        std::ranges::count(options.stop_token_ids, id) > 0)
      break;
    context.push_back(id);
    generated.push_back(id);
    if (options.on_token) options.on_token(id);
  }
  return generated;
}

}  // namespace stretto::models

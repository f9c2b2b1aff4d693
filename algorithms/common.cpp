#include "algorithms/common.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nn/compact_weights.h"
#include "trainer/loop/steps.h"

namespace stretto::detail {
namespace {

// Marsaglia and Tsang's method. A small alpha's samples would underflow but for the logarithm.
double log_gamma_sample(RandomStream& rng, double alpha) {
  const auto log_uniform = [&] { return std::log1p(-rng.uniform()); };
  const double d = alpha + 2.0 / 3;
  for (;;) {
    const double radius = std::sqrt(-2 * log_uniform());
    const double x = radius * std::cos(2 * std::numbers::pi * rng.uniform());
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && log_uniform() < x * x / 2 + d - d * v + d * std::log(v))
      return std::log(d * v) + log_uniform() / alpha;
  }
}

}  // namespace

void require_plain(const char* method, const Parameter& weight) {
  if (is_quantized(weight))
    fail<ValueError>("{} can't change a quantised layer. Leave it or quantize out.", method);
  nn::detail::widen(weight);
}

void require_within(const char* method, const char* key, double value, double low, double high) {
  if (!(value >= low && value <= high))
    fail<ValueError>(
        "{}: {} must be {}; got {}.", method, key,
        high >= 1e15 ? formatted("at least {}", low) : formatted("from {} to {}", low, high),
        value);
}

const Tensor& images_of(const char* method, const Batch& batch) {
  if (batch["inputs"].dim() != 4)
    fail<ShapeError>("{} takes images [batch, channels, height, width]; got inputs {}.", method,
                     batch["inputs"].shape());
  return batch["inputs"];
}

void try_on_data(Event event, const State& state,
                 const std::function<void(const Batch&)>& attempt) {
  if (event != Event::init || state.train.size() == 0) return;
  const Override rng(scope().random, scope().random);
  attempt(state.train.dataset().get({0}));
}

std::vector<RandomStream> sample_streams(int64_t count) {
  const std::uint64_t key = scope().random.next_key();
  std::vector<RandomStream> streams;
  while (std::ssize(streams) < count)
    streams.emplace_back(mix_key(key, scope().random.first_sample + streams.size()));
  return streams;
}

std::vector<double> dirichlet(RandomStream& rng, double alpha, int64_t count) {
  std::vector<double> shares(count);
  for (double& share : shares) share = log_gamma_sample(rng, alpha);
  const double largest = *std::max_element(shares.begin(), shares.end());
  double total = 0;
  for (double& share : shares) total += share = std::exp(share - largest);
  for (double& share : shares) share /= total;
  return shares;
}

void forward_in_parts(const State& state, const Batch& batch,
                      const std::function<void(const Tensor&, const Batch&)>& visit) {
  const auto guard = no_grad();
  const Override precision(scope().precision, state.precision);
  const int64_t samples = state.batch_rules.count_samples(batch);
  const int64_t size =
      limited(samples, state.microbatch_size == kAutoMicrobatch ? state.auto_train_microbatch
                                                                : state.microbatch_size);
  for (int64_t first = 0; first < samples; first += size) {
    const Override rng(scope().random, scope().random);
    scope().random.first_sample += first;
    const Batch part = state.batch_rules.slice(batch, first, std::min(first + size, samples));
    visit(state.model.forward(state.model.module, part), part);
  }
}

}  // namespace stretto::detail

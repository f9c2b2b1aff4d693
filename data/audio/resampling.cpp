// Band-limited interpolation (Smith and Gossett, 1984): each output is the inputs around it,
// weighed by a sinc under Blackman's window. The filter is tabulated for each fraction of a sample.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/format.h"
#include "stretto/data/audio.h"
#include "stretto/tensor/factories.h"

namespace stretto::data {
namespace {

constexpr double kZeroCrossings = 32;     // of the sinc, on each side
constexpr double kPassedBand = 0.97;      // of the lower rate's, up to half the amplitude
constexpr int64_t kMostFractions = 1024;  // rates with no common factor get the nearest of these

double windowed_sinc(double crossings) {
  if (std::abs(crossings) >= kZeroCrossings) return 0;
  const double angle = std::numbers::pi * crossings;
  const double window =
      0.42 + 0.5 * std::cos(angle / kZeroCrossings) + 0.08 * std::cos(2 * angle / kZeroCrossings);
  return crossings == 0 ? 1 : window * std::sin(angle) / angle;
}

}  // namespace

Resampler::Resampler(int64_t from_rate, int64_t to_rate) : step_(from_rate), phases_(to_rate) {
  constexpr int64_t kLowest = 1000, kHighest = 768'000;
  if (std::min(from_rate, to_rate) < kLowest || std::max(from_rate, to_rate) > kHighest)
    fail<ValueError>("a sample rate must be from {} to {} Hz; got {} and {}.", kLowest, kHighest,
                     from_rate, to_rate);
  step_ /= std::gcd(from_rate, to_rate);
  phases_ /= std::gcd(from_rate, to_rate);
  if (step_ == phases_) return;
  const double cutoff =
      kPassedBand * std::min(1.0, static_cast<double>(phases_) / static_cast<double>(step_));
  reach_ = static_cast<int64_t>(std::ceil(kZeroCrossings / cutoff));
  rows_ = std::min(phases_, static_cast<int64_t>(std::ceil(kMostFractions * cutoff)));
  for (int64_t row = 0; row <= rows_; ++row) {
    const double fraction = static_cast<double>(row) / static_cast<double>(rows_);
    for (int64_t tap = 1 - reach_; tap <= reach_; ++tap)
      filters_.push_back(static_cast<float>(
          cutoff * windowed_sinc(cutoff * (static_cast<double>(tap) - fraction))));
  }
  first_pending_ = 1 - reach_;
  pending_.resize(reach_ - 1);
}

Tensor Resampler::push(const Tensor& samples) {
  if (samples.dim() != 1)
    fail<ShapeError>("sound must be a list of samples; got shape {}.", samples.shape());
  if (step_ == phases_) return samples.to(DType::f32);
  const std::vector<float> values = samples.to_vector<float>();
  pending_.insert(pending_.end(), values.begin(), values.end());
  return produce(INT64_MAX);
}

Tensor Resampler::finish() {
  if (step_ == phases_) return empty({0});
  const int64_t inputs = first_pending_ + std::ssize(pending_);
  pending_.resize(pending_.size() + reach_);
  return produce((inputs * phases_ + step_ - 1) / step_);
}

Tensor Resampler::produce(int64_t most) {
  const auto first_input = [&] {
    return produced_ * step_ / phases_ + 1 - reach_ - first_pending_;
  };
  std::vector<float> outputs;
  for (; produced_ < most && first_input() + 2 * reach_ <= std::ssize(pending_); ++produced_) {
    const int64_t row = (produced_ * step_ % phases_ * rows_ + phases_ / 2) / phases_;
    const float* filter = &filters_[row * 2 * reach_];
    const float* inputs = &pending_[first_input()];
    outputs.push_back(std::transform_reduce(filter, filter + 2 * reach_, inputs, 0.0F));
  }
  const int64_t used = std::min<int64_t>(first_input(), std::ssize(pending_));
  pending_.erase(pending_.begin(), pending_.begin() + used);
  first_pending_ += used;
  return tensor(outputs);
}

Tensor resample(const Tensor& samples, int64_t from_rate, int64_t to_rate) {
  Resampler resampler(from_rate, to_rate);
  std::vector<float> all = resampler.push(samples).to_vector<float>();
  std::ranges::copy(resampler.finish().to_vector<float>(), std::back_inserter(all));
  return tensor(all);
}

}  // namespace stretto::data

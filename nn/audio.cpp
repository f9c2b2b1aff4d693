#include "stretto/nn/audio.h"

#include <cmath>

#include "base/format.h"
#include "stretto/autograd/spectral.h"
#include "stretto/tensor/random.h"

namespace stretto::nn {
namespace {

// Triangles whose corners are evenly spaced in mels, which are in proportion to log(1 + f / 700).
Tensor mel_filters(const LogMelOptions& o) {
  const auto rate = static_cast<double>(o.sample_rate);
  const double highest = o.f_max.value_or(rate / 2);
  if (o.n_fft < 2 || o.hop_length < 1 || o.n_mels < 1 ||
      !(o.f_min >= 0 && o.f_min < highest && highest <= rate / 2 && o.floor > 0))
    fail<ValueError>(
        "LogMel: the sizes and the floor must be positive, and f_min below f_max, which is at most "
        "half the rate.");
  const double low = std::log1p(o.f_min / 700);
  const Tensor shares = arange(o.n_mels + 2).to(DType::f64) / (o.n_mels + 1);
  const Tensor corners = 700 * expm1(low + shares * (std::log1p(highest / 700) - low));
  const auto corner = [&](int64_t which) { return corners.narrow(0, which, o.n_mels); };
  const Tensor hertz = arange(o.n_fft / 2 + 1).to(DType::f64).unsqueeze(1) * rate / o.n_fft;
  return clamp_min(minimum((hertz - corner(0)) / (corner(1) - corner(0)),
                           (corner(2) - hertz) / (corner(2) - corner(1))),
                   0)
      .to(DType::f32);
}

// [batch, size], true inside any of the stretches.
Tensor random_stretches(const Tensor& x, int64_t size, int64_t count, double largest_fraction) {
  const Tensor draws = rand_per_sample({x.size(0), 2, count, 1}, x.device());
  const Tensor widths = draws.select(1, 0) * (largest_fraction * static_cast<double>(size));
  const Tensor places = arange(size, x.device()) - draws.select(1, 1) * (size - widths);
  return any((places >= 0) & (places < widths), 1);
}

}  // namespace

LogMel::LogMel(const LogMelOptions& options)
    : options_(options), window_(hann_window(options.n_fft)), filters_(mel_filters(options)) {}

Tensor LogMel::forward(const Tensor& x) {
  const Override exact(scope().precision, Precision::fp32);  // powers span many orders of magnitude
  const Tensor spectrum = stft(x, options_.n_fft, {options_.hop_length, window_}).transpose(-2, -3);
  const Tensor powers = square(spectrum.select(-1, 0)) + square(spectrum.select(-1, 1));
  return log(matmul(powers, filters_) + options_.floor).transpose(-1, -2);
}

void LogMel::members(Members& list) {
  list.buffer("window", window_);
  list.buffer("filters", filters_);
}

SpecAugment::SpecAugment(const SpecAugmentOptions& options) : options_(options) {
  const auto is_fraction = [](double x) { return x >= 0 && x <= 1; };
  if (options.masks < 0 || !is_fraction(options.frequency_fraction) ||
      !is_fraction(options.time_fraction))
    fail<ValueError>(
        "SpecAugment: masks must not be negative, and the fractions must be from 0 to 1.");
}

Tensor SpecAugment::forward(const Tensor& x) {
  if (x.dim() != 3)
    fail<ShapeError>("SpecAugment: the input must be [batch, bands, frames]; got {}.", x.shape());
  if (!is_training() || options_.masks == 0) return x;
  const Tensor bands = random_stretches(x, x.size(1), options_.masks, options_.frequency_fraction);
  const Tensor frames = random_stretches(x, x.size(2), options_.masks, options_.time_fraction);
  return masked_fill(x, bands.unsqueeze(2) | frames.unsqueeze(1), 0);
}

}  // namespace stretto::nn

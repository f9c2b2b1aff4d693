#include "autograd/ops/resampling.h"

#include <cmath>
#include <numeric>

#include "autograd/ops/images.h"
#include "kernels/resample.h"

namespace stretto {
namespace detail {
namespace {

// Keys' cubic, whose slope at a distance of 1 is `a`.
double cubic(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

}  // namespace

Resampling::Resampling(int64_t inputs, int64_t outputs, PixelSpan span, Interpolation mode,
                       bool antialias)
    : inputs_(inputs) {
  const double step = std::abs(span.length) / static_cast<double>(outputs);
  for (int64_t output = 0; output < outputs; ++output) {
    const double centre = span.centre(output, outputs);
    if (centre >= 0 && centre < static_cast<double>(inputs)) {
      if (mode == Interpolation::nearest) {
        sources_.push_back(
            std::clamp<int64_t>(static_cast<int64_t>(centre - step / 2 + 1e-9), 0, inputs - 1));
        weights_.push_back(1);
      } else {
        add_taps(centre, antialias ? std::max(step, 1.0) : 1, mode, antialias);
      }
    }
    starts_.push_back(std::ssize(sources_));
  }
}

// As in PyTorch: with antialiasing the arithmetic is Pillow's, which leaves out whatever is beyond
// an edge. Without it the edge is repeated, and the cubic is a sharper one.
void Resampling::add_taps(double centre, double spread, Interpolation mode, bool antialias) {
  const double radius = (mode == Interpolation::bicubic ? 2 : 1) * spread;
  double total = 0;
  for (auto i = static_cast<int64_t>(std::floor(centre - radius));
       static_cast<double>(i) < centre + radius; ++i) {
    const double distance = std::abs(static_cast<double>(i) + 0.5 - centre) / spread;
    const double weight = mode == Interpolation::bicubic ? cubic(distance, antialias ? -0.5 : -0.75)
                                                         : std::max(1 - distance, 0.0);
    const int64_t source = std::clamp<int64_t>(i, 0, inputs_ - 1);
    if (weight == 0 || (antialias && source != i)) continue;
    sources_.push_back(source);
    total += weights_.emplace_back(weight);
  }
  for (double& weight : std::span(weights_).subspan(starts_.back())) weight /= total;
}

Resampling Resampling::transposed() const {
  Resampling result(std::ssize(starts_) - 1);
  result.starts_.resize(inputs_ + 1);
  for (const int64_t source : sources_) ++result.starts_[source + 1];
  std::partial_sum(result.starts_.begin(), result.starts_.end(), result.starts_.begin());
  result.sources_.resize(sources_.size());
  result.weights_.resize(sources_.size());
  std::vector<int64_t> next = result.starts_;
  for (int64_t output = 0; output < result.inputs_; ++output) {
    for (int64_t t = starts_[output]; t < starts_[output + 1]; ++t) {
      const int64_t place = next[sources_[t]]++;
      result.sources_[place] = output;
      result.weights_[place] = weights_[t];
    }
  }
  return result;
}

Tensor Resampling::operator()(const char* op, const Tensor& images, int64_t dim) const {
  const Tensor x = channels_last(images);
  const int64_t outputs = std::ssize(starts_) - 1;
  const Tensor y =
      empty(with_size(x.shape(), dim, outputs), {real_type(x.dtype()), x.device()}, kChannelsLast);
  const Tensor starts = tensor(starts_, x.device());
  const Tensor sources = tensor(sources_, x.device());
  const Tensor weights = tensor(weights_, {kernels::compute_type(y.dtype()), x.device()});
  kernels::resample(
      KernelCall(op, x.device()), array_of(x),
      axis_of({x.size(0), x.size(2), x.size(3), x.size(1)}, dim - 1),
      {outputs, array_of(starts).as<int64_t>(), array_of(sources).as<int64_t>(), array_of(weights)},
      array_of(y));
  return y;
}

}  // namespace detail

Tensor interpolate(const Tensor& x, Size2d size, const InterpolateOptions& options) {
  STRETTO_TRACE(interpolate(x, size, options), "interpolate", {x},
                {static_cast<int>(options.mode), options.align_corners, options.antialias});
  constexpr const char* kOp = "interpolate";
  detail::require_batch(kOp, x, 2);
  if (std::min({size.height, size.width, x.size(2), x.size(3)}) < 1 ||
      std::max(size.height, size.width) > (1 << 24))
    fail<ValueError>(
        "{}: the input must have pixels, and the size must be from 1 to 2^24; got {} and {}.", kOp,
        x.shape(), size);
  if (options.align_corners ? options.antialias || options.mode == Interpolation::nearest
                            : options.antialias && options.mode == Interpolation::nearest)
    fail<ValueError>("{}: give align_corners or antialias, and neither with the mode nearest.",
                     kOp);
  const auto along = [&](int64_t inputs, int64_t outputs) {
    detail::PixelSpan span{0, static_cast<double>(inputs)};
    if (options.align_corners) {
      const double step =
          outputs > 1 ? static_cast<double>(inputs - 1) / static_cast<double>(outputs - 1) : 0;
      span = {0.5 - step / 2, step * static_cast<double>(outputs)};
    }
    return detail::Resampling(inputs, outputs, span, options.mode, options.antialias);
  };
  const detail::Resampling rows = along(x.size(2), size.height);
  const detail::Resampling columns = along(x.size(3), size.width);
  // The horizontal pass is the slower, since its SIMD rows are only a pixel's channels. So it runs
  // on whichever image is smaller.
  const auto both = [=](const detail::Resampling& down, const detail::Resampling& across,
                        const Tensor& images, bool grows) {
    return grows ? down(kOp, across(kOp, images, 3), 2) : across(kOp, down(kOp, images, 2), 3);
  };
  const bool grows = size.height > x.size(2);
  return record(kOp, both(rows, columns, x, grows), {x}, {},
                [=](const Tensor& dy, Saved /*saved*/, Needs /*needs*/) {
                  return Grads{both(rows.transposed(), columns.transposed(), dy, !grows)};
                });
}

}  // namespace stretto

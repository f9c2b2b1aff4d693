// Tables of taps for the resampling kernel. `interpolate` and the image loaders share them.
#pragma once

#include "stretto/autograd/nn_ops.h"

namespace stretto::detail {

// The part of a side that the outputs cover, in pixels from its edge. A negative length mirrors.
struct PixelSpan {
  double start;
  double length;

  double centre(int64_t output, int64_t outputs) const {
    return start + (static_cast<double>(output) + 0.5) * length / static_cast<double>(outputs);
  }
};

class Resampling {
 public:
  // Outputs whose centres fall outside the side are zero.
  Resampling(int64_t inputs, int64_t outputs, PixelSpan span, Interpolation mode, bool antialias);

  Resampling transposed() const;
  // Along the rows (2) or columns (3) of channels-last images, off the tape. Bytes give f32.
  Tensor operator()(const char* op, const Tensor& images, int64_t dim) const;

 private:
  explicit Resampling(int64_t inputs) : inputs_(inputs) {}
  void add_taps(double centre, double spread, Interpolation mode, bool antialias);

  int64_t inputs_;
  std::vector<int64_t> starts_{0};
  std::vector<int64_t> sources_;
  std::vector<double> weights_;
};

}  // namespace stretto::detail

// Methods that take pixels out of a batch's images.
#pragma once

#include "stretto/autograd/nn_ops.h"
#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of `CutOut`.
struct CutOutOptions {
  int64_t num_holes = 1;
  double length = 0.5;  ///< A hole's side: below 1 a share of the shorter side, else pixels.
  bool uniform_sampling = false;  ///< Whether its centre may lie outside, so all pixels fare alike.
};
void fields(CutOutOptions& o, Fields& list);

/// The settings of `ColOut`.
struct ColOutOptions {
  double p_row = 0.15;
  double p_col = 0.15;
  bool batch = true;  ///< If false, each image loses rows and columns of its own.
};
void fields(ColOutOptions& o, Fields& list);

/// The settings of `ProgressiveResizing`.
struct ProgressiveResizingOptions {
  bool crop = false;  ///< One random window, instead of the nearest pixels.
  double initial_scale = 0.5;
  double delay_fraction = 0.5;
  double finetune_fraction = 0.2;
  int64_t size_increment = 4;
  bool resize_targets = false;
  /// Composer's is `nearest`, which aliases. Labels always take the nearest pixel.
  Interpolation interpolation = Interpolation::nearest;
};
void fields(ProgressiveResizingOptions& o, Fields& list);

namespace functional {

/// Zeroes random squares of each image.
Tensor cutout_batch(const Tensor& images, const CutOutOptions& options = {});
/// Labels for each pixel lose the same rows and columns.
Batch colout_batch(const Batch& batch, const ColOutOptions& options = {});
/// Shrinks the images by resizing or cropping.
Batch resize_batch(const Batch& batch, double scale_factor, bool crop = false,
                   bool resize_targets = false);
/// Resizes them through an interpolation other than the nearest pixel's.
Batch resize_batch(const Batch& batch, double scale_factor, Interpolation interpolation,
                   bool resize_targets = false);

}  // namespace functional

namespace algorithms {

/// Zeroes squares, in each image its own.
class CutOut final : public Algorithm {
 public:
  explicit CutOut(const CutOutOptions& options = {});
  void on(Event event, State& state) override;

 private:
  CutOutOptions options_;
};

/// Leaves out random rows and columns.
class ColOut final : public Algorithm {
 public:
  explicit ColOut(const ColOutOptions& options = {});
  void on(Event event, State& state) override;

 private:
  ColOutOptions options_;
};

/// Starts with small images, and lets them grow.
class ProgressiveResizing final : public Algorithm {
 public:
  explicit ProgressiveResizing(const ProgressiveResizingOptions& options = {});
  void on(Event event, State& state) override;

 private:
  ProgressiveResizingOptions options_;
};

}  // namespace algorithms
}  // namespace stretto

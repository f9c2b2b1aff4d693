// Methods that soften the targets. Mixed class labels stay as they are, for the metrics, and the
// batch gains "partner_labels" and "partner_weight", which `Targets` has places for.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of `LabelSmoothing`.
struct LabelSmoothingOptions {
  double smoothing = 0.1;
};
void fields(LabelSmoothingOptions& o, Fields& list);

/// The settings of `MixUp`.
struct MixUpOptions {
  double alpha = 0.2;  ///< Of the Beta distribution that gives the share; 0 is off.
};
void fields(MixUpOptions& o, Fields& list);

/// The settings of `CutMix`.
struct CutMixOptions {
  double alpha = 1;               ///< The same, for the box's area.
  std::optional<double> length;   ///< Or else the box's sides, as a share of the image's.
  bool uniform_sampling = false;  ///< Whether its centre may lie outside, so all pixels fare alike.
};
void fields(CutMixOptions& o, Fields& list);

namespace functional {

/// Spreads a share of each target over all the classes.
Targets smooth_labels(Targets targets, double smoothing = 0.1);
/// Blends each sample and its label with another's.
Batch mixup_batch(const Batch& batch, const MixUpOptions& options = {});
/// Labels for each pixel get the box pasted too.
Batch cutmix_batch(const Batch& batch, const CutMixOptions& options = {});
/// A batch's targets with any partners, for a hand-written loop's `cross_entropy`.
Targets targets_of(const Batch& batch);

}  // namespace functional

namespace algorithms {

/// Spreads some of each target evenly over the classes.
class LabelSmoothing final : public Algorithm {
 public:
  explicit LabelSmoothing(const LabelSmoothingOptions& options = {});
  void on(Event event, State& state) override;

 private:
  LabelSmoothingOptions options_;
};

/// Blends each sample with another of its batch.
class MixUp final : public Algorithm {
 public:
  explicit MixUp(const MixUpOptions& options = {});
  void on(Event event, State& state) override;

 private:
  MixUpOptions options_;
};

/// Pastes a box from another image of the batch.
class CutMix final : public Algorithm {
 public:
  explicit CutMix(const CutMixOptions& options = {});
  void on(Event event, State& state) override;

 private:
  CutMixOptions options_;
};

}  // namespace algorithms
}  // namespace stretto

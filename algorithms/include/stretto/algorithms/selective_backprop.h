// Training on the samples that the model gets most wrong.
#pragma once

#include "stretto/trainer/state.h"

namespace stretto {

/// The settings of `SelectiveBackprop`.
struct SelectiveBackpropOptions {
  double start = 0.5;  ///< As shares of the run.
  double end = 0.9;
  double keep = 0.5;        ///< The share of each batch.
  double scale_factor = 1;  ///< Images are scored at this share of their size.
  int64_t interrupt = 2;    ///< Every so many batches stay whole; 0 for none.
};
void fields(SelectiveBackpropOptions& o, Fields& list);

namespace functional {

/// Whether this batch is one to select from.
bool should_selective_backprop(double fraction, int64_t batch_in_epoch,
                               const SelectiveBackpropOptions& options = {});
/// Draws `keep` of the samples, given the loss of each, and the higher ones more often.
Batch select_using_loss(const Batch& batch, const Tensor& losses, double keep = 0.5);

}  // namespace functional

namespace algorithms {

/// Scores the batch in a pass that changes nothing, and then trains on a part of it.
class SelectiveBackprop final : public Algorithm {
 public:
  explicit SelectiveBackprop(const SelectiveBackpropOptions& options = {});
  void on(Event event, State& state) override;
  int place() const override { return -100; }  // so that it sees the batch as the others leave it

 private:
  SelectiveBackpropOptions options_;
};

}  // namespace algorithms
}  // namespace stretto

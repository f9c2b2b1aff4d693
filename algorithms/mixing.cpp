#include "stretto/algorithms/mixing.h"

#include <cmath>

#include "algorithms/boxes.h"
#include "algorithms/common.h"
#include "trainer/loop/microbatches.h"

namespace stretto {
namespace {

// Values, such as a regression's, are simply blended.
void add_partners(Batch& batch, const Tensor& order, double weight) {
  const Tensor labels = batch["labels"];
  if (batch.contains("partner_labels"))
    fail<ValueError>("this batch is mixed already, and a label can have only one partner.");
  if (is_floating(labels.dtype())) return batch.set("labels", lerp(labels, labels[order], weight));
  batch.set("partner_labels", labels[order]);
  batch.set("partner_weight", full({labels.size(0)}, weight, batch["inputs"].device()));
}

}  // namespace

void fields(LabelSmoothingOptions& o, Fields& list) {
  list.add("smoothing", o.smoothing, "the share of each target to spread").within(0, 1);
}

void fields(MixUpOptions& o, Fields& list) {
  list.add("alpha", o.alpha, "of the Beta distribution of the share; 0 is off").at_least(0);
}

void fields(CutMixOptions& o, Fields& list) {
  list.add("alpha", o.alpha, "of the Beta distribution of the box's area; 0 is off").at_least(0);
  list.add("length", o.length, "or else its side, as a share of the image's").within(0, 1);
  list.add("uniform_sampling", o.uniform_sampling, detail::kUniformSampling);
}

Targets functional::targets_of(const Batch& batch) { return detail::targets_of(batch); }

Targets functional::smooth_labels(Targets targets, double smoothing) {
  detail::require_share("label_smoothing", "smoothing", smoothing);
  targets.smoothing = 1 - (1 - targets.smoothing) * (1 - smoothing);
  return targets;
}

Batch functional::mixup_batch(const Batch& batch, const MixUpOptions& options) {
  check_fields("mixup", options);
  const Tensor& inputs = batch["inputs"];
  if (!is_floating(inputs.dtype()))
    fail<DTypeError>("mixup blends floating inputs; got {}. Ids can't be blended.", inputs.dtype());
  if (options.alpha == 0) return batch;
  RandomStream rng = detail::batch_stream();
  const double drawn = detail::beta(rng, options.alpha);
  const double share = std::min(drawn, 1 - drawn);
  const Tensor order = tensor(rng.permutation(inputs.size(0)));
  Batch mixed = batch;
  mixed.set("inputs", lerp(inputs, inputs[order], share));
  add_partners(mixed, order, share);
  return mixed;
}

Batch functional::cutmix_batch(const Batch& batch, const CutMixOptions& options) {
  check_fields("cutmix", options);
  const Tensor& images = detail::images_of("cutmix", batch);
  if (options.alpha == 0 && !options.length) return batch;
  RandomStream rng = detail::batch_stream();
  const double share =
      options.length ? *options.length : std::sqrt(1 - detail::beta(rng, options.alpha));
  const auto span = [&](int64_t side) {
    return detail::Span(rng, side, static_cast<int64_t>(share * static_cast<double>(side)),
                        options.uniform_sampling);
  };
  const detail::Span rows = span(images.size(2));
  const detail::Span columns = span(images.size(3));
  const Tensor order = tensor(rng.permutation(images.size(0)));
  const auto box = [&](const Tensor& x) {
    return x.slice(-2, rows.begin, rows.end).slice(-1, columns.begin, columns.end);
  };
  const auto pasted = [&](const Tensor& x) {
    Tensor copy = x.clone();
    box(copy).copy_(box(x)[order]);
    return copy;
  };
  Batch mixed = batch;
  mixed.set("inputs", pasted(images));
  if (detail::is_per_pixel(batch["labels"], images)) mixed.set("labels", pasted(batch["labels"]));
  else
    add_partners(mixed, order,
                 static_cast<double>(box(images).numel()) / static_cast<double>(images.numel()));
  return mixed;
}

namespace algorithms {

LabelSmoothing::LabelSmoothing(const LabelSmoothingOptions& options)
    : options_(check_fields("label_smoothing", options)) {}

void LabelSmoothing::on(Event event, State& state) {
  detail::try_on_data(event, state, [](const Batch& batch) {
    if (batch.contains("labels") && is_floating(batch["labels"].dtype()) &&
        batch["labels"].dim() < 2)
      notify("label_smoothing found nothing to act on: the labels are values, not classes.");
  });
  if (event == Event::before_loss)
    state.loss_targets = functional::smooth_labels(state.loss_targets, options_.smoothing);
}

MixUp::MixUp(const MixUpOptions& options) : options_(check_fields("mixup", options)) {}

// The whole batch is mixed, so microbatches don't change who meets whom.
void MixUp::on(Event event, State& state) {
  detail::refuse_beside<CutMix>(
      event, state, "mixup and cutmix can't go together, since a label can have only one partner.");
  detail::try_on_data(event, state,
                      [&](const Batch& batch) { functional::mixup_batch(batch, options_); });
  if (event == Event::before_train_batch)
    state.batch = functional::mixup_batch(state.batch, options_);
}

CutMix::CutMix(const CutMixOptions& options) : options_(check_fields("cutmix", options)) {}

void CutMix::on(Event event, State& state) {
  detail::try_on_data(event, state,
                      [&](const Batch& batch) { functional::cutmix_batch(batch, options_); });
  if (event == Event::before_train_batch)
    state.batch = functional::cutmix_batch(state.batch, options_);
}

}  // namespace algorithms
}  // namespace stretto

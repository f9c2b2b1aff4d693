#include "stretto/trainer/model.h"

#include <cmath>

#include "base/format.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/language_model.h"

namespace stretto {

Model classifier(const nn::Module& module) {
  return {
      .module = module,
      .loss =
          [](const Tensor& logits, const Targets& targets, const Batch& /*batch*/) {
            return cross_entropy(logits, targets, {.reduction = Reduction::sum});
          },
      .loss_count =
          [](const Batch& batch) {
            const Tensor& labels = batch["labels"];
            if (!is_floating(labels.dtype())) return sum(labels != kIgnoreIndex).item<int64_t>();
            return labels.dim() < 2 ? labels.numel() : labels.select(1, 0).numel();
          },
      .metrics = {metrics::Accuracy()},
  };
}

Model segmenter(const nn::Module& module, const SegmenterOptions& options) {
  if (!(options.cross_entropy_weight >= 0 && options.dice_weight >= 0 &&
        options.cross_entropy_weight + options.dice_weight > 0))
    fail<ValueError>(
        "cross_entropy_weight and dice_weight must not be negative, nor both 0; got {} and {}.",
        options.cross_entropy_weight, options.dice_weight);
  Model model = classifier(module);
  model.loss = [options, entropy = model.loss](const Tensor& logits, const Targets& targets,
                                               const Batch& batch) {
    Tensor loss = options.cross_entropy_weight * entropy(logits, targets, batch);
    if (options.dice_weight == 0) return loss;
    const Tensor dice =
        dice_loss(logits, targets, {.ignore_absent_classes = true, .reduction = Reduction::none});
    return loss +
           options.dice_weight * sum(dice * sum((targets.labels != kIgnoreIndex).flatten(1), 1));
  };
  model.metrics.insert(model.metrics.end(), {metrics::Dice(), metrics::MeanIoU()});
  return model;
}

Model regressor(const nn::Module& module) {
  return {
      .module = module,
      .loss =
          [](const Tensor& outputs, const Targets& targets, const Batch& /*batch*/) {
            const bool is_one_column = outputs.dim() == 2 && targets.labels.dim() == 1;
            return mse_loss(is_one_column ? outputs.squeeze(1) : outputs, targets.labels,
                            Reduction::sum);
          },
      .loss_count = [](const Batch& batch) { return batch["labels"].numel(); },
      .metrics = {metrics::RMSE(), metrics::MAE()},
  };
}

Model language_model(const nn::Module& module) {
  auto* const net = module.as<models::LanguageModel>();  // the Model's own handle keeps it alive
  if (net == nullptr)
    fail<ValueError>("language_model: needs a LanguageModel, such as Gpt2; got {}.",
                     module.layer().describe());
  const auto has_target = [net](const Batch& batch) {
    return net->targets(batch.tensors()) != kIgnoreIndex;
  };
  Model model{
      .module = module,
      .forward =
          [=](const nn::Module& /*module*/, const Batch& batch) {
            const auto site = net->keyed();
            return net->features(batch.tensors(), has_target(batch));
          },
      .loss =
          [=](const Tensor& features, const Targets& targets, const Batch& batch) {
            return net->loss(features, batch.tensors(), targets.smoothing);
          },
      .loss_count = [=](const Batch& batch) { return sum(has_target(batch)).item<int64_t>(); },
      .scored =
          [=](const Tensor& features, const Batch& batch) {
            const Tensor labels = net->targets(batch.tensors())[has_target(batch)];
            return std::pair(net->logits(features.narrow(0, 0, labels.numel())),
                             Batch{{"labels", labels}});
          },
  };
  if (net->loss_is_cross_entropy())
    model.loss_metrics["perplexity"] = [](double loss) { return std::exp(loss); };
  return model;
}

}  // namespace stretto

#include "stretto/trainer/model.h"

#include "stretto/autograd/ops.h"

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

}  // namespace stretto

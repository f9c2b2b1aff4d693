// The Models for several labels, tokens, embeddings and ensembles.

#include "base/format.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/tabm.h"
#include "stretto/trainer/model.h"

namespace stretto {
namespace {

// [batch, texts, width], each of length 1.
Tensor embed_texts(const nn::Module& module, const Batch& batch) {
  const Tensor& ids = batch["inputs"];
  if (ids.dim() != 3 || ids.size(1) < 2)
    fail<ShapeError>(
        "an embedder trains on ids [batch, texts, length], with at least two texts; got {}.",
        ids.shape());
  const Tensor rows =
      module(NamedTensors{{"inputs", ids.flatten(0, 1)}, {"lengths", batch["lengths"].flatten()}});
  return normalize(rows).reshape({ids.size(0), ids.size(1), -1});
}

// [queries, candidates]: another sample's match, which is as right for this query as its own.
Tensor false_rivals(const Tensor& numbers) {
  const int64_t count = numbers.size(0);
  const Tensor candidates = numbers.slice(1, 1).t().flatten();
  const Tensor shares_query = numbers.narrow(1, 0, 1) == numbers.select(1, 0);
  const Tensor is_right = (numbers.narrow(1, 1, 1) == candidates) |
                          (pad(shares_query.to(DType::i64), {0, candidates.numel() - count}) != 0);
  return is_right & (arange(count, numbers.device()).unsqueeze(1) !=
                     arange(candidates.numel(), numbers.device()));
}

// Each sample's targets, once for each member.
Targets for_each_member(Targets targets, int64_t members) {
  for (Tensor* values : {&targets.labels, &targets.partner_labels, &targets.partner_weight}) {
    if (values->defined() && values->dim() > 0)
      *values = index_select(*values, 0, floor_divide(arange(values->size(0) * members), members));
  }
  return targets;
}

}  // namespace

Model multilabel_classifier(const nn::Module& module) {
  const auto loss = [](const Tensor& logits, const Targets& targets, const Batch& /*batch*/) {
    Targets mixed = targets;
    mixed.smoothing = 0;
    const Tensor y = dense_targets(logits, mixed) * (1 - targets.smoothing) + targets.smoothing / 2;
    const Tensor x = logits.to(y.dtype());
    const Tensor weights =
        targets.class_weights.defined() ? y * targets.class_weights.to(y.device()) : y;
    return sum(weights * softplus(-x) + (1 - y) * softplus(x));
  };
  const auto is_all_right = [](const Tensor& logits, const Batch& batch) {
    return all((logits > 0) == (batch["labels"] > 0.5), 1);
  };
  return {.module = module,
          .loss = loss,
          .loss_count = [](const Batch& batch) { return batch["labels"].numel(); },
          .metrics = {metrics::MicroF1(), metrics::Mean("exact_match", is_all_right)}};
}

Model token_classifier(const nn::Module& module, const std::vector<std::string>& tags) {
  Model model = classifier(module);
  model.forward = [](const nn::Module& net, const Batch& batch) {
    return net(batch.tensors()).transpose(1, 2);
  };
  model.metrics.insert(model.metrics.begin(), metrics::EntityF1(tags));
  return model;
}

Model contrastive_embedder(const nn::Module& module, double scale) {
  const auto forward = [scale](const nn::Module& net, const Batch& batch) {
    const Tensor texts = embed_texts(net, batch);
    const Override exact_cosines(scope().precision, Precision::fp32);
    const Tensor scores =
        matmul(texts.select(1, 0), texts.slice(1, 1).transpose(0, 1).flatten(0, 1).t()) * scale;
    return batch.contains("matches") ? masked_fill(scores, false_rivals(batch["matches"]), -1e4)
                                     : scores;
  };
  return {.module = module,
          .forward = forward,
          .loss =
              [](const Tensor& scores, const Targets& targets, const Batch& /*batch*/) {
                if (targets.smoothing != 0)
                  fail<ValueError>("a contrastive loss has no labels to smooth.");
                return cross_entropy(scores, arange(scores.size(0)), {.reduction = Reduction::sum});
              },
          .metrics = {metrics::Accuracy()},
          .scored =
              [](const Tensor& scores, const Batch& /*batch*/) {
                return std::pair(scores, Batch{{"labels", arange(scores.size(0))}});
              }};
}

Model similarity_embedder(const nn::Module& module) {
  Model model = regressor(module);
  model.forward = [](const nn::Module& net, const Batch& batch) {
    const Tensor texts = embed_texts(net, batch);
    return sum(texts.select(1, 0) * texts.select(1, 1), 1, true);
  };
  model.metrics = {metrics::Spearman(), metrics::Pearson()};
  return model;
}

Model ensemble(Model model) {
  if (model.module.as<models::TabM>() == nullptr)
    fail<ValueError>("ensemble: needs a TabM; got {}.", model.module.layer().describe());
  model.forward = [](const nn::Module& net, const Batch& batch) {
    const auto site = net.layer().keyed();
    return net.as<models::TabM>()->each_member(batch["inputs"]);
  };
  model.eval_forward = [](const nn::Module& net, const Batch& batch) {
    return net(batch["inputs"]);
  };
  model.loss = [single = model.loss](const Tensor& outputs, const Targets& targets,
                                     const Batch& batch) {
    if (outputs.dim() != 3) return single(outputs, targets, batch);
    return single(outputs.flatten(0, 1), for_each_member(targets, outputs.size(1)), batch) /
           outputs.size(1);
  };
  model.scored = [](const Tensor& outputs, const Batch& batch) {
    return std::pair(outputs.dim() == 3 ? mean(outputs, 1) : outputs, batch);
  };
  return model;
}

}  // namespace stretto

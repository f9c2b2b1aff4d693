#pragma once

#include "stretto/nn/losses.h"
#include "stretto/nn/module.h"
#include "stretto/trainer/handle.h"
#include "stretto/trainer/metrics.h"

namespace stretto {

/// A network, and how to train and score it. Only `module` and `loss` must be given, or only
/// `module` if the Trainer's `phases` have their own losses.
struct Model {
  nn::Module module;
  /// By default `module(batch.tensors())`, which for most modules is `module(batch["inputs"])`.
  std::function<Tensor(const nn::Module& module, const Batch& batch)> forward;
  /// By default `forward`.
  std::function<Tensor(const nn::Module& module, const Batch& batch)> eval_forward;
  /// The SUM of the loss's terms. The targets start as the batch's "labels", "partner_labels" and
  /// "partner_weight", where it has them. One that divides is also tried on the halves of the first
  /// batch: if it turns out to give the mean, the Trainer multiplies it by `loss_count`.
  std::function<Tensor(const Tensor& outputs, const Targets& targets, const Batch& batch)> loss;
  /// How many terms the loss has for a batch; by default one for each sample. The Trainer divides
  /// by the whole batch's count, so that splitting a batch doesn't change its gradient.
  std::function<int64_t(const Batch& batch)> loss_count;
  std::vector<Handle<Metric>> metrics;
  /// Metrics that follow from the mean loss.
  std::map<std::string, double (*)(double loss)> loss_metrics;
  /// If `forward` stops short of the logits to save memory: the outputs and the batch that metrics
  /// and `predict` should see.
  std::function<std::pair<Tensor, Batch>(const Tensor& outputs, const Batch& batch)> scored;
};

/// Trains on cross-entropy, and reports accuracy.
Model classifier(const nn::Module& module);

/// For any number of classes on each sample, whose labels are [batch, classes] of 0 or 1. Trains on
/// binary cross-entropy, and reports F1 over all the labels, and the share of samples with no
/// error.
Model multilabel_classifier(const nn::Module& module);
/// For a module that gives [batch, length, tags], with labels [batch, length]. Trains on
/// cross-entropy, and reports accuracy and entity F1.
Model token_classifier(const nn::Module& module, const std::vector<std::string>& tags);

/// For a module that embeds texts. A sample is a query, its match and perhaps some texts that don't
/// match: "inputs" [batch, texts, length] and "lengths" [batch, texts]. Each query must pick its
/// match from the whole microbatch (Henderson et al., 2017), by cosines times `scale`. It reports
/// how often it does. "matches" [batch, texts] may number the texts, so that copies are no rivals.
Model contrastive_embedder(const nn::Module& module, double scale = 20);
/// The same for pairs whose "labels" are the cosines that they should have.
Model similarity_embedder(const nn::Module& module);

/// Trains each member of a `models::TabM` on the model's loss by itself, and scores their mean.
Model ensemble(Model model);

/// The settings of `segmenter`.
struct SegmenterOptions {
  double cross_entropy_weight = 1;
  double dice_weight = 0;
};

/// Trains on a label for each pixel, and reports accuracy, Dice and mIoU. A sample's Dice loss is
/// over the classes that it has, and weighs as much as its labelled pixels.
Model segmenter(const nn::Module& module, const SegmenterOptions& options = {});
/// Trains on the mean squared error, and reports RMSE and MAE.
Model regressor(const nn::Module& module);
/// Trains a `models::LanguageModel` on its loss for each token, and reports perplexity. Metrics and
/// `predict` see logits [targets, vocabulary].
Model language_model(const nn::Module& module);

}  // namespace stretto

#include "stretto/algorithms/sampled_softmax.h"

#include <cmath>

#include "algorithms/common.h"
#include "stretto/algorithms/mixing.h"
#include "stretto/nn/language_model.h"
#include "stretto/nn/losses.h"

namespace stretto {

struct detail::LanguageModelHead {
  static auto of(const models::LanguageModel& model) { return model.head(); }
};

namespace {

constexpr const char* kSampledSoftmax = "sampled_softmax";

// Each class's chance of being taken. They sum to `samples`, and are in proportion to the scores,
// except that none is above 1.
std::vector<double> inclusion_probabilities(const std::vector<double>& scores, int64_t samples) {
  double factor = 0;
  for (int64_t before = -1;;) {
    int64_t certain = 0;
    double rest = 0;
    for (const double score : scores) {
      if (factor * score >= 1) ++certain;
      else rest += score;
    }
    if (std::exchange(before, certain) == certain || rest == 0) break;
    factor = std::max(factor, static_cast<double>(samples - certain) / rest);
  }
  std::vector<double> chances(scores.size());
  for (std::size_t i = 0; i < scores.size(); ++i) chances[i] = std::min(factor * scores[i], 1.0);
  return chances;
}

Tensor real_targets(const models::LanguageModel& model, const Batch& batch) {
  const Tensor all = model.targets(batch.tensors());
  return all[all != kIgnoreIndex];
}

// How often each token is a target, in samples from all over the data.
Tensor count_targets(const models::LanguageModel& model, const data::Dataset& dataset) {
  constexpr int64_t kMostSamples = 2048;
  const int64_t count = std::min(kMostSamples, dataset.size());
  Tensor none = zeros({detail::LanguageModelHead::of(model).weight.size(0)});
  if (count == 0) return none;  // the caller hands over each batch
  std::vector<int64_t> indices(count);
  for (int64_t i = 0; i < count; ++i) indices[i] = i * dataset.size() / count;
  const Tensor labels = real_targets(model, dataset.get(indices)).to(Device::cpu());
  return index_add(none, 0, labels, ones(labels.shape()));
}

}  // namespace

void fields(SampledSoftmaxOptions& o, Fields& list) {
  list.add("samples", o.samples, "tokens to score in a step, besides the batch's own").at_least(1);
}

functional::SampledClasses functional::sample_classes(const Tensor& labels, const Tensor& counts,
                                                      const SampledSoftmaxOptions& options) {
  check_fields(kSampledSoftmax, options);
  if (counts.dim() != 1 || !all(isfinite(counts) & (counts >= 0)).item<bool>())
    fail<ValueError>("{}: needs one count for each class, and none negative.", kSampledSoftmax);
  // Adding one gives unseen classes a chance, and the power evens the rest out (Mikolov et al.,
  // 2013).
  std::vector<double> scores = pow(counts.to(DType::f32) + 1, 0.75).to_vector<double>();
  for (const int64_t label : labels.to_vector<int64_t>()) {
    if (label < 0 || label >= std::ssize(scores))
      fail<IndexError>("{}: the label {} is out of range for {} classes.", kSampledSoftmax, label,
                       scores.size());
    scores[label] = 0;
  }
  const std::vector<double> chances = inclusion_probabilities(scores, options.samples);

  // Systematic sampling: a class is taken whenever the running sum of chances passes a whole
  // number.
  double passed = detail::batch_stream().uniform();
  std::vector<int64_t> classes;
  std::vector<double> log_weights;
  std::vector<int64_t> places(scores.size(), -1);
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    passed += chances[i];
    if (scores[i] > 0 && passed < 1) continue;
    if (scores[i] > 0) passed -= 1;
    places[i] = std::ssize(classes);
    classes.push_back(i);
    log_weights.push_back(scores[i] > 0 ? -std::log(chances[i]) : 0);
  }
  return {tensor(classes), tensor(log_weights, DType::f32), tensor(places)};
}

Tensor functional::sampled_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                         const Tensor& labels, const SampledClasses& sampled) {
  const Tensor offsets = sampled.log_weights.to(x.device());
  return linear_cross_entropy(x, embedding(sampled.classes, weight),
                              bias.defined() ? bias[sampled.classes] + offsets : offsets,
                              sampled.places[labels.to(Device::cpu())]);
}

algorithms::SampledSoftmax::SampledSoftmax(const SampledSoftmaxOptions& options)
    : options_(check_fields(kSampledSoftmax, options)) {}

void algorithms::SampledSoftmax::on(Event event, State& state) {
  detail::refuse_beside<LabelSmoothing>(
      event, state,
      "sampled_softmax and label_smoothing can't go together, since smoothing needs every logit.");
  const auto* net = state.model.module.as<models::LanguageModel>();
  if (event == Event::init) {
    if (net == nullptr || !net->loss_is_cross_entropy())
      fail<ValueError>("{}: needs a language model whose only loss is on its tokens.",
                       kSampledSoftmax);
    counts_ = {};
    sampled_ = std::make_shared<decltype(sampled_)::element_type>();
    state.model.loss = [net, whole = state.model.loss, sampled = sampled_](
                           const Tensor& features, const Targets& targets, const Batch& batch) {
      if (!*sampled || !net->is_training()) return whole(features, targets, batch);
      const auto [weight, bias] = detail::LanguageModelHead::of(*net);
      const Tensor labels = real_targets(*net, batch);
      return functional::sampled_cross_entropy(features.narrow(0, 0, labels.numel()), weight, bias,
                                               labels, **sampled);
    };
  }
  if (event == Event::before_train_batch) {
    if (!counts_.defined()) counts_ = count_targets(*net, state.train.dataset());
    *sampled_ = functional::sample_classes(real_targets(*net, state.batch), counts_, options_);
  }
  if (event == Event::batch_end) sampled_->reset();
}

}  // namespace stretto

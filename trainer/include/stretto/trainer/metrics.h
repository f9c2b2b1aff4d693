#pragma once

#include <optional>

#include "stretto/data/batch.h"
#include "stretto/trainer/parallel.h"

namespace stretto {

/// Scores a model's outputs. It adds up its terms, so the batch size doesn't change the result.
class Metric {
 public:
  Metric() = default;
  Metric(const Metric&) = default;
  Metric& operator=(const Metric&) = default;
  virtual ~Metric() = default;

  /// Logged after "train/" or the evaluator's name.
  virtual std::string name() const = 0;
  virtual void reset() = 0;  ///< Forgets what it has seen.
  virtual void update(const Tensor& outputs, const Batch& batch) = 0;  ///< Takes in one batch.
  virtual double compute() const = 0;                                  ///< The value so far.
  /// Adds what the other processes' copies have seen. The default throws, if there are any.
  virtual void merge(const parallel::World& peers);
};

/// A metric that is the mean of some terms. The sums stay tensors until `compute`.
class MeanMetric : public Metric {
 public:
  void reset() override { total_ = count_ = {}; }
  /// NaN if there were no terms.
  double compute() const override;
  void merge(const parallel::World& peers) override;

 protected:
  /// Adds the sum of `terms`, which stand for `count` values.
  void add(const Tensor& terms, const Operand& count);

 private:
  Tensor total_;
  Tensor count_;
};

namespace metrics {

/// A metric of your own: the mean of the terms that a function gives for each batch.
class Mean final : public MeanMetric {
 public:
  using Terms = std::function<Tensor(const Tensor& outputs, const Batch& batch)>;
  Mean(std::string name, Terms terms) : name_(std::move(name)), terms_(std::move(terms)) {}
  std::string name() const override { return name_; }
  void update(const Tensor& outputs, const Batch& batch) override;

 private:
  std::string name_;
  Terms terms_;
};

// For classes, the outputs are logits [N, C, ...]. Labels of -100 are left out, and of
// probabilities the largest is the label.

/// How often the largest logit is the label's.
struct Accuracy final : MeanMetric {
  std::string name() const override { return "accuracy"; }
  void update(const Tensor& outputs, const Batch& batch) override;
};

/// How often one of the `k` largest is.
class TopKAccuracy final : public MeanMetric {
 public:
  explicit TopKAccuracy(int64_t k = 5);
  std::string name() const override;
  void update(const Tensor& outputs, const Batch& batch) override;

 private:
  int64_t k_;
};

/// Against the batch's own labels, whatever algorithms do to the loss.
struct CrossEntropy : MeanMetric {
  std::string name() const override { return "cross_entropy"; }
  void update(const Tensor& outputs, const Batch& batch) override;
};

/// e to the cross-entropy.
struct Perplexity final : CrossEntropy {
  std::string name() const override { return "perplexity"; }
  double compute() const override;
};

/// The base of the metrics that need only three counts for each class.
class ClassCounts : public Metric {
 public:
  void reset() override { actual = predicted = correct = {}; }
  void merge(const parallel::World& peers) override;
  void update(const Tensor& outputs, const Batch& batch) override;

 protected:
  Tensor actual;
  Tensor predicted;
  Tensor correct;
};

/// Of two classes, class 1's; of more, the mean over those that were labelled or predicted.
struct F1 final : ClassCounts {
  std::optional<int64_t> positive;  ///< If given, that class's, however many there are.

  std::string name() const override { return "f1"; }
  double compute() const override;
};

/// The mean F1 of the classes other than 0, the background, that were labelled or predicted.
struct Dice final : ClassCounts {
  std::string name() const override { return "dice"; }
  double compute() const override;
};

/// The mean intersection over union of the classes that were labelled or predicted.
struct MeanIoU final : ClassCounts {
  std::string name() const override { return "miou"; }
  double compute() const override;
};

/// Matthews' correlation, for any number of classes. It is 0 if either side has only one.
struct Matthews final : ClassCounts {
  std::string name() const override { return "matthews"; }
  double compute() const override;
};

/// The mean of the classes' recalls, so that a rare class counts as much as a common one.
struct BalancedAccuracy final : ClassCounts {
  std::string name() const override { return "balanced_accuracy"; }
  double compute() const override;
};

/// For several labels on a sample, [N, C] of 0 or 1: the F1 of all the labels together.
class MicroF1 final : public MeanMetric {
 public:
  std::string name() const override { return "micro_f1"; }
  void update(const Tensor& outputs, const Batch& batch) override;
};

/// For logits [N, tags, length]: the F1 of the entities, each of which must have the right type and
/// exactly the right words.
class EntityF1 final : public MeanMetric {
 public:
  explicit EntityF1(std::vector<std::string> tags) : tags_(std::move(tags)) {}
  std::string name() const override { return "entity_f1"; }
  void update(const Tensor& outputs, const Batch& batch) override;

 private:
  std::vector<std::string> tags_;
};

// For values, the outputs have the labels' shape, sizes of 1 aside.

/// The root of the mean squared error.
struct RMSE final : MeanMetric {
  std::string name() const override { return "rmse"; }
  void update(const Tensor& outputs, const Batch& batch) override;
  double compute() const override;
};

/// The mean absolute error.
struct MAE final : MeanMetric {
  std::string name() const override { return "mae"; }
  void update(const Tensor& outputs, const Batch& batch) override;
};

/// The base of the metrics that keep every value until they compute.
class Pairs : public Metric {
 public:
  void reset() override { predicted = actual = {}; }
  void merge(const parallel::World& peers) override;
  void update(const Tensor& outputs, const Batch& batch) override;

 protected:
  std::vector<Tensor> predicted;
  std::vector<Tensor> actual;
};

/// The linear correlation of outputs and labels.
struct Pearson final : Pairs {
  std::string name() const override { return "pearson"; }
  double compute() const override;
};

/// Pearson's correlation of the ranks, where ties share their mean rank.
struct Spearman final : Pairs {
  std::string name() const override { return "spearman"; }
  double compute() const override;
};

/// The base of the metrics that judge how scores rank the samples. Of two classes they judge the
/// second. Of more, or of several labels on a sample, they are the mean over the classes that some
/// samples have and some don't, each against the rest.
class Rankings : public Pairs {
 public:
  void update(const Tensor& outputs, const Batch& batch) final;
};

/// The area under the ROC curve: how often a positive sample outranks a negative one.
struct RocAuc final : Rankings {
  std::string name() const override { return "roc_auc"; }
  double compute() const override;
};

/// The mean of the precision at each positive sample's score.
struct AveragePrecision final : Rankings {
  std::string name() const override { return "average_precision"; }
  double compute() const override;
};

}  // namespace metrics
}  // namespace stretto

// How well scores put the positive samples first.
#pragma once

#include "stretto/tensor/tensor.h"

namespace stretto::detail {

// For each class that is judged, each sample's log-odds and whether it has the class. [N, classes]
std::pair<Tensor, Tensor> class_scores(const Tensor& logits, const Tensor& labels);

class Ranking {
 public:
  // What a threshold just below a score would accept.
  struct Point {
    double score;
    double true_positives;
    double false_positives;
  };

  std::vector<Point> points;  // from the highest score down

  Ranking(const Tensor& scores, const Tensor& is_positive);
  double roc_auc() const;  // these two are NaN unless there are samples of both kinds
  double average_precision() const;
};

// The mean over the columns for which it is a number.
double mean_over_classes(const Tensor& scores, const Tensor& is_positive,
                         double (Ranking::*measure)() const);

// Each sample's true tags and its predicted ones, without the places that have no label.
std::vector<std::array<std::vector<std::string>, 2>> tag_sequences(
    const Tensor& logits, const Tensor& labels, const std::vector<std::string>& tags);

}  // namespace stretto::detail

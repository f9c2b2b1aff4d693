// What an evaluation shows beyond its scores. A run keeps its last one as evaluation.json.
#pragma once

#include <array>

#include "stretto/trainer/callback.h"

namespace stretto::detail {

constexpr const char* kAssessmentFile = "evaluation.json";

struct HitCounts {
  std::string name;
  double actual = 0;
  double predicted = 0;
  double correct = 0;

  double precision() const { return predicted > 0 ? correct / predicted : 0; }
  double recall() const { return actual > 0 ? correct / actual : 0; }
  double f1() const { return correct > 0 ? 2 * correct / (actual + predicted) : 0; }
};

struct Mistake {
  int64_t sample = 0;
  int64_t place = 0;  // of the token
  std::string label;
  std::string prediction;
  double size = 0;  // the probability that was given to a wrong class, or a value's error
  std::string text;
  std::string picture;  // a PNG in base64
};

struct Assessment {
  using Points = std::vector<std::array<double, 2>>;

  int64_t samples = 0;
  Scalars scores;    // such as "accuracy"
  Scalars baseline;  // the same, for the best answer that ignores the input
  std::string baseline_answer;
  std::string caveat;
  std::vector<HitCounts> classes;
  std::vector<HitCounts> entities;
  std::vector<std::vector<double>> confusion;  // by label and by prediction; only for few classes
  // For two classes: the second's counts at some thresholds, and its curves.
  std::vector<HitCounts> thresholds;
  Points roc, precision_by_recall;
  Points values;                  // some of the labels and their predictions
  std::vector<Mistake> mistakes;  // the worst first

  std::string to_json() const;
  static Assessment from_json(const std::string& text);  // throws FileError
};

}  // namespace stretto::detail

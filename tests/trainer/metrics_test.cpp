#include "tests/support/testing.h"

namespace stretto::testing {
namespace {

// The same value whatever the batch size, or else NaN.
double score(const Handle<Metric>& metric, const Tensor& outputs, const Tensor& labels) {
  std::vector<double> values;
  for (const int64_t size : {1, 4, 100}) {
    metric->reset();
    for (int64_t first = 0; first < labels.size(0); first += size)
      metric->update(outputs.slice(0, first, first + size),
                     {{"labels", labels.slice(0, first, first + size)}});
    values.push_back(metric->compute());
  }
  return relative_error(tensor(values), {values[0], values[0], values[0]}) < 1e-14 ? values[0]
                                                                                   : NAN;
}

TEST_CASE("class metrics match their definitions at any batch size") {
  using doctest::Approx;
  // Each row gives its guess 4/7, the next class 2/7 and the last 1/7.
  const Tensor labels = tensor({0, 0, 0, 1, 1, 2, -100});
  const Tensor guesses = tensor({0, 0, 2, 1, 2, 2, 1});
  const Tensor logits = ((arange(3) - guesses.unsqueeze(1)) % 3).to(DType::f64) * -std::log(2);
  CHECK(score(metrics::Accuracy(), logits, labels) == Approx(4.0 / 6));
  CHECK(score(metrics::TopKAccuracy(2), logits, labels) == Approx(5.0 / 6));
  const double entropy = -(4 * std::log(4.0 / 7) + std::log(2.0 / 7) + std::log(1.0 / 7)) / 6;
  CHECK(score(metrics::CrossEntropy(), logits, labels) == Approx(entropy));
  CHECK(score(metrics::Perplexity(), logits, labels) == Approx(std::exp(entropy)));
  CHECK(score(metrics::F1(), logits, labels) == Approx((4.0 / 5 + 2.0 / 3 + 2.0 / 4) / 3));
  CHECK(score(metrics::Matthews(), logits, labels) == Approx((4 * 6 - 11) / 22.0));

  // Two true positives, two false ones, one false negative and three true negatives.
  const Tensor binary = one_hot(tensor({1, 1, 1, 1, 0, 0, 0, 0}), 2).to(DType::f32);
  const Tensor truth = tensor({1, 1, 0, 0, 1, 0, 0, 0});
  CHECK(score(metrics::F1(), binary, truth) == Approx(4.0 / 7));
  CHECK(score(metrics::Matthews(), binary, truth) ==
        Approx((2 * 3 - 2 * 1) / std::sqrt(4 * 3 * 5 * 4)));
  CHECK_ERROR(score(metrics::RMSE(), binary, truth), ShapeError, "regression");
}

TEST_CASE("value metrics match their definitions at any batch size") {
  using doctest::Approx;
  const Tensor outputs = tensor({1.0, 2.0, 2.0, 4.0, 11.0}).unsqueeze(1);
  const Tensor labels = tensor({2.0, 1.0, 3.0, 4.0, 5.0});
  CHECK(score(metrics::RMSE(), outputs, labels) == Approx(std::sqrt(39.0 / 5)));
  CHECK(score(metrics::MAE(), outputs, labels) == Approx(9.0 / 5));
  CHECK(score(metrics::Pearson(), outputs, labels) == Approx(21 / std::sqrt(66 * 10)));
  CHECK(score(metrics::Spearman(), outputs, labels) ==
        Approx(8 / std::sqrt(9.5 * 10)));  // the tie has rank 2.5
  CHECK_ERROR(score(metrics::F1(), outputs, labels), ShapeError, "classification");
}

}  // namespace
}  // namespace stretto::testing

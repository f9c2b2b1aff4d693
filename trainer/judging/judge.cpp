#include "trainer/judging/judge.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "stretto/autograd/nn_ops.h"
#include "stretto/data/conll.h"
#include "stretto/nn/language_model.h"
#include "trainer/judging/ranking.h"
#include "trainer/judging/threshold.h"
#include "trainer/loop/scores.h"

namespace stretto::detail {
namespace {

constexpr std::size_t kMostMistakes = 24;
constexpr std::size_t kMostConfusedClasses = 50;
constexpr int64_t kMostKeptScores = 1 << 23;
constexpr int64_t kMostPlottedPoints = 400;

double as_real(int64_t count) { return static_cast<double>(count); }

// The model's own loss and metrics, had it given one answer for every label.
Scalars constant_scores(const Model& model, const Tensor& answer, const Tensor& labels) {
  const Tensor outputs = answer.to(labels.dtype() == DType::f64 ? DType::f64 : DType::f32)
                             .expand({labels.size(0), answer.numel()});
  const Batch batch{{"labels", labels}};
  Scalars scores;
  const auto attempt = [&](const std::string& name, const std::function<double()>& score) {
    try {
      scores[name] = score();
    } catch (const InputError&) {
      scores.erase(name);  // it needs more of a batch than its labels
    }
  };
  if (model.loss)
    attempt("loss", [&] {
      return model.loss(outputs, labels, batch).item() /
             as_real(model.loss_count ? model.loss_count(batch) : labels.size(0));
    });
  for (const Handle<Metric>& metric : model.metrics) {
    attempt(metric->name(), [&] {
      metric->reset();
      metric->update(outputs, batch);
      const double value = metric->compute();
      return metric->name() == "pearson" || metric->name() == "spearman" ? 0 : value;
    });
  }
  return scores;
}

void describe_thresholds(const Ranking& ranking, Assessment& result) {
  const Ranking::Point all = ranking.points.back();
  if (all.true_positives * all.false_positives == 0) return;
  const int64_t count = std::ssize(ranking.points);
  result.roc.push_back({0, 0});
  for (int64_t i = (count - 1) % (count / kMostPlottedPoints + 1); i < count;
       i += count / kMostPlottedPoints + 1) {
    const auto& [score, hits, false_alarms] = ranking.points[i];
    result.roc.push_back({false_alarms / all.false_positives, hits / all.true_positives});
    result.precision_by_recall.push_back({hits / all.true_positives, hits / (hits + false_alarms)});
  }
  for (const double threshold : {0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95}) {
    HitCounts& counts =
        result.thresholds.emplace_back(HitCounts{formatted("{}", threshold), all.true_positives});
    for (const auto& [score, hits, false_alarms] : ranking.points) {
      if (score <= std::log(threshold / (1 - threshold))) break;
      counts.predicted = hits + false_alarms;
      counts.correct = hits;
    }
  }
}

}  // namespace

class Judge::Tally {
 public:
  Tally(const std::vector<std::string>& class_names, std::optional<double> threshold)
      : names_(class_names), threshold_(threshold) {
    for (const std::string& name : names_) result_.classes.push_back({name});
  }

  // The outputs are undefined for a language model.
  void add(const Tensor& outputs, const Tensor& labels) {
    if (!outputs.defined()) add_tokens(labels);
    else if (names_.empty() && is_floating(labels.dtype())) add_values(outputs, labels);
    else if (names_.empty()) add_rivals(outputs);
    else if (outputs.dim() < 2 || outputs.size(1) != std::ssize(names_)) return;
    else if (is_floating(labels.dtype())) add_label_sets(outputs, labels);
    else add_classes(outputs, labels);
    result_.samples += labels.size(0);
  }

  Assessment finish(const Model& model) {
    if (!token_counts_.empty()) judge_tokens();
    else if (!values_.empty()) judge_values(model);
    else if (names_.empty() && result_.samples > 0) judge_rivals();
    else if (result_.samples > 0) judge_classes(model);
    for (auto& [type, counts] : entities_)
      result_.entities.push_back({type, counts.actual, counts.predicted, counts.correct});
    return result_;
  }

 private:
  // `describe` is called only for one of the worst.
  void offer_mistake(double size, const std::function<Mistake()>& describe) {
    std::vector<Mistake>& worst = result_.mistakes;
    if (!std::isfinite(size) || (worst.size() == kMostMistakes && size <= worst.back().size))
      return;
    worst.insert(std::ranges::upper_bound(worst, size, std::greater(), &Mistake::size), describe())
        ->size = size;
    if (worst.size() > kMostMistakes) worst.pop_back();
  }

  void add_tokens(const Tensor& targets) {
    for (const int64_t token : targets.to_vector<int64_t>()) {
      if (token != kIgnoreIndex) ++token_counts_[token];
    }
  }

  void judge_tokens() {
    double total = 0;
    double weighted_logs = 0;
    for (const auto& [token, count] : token_counts_) {
      total += count;
      weighted_logs += count * std::log(count);
    }
    const double entropy = std::log(total) - weighted_logs / total;
    result_.baseline = {{"loss", entropy}, {"perplexity", std::exp(entropy)}};
    result_.baseline_answer = "giving each token its share of the held-out ones";
  }

  void add_rivals(const Tensor& scores) {
    result_.baseline["accuracy"] += as_real(scores.size(0)) / as_real(scores.size(1));
    result_.baseline["loss"] += as_real(scores.size(0)) * std::log(as_real(scores.size(1)));
  }

  void judge_rivals() {
    for (auto& [name, total] : result_.baseline) total /= as_real(result_.samples);
    result_.baseline_answer = "picking a text of the batch at random";
  }

  void add_values(const Tensor& outputs, const Tensor& labels) {
    if (outputs.numel() != labels.size(0) || labels.numel() != labels.size(0)) return;
    const std::vector<double> predicted = outputs.to_vector<double>();
    const std::vector<double> actual = labels.to_vector<double>();
    for (int64_t i = 0; i < std::ssize(actual); ++i) {
      values_.push_back({actual[i], predicted[i]});
      offer_mistake(std::abs(predicted[i] - actual[i]), [&] {
        return Mistake{result_.samples + i, 0, formatted("{:.7g}", actual[i]),
                       formatted("{:.7g}", predicted[i])};
      });
    }
  }

  void judge_values(const Model& model) {
    const Tensor labels =
        from_blob(values_.data(), {std::ssize(values_), 2}, DType::f64).select(1, 0);
    result_.baseline = constant_scores(model, mean(labels), labels);
    result_.baseline_answer = formatted("always answering the mean, {:.6g}", mean(labels).item());
    for (std::size_t i = 0; i < values_.size(); i += values_.size() / kMostPlottedPoints + 1) {
      if (std::isfinite(values_[i][1])) result_.values.push_back(values_[i]);
    }
  }

  void keep_scores(const Tensor& logits, const Tensor& labels) {
    has_all_scores_ &= std::ssize(scores_) + logits.numel() <= kMostKeptScores;
    if (!has_all_scores_) return;
    const auto [scores, marks] = class_scores(logits, labels);
    score_columns_ = scores.size(1);
    std::ranges::copy(scores.to_vector(), std::back_inserter(scores_));
    std::ranges::copy(marks.to_vector<std::uint8_t>(), std::back_inserter(marks_));
  }

  void add_label_sets(const Tensor& logits, const Tensor& labels) {
    is_multilabel_ = true;
    keep_scores(logits, labels);
    const std::vector<float> chances = sigmoid(logits.to(DType::f32)).to_vector();
    const std::vector<float> truth = labels.to_vector();
    for (int64_t sample = 0; sample < labels.size(0); ++sample) {
      std::vector<std::string> actual, predicted;
      double worst = 0;
      for (std::size_t c = 0; c < names_.size(); ++c) {
        const double chance = chances[sample * names_.size() + c];
        const bool has = truth[sample * names_.size() + c] > 0.5F;
        const bool says = chance > threshold_.value_or(0.5);
        if (has) actual.push_back(names_[c]);
        if (says) predicted.push_back(names_[c]);
        if (has != says) worst = std::max(worst, says ? chance : 1 - chance);
        result_.classes[c].actual += has ? 1 : 0;
        result_.classes[c].predicted += says ? 1 : 0;
        result_.classes[c].correct += has && says ? 1 : 0;
      }
      if (worst > 0)
        offer_mistake(worst, [&] {
          return Mistake{result_.samples + sample, 0, join(actual), join(predicted)};
        });
    }
  }

  void count_classes(const std::vector<int64_t>& truth, const std::vector<int64_t>& guesses) {
    if (names_.size() <= kMostConfusedClasses)
      result_.confusion.resize(names_.size(), std::vector<double>(names_.size()));
    for (std::size_t i = 0; i < truth.size(); ++i) {
      if (truth[i] < 0 || truth[i] >= std::ssize(names_)) continue;
      ++result_.classes[truth[i]].actual;
      ++result_.classes[guesses[i]].predicted;
      result_.classes[truth[i]].correct += truth[i] == guesses[i] ? 1 : 0;
      if (!result_.confusion.empty()) ++result_.confusion[truth[i]][guesses[i]];
    }
  }

  void count_entities(const Tensor& logits, const Tensor& labels) {
    for (const auto& [actual, predicted] : tag_sequences(logits, labels, names_)) {
      const std::vector<data::TaggedSpan> truth = data::entities_in(actual);
      for (const data::TaggedSpan& entity : truth) ++entities_[entity.type].actual;
      for (const data::TaggedSpan& guess : data::entities_in(predicted)) {
        ++entities_[guess.type].predicted;
        entities_[guess.type].correct += as_real(std::ranges::count(truth, guess));
      }
    }
  }

  // The logits are for samples, tokens or pixels.
  void add_classes(const Tensor& logits, const Tensor& labels) {
    const Tensor choices =
        argmax(threshold_ ? shifted_logits(logits, *threshold_, false) : logits, 1, true);
    const std::vector<int64_t> truth = labels.to_vector<int64_t>();
    const std::vector<int64_t> guesses = choices.to_vector<int64_t>();
    count_classes(truth, guesses);
    if (logits.dim() > 3) return;
    if (logits.dim() == 2) keep_scores(logits, labels);
    else count_entities(logits, labels);
    const std::vector<float> chances =
        gather(softmax(logits.to(DType::f32), 1), 1, choices).to_vector();
    const int64_t length = labels.numel() / labels.size(0);
    for (int64_t sample = 0; sample < labels.size(0); ++sample) {
      int64_t worst = -1;
      for (int64_t i = sample * length; i < (sample + 1) * length; ++i) {
        if (truth[i] >= 0 && truth[i] != guesses[i] && (worst < 0 || chances[i] > chances[worst]))
          worst = i;
      }
      if (worst >= 0)
        offer_mistake(chances[worst], [&] {
          return Mistake{result_.samples + sample, worst % length, names_.at(truth[worst]),
                         names_[guesses[worst]]};
        });
    }
  }

  // Labels with the classes' shares, but not so many as to cost much.
  Tensor labels_like(const std::vector<double>& counts, double total) const {
    const double share =
        std::min(1.0, as_real(kMostKeptScores) / 8 / as_real(std::ssize(names_)) / total);
    std::vector<int64_t> labels;
    for (int64_t c = 0; c < std::ssize(counts); ++c)
      labels.insert(labels.end(), static_cast<std::size_t>(std::ceil(counts[c] * share)), c);
    return tensor(labels);
  }

  void judge_classes(const Model& model) {
    std::vector<double> counts;
    for (const HitCounts& own : result_.classes) counts.push_back(own.actual);
    const Tensor totals = tensor(counts) + 1e-9;
    const int64_t rows = score_columns_ > 0 ? std::ssize(scores_) / score_columns_ : 0;
    const Tensor marks = from_blob(marks_.data(), {rows, score_columns_}, DType::u8);
    if (is_multilabel_) {
      result_.baseline = constant_scores(
          model, log(totals / (as_real(result_.samples) + 2e-9 - totals)), marks.to(DType::f32));
      result_.baseline_answer = "giving each class its share of the samples as its probability";
    } else {
      result_.baseline = constant_scores(model, log(totals / sum(totals)),
                                         labels_like(counts, sum(totals).item()));
      result_.baseline_answer =
          formatted("always answering '{}'", names_[argmax(totals).item<std::size_t>()]);
    }
    if (rows == 0 || !has_all_scores_) return;
    const Tensor scores = from_blob(scores_.data(), marks.shape());
    for (const auto& [name, measure] : {std::pair("roc_auc", &Ranking::roc_auc),
                                        {"average_precision", &Ranking::average_precision}}) {
      if (const double value = mean_over_classes(scores, marks, measure); !std::isnan(value)) {
        result_.scores[name] = value;
        result_.baseline[name] = mean_over_classes(zeros({}).expand(marks.shape()), marks, measure);
      }
    }
    if (score_columns_ == 1) describe_thresholds(Ranking(scores, marks), result_);
  }

  std::vector<std::string> names_;
  std::optional<double> threshold_;
  Assessment result_;
  std::map<std::string, HitCounts> entities_;
  std::map<int64_t, double> token_counts_;
  Assessment::Points values_;
  std::vector<float> scores_;
  std::vector<std::uint8_t> marks_;
  int64_t score_columns_ = 0;
  bool has_all_scores_ = true;
  bool is_multilabel_ = false;
};

Judge::Judge(std::vector<std::string> class_names, std::optional<double> threshold)
    : class_names_(std::move(class_names)), threshold_(threshold) {}

void Judge::on(Event event, State& state) {
  if (event < Event::eval_start || event > Event::eval_end || state.parallel.world.size() > 1 ||
      !state.phases.empty())
    return;
  const Override apart(scope().allocator, Allocator());
  const Override exact(scope().precision, Precision::fp32);
  if (event == Event::eval_start) tally_ = std::make_shared<Tally>(class_names_, threshold_);
  const bool has_moved_on =
      event == Event::eval_before_forward && scope().random.first_sample != first_sample_;
  if ((has_moved_on || event == Event::eval_batch_end) && labels_.defined())
    tally_->add(outputs_, labels_);
  outputs_ = labels_ = {};
  if (event == Event::eval_after_forward) {
    first_sample_ = scope().random.first_sample;
    if (const auto* language = state.model.module.as<models::LanguageModel>()) {
      if (language->loss_is_cross_entropy()) labels_ = language->targets(state.batch.tensors());
    } else if (const auto [outputs, batch] = scored(state); batch.contains("labels")) {
      outputs_ = outputs;
      labels_ = batch["labels"];
    }
  }
  if (event != Event::eval_end) return;
  latest = std::exchange(tally_, nullptr)->finish(state.model);
  const std::string prefix = state.evaluator + "/";
  for (const auto& [name, value] : latest->scores)
    state.log(prefix + name, state.eval_metrics[prefix + name] = value);
  for (const auto& [name, value] : state.eval_metrics) {
    if (name.starts_with(prefix)) latest->scores[name.substr(prefix.size())] = value;
  }
}

}  // namespace stretto::detail

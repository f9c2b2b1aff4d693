#include "cli/epoch_scores.h"

#include "recipes/parts.h"
#include "stretto/nn/language_model.h"
#include "trainer/loop/scores.h"

namespace stretto::cli {

EpochScores::EpochScores(const recipe::Catalogue& catalogue, const Setting& settings,
                         const recipe::Training& training) {
  const State& state = training.trainer.state();
  samples_before_ = state.timestamp.sample;
  if (state.parallel.world.size() > 1 || state.model.module.as<models::LanguageModel>() != nullptr)
    return;
  for (const Handle<Metric>& metric : state.model.metrics) {
    if (dynamic_cast<metrics::EntityF1*>(&*metric) != nullptr)
      whole_.emplace_back(metrics::EntityF1(training.context.class_names));
    if (dynamic_cast<metrics::MicroF1*>(&*metric) != nullptr) {
      whole_.emplace_back(metrics::MicroF1());
      continue;
    }
    Setting keys{Setting::Kind::map};
    keys.entry("name").assign(Setting::scalar(metric->name()));
    for (const Setting& listed : settings["metrics"].list()) {
      if (listed["name"].text == metric->name()) keys = listed;
    }
    if (metric->name() == "accuracy" || catalogue.metrics.find(metric->name()) == nullptr) continue;
    const Handle<Metric> copy = recipe::make_metric(catalogue, keys, training.context);
    const Metric& own = *metric;
    if (const Metric& made = *copy; typeid(made) == typeid(own)) whole_.push_back(copy);
  }
}

void EpochScores::on(Event event, State& state) {
  if (event == Event::epoch_start) {
    for (const Handle<Metric>& metric : whole_) metric->reset();
    sums_.clear();
    samples_ = batches_ = 0;
  } else if (event == Event::after_backward) {
    const auto guard = no_grad();
    if (whole_.empty()) return;
    const auto [outputs, batch] = detail::scored(state);
    for (const Handle<Metric>& metric : whole_) metric->update(outputs, batch);
  } else if (event == Event::batch_end) {
    const int64_t samples =
        state.timestamp.sample - std::exchange(samples_before_, state.timestamp.sample);
    for (const auto& [name, value] : state.train_metrics)
      sums_[name] += value * static_cast<double>(samples);
    samples_ += samples;
    ++batches_;
  }
}

Row EpochScores::fields(const State& state) const {
  Scalars scores = state.train_metrics;
  if (samples_ > 0) {
    for (const auto& [name, sum] : sums_) scores[name] = sum / static_cast<double>(samples_);
    for (const Handle<Metric>& metric : whole_)
      scores["train/" + metric->name()] = metric->compute();
    for (const auto& [name, of_loss] : state.model.loss_metrics)
      scores["train/" + name] = of_loss(scores["train/loss"]);
  }
  Row row(scores.begin(), scores.end());
  row.emplace_back("train_over", batches_ == state.batches_per_epoch() ? "the last epoch"
                                 : batches_ > 1 ? formatted("the last {} batches", batches_)
                                                : "the last batch");
  return row;
}

}  // namespace stretto::cli

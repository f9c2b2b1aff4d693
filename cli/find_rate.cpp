// The `find-lr` command: Smith's (2017) range test, which raises the rate at each step until the
// loss blows up.

#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/pages/html.h"
#include "recipes/run.h"

namespace stretto::cli {
namespace {

// An average over a few steps on each side, which doesn't lag as a running one does.
Plot::Points smoothed(const Plot::Points& points) {
  const int64_t reach = std::max<int64_t>(std::ssize(points) / 25, 1);
  Plot::Points result = points;
  for (int64_t i = 0; i < std::ssize(points); ++i) {
    const int64_t first = std::max<int64_t>(i - reach, 0);
    const int64_t end = std::min<int64_t>(i + reach + 1, std::ssize(points));
    result[i][1] = 0;
    for (int64_t j = first; j < end; ++j)
      result[i][1] += points[j][1] / static_cast<double>(end - first);
  }
  return result;
}

// The logarithm of each rate, and the loss after the steps before it.
Plot::Points losses_by_rate(const recipe::Catalogue& catalogue, const RateArguments& arguments) {
  Setting settings =
      recipe::resolve_recipe(catalogue, arguments.run.source, arguments.run.overrides);
  if (!settings["save_folder"].is_null())
    fail<ValueError>("find-lr saves no run, so leave save_folder out.");
  const std::vector<std::string> only_training = {formatted("max_duration={}ba", arguments.steps),
                                                  "scale_schedule_ratio=1",
                                                  "eval_interval=0ep",
                                                  "keep_best=false",
                                                  "show_predictions=0",
                                                  "callbacks=[]",
                                                  "loggers=[]"};
  recipe::Training training = recipe::prepare_training(
      catalogue, recipe::resolve_recipe(catalogue, settings, only_training));
  State& state = training.trainer.state();
  const auto log_rate = [&](int64_t step) {
    return std::lerp(std::log10(arguments.lowest), std::log10(arguments.highest),
                     static_cast<double>(step) / static_cast<double>(arguments.steps - 1));
  };
  const double own_rate = state.optimizer.groups().at(0).initial_lr;
  state.scheduler = [&](const Clock& clock) {
    return std::pow(10, log_rate(clock.now.batch)) / own_rate;
  };
  Plot::Points points;
  double start = 0;
  state.callbacks.emplace_back(OnEvent(Event::batch_end, [&](State& now) {
    constexpr std::size_t kFirstSteps = 5;
    const double loss = now.train_metrics.at("train/loss");
    if (points.size() < kFirstSteps) start = std::max(start, loss);
    now.stop_requested = !(loss <= 4 * start);
    if (!now.stop_requested) points.push_back({log_rate(now.timestamp.batch - 1), loss});
  }));
  try {
    training.trainer.fit();
  } catch (const Error& error) {
    if (!std::string_view(error.what()).starts_with("training diverged")) throw;
  }
  return points;
}

}  // namespace

void find_rate(const recipe::Catalogue& catalogue, const RateArguments& arguments) {
  if (!(arguments.lowest < arguments.highest)) fail<ValueError>("--from must be below --to.");
  const Plot::Points raw = losses_by_rate(catalogue, arguments);
  if (raw.size() < 5) fail<ValueError>("the loss blew up at once. Give a lower --from.");
  const Plot::Points curve = smoothed(raw);
  const auto loss_of = [](const std::array<double, 2>& point) { return point[1]; };
  const auto [lowest, highest] = std::ranges::minmax(curve, {}, loss_of);
  // At the lowest loss, the rate is already about to do harm.
  const double suggested = lowest[0] - 1;
  const std::string doubt =
      lowest[1] > 0.9 * curve[0][1]
          ? "The loss hardly fell, so this suggestion is mostly noise. Try more --steps."
      : lowest[0] == curve.back()[0] ? "The loss was still falling at the end. Try a higher --to."
                                     : "";
  const std::string rate = formatted("{:.1g}", std::pow(10, suggested));
  const Plot plot{
      "train/loss",
      "learning rate",
      {{raw, 5, Plot::Series::Style::dots},
       {curve},
       {{{suggested, lowest[1]}, {suggested, highest[1]}}, 0, Plot::Series::Style::guide}},
      true};
  detail::write_file(
      arguments.output,
      html_page("Learning rate for " + arguments.run.source,
                formatted("<p>Try <code>optimizer.lr={}</code>, the dashed line: a tenth of the "
                          "rate at which the smoothed loss was lowest.</p>\n",
                          rate) +
                    html_note(doubt) + html_plot(plot)));
  print_fields({{"suggested_lr", std::stod(rate)},
                {"lowest_loss", lowest[1]},
                {"lowest_loss_lr", std::pow(10, lowest[0])}},
               arguments.run.json);
  if (!doubt.empty()) notify(doubt);
  notify(formatted("Wrote {}.", arguments.output));
}

}  // namespace stretto::cli

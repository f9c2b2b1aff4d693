// The plots of runs' logged values.

#include "base/format.h"
#include "cli/comparison.h"
#include "cli/pages/html.h"

namespace stretto::cli {
namespace {

enum class Across : std::uint8_t { steps, training_time, wall_time };

// A long curve becomes the means of its stretches.
Plot::Points points_of(const detail::Curve& curve, Across across) {
  constexpr std::size_t kMostPoints = 150;
  Plot::Points points;
  const std::size_t stretch = (curve.size() + kMostPoints - 1) / kMostPoints;
  for (std::size_t first = 0; first < curve.size(); first += stretch) {
    const std::size_t end = std::min(first + stretch, curve.size());
    double total = 0;
    for (std::size_t i = first; i < end; ++i) total += curve[i].value;
    const Timestamp& time = curve[end - 1].time;
    points.push_back({across == Across::steps           ? static_cast<double>(time.batch)
                      : across == Across::training_time ? time.train_seconds
                                                        : time.wall_seconds,
                      total / static_cast<double>(end - first)});
  }
  return points;
}

std::string curve_plot(const Comparison& comparison, const std::string& metric, Across across) {
  constexpr std::array kLabels = {"steps", "seconds of training", "seconds with evaluation"};
  Plot plot{metric, kLabels.at(static_cast<std::size_t>(across))};
  double last = 0;
  for (std::size_t i = 0; i < comparison.groups.size(); ++i) {
    for (const RunRecord& run : comparison.groups[i].runs) {
      if (!run.curves.contains(metric)) continue;
      detail::Curve curve = run.curves.at(metric);
      // The best weights are scored again at the end, which is no part of the curve.
      if (curve.size() > 1 && curve.back().time.batch == curve[curve.size() - 2].time.batch)
        curve.pop_back();
      last = std::max(
          last,
          plot.series.emplace_back(Plot::Series{points_of(curve, across), i}).points.back()[0]);
    }
  }
  for (const double threshold : metric == comparison.goal.metric && comparison.has_thresholds
                                    ? comparison.goal.thresholds
                                    : std::vector<double>())
    plot.series.push_back({{{0, threshold}, {last, threshold}}, 0, Plot::Series::Style::guide});
  return html_plot(plot);
}

}  // namespace

std::string curves_html(const Comparison& comparison, bool by_step) {
  std::vector<std::string> names;
  for (const RunGroup& group : comparison.groups)
    names.push_back(group.name + (group.runs.size() > 1
                                      ? formatted(" ({} {})", group.runs.size(),
                                                  group.has_folds ? "folds" : "seeds")
                                      : ""));
  const Across across = by_step ? Across::steps : Across::training_time;
  std::string html = html_legend(names) + curve_plot(comparison, comparison.goal.metric, across);
  if (!by_step) html += curve_plot(comparison, comparison.goal.metric, Across::wall_time);
  for (const char* loss : {"train/loss", "eval/loss"})
    html += loss == comparison.goal.metric ? "" : curve_plot(comparison, loss, across);
  return html;
}

}  // namespace stretto::cli

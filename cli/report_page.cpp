// One HTML page that needs nothing else: no script, and plots as SVG.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "cli/comparison.h"

namespace stretto::cli {
namespace {

// Okabe and Ito's, which colour-blind readers can tell apart.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                 "#e69f00", "#56b4e9", "#444"};
constexpr int kWidth = 520, kHeight = 320, kLeft = 56, kRight = 16, kTop = 10, kBottom = 44;
constexpr std::size_t kMostPoints = 150;

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Time to accuracy</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1080px; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em 1.5em .25em 0; text-align: left; border-bottom: 1px solid #ddd }
figure { display: inline-block; margin: 0 1em 1em 0; width: 520px; max-width: 100% }
figcaption { font-weight: 600 }
svg text { font-size: 12px; fill: #555 }
.key { margin-right: 1.5em; display: inline-block }
.key i { display: inline-block; width: 1.5em; height: 3px; margin-right: .4em; vertical-align: middle }
</style>
<h1>Time to accuracy</h1>
)";

std::string escaped(const std::string& text) {
  std::string result;
  for (const char letter : text) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_markup ? formatted("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

const char* colour_of(std::size_t group) { return kColours.at(group % kColours.size()); }

struct Line {
  const char* colour;
  std::vector<std::pair<double, double>> points;
};

// A long curve becomes the means of its stretches.
Line line_of(const detail::Curve& curve, double Timestamp::* clock, const char* colour) {
  Line line{colour};
  const std::size_t stretch = (curve.size() + kMostPoints - 1) / kMostPoints;
  for (std::size_t first = 0; first < curve.size(); first += stretch) {
    const std::size_t end = std::min(first + stretch, curve.size());
    double total = 0;
    for (std::size_t i = first; i < end; ++i) total += curve[i].value;
    line.points.emplace_back(curve[end - 1].time.*clock, total / static_cast<double>(end - first));
  }
  return line;
}

// From values to pixels, with round numbers at both ends.
struct Axis {
  double low = INFINITY;
  double high = -INFINITY;
  double step = 1;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  void round_off() {
    if (!(high > low)) high = low + std::max(std::abs(low), 1.0) / 10;
    const double decade = std::pow(10, std::floor(std::log10((high - low) / 7)));
    for (const double multiple : {10, 5, 2, 1})
      step = (high - low) / (multiple * decade) <= 7 ? multiple * decade : step;
    low = std::floor(low / step) * step;
    high = std::ceil(high / step) * step;
  }
  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i < 10 && low + (i - 0.5) * step < high; ++i) values.push_back(low + i * step);
    return values;
  }
  double share(double value) const { return (value - low) / (high - low); }
};

std::string plot(const Comparison& comparison, const std::string& metric, bool with_evaluation) {
  const std::vector<double> thresholds =
      metric == comparison.goal.metric ? comparison.goal.thresholds : std::vector<double>();
  std::vector<Line> lines;
  for (std::size_t i = 0; i < comparison.groups.size(); ++i) {
    for (const RunRecord& run : comparison.groups[i].runs) {
      if (run.curves.contains(metric))
        lines.push_back(line_of(
            run.curves.at(metric),
            with_evaluation ? &Timestamp::wall_seconds : &Timestamp::train_seconds, colour_of(i)));
    }
  }
  if (lines.empty()) return "";
  Axis across{0, 0};
  Axis up;
  for (const double threshold : thresholds) up.include(threshold);
  for (const Line& line : lines) {
    for (const auto& [time, value] : line.points) {
      across.include(time);
      up.include(value);
    }
  }
  across.round_off();
  up.round_off();
  const auto x = [&](double time) {
    return kLeft + across.share(time) * (kWidth - kLeft - kRight);
  };
  const auto y = [&](double value) {
    return kHeight - kBottom - up.share(value) * (kHeight - kTop - kBottom);
  };
  const auto rule = [&](double value, const char* style) {
    return formatted(R"(<path d="M{} {:.1f}H{}" {}/>)", kLeft, y(value), kWidth - kRight, style);
  };

  std::string svg =
      formatted(R"(<figure><figcaption>{}</figcaption><svg viewBox="0 0 {} {}" role="img">)",
                escaped(metric), kWidth, kHeight);
  for (const double value : up.ticks())
    svg += rule(value, R"(stroke="#e4e4e4")") +
           formatted(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:.4g}</text>)", kLeft - 6,
                     y(value) + 4, value);
  for (const double time : across.ticks())
    svg += formatted(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:g}</text>)", x(time),
                     kHeight - kBottom + 16, time);
  svg += formatted(R"(<text x="{}" y="{}" text-anchor="middle">seconds {}</text>)",
                   (kWidth + kLeft) / 2, kHeight - 8,
                   with_evaluation ? "with evaluation" : "of training");
  for (const double threshold : thresholds)
    svg += rule(threshold, R"(stroke="#888" stroke-dasharray="4 4")");
  for (const Line& line : lines) {
    svg +=
        formatted(R"(<polyline fill="none" stroke-width="1.6" stroke="{}" points=")", line.colour);
    for (const auto& [time, value] : line.points)
      svg += formatted("{:.1f},{:.1f} ", x(time), y(value));
    svg += formatted(R"("/><circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)",
                     x(line.points.back().first), y(line.points.back().second), line.colour);
  }
  return svg + "</svg></figure>\n";
}

std::string as_html(const TextTable& table) {
  std::string html = "<table>\n";
  for (const std::vector<std::string>& row : table) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += (&row == table.data() ? "<th>" : "<td>") + escaped(cell);
    html += "\n";
  }
  return html + "</table>\n";
}

}  // namespace

std::string report_page(const Comparison& comparison,
                        const std::vector<std::pair<std::string, TextTable>>& tables) {
  std::string page = std::string(kHead) + "<p>";
  for (std::size_t i = 0; i < comparison.groups.size(); ++i) {
    const RunGroup& group = comparison.groups[i];
    page += formatted(R"(<span class="key"><i style="background: {}"></i>{}{}</span>)",
                      colour_of(i), escaped(group.name),
                      group.runs.size() > 1 ? formatted(" ({} seeds)", group.runs.size()) : "");
  }
  page += "</p>\n" + plot(comparison, comparison.goal.metric, false) +
          plot(comparison, comparison.goal.metric, true);
  for (const char* loss : {"train/loss", "eval/loss"})
    page += loss == comparison.goal.metric ? "" : plot(comparison, loss, false);
  for (const auto& [title, table] : tables) page += "<h2>" + title + "</h2>\n" + as_html(table);
  return page + "</html>\n";
}

}  // namespace stretto::cli

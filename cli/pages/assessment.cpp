// One evaluation's part of a page.

#include <algorithm>

#include "base/format.h"
#include "cli/pages/html.h"
#include "cli/scores.h"

namespace stretto::cli {
namespace {

using detail::Assessment;
using Style = Plot::Series::Style;

// A cell is as dark as its share of its row.
std::string confusion_html(const Assessment& a) {
  if (a.confusion.empty()) return "";
  std::string html =
      html_heading("Confusion matrix") + R"(<table class="matrix"><tr><th>actual ↓ predicted →)";
  for (const detail::HitCounts& column : a.classes) html += "<th>" + escaped_html(column.name);
  for (std::size_t row = 0; row < a.classes.size(); ++row) {
    html += "\n<tr><th>" + escaped_html(a.classes[row].name);
    for (std::size_t column = 0; column < a.classes.size(); ++column)
      html += formatted(R"x(<td style="background: rgba({}, {:.2f})">{:.0f})x",
                        row == column ? "0, 114, 178" : "213, 94, 0",
                        0.6 * a.confusion[row][column] / std::max(a.classes[row].actual, 1.0),
                        a.confusion[row][column]);
  }
  return html + "</table>\n";
}

std::string thresholds_html(const Assessment& a) {
  if (a.roc.empty() || a.precision_by_recall.empty() || a.classes.size() != 2) return "";
  const double share = a.precision_by_recall.back()[1];
  return html_heading(formatted("Thresholds for '{}'", a.classes[1].name)) +
         html_plot({"ROC: recall",
                    "false positive rate",
                    {{{{0, 0}, {1, 1}}, 0, Style::guide}, {a.roc}}}) +
         html_plot({"Precision",
                    "recall",
                    {{{{0, share}, {1, share}}, 0, Style::guide}, {a.precision_by_recall}}}) +
         html_table(hits_table("threshold", a.thresholds));
}

std::string residuals_html(const Assessment& a) {
  if (a.values.empty()) return "";
  Plot::Points residuals;
  for (const auto& [actual, predicted] : a.values)
    residuals.push_back({predicted, actual - predicted});
  const auto [low, high] = std::ranges::minmax(a.values);
  const auto [left, right] = std::ranges::minmax(residuals);
  return html_heading("Residuals") +
         html_plot({"Prediction",
                    "actual value",
                    {{{{low[0], low[0]}, {high[0], high[0]}}, 0, Style::guide},
                     {a.values, 0, Style::dots}}}) +
         html_plot(
             {"Actual value less prediction",
              "prediction",
              {{{{left[0], 0}, {right[0], 0}}, 0, Style::guide}, {residuals, 0, Style::dots}}});
}

std::string mistakes_html(const Assessment& a) {
  if (a.mistakes.empty()) return "";
  const bool has_values = a.classes.empty();
  TextTable table{{"actual", "predicted", has_values ? "error" : "probability", "sample"}};
  std::string pictures;
  for (const detail::Mistake& mistake : a.mistakes) {
    const std::string size = formatted("{:.4g}", mistake.size);
    if (mistake.picture.empty())
      table.push_back({mistake.label, mistake.prediction, size, mistake.text});
    else
      pictures += formatted(
          R"(<figure class="picture"><img alt="" src="data:image/png;base64,{}"><figcaption>{} taken for {} ({})</figcaption>{}</figure>)",
          escaped_html(mistake.picture), escaped_html(mistake.label),
          escaped_html(mistake.prediction), size, escaped_html(mistake.text));
  }
  return html_heading(has_values ? "Largest errors" : "Most confident mistakes") + pictures +
         (table.size() > 1 ? html_table(table) : "");
}

}  // namespace

std::string scores_html(const Assessment& assessment) {
  TextTable table{{"score", "model", "baseline"}};
  for (const auto& [name, value] : assessment.scores)
    table.push_back({name, formatted("{:.4g}", value),
                     assessment.baseline.contains(name)
                         ? formatted("{:.4g}", assessment.baseline.at(name))
                         : "-"});
  const std::string baseline =
      assessment.baseline.empty()
          ? ""
          : formatted("<p>On {} held-out samples. The baseline is {}.</p>\n", assessment.samples,
                      escaped_html(assessment.baseline_answer));
  return html_heading("Scores") + baseline + html_table(table) +
         html_note(baseline_warning(assessment)) + html_note(assessment.caveat);
}

std::string errors_html(const Assessment& assessment) {
  std::string html;
  if (!assessment.entities.empty())
    html +=
        html_heading("Each type of entity") + html_table(hits_table("entity", assessment.entities));
  else if (!assessment.classes.empty())
    html += html_heading("Each class") + html_table(hits_table("class", assessment.classes));
  return html + confusion_html(assessment) + thresholds_html(assessment) +
         residuals_html(assessment) + mistakes_html(assessment);
}

}  // namespace stretto::cli

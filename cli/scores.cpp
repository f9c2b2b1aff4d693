#include "cli/scores.h"

#include "base/format.h"
#include "recipes/auto_settings.h"
#include "trainer/checkpoint/records.h"

namespace stretto::cli {
namespace {

constexpr std::size_t kMostPrintedClasses = 20;
constexpr std::size_t kMostPrintedConfusions = 10;

// Beside each class's counts, how often it was taken for each.
TextTable classes_table(const detail::Assessment& assessment) {
  if (!assessment.entities.empty()) return hits_table("entity", assessment.entities);
  TextTable table = hits_table("class", assessment.classes);
  for (std::size_t i = 0;
       assessment.confusion.size() <= kMostPrintedConfusions && i < assessment.confusion.size();
       ++i) {
    table[0].push_back("as " + assessment.classes[i].name);
    for (const double count : assessment.confusion[i])
      table[i + 1].push_back(formatted("{:.0f}", count));
  }
  return table;
}

}  // namespace

TextTable hits_table(const std::string& heading, const std::vector<detail::HitCounts>& rows) {
  TextTable table{{heading, "precision", "recall", "F1", "actual", "predicted"}};
  for (const detail::HitCounts& row : rows) {
    const auto share = [](double value, double out_of) {
      return out_of > 0 ? formatted("{:.3f}", value) : "-";
    };
    table.push_back({row.name, share(row.precision(), row.predicted),
                     share(row.recall(), row.actual), share(row.f1(), row.actual + row.predicted),
                     formatted("{:.0f}", row.actual), formatted("{:.0f}", row.predicted)});
  }
  return table;
}

std::string baseline_warning(const detail::Assessment& assessment) {
  const std::string name = recipe::main_metric([&](const std::string& key) {
                             return assessment.scores.contains(key.substr(5));
                           }).substr(5);
  if (!assessment.baseline.contains(name) || !assessment.scores.contains(name)) return "";
  const double score = assessment.scores.at(name);
  const double baseline = assessment.baseline.at(name);
  if (detail::names_a_cost(name) ? score < baseline : score > baseline) return "";
  const bool ranks_well =
      assessment.scores.contains("roc_auc") && assessment.scores.at("roc_auc") > 0.6;
  return formatted("The model's {} is {:.4g}, which is no better than the {:.4g} of {}.{}", name,
                   score, baseline, assessment.baseline_answer,
                   ranks_well
                       ? " It does rank the samples, so if a class is rare, judge it by that "
                         "class's precision and recall, and see threshold and class_weights."
                       : "");
}

void print_scores(const detail::Assessment& assessment, const Row& others, bool json) {
  Row fields;
  for (const auto& [name, value] : assessment.scores) fields.emplace_back("eval/" + name, value);
  std::vector<Row> lines;
  for (const Field& field : fields) {
    const auto baseline = assessment.baseline.find(field.first.substr(5));
    lines.push_back({{"", field.first}, field});
    if (baseline != assessment.baseline.end())
      lines.back().emplace_back("", formatted("(baseline {:.6g})", baseline->second));
  }
  for (const auto& [name, value] : assessment.baseline)
    fields.emplace_back("baseline/" + name, value);
  Row rest = others;
  if (!assessment.baseline.empty())
    rest.insert(rest.begin(), {"baseline", assessment.baseline_answer});
  if (!assessment.caveat.empty()) rest.insert(rest.begin(), {"caveat", assessment.caveat});
  for (const Field& field : rest) {
    fields.push_back(field);
    lines.push_back({{"", field.first}, field});
  }
  const TextTable classes = classes_table(assessment);
  if (json) print(json_line(fields));
  else
    print((classes.size() > 1 && classes.size() <= kMostPrintedClasses + 1
               ? table_text(classes) + "\n"
               : "") +
          table_text(lines));
  if (const std::string warning = baseline_warning(assessment); !warning.empty()) notify(warning);
}

}  // namespace stretto::cli

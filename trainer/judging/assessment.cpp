#include "trainer/judging/assessment.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/json.h"

namespace stretto::detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HitCounts, name, actual, predicted, correct)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Mistake, sample, place, label, prediction, size, text, picture)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Assessment, samples, scores, baseline, baseline_answer, caveat,
                                   classes, entities, confusion, thresholds, roc,
                                   precision_by_recall, values, mistakes)

std::string Assessment::to_json() const {
  Assessment finite = *this;
  for (Scalars* numbers : {&finite.scores, &finite.baseline})
    std::erase_if(*numbers, [](const auto& entry) { return !std::isfinite(entry.second); });
  return dump_json(finite) + "\n";
}

Assessment Assessment::from_json(const std::string& text) try {
  auto assessment = try_parse_json(text).get<Assessment>();
  const auto fits = [&](const auto& list) { return list.size() == assessment.classes.size(); };
  if (!assessment.confusion.empty() &&
      !(fits(assessment.confusion) && std::ranges::all_of(assessment.confusion, fits)))
    fail<FileError>("{} is damaged: its confusion matrix doesn't fit its classes.",
                    kAssessmentFile);
  return assessment;
} catch (const Json::exception& error) {
  fail<FileError>("{} is damaged: {}", kAssessmentFile, error.what());
}

}  // namespace stretto::detail

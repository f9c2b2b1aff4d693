// An evaluation as people read it: in a terminal, and on a page.
#pragma once

#include "cli/output.h"
#include "trainer/judging/assessment.h"

namespace stretto::cli {

// The scores beside the baseline's, then `others`, and in a terminal each class's counts.
void print_scores(const detail::Assessment& assessment, const Row& others, bool json);
// Empty unless the model is no better than the baseline.
std::string baseline_warning(const detail::Assessment& assessment);
// `heading` is what a row is, such as "class".
TextTable hits_table(const std::string& heading, const std::vector<detail::HitCounts>& rows);

// In pages/assessment.cpp.
std::string scores_html(const detail::Assessment& assessment);
std::string errors_html(const detail::Assessment& assessment);

}  // namespace stretto::cli

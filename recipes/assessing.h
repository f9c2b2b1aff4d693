// A run's Judge, and the texts and pictures that go with its mistakes.
#pragma once

#include "recipes/run.h"
#include "trainer/judging/judge.h"

namespace stretto::recipe {

// For scores on the samples that chose the weights.
constexpr const char* kChosenCaveat =
    "These samples also chose the best weights, so the scores are a little too good. For a fair "
    "score, evaluate on other data.";

// Add it before the run trains or evaluates.
Handle<detail::Judge> add_judge(Training& training);
// Its latest, if it has seen an evaluation.
std::optional<detail::Assessment> illustrated_assessment(const detail::Judge& judge,
                                                         const Training& training);
// Evaluates a finished run, as `prepare_evaluation` takes it.
detail::Assessment assess_run(const Catalogue& catalogue, const std::string& path,
                              const std::vector<std::string>& overrides);

}  // namespace stretto::recipe

// The runs of a sweep.
#pragma once

#include "cli/commands.h"

namespace stretto::cli {

constexpr const char* kSweepFile = "sweep.json";

// One combination of the values that are swept.
struct Candidate {
  std::vector<std::string> overrides;
  std::string name;  // of its folder, or of the start of its folds'
};

struct SweepPlan {
  std::vector<std::string> fixed;  // the overrides that all the runs share
  std::vector<Candidate> candidates;

  // Throws if a key is unknown, or there is nothing to sweep.
  SweepPlan(const recipe::Catalogue& catalogue, const SweepArguments& arguments);
};

// The finished runs in a sweep's folder, or else the folder itself.
std::vector<std::string> runs_in_sweep(const std::string& folder);

}  // namespace stretto::cli

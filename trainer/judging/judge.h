// Watches each evaluation, and works out the trivial baseline's scores and where the model errs.
#pragma once

#include "stretto/trainer/state.h"
#include "trainer/judging/assessment.h"

namespace stretto::detail {

// It also logs ROC-AUC and average precision. What it keeps is outside `memory_limit`: 16 bytes for
// each value, or 5 for each sample and class, up to 40 MiB.
class Judge final : public Callback {
 public:
  std::optional<Assessment> latest;

  Judge(std::vector<std::string> class_names, std::optional<double> threshold);
  void on(Event event, State& state) override;

 private:
  class Tally;

  std::vector<std::string> class_names_;
  std::optional<double> threshold_;
  std::shared_ptr<Tally> tally_;
  // A microbatch waits here, since it is tried again if its loss runs out of memory.
  Tensor outputs_, labels_;
  int64_t first_sample_ = 0;
};

}  // namespace stretto::detail

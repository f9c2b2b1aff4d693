// Which of a table's rows are held out: a mark for each.
#pragma once

#include <cstdint>
#include <vector>

#include "data/tables/reader.h"
#include "stretto/data/table_encoder.h"

namespace stretto::detail {

std::vector<bool> marks_at_random(std::int64_t rows, double fraction);
std::vector<bool> marks_on_tail(std::int64_t rows, double fraction);
std::vector<bool> marks_on_every(std::int64_t rows, std::int64_t period);

// With `folds`, the one to hold out, and otherwise a fraction.
struct HoldOut {
  double fraction = 0;
  std::int64_t folds = 0;
  std::int64_t fold = 0;
};

// A stratum for each label, or one for all if the labels are too varied to be classes.
std::vector<std::uint16_t> strata_of(const Rows& rows, const data::TableOptions& options);

// At random, with each stratum's share kept. `strata` numbers them from 0, for each row. The only
// row of a stratum stays for training.
std::vector<bool> marks_by_stratum(const std::vector<std::uint16_t>& strata, const HoldOut& part);

}  // namespace stretto::detail

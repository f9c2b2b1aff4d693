// Which of a table's rows are held out: a mark for each.
#pragma once

#include <cstdint>
#include <vector>

namespace stretto::detail {

std::vector<bool> marks_at_random(std::int64_t rows, double fraction);
std::vector<bool> marks_on_tail(std::int64_t rows, double fraction);
std::vector<bool> marks_on_every(std::int64_t rows, std::int64_t period);

}  // namespace stretto::detail
